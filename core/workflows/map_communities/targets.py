"""The fields that the one model of `map_communities` is trained on."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np

from ...errors import require
from ...feedback import log_info_once, log_warning_once
from ...modeling.dataset.design_weights import assign_weight_field
from ...modeling.dataset.field_units import FRACTION, UPPER_BOUNDS, parse_units
from ...modeling.dataset.limits import MAX_FIELDS
from ...modeling.dataset.samples import Samples, sample_plots
from ...modeling.dataset.target import Target
from ...modeling.dataset.value_checks import ROUNDING_TOLERANCE
from ...modeling.training.training_set import TrainingSet
from ...parameters import ArgumentColumnName
from ...raster.engine import Engine
from ...raster.source import Source
from ...vector.features import Features
from .abundances import SpeciesMatrix, format_items
from .composition import (
    AXIS_NAMES,
    DIVERSITY_NAMES,
    Ordination,
    VegetationTypes,
    compute_diversity,
    compute_indicator_values,
)
from .model import NO_PLANTS_NAME
from .settings import MAX_TYPE_COUNT, CommunitySettings
from .species_input import read_species, sum_by_group

MAX_MAPPED_SPECIES = MAX_FIELDS - len(AXIS_NAMES) - len(DIVERSITY_NAMES) - MAX_TYPE_COUNT
NAMING_SPECIES_COUNT = 2  # the number of indicator species in the name of a type


class CommunityTargets:
    """Derives the fields of the model: axes, diversity, type indicators, then species or groups.

    The ordination and the types are fitted by `sample_features`, once the usable plots are known.
    """

    ordination: Ordination
    types: VegetationTypes
    type_names: tuple[str, ...]
    samples: Samples  # the training plots, with the fields of `ordination` and `types`
    rows: np.ndarray  # the row in `matrix` of each plot in `samples`
    abundances: np.ndarray  # (plot, species), for the plots in `samples`

    def __init__(self, settings: CommunitySettings, engine: Engine) -> None:
        """Read the species abundances that `settings` names, and select the columns to map."""
        self.settings = settings
        self.engine = engine
        self.matrix = read_species(settings)
        require(
            (self.matrix.abundances > 0).any(axis=0).sum() > 1,
            "Fewer than two species occur in the plots, so they have no composition to map. Map "
            "one species with upscaleplots.",
        )
        self.mapped = self.matrix  # the species or groups that become bands of SPECIES_MAP
        if settings.groups:
            self.mapped = sum_by_group(self.matrix, settings.groups, settings.group_name_field)
        self.mapped = _select_most_frequent(self.mapped)
        self.unit = self._choose_unit()
        self._fold_models: dict[bytes, tuple[Ordination, VegetationTypes]] = {}

    def _choose_unit(self) -> str:
        """Return the unit of SPECIES_MAP. Raise `InputError` for values that UNITS excludes."""
        if self.matrix.is_presence:
            log_info_once("All abundances are 0 or 1, so the probability of presence is mapped.")
            return FRACTION
        (unit,) = parse_units([self.settings.units or ""], ["abundance"]).values()
        bound = UPPER_BOUNDS.get(unit, np.inf) * (1 + ROUNDING_TOLERANCE)
        records = [
            f"{self.matrix.plot_ids[row]}: {self.matrix.species[column]}"
            for row, column in np.argwhere(self.matrix.abundances > bound).tolist()
        ]
        require(
            not records,
            f"UNITS declares {unit}, but these abundances exceed {bound:.0f}: "
            f"{format_items(records)}. Correct them, or set UNITS to other text.",
        )
        # Plants overlap, so the cover of a group may exceed the bound.
        return f"summed {unit}" if (self.mapped.abundances > bound).any() else unit

    def sample_features(self, feature_source: Source) -> TrainingSet:
        """Sample the plots, and fit the ordination and the types to the usable training plots."""
        settings = self.settings
        weight_field, test_weight_field = assign_weight_field(
            settings.weight_field, settings.plots, settings.test_plots
        )
        sample_layer = partial(self._sample_layer, feature_source)
        samples = sample_layer(
            settings.plots, 0, group_field=settings.group_field, weight_field=weight_field
        )
        self.rows = _find_rows(settings.plots, samples)
        self.abundances = self.matrix.abundances[self.rows]
        self.engine.run(self._fit_composition)
        fields = (*AXIS_NAMES, *DIVERSITY_NAMES, *self.type_names, *self.mapped.species)

        def attach_values(layer_samples: Samples, layer_rows: np.ndarray) -> Samples:
            """Return `layer_samples` with the target values of the `layer_rows` of `matrix`."""
            values = self._compute_values(layer_rows, self.ordination, self.types)
            return replace(layer_samples, fields=fields, values=values)

        self.samples = attach_values(samples, self.rows)
        test_samples = None
        if test_plots := settings.test_plots:
            first_row = len(settings.plots.ids)
            test_samples = sample_layer(
                test_plots, first_row, weight_field=test_weight_field, min_plot_count=1
            )
            test_samples = attach_values(
                test_samples, first_row + _find_rows(test_plots, test_samples)
            )
        units = [""] * (len(AXIS_NAMES) + len(DIVERSITY_NAMES)) + [FRACTION] * len(self.types)
        units += [self.unit] * len(self.mapped.species)
        return TrainingSet(self.samples, test_samples, Target.from_samples(self.samples, units))

    def _sample_layer(
        self, feature_source: Source, layer: Features, first_row: int, **options: Any
    ) -> Samples:
        """Sample `layer`, whose plots start at `first_row` of `matrix`, with `sample_plots`."""
        abundances = self.matrix.abundances[first_row : first_row + len(layer.ids)]
        # `sample_plots` excludes plots without a value, and keeps adjacent plots with equal values
        # in one fold. So each plot gets a placeholder value that identifies its species
        # composition, or NaN if it was not surveyed.
        labels: dict[bytes, float] = {}
        values = [
            np.nan if np.isnan(row[0]) else labels.setdefault(row.tobytes(), len(labels) + 0.5)
            for row in abundances
        ]
        column = ArgumentColumnName("species")
        layer = layer.with_columns({column: values})
        return sample_plots(feature_source, layer, [column], self.engine, **options)

    def _fit_composition(self) -> None:
        """Set `ordination`, `types` and `type_names` from `abundances`."""
        type_count = self.settings.type_count
        self.ordination = Ordination.fit(self.abundances)
        self.types = VegetationTypes.fit(self.abundances, type_count).sort_along(self.ordination)
        require(
            len(self.types) > 1 or (type_count and self.ordination.explained_fractions.any()),
            "The usable plots do not differ in composition, so there is nothing to map. Check that "
            "the species table has their abundances.",
        )
        require(
            len(self.types) == (type_count or len(self.types)),
            f"TYPE_COUNT is {type_count}, but the usable plots split into only {len(self.types)} "
            "types. Lower it, or leave it empty.",
        )
        self.type_names = _name_types(
            self.abundances, self.types.predict(self.abundances), self.matrix.species
        )

    def _compute_values(
        self, rows: np.ndarray, ordination: Ordination, types: VegetationTypes
    ) -> np.ndarray:
        """Return the target values (plot, field) of the plots at `rows` of the species matrix.

        The fields are the axis scores from `ordination`, the diversity indices, a 0 or 1 for each
        vegetation type from `types`, and the mapped abundances. If a fold's `types` lacks the type
        that a plot has in the fit to all plots, the plot keeps that type, and counts as
        misclassified.
        """
        abundances = self.matrix.abundances[rows]
        labels = self.types.predict(abundances)
        labels = np.where(np.isin(labels, types.indices), types.predict(abundances), labels)
        return np.hstack(
            [
                ordination.transform(abundances),
                compute_diversity(abundances),
                labels[:, None] == np.arange(len(self.types)),
                self.mapped.abundances[rows],
            ]
        )

    def refit_targets(self, training_samples: Samples) -> Callable[[Samples], np.ndarray]:
        """Refit the ordination axes and vegetation types to one fold's `training_samples`.

        Returns a function that computes the target values (plot, field) of any samples of PLOTS
        with these refitted axes and types. The axes are rotated, and the types numbered, to match
        those fitted to all plots, so that the scores of the folds can be pooled. That matching uses
        only `training_samples`.
        """
        rows = _find_rows(self.settings.plots, training_samples)
        key = rows.tobytes()
        if key not in self._fold_models:
            abundances = self.matrix.abundances[rows]
            self._fold_models[key] = (
                Ordination.fit(abundances).align_to(self.ordination, abundances),
                self.types.refit(abundances),
            )
        return lambda samples: self._compute_values(
            _find_rows(self.settings.plots, samples), *self._fold_models[key]
        )


def _name_types(
    abundances: np.ndarray, labels: np.ndarray, species: Sequence[str]
) -> tuple[str, ...]:
    """Return the name of each type in `labels`: its code and its best indicator species.

    A type that no species indicates better than any other type takes its one highest IndVal.
    """
    indicator_values = compute_indicator_values(abundances, labels)
    names = []
    for index, values in enumerate(indicator_values):
        order = np.argsort(-values, kind="stable")
        is_indicator = (values > 0) & (values == indicator_values.max(axis=0))
        columns = order[is_indicator[order]][:NAMING_SPECIES_COUNT].tolist() or [order[0]]
        name = ", ".join(species[column] for column in columns)
        is_vegetated = abundances[labels == index].any(axis=1).mean() > 0.5
        names.append(f"{index + 1}: {name if is_vegetated else NO_PLANTS_NAME}")
    return tuple(names)


def _find_rows(layer: Features, samples: Samples) -> np.ndarray:
    """Return the index in `layer` of each plot of `samples`."""
    index_by_id = {feature_id: index for index, feature_id in enumerate(layer.ids)}
    return np.array([index_by_id[feature_id] for feature_id in samples.ids.tolist()], np.int64)


def _select_most_frequent(matrix: SpeciesMatrix) -> SpeciesMatrix:
    """Return `matrix` with only its MAX_MAPPED_SPECIES most frequent species, in their order."""
    if len(matrix.species) <= MAX_MAPPED_SPECIES:
        return matrix
    log_warning_once(
        f"Of the {len(matrix.species):,} species, the {MAX_MAPPED_SPECIES:,} most frequent get a "
        "map and a score. All count in diversity, ordination and types."
    )
    frequencies = (matrix.abundances > 0).sum(axis=0)
    columns = np.sort(np.argsort(-frequencies, kind="stable")[:MAX_MAPPED_SPECIES])
    species = [matrix.species[column] for column in columns]
    return SpeciesMatrix(matrix.plot_ids, species, matrix.abundances[:, columns])

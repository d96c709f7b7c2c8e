"""The scores and tables of `map_communities`."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from ...modeling.base.prediction_result import PredictionResult
from ...modeling.dataset.roc import compute_auc
from ...modeling.dataset.samples import Samples
from ...modeling.training.cross_validation import OutOfFoldPredictions
from ...modeling.training.fit_result import FitResult
from ...modeling.training.permutation_importance import PermutationImportance
from ...text_format import format_list
from ...vector.table import Table
from .abundances import SpeciesMatrix
from .composition import AXIS_NAMES, DIVERSITY_NAMES, Ordination, compute_indicator_values
from .model import AXIS_FIELDS, DIVERSITY_FIELDS, CommunityModel
from .targets import CommunityTargets

MAX_INDICATOR_COUNT = 5  # the maximum number of indicator species listed for one type
MIN_INDICATOR_VALUE = 0.25  # as in Dufrêne and Legendre (1997)
# Summary scores include only species with at least this many presences and this many absences.
MIN_SCORED_PLOT_COUNT = 5
USEFUL_AUC = 0.7
# With more species or groups than this, the report shows none of their maps.
MAX_REPORTED_MAPS = 12


@dataclass(frozen=True)
class CommunityResult(PredictionResult):
    """The `details` of `map_communities`."""

    model: CommunityModel
    fit: FitResult  # the result of the regression on all fields
    samples: Samples  # the training plots, with the axes and types of the maps
    matrix: SpeciesMatrix  # the species abundances of the plots in `samples`
    ordination: Ordination
    has_groups: bool  # whether SPECIES_MAP has the groups of GROUPS

    @classmethod
    def from_fit(
        cls, fit: FitResult, model: CommunityModel, targets: CommunityTargets
    ) -> CommunityResult:
        plot_ids = [targets.matrix.plot_ids[row] for row in targets.rows]
        matrix = SpeciesMatrix(plot_ids, targets.matrix.species, targets.abundances)
        has_groups = targets.settings.groups is not None
        return cls(
            fit.feature_source, model, fit, targets.samples, matrix, targets.ordination, has_groups
        )

    @property
    def types(self) -> dict[int, str]:
        """The name of each vegetation type, by its code in the map of types."""
        return self.model.type_names

    @property
    def plot_types(self) -> np.ndarray:
        """The code of the vegetation type of each training plot."""
        return self.samples.values[:, self.model.type_fields].argmax(axis=1) + 1

    @property
    def plot_summary(self) -> Table:
        """The observed axis scores, diversity and type of each training plot."""
        fields = zip((*AXIS_NAMES, *DIVERSITY_NAMES), self.samples.values.T, strict=False)
        columns = {"plot": list(self.matrix.plot_ids), **dict(fields), "type": self.plot_types}
        return Table(columns, self.samples.centres, grid=self.feature_source.grid)

    @property
    def indicators(self) -> Table:
        """The best indicator species of each type, with IndVal and the fraction of its plots.

        As in Dufrêne and Legendre (1997), a species indicates only the type of its highest IndVal.
        """
        abundances, plot_types = self.matrix.abundances, self.plot_types
        values = compute_indicator_values(abundances, plot_types)
        values *= values == values.max(axis=0)
        rows = [
            {
                "type": code,
                "species": self.matrix.species[column],
                "indicator_value": type_values[column],
                "frequency": np.mean(abundances[plot_types == code, column] > 0),
            }
            for code, type_values in enumerate(values, 1)
            for column in np.argsort(-type_values, kind="stable")[:MAX_INDICATOR_COUNT]
            if type_values[column] >= MIN_INDICATOR_VALUE
        ]
        return Table.from_rows(rows)

    @property
    def points(self) -> Table:
        """The out-of-fold prediction for each plot and field."""
        return self.fit.points

    @property
    def importance(self) -> PermutationImportance:
        """The table of the permutation importance of each variable for each field."""
        return self.fit.importance

    @property
    def response(self) -> Table:
        """The response curve of each axis, diversity index, type and species to each band."""
        return self.fit.response

    def list_unreported_outputs(self) -> list[str]:
        """Return the raster outputs that the report does not draw, and so needs no preview of."""
        has_many_species = len(self.model.species_fields) > MAX_REPORTED_MAPS
        return ["INTERVAL", "SPECIES_MAP"] if has_many_species else ["INTERVAL"]

    @cached_property
    def scores(self) -> Table:
        """The accuracy of each field in each validation run, starting with the primary run.

        `auc` is of presence, and is empty for the axes and diversity. `presences` counts plots.
        """
        model = self.model
        kinds = ["axis"] * len(AXIS_FIELDS) + ["diversity"] * len(DIVERSITY_FIELDS)
        kinds += ["type"] * model.type_count
        kinds += ["group" if self.has_groups else "species"] * len(model.species_fields)
        target = model.regression.target
        rows = []
        for run in self.model_runs:
            for index, (field, kind) in enumerate(zip(target.fields, kinds, strict=True)):
                presences = auc = math.nan
                if index >= model.type_fields.start:
                    is_present = run.samples.values[:, index] > 0
                    presences = int(is_present.sum())
                    auc = compute_auc(is_present, run.predictions[:, index], run.weights)
                rows.append(
                    {"field": field, "kind": kind, "method": run.method}
                    | {"folds": run.split_strategy, **run.score(index)._asdict()}
                    | {"auc": auc, "presences": presences, "unit": target.units[index]}
                )
        return Table.from_rows(rows)

    @property
    def model_runs(self) -> list[OutOfFoldPredictions]:
        """The validation runs without those of the mean baseline, starting with the primary run."""
        return [run for run in self.fit.validation.runs if run.method != "mean"]

    def compute_type_accuracy(self, run: OutOfFoldPredictions) -> float:
        """Return the fraction of the plots of `run` whose type is predicted, by any weights."""
        observed, predicted = (
            values[:, self.model.type_fields].argmax(axis=1)
            for values in (run.samples.values, run.predictions)
        )
        return float(np.average(observed == predicted, weights=run.weights))

    @property
    def type_accuracy(self) -> float:
        """The overall accuracy of the map of types, in the primary validation run."""
        return self.compute_type_accuracy(self.fit.validation.primary)

    @property
    def scored_species_fields(self) -> list[int]:
        """The fields of the species with enough presences and absences for a stable AUC."""
        presences, plot_counts = self.scores["presences"], self.scores["n"]
        return [
            field
            for field in self.model.species_fields
            if min(presences[field], plot_counts[field] - presences[field]) >= MIN_SCORED_PLOT_COUNT
        ]

    @property
    def headlines(self) -> dict[str, float]:
        """The numeric outputs of the algorithm, by output name."""
        aucs = self.scores["auc"][self.scored_species_fields]
        return {
            "R2": self.fit.validation.primary.score(AXIS_FIELDS[0]).r2,
            "ACCURACY": self.type_accuracy,
            "AUC": float(aucs.mean()) if len(aucs) else math.nan,
        }

    def describe_accuracy(self) -> list[tuple[bool, str]]:
        """Return (is_warning, sentence) for the types, the axes, diversity and the species."""
        run = self.fit.validation.primary
        # The baseline is the frequency of the commonest type among all plots. A cross-validated
        # baseline (the commonest type of the other folds) would be far lower with spatial folds.
        observed = run.samples.values[:, self.model.type_fields]
        baseline = np.average(observed, axis=0, weights=run.weights).max()
        is_unreliable = self.type_accuracy <= baseline
        sentence = (
            f"The map of {self.model.type_count} vegetation types is correct in "
            f"{self.type_accuracy:.0%} of the validation plots, against {baseline:.0%} for the "
            f"commonest type everywhere.{' Do not rely on it.' if is_unreliable else ''}"
        )
        folds = np.asarray(self.fit.validation.samples.folds)
        codes = [code for code in self.types if not np.ptp(folds[self.plot_types == code])]
        if codes and not self.fit.validation.has_probability_test:
            sentence += (
                f" All plots of type {format_list(codes)} lie in one fold, so they count as errors "
                "and that part of the map is not validated."
            )
        return [
            (bool(is_unreliable), sentence),
            self._describe_r2("Ordination", AXIS_FIELDS),
            self._describe_r2("Diversity", DIVERSITY_FIELDS),
            self._describe_species(),
        ]

    def _describe_r2(self, title: str, fields: range) -> tuple[bool, str]:
        """Return (is_warning, sentence) on the R2 of `fields`, warning by the first one."""
        scores = {self.samples.fields[field]: self.scores["r2"][field] for field in fields}
        texts = [
            f"{name} is constant" if np.isnan(r2) else f"{name} {r2:.2f}"
            for name, r2 in scores.items()
        ]
        sentence = f"{title}, R²: {', '.join(texts)}."
        if unreliable := [name for name, r2 in scores.items() if r2 <= 0]:
            sentence += (
                f" No better than the mean, and not to be relied on: {', '.join(unreliable)}."
            )
        return self.samples.fields[fields[0]] in unreliable, sentence

    def _describe_species(self) -> tuple[bool, str]:
        """Return (is_warning, sentence) on the AUC and R2 of the species or groups."""
        noun = "groups" if self.has_groups else "species"
        fields = self.scored_species_fields
        sentences = [f"{len(self.model.species_fields):,} {noun} are mapped."]
        aucs = self.scores["auc"][fields]
        if fields:
            sentences.append(
                f"For the {len(fields):,} with at least {MIN_SCORED_PLOT_COUNT} presences and "
                f"absences, the mean AUC is {aucs.mean():.2f} (0.5 is chance), and "
                f"{np.sum(aucs >= USEFUL_AUC):,} reach {USEFUL_AUC}."
            )
        species_fields = list(self.model.species_fields)
        is_frequent = self.scores["presences"][species_fields] >= MIN_SCORED_PLOT_COUNT
        r2 = self.scores["r2"][species_fields][is_frequent]
        if not self.matrix.is_presence and np.isfinite(r2).any():
            sentences.append(f"The median R² of abundance is {np.nanmedian(r2):.2f}.")
        if rare_count := np.sum(~is_frequent):
            sentences.append(
                f"That leaves out {rare_count:,} with under {MIN_SCORED_PLOT_COUNT} presences, "
                "whose maps cannot be validated."
            )
        return bool(fields and aucs.mean() <= 0.5), " ".join(sentences)

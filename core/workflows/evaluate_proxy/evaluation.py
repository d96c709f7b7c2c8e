"""The known sites, and the hits and P values of a proxy at them."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from ...raster.engine import Engine
from ...raster.grid import Grid
from ...vector.features import Features
from ...vector.locating import Exclusion, locate_features, report_excluded
from ...vector.table import Table
from .permutation_test import PermutationTest, compute_binomial_tail
from .settings import SiteSettings

# Replacement names for site types. "" and "all" cannot name a row of the result table, where "all"
# is the row for all sites together.
RENAMED_TYPES = {"": "(no type)", "all": "all (a type)"}


@dataclass(frozen=True)
class Sites:
    """Known locations of a land use. Each sequence has one element per feature."""

    features: Features
    types: np.ndarray  # "" for every site if there is no TYPE_FIELD
    centres: np.ndarray  # (site, 2), as row and column
    exclusion_reasons: list[str]  # "" for a site that lies on the grid
    buffer: float  # metres
    grid: Grid

    @classmethod
    def from_features(
        cls, features: Features, settings: SiteSettings, grid: Grid, engine: Engine
    ) -> Sites:
        """Locate the known sites `features` on `grid`, and read their types from TYPE_FIELD."""
        if settings.type_field:
            labels = features.read_strings(settings.type_field)
            types = np.array([RENAMED_TYPES.get(label, label) for label in labels])
        else:
            types = np.full(len(features.ids), "")
        centres, _, reasons = locate_features(features, grid, 1)
        if all(reasons):  # no site is usable: raise InputError before the raster is processed
            report_excluded(features, list(zip(features.ids, reasons, strict=True)), 1, engine)
        return cls(features, types, centres, reasons, settings.buffer, grid)


@dataclass(frozen=True)
class Evaluation:
    """The result of testing one binary proxy against the known sites."""

    sites: Sites
    exclusion_reasons: list[str]  # per site; "" for a site that is used
    hit: np.ndarray  # per site: whether a matching cell lies within the buffer
    chance: float  # the probability that a random eligible location is hit
    permutation_test: PermutationTest

    @property
    def group_count(self) -> int:
        """The number of independent trials: isolated sites, and groups of nearby sites."""
        return len(np.unique(self.permutation_test.group_ids[self.is_used]))

    @property
    def grouping_note(self) -> str:
        """A report sentence on how many independent trials remain after grouping nearby sites.

        It is "" if no sites are grouped.
        """
        if self.group_count == self.is_used.sum():
            return ""
        return (
            " Sites that one cell can hit together count as one trial, which leaves "
            f"{self.group_count}."
        )

    @property
    def is_used(self) -> np.ndarray:
        """A boolean mask of the sites that are included in the test."""
        return np.array([not reason for reason in self.exclusion_reasons], bool)

    @property
    def excluded(self) -> list[Exclusion]:
        """The (feature id, reason) of each site that is excluded from the test."""
        pairs = zip(self.sites.features.ids, self.exclusion_reasons, strict=True)
        return [(feature_id, reason) for feature_id, reason in pairs if reason]

    @cached_property
    def table(self) -> Table:
        """A table with the site count, hit count and P value of each site type, then of all sites.

        A hit is a known site within the buffer distance of a cell that matches the land use.
        """
        test = self.permutation_test
        site_indices = np.flatnonzero(self.is_used)
        is_hit = self.hit[site_indices]
        type_names, type_indices = np.unique(self.sites.types[site_indices], return_inverse=True)
        is_named = type_names != ""

        def count_by_type_and_total(indices: np.ndarray) -> np.ndarray:
            """Count the sites of each named type from their type `indices`; append the total."""
            counts = np.bincount(indices, minlength=len(type_names))[is_named]
            return np.append(counts, len(indices)).astype(np.int64)

        site_counts = count_by_type_and_total(type_indices)
        hit_counts = count_by_type_and_total(type_indices[is_hit])
        p_values = compute_binomial_tail(hit_counts, site_counts, self.chance)

        # Sites in one spatial group are not independent. For a site type (or the total) that
        # includes such sites, the permutation P value replaces the binomial one.
        if is_named.all():
            type_group_pairs, pair_counts = np.unique(
                [type_indices, test.group_ids[site_indices]], return_counts=True, axis=1
            )
            order = np.argsort(type_indices, kind="stable")
            members_by_type = np.split(order, np.cumsum(np.bincount(type_indices)))
            for type_index in np.unique(type_group_pairs[0, pair_counts > 1]):
                members = members_by_type[type_index]
                p_values[type_index] = test.compute_p_value(
                    site_indices[members], is_hit[members], self.chance
                )
        if self.group_count < len(site_indices):
            p_values[-1] = test.compute_p_value(site_indices, is_hit, self.chance)
        row_names = [*type_names[is_named].tolist(), "all"]
        return Table({"type": row_names, "sites": site_counts, "hits": hit_counts, "p": p_values})

    @property
    def marked(self) -> Table:
        """A table of the located sites, labelled with their test result.

        The column `hit` is 1 if a matching cell lies within the buffer, 0 if none does, and NaN for
        an excluded site. `left_out` is the reason for the exclusion.
        """
        has_location = ~np.isnan(self.sites.centres).any(axis=1)
        columns = {
            "hit": np.where(self.is_used, self.hit, np.nan)[has_location],
            "left_out": np.array(self.exclusion_reasons)[has_location],
        }
        feature_ids = np.array(self.sites.features.ids)[has_location]
        table = self.sites.features.to_table(feature_ids, columns, self.sites.centres[has_location])
        return replace(table, grid=self.sites.grid)

"""The parameters of `classify`."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from ...modeling.dataset.limits import MAX_PLOTS
from ...modeling.training.settings import FitSettings, declare_group_field
from ...parameters import declare_column, declare_parameter

if TYPE_CHECKING:
    from ...vector.features import Features


@dataclass(frozen=True, kw_only=True)
class ClassifySettings(FitSettings):
    training: Features = declare_parameter(
        "points",
        "Training samples",
        "Points or polygons of each class, in any CRS. Each has equal weight, whatever its size.",
        required=True,
        max_feature_count=MAX_PLOTS,
    )
    class_field: str = declare_parameter(
        "field", "Field with the class", "Numbers or text.", required=True, parent="training"
    )
    group_field: str | None = declare_group_field("training")
    groups: Sequence[object] | None = declare_column(
        "Groups of the training samples", "training", "group_field"
    )
    weight_field: str | None = declare_parameter(
        "field",
        "Field with sampling weights",
        "The hectares that each point of a probability sample represents, in the training "
        "samples, the test plots or both. A layer from 'Plan field plots' needs no such field.",
        parent="training",
    )
    weights: Sequence[float] | None = declare_column(
        "Weights of the training samples", "training", "weight_field"
    )

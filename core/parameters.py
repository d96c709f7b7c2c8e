"""Parameter declarations, from which defaults, validation, dialogs, signatures and reference pages
are generated.

The settings of a workflow are a dataclass whose fields come from the `declare_*` functions. This
module does not import NumPy, so that QGIS can list the algorithms without it.
"""

from __future__ import annotations

import dataclasses
import inspect
import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from numbers import Real
from typing import Any, Literal, TypeVar

from .errors import InputError, require, require_between, require_choice, require_integer

SettingsType = TypeVar("SettingsType", bound="Settings")
MAX_SEED = 2**31 - 1
ParameterKind = Literal[
    "raster",  # one raster
    "stack",  # one or more rasters, stacked on one grid
    "rasters",  # one or more rasters, kept separate
    "grid",  # a raster of which only the grid is used
    "scenes",  # paths of satellite products
    "points",  # point or polygon features
    "polygons",
    "partition",  # a class raster or polygons
    "table",  # rows without geometry
    "field",  # the name of a field of the vector input `parent`
    "column",  # one value per feature of `parent`, in place of a field name
    "model",  # a saved model
    "learner",  # the name of an estimator, or a scikit-learn estimator
    "band",  # a band number, from 1
    "whole",  # an integer
    "number",
    "limits",  # a (minimum, maximum) pair
    "flag",  # a boolean
    "choice",
    "text",
]
RASTER_KINDS: tuple[ParameterKind, ...] = ("raster", "stack", "rasters")
VECTOR_KINDS: tuple[ParameterKind, ...] = ("points", "polygons")
# Parameters of these kinds are omitted when settings are pickled for a Dask worker.
INPUT_KINDS = (*RASTER_KINDS, *VECTOR_KINDS, "partition", "table", "grid", "model", "scenes")


class ArgumentColumnName(str):
    """The name of a column whose values were passed as an argument, such as `weights=[...]`.

    It prints as the argument's name, but never equals a plain string, so it cannot collide with a
    field of the layer. Such a column is not copied to output tables.
    """

    __slots__ = ()
    __hash__ = str.__hash__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ArgumentColumnName) and str(self) == str(other)

    def __ne__(self, other: object) -> bool:
        return not self == other


@dataclass(frozen=True)
class Parameter:
    """The declaration of one parameter. `low` and `high` are inclusive bounds."""

    kind: ParameterKind
    label: str
    help: str
    default: Any = None
    required: bool = False
    is_multiple: bool = False
    low: float = -math.inf
    high: float = math.inf
    odd: bool = False  # whether the value must be an odd window size, or 0 for no window
    decimals: int = 2
    options: Sequence[str] = ()
    # Maps another parameter's name to the default choice of this parameter when that one is set.
    implied: Mapping[str, str] | None = None
    keep_empty: bool = False  # whether a stack retains bands that have no valid cell
    holds_codes: bool = False  # whether raster values are codes, exempt from nodata detection
    reads_classes: bool = False  # whether palette indices, and class names of a `Map`, are read
    # The name of the input that contains this field, or on whose grid these features are located.
    parent: str = ""
    target_field: str = ""  # the field parameter that receives values passed with this parameter
    max_feature_count: int = 1_000_000
    key: str = ""  # the name in QGIS; by default the attribute name in upper case
    in_qgis: bool = True

    def validate_value(self, name: str, value: Any) -> Any:
        """Validate `value` and return it normalized. Error messages call the parameter `name`."""
        if value is None:
            require(self.default is None, f"{name} is empty. Give a value, or leave it out.")
            return None
        if self.is_multiple:
            return self._validate_sequence(name, value)
        if self.kind in ("whole", "number"):
            self._validate_number(name, value)
        elif self.kind == "choice" or (self.kind == "learner" and not hasattr(value, "fit")):
            require_choice(name, value, self.options)
        return value

    def _validate_number(self, name: str, value: Any) -> None:
        require(isinstance(value, Real), f"{name} is {value!r}. Give a number.")
        require_in_range: Any = require_integer if self.kind == "whole" else require_between
        require_in_range(name, value, self.low, self.high)
        if self.odd and value:
            require(
                value % 2 and value > 1,
                f"{name} is {value}. Give an odd number from 3, so that it has a centre cell.",
            )

    def _validate_sequence(self, name: str, values: Any) -> Any:
        """Validate and normalize the `values` of a parameter that accepts several values."""
        if self.kind == "whole":
            integers = _parse_integers(values)
            for integer in integers:
                self._validate_number(name, integer)
            return tuple(dict.fromkeys(integers)) or None
        if self.kind == "number":
            return _parse_numbers(name, values) or None
        if self.kind == "choice":
            choices = tuple(dict.fromkeys(map(str, _to_tuple(values))))
            require(choices or not self.default, f"{name} is empty. Choose at least one.")
            for choice in choices:
                require_choice(name, choice, self.options)
            return choices
        return _to_tuple(values) if self.kind == "band" else values


def _to_tuple(value: Any) -> tuple:
    return (value,) if isinstance(value, str | Real) else tuple(value)


def _parse_integers(value: Any) -> list:
    """Parse text such as 7,15,31. Other items are returned unchanged, for validation to report."""
    words = re.findall(r"[^,;\s]+", value) if isinstance(value, str) else _to_tuple(value)
    return [int(word) if re.fullmatch(r"\d{1,9}", str(word)) else word for word in words]


def _parse_numbers(name: str, value: Any) -> tuple[float, ...]:
    """Accept a number, a sequence of numbers, or text such as 0,-9999."""
    try:
        items = re.findall(r"[^,;\s]+", value) if isinstance(value, str) else _to_tuple(value)
        return tuple(map(float, items))
    except (TypeError, ValueError):
        raise InputError(f"{name} is {value!r:.200}. Give numbers, such as 0,-9999.") from None


def declare_parameter(
    kind: ParameterKind, label: str, help_text: str, default: Any = None, **details: Any
) -> Any:
    """Return a dataclass field for a settings class. `details` are attributes of `Parameter`."""
    parameter = Parameter(kind, label, help_text, default, **details)
    return dataclasses.field(default=default, metadata={"parameter": parameter})


def declare_integer(
    label: str, help_text: str, default: int | None, low: int, high: int, **details: Any
) -> Any:
    """Return the settings field of an integer parameter from `low` to `high`."""
    return declare_parameter("whole", label, help_text, default, low=low, high=high, **details)


def declare_number(
    label: str, help_text: str, default: float | None, low: float, high: float, **details: Any
) -> Any:
    """Return the settings field of a floating-point parameter from `low` to `high`."""
    return declare_parameter("number", label, help_text, default, low=low, high=high, **details)


def declare_choice(
    label: str, help_text: str, default: Any, options: Sequence[str], **details: Any
) -> Any:
    """Declare a choice among `options`. A tuple as `default` allows multiple choices."""
    is_multiple = isinstance(default, tuple)
    return declare_parameter(
        "choice", label, help_text, default, options=options, is_multiple=is_multiple, **details
    )


def declare_image(label: str, help_text: str, **details: Any) -> Any:
    """Return the settings field of the required single-raster parameter INPUT."""
    return declare_parameter("raster", label, help_text, required=True, key="INPUT", **details)


def declare_column(label: str, parent: str, target_field: str) -> Any:
    """Declare a Python-only parameter with one value per feature of the input `parent`.

    It is an alternative to the field name in the parameter `target_field`.
    """
    help_text = f"A value for each of `{parent}`, in place of `{target_field}`."
    return declare_parameter(
        "column", label, help_text, parent=parent, target_field=target_field, in_qgis=False
    )


def declare_images(**details: Any) -> Any:
    """Return the settings field of the required parameter INPUT, whose rasters are stacked."""
    help_text = "One or more rasters, in any CRS. Their bands are stacked at the finest resolution."
    return declare_parameter("stack", "Images", help_text, required=True, key="INPUT", **details)


@dataclass(frozen=True, kw_only=True)
class Settings:
    """Parameters of every workflow. Inputs are raw arguments until `load_inputs` opens them."""

    threads: int | None = declare_integer(
        "Threads",
        "Number of CPU threads. If empty, the QGIS setting or all cores. It does not affect the "
        "result.",
        None,
        0,
        1024,
    )
    scheduler: Any = declare_parameter(
        "text",
        "Dask scheduler",
        "Address of a Dask cluster, such as tcp://host:8786. If empty, this computer is used.",
    )
    nodata: Sequence[float] | None = declare_parameter(
        "number",
        "Additional nodata values",
        "Stored values, such as 0,-9999, to treat as nodata in every band of the imagery, "
        "although its file does not declare them.",
        is_multiple=True,
    )
    detect_fill: bool = declare_parameter(
        "flag",
        "Detect undeclared nodata",
        "Treats fill values, such as -9999 or 65535, and a constant image border as nodata. "
        "Stops with an error if a value could be either nodata or a measurement.",
        True,
    )

    def __post_init__(self) -> None:
        for name, parameter in self.get_parameters().items():
            object.__setattr__(
                self, name, parameter.validate_value(parameter.key, getattr(self, name))
            )
        self.validate()

    def validate(self) -> None:
        """Raise `InputError` for an invalid combination of parameter values."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: getattr(self, name)
            for name, parameter in self.get_parameters().items()
            if parameter.kind not in INPUT_KINDS and name != "scheduler"
        }

    @classmethod
    @cache
    def get_parameters(cls) -> dict[str, Parameter]:
        """Return the declarations by name, those of this class before those of its bases."""
        parameters = {field.name: field.metadata["parameter"] for field in dataclasses.fields(cls)}
        names = [name for base in cls.__mro__ for name in inspect.get_annotations(base)]
        return {
            name: dataclasses.replace(parameters[name], key=parameters[name].key or name.upper())
            for name in names
        }

    @classmethod
    def from_arguments(cls: type[SettingsType], arguments: Mapping[str, Any]) -> SettingsType:
        """Build settings from the arguments that the user set, and the choices that they imply."""
        implied_choices = {
            name: choice
            for name, parameter in cls.get_parameters().items()
            for other_name, choice in (parameter.implied or {}).items()
            if arguments.get(other_name) is not None
        }
        return cls(**{**implied_choices, **arguments})


@dataclass(frozen=True, kw_only=True)
class ImagerySettings(Settings):
    """Parameters of every workflow that reads imagery. They apply to the main input."""

    area: Any = declare_parameter(
        "polygons",
        "Study area",
        "Only cells inside these polygons are sampled, counted and mapped, and the output is "
        "clipped to their extent. Moving windows may use cells outside them.",
    )
    mask: Any = declare_parameter(
        "raster",
        "Mask",
        "A raster on any grid. Cells where it is 0 or nodata become nodata before any moving "
        "window is applied. A Landsat QA_PIXEL or Sentinel-2 SCL band is decoded as a cloud mask.",
        holds_codes=True,
    )


@dataclass(frozen=True, kw_only=True)
class StackSettings(ImagerySettings):
    cell_size: float | None = declare_number(
        "Cell size (metres)",
        "Resolution of the analysis. Finer layers are resampled by mean (classes by majority), "
        "and coarser ones bilinearly. If empty, the finest resolution is used.",
        None,
        1e-3,
        1e6,
        decimals=3,
    )

    @property
    def input_holds_classes(self) -> bool:
        """Whether every band of the main input is treated as categorical."""
        return False


@dataclass(frozen=True, kw_only=True)
class PredictorSettings(StackSettings):
    """Adds categorical predictors, which are stacked after the bands of the main input."""

    class_input: Any = declare_parameter(
        "rasters",
        "Categorical rasters",
        "Categorical predictors, such as soil type or land cover. A class without plots is "
        "outside the area of applicability. A band of the images that has category names is "
        "treated as categorical automatically.",
        holds_codes=True,
    )


DEFAULT_CONFIDENCE = 90  # percent


@dataclass(frozen=True, kw_only=True)
class ConfidenceSettings(Settings):
    """Adds CONFIDENCE to a workflow that reports intervals."""

    confidence: float = declare_number(
        "Confidence level (percent)",
        "The level of every confidence interval and prediction interval.",
        DEFAULT_CONFIDENCE,
        50,
        99,
        decimals=1,
    )

    @property
    def confidence_level(self) -> float:
        """CONFIDENCE as a probability, such as 0.9."""
        return self.confidence / 100


MISSING_CUTOFF_MESSAGE = (
    "EXCEEDANCE is the probability of a value above CUTOFF, which is empty. Set CUTOFF."
)


def declare_cutoff(
    help_text: str = "A value in the fields' unit. The exceedance output maps the probability "
    "that the true value is above it.",
) -> Any:
    """Return the settings field of CUTOFF."""
    return declare_number("Cutoff value", help_text, None, -1e30, 1e30, decimals=4)


@dataclass(frozen=True, kw_only=True)
class SeededSettings(ImagerySettings):
    seed: int = declare_integer(
        "Random seed", "The same seed gives the same result.", 0, 0, MAX_SEED
    )

"""Generate a public Python function from a workflow and its parameter declarations."""

from __future__ import annotations

import functools
import inspect
import os
import textwrap
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal, TypeVar

import numpy as np

from ..parameters import Parameter, Settings
from ..raster.engine import Engine
from .inputs import load_inputs

Result = TypeVar("Result")


class _TypeName:
    """An annotation that prints as a name, for a union of types that is too long to show.

    The Python reference lists the types that each name stands for.
    """

    def __init__(self, name: str) -> None:
        self.name = name

    def __repr__(self) -> str:
        return self.name


RASTERS = _TypeName("Rasters")
FEATURES = _TypeName("Features")
ANNOTATION_BY_KIND: dict[str, Any] = {
    **dict.fromkeys(("raster", "stack", "rasters", "grid"), RASTERS),
    **dict.fromkeys(("points", "polygons"), FEATURES),
    "partition": _TypeName("Rasters | Features"),
    **dict.fromkeys(("whole", "band"), int),
    **dict.fromkeys(("text", "field", "learner"), str),
    "number": float,
    "flag": bool,
    "limits": tuple[float, float],
    "column": np.ndarray,
    "model": str | os.PathLike,
    "scenes": _TypeName("Paths"),
    "table": _TypeName("Rows"),
}


def expose_function(
    settings_class: type[Settings], *positional: str
) -> Callable[[Callable[[Any, Engine], Result]], Callable[..., Result]]:
    """Return a decorator that turns `workflow(settings, engine)` into a public function.

    The function takes each parameter of `settings_class`, by keyword unless it is named in
    `positional`. It validates the arguments, loads the inputs and starts an `Engine`.
    """
    parameters = settings_class.get_parameters()
    names = [*positional, *(name for name in parameters if name not in positional)]

    def decorate_workflow(workflow: Callable[[Any, Engine], Result]) -> Callable[..., Result]:
        """Return the public function for `workflow`, with a generated signature and docstring."""
        signature = inspect.Signature(
            [
                _build_signature_parameter(name, parameters[name], name in positional)
                for name in names
            ],
            return_annotation=_TypeName(workflow.__annotations__["return"]),
        )

        @functools.wraps(workflow)
        def run_workflow(*arguments: Any, **options: Any) -> Result:
            """Validate the arguments, load the inputs, and return the workflow's result."""
            try:
                bound_arguments = signature.bind(*arguments, **options).arguments
            except TypeError as error:
                raise TypeError(f"{workflow.__name__}(): {error}") from None
            settings = settings_class.from_arguments(bound_arguments)
            with Engine(settings.threads, settings.scheduler) as engine:
                return workflow(load_inputs(settings, engine.feedback), engine)

        description, _, example = inspect.cleandoc(workflow.__doc__ or "").partition(">>>")
        entries = "\n".join(
            _format_docstring_entry(signature.parameters[name], parameters[name]) for name in names
        )
        run_workflow.__doc__ = (
            f"{description}Parameters\n----------\n{entries}\n\nExamples\n--------\n>>>{example}\n"
        )
        run_workflow.__annotations__ = {
            name: argument.annotation for name, argument in signature.parameters.items()
        }
        vars(run_workflow).update(__signature__=signature, settings=settings_class)
        del run_workflow.__wrapped__
        return run_workflow

    return decorate_workflow


def _build_signature_parameter(
    name: str, parameter: Parameter, is_positional: bool
) -> inspect.Parameter:
    annotation: Any = (
        Literal[tuple(parameter.options)]
        if parameter.options
        else ANNOTATION_BY_KIND[parameter.kind]
    )
    if parameter.is_multiple:
        annotation = (
            Sequence[annotation] | Mapping[str, np.ndarray]
            if parameter.kind == "field"
            else Sequence[annotation]
        )
    if (
        parameter.default is None
        and not parameter.required
        and not isinstance(annotation, _TypeName)
    ):
        annotation = annotation | None
    return inspect.Parameter(
        name,
        inspect.Parameter.POSITIONAL_OR_KEYWORD
        if is_positional
        else inspect.Parameter.KEYWORD_ONLY,
        default=inspect.Parameter.empty if parameter.required else parameter.default,
        annotation=annotation,
    )


def _format_docstring_entry(argument: inspect.Parameter, parameter: Parameter) -> str:
    text = textwrap.fill(f"{parameter.label}. {parameter.help}", 84)
    return f"{str(argument).replace(':', ' :', 1)}\n{textwrap.indent(text, '    ')}"

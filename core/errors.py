"""The exceptions that end a run early, and validation helpers."""

from collections.abc import Collection


class InputError(ValueError):
    """Invalid input. The message names the input, the cause and the remedy."""


class CancelledError(Exception):
    """The user cancelled the run."""


def require(condition: object, message: str) -> None:
    """Raise `InputError` with `message` unless `condition` is true."""
    if not condition:
        raise InputError(message)


def require_between(name: str, value: float, low: float, high: float) -> None:
    """Raise `InputError`, naming the parameter `name`, unless `value` is from `low` to `high`."""
    require(low <= value <= high, f"{name} is {value}. Give a value from {low:,} to {high:,}.")


def require_integer(name: str, value: int, low: int, high: int) -> None:
    """Raise `InputError` unless the parameter `name` is an integer from `low` to `high`."""
    require_between(name, value, low, high)
    require(hasattr(value, "__index__"), f"{name} is {value}. Give a whole number.")


def require_choice(name: str, value: object, choices: Collection[object]) -> None:
    """Raise `InputError`, naming the parameter `name`, unless `value` is one of `choices`."""
    require(value in choices, f"{name} is '{value}'. Choose from {', '.join(map(str, choices))}.")

"""Everything that navmatch raises for bad input. Finding no match is a result, not an error."""

from typing import Any


class NavmatchError(Exception):
    """The base class. Its message is one line that names the file or option, and the cause."""


class InputError(NavmatchError):
    """A file, an array or an option cannot be used."""


class OutputError(NavmatchError):
    """A result cannot be written."""


class MissingExtraError(NavmatchError):
    """The feature needs an optional part of navmatch that is not installed."""

    def __init__(self, feature: str, extra: str) -> None:
        super().__init__(f"{feature} needs the '{extra}' extra: pip install 'navmatch[{extra}]'")


def check_range(name: str, value: Any, low: float, high: float) -> float:
    try:
        if low <= value <= high:
            return float(value)
    except (TypeError, ValueError):
        raise InputError(f"{name} must be a number, not {value!r}") from None
    raise InputError(f"{name} must be between {low:g} and {high:g}, not {value:g}")

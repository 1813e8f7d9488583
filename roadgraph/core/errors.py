"""Errors and warnings."""

import importlib
import warnings
from typing import Any


class RoadGraphError(Exception):
    """Base of every error that roadgraph raises on purpose."""


class InputError(RoadGraphError, ValueError):
    """An input cannot be used. The message names the cause and the cure."""


class MissingExtraError(RoadGraphError, ImportError):
    """An optional dependency is not installed."""


class TileError(RoadGraphError):
    """A tile failed every time that it was tried."""


class RoadGraphWarning(UserWarning):
    """Something was dropped, or a result needs a second look."""


def warn(message: str) -> None:
    """Issue a `RoadGraphWarning`."""
    warnings.warn(message, RoadGraphWarning, stacklevel=3)


def require(module: str, *, extra: str) -> Any:
    """Import an optional dependency, or name the command that installs it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f"This needs {module}, which is not installed. "
            f'Run `pip install ".[{extra}]"` in the roadgraph checkout.'
        ) from error


def require_positive(**values: float | None) -> None:
    """Refuse any given option that is not a finite number above zero."""
    for name, value in values.items():
        if value is not None and not 0 < value < float("inf"):
            raise InputError(f"{name} must be a number above 0, not {value}.")

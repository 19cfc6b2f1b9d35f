"""The package's warnings, each attributed to the line of the user's program that caused it."""

import inspect
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from contextvars import ContextVar


class ConvergenceWarning(RuntimeWarning):
    """A sampler or an estimate stopped at its cap before it was reliable."""


class AccuracyWarning(RuntimeWarning):
    """An answer missed its tolerance, or rests on the grid rather than on the data."""


class ModelWarning(UserWarning):
    """The data are at odds with the declared margins or prior."""


_ISSUED: ContextVar[set[type[Warning]]] = ContextVar("issued")


@contextmanager
def issued() -> Iterator[set[type[Warning]]]:
    """The categories in which the package has warned so far, within this block."""
    token = _ISSUED.set(set())
    try:
        yield _ISSUED.get()
    finally:
        _ISSUED.reset(token)


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the innermost frame outside this package."""
    _ISSUED.get(set()).add(category)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__", "") is not None:
        if frame.f_globals.get("__package__", "").partition(".")[0] != __package__:
            break
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

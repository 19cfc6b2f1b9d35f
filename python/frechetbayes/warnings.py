"""The package's warnings, each attributed to the line of the user's program that caused it."""

import inspect
import warnings
from collections.abc import Callable
from contextvars import ContextVar, copy_context
from typing import TypeVar

T = TypeVar("T")


class ConvergenceWarning(RuntimeWarning):
    """A sampler or an estimate stopped at its cap before it was reliable."""


class AccuracyWarning(RuntimeWarning):
    """An answer missed its tolerance, or rests on the grid rather than on the data."""


class ModelWarning(UserWarning):
    """The data are at odds with the declared margins or prior."""


_ISSUED: ContextVar[set[type[Warning]]] = ContextVar("issued")


def warning_of_misfit(learn: Callable[[list[str]], T]) -> T:
    """``learn(findings)``, with a `ModelWarning` for each sentence that it adds to that list.

    They are dropped if a prior or a margin has objected meanwhile, which it does more exactly.
    """
    findings: list[str] = []
    issued: set[type[Warning]] = set()
    context = copy_context()
    context.run(_ISSUED.set, issued)
    result = context.run(learn, findings)
    for finding in findings * (ModelWarning not in issued):
        warn(finding, ModelWarning)
    return result


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the innermost frame outside this package."""
    _ISSUED.get(set()).add(category)
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__", "") is not None:
        if frame.f_globals.get("__package__", "").partition(".")[0] != __package__:
            break
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

"""The package's warnings, each attributed to the line of the user's program that caused it."""

import inspect
import warnings


class ConvergenceWarning(RuntimeWarning):
    """A sampler or an estimate stopped at its cap before it was reliable."""


class AccuracyWarning(RuntimeWarning):
    """An answer missed its tolerance, or rests on the grid rather than on the data."""


class ModelWarning(UserWarning):
    """The data are at odds with the declared margins or prior."""


def warn(message: str, category: type[Warning]) -> None:
    """Warn from the innermost frame outside this package."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__package__", "") is not None:
        if frame.f_globals.get("__package__", "").partition(".")[0] != __package__:
            break
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)

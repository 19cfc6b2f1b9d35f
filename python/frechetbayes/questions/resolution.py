"""Any batch of draws as a grid under fixed margins, fine enough for the tolerance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ..data.numbers import positive
from ..draws.binned import BinnedDraws
from ..draws.copula import spread
from ..draws.joint import JointDraws
from ..draws.margin import Margin
from ..warnings import AccuracyWarning, warn
from .mesh import Function, Gridded
from .question import Answer

DEFAULT_TOLERANCE = 1e-4

#: Without a tolerance from the user, an error below this share of the posterior sd will also do.
SD_SHARE = 0.03

_PILOTS = 32


class Tolerance(NamedTuple):
    """The relative error allowed; ``strict`` if the user chose it."""

    relative: float
    strict: bool

    @classmethod
    def checked(cls, tolerance: float | None) -> "Tolerance":
        if tolerance is None:
            return cls(DEFAULT_TOLERANCE, False)
        relative = positive(tolerance, "tolerance")
        if not 1e-12 <= relative <= 0.5:
            raise ValueError(f"tolerance is relative and must be from 1e-12 to 0.5, not {relative}")
        return cls(relative, True)

    def allowed(self, scale: Any, values: Array) -> Any:
        """The absolute error allowed in the draws ``values`` of a quantity of size ``scale``."""
        if self.strict:
            return self.relative * scale
        return np.maximum(self.relative * scale, SD_SHARE * _finite(values).std(axis=0))


class Estimate(NamedTuple):
    """Each draw's value; the error of integration; and the size against which to judge it."""

    values: Array
    error: Any
    scale: Any


def _finite(values: Array) -> Array:
    return np.where(np.isfinite(values), values, 0.0)


def checked_function(function: Any, name: str, *, event: bool = False) -> Function:
    """A user's function of flat arrays x and y, made to return one float for each point."""
    if not callable(function):
        raise TypeError(f"{name} must be a function of (x, y), not {type(function).__name__}")

    def checked(x: Array, y: Array) -> Array:
        try:
            # Far in a tail a sound function may overflow; the caller looks at what it returns.
            with np.errstate(all="ignore"):
                values = np.asarray(function(x, y))
        except (TypeError, ValueError) as error:
            raise type(error)(
                f"{name} failed on arrays x and y ({error}); it must be vectorised, "
                "with &, | and np.maximum in place of and, or and max"
            ) from error
        if values.dtype.kind not in "fiub" or values.shape not in (y.shape, ()):
            raise TypeError(
                f"{name} must return one real number for each point, "
                f"not {values.dtype} of shape {values.shape} for {len(x)} points"
            )
        if event and values.dtype != bool and not np.isin(values, (0, 1)).all():
            raise TypeError(f"{name} must return true or false; use expect for other functions")
        return np.broadcast_to(values, y.shape).astype(float)

    return checked


def gridded(draws: JointDraws, cells: int) -> Gridded:
    """The draws on about ``cells`` cells a side, unless they have a grid of their own."""
    if isinstance(draws.x, Margin) and isinstance(draws.y, Margin):
        return Gridded(*draws.copulas.resolved(cells), draws.x, draws.y)
    return Gridded(*BinnedDraws(draws, cells).resolved(cells), draws.x.reference, draws.y.reference)


def settle(
    draws: JointDraws, estimate: Callable[[JointDraws, int], Estimate], tolerance: Tolerance
) -> Answer:
    """``estimate(draws, cells)``, with ``cells`` doubled until a few pilot draws stop changing."""
    if draws.known_margins and draws.copulas.piecewise_constant:
        result, bias, rough = estimate(draws, 0), 0.0, False
    else:
        pilots, cells = draws.pilots(_PILOTS), 64
        # The first grid most often suffices, so all the draws are put on it at once.
        coarse, result = estimate(pilots, cells // 2).values, estimate(draws, cells)
        fine = result.values[spread(draws.size, _PILOTS)]
        while True:
            # The error falls between once and twice as fast as the step.
            change = _finite(fine - _finite(coarse)) / 2
            bias, noise = np.abs(change.mean(axis=0)), change.std(axis=0)
            allowed = tolerance.allowed(result.scale, fine)
            # Noise that is unrelated to the answer adds to its sd only in the second order.
            rough = bool(np.any(np.maximum(bias, noise / (1 if tolerance.strict else 4)) > allowed))
            if not rough or cells >= (1024 if tolerance.strict or draws.size == 1 else 512):
                break
            cells *= 2
            result = estimate(pilots, cells)
            coarse, fine = fine, result.values
        if len(result.values) < draws.size:
            result = estimate(draws, cells)
    error = result.error + bias
    allowed = tolerance.allowed(result.scale, result.values)
    if rough or np.any(np.isfinite(result.values).any(axis=0) & (result.error > 2 * allowed)):
        warn(
            f"integration stopped at its cap with an error of about {np.max(error):.2g}, above "
            f"the {np.max(allowed):.2g} that the tolerance allows",
            AccuracyWarning,
        )
    return Answer.of(result.values, error)

"""Any batch of draws as a grid under fixed margins, fine enough for the tolerance."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ..data.functions import checked_function
from ..draws.binned import BinnedDraws
from ..draws.copula import spread
from ..draws.joint import JointDraws
from ..draws.margin import Margin
from ..warnings import AccuracyWarning, warn
from .mesh import Gridded
from .question import Answer
from .requests import Tolerance, finite

__all__ = ["Estimate", "Tolerance", "checked_function", "gridded", "settle"]

_PILOTS = 32


class Estimate(NamedTuple):
    """Each draw's value; the error of integration; and the size against which to judge it."""

    values: Array
    error: Any
    scale: Any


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
            change = finite(fine - finite(coarse)) / 2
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

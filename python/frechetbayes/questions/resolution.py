"""Refinement of a grid until the answer on it has converged."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ..draws.copula import spread
from ..draws.joint import JointDraws
from ..warnings import AccuracyWarning, warn
from .question import Answer
from .requests import Tolerance, finite

#: Without a tolerance from the user, this will do for random points and for an extrapolated tail.
LOOSE_TOLERANCE = 3e-3

_PILOTS = 32


class Estimate(NamedTuple):
    """Each draw's value; the error of integration; and the size against which to judge it.

    ``simulated`` says that random points took the place of the adaptive rule. ``beyond`` is the
    part of the error that no finer grid would lessen.
    """

    values: Array
    error: Any
    scale: Any
    simulated: bool = False
    beyond: Any = 0.0

    def allowed(self, tolerance: Tolerance) -> Any:
        """The absolute error that the tolerance allows."""
        if self.simulated and not tolerance.strict:
            tolerance = tolerance._replace(relative=LOOSE_TOLERANCE)
        return tolerance.allowed(self.scale, self.values)


def _richardson(history: list[Array], bias: Array) -> tuple[Array, Array]:
    """A correction to the last of one draw's values, and the error left, wherever their changes
    fall as the square of the step."""
    if len(history) < 3:
        return np.zeros(()), bias
    before, last = np.diff(finite(np.concatenate(history[-3:])), axis=0)
    steady = np.abs(before - 4 * last) < np.abs(last)
    return np.where(steady, last / 3, 0.0), np.where(steady, np.abs(4 * last - before) / 9, bias)


def converged(
    draws: JointDraws,
    estimate: Callable[[JointDraws, int], Estimate],
    tolerance: Tolerance,
    exact: bool = False,
) -> Answer:
    """``estimate(draws, cells)``, with ``cells`` doubled until a few pilot draws stop changing.

    ``exact`` says that the estimate does not depend on ``cells``.
    """
    if exact or (draws.known_margins and draws.copulas.piecewise_constant):
        result, bias, noise, rough = estimate(draws, 0), np.zeros(()), 0.0, False
    else:
        pilots, cells = draws.pilots(_PILOTS), 64
        # The first grid most often suffices, so all the draws are put on it at once.
        coarse, result = estimate(pilots, cells // 2).values, estimate(draws, cells)
        fine = result.values[spread(draws.size, _PILOTS)]
        first, history, correction = result, [coarse], np.zeros(())
        while True:
            # The error falls between once and twice as fast as the step.
            change = finite(fine - np.where(np.isinf(coarse), 0.0, coarse)) / 2
            bias, noise = np.abs(change.mean(axis=0)), change.std(axis=0)
            if draws.size == 1 and not result.simulated:
                history.append(fine)
                correction, bias = _richardson(history, bias)
            allowed = result._replace(values=fine).allowed(tolerance)
            allowed = np.maximum(allowed, result.beyond / 4 + result.simulated * result.error)
            # Noise that is unrelated to the answer adds to its sd only in the second order.
            harm = np.maximum(bias, noise / (1 if tolerance.strict else 4))
            rough = bool(np.any(harm > allowed))
            if not rough or cells >= (1024 if tolerance.strict or draws.size == 1 else 512):
                break
            cells *= 2
            result = estimate(pilots, cells)
            coarse, fine = fine, result.values
        if len(result.values) < draws.size and cells == 128 and np.all(3 * harm <= allowed):
            # The finer grid has shown that the first one, which has all the draws, was enough.
            result, bias = first, 3 * bias
        elif len(result.values) < draws.size:
            result = estimate(draws, cells)
        result = result._replace(values=result.values + correction)
    error, allowed = result.error + result.beyond + bias, result.allowed(tolerance)
    numbers = np.isfinite(result.values).any(axis=0)
    if np.any(numbers & (result.beyond > result._replace(simulated=True).allowed(tolerance))):
        warn(
            f"this answer has an error of about {np.max(error):.2g}, as it depends on the copula "
            "further into a tail, or closer to a curve that holds mass, than its source resolves",
            AccuracyWarning,
        )
    elif rough or np.any(numbers & (result.error > 2 * allowed)):
        error_and_allowed = np.broadcast_arrays(error + noise, allowed)
        worst, limit = (a.flat[np.argmax(error + noise - allowed)] for a in error_and_allowed)
        warn(
            f"integration stopped at its cap with an error of about {worst:.2g}, above "
            f"the {limit:.2g} that the tolerance allows",
            AccuracyWarning,
        )
    return Answer.of(result.values, error)

"""Answers by quasi-random simulation, with its noise taken out of their spread over the draws.

Every answer is also computed on each half of its points. Half the difference is noise alone, and
its variance is subtracted from that of the answers. The draws fall into a few groups with common
points, so that the error which a group shares is seen and averaged.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Array
from ..questions.requests import Tolerance, finite
from ..warnings import AccuracyWarning, warn

_GROUPS, _GROUP_SIZE = 16, 25
_PILOT_DRAWS = 24
_BITS = 30

#: By default, noise up to this share of the posterior sd, or of the answer, needs no more points.
_SD_SHARE, _RELATIVE = 0.5, 4e-3

#: The most points over all draws, and in one draw: by default, and for a tolerance of the user's.
_BUDGET = {False: (2**21, 2**17), True: (2**27, 2**21)}

#: Given the positions of some draws and uniform points, the answers on all the points, on the
#: first half and on the second: an array of shape (3, draws, elements).
Run = Callable[[Array, Array], Array]


class Points:
    """Sobol' points under fresh digital shifts. The two halves are shifted independently."""

    def __init__(self, dimension: int, rng: np.random.Generator) -> None:
        from scipy.stats import qmc

        self._engine, self._rng = qmc.Sobol(dimension, bits=_BITS, rng=rng), rng
        self._digits = np.empty((0, dimension), np.int64)

    def __call__(self, count: int) -> Array:
        """``count`` points, which must be a power of 2."""
        if len(self._digits) < count // 2:
            self._digits = (self._engine.reset().random(count // 2) * 2**_BITS).astype(np.int64)
        shifts = self._rng.integers(2**_BITS, size=(2, 1, self._digits.shape[1]))
        return ((self._digits[: count // 2] ^ shifts).reshape(count, -1) + 0.5) / 2**_BITS


class Estimate(NamedTuple):
    """The answers, of shape (draws, elements), and the standard error that they share."""

    values: Array
    error: Array


def _winsorised(values: Array) -> Array:
    """Finite values, in which no few draws can dominate a variance."""
    ends = np.quantile(finite(values), [0.005, 0.995], axis=0)
    return np.clip(np.nan_to_num(values), *ends)


def _denoised(runs: Array, group: Array) -> Estimate:
    """The answers of all the draws, shrunk to the variance that they would have without noise."""
    with np.errstate(invalid="ignore"):
        # The noise of a small positive answer grows with it, and that of its root does not.
        rooted = ~(runs < 0).any(axis=(0, 1))
        whole, first, second = np.where(rooted, np.sqrt(np.abs(runs)), runs)
        seen, noise = _winsorised(whole), _winsorised(finite(first - second) / 2)
    members = np.eye(group.max() + 1)[group]
    centre = seen.mean(axis=0)
    means, shared = ((members / members.sum(axis=0)).T @ a for a in (seen - centre, noise))
    tiny = np.finfo(float).tiny
    error = np.sqrt(np.mean(shared**2, axis=0) / len(shared)) * np.where(rooted, 2 * centre, 1)
    if len(group) < _GROUP_SIZE:
        return Estimate(runs[0], error)
    total, own = (seen - centre - means[group]).var(axis=0), (noise - shared[group]).var(axis=0)
    # The groups' means differ by their points, and a little by the draws that they happen to hold.
    by_draws = total * len(means) / len(group)
    offsets = means * (1 - by_draws / np.maximum(np.mean(means**2, axis=0), by_draws + tiny))
    # What is left is never taken as less than its own standard error.
    signal = np.maximum(total - own, own * np.sqrt(4 / len(group)))
    factor = np.sqrt(signal / np.maximum(total, signal + tiny))
    with np.errstate(invalid="ignore"):
        values = centre + factor * (whole - offsets[group] - centre)
    squares = np.maximum(values, 0) ** 2
    squares *= _winsorised(runs[0]).mean(axis=0) / (_winsorised(squares).mean(axis=0) + tiny)
    # An answer with few values, such as a quantile of a count, must keep them.
    distinct = np.count_nonzero(np.diff(np.sort(runs[0], axis=0), axis=0), axis=0)
    moved = np.isfinite(whole) & (distinct > len(group) // 2)
    return Estimate(np.where(moved, np.where(rooted, squares, values), runs[0]), error)


def simulate(
    size: int, run: Run, points: Points, tolerance: Tolerance, least: int, uses: int = 1
) -> Estimate:
    """The answers of ``size`` draws, each on as many points as a pilot shows that it needs.

    That is at least ``least``. ``run`` goes through the points ``uses`` times.
    """
    pilots = np.arange(_PILOT_DRAWS) * size // _PILOT_DRAWS
    whole, first, second = finite(np.hstack([run(draw, points(least)) for draw in pilots[:, None]]))
    noise, scale = np.mean((first - second) ** 2, axis=0) / 4, np.abs(whole).mean(axis=0)
    allowed = (tolerance.relative * scale) ** 2
    if not tolerance.strict:
        allowed = np.maximum((_RELATIVE * scale) ** 2, _SD_SHARE**2 * (whole.var(axis=0) - noise))
    needed = least * np.max(noise / np.maximum(allowed, np.finfo(float).tiny), initial=1.0)
    in_all, in_one = _BUDGET[tolerance.strict]
    most = max(2 * least, min(in_all // size, in_one) // uses)
    count = 2 ** int(min(np.ceil(np.log2(min(needed, 2 * most))), np.log2(most)))

    group = np.arange(size) % np.clip(size // _GROUP_SIZE, 1, _GROUPS)
    runs = np.empty((3, size, whole.shape[1]))
    for members in map(np.flatnonzero, np.unique(group)[:, None] == group):
        runs[:, members] = run(members, points(count))
    values, error = _denoised(runs, group)
    # With few groups the pilot has seen more of the noise.
    error = np.maximum(error, np.sqrt(noise * least / count / _GROUPS) * (size < 4 * _GROUP_SIZE))
    limit = tolerance.relative * scale
    if not tolerance.strict:
        limit = np.maximum(0.03 * scale, 0.3 * _winsorised(values).std(axis=0))
    if (missed := (error > limit) & (scale > 0) & np.isfinite(values).all(axis=0)).any():
        warn(
            f"simulation left a relative error of {np.max(error[missed] / scale[missed]):.1g} "
            f"after {count:,} points a draw, which mcse counts",
            AccuracyWarning,
        )
    return Estimate(values, error)

"""The conditional law of V given a U further into a tail than a copula's source resolves.

Far in a tail, the conditional quantiles of the usual families are straight lines: in normal
scores for the Gaussian copula, and in logits for those with power-law tails or none. The scale on
which they are straighter, where the source is sound, carries them on.
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._types import Array

#: The tail probabilities of U at which the source is read, from the outermost.
_ANCHORS = np.array([1e-7, 1e-6, 1e-5])

#: The normal scores of the tabulated levels.
_SCORES = np.linspace(-4, 4, 129)

_STEP = _SCORES[1] - _SCORES[0]

_SCALES = (special.ndtri, special.ndtr), (special.logit, special.expit)


class ConditionalTail:
    """``conditional_ppf(q, u)`` of flat arrays, continued into the lower or the ``upper`` tail."""

    def __init__(self, conditional_ppf: Callable[[Array, Array], Array], upper: bool) -> None:
        anchors = 1 - _ANCHORS if upper else _ANCHORS
        v = conditional_ppf(np.tile(special.ndtr(_SCORES), 3), np.repeat(anchors, len(_SCORES)))
        v, fits = np.clip(v, 1e-300, 1 - 2.0**-53).reshape(3, -1), []
        for forward, _ in _SCALES:
            u, quantiles = forward(anchors), forward(v)
            slopes = np.diff(quantiles, axis=0) / np.diff(u)[:, None]
            bend = np.abs(slopes[1] - slopes[0])[np.abs(_SCORES) < 1.3].max() / abs(u[2] - u[0])
            # The bend is judged over the same stretch of the tail on both scales.
            fits.append((bend * abs(u[0]), u[0], quantiles[0], slopes[0]))
        best = int(np.argmin([fit[0] for fit in fits]))
        self._forward, self._inverse = _SCALES[best]
        self._bend, self._start, self._quantiles, self._slopes = fits[best]

    def _distance(self, u: Array) -> Array:
        return self._forward(np.clip(u, 1e-300, 1 - 2.0**-53)) - self._start

    def error(self, u: Array) -> float:
        """About how far the quantiles may be out, as a share of the score of ``u``."""
        distance = np.abs(self._distance(u)).max() / abs(self._start)
        return float(self._bend * distance**2 / (1 + distance))

    def _line(self, entry: Array, distance: Array) -> Array:
        return self._quantiles[entry] + distance * self._slopes[entry]

    def ppf(self, q: Array, u: Array) -> Array:
        position = (special.ndtri(np.clip(q, 1e-300, 1 - 2.0**-53)) - _SCORES[0]) / _STEP
        entry, distance = np.clip(position, 0, len(_SCORES) - 2).astype(int), self._distance(u)
        low, high = self._line(entry, distance), self._line(entry + 1, distance)
        return self._inverse(low + (position - entry) * (high - low))

    def cdf(self, v: Array, u: Array) -> Array:
        target, distance = self._forward(v), self._distance(u)
        entry, step = np.zeros(len(v), int), len(_SCORES) - 1
        while step := step // 2:
            entry += step * (self._line(entry + step, distance) <= target)
        low, high = self._line(entry, distance), self._line(entry + 1, distance)
        share = (target - low) / np.maximum(high - low, 1e-12)
        return special.ndtr(_SCORES[entry] + share * _STEP)

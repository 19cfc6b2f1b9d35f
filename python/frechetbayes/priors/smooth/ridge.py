"""The narrow ridge on which nearly deterministic data lie, and a table that can resolve it."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ..._types import Array
from ...draws.intervals import Intervals
from . import constants
from .bins import Binned
from .features import Resolution, angle_log_prior

_ROOT = np.sqrt(2 * np.pi)

#: The conditional standard deviations of the normal scores that are compared.
_WIDTHS = np.geomspace(0.002, 0.5, 36)
#: The shares of independent rows that may lie beside the ridge.
_SHARES = np.array([1e-4, 1e-3, 1e-2, 0.04, 0.15])


class Ridge(NamedTuple):
    """The occupied pairs of bins, as rectangles on the normal scores whose ridge rises."""

    x: Array
    y: Array
    counts: Array

    @classmethod
    def of(cls, binned: Binned, sign: int) -> "Ridge":
        def scores(intervals: Intervals, rows: Array) -> Array:
            ends = special.ndtri(np.clip(np.array(intervals), 1e-12, 1 - 1e-12))[:, rows]
            return ends + np.array([[-1e-4], [1e-4]]) * (np.diff(ends, axis=0) < 1e-4)

        x, y = scores(binned.x.intervals, binned.first), scores(binned.y.intervals, binned.second)
        return cls(x, sign * y[::sign], binned.counts)

    @property
    def gaps(self) -> Array:
        """The distance of each rectangle from the diagonal."""
        return np.maximum(self.x[0] - self.y[1], self.y[0] - self.x[1]).clip(min=0)

    def widths(self) -> Array:
        """A low and a high estimate of the ridge's conditional sd, whatever lies beside it.

        They come from the rows on different sides of a cut, so ties do not mislead them.
        """
        x, y, s = self.x[:, None], self.y[None], _WIDTHS[:, None, None, None]
        # The cdf of a strong Gaussian copula is that of the diagonal, less a normal loss function.
        distance = abs(x - y) / s
        loss = np.exp(-(distance**2) / 2) / _ROOT - distance * special.ndtr(-distance)
        cdfs = special.ndtr(np.minimum(x, y)) - s * loss * np.exp(-((x + y) ** 2) / 8) / _ROOT
        masses = np.diff(np.diff(cdfs, axis=1), axis=2)[:, 0, 0].clip(min=0)
        areas = np.diff(special.ndtr(self.x), axis=0) * np.diff(special.ndtr(self.y), axis=0)
        shares = _SHARES[:, None, None]
        logs = np.log((1 - shares) * masses + shares * areas + 1e-300) @ self.counts
        prior = angle_log_prior(np.arccosh(1 / _WIDTHS))
        weights = special.softmax(special.logsumexp(logs, axis=0) + prior)
        return _WIDTHS[np.searchsorted(weights.cumsum(), [0.15, 0.95])]


def banded(widths: Array, gap: float, sign: int, count: float) -> Resolution | None:
    """The banded table for a ridge of these widths and a farthest row at this gap, if any.

    It has as many splines as the ridge needs, or fewer if the band would then be too wide.
    """
    sizes = [size for size, least in constants.BANDED_SIZES.items() if count >= least]
    width = widths[0] ** (2 / 3) * widths[1] ** (1 / 3)
    enough = [size for size in sizes if Resolution(size).step <= constants.CORE_SHARE * width]
    for size in reversed(sizes[: len(sizes) - max(len(enough) - 1, 0)]):
        step = Resolution(size).step
        band = int(np.ceil((1.25 * gap + constants.BAND_WIDTHS * max(widths[1], step)) / step))
        if size * (2 * band + 1) <= constants.MOST_CELLS and 4 * band < size:
            return Resolution(size, min(constants.DEGREES), sign * band)
    return None

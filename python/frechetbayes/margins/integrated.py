"""A law's cdf and quantiles from its density, where SciPy's own quadrature is slow or fails.

The support is stretched over the whole line, z, on which the log density is close to straight in
a power tail. The logit of the cdf is tabulated against z, so both tails keep their digits.
"""

from typing import Any

import numpy as np
from scipy import special
from scipy.interpolate import CubicHermiteSpline, CubicSpline

from .._types import Array
from .formulas import SLOW_DENSITIES, Formulas

#: The error allowed in the interpolated log density at its mode. It grows in the tails.
_TOLERANCE = 3e-9
#: The density is evaluated at no more points than about this.
_MAX_POINTS = 3000
#: The table ends where the log density has fallen this far below its mode.
_DEPTH = 690.0
#: The same for a density that is itself an integral, and has few digits in its tails.
_SLOW_DEPTH = 13.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(4)


class IntegratedFormulas(Formulas):
    """The functions of a continuous SciPy law, of which only the density is believed."""

    def __init__(self, law: Any) -> None:
        super().__init__(law)
        depth = _DEPTH
        if law.dist.name in SLOW_DENSITIES:
            low, self._centre, high = self.call("ppf", [0.25, 0.5, 0.75])
            self._scale, depth = high - low, _SLOW_DEPTH
        else:
            self._centre, self._scale = law.mean(), law.std()
        z, logs = self._log_density_table(depth)
        spline = CubicSpline(z, logs)
        z = np.interp(np.arange(4 * len(z) - 3) / 4, np.arange(len(z)), z)
        logs, half = spline(z), np.diff(z)[:, None] / 2
        inner = special.logsumexp(spline(z[1:, None] + half * (_NODES - 1)), 1, half * _WEIGHTS)
        # Beyond the table the log density goes on in a straight line.
        self._decay = np.maximum(spline(z[[0, -1]], 1) * [1, -1], 1e-2)
        first, last = logs[[0, -1]] - np.log(self._decay)
        below = np.logaddexp.accumulate(np.append(first, inner))
        above = np.logaddexp.accumulate(np.append(last, inner[::-1]))[::-1]
        total = np.logaddexp(below[0], above[0])
        if not abs(total) < 1e-4:
            raise ValueError(f"SciPy's density of it integrates to {np.exp(total):.6g}, not 1")
        logits, slopes = below - above, np.exp(logs + total - below - above)
        rising = np.diff(logits, prepend=-np.inf) > 0
        z, logits, slopes = z[rising], logits[rising], slopes[rising]
        self._forward = CubicHermiteSpline(z, logits, slopes)
        self._backward = CubicHermiteSpline(logits, z, 1 / slopes)

    def _stretched(self, t: Array) -> Array:
        least, greatest = self.support
        if np.isinf(least) and np.isinf(greatest):
            return np.arcsinh((t - self._centre) / self._scale)
        t = np.clip(t, least, greatest)
        with np.errstate(divide="ignore"):
            near = np.log(t - least) if np.isfinite(least) else 0.0
            return np.subtract(near, np.log(greatest - t) if np.isfinite(greatest) else 0.0)

    def _unstretched(self, z: Array) -> tuple[Array, Array]:
        """The value at z, and the log of its derivative."""
        least, greatest = self.support
        if np.isfinite(least) and np.isfinite(greatest):
            slope = np.log(greatest - least) + special.log_expit(z) + special.log_expit(-z)
            return least + (greatest - least) * special.expit(z), slope
        with np.errstate(over="ignore"):
            if np.isfinite(least):
                return least + np.exp(z), z
            if np.isfinite(greatest):
                return greatest - np.exp(-z), -z
            return self._centre + self._scale * np.sinh(z), np.log(self._scale * np.cosh(z))

    def _log_density_at(self, z: Array) -> Array:
        """On the stretched scale; -inf so near an end that rounding decides the value."""
        t, slope = self._unstretched(z)
        return np.where(
            slope > np.log(np.abs(t) + 1e-300) - 22, self.log_density(t) + slope, -np.inf
        )

    def _log_density_table(self, depth: float) -> tuple[Array, Array]:
        """Points z that are close enough for a spline, and the log density at them."""
        middle = self._stretched(np.array(self._centre))
        width = min(1.0, self._scale * np.exp(-self._unstretched(middle)[1]))
        z = middle + width * np.sinh(np.arange(-60, 61) / 8)
        z = z[np.abs(z) < 230]
        logs = self._log_density_at(z)
        top, mode = logs.max(), logs.argmax()
        lost = np.flatnonzero(~(logs > top - depth))
        kept = slice(lost[lost < mode].max(initial=-1) + 1, lost[lost > mode].min(initial=len(z)))
        table = dict(zip(z[kept], logs[kept], strict=True))
        # Where the density falls steeply, the end lies well between two of these points.
        for inner, outer in (kept.start, kept.start - 1), (kept.stop - 1, kept.stop):
            ends = [z[inner], z[outer]] if 0 <= outer < len(z) else []
            for _ in range(8 if ends else 0):
                value = float(self._log_density_at(np.array(point := sum(ends) / 2)))
                ends[not value > top - depth] = point
                table |= {point: value} if value > top - depth else {}
        z, logs = np.array(sorted(table.items())).T
        rough = np.ones(len(z) - 1, bool)
        while rough.any() and len(z) + rough.sum() < _MAX_POINTS:
            at = np.flatnonzero(rough)
            middles = (z[at] + z[at + 1]) / 2
            guesses, values = CubicSpline(z, logs)(middles), self._log_density_at(middles)
            values = np.where(np.isfinite(values), values, guesses)
            # Halving divides a cubic's error by 16.
            allowed = 16 * _TOLERANCE * (1 + np.maximum(top - values, 0)) ** 3
            rough[at] = (np.abs(values - guesses) > allowed) & (middles - z[at] > 1e-6 * width)
            z, logs = np.insert(z, at + 1, middles), np.insert(logs, at + 1, values)
            rough = np.insert(rough, at + 1, rough[at])
        return z, logs

    def _logit(self, t: Array) -> Array:
        return _extended(self._forward, self._stretched(np.asarray(t, float)), self._decay)

    def cdf(self, t: Array) -> Array:
        return special.expit(self._logit(t))

    def sf(self, t: Array) -> Array:
        return special.expit(-self._logit(t))

    def _quantile(self, q: Array, upper: bool) -> Array:
        logits = special.logit(q) * (-1 if upper else 1)
        return self._unstretched(_extended(self._backward, logits, 1 / self._decay))[0]


def _extended(spline: CubicHermiteSpline, x: Array, slopes: Array) -> Array:
    """A spline that goes on beyond its two ends with these slopes."""
    inside = np.clip(x, spline.x[0], spline.x[-1])
    return spline(inside) + np.where(x < inside, *slopes) * (x - inside)

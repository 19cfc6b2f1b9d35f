"""The law of a rectangle's probability under the Brownian prior with φ = 1{w > 0}.

It is ab + V₁(a) V₂(b), where V(t) = A(t) − t A(1) and A(t) is the time spent above 0 up to t.
Let γ be the last zero before t, so that γ / t is arcsine. By symmetry the path may be taken to be
negative at t. Then A(t) is uniform on (0, γ), and A(1) − A(t) is independent of it given γ, with
a stop-loss transform in closed form. One integral over γ is left for the law of V.
"""

from collections.abc import Callable
from functools import lru_cache

import numpy as np
from scipy import special

from ..._types import Array, Numbers
from ...laws.base import Law
from ...laws.convolved import ConvolvedLaw, Table

#: -log(|V| / its bound) is followed this far; the mass beyond is about 1e-7.
_DEPTH = 30.0


def variance(t: Array, s: Array) -> Array:
    """The variance of V(t), where s = 1 − t."""
    angle = np.arctan2(np.sqrt(t), np.sqrt(s))
    cross = ((2 * t - 0.5) * angle + (t + 0.5) * np.sqrt(t * s)) / (2 * np.pi)
    # At the very ends the formula cancels, and its leading term is nearer.
    return np.select(
        [t < 1e-15, s < 1e-6], [3 * t**2 / 8, s**2 / 8], t**2 / 4 + t**3 / 8 - t * cross
    )


def _stop_loss(y: Array, lag: Array) -> Array:
    """E (Y − y)₊ for the share Y of the time after t that is spent above 0.

    The path is negative at t, and ``lag`` is the time since its last zero over the time left.
    """
    inside, ratio = np.clip(y, 0.0, 1.0), np.sqrt(lag / (1 + lag))
    near, far = np.sqrt(inside), np.sqrt(1 - inside)
    value = (0.5 + lag - inside) * np.arctan2(far, near) + near * far / 2
    value -= ratio * (1 + lag - inside) * np.arctan2(far, ratio * near)
    return 2 / np.pi * value - np.minimum(y, 0.0)


def beyond(w: Array, t: float) -> Array:
    """P(|V(t)| > w t (1 − t)), for flat w in (0, 1)."""
    nodes, weights = special.roots_legendre(24)
    # Nodes crowd toward both ends of each part, where the integrand has roots of square roots.
    shares, weights = np.sin(np.pi / 4 * (nodes + 1)) ** 2, weights * np.cos(np.pi / 2 * nodes) / 2
    total = np.zeros(len(w))
    for sign, kink in ((1, w), (-1, 1 - w)):
        middle = np.arcsin(np.sqrt(kink))[:, None]
        for low, high in ((0.0, middle), (middle, np.pi / 2)):
            angle = low + (high - low) * shares
            last, lag = np.sin(angle) ** 2, np.cos(angle) ** 2 * t / (1 - t)
            level = sign * w[:, None]
            below = (_stop_loss(-level, lag) - _stop_loss(last - level, lag)) / last
            total += ((1 - below if sign > 0 else below) * (high - low)) @ weights
    return np.clip(total, 0.0, 1.0)


@lru_cache(maxsize=256)
def _log_scale(t: float, nodes: int) -> Array:
    """The masses of −log(|V(t)| / (t (1 − t))) on equal bins up to `_DEPTH`."""
    from scipy.interpolate import CubicSpline

    roots = np.linspace(0.0, np.sqrt(_DEPTH), 49 if nodes < 2048 else 193)
    cdf = np.append(0.0, beyond(np.exp(-(roots[1:] ** 2)), t))
    on_bins = CubicSpline(roots, cdf)(np.sqrt(np.linspace(0.0, _DEPTH, nodes + 1)))
    return np.maximum(np.diff(on_bins), 0.0)


class OccupationProduct(ConvolvedLaw):
    """``centre + V₁(a) V₂(b)`` for two independent paths.

    Each of ``a`` and ``b`` holds the times and then 1 less the times, in the shape of ``centre``.
    """

    def __init__(self, centre: Array, a: Array, b: Array, sampled: Callable[[], Law]) -> None:
        super().__init__(centre.shape, sampled)
        self._means, self._a, self._b = centre, a, b

    def mean(self) -> Numbers:
        return self._means.copy()[()]

    def var(self) -> Numbers:
        return (variance(*self._a) * variance(*self._b))[()]

    def _table(self, element: int, nodes: int) -> Table:
        centre, a, after_a, b, after_b = (
            array.flat[element] for array in (self._means, *self._a, *self._b)
        )
        bound, nodes = a * after_a * b * after_b, min(2 * nodes, 2**14)
        if bound == 0:
            return np.array([centre, centre]), np.array([0.0, 1.0])
        # Nearer to an end than this, the scaled law no longer changes.
        first, second = (_log_scale(float(np.clip(t, 1e-12, 1 - 1e-6)), nodes) for t in (a, b))
        spectrum = np.fft.rfft(first, 2 * nodes) * np.fft.rfft(second, 2 * nodes)
        mass = np.maximum(np.fft.irfft(spectrum)[:nodes], 0.0)
        # The midpoints of bins i and j add up to that of a bin that ends at i + j + 3/2.
        sizes = bound * np.exp(-np.append(0.0, np.arange(nodes) + 1.5) * _DEPTH / nodes)
        tail = np.minimum(np.append(0.0, np.cumsum(mass)), 1.0) / 2
        return centre + np.append(-sizes, sizes[::-1]), np.append(tail, 1 - tail[::-1])

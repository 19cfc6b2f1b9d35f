"""A bounded law on the line, as pieces on each of which it is uniform."""

from functools import cached_property

import numpy as np
from scipy import special

from .._types import Array
from ..immutable import Immutable
from .convolved import Table


class Pieces(Immutable):
    """Piece i has the probability ``mass[i] > 0`` on ``low[i] + [0, width[i]]``, in rising order.

    A piece of no width is an atom, or a part of one.
    """

    def __init__(self, low: Array, width: Array, mass: Array) -> None:
        self.low, self.width, self.mass = low, width, mass

    @classmethod
    def uniform(cls, low: float, high: float) -> "Pieces":
        return cls(np.array([low]), np.array([high - low]), np.ones(1))

    @property
    def support(self) -> tuple[float, float]:
        return self.low[0], self.low[-1] + self.width[-1]

    @cached_property
    def mean(self) -> float:
        return float(self.mass @ (self.low + self.width / 2))

    @cached_property
    def variance(self) -> float:
        return self.mass @ ((self.low + self.width / 2 - self.mean) ** 2 + self.width**2 / 12)

    @cached_property
    def atoms(self) -> tuple[Array, Array]:
        """The distinct values that have mass of their own, and that mass."""
        values, which = np.unique(self.low[self.width == 0], return_inverse=True)
        return values, np.bincount(which, self.mass[self.width == 0], len(values))

    @cached_property
    def diffuse(self) -> Table:
        """The cdf without the atoms."""
        through = np.cumsum(np.where(self.width > 0, self.mass, 0.0))
        knots = np.stack([self.low, self.low + self.width], axis=1).ravel()
        return np.maximum.accumulate(knots), np.append(0.0, np.repeat(through, 2)[:-1])

    def positions(self, q: Array) -> Array:
        """The quantiles, each as its piece plus the fraction of the way across it."""
        return np.interp(q, np.append(0.0, np.cumsum(self.mass)), np.arange(len(self.mass) + 1))

    def ppf(self, q: Array) -> Array:
        positions = self.positions(q)
        piece = np.minimum(positions.astype(int), len(self.mass) - 1)
        return self.low[piece] + (positions - piece) * self.width[piece]

    def cf(self, t: Array) -> Array:
        """The characteristic function."""
        t, half = t[..., None], self.width / 2
        return (np.exp(1j * t * (self.low + half)) * np.sinc(t * half / np.pi)) @ self.mass

    def log_tilt(self, slope: float, curvature: float) -> float:
        """log E exp(slope × U − curvature × U² / 2), for a curvature above 0."""
        scale = np.sqrt(curvature)
        middle, half = scale * (self.low + self.width / 2) - slope / scale, scale * self.width / 2
        # By symmetry, take the lower tail of the normal law, where its cdf has digits.
        near, far = (
            special.log_ndtr(half - np.abs(middle)),
            special.log_ndtr(-half - np.abs(middle)),
        )
        with np.errstate(divide="ignore", invalid="ignore"):
            wide = near + np.log(-np.expm1(far - near) * np.sqrt(np.pi / 2) / half)
        heights = np.where(half * (1 + np.abs(middle)) > 1e-4, wide, -(middle**2) / 2)
        return special.logsumexp(heights, b=self.mass) + slope**2 / curvature / 2

"""The permutation mixture on one grid, and data counted on that grid."""

import math
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy.special import softmax

from ... import permutations
from ..._core import mixture as kernels
from ..._types import Array
from ...draws.grid import count, even_edges
from ...draws.intervals import Observations
from ...immutable import Immutable

MAX_K = 1000
MAX_OBSERVATIONS = 10**10

#: No listed permutation has a smaller share of the concentration, so that none underflows.
LEAST_SHARE = 1e-200

#: A learned Mallows parameter is Cauchy with this scale, cut at this size.
MALLOWS_SCALE, MALLOWS_LIMIT = kernels.MALLOWS_SCALE, kernels.MALLOWS_LIMIT


def coordinates_of(parameters: Array) -> Array:
    """Pairs of a concentration and a Mallows parameter, on scales where posteriors look normal."""
    alpha, theta = np.moveaxis(parameters, -1, 0)
    return np.stack([np.log(alpha), np.arcsinh(theta / MALLOWS_SCALE)], axis=-1)


def parameters_at(coordinates: Array) -> Array:
    """The inverse of `coordinates_of`."""
    first, second = np.moveaxis(coordinates, -1, 0)
    return np.stack([np.exp(first), MALLOWS_SCALE * np.sinh(second)], axis=-1)


def learned_concentration(k: int, mallows: float | None) -> tuple[float, float]:
    """The ends of the log-uniform prior on a concentration that is not given.

    A flat base measure can explain dependence by few permutations only, so its range is wide.
    Under a Mallows one, a concentration of k or more leaves several permutations to each cell, so
    that they fit the data in one way and not in separate modes.
    """
    if mallows == 0:
        return 0.25, 64.0 * k
    # The base measure counts for k times the concentration in observations. On middling grids that
    # is capped, lest its shape outweigh some thousands of rows and bias Spearman's rho. The cap
    # fades on grids that no ordinary sample can fill.
    return float(k), min(16.0 * k, max(6400 / k, k * k / 20))


class Model(Immutable):
    """Permutations of ``k`` items, whose total concentration is log-uniform on [low, high].

    The base measure is the Mallows law with the parameter ``mallows``, which None leaves to be
    learned. Where the permutations are ``listed``, ``shares`` holds their parts of the
    concentration, unless those are learned. ``complete`` says that none is left out.
    """

    def __init__(
        self,
        k: int,
        low: float,
        high: float,
        listed: Array | None = None,
        shares: Array | None = None,
        mallows: float | None = 0.0,
    ) -> None:
        self.k, self.low, self.high, self.complete = k, low, high, listed is None
        self.listed, self.shares, self.mallows = listed, shares, mallows

    @property
    def symmetric(self) -> bool:
        return self.mallows == 0

    @property
    def bounds(self) -> Array:
        """The least pair of a concentration and a Mallows parameter, and the greatest."""
        ends = (-MALLOWS_LIMIT, MALLOWS_LIMIT) if self.mallows is None else (self.mallows,) * 2
        return np.column_stack([(self.low, self.high), ends])

    @property
    def learned(self) -> Array:
        """Whether each of the two parameters is learned."""
        return np.array([self.low < self.high, self.mallows is None])

    @property
    def learns(self) -> bool:
        return bool(self.learned.any())

    def prior_quantiles(self, levels: Array) -> Array:
        """The parameters at these levels of their priors, both with a last axis of 2."""
        first, last = np.arctan(self.bounds[:, 1] / MALLOWS_SCALE)
        alpha = self.low * (self.high / self.low) ** levels[..., 0]
        theta = MALLOWS_SCALE * np.tan(first + (last - first) * levels[..., 1])
        return np.stack([alpha, np.clip(theta, *self.bounds[:, 1])], axis=-1)

    def log_prior(self, coordinates: Array) -> Array:
        """The log density of each coordinate, if it is learned."""
        width = math.log(self.high / self.low) or 1.0
        angle = 2 * math.atan(MALLOWS_LIMIT / MALLOWS_SCALE)
        return -np.log(
            np.stack(np.broadcast_arrays(width, angle * np.cosh(coordinates[..., 1])), -1)
        )

    @cached_property
    def edges(self) -> Array:
        return even_edges(self.k)

    @cached_property
    def kernel(self) -> kernels.Model:
        listed = None if self.listed is None or self.shares is None else (self.listed, self.shares)
        return kernels.Model(self.k, self.low, self.high, self.mallows, listed)

    @cached_property
    def coverage(self) -> Array:
        """How many of the listed permutations pass through each cell."""
        assert self.listed is not None
        cells = self.listed + self.k * np.arange(self.k)
        return np.bincount(cells.ravel(), minlength=self.k**2).reshape(self.k, self.k)

    def quickest(self) -> "Model":
        """The same law, with all its permutations listed if most of them would carry weight."""
        most = 24 if self.learns else max(24, 8 * self.low)
        if self.listed is not None or self.k > 8 or math.factorial(self.k) > most:
            return self
        listed = permutations.table(self.k, threads=1).astype(np.uint16)
        inversions = np.triu(listed[:, :, None] > listed[:, None]).sum(axis=(1, 2))
        shares = softmax(-(self.mallows or 0.0) / self.k * inversions)
        return self._with(listed=listed, shares=np.maximum(shares, LEAST_SHARE))

    def count(self, data: Observations, threads: int | None = None) -> "Counts":
        if data.total > MAX_OBSERVATIONS:
            raise ValueError(
                f"PermutationMixture takes at most {MAX_OBSERVATIONS:,} observations, "
                f"not {data.total:,}"
            )
        table, rest = count(data, self.edges, self.edges, threads)
        return Counts(table, np.column_stack([*rest.u, *rest.v, rest.weights]))


class Counts(NamedTuple):
    """The count of each cell; and the four ends and the count of each straddling rectangle."""

    table: Array
    rectangles: Array

    @property
    def total(self) -> float:
        return float(self.table.sum()) + self.straddling

    @property
    def straddling(self) -> float:
        return float(self.rectangles[:, 4].sum())

    @property
    def area(self) -> float:
        """About how many cells the distinct rectangles meet in all."""
        sides = 1 + len(self.table) * (self.rectangles[:, 1:4:2] - self.rectangles[:, 0:4:2])
        return float(sides.prod(axis=1).sum())

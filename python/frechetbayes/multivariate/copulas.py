"""A batch of copulas of many variables, each that of a finite mixture.

Ordered variables appear here as normal scores, Φ⁻¹ of their margin's cdf, which keep their digits
in both tails. They come first, and the unordered categories after them.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

import numpy as np

from .._core import multivariate as kernels
from .._types import Array
from ..data.numbers import thread_count
from ..draws.copula import plain
from ..draws.intervals import Intervals

#: Raking stops at this error, or after so many rounds; `raked` then removes what is left.
_RAKED, _ROUNDS = 1e-10, 200


class Rows(NamedTuple):
    """Scores in (low, high], and codes that are negative at a gap: each (1 or draws, rows, ...)."""

    low: Array
    high: Array
    codes: Array

    def take(self, rows: Array | slice) -> "Rows":
        return Rows(*(np.ascontiguousarray(part[:, rows]) for part in self))


class Mixtures(NamedTuple):
    """The draws, on the first axis of each array. The second is that of the components.

    Attributes
    ----------
    tails
        The variance of the components' log scale; 0 makes them Gaussian.
    weights
        Of the components. One that is 0 is left out.
    moments
        A component's mean, skew and packed Cholesky factor, for ``width`` ordered variables.
    variables
        Those of the ``width`` that this batch is about.
    probabilities
        In each component, of the levels of one category after another.
    levels
        How many levels each category has.
    """

    tails: Array
    weights: Array
    moments: Array
    width: int
    variables: tuple[int, ...]
    probabilities: Array
    levels: tuple[int, ...]

    @property
    def size(self) -> int:
        return len(self.tails)

    @property
    def dimension(self) -> int:
        """The number of variables of both kinds."""
        return len(self.variables) + len(self.levels)

    @property
    def footprint(self) -> int:
        return self.moments[0].size + self.probabilities[0].size

    def take(self, index: slice | Array) -> "Mixtures":
        names = "tails", "weights", "moments", "probabilities"
        taken = {name: np.ascontiguousarray(getattr(self, name)[index]) for name in names}
        return self._replace(**taken)  # type: ignore[arg-type]

    def _levels(self, category: int) -> slice:
        return slice(sum(self.levels[:category]), sum(self.levels[: category + 1]))

    def marginal(self, ordered: Sequence[int], categories: Sequence[int] = ()) -> "Mixtures":
        """The copulas of some of the variables, each counted among those of its kind."""
        parts = [self.probabilities[..., self._levels(c)] for c in categories]
        return self._replace(
            variables=tuple(self.variables[j] for j in ordered),
            probabilities=plain(np.concatenate([self.probabilities[..., :0], *parts], axis=-1)),
            levels=tuple(self.levels[c] for c in categories),
        )

    def shares(self, category: int) -> Array:
        """The margin of a category, of shape (draws, levels)."""
        own = self.probabilities[..., self._levels(category)]
        return np.einsum("bk,bkl->bl", self.weights, own)

    def raked(self, targets: dict[int, Array]) -> "Mixtures":
        """The nearest mixtures, by Kullback-Leibler, in which categories have these shares."""
        draws = self._replace(weights=self.weights.copy(), probabilities=self.probabilities.copy())
        parts = {c: draws.probabilities[..., self._levels(c)] for c in targets}
        for _ in range(_ROUNDS):
            if all(np.abs(draws.shares(c) - targets[c]).max() < _RAKED for c in targets):
                break
            for c, own in parts.items():
                own += 1e-200
                own *= (targets[c] / draws.shares(c))[:, None]
                totals = own.sum(axis=-1)
                own /= totals[..., None]
                np.multiply(draws.weights, totals, out=draws.weights)
        for c, own in parts.items():
            # Mixing in the least share of one more law makes the margin exact.
            shares = draws.shares(c)
            kept = np.divide(targets[c], shares, np.ones_like(shares), where=shares > 0)
            kept = kept.min(axis=1, keepdims=True, initial=1.0)
            own *= kept[:, None]
            own += np.maximum(targets[c] - kept * shares, 0.0)[:, None]
        return draws

    def _ask(
        self, kernel: Callable[..., None], shape: tuple[int, ...], *arguments: object
    ) -> Array:
        out = np.empty((self.size, *shape))
        kernel(self, *arguments, out, thread_count())
        return out

    def log_density(self, rows: Rows, noise: Array) -> Array:
        """The log of the mean density over each row's intervals, times its levels' probability.

        A row with over two intervals is averaged over ``noise``: standard normal numbers of shape
        (1 or draws, points, 1 + dimension).
        """
        return self._ask(kernels.log_density, rows.low.shape[1:2], rows, plain(noise))

    def sample(self, rows: Rows, noise: Array) -> tuple[Array, Array]:
        """Points given each row, of shape (draws, rows, points, dimension), and their weights.

        ``noise`` has a layer of shape (points, 1 + dimension) for each row of each draw, or fewer
        layers, which then repeat. The weights are equal unless a row has several intervals.
        """
        out = self._ask(kernels.sample, (rows.low.shape[1], *noise.shape[1:]), rows, plain(noise))
        return out[..., 1:], out[..., 0]

    def given_one(self, given: Array, noise: Array) -> Array:
        """A point for each row of ``noise``, whose variable in ``given`` has its noise as score."""
        shape = len(noise), self.dimension
        return self._ask(kernels.given_one, shape, given.astype(np.uintp), plain(noise))

    def margin_scores(self, variable: int, warps: Array, scores: Array) -> Array:
        """The scores, under the mixture's own margin, of values whose scores the sampler saw."""
        own = self.marginal([variable])
        return own._ask(kernels.margin_scores, scores.shape, plain(warps), scores.tolist())

    def rank_correlations(self) -> Array:
        """Two matrices for each draw: Spearman's rho, and the correlations of (U - 1/2)²."""
        return self._ask(kernels.rank_correlations, (2, *2 * (len(self.variables),)))

    def kendall_tau(self) -> Array:
        return self._ask(kernels.kendall_tau, 2 * (len(self.variables),))

    def cell_masses(self, x_edges: Array, y_edges: Array) -> Array:
        """Of the first two variables. Each array of edges has one row, or one for each draw."""
        shape = x_edges.shape[1] - 1, y_edges.shape[1] - 1
        return self._ask(
            kernels.cell_masses, shape, *(plain(e[:, None]) for e in (x_edges, y_edges))
        )

    def conditional(self, u: Intervals, levels: Array, *, inverse: bool = False) -> Array:
        """P(V <= level | U in u) for the first two variables, or its inverse.

        ``levels`` has the shape (1 or draws, 1 or intervals, levels).
        """
        shape = u.low.shape[1], levels.shape[2]
        return self._ask(kernels.conditional, shape, plain(np.stack(u, -1)), plain(levels), inverse)

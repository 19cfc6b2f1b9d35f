"""Copulas without closed forms for their summaries, which come from fine checkerboards."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._types import Array
from .copula import CopulaDraws, blocks
from .grid import GridDraws
from .intervals import Intervals


def tail_edges(cells: int) -> Array:
    """Edges of [0, 1] that reach 1e-7 into both tails. Doubling ``cells`` keeps the old ones."""
    scores = 5.2 * np.sinh(1.5 * np.linspace(-1, 1, cells + 1)) / np.sinh(1.5)
    return np.concatenate([[0.0], special.ndtr(scores), [1.0]])


class NumericDraws(CopulaDraws):
    """A batch that supplies densities and cdfs, and gets the rest to about five digits."""

    def _extrapolated(self, summary: Callable[[GridDraws], Array]) -> Array:
        # A checkerboard's error falls as the square of its step, so two steps cancel it.
        def on_grid(edges: Array) -> Array:
            parts = map(self.take, blocks(self.size, self.footprint + 4 * len(edges) ** 2))
            masses = (part.mass(edges[None], edges[None]) for part in parts)
            return np.concatenate([summary(GridDraws(mass, edges, edges)) for mass in masses])

        cells = 128 if self.size == 1 else 48
        return (4 * on_grid(tail_edges(2 * cells)) - on_grid(tail_edges(cells))) / 3

    def spearman_rho(self) -> Array:
        return np.clip(self._extrapolated(GridDraws.spearman_rho), -1, 1)

    def kendall_tau(self) -> Array:
        return np.clip(self._extrapolated(GridDraws.kendall_tau), -1, 1)

    def mutual_information(self) -> Array:
        return np.maximum(self._extrapolated(GridDraws.mutual_information), 0)

    def mean(self) -> CopulaDraws:
        return self if self.size == 1 else Averaged(self, np.full(self.size, 1 / self.size))


class Averaged(NumericDraws):
    """One copula: the mixture of a batch's draws with the given weights."""

    def __init__(self, draws: CopulaDraws, weights: Array) -> None:
        self._draws, self._weights = draws, weights

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"draws": self._draws, "weights": self._weights}

    @property
    def size(self) -> int:
        return 1

    def take(self, index: slice | Array) -> "Averaged":
        return self

    def transposed(self) -> "Averaged":
        return Averaged(self._draws.transposed(), self._weights)

    def _average(self, ask: Callable[[CopulaDraws], Array], shape: tuple[int, ...]) -> Array:
        total = np.zeros(int(np.prod(shape)))
        for part in blocks(self._draws.size, self._draws.footprint + total.size):
            total += self._weights[part] @ ask(self._draws.take(part)).reshape(-1, total.size)
        return total.reshape(shape)

    def _pointwise(self, ask: Callable[..., Array], *arguments: Array) -> Array:
        shape = np.broadcast_shapes(*(argument.shape for argument in arguments))
        if 0 in shape:
            return np.zeros(shape)
        flat = [np.broadcast_to(argument, shape).reshape(1, -1) for argument in arguments]
        return self._average(lambda part: ask(part, *flat), shape)

    def density(self, u: Intervals, v: Intervals) -> Array:
        def ask(part: CopulaDraws, a: Array, b: Array, c: Array, d: Array) -> Array:
            return part.density(
                Intervals(a, a if u.points else b), Intervals(c, c if v.points else d)
            )

        return self._pointwise(ask, *u, *v)

    def cdf(self, u: Array, v: Array) -> Array:
        return self._pointwise(lambda part, a, b: part.cdf(a, b), u, v)

    def sf(self, above_u: Array, above_v: Array) -> Array:
        return self._pointwise(lambda part, a, b: part.sf(a, b), above_u, above_v)

    def conditional_cdf(self, v: Array, u: Intervals) -> Array:
        def ask(part: CopulaDraws, level: Array, low: Array, high: Array) -> Array:
            return part.conditional_cdf(level, Intervals(low, low if u.points else high))

        return self._pointwise(ask, v, *u)

    def resolved(self, cells: int) -> tuple[CopulaDraws, Array, Array]:
        draws, x_edges, y_edges = self._draws.resolved(cells)
        mass = Averaged(draws, self._weights)._average(
            lambda part: part.mass(x_edges[None], y_edges[None]),
            (1, len(x_edges) - 1, len(y_edges) - 1),
        )
        return GridDraws(mass, x_edges, y_edges, declared=False), x_edges, y_edges

    @cached_property
    def _rho(self) -> Array:
        parts = blocks(self._draws.size, self._draws.footprint)
        return np.concatenate([self._draws.take(part).spearman_rho() for part in parts])

    def spearman_rho(self) -> Array:
        return self._rho[None] @ self._weights

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        repeats = rng.multinomial(count, self._weights)
        points = [
            self._draws.take(slice(i, i + 1)).sample(int(repeats[i]), rng)[0]
            for i in np.flatnonzero(repeats)
        ]
        return rng.permutation(np.concatenate([np.empty((0, 2)), *points]))[None]

"""The prior's terms, laid out as the coefficients of one `Basis` and the cells' own effects."""

import math
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import NamedTuple

import numpy as np

from .._types import Array
from .constraints import placed
from .linear import Basis
from .terms import CELL_TAILS, Term, contrasts, spreads

SHARED, DENSE, LOCAL = range(3)

#: The most multiplications in one step of a fit, and the most numbers in one of its arrays.
MAX_WORK, MAX_ARRAY = 10**11, 2**25

#: The most variance that a finite population gives the logarithm of a cell.
_MOST_GRANULARITY = 3.0


class Effects(NamedTuple):
    """The coefficients of ``basis``, then an effect for each cell.

    They are independent and normal. The log sd of each is its ``log_sd``, plus its group's
    ``loadings`` times the hyperparameters, plus its ``tails`` times a local scale of its own.
    Its variance is the square of that sd, plus its ``least_variance``.
    The coefficients that are ``flat`` stand for the effects that raking adds, and have no prior;
    alone, they are those of the basis ``raked``. A cell of average size has the sd ``cell_sd``, and
    the table counts so many ``individuals``.
    """

    basis: Basis
    raked: Basis
    flat: Array
    log_sd: Array
    tails: Array
    groups: Array
    loadings: Array
    hypers: tuple[str, ...]
    least_variance: Array
    cell_sd: float
    individuals: float

    def following(self, pattern: Array) -> "Effects":
        """With the cells' own effects as large as they are around a flat table of these shares.

        Small cells stray further than large ones, and at least as far as a Poisson count does.
        """
        size = len(self.log_sd) - len(pattern)
        poisson = np.log1p(1 / (self.individuals * (pattern + 1e-100)))
        return self._replace(
            log_sd=np.append(self.log_sd[:size], np.log(self.cell_sd * spreads(pattern))),
            least_variance=np.append(np.zeros(size), np.minimum(poisson, _MOST_GRANULARITY)),
        )

    def with_flat(self, sd: float) -> "Effects":
        """With this sd for the flat coefficients."""
        return self._replace(log_sd=np.where(self.flat, math.log(sd), self.log_sd))


class Arrangement(NamedTuple):
    """A table of this ``shape``, with the categories of one ``axis`` as its rows."""

    shape: tuple[int, ...]
    axis: int

    @classmethod
    def cheapest(cls, shape: tuple[int, ...], terms: Sequence[Term]) -> "Arrangement":
        """The arrangement in which these terms are fitted with the least work."""
        options = (cls(shape, axis) for axis in range(len(shape)))
        best = min(options, key=lambda option: option.work(option.counts(terms)))
        if best.work(best.counts(terms)) == math.inf:
            raise ValueError(
                f"a table of shape {shape} with these margins has too many interactions to fit; "
                "merge categories of a variable other than the longest, or drop a variable"
            )
        return best

    @property
    def cells(self) -> Array:
        """The flat position in the table of each cell, row by row."""
        return np.moveaxis(
            np.arange(math.prod(self.shape)).reshape(self.shape), self.axis, 0
        ).ravel()

    def kind(self, term: Term) -> int:
        """Which of the functions of a `Basis` the term gives."""
        if self.axis in term.exchangeable:
            return LOCAL
        return DENSE if term.shapes.shape[1 + self.axis] > 1 else SHARED

    def counts(self, terms: Sequence[Term]) -> Array:
        """The numbers of their shared, dense and local functions."""
        counts = np.zeros(3)
        for term in terms:
            others = (self.shape[i] - 1 for i in term.exchangeable if i != self.axis)
            counts[self.kind(term)] += len(term.shapes) * math.prod(others)
        return counts

    def work(self, counts: Array) -> float:
        """About the multiplications in one step of a fit with these `counts`; or infinite."""
        (shared, dense, local), rows = counts.tolist(), self.shape[self.axis]
        cells, common = math.prod(self.shape), shared + dense
        work = cells * (local * (local + common) + dense**2) + cells // rows * shared * common
        work += rows * local * common**2 + common**3
        largest = max(cells * max(local, dense), cells // rows * shared, rows * local * common)
        return work if work <= MAX_WORK and largest <= MAX_ARRAY else math.inf

    def affordable(
        self, terms: Sequence[Term], optional: Sequence[Term], work: float
    ) -> tuple[list[Term], list[Term]]:
        """The ``optional`` terms, smallest first, that add at most this work; and the others."""
        chosen: list[Term] = []
        others: list[Term] = []
        counts = self.counts(terms)
        budget = self.work(counts) + work
        for term in sorted(
            optional, key=lambda t: math.prod(self.shape[i] for i in t.exchangeable)
        ):
            if self.work(more := counts + self.counts([term])) <= budget:
                chosen, counts = [*chosen, term], more
            else:
                others.append(term)
        return chosen, others

    def effects(
        self,
        shares: Sequence[Array],
        flat: Sequence[Term],
        terms: Sequence[Term],
        cells: tuple[float, Mapping[str, float]],
        individuals: float,
    ) -> Effects:
        """Those of the ``flat`` and the other terms, and of cells with this sd and loadings."""
        rows, contrasts_of = self.shape[self.axis], cache(lambda i: contrasts(shares[i]))
        # Each row's own multiples of a function already hold the multiple that rows share.
        held = {frozenset(term.exchangeable) - {self.axis} for term in flat if self.kind(term)}
        flat = [
            term for term in flat if self.kind(term) or frozenset(term.exchangeable) not in held
        ]
        every = [*flat, *terms]
        functions = [self._functions(term, contrasts_of) for term in every]
        counts = [len(own) for own in functions]
        kinds = np.repeat([self.kind(term) for term in every], counts)
        groups = np.repeat(np.arange(len(every)), counts)
        sd = np.concatenate(
            [np.resize(t.sd, count) for t, count in zip(every, counts, strict=True)]
        )
        common = np.append(np.flatnonzero(kinds == SHARED), np.flatnonzero(kinds == DENSE))
        local = np.flatnonzero(kinds == LOCAL)
        own = np.full(math.prod(self.shape), len(every))
        by_row = np.outer(spreads(shares[self.axis]), sd[local]).ravel()
        sd = np.concatenate([sd[common], by_row, np.full(len(own), cells[0])])
        groups = np.concatenate([groups[common], np.tile(groups[local], rows), own])
        loadings = [*(term.loadings for term in every), cells[1]]
        hypers = tuple(dict.fromkeys(name for named in loadings[::-1] for name in named))
        return Effects(
            self._basis(every, functions),
            self._basis(flat, functions[: len(flat)]),
            groups < len(flat),
            np.log(sd),
            np.where(groups == len(every), CELL_TAILS, 0.0),
            groups.astype(np.uint32),
            np.array([[named.get(name, 0.0) for name in hypers] for named in loadings]),
            hypers,
            np.zeros(len(sd)),
            cells[0],
            individuals,
        )

    def _functions(self, term: Term, contrasts_of: Callable[[int], Array]) -> Array:
        values = term.shapes
        for i in term.exchangeable:
            if i != self.axis:
                products = placed(contrasts_of(i), [i], len(self.shape))[:, None] * values
                values = products.reshape(len(products) * len(values), *products.shape[2:])
        shape = list(self.shape)
        shape[self.axis] = values.shape[1 + self.axis]
        values = np.moveaxis(np.broadcast_to(values, (len(values), *shape)), 1 + self.axis, 1)
        return values.reshape(len(values), math.prod(shape))

    def _basis(self, terms: Sequence[Term], functions: Sequence[Array]) -> Basis:
        rows = self.shape[self.axis]
        width = math.prod(self.shape) // rows
        parts = [[np.empty((0, size))] for size in (width, rows * width, width)]
        for term, own in zip(terms, functions, strict=True):
            parts[self.kind(term)].append(own)
        return Basis(rows, width, *map(np.concatenate, parts))

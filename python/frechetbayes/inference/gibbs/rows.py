"""The pairs as the chains hold them: equal rows merged, and a sampler for each margin."""

from typing import NamedTuple

import numpy as np

from ..._types import Array
from ...draws.intervals import Observations
from ...margins.cells import BinnedCells
from ...margins.protocol import Variable
from .margin_samplers import CellSampler, KnownSampler, LineSampler, MarginSampler, RedrawnSampler

#: Tied ranks in groups of this size may be counted instead of kept row by row.
_LARGE_GROUP = 64


class _Groups:
    """A variable's pairs in groups that the likelihood cannot tell apart."""

    def __init__(self, variable: Variable, bins: int | None) -> None:
        self.variable, self.ranks, self.cells = variable, variable.ranks, variable.cells()
        self.group = self.ranks.group
        if self.cells and bins and len(self.ranks.values) > bins:
            self.cells = BinnedCells(self.cells, bins)
            self.group = self.cells.place(self.ranks.values)[0][self.group]

    def centred_ranks(self) -> Array:
        group = self.ranks.group
        counts = np.bincount(group)
        return (np.cumsum(counts) - (counts + len(group)) / 2)[group]

    def tied(self, largest: int) -> Array:
        """Whether each row's rank is shared, by at most so many rows."""
        counts = self.ranks.counts[self.ranks.group]
        return (counts > 1) & (counts <= largest) & bool(self.cells and self.cells.ordered)

    def sampler(self, rows: Array, tied: Array) -> MarginSampler:
        column = self.variable.rows.take(rows)
        if not self.variable.moves:
            return KnownSampler(self.variable.exact.covered(column))
        if self.cells:
            return CellSampler(self.cells, column.low, np.unique(self.group[tied]))
        if coordinates := self.variable.coordinates:
            return LineSampler(coordinates, column)
        return RedrawnSampler(self.variable, column)


class Rows(NamedTuple):
    """The rows in an order of their own, how often each was seen, and their Spearman's rho."""

    samplers: tuple[MarginSampler, MarginSampler]
    weights: Array
    rho: float
    bins: int | None

    @classmethod
    def of(cls, x: Variable, y: Variable, bins: int | None = None) -> "Rows":
        """Merge equal rows, after putting the values of each moving margin into ``bins``.

        Of the rows that share a rank, one lies at the top of their cell, so they must stay apart.
        Where merging saves most of the work, large groups do without that row. Its factor has
        mean 1, and shifts the posterior by about a standard deviation over the group's size.
        """
        first, second = _Groups(x, bins), _Groups(y, bins)
        pair = second.group * (first.group.max() + 1) + first.group
        _, rows, counts = np.unique(pair, return_index=True, return_counts=True)
        largest = _LARGE_GROUP - 1 if 4 * len(rows) <= len(pair) else len(pair)
        tied = first.tied(largest), second.tied(largest)
        repeats = np.where(tied[0][rows] | tied[1][rows], counts, 1)
        rows, weights = np.repeat(rows, repeats), np.repeat(counts / repeats, repeats)
        u, v = first.centred_ranks(), second.centred_ranks()
        rho = float(u @ v / np.sqrt((u @ u) * (v @ v) or 1))
        return cls(
            (first.sampler(rows, tied[0]), second.sampler(rows, tied[1])), weights, rho, bins
        )

    def trial(self, rng: np.random.Generator) -> Observations:
        """The rows under a draw of each margin given its own values."""
        return Observations(
            self.samplers[0].start(rng).spans, self.samplers[1].start(rng).spans, self.weights
        )

    @property
    def places(self) -> int:
        """The most places that the rows take up along one margin of cells."""
        return max(
            (sampler.places for sampler in self.samplers if isinstance(sampler, CellSampler)),
            default=0,
        )

"""Where bins of ranks lie on [0, 1], as order statistics of uniform variables."""

from typing import NamedTuple

import numpy as np

from ..._types import Array
from ...draws.margin import MarginDraws
from ...margins.ranks import Ranks


class OrderStatistics(NamedTuple):
    """Bins of the ``ranks``, with ``cuts`` distinct values below each inner boundary.

    Of n rows, the r-th has position r, and the ends of [0, 1] have 0 and n + 1. The chains move
    the levels of some positions, whose gaps are Dirichlet with the positions' gaps as shapes.
    """

    ranks: Ranks
    cuts: Array

    @property
    def _below(self) -> Array:
        """The number of rows below each boundary, the outer ones included."""
        return np.concatenate([[0], np.cumsum(self.ranks.counts)[np.append(self.cuts - 1, -1)]])

    def positions(self) -> tuple[Array, Array]:
        """The positions whose levels are sampled, and the two of them that bound each bin.

        A single row lies at its own position. The rows of a larger bin are uniform between the
        rows beside it, or from halfway to one that has no level. Spreading every row over a gap of
        its own would push the extreme ones outward, and understate the dependence.
        """
        below = self._below
        single = np.diff(below) == 1
        halves = np.pad(0.5 * ~single, 1)
        low = np.where(single, below[1:], below[:-1] + halves[:-2])
        high = np.where(single, below[1:], below[1:] + 1 - halves[2:])
        positions = np.unique(np.concatenate([[0, below[-1] + 1], low, high]))
        return positions, np.searchsorted(positions, np.column_stack([low, high]))

    def margins(self, levels: Array, rng: np.random.Generator) -> MarginDraws:
        """The margins that go with rows of levels; under independence, the Bayesian bootstrap.

        Each row has the mass within half a position of its own.
        """
        positions, wanted = self.positions()[0], self._below + 0.5
        fine = np.union1d(positions, wanted)
        at = np.searchsorted(positions, wanted, "right") - 1
        ends = levels[:, at]
        # A gap that holds some wanted positions is split at them by Dirichlet shares.
        for gap in np.unique(at[positions[at] != wanted]):
            inside = fine[(positions[gap] <= fine) & (fine <= positions[gap + 1])]
            sums = rng.standard_gamma(np.diff(inside), (len(levels), len(inside) - 1)).cumsum(1)
            width = levels[:, gap + 1, None] - levels[:, gap, None]
            ends[:, np.isin(wanted, inside[1:-1])] += width * sums[:, :-1] / sums[:, -1:]
        return self.ranks.draws(self.cuts, ends, rng)

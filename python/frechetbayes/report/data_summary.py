"""What a posterior remembers of its data for summaries, plots and checks, in bounded space."""

from typing import NamedTuple

import numpy as np

from .._types import Array
from ..data.pairs import Column
from ..draws.copula import blocks, spread
from ..draws.intervals import Observations
from ..draws.margin import MarginDraws

#: The most rows that are kept.
KEPT_ROWS = 5000

NO_ROWS = Column(*2 * [np.empty(0)])


def _digest(*columns: Array) -> int:
    """A hash of rows that adds up over them, so that neither order nor batching matters."""
    total = 0
    for part in blocks(len(columns[0]), 64):
        state = np.zeros(part.stop - part.start, np.uint64)
        for column in columns:
            state += (column[part] + 0.0).view(np.uint64)
            state ^= state >> np.uint64(31)
            state *= np.uint64(0x9E3779B97F4A7C15)
        total += int((state ^ (state >> np.uint64(29))).sum())
    return total


def _selection(rows: int, share: float) -> Array:
    """One row from each of equal runs; evenly spaced rows could all fall in one season or group."""
    starts = spread(rows, round(share * rows))
    return starts + np.random.default_rng(0).integers(np.diff(starts, append=rows))


class DataSummary(NamedTuple):
    """What reports need of the data.

    Attributes
    ----------
    total, counted : int
        The number of observations, and how many of them came as cell counts and have no rows.
    digest : int
        A hash of them all, in which their order plays no part.
    x, y : Column
        An even selection of the rows.
    names : tuple of str
        The user's names for x and y, or empty.
    weights : ndarray or None
        The sampling weights of the selected rows.
    omitted, incomplete : int
        How many rows were dropped for a missing value, and how many were used in spite of one.
    findings : tuple of str
        Where the data contradict the posterior.
    least_size : float or None
        The least number of independent rows that they are worth, for a margin or for the
        dependence; None for a random sample.
    """

    total: int = 0
    counted: int = 0
    digest: int = 0
    x: Column = NO_ROWS
    y: Column = NO_ROWS
    names: tuple[str, str] = ("", "")
    weights: Array | None = None
    omitted: int = 0
    incomplete: int = 0
    findings: tuple[str, ...] = ()
    least_size: float | None = None

    @property
    def row_weights(self) -> Array:
        """The weight of each kept row."""
        return np.ones(len(self.x.low)) if self.weights is None else self.weights

    @property
    def worth(self) -> float:
        """How many independent rows the selected ones are worth."""
        weights = self.row_weights
        if not weights.any():
            return 0.0
        return min(weights.sum() ** 2 / (weights @ weights), self.least_size or np.inf)

    def extended(
        self, x: Column, y: Column, weights: Array | None = None, omitted: int = 0
    ) -> "DataSummary":
        """The summary after some more pairs, from which ``omitted`` rows had been dropped."""
        old, new = self.total - self.counted, len(x.low)
        if not new:
            return self._replace(omitted=self.omitted + omitted)
        share = min(1.0, KEPT_ROWS / (old + new))
        kept, added = spread(len(self.x.low), round(share * old)), _selection(new, share)
        if weights is not None or self.weights is not None:
            later = np.ones(len(added)) if weights is None else weights[added]
            weights = np.concatenate([self.row_weights[kept], later])
        return self._replace(
            total=self.total + new,
            digest=(self.digest + _digest(*x, *y)) % 2**64,
            x=self.x.take(kept).joined(x.take(added)),
            y=self.y.take(kept).joined(y.take(added)),
            weights=weights,
            omitted=self.omitted + omitted,
            incomplete=self.incomplete + int((x.missing | y.missing).sum()),
            findings=(),
        )

    def with_rows(self, x: Column, y: Column) -> "DataSummary":
        """The same data, with these for its kept rows."""
        weights = self.weights if len(x.low) == len(self.x.low) else None
        counted = self.counted if len(x.low) else self.total
        return self._replace(x=x, y=y, weights=weights, counted=counted)

    def on_square(self, x: MarginDraws, y: MarginDraws) -> "DataSummary":
        """The summary as the copula sees it, under known margins."""
        return self.with_rows(Column(*x.covered(self.x)), Column(*y.covered(self.y)))

    def with_counts(self, cells: Observations) -> "DataSummary":
        """The summary after some more counted cells."""
        digest = (self.digest + _digest(*cells.u, *cells.v, cells.weights)) % 2**64
        total, counted = self.total + cells.total, self.counted + cells.total
        return self._replace(total=total, counted=counted, digest=digest)

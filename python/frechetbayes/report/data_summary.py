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


def _serial_correlation(values: Array) -> float:
    """The lag-one correlation of the ranks, or 0 where chance could explain it."""
    values = values[: 4 * KEPT_ROWS]
    ordered = np.sort(values)
    ranks = np.searchsorted(ordered, values) + np.searchsorted(ordered, values, "right")
    centred = ranks - float(len(values))
    if not centred.any():
        return 0.0
    correlation = float(centred[1:] @ centred[:-1] / (centred @ centred))
    return correlation if abs(correlation) > max(0.1, 4 / np.sqrt(len(values))) else 0.0


class DataSummary(NamedTuple):
    """``total`` observations, of which ``x`` and ``y`` are an even selection.

    ``counted`` of them came as cell counts, and have no rows. ``serial`` is the strongest
    serial correlation seen in either variable. ``names`` are the user's for x and y, or empty.
    ``weights`` are the sampling weights of the kept rows, if there are any. ``omitted`` rows were
    dropped for a missing value, and ``incomplete`` ones were used in spite of one. ``findings``
    say where the data contradict the posterior.
    """

    total: int = 0
    counted: int = 0
    digest: int = 0
    serial: float = 0.0
    x: Column = NO_ROWS
    y: Column = NO_ROWS
    names: tuple[str, str] = ("", "")
    weights: Array | None = None
    omitted: int = 0
    incomplete: int = 0
    findings: tuple[str, ...] = ()

    @property
    def row_weights(self) -> Array:
        """The weight of each kept row."""
        return np.ones(len(self.x.low)) if self.weights is None else self.weights

    def extended(
        self, x: Column, y: Column, weights: Array | None = None, omitted: int = 0
    ) -> "DataSummary":
        """The record after some more pairs, from which ``omitted`` rows had been dropped."""
        old, new = self.total - self.counted, len(x.low)
        if not new:
            return self._replace(omitted=self.omitted + omitted)
        share = min(1.0, KEPT_ROWS / (old + new))
        kept, added = spread(len(self.x.low), round(share * old)), _selection(new, share)
        if weights is not None or self.weights is not None:
            later = np.ones(len(added)) if weights is None else weights[added]
            weights = np.concatenate([self.row_weights[kept], later])
        serial = [_serial_correlation(column.low[~column.missing]) for column in (x, y)]
        return self._replace(
            total=self.total + new,
            digest=(self.digest + _digest(*x, *y)) % 2**64,
            serial=max(self.serial, *serial, key=abs),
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
        """The record as the copula sees it, under known margins."""
        return self.with_rows(Column(*x.covered(self.x)), Column(*y.covered(self.y)))

    def with_counts(self, cells: Observations) -> "DataSummary":
        """The record after some more counted cells."""
        digest = (self.digest + _digest(*cells.u, *cells.v, cells.weights)) % 2**64
        total, counted = self.total + cells.total, self.counted + cells.total
        return self._replace(total=total, counted=counted, digest=digest)

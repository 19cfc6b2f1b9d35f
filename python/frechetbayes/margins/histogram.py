"""A nonparametric margin through a few coordinates: the log masses of bins of its values."""

import numpy as np
from scipy import special
from scipy.sparse import coo_array

from .._types import Array
from ..data.numbers import generator
from ..data.pairs import Column
from ..draws.intervals import Intervals
from ..draws.margin import MarginDraws
from ..inference.newton import Gaussian, laplace
from .cells import Cells
from .protocol import Coordinates, Observed

#: There are about √n bins, and from the first of these to the second.
BINS = 4, 20

_OUTER_ROWS = 3

#: Censored rows are merged if their ends agree to this share of a bin.
_GRAIN = 1 / 128


def _knots(cells: Cells, total: float) -> Array:
    """Bins of equal width in normal scores, but for the outer ones, which hold a few rows."""
    count = int(np.clip(np.sqrt(total), *BINS))
    width = -2 * special.ndtri(min(_OUTER_ROWS / total, 0.25)) * count / (count - 2)
    return cells.knots(count, lambda shares: np.clip(special.ndtri(shares) / width + 0.5, 0, 1))


class Histogram(Coordinates):
    """The posterior of the bins' masses. Within a bin the rows keep their mean places.

    Parameters
    ----------
    cells : Cells
        The margin's posterior given ``counts`` rows at each of the increasing ``values``.
    values, counts : ndarray
        Exact rows that stand in for the column, which may be censored or weighted. The bins get
        the column's own likelihood in place of theirs.
    observed : Observed
        The column.
    owner : ndarray, optional
        The censored interval that each value was imputed in. The data cannot say how its mass is
        shared among several bins, so that is left as the values have it.
    """

    linear = True

    def __init__(
        self,
        cells: Cells,
        values: Array,
        counts: Array,
        observed: Observed,
        owner: Array | None = None,
    ) -> None:
        self._cells, self._values = cells, values
        self._knots = _knots(cells, counts.sum())
        starts = np.append(0, self._knots)
        concentration = np.median(cells.concentrations(256, generator(0)))
        ends: Array
        ends, shapes = cells.splits
        kept = np.isin(ends[:, 1], self._knots)
        if kept.any():
            ends, shapes = np.searchsorted(starts, ends[kept]), shapes[kept]
        else:
            # A Dirichlet law is the tree that splits off one bin after another.
            totals = np.add.reduceat(cells.counts + concentration * cells.base, starts)
            first = np.arange(len(self._knots))
            ends = np.column_stack([first, first + 1, np.full_like(first, len(starts))])
            shapes = np.column_stack([totals, totals.sum() - totals.cumsum()])[:-1]
        self._splits = ends, shapes
        self._mass = self._split_by(special.softmax(np.log(self._splits[1]), axis=1)[None])[0]
        self._edges = np.append(0.0, np.cumsum(self._mass))

        bins = np.searchsorted(self._knots, cells.place(values)[0], "right")
        self._stand_ins = np.bincount(bins, counts, len(starts))
        self._widths = counts * self._mass[bins] / self._stand_ins[bins]
        within = np.cumsum(counts) - (np.cumsum(self._stand_ins) - self._stand_ins)[bins]
        self._tops = self._edges[bins] + self._widths * within / counts

        column, weights = observed.present()
        exact = column.low == column.high
        distinct, ties = np.unique(column.low[exact], return_counts=True)
        self._tied = distinct[ties > 1]
        own = self._bins(self._mean_places(column.take(exact)))
        self._counts = np.bincount(own, weights[exact], len(starts))
        censored = self._mean_places(column.take(~exact))
        shares = np.rint(self._overlaps(censored) / _GRAIN)
        narrow = np.flatnonzero(~shares.any(axis=1))
        shares[narrow, self._bins(censored)[narrow]] = 1
        self._shares, which = np.unique(shares * _GRAIN, return_inverse=True, axis=0)
        self._censored = np.bincount(which.ravel(), weights[~exact], len(self._shares))
        if owner is not None:
            table = coo_array((counts, (owner, bins)), (owner[-1] + 1, len(starts))).tocsr()
            table = table[np.diff(table.indptr) > 1].toarray()
            self._counts = self._counts + table.sum(axis=0)
            self._shares = np.vstack([self._shares, table / np.maximum(self._stand_ins, 1e-300)])
            self._censored = np.append(self._censored, -table.sum(axis=1))
        # A bin that only censored rows reach keeps half a row, or its posterior would be improper.
        self._stand_ins -= np.clip(np.minimum(self._stand_ins, 0.5) - self._counts, 0, None)

        variances = 1 / (self._mass * self._splits[1].sum(axis=1).max(initial=1.0))
        root = np.linalg.cholesky(np.diag(variances[:-1]) + variances[-1])
        self._start = laplace(self._tree, Gaussian(np.zeros(len(root)), root), 20)
        self.gaussian = (
            self._start if observed.plain else laplace(self.log_density, self._start, 20)
        )

    def _split_by(self, shares: Array) -> Array:
        """The masses that rows of two shares for each split make."""
        masses = np.ones((len(shares), len(self._knots) + 1))
        for (start, middle, stop), share in zip(
            self._splits[0], shares.swapaxes(0, 1), strict=True
        ):
            masses[:, start:middle] *= share[:, :1]
            masses[:, middle:stop] *= share[:, 1:]
        return masses

    def _masses(self, points: Array) -> Array:
        return special.softmax(np.log(self._mass) + np.pad(points, ((0, 0), (0, 1))), axis=1)

    def _mean_places(self, rows: Column) -> Intervals:
        tops, passed = np.append(0.0, self._tops), np.searchsorted(self._values, rows.high, "right")
        exact, high = rows.low == rows.high, np.where(rows.high == np.inf, 1.0, tops[passed])
        width = np.where(self._values[passed - 1] == rows.high, self._widths[passed - 1], 0.0)
        low = np.where(exact, high - width, tops[np.searchsorted(self._values, rows.low, "right")])
        # A value that only one row has is a point. Spreading it would understate the dependence.
        point = (exact & ~np.isin(rows.low, self._tied)) | (low >= high)
        middle = np.clip((low + high) / 2, self._widths[0] / 2, 1 - self._widths[-1] / 2)
        if point.all():
            return Intervals.at(middle)
        return Intervals(
            np.where(point, middle, low.clip(0)), np.where(point, middle, high.clip(0, 1))
        )

    def _bins(self, places: Intervals) -> Array:
        return np.searchsorted(self._edges[1:-1], (places.low + places.high) / 2)

    def _overlaps(self, places: Intervals) -> Array:
        """The share of each bin that each interval covers."""
        low, high = (((end[:, None] - self._edges[:-1]) / self._mass).clip(0, 1) for end in places)
        return high - low

    def _tree(self, points: Array) -> Array:
        """The log posterior density given the rows that stand in."""
        (ends, shapes), masses = self._splits, self._masses(points)
        bins = np.arange(masses.shape[1])[:, None]
        left, right = (masses @ ((ends[:, i] <= bins) & (bins < ends[:, i + 1])) for i in (0, 1))
        with np.errstate(divide="ignore", invalid="ignore"):
            logs = np.log([left, right]) - np.log(left + right)
        return np.nan_to_num(logs[0] @ shapes[:, 0] + logs[1] @ shapes[:, 1], nan=-np.inf)

    def log_prior(self, points: Array) -> Array:
        return self._tree(points) - np.log(self._masses(points) + 1e-300) @ self._stand_ins

    def log_density(self, points: Array) -> Array:
        masses = self._masses(points) + 1e-300
        likelihood = (
            np.log(masses) @ self._counts + np.log(masses @ self._shares.T) @ self._censored
        )
        return self.log_prior(points) + likelihood

    def log_likelihood(self, points: Array, rows: Column) -> Array:
        places, masses = self._mean_places(rows), self._masses(points)
        censored = (rows.low < rows.high) & (places.low < places.high)
        logs = np.log(masses)[:, self._bins(places)]
        logs[:, censored] = np.log(masses @ self._overlaps(places.take(censored)).T)
        return logs

    def places(self, points: Array, rows: Column) -> Intervals:
        places, masses = self._mean_places(rows), self._masses(points)
        below = np.cumsum(masses, axis=1) - masses

        def moved(end: Array) -> Array:
            bins = np.searchsorted(self._edges[1:-1], end)
            share = (end - self._edges[bins]) / self._mass[bins]
            return np.where(end < 1, np.minimum(below[:, bins] + share * masses[:, bins], 1), 1)

        return Intervals.at(moved(places.low)) if places.points else Intervals(*map(moved, places))

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        gammas = rng.standard_gamma(self._splits[1], (size, *self._splits[1].shape)) + 1e-150
        logs = np.log(self._split_by(gammas / gammas.sum(axis=2, keepdims=True)) / self._mass)
        return self._start.transport(logs[:, :-1] - logs[:, -1:], self.gaussian)

    def recentred(self, points: Array, mode: Array) -> Array:
        # In these coordinates, a Dirichlet law's mean masses are those at its mode.
        for _ in range(3):
            logs = np.log(self._masses(mode[None])[0] / self._masses(points).mean(axis=0))
            points = points + logs[:-1] - logs[-1]
        return points

    def draws(self, points: Array, rng: np.random.Generator) -> MarginDraws:
        cells, boundaries = self._cells, self._cells.completed(self._knots)
        concentration, starts = cells.concentrations(len(points), rng), np.append(0, boundaries)
        counts, base = (np.add.reduceat(part, starts) for part in (cells.counts, cells.base))
        gammas = rng.standard_gamma(counts + concentration[:, None] * base) + 1e-300
        owner = np.searchsorted(self._knots, starts, "right")
        totals = np.add.reduceat(gammas, np.searchsorted(owner, np.unique(owner)), axis=1)
        levels = np.cumsum(gammas / totals[:, owner] * self._masses(points)[:, owner], axis=1)
        return cells.draws(boundaries, levels[:, :-1], concentration, rng)

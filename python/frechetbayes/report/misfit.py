"""Whether the data plainly contradict the posterior that was fitted to them.

The rows are counted on a grid of the margins' quantiles, and compared with the posterior mean
of that table. The evidence of each comparison is a log likelihood ratio: under the model, by
Chernoff's or Markov's inequality, it exceeds t with a probability below exp(-t), at any sample
size. That the posterior has already seen the rows only makes an alarm rarer.
"""

from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from .._types import Array
from ..data.pairs import Column
from ..draws.copula import spread
from ..draws.intervals import Observations
from ..draws.joint import JointDraws
from ..draws.margin import UNIFORM, MarginDraws
from .data_summary import KEPT_ROWS, DataSummary

#: A bound on the probability that one family of comparisons accuses a true model.
_FALSE_ALARM = 2e-4
#: Fewer independent rows than this are not checked.
_LEAST_ROWS = 30
#: The posterior mean is taken over this many draws.
_DRAWS = 32
#: Draws of more numbers than this are slow to expand, so a quarter as many are taken.
_LARGE_DRAW = 2**18

_TAIL = np.array([1e-4, 1e-3, 1e-2])
_LEVELS = np.concatenate([_TAIL, np.arange(1, 32) / 32, 1 - _TAIL[::-1]])
_BLOCK_LEVELS = np.array([0, 0.01, 1 / 32, *np.arange(1, 8) / 8, 31 / 32, 0.99, 1])
_OUTER_RANKS = np.array([1, 2, 4, 8, 16])
_TILTS = np.outer([-1, 1], 2.0 ** np.arange(-4, 3.5, 0.5)).ravel()


class _Bins(NamedTuple):
    """One variable cut into bins, none of which splits an atom.

    ``cuts`` are the inner ends, and ``levels`` the mean cdf at all the ends. ``shares`` has, for
    each row, the part of each bin's probability that lies in the row's interval.
    """

    cuts: Array
    levels: Array
    shares: Array

    @classmethod
    def of(cls, margin: MarginDraws, column: Column) -> "_Bins":
        reference, inexact = margin.reference, column.low < column.high
        ends = np.unique([column.low[inexact], column.high[inexact]])
        cuts = np.union1d(reference.ppf(_LEVELS), ends if len(ends) <= 66 else [])
        # A table of classes says nothing between its edges.
        cuts = getattr(reference, "class_edges", cuts)
        cuts = cuts[np.isfinite(cuts)]
        edges = _closed(reference.cdf(cuts))
        low, high = reference.covered(column.take(inexact))
        overlap = np.diff(np.clip(edges, low[:, None], high[:, None]))
        shares = np.eye(len(cuts) + 1)[np.searchsorted(cuts, column.high)]
        wide = overlap.any(axis=1)
        widths = np.diff(edges)
        shares[np.flatnonzero(inexact)[wide]] = overlap[wide] / np.where(widths > 0, widths, 1)
        return cls(cuts, _closed(margin.cdf(cuts[None]).mean(axis=0)), shares)

    def edges(self, margin: MarginDraws) -> Array:
        return _closed(margin.cdf(self.cuts[None]))

    @property
    def middles(self) -> Array:
        return (self.levels[:-1] + self.levels[1:]) / 2

    def ends_near(self, levels: Array) -> Array:
        """The positions of the bins' ends that are nearest to ``levels``, with the outer two."""
        nearest = np.abs(self.levels - levels[1:-1, None]).argmin(axis=1)
        return np.union1d(nearest, [0, len(self.levels) - 1])


def _closed(levels: Array) -> Array:
    return np.pad(levels, [(0, 0)] * (levels.ndim - 1) + [(1, 1)], constant_values=(0, 1))


def _binomial_divergence(seen: Array, expected: Array) -> Array:
    seen, expected = np.clip(seen, 0, 1), np.clip(expected, 1e-12, 1 - 1e-12)
    return special.rel_entr(seen, expected) + special.rel_entr(1 - seen, 1 - expected)


def _needed(comparisons: int) -> float:
    """The evidence at which the strongest of so many two-sided comparisons is an alarm."""
    return float(np.log(2 * comparisons / _FALSE_ALARM))


def _percent(share: float) -> str:
    share = 0.0 if share < 1e-12 else share
    return f"{100 * share:.{2 if share < 0.095 else 3}g}%"


def margin_findings(
    margin: MarginDraws, column: Column, name: str, size: float, weights: Array | None = None
) -> list[str]:
    """A sentence if ``column``, worth ``size`` independent rows, does not follow its margin."""
    if size < _LEAST_ROWS:
        return []
    margin = margin.take(spread(margin.size, _DRAWS))
    weights = np.ones(len(column.low)) if weights is None else weights
    shares = weights / weights.sum()
    miss = _worst_cut(margin, column, shares, size) or _worst_extreme(margin, column, shares, size)
    if miss is None:
        return []
    what = f"known margin, {margin!r}" if margin.reference is margin else "margin"
    value = margin.coding.decode(np.array([miss.value])).tolist()[0]
    return [
        f"{name} does not fit its {what}: {_percent(miss.seen)} of its values are {miss.side} "
        f"{format(value, '.4g') if isinstance(value, float) else repr(value)}, where the margin "
        f"has {_percent(miss.expected)}. The posterior takes the margin as true; if it is not, "
        "declare it as None."
    ]


class _Miss(NamedTuple):
    """The share of the values that are on one ``side`` of a value, and the margin's."""

    side: str
    value: float
    seen: float
    expected: float


def _worst_cut(margin: MarginDraws, column: Column, shares: Array, size: float) -> _Miss | None:
    """The quantile of the margin that the data miss most, if they plainly do."""
    bins = _Bins.of(margin, column)
    # A censored value is put on whichever side of a cut suits the margin best.
    certain = column.high[:, None] <= bins.cuts
    possible = certain | (column.low[:, None] < bins.cuts)
    expected = bins.levels[1:-1]
    seen = np.clip(expected, shares @ certain, shares @ possible)
    evidence = size * _binomial_divergence(seen, expected)
    if evidence.max(initial=0) < _needed(max(len(expected), 1)):
        return None
    at = evidence.argmax()
    if expected[at] > 0.5:
        return _Miss("above", bins.cuts[at], 1 - seen[at], 1 - expected[at])
    return _Miss("at most", bins.cuts[at], seen[at], expected[at])


def _worst_extreme(margin: MarginDraws, column: Column, shares: Array, size: float) -> _Miss | None:
    """One of the outermost values, if so many so far out are plainly too many for the margin."""
    if hasattr(margin.reference, "class_edges"):
        return None
    worst, least_p = None, _FALSE_ALARM / len(_OUTER_RANKS) / 2
    for side, values, sign in ("at least", column.low, -1), ("at most", column.high, 1):
        order = np.argsort(sign * values)
        ranks = _OUTER_RANKS[: np.searchsorted(_OUTER_RANKS, len(order), "right")] - 1
        ends, seen = values[order[ranks]], shares[order].cumsum()[ranks]
        # A value at the very end of the support has been rounded to it.
        usable = np.isfinite(ends) & ~np.isin(ends, margin.reference.support) & (seen > 0)
        ends, seen = ends[usable], seen[usable]
        if not len(ends):
            continue
        low, high = margin.spans(ends[None])
        tails = np.minimum(high if sign > 0 else margin.sf(ends[None]) + (high - low), 1)
        # The binomial probability of as many or more, averaged over the draws.
        p = special.betainc(size * seen, size * (1 - seen) + 1, tails).mean(axis=0)
        if p[at := p.argmin()] < least_p:
            worst, least_p = _Miss(side, ends[at], seen[at], tails[:, at].mean()), p[at]
    return worst


class _Tables(NamedTuple):
    """The shares of the rows in a grid's cells, the model's, and the effective number of rows."""

    x: _Bins
    y: _Bins
    seen: Array
    expected: Array
    size: float

    @classmethod
    def of(cls, draws: JointDraws, x: Column, y: Column, weights: Array, size: float) -> "_Tables":
        first, second = _Bins.of(draws.x, x), _Bins.of(draws.y, y)
        masses = [
            part.copulas.mass(first.edges(part.x), second.edges(part.y))
            for part in draws.blocks(len(first.levels) * len(second.levels))
        ]
        expected = np.concatenate(masses).mean(axis=0) + 1e-14
        # A row that covers several cells is shared between them as the model would share it.
        likelihoods = ((first.shares @ expected) * second.shares).sum(axis=1)
        seen = expected * (first.shares.T * (weights / likelihoods) @ second.shares)
        return cls(first, second, seen / weights.sum(), expected / expected.sum(), size)

    def moment_evidence(self) -> Array:
        """Chernoff's bound on the means of smooth functions; the first gives Spearman's rho."""
        u, v = self.x.middles, self.y.middles
        p, q = (legendre.legvander(2 * levels - 1, 4).T[1:] for levels in (u, v))
        products = (p[:, None, :, None] * q[None, :, None]).reshape(16, -1)
        distances = np.abs([u[:, None] - v, u[:, None] + v - 1]).reshape(2, -1)
        functions, expected = np.vstack([products, distances]), self.expected.ravel()
        functions -= (functions @ expected)[:, None]
        functions /= np.sqrt(functions**2 @ expected)[:, None] + 1e-3
        exponents = np.minimum(_TILTS[:, None, None] * functions, 700)
        gains = np.outer(_TILTS, functions @ self.seen.ravel()) - np.log(
            np.exp(exponents) @ expected
        )
        return self.size * gains.max(axis=0)

    def overall_evidence(self, cells: int) -> float:
        """The log Bayes factor of a Dirichlet law, centred on the model, on cells × cells."""
        rows, columns = (bins.ends_near(np.linspace(0, 1, cells + 1))[:-1] for bins in self[:2])
        counts, expected = (
            np.add.reduceat(np.add.reduceat(table, rows), columns, axis=1)
            for table in (self.size * self.seen, self.expected)
        )
        total = 4.0 * expected.size
        gains = special.gammaln(total * expected + counts) - special.gammaln(total * expected)
        cost = special.gammaln(total + self.size) - special.gammaln(total)
        return float((gains - counts * np.log(expected)).sum() - cost)

    def worst_block(self) -> tuple[bool, str]:
        """Whether the rectangle that fits worst is an alarm in itself, and words for it."""
        ends = [bins.ends_near(_BLOCK_LEVELS) for bins in self[:2]]
        rows, columns = (end[np.array(np.triu_indices(len(end), 1))] for end in ends)

        def blocks(table: Array) -> Array:
            sums = np.pad(table.cumsum(axis=0).cumsum(axis=1), (1, 0))
            strips = sums[rows[1]] - sums[rows[0]]
            return strips[:, columns[1]] - strips[:, columns[0]]

        seen, expected = blocks(self.seen), blocks(self.expected)
        evidence = self.size * _binomial_divergence(seen, expected)
        j, h = np.unravel_index(evidence.argmax(), evidence.shape)
        x, y = self.x.levels[rows[:, j]], self.y.levels[columns[:, h]]
        return bool(evidence[j, h] > _needed(evidence.size)), (
            f"{_percent(seen[j, h])} of the rows have x between its {x[0]:.0%} and "
            f"{x[1]:.0%} quantiles and y between its {y[0]:.0%} and {y[1]:.0%}, where the model "
            f"has {_percent(expected[j, h])}"
        )

    def rank_correlation(self, table: Array) -> float:
        u, v = self.x.middles, self.y.middles
        across, down = table.sum(axis=1), table.sum(axis=0)
        u, v = u - across @ u, v - down @ v
        return float(u @ table @ v / np.sqrt(max((across @ u**2) * (down @ v**2), 1e-30)))


def _dependence_findings(tables: _Tables) -> list[str]:
    moments, (alarm, words) = tables.moment_evidence(), tables.worst_block()
    overall = max(map(tables.overall_evidence, (4, 8, 16)))
    if not (alarm or moments.max() > _needed(len(moments)) or overall > _needed(3)):
        return []
    seen, expected = map(tables.rank_correlation, (tables.seen, tables.expected))
    if moments[0] > _needed(1) / 2 and abs(seen - expected) > 0.02:
        words = f"Spearman's rho is {seen:.2f} in the data, where the model has {expected:.2f}"
    return [
        f"The data contradict the model: {words}. The posterior misstates the dependence; "
        "predictive_check() and plot() show how, and Smooth() is the most flexible prior."
    ]


def findings(draws: JointDraws, data: DataSummary, cells: Observations | None = None) -> list[str]:
    """A sentence for each part of the model that the data plainly contradict.

    Parameters
    ----------
    draws, data
        A posterior's draws, and the summary of its data.
    cells
        Data that came as counts, of which ``data`` has no rows.
    """
    x, y, weights = data.x, data.y, data.row_weights
    size = data.worth
    draws = draws.pilots(_DRAWS if draws.copulas.footprint <= _LARGE_DRAW else _DRAWS // 4)
    if cells is not None and cells.total > size:
        draws = draws._replace(x=UNIFORM, y=UNIFORM)
        x, y, weights = Column(*cells.u), Column(*cells.v), cells.weights
        size = min(KEPT_ROWS, cells.total)
    if size < _LEAST_ROWS:
        return []
    margins = margin_findings(draws.x, x, "x", size, weights)
    margins += margin_findings(draws.y, y, "y", size, weights)
    # Under a wrong margin every copula looks wrong.
    return margins or _dependence_findings(_Tables.of(draws, x, y, weights, size))

"""Between a variable's values and their normal scores, Φ⁻¹ of the margin's cdf."""

from functools import cached_property

import numpy as np
from scipy import special

from .._types import Array
from ..data.pairs import Column
from ..draws.binned import Bins
from ..draws.copula import blocks
from ..draws.grid import WHOLE
from ..draws.margin import Margin, MarginDraws

#: Scores are kept within this, beyond which a level rounds to 1.
_FAR = 8.0

#: The furthest score whose tail is told from none.
_REMOTE = 36.0

#: The score of an exact value at which the cdf is 0 or 1, such as an end of the support.
_EDGE = 4.5

#: An atom that spans fewer scores than this stands at their middle.
_NARROW = 0.02

#: A known quantile function is interpolated on so many steps, and a random one on so many bins.
_STEPS, _BINS = 8192, 128


def score(below: Array, above: Array | None = None) -> Array:
    """Φ⁻¹ of a level, to full accuracy in the upper tail if its complement is given."""
    above = 1 - below if above is None else above
    return np.copysign(special.ndtri(np.clip(np.minimum(below, above), 0, 1)), below - above)


def finite_score(below: Array, above: Array | None = None) -> Array:
    return np.clip(score(below, above), -_FAR, _FAR)


def orthant_side(scores: Array, *, upper: bool = False) -> tuple[Array, Array]:
    """The intervals below these scores, or above them; none is quite empty."""
    far = np.full(scores.shape, np.inf)
    return (np.minimum(scores, _REMOTE), far) if upper else (-far, np.maximum(scores, -_REMOTE))


def scores_of(margin: MarginDraws, column: Column) -> tuple[Array, Array]:
    """The interval of scores that each observation stands for, each end of shape (draws, rows)."""
    column = column.take(None)
    if column.missing.all():
        return column.low, column.high
    spans, above = margin.covered(column), margin.sf(column.high)
    high = score(spans.high, above)
    exact = column.low == column.high
    beyond_low = above + (spans.high - spans.low)
    if not exact.all():
        beyond_low = np.where(exact, beyond_low, margin.sf(column.low))
    low = high if spans.points else np.minimum(score(spans.low, beyond_low), high)
    with np.errstate(invalid="ignore"):
        point = (low == high) | exact & (high - low < _NARROW)
        middle = np.nan_to_num((low + high) / 2, posinf=_EDGE, neginf=-_EDGE)
    return np.where(point, middle, low), np.where(point, middle, high)


def remapped(scores: Array, old: Array, new: Array) -> Array:
    """Each draw's scores, under the increasing map from its ``old`` knots to its ``new``.

    The map is linear between the knots, and a shift beyond them. Any array may have one row.
    """
    size = max(len(scores), len(old), len(new))
    out = np.empty((size, scores.shape[1]))
    for b, row in enumerate(out):
        own, start, end = (array[b % len(array)] for array in (scores, old, new))
        row[:] = own + np.interp(own, start, end - start)
    return out


def values_at(margin: MarginDraws, scores: Array) -> Array:
    """The quantiles at scores of shape (draws, points)."""
    scores = np.clip(scores, -_FAR, _FAR)
    if isinstance(margin, Margin):
        return margin.quantile(special.ndtr(scores), special.ndtr(-scores))
    return margin.ppf(special.ndtr(scores))


class Quantiles:
    """`values_at` from tables, for the millions of points of an integral.

    A random margin gives its own mass to fixed bins, within which it follows its reference.
    """

    def __init__(self, margin: MarginDraws) -> None:
        self._margin, self._reference = margin, margin.reference

    @cached_property
    def _knots(self) -> tuple[Array, Array] | None:
        """The scores of the bins' edges in each draw, and under the reference."""
        margin = self._margin
        bins = Bins.of(margin, WHOLE, _BINS)
        if len(bins.edges) == 2:
            return None
        parts = map(margin.take, blocks(margin.size, margin.footprint + len(bins.edges)))
        levels = np.concatenate([bins.levels(part) for part in parts])
        return finite_score(levels[:, 1:-1]), finite_score(bins.edges[None, 1:-1])

    @cached_property
    def _table(self) -> tuple[Array, Array, Array]:
        """The reference's quantiles, their rise in each step, and whether it is beside an atom."""
        values = values_at(self._reference, np.linspace(-_FAR, _FAR, _STEPS + 1))
        rises = np.diff(values)
        flat = np.pad(rises == 0, 1)
        return values, rises, (rises > 0) & (flat[:-2] | flat[2:])

    def __call__(self, draws: Array, scores: Array) -> Array:
        """The values at ``scores``, which have a row for each of the positions ``draws``."""
        reference = self._reference
        if self._knots is not None:
            own, fixed = self._knots
            scores = remapped(scores, own[draws % len(own)], fixed)
        if reference.atoms is not None:
            return reference.ppf(special.ndtr(scores))
        if not reference.smooth_tails and self._knots is None:
            return values_at(reference, scores)
        table, rises, jumps = self._table
        position = np.clip((scores + _FAR) * (_STEPS / (2 * _FAR)), 0, _STEPS - 1)
        step = position.astype(np.intp)
        values = table[step] + (position - step) * rises[step]
        if jumps.any():
            exact = jumps[step]
            values[exact] = values_at(reference, scores[exact])
        return values

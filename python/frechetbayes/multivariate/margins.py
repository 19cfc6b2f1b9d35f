"""Margins that are not known: their scores for the sampler, and their draws beside the copula's.

A margin's posterior given its own column ignores two things. Its error goes with those of the
other margins, as the same rows were seen in all; and where it has gaps, the other columns say what
was in them. The mixture has margins of its own, whose draws carry both, and any sampling design.
Unknown margins of uncensored rows share the finer part of their errors too, in `bootstrap`.
"""

import copy
from functools import cached_property
from typing import Self

import numpy as np
from scipy import special

from .._types import Array
from ..data.coding import NUMBERS, Coding
from ..data.pairs import Column
from ..draws.binned import Reweighted
from ..draws.copula import blocks
from ..draws.intervals import Intervals
from ..draws.margin import Margin, MarginDraws
from ..margins.protocol import Variable
from .sampler import Sampled
from .scores import finite_score, remapped, score, scores_of

#: Draws are paired within runs of at most this many.
_MATCHED = 64

#: No row is placed further out than this score, so that none can take over the likelihood.
_OUTERMOST = 6.0


def sampler_scores(margin: MarginDraws, column: Column) -> tuple[Array, Array]:
    """Where the sampler sees each row. Under a random margin a value without ties is a point."""
    if not len(column.low):
        return column.low, column.high
    reference = margin.reference
    low, high = (end[0] for end in scores_of(reference, column))
    if margin is not reference:
        _, group, counts = np.unique(column.high, return_inverse=True, return_counts=True)
        single = (counts[group] == 1) & (column.low == column.high) & (low < high)
        low[single] = high[single] = score(special.ndtr([low[single], high[single]]).mean(axis=0))
    point = low == high
    low[point] = high[point] = np.clip(low[point], -_OUTERMOST, _OUTERMOST)
    return np.minimum(low, _OUTERMOST), np.maximum(high, -_OUTERMOST)


class Adjusted(MarginDraws):
    """The draws of ``base``, each with its normal scores ``old`` moved to ``new``."""

    def __init__(self, base: MarginDraws, old: Array, new: Array, reference: Margin) -> None:
        self.base, self.old, self.new, self._reference = base, old, new, reference
        self.sample_range, self.coding = base.sample_range, base.coding

    @property
    def size(self) -> int:
        return self.base.size

    @property
    def footprint(self) -> int:
        return self.base.footprint + 2 * self.old.shape[1]

    @property
    def reference(self) -> Margin:
        return self._reference

    def take(self, index: slice | Array) -> Self:
        return self._with(base=self.base.take(index), old=self.old[index], new=self.new[index])

    def bounded(self, coding: Coding = NUMBERS) -> Self:
        """As `BridgeDraws.bounded`."""
        reference = copy.copy(self._reference)
        reference.coding, reference.sample_range = coding, None
        base = self.base.bounded(coding)  # type: ignore[attr-defined]
        return self._with(base=base, sample_range=None, coding=coding, _reference=reference)

    def _moved(self, level: Array) -> Array:
        return special.ndtr(remapped(score(level), self.old, self.new))

    def cdf(self, t: Array) -> Array:
        return self._moved(self.base.cdf(t))

    def sf(self, t: Array) -> Array:
        return special.ndtr(-remapped(-score(self.base.sf(t)), self.old, self.new))

    def spans(self, t: Array) -> Intervals:
        spans = self.base.spans(t)
        high = self._moved(spans.high)
        return Intervals(high if spans.points else self._moved(spans.low), high)

    def log_density(self, t: Array) -> Array:
        spans, step = self.base.spans(t), 1e-5
        before = finite_score(spans.high, self.base.sf(t))
        after, further = (remapped(at, self.old, self.new) for at in (before, before + step))
        with np.errstate(divide="ignore", invalid="ignore"):
            smooth = np.log((further - after) / step) + (before**2 - after**2) / 2
            atom = np.log(np.subtract(*self.spans(t)[::-1]) / (spans.high - spans.low))
        return self.base.log_density(t) + np.where(spans.high - spans.low > 1e-12, atom, smooth)

    def ppf(self, q: Array) -> Array:
        return self.base.ppf(special.ndtr(remapped(score(q), self.new, self.old)))


class _AtQuantiles:
    """A margin's draws, as normal scores at some of its quantiles."""

    def __init__(self, margin: MarginDraws, levels: Array) -> None:
        self._margin = margin
        cuts = margin.reference.ppf(levels)
        at, first = np.unique(margin.reference.cdf(cuts), return_index=True)
        inner = (at > 0) & (at < 1)
        self._cuts, self.scores = cuts[first[inner]], score(at[inner])

    @cached_property
    def own(self) -> Array:
        margin = self._margin
        parts = map(margin.take, blocks(margin.size, margin.footprint + len(self._cuts)))
        return finite_score(np.concatenate([part.cdf(self._cuts[None]) for part in parts]))


def matched(margin: MarginDraws, sampled: Sampled, variable: int, rows: float) -> MarginDraws:
    """The same draws, reordered so that each errs as its draw of the mixture does."""
    from scipy.optimize import linear_sum_assignment
    from scipy.spatial.distance import cdist
    from scipy.stats import rankdata

    tail = np.clip(max(rows, 1) ** -0.5, 0.005, 0.1)
    compared = _AtQuantiles(margin, np.array([tail, 0.2, 0.5, 0.8, 1 - tail]))
    if not len(compared.scores):
        return margin
    own, wanted = (
        score(rankdata(values, axis=0) / (len(values) + 1))
        for values in (compared.own, sampled.margin_scores(variable, compared.scores))
    )
    # The draws are sorted by their location, and paired in all else within short runs.
    order, runs = np.empty(margin.size, np.intp), -(-margin.size // _MATCHED)
    by_location = (np.array_split(np.argsort(v.sum(axis=1)), runs) for v in (wanted, own))
    for targets, run in zip(*by_location, strict=True):
        order[targets] = run[
            linear_sum_assignment(cdist(wanted[targets], own[run], "sqeuclidean"))[1]
        ]
    return margin.take(order)


def adjusted(margin: MarginDraws, sampled: Sampled, variable: int, missing: float) -> MarginDraws:
    """The law of all rows, from draws of the law of the observed ones and the share ``missing``.

    Its mean counts the gaps where the chains imputed them. Its error in location and scale is the
    mixture's. The rest of the error is the margin's own, with that share of the mixture's.
    """
    compared = _AtQuantiles(margin, special.ndtr(np.linspace(-3, 3, 25)))
    if not len(inner := compared.scores):
        return margin
    steps = np.array([0.5, 1.0, 2.0, 3.0])
    scores = np.concatenate([inner[0] - steps[::-1], inner, inner[-1] + steps])
    imputed = np.append(0.0, np.cumsum(sampled.gaps[variable]))
    imputed = np.interp(scores, np.linspace(-6, 6, len(imputed)), imputed / (imputed[-1] or 1.0))
    own = scores + np.pad(compared.own - inner, ((0, 0), (len(steps),) * 2), mode="edge")
    seen = special.ndtr(own).mean(axis=0)
    centre, mean = finite_score(seen), finite_score((1 - missing) * seen + missing * imputed)
    error = sampled.margin_scores(variable, scores)
    error -= error.mean(axis=0)
    slopes = np.gradient(mean) / np.maximum(np.gradient(centre), 1e-9)
    rough = missing * error + (own - centre) * np.minimum(slopes, 1)
    # The least-squares line through the inner scores, weighted as the rows are.
    design = np.vander(mean, min(len(inner), 2))
    root = np.exp(-(mean**2) / 4) * np.isin(scores, inner)
    line = design @ np.linalg.pinv(design * root[:, None]) * root
    # The scores keep their mean, which lies further out than the score of the mean probability.
    new = mean + rough + (error - rough + rough.mean(axis=0)) @ line.T
    ramp = 1e-9 * np.arange(len(scores))
    old, new = np.sort(own) + ramp, np.sort(new) + ramp
    levels = special.ndtr([scores, mean])
    levels = levels[:, (np.diff(levels, prepend=0) > 0).all(axis=0) & (levels < 1).all(axis=0)]
    ends = np.pad(levels, ((0, 0), (1, 1)), constant_values=(0, 1))
    return Adjusted(margin, old, new, Reweighted(margin, *ends))


def in_family(margin: MarginDraws, variable: Variable, rng: np.random.Generator) -> MarginDraws:
    """For a parametric variable, the members of its family that are nearest to these draws.

    Nearness is that of the normal scores, which Gauss-Newton steps bring together.
    """
    if (family := variable.coordinates) is None:
        return margin
    cuts = np.unique(margin.reference.ppf(special.ndtr(np.linspace(-2.7, 2.7, 19))))
    wanted, rows = finite_score(margin.cdf(cuts[None])), Column(cuts, cuts)
    weights = np.exp(-(wanted.mean(axis=0) ** 2) / 4)

    def misses(points: Array) -> Array:
        with np.errstate(all="ignore"):
            return (finite_score(family.places(points, rows).high) - wanted) * weights

    mean, root = family.gaussian
    points, lengths = np.tile(mean, (margin.size, 1)), np.ones((margin.size, 1))
    miss = misses(points)
    for _ in range(12):
        # Steps are in units of the posterior sd given the column alone.
        slopes = np.stack([misses(points + 0.01 * step) - miss for step in root.T], -1) / 0.01
        steps = np.linalg.pinv(np.nan_to_num(slopes)) @ miss[..., None]
        tried = points - lengths * steps[..., 0] @ root.T
        errors = misses(tried)
        better = np.sum(errors**2, axis=1) <= np.sum(miss**2, axis=1)
        points[better], miss[better] = tried[better], errors[better]
        lengths[~better] /= 3
    return family.draws(points, rng)

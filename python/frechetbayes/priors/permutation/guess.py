"""A quick stand-in for the evidence, which steers the effort and never enters a result."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit, logsumexp

from ... import permutations
from ..._types import Array
from .model import Counts, Model, coordinates_of, parameters_at

#: The scale of the proposal's logistic laws, for each unit of the posterior's deviation.
LOGISTIC_SCALE = 0.65

#: The points of each grid on which the stand-in is evaluated, and the most that are tried.
POINTS, ZOOMS = 24, 6


class Guess(NamedTuple):
    """The rough log evidence, and the rough mean and deviation of the parameters' coordinates.

    As a proposal it is a logistic law for each learned coordinate, cut to the prior's support.
    """

    log_evidence: float
    centre: Array
    spread: Array

    @property
    def alpha(self) -> float:
        return math.exp(self.centre[0])

    def widened(self, factor: float) -> "Guess":
        return self._replace(spread=factor * self.spread)

    def quantiles(self, model: Model, levels: Array) -> Array:
        """The parameters at these levels of the proposal, both with a last axis of 2."""
        first, last = self._ends(model)
        shares = np.where(model.learned, first + levels * (last - first), 0.5)
        coordinates = self.centre + LOGISTIC_SCALE * self.spread * logit(shares)
        return np.clip(parameters_at(coordinates), *model.bounds)

    def stratified(self, model: Model, size: int, rng: np.random.Generator) -> Array:
        """A Latin hypercube sample of the proposal."""
        strata = np.column_stack([np.arange(size), rng.permutation(size)])
        return self.quantiles(model, (strata + rng.random((size, 2))) / size)

    def log_ratio(self, model: Model, parameters: Array) -> Array:
        """The log of the prior's density over the proposal's."""
        (first, last), scale = self._ends(model), LOGISTIC_SCALE * self.spread
        coordinates = coordinates_of(parameters)
        z = np.abs(coordinates - self.centre) / scale
        constant = np.log(np.where(model.learned, scale * (last - first), 1.0))
        logs = z + 2 * np.log1p(np.exp(-z)) + constant + model.log_prior(coordinates)
        return logs[..., model.learned].sum(axis=-1)

    def _ends(self, model: Model) -> Array:
        return expit((coordinates_of(model.bounds) - self.centre) / (LOGISTIC_SCALE * self.spread))


def fitted(parameters: Array, log_weights: Array, least_spread: Array | float) -> Guess:
    """The guess from weighted pairs of parameters."""
    total, coordinates = logsumexp(log_weights), coordinates_of(parameters)
    weights = np.exp(log_weights - total)
    centre = weights @ coordinates
    spread = np.sqrt(weights @ (coordinates - centre) ** 2 + np.square(least_spread))
    return Guess(float(total) - math.log(len(log_weights)), centre, spread)


class _Table(NamedTuple):
    """The flat index and the count of each occupied cell."""

    k: int
    cells: Array
    counts: Array

    def log_evidence(self, alphas: Array, theta: float) -> Array:
        """With a plain Dirichlet law for each row, and the margins' own evidence divided out."""
        k, alphas = self.k, alphas[:, None]
        if theta:
            shapes = alphas * permutations.mean_table(k, theta).ravel()[self.cells]
            cells = (gammaln(shapes + self.counts) - gammaln(shapes)).sum(axis=1)
        else:
            cells = _log_rising(alphas / k, self.counts)
        totals = np.concatenate([np.bincount(i, self.counts) for i in np.divmod(self.cells, k)])
        whole = _log_rising(k * alphas, self.counts.sum(keepdims=True))
        return cells - _log_rising(alphas, totals) + whole


def _log_rising(shapes: Array, counts: Array) -> Array:
    values, repeats = np.unique(counts, return_counts=True)
    return (gammaln(shapes + values) - gammaln(shapes)) @ repeats


def _midpoints(low: float, high: float, count: int) -> Array:
    return low + (high - low) * (np.arange(count) + 0.5) / count


def _guess_mallows(model: Model, table: _Table) -> Guess:
    """At a middling concentration. Its evidence is relative to that at its centre."""
    (log_low, least), (log_high, most) = coordinates_of(model.bounds)
    log_alpha, low, high = (log_low + log_high) / 2, least, most
    for _ in range(ZOOMS):
        grid = np.column_stack(
            [np.full(POINTS // 2, log_alpha), _midpoints(low, high, POINTS // 2)]
        )
        pairs, step = parameters_at(grid), (high - low) / len(grid)
        logs = np.concatenate([table.log_evidence(pair[:1], pair[1]) for pair in pairs])
        weights = logs - logs.max() + model.log_prior(grid)[:, 1] + math.log(high - low)
        rough = fitted(pairs, weights, step / 4)
        if rough.spread[1] > 0.6 * step:
            break
        low, high = np.clip(rough.centre[1] + np.array([-5, 5]) * rough.spread[1], least, most)
    return rough


def guess_from(model: Model, cells: Array, counts: Array, like: Guess | None = None) -> Guess:
    """From the flat index and the count of each occupied cell.

    A learned Mallows parameter is taken from ``like``, if there is one.
    """
    table, (least, most) = _Table(model.k, cells, counts), coordinates_of(model.bounds)
    centre, spread, log_share = least[1], 1.0, 0.0
    if model.mallows is None:
        rough = like or _guess_mallows(model, table)
        centre, spread = rough.centre[1], rough.spread[1]
        log_share = math.log(math.sqrt(2 * math.pi) * spread) + model.log_prior(rough.centre)[1]
    logs = _midpoints(least[0], most[0], 1 if model.low == model.high else 2 * POINTS)
    pairs = parameters_at(np.column_stack([logs, np.full(len(logs), centre)]))
    evidence = table.log_evidence(pairs[:, 0], pairs[0, 1]) + min(log_share, 0.0)
    return fitted(pairs, evidence, np.array([0.06, spread]))


def guess(model: Model, counts: Counts) -> Guess:
    """The guess for counted data, with the observations of each rectangle at its middle."""
    table, middles = counts.table.copy(), counts.rectangles[:, :4].reshape(-1, 2, 2).mean(axis=2)
    rows, columns = np.minimum(model.k * middles, model.k - 1).astype(int).T
    np.add.at(table, (rows, columns), counts.rectangles[:, 4])
    cells = np.flatnonzero(table)
    rough = guess_from(model, cells, table.ravel()[cells])
    if model.low == model.high or counts.straddling <= counts.total / 4:
        return rough
    # Points at the middles would look far more clustered than the rectangles are.
    centre = np.array([math.log(model.low * model.high) / 2, rough.centre[1]])
    return Guess(0.0, centre, np.array([1.0, rough.spread[1]]))

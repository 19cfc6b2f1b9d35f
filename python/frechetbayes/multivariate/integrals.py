"""Probabilities, means, quantiles, shortfalls and allocations, from weighted points."""

from collections.abc import Callable
from typing import Protocol

import numpy as np

from .._types import Array
from ..questions.question import Answer
from ..questions.requests import Integral
from .importance import Proposal, Weighted
from .simulation import simulate

_LEAST_POINTS = 512


class _Estimator(Protocol):
    def __call__(self, points: Weighted) -> Array:
        """The answers on all the points and on each half, of shape (3, draws, elements)."""

    def influence(self, points: Weighted) -> Array:
        """How much each point adds to the error, per unit of its weight."""


def _halves(values: Array) -> Array:
    """The sums over all the points and over each half."""
    sums = values.reshape(len(values), 2, -1).sum(axis=2).T
    return np.vstack([sums.sum(axis=0), sums])


def _divergence(terms: Array, points: Weighted) -> Array:
    """Infinity where the weighted ``terms`` do not fall off in the outermost tails; else 0."""
    depth, added = points.depth, np.zeros(len(terms))
    for sign in 1, -1:
        own = np.maximum(sign * terms, 0)
        inner, outer = ((own * (depth == shell)).sum(axis=1) for shell in (5, 6))
        added[(outer > 0.8 * inner) & (inner > 0) & (outer > 0.1 * own.sum(axis=1))] += (
            sign * np.inf
        )
    return added


def _normalised(influences: list[Array], weights: Array) -> Array:
    """Several influences as one, in which each counts alike."""
    sizes = (np.abs(influence) for influence in influences)
    return sum((size / (np.sum(size * weights) or 1.0) for size in sizes), np.zeros(weights.shape))


class _Means:
    def __init__(self, request: Integral) -> None:
        self._functions, self._bounded = request.functions, request.name == "probability"

    def _mean(self, values: Array, points: Weighted) -> Array:
        terms = values * points.weights
        means = _halves(terms) / _halves(points.weights)
        return means if self._bounded else means + _divergence(terms, points)

    def __call__(self, points: Weighted) -> Array:
        means = [self._mean(points.of(function), points) for function in self._functions]
        return np.moveaxis(np.reshape(means, (-1, 3, len(points.weights))), 0, -1)

    def influence(self, points: Weighted) -> Array:
        all_values = map(points.of, self._functions)
        centred = [values - np.average(values, weights=points.weights) for values in all_values]
        return _normalised(centred, points.weights)


class _Tails:
    def __init__(self, request: Integral) -> None:
        (self._function,), self._name = request.functions, request.name
        self._levels = np.ravel(request.levels)  # type: ignore[arg-type]

    def _quantiles(self, values: Array, weights: Array) -> Array:
        """Of shape (levels, 3, draws)."""
        order = np.argsort(-values, axis=1)
        falling, weights = (np.take_along_axis(a, order, axis=1) for a in (values, weights))
        whole = np.cumsum(weights, axis=1)
        first = np.cumsum(weights * (order < order.shape[1] // 2), axis=1)
        sums = np.array([whole, first, whole - first])
        passed = [np.sum(sums <= (1 - q) * sums[..., -1:], axis=-1) for q in self._levels]
        positions = np.reshape(passed, (-1, 3, len(values))).clip(max=order.shape[1] - 1)
        return falling[np.arange(len(values)), positions.astype(np.intp)]

    def __call__(self, points: Weighted) -> Array:
        values = points.of(self._function)
        answers = quantiles = self._quantiles(values, points.weights)
        if self._name != "quantile":
            measure = self._shortfall if self._name == "shortfall" else self._allocation
            answers = np.array(
                [
                    measure(values, points, q, t)
                    for q, t in zip(self._levels, quantiles, strict=True)
                ]
            )
        return np.moveaxis(answers.reshape(-1, 3, len(values)), 0, -1)

    def _shortfall(self, values: Array, points: Weighted, level: float, quantiles: Array) -> Array:
        # The shortfall is least at the true quantile, so one threshold serves both halves.
        terms = np.maximum(values - quantiles[0, :, None], 0) * points.weights
        excess = _halves(terms) / _halves(points.weights) + _divergence(terms, points)
        return quantiles[0] + excess / (1 - level)

    def _allocation(self, values: Array, points: Weighted, level: float, quantiles: Array) -> Array:
        shares, half = np.empty((len(points.columns), *quantiles.shape)), values.shape[1] // 2
        for i, own in enumerate([slice(None), slice(half), slice(half, None)]):
            weights, excess = points.weights[:, own], values[:, own] - quantiles[i, :, None]
            weights = weights / ((1 - level) * weights.sum(axis=1, keepdims=True))
            beyond, tied = weights * (excess > 0), weights * (excess == 0)
            # Points at the quantile itself fill what is left of the tail.
            tail = beyond + tied * ((1 - beyond.sum(axis=1)) / tied.sum(axis=1))[:, None]
            shares[:, i] = [np.einsum("bn,bn->b", tail, c[:, own]) for c in points.columns]
        weights = points.weights * (values > quantiles[0, :, None])
        return (
            shares + np.array([_divergence(weights * c, points) for c in points.columns])[:, None]
        )

    def influence(self, points: Weighted) -> Array:
        values = points.of(self._function)
        excesses = [values - t[0] for t in self._quantiles(values, points.weights)]
        tails = [e > 0 if self._name == "quantile" else np.maximum(e, 0) for e in excesses]
        centred = [tail - np.average(tail, weights=points.weights) for tail in tails]
        return _normalised(centred, points.weights)


def integral(request: Integral, size: int, proposal: Callable[[], Proposal]) -> Answer:
    """The answer in each of ``size`` draws. Each call of ``proposal`` starts the same points."""
    estimator: _Estimator = _Means(request) if request.levels is None else _Tails(request)
    own = proposal()
    own.adapt(estimator.influence)

    def run(draws: Array, uniform: Array) -> Array:
        with np.errstate(invalid="ignore", divide="ignore"):
            parts = [(estimator(p), p.weights.sum(axis=1) > 0) for p in own(draws, uniform)]
        return np.hstack([np.where(seen[:, None], answers, np.nan) for answers, seen in parts])

    values, error = simulate(size, run, own.points, request.tolerance, _LEAST_POINTS)
    if np.isnan(values).any():
        raise ValueError(
            f"the answer is undefined in {np.isnan(values).any(axis=1).sum():,} of the {size:,} "
            "draws: the condition never happened in them, or both tails of f have infinite means"
        )
    values = values.reshape(size, *request.shape)
    if request.name == "probability":
        values = np.clip(values, 0, 1)
    if request.name == "allocation":
        whole = request._replace(name="shortfall", shape=request.shape[:-1])
        values = _adding_up(values, integral(whole, size, proposal).values())
    return Answer.of(values, error.reshape(request.shape))


def _adding_up(shares: Array, totals: Array) -> Array:
    """The shares, with the simulation's small difference from their total spread among them."""
    with np.errstate(invalid="ignore"):
        parts = np.abs(shares) / np.abs(shares).sum(axis=-1, keepdims=True)
        changes = parts * (totals - shares.sum(axis=-1))[..., None]
    return shares + np.where(np.isfinite(changes), changes, 0.0)


def sample(proposal: Proposal, size: int, count: int, rng: np.random.Generator) -> Array:
    """``count`` rows of codes, spread over ``size`` draws, by resampling weighted points."""
    proposal.adapt(lambda points: np.ones(points.weights.shape))
    rounds = max(min(count, 400), -(-count // 512))
    draws, rows = np.resize(rng.permutation(size), rounds), []
    for draw, wanted in zip(
        draws[:, None], np.diff(np.arange(rounds + 1) * count // max(rounds, 1)), strict=True
    ):
        # Without replacement, resampling is fair only where few of the points are kept.
        for power in range(int(np.log2(64 * wanted + 256)), 21, 2):
            columns, weights, _ = next(proposal(draw, proposal.points(2**power)))
            if weights.sum() ** 2 > 20 * wanted * np.sum(weights**2):
                break
        keys = weights[0] / rng.exponential(size=weights.shape[1])
        kept = np.argpartition(-keys, wanted)[:wanted]
        if not keys[kept].all():
            raise ValueError(
                "condition is too rare in some draws for rvs; pass a mapping of ranges"
            )
        rows.append(np.array(columns)[:, 0, kept].T)
    return rng.permutation(np.concatenate(rows)) if rows else np.empty(0)

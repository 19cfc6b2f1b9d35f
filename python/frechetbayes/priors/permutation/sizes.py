"""A random grid size: its prior, and the search for the sizes that the data favour."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logsumexp, softmax

from ..._types import Array
from ...data.numbers import integer, non_negative
from ...draws.copula import spread
from ...draws.intervals import Observations
from ...inference.mcmc import Settings, progress_bar
from ...margins.known import as_margin
from .evidence import Estimate, estimate
from .guess import Guess, guess_from
from .model import MAX_K, Model

#: The default weights of K. Neighbouring large sizes would differ in little but their cost, and the
#: dearest is left for data that need it.
DEFAULT_SIZES = dict.fromkeys([1, 2, 3, 4, 5, 6, 7, 8, 12, 16, 24, 32], 1.0) | {64: 0.05}

#: Under the symmetric prior, K - 1 is instead Poisson with this mean. Margins taken from the sample
#: itself make the data one permutation of n items, which that prior gives a log evidence near n; a
#: geometric tail would let K = n win.
DEFAULT_MEAN = 4.0

#: The search goes on until the sizes left out could hardly have this much probability...
LEFT_OUT = 0.01
#: ...and until the probabilities are within about this total variation of the true ones.
TOLERANCE = 0.03
#: It gives up after this much work, in the units of `Plan.cost`.
WORK = 2e10
#: Under a Mallows base measure the sizes that compete give nearly the same answers, and are dear.
#: So the tolerance widens with the work done, to this one at this much work; and it gives up later.
WIDEST_TOLERANCE, WIDENING_WORK, MALLOWS_WORK = 0.1, 4e9, 6e10

#: Above this size, the stand-in for the evidence keeps the Mallows parameter of the size before.
SETTLED_K = 64


def size_law(k: Any, symmetric: bool) -> dict[int, float]:
    """The log probability of each size that has any, from what a user passed as ``k``."""
    sizes = np.arange(1, MAX_K + 1)
    k = DEFAULT_SIZES if k is None and not symmetric else k
    if k is None:
        logs = (sizes - 1) * math.log(DEFAULT_MEAN) - gammaln(sizes) - DEFAULT_MEAN
        return dict(zip(sizes.tolist(), logs.tolist(), strict=True))
    if hasattr(k, "keys"):
        pairs = sorted(
            (integer(size, "a size in k", 1, MAX_K), i) for i, size in enumerate(k.keys())
        )
        given = non_negative([weight for _, weight in k.items()], "the probabilities in k")
        sizes, weights = np.array([size for size, _ in pairs]), given[[i for _, i in pairs]]
        if weights.ndim != 1 or not weights.sum() or len(set(sizes)) < len(sizes):
            raise ValueError(f"k must give distinct sizes a probability each, not all 0, not {k!r}")
    elif hasattr(k, "cdf"):
        law = as_margin(k, "k")
        spans = law.spans(sizes.astype(float))
        # Far in the tail the cdf has no digits left, but the survival function has.
        weights = np.where(spans.high > spans.low, spans.high - spans.low, 0.0)
        weights = np.where(spans.high > 0.99, -np.diff(law.sf(np.arange(MAX_K + 1.0))), weights)
        inside, beyond = (spans.high - spans.low).sum(), float(law.sf(np.array([MAX_K + 0.0]))[0])
        if inside + beyond < 1 - 1e-9 or beyond > 0.01:
            raise ValueError(
                f"k must be a law on the whole numbers from 1 to {MAX_K}, but puts only "
                f"{inside:.4g} there; shift it with loc=1 if it can be 0"
            )
    else:
        return {integer(k, "k", 1, MAX_K): 0.0}
    kept = weights > 0
    logs = np.log(weights[kept])
    return dict(zip(sizes[kept].tolist(), (logs - logsumexp(logs)).tolist(), strict=True))


class Search(NamedTuple):
    """The posterior of K over the sizes in ``estimates``, and the evidence of the whole prior."""

    estimates: dict[int, Estimate]
    probabilities: dict[int, float]
    log_evidence: float
    error: float
    #: The expected total variation between `probabilities` and the true ones.
    variation: float


def search(
    law: dict[int, float], model_of: Callable[[int], Model], data: Observations, settings: Settings
) -> Search:
    """Estimate the evidence of each size that could matter, most finely where it matters most."""
    sizes, prior = np.array(list(law)), np.array(list(law.values()))
    rough = _rough_evidence(sizes, model_of, data, settings.rng)
    few = spread(len(data.u.low), 1000)
    widths = (data.u.high[few] - data.u.low[few]) + (data.v.high[few] - data.v.low[few])
    straddling = np.minimum(np.outer(sizes, widths), 1.0).mean(axis=1)
    estimates: dict[int, Estimate] = {}
    symmetric = model_of(int(sizes[0])).symmetric
    work, widest = (WORK, TOLERANCE) if symmetric else (MALLOWS_WORK, WIDEST_TOLERANCE)
    with progress_bar(settings.progress, 0, "choosing k") as bar:
        chosen = int(np.argmax(prior + rough))
        while True:
            if chosen in estimates:
                estimates[chosen].refine()
            else:
                model = model_of(int(sizes[chosen]))
                counts = model.count(data, settings.threads)
                estimates[chosen] = estimate(model, counts, settings.rng, settings.threads)
            bar.update(1)
            tried = np.array(sorted(estimates))
            values, errors, spent, costs = np.transpose(
                [
                    (e.value, e.error, e.spent, e.next_cost)
                    for e in map(estimates.__getitem__, tried)
                ]
            )
            logs = prior[tried] + values
            bounds = prior + _upper_bounds(sizes, rough, straddling, tried, values, errors)
            left_out = expit(logsumexp(bounds) - logsumexp(logs))
            variations = _variations(logs, errors)
            variation = math.sqrt(variations.sum() * np.linalg.norm(variations))
            worth = np.where(spent.sum() + costs < work, variations**2 / costs, 0.0)
            if left_out > LEFT_OUT and spent.sum() < work:
                chosen = int(np.argmax(bounds))
            elif (
                variation > np.interp(spent.sum(), [0, WIDENING_WORK], [TOLERANCE, widest])
                and variations[worth > 0].max(initial=0.0) > variations.max() / 4
            ):
                chosen = int(tried[np.argmax(worth)])
            else:
                break
    probabilities = softmax(logs)
    return Search(
        {int(sizes[i]): estimates[i] for i in tried},
        dict(zip(sizes[tried].tolist(), probabilities.tolist(), strict=True)),
        float(logsumexp(logs)),
        float(np.linalg.norm(probabilities * errors)),
        min(variation + left_out, 1.0),
    )


def _rough_evidence(
    sizes: Array, model_of: Callable[[int], Model], data: Observations, rng: np.random.Generator
) -> Array:
    """The stand-in for each size, from a random point in each observation's rectangle."""
    repeats = data.weights.astype(np.int64)

    def inside(low: Array, high: Array) -> Array:
        low, high = np.repeat(low, repeats), np.repeat(high, repeats)
        return np.minimum(low + rng.random(len(low)) * (high - low), 1 - 1e-12)

    u, v = inside(*data.u), inside(*data.v)
    guesses: list[Guess] = []
    for k in sizes.tolist():
        flat = (k * u).astype(np.int32) * k + (k * v).astype(np.int32)
        if k * k < 4 * len(u):
            cells = np.flatnonzero(counts := np.bincount(flat))
            counts = counts[cells]
        else:
            cells, counts = np.unique(flat, return_counts=True)
        like = guesses[-1] if guesses and sizes[len(guesses) - 1] >= SETTLED_K else None
        guesses.append(guess_from(model_of(k), cells, counts.astype(float), like))
    return np.array([rough.log_evidence for rough in guesses])


def _upper_bounds(
    sizes: Array, rough: Array, straddling: Array, tried: Array, values: Array, errors: Array
) -> Array:
    """The most that the log evidence is likely to be, at each size that has not been tried.

    The stand-in's miss is read off the sizes tried. Where it falls away from the nearest of them,
    the fall is doubted: the more so the larger the misses and the distance, and the larger the
    share ``straddling`` of observations that straddle cells, whose random points it takes for real.
    """
    misses = values - rough[tried]
    after = np.searchsorted(tried, np.arange(len(sizes)))
    beside = tried[np.clip([after - 1, after], 0, len(tried) - 1)]
    distances = np.abs(np.log(sizes / sizes[beside]))
    distance = np.minimum(distances.min(axis=0), 1.0)
    nearest = np.where(distances[0] < distances[1], *beside)
    fall = np.maximum(rough[nearest] - rough, 0.0)
    typical = np.interp(sizes, sizes[tried], np.abs(misses) + errors)
    doubt = np.minimum(0.4 * typical, 6.0) + distance * (2 * typical + 2 * straddling * fall)
    bounds = rough + np.interp(sizes, sizes[tried], misses) + np.minimum(doubt, fall) + 1 + distance
    bounds[tried] = -np.inf
    return bounds


def _variations(logs: Array, errors: Array) -> Array:
    """For each size, about how much probability the error of its evidence moves."""
    if len(logs) == 1:
        return np.zeros(1)
    probabilities = softmax(logs)
    odds = np.log(np.maximum(probabilities, 1e-300) / np.maximum(1 - probabilities, 1e-300))
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    moved = 0.5 + np.tanh((odds[:, None] + errors[:, None] * nodes) / 2) / 2
    return np.abs(moved - probabilities[:, None]) @ weights / weights.sum()

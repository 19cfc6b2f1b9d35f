"""A random grid size: its prior, and the search for the sizes that the data favour."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy.special import logsumexp, softmax

from ..._types import Array
from ...draws.spans import Observations
from ...inputs.numbers import integer, non_negative
from ...margins.known import as_margin
from ...sampling import Settings, progress_bar
from .evidence import Estimate, estimate
from .guess import guess_from
from .model import MAX_K, Model

#: The default law of K is geometric: each size is this much less likely than the one before.
DEFAULT_RATIO = 0.9

#: The search goes on until it has left out about this much probability...
LEFT_OUT = 0.002
#: ...and until the probabilities are within about this total variation of the true ones.
TOLERANCE = 0.03
#: It stops refining them after this much work, in the units of `Plan.cost`.
WORK = 3e10


def size_law(k: Any) -> dict[int, float]:
    """The probability of each size that has any, from what a user passed as ``k``."""
    sizes = np.arange(1, MAX_K + 1)
    if k is None:
        weights = DEFAULT_RATIO**sizes
    elif hasattr(k, "keys"):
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
        return {integer(k, "k", 1, MAX_K): 1.0}
    weights = weights / weights.max()
    kept = weights > 0
    return dict(zip(sizes[kept].tolist(), (weights[kept] / weights.sum()).tolist(), strict=True))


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
    sizes, prior = np.array(list(law)), np.log(list(law.values()))
    rough = _rough_evidence(sizes, model_of, data, settings.rng)
    found: dict[int, Estimate] = {}
    with progress_bar(settings.progress, 0, "choosing k") as bar:
        while True:
            tried = np.array(sorted(found), int)
            values = np.array([found[i].value for i in tried])
            errors = np.array([found[i].error for i in tried])
            chosen = _next_size(sizes, prior, rough, tried, values, errors)
            if chosen is not None:
                model = model_of(int(sizes[chosen]))
                counts = model.count(data, settings.threads)
                found[chosen] = estimate(model, counts, settings.rng, settings.threads)
            else:
                blame = _blame(prior[tried] + values, errors)
                costs = np.array([found[i].next_cost for i in tried])
                spent = sum(part.spent for part in found.values())
                worth = np.where(spent + costs < WORK, blame**2 / costs, 0.0)
                variation = math.sqrt(blame.sum() * np.sqrt(blame @ blame))
                if (
                    variation < TOLERANCE
                    or not worth.any()
                    or blame[worth > 0].max() < blame.max() / 4
                ):
                    break
                found[tried[np.argmax(worth)]].refine()
            bar.update(1)
    chances = softmax(prior[tried] + values)
    return Search(
        {int(sizes[i]): found[i] for i in tried},
        dict(zip(sizes[tried].tolist(), chances.tolist(), strict=True)),
        float(logsumexp(prior[tried] + values)),
        float(np.linalg.norm(chances * errors)),
        variation,
    )


def _rough_evidence(
    sizes: Array, model_of: Callable[[int], Model], data: Observations, rng: np.random.Generator
) -> Array:
    """The stand-in for each size, from a random point in each observation's rectangle."""
    repeats = data.weights.astype(np.int64)

    def inside(low: Array, high: Array) -> Array:
        low, high = np.repeat(low, repeats), np.repeat(high, repeats)
        return np.minimum(low + rng.random(len(low)) * (high - low), 1 - 1e-12)

    u, v, rough = inside(*data.u), inside(*data.v), []
    for k in sizes.tolist():
        rows, columns = (k * u).astype(np.int32), (k * v).astype(np.int32)
        if k * k < 4 * len(u):
            cells = np.bincount(rows * k + columns)
        else:
            cells = np.unique(rows * k + columns, return_counts=True)[1]
        totals = np.bincount(rows), np.bincount(columns)
        rough.append(guess_from(model_of(k), cells[cells > 0], *totals).log_evidence)
    return np.array(rough)


def _next_size(
    sizes: Array, prior: Array, rough: Array, tried: Array, values: Array, errors: Array
) -> int | None:
    """The position of the most promising size not yet tried, if those left out may matter.

    The stand-in's miss is read off the sizes tried, with a doubt that grows away from them.
    """
    if len(tried) == len(sizes):
        return None
    if not len(tried):
        return int(np.argmax(prior + rough))
    misses = values - rough[tried]
    expected = prior + rough + np.interp(sizes, sizes[tried], misses)
    after = np.searchsorted(tried, np.arange(len(sizes)))
    nearest = sizes[tried][np.clip([after - 1, after], 0, len(tried) - 1)]
    distance = np.abs(np.log(sizes / nearest)).min(axis=0)
    # The misses tend to grow in proportion to k, so their size bounds how fast they change.
    typical = np.interp(sizes, sizes[tried], np.abs(misses) + errors)
    jitter = np.abs(np.diff(misses)).mean() if len(tried) > 2 else 1.5
    hopeful = expected + np.minimum(jitter, 3.0) + 2 * (1 + typical) * np.minimum(distance, 1.0)
    hopeful[tried] = -np.inf
    left_out = logsumexp(hopeful) - logsumexp(prior[tried] + values)
    return int(np.argmax(hopeful)) if left_out > math.log(5 * LEFT_OUT) else None


def _blame(logs: Array, errors: Array) -> Array:
    """For each size, about how much probability the error of its evidence moves."""
    if len(logs) == 1:
        return np.zeros(1)
    chances = softmax(logs)
    odds = np.log(np.maximum(chances, 1e-300) / np.maximum(1 - chances, 1e-300))
    nodes, weights = np.polynomial.hermite_e.hermegauss(12)
    moved = 0.5 + np.tanh((odds[:, None] + errors[:, None] * nodes) / 2) / 2
    return np.abs(moved - chances[:, None]) @ weights / weights.sum()

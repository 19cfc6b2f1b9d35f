"""The posterior mean weights of single permutations, which have diagnostics of their own."""

import math

import numpy as np

from ... import permutations
from ..._types import Array
from ...data.numbers import thread_count
from ...draws.copula import blocks
from ...inference.mcmc import diagnose
from ...warnings import ConvergenceWarning, warn
from .draws import MixtureDraws
from .model import Model

#: Up to this k, the weights of all the permutations can be asked for at once.
MAX_COMPLETE = 10

#: The nodes over which a prior's weights are averaged.
PRIOR_NODES = 2000

#: How many of the largest weights are diagnosed, and what they must reach.
DIAGNOSED, MAX_RHAT, MIN_ESS = 4, 1.05, 100


def mean_weights(draws: MixtureDraws, named: Array | None, chains: int) -> Array:
    """E[U_σ] for the rows of ``named``; for None, of the listed ones, or else of all by rank."""
    model = draws.model
    if named is None and model.listed is None:
        if model.k > MAX_COMPLETE:
            raise ValueError(
                f"k = {model.k} has too many permutations to list (the limit is k = "
                f"{MAX_COMPLETE}); name some in permutations, or see post[i].components()"
            )
        means = model.kernel.mean_weights(draws.stored)
    else:
        rows = model.listed if named is None else named
        assert rows is not None
        cost = max(len(rows), 0 if model.listed is None else len(model.listed))
        parts = (_given_partitions(draws.select(part), named) for part in blocks(draws.size, cost))
        means = sum((part.sum(axis=0) for part in parts), np.zeros(len(rows))) / draws.size
    if chains and draws.size >= 200 * chains and len(means):
        largest = np.argsort(-means, kind="stable")[:DIAGNOSED]
        rows = model.listed if named is None else named
        _check(
            draws, permutations.unrank(model.k, largest) if rows is None else rows[largest], chains
        )
    return means


def prior_weights(model: Model, named: Array | None) -> Array:
    """`mean_weights` before any data, by the midpoint rule over a learned Mallows parameter."""
    size = PRIOR_NODES if model.mallows is None else 1
    levels = np.repeat((np.arange(size)[:, None] + 0.5) / size, 2, axis=1)
    return mean_weights(MixtureDraws.at(model, b"", levels, np.zeros(size, np.uint64)), named, 0)


def _given_partitions(draws: MixtureDraws, named: Array | None) -> Array:
    """The mean weights given each draw's partition, of shape (size, permutations)."""
    model = draws.model
    rows = np.ascontiguousarray(named if model.listed is None else model.listed, np.uint16)
    weights = model.kernel.weights(draws.stored, rows, thread_count()).reshape(
        draws.size, len(rows)
    )
    if model.listed is None or named is None:
        return weights
    places = {row.tobytes(): i for i, row in enumerate(rows)}
    positions = np.array([places.get(row.tobytes(), -1) for row in named.astype(np.uint16)], int)
    return np.where(positions >= 0, weights[:, positions], 0.0)


def _check(draws: MixtureDraws, named: Array, chains: int) -> None:
    cost = len(named if draws.model.listed is None else draws.model.listed)
    parts = [_given_partitions(draws.select(part), named) for part in blocks(draws.size, cost)]
    report = diagnose(np.concatenate(parts).round(12).reshape(chains, -1, len(named)))
    if not (report.rhat < MAX_RHAT and report.ess >= MIN_ESS and math.isfinite(report.rhat)):
        warn(
            f"the weights of single permutations have not converged (R-hat {report.rhat:.2f}, "
            f"effective sample size {report.ess:.0f}): many mixtures give the same cell masses, "
            "and the chains move slowly between them. Other answers are not affected; for these "
            "weights, ask for more draws",
            ConvergenceWarning,
        )

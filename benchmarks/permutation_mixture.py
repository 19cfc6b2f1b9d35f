"""The permutation mixture's sampler: against NUTS and a prototype, at scale, and on real data.

The part "prototype" needs the variable PROTOTYPE, the path of a module with the function
``posterior(table, alpha, *, rng, chains, draws, cells)``. CASES, a comma-separated list of values
of k or of names of data sets, narrows any part.
"""

import importlib
import math
import os
import resource
import sys
import tracemalloc
import warnings
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

import harness
import numpy as np
from arviz_stats.base import array_stats
from scipy.special import ndtr

import frechetbayes as fb

Rows = Iterator[tuple[object, ...]]


def chosen(name: object) -> bool:
    return str(name) in os.environ.get("CASES", str(name)).split(",")


def gaussian(n: int) -> tuple[np.ndarray, np.ndarray]:
    """Points from a Gaussian copula with correlation 0.6."""
    a, b = np.random.default_rng(1).standard_normal((2, n))
    return ndtr(a), ndtr(0.6 * a + 0.8 * b)


def counts(k: int, n: int) -> np.ndarray:
    return np.histogram2d(*gaussian(n), [np.arange(k + 1) / k] * 2)[0]


def least_ess(cells: np.ndarray) -> float:
    """Of draws of shape (chains, draws, cells)."""
    return float(array_stats.ess(np.moveaxis(cells, 2, 0), method="bulk").min())


def ours(table: np.ndarray, alpha: float, cells: np.ndarray) -> tuple[float, Any]:
    """The least effective draws per CPU second under default settings, and the diagnostics."""
    k = len(table)
    prior = fb.PermutationMixture(k, alpha)
    post, seconds = harness.timed(lambda: prior.update_counts(table, rng=0), cpu=True)
    draws = post.pdf((cells // k + 0.5) / k, (cells % k + 0.5) / k).draws
    return least_ess(draws.reshape(4, -1, len(cells))) / seconds, post.diagnostics


def nuts_rate(table: np.ndarray, alpha: float, warmup: int, draws: int) -> float:
    """The same for one chain of NumPyro's NUTS on the k! weights, without its compilation."""
    import jax
    import numpyro
    from numpyro.infer.hmc import hmc
    from numpyro.infer.util import initialize_model

    numpyro.enable_x64()
    k = len(table)
    vertices = np.eye(k)[fb.permutations.table(k)].reshape(-1, k * k)

    def model() -> None:
        shapes = np.full(len(vertices), alpha / len(vertices))
        weights = numpyro.sample("weights", numpyro.distributions.Dirichlet(shapes))
        numpyro.factor("data", table.ravel() @ jax.numpy.log(weights @ vertices))

    parts = initialize_model(jax.random.key(0), model)
    start, step = hmc(parts.potential_fn)
    state = start(parts.param_info, warmup, rng_key=jax.random.key(1))

    def run(state: Any) -> Any:
        record = lambda state, _: ((new := step(state)), parts.postprocess_fn(new.z))  # noqa: E731
        return jax.lax.scan(record, state, length=warmup + draws)[1]["weights"]

    compiled = jax.jit(run).lower(state).compile()
    weights, seconds = harness.timed(lambda: np.asarray(compiled(state)), cpu=True)
    return least_ess((weights[warmup:] @ vertices)[None]) / seconds


def nuts(_: Path | None) -> Rows:
    yield "k", "concentration", "ours", "NUTS", "ratio"
    for k, alpha, draws in [(5, 5, 1000), (6, 6, 300), (5, 120, 1000)]:
        if chosen(k):
            table = counts(k, 1000)
            mine, peer = (
                ours(table, alpha, np.arange(k * k))[0],
                nuts_rate(table, alpha, draws // 2, draws),
            )
            yield k, alpha, round(mine), peer, round(mine / peer)


def prototype(_: Path | None) -> Rows:
    path = Path(os.environ["PROTOTYPE"])
    sys.path.insert(0, str(path.parent))
    posterior = importlib.import_module(path.stem).posterior
    posterior(np.ones((3, 3)), 3, rng=np.random.default_rng(0), draws=2, cells=np.arange(2))
    yield "k", "n", "converged", "ours", "prototype", "ratio"
    for k, n in [(10, 10**6), (20, 10**5), (100, 10**4)]:
        if chosen(k):
            table = counts(k, n)
            cells = np.argsort(table.ravel())[:: -math.ceil(k * k / 400)].copy()
            mine, diagnostics = ours(table, k, cells)
            options = {"rng": np.random.default_rng(0), "cells": cells}
            draws, seconds = harness.timed(lambda: posterior(table, k, **options), cpu=True)  # noqa: B023
            peer = least_ess(draws[..., -len(cells) :]) / seconds
            yield k, n, diagnostics.converged, round(mine), round(peer), mine / peer


def memory(_: Path | None) -> Rows:
    yield "n", "converged", "CPU seconds", "peak MB", "MB kept"
    for n in (10**3, 10**7):
        table = np.random.default_rng(0).multinomial(n, counts(5, 10**5).ravel() / 10**5)
        update = fb.PermutationMixture(5, 5).update_counts
        tracemalloc.start()
        post, seconds = harness.timed(lambda: update(table.reshape(5, 5), rng=0), cpu=True)  # noqa: B023
        kept, peak = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        yield n, post.diagnostics.converged, seconds, peak / 1e6, kept / 1e6


def scale(_: Path | None) -> Rows:
    yield "k", "n", "concentration", "converged", "CPU seconds", "peak GB of the process"
    for k, n, alpha in [
        (10, 10**6, None),
        (10, 10**7, 10),
        (1000, 10**4, 1000),
        (1000, 10**4, None),
    ]:
        if chosen(k):
            table, update = counts(k, n), fb.PermutationMixture(k, alpha).update_counts
            post, seconds = harness.timed(lambda: update(table, rng=0), cpu=True)  # noqa: B023
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            yield k, n, alpha or "learned", post.diagnostics.converged, seconds, peak


def fits(rows: np.ndarray, runs: Iterable[tuple[int | None, int]]) -> Iterator[tuple[Any, float]]:
    """The posterior and its CPU seconds, for each k and seed, under the data's own margins."""
    margins = fb.Empirical(rows[:, 0]), fb.Empirical(rows[:, 1])
    for k, seed in runs:
        prior = fb.Joint(fb.PermutationMixture(k), margins=margins)
        yield harness.timed(lambda: prior.update(rows, rng=seed), cpu=True)  # noqa: B023


def fixed(folder: Path | None) -> Rows:
    yield "data", "rows", "k = 4", "k = 8", "k = 16"
    for name, rows in harness.data_sets(folder).items():
        if chosen(name):
            done = fits(rows, [(4, 0), (8, 0), (16, 0)])
            notes = (
                (t, "" if post.diagnostics.converged else ", not converged") for post, t in done
            )
            yield name, len(rows), *(f"{t:.1f} s{note}" for t, note in notes)


def random(folder: Path | None) -> Rows:
    yield "data", "converged", "CPU seconds", "likeliest k", "total variation between seeds"
    for name, rows in harness.data_sets(folder).items():
        if chosen(name) and len(rows) <= 3000:
            posts, seconds = zip(*fits(rows, [(None, 0), (None, 1)]), strict=True)
            p, q = (post.k_probabilities for post in posts)
            apart = sum(abs(p.get(k, 0) - q.get(k, 0)) for k in p | q) / 2
            converged = all(post.diagnostics.converged for post in posts)
            yield name, converged, max(seconds), max(p, key=p.get), round(apart, 3)


if __name__ == "__main__":
    parts = {part.__name__: part for part in (nuts, prototype, memory, scale, fixed, random)}
    arguments = harness.arguments(__doc__, parts)
    warnings.simplefilter("ignore", fb.ConvergenceWarning)
    fb.PermutationMixture(3).update([0.1], [0.2], rng=0)
    for name in arguments.parts:
        rows = parts[name](arguments.data)
        harness.table([str(title) for title in next(rows)], rows)

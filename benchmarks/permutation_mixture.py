"""The permutation mixture: its coverage, its predictions, its convergence and its speed.

In the environment, CASES (values of k or names of data sets, separated by commas) narrows any part,
and REPLICATES sizes the part "coverage". The parts "coverage" and "prediction" run one short chain
for each fit, unless FULL is set.
"""

import itertools
import os
import resource
import tracemalloc
import warnings
from collections.abc import Iterator
from functools import partial
from pathlib import Path
from typing import Any
from unittest import mock

import harness
import numpy as np
from arviz_stats.base import array_stats
from scipy import stats
from scipy.special import ndtr

import frechetbayes as fb
from frechetbayes.inference import mcmc

Rows = Iterator[tuple[object, ...]]

#: Each family's parameter at a Kendall's tau of 1/3.
TRUTHS = {"gaussian": 0.5, "gumbel": 1.5, "clayton": 1.0}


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


def ours(table: np.ndarray, alpha: float) -> float:
    """The least effective draws of a cell per CPU second, under default settings."""
    prior = fb.PermutationMixture(len(table), alpha)
    post, seconds = harness.timed(lambda: prior.update_counts(table, rng=0), cpu=True)
    return least_ess(post.mass().draws.reshape(4, -1, table.size)) / seconds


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
            mine, peer = ours(table, alpha), nuts_rate(table, alpha, draws // 2, draws)
            yield k, alpha, round(mine), peer, round(mine / peer)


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
    yield "k", "n", "converged", "CPU seconds", "peak GB of the process"
    for k, n in [(4, 10**7), (8, 10**7), (16, 10**7), (1000, 10**4)]:
        if chosen(k):
            table, update = counts(k, n), fb.PermutationMixture(k).update_counts
            post, seconds = harness.timed(lambda: update(table, rng=0), cpu=True)  # noqa: B023
            peak = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6
            yield k, n, post.diagnostics.converged, seconds, peak


def convergence(folder: Path | None) -> Rows:
    """Under the data's own margins, so that ties are rectangles."""
    yield "data", "rows", "k = 4", "k = 8", "k = 16"
    for name, rows in harness.data_sets(folder).items():
        if chosen(name):
            margins, notes = (fb.Empirical(rows[:, 0]), fb.Empirical(rows[:, 1])), []
            for k in (4, 8, 16):
                prior = fb.Joint(fb.PermutationMixture(k), margins=margins)
                post, seconds = harness.timed(lambda: prior.update(rows, rng=0), cpu=True)  # noqa: B023
                notes.append(
                    f"{seconds:.1f}" + ", not converged" * (not post.diagnostics.converged)
                )
            yield name, len(rows), *notes


def short_fit(prior: fb.PermutationMixture, pairs: np.ndarray, rng: np.random.Generator) -> Any:
    if "FULL" in os.environ:
        return prior.update(pairs, rng=rng)
    with mock.patch.multiple(mcmc, MAX_RHAT=1.1, MIN_ESS=30):
        return prior.update(pairs, draws=400, chains=1, rng=rng)


def coverage(_: Path | None) -> Rows:
    """How often a 95% interval holds Spearman's rho. Every other replicate has the other sign."""
    import pyvinecopulib as pv

    replicates = int(os.environ.get("REPLICATES", 100))
    yield "k", "n", *TRUTHS, "mean error", "mean width"
    for k, n in itertools.product((8, 16, 50, None), (100, 1000, 5000)):
        if not chosen(k):
            continue
        rng, held, errors, widths = np.random.default_rng([k or 0, n]), [], [], []
        for name, parameter in TRUTHS.items():
            truth = pv.Bicop(family=getattr(pv.families, name), parameters=np.array([[parameter]]))
            rho, hits = fb.Checkerboard.from_copula(truth, k or 400).spearman_rho(), 0
            for sign in np.resize([1, -1], replicates):
                u, level = rng.random((2, n))
                v = 0.5 + sign * (truth.hinv1(np.column_stack([u, level])) - 0.5)
                law = short_fit(
                    fb.PermutationMixture(k), np.column_stack([u, v]), rng
                ).spearman_rho()
                low, high = law.interval(0.95)
                hits += low <= sign * rho <= high
                errors.append(sign * law.mean() - rho)
                widths.append(high - low)
            held.append(f"{hits} of {replicates}")
        yield k or "random", n, *held, f"{np.mean(errors):+.3f}", f"{np.mean(widths):.3f}"


def checkerboard_scores(train: np.ndarray, test: np.ndarray, k: int) -> np.ndarray:
    """The log densities of a histogram with half a count added, raked to uniform margins."""
    table = np.histogram2d(*train.T, [np.arange(k + 1) / k] * 2)[0] + 0.5
    for axis in [0, 1] * 50:
        table /= table.sum(axis, keepdims=True)
    return np.log(k * table[*(k * test.T).astype(int)])


def cross_validated_size(pairs: np.ndarray) -> int:
    folds = np.arange(len(pairs)) % 5

    def score(k: int) -> float:
        return sum(
            checkerboard_scores(pairs[folds != i], pairs[folds == i], k).sum() for i in range(5)
        )

    return max(range(1, 65), key=score)


def prediction(folder: Path | None) -> Rows:
    """The mean log density of a third of the rows, as ranks with ties broken at random."""
    yield "data", "default", "likeliest K", "CPU seconds", "symmetric", "checkerboard", "its k"
    for name, rows in harness.data_sets(folder).items():
        if chosen(name):
            rng = np.random.default_rng(0)
            ranks = untied(rng.permutation(rows), rng)
            test, train = np.split(ranks, [len(rows) // 3])
            default = partial(short_fit, fb.PermutationMixture(), train, rng)
            post, seconds = harness.timed(default, cpu=True)
            symmetric = short_fit(fb.PermutationMixture(mallows=0), train, rng)
            scores = [np.log(fit.pdf(test).mean()).mean() for fit in (post, symmetric)]
            sizes, k = post.k_probabilities, cross_validated_size(train)
            board = checkerboard_scores(train, test, k).mean()
            shown = [f"{score:.3f}" for score in (*scores, board)]
            yield name, shown[0], max(sizes, key=sizes.get), round(seconds), *shown[1:], k


def untied(rows: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """A uniform point between each value's lowest and highest rank."""
    low, high = stats.rankdata(rows, "min", axis=0) - 1, stats.rankdata(rows, "max", axis=0)
    return rng.uniform(low, high) / len(rows)


if __name__ == "__main__":
    parts = {p.__name__: p for p in (coverage, prediction, convergence, scale, nuts, memory)}
    arguments = harness.arguments(__doc__, parts)
    warnings.simplefilter("ignore", fb.ConvergenceWarning)
    warnings.simplefilter("ignore", fb.ModelWarning)
    fb.PermutationMixture(3).update([0.1], [0.2], rng=0)
    for name in arguments.parts:
        rows = parts[name](arguments.data)
        harness.table([str(title) for title in next(rows)], rows)

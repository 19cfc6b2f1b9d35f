"""The gain of every threaded kernel from a second core, through the Python interface.

The gain of the whole call counts whatever Python does on one thread, and is what a user sees.
"""

import cProfile
import math
import os
import re
from collections.abc import Callable, Iterator

import numpy as np
from harness import arguments, table, timed
from scipy import stats

import frechetbayes as fb
from frechetbayes import _core
from frechetbayes.draws.grid import count, even_edges
from frechetbayes.draws.intervals import Intervals, Observations

Jobs = Iterator[tuple[str, Callable[[], object]]]

RNG = np.random.default_rng(0)

#: How the profiler names the methods and functions of the Rust core.
KERNEL = re.compile(
    rf"frechetbayes\._core|'builtins\.[A-Z]|built-in method ({'|'.join(_core.__all__)})\."
)


def pairs(n: int, rho: float) -> np.ndarray:
    return stats.norm.cdf(RNG.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n))


def evidence(posterior: object) -> Callable[[], object]:
    """A copy of a posterior has not yet found its evidence."""
    return lambda: posterior._with().log_evidence


def questions() -> Jobs:
    board = fb.PermutationMixture(100, 100).with_draws(1, rng=0)[0]
    u, v = RNG.random((2, 10**7))
    data, edges = Observations(Intervals.at(u), Intervals.at(v)), even_edges(100)
    yield "checkerboard: cdf at 10⁷ points", lambda: board.cdf(u, v)
    yield "checkerboard: rvs(10⁷)", lambda: board.rvs(10**7, rng=0)
    yield "checkerboard: counting 10⁷ points", lambda: count(data, edges, edges)
    boards = fb.PermutationMixture(40, 40).with_draws(4000, rng=0)
    yield "checkerboards: mutual information", boards.mutual_information
    wide = fb.PermutationMixture(100, 100).with_draws(1000, rng=0)
    yield "mixture: cells of its draws", wide.spearman_rho
    smooth = fb.Smooth().update(pairs(1000, 0.5), rng=0)
    yield "splines: tables of the draws", lambda: smooth.mass(2)
    yield "splines: mutual information", smooth.mutual_information
    yield "splines: conditional quantiles", lambda: smooth.conditional_ppf(0.9, x=u[:200])
    yield "splines: cdf at 10⁷ points", lambda: smooth.predictive().cdf(u, v)
    tree = fb.PolyaTree(stats.uniform()).update(u[:1000], rng=0)
    yield "random margin: cdf of its draws", lambda: tree.cdf(v[:100])
    mean = fb.DirichletProcess(2, stats.uniform()).update(u[:1000]).expect(np.square)
    yield "Dirichlet mean: cdf", lambda: mean.cdf(np.linspace(0.3, 0.36, 200))


def enumeration() -> Jobs:
    weights = RNG.random(math.factorial(11))
    yield "permutations.table(11)", lambda: fb.permutations.table(11)
    yield "permutations.mass(11, weights)", lambda: fb.permutations.mass(11, weights)
    masses = RNG.dirichlet(np.ones(256), 100_000).reshape(-1, 16, 16)
    counts = RNG.poisson(4.0, (16, 16))
    yield "posterior_weights", lambda: fb.posterior_weights(masses, counts)


def samplers() -> Jobs:
    counts = RNG.poisson(20.0, (8, 8))
    priors = {
        "Smooth": (fb.Smooth(), pairs(2000, 0.5)),
        "PermutationMixture(16)": (fb.PermutationMixture(16), pairs(2000, 0.5)),
        "Series": (fb.Series.legendre([0.5, 0.3, 0.2]), pairs(100_000, 0.1)),
        "Brownian": (fb.Brownian(), pairs(200, 0.1)),
    }
    for name, (prior, data) in priors.items():
        yield f"{name}: update", lambda prior=prior, data=data: prior.update(data, rng=0)
        yield f"{name}: log_evidence", evidence(prior.update(data, draws=400, rng=0))
    cells = fb.Table(counts.sum(axis=1) / counts.sum(), counts.sum(axis=0) / counts.sum())
    yield "Table: update_counts", lambda: cells.update_counts(counts, rng=0)
    yield "Table: log_evidence", evidence(cells.update_counts(counts, rng=0))
    margins = stats.uniform(), fb.DirichletProcess(1, stats.uniform())
    joint = fb.Joint(lambda u, v: u * v * (1 + 0.5 * (1 - u) * (1 - v)), margins)
    data = pairs(4000, 0.15)
    yield "fixed copula, random margin: update", lambda: joint.update(data, draws=400, rng=0)


def seconds(job: Callable[[], object], threads: int) -> tuple[float, float]:
    """The wall time of the whole call, and that which its own thread spends in the Rust core."""
    os.environ["FRECHETBAYES_THREADS"] = str(threads)
    with cProfile.Profile() as profile:
        job()
    calls = (entry for entry in profile.getstats() if isinstance(entry.code, str))
    return timed(job)[1], sum(entry.inlinetime for entry in calls if KERNEL.search(entry.code))


def row(name: str, job: Callable[[], object]) -> list[object]:
    """The least times on one thread and on two, over runs that take a second or more."""
    runs: list[list[tuple[float, float]]] = []
    while np.sum(runs) < 2:
        runs.append([seconds(job, 1), seconds(job, 2)])
    one, two = np.min(runs, axis=0)
    # Where Python starts the threads, the calling one does next to none of the work.
    inner = f"{one[1] / two[1]:.2f}" if two[1] > one[1] / 10 else "not timed"
    return [name, f"{1e3 * one[0]:.0f}", f"{1e3 * two[0]:.0f}", f"{one[0] / two[0]:.2f}", inner]


if __name__ == "__main__":
    parts = {"questions": questions, "enumeration": enumeration, "samplers": samplers}
    for part in arguments(__doc__, parts).parts:
        header = [part, "ms, one thread", "two", "gain", "within the kernels"]
        table(header, (row(*job) for job in parts[part]()))

"""The gain of every threaded kernel from a second core, through the Python interface.

Whatever Python does on one thread around a kernel is counted, so the gains are those a user sees.
"""

import math
import os
from collections.abc import Callable, Iterator

import numpy as np
from harness import arguments, table, timed
from scipy import stats

import frechetbayes as fb
from frechetbayes.draws.grid import count, even_edges
from frechetbayes.draws.spans import Observations, Spans

Jobs = Iterator[tuple[str, Callable[[], object]]]

RNG = np.random.default_rng(0)


def pairs(n: int, rho: float) -> np.ndarray:
    return stats.norm.cdf(RNG.multivariate_normal([0, 0], [[1, rho], [rho, 1]], n))


def evidence(posterior: object) -> Callable[[], object]:
    """A copy of a posterior has not yet found its evidence."""
    return lambda: posterior._with().log_evidence


def questions() -> Jobs:
    board = fb.PermutationMixture(100, 100).with_draws(1, rng=0)[0]
    u, v = RNG.random((2, 10**7))
    data, edges = Observations(Spans.at(u), Spans.at(v)), even_edges(100)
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
    cells = fb.Table(counts.sum(axis=1), counts.sum(axis=0))
    yield "Table: update_counts", lambda: cells.update_counts(counts, rng=0)
    yield "Table: log_evidence", evidence(cells.update_counts(counts, rng=0))
    margins = stats.uniform(), fb.DirichletProcess(1, stats.uniform())
    joint = fb.Joint(lambda u, v: u * v * (1 + 0.5 * (1 - u) * (1 - v)), margins)
    data = pairs(4000, 0.15)
    yield "fixed copula, random margin: update", lambda: joint.update(data, draws=400, rng=0)


def row(name: str, job: Callable[[], object]) -> list[object]:
    """The least wall time on each number of threads, over runs that take a second or more."""
    best, spent = [math.inf, math.inf], 0.0
    while spent < 1:
        for threads in (1, 2):
            os.environ["FRECHETBAYES_THREADS"] = str(threads)
            seconds = timed(job)[1]
            best[threads - 1], spent = min(best[threads - 1], seconds), spent + seconds
    return [name, 1e3 * best[0], 1e3 * best[1], f"{best[0] / best[1]:.2f}"]


if __name__ == "__main__":
    parts = {"questions": questions, "enumeration": enumeration, "samplers": samplers}
    for part in arguments(__doc__, parts).parts:
        table([part, "ms, one thread", "two", "gain"], (row(*job) for job in parts[part]()))

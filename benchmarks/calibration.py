"""Simulation-based calibration of every prior under every kind of margin.

A truth is drawn from the prior, pairs from the truth, and a posterior from the pairs. If the
sampler is right, the rank of the truth among the posterior draws is uniform, for any quantity.
Each part is a prior; in the environment, REPLICATES, ROWS and KINDS (of margins) size the run.
Chains stop early, unless FULL is set.
"""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import arguments, table
from scipy import special, stats

import frechetbayes as fb
from frechetbayes.inference import mcmc as sampling


def two_by_two(rng: np.random.Generator) -> fb.Checkerboard:
    diagonal = rng.beta(2, 2)
    return fb.Checkerboard(np.array([[diagonal, 1 - diagonal], [1 - diagonal, diagonal]]) / 2)


#: One of each kind of prior. The contract suite runs over this list too.
PRIORS: dict[str, Callable[[], Any]] = {
    "permutations": lambda: fb.PermutationMixture(4),
    "listed": lambda: fb.PermutationMixture.over([[0, 1, 2], [1, 2, 0], [2, 0, 1], [0, 2, 1]]),
    "random-k": lambda: fb.PermutationMixture({1: 0.2, 2: 0.4, 3: 0.4}, concentration=3),
    "series": lambda: fb.Series.legendre([0.7, 0.3]),
    "brownian": lambda: fb.Brownian(),
    "random-density": lambda: fb.RandomDensity(two_by_two),
    "smooth": lambda: fb.Smooth(),
}

MARGINS: dict[str, Callable[[], tuple[Any, Any]]] = {
    "continuous": lambda: (stats.lognorm(0.5), stats.Normal(mu=3, sigma=2)),
    "discrete": lambda: (stats.poisson(3), fb.Mixture([0, stats.expon()], [0.3, 0.7])),
    "random": lambda: (stats.lognorm(0.5), fb.DirichletProcess(5.0, stats.norm(3, 2))),
    "unknown": lambda: (None, None),
}


def quantities(model: Any, pairs: np.ndarray, kind: str) -> list[Any]:
    """Answers of the truth or of the posterior; the last is a log-likelihood of the pairs."""
    answers = [model.spearman_rho(), model.copula.cdf(0.3, 0.6), model.copula.sf(0.8, 0.8)]
    if kind == "random":
        answers += [model.cdf(1.0, 3.0), model.cdf(np.inf, 2.0)]
    if kind in ("random", "unknown"):
        return [*answers, model.copula.logpdf(stats.rankdata(pairs, axis=0) / (len(pairs) + 1))]
    return [*answers, model.logpdf(pairs)]


def ranks(
    copula: Any, kind: str, replicates: int, rows: int, seed: int, fitted: Any = None
) -> np.ndarray:
    """The truth's rank on (0, 1), of shape (replicates, quantities).

    ``fitted`` is the prior that is updated, if it is not the one that made the truth.
    """
    # Ranks do not depend on continuous margins, so any will do for the truth of unknown ones.
    source = fb.Joint(copula, MARGINS["continuous" if kind == "unknown" else kind]())
    prior = fb.Joint(copula if fitted is None else fitted, MARGINS[kind]())
    found = []
    for rng in np.random.default_rng(seed).spawn(replicates):
        truth = source.with_draws(1, rng=rng)[0]
        pairs = truth.rvs(rows, rng=rng)
        with warnings.catch_warnings():
            # A truth from the edge of the prior may well look beyond its reach.
            warnings.simplefilter("ignore", fb.ModelWarning)
            posterior = prior.update(pairs, draws=25, rng=rng)
        row = []
        for true, law in zip(
            *(quantities(m, pairs, kind) for m in (truth, posterior)), strict=True
        ):
            draws, true = law.draws.reshape(len(posterior), -1).sum(axis=1), np.sum(true)
            tied = np.isclose(draws, true, rtol=1e-9, atol=1e-12)
            below = np.sum((draws < true) & ~tied)
            row.append((below + rng.random() * (tied.sum() + 1)) / (len(draws) + 1))
        found.append(row)
    return np.array(found)


def p_value(found: np.ndarray) -> float:
    """The least p-value of tests of uniformity and of spread, times the number of tests."""
    squares = np.square(special.ndtri(found)).sum(axis=0)
    law = stats.chi2(len(found))
    spread = 2 * np.minimum(law.cdf(squares), law.sf(squares))
    tests = np.concatenate([stats.ks_1samp(found, stats.uniform.cdf).pvalue, spread])
    return min(1.0, len(tests) * tests.min())


if __name__ == "__main__":
    # Runs that stop early can only make the ranks less uniform, and they allow more replicates.
    if "FULL" not in os.environ:
        sampling.MAX_RHAT, sampling.MIN_ESS = 1.1, 50
    replicates, rows = int(os.environ.get("REPLICATES", 200)), int(os.environ.get("ROWS", 50))
    kinds = os.environ.get("KINDS", ",".join(MARGINS)).split(",")
    table(
        [f"p-value, {replicates} replicates of {rows} rows", *kinds],
        (
            [name, *(p_value(ranks(PRIORS[name](), kind, replicates, rows, 0)) for kind in kinds)]
            for name in arguments(__doc__, PRIORS).parts
        ),
    )

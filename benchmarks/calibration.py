"""Simulation-based calibration of every prior under every kind of margin.

A truth is drawn from the prior, pairs from the truth, and a posterior from the pairs. If the
posterior is right, the truth is exchangeable with its draws, so that its rank among them is
uniform, for any quantity. See Talts and others, "Validating Bayesian Inference Algorithms with
Simulation-Based Calibration".

Each part is a prior; in the environment, REPLICATES, ROWS and KINDS (of margins) size the run.
"""

import os
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from harness import arguments, table
from scipy import special, stats

import frechetbayes as fb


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


#: The cells of a 3 × 3 grid whose masses are checked: the corners and the centre.
CELLS = [0, 0, 2, 2, 1], [0, 2, 0, 2, 1]


def quantities(model: Any, pairs: np.ndarray, kind: str) -> np.ndarray:
    """Answers of the truth or of the posterior, with a row for each draw."""
    copula = model.copula
    # The log-likelihood depends on the data, and so catches a posterior that ignores them.
    if kind in ("random", "unknown"):
        densities = copula.logpdf(stats.rankdata(pairs, axis=0) / (len(pairs) + 1))
        answers = [model.cdf([1.0, np.inf], [3.0, 2.0])]
    else:
        densities, answers = model.logpdf(pairs), []
    answers += [densities, copula.mass(3), model.spearman_rho(), copula.sf(0.9, 0.9)]
    size = len(model) if isinstance(model, fb.RandomCoupling) else 1
    *joint, logs, mass, rho, tail = (
        np.reshape(getattr(a, "draws", a), (size, -1)) for a in answers
    )
    return np.column_stack(
        [rho, tail, mass.reshape(size, 3, 3)[:, *CELLS], logs.sum(axis=1), *joint]
    )


def simulate(
    copula: Any, kind: str, replicates: int, rows: int, seed: int, update: Any = None
) -> np.ndarray:
    """The `quantities` of each replicate: of the truth in row 0, and then of 100 posterior draws.

    ``update(pairs, draws=, rng=)`` makes the posterior. By default it is that of the prior.
    """
    # Ranks do not depend on continuous margins, so any will do for the truth of unknown ones.
    source = fb.Joint(copula, MARGINS["continuous" if kind == "unknown" else kind]())
    update = update or fb.Joint(copula, MARGINS[kind]()).update
    tables = []
    for rng in np.random.default_rng(seed).spawn(replicates):
        truth = source.with_draws(1, rng=rng)[0]
        pairs = truth.rvs(rows, rng=rng)
        with warnings.catch_warnings():
            # A truth from the edge of the prior may well seem to contradict it.
            warnings.simplefilter("ignore", fb.ModelWarning)
            posterior = update(pairs, draws=25, rng=rng)
        tables.append(np.vstack([quantities(model, pairs, kind) for model in (truth, posterior)]))
    return np.array(tables)


def rescaled(values: np.ndarray, factor: float) -> np.ndarray:
    """The same replicates, had each posterior been ``factor`` times as wide."""
    draws = values[:, 1:]
    centre = np.median(draws, axis=1, keepdims=True)
    with np.errstate(invalid="ignore"):
        moved = centre + factor * (draws - centre)
    return np.concatenate([values[:, :1], np.where(np.isnan(moved), draws, moved)], axis=1)


def ranks(values: np.ndarray) -> np.ndarray:
    """The rank on (0, 1) of the truth and of each draw, with ties broken at random."""
    rng = np.random.default_rng(0)
    # Values that are equal in theory may differ by rounding.
    order = np.lexsort([rng.random(values.shape), values.round(9)], axis=1)
    return (np.argsort(order, axis=1) + rng.random(values.shape)) / values.shape[1]


def width(values: np.ndarray) -> float:
    """How wide the posteriors are, as a multiple of the right width."""
    return float(np.mean(special.ndtri(ranks(values)[:, 0]) ** 2) ** -0.5)


def p_value(values: np.ndarray) -> float:
    """The p-value of calibration, by Bonferroni's rule.

    Half of the level goes to the spread of the truth's normal scores over all the quantities, and
    half to tests of uniformity and of spread for each quantity.
    """
    levels = ranks(values)
    squares = special.ndtri(levels) ** 2
    spread = _two_sided(stats.chi2(len(values)), squares[:, 0].sum(axis=0))
    single = np.concatenate([stats.ks_1samp(levels[:, 0], stats.uniform.cdf).pvalue, spread])
    # The quantities are correlated. The draws show by how much, as the truth is like any of them.
    pooled = squares.mean(axis=2)
    variance, third = (stats.moment(pooled, order, axis=1).sum() for order in (2, 3))
    law = stats.pearson3(third / variance**1.5, pooled.mean(axis=1).sum(), variance**0.5)
    return min(1.0, 2 * _two_sided(law, pooled[:, 0].sum()), 2 * len(single) * single.min())


def _two_sided(law: Any, statistic: Any) -> Any:
    return 2 * np.minimum(law.cdf(statistic), law.sf(statistic))


if __name__ == "__main__":
    replicates, rows = int(os.environ.get("REPLICATES", 200)), int(os.environ.get("ROWS", 50))
    runs = (
        (name, kind, simulate(PRIORS[name](), kind, replicates, rows, 0))
        for name in arguments(__doc__, PRIORS).parts
        for kind in os.environ.get("KINDS", ",".join(MARGINS)).split(",")
    )
    table(
        ["prior", "margins", "width", "p-value", "if 20% narrower", "if 20% wider"],
        (
            [name, kind, width(values), *(p_value(rescaled(values, f)) for f in (1, 0.8, 1.2))]
            for name, kind, values in runs
        ),
    )

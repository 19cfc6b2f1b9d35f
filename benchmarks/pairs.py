"""The posterior from the pairs: the cost of a sweep, whole fits, and questions about the draws."""

from collections.abc import Iterator
from functools import partial

import numpy as np
import pyvinecopulib as pv
from harness import arguments, best_time, table, timed
from scipy import stats

import frechetbayes as fb
from frechetbayes.data.design import Design
from frechetbayes.data.reader import read
from frechetbayes.inference.gibbs.rows import Rows
from frechetbayes.inference.gibbs.sampler import Dependence, PairChain

NORMAL = stats.norm()
GAUSSIAN = pv.Bicop(family=pv.BicopFamily.gaussian, parameters=np.array([[0.7]]))
KNOWN_AND_RANDOM = NORMAL, fb.DirichletProcess(2, NORMAL)

MODELS = {
    "Gaussian, Dirichlet margin": fb.Joint(GAUSSIAN, KNOWN_AND_RANDOM),
    "Gaussian, unknown margins": fb.Joint(GAUSSIAN, (None, None)),
    "8 × 8 checkerboard, Dirichlet margin": fb.Joint(
        fb.Checkerboard.from_copula(GAUSSIAN, 8), KNOWN_AND_RANDOM
    ),
    "PermutationMixture(8), Dirichlet margin": fb.Joint(fb.PermutationMixture(8), KNOWN_AND_RANDOM),
    "PermutationMixture(8), unknown margins": fb.Joint(fb.PermutationMixture(8), (None, None)),
    "Smooth(), Dirichlet margin": fb.Joint(fb.Smooth(), KNOWN_AND_RANDOM),
}


def sample(n: int) -> np.ndarray:
    return np.random.default_rng(0).multivariate_normal([0, 0], [[1, 0.7], [0.7, 1]], n).T


def sweep_time(prior: fb.Joint, n: int) -> float:
    """The CPU seconds of one sweep over every row, without classes."""
    rng, given = (
        np.random.default_rng(0),
        prior.sample.with_rows(prior.model, read(*sample(n)), Design(n)),
    )
    data = Rows.of(*given.variables(prior.model))
    chain = PairChain(Dependence.of(prior.model.copula, given.placed, data, rng), data, rng)

    def two_sweeps() -> None:
        chain.sweep(0.1)
        chain.sweep(0.1)

    two_sweeps()
    return best_time(two_sweeps, max(2, 50_000 // n), cpu=True) / 2


def sweeps() -> None:
    sizes = np.array([10**3, 10**4, 10**5, 10**6])

    def rows() -> Iterator[list[object]]:
        for name, prior in MODELS.items():
            times = np.array([sweep_time(prior, n) for n in sizes])
            scaled = times / (sizes * np.log(sizes))
            yield [name, *(1e3 * times), scaled[-1] / scaled[0], scaled[-1] / scaled[1]]

    header = [f"ms at n = {n:,}" for n in sizes]
    growth = [f"time / n log n, 10⁶ over {n}" for n in ("10³", "10⁴")]
    table(["model", *header, *growth], rows())


def fits() -> None:
    def rows() -> Iterator[list[object]]:
        for name, prior in MODELS.items():
            posterior, seconds = timed(partial(prior.update, *sample(10**4), rng=0), cpu=True)
            found = posterior.diagnostics
            yield [
                name,
                seconds,
                f"{found.rhat:.3f}",
                round(found.ess),
                found.method + ", binned" * ("margin_bins" in found.choices),
            ]

    table(["model, n = 10,000", "CPU s", "R-hat", "ESS", "method"], rows())


def draws() -> None:
    y, t = sample(10**6)[1], NORMAL.ppf(np.arange(0.5, 128) / 128)[None]
    margins = {
        "Dirichlet prior": KNOWN_AND_RANDOM[1],
        "Dirichlet, n = 10⁶": KNOWN_AND_RANDOM[1].update(y, rng=0),
        "Pitman–Yor prior": fb.PitmanYor(2, 0.3, NORMAL),
        "Pólya tree, n = 10⁶": fb.PolyaTree(NORMAL).update(y, rng=0),
    }
    rows = ([name, best_time(partial(m.batch.cdf, t), 2, cpu=True)] for name, m in margins.items())
    table(["margin", "CPU s for 4000 draws at 128 points"], rows)


if __name__ == "__main__":
    parts = {"sweeps": sweeps, "fits": fits, "draws": draws}
    for part in arguments(__doc__, parts).parts:
        parts[part]()

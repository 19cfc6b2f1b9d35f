"""The time and memory of every question, and the shortfall beside simulation from each draw.

``priors`` and ``margins`` time default posteriors from ROWS pairs (1000 unless set).
"""

import os
import subprocess
import sys
import tracemalloc
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from calibration import MARGINS, PRIORS
from harness import arguments, best_time, table, timed
from scipy import stats

import frechetbayes as fb

ROWS = int(os.environ.get("ROWS", 1000))
AT = np.linspace(1.0, 2.0, 100)


def total(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x + y


QUESTIONS: dict[str, Callable[[Any], Any]] = {
    "pdf, 100 points": lambda post: post.copula.pdf(AT / 3, 0.5).mean(),
    "cdf, 100 points": lambda post: post.cdf(AT, 2.0).mean(),
    "sf, 100 points": lambda post: post.sf(AT, 2.0).mean(),
    "conditional_cdf, 100 points": lambda post: post.conditional_cdf(2.0, x=AT).mean(),
    "conditional_ppf, 100 points": lambda post: post.conditional_ppf(0.9, x=AT).mean(),
    "conditional_mean, 100 points": lambda post: post.conditional_mean(x=AT).mean(),
    "conditional_rvs, 10⁴": lambda post: post.conditional_rvs(10**4, x=1.0, rng=0),
    "probability": lambda post: post.probability(lambda x, y: x + y > 5).interval(),
    "expect": lambda post: post.expect(lambda x, y: x * y).interval(),
    "quantile": lambda post: post.quantile(total, 0.95).interval(),
    "shortfall": lambda post: post.shortfall(total, 0.95).interval(),
    "spearman_rho": lambda post: post.spearman_rho().interval(),
    "kendall_tau": lambda post: post.kendall_tau().interval(),
    "mutual_information": lambda post: post.mutual_information().interval(),
    "mass(10)": lambda post: post.mass(10).mean(),
    "return_period, Kendall": lambda post: post.return_period(2.0, 3.0, "kendall").median(),
    "contour, and": lambda post: post.contour(20, "and").median(),
    "contour, Kendall": lambda post: post.contour(20, "kendall").median(),
    "predictive().rvs(10⁵)": lambda post: post.predictive().rvs(10**5, rng=0),
    "summary": lambda post: post.summary(),
}


def pairs(kind: str) -> np.ndarray:
    margins = MARGINS["discrete" if kind == "discrete" else "continuous"]()
    scores = stats.multivariate_normal(cov=[[1, 0.15], [0.15, 1]]).rvs(ROWS, random_state=0)
    levels = stats.norm.cdf(scores).T
    quantiles = [getattr(margin, "ppf", None) or margin.icdf for margin in margins]
    return np.column_stack([ppf(level) for ppf, level in zip(quantiles, levels, strict=True)])


def seconds(models: dict[str, tuple[str, str]]) -> None:
    """A column of times for each (prior, kind of margins), and the most memory of any question."""
    columns = []
    for name, kind in models.values():
        prior, data = fb.Joint(PRIORS[name](), MARGINS[kind]()), pairs(kind)
        post, spent = timed(lambda prior=prior, data=data: prior.update(data, rng=0), cpu=True)
        times = [timed(lambda a=ask, p=post: a(p), cpu=True)[1] for ask in QUESTIONS.values()]
        tracemalloc.start()
        for question in ("cdf, 100 points", "probability", "shortfall"):
            QUESTIONS[question](post)
        columns.append([spent, *times, tracemalloc.get_traced_memory()[1] / 2**20])
        tracemalloc.stop()
    rows = zip(["update", *QUESTIONS, "peak MiB of arrays"], *columns, strict=True)
    table(
        [f"CPU seconds, n = {ROWS}", *models], ([r[0], *(f"{t:.2f}" for t in r[1:])] for r in rows)
    )


def shortfall() -> None:
    """The errors show how far so many pairs from each draw still are from the integrator."""
    margins = stats.lognorm(1.0), stats.gamma(2.0)
    data = fb.Joint(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]), margins).rvs(300, rng=0)
    post = fb.Joint(fb.PermutationMixture(k=8), margins).update(data, rng=0)
    law, ours = timed(lambda: post.shortfall(total, 0.995))
    exact = [post[i].shortfall(total, 0.995, tolerance=1e-5) for i in range(20)]
    size, found = 200_000, []

    def simulate() -> None:
        for i in range(20):
            sums = post[i].rvs(size, rng=i).sum(axis=1)
            found.append(np.partition(sums, -size // 200)[-size // 200 :].mean())

    theirs = timed(simulate)[1] * len(post) / 20
    errors = [np.sqrt(np.mean(np.square(v - np.array(exact)))) for v in (law.draws[:20], found)]
    table(
        ["99.5% shortfall of 4000 draws", "seconds", "error of a draw / posterior sd"],
        [
            ["frechetbayes", ours, errors[0] / law.std()],
            [f"{size:,} pairs from each draw (timed on 20)", theirs, errors[1] / law.std()],
        ],
    )


def imports() -> None:
    def cost(code: str) -> float:
        return best_time(lambda: subprocess.run([sys.executable, "-c", code], check=True))

    everything = "import frechetbayes as fb; [getattr(fb, name) for name in fb.__all__]"
    lines = [f"import scipy.stats{more}" for more in ("", ", frechetbayes", f"; {everything}")]
    table(["python -c", "seconds"], ([f"`{line}`", cost(line)] for line in lines))


PARTS = {
    "priors": lambda: seconds({name: (name, "continuous") for name in PRIORS}),
    "margins": lambda: seconds({kind: ("smooth", kind) for kind in MARGINS}),
    "shortfall": shortfall,
    "imports": imports,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", fb.AccuracyWarning)
    for part in arguments(__doc__, PARTS).parts:
        PARTS[part]()

"""The time and memory of every question, and the shortfall beside simulation from each draw.

A part named after a prior asks it every question, under each kind of margin and at three sizes.
With DETAIL=1 in the environment it prints every time, and not only the worst. SIZES=usual
runs only the sizes that it lists.
"""

import multiprocessing
import os
import resource
import subprocess
import sys
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
from calibration import MARGINS, PRIORS
from harness import arguments, best_time, table, timed
from scipy import stats

import frechetbayes as fb

#: The rows of data and the draws of each chain. A question about points gets a tenth of the rows.
SIZES = {"small": (100, 100), "usual": (1000, 1000), "large": (10_000, 1000)}
SIZES = {name: SIZES[name] for name in os.environ.get("SIZES", ",".join(SIZES)).split(",")}

#: These priors hold only weak dependence.
CORRELATIONS = {"series": 0.15, "brownian": 0.1, "random-density": 0.25}

#: A fit to more pairs takes minutes under this prior.
MOST_PAIRS = {"brownian": 1000}


def total(x: np.ndarray, y: np.ndarray) -> np.ndarray:
    return x + y


QUESTIONS: dict[str, Callable[[Any, np.ndarray], Any]] = {
    "pdf": lambda post, at: post.copula.pdf(at / 3, 0.5).mean(),
    "logpdf": lambda post, at: post.copula.logpdf(at / 3, 0.5).mean(),
    "cdf": lambda post, at: post.cdf(at, 2.0).mean(),
    "sf": lambda post, at: post.sf(at, 2.0).mean(),
    "conditional_cdf": lambda post, at: post.conditional_cdf(2.0, x=at).mean(),
    "conditional_ppf": lambda post, at: post.conditional_ppf(0.9, x=at).mean(),
    "conditional_mean": lambda post, at: post.conditional_mean(x=at).mean(),
    "conditional_rvs": lambda post, at: post.conditional_rvs(100 * len(at), x=1.0, rng=0),
    "tail_dependence": lambda post, at: post.tail_dependence(0.25 + at / 3).mean(),
    "return_period, and": lambda post, at: post.return_period(at, 2.0, "and").median(),
    "return_period, Kendall": lambda post, _: post.return_period(2.0, 3.0, "kendall").median(),
    "probability": lambda post, _: post.probability(lambda x, y: x + y > 5).interval(),
    "expect": lambda post, _: post.expect(lambda x, y: x * y).interval(),
    "quantile": lambda post, _: post.quantile(total, 0.95).interval(),
    "shortfall": lambda post, _: post.shortfall(total, 0.95).interval(),
    "allocation": lambda post, _: post.allocation(0.95).interval(),
    "given an event": lambda post, _: post.given(lambda x, y: x > 2).quantile(total, 0.9).mean(),
    "given a value": lambda post, _: post.given({"x": 2}).expect(total).interval(),
    "spearman_rho": lambda post, _: post.spearman_rho().interval(),
    "kendall_tau": lambda post, _: post.kendall_tau().interval(),
    "mutual_information": lambda post, _: post.mutual_information().interval(),
    "mass(10)": lambda post, _: post.mass(10).mean(),
    "contour, and": lambda post, _: post.contour(20, "and").median(),
    "contour, or": lambda post, _: post.contour(20, "or").median(),
    "contour, Kendall": lambda post, _: post.contour(20, "kendall").median(),
    "contour, IFORM": lambda post, _: post.contour(20, "iform").median(),
    "predictive().rvs": lambda post, at: post.predictive().rvs(1000 * len(at), rng=0),
    "summary": lambda post, _: post.summary(),
}


def posteriors(name: str, rows: int, draws: int) -> Iterator[Any]:
    """One fit of the copula, under each kind of margin.

    A margin that is not known learns from its own values. Sampling it with the copula would take
    minutes, and would leave the questions the same work.
    """
    rho = CORRELATIONS.get(name, 0.5)
    scores = stats.multivariate_normal(cov=[[1, rho], [rho, 1]]).rvs(rows, random_state=0)
    pairs = stats.norm.cdf(scores)[: MOST_PAIRS.get(name, rows)]
    copula = PRIORS[name]().update(pairs, draws=draws, rng=0)
    x, y = np.exp(scores[:, 0] / 2), 3 + 2 * scores[:, 1]
    for kind, margins in MARGINS.items():
        if kind in ("random", "unknown"):
            alone = fb.Joint(fb.Independence(), margins()).update(x, y, draws=draws, rng=0)
            fit = copula.fit._replace(margins=(alone.batch.x, alone.batch.y))
            model = alone.model._replace(copula=copula.model.copula)
            yield type(copula)(model, alone.sample, fit, len(copula), alone.seed)
        else:
            yield fb.Joint(copula, margins())


def peak() -> float:
    """The most memory that this process has held, in MiB."""
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 2**10


def forked(work: Callable[[], Any]) -> Any:
    """The result of ``work`` in a process of its own, whose peak memory starts afresh."""
    receiver, sender = multiprocessing.Pipe()
    multiprocessing.get_context("fork").Process(target=lambda: sender.send(work())).start()
    sender.close()
    return receiver.recv()


def measured(post: Any, points: int) -> list[float]:
    """Each question's CPU seconds, and then the MiB by which a forked process grew for them."""

    def ask_all() -> list[float]:
        before, at = peak(), np.linspace(1.0, 2.0, points)
        times = [timed(lambda ask=ask: ask(post, at), cpu=True)[1] for ask in QUESTIONS.values()]
        return [*times, peak() - before]

    return forked(ask_all)


def questions(name: str) -> None:
    results = np.array(
        [[measured(p, size[0] // 10) for p in posteriors(name, *size)] for size in SIZES.values()]
    )
    names, rows = list(QUESTIONS), []
    for kind, own in zip(MARGINS, results.swapaxes(0, 1), strict=True):
        times, peaks = own[:, :-1], own[:, -1]
        worst = [f"{np.median(t):.2f}, {t.max():.2f} {names[t.argmax()]}" for t in times]
        rows.append([f"{name}, {kind}", *worst, ", ".join(f"{size:.0f}" for size in peaks)])
    table(["CPU s: median, slowest", *SIZES, "MiB"], rows)
    if os.environ.get("DETAIL"):
        cells = [[" / ".join(f"{t:.2f}" for t in kind) for kind in row] for row in results.T]
        table([name, *MARGINS], ([n, *r] for n, r in zip([*names, "MiB"], cells, strict=True)))


def shortfall() -> None:
    """The errors show how far so many pairs from each draw still are from the integrator."""
    margins = stats.lognorm(1.0), stats.gamma(2.0)
    data = fb.Joint(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]), margins).rvs(300, rng=0)
    post = fb.Joint(fb.PermutationMixture(k=8), margins).update(data, rng=0)
    law, ours = timed(lambda: post.shortfall(total, 0.995), cpu=True)
    exact = [post[i].shortfall(total, 0.995, tolerance=1e-5) for i in range(20)]
    size, results = 200_000, []

    def simulate() -> None:
        for i in range(20):
            sums = post[i].rvs(size, rng=i).sum(axis=1)
            results.append(np.partition(sums, -size // 200)[-size // 200 :].mean())

    theirs = timed(simulate, cpu=True)[1] * len(post) / 20
    errors = [np.sqrt(np.mean(np.square(v - np.array(exact)))) for v in (law.draws[:20], results)]
    table(
        ["99.5% shortfall of 4000 draws", "CPU s", "error of a draw / posterior sd"],
        [
            ["frechetbayes", ours, errors[0] / law.std()],
            [f"{size:,} pairs from each draw (timed on 20)", theirs, errors[1] / law.std()],
        ],
    )


def curves() -> None:
    """Conditional questions at 10⁴ points, with their means and intervals, from 4000 draws."""
    scores = stats.multivariate_normal(cov=[[1, 0.5], [0.5, 1]]).rvs(1000, random_state=0)
    margins, at = (stats.norm(), stats.gamma(2.0)), np.linspace(-2.5, 2.5, 10_000)
    x, y = scores[:, 0], margins[1].ppf(stats.norm.cdf(scores[:, 1]))
    asked: dict[str, Callable[[Any], Any]] = {
        "conditional_mean": lambda post: post.conditional_mean(x=at),
        "conditional_ppf": lambda post: post.conditional_ppf(0.9, x=at),
        "conditional_cdf": lambda post: post.conditional_cdf(2.0, x=at),
    }

    def cost(post: Any, ask: Callable[[Any], Any]) -> list[float]:
        before, (law, made) = peak(), timed(lambda: ask(post), cpu=True)
        mean, interval = (timed(read, cpu=True)[1] for read in (law.mean, law.interval))
        return [made + mean, made + mean + interval, peak() - before]

    posts = {"known": fb.fit(x, y, margins=margins, rng=0), "unknown": fb.fit(x, y, rng=0)}
    table(
        ["question", "margins", "CPU s: mean", "and interval", "MiB (the answer has 305)"],
        (
            [name, kind, *forked(partial(cost, post, ask))]
            for name, ask in asked.items()
            for kind, post in posts.items()
        ),
    )


def imports() -> None:
    def cost(code: str) -> float:
        return best_time(lambda: subprocess.run([sys.executable, "-c", code], check=True))

    everything = "import frechetbayes as fb; [getattr(fb, name) for name in fb.__all__]"
    lines = [f"import scipy.stats{more}" for more in ("", ", frechetbayes", f"; {everything}")]
    table(["python -c", "seconds"], ([f"`{line}`", cost(line)] for line in lines))


PARTS = {
    **{name: partial(questions, name) for name in PRIORS},
    "shortfall": shortfall,
    "curves": curves,
    "imports": imports,
}

if __name__ == "__main__":
    warnings.simplefilter("ignore", fb.AccuracyWarning)
    warnings.simplefilter("ignore", fb.ModelWarning)
    for part in arguments(__doc__, PARTS).parts:
        PARTS[part]()

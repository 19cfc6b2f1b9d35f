"""Margins as users have them: coverage far in a tail, censoring, gaps, and the time of a fit.

REPLICATES in the environment sets the number of samples in a row, 200 by default.
"""

import os
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyvinecopulib as pv
from harness import arguments, best_time, table, timed
from scipy import special, stats

import frechetbayes as fb

REPLICATES = int(os.environ.get("REPLICATES", 200))
GUMBEL = pv.Bicop(family=pv.BicopFamily.gumbel, parameters=np.array([[1.6]]))
QUICK = {"draws": 100, "serial": False}
TAIL_FIGURES = ["99.5% VaR", "99.5% shortfall", "layer", "1 − 0.1/n quantile"]

#: The shortfall and the layer are sums over these shares of the tail, with these weights.
SHARES = np.exp(-(np.arange(80) + 0.5) / 5)
WEIGHTS = SHARES / SHARES.sum()

Rows = Iterator[list[object]]


def levels(n: int, rng: np.random.Generator) -> np.ndarray:
    uniforms = rng.random((n, 2))
    return np.array([uniforms[:, 0], GUMBEL.hinv1(uniforms)])


def tail_figures(isf: Callable[[np.ndarray], np.ndarray], n: int, top: float) -> np.ndarray:
    """`TAIL_FIGURES` for each row of ``isf``. The layer runs from ``top`` to twice that."""
    values = isf(np.concatenate([[0.005, 0.1 / n], 0.005 * SHARES, 30 / n * SHARES])[None])
    shortfall, layer = np.hsplit(values[:, 2:], 2)
    layer = 30 / n * np.clip(layer - top, 0, top) @ WEIGHTS
    return np.column_stack([values[:, 0], shortfall @ WEIGHTS, layer, values[:, 1]])


def peaks_bootstrap(x: np.ndarray, rng: np.random.Generator) -> Callable[..., np.ndarray]:
    """200 resamples' Pareto tails over the top 4√n values, by probability-weighted moments."""
    count = min(round(4 * len(x) ** 0.5), len(x) * 2 // 5)
    top = np.sort(rng.choice(x, (200, len(x))))[:, -count - 1 :]
    excess = top[:, 1:] - top[:, :1]
    first = excess.mean(axis=1, keepdims=True)
    second = (excess * (1 - (np.arange(count) + 0.65) / count)).mean(axis=1, keepdims=True)
    shape, scale = 2 - first / (first - 2 * second), 2 * first * second / (first - 2 * second)
    return lambda q: top[:, :1] + stats.genpareto.isf(q * len(x) / count, shape, 0, scale)


def judged(draws: np.ndarray, truth: np.ndarray) -> np.ndarray:
    """Whether each 95% interval holds the truth, and its width over the truth."""
    low, high = np.quantile(draws, [0.025, 0.975], axis=0)
    return np.array([(low <= truth) & (truth <= high), (high - low) / np.maximum(truth, 1e-300)])


def cells(results: list[np.ndarray]) -> list[str]:
    covered, widths = np.moveaxis(results, 1, 0)
    return [
        f"{c:.1%} ({w:.2g})" for c, w in zip(covered.mean(0), np.median(widths, 0), strict=True)
    ]


def tails() -> None:
    laws = {
        "normal": stats.norm(),
        "gamma 2": stats.gamma(2),
        "log-logistic, tail index 3": stats.fisk(3),
        "Burr, tail index 2": stats.burr12(1.25, 1.6),
        "skewed Student, tail index 2.5": stats.nct(2.5, -0.3),
    }

    def rows() -> Rows:
        for name, law in laws.items():
            for n in 100, 1000:
                ours, theirs, rng = [], [], np.random.default_rng(n)
                for _ in range(REPLICATES):
                    x, y = law.ppf(levels(n, rng))
                    drawn = fb.fit(x, y, rng=rng, **QUICK).batch.x
                    figures = partial(tail_figures, n=n, top=x.max())
                    truth = figures(law.isf)[0]
                    ours.append(judged(figures(lambda q, d=drawn: d.ppf(1 - q)), truth))
                    theirs.append(judged(figures(peaks_bootstrap(x, rng)), truth))
                yield [name, n, "fit", *cells(ours)]
                yield ["", "", "bootstrap", *cells(theirs)]

    table(["coverage (median width / truth)", "n", "", *TAIL_FIGURES], rows())


def censored(law: Any, n: int, rng: np.random.Generator) -> tuple[fb.Interval, np.ndarray]:
    """Pairs of which the top 5% of x are only known to exceed a limit."""
    (x, y), limit = law.ppf(levels(n, rng)), law.isf(0.05)
    return fb.Interval(np.minimum(x, limit), np.where(x > limit, np.inf, x)), y


FAMILIES = {
    "Lomax 2.5": (stats.lomax(2.5, scale=1e4), fb.Parametric(stats.lomax, loc=0)),
    "Weibull 1.5": (stats.weibull_min(1.5, scale=3), fb.Parametric(stats.weibull_min, loc=0)),
}


def parametric() -> None:
    def rows() -> Rows:
        for name, (law, margin) in FAMILIES.items():
            for n in 100, 1000:
                results, rng = [], np.random.default_rng(n)
                for _ in range(REPLICATES):
                    x, y = censored(law, n, rng)
                    drawn = fb.fit(x, y, margins=(margin, margin), rng=rng, **QUICK).batch.x
                    figures = partial(tail_figures, n=n, top=law.isf(1 / n))
                    found = figures(lambda q, d=drawn: d.ppf(1 - q))
                    results.append(judged(found, figures(law.isf)[0]))
                yield [name, n, *cells(results)]

    table(["coverage (median width / truth)", "n", *TAIL_FIGURES], rows())


def move3(x: np.ndarray, y: np.ndarray, rest: np.ndarray) -> float:
    """The mean that MOVE.3 maintains, which is the regression estimator of Matalas and Jacobs."""
    return y.mean() + stats.linregress(x, y).slope * (np.append(x, rest).mean() - x.mean())


def prediction_powered(x: np.ndarray, y: np.ndarray, rest: np.ndarray) -> float:
    """With a cubic for its predictor, each row's being fitted to the other folds."""
    from ppi_py import ppi_mean_pointestimate

    folds, own, others = np.arange(len(x)) % 10, np.empty(len(x)), np.zeros(len(rest))
    for fold in range(10):
        curve = np.polynomial.Polynomial.fit(x[folds != fold], y[folds != fold], 3)
        own[folds == fold], others = curve(x[folds == fold]), others + curve(rest) / 10
    return float(ppi_mean_pointestimate(y, own, others)[0])


def gaps() -> None:
    curves = {
        "Gaussian 0.8": (lambda x, e: 0.8 * x + 0.6 * e, 0.0),
        "exponential": (lambda x, e: np.exp(0.9 * x + 0.3 * e), np.exp(0.45)),
        "saturating": (lambda x, e: np.tanh(2 * x) + 0.2 * e, 0.0),
    }

    def rows() -> Rows:
        for name, (curve, truth) in curves.items():
            errors, covered, rng = [], [], np.random.default_rng(0)
            for _ in range(REPLICATES):
                x, noise = rng.normal(size=(2, 900))
                y = np.where(np.arange(900) < 50, curve(x, noise), np.nan)
                law = fb.fit(x, y, nan_policy="keep", rng=rng, **QUICK).expect(lambda x, y: y)
                peers = (peer(x[:50], y[:50], x[50:]) for peer in (move3, prediction_powered))
                errors.append(np.array([law.median(), *peers, y[:50].mean()]) - truth)
                covered.append(0.025 < law.cdf(truth) < 0.975)
            yield [name, *np.sqrt(np.square(errors).mean(axis=0)), f"{np.mean(covered):.1%}"]

    peers = ["regression, MOVE.3", "prediction-powered", "the 50 values alone"]
    table(["root mean square error of E[Y]", "fit", *peers, "coverage of fit"], rows())


def speed() -> None:
    law, margin = FAMILIES["Lomax 2.5"]
    kernel = pv.FitControlsBicop(family_set=[pv.BicopFamily.tll])

    def refit(pairs: np.ndarray, rng: np.random.Generator) -> None:
        pairs = rng.choice(pairs, len(pairs))
        places = [stats.lomax.cdf(v, *stats.lomax.fit(v, floc=0)) for v in pairs.T]
        pv.Bicop.from_data(np.column_stack(places), kernel)

    def rows() -> Rows:
        for n in 200, 1500, 10_000:
            rng = np.random.default_rng(0)
            (x, y), (limited, z) = law.ppf(levels(n, rng)), censored(law, n, rng)
            process = fb.DirichletProcess(None, law), fb.PolyaTree(law)
            some = np.where(special.ndtri(law.cdf(x)) + rng.normal(size=n) > 0, y, np.nan)
            fits = [
                partial(fb.fit, x, y, margins=(law, law)),
                partial(fb.fit, x, y),
                partial(fb.fit, x, y, margins=(margin, margin)),
                partial(fb.fit, limited, z, margins=(margin, margin)),
                partial(fb.fit, limited, z),
                partial(fb.fit, x, some, nan_policy="keep"),
                partial(fb.fit, x, y, margins=process),
            ]
            times = [best_time(partial(fit, rng=0), 2, cpu=True) for fit in fits]
            refits = [timed(partial(refit, np.c_[x, y], rng), cpu=True)[1] for _ in range(10)]
            yield [n, *times, 200 * float(np.mean(refits))]

    kinds = ["known", "unknown", "Parametric", "Parametric, censored", "unknown, censored"]
    table(["CPU s, n", *kinds, "unknown, half missing", "Dirichlet, Pólya", "bootstrap"], rows())


if __name__ == "__main__":
    warnings.simplefilter("ignore", fb.ModelWarning)
    parts = {"tails": tails, "parametric": parametric, "gaps": gaps, "speed": speed}
    for part in arguments(__doc__, parts).parts:
        parts[part]()

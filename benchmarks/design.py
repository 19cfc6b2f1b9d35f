"""Coverage and width of `fit`'s intervals on time series, clusters and weighted rows.

The peer resamples blocks, clusters or rows 200 times. REPLICATES in the environment sets the
number of samples in a row, 200 by default, and ROWS picks rows by a regular expression.
"""

import os
import re
import warnings
from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

import numpy as np
import pyvinecopulib as pv
from harness import arguments, best_time, table, timed
from scipy import signal, special, stats

import frechetbayes as fb

REPLICATES = int(os.environ.get("REPLICATES", 200))

#: A sample's pairs, the options that describe them, and a function that resamples its rows.
Sample = tuple[np.ndarray, dict[str, Any], Callable[[], np.ndarray]]
Rng = np.random.Generator


def normals(n: int, rng: Rng) -> np.ndarray:
    x, noise = rng.normal(size=(2, n))
    return np.array([x, 0.6 * x + 0.8 * noise])


def in_blocks(pairs: np.ndarray, length: int, rng: Rng) -> Sample:
    n = pairs.shape[1]
    return (
        pairs,
        {},
        lambda: (rng.integers(n, size=(n // length, 1)) + np.arange(length)).ravel() % n,
    )


def autoregression(n: int, rng: Rng, phi: float) -> Sample:
    pairs = signal.lfilter([np.sqrt(1 - phi**2)], [1, -phi], normals(n + 200, rng))[:, 200:]
    return in_blocks(pairs, round((6 * n) ** (1 / 3) * (phi / (1 - phi**2)) ** (2 / 3)), rng)


def garch(n: int, rng: Rng) -> Sample:
    pairs, variance = normals(n + 200, rng), np.ones(2)
    for row in pairs.T:
        row *= np.sqrt(variance)
        variance = 0.05 + 0.12 * row**2 + 0.83 * variance
    return in_blocks(pairs[:, 200:], 50, rng)


def clustered(n: int, rng: Rng, count: int) -> Sample:
    cluster = rng.choice(count, n, p=rng.dirichlet(np.full(count, 4.0)))
    pairs = 0.3**0.5 * normals(count, rng)[:, cluster] + 0.7**0.5 * normals(n, rng)
    members = [np.flatnonzero(cluster == label) for label in range(count)]

    def resample() -> np.ndarray:
        return np.concatenate([members[label] for label in rng.integers(count, size=count)])

    return pairs, {"clusters": cluster}, resample


def weighted(n: int, rng: Rng) -> Sample:
    pairs = normals(4 * n, rng)
    chance = 0.1 + 0.9 * special.expit(pairs.sum(axis=0) + pairs.prod(axis=0) - 0.5)
    kept = np.flatnonzero(rng.random(4 * n) < chance)[:n]
    return pairs[:, kept], {"weights": 1 / chance[kept]}, lambda: rng.integers(n, size=n)


CASES: dict[str, tuple[Callable[[int, Rng], Sample], int]] = {
    "AR(1) at 0.5": (partial(autoregression, phi=0.5), 1000),
    "AR(1) at 0.9": (partial(autoregression, phi=0.9), 3000),
    "GARCH(1, 1)": (garch, 3000),
    "20 clusters": (partial(clustered, count=20), 1000),
    "200 clusters": (partial(clustered, count=200), 2000),
    "weights": (weighted, 1000),
}


def figures(pairs: np.ndarray, weights: np.ndarray | None = None) -> np.ndarray:
    """Spearman's rho, the cdf at (0.5, 0), and P(X + Y > 2), of weighted rows."""
    (x, y), order = pairs, pairs.argsort()
    weights = np.full(len(x), 1 / len(x)) if weights is None else weights / weights.sum()
    ranks = np.empty_like(pairs)
    np.put_along_axis(ranks, order, weights[order].cumsum(axis=1) - weights[order] / 2, axis=1)
    return np.array([12 * ranks.prod(axis=0) - 3, (x <= 0.5) & (y <= 0), x + y > 2]) @ weights


def intervals(posterior: Any) -> np.ndarray:
    laws = (
        posterior.spearman_rho(),
        posterior.cdf(0.5, 0),
        posterior.probability(lambda x, y: x + y > 2),
    )
    return np.transpose([law.interval(0.95) for law in laws])


def coverage() -> None:
    def rows() -> Iterator[list[object]]:
        for name, (make, n) in CASES.items():
            if not re.search(os.environ.get("ROWS", ""), name):
                continue
            rng, results = np.random.default_rng(0), []
            truth = figures(garch(10**6, rng)[0] if make is garch else normals(4 * 10**6, rng))
            for replicate in range(REPLICATES):
                pairs, options, resample = make(n, rng)
                low, high = intervals(fb.fit(*pairs, draws=100, rng=rng, **options))
                widths, weights = np.full(3, np.nan), options.get("weights", np.ones(n))
                if replicate % 5 == 0:
                    again = [
                        figures(pairs[:, r], weights[r]) for r in (resample() for _ in range(200))
                    ]
                    widths = np.diff(np.quantile(again, [0.025, 0.975], axis=0), axis=0)[0]
                results.append([(low <= truth) & (truth <= high), (high - low) / widths])
            covered, ratios = np.moveaxis(results, 1, 0)
            both = zip(covered.mean(axis=0), np.nanmedian(ratios, axis=0), strict=True)
            yield [name, n, *(f"{share:.1%} ({ratio:.2f})" for share, ratio in both)]

    table(["coverage (width / bootstrap's)", "n", "Spearman's ρ", "cdf", "P(X + Y > 2)"], rows())


def speed() -> None:
    kernel = pv.FitControlsBicop(family_set=[pv.BicopFamily.tll])

    def refit(pairs: np.ndarray, rows: np.ndarray) -> None:
        pv.Bicop.from_data(stats.rankdata(pairs.T[rows], axis=0) / (len(rows) + 1), kernel)

    def rows() -> Iterator[list[object]]:
        for name, (make, n) in CASES.items():
            pairs, options, resample = make(n, np.random.default_rng(0))
            ours = best_time(partial(fb.fit, *pairs, rng=0, **options), 2, cpu=True)
            refits = [timed(partial(refit, pairs, resample()), cpu=True)[1] for _ in range(10)]
            yield [
                name,
                n,
                ours,
                200 * float(np.mean(refits)),
                f"{200 * np.mean(refits) / ours:.1f}×",
            ]

    table(["CPU s", "n", "fit", "200 kernel refits", "speed-up"], rows())


if __name__ == "__main__":
    warnings.simplefilter("ignore", fb.ModelWarning)
    parts = {"coverage": coverage, "speed": speed}
    for part in arguments(__doc__, parts).parts:
        parts[part]()

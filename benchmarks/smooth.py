"""The smooth prior beside pyvinecopulib's transformation local likelihood estimator, tll.

The variable REPLICATES multiplies the number of simulated samples or of splits, and ROWS picks rows
by a regular expression on their names.
"""

import os
import re
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pyvinecopulib as pv
from harness import arguments, data_sets, table, timed
from scipy import special, stats
from smooth_truths import DESIGN, FRESH, divergence, family

import frechetbayes as fb

METHODS = ("constant", "linear", "quadratic")
Rows = Iterator[tuple[object, ...]]


def replicates(usual: int) -> range:
    return range(max(1, round(usual * float(os.environ.get("REPLICATES", 1)))))


def wanted(name: str) -> bool:
    return bool(re.search(os.environ.get("ROWS", ""), name))


def tll(uv: np.ndarray, method: str) -> pv.Bicop:
    controls = pv.FitControlsBicop(family_set=[pv.families.tll], nonparametric_method=method)
    return pv.Bicop.from_data(np.asfortranarray(uv), controls=controls)


def densities(uv: np.ndarray) -> list:
    """The predictive density, then those of the three kernel fits."""
    ours = fb.Smooth().update(uv, draws=400, rng=0).predictive()
    return [ours.pdf, *(tll(uv, method).pdf for method in METHODS)]


def accuracy() -> Rows:
    sizes = {200: 4, 2000: 1, 20_000: 1}
    for group, truths in ("design", DESIGN), ("fresh", FRESH):
        ratios = []
        for name, truth in truths.items():
            if not wanted(f"{group} {name}"):
                continue
            score, row = divergence(truth), []
            for n, usual in sizes.items():
                samples = (
                    truth.sample(n, np.random.default_rng([n, r, *name.encode()]))
                    for r in replicates(usual)
                )
                ours, *peers = np.mean([list(map(score, densities(uv))) for uv in samples], axis=0)
                ratios.append(min(peers) / ours)
                row.append(f"{ours:.2g} ({ratios[-1]:.1f}×)")
            yield name, *row
        if ratios:
            means = stats.gmean(np.reshape(ratios, (-1, len(sizes))))
            yield f"**{group}: {stats.gmean(ratios):.1f}×**", *(f"{mean:.1f}×" for mean in means)


def cross_validated(xy: np.ndarray, rng: np.random.Generator) -> np.ndarray:
    """The mean held-out log density of each of `densities`, over five random folds."""
    n = len(xy)
    # The peer cannot take ties, so both get ranks whose ties are broken at random.
    ranks = [np.lexsort((rng.random(n), column)).argsort() + 1 for column in xy.T]
    uv, fold = np.column_stack(ranks) / (n + 1), rng.permutation(n) % 5
    scores = [
        [np.log(pdf(uv[fold == i])).sum() for pdf in densities(uv[fold != i])] for i in range(5)
    ]
    return np.sum(scores, axis=0) / n


def held_out(folder: Path | None) -> Rows:
    for name, xy in data_sets(folder).items():
        if wanted(name):
            splits = [cross_validated(xy, np.random.default_rng(1 + r)) for r in replicates(1)]
            ours, *peers = np.mean(splits, axis=0)
            yield name, f"{ours:.4f}", f"{max(peers):.4f}", f"{ours - max(peers):+.4f}"


def convergence(folder: Path | None) -> Rows:
    for name, xy in data_sets(folder).items():
        if wanted(name):
            posterior, seconds = timed(lambda xy=xy: fb.fit(xy, rng=0), cpu=True)
            found = posterior.diagnostics
            yield name, len(xy), f"{found.rhat:.3f}", round(found.ess), seconds


def coverage() -> Rows:
    """Spearman's rho, the cdf at (0.5, -0.3) and P(X + Y > 1), under standard normal margins."""
    cases = [
        ("Gaussians ±0.7", 100, True, 200),
        ("Frank 6", 100, True, 200),
        ("Gaussian 0.9", 100, False, 200),
        ("Gaussian 0.9", 20_000, False, 100),
        ("Gaussian 0.9", 1000, True, 200),
        ("Clayton 2", 2000, False, 150),
        ("two clusters", 20_000, True, 40),
    ]
    step = 0.01
    z = np.arange(-6 + step / 2, 6, step)
    u, width = special.ndtr(z), stats.norm.pdf(z) * step
    points = np.column_stack([np.repeat(u, len(u)), np.tile(u, len(u))])
    for name, n, known, usual in cases:
        label = f"{name}, n = {n}, margins {'known' if known else 'unknown'}"
        if not wanted(label):
            continue
        mass = DESIGN[name].pdf(points).reshape(len(z), -1) * np.outer(width, width)
        above = np.clip((np.add.outer(z, z) - 1) / step + 0.5, 0, 1)
        true = (
            12 * (u - 0.5) @ mass @ (u - 0.5),
            (z < 0.5) @ mass @ (z < -0.3),
            (mass * above).sum(),
        )
        true = np.array(true)
        margins = (stats.norm(), stats.norm()) if known else (None, None)
        covered, errors = [], []
        for r in replicates(usual):
            xy = special.ndtri(
                DESIGN[name].sample(n, np.random.default_rng([n, r, *label.encode()]))
            )
            posterior = fb.fit(xy, margins=margins, draws=200, rng=r)
            laws = (
                posterior.spearman_rho(),
                posterior.cdf(0.5, -0.3),
                posterior.probability(lambda x, y: x + y > 1),
            )
            low, high = np.transpose([law.interval(0.95) for law in laws])
            covered.append((low <= true) & (true <= high))
            errors.append(([law.mean() for law in laws] - true) / [law.std() for law in laws])
        cells = zip(np.mean(covered, axis=0), np.mean(np.square(errors), axis=0), strict=True)
        yield label, len(covered), *(f"{share:.0%} ({square**0.5:.2f})" for share, square in cells)


def speed() -> Rows:
    rng = np.random.default_rng(0)
    middles = (np.arange(30) + 0.5) / 30
    grid = np.column_stack([np.repeat(middles, 30), np.tile(middles, 30)])

    def ours(xy: np.ndarray) -> object:
        return fb.fit(xy, rng=0).spearman_rho().interval(0.95)

    def single(xy: np.ndarray) -> pv.Bicop:
        return tll(pv.to_pseudo_obs(xy), "constant")

    def bootstrap(xy: np.ndarray) -> np.ndarray:
        refits = (single(rng.choice(xy, len(xy))) for _ in range(200))
        rho = [12 * np.mean(fit.pdf(grid) * (grid - 0.5).prod(axis=1)) for fit in refits]
        return np.quantile(rho, [0.025, 0.975])

    fb.fit(rng.random((100, 2)), rng=0)  # the imports are not timed
    for name, truth in ("Gaussian 0.6", family("gaussian", 0.6)), ("Gumbel 2", DESIGN["Gumbel 2"]):
        for n, peer in (2000, bootstrap), (10**6, single):
            if wanted(label := f"{name}, n = {n}"):
                samples = [special.ndtri(truth.sample(n, rng)) for _ in replicates(7)]
                walls = [timed(partial(ours, xy))[1] for xy in samples]
                wall, theirs = np.median(walls), timed(partial(peer, samples[0]), cpu=True)[1]
                yield label, wall, max(walls), theirs, f"{theirs / wall:.1f}×"


if __name__ == "__main__":
    options = arguments(__doc__, ["accuracy", "held-out", "convergence", "coverage", "speed"])
    tables = {
        "accuracy": (["KL (times lower than tll)", "n = 200", "2000", "20,000"], accuracy()),
        "held-out": (["data", "Smooth", "best tll", "gain"], held_out(options.data)),
        "convergence": (["data", "n", "R-hat", "ESS", "CPU seconds"], convergence(options.data)),
        "coverage": (["case", "samples", "Spearman's ρ", "cdf", "P(X + Y > 1)"], coverage()),
        "speed": (["case", "fit, median s", "slowest", "tll, s", "speed-up"], speed()),
    }
    for part in options.parts:
        table(*tables[part])

"""`Table` beside raking: squared error, coverage and time.

Real tables are read from the folder "tables" within ``--data``.
"""

import numpy as np
from harness import arguments, table, timed
from scipy import stats

import frechetbayes as fb

SAMPLE = 200


def raked(counts, rows, columns):
    """Iterative proportional fitting, with ½ added to each cell."""
    mass = counts + 0.5
    for _ in range(300):
        mass *= (rows / mass.sum(axis=1))[:, None]
        mass *= columns / mass.sum(axis=0)
    return mass


def read(path):
    return np.genfromtxt(path, delimiter=",", skip_header=1)[:, 1:]


def real_tables(folder):
    paths = sorted((folder / "tables").glob("*.csv")) if folder else []
    return {p.stem: read(p) for p in paths if not p.stem.endswith(("_sample", "_margins"))}


def scores(truth, ordered, replicates, rng):
    """Raking's squared error over ours, and the coverage of the cells that are not empty."""
    truth = truth / truth.sum()
    rows, columns = truth.sum(axis=1), truth.sum(axis=0)
    prior, errors, covered = fb.Table(rows, columns, ordered=ordered), np.zeros(2), []
    for counts in rng.multinomial(SAMPLE, truth.ravel(), replicates).reshape(-1, *truth.shape):
        mass = prior.update_counts(counts, draws=400, rng=rng).mass()
        errors += [((m - truth) ** 2).sum() for m in (raked(counts, rows, columns), mass.mean())]
        low, high = mass.interval(0.95)
        covered.append(((low <= truth) & (truth <= high))[truth > 0].mean())
    return errors[0] / errors[1], np.mean(covered)


def error_table(truths, ordered, replicates):
    ratios = []

    def rows():
        for name, truth in truths.items():
            ratio, coverage = scores(truth, ordered, replicates, np.random.default_rng(1))
            ratios.append(ratio)
            yield name, "{} × {}".format(*truth.shape), f"{ratio:.2f}×", f"{coverage:.0%}"
        yield "geometric mean", "", f"{stats.gmean(ratios):.2f}×", ""

    if truths:
        table([f"ordered={ordered}", "shape", "raking's error over ours", "coverage"], rows())


def ordered(folder):
    error_table({k: t for k, t in real_tables(folder).items() if min(t.shape) > 2}, True, 80)


def unordered(folder):
    error_table({k: t for k, t in real_tables(folder).items() if min(t.shape) > 2}, False, 20)


def small(folder):
    error_table({k: t for k, t in real_tables(folder).items() if min(t.shape) == 2}, False, 100)


def california(folder):
    def row(path):
        truth = read(path)
        sample = read(path.with_name(path.name.replace("population", "sample")))
        rows, columns = truth.sum(axis=1), truth.sum(axis=0)
        posterior = fb.Table(rows, columns, ordered=min(truth.shape) > 2).update_counts(
            sample, rng=0
        )
        counts = posterior.counts()
        low, high = counts.interval(0.95)
        errors = [((m - truth) ** 2).sum() for m in (raked(sample, rows, columns), counts.mean())]
        covered = f"{((low <= truth) & (truth <= high)).sum()} of {truth.size}"
        return path.stem, covered, f"{errors[0] / errors[1]:.2f}×"

    paths = sorted((folder / "tables").glob("*_population.csv")) if folder else []
    table(["the survey's own sample", "cells covered", "raking's error over ours"], map(row, paths))


def speed(_):
    def row(k, size, ordered):
        rng, scores = np.random.default_rng(0), np.linspace(-1.5, 1.5, k)
        truth = np.exp(-0.5 * np.subtract.outer(scores, scores) ** 2 + rng.normal(0, 0.2, (k, k)))
        truth /= truth.sum()
        prior = fb.Table(truth.sum(axis=1), truth.sum(axis=0), ordered=ordered)
        counts = rng.multinomial(size, truth.ravel()).reshape(k, k)
        posterior, seconds = timed(lambda: prior.update_counts(counts, rng=0))
        return f"{k} × {k}", f"{size:,}", ordered, seconds, round(posterior.diagnostics.ess)

    row(2, 10, False)
    cases = (
        (5, 200, True),
        (5, 200, False),
        (10, 10**6, True),
        (30, 5000, True),
        (100, 10**5, False),
    )
    table(["table", "n", "ordered", "seconds", "least ESS"], (row(*case) for case in cases))


if __name__ == "__main__":
    parts = {part.__name__: part for part in (ordered, unordered, small, california, speed)}
    options = arguments(__doc__, parts)
    for name in options.parts:
        parts[name](options.data)

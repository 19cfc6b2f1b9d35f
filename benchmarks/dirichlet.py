"""The conjugate update of a Dirichlet process, and the time of its exact laws."""

import numpy as np
from harness import arguments, best_time, table
from scipy import stats

import frechetbayes as fb

BASE = stats.norm()
POINTS = np.linspace(-4, 4, 1000)


def update() -> None:
    """An update and 1000 exact intervals of the cdf, beside a sort of the same data."""

    def row(n: int, concentration: float | None) -> tuple[object, ...]:
        y = np.random.default_rng(0).normal(0.3, 1.2, n)
        prior = fb.DirichletProcess(concentration, BASE)
        ours = best_time(lambda: prior.update(y).cdf(POINTS).interval(), 15)
        sort = best_time(lambda: np.sort(y), 15)
        return f"{n:,}", concentration or "learned", 1e3 * ours, 1e3 * sort, ours / sort

    rows = (row(n, c) for n in (10**6, 4 * 10**6) for c in (2.0, None))
    table(["n", "concentration", "update and intervals (ms)", "np.sort (ms)", "ratio"], rows)


def laws() -> None:
    """The mean and a 95% interval of each exact law, from the question on."""
    product = {
        "probability(y <= x)": lambda post: post.probability(lambda x, y: y <= x),
        "expect(max(x + y, 0))": lambda post: post.expect(lambda x, y: np.maximum(x + y, 0)),
        "cdf at 1000 points": lambda post: post.cdf(POINTS, POINTS[::-1]),
    }
    alone = {
        "expect(cos) of the margin": lambda margin: margin.expect(np.cos),
        "ppf of the margin at 9 levels": lambda margin: margin.ppf(np.arange(1, 10) / 10),
    }

    def seconds(name: str, n: int, concentration: float | None) -> float:
        y = np.random.default_rng(0).normal(0.3, 1.2, n)
        margin = fb.DirichletProcess(concentration, BASE)
        joint = fb.Joint(fb.Independence(), (stats.norm(), margin))
        post = margin.update(y) if name in alone else joint.update(y=y, rng=0)

        def work() -> object:
            law = (product | alone)[name](post)
            return law.mean(), law.interval()

        return best_time(work, 2)

    cases = [(n, c) for c in (2.0, None) for n in (20, 1000, 10**6)]
    header = [
        "question (s)",
        *(f"n = {n:,}, c {'learned' if c is None else 'fixed'}" for n, c in cases),
    ]
    table(header, ([name, *(seconds(name, *case) for case in cases)] for name in product | alone))


if __name__ == "__main__":
    parts = {"update": update, "laws": laws}
    for part in arguments(__doc__, parts).parts:
        parts[part]()

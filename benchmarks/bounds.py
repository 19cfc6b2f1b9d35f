"""Fréchet bounds beside the rearrangement-algorithm package, and contours beside virocon."""

from functools import partial

import numpy as np
from harness import arguments, best_time, table, timed
from scipy import stats

import frechetbayes as fb

#: The worst 99% value at risk of so many risks with survival function (1 + x)⁻².
WORST = {2: 26.284, 3: 45.990, 8: 141.666, 56: 1053.95, 648: 12_302.0}

#: The peer's time grows as the square of the number of risks.
PEER_LIMIT = 56


def total(*x: np.ndarray) -> np.ndarray:
    return sum(x)


def rearrangement() -> None:
    """Both bounds on a value at risk. The peer gets the fewest rows, a power of 2, at which the
    middle of its range for the worst case is within 0.1%, and is timed only on that last run."""
    from rearrangement_algorithm import bounds_VaR

    law, rows = stats.lomax(2), []
    for count, exact in WORST.items():
        (_, ours), seconds = timed(
            partial(fb.FrechetClass([law] * count).quantile, total, 0.99), cpu=True
        )
        row = [count, f"{ours / exact - 1:.3%}", seconds, "", "", "", ""]
        for steps in 2 ** np.arange(6, 17) if count <= PEER_LIMIT else ():
            peer = partial(bounds_VaR, 0.99, [law.ppf] * count, int(steps))
            ((low, _), (high, _)), worst = timed(partial(peer, method="upper"), cpu=True)
            if abs(error := (low + high) / 2 / exact - 1) < 1e-3:
                both = worst + timed(partial(peer, method="lower"), cpu=True)[1]
                row[3:] = steps, f"{error:.3%}", both, both / seconds
                break
        rows.append(row)
    table(["risks", "error", "CPU s", "peer's rows", "its error", "its CPU s", "ratio"], rows)


def kernel() -> None:
    """The rearrangement alone, of one matrix, until the least row sum stops rising."""
    from rearrangement_algorithm import basic_rearrange

    from frechetbayes._core import rearrangement as core

    rng, rows = np.random.default_rng(0), []
    for count, steps in (3, 2**16), (8, 2**14), (56, 2**13), (648, 2**10):
        column = stats.lomax(2).isf(0.01 * (np.arange(steps, 0, -1) - 0.5) / steps)
        columns = np.tile(column, (count, 1))
        own = partial(core.rearranged, columns, 5e-5)
        shuffled = np.ascontiguousarray(rng.permuted(columns, axis=1).T)
        peer = partial(basic_rearrange, shuffled, np.min, tol=5e-5, tol_type="relative")
        least = [f"{sums.min():.6g}" for sums in (own(), peer().sum(axis=1))]
        ours, theirs = (best_time(work, 3, cpu=True) for work in (own, peer))
        rows.append([count, steps, least[0], ours, least[1], theirs, theirs / ours])
    table(["risks", "rows", "least sum", "CPU s", "peer's", "its CPU s", "ratio"], rows)


def contours() -> None:
    """A Weibull wave height and a lognormal period under a Gaussian copula. In virocon the mean of
    the log period is a function of the height, which is the same model."""
    import pyvinecopulib as pv
    import virocon

    rho, height, period = 0.6, stats.weibull_min(1.5, scale=2.8), stats.lognorm(0.2, scale=7)

    def mean(x: np.ndarray, a: float = 0) -> np.ndarray:
        return np.log(7) + 0.2 * rho * stats.norm.isf(height.sf(x).clip(1e-300, 1 - 1e-16))

    first = {"distribution": virocon.WeibullDistribution(alpha=2.8, beta=1.5, gamma=0)}
    second = {
        "distribution": virocon.LogNormalDistribution(f_sigma=0.2 * np.sqrt(1 - rho**2)),
        "conditional_on": 0,
        "parameters": {"mu": virocon.DependenceFunction(mean)},
    }
    model, alpha = virocon.GlobalHierarchicalModel([first, second]), 1 / (25 * 2922)
    copula = pv.Bicop(family=pv.BicopFamily.gaussian, parameters=np.array([[rho]]))
    joint, rows = fb.Joint(copula, (height, period)), []
    grid = {"limits": [(0, 20), (0, 25)], "deltas": 0.02}
    for kind, peer in (
        ("iform", partial(virocon.IFORMContour, model, alpha, 180)),
        ("highest-density", partial(virocon.HighestDensityContour, model, alpha, **grid)),
    ):
        ours, seconds = timed(partial(joint.contour, 25, kind, rate=2922, points=180), cpu=True)
        contour, theirs = timed(peer, cpu=True)
        gaps = np.linalg.norm(ours[:, None] - contour.coordinates, axis=-1).min(axis=1)
        rows.append(
            [
                kind,
                f"{ours[:, 0].max():.3f}",
                f"{contour.coordinates[:, 0].max():.3f}",
                gaps.max(),
                seconds,
                theirs,
            ]
        )
    header = [
        "25-year contour",
        "highest wave",
        "virocon's",
        "greatest distance",
        "CPU s",
        "virocon's",
    ]
    table(header, rows)


PARTS = {"rearrangement": rearrangement, "kernel": kernel, "contours": contours}

if __name__ == "__main__":
    for part in arguments(__doc__, PARTS).parts:
        PARTS[part]()

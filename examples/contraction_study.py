"""How the posterior of a permutation mixture contracts with the grid k and the sample size n.

The truth is the checkerboard of a Clayton copula. The symmetric prior learns each cell by itself,
so it needs n well above k² to leave independence. A Mallows base measure learns the strength of the
dependence from all the cells at once. The figure, contraction.png, shows both.

    python examples/contraction_study.py                   # a few seconds
    python examples/contraction_study.py --k 4 16 50 --n 100 1000 10000 --replicates 20 \\
        --workers 8 --path contraction.jsonl               # stop it, and run it again to go on
"""

import argparse
import warnings
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext
from typing import Any

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd

import frechetbayes as fb

#: The argument ``mallows`` of each base measure, and its style of line.
BASES = {"Mallows": (None, "o-"), "symmetric": (0, "s--")}
DISTANCES = "total variation from the truth", "root mean squared error of Spearman's rho"


def clayton(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return u * v / (u + v - u * v)


def replicate(setting: dict[str, Any], rng: np.random.Generator) -> dict[str, float]:
    k, n = setting["k"], setting["n"]
    truth = fb.Checkerboard.from_copula(clayton, k)
    counts = rng.multinomial(n, truth.mass().ravel()).reshape(k, k)
    prior = fb.PermutationMixture(k, mallows=BASES[setting["base"]][0])
    # A posterior that is still far from the truth warns so, and that distance is the subject here.
    with warnings.catch_warnings(action="ignore", category=fb.ModelWarning):
        posterior = prior.update_counts(counts, draws=100, rng=rng)
    gaps = np.abs(posterior.mass().draws - truth.mass()).sum(axis=(1, 2)) / 2
    errors = posterior.spearman_rho().draws - truth.spearman_rho()
    return {
        DISTANCES[0]: gaps.mean(),
        DISTANCES[1]: np.sqrt(np.mean(errors**2)),
        "converged": posterior.diagnostics.converged,
    }


def plot(means: pd.DataFrame) -> plt.Figure:
    figure, axes = plt.subplots(1, 2, figsize=(9, 3.8), layout="constrained")
    colours = {k: f"C{i}" for i, k in enumerate(means.index.unique("k"))}
    for ax, distance in zip(axes, DISTANCES, strict=True):
        for (base, k), line in means[distance].groupby(["base", "k"]):
            sizes, style = line.index.get_level_values("n"), BASES[base][1]
            ax.loglog(sizes, line, style, color=colours[k], label=f"{base}, k = {k}")
        ax.set(xlabel="observations", title=distance)
    figure.legend(*axes[0].get_legend_handles_labels(), loc="outside right center", frameon=False)
    return figure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--k", type=int, nargs="+", default=[4, 8])
    parser.add_argument("--n", type=int, nargs="+", default=[30, 300])
    parser.add_argument("--replicates", type=int, default=1)
    parser.add_argument("--workers", type=int, help="processes to use; by default, only this one")
    parser.add_argument("--path", help="a file that keeps the results")
    options = parser.parse_args()

    settings = [{"base": b, "k": k, "n": n} for b in BASES for k in options.k for n in options.n]
    with ProcessPoolExecutor(options.workers) if options.workers else nullcontext() as executor:
        rows = fb.study(
            replicate,
            settings,
            replicates=options.replicates,
            rng=0,
            executor=executor,
            path=options.path,
        )
    means = pd.DataFrame(rows).groupby(["base", "k", "n"])[[*DISTANCES, "converged"]].mean()
    print(means.round(3).to_string())
    plot(means).savefig("contraction.png", dpi=100)


if __name__ == "__main__":
    main()

"""How the posterior of a permutation mixture contracts, as the grid k and the sample n grow.

The truth is a Clayton copula. On k × k cells a row sees only n / k points, so the distance from
the truth should fall with n / k², and a fine grid needs many points before it leaves independence.

    python examples/contraction_study.py                   # a few seconds
    python examples/contraction_study.py --k 10 30 100 --n 1000 10000 100000 --replicates 20 \\
        --workers 8 --path contraction.jsonl               # stop it, and run it again to go on
"""

import argparse
from concurrent.futures import ProcessPoolExecutor
from contextlib import nullcontext

import numpy as np
import pandas as pd

import frechetbayes as fb


def clayton(u: np.ndarray, v: np.ndarray) -> np.ndarray:
    return u * v / (u + v - u * v)


def replicate(setting: dict[str, int], rng: np.random.Generator) -> dict[str, float]:
    k, n = setting["k"], setting["n"]
    truth = fb.Checkerboard.from_copula(clayton, k)
    counts = rng.multinomial(n, truth.mass().ravel()).reshape(k, k)
    posterior = fb.PermutationMixture(k).update_counts(counts, draws=100, rng=rng)
    rho = posterior.spearman_rho()
    return {
        "total variation": np.abs(posterior.mass().draws - truth.mass()).sum(axis=(1, 2)).mean()
        / 2,
        "error of rho": rho.mean() - truth.spearman_rho(),
        "sd of rho": rho.std(),
        "converged": posterior.diagnostics.converged,
    }


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--k", type=int, nargs="+", default=[4, 16])
    parser.add_argument("--n", type=int, nargs="+", default=[100, 1000])
    parser.add_argument("--replicates", type=int, default=1)
    parser.add_argument("--workers", type=int, help="processes to use; by default, only this one")
    parser.add_argument("--path", help="a file that keeps the results")
    options = parser.parse_args()

    settings = [{"k": k, "n": n} for k in options.k for n in options.n]
    with ProcessPoolExecutor(options.workers) if options.workers else nullcontext() as executor:
        rows = fb.study(
            replicate,
            settings,
            replicates=options.replicates,
            rng=0,
            executor=executor,
            path=options.path,
        )
    means = pd.DataFrame(rows).drop(columns="replicate").groupby(["k", "n"]).mean(numeric_only=True)
    print(means.round(3))


if __name__ == "__main__":
    main()

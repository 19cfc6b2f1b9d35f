"""One object of each kind that can be saved, and the script that makes a version's fixture.

Run it once, when a new format version is released:

    python tests/storage/specimens.py

It writes fixtures/version-N/: a file for each specimen, and their answers.
The folders of released versions must never change.
"""

import json
import shutil
import sys
import warnings
from functools import cache
from pathlib import Path
from unittest import mock

import numpy as np
import pandas as pd
from scipy import stats

import frechetbayes as fb
from frechetbayes.margins.questions import MarginQuestions
from frechetbayes.multivariate.questions import MultivariateQuestions
from frechetbayes.storage.archive import VERSION

FIXTURES = Path(__file__).parent / "fixtures"
BOARD = [[0.4, 0.1], [0.1, 0.4]]
X, Y = fb.Checkerboard(BOARD).rvs(12, rng=0).T
LEVELS = pd.Series(pd.cut(X, [0, 0.5, 1], labels=["low", "high"]), name="level")
FEW = {"draws": 5, "chains": 2, "rng": 0}


def joint(copula, x=None, y=None):
    return fb.Joint(copula, (x or stats.uniform(), y or stats.Uniform(a=0, b=1)))


def dirichlet(concentration=None):
    return fb.DirichletProcess(concentration, stats.norm(0.5, 0.5))


def mixture():
    return fb.PermutationMixture(2, concentration=2)


def table():
    return fb.Table({"a": 40, "b": 60}, {1: 30, 2: 30, 3: 40}, ordered=(False, True))


def vector(law):
    return joint(fb.Checkerboard(BOARD), fb.Vector(law, [1.0, -0.5]))


def parametric():
    return joint(mixture(), y=fb.Parametric(stats.expon, loc=0, scale=stats.gamma(2)))


def three_way():
    x, y, z = (pd.Series([40, 60], pd.Index([False, True], name=name)) for name in "xyz")
    return fb.Table.from_margins([x, y, fb.Estimated(z, 50)])


def packed_table():
    """A small table whose draws are held as those of a large one are."""
    with mock.patch("frechetbayes.tables.draws.MOST_DENSE", 0):
        return table().update_counts([[3, 1, 0], [1, 2, 5]], **FEW)


MAKERS = {
    "independence": fb.Independence,
    "countermonotone": fb.Countermonotone,
    "checkerboard": lambda: fb.Checkerboard(BOARD),
    "fixed-joint": lambda: joint(fb.Comonotone(), stats.Normal(mu=3, sigma=2), stats.poisson(1)),
    "own-margins": lambda: joint(
        fb.Checkerboard(BOARD), fb.Empirical([0.2, 0.5, 2]), fb.Mixture([0, stats.expon()], [1, 3])
    ),
    "permutation-prior": lambda: fb.PermutationMixture().with_draws(10, rng=1),
    "permutation-posterior": lambda: joint(fb.PermutationMixture(3)).update(X, Y, **FEW),
    "permutation-random-k": lambda: fb.PermutationMixture({1: 0.2, 2: 0.4, 3: 0.4}).update(
        X, Y, **FEW
    ),
    "permutation-listed": lambda: fb.PermutationMixture.over([[0, 1], [1, 0]]).update(X, Y, **FEW),
    "permutation-draw": lambda: specimen("permutation-posterior")[3],
    "permutation-predictive": lambda: specimen("permutation-random-k").predictive(),
    "series-prior": lambda: fb.Series.cosine([0.5, 0.2]).with_draws(10, rng=1),
    "series-posterior": lambda: fb.Series.legendre([0.6, 0.3]).update(X, Y, **FEW),
    "series-predictive": lambda: specimen("series-posterior").predictive(),
    "brownian-prior": lambda: fb.Brownian().with_draws(10, rng=1),
    "brownian-posterior": lambda: fb.Brownian().update(X, Y, **FEW),
    "brownian-predictive": lambda: specimen("brownian-posterior").predictive(),
    "smooth-prior": lambda: fb.Smooth().with_draws(10, rng=1),
    "smooth-posterior": lambda: fb.fit(X, Y, **FEW),
    "smooth-draw": lambda: specimen("smooth-posterior")[0],
    "smooth-predictive": lambda: specimen("smooth-posterior").predictive(),
    "table-prior": lambda: table().with_draws(10, rng=1),
    "table-posterior": lambda: table().update_counts([[3, 1, 0], [1, 2, 5]], **FEW),
    "table-draw": lambda: specimen("table-posterior")[0],
    "dirichlet": lambda: dirichlet(stats.halfnorm()).update(Y),
    "pitman-yor": lambda: fb.PitmanYor(1, 0.2, stats.norm()).update(Y.round(0)),
    "polya-tree": lambda: fb.PolyaTree(stats.norm()).update(Y),
    "conjugate-joint": lambda: joint(mixture(), y=dirichlet()).update(y=Y, **FEW),
    "pair-posterior": lambda: joint(mixture(), y=dirichlet(2)).update(X, Y, **FEW),
    "pair-draw": lambda: specimen("pair-posterior")[1],
    "pair-predictive": lambda: specimen("pair-posterior").predictive(),
    "unknown-margin": lambda: fb.Joint(mixture(), (None, stats.uniform())).update(X, Y, **FEW),
    "vector-normal": lambda: vector(stats.multivariate_normal([0, 1])),
    "vector-independent": lambda: vector([stats.bernoulli(0.4), stats.binom(3, 0.5)]),
    "vector-posterior": lambda: joint(mixture(), fb.Vector(np.c_[X, Y], [1, 1])).update(
        np.c_[X, Y], Y, **FEW
    ),
    "frechet-class": lambda: fb.FrechetClass({"a": stats.norm(), "b": stats.expon()}),
    "grouped-margin": lambda: joint(fb.Comonotone(), fb.Grouped([0, 1, 3, np.inf], [5, 3, 1])),
    "parametric-posterior": lambda: parametric().update(X, Y, **FEW),
    "parametric-margin": lambda: specimen("parametric-posterior").margins[1],
    "parametric-draw": lambda: specimen("parametric-posterior")[0],
    "gaps-and-censoring": lambda: fb.Joint(mixture(), (None, None)).update(
        np.append(X, np.nan),
        fb.Interval(np.append(Y, 0.5), np.append(Y, np.inf)),
        nan_policy="keep",
        **FEW,
    ),
    "clustered": lambda: joint(fb.Smooth()).update(
        X, Y, weights=1 + X, clusters=np.arange(12) // 2, **FEW
    ),
    "labelled": lambda: joint(mixture(), fb.Empirical(LEVELS[:5])).update(LEVELS, Y, **FEW),
    "three-way-posterior": lambda: three_way().update(
        pd.DataFrame({"x": X > 0.5, "y": Y > 0.5, "z": X > Y}), **FEW
    ),
    "three-way-marginal": lambda: specimen("three-way-posterior").marginal("x", "z"),
    "packed-table": packed_table,
    "many-posterior": lambda: fb.fit(
        pd.DataFrame({"a": X, "b": np.append(Y[1:], np.nan), "c": LEVELS}),
        margins={"a": stats.uniform()},
        nan_policy="keep",
        **FEW,
    ),
    "many-survey": lambda: fb.fit(
        {"a": X, "b": fb.Interval(Y, Y + (X > 0.5)), "c": np.where(X > Y, "yes", "no")},
        margins={"a": fb.Parametric(stats.expon, loc=0)},
        weights=1 + X,
        clusters=np.arange(12) // 2,
        **FEW,
    ),
    "many-draw": lambda: specimen("many-posterior")[0],
    "many-pair": lambda: specimen("many-posterior").marginal("a", "b"),
}


@cache
def specimen(name):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")
        return MAKERS[name]()


def lasting_answers(name, obj):
    """What no later release may change. Draws that are made from a seed on demand are left out."""
    if name.endswith("-prior") or name in ("pitman-yor", "polya-tree"):
        return [len(answers(obj))]
    if name in ("dirichlet", "conjugate-joint"):
        return [getattr(obj, "margins", [obj])[-1].cdf(0.5).mean()]
    return answers(obj, sample=False)


def answers(obj, sample=True):
    """Numbers that depend on all of an object's draws, or on its exact laws."""
    if hasattr(obj, "proportions"):
        found = [getattr(mass := obj.mass(), "draws", mass)]
    elif isinstance(obj, fb.FrechetClass):
        found = [obj.cdf(0.3, 0.8)]
    elif isinstance(obj, MultivariateQuestions):
        found = [getattr(rho := obj.spearman_rho(), "draws", rho)]
    elif isinstance(obj, MarginQuestions):
        found = [obj.cdf([0.3, 0.8]).draws[:10], obj.cdf(0.5).mean()]
    else:
        scalar = getattr(obj, "by_score", obj)
        x = ["low", "high"] if "high" in repr(obj) else [0.3, 0.9]
        found = [scalar.cdf(x, [0.6, 0.8]), obj.spearman_rho()]
        if isinstance(obj, fb.Coupling):
            found += [obj.rvs(3, rng=0)] if sample else []
        else:
            found = [law.draws[:10] for law in found]
    return np.concatenate([np.ravel(part) for part in found]).tolist()


def main():
    folder = FIXTURES / f"version-{VERSION}"
    if folder.exists() and "--replace" not in sys.argv:
        sys.exit(f"{folder} exists. Pass --replace if that version was never released.")
    made = {name: specimen(name) for name in MAKERS}
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    for name, obj in made.items():
        fb.save(obj, folder / f"{name}.fb")
    lasting = (json.dumps({name: lasting_answers(name, obj)})[1:-1] for name, obj in made.items())
    (folder / "answers.json").write_text("{\n" + ",\n".join(lasting) + "\n}\n")


if __name__ == "__main__":
    main()

"""Further objects in format 2, and the script that wrote them to fixtures/version-2/more/.

The script needs the release that writes format 2, and its specimens.py. It records what each object
answered then, and for a posterior also its evidence and its answer after a second update.
"""

import json
import warnings
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd
from scipy import special, stats

import frechetbayes as fb
from frechetbayes.draws.numeric import Averaged

FOLDER = Path(__file__).parent / "fixtures" / "version-2" / "more"
BOARD = [[0.45, 0.05], [0.05, 0.45]]
X, Y = fb.Checkerboard(BOARD).rvs(30, rng=0).T
NEW_X, NEW_Y = np.array([0.2, 0.6, 0.9]), np.array([0.7, 0.3, 0.8])
FEW = {"draws": 5, "chains": 2, "rng": 0}
U, N = stats.uniform(), stats.norm(0.5, 0.5)


def bicop(theta, rotation=0):
    import pyvinecopulib as vine

    parameters = np.array([[theta]])
    return vine.Bicop(family=vine.BicopFamily.clayton, rotation=rotation, parameters=parameters)


def frank():
    from statsmodels.distributions.copula.api import FrankCopula

    return FrankCopula(3)


class Shifted(fb.RandomMargin):
    def sample(self, y, rng):
        return stats.norm(rng.normal(), 1)


def mixture():
    return fb.PermutationMixture(2, concentration=2)


def family(member):
    return fb.RandomDensity(member).with_draws(3, rng=0)


def table(**options):
    rows = pd.Series([40, 60, 0], pd.Index(["a", "b", "c"], name="kind"))
    return fb.Table(rows, pd.Series([30, 30, 40], [3, 1, 2]), **options)


def scalar(copula, x=U, y=U):
    return fb.Joint(copula, (x, y))


def vector(law, copula=None, y=U):
    return scalar(copula or fb.Checkerboard(BOARD), fb.Vector(law, [1.0, -0.5]), y)


def pairs(model):
    return model.update(X, Y, **FEW), (NEW_X, NEW_Y)


def counts(prior):
    return prior.update_counts([[9, 2], [1, 8]], **FEW), (NEW_X, NEW_Y)


def rows(model):
    return model.update(np.c_[X, X * Y], Y, **FEW), (np.c_[NEW_X, NEW_X], NEW_Y)


def many(model):
    """More rows than a posterior kept for its plots."""
    x, y = fb.Checkerboard(BOARD).rvs(5200, rng=1).T
    return model.update(np.ceil(4 * x), np.ceil(4 * y), **FEW), ([1, 2, 4], [3, 2, 4])


def averaged():
    """The kind of mean that a random k has when its grids are too large for a fixture."""
    draws = fb.PermutationMixture({2: 1, 3: 1}, 1).with_draws(4, rng=0)._draws.copulas
    return fb.Copula.of(Averaged(draws, np.array([0.1, 0.2, 0.3, 0.4])))


#: Posteriors, each with the data of its second update.
POSTERIORS = {
    "smooth": lambda: pairs(fb.Smooth()),
    "smooth-known": lambda: pairs(scalar(fb.Smooth(), N, stats.expon())),
    "smooth-unknown": lambda: (
        fb.fit(pd.Series(X, name="loss"), pd.Series(Y.round(1), name="cost"), **FEW),
        (NEW_X, NEW_Y),
    ),
    "smooth-censored": lambda: (
        scalar(fb.Smooth()).update(fb.Interval(X, np.where(X > 0.7, np.inf, X)), Y, **FEW),
        (NEW_X, NEW_Y),
    ),
    "series": lambda: pairs(
        fb.Series([lambda u: 1 - 2 * u], [lambda v: np.sign(1 - 2 * v)], [stats.uniform(-1, 2)])
    ),
    "brownian": lambda: pairs(fb.Brownian(special.ndtr, same_path=True, cells=16)),
    "counted": lambda: counts(mixture()),
    "counted-joint": lambda: counts(scalar(mixture(), N)),
    "many-rows": lambda: many(scalar(mixture(), stats.randint(1, 5), stats.randint(1, 5))),
    "concentration-by-k": lambda: pairs(fb.PermutationMixture({2: 1, 3: 1}, lambda k: 2.0 * k)),
    "listed": lambda: pairs(fb.PermutationMixture.over([[0, 1], [1, 0]], [1, 3])),
    "posterior-in-joint": lambda: (scalar(counts(mixture())[0], N), (NEW_X, NEW_Y)),
    "posterior-as-prior": lambda: pairs(scalar(counts(mixture())[0], None)),
    "random-k-unknown": lambda: pairs(scalar(fb.PermutationMixture({2: 1, 4: 60}, 3), None)),
    "fixed-unknown": lambda: pairs(scalar(fb.Checkerboard(BOARD), None, None)),
    "independent-unknown": lambda: pairs(scalar(fb.Independence(), None, fb.PolyaTree(N, depth=4))),
    "tree": lambda: pairs(scalar(mixture(), y=fb.PolyaTree(N, 2, depth=4))),
    "pitman-yor": lambda: pairs(scalar(mixture(), y=fb.PitmanYor(None, 0.2, N))),
    "alone-then-pairs": lambda: pairs(
        scalar(mixture(), y=fb.DirichletProcess(None, N)).update(y=Y[:9] / 4, **FEW)
    ),
    "vector": lambda: rows(vector(stats.multivariate_normal([0.5, 0.2], 0.1), mixture())),
    "vector-unknown": lambda: rows(vector(stats.multivariate_normal([0.5, 0.2]), mixture(), None)),
    "table": lambda: (
        table(zeros=[("a", 2)], center=[[3, 1, 0], [1, 2, 3], [0, 0, 0]], ordered=True).update(
            ["a"] * 9 + ["b"] * 14, [3] * 8 + [1] * 7 + [2] * 8, **FEW
        ),
        (["a", "b"], [1, 3]),
    ),
}

#: Everything else.
OTHERS = {
    "bicop": lambda: scalar(bicop(2.0, 90), N),
    "statsmodels": lambda: scalar(frank()).copula,
    "family-draw": lambda: family(lambda rng: bicop(rng.uniform(1, 2)))[0],
    "family-mean": lambda: family(lambda rng: bicop(rng.uniform(1, 2))).predictive(),
    "brownian-draw": lambda: posterior("brownian")[0][1],
    "series-draw": lambda: posterior("series")[0][1],
    "sizes-mean": lambda: posterior("random-k-unknown")[0].copula.predictive(),
    "copula-alone": lambda: posterior("smooth-unknown")[0].copula,
    "margin-alone": lambda: posterior("alone-then-pairs")[0].margins[1],
    "tree-alone": lambda: posterior("tree")[0].margins[1],
    "tree-draw": lambda: posterior("tree")[0][2],
    "tree-mean": lambda: posterior("tree")[0].predictive(),
    "tree-on-atoms": lambda: scalar(
        fb.Comonotone(), fb.PolyaTree(stats.poisson(2), depth=4).update([0, 1, 1, 5], **FEW)[0]
    ),
    "pitman-yor-draw": lambda: posterior("pitman-yor")[0][2],
    "own-margin-draw": lambda: scalar(fb.Comonotone(), Shifted().update([], **FEW)[1]),
    "made-margin": lambda: scalar(fb.Comonotone(), stats.make_distribution(stats.gamma)(a=2.0)),
    "histogram": lambda: scalar(fb.Comonotone(), stats.rv_histogram(([1, 3], [0, 1, 2]))),
    "vector-t": lambda: vector(stats.multivariate_t([0, 1], df=5)),
    "vector-score": lambda: vector([U, N]).by_score,
    "vector-register": lambda: vector(pd.DataFrame({"age": X, "size": Y})),
    "vector-draw": lambda: posterior("vector-unknown")[0][0],
    "table-mean": lambda: posterior("table")[0].predictive(),
    "smooth-mean": lambda: posterior("smooth")[0].predictive(),
    "averaged": averaged,
}

#: Objects whose draws are made from a seed, or that have none: only their kind and repr last.
PRIORS = {
    "joint-prior": lambda: scalar(fb.Smooth(), N, fb.Empirical([1, 2], [1, 3])).with_draws(7),
    "unknown-prior": lambda: scalar(fb.Series.cosine([1]), None, fb.PolyaTree(N)).with_draws(7),
    "vector-prior": lambda: vector(np.c_[X, Y], mixture()).with_draws(7),
    "k-from-a-law": lambda: fb.PermutationMixture(stats.randint(2, 5), 3).with_draws(7),
    "vector-alone": lambda: fb.Vector([U, N], [1, 2]),
    "unknown-draw": lambda: scalar(mixture(), None)[0],
    "empirical": lambda: fb.Empirical([1, 2, 2]),
    "interval": lambda: fb.Interval([1, 2], [1, np.inf]),
}


@cache
def posterior(name):
    return POSTERIORS[name]()


def after_update(post, data):
    """The mean, sd and Monte Carlo error of one probability, after a second update."""
    again = post.update(*data, draws=250, rng=1)
    if hasattr(again, "proportions"):
        law = again.mass()
    else:
        at = 2 if np.max(data[1]) > 1 else 0.5
        law = getattr(again, "by_score", again).cdf(at, at)
    return [float(np.ravel(figure)[0]) for figure in (law.mean(), law.std(), law.mcse)]


def main():
    from specimens import answers

    warnings.simplefilter("ignore")
    FOLDER.mkdir()
    records = {}
    for name in POSTERIORS | OTHERS | PRIORS:
        obj = posterior(name)[0] if name in POSTERIORS else (OTHERS | PRIORS)[name]()
        fb.save(obj, FOLDER / f"{name}.fb")
        records[name] = record = {"size": len(obj) if hasattr(obj, "__len__") else None}
        if name not in PRIORS:
            record["answers"] = answers(obj, sample=False)
        if name in POSTERIORS:
            data = [np.asarray(column).tolist() for column in posterior(name)[1]]
            record["evidence"] = obj.log_evidence, obj.log_evidence_error
            record["update"] = {"data": data, "answer": after_update(obj, data)}
    lines = (f"{json.dumps(name)}: {json.dumps(record)}" for name, record in records.items())
    (FOLDER / "answers.json").write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    main()

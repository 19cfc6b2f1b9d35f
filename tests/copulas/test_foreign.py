import math
import pickle

import numpy as np
import pytest
import pyvinecopulib as pv
from scipy import stats
from statsmodels.distributions.copula import api as sm

import frechetbayes as fb
from frechetbayes.copulas.foreign import as_copula
from frechetbayes.draws.intervals import Intervals


def vine(family, *parameters, rotation=0):
    family, column = getattr(pv.BicopFamily, family), np.array(parameters, float)[:, None]
    return pv.Bicop(family=family, parameters=column, rotation=rotation)


TURNED = vine("clayton", 2, rotation=90)


def turned(u, v):
    return v - ((1 - u) ** -2.0 + v**-2.0 - 1) ** -0.5


class DensityOnly:
    def pdf(self, points):
        return TURNED.pdf(points)


class TurnsLike:
    """The methods by which OpenTURNS is known, whose samples have one column."""

    def isCopula(self):
        return True

    def isContinuous(self):
        return True

    def getDimension(self):
        return 2

    def computeCDF(self, points):
        return TURNED.cdf(points)[:, None]

    def computePDF(self, points):
        return TURNED.pdf(points)[:, None]


SOURCES = {
    "function": (turned, TURNED),
    "function of rows": (lambda rows: turned(*rows.T), TURNED),
    "pyvinecopulib": (TURNED, TURNED),
    "bound method": (sm.FrankCopula(4).cdf, vine("frank", 4)),
    "statsmodels Gaussian": (sm.GaussianCopula(0.7), vine("gaussian", 0.7)),
    "statsmodels t": (sm.StudentTCopula(-0.5, 4), vine("student", -0.5, 4)),
    "density only": (DensityOnly(), TURNED),
    "OpenTURNS": (TurnsLike(), TURNED),
}


@pytest.mark.parametrize("name", SOURCES)
def test_every_source_answers_like_the_closed_form(name):
    source, exact = SOURCES[name]
    copula, rows = as_copula(source, "copula"), np.random.default_rng(0).random((50, 2))
    u, v = rows.T
    assert copula.cdf(u, v) == pytest.approx(exact.cdf(rows), abs=1e-8)
    assert copula.cdf(*rows[0]) == pytest.approx(exact.cdf(rows)[0], abs=1e-8)
    assert copula.cdf([0, 0.3, 1], [0.5, 1, 0.2]).tolist() == [0, 0.3, 0.2]
    assert copula.pdf(u, v) == pytest.approx(exact.pdf(rows), rel=1e-5, abs=1e-6)
    assert copula.sf(u, v) == pytest.approx(1 - u - v + exact.cdf(rows), abs=1e-8)
    assert copula.conditional_cdf(v, x=u) == pytest.approx(exact.hfunc1(rows), abs=1e-6)
    assert copula.conditional_ppf(u, y=v) == pytest.approx(exact.hinv2(rows), abs=1e-5)
    assert copula.kendall_tau() == pytest.approx(exact.tau, abs=1e-5)
    given = Intervals.at(u[None])
    strip = copula._batch.density(given, Intervals(v[None] / 2, v[None]))[0] * v / 2
    assert strip == pytest.approx(exact.hfunc1(rows) - exact.hfunc1(rows / [1, 2]), abs=1e-6)
    narrow = copula._batch.density(given, Intervals(v[None], v[None] + 1e-13))[0]
    assert narrow == pytest.approx(exact.pdf(rows), rel=1e-5, abs=1e-6)
    fine, x_edges, y_edges = copula._batch.resolved(64)
    np.testing.assert_allclose(fine.cells()[0].sum(axis=1), np.diff(x_edges), rtol=1e-12)
    np.testing.assert_allclose(fine.cells()[0].sum(axis=0), np.diff(y_edges), rtol=1e-12)


@pytest.mark.parametrize("source", [lambda u, v: (u**-2 + v**-2 - 1) ** -0.5, vine("clayton", 2)])
def test_the_joint_tail_keeps_its_digits(source):
    above = np.array([[1e-4, 1e-7, 1e-12, 1e-30]])
    got = as_copula(source, "copula")._batch.sf(above, above)
    np.testing.assert_allclose(got, 3 * above**2, rtol=0.01)


def test_a_source_that_is_slightly_off_gets_exact_margins():
    mass = fb.Checkerboard.from_copula(lambda u, v: 1.002 * u**1.003 * v, 200).mass()
    np.testing.assert_allclose(mass, 1 / 200**2, rtol=1e-9)


def test_a_singular_function_has_no_density():
    copula = as_copula(lambda u, v: math.sqrt(u * v * min(u, v)), "copula")
    assert copula.kendall_tau() == pytest.approx(1 / 3, abs=1e-3)
    assert copula.mutual_information() == np.inf
    with pytest.raises(ValueError, match="no density"):
        copula.pdf(0.2, 0.7)


def test_adapting_keeps_our_own_and_survives_pickle():
    own = fb.Independence()
    assert as_copula(own, "copula") is own
    adapted = as_copula(turned, "copula")
    expected = adapted.conditional_cdf(0.3, y=0.6)
    assert pickle.loads(pickle.dumps(adapted)).conditional_cdf(0.3, y=0.6) == expected
    as_copula(lambda u, v: 1 / 0, "copula", check=False)


class Tilted:
    def pdf(self, u, v):
        return 2 * u


@pytest.mark.parametrize(
    ("source", "message"),
    [
        (lambda u, v: u * v**2, r"its cdf at \(1, 0.5\) is 0.25"),
        (lambda u, v: np.ones_like(u), "uniform margins need"),
        (lambda u, v: u * v * (1 + 1.2 * (1 - u) * (1 - v)), "gives the mass -"),
        (lambda u, v: np.where(u > 0.5, np.nan, u * v), "gives nan at"),
        (Tilted(), "misses uniform margins by 0.25"),
        (sm.ClaytonCopula(2, k_dim=3), "two variables, not 3"),
        (sm.ClaytonCopula, "not the class"),
        (stats.norm(), "SciPy distribution"),
        ("clayton", "not str"),
    ],
)
def test_what_is_no_copula_is_refused(source, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.Checkerboard.from_copula(source, 8)

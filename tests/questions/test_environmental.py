"""IFORM and highest-density contours and design points against closed forms."""

import numpy as np
import pytest
import pyvinecopulib as pv
from scipy import optimize, stats

import frechetbayes as fb

N = stats.norm()
NORMAL = fb.Joint(pv.Bicop(family=pv.BicopFamily.gaussian, parameters=np.array([[0.6]])), (N, N))


@pytest.mark.parametrize(
    ("kind", "radius"), [("iform", N.isf(1e-4)), ("highest-density", np.sqrt(2 * np.log(1e4)))]
)
def test_a_normal_law_has_ellipses(kind, radius):
    x, y = NORMAL.contour(100, kind, rate=100, points=24).T
    assert np.hypot(x, (y - 0.6 * x) / 0.8) == pytest.approx(radius, rel=1e-4)
    assert x.argmax() == 0 and y[1] > y[0]


def test_the_highest_density_contour_of_a_skewed_law():
    joint = fb.Joint(fb.Independence(), (stats.lognorm(0.5), stats.weibull_min(2.5)))
    levels = joint.logpdf(joint.contour(1000, "highest-density"))
    assert np.ptp(levels) < 2e-3
    outside = joint.probability(
        lambda x, y: joint.margins[0].logpdf(x) + joint.margins[1].logpdf(y) < levels.mean(),
        tolerance=1e-3,
    )
    assert outside == pytest.approx(1e-3, rel=3e-3)


def test_a_density_that_is_highest_at_its_border():
    joint = fb.Joint(fb.Independence(), (stats.expon(), stats.expon()))
    total = joint.contour(100, "highest-density", points=200).sum(axis=1)
    assert total.max() == pytest.approx(stats.gamma(2).isf(0.01), rel=1e-3)


@pytest.mark.parametrize("kind", ["and", "or", "kendall", "iform"])
def test_the_design_point_is_the_densest_of_its_contour(kind):
    joint = fb.Joint(NORMAL.copula, (stats.gumbel_r(), stats.lognorm(0.4)))
    point, curve = joint.design_point(200, kind), joint.contour(200, kind, points=4000)
    assert point == pytest.approx(curve[joint.logpdf(curve).argmax()], abs=3e-3)


def test_the_design_point_of_a_symmetric_law():
    level = optimize.brentq(lambda t: NORMAL.sf(t, t) - 0.01, 0, 3)
    assert NORMAL.design_point(100, "and") == pytest.approx([level, level], rel=1e-3)
    with pytest.raises(ValueError, match="equally dense"):
        NORMAL.design_point(100, "highest-density")


@pytest.mark.slow
def test_each_draw_has_its_own_contour():
    margins = stats.gumbel_r(), stats.lognorm(0.4)
    rows = fb.Joint(NORMAL.copula, margins).rvs(300, rng=0)
    posterior = fb.fit(rows, margins=margins, draws=10, rng=0)
    for kind in ("iform", "highest-density"):
        law = posterior.contour(100, kind, points=20)
        misses = np.abs(law.draws[3] - posterior[3].contour(100, kind, points=20))
        assert misses.max() < 0.2 * law.std().max()
    law = posterior.design_point(100, "and")
    assert law.draws[3] == pytest.approx(
        posterior[3].design_point(100, "and"), abs=0.1 * law.std().max()
    )


def test_unknown_margins_are_smoothed_and_counts_refused():
    rows = np.random.default_rng(0).normal(size=(5000, 2))
    posterior = fb.Joint(fb.Independence(), (None, None)).update(rows, draws=50, rng=0)
    radii = np.hypot(*posterior.contour(20, "highest-density").median().T)
    assert radii == pytest.approx(np.sqrt(2 * np.log(20)), rel=0.08)
    low, high = posterior.design_point(20, "and").interval(0.99)
    assert (low < N.isf(0.05**0.5)).all() and (high > N.isf(0.05**0.5)).all()
    with pytest.raises(ValueError, match="atoms too heavy"):
        fb.Joint(fb.Independence(), (stats.bernoulli(0.1), N)).design_point(20, "or")

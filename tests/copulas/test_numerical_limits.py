"""Other libraries' copulas where their formulas give out: right answers, or a warning."""

import numpy as np
import pytest
import pyvinecopulib as pv
from scipy import integrate, stats

import frechetbayes as fb

N, U = stats.norm(), stats.uniform()


def vine(family, *parameters, rotation=0):
    family, column = getattr(pv.BicopFamily, family), np.array(parameters, float)[:, None]
    return pv.Bicop(family=family, parameters=column, rotation=rotation)


def test_a_mean_that_diverges_along_the_diagonal():
    assert fb.Joint(vine("gumbel", 2), [stats.pareto(0.9)] * 2).expect(np.minimum) == np.inf


@pytest.mark.slow
def test_a_mean_that_converges_slowly_along_the_diagonal():
    def both(s):
        tail = np.exp(-1.2 * s)
        return (2 * tail + np.expm1(2**0.5 * np.log1p(-tail))) * np.exp(s)

    expected = 1 + integrate.quad(both, 1e-12, 200, points=[1, 10, 50])[0]
    joint = fb.Joint(vine("gumbel", 2), [stats.pareto(1.2)] * 2)
    assert joint.expect(np.minimum) == pytest.approx(expected, rel=2e-4)


def test_the_mean_of_a_sum_needs_no_extrapolation():
    joint = fb.Joint(vine("gumbel", 2), (stats.pareto(1.13), stats.lognorm(4)))
    assert joint.expect(np.add) == pytest.approx(1.13 / 0.13 + np.exp(8), rel=2e-4)


def test_an_event_beyond_the_grid_is_reported():
    with pytest.warns(fb.AccuracyWarning, match="further into a tail"):
        fb.Joint(vine("gumbel", 2), (N, N)).probability(lambda x, y: (x > 5.6) & (y > 5.6))


def test_a_conditional_mean_can_be_finite_where_the_mean_is_not():
    margins = U, stats.pareto(0.9)
    expected = integrate.quad(lambda z: N.sf(z) ** (-1 / 0.9) * N.pdf(z / 0.75**0.5), -9, 30)[0]
    found = fb.Joint(vine("gaussian", 0.5), margins).conditional_mean(x=0.5)
    assert found == pytest.approx(expected / 0.75**0.5, rel=3e-4)
    assert fb.Joint(vine("frank", 3), margins).conditional_mean(x=0.5) == np.inf


def test_conditioning_beyond_the_clamp_of_the_source():
    joint, x = fb.Joint(vine("gaussian", 0.5), (N, N)), np.array([-8.0, -6.2, 7.0])
    assert joint.conditional_mean(x=x) == pytest.approx(x / 2, rel=3e-4)
    assert joint.conditional_ppf(0.9, y=x) == pytest.approx(x / 2 + 0.75**0.5 * N.ppf(0.9), 1e-4)
    assert joint.conditional_cdf(x / 2 - 0.75**0.5, x=x) == pytest.approx(N.cdf(-1), rel=1e-3)
    clayton = fb.Joint(vine("clayton", 2), (U, U))
    expected = 1e-15 * (0.5 ** (-2 / 3) - 1) ** -0.5
    assert clayton.conditional_ppf(0.5, x=1e-15) == pytest.approx(expected, rel=1e-3, abs=0)
    with pytest.warns(fb.AccuracyWarning, match="not resolved within"):
        joint.logpdf(-8, -8)
    with pytest.warns(fb.AccuracyWarning, match="rounds to 1"):
        joint.conditional_ppf(0.5, x=9)


@pytest.mark.parametrize("theta", [35, pytest.param(22, marks=pytest.mark.slow)])
def test_a_cdf_that_has_lost_its_digits(theta):
    debye = integrate.quad(lambda t: t / np.expm1(t), 0, theta)[0] / theta
    joint = fb.Joint(vine("frank", theta), (U, U))
    assert joint.kendall_tau() == pytest.approx(1 - 4 * (1 - debye) / theta, abs=1e-4)
    mirrored = vine("frank", theta).cdf(np.full((1, 2), 0.01))[0]
    assert joint.sf(0.99, 0.99) == pytest.approx(mirrored, rel=1e-4)


def test_mass_on_a_diagonal():
    joint = fb.Joint(lambda u, v: (np.minimum(u, v) + u * v) / 2, (N, N))
    assert joint.probability(np.less_equal) == pytest.approx(0.75, rel=2e-4)
    assert joint.probability(np.equal) == pytest.approx(0.5, rel=2e-4)


@pytest.mark.slow
def test_mass_on_another_curve_is_reported():
    shocks = fb.Joint(lambda u, v: np.minimum(u**0.5 * v, u * v**0.75), (U, U))
    with pytest.warns(fb.AccuracyWarning, match="curve that holds mass"):
        shocks.probability(lambda u, v: u**0.5 <= v**0.25)


def test_a_joint_keeps_the_copula_that_it_was_given():
    source = vine("clayton", 2)
    joints = [fb.Joint(source, (N, N)), fb.Joint(source.cdf, (N, N))]
    source.parameters = np.array([[8.0]])
    assert [joint.cdf(0, 0) for joint in joints] == pytest.approx([7**-0.5] * 2)

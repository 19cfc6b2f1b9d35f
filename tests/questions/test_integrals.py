"""Probabilities and expectations of fixed couplings against closed forms."""

import numpy as np
import pytest
from scipy import integrate, stats

import frechetbayes as fb

D = [[0.4, 0.1], [0.1, 0.4]]
NORMALS = (stats.norm(), stats.norm())


def independent(x, y):
    return fb.Joint(fb.Independence(), margins=(x, y))


@pytest.mark.parametrize(
    ("event", "expected"),
    [
        (lambda x, y: x + y > 1, stats.norm.sf(1 / 2**0.5)),
        (lambda x, y: x <= y, 0.5),
        (lambda x, y: x * x + y * y < 1, stats.chi2(2).cdf(1)),
        (lambda x, y: (x > 0.3) & (y < -1.1), stats.norm.sf(0.3) * stats.norm.cdf(-1.1)),
        (lambda x, y: abs(x - y) < 0.05, 2 * stats.norm.cdf(0.05 / 2**0.5) - 1),
        (lambda x, y: x + y > 7.94, stats.norm.sf(7.94 / 2**0.5)),
        (lambda x, y: (x > 9) & (y > 9), stats.norm.sf(9) ** 2),
        (lambda x, y: x > x, 0.0),
        (lambda x, y: True, 1.0),
    ],
)
def test_probability_meets_the_default_tolerance(event, expected):
    assert independent(*NORMALS).probability(event) == pytest.approx(expected, rel=1e-4, abs=0)


def test_a_tighter_tolerance_is_met():
    found = independent(*NORMALS).probability(lambda x, y: x + y > 1, tolerance=1e-6)
    assert found == pytest.approx(stats.norm.sf(1 / 2**0.5), rel=1e-6)
    found = fb.Checkerboard(D).probability(lambda u, v: (u < 0.3) & (v < 0.7), tolerance=1e-11)
    assert found == pytest.approx(0.3 * 0.5 * 1.6 + 0.3 * 0.2 * 0.4, rel=1e-10)


def test_a_staircase():
    found = independent(stats.expon(scale=9), stats.norm()).expect(lambda x, y: np.floor(x))
    assert found == pytest.approx(1 / np.expm1(1 / 9), rel=1e-4)


def test_a_tolerance_out_of_reach_warns(monkeypatch):
    monkeypatch.setattr("frechetbayes.questions.cubature.MAX_NEW_LEAVES", 10_000)
    monkeypatch.setattr("frechetbayes.questions.simulation._MAX_POINTS", 2**20)
    with pytest.warns(fb.AccuracyWarning, match="stopped at its cap"):
        fb.Independence().probability(lambda u, v: np.sin(1e9 * u * v) > 0, tolerance=1e-6)


def test_a_rare_event_under_heavy_tails():
    law, level = stats.pareto(1.13), 2.2e7
    half = integrate.quad(
        lambda s: law.sf(level - np.exp(s)) * 1.13 * np.exp(-1.13 * s), 0, np.log(level / 2)
    )
    expected = 2 * half[0] + law.sf(level / 2) ** 2
    assert 0.5e-8 < expected < 2e-8
    found = independent(law, law).probability(lambda x, y: x + y > level)
    assert found == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize(
    "law",
    [
        stats.pareto(1.13),
        stats.lomax(1.01),
        stats.lognorm(4.0),
        stats.t(1.5, loc=3),
        stats.gamma(0.2),
        stats.fisk(1.5),
        stats.poisson(7),
        stats.nbinom(3, 0.001),
        stats.zipf(2.5),
        stats.Binomial(n=10, p=0.3),
        stats.Normal(mu=3, sigma=2),
    ],
)
def test_every_copula_keeps_the_mean_of_a_sum(law):
    joint = fb.Joint(fb.Checkerboard(D), margins=(law, stats.expon()))
    assert joint.expect(lambda x, y: x + y) == pytest.approx(law.mean() + 1, rel=2e-4)


@pytest.mark.parametrize(
    ("law", "f", "expected"),
    [
        (stats.pareto(0.9), lambda x, y: x + y, np.inf),
        (stats.pareto(1.0), lambda x, y: x, np.inf),
        (stats.pareto(1.5), lambda x, y: -x * x, -np.inf),
        (stats.lognorm(1.0), lambda x, y: np.exp(x), np.inf),
        (stats.zipf(1.8), lambda x, y: x, np.inf),
        (stats.poisson(1), lambda x, y: np.log(x), -np.inf),
    ],
)
def test_divergence_is_infinite(law, f, expected):
    assert independent(law, stats.norm()).expect(f) == expected


def test_divergence_both_ways_is_refused():
    with pytest.raises(ValueError, match="undefined"):
        independent(stats.cauchy(), stats.norm()).expect(lambda x, y: x)


def test_overflow_far_in_a_tail_does_no_harm():
    found = independent(stats.t(3), stats.norm()).expect(
        lambda x, y: np.exp(x) / (1 + np.exp(x)) * (x < 700)
    )
    assert found == pytest.approx(0.5, rel=1e-4)


@pytest.mark.parametrize("size", [40, 3000])
def test_registers_agree_with_the_sum_over_all_pairs(size):
    rng = np.random.default_rng(0)
    x, y = rng.lognormal(size=size), rng.poisson(40, size).astype(float) + rng.random(size).round(1)
    joint = independent(fb.Empirical(x), fb.Empirical(y))
    for f in (lambda x, y: 3 * x + y > 45, lambda x, y: np.sqrt(x * y)):
        assert joint.expect(f) == pytest.approx(f(x[:, None], y).mean(), rel=1e-4)


def test_an_atom_across_cells_is_shared_between_them():
    joint = fb.Joint(fb.Checkerboard(D), margins=(stats.poisson(1), stats.uniform()))
    assert joint.probability(lambda x, y: (x == 1) & (y <= 0.5)) == pytest.approx(
        0.152848, abs=1e-6
    )


def test_a_mixed_margin():
    loss = fb.Mixture([0, stats.expon()], [0.3, 0.7])
    joint = independent(loss, loss)
    assert joint.probability(lambda x, y: x + y == 0) == pytest.approx(0.09, rel=1e-4)
    assert joint.expect(lambda x, y: x * y) == pytest.approx(0.49, rel=1e-4)


@pytest.mark.parametrize(("copula", "sign"), [(fb.Comonotone, 1), (fb.Countermonotone, -1)])
def test_the_frechet_bounds(copula, sign):
    joint = fb.Joint(copula(), margins=NORMALS)
    assert joint.expect(lambda x, y: x * y) == pytest.approx(sign, rel=1e-4)
    assert joint.probability(lambda x, y: x + sign * y > 6) == pytest.approx(
        stats.norm.sf(3), rel=1e-4
    )
    assert joint.quantile(lambda x, y: x + sign * y, 0.99) == pytest.approx(2 * 2.326348, rel=1e-4)
    assert joint.conditional_mean(x=[0.7]) == pytest.approx([sign * 0.7])


def test_a_foreign_copula_is_refined_until_it_settles():
    import pyvinecopulib as pv

    gaussian = pv.Bicop(family=pv.families.gaussian, parameters=np.array([[0.6]]))
    joint = fb.Joint(gaussian, margins=NORMALS)
    found = joint.probability(lambda x, y: x + y > 2)
    assert found == pytest.approx(stats.norm.sf(2 / 3.2**0.5), rel=1e-4)
    assert joint.conditional_mean(x=[-1, 2]) == pytest.approx([-0.6, 1.2], abs=2e-4)


def test_a_list_of_events_shares_its_draws():
    prior = fb.PermutationMixture(3, concentration=2).with_draws(50, rng=0)
    law = prior.probability([lambda u, v: u < 2 * v, lambda u, v: u >= 2 * v])
    assert law.draws.sum(axis=1) == pytest.approx(1, abs=2e-4)


@pytest.mark.parametrize(
    ("f", "error", "message"),
    [
        (3.0, TypeError, "f must be a function"),
        (lambda x, y: max(x, y), ValueError, "must be vectorised"),
        (lambda x, y: np.stack([x, y]), TypeError, "one real number for each point"),
        (lambda x, y: np.log(x), ValueError, "f is NaN at x = -"),
    ],
)
def test_bad_functions_are_named(f, error, message):
    with pytest.raises(error, match=message):
        independent(*NORMALS).expect(f)

"""Conditional laws, allocations and observed rank correlations against closed forms."""

import numpy as np
import pandas as pd
import pytest
import pyvinecopulib as pv
from scipy import stats

import frechetbayes as fb

N, E = stats.norm(), stats.expon()
D = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])
FREE = fb.Joint(fb.Independence(), (E, E))
GAUSSIAN = pv.Bicop(family=pv.BicopFamily.gaussian, parameters=np.array([[0.6]]))
PRIOR = fb.Joint(fb.PermutationMixture(4, 3), (stats.lognorm(1), stats.gamma(2))).with_draws(
    100, rng=0
)


@pytest.mark.parametrize(
    "condition", [lambda x, y: x > 12, {"x": fb.Interval(12, np.inf)}], ids=["event", "interval"]
)
def test_exponentials_forget_a_rare_condition(condition):
    given, law = FREE.given(condition), stats.gamma(2, loc=12)
    assert given.probability(lambda x, y: x + y > 15) == pytest.approx(law.sf(15), rel=1e-4)
    assert given.expect(np.add) == pytest.approx(14, rel=1e-4)
    assert given.quantile(np.add, [0.05, 0.99]) == pytest.approx(law.ppf([0.05, 0.99]), rel=1e-4)
    assert given.shortfall(lambda x, y: x, 0.2) == pytest.approx(13 - np.log(0.8), rel=2e-4)
    assert stats.kstest(given.rvs(4000, rng=0).sum(axis=1), law.cdf).pvalue > 1e-3


def test_a_slanting_condition():
    given = FREE.given(lambda x, y: x + y > 8)
    assert given.expect(lambda x, y: x) == pytest.approx((64 + 16 + 2) / 18, rel=1e-4)
    assert given.quantile(lambda x, y: x / (x + y), 0.9) == pytest.approx(0.9, rel=2e-4)
    rows = given.rvs(4000, rng=0)
    assert stats.kstest(rows[:, 0] / rows.sum(axis=1), "uniform").pvalue > 1e-3


@pytest.mark.parametrize("key", ["y", 1, -1])
def test_a_value_under_a_gaussian_copula(key):
    given, law = fb.Joint(GAUSSIAN, (N, N)).given({key: 2.0}), stats.norm(1.2, 0.8)
    assert given.expect(np.multiply) == pytest.approx(2.4, rel=2e-4)
    assert given.quantile(np.add, 0.99) == pytest.approx(2 + law.ppf(0.99), rel=2e-4)
    rows = given.rvs(2000, rng=0)
    assert (rows[:, 1] == 2).all() and stats.kstest(rows[:, 0], law.cdf).pvalue > 1e-3


def test_atoms_intervals_and_curves():
    counts = fb.Joint(D, (stats.poisson(1), stats.uniform()))
    expected = 0.152848 / np.exp(-1)
    for condition in ({"x": 1}, lambda x, y: x == 1):
        assert counts.given(condition).probability(lambda x, y: y <= 0.5) == pytest.approx(
            expected, 1e-4
        )
    both = D.given({"x": 0.2, "y": fb.Interval(0.4, 0.6)})
    assert both.probability(lambda x, y: y > 0.5) == pytest.approx(0.2, rel=1e-4)
    narrow = FREE.given({"x": fb.Interval(1, 1 + 1e-6)})
    assert narrow.quantile(np.add, 0.5) == pytest.approx(1 + np.log(2), rel=1e-4)
    curve = fb.Joint(fb.Countermonotone(), (N, N))
    assert curve.given({"x": 1.5}).expect(lambda x, y: y) == pytest.approx(-1.5)
    assert curve.given(lambda x, y: x > 0).quantile(lambda x, y: y, 0.5) == pytest.approx(
        N.ppf(0.25), 1e-4
    )


@pytest.mark.slow
@pytest.mark.parametrize("condition", [lambda x, y: x > 1.2, {"x": 1.2}], ids=["event", "value"])
def test_each_draw_is_conditioned_by_itself(condition):
    for name, arguments in ("expect", ()), ("quantile", (0.9,)), ("shortfall", (0.9,)):
        law = getattr(PRIOR.given(condition), name)(np.add, *arguments)
        checked = [law.draws.argmin(), law.draws.argmax()]
        alone = [getattr(PRIOR[i].given(condition), name)(np.add, *arguments) for i in checked]
        assert law.draws[checked] == pytest.approx(alone, abs=0.06 * law.std())


@pytest.mark.slow
def test_names_and_unknown_margins():
    frame = pd.DataFrame(fb.Joint(D, (E, N)).rvs(400, rng=0), columns=["loss", "cost"])
    posterior = fb.Joint(fb.PermutationMixture(2, 2), (None, None)).update(frame, draws=100, rng=0)
    law = posterior.given({"loss": fb.Interval(1, np.inf)}).probability(lambda x, y: y > 0.5)
    ratio = posterior.sf(1, 0.5) / posterior.sf(1, -np.inf)
    assert law.draws == pytest.approx(ratio.draws, abs=0.03 * ratio.std())
    value = posterior.given({"cost": 0.5}).probability(lambda x, y: x <= 1)
    assert value.draws == pytest.approx(posterior.conditional_cdf(1, y=0.5).draws, abs=1e-3)
    assert posterior.allocation(0.9)["loss"].shape == ()
    assert (posterior.given(lambda x, y: x + y > 3).rvs(50, rng=0).sum(axis=1) > 3).all()
    assert (ratio - posterior.copula.spearman_rho()).shape == ()
    other = fb.PermutationMixture(2, 2).update([0.1], [0.2], draws=100, rng=0)
    with pytest.raises(ValueError, match="different posteriors"):
        ratio - other.spearman_rho()
    with pytest.raises(ValueError, match="unknown margin has no density"):
        posterior.predictive().logpdf(1, 0)


@pytest.mark.slow
def test_draws_that_rule_a_condition_out_are_left_out():
    prior = fb.PermutationMixture(4, concentration=1e-3).with_draws(200, rng=0)
    with pytest.warns(fb.AccuracyWarning, match="of the draws rule out"):
        law = prior.given(lambda x, y: (x > 0.75) & (y > 0.75)).quantile(lambda x, y: y, 0.5)
    assert law.draws == pytest.approx(0.875, abs=1e-3)


@pytest.mark.parametrize(
    ("condition", "message"),
    [
        (lambda x, y: x < 0, "probability 0"),
        ({"z": 1}, "neither one of the variables"),
        ({"x": 1, 0: 2}, "twice"),
        ({"x": 1, "y": 2}, "fixes both"),
        ({"x": [1, 2]}, "one value or one Interval"),
        ({"x": -1}, "support"),
        (3.0, "must be a function"),
    ],
)
def test_bad_conditions_are_named(condition, message):
    with pytest.raises((TypeError, ValueError), match=message):
        FREE.given(condition).expect(np.add)


def test_allocation_of_normals_follows_the_covariances():
    joint = fb.Joint(GAUSSIAN, (stats.norm(1, 1), stats.norm(0, 3)))
    covariances = np.array([1 + 1.8, 9 + 1.8])
    expected = [1, 0] + covariances / covariances.sum() ** 0.5 * N.pdf(N.ppf(0.99)) / 0.01
    assert joint.allocation(0.99) == pytest.approx(expected, rel=3e-4)


def test_allocation_shares_the_atom_at_the_quantile():
    joint = fb.Joint(fb.Independence(), (stats.poisson(2), stats.poisson(3)))
    shortfalls = joint.shortfall(np.add, [0.3, 0.99])
    assert joint.allocation([0.3, 0.99]) == pytest.approx(np.outer(shortfalls, [0.4, 0.6]), 1e-6)


@pytest.mark.slow
def test_allocation_under_heavy_tails():
    joint = fb.Joint(fb.Comonotone(), (stats.pareto(1.13), E))
    expected = [100 ** (1 / 1.13) * 1.13 / 0.13, np.log(100) + 1]
    assert joint.allocation(0.99) == pytest.approx(expected, rel=3e-4)
    first, second = fb.Joint(fb.Independence(), (stats.pareto(0.9), E)).allocation(0.99)
    assert first == np.inf and second == pytest.approx(1, abs=0.02)


def test_each_draw_has_its_own_allocation():
    law, shortfall = PRIOR.allocation(0.95), PRIOR.shortfall(np.add, 0.95)
    assert np.sum(law).draws == pytest.approx(shortfall.draws, rel=1e-6)
    for i in (law.draws[:, 1].argmin(), law.draws[:, 1].argmax()):
        assert (np.abs(law.draws[i] - PRIOR[i].allocation(0.95)) < 0.03 * law.std()).all()


@pytest.mark.slow
@pytest.mark.parametrize(
    "margins",
    [
        (stats.poisson(1), stats.binom(4, 0.3)),
        (fb.Mixture([0, E], [0.6, 0.4]), N),
    ],
)
def test_observed_rank_correlations_are_those_of_a_large_sample(margins):
    joint = fb.Joint(GAUSSIAN, margins)
    x, y = joint.rvs(100_000, rng=0).T
    assert joint.spearman_rho(observed=True) == pytest.approx(stats.spearmanr(x, y)[0], abs=0.01)
    assert joint.kendall_tau(observed=True) == pytest.approx(stats.kendalltau(x, y)[0], abs=0.008)


def test_a_summary_of_tied_data_offers_both_correlations():
    margins = stats.bernoulli(0.5), stats.bernoulli(0.5)
    rows = fb.Joint(D, margins).rvs(100, rng=0)
    posterior = fb.Joint(fb.PermutationMixture(2, 2), margins).update(rows, draws=100, rng=0)
    assert "latent copula" in posterior.summary()
    phi = 4 * posterior.cdf(0, 0) - 1
    assert posterior.kendall_tau(observed=True).draws == pytest.approx(phi.draws)


def test_a_condition_on_a_count_needs_few_points():
    counts, sizes = stats.poisson(3), []

    def total(x, y):
        sizes.append(len(x))
        return x + y

    level = fb.Joint(fb.Independence(), (counts, E)).given(lambda x, y: x > 2).quantile(total, 0.9)
    k = np.arange(3, 40)
    assert counts.pmf(k) @ E.cdf(level - k) / counts.sf(2) == pytest.approx(0.9, abs=1e-4)
    assert sum(sizes) < 10**6

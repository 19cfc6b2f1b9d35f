import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from multivariate.laws import coupling, gaussians, joints, random_mixtures
from scipy import stats
from support import assert_within

import frechetbayes as fb
from frechetbayes.multivariate.importance import Proposal
from frechetbayes.multivariate.integrals import integral
from frechetbayes.questions.requests import Integral

CORRELATION = np.array(
    [[1, 0.6, -0.3, 0.2], [0.6, 1, 0.1, 0.4], [-0.3, 0.1, 1, 0], [0.2, 0.4, 0, 1]]
)
NORMAL = coupling(gaussians(CORRELATION[None]), [stats.norm()] * 4)
MIXED = coupling(random_mixtures(0, 3, [3]), [stats.expon(), stats.poisson(3), stats.norm()])
SEEDS = st.integers(0, 2**32)


def total(*x):
    return sum(x)


@given(SEEDS, st.integers(1, 5), st.floats(1e-6, 1 - 1e-6))
def test_every_ordered_margin_is_exact(seed, width, level):
    law = coupling(random_mixtures(seed, width), [stats.gamma(2)] * width)
    points = np.where(np.eye(width), stats.gamma(2).ppf(level), np.inf)
    np.testing.assert_allclose(law.cdf(points), level, rtol=2e-3, atol=0)
    np.testing.assert_allclose(law.cdf(points), level, atol=1e-5)
    np.testing.assert_allclose(law.sf(np.where(np.eye(width), points, -1)), 1 - level, rtol=2e-3)


@given(SEEDS, st.lists(st.integers(1, 6), min_size=1, max_size=3))
def test_every_known_margin_of_categories_is_exact(seed, levels):
    rng = np.random.default_rng(seed)
    targets = [rng.dirichlet(np.ones(n)) * (np.arange(n) != 3) for n in levels]
    targets = {c: shares / shares.sum() for c, shares in enumerate(targets)}
    raked = random_mixtures(seed, 1, levels, size=5).raked(targets)
    np.testing.assert_allclose(raked.weights.sum(axis=1), 1, atol=1e-12)
    for c, shares in targets.items():
        np.testing.assert_allclose(raked.shares(c), np.tile(shares, (5, 1)), atol=1e-12)
        np.testing.assert_allclose(raked.marginal([], [c]).probabilities.sum(axis=2), 1, atol=1e-9)


@settings(max_examples=6)
@given(SEEDS)
def test_samples_have_the_margins_and_the_rank_correlations(seed):
    law = coupling(random_mixtures(seed, 3), [stats.uniform()] * 3)
    rows = law.rvs(20_000, rng=0)
    assert all(stats.kstest(column, "uniform").pvalue > 1e-5 for column in rows.T)
    assert_within(np.corrcoef(rows.T), law.spearman_rho(), 0.007)
    assert_within(stats.kendalltau(rows[:, 0], rows[:, 2])[0], law.kendall_tau()[0, 2], 0.005)


def test_a_gaussian_law_has_its_closed_forms():
    exact, points = stats.multivariate_normal(cov=CORRELATION), np.array([[0.3, -1, 2, 0], [1] * 4])
    np.testing.assert_allclose(NORMAL.logpdf(points), exact.logpdf(points), atol=1e-4)
    np.testing.assert_allclose(NORMAL.cdf(points), exact.cdf(points), rtol=0.01)
    np.testing.assert_allclose(NORMAL.sf(-points), exact.cdf(points), rtol=0.01)
    rho, tau = 6 / np.pi * np.arcsin(CORRELATION / 2), 2 / np.pi * np.arcsin(CORRELATION)
    np.testing.assert_allclose(NORMAL.spearman_rho(), rho, atol=5e-4)
    np.testing.assert_allclose(NORMAL.kendall_tau(), tau, atol=5e-4)
    sd, cut = np.sqrt(CORRELATION.sum()), stats.norm.ppf(0.999)
    shortfall = sd * stats.norm.pdf(cut) / 0.001
    assert NORMAL.quantile(total, 0.999) == pytest.approx(sd * cut, rel=0.01)
    assert NORMAL.probability(lambda *x: sum(x) > sd * cut) == pytest.approx(0.001, rel=0.03)
    shares = NORMAL.allocation(0.999)
    np.testing.assert_allclose(shares, shortfall * CORRELATION.sum(axis=0) / sd**2, atol=0.05)
    assert shares.sum() == pytest.approx(NORMAL.shortfall(total, 0.999), rel=1e-12)


def test_a_gaussian_law_has_its_conditional_laws():
    slopes = np.linalg.solve(CORRELATION[:2, :2], CORRELATION[:2, 3])
    exact = stats.norm(slopes @ [1, -2], np.sqrt(1 - slopes @ CORRELATION[:2, 3]))
    values = NORMAL.given({0: 1, 1: -2})
    np.testing.assert_allclose(
        values.quantile(lambda *x: x[3], [0.1, 0.999]), exact.ppf([0.1, 0.999]), atol=0.02
    )
    rows = values.rvs(1000, rng=0)
    assert (rows[:, :2] == [1, -2]).all()
    assert stats.kstest(rows[:, 3], exact.cdf).pvalue > 1e-4
    mean = 0.6 * stats.norm.pdf(4) / stats.norm.sf(4)
    for condition in {0: fb.Interval(4, np.inf)}, lambda *x: x[0] > 4:
        assert NORMAL.given(condition).expect(lambda *x: x[1]) == pytest.approx(mean, rel=0.01)
    rows = NORMAL.given(lambda *x: x[0] > 4).rvs(500, rng=0)
    assert rows[:, 0].min() > 4
    assert_within(rows[:, 1].mean(), mean, 0.04)


def test_a_far_shortfall_under_heavy_tails_is_right_to_two_percent():
    margin = stats.lomax(1.8)
    law = coupling(random_mixtures(1, 5), [margin] * 5)
    cut = margin.isf(0.001)
    assert law.shortfall(lambda *x: x[2], 0.999) == pytest.approx(cut + (1 + cut) / 0.8, rel=0.005)
    # The largest of five independent losses has a cdf in closed form.
    apart = coupling(gaussians(np.eye(5)[None]), [margin] * 5)
    tails = np.geomspace(1e-30, 0.001, 20_001)
    exact = np.trapezoid(margin.isf(-np.expm1(np.log1p(-tails) / 5)), tails) / 0.001
    assert apart.shortfall(lambda *x: np.max(x, axis=0), 0.999) == pytest.approx(exact, rel=0.02)
    assert coupling(random_mixtures(1, 3), [stats.lomax(0.9)] * 3).expect(total) == np.inf


def test_atoms_intervals_and_labels_condition_as_rejection_does():
    rows = MIXED.rvs(200_000, rng=0)
    kept = rows[(rows[:, 0] > 0.2) & (rows[:, 1] == 3) & (rows[:, 3] == "a"), 2].astype(float)
    by_values = MIXED.given({0: fb.Interval(0.2, np.inf), 1: 3, 3: "a"})
    by_event = MIXED.given(lambda x, k, y, label: (x > 0.2) & (k == 3) & (label == "a"))
    for law in by_values, by_event:
        assert_within(law.expect(lambda x, k, y, label: y), kept.mean(), stats.sem(kept))


def test_the_density_of_atoms_and_labels_adds_up():
    counts = coupling(random_mixtures(2, 3, [2]), [stats.binom(2, 0.4)] * 3)
    cells = [[*np.unravel_index(i, (3, 3, 3)), label] for i in range(27) for label in "ab"]
    assert counts.pdf(cells).sum() == pytest.approx(1, abs=0.02)
    assert np.isnan(MIXED.pdf([[np.nan, 1, 0, "a"]])).all()
    assert MIXED.pdf([-1, 1, 0, "a"]) == 0


def test_a_pair_answers_as_the_whole_does():
    pair, both = MIXED.marginal(2, 0), MIXED.marginal(0, 1, 2)
    assert isinstance(pair, fb.Coupling)
    assert pair.cdf(0.3, 1) == pytest.approx(both.cdf([1, np.inf, 0.3]), rel=1e-9)
    assert pair.spearman_rho() == pytest.approx(MIXED.spearman_rho()[0, 2], abs=1e-9)
    expected = both.probability(lambda x, k, y: x > y)
    assert pair.probability(lambda y, x: x > y) == pytest.approx(expected, abs=0.004)
    expected = both.given({2: 1.0}).expect(lambda x, k, y: x)
    assert pair.conditional_mean(x=1.0) == pytest.approx(expected, rel=0.01)
    assert pair.conditional_cdf(pair.conditional_ppf(0.9, x=1), x=1) == pytest.approx(0.9, abs=1e-3)
    corners = pair.copula.cdf(*np.meshgrid(*2 * [np.arange(4) / 3], indexing="ij"))
    np.testing.assert_allclose(pair.mass(3), np.diff(np.diff(corners).T).T, atol=1e-3)


def test_noise_is_taken_out_of_the_spread_and_counted_in_the_error():
    rho = np.random.default_rng(0).normal(0.3, 0.002, 400)
    draws = joints(gaussians(np.eye(3) + (1 - np.eye(3)) * rho[:, None, None]), [stats.norm()] * 3)
    exact = np.sqrt(3 + 6 * rho) * stats.norm.ppf(0.99)
    request = Integral.of_tail("quantile", total, 0.99, 0.01)
    answer = integral(request, 400, lambda: Proposal(draws, {}, None, np.random.default_rng(0)))
    assert_within(answer.values().mean(), exact.mean(), answer.error)
    assert 0.7 < answer.values().std() / exact.std() < 1.4


@pytest.mark.parametrize(
    ("ask", "words"),
    [
        (lambda: MIXED.cdf([1, 1, 1, "a"]), "unordered category"),
        (lambda: MIXED.allocation(0.9), "every variable to be a number"),
        (lambda: MIXED.given({1: 2.5}), "no mass"),
        (lambda: MIXED.given({3: "z"}), "not one of its categories"),
        (lambda: MIXED.marginal(0, 0), "different variables"),
        (lambda: MIXED.marginal("height"), "marginal names 'height'"),
        (lambda: NORMAL.pdf([1, 2]), "each of 4 variables"),
        (lambda: NORMAL.expect(lambda *x: np.log(x[0])), "is NaN at"),
        (lambda: NORMAL.given(lambda *x: x[0] == x[1]).expect(total), "never happened"),
    ],
)
def test_a_bad_question_is_refused_by_name(ask, words):
    with pytest.raises((TypeError, ValueError), match=words):
        ask()

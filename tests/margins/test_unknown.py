"""The tails of unknown margins, and censored values under unknown and random ones."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import stats
from support import assert_within

import frechetbayes as fb
from frechetbayes.data.pairs import Column
from frechetbayes.margins.turnbull import turnbull

UNIFORM = stats.uniform()


def alone(x, margin=None, draws=250):
    """The posterior of a margin, beside a variable that is independent of it."""
    y = np.random.default_rng(1).random(len(x.low if isinstance(x, fb.Interval) else x))
    prior = fb.Joint(fb.Independence(), (margin, UNIFORM))
    return prior.update(x, y, draws=draws, serial=False, rng=0)


def test_questions_beyond_the_sample_get_wide_answers():
    law = stats.lomax(2.0)
    x = law.rvs(1000, random_state=0)
    posterior, top = alone(x), x.max()
    answers = [
        (posterior.sf(2 * top, 0), law.sf(2 * top)),
        (posterior.quantile(lambda x, y: x, 0.9999), law.ppf(0.9999)),
        (posterior.expect(lambda x, y: np.clip(x - top, 0, top)), top / (1 + top) / (1 + 2 * top)),
    ]
    for answer, truth in answers:
        low, high = answer.interval(0.99)
        assert 0 <= low < truth < high < np.inf and high > 3 * low
    assert posterior.probability(lambda x, y: x <= 2 * top).std() > 0
    assert posterior.conditional_mean(x=2 * top).mean() == pytest.approx(0.5, abs=1e-3)


def test_ordinary_data_keep_their_moments():
    x = np.random.default_rng(0).normal(size=200)
    posterior = alone(x)
    for power in (1, 2):
        law, error = posterior.expect(lambda x, y, p=power: x**p), stats.sem(x**power)
        assert_within(law.mean(), np.mean(x**power), error, 1)
        assert error * 0.9 < law.std() < error * 1.5


@pytest.mark.parametrize(
    ("law", "least", "greatest"),
    [
        (stats.lognorm(1.0), 0, np.inf),
        (stats.weibull_max(1.5), -np.inf, 0),
        (stats.beta(1, 1), 0, 1),
        (stats.randint(1, 6), 1, 5),
        (stats.bernoulli(0.01), 0, 1),
    ],
    ids=["positive", "negative", "proportion", "scale", "binary"],
)
def test_bounds_and_signs_stay(law, least, greatest):
    posterior = alone(law.rvs(300, random_state=0))
    assert not posterior.cdf(least - 1e-9, 1).draws.any()
    assert not posterior.sf(greatest, 0).draws.any()


@pytest.mark.parametrize("sign", [1, -1])
def test_a_tail_has_the_weight_of_the_row_at_which_it_starts(sign):
    x = np.sort(np.random.default_rng(0).normal(size=30))[::sign]
    posterior, start = alone(x, draws=1000), x[-5] + sign * 1e-9
    beyond = posterior.sf(start, 0) if sign > 0 else posterior.cdf(start, 1)
    assert stats.kstest(beyond.draws, stats.beta(5, 25).cdf).pvalue > 1e-3


def test_a_tail_that_is_drawn_heavier_is_drawn_longer():
    x = np.sort(np.random.default_rng(0).exponential(size=400))
    mass, further = alone(x, draws=500).sf([x[-20] + 1e-9, x[-20] + 1], 0).draws.T
    assert stats.spearmanr(mass, further / mass).statistic > 0.2


def test_counts_are_seldom_taken_to_end_at_the_greatest_one():
    samples = np.random.default_rng(0).poisson(2, (200, 100))
    bounded = [not alone(x, draws=25).sf(x.max(), 0).draws.any() for x in samples]
    assert np.mean(bounded) < 0.08


def test_a_cap_and_an_atom_at_zero_are_bounds():
    x = np.random.default_rng(0).normal(1, 1, 300).clip(0, 2.5)
    assert alone(x).cdf([-1e-9, 2.5], 1).draws == pytest.approx(np.tile([0, 1], (1000, 1)))


@pytest.mark.parametrize("step", [1, 0.25, 100])
def test_discrete_values_stay_on_their_lattice(step):
    x = step * np.random.default_rng(0).negative_binomial(2, 0.2, 300)
    values = alone(x).predictive().rvs(50_000, rng=0)[:, 0]
    assert values.max() > x.max() and values.min() == 0 and not (values % step).any()


def test_a_heavy_lower_tail_widens_the_upper_one():
    levels = (np.arange(100) + 0.5) / 100
    light = stats.norm.ppf(levels)
    heavy = np.where(levels < 0.5, stats.t.ppf(levels, 2), light)
    narrow, wide = (
        np.quantile(alone(x, draws=4000).batch.x.ppf(np.array([[0.9999]])), 0.95)
        for x in (light, heavy)
    )
    assert wide > 1.2 * narrow


@pytest.mark.parametrize(
    ("correlation", "least", "most"), [(0.98, 0.5, 1), (0, -0.2, 0.2), (-0.98, -0.2, 0.2)]
)
def test_tails_err_together_when_their_extremes_share_rows(correlation, least, most):
    law = stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]])
    posterior = fb.fit(law.rvs(400, random_state=0), draws=400, rng=0)
    far = [posterior.quantile(f, 0.9999).draws for f in (lambda x, y: x, lambda x, y: y)]
    assert least < stats.spearmanr(*far).statistic < most


def test_categories_get_no_tail(tmp_path):
    levels = list("abcdef")
    x = pd.Categorical.from_codes(np.repeat(range(6), [1, 9, 30, 30, 9, 1]), levels, ordered=True)
    fb.save(alone(pd.Series(x)), tmp_path / "saved")
    posterior = fb.load(tmp_path / "saved")
    assert posterior.cdf("f", 1).draws == pytest.approx(1)
    assert posterior.probability(lambda x, y: x <= "c").mean() == pytest.approx(0.5, abs=0.01)


@settings(max_examples=15)
@given(
    x=st.lists(st.floats(-1e6, 1e6) | st.integers(-3, 3), min_size=10, max_size=40),
    seed=st.integers(0, 2**32),
)
@pytest.mark.filterwarnings("ignore::frechetbayes.warnings.ModelWarning")
def test_every_draw_is_a_law(x, seed):
    draws, levels = (
        alone(np.array(x, float), draws=5).batch.x,
        np.random.default_rng(seed).random(50),
    )
    levels = np.sort([*levels, 1e-9, 1 - 1e-9])[None]
    values = draws.ppf(levels)
    low, high = draws.spans(values)
    assert np.isfinite(values).all() and (np.diff(values) >= 0).all()
    assert (np.diff(high) >= -1e-12).all() and high + draws.sf(values) == pytest.approx(1)
    assert (draws.cdf(np.nextafter(values, np.inf)) >= levels - 1e-6).all()
    assert (draws.cdf(np.nextafter(values, -np.inf) - 1e-5) <= levels + 1e-6).all()
    assert (low <= high + 1e-12).all()


def censored_sample(n):
    x, limit = np.random.default_rng(0).exponential([[1.0], [2.0]], (2, n))
    return x, fb.Interval(np.minimum(x, limit), np.where(x <= limit, x, np.inf))


def test_turnbull_is_kaplan_meier_under_right_censoring():
    _, seen = censored_sample(200)
    (_, high), mass = turnbull(Column(seen.low, seen.high), np.ones(200))
    expected = stats.ecdf(stats.CensoredData.right_censored(seen.low, seen.high == np.inf)).cdf
    finite = np.isfinite(high)
    assert (mass.cumsum() / 200)[finite] == pytest.approx(expected.evaluate(high[finite]), abs=2e-3)


@pytest.mark.parametrize(
    "margin",
    [None, fb.DirichletProcess(1, stats.expon()), fb.PolyaTree(stats.expon(), 0.1)],
    ids=repr,
)
def test_censored_values_have_greenwoods_error(margin):
    _, seen = censored_sample(1500)
    at = np.array([0.3, 1.0, 2.5])
    law = alone(seen, margin).cdf(at, 1)
    expected = stats.ecdf(stats.CensoredData.right_censored(seen.low, seen.high == np.inf)).cdf
    band = expected.confidence_interval(0.6827)
    errors = (band.high.evaluate(at) - band.low.evaluate(at)) / 2
    assert_within(law.mean(), expected.evaluate(at), errors, 0.5)
    assert law.std() == pytest.approx(errors, rel=0.15)


def test_values_beyond_a_limit_are_given_to_the_tail():
    x = np.random.default_rng(0).exponential(size=2000)
    posterior = alone(fb.Interval(np.minimum(x, 2.5), np.where(x > 2.5, np.inf, x)))
    low, high = posterior.sf([2.5, 4.0], 0).interval(0.99)
    assert (low < np.exp([-2.5, -4])).all() and (np.exp([-2.5, -4]) < high).all()


def test_rows_known_only_by_their_class():
    x = np.random.default_rng(0).normal(size=500)
    law = alone(fb.Interval(np.floor(x), np.floor(x) + 1)).cdf([0, 0.5], 1)
    assert_within(law.mean()[0], np.mean(x < 0), law.std()[0], 0.3)
    assert law.std()[0] == pytest.approx(0.5 / 500**0.5, rel=0.15)
    assert law.std()[1] > 1.5 * law.std()[0]


class Rate(fb.RandomMargin):
    def sample(self, y, rng):
        return stats.expon(scale=1 / rng.gamma(2 + len(y), 1 / (1 + y.sum())))


def test_censored_values_under_a_margin_of_the_user():
    y, limit = np.array([0.3, 1.2, 2.0, 2.0]), np.array([0.3, 1.2, np.inf, np.inf])
    law = Rate().update(fb.Interval(y, limit), draws=40, rng=0).sf(1.0)
    assert_within(law.mean(), (1 + 1 / (1 + y.sum())) ** -4, 2 * law.mcse)

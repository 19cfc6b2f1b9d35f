import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats
from support import assert_within

import frechetbayes as fb

PAIRS = np.triu_indices(3, 1)
JOBS = {"clerk": 0.5, "nurse": 0.3, "pilot": 0.2}
MARGINS = {"job": fb.Empirical(list(JOBS), list(JOBS.values())), "age": stats.norm(40, 10)}


def people(size, rng):
    """Pay rises with age and differs by job, and is missing for most of the old."""
    job, age = rng.choice(3, size, p=list(JOBS.values())), rng.normal(40, 10, size)
    frame = pd.DataFrame(
        {
            "pay": np.array([30, 20, 45])[job] + 0.6 * (age - 40) + rng.normal(0, 3, size),
            "job": np.array(list(JOBS))[job],
            "age": age,
            "children": rng.poisson(age / 25),
        },
        index=[f"p{i}" for i in range(size)],
    )
    return frame.assign(pay=frame.pay.mask((age > 42) & (rng.random(size) < 0.75))), frame.pay


FRAME, PAY = people(200, np.random.default_rng(0))


@pytest.fixture(scope="module")
def posterior():
    return fb.fit(FRAME, margins=MARGINS, nan_policy="keep", draws=25, rng=0)


@given(draw=st.integers(0, 99), age=st.floats(10, 70))
def test_every_draw_has_the_known_margins(posterior, draw, age):
    law = posterior[draw]
    assert law.marginal("age").cdf([age]) == pytest.approx(MARGINS["age"].cdf(age), abs=1e-5)
    shares = law.marginal("job").pdf([[job] for job in JOBS])
    np.testing.assert_allclose(shares, list(JOBS.values()), atol=1e-10)


def test_gaps_that_depend_on_another_column_leave_no_bias(posterior):
    law = posterior.expect(lambda pay, *_: pay)
    assert FRAME.pay.mean() < 29
    assert_within(law.mean(), 30, law.std(), 3)
    assert law.std() < 1


def test_means_by_category_are_found(posterior):
    for job, mean in zip(JOBS, [30, 20, 45], strict=True):
        law = posterior.given({"job": job}).expect(lambda pay, *_: pay)
        assert_within(law.mean(), mean, law.std(), 3)
        assert law.std() < 2


def test_imputations_keep_what_was_observed_and_cover_the_rest(posterior):
    copies, gaps = posterior.impute(FRAME[FRAME.columns[::-1]], size=40, rng=0), FRAME.pay.isna()
    pd.testing.assert_frame_equal(copies[0][~gaps].astype(FRAME.dtypes), FRAME[~gaps])
    low, high = np.quantile([copy.pay[gaps] for copy in copies], [0.05, 0.95], axis=0)
    assert np.mean((low < PAY[gaps]) & (PAY[gaps] < high)) > 0.7
    assert np.mean(high - low) < 0.6 * 3.3 * PAY.std()


def test_answers_carry_the_names(posterior):
    rows = posterior.rvs(50, rng=0)
    assert list(rows) == list(FRAME)
    assert set(rows.job) == set(JOBS)
    assert (rows.children % 1 == 0).all()
    rho = posterior.spearman_rho()
    assert rho.to_frame().loc[("age", "pay"), "low"] > 0.3
    pair = posterior.marginal("age", "pay")
    np.testing.assert_allclose((pair.spearman_rho() - rho[1, 0]).draws, 0, atol=1e-9)
    summary = posterior.summary()
    assert "Spearman's rho of pay and age" in summary
    assert f"taken as at random: {FRAME.pay.isna().sum()}" in summary
    assert posterior.predictive_check(replicates=50, rng=0).p_value.min() > 0
    assert posterior.plot().axes[-1].get_xlabel() == "children"


def test_a_saved_or_pickled_posterior_answers_alike(posterior, tmp_path):
    for part in posterior, posterior[3], posterior.copula:
        fb.save(part, tmp_path / "saved")
        for again in fb.load(tmp_path / "saved"), pickle.loads(pickle.dumps(part)):
            pd.testing.assert_frame_equal(again.rvs(20, rng=1), part.rvs(20, rng=1))
    pair = posterior.marginal("age", "pay")
    fb.save(pair, tmp_path / "saved")
    assert fb.load(tmp_path / "saved").cdf(40, 30).mean() == pair.cdf(40, 30).mean()


def test_unknown_margins_err_together():
    rng = np.random.default_rng(1)
    rows = rng.normal(size=(100, 1)) + 0.4 * rng.normal(size=(100, 3))
    law = fb.fit(rows, draws=100, rng=0).expect(lambda *x: sum(x))
    # Margins that erred independently would give 0.6 of this.
    assert law.std() == pytest.approx(stats.sem(rows.sum(axis=1)), rel=0.2)


def correlated(size, rng, correlation=0.5):
    common, own = rng.normal(size=(size, 1)), rng.normal(size=(size, 3))
    return np.sqrt(correlation) * common + np.sqrt(1 - correlation) * own


@pytest.mark.parametrize("case", ["plain", "tied", "gaps", "weighted"])
def test_unknown_margins_match_a_bayesian_bootstrap_of_whole_rows(case):
    rng = np.random.default_rng(2)
    rows = correlated(400, rng, 0.9)
    rows = rows.round() if case == "tied" else rows
    weights = rng.uniform(0.5, 1.5, 400) if case == "weighted" else None
    seen = np.where((case == "gaps") & (rng.random(rows.shape) < 0.02), np.nan, rows)
    posterior = fb.fit(seen, weights=weights, nan_policy="keep", draws=1000, rng=0)
    shares = rng.exponential(size=(4000, 400)) * (1 if weights is None else weights)
    errors = []
    for cut in -1.0, 0.0, 1.0:
        exact = shares @ (rows <= cut) / shares.sum(axis=1, keepdims=True)
        own = posterior.cdf(np.where(np.eye(3), cut, np.inf)).draws
        np.testing.assert_allclose(own.std(axis=0), exact.std(axis=0), rtol=0.15)
        errors.append((np.corrcoef(own.T) - np.corrcoef(exact.T))[np.triu_indices(3, 1)])
    # Margins that shared only their errors in location and scale would be 0.13 short.
    assert abs(np.mean(errors)) < 0.06


def test_gaps_that_hide_a_tail_are_filled_near_it():
    rows = correlated(300, np.random.default_rng(3), 0.9)
    hidden = np.where((rows[:, :1] > 0.7) & [False, True, False], np.nan, rows)
    posterior = fb.fit(hidden, nan_policy="keep", draws=50, rng=0)
    low, high = posterior.marginal(1).quantile(lambda y: y, 0.99).interval()
    assert low < stats.norm.ppf(0.99) < high < 7


def test_correlations_are_not_weakened():
    rng, errors = np.random.default_rng(4), []
    for _ in range(4):
        rows = correlated(150, rng)
        rho = fb.fit(rows, margins=[stats.norm()] * 3, draws=200, chains=1, rng=rng).spearman_rho()
        estimate = 6 / np.pi * np.arcsin(np.corrcoef(rows.T) / 2)
        errors.append((rho.mean() - estimate)[*PAIRS] / rho.std()[*PAIRS])
    assert abs(np.mean(errors)) < 0.15


def test_weights_correct_the_copula_the_margins_and_the_shares():
    rng = np.random.default_rng(5)
    rows = correlated(1000, rng)
    share = np.where(rows[:, 0] * rows[:, 1] > 0, 0.25, 0.75) * np.where(rows[:, 2] > 0, 1, 0.4)
    kept = rng.random(len(rows)) < share
    data = {
        **dict(zip("xyz", rows[kept].T, strict=True)),
        "sign": np.where(rows[kept, 2] > 0, "+", "-"),
    }
    margins = {"y": fb.Parametric(stats.norm)}
    posterior = fb.fit(data, margins=margins, weights=1 / share[kept], draws=50, rng=0)
    x, y, z = rows[kept].T
    # With each answer goes its influence function, whose weighted sum gives its standard error.
    for law, truth, influence in (
        (posterior.spearman_rho()[0, 1], 0.4826, x * y - (x**2 + y**2) / 4),
        (posterior.margins["y"].parameters["loc"], 0, y),
        (posterior.margins["y"].parameters["scale"], 1, (y**2 - 1) / 2),
        (posterior.expect(lambda x, y, z, sign: z), 0, z),
        (posterior.probability(lambda x, y, z, sign: sign == "+"), 0.5, (z > 0) - 0.5),
    ):
        assert_within(law.mean(), truth, law.std(), 3)
        error = np.linalg.norm(influence / share[kept]) / np.sum(1 / share[kept])
        assert law.std() == pytest.approx(error, rel=0.25)


def test_each_answer_has_its_own_design_effect():
    rng, group = np.random.default_rng(6), np.arange(400) // 10
    rows = np.column_stack([rng.normal(size=(40, 2))[group], rng.normal(size=(400, 2))])
    posterior = fb.fit(rows, clusters=group, draws=50, rng=0)
    sd = posterior.spearman_rho().std()
    assert sd[0, 1] == pytest.approx(40**-0.5, rel=0.3)
    assert sd[2, 3] == pytest.approx(400**-0.5, rel=0.3)
    law = posterior.expect(lambda *x: x[0] - x[1] + x[2])
    sums = (rows[:, :3] @ [1, -1, 1]).reshape(40, 10).mean(axis=1)
    assert law.std() == pytest.approx(stats.sem(sums), rel=0.2)


def test_a_prior_has_its_margins_and_learns_from_censored_rows():
    prior = fb.Joint(fb.Smooth(), [stats.expon()] * 3).with_draws(40, rng=0)
    np.testing.assert_allclose(prior.cdf([1, np.inf, np.inf]).draws, 1 - np.exp(-1), atol=1e-5)
    rng = np.random.default_rng(2)
    x, y, z = stats.expon.ppf(
        stats.norm.cdf(0.8 * rng.normal(size=80) + 0.6 * rng.normal(size=(3, 80)))
    )
    capped = fb.Interval(np.minimum(z, 1), np.where(z > 1, np.inf, z))
    posterior = prior.update({"x": x, "y": y, "z": capped}, draws=25, rng=0)
    rho = posterior.spearman_rho()
    assert_within(rho.mean()[0, 2], 0.62, rho.std()[0, 2], 3)
    assert (posterior.impute(size=1, rng=0)[0]["z"][z > 1] > 1).all()


@pytest.mark.parametrize(
    ("data", "options", "words"),
    [
        (FRAME, {}, "'pay' has a missing value"),
        (FRAME.dropna(), {"margins": {"wage": None}}, "margins names 'wage'"),
        (FRAME.dropna(), {"margins": [None] * 3}, "3 margins, but 4 columns"),
        (FRAME.dropna(), {"margins": {"age": stats.uniform()}}, "'age' has .* cannot produce"),
        (FRAME.assign(pay=np.nan), {"nan_policy": "keep"}, "'pay' has no value at all"),
        (np.zeros((5, 41)), {}, "at most 40 columns"),
        ({"a": range(600), "b": [f"id{i}" for i in range(600)]}, {}, "'b' has 600"),
    ],
)
def test_bad_data_are_refused_by_name(data, options, words):
    with pytest.raises(ValueError, match=words):
        fb.fit(data, **options)

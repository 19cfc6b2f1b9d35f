"""What every prior promises, under every kind of margin. A new prior joins the list PRIORS."""

import copy
import pickle
from functools import cache

import numpy as np
import pandas as pd
import pytest
from calibration import MARGINS, PRIORS
from hypothesis import given, settings
from hypothesis import strategies as st
from support import assert_mean, assert_within

import frechetbayes as fb

TRUTH = [[0.3, 0.2], [0.2, 0.3]]
QUICK = {"draws": 100, "rng": 0}


def with_posterior(*kinds):
    """Each prior under these margins. Tests of one model go to one worker, and share its fit."""
    cases = [
        pytest.param(name, kind, marks=pytest.mark.xdist_group(f"{name}-{kind}"))
        for name in PRIORS
        for kind in kinds
    ]
    return pytest.mark.parametrize(("name", "kind"), cases)


each_prior = pytest.mark.parametrize("name", PRIORS)
each_model = with_posterior(*MARGINS)


@cache
def data(kind):
    margins = MARGINS["discrete" if kind == "discrete" else "continuous"]()
    return fb.Joint(fb.Checkerboard(TRUTH), margins).rvs(30, rng=1)


@cache
def posterior(name, kind):
    return fb.Joint(PRIORS[name](), MARGINS[kind]()).update(data(kind), **QUICK)


def centre(kind):
    return np.sort(data(kind), axis=0)[17]


def assert_copulas(draws):
    mass = draws.mass(7).draws
    assert mass.min() >= 0
    assert np.abs(np.array([mass.sum(axis=1), mass.sum(axis=2)]) - 1 / 7).max() < 1e-10


@each_prior
@settings(max_examples=5)
@given(seed=st.integers(0, 2**32))
def test_prior_draws_are_copulas(name, seed):
    assert_copulas(PRIORS[name]().with_draws(5, rng=seed))


@each_prior
@settings(max_examples=4)
@given(pairs=st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), max_size=6))
def test_any_points_give_a_posterior_of_copulas(name, pairs):
    post = PRIORS[name]().update(pairs, draws=5, rng=0)
    assert len(post) == 20 and post.diagnostics.converged
    assert_copulas(post)


@each_model
def test_draws_keep_their_margins(name, kind):
    post = posterior(name, kind)
    assert len(post) == 400 and post.diagnostics.converged
    assert_copulas(post)
    if kind != "unknown":
        points, margin = np.array([0.5, 1.0, 2.0]), MARGINS[kind]()[0]
        for found in (post.cdf(points, np.inf).draws, post.predictive().cdf(points, np.inf)):
            assert np.abs(found - margin.cdf(points)).max() < 1e-10


@each_model
def test_the_questions_agree_with_each_other(name, kind):
    post, (a, b) = posterior(name, kind), centre(kind)
    below, above = post.cdf(a, b), post.sf(a, b)
    sides = post.cdf([a, np.inf], [np.inf, b]).draws.sum(axis=1)
    assert above.draws == pytest.approx(1 - sides + below.draws, abs=1e-9)
    found = post.probability(lambda x, y: (x <= a) & (y <= b))
    assert np.std(found.draws - below.draws) < 0.25 * below.std()
    assert found.mean() == pytest.approx(below.mean(), abs=0.05 * below.std() + 1e-4)
    level = post.conditional_ppf(0.3, x=a).draws[5]
    assert post[5].conditional_cdf(level + 1e-9, x=a) >= 0.3 - 1e-9
    assert post[5].conditional_cdf(level - 1e-6, x=a) <= 0.3
    assert post[5].cdf(a, b) == pytest.approx(below.draws[5])
    assert post[-1].kendall_tau() == pytest.approx(post.kendall_tau().draws[-1], abs=1e-3)
    assert (post.mutual_information().draws >= -1e-12).all()


@each_model
def test_samples_follow_the_predictive(name, kind):
    post, (a, b), size = posterior(name, kind), centre(kind), 20_000
    x, y = post.predictive().rvs(size, rng=0).T
    for values, law in (
        ((x <= a) & (y <= b), post.cdf(a, b)),
        (x * y, post.expect(lambda x, y: x * y)),
    ):
        assert_within(values.mean(), law.mean(), values.std() / size**0.5)
    values = post.conditional_rvs(size, y=b, rng=0)
    assert_within(values.mean(), post.conditional_mean(y=b).mean(), values.std() / size**0.5)
    tail = post.quantile(lambda x, y: x + y, 0.8).draws
    assert (post.shortfall(lambda x, y: x + y, 0.8).draws >= tail - 1e-3).all()


@each_model
def test_copies_answer_alike(name, kind, tmp_path):
    post, point = posterior(name, kind), centre(kind)
    twins = [pickle.loads(pickle.dumps(post)), copy.deepcopy(post)]
    if name != "random-density":
        fb.save(post, tmp_path / "posterior")
        twins.append(fb.load(tmp_path / "posterior"))
    for twin in twins:
        assert np.array_equal(twin.cdf(*point).draws, post.cdf(*point).draws)
        assert repr(twin) == repr(post) and twin.diagnostics == post.diagnostics


@each_model
def test_it_can_be_read(name, kind):
    post = posterior(name, kind)
    text = post.summary()
    assert "30 observations" in text and ("held fixed" in text) == (kind != "unknown")
    tree = post.to_datatree()
    assert tree["posterior"]["spearman_rho"].size == 400
    assert np.isfinite(tree["log_likelihood"]["pair"]).all()
    assert np.isfinite(post.predictive_check(replicates=5, rng=0).replicated).all()


@with_posterior("continuous")
def test_threads_and_containers_change_nothing(name, kind):
    prior, (x, y) = fb.Joint(PRIORS[name](), MARGINS[kind]()), data(kind).T
    expected = posterior(name, kind).spearman_rho().draws
    for threads, pairs in ((1, (list(x), pd.Series(y))), (4, (pd.Series(x), pd.Series(y)[::-1]))):
        found = prior.update(*pairs, threads=threads, **QUICK)
        assert np.array_equal(found.spearman_rho().draws, expected)


@with_posterior("discrete")
def test_two_updates_equal_one(name, kind):
    prior, pairs = fb.Joint(PRIORS[name](), MARGINS[kind]()), data(kind)
    twice = prior.update(pairs[:10], **QUICK).update(pairs[10:], **QUICK).spearman_rho()
    once = posterior(name, kind).spearman_rho()
    assert_within(twice.mean(), once.mean(), np.hypot(twice.mcse, once.mcse))


@each_prior
def test_the_posterior_is_the_prior_weighted_by_the_likelihood(name):
    """Lemma 1, with few enough pairs for importance sampling to be the reference."""
    prior, pairs = fb.Joint(PRIORS[name](), MARGINS["discrete"]()), data("discrete")[:6]
    post, draws = prior.update(pairs, draws=400, rng=0), prior.with_draws(3000, rng=1)
    alone = fb.Joint(fb.Independence(), prior.margins).logpdf(pairs).sum()
    weights = np.exp(draws.logpdf(pairs).draws.sum(axis=1) - alone)
    error = weights.std() / weights.mean() / len(weights) ** 0.5
    assert_within(
        post.log_evidence, np.log(weights.mean()), np.hypot(error, post.log_evidence_error)
    )
    weights, rho, found = weights / weights.sum(), draws.spearman_rho().draws, post.spearman_rho()
    error = np.linalg.norm(weights * (rho - weights @ rho))
    assert_within(found.mean(), weights @ rho, np.hypot(error, found.mcse))


@each_prior
def test_no_rows_leave_the_prior(name):
    post = PRIORS[name]().update(np.empty((0, 2)), **QUICK)
    assert post.log_evidence == 0
    assert_mean(post.cdf(0.3, 0.6), PRIORS[name]().with_draws(2000, rng=1).cdf(0.3, 0.6).mean(), 6)


@each_prior
@pytest.mark.parametrize("kind", MARGINS)
@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        (([1, np.nan], [1, 2]), {}, "x has a missing value at position 1"),
        (([1, 2], [1, 2, 3]), {}, "x and y must have one length"),
        (([1, 2], [1, np.inf]), {}, "y must be finite"),
        ((["1", "2"], [1, 2]), {}, "x must hold real numbers"),
        (([1], [1]), {"draws": 0}, "draws must be at least 1"),
        (([1], [1]), {"draws": 10**12}, "draws must be at most"),
        (([1], [1]), {"rng": -1}, "rng must be"),
        (([1], [1]), {"nan_policy": "drop"}, "nan_policy must be"),
    ],
)
def test_bad_input_is_named(name, kind, arguments, options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.Joint(PRIORS[name](), MARGINS[kind]()).update(*arguments, **options)


@with_posterior("continuous")
def test_thin_events_and_functions_that_reduce_their_arrays(name, kind):
    post = posterior(name, kind)
    thin = post.probability(lambda x, y: (x > 1.0) & (x <= 1.003))
    assert thin.mean() == pytest.approx(np.diff(MARGINS[kind]()[0].cdf([1.0, 1.003]))[0], rel=0.02)
    if name == "listed":
        reducing = post.expect(lambda x, y: np.max([x, y]), tolerance=0.01)
        assert reducing.mean() == pytest.approx(post.expect(np.maximum).mean(), rel=0.01)


@each_prior
def test_a_declared_order_and_a_seed_sequence_are_respected(name):
    (x, y), seed = data("discrete")[:8].T, np.random.SeedSequence(0)
    codes, labels = np.minimum(x // 2, 2).astype(int), ["small", "medium", "large"]
    sizes = pd.Series(pd.Categorical.from_codes(codes, labels, ordered=True))
    every = pd.Series(pd.Categorical(labels, labels, ordered=True))
    labelled, coded = (
        fb.Joint(PRIORS[name](), (fb.Empirical(values), MARGINS["discrete"]()[1]))
        .update(column, y, draws=5, rng=seed)
        .spearman_rho()
        for values, column in ((every, sizes), ([0, 1, 2], codes))
    )
    assert np.array_equal(labelled.draws, coded.draws)

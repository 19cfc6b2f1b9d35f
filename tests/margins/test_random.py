"""The three random margins alone, against formulas and forward simulation."""

import copy
import pickle

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_mean, assert_within

import frechetbayes as fb
from frechetbayes.margins import restaurant as seating

NORMAL, UNIFORM = stats.norm(), stats.uniform()
COIN = fb.Empirical([0, 1, 2], [0.5, 0.3, 0.2])

PRIORS = {
    "dirichlet": lambda base: fb.DirichletProcess(None, base),
    "pitman-yor": lambda base: fb.PitmanYor(1.5, 0.4, base),
    "polya": lambda base: fb.PolyaTree(base, depth=10),
}
EACH = pytest.mark.parametrize("make", PRIORS.values(), ids=PRIORS)


def assert_same_moments(law, simulated):
    for power in (1, 2, 3):
        ours, theirs = law.draws**power, simulated**power
        error = np.hypot(stats.sem(ours), stats.sem(theirs))
        assert_within(ours.mean(axis=0), theirs.mean(axis=0), error)


def sticks(c, d, size, rng, count=300):
    """Pitman-Yor weights by stick-breaking; the last column is what is left."""
    shares = rng.beta(1 - d, np.reshape(c, (-1, 1)) + d * np.arange(1, count + 1), (size, count))
    left = np.cumprod(1 - shares, axis=1)
    return np.column_stack([shares[:, 0], shares[:, 1:] * left[:, :-1], left[:, -1]])


def test_pitman_yor_prior_follows_its_sticks():
    rng, t = np.random.default_rng(1), np.array([0.1, 0.5])
    weights = sticks(0.5, 0.4, 4000, rng)
    below = rng.random(weights.shape)[..., None] <= t
    law = fb.PitmanYor(0.5, 0.4, UNIFORM).cdf(t)
    assert_same_moments(law, np.einsum("ds,dst->dt", weights, below))


@pytest.mark.parametrize("concentration", [-0.2, 2.0, None])
def test_pitman_yor_posterior_on_a_discrete_base_is_the_weighted_prior(concentration):
    rng, y, size = np.random.default_rng(1), np.array([0, 2, 2, 2, 2, 1, 2]), 12_000
    c = rng.uniform(0, 10, size) if concentration is None else concentration
    weights, labels = sticks(c, 0.4, size, rng, 120), rng.choice(3, (size, 120), p=[0.5, 0.3, 0.2])
    masses = np.stack([(weights[:, :-1] * (labels == j)).sum(axis=1) for j in range(3)], axis=1)
    masses += weights[:, -1:] * [0.5, 0.3, 0.2]
    likelihood = masses[:, y].prod(axis=1)
    shares, law = likelihood / likelihood.sum(), fb.PitmanYor(concentration, 0.4, COIN)
    draws = law.update(y, rng=0).cdf([0, 1]).draws
    for power in (1, 2):
        values = masses.cumsum(axis=1)[:, :2] ** power
        error = np.sqrt(shares**2 @ (values - shares @ values) ** 2)
        assert_within(
            (draws**power).mean(axis=0), shares @ values, np.hypot(error, stats.sem(draws**power))
        )


def test_pitman_yor_posterior_on_a_continuous_base_follows_forward_simulation():
    # Three draws from the prior's sticks, kept when just the first two fall on one atom.
    rng, size = np.random.default_rng(1), 12_000
    c = rng.uniform(0, 10, size)
    weights = sticks(c, 0.3, size, rng)
    atoms = (weights.cumsum(axis=1)[:, None] < rng.random((size, 3, 1))).sum(axis=2)
    kept = (atoms[:, 0] == atoms[:, 1]) & (atoms[:, 1] != atoms[:, 2]) & (atoms[:, 0] < 300)
    places = rng.random(weights.shape)
    np.put_along_axis(places, atoms[:, 1:], [[0.2, 0.7]], axis=1)
    simulated = np.stack([(weights * (places <= t)).sum(axis=1) for t in (0.1, 0.2, 0.8)], axis=1)
    posterior = fb.PitmanYor(None, 0.3, UNIFORM).update([0.2, 0.7, 0.2], rng=0)
    assert_same_moments(posterior.cdf([0.1, 0.2, 0.8]), simulated[kept])


def test_large_table_counts_scale_from_the_exact_ones(monkeypatch):
    y = np.repeat([0, 1, 2], [900, 100, 500])
    exact = fb.PitmanYor(1, 0.5, COIN).update(y)._seating.typical[1]
    monkeypatch.setattr(seating, "_EXACT_COUNT", 200)
    np.testing.assert_allclose(fb.PitmanYor(1, 0.5, COIN).update(y)._seating.typical[1], exact, 0.1)


def test_pitman_yor_without_a_discount_is_the_dirichlet_process():
    y = [0, 2, 2, 1]
    expected = fb.DirichletProcess(None, COIN).update(y).cdf(1).mean()
    assert_mean(fb.PitmanYor(None, 0, COIN).update(y, rng=0).cdf(1), expected)


def test_pitman_yor_warns_of_the_weight_that_the_base_keeps():
    y = np.random.default_rng(0).normal(size=200)
    with pytest.warns(fb.ModelWarning, match=r"weight 0\.303.*keep at least 0\.3 "):
        posterior = fb.PitmanYor(1, 0.3, stats.norm(20)).update(y, rng=0)
    assert_mean(posterior.sf(10), 61 / 201)


def test_polya_tree_follows_forward_simulation():
    rng, y, t = np.random.default_rng(1), np.array([0.1, 0.15, 0.7]), np.array([0.12, 0.5, 0.9])
    masses = np.ones((40_000, 1))
    for level in range(1, 5):
        left = rng.beta(0.5 * level**2, 0.5 * level**2, masses.shape)
        masses = np.stack([masses * left, masses * (1 - left)], axis=2).reshape(len(masses), -1)
    simulated = masses @ np.clip(16 * t - np.arange(16)[:, None], 0, 1)
    prior = fb.PolyaTree(NORMAL, 0.5, depth=4)
    assert_same_moments(prior.cdf(NORMAL.ppf(t)), simulated)
    likelihood = masses[:, (16 * y).astype(int)].prod(axis=1)
    kept = rng.random(len(masses)) * likelihood.max() < likelihood
    assert_same_moments(prior.update(NORMAL.ppf(y), rng=0).cdf(NORMAL.ppf(t)), simulated[kept])


def test_a_polya_draw_has_the_density_of_its_cdf():
    draw = fb.PolyaTree(NORMAL).update([0.3, 1.0], rng=0)[5]
    t = np.array([-6.0, -0.7, 0.31, 2.0])
    slope = (draw.cdf(t + 1e-8) - draw.cdf(t - 1e-8)) / 2e-8
    np.testing.assert_allclose(np.exp(draw.log_density(t)), slope, 1e-5)
    assert draw.sf(9) / draw.sf(8) == pytest.approx(NORMAL.sf(9) / NORMAL.sf(8))


def test_polya_tree_warns_when_the_base_misses_the_data():
    with pytest.warns(fb.ModelWarning, match="one leaf"):
        fb.PolyaTree(NORMAL).update(np.linspace(8, 9, 50))


@pytest.mark.parametrize("base", [NORMAL, stats.poisson(2), fb.Mixture([0, NORMAL], [1, 2])])
@EACH
def test_the_prior_is_centred_on_its_base(make, base):
    t = np.array([-0.5, 0, 1, 2.5])
    draws = make(base).cdf(t).draws
    assert_within(draws.mean(axis=0), base.cdf(t), stats.sem(draws))


@pytest.mark.parametrize("base", [NORMAL, stats.poisson(2)])
def test_dirichlet_draws_have_the_exact_laws(base):
    posterior = fb.DirichletProcess(None, base).update([0, 1, 1, 3, 1], rng=0)
    for law in (
        posterior.cdf(1),
        posterior.sf(2.5),
        posterior.expect(np.cos),
        posterior.base_weight,
    ):
        assert law.exact
        t = np.quantile(law.draws, [0.05, 0.3, 0.6, 0.95])
        assert_within(law.cdf(t), [0.05, 0.3, 0.6, 0.95], 0.5 / np.sqrt(4000))


@EACH
@given(
    y=st.lists(st.integers(0, 6), max_size=4),
    discrete=st.booleans(),
    seed=st.integers(0, 2**32),
)
def test_a_draw_is_one_law_however_it_is_asked(make, y, discrete, seed):
    base = stats.poisson(3) if discrete else stats.norm(3, 2)
    draws = make(base).update(y, draws=2, rng=seed).batch
    t = np.sort(
        np.concatenate([y, np.random.default_rng(seed).normal(3, 3, 20), [-np.inf, np.inf]])
    )
    cdf = draws.cdf(t[None])
    assert (np.diff(cdf) >= 0).all() and (cdf[:, [0, -1]] == [0, 1]).all()
    np.testing.assert_allclose(draws.sf(t[None]), 1 - cdf, atol=1e-10)
    np.testing.assert_array_equal(
        draws.take(np.array([5, 2])).cdf(t[None, ::-3]), cdf[[5, 2], ::-3]
    )
    q = np.random.default_rng(seed).random((8, 10))
    low, high = draws.spans(draws.ppf(q))
    assert (low - 1e-9 <= q).all() and (q <= high + 1e-9).all()


@EACH
def test_updates_add_up_in_any_order_and_form(make):
    prior, y = make(NORMAL), [0.5, -1.0, 0.5, 2.0]
    once = prior.update(y, draws=5, rng=1).ppf([0.3, 0.9]).draws
    first = prior.update(pd.Series([2.0, None, 0.5]), nan_policy="omit")
    twice = first.update(np.float32(y[:2]), draws=5, rng=1)
    for posterior in (twice, copy.deepcopy(twice), pickle.loads(pickle.dumps(twice))):
        np.testing.assert_array_equal(posterior.ppf([0.3, 0.9]).draws, once)
    assert repr(twice).endswith("given 4 values")
    assert np.isnan(twice.cdf([np.nan, 0]).mean()).tolist() == [True, False]


class Shifted(fb.RandomMargin):
    """A normal law of unit variance, with a standard normal prior on its mean."""

    def sample(self, y, rng):
        precision = 1 + len(y)
        return stats.Normal(mu=rng.normal(y.sum() / precision, precision**-0.5), sigma=1)


@pytest.mark.slow
def test_one_method_makes_a_random_margin():
    posterior = Shifted().update([1.0, 2.0], draws=50).update([5.0], draws=20, rng=0)
    assert_mean(posterior.ppf(0.5), 2)
    assert_mean(posterior.cdf(1.0), special.ndtr(-1 / np.sqrt(1.25)))
    np.testing.assert_allclose(posterior.expect(lambda y: y).draws, posterior.ppf(0.5).draws, 0.02)


def test_a_sample_that_is_no_law_is_named():
    class Broken(fb.RandomMargin):
        def sample(self, y, rng):
            return 0.5

    with pytest.raises(TypeError, match=r"the result of Broken\.sample must be a SciPy"):
        Broken().cdf(0)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.PitmanYor(1, 1, NORMAL), "discount must be at least 0 and below 1"),
        (lambda: fb.PitmanYor(-0.5, 0.5, NORMAL), "concentration must be finite and above"),
        (lambda: fb.PolyaTree(NORMAL, depth=40), "depth must be at most 20"),
        (lambda: fb.PolyaTree(NORMAL, 0), "concentration must be positive"),
        (lambda: fb.PolyaTree(UNIFORM).update([0.5, 2]), "y must lie between 0 and 1.*position 1"),
        (lambda: fb.DirichletProcess(1, COIN).update([1, 0.5]), "can produce, but has 0.5"),
        (lambda: fb.DirichletProcess(1, NORMAL).update([np.nan]), "missing value at position 0"),
        (lambda: fb.DirichletProcess(1, NORMAL).ppf(2), "q must lie between 0 and 1"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises(ValueError, match=message):
        call()

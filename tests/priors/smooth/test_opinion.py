"""`Smooth(spearman=)` and `Smooth(kendall=)`."""

import pickle

import numpy as np
import pytest
from scipy import special, stats

import frechetbayes as fb

LAW = stats.beta(14, 6, loc=-1, scale=2)
EXPERT = fb.Smooth(spearman=LAW)


@pytest.mark.parametrize(
    ("prior", "measure"),
    [
        (EXPERT, "spearman_rho"),
        pytest.param(fb.Smooth(kendall=LAW), "kendall_tau", marks=pytest.mark.slow),
    ],
)
def test_the_prior_has_the_law_and_exact_margins(prior, measure):
    prior = prior.with_draws(1000, rng=0)
    # A third of the draws are effective, and 1.95 is Kolmogorov's point at the level 0.001.
    assert stats.ks_1samp(getattr(prior, measure)().draws, LAW.cdf).statistic < 1.95 / 333**0.5
    np.testing.assert_allclose(prior.cdf([0.3, 1], [1, 0.6]).draws, [[0.3, 0.6]] * 1000, atol=1e-9)


@pytest.mark.slow
def test_the_posterior_and_its_evidence_are_those_of_weighted_prior_draws():
    pairs = np.random.default_rng(0).random((10, 2))
    prior = EXPERT.with_draws(3000, rng=1)
    logs, rho = prior.logpdf(pairs).draws.sum(axis=1), prior.spearman_rho().draws
    weights = special.softmax(logs)
    mean, effective = weights @ rho, 1 / (weights @ weights) / 3
    posterior = EXPERT.update(pairs, draws=250, rng=0)
    law = posterior.spearman_rho()
    assert abs(law.mean() - mean) < 4 * law.std() * (1 / effective + 1 / 400) ** 0.5
    assert law.std() == pytest.approx((weights @ (rho - mean) ** 2) ** 0.5, rel=0.15)
    error = np.hypot(posterior.log_evidence_error, effective**-0.5)
    assert abs(posterior.log_evidence - special.logsumexp(logs) + np.log(3000)) < 4 * error


def test_unknown_margins_are_resampled_with_the_copula_and_saved(tmp_path):
    x, y = np.random.default_rng(0).normal(size=(2, 60))
    posterior = fb.Joint(EXPERT, (None, None)).update(x, y, draws=25, rng=0)
    rho, level = posterior.spearman_rho().draws, posterior.cdf(0, np.inf).draws
    assert posterior.diagnostics.choices["resampled_from"] >= len(rho) == len(level) == 100
    fb.save(posterior, tmp_path / "expert.fb")
    loaded = fb.load(tmp_path / "expert.fb")
    assert repr(loaded) == repr(posterior)
    assert "spearman=beta(14, 6" in repr(loaded.model)


def test_an_opinion_that_the_data_rule_out_is_refused(monkeypatch):
    monkeypatch.setattr("frechetbayes.inference.importance.MOST_TILTED", 400)
    pairs = np.random.default_rng(0).random((500, 2))
    with pytest.raises(ValueError, match="widen the opinion"):
        fb.Smooth(spearman=stats.uniform(0.8, 0.1)).update(pairs, draws=25, rng=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"spearman": LAW, "kendall": LAW}, "not both"),
        ({"spearman": 0.5}, "spearman must be a SciPy distribution"),
        ({"kendall": stats.norm()}, r"kendall must be a law on \(-1, 1\).*32%"),
        ({"spearman": stats.bernoulli(0.5)}, "spearman must be a continuous law"),
    ],
)
def test_bad_opinions_are_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.Smooth(**options)


def test_an_opinion_is_about_two_variables():
    with pytest.raises(TypeError, match=r"not Smooth\(spearman"):
        fb.Joint(EXPERT, (None, None, None))


def test_a_prior_that_has_been_used_can_be_pickled():
    prior = fb.Smooth(spearman=LAW)
    rho = prior.with_draws(20, rng=0).spearman_rho().draws
    copy = pickle.loads(pickle.dumps(prior))
    np.testing.assert_array_equal(copy.with_draws(20, rng=0).spearman_rho().draws, rho)

"""Against exact rational values."""

import numpy as np
import pytest
from support import assert_mean, assert_within, reference_cases

import frechetbayes as fb
from frechetbayes.laws.sampled import SampledLaw


def fitted(prior, given):
    return prior.update(given["x"], given["y"], rng=0, threads=1)


def assert_moments(post, law, mean, sd):
    assert_mean(law, mean)
    if law.exact:
        np.testing.assert_allclose(law.var(), np.square(sd), rtol=1e-9, atol=1e-12)
    else:
        squares = SampledLaw.of((law.draws - mean) ** 2, chains=post.diagnostics.chains)
        assert_mean(squares, np.square(sd))


def assert_common(post, given, expected):
    assert post.diagnostics.converged
    assert post.log_evidence_error == 0
    assert post.log_evidence == pytest.approx(expected["log_evidence"], abs=1e-10)
    assert_moments(post, post.spearman_rho(), expected["spearman_mean"], expected["spearman_sd"])
    law = post.cdf(*np.transpose(given["rectangles"]))
    assert_moments(post, law, expected["rectangle_mean"], expected["rectangle_sd"])


def assert_shares(got, expected, ess):
    """The mean of a quantity in [0, 1] bounds its variance."""
    expected = np.asarray(expected)
    assert_within(got, expected, np.sqrt(expected * (1 - expected) / ess), 4)


@pytest.mark.parametrize("case", reference_cases("perm_all"))
def test_all_permutations(case):
    given, expected = case["inputs"], case["expected"]
    post = fitted(fb.PermutationMixture(given["k"], given["alpha"]), given)
    assert_common(post, given, expected)
    assert_mean(post.mass(), np.divide(expected["mean_D"], given["k"]))
    named = post.permutation_weights(given["query_permutations"])
    assert_shares(named, expected["mean_U"], post.diagnostics.ess)
    by_rank = post.permutation_weights()
    np.testing.assert_allclose(by_rank[fb.permutations.rank(given["query_permutations"])], named)
    assert by_rank.sum() == pytest.approx(1)


@pytest.mark.slow
@pytest.mark.parametrize("case", reference_cases("perm_large_k"))
def test_large_k(case):
    given, expected = case["inputs"], case["expected"]
    k = given["k"]
    prior = fb.PermutationMixture(k, given["alpha"])
    post = prior.update(given["x"], given["y"], draws=500 if k < 100 else 15, rng=0, threads=1)
    assert_common(post, given, expected)
    centres = (np.transpose(given["query_cells"]) + 0.5) / k
    # A cell that is seldom hit has a sample variance that says little.
    assert_shares(post.pdf(*centres).mean() / k, expected["mean_D_at_cells"], len(post) / 2)


@pytest.mark.parametrize("case", reference_cases("perm_subset", "prior", "posterior"))
def test_listed_permutations(case):
    given, expected = case["inputs"], case["expected"]
    post = fitted(fb.PermutationMixture.over(given["permutations"], given["alphas"]), given)
    assert_common(post, given, expected)
    assert_mean(post.mass(), np.divide(expected["mean_D"], given["k"]))
    assert_shares(post.permutation_weights(), expected["mean_U"], post.diagnostics.ess)
    for corner, levels, chances in zip(
        given["rectangles"], given["levels"], expected["rectangle_cdf"], strict=True
    ):
        law = post.cdf(*corner)
        assert law.exact == (case["kind"] == "prior")
        if law.exact:
            np.testing.assert_allclose(law.cdf(levels), chances, atol=2e-9)
        else:
            assert_shares(law.cdf(levels), chances, post.diagnostics.ess)


@pytest.mark.parametrize("case", reference_cases("perm_subset", "zero_evidence"))
def test_data_that_no_listed_permutation_can_produce(case):
    given = case["inputs"]
    with pytest.raises(ValueError, match=r"cell \(\d, \d\), which none of the listed"):
        fitted(fb.PermutationMixture.over(given["permutations"], given["alphas"]), given)


@pytest.mark.parametrize("case", reference_cases("perm_random_k"))
def test_random_k(case):
    given, expected = case["inputs"], case["expected"]
    law = dict(zip(given["k_values"], given["k_prior"], strict=True))
    post = fitted(fb.PermutationMixture(law, given["alpha"]), given)
    assert_common(post, given, expected)
    exact = dict(zip(law, expected["k_posterior"], strict=True))
    assert post.k_probabilities == pytest.approx(exact, abs=1e-10)
    assert_mean(post.pdf(given["query_x"], given["query_y"]), expected["predictive_density"])
    for k, evidence in zip(law, expected["log_evidence_by_k"], strict=True):
        alone = fb.PermutationMixture(k, given["alpha"]).update(given["x"], given["y"], rng=0)
        assert alone.log_evidence == pytest.approx(evidence, abs=1e-10)

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import integrate, stats
from support import assert_within

from frechetbayes.laws.beta import BetaMixture, Rule
from frechetbayes.laws.dirichlet_mean import NODES, DirichletMean, Pushforward


def law(values, alpha, **options):
    return DirichletMean(np.array(values, float), np.array(alpha, float), None, **options)


@pytest.mark.parametrize("p", [1e-3, 0.4, 3.0, 1e6])
@pytest.mark.parametrize("q", [1e-2, 1.0, 1e7])
def test_the_inversion_gives_the_beta_law_of_two_values(p, q):
    levels = np.array([1e-9, 0.02, 0.5, 0.9, 1 - 1e-6])
    z = np.clip(stats.beta(p, q).ppf(levels), 1e-100, 1 - 1e-12)
    got = law([1, 0], [p, q])._inverted(z, np.zeros(5, int))
    np.testing.assert_allclose(got, stats.beta(p, q).cdf(z), rtol=1e-8)


def test_flat_weights_on_three_values_give_a_triangular_law():
    got, exact = law([1, 2, 5], [1, 1, 1]), stats.triang(0.25, 1, 4)
    t, q = np.linspace(0, 6, 25), np.linspace(0, 1, 11)
    np.testing.assert_allclose(got.cdf(t), exact.cdf(t), atol=1e-11)
    np.testing.assert_allclose(got.ppf(q), exact.ppf(q), atol=1e-9)
    np.testing.assert_allclose([got.mean(), got.var()], exact.stats())


def test_a_uniform_base_gives_the_density_of_diaconis_and_kemperman():
    one = np.ones(1)
    base = Pushforward(
        np.empty((1, 0)), np.empty(0), NODES[None, None], one, one / 2, one / 12, 0 * one
    )
    got = law([], [], base=base, rule=Rule.at(1.0))

    def density(z):
        return np.e / np.pi * np.sin(np.pi * z) * z**-z * (1 - z) ** (z - 1)

    for z in (0.001, 0.3, 0.5, 0.97):
        assert got.cdf(z) == pytest.approx(integrate.quad(density, 0, z, epsabs=1e-13)[0], abs=1e-9)
    assert got.var() == pytest.approx(1 / 24)


def test_each_element_of_an_array_has_its_own_law():
    values, alpha = np.array([[0.3, 0, 1], [0.3, 2, 2], [0.3, 2, 5], [9, 9, 9]]), [1, 1, 1, 0]
    got = law(values, alpha)
    expected = [0.3, 2 * stats.beta(2, 1).ppf(0.2), stats.triang(0.25, 1, 4).ppf(0.2)]
    np.testing.assert_allclose(got.ppf(0.2), expected)
    assert got.var()[0] == 0
    assert got.cdf([0.29, 0.3])[:, 0].tolist() == [0, 1]


@given(st.integers(0, 10**6), st.integers(3, 40), st.floats(-1.5, 5))
def test_quantiles_match_simulation(seed, count, power):
    rng = np.random.default_rng(seed)
    values, alpha = rng.standard_cauchy(count), 10**power * rng.uniform(0.5, 2, count)
    got, q = law(values, alpha), np.array([0.025, 0.4, 0.975])
    draws, t = rng.dirichlet(alpha, 4000) @ values, got.ppf(q)
    slack = 1e-9 * np.ptp(values)
    assert np.all(got.cdf(t - slack) <= q + 1e-8)
    assert np.all(got.cdf(t + slack) >= q - 1e-8)
    chance = got.cdf(t + slack)
    error = np.sqrt(chance * (1 - chance) / 4000)
    assert_within((draws[:, None] <= t + slack).mean(axis=0), chance, error)


@pytest.mark.parametrize("shape", [np.abs, np.reciprocal, lambda z: (z > 3.5) + np.sign(z) / 1e3])
def test_merging_many_atoms_keeps_the_law(shape):
    values = shape(np.random.default_rng(0).normal(size=20_000))
    merged, whole = law(values, np.ones(20_000)), law(np.c_[values, values], np.ones(20_000))
    np.testing.assert_allclose(whole.cdf(merged.ppf([0.01, 0.6]))[:, 0], [0.01, 0.6], atol=1e-9)


def test_quantiles_at_large_shapes_are_those_of_scipy():
    p, q = (side.ravel() for side in np.meshgrid(*2 * [[499, 501, 3e3, 1e6, 1e9]]))
    levels, exact = np.array([[2e-4], [0.025], [0.5], [0.9998]]), stats.beta(p, q)
    got = BetaMixture(p, q, 0 * p, 0 * p, Rule.at(1.0)).ppf(levels)
    assert np.abs((got - exact.ppf(levels)) / exact.std()).max() < 1e-7


def test_a_mixture_of_betas_inverts_its_cdf():
    seen, share = np.array([0.0, 0, 3, 5]), np.array([0, 0.2, 0.5, 1])
    beta = BetaMixture(seen, 5 - seen, share, 1 - share, Rule(np.array([0.5, 30]), np.ones(2) / 2))
    quantile = beta.ppf(np.array([[0.1], [0.9]]))
    np.testing.assert_allclose(beta.cdf(quantile), [[1, 0.1, 0.1, 1], [1, 0.9, 0.9, 1]])
    assert quantile[:, [0, 3]].tolist() == [[0, 1], [0, 1]]

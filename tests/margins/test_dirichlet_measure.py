import numpy as np
import pytest
from scipy import integrate, stats
from support import assert_within

import frechetbayes as fb
from frechetbayes.margins.dirichlet_measure import DirichletMeasure

Y = np.array([0.0, 1.0, 1.0, 3.0, 2.0])
BASES = {
    "continuous": (stats.norm(1, 2), lambda rng, size: rng.normal(1, 2, size)),
    "discrete": (stats.poisson(2), lambda rng, size: rng.poisson(2, size)),
    "mixed": (
        fb.Mixture([0, stats.expon()], [1, 3]),
        lambda rng, size: rng.exponential(1, size) * (rng.random(size) > 0.25),
    ),
}


def stick_breaking(measure, draw_base, size, rng):
    """Sorted atoms and weights of draws from the posterior, by Sethuraman's construction."""
    c = measure.concentration.sample(size, rng)[:, None]
    sticks = rng.beta(1, c + measure.n, (size, 200))
    weights = sticks * np.cumprod(np.insert(1 - sticks[:, :-1], 0, 1, axis=1), axis=1)
    fresh = rng.random(sticks.shape) < c / (c + measure.n)
    atoms = np.where(fresh, draw_base(rng, sticks.shape), rng.choice(Y, sticks.shape))
    order = np.argsort(atoms, axis=1)
    return np.take_along_axis(atoms, order, 1), np.take_along_axis(weights, order, 1)


@pytest.mark.parametrize(
    ("kind", "concentration"), [("continuous", None), ("discrete", None), ("mixed", 2.5)]
)
def test_exact_laws_match_stick_breaking(kind, concentration):
    base, draw_base = BASES[kind]
    measure, size = DirichletMeasure(concentration, base).updated(Y[:2]).updated(Y[2:]), 4000
    atoms, weights = stick_breaking(measure, draw_base, size, np.random.default_rng(0))
    quantile = atoms[np.arange(size), (np.cumsum(weights, axis=1) >= 0.7).argmax(axis=1)]
    for law, draws in (
        (measure.cdf(np.array(1.0), None), (weights * (atoms <= 1)).sum(axis=1)),
        (measure.expect(np.cos, None), (weights * np.cos(atoms)).sum(axis=1)),
        (measure.ppf(np.array(0.7), None), quantile),
    ):
        assert_within(draws.mean(), law.mean(), law.std() / np.sqrt(size))
        squares = (draws - law.mean()) ** 2
        assert_within(squares.mean(), law.var(), squares.std() / np.sqrt(size))
        t = law.ppf([0.1, 0.5, 0.9])
        assert_within((draws[:, None] <= t).mean(axis=0), law.cdf(t), 0.5 / np.sqrt(size))
    assert measure.mean.cdf(np.array(1.0)) == pytest.approx(measure.cdf(np.array(1.0), None).mean())


@pytest.mark.parametrize("prior", [stats.halfcauchy(), stats.gamma(0.5)])
def test_a_random_concentration_mixes_the_beta_laws(prior):
    law = DirichletMeasure(prior, stats.uniform()).cdf(np.array(0.3), None)

    def below(q):
        return stats.beta.cdf(0.2, 0.3 * prior.ppf(q), 0.7 * prior.ppf(q))

    assert law.cdf(0.2) == pytest.approx(integrate.quad(below, 0, 1)[0], abs=1e-6)


def test_the_mean_of_a_cauchy_process_is_cauchy():
    law = DirichletMeasure(0.5, stats.cauchy()).expect(lambda y: y, None)
    np.testing.assert_allclose(law.cdf([-30, 1, 2]), stats.cauchy.cdf([-30, 1, 2]), atol=1e-9)
    np.testing.assert_allclose(law.interval(0.9), stats.cauchy.interval(0.9), rtol=1e-7)


@pytest.mark.parametrize(("index", "mean"), [(1.13, 1.13 / 0.13), (0.8, np.inf)])
def test_a_heavy_base_has_its_mean_or_none(index, mean):
    measure = DirichletMeasure(2, stats.pareto(index))
    law = measure.expect(lambda y: y, None)
    assert law.mean() == pytest.approx(mean, rel=1e-6)
    assert law.var() == np.inf
    assert np.isfinite(law.ppf(0.99))
    # A quantile at a uniform level is a draw from the base.
    levels, weights = np.polynomial.legendre.leggauss(24)
    means = measure.ppf((levels + 1) / 2, None).mean()
    assert weights @ means / 2 == pytest.approx(mean, rel=5e-3)


def test_an_extreme_between_nodes_is_found():
    law = DirichletMeasure(0.05, stats.uniform()).expect(lambda y: -((y - 0.3137) ** 2), None)
    assert law.ppf(1) == pytest.approx(0, abs=1e-9)

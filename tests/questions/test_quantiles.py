"""Quantiles and shortfalls against closed forms."""

import numpy as np
import pytest
from scipy import integrate, optimize, stats

import frechetbayes as fb


def total(x, y):
    return x + y


@pytest.mark.parametrize("q", [1e-6, 0.05, 0.5, 0.995, 1 - 1e-8])
def test_a_sum_of_exponentials(q):
    joint, law = fb.Joint(fb.Independence(), (stats.expon(), stats.expon())), stats.gamma(2)
    level = law.ppf(q)
    assert joint.quantile(total, q) == pytest.approx(level, rel=1e-4)
    expected = 2 * stats.gamma(3).sf(level) / (1 - q)
    assert joint.shortfall(total, q) == pytest.approx(expected, rel=2e-4)


def test_the_shortfall_at_tail_index_just_above_one():
    index, law = 1.13, stats.pareto(1.13)

    def over_exponential(g):
        return integrate.quad(lambda y: g(y) * np.exp(-y), 0, 40)[0]

    level = optimize.brentq(lambda t: over_exponential(lambda y: law.sf(t - y)) - 0.01, 45, 99)
    excess = over_exponential(lambda y: (level - y) ** (1 - index) / (index - 1))
    joint = fb.Joint(fb.Independence(), (law, stats.expon()))
    assert joint.shortfall(total, 0.99) == pytest.approx(level + excess / 0.01, rel=2e-4)


def test_a_divergent_shortfall_has_a_finite_quantile():
    joint = fb.Joint(fb.Independence(), (stats.pareto(0.8), stats.expon()))
    assert joint.quantile(lambda x, y: x, 0.99) == pytest.approx(100**1.25, rel=1e-4)
    assert joint.shortfall(total, 0.99) == np.inf


def test_a_discrete_sum_has_its_quantiles_on_its_values():
    joint, law = fb.Joint(fb.Independence(), (stats.poisson(2), stats.poisson(3))), stats.poisson(5)
    levels = np.array([0.01, 0.3, law.cdf(4), law.cdf(7), 0.999])
    assert joint.quantile(total, levels).tolist() == [1, 4, 4, 7, 13]
    excess = np.maximum(np.arange(99) - 13, 0) @ law.pmf(np.arange(99))
    assert joint.shortfall(total, 0.999) == pytest.approx(13 + excess / 0.001, rel=1e-6)


def test_a_layer_has_atoms_at_its_ends():
    joint = fb.Joint(fb.Independence(), (stats.expon(), stats.expon()))
    found = joint.quantile(lambda x, y: np.clip(x + y - 2, 0, 3), [0.3, 0.9, 0.99])
    assert found == pytest.approx([0, stats.gamma(2).ppf(0.9) - 2, 3], rel=1e-4)


@pytest.mark.parametrize("question", ["quantile", "shortfall"])
@pytest.mark.parametrize("concentration", [0.3, 30])
def test_each_draw_gets_its_own_answer(question, concentration):
    margins = stats.lognorm(1.0), stats.gamma(2.0)
    prior = fb.Joint(fb.PermutationMixture(5, concentration), margins).with_draws(300, rng=0)
    law = getattr(prior, question)(total, 0.9)
    checked = [0, 1, 2, law.draws.argmin(), law.draws.argmax()]
    alone = [getattr(prior[i], question)(total, 0.9) for i in checked]
    assert law.draws[checked] == pytest.approx(alone, abs=0.06 * law.std())


def test_a_quantile_beyond_the_sample_follows_each_draws_own_tail():
    x, y = stats.lomax(2).rvs((2, 1000), random_state=0)
    posterior = fb.Joint(fb.Independence(), (None, None)).update(x, y, draws=50, rng=0)
    expected = posterior.conditional_ppf(0.9999, y=1.0).draws
    assert posterior.quantile(lambda x, y: x, 0.9999).draws == pytest.approx(expected, rel=0.03)


@pytest.mark.parametrize("q", [0, 1, -0.1, np.nan, 1e-20])
def test_bad_levels_are_refused(q):
    with pytest.raises(ValueError, match="q must"):
        fb.Independence().quantile(total, q)

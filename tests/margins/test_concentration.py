import warnings

import numpy as np
import pytest
from scipy import integrate, special, stats
from support import assert_within, reference_cases

import frechetbayes as fb
from frechetbayes.margins.concentration import Concentration

BASE = stats.uniform(-1, 2)


def prior(spec):
    match spec["family"]:
        case "gamma":
            return stats.gamma(spec["shape"], scale=1 / spec["rate"])
        case "half_cauchy":
            return stats.halfcauchy(scale=spec["scale"])
        case "half_normal":
            return stats.halfnorm(scale=spec["scale"])
    return stats.uniform(spec["low"], spec["high"] - spec["low"])


def sample(n, distinct):
    return np.resize(np.linspace(-0.9, 0.9, distinct), n)


def posterior(law, y, base=BASE):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", fb.ModelWarning)
        return fb.DirichletProcess(law, base).update(y)


@pytest.mark.parametrize("case", reference_cases("concentration", "posterior"))
def test_the_posterior_matches_exact_values(case):
    inputs, tolerance = case["inputs"], case["tolerance"]
    y = inputs.get("y") or sample(inputs["n"], inputs["distinct"])
    post = posterior(prior(inputs["prior"]), y)
    got = {
        "mean_alpha": post.concentration.mean(),
        "median_alpha": post.concentration.median(),
        "mean_weight": post.base_weight.mean(),
        "mean_one_minus_weight": 1 - post.base_weight.mean(),
        "log_normaliser": post._measure.concentration.table.log_total,
    }
    for name, expected in case["expected"].items():
        expected = np.inf if expected is None else expected
        np.testing.assert_allclose(got[name], expected, tolerance["rel"], tolerance["abs"])


@pytest.mark.parametrize("case", reference_cases("concentration", "limit"))
def test_the_regimes_match_exact_values(case):
    found = [fb.concentration_regime(prior(spec)) for spec in case["inputs"]["priors"]]
    assert [one.regime for one in found] == case["expected"]["regime"]
    weights = [one.limiting_base_weight for one in found]
    np.testing.assert_allclose(weights, case["expected"]["weight"], case["tolerance"]["rel"])


@pytest.mark.parametrize(
    ("law", "regime"),
    [
        (None, "light"),
        (3, "light"),
        (stats.weibull_min(1.01), "light"),
        (stats.gompertz(1), "light"),
        (stats.poisson(4, loc=1), "light"),
        (stats.truncate(stats.Normal(mu=3, sigma=2), lb=0), "light"),
        (stats.gamma(0.001, scale=1000), "exponential"),
        (stats.gamma(1e4, scale=1e-3), "exponential"),
        (stats.invgauss(1), "exponential"),
        (stats.geom(0.1), "exponential"),
        (stats.weibull_min(0.99), "heavy"),
        (stats.lognorm(0.01), "heavy"),
        (stats.exp(stats.Normal()), "heavy"),
        (stats.rice(1), "unknown"),
    ],
)
def test_tails_are_classified(law, regime):
    assert fb.concentration_regime(law).regime == regime


def test_a_billion_observations_reach_the_limit():
    none = np.empty(0)
    found = Concentration(stats.expon()).given(10**9, 10**9, none, none)
    assert found.moment(1) / 1e9 == pytest.approx(0.4659412723849929, rel=1e-7)


def test_a_trap_is_honoured_with_a_warning_that_gives_the_weight():
    with pytest.warns(fb.ModelWarning, match=r"exponential tail.*will keep 0\.318"):
        fb.DirichletProcess(stats.gamma(2), BASE).update(sample(200, 200))
    with pytest.warns(fb.ModelWarning, match=r"heavy tail.*will keep 1 "):
        fb.DirichletProcess(stats.halfcauchy(), BASE).update(sample(200, 200))
    fb.DirichletProcess(stats.gamma(2), BASE).update(sample(200, 12))


def test_the_default_keeps_its_coverage_under_a_wrong_base_and_a_half_normal_does_not():
    n = 2000
    counts = np.arange(900, 1101)
    chances = stats.binom(n, 0.5).pmf(counts)

    def coverage(law):
        # The interval for G(t) depends on the data only through the count below t.
        post = posterior(law, np.arange(n) / n * 1e-6 + 0.6)
        low, high = post.cdf((counts - 0.5) / n * 1e-6 + 0.6).interval(0.95)
        return chances @ ((low <= 0.5) & (high >= 0.5))

    assert coverage(None) > 0.945
    assert coverage(stats.halfnorm(scale=2)) < 0.85


@pytest.mark.parametrize("base", [stats.poisson(2), fb.Mixture([0, stats.expon()], [1, 3])])
def test_atoms_of_the_base_enter_the_likelihood(base):
    y = np.array([0, 0, 0, 1, 1, 4.0])
    shares = base.pmf([0, 1, 4]) if hasattr(base, "pmf") else None

    def density(c, power):
        atoms = (
            special.poch(c / 4, 3) * c**2
            if shares is None
            else special.poch(c * shares, [3, 2, 1]).prod()
        )
        return c**power * stats.halfnorm.pdf(c) * atoms / special.poch(c, 6)

    moments = [integrate.quad(density, 0, 12, args=(power,))[0] for power in (0, 1, 2)]
    law = posterior(stats.halfnorm(), y, base).concentration
    assert law.mean() == pytest.approx(moments[1] / moments[0], rel=1e-7)
    assert law.var() == pytest.approx(moments[2] / moments[0] - law.mean() ** 2, rel=1e-6)


@pytest.mark.parametrize(
    "law", [stats.gamma(0.3), stats.beta(0.2, 0.2, loc=1), stats.geom(0.2), stats.randint(1, 5)]
)
def test_without_data_the_prior_comes_back(law):
    found, q = fb.DirichletProcess(law, BASE).concentration, np.array([0.03, 0.4, 0.97])
    np.testing.assert_allclose([found.mean(), found.var()], law.stats(), rtol=1e-7)
    np.testing.assert_allclose(found.ppf(q), law.ppf(q), rtol=1e-6)
    np.testing.assert_allclose(found.cdf([1.3, 2]), law.cdf([1.3, 2]), rtol=1e-7)
    assert_within(found.draws.mean(), law.mean(), law.std() / np.sqrt(len(found.draws)))


def test_bad_priors_are_named():
    for law in (stats.norm(), stats.poisson(3), 0, -1.0, np.inf):
        with pytest.raises(ValueError, match="concentration must be"):
            fb.DirichletProcess(law, BASE)
    with pytest.raises(ValueError, match="underflows"):
        posterior(stats.rice(1), sample(10**4, 10**4)).concentration.mean()

import math
import pickle

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_mean, assert_within, reference_cases

import frechetbayes as fb


def line(u):
    return 1 - 2 * u


def bend(u):
    return special.eval_legendre(2, line(u))


def step(u):
    return np.where(u < 0.3, 0.7, -0.3)


def sd_error(law):
    """A bound on the standard error of a standard deviation, for a kurtosis of up to 9."""
    return math.sqrt(2) * law.mcse


def on_grid(features, counts, first, second):
    """The evidence and the posterior mean of two terms, each given as (nodes, weights)."""
    nodes = np.stack(np.meshgrid(first[0], second[0], indexing="ij"), -1).reshape(-1, 2)
    logs = np.log(np.outer(first[1], second[1])).ravel() + np.log1p(nodes @ features.T) @ counts
    return special.logsumexp(logs), special.softmax(logs) @ nodes


def gauss_nodes(law, count=80):
    low, high = law.support()
    nodes, weights = special.roots_legendre(count)
    nodes = low + (high - low) * (nodes + 1) / 2
    return nodes, weights * law.pdf(nodes) * (high - low) / 2


@pytest.mark.parametrize("case", reference_cases("series", "prior_law"))
def test_reference_prior_laws(case):
    given, expected = case["inputs"], case["expected"]
    law = fb.Series.legendre(given["bounds"]).cdf(*given["rectangle"])
    cf = law.cf(given["frequencies"])
    got = {"mean": law.mean(), "sd": law.std(), "cdf": law.cdf(given["levels"])}
    assert law.exact
    for name, value in (got | {"cf_real": cf.real, "cf_imag": cf.imag}).items():
        np.testing.assert_allclose(value, expected[name], rtol=1e-9, atol=1e-9)
    inside = np.array(expected["cdf"]) > 0
    levels = law.ppf(expected["cdf"])[inside]
    np.testing.assert_allclose(levels, np.array(given["levels"])[inside], atol=1e-9)


@pytest.mark.filterwarnings("ignore:The data contradict the model")
@pytest.mark.parametrize("case", reference_cases("series", "posterior"))
def test_reference_posteriors(case):
    given, expected = case["inputs"], case["expected"]
    posterior = fb.Series.legendre(given["bounds"]).update(given["x"], given["y"], rng=0)
    for law, mean, sd in [
        (posterior.coefficients, "mean_U", "sd_U"),
        (posterior.spearman_rho(), "spearman_mean", "spearman_sd"),
        (posterior.cdf(given["rectangles"]), "rectangle_mean", "rectangle_sd"),
    ]:
        assert_mean(law, expected[mean])
        assert_within(law.std(), expected[sd], sd_error(law))
    assert_mean(posterior.pdf(given["query_x"], given["query_y"]), expected["predictive_density"])
    assert_within(posterior.log_evidence, expected["log_evidence"], posterior.log_evidence_error)
    assert posterior.log_evidence_error < 0.02


def test_probability_is_exact_under_other_margins():
    prior = fb.Series.legendre([0.6, 0.4])
    law = fb.Joint(prior, margins=(stats.expon(), stats.norm())).probability(
        lambda x, y: (x <= -math.log(0.7)) & (y <= stats.norm.ppf(0.8))
    )
    same = prior.cdf(0.3, 0.8)
    assert law.exact
    np.testing.assert_allclose(law.interval(0.9), same.interval(0.9), atol=1e-4)
    assert abs(law.cf(40.0) - same.cf(40.0)) < 2e-3


def test_an_answer_that_no_term_moves_is_constant():
    law = fb.Series.cosine([0.5, 0.5]).cdf([1.0, 0.0], 0.3)
    assert law.std().tolist() == [0, 0]
    assert law.cdf(law.mean()[0]).tolist() == [1, 1]


@pytest.mark.parametrize(
    "laws",
    [
        [stats.beta(2, 5, loc=-0.2, scale=0.8), stats.truncnorm(-4, 4, scale=0.1)],
        [fb.Empirical([-0.5, 0.0, 0.5], [1, 5, 2]), fb.Empirical([0.1, 0.3])],
        [fb.Mixture([fb.Empirical([0.0]), stats.uniform(-0.6, 1.2)], [0.4, 0.6]), 0.25],
    ],
    ids=["continuous", "discrete", "spike and slab"],
)
def test_exact_laws_of_any_coefficients_match_their_draws(laws):
    law = fb.Series([line, bend], [step, line], laws).with_draws(20_000, rng=0).cdf(0.2, 0.6)
    levels = law.mean() + law.std() * np.array([-1.3, -0.5, -0.01, 0.2, 1.4])
    assert_within(law.cdf(levels), (law.draws <= levels[:, None]).mean(axis=1), 0.5 / 20_000**0.5)
    assert_within(law.mean(), law.draws.mean(), law.std() / 20_000**0.5)
    assert_within(law.cf(30.0), np.exp(30j * law.draws).mean(), 1 / 20_000**0.5)
    assert (law.cdf(law.ppf([0.1, 0.5, 0.9])) >= np.array([0.1, 0.5, 0.9]) - 1e-9).all()


def test_tabulated_laws_keep_their_moments():
    beta = stats.beta(0.5, 3, loc=-0.1)
    law = fb.Series([line], [line], [beta]).spearman_rho()
    np.testing.assert_allclose([law.mean(), law.std()], [beta.mean() / 3, beta.std() / 3], 1e-6)


def test_posterior_far_in_the_tail_of_the_prior():
    laws = [stats.beta(60, 60, loc=-0.7, scale=1.4), stats.triang(0.2, loc=-0.3, scale=0.6)]
    truth = fb.Series([line], [line], [0.7])[0]
    u, v = truth.rvs(6000, rng=0).T
    with pytest.warns(fb.ModelWarning, match="contradict"):
        posterior = fb.Series([line, bend], [line, bend], laws).update(u, v, rng=0)
    features = np.stack([line(u) * line(v), bend(u) * bend(v)], axis=1)
    evidence, mean = on_grid(
        features, np.ones(6000), gauss_nodes(laws[0], 90), gauss_nodes(laws[1], 30)
    )
    assert laws[0].sf(mean[0]) < 1e-12
    assert_mean(posterior.coefficients, mean)
    # The kink of the triangular law limits the quadrature itself.
    assert_within(posterior.log_evidence, evidence, posterior.log_evidence_error + 1e-3)


def test_posterior_of_spike_and_slab():
    slab = stats.uniform(-0.8, 1.6)
    laws = [fb.Mixture([fb.Empirical([0.0]), slab], [0.7, 0.3]), fb.Empirical([-0.2, 0.2])]
    u, v = fb.Series([line], [line], [0.3])[0].rvs(400, rng=1).T
    posterior = fb.Series([line, bend], [line, bend], laws).update(u, v, rng=0)
    nodes, weights = gauss_nodes(slab)
    first = np.append(nodes, 0.0), np.append(0.3 * weights, 0.7)
    features = np.stack([line(u) * line(v), bend(u) * bend(v)], axis=1)
    evidence, mean = on_grid(features, np.ones(400), first, ([-0.2, 0.2], [0.5, 0.5]))
    assert_mean(posterior.coefficients, mean)
    assert_within(posterior.log_evidence, evidence, posterior.log_evidence_error)
    assert set(posterior.coefficients.draws[:, 1]) <= {-0.2, 0.2}


def test_a_ridge_from_two_binary_variables():
    # A 2 × 2 table tells only one combination of the terms.
    counts, margin = np.array([10_400, 19_600, 19_600, 50_400]), stats.bernoulli(0.7)
    x, y = np.repeat([0, 0, 1, 1], counts), np.repeat([0, 1, 0, 1], counts)
    posterior = fb.Joint(fb.Series.legendre([0.5, 0.5]), margins=(margin, margin)).update(
        x, y, rng=0
    )
    integrals = np.array([0.21, 0.21 * 0.4])
    features = np.outer([1 / 0.09, -1 / 0.21, -1 / 0.21, 1 / 0.49], integrals**2)
    uniform = stats.uniform(-0.5, 1)
    evidence, mean = on_grid(features, counts, gauss_nodes(uniform, 300), gauss_nodes(uniform))
    assert posterior.diagnostics.ess > 1000
    assert_mean(posterior.coefficients, mean)
    assert_within(posterior.log_evidence, evidence, posterior.log_evidence_error)


def test_a_joint_sampler():
    def triangle(rng):
        return rng.dirichlet([1, 1, 1])[:2]

    u, v = fb.Series([line], [line], [0.5])[0].rvs(200, rng=0).T
    posterior = fb.Series([line, bend], [line, bend], triangle).update(u, v, rng=0)
    s, s_weights = gauss_nodes(stats.beta(1, 2), 40)
    t, t_weights = gauss_nodes(stats.uniform(), 40)
    nodes = np.stack([np.repeat(s, 40), np.outer(1 - s, t).ravel()], axis=1)
    logs = np.log1p(nodes @ np.stack([line(u) * line(v), bend(u) * bend(v)])).sum(axis=1)
    logs += np.log(np.outer(s_weights, t_weights)).ravel()
    assert_mean(posterior.coefficients, special.softmax(logs) @ nodes)
    assert_within(posterior.log_evidence, special.logsumexp(logs), posterior.log_evidence_error)


def test_a_large_sample_with_many_terms():
    prior = fb.Series.cosine(np.full(20, 0.05))
    posterior = prior.update(prior[0].rvs(100_000, rng=0), draws=400, rng=0)
    assert posterior.diagnostics.ess > 800
    law = posterior.coefficients
    assert_within(law.mean(), prior.coefficients.draws[0], law.std())


@given(
    st.lists(st.floats(0, 1), min_size=1, max_size=6),
    st.sampled_from([fb.Series.legendre, fb.Series.cosine]),
    st.lists(st.tuples(st.floats(0, 1), st.floats(0, 1)), min_size=1, max_size=4),
)
def test_margins_are_uniform_and_draws_exchangeable(sizes, family, points):
    prior = family(np.array(sizes) / max(sum(sizes), 1)).with_draws(8, rng=0)
    u, v = np.transpose(points)
    for random in prior, prior.update(u, v, draws=2, rng=0):
        np.testing.assert_allclose(random.cdf(u, 1).draws - u, 0, atol=1e-14)
        np.testing.assert_allclose(random.cdf(1, v).draws - v, 0, atol=1e-14)
        np.testing.assert_allclose(random.cdf(u, v).draws, random.cdf(v, u).draws, atol=1e-14)


@given(st.floats(0.001, 0.999), st.floats(0, 1))
def test_a_users_jump_keeps_the_margins_exact(at, u):
    def jump(t):
        return (t < at) - at

    draw = fb.Series([jump], [line], [1.0])[0]
    assert draw.cdf([u, 1], [1, u]) == pytest.approx([u, u], abs=1e-14)
    assert draw.cdf(u, 0.5) == pytest.approx(u / 2 + (min(u, at) - at * u) / 4, abs=1e-11)


def test_functions_of_one_number_and_lambdas_pickle():
    prior = fb.Series([lambda u: 1 if u < 0.5 else -1], [lambda u: math.cos(math.pi * u)], [1.0])
    assert pickle.loads(pickle.dumps(prior))[0].cdf(0.5, 0.5) == pytest.approx(0.25 + 0.5 / math.pi)


@pytest.mark.parametrize(
    ("arguments", "error", "message"),
    [
        (([line, lambda u: u], [line, line], [0.1, 0.1]), ValueError, r"g\[1\] must have mean 0"),
        (([line], [lambda u: 2 * line(u)], [0.1]), ValueError, r"h\[0\] must lie between"),
        (([lambda u: u * np.nan], [line], [0.1]), ValueError, r"g\[0\] must lie between.*nan"),
        (([lambda u: np.sin(1e9 * u)], [line], [0.1]), ValueError, r"g\[0\] must be regular"),
        (([line] * 2, [line] * 2, [0.5, stats.uniform(0, 0.6)]), ValueError, r"coefficients\[1\]"),
        (([line], [line], [stats.norm(0, 0.01)]), ValueError, r"coefficients\[0\] must be bounded"),
        (([line], [line], lambda rng: rng.normal(size=1)), ValueError, "sum to at most 1"),
        (([line], [line], lambda rng: [np.nan]), ValueError, "reaches nan"),
        (([line], [line], lambda rng: [0.1, 0.1]), ValueError, "must return 1 numbers"),
        (([line], [line], lambda _: np.random.default_rng().random()), ValueError, "from the rng"),
        (([line], [line, line], [0.1]), ValueError, "h must have as many terms"),
        (([], [], []), ValueError, "from 1 to"),
        ((line, [line], [0.1]), TypeError, "g must be a list"),
        (([line], [0.5], [0.1]), TypeError, r"h\[0\] must be a function"),
    ],
)
def test_construction_names_the_fault(arguments, error, message):
    with pytest.raises(error, match=message):
        fb.Series(*arguments)


@pytest.mark.parametrize("bounds", [[0.7, 0.4], [-0.1], [np.nan], [], [[0.1]], [0.001] * 200])
def test_bad_bounds(bounds):
    with pytest.raises(ValueError, match="bounds"):
        fb.Series.legendre(bounds)


def test_data_of_density_zero_are_refused():
    halves = [lambda u: np.sign(line(u))]
    with pytest.raises(ValueError, match="density 0"):
        fb.Series(halves, halves, [1]).update([0.1], [0.9])

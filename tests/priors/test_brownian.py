import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_mean, assert_within, reference_cases

import frechetbayes as fb
from frechetbayes.draws.intervals import Intervals, Observations
from frechetbayes.priors.brownian import occupation
from frechetbayes.priors.brownian.sampler import Chains

SHAPES = {
    "indicator": None,
    "smooth": lambda w: special.ndtr(4 * w) - 0.5,
    "threshold": lambda w: w > 0.3,
}


def prior_of(case, **options):
    scale = case["inputs"]["phi"].get("scale")
    return fb.Brownian(scale and (lambda w: special.ndtr(w / scale)), **options)


def assert_sd(draws, expected):
    squares = (draws - draws.mean(axis=0)) ** 2
    assert_within(
        squares.mean(axis=0), np.square(expected), squares.std(axis=0) / len(draws) ** 0.5
    )


@pytest.mark.parametrize("case", reference_cases("brownian", "v_law"))
def test_reference_laws_of_one_path(case):
    t, levels = case["inputs"]["t"], np.array(case["inputs"]["levels"])
    tails = occupation.beyond(np.abs(levels) / (t * (1 - t)), t) / 2
    np.testing.assert_allclose(
        np.where(levels < 0, tails, 1 - tails), case["expected"]["v_cdf"], atol=5e-6
    )
    assert occupation.variance(np.array(t), np.array(1 - t)) ** 0.5 == pytest.approx(
        case["expected"]["v_sd"]
    )


@pytest.mark.parametrize("case", reference_cases("brownian", "rectangle_law"))
def test_reference_laws_of_rectangles(case):
    (a, b), levels = case["inputs"]["rectangle"], np.array(case["inputs"]["levels"])
    law, expected = fb.Brownian().cdf(a, b), np.array(case["expected"]["cdf"])
    assert law.exact
    np.testing.assert_allclose(law.cdf(levels), expected, atol=5e-5)
    np.testing.assert_allclose(law.cdf(law.ppf(expected)), expected, atol=1e-9)
    np.testing.assert_allclose(fb.Brownian().sf(a, b).cdf(levels + 1 - a - b), expected, atol=5e-5)
    # The paths on the default grid follow the same law, also just beside its centre.
    levels = np.append(levels, a * b + np.array([-1e-6, 1e-6]))
    assert_within((law.draws <= levels[:, None]).mean(axis=1), law.cdf(levels), 0.5 / 4000**0.5, 4)


@pytest.mark.parametrize("case", reference_cases("brownian", "prior_moments"))
def test_reference_prior_moments(case):
    prior, expected = prior_of(case).with_draws(20_000, rng=0), case["expected"]
    law, rho = prior.cdf(case["inputs"]["rectangles"]), prior.spearman_rho()
    assert_mean(law, expected["rectangle_mean"])
    assert_sd(law.draws, expected["rectangle_sd"])
    assert_mean(rho, expected["spearman_mean"])
    assert_sd(rho.draws, expected["spearman_sd"])
    if law.exact:
        np.testing.assert_allclose(law.std(), expected["rectangle_sd"], rtol=1e-8)


@pytest.mark.parametrize("case", reference_cases("brownian", "prior_moments"))
def test_reference_means_with_one_path(case):
    prior, expected = prior_of(case, same_path=True).with_draws(8000, rng=0), case["expected"]
    corners = np.array(case["inputs"]["rectangles"])
    law, rho = prior.cdf(corners), prior.spearman_rho()
    assert_mean(law, expected["same_path_rectangle_mean"])
    assert_mean(rho, expected["same_path_spearman_mean"])
    np.testing.assert_allclose(law.draws, prior.cdf(corners[:, ::-1]).draws, rtol=1e-12)
    assert rho.draws.min() >= 0


@pytest.mark.parametrize("case", reference_cases("brownian", "posterior", "evidence"))
def test_reference_posteriors(case):
    given, expected = case["inputs"], case["expected"]
    posterior = prior_of(case).update(given["x"], given["y"], rng=0)
    assert_within(posterior.log_evidence, expected["log_evidence"], posterior.log_evidence_error)
    if case["kind"] == "posterior":
        assert_mean(posterior.cdf(given["rectangles"]), expected["rectangle_mean"])
        assert_mean(posterior.spearman_rho(), expected["spearman_mean"])


@pytest.mark.slow
@pytest.mark.parametrize(
    ("shape", "form", "same_path"),
    [
        ("indicator", "points", False),
        ("indicator", "rounded", False),
        ("indicator", "censored", False),
        ("smooth", "points", False),
        ("threshold", "counted", False),
        ("indicator", "censored", True),
    ],
)
def test_samplers_agree_with_weighted_prior_draws(shape, form, same_path):
    prior = fb.Brownian(SHAPES[shape], same_path=same_path, cells=96)
    u, v = fb.Checkerboard([[0.33, 0.17], [0.17, 0.33]]).rvs(150, rng=0).T.copy()
    x, y = Intervals.at(u), Intervals.at(v)
    if form == "censored":
        x, y = (
            Intervals(u, np.where(np.arange(150) % 3, u, 1.0)),
            Intervals(*(np.floor(20 * v) + np.c_[[0, 1]]) / 20),
        )
    if levels := {"rounded": 6, "counted": 3}.get(form):
        x, y = (Intervals(*(np.floor(levels * t) + np.c_[[0, 1]]) / levels) for t in (u, v))
    posterior = prior.update(fb.Interval(*x), fb.Interval(*y), rng=0)
    assert (posterior.sample.placed.counts is not None) == (form == "counted")

    draws = prior.with_draws(40_000, rng=1)._draws.copulas
    logs = draws.log_likelihood(
        posterior.sample.placed if form == "counted" else Observations(x, y)
    )
    weights, a, b = special.softmax(logs), np.array([0.5, 0.2]), np.array([0.5, 0.8])
    for law, values in [
        (posterior.spearman_rho(), draws.spearman_rho()),
        (posterior.mutual_information(), draws.mutual_information()),
        (posterior.cdf(a, b), draws.cdf(a[None], b[None])),
    ]:
        mean = weights @ values
        assert_within(law.mean(), mean, np.sqrt(law.mcse**2 + weights**2 @ (values - mean) ** 2), 4)
    error = math.hypot(posterior.log_evidence_error, np.linalg.norm(weights))
    assert_within(posterior.log_evidence, special.logsumexp(logs) - math.log(40_000), error, 4)


def test_weights_of_hot_replicas_leave_the_coldest_alone():
    prior, rng = fb.Brownian(cells=64), np.random.default_rng(0)
    u, v = fb.Checkerboard([[0.33, 0.17], [0.17, 0.33]]).rvs(100, rng=0).T.copy()
    data = Observations(Intervals.at(u), Intervals.at(v))
    chains = Chains(prior._shape, prior._resolution(data), 40, rng, [1.0, 0.6])
    chains.weights[1] = rng.normal(size=chains.weights.shape[1])
    means = chains.run(data, np.ones(600), None).logs[:, 100:, 0].mean(axis=1)
    logs = prior.with_draws(40_000, rng=1)._draws.copulas.log_likelihood(data)
    weights = special.softmax(logs)
    variance = means.var() / 40 + weights**2 @ (logs - weights @ logs) ** 2
    assert_within(means.mean(), weights @ logs, variance**0.5, 4)


@pytest.mark.parametrize("moving", [False, True])
def test_a_jump_is_resolved_between_any_two_observations(moving):
    points, edges = np.random.default_rng(0).random(2000), np.arange(2001) / 2000
    data = Observations(Intervals.at(points), Intervals(edges[:-1], edges[1:]))
    grid = fb.Brownian()._resolution(data, moving=moving)
    first, second = ((path.cuts / grid.cells) ** 2 for path in grid.paths)
    widest = 0.5 / 2000 + 2 / grid.cells
    assert max(np.diff(second)) < widest
    if moving:
        assert max(np.diff(first)) < widest
    else:
        assert len(np.unique(np.searchsorted(first, points))) > 1900


@pytest.mark.slow
def test_ten_thousand_points():
    truth = fb.Checkerboard([[0.3125, 0.1875], [0.1875, 0.3125]])
    posterior = fb.Brownian().update(truth.rvs(10_000, rng=0), draws=400, rng=0)
    rho = posterior.spearman_rho()
    assert posterior.diagnostics.converged
    assert rho.std() < 0.005
    assert abs(rho.mean() - 3 / 16) < 0.01


@given(
    st.sampled_from(list(SHAPES)),
    st.integers(2, 40),
    st.lists(st.floats(0, 1), min_size=2, max_size=2),
    st.booleans(),
)
def test_margins_are_uniform(shape, cells, point, same_path):
    prior = fb.Brownian(SHAPES[shape], same_path=same_path, cells=cells).with_draws(20, rng=0)
    for random in prior, prior.update([point], draws=5, rng=0):
        np.testing.assert_allclose(random.cdf(point, 1).draws - point, 0, atol=1e-14)
        np.testing.assert_allclose(random.cdf(1, point).draws - point, 0, atol=1e-14)
        assert np.abs(random.spearman_rho().draws).max() <= 3 / 16 + 1e-12


def test_the_exact_law_reaches_far_into_the_tails():
    law = fb.Joint(fb.Brownian(), margins=(stats.norm(), stats.norm())).sf(9, 9)
    assert law.std() / law.mean() == pytest.approx(1 / 8)
    assert law.ppf(0.001) < law.mean() < law.ppf(0.999) < 2 * law.mean()


def test_a_constant_gives_independence():
    posterior = fb.Brownian(lambda w: 0.3).update([0.2], [0.4], draws=10, rng=0)
    assert not posterior.spearman_rho().draws.any()
    assert posterior.log_evidence == 0


def test_a_formula_that_overflows_far_out_is_admissible():
    assert fb.Brownian(lambda w: 1 / (1 + math.exp(-w)))[0].cdf(1, 1) == pytest.approx(1)


@pytest.mark.parametrize(
    "phi", [np.tanh, lambda w: w / 100, lambda w: (w > 0) - 0.25, np.sqrt, lambda w: 0 * w + 2]
)
def test_other_functions_are_refused(phi):
    with pytest.raises(ValueError, match="phi must keep between"):
        fb.Brownian(phi)


def test_sizes_past_the_limits_are_refused():
    with pytest.raises(ValueError, match="cells"):
        fb.Brownian(cells=10**6)
    with pytest.raises(ValueError, match="fewer draws"):
        fb.Brownian(SHAPES["smooth"]).with_draws(10**7).spearman_rho()


def test_a_posterior_that_gives_up_the_dependence_says_so():
    """With two cells, g and h can tell only the first quarter from the rest."""
    edges = [0, 0.25, 0.625, 1]
    mass = np.outer(*2 * [np.diff(edges)]) + 0.07 * np.outer(*2 * [[0, -1, 1]])
    u, v = (
        np.searchsorted(edges, side)
        for side in fb.Checkerboard(mass, edges, edges).rvs(20_000, rng=0).T
    )
    spans = (fb.Interval(np.take(edges, cell - 1), np.take(edges, cell)) for cell in (u, v))
    with pytest.warns(fb.ModelWarning, match="reach of the posterior of Brownian"):
        fb.Brownian(cells=2).update(*spans, rng=0)

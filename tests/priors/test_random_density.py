import numpy as np
import pytest
import pyvinecopulib as pv
from hypothesis import given
from hypothesis import strategies as st
from scipy import special, stats
from support import assert_mean, assert_within

import frechetbayes as fb
from frechetbayes.draws.intervals import Intervals


def diagonal(rng):
    w = rng.random()
    return fb.Checkerboard(np.array([[w, 1 - w], [1 - w, w]]) / 2)


def clayton_of(theta):
    return pv.Bicop(family=pv.BicopFamily.clayton, parameters=np.array([[theta]]))


def clayton(rng):
    return clayton_of(rng.uniform(0.2, 4))


def fgm(rng):
    theta = rng.uniform(-1, 1)
    return lambda u, v: u * v * (1 + theta * (1 - u) * (1 - v))


def split(agreeing, n):
    """Points with uniform margins, so many of which lie on the diagonal cells."""
    u = np.random.default_rng(0).random(n)
    halves = (u > 0.5) == (np.arange(n) < agreeing)
    return u, (halves + np.random.default_rng(1).random(n)) / 2


def test_checkerboards_give_the_beta_posterior():
    posterior = fb.RandomDensity(diagonal).update(*split(30, 40), rng=0)
    law, exact = posterior.cdf(0.5, 0.5), stats.beta(31, 11, scale=0.5)
    assert_mean(law, exact.mean())
    assert_within(law.std(), exact.std(), law.mcse)
    evidence = 40 * np.log(2) + special.betaln(31, 11)
    assert_within(posterior.log_evidence, evidence, posterior.log_evidence_error)
    assert 400 <= posterior.diagnostics.ess < 4000
    assert isinstance(posterior[0], fb.Checkerboard)


def test_a_parametric_family_matches_quadrature_at_any_thread_count():
    data = clayton_of(1.5).sample(2000, seeds=[1])
    prior = fb.RandomDensity(lambda rng: clayton_of(rng.uniform(1.2, 1.8)))
    first, second = (prior.update(data, draws=100, rng=0, threads=t) for t in (1, 2))
    thetas = 1.2 + 0.6 * (np.arange(100) + 0.5) / 100
    logs = np.array([clayton_of(theta).loglik(data) for theta in thetas])
    assert_mean(first.kendall_tau(), special.softmax(logs) @ (thetas / (thetas + 2)))
    assert_within(
        first.log_evidence, special.logsumexp(logs) - np.log(100), first.log_evidence_error
    )
    assert first.cdf(0.3, 0.4).draws.tolist() == second.cdf(0.3, 0.4).draws.tolist()


def test_a_list_of_unlike_copulas():
    copulas = [fb.Independence(), clayton_of(1.0), fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])]
    data = np.array([[0.1, 0.2], [0.7, 0.9], [0.4, 0.6]])
    posterior = fb.RandomDensity(lambda rng: copulas[rng.integers(3)]).update(data, rng=0)
    weights = np.array([1, copulas[1].pdf(data).prod(), 1.6**2 * 0.4])
    assert_mean(posterior.cdf(0.5, 0.5), weights @ [0.25, 1 / 3, 0.4] / weights.sum())
    assert_mean(
        posterior.probability(lambda u, v: (u < 0.5) & (v < 0.5)), posterior.cdf(0.5, 0.5).mean()
    )


def test_the_skeleton_answers_as_each_member_would():
    prior = fb.RandomDensity(clayton).with_draws(300, rng=0)
    assert len(prior._draws.copulas._family.skeleton.weights[0]) < 100
    u, v = np.random.default_rng(0).random((2, 500)) ** 3 + 1e-9
    for ask, tolerance in [
        (lambda c: c.spearman_rho(), 1e-4),
        (lambda c: c.kendall_tau(), 1e-4),
        (lambda c: c.probability(lambda u, v: u + v < 0.7), 1e-3),
        (lambda c: c.pdf(u, v), 1e-4),
        (lambda c: c.sf(u, v), 1e-4),
    ]:
        np.testing.assert_allclose(
            ask(prior).draws[:3], [ask(prior[i]) for i in range(3)], tolerance
        )
    draws, given = prior._draws.copulas, Intervals.at(u[None, :5])
    arguments = given, np.array([[0, 0.3, 0.9, 1]]), np.array([1.0, -2.0, 5.0])
    own = [draws.take([i]).conditional_expectation(*arguments)[0] for i in range(3)]
    np.testing.assert_allclose(draws.conditional_expectation(*arguments)[:3], own, atol=1e-5)


def test_a_family_without_a_skeleton_answers_member_by_member():
    def swapped(rng):
        # Independence, but for a small block whose place is random.
        a = rng.uniform(0.1, 0.8)

        def tent(t):
            return np.maximum(0.01 - np.abs(t - a), 0)

        return lambda u, v: u * v + tent(u) * tent(v)

    prior = fb.RandomDensity(swapped).with_draws(100, rng=0)
    exact = [prior[i].mass(50) for i in range(100)]
    np.testing.assert_allclose(prior.mass(50).draws, exact, atol=1e-9)


@given(st.floats(0, 1), st.integers(0, 100))
def test_margins_are_uniform(u, seed):
    prior = fb.RandomDensity(fgm).with_draws(40, rng=seed)
    np.testing.assert_allclose(prior.cdf([u, 1], [1, u]).draws, u, atol=1e-12)
    for axis in 1, 2:
        np.testing.assert_allclose(prior.mass(3).draws.sum(axis=axis), 1 / 3, atol=1e-12)


def test_too_few_effective_draws_are_never_passed_off():
    prior = fb.RandomDensity(diagonal, max_draws=1000)
    with pytest.warns(fb.ConvergenceWarning, match="effective sample size"):
        posterior = prior.update(*split(50, 100), draws=100, rng=0)
    assert not posterior.diagnostics.converged
    with pytest.raises(ValueError, match="too few to stand for the posterior"):
        prior.update(*split(25_000, 50_000), draws=100, rng=0)


def test_data_that_no_draw_can_produce():
    prior = fb.RandomDensity(lambda rng: fb.Checkerboard(np.eye(2) / 2), max_draws=1000)
    with pytest.raises(ValueError, match="none of 1,000 draws"):
        prior.update([0.1], [0.9], draws=100, rng=0)


def test_data_beyond_the_family_are_reported():
    u = (np.arange(100) + 0.5) / 100
    with pytest.warns(fb.ModelWarning, match="beyond the reach"):
        fb.RandomDensity(lambda rng: clayton_of(rng.uniform(0.1, 0.2))).update(
            u, u, draws=100, rng=0
        )


def test_samplers_that_would_give_wrong_answers_are_refused():
    shared, theta = clayton_of(1.0), [0.0]

    def altering(rng):
        theta[0] = rng.uniform(-1, 1)
        return lambda u, v: u * v * (1 + theta[0] * (1 - u) * (1 - v))

    for sampler, error, message in [
        (altering, ValueError, "a new copula each time"),
        (lambda _: clayton(np.random.default_rng()), ValueError, "from the rng"),
        (lambda rng: lambda u, v: u * v**2, ValueError, "no copula"),
        (lambda rng: 0.5, TypeError, "the result of sampler must be a copula"),
        (shared, TypeError, "sampler must be a function"),
    ]:
        with pytest.raises(error, match=message):
            fb.RandomDensity(sampler)

"""Parametric margins, against conjugate posteriors and importance sampling."""

import numpy as np
import pytest
from scipy import special, stats
from support import assert_mean, assert_within

import frechetbayes as fb

BOARD = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])


def assert_law(law, exact):
    """Resampled draws repeat, so they are worth about half as many independent ones."""
    levels = np.array([0.025, 0.3, 0.7, 0.975])
    errors = np.sqrt(2 * levels * (1 - levels) / len(law.draws))
    assert_within(law.cdf(exact.ppf(levels)), levels, errors)


@pytest.mark.parametrize("n", [3, 20_000])
def test_a_poisson_rate_has_its_gamma_posterior(n):
    y = np.random.default_rng(0).poisson(4, n)
    posterior = fb.Parametric(stats.poisson, mu=stats.gamma(2.0)).update(y, rng=0)
    assert_law(posterior.parameters["mu"], stats.gamma(2 + y.sum(), scale=1 / (1 + n)))


@pytest.mark.parametrize("n", [8, 5000])
def test_a_censored_exponential_scale_has_its_inverse_gamma_posterior(n):
    y = np.minimum(np.random.default_rng(0).exponential(3, n), 4.0)
    margin = fb.Parametric(stats.expon, loc=0, scale=stats.invgamma(2.0, scale=3))
    exact = stats.invgamma(2 + (y < 4).sum(), scale=3 + y.sum())
    censored = stats.CensoredData.right_censored(y, y == 4)
    assert_law(margin.update(censored, rng=0).parameters["scale"], exact)
    rows = [fb.Interval(part, np.where(part == 4, np.inf, part)) for part in np.split(y, [4])]
    assert_law(margin.update(rows[0]).update(rows[1], rng=0).parameters["scale"], exact)


def test_an_end_of_the_support_has_its_pareto_posterior():
    y = np.random.default_rng(0).uniform(0, 5, 30)
    posterior = fb.Parametric(stats.uniform, loc=0, scale=stats.pareto(1.0)).update(y, rng=0)
    assert_law(posterior.parameters["scale"], stats.pareto(31, scale=y.max()))


@pytest.mark.parametrize("family", [stats.gamma, stats.genextreme, stats.t], ids=lambda f: f.name)
def test_the_weak_priors_do_not_depend_on_the_unit(family):
    y = np.random.default_rng(0).gamma(3.0, size=60)
    one, other = (fb.Parametric(family).update(y * unit, rng=0).ppf(0.9) for unit in (1, 1e9))
    assert_within(other.median() / 1e9, one.median(), 2 * one.std() / 4000**0.5 * 2**0.5)


@pytest.mark.slow
@pytest.mark.parametrize("censored", [False, True])
def test_the_pairs_inform_the_parameters_under_any_copula(censored):
    x, y = np.array([0.1, 0.2, 0.9, 0.75, 0.6, 0.3]), np.array([0.2, 1.1, 2.5, 0.9, 1.6, 0.7])
    high = np.where(censored & (y > 1.5), np.inf, y)
    margin = fb.Parametric(stats.expon, loc=0, scale=stats.lognorm(0.7))
    posterior = fb.Joint(BOARD, (stats.uniform(), margin)).update(x, fb.Interval(y, high), rng=0)
    scales = stats.lognorm(0.7).ppf((np.arange(20_000) + 0.5) / 20_000)[:, None]
    below = stats.expon.cdf(y, scale=scales)
    lower = np.where(y < high, np.clip((0.5 - below) / (1 - below + 1e-300), 0, 1), below <= 0.5)
    own = np.where(y < high, -y / scales, stats.expon.logpdf(y, scale=scales)).sum(axis=1)
    logs = own + np.log(0.4 + 1.2 * np.where(x <= 0.5, lower, 1 - lower)).sum(axis=1)
    assert_mean(posterior.margins[1].parameters["scale"], special.softmax(logs) @ scales[:, 0])
    evidence = special.logsumexp(logs) - special.logsumexp(own)
    assert_within(posterior.log_evidence, evidence, posterior.log_evidence_error)


def test_a_draw_is_a_law_of_the_family(tmp_path):
    x, y = np.random.default_rng(0).gamma(2.0, size=(2, 50))
    margins = fb.Parametric(stats.gamma, loc=0), fb.Parametric(stats.poisson)
    posterior = fb.Joint(fb.Independence(), margins).update(x, y.round(), draws=100, rng=0)
    (a, scale), (mu,) = ([p.draws for p in m.parameters.values()] for m in posterior.margins)
    product = posterior.expect(lambda x, y: x * y)
    assert product.draws == pytest.approx(a * scale * mu, abs=0.1 * product.std())
    assert posterior[7].sf(30.0, -1) == pytest.approx(stats.gamma.sf(30, a[7], scale=scale[7]))
    assert "x_scale" in posterior.summary()
    fb.save(posterior, tmp_path / "saved")
    assert np.array_equal(fb.load(tmp_path / "saved").cdf(1, 2).draws, posterior.cdf(1, 2).draws)


def test_a_family_that_plainly_misfits_is_reported():
    x, y = np.random.default_rng(0).lognormal(size=(2, 400))
    margins = fb.Parametric(stats.norm), fb.Parametric(stats.lognorm, loc=0)
    with pytest.warns(fb.ModelWarning, match=r"\bx\b") as caught:
        fb.Joint(fb.Independence(), margins).update(x, y, draws=100, rng=0)
    assert len(caught) == 1


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: fb.Parametric(stats.norm()), "family must be a family"),
        (lambda: fb.Parametric(stats.norm, sd=1), "no parameter 'sd'; it has scale, loc"),
        (lambda: fb.Parametric(stats.norm, scale=-1), "scale must be finite and lie from 0"),
        (lambda: fb.Parametric(stats.norm, loc=0, scale=1), "every parameter"),
        (lambda: fb.Parametric(stats.binom), "n of binom is a whole number"),
        (lambda: fb.Parametric(stats.norm, scale=stats.poisson(1)), "must have a density"),
        (lambda: fb.Parametric(stats.gamma, loc=0).update([1, -2]), "y must be at least 0"),
        (lambda: fb.Parametric(stats.poisson).update([1, 2.5]), "y must hold whole numbers"),
        (lambda: fb.Parametric(stats.lognorm, loc=0).update([0, 2]), "y cannot come from"),
    ],
)
def test_bad_input_is_named(call, message):
    with pytest.raises((TypeError, ValueError), match=message):
        call()

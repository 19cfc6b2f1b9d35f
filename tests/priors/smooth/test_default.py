"""The default method: the variational fit, its corrections and their checks, and banded tables."""

import numpy as np
import pytest
from scipy import signal, special
from scipy.sparse import csr_array
from support import assert_within

import frechetbayes as fb
from frechetbayes.draws.intervals import Intervals, Observations
from frechetbayes.inference import correction, field
from frechetbayes.inference.mcmc import Settings, short_chain_checks
from frechetbayes.margins.ranks import Ranks
from frechetbayes.priors.smooth.draws import FieldDraws, StoredSplines
from frechetbayes.priors.smooth.features import Resolution, scales
from frechetbayes.priors.smooth.search import approximate


def gaussian(n, rho):
    x, noise = np.random.default_rng(0).normal(size=(2, n))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


def answers(posterior):
    copula = posterior.copula
    return [copula.spearman_rho(), copula.cdf(0.3, 0.6), copula.sf(0.9, 0.9)]


@pytest.mark.slow
def test_both_corrections_agree_with_long_chains(monkeypatch):
    x, y = gaussian(400, 0.4)
    exact = fb.fit(x, y + x**2 / 3, rng=0, method="mcmc")
    assert exact.diagnostics.method == "mcmc"
    for name, efficiency in ("weights", 0.01), ("chains", 2.0):
        monkeypatch.setattr(correction, "LEAST_EFFICIENCY", efficiency)
        fast = fb.fit(x, y + x**2 / 3, rng=0)
        assert fast.diagnostics.choices["correction"] == name
        for ours, reference in zip(answers(fast), answers(exact), strict=True):
            assert_within(ours.mean(), reference.mean(), np.hypot(ours.mcse, reference.mcse), 4)
            assert ours.std() == pytest.approx(reference.std(), rel=0.12)


def test_chains_take_over_from_uneven_weights_and_warn_at_their_cap(monkeypatch):
    sample = gaussian(200, 0.4)
    found = fb.fit(*sample, draws=25, rng=0).diagnostics
    assert found.choices["correction"] == "weights" and found.choices["degree"] == 8
    monkeypatch.setattr(correction, "LEAST_EFFICIENCY", 2.0)
    found = fb.fit(*sample, draws=25, rng=0).diagnostics
    assert found.choices["correction"] == "chains" and found.converged
    monkeypatch.setattr(correction, "MOST_BIAS", -1.0)
    monkeypatch.setattr(correction, "MOST_CELLS", 2e7)
    with pytest.warns(fb.ConvergenceWarning, match="at their cap"):
        longer = fb.fit(*sample, draws=25, rng=0).diagnostics
    assert not longer.converged and longer.ess > found.ess


def test_wrong_evidences_of_the_bases_are_corrected(monkeypatch):
    uv = special.ndtr(gaussian(30, 0.5))
    usual = fb.Smooth().update(*uv, draws=250, rng=0).spearman_rho()
    monkeypatch.setattr(correction, "GOOD_EFFICIENCY", 2.0)
    monkeypatch.setattr(correction, "_corrections", lambda models, *_: np.arange(len(models)) / 2)
    skewed = fb.Smooth().update(*uv, draws=250, rng=0).spearman_rho()
    assert_within(skewed.mean(), usual.mean(), np.hypot(skewed.mcse, usual.mcse))


@pytest.mark.parametrize(
    "pairs", [[(0, 0), (0, 0), (0, 0.1875)], [(0.806, 0.5), (0, 0)], [(0, 0), *[(0, 0.547)] * 4]]
)
def test_a_few_points_at_the_edge_leave_weak_bases_likely(pairs):
    u, v = map(Intervals.at, np.array(pairs, float).T.copy())
    fitted = approximate(u, v, None)
    assert np.exp(field.log_shares(fitted.models))[abs(fitted.bases) <= 3].sum() > 0.2


@pytest.mark.parametrize(("start", "biased"), [(0.0, False), (1.0, True)])
def test_the_checks_see_short_chains_that_start_away_from_their_target(start, biased):
    rng, r = np.random.default_rng(0), 0.9
    first = start + rng.normal(size=(1, 1000, 1))
    noise = rng.normal(size=(1, 1000, 16))
    chains, _ = signal.lfilter([np.sqrt(1 - r * r)], [1, -r], noise, zi=r * first)
    _, ess, bias = short_chain_checks(chains)
    assert (bias > correction.MOST_BIAS) == biased and 1300 < ess < 2000


@pytest.mark.parametrize("base", [7, -8])
def test_a_banded_table_answers_as_the_full_one_does(base, tmp_path):
    rng, resolution = np.random.default_rng(0), Resolution(40, 8, 5 * int(np.sign(base)))
    hyper = rng.normal(size=(3, 3))
    sd = scales(8).sd(hyper)
    states = {"base": np.full(3, base), "hyper": hyper, "shift": np.zeros((3, 40))}
    banded = FieldDraws(resolution, states | {"coefficients": sd * rng.normal(size=sd.shape)})
    tables = np.zeros((3, 40, 40))
    tables[:, np.arange(40)[:, None], resolution.spline.columns] = banded.tables()
    u, v, edges = *rng.random((2, 1, 50)), np.linspace(0, 1, 7)[None]
    low, high = Intervals(u / 2, u), Intervals(v, (1 + v) / 2)
    flat = Intervals(u[0] / 2, u[0]), Intervals.at(v[0]), csr_array(rng.random((50, 2)))
    questions = [
        ("cdf", u, v),
        ("sf", u, v),
        ("density", low, high),
        ("mass", edges, edges),
        ("conditional_ppf", v, low),
        ("conditional_expectation", low, edges, np.arange(6.0)),
        ("integrate", *flat),
        ("spearman_rho",),
        ("kendall_tau",),
        ("mutual_information",),
    ]
    full = StoredSplines(tables)
    for ours, theirs in (banded, full), (banded.transposed().mean(), full.transposed().mean()):
        for name, *arguments in questions:
            got, expected = (getattr(draws, name)(*arguments) for draws in (ours, theirs))
            np.testing.assert_allclose(got, expected, atol=1e-8, err_msg=name)
    np.testing.assert_allclose(banded.cdf(u, u**0) - u, 0, atol=1e-10)


@pytest.mark.parametrize("rho", [0.999, pytest.param(-0.9999, marks=pytest.mark.slow)])
def test_a_correlation_near_one_is_fitted_and_saved(rho, tmp_path):
    posterior = fb.fit(*gaussian(2000, rho), draws=25, rng=0)
    tau = posterior.kendall_tau()
    assert posterior.diagnostics.converged and tau.std() < 0.1 * (1 - abs(tau.mean()))
    assert_within(tau.mean(), 2 / np.pi * np.arcsin(rho), tau.std(), 4)
    fb.save(posterior, tmp_path / "posterior.fb")
    np.testing.assert_array_equal(fb.load(tmp_path / "posterior.fb").kendall_tau().draws, tau.draws)


def test_binary_columns_that_nearly_agree_keep_their_disagreement():
    x, y = np.repeat([[0, 0, 1, 1], [0, 1, 0, 1]], [99, 1, 1, 99], axis=1)
    posterior = fb.fit(x, y, draws=25, rng=0, serial=False)
    cell = posterior.cdf(0, 1).draws - posterior.cdf(0, 0).draws
    assert posterior.diagnostics.converged and np.quantile(cell, 0.05) < 1 / 200 < cell.max()
    assert cell.mean() < 0.015


def test_the_gaussian_approximation_predicts_the_effect_of_shifting_the_draws():
    u, v = map(Intervals.at, special.ndtr(gaussian(150, 0.5)))
    data, settings = Observations(u, v, np.full(150, 0.7)), Settings.checked(50, 4, 0, 1, False)
    fit, approximation = fb.Smooth().approximate(data, settings)
    assert len(np.unique(fit.draws.states["base"])) > 1
    # Doubling the deviations doubles the spread, on whichever base a draw lies.
    rho, doubled = fit.draws.spearman_rho(), approximation.shifted(approximation.deviations)
    assert np.polyfit(rho, doubled.spearman_rho(), 1)[0] == pytest.approx(2, rel=0.15)
    scores = approximation.scores(data)
    step = np.linalg.solve(approximation.precision, scores[:10].sum(axis=0))
    moved = approximation.shifted(np.tile(step, (200, 1)))
    points = u.take(np.s_[None, :]), v.take(np.s_[None, :])
    change = np.log(moved.mean().density(*points) / fit.draws.mean().density(*points))[0]
    assert np.linalg.norm(change - scores @ step) < 0.3 * np.linalg.norm(change)


def test_a_ridge_is_found_though_outliers_reverse_the_correlation():
    x, y = gaussian(200, 0.98)
    y = np.where(abs(x) > 0.95, -y, y)
    assert np.corrcoef(x, y)[0, 1] < 0
    fitted = approximate(Ranks.of(x), Ranks.of(y), None)
    assert fitted.bases[field.log_shares(fitted.models).argmax()] >= 3


def test_a_few_ranks_that_nearly_agree_do_not_favour_the_strongest_bases():
    x = np.arange(15.0)
    fitted = approximate(Ranks.of(x), Ranks.of(x[[1, 0, 2, 4, 3, 5, 8, 6, 7, *range(9, 15)]]), None)
    # From base 11 on the correlation exceeds 0.998, and four discordant pairs are most unlikely.
    assert np.exp(field.log_shares(fitted.models))[fitted.bases >= 11].sum() < 0.2

import numpy as np
import pytest
from scipy import special, stats
from support import assert_within

import frechetbayes as fb
from frechetbayes._core import field as kernels
from frechetbayes.data.numbers import seeds
from frechetbayes.draws.intervals import Intervals, Observations
from frechetbayes.inference import mcmc as sampling
from frechetbayes.inference.field import LongChains, log_shares, log_sum
from frechetbayes.margins.ranks import Ranks
from frechetbayes.priors.smooth.bins import Binned
from frechetbayes.priors.smooth.draws import summaries
from frechetbayes.priors.smooth.features import normal_edges
from frechetbayes.priors.smooth.order_statistics import OrderStatistics
from frechetbayes.priors.smooth.search import approximate


def gaussian(n, rho, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


@pytest.fixture(scope="module")
def reference():
    """Prior draws, which their likelihoods turn into an exact posterior."""
    return fb.Smooth().with_draws(12_000, rng=1)._draws.copulas


def features(draws):
    rho, at = draws.spearman_rho(), np.array([[0.1, 0.5]])
    return np.c_[rho, rho**2, draws.cdf(at, at), np.transpose(list(draws.parameters.values()))]


def assert_posterior(posterior, got, values, log_weights):
    weights = special.softmax(log_weights)
    mean = weights @ values
    error = np.sqrt(weights**2 @ (values - mean) ** 2 + got.var(0) / posterior.diagnostics.ess)
    assert_within(got.mean(0), mean, error, 4)
    evidence = special.logsumexp(log_weights) - np.log(len(weights))
    error = np.hypot(np.sqrt(weights @ weights), posterior.log_evidence_error)
    assert_within(posterior.log_evidence, evidence, error, 4)


@pytest.mark.parametrize("n", [4, 30])
def test_points_give_the_exact_posterior_and_evidence(reference, n):
    u, v = special.ndtr(gaussian(n, 0.5))
    posterior = fb.Smooth().update(u, v, draws=500, rng=0)
    log_weights = reference.log_likelihood(Observations(Intervals.at(u), Intervals.at(v)))
    assert_posterior(
        posterior, features(posterior._draws.copulas), features(reference), log_weights
    )


@pytest.mark.slow
def test_rectangles_give_the_exact_posterior_and_evidence(reference):
    x, y = gaussian(30, -0.5)
    counts = stats.poisson(1).ppf(special.ndtr(x))
    low, high = np.minimum(y, 0.5), np.where(y > 0.5, np.inf, y)
    prior = fb.Joint(fb.Smooth(), (stats.poisson(1), stats.norm()))
    posterior = prior.update(counts, fb.Interval(low, high), draws=500, rng=0)
    u, v = (
        Intervals(*stats.poisson(1).cdf([counts - 1, counts])),
        Intervals(*special.ndtr([low, high])),
    )
    log_weights = reference.log_likelihood(Observations(u, v))
    assert_posterior(
        posterior, features(posterior._draws.copulas), features(reference), log_weights
    )


@pytest.mark.slow
def test_ranks_give_the_exact_posterior_and_evidence(reference, monkeypatch):
    """The rows lie at uniform order statistics, in any order where they are tied."""
    monkeypatch.setattr(sampling, "MAX_RHAT", 1.05)
    x, y = np.array([[0, 1, 1, 1, 2, 3, 4, 5, 6], [0, 5, 1, 3, 7, 2, 4, 6, 8]])
    posterior, rng = fb.fit(x, y, draws=1000, rng=0), np.random.default_rng(2)
    u, v = np.sort(rng.random((2, reference.size, 16, 9)))
    u[..., 1:4] = rng.permuted(u[..., 1:4], axis=-1)
    spans = (Intervals.at(side.reshape(reference.size, -1)) for side in (u, v[..., y]))
    logs = np.log(reference.density(*spans)).reshape(u.shape).sum(2)
    log_weights = special.logsumexp(logs, axis=1, b=1 / 16)
    assert_posterior(
        posterior, features(posterior._draws.copulas), features(reference), log_weights
    )


@pytest.mark.parametrize("counts", [[1, 1, 1], [2, 1, 4, 3, 1], [5]])
def test_order_statistics_give_the_bayesian_bootstrap_under_independence(counts):
    values, rng = np.arange(len(counts), dtype=float), np.random.default_rng(0)
    order = OrderStatistics(Ranks.of(np.repeat(values, counts)), np.arange(1, len(counts)))
    gaps = rng.dirichlet(np.diff(order.positions()[0]), 4000)
    cdf = order.margins(np.c_[np.zeros(4000), gaps.cumsum(1)], rng).cdf(values[None])
    for levels, below in zip(cdf.T[:-1], np.cumsum(counts), strict=False):
        assert stats.kstest(levels, stats.beta(below, sum(counts) - below).cdf).pvalue > 1e-3
    assert (cdf[:, -1] == 1).all()


# The second is large enough for short chains.
@pytest.mark.parametrize("table", [[[8, 3, 1], [2, 6, 3], [0, 2, 5]], [[40, 25, 0], [0, 15, 30]]])
@pytest.mark.slow
def test_tied_ranks_give_the_exact_joint_posterior_and_evidence(reference, table):
    table = np.array(table)
    x, y = (np.repeat(index.ravel(), table.ravel()) for index in np.indices(table.shape))
    posterior = fb.fit(x, y, draws=500, rng=0)
    rng = np.random.default_rng(2)
    # Tied classes meet halfway between two rows, which gives the outer ones half a gap more.
    totals = (table.sum(axis).astype(float) for axis in (1, 0))
    shapes = [np.r_[total[0] + 0.5, total[1:-1], total[-1] + 0.5] for total in totals]
    rows, columns = (rng.dirichlet(shape, reference.size) for shape in shapes)
    edges = (np.c_[np.zeros(len(w)), w.cumsum(1).clip(0, 1)] for w in (rows, columns))
    mass = reference.mass(*edges)
    log_weights = special.xlogy(table, mass / rows[..., None] / columns[:, None]).sum((1, 2))
    got = np.c_[features(posterior._draws.copulas), posterior.cdf(0, [0, 2]).draws]
    # The margins are those of the rows themselves, without the outer half gaps.
    for widths, shape in zip((rows, columns), shapes, strict=True):
        widths[:, [0, -1]] *= rng.beta(shape[[0, -1]] - 0.5, 0.5, (reference.size, 2))
    u, v = (widths[:, :1] / widths.sum(1, keepdims=True) for widths in (rows, columns))
    values = np.c_[features(reference), reference.cdf(u, v), u]
    assert_posterior(posterior, got, values, log_weights)


@pytest.mark.slow
def test_the_gibbs_sampler_has_the_same_rank_likelihood(monkeypatch):
    """It serves every other prior. Here x has heavy ties, and y light ones."""
    x, y = gaussian(60, 0.6)
    x, y = x.round(), y.round(1)
    own = fb.fit(x, y, rng=0)
    monkeypatch.setattr(fb.Smooth, "rank_likelihood", lambda self: None)
    gibbs = fb.fit(x, y, method="mcmc", draws=250, rng=0)
    assert gibbs.diagnostics.method != own.diagnostics.method
    for ask in lambda p: p.spearman_rho(), lambda p: p.cdf([-1, 0, 1], [0, -1, 1]):
        first, second = ask(own), ask(gibbs)
        assert_within(first.mean(), second.mean(), np.hypot(first.mcse, second.mcse), 4)
        assert first.std() == pytest.approx(second.std(), rel=0.15)


@pytest.mark.slow
def test_chains_visit_the_bases_of_rough_data_in_proportion_to_their_evidence():
    """Here the chains change base in aligned coordinates, which annealing does not use."""
    rng = np.random.default_rng(0)
    u = rng.random(150)
    found = approximate(Intervals.at(u), Intervals.at((u + rng.beta(3, 3, 150)) % 1), None)
    models = [found.models[i] for i in np.sort(np.argsort(log_shares(found.models))[-2:])]
    logs, errors = np.transpose(
        [log_sum(np.add(m.anneal(found.data, 60, 0.5, seeds(rng, 60), 1), w)) for m, w in models]
    )
    weights = summaries(found.resolution.size).ravel()
    chains = kernels.Chains(models, found.data, weights, seeds(rng, 4), 1)
    sampler = LongChains(chains, found.data, 1)
    sampler.warm_up(lambda _: None)
    second = sampler.run(600, 1, lambda _: None)["model"].reshape(12, -1).mean(1)
    error = second.std(ddof=1) / np.sqrt(12) / (second.mean() * (1 - second.mean()))
    assert_within(
        special.logit(second.mean()), logs[1] - logs[0], np.hypot(error, np.hypot(*errors))
    )


def test_a_small_sample_spreads_over_several_bases():
    posterior = fb.Smooth().update(*special.ndtr(gaussian(40, 0.3, 1)), draws=100, rng=0)
    assert len(np.unique(posterior._draws.copulas.states["base"])) > 2


def test_a_chain_on_changing_data_keeps_the_joint_law():
    """Data drawn afresh from the state before each step leave the state with its prior law."""
    rng, prior = np.random.default_rng(0), fb.Smooth()
    u, v = np.array([[0.3, 0.7], [0.5, 0.5]])
    chain = prior.chain(Observations(Intervals.at(u), Intervals.at(v)), rng)
    records = []
    for _ in range(1000):
        u, v = chain.copula.sample(2, rng)[0].T.copy()
        chain.step(Observations(Intervals.at(u), Intervals.at(v)), False)
        records.append(chain.record())
    draws = prior.assemble({name: np.array([r[name] for r in records]) for name in records[0]})
    values = np.c_[draws.spearman_rho(), np.transpose(list(draws.parameters.values())) ** 2]
    batches = values.reshape(20, -1, 4).mean(1)
    assert_within(batches.mean(0), [0, 1, 1, 1], batches.std(0, ddof=1) / np.sqrt(20), 4)


def test_unknown_margins_are_as_uncertain_as_sampling_theory_says():
    posterior = fb.fit(*gaussian(2000, 0.8), draws=400, rng=0)
    assert posterior.diagnostics.converged
    rho = posterior.spearman_rho()
    assert_within(rho.mean(), 6 / np.pi * np.arcsin(0.4), rho.std(), 4)
    # Between the bound for the Gaussian family under unknown margins and that for Spearman's rho.
    assert 0.95 * 0.375 < rho.std() * np.sqrt(2000) < 1.1 * 0.43
    assert posterior.cdf(0, 99).std() == pytest.approx(0.5 / np.sqrt(2000), rel=0.15)
    t = np.linspace(0, 1, 9)
    np.testing.assert_allclose(posterior.copula.cdf(t, 1).draws - t, 0, atol=1e-10)
    np.testing.assert_allclose(posterior.copula.cdf(1, t).draws - t, 0, atol=1e-10)


def test_the_result_depends_on_neither_threads_nor_row_order_nor_scale():
    x, y = np.round(gaussian(150, 0.7, 1), 1)
    first = fb.fit(x, y, draws=20, rng=3, threads=1)
    second = fb.fit(np.exp(x)[::-1], y[::-1], draws=20, rng=3, threads=2)
    np.testing.assert_array_equal(first.kendall_tau().draws, second.kendall_tau().draws)


def test_bins_of_ranks_keep_ties_whole_and_heavy_ties_alone():
    x = np.r_[np.zeros(300), np.random.default_rng(0).normal(size=700).round(2)]
    member = Binned.of(Ranks.of(x), Ranks.of(-x), None, 68).x.member
    assert all(len(set(member[x == value])) == 1 for value in np.unique(x))
    assert (x[member == member[0]] == 0).all()


def test_the_ends_of_the_interval_count_as_ordinary_extremes():
    u = np.arange(200) / 199
    spans = Binned.of(Intervals.at(u), Intervals.at(u), None, 68).x.intervals
    assert spans.high[0] > 1e-4 > normal_edges(68)[1] and spans.low[-1] < 1 - 1e-4


def test_perfect_dependence_warns_and_gives_finite_draws():
    u = (np.arange(200) + 0.5) / 200
    with pytest.warns(fb.ModelWarning, match="closer to a curve"):
        posterior = fb.Smooth().update(u, 1 - u, draws=50, rng=0)
    # 200 points cannot rule out a hundredth of the mass off the line, so single draws may stray.
    rho = posterior.spearman_rho()
    assert np.isfinite(rho.draws).all() and rho.mean() < -0.98


@pytest.mark.parametrize(("x", "y"), [([1], [2]), ([3, 3, 3], [1, 2, 5])])
def test_ranks_that_say_nothing_leave_the_prior(x, y):
    posterior = fb.fit(x, y, draws=100, rng=0)
    rho = posterior.spearman_rho()
    assert_within(rho.mean(), 0, rho.mcse)
    assert_within(posterior.log_evidence, 0, posterior.log_evidence_error)

"""Each sampler, and each estimate of the evidence, against a slow and obvious route."""

import itertools
import math

import numpy as np
import pytest
from scipy import special, stats
from support import assert_within

import frechetbayes as fb
from frechetbayes.draws.intervals import Intervals, Observations
from frechetbayes.inference.mcmc import Settings
from frechetbayes.laws.sampled import SampledLaw
from frechetbayes.priors.permutation import evidence
from frechetbayes.priors.permutation.chains import ConditionalChain, Plan
from frechetbayes.priors.permutation.guess import guess
from frechetbayes.priors.permutation.model import Model
from frechetbayes.priors.permutation.sampler import sample

TABLE = np.array([[40, 22, 9, 3], [20, 30, 18, 9], [11, 14, 28, 20], [2, 9, 21, 44]], float)


def matrices(k):
    return np.eye(k)[list(itertools.permutations(range(k)))]


def plain_gibbs(table, shapes, vertices, rng, chains=40, sweeps=500):
    """Split each cell's count among the permutations through it, then draw their weights."""
    through = vertices.reshape(len(vertices), -1).T
    weights, kept = np.ones((chains, len(vertices))), []
    for _ in range(sweeps):
        probabilities = weights[:, None] * through
        sizes = rng.multinomial(
            table.ravel().astype(int), probabilities / probabilities.sum(2, keepdims=True)
        )
        weights = rng.gamma(shapes + sizes.sum(axis=1))
        kept.append(weights @ through.T / weights.sum(axis=1, keepdims=True) / len(table))
    return np.array(kept[sweeps // 5 :]).swapaxes(0, 1)


def moments(values, chains, centre):
    """The means of the values and of their squares about ``centre``, with their errors."""
    law = SampledLaw.of(np.hstack([values, (values - centre) ** 2]), chains=chains)
    return law.mean(), law.mcse


def drawn(plan, draws=2000):
    parts, _, diagnostics = sample([plan], np.ones(1), Settings.checked(draws, 4, 0, 1, False))
    assert diagnostics.converged
    return parts[0]


def planned(model, data, kind):
    counts = model.count(data)
    model = model.quickest() if kind == "listed" else model
    return Plan(model, counts, guess(model, counts), "restaurant" if kind == "sparse" else "table")


@pytest.fixture(scope="module")
def gibbs_moments():
    draws = plain_gibbs(TABLE, 0.5, matrices(4), np.random.default_rng(0))
    centre = draws.mean(axis=(0, 1))
    return centre, *moments(draws.reshape(-1, 16), len(draws), centre)


@pytest.mark.parametrize("kind", ["listed", "process"])
def test_hundreds_of_points_against_plain_gibbs(kind, gibbs_moments):
    centre, expected, error = gibbs_moments
    model = Model(4, 12.0, 12.0)
    plan = planned(model, Observations.of_table(TABLE, model.edges, model.edges), kind)
    got, own = moments(drawn(plan).cells().reshape(-1, 16), 4, centre)
    assert_within(got, expected, np.hypot(error, own), 4)


def test_a_subset_against_plain_gibbs():
    chosen, shapes = [0, 1, 2, 6, 7, 9, 14, 16, 18, 21, 23], np.linspace(0.3, 2, 11)
    draws = plain_gibbs(TABLE, shapes, matrices(4)[chosen], np.random.default_rng(0))
    centre = draws.mean(axis=(0, 1))
    expected, error = moments(draws.reshape(-1, 16), len(draws), centre)
    prior = fb.PermutationMixture.over(fb.permutations.table(4)[chosen], shapes)
    got, own = moments(prior.update_counts(TABLE, rng=0).mass().draws.reshape(-1, 16), 4, centre)
    assert_within(got, expected, np.hypot(error, own), 4)


#: Points, and rectangles that straddle one, two and three cells of a 4 × 4 grid.
U = Intervals(
    np.array([0.1, 0.4, 0.9, 0.6, 0.0, 0.2, 0.55]), np.array([0.1, 0.4, 0.9, 0.6, 0.3, 0.8, 1])
)
V = Intervals(
    np.array([0.2, 0.1, 0.8, 0.3, 0.1, 0.3, 0.7]), np.array([0.2, 0.1, 0.8, 0.3, 0.6, 0.3, 0.9])
)
MIXED = Observations(U, V, np.array([5.0, 1, 4, 2, 6, 3, 7]))
LEARNED = Model(4, 0.5, 40.0)


def shares(spans, k):
    edges = np.arange(k + 1) / k
    low, high = spans.low[:, None], np.maximum(spans.high, spans.low + 1e-9)[:, None]
    return np.diff(np.clip(edges, low, high)) / (high - low)


@pytest.fixture(scope="module")
def weighted_prior():
    """Importance sampling of all 24 weights: the cell masses and log concentration; evidence."""
    rng, size = np.random.default_rng(0), 400_000
    alphas = 0.5 * 80 ** rng.random((size, 1))
    shapes = np.repeat(alphas / 24, 24, axis=1)
    logs = np.log(rng.gamma(shapes + 1)) - rng.exponential(size=shapes.shape) / shapes
    cells = special.softmax(logs, axis=1) @ matrices(4).reshape(24, 16) / 4
    overlaps = np.einsum("rj,rh->jhr", shares(U, 4), shares(V, 4)).reshape(16, -1)
    likelihood = np.exp(np.log(16 * cells @ overlaps + 1e-300) @ MIXED.counts)
    weights, values = likelihood / likelihood.sum(), np.hstack([cells, np.log(alphas)])
    centre = weights @ values
    values = np.hstack([values, (values - centre) ** 2])
    mean = weights @ values
    error = np.sqrt(weights**2 @ (values - mean) ** 2)
    return centre, mean, error, math.log(likelihood.mean()), np.linalg.norm(weights)


@pytest.mark.parametrize("kind", ["listed", "process", "sparse"])
def test_rectangles_and_a_learned_concentration(kind, weighted_prior):
    centre, expected, error, _, _ = weighted_prior
    draws = drawn(planned(LEARNED, MIXED, kind), 4000)
    values = np.column_stack([draws.cells().reshape(-1, 16), np.log(draws.alphas)])
    got, own = moments(values, 4, centre)
    assert_within(got, expected, np.hypot(error, own), 4)


@pytest.mark.parametrize("kind", ["listed", "process", "sparse"])
def test_a_chain_whose_data_may_move(kind, weighted_prior, monkeypatch):
    centre, expected, error, _, _ = weighted_prior
    plan = planned(LEARNED, MIXED, kind)
    monkeypatch.setattr(Plan, "choose", lambda *_, **__: plan)
    chain, values = ConditionalChain(plan.model, MIXED, np.random.default_rng(0)), []
    for _ in range(3000):
        chain.step(MIXED, False)
        values.append([*chain.copula.cells().ravel(), math.log(chain.record()["parameters"][0])])
    got, own = moments(np.array(values), 1, centre)
    assert_within(got, expected, np.hypot(error, own), 4)


@pytest.mark.parametrize("kind", ["listed", "process", "batches"])
def test_each_estimate_of_the_evidence(kind, weighted_prior):
    *_, expected, error = weighted_prior
    rng, plan = np.random.default_rng(0), planned(LEARNED, MIXED, kind)
    if kind in ("listed", "process"):
        estimate = evidence._Annealing(plan, rng, 1)
    else:
        estimate = evidence._Sequential(plan, 4.0, rng, 1)
    while estimate.error > 0.06:
        estimate.refine()
    assert_within(estimate.value, expected, math.hypot(error, estimate.error), 4)


def test_the_sequential_estimate_in_one_batch_against_the_recursion():
    model, rng = Model(9, 0.5, 40.0), np.random.default_rng(0)
    u, v = np.array([[0, 0, 0, 1, 2, 2, 4, 7, 8, 8], [1, 1, 3, 3, 5, 5, 1, 0, 8, 8]]) / 9 + 0.05
    plan = planned(model, Observations(Intervals.at(u), Intervals.at(v)), "sparse")
    exact, estimate = (
        evidence.estimate(model, plan.counts, rng, 1),
        evidence._Sequential(plan, 1, rng, 1),
    )
    while estimate.error > 0.02:
        estimate.refine()
    assert exact.error == 0
    assert_within(estimate.value, exact.value, estimate.error, 4)


def test_strong_data_against_quadrature():
    """At k = 3 the prior density of the matrix is one integral, as the weights have one freedom."""
    table = np.array([[900, 330, 20], [310, 640, 300], [40, 280, 930]], float)
    rng, vertices = np.random.default_rng(0), matrices(3)
    scale = np.linalg.inv(np.diag(table[:2, :2].ravel() ** -1.0) + 1e-9)
    free = stats.multivariate_t(table[:2, :2].ravel() / 1250, scale / 1250**2, df=5)
    corner = free.rvs(40_000, random_state=rng)
    top = np.dstack([corner.reshape(-1, 2, 2), 1 - corner.reshape(-1, 2, 2).sum(2)])
    full = np.hstack([top, 1 - top.sum(1, keepdims=True)]).reshape(-1, 9)
    corner, full = corner[(full > 0).all(1)], full[(full > 0).all(1)]
    base, sign = full @ np.linalg.pinv(vertices.reshape(6, 9)), np.linalg.det(vertices)
    low, high = (-base[:, sign > 0]).max(1), base[:, sign < 0].min(1)
    # The substitution removes the singularities at both ends, where a weight vanishes.
    along = np.sin((np.arange(24) + 0.5) * np.pi / 48) ** 2
    line = base[:, None] + (low[:, None] + np.outer(high - low, along))[..., None] * sign
    prior = (np.sqrt(along * (1 - along) / line.prod(2))).sum(1) * (high - low)
    weights = special.softmax(np.log(full) @ table.ravel() + np.log(prior) - free.logpdf(corner))
    centre = weights @ full / 3
    values = np.hstack([full / 3, (full / 3 - centre) ** 2])
    expected = weights @ values
    error = np.sqrt(weights**2 @ (values - expected) ** 2)
    model = Model(3, 3.0, 3.0)
    for kind in ("listed", "process"):
        plan = planned(model, Observations.of_table(table, model.edges, model.edges), kind)
        got, own = moments(drawn(plan).cells().reshape(-1, 9), 4, centre)
        assert_within(got, expected, np.hypot(error, own), 4)


@pytest.mark.parametrize("table", [10 * TABLE, 2000 * (TABLE + TABLE.T)])
def test_the_process_agrees_with_the_list_on_a_learned_concentration(table):
    model, estimates = Model(4, 0.25, 256.0), []
    data = Observations.of_table(table, model.edges, model.edges)
    for kind in ("listed", "process"):
        draws = drawn(planned(model, data, kind))
        values = np.column_stack([np.log(draws.alphas), draws.cells().reshape(-1, 16)])
        estimates.append(moments(values, 4, np.append(1.0, table / table.sum())))
    assert_within(estimates[0][0], estimates[1][0], np.hypot(estimates[0][1], estimates[1][1]), 4)


def test_tiny_shapes_do_not_stick():
    """Two permutations explain the data equally well, and nearly all the weight is on one."""
    prior = fb.PermutationMixture.over([[0, 1, 2], [0, 2, 1], [1, 0, 2]], [1e-4, 3e-4, 1e-4])
    with pytest.warns(fb.ModelWarning, match="known margin"):
        post = prior.update_counts([[500, 0, 0], [0, 0, 0], [0, 0, 0]], rng=0)
    assert post.diagnostics.converged
    assert_within(post.permutation_weights(), [0.25, 0.75, 0], 0.44 / post.diagnostics.ess**0.5, 4)

"""The Mallows base measure, against listed weights and against quadrature."""

import itertools
import math
from collections import defaultdict

import numpy as np
import pytest
from scipy import special, stats
from support import assert_mean, assert_within

import frechetbayes as fb
from frechetbayes.draws.intervals import Intervals, Observations
from frechetbayes.inference.mcmc import Settings
from frechetbayes.laws.sampled import SampledLaw
from frechetbayes.priors.permutation import evidence
from frechetbayes.priors.permutation.chains import ConditionalChain, Plan
from frechetbayes.priors.permutation.guess import guess
from frechetbayes.priors.permutation.model import Model
from frechetbayes.priors.permutation.sampler import sample


def listed(k, mallows):
    """All the permutations, and their probabilities for each value of the parameter."""
    rows = list(itertools.permutations(range(k)))
    inversions = [sum(a > b for a, b in itertools.combinations(row, 2)) for row in rows]
    return np.array(rows), special.softmax(-np.multiply.outer(mallows, inversions) / k, axis=-1)


def planned(model, data, kind):
    counts, sampler = model.count(data), "importance" if kind == "importance" else "table"
    model = model.quickest() if kind == "listed" else model
    return Plan(model, counts, guess(model, counts), sampler)


def drawn(plan, draws):
    parts, _, diagnostics = sample([plan], np.ones(1), Settings.checked(draws, 4, 0, 1, False))
    assert diagnostics.converged
    return parts[0]


def summary(cells, parameters):
    """Each draw's cell masses and the coordinates of its parameters, and all their squares."""
    values = np.column_stack([cells.reshape(len(cells), -1), np.arcsinh(parameters / [1, 5])])
    return np.hstack([values, values**2])


def law_of(draws):
    return SampledLaw.of(summary(draws.cells(), draws.stored[2]), chains=4)


def assert_same_mean(first, second):
    assert_within(first.mean(), second.mean(), np.hypot(first.mcse, second.mcse), 4.5)


def points(n, correlation):
    normal = stats.multivariate_normal(cov=[[1, correlation], [correlation, 1]])
    return stats.norm.cdf(normal.rvs(n, random_state=0))


@pytest.mark.parametrize(
    ("k", "alpha", "mallows", "n"),
    [
        (2, 3, 1, 20),
        (3, 2, -4, 30),
        (4, 9, 3, 200),
        pytest.param(5, 6, 4, 300, marks=pytest.mark.slow),
        (6, 30, -5, 12),
        pytest.param(6, 9, 3, 80, marks=pytest.mark.slow),
    ],
)
def test_a_given_parameter_against_listed_weights(k, alpha, mallows, n):
    rows, weights = listed(k, mallows)
    pairs = points(n, 0.5 * np.sign(mallows))
    priors = (
        fb.PermutationMixture(k, alpha, mallows),
        fb.PermutationMixture.over(rows, alpha * weights),
    )
    np.testing.assert_allclose(priors[0].permutation_weights(), weights)
    post, other = (prior.update(pairs, rng=0) for prior in priors)
    for power in (1, 2):
        laws = [SampledLaw.of(p.mass().draws ** power, chains=4) for p in (post, other)]
        assert_same_mean(*laws)
    shares = other.permutation_weights()
    assert_within(post.permutation_weights(), shares, np.sqrt(shares / 400), 4)
    np.testing.assert_allclose(post.permutation_weights(rows[:2]), post.permutation_weights()[:2])
    error = math.hypot(post.log_evidence_error, other.log_evidence_error)
    assert_within(post.log_evidence, other.log_evidence, error, 4)
    assert post.mallows.mean() == mallows


#: Points, and rectangles that straddle two and three cells of a 3 × 3 grid.
U = Intervals(np.array([0.1, 0.5, 0.9, 0.5, 0.0, 0.2]), np.array([0.1, 0.5, 0.9, 0.5, 0.5, 0.8]))
V = Intervals(np.array([0.9, 0.5, 0.1, 0.2, 0.4, 0.9]), np.array([0.9, 0.5, 0.1, 0.2, 1.0, 0.9]))
MIXED = Observations(U, V, np.array([4.0, 1, 3, 2, 3, 2]))
LEARNED = Model(3, 0.6, 20.0, mallows=None)


@pytest.fixture(scope="module")
def quadrature():
    """The likelihood is a polynomial in the six weights, whose terms have Dirichlet moments."""
    angles, weights = np.polynomial.legendre.leggauss(60)
    thetas = 5 * np.tan(angles * math.atan(60))
    rows, shares = listed(3, thetas)
    vertices, edges = np.eye(3)[rows] / 3, np.arange(4) / 3
    sides = [
        np.diff(np.clip(edges, low[:, None], high[:, None] + 1e-9)) / (high - low + 1e-9)[:, None]
        for low, high in (U, V)
    ]
    densities = 9 * np.einsum("rj,sjh,rh->rs", sides[0], vertices, sides[1])
    terms = {(0,) * 6: 1.0}
    for density in np.repeat(densities, MIXED.counts.astype(int), axis=0):
        product = defaultdict(float)
        for (sizes, factor), s in itertools.product(terms.items(), np.flatnonzero(density)):
            product[(*sizes[:s], sizes[s] + 1, *sizes[s + 1 :])] += factor * density[s]
        terms = product
    sizes, factors, n = np.array(list(terms)), np.array(list(terms.values())), MIXED.total
    flat, total, sums = vertices.reshape(6, 9), 0.0, 0.0
    for level, weight in zip(*special.roots_sh_legendre(10), strict=True):
        alpha = 0.6 * (20 / 0.6) ** level
        for theta, share, part in zip(thetas, alpha * shares, weight * weights / 2, strict=True):
            rising = special.poch(share[:, None], np.arange(n + 1))[np.arange(6), sizes]
            mass = part * factors * rising.prod(axis=1) / special.poch(alpha, n)
            mean = (share + sizes) / (alpha + n)
            square = ((alpha + n) * (mean @ flat) ** 2 + mean @ flat**2) / (alpha + n + 1)
            own = np.arcsinh([alpha, theta / 5])
            moments = mass @ mean @ flat, mass.sum() * own, mass @ square, mass.sum() * own**2
            total, sums = total + mass.sum(), sums + np.concatenate(moments)
    return sums / total, math.log(total)


@pytest.mark.parametrize("kind", ["listed", "process", "importance"])
def test_both_parameters_against_quadrature(kind, quadrature):
    assert_mean(law_of(drawn(planned(LEARNED, MIXED, kind), 4000)), quadrature[0], 4)


@pytest.mark.parametrize("kind", ["listed", "process", "importance"])
def test_the_evidence_against_quadrature(kind, quadrature):
    method = evidence._Importance if kind == "importance" else evidence._Annealing
    estimate = method(planned(LEARNED, MIXED, kind), np.random.default_rng(0), 1)
    while estimate.error > 0.04:
        estimate.refine()
    assert_within(estimate.value, quadrature[1], estimate.error, 4)


@pytest.mark.parametrize("kind", ["listed", "process"])
def test_a_chain_whose_data_may_move_against_quadrature(kind, quadrature, monkeypatch):
    plan = planned(LEARNED, MIXED, kind)
    monkeypatch.setattr(Plan, "choose", lambda *_, **__: plan)
    chain, cells, parameters = ConditionalChain(plan.model, MIXED, np.random.default_rng(0)), [], []
    for _ in range(2000):
        chain.step(MIXED, False)
        cells.append(chain.copula.cells())
        parameters.append(chain.record()["parameters"])
    law = SampledLaw.of(summary(np.array(cells), np.array(parameters)), chains=1)
    assert_mean(law, quadrature[0], 4)


def test_the_exact_evidence_at_two_cells():
    alphas, thetas = np.geomspace(2, 32, 401)[1::2, None], np.arange(-299.99, 300, 0.02)
    same = alphas * special.expit(thetas / 2), alphas * special.expit(-thetas / 2)
    ratio = special.betaln(same[0] + 31, same[1] + 9) - special.betaln(*same)
    prior = stats.cauchy(0, 5).pdf(thetas)
    expected = 40 * math.log(2) + math.log(np.exp(ratio).mean(axis=0) @ prior / prior.sum())
    post = fb.PermutationMixture(2).update_counts([[17, 5], [4, 14]], draws=1, rng=0)
    assert post.log_evidence == pytest.approx(expected, abs=1e-4)


def observed(pairs):
    return Observations(Intervals.at(pairs[:, 0]), Intervals.at(pairs[:, 1]))


@pytest.mark.slow
def test_the_process_agrees_with_the_list_under_strong_data():
    model, data = Model(4, 4.0, 16.0, mallows=None), observed(points(5000, -0.7))
    assert_same_mean(*(law_of(drawn(planned(model, data, k), 1000)) for k in ("listed", "process")))


@pytest.mark.slow
def test_the_process_agrees_with_importance_sampling_on_a_larger_grid():
    model, data = Model(12, 12.0, 48.0, mallows=None), observed(points(40, 0.7))
    plans = [planned(model, data, kind) for kind in ("process", "importance")]
    assert_same_mean(*(law_of(drawn(plan, 1000)) for plan in plans))


@pytest.mark.parametrize(("k", "alpha"), [(9, 2.0), (9, 20_000.0), (40, 700.0)])
def test_the_prior_has_its_moments(k, alpha):
    cells = k * fb.PermutationMixture(k, alpha, -4).with_draws(500, rng=0).mass().draws[:, 1, ::4]
    mean = fb.permutations.mean_table(k, -4)[1, ::4]
    assert_within(cells.mean(axis=0), mean, np.sqrt(mean * (1 - mean) / (alpha + 1) / 500), 4)
    squares = ((cells - mean) ** 2).sum(axis=1)
    assert_within(squares.mean(), mean @ (1 - mean) / (alpha + 1), stats.sem(squares), 4)


def test_a_fine_grid_learns_from_few_points():
    pairs = points(150, 0.5)
    post = fb.PermutationMixture(60).update(pairs, draws=50, rng=0)
    assert post.diagnostics.converged
    low, high = post.spearman_rho().interval(0.5)
    assert low < stats.spearmanr(pairs).statistic < high


def test_the_default_is_learned_only_with_the_concentration():
    assert fb.PermutationMixture(3).mallows.std() > 1
    assert fb.PermutationMixture(3, 2).mallows.draws.tolist() == [0] * 4000
    assert repr(fb.PermutationMixture(3, 2, 0)) == "PermutationMixture(k=3, concentration=2)"
    assert repr(fb.PermutationMixture(3, mallows=0)) == "PermutationMixture(k=3, mallows=0)"
    weights = fb.PermutationMixture(3).permutation_weights()
    assert weights[0] == pytest.approx(weights[-1])
    assert weights.sum() == pytest.approx(1)


@pytest.mark.parametrize("arguments", [(5, None, 0), (5, None, None), (5, 2, -3), (3, None, None)])
def test_saving_keeps_the_base_measure(arguments, tmp_path):
    post = fb.PermutationMixture(*arguments).update(points(9, 0.5), draws=5, rng=0)
    fb.save(post, tmp_path / "post")
    loaded = fb.load(tmp_path / "post")
    assert repr(loaded) == repr(post)
    np.testing.assert_array_equal(loaded.mass().draws, post.mass().draws)
    np.testing.assert_array_equal(loaded.mallows.draws, post.mallows.draws)

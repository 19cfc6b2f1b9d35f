"""Every kind of margin and of likelihood, against importance sampling written out by hand."""

import numpy as np
import pytest
from scipy import stats
from support import assert_within

import frechetbayes as fb

SIZE = 20_000
X = np.array([0.1, 0.2, 0.9, 0.75, 0.6])
Y = np.array([0.7, 0.35, 0.35, 0.1, 0.35])
ASKED = np.array([0.05, 0.1, 0.3, 0.35, 0.8])
UNIFORM = stats.uniform()

BOARD = fb.Checkerboard(np.array([[7, 1, 1], [1, 2, 6], [1, 6, 2]]) / 27)


def frank(u, v):
    return -np.log1p(np.expm1(-4 * u) * np.expm1(-4 * v) / np.expm1(-4)) / 4


COPULAS = pytest.mark.parametrize("copula", [BOARD, frank], ids=["board", "smooth"])


def likelihood(copula, u, v):
    """The product of the mean densities over rectangles, by differences of the cdf."""
    cdf = getattr(copula, "cdf", copula)
    (a, b), (c, d) = (
        (np.minimum(low, 1 - 1e-5), np.maximum(high, np.minimum(low, 1 - 1e-5) + 1e-5))
        for low, high in (u, v)
    )
    a, b, c, d = np.broadcast_arrays(a, b, c, d)
    return ((cdf(b, d) - cdf(a, d) - cdf(b, c) + cdf(a, c)) / (b - a) / (d - c)).prod(axis=1)


def assert_matches(posterior, answer, values, weights):
    """The first two moments of an answer, and the evidence, are those of the weighted values."""
    assert posterior.diagnostics.converged
    shares = (weights / weights.sum())[:, None]
    for power in (1, 2):
        mean = (shares * values**power).sum(axis=0)
        error = np.sqrt((shares**2 * (values**power - mean) ** 2).sum(axis=0))
        batches = (answer.draws**power).reshape(40, -1, len(mean)).mean(axis=1)
        assert_within(batches.mean(axis=0), mean, np.hypot(error, stats.sem(batches)))
    error = np.hypot(posterior.log_evidence_error, stats.sem(weights) / weights.mean())
    assert_within(posterior.log_evidence, np.log(weights.mean()), error)


def draws_of(margin, values):
    """The spans of the values, and the cdf at ASKED, given the values alone."""
    draws = margin.update(values, draws=SIZE // 4, rng=1).batch
    return draws.spans(values[None]), draws.cdf(ASKED[None])


def order_statistics(values, rng):
    """Uniform order statistics with the ranks of the values, ties being broken at random."""
    ranks = (values + 1e-6 * rng.random((SIZE, len(values)))).argsort().argsort()
    ordered = np.sort(rng.random(ranks.shape))
    points = np.take_along_axis(ordered, ranks, axis=1)
    below = np.column_stack([np.zeros(SIZE), ordered / ordered[:, -1:]])
    return (points, points), below[:, np.searchsorted(np.sort(values), ASKED, "right")]


LATTICE = fb.Empirical([0.1, 0.2, 0.35, 0.7, 0.9], [1, 2, 2, 3, 1])
MARGINS = {
    "dirichlet": fb.DirichletProcess(2, UNIFORM),
    "learned": fb.DirichletProcess(None, stats.beta(2, 1)),
    "discrete": fb.DirichletProcess(stats.uniform(1, 5), LATTICE),
    "pitman-yor": fb.PitmanYor(1, 0.5, UNIFORM),
    "pitman-yor learned": fb.PitmanYor(None, 0.4, UNIFORM),
    "pitman-yor discrete": fb.PitmanYor(1, 0.3, LATTICE),
    "polya": fb.PolyaTree(UNIFORM, depth=8),
    "polya discrete": fb.PolyaTree(LATTICE, 2, depth=5),
}
QUICK = "dirichlet", "polya discrete"


@pytest.mark.parametrize(
    "name",
    [name if name in QUICK else pytest.param(name, marks=pytest.mark.slow) for name in MARGINS],
)
def test_a_random_margin(name):
    margin = MARGINS[name]
    spans, values = draws_of(margin, Y)
    for copula in (BOARD, frank):
        posterior = fb.Joint(copula, (UNIFORM, margin)).update(X, Y, draws=600, rng=0)
        weights = likelihood(copula, (X, X), spans)
        assert_matches(posterior, posterior.margins[1].cdf(ASKED), values, weights)


@pytest.mark.slow
@COPULAS
def test_two_random_margins(copula):
    margins = MARGINS["learned"], MARGINS["polya"]
    posterior = fb.Joint(copula, margins).update(Y, X, draws=600, rng=0)
    (u, values), v = draws_of(margins[0], Y), draws_of(margins[1], X)[0]
    assert_matches(posterior, posterior.margins[0].cdf(ASKED), values, likelihood(copula, u, v))


@COPULAS
def test_two_unknown_margins_with_ties(copula):
    rng, x = np.random.default_rng(1), np.array([0.1, 0.1, 0.9, 0.75, 0.6])
    posterior = fb.Joint(copula, (None, None)).update(x, Y, draws=600, rng=0)
    u, (v, values) = order_statistics(x, rng)[0], order_statistics(Y, rng)
    answer = posterior.cdf(np.inf, ASKED[1:-1])
    assert_matches(posterior, answer, values[:, 1:-1], likelihood(copula, u, v))


@COPULAS
def test_an_unknown_margin_beside_intervals_and_atoms(copula):
    low, high = np.array([0, 0, 0.5, 0.75, 0.25]), np.array([0, 0.4, np.inf, 0.75, 0.5])
    known = fb.Mixture([0, UNIFORM], [0.2, 0.8])
    posterior = fb.Joint(copula, (None, known)).update(Y, fb.Interval(low, high), draws=600, rng=0)
    u, values = order_statistics(Y, np.random.default_rng(1))
    v = known.cdf(low) * (high > 0), known.cdf(high)
    answer = posterior.cdf(ASKED[1:-1], np.inf)
    assert_matches(posterior, answer, values[:, 1:-1], likelihood(copula, u, v))


def test_values_given_alone_count_beside_the_pairs():
    margin, alone = MARGINS["dirichlet"], [0.35, 0.5, 0.55]
    posterior = (
        fb.Joint(BOARD, (UNIFORM, margin)).update(X, Y, draws=1).update(y=alone, draws=600, rng=0)
    )
    spans, values = draws_of(margin.update(alone), Y)
    weights = likelihood(BOARD, (X, X), spans)
    assert_matches(posterior, posterior.margins[1].cdf(ASKED), values, weights)


class TwoPoint(fb.RandomMargin):
    """A Beta(1, 1) chance of the value 1 against 0."""

    def sample(self, y, rng):
        chance = rng.beta(1 + y.sum(), 1 + len(y) - y.sum())
        return fb.Empirical([0, 1], [1 - chance, chance])


@pytest.mark.slow
def test_a_random_margin_of_the_user():
    y = np.array([1.0, 0, 0, 1, 0])
    posterior = fb.Joint(BOARD, (UNIFORM, TwoPoint())).update(X, y, draws=400, rng=0)
    zero = np.random.default_rng(1).beta(4, 3, (SIZE, 1))
    weights = likelihood(BOARD, (X, X), (zero * y, np.maximum(zero, y)))
    assert_matches(posterior, posterior.margins[1].cdf([0.5]), zero, weights)


@pytest.mark.parametrize("sign", [1, -1])
def test_two_margins_that_move_together(sign):
    # Ranks that agree this well switch on the joint moves.
    x = np.array([0.1, 0.3, 0.3, 0.6, 0.9])
    y, rng = x if sign > 0 else 1 - x, np.random.default_rng(1)
    margin = MARGINS["dirichlet"]
    posterior = fb.Joint(frank, (margin, None)).update(x, y, draws=600, rng=0)
    (u, values), v = draws_of(margin, x), order_statistics(y, rng)[0]
    assert_matches(posterior, posterior.margins[0].cdf(ASKED), values, likelihood(frank, u, v))

"""The shortcuts of series and Brownian batches, against a fine checkerboard or the general way."""

import numpy as np
import pytest
from scipy import sparse, special

import frechetbayes as fb
from frechetbayes.draws.copula import CopulaDraws
from frechetbayes.draws.grid import GridDraws
from frechetbayes.draws.intervals import Intervals, Observations

CELLS = 30
EDGES = np.union1d(np.arange(CELLS + 1) ** 2 / CELLS**2, np.arange(601) / 600)[None]


def user_series():
    g = [lambda u: np.where(u < 0.3, 0.7, -0.3), lambda u: np.sin(2 * np.pi * u)]
    return fb.Series(
        g, [lambda v: 1 - 2 * v, lambda v: np.sqrt(v) - 2 / 3], lambda rng: rng.dirichlet([1, 1])
    )


@pytest.fixture(
    scope="module",
    params=["legendre", "user", "indicator", "smooth", "mean"],
)
def draws(request):
    prior = {
        "legendre": lambda: fb.Series.legendre([0.4, 0.4, 0.2]),
        "user": user_series,
        "smooth": lambda: fb.Brownian(lambda w: 0.8 * special.ndtr(4 * w), cells=CELLS),
    }.get(request.param, lambda: fb.Brownian(cells=CELLS))()
    batch = prior.with_draws(5, rng=1)._draws.copulas
    return batch.mean() if request.param == "mean" else batch


def spans(rows, seed, count=7):
    low, high = np.sort(np.random.default_rng(seed).random((2, rows, count)), axis=0)
    return Intervals(low, high)


def test_summaries(draws):
    board = GridDraws(CopulaDraws.mass(draws, EDGES, EDGES), EDGES[0], EDGES[0])
    for name in "spearman_rho", "kendall_tau":
        np.testing.assert_allclose(getattr(draws, name)(), getattr(board, name)(), atol=2e-5)
    exact = 1e-3 if draws.size > 1 else 5e-2
    np.testing.assert_allclose(draws.mutual_information(), board.mutual_information(), exact, 1e-9)


@pytest.mark.parametrize("rows", [1, 5])
def test_masses_and_conditionals(draws, rows):
    u, q = spans(rows, 0), spans(rows, 1).low
    edges = np.pad(np.sort(q), ((0, 0), (1, 2)), constant_values=(0, 1))
    tolerance = 1e-12 if draws.size >= rows else 1e-4
    np.testing.assert_allclose(
        draws.mass(edges, edges[:1]), CopulaDraws.mass(draws, edges, edges[:1]), atol=tolerance
    )
    values = np.arange(9.0) ** 2 / 64
    general = CopulaDraws.conditional_expectation(draws, u, edges, values)
    np.testing.assert_allclose(
        draws.conditional_expectation(u, edges, values), general, atol=tolerance
    )
    for given in u, Intervals.at(u.low):
        reached = draws.conditional_cdf(draws.conditional_ppf(q, given), given)
        np.testing.assert_allclose(reached - q, 0, atol=1e-12)
    np.testing.assert_allclose(draws.transposed().cdf(q, u.low), draws.cdf(u.low, q), atol=1e-15)


@pytest.mark.parametrize("share", [0.05, 1.0])
def test_integrals_and_likelihoods(draws, share):
    u, v = (
        spans(1, 0, 40).take((0, np.arange(200) % 40)),
        spans(1, 1, 25).take((0, np.arange(200) % 25)),
    )
    weights = sparse.random_array((200, 3), density=share, format="csr", rng=0)
    np.testing.assert_allclose(
        draws.integrate(u, v, weights), CopulaDraws.integrate(draws, u, v, weights)
    )
    data = Observations(u, v, 1.0 + np.arange(200) % 2)
    np.testing.assert_allclose(
        draws.log_likelihood(data), CopulaDraws.log_likelihood(draws, data), atol=1e-11
    )


def test_short_spans_tend_to_points(draws):
    u, v = np.array([[0.0, 0.123, 0.5001, 1 - 1e-14]]), Intervals.at(np.full((1, 4), 0.77))
    np.testing.assert_allclose(
        draws.density(Intervals(u, u + 1e-14), v), draws.density(Intervals.at(u), v), 1e-9
    )

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.interpolate import BSpline
from scipy.sparse import csr_array

import frechetbayes as fb
from frechetbayes.draws.copula import CopulaDraws
from frechetbayes.draws.grid import GridDraws
from frechetbayes.draws.intervals import Intervals
from frechetbayes.priors.smooth.draws import FieldDraws
from frechetbayes.priors.smooth.features import normal_edges


def prior_draws(size, seed=0):
    return fb.Smooth().with_draws(size, rng=seed)._draws.copulas


def basis(draws):
    """SciPy's version of the splines, as densities."""
    knots = np.r_[0, 0, normal_edges(draws.splines - 2), 1, 1]
    return BSpline(knots, np.diag(3 / (knots[3:] - knots[:-3])), 2)


@given(st.integers(0, 2**32), st.floats(0, 1))
def test_every_prior_draw_has_uniform_margins(seed, level):
    draws, t = prior_draws(8, seed), np.array([[level, 1e-6, 0.5]])
    for margin in draws.cdf(t, t**0), draws.cdf(t**0, t), draws.sf(t, t**0), draws.sf(t**0, t):
        np.testing.assert_allclose(margin, np.tile(t, (8, 1)), rtol=1e-8, atol=1e-14)
        assert np.abs(margin - t).max() < 1e-10


def test_densities_and_cdfs_match_scipy():
    draws, rng = prior_draws(5), np.random.default_rng(1)
    u, v = np.c_[rng.random((2, 40)), [[0, 1, 1e-8, 0.5], [0, 1, 1e-5, 0.5]]]
    spline, tables = basis(draws), draws.tables()
    cdf = spline.antiderivative()

    def expected(x, y):
        return np.einsum("nj,djh,nh->dn", x, tables, y)

    density = draws.density(Intervals.at(u[None]), Intervals.at(v[None]))
    np.testing.assert_allclose(density, expected(spline(u), spline(v)), rtol=1e-9, atol=1e-12)
    np.testing.assert_allclose(draws.cdf(u[None], v[None]), expected(cdf(u), cdf(v)), atol=1e-13)
    np.testing.assert_allclose(
        draws.conditional_cdf(v[None], Intervals.at(u[None])),
        expected(spline(u), cdf(v)),
        atol=1e-11,
    )
    np.testing.assert_allclose(
        draws.transposed().cdf(v[None], u[None]), draws.cdf(u[None], v[None])
    )


def test_each_shortcut_agrees_with_the_general_route():
    draws, rng = prior_draws(6), np.random.default_rng(2)
    low, high = np.sort(rng.random((2, 6, 7)), axis=0)
    edges = np.c_[np.zeros(6), np.sort(rng.random((6, 4))), np.ones(6)]
    for rows in slice(1), slice(None):
        u, q, cut = Intervals(low[rows], high[rows]), high[rows], edges[rows]
        for name, arguments in [
            ("conditional_ppf", (q, u)),
            ("conditional_ppf", (q, Intervals.at(u.low))),
            ("conditional_expectation", (u, cut, np.arange(5.0))),
            ("mass", (cut, edges[:1])),
            ("sf", (u.low, q)),
        ]:
            general = getattr(CopulaDraws, name)(draws, *arguments)
            np.testing.assert_allclose(getattr(draws, name)(*arguments), general, atol=1e-9)
    rectangles = (
        Intervals(low[0], high[0]),
        Intervals(low[1], high[1]),
        csr_array(rng.random((7, 2))),
    )
    general = CopulaDraws.integrate(draws, *rectangles)
    np.testing.assert_allclose(draws.integrate(*rectangles), general, atol=1e-12)


@pytest.mark.parametrize("name", ["spearman_rho", "kendall_tau", "mutual_information"])
def test_summaries_match_a_fine_checkerboard(name):
    draws, edges = prior_draws(4), normal_edges(1000)
    board = GridDraws(draws.mass(edges[None], edges[None]), edges, edges)
    np.testing.assert_allclose(getattr(draws, name)(), getattr(board, name)(), atol=2e-3)


@pytest.mark.parametrize("base", [-17, -13, 10, 14, 16])
def test_the_strongest_bases_keep_their_margins(base):
    draws = prior_draws(30)
    strong = FieldDraws(draws.resolution, draws.states | {"base": np.full(30, base)})
    t = np.linspace(0, 1, 11)[None]
    np.testing.assert_allclose(strong.cdf(t**0, t) - t, 0, atol=1e-10)
    assert np.median(strong.spearman_rho()) * np.sign(base) > 0.9

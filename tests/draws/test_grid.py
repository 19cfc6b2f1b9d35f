import numpy as np
import pytest
from scipy.sparse import csr_array

from frechetbayes.draws import copula, grid
from frechetbayes.draws.copula import CopulaDraws
from frechetbayes.draws.grid import Grid, GridDraws, count, even_edges, locate
from frechetbayes.draws.intervals import Intervals, Observations

TAILS = np.array([0, 1e-9, 1e-6, 1e-3, 0.1, 0.3, 0.5, 0.55, 0.9, 1 - 1e-6, 1 - 1e-9, 1])
GRIDS = {
    "even": (even_edges(10), even_edges(13)),
    "tails": (TAILS, TAILS[[0, 1, 3, 4, 5, 6, 7, 8, 10, 11]]),
    "one cell": (even_edges(1), even_edges(1)),
}


def coupled(rng, size, x_edges, y_edges):
    """Random masses with exact margins."""
    rows, columns = np.diff(x_edges), np.diff(y_edges)
    cells = rng.gamma(1.0, size=(size, len(rows), len(columns))) * np.outer(rows, columns)
    for _ in range(300):
        cells *= (rows / cells.sum(axis=2))[:, :, None]
        cells *= (columns / cells.sum(axis=1))[:, None, :]
    return GridDraws(cells, x_edges, y_edges)


def shares(low, high, edges):
    overlap = np.minimum(high[..., None], edges[1:]) - np.maximum(low[..., None], edges[:-1])
    return np.maximum(overlap, 0) / np.diff(edges)


def means(spans, edges):
    cell = np.maximum(np.searchsorted(edges, spans.low) - 1, 0)
    length = (spans.high - spans.low)[..., None]
    point = np.eye(len(edges) - 1)[cell] / np.diff(edges)
    return np.where(length > 0, shares(*spans, edges) / np.where(length > 0, length, 1), point)


def contract(draws, a, b):
    return ((a @ draws.cells()) * b).sum(axis=-1)


def points(rng, shape, edges):
    """Uniform points, points on edges, and points within every cell however narrow."""
    cell = rng.integers(len(edges) - 1, size=shape)
    inside = edges[cell] + rng.random(shape) * np.diff(edges)[cell]
    return np.choose(
        rng.integers(3, size=shape), [rng.random(shape), rng.choice(edges, shape), inside]
    )


def intervals(rng, shape, edges):
    low, high = np.sort(points(rng, (2, *shape), edges), axis=0)
    narrow = np.minimum(low * (1 + 1e-12), 1)
    return Intervals(low, np.choose(rng.integers(4, size=shape), [low, narrow, high, high]))


@pytest.fixture(params=GRIDS)
def edges(request):
    return GRIDS[request.param]


@pytest.mark.parametrize(("size", "rows"), [(1, 1), (1, 3), (3, 1), (3, 3)])
@pytest.mark.parametrize("n", [0, 2, 200])
def test_kernels_match_sums_over_cells(edges, size, rows, n):
    rng, (xs, ys) = np.random.default_rng(0), edges
    draws = coupled(rng, size, xs, ys)
    a, b = points(rng, (rows, n), xs), points(rng, (rows, n), ys)

    def close(got, expected, atol=0):
        np.testing.assert_allclose(got, expected, rtol=1e-10, atol=atol, strict=True)

    below = shares(0 * b, b, ys)
    close(draws.cdf(a, b), contract(draws, shares(0 * a, a, xs), below))
    above = [shares(0 * t, t, 1 - e[::-1])[..., ::-1] for t, e in ((a, xs), (b, ys))]
    close(draws.sf(a, b), contract(draws, *above))
    for u in Intervals.at(a), intervals(rng, (rows, n), xs):
        for v in Intervals.at(b), intervals(rng, (1, n), ys):
            close(draws.density(u, v), contract(draws, means(u, xs), means(v, ys)))
            close(draws.transposed().density(v, u), draws.density(u, v))
        q = draws.conditional_cdf(b, u)
        close(q, contract(draws, means(u, xs), below))
        close(draws.conditional_ppf(q, u), np.broadcast_to(b, q.shape), atol=1e-12)
        steps, values = np.sort(points(rng, (rows, 9), ys)), rng.normal(size=8)
        expected = CopulaDraws.conditional_expectation(draws, u, steps, values)
        close(draws.conditional_expectation(u, steps, values), expected, atol=1e-13)
    s, t = np.sort(points(rng, (rows, 8), xs)), np.sort(points(rng, (1, 20), ys))
    left, right = shares(s[:, :-1], s[:, 1:], xs), shares(t[:, :-1], t[:, 1:], ys)
    close(draws.mass(s, t), left @ draws.cells() @ right.swapaxes(1, 2))


def test_measures_match_their_definitions(edges):
    draws = coupled(np.random.default_rng(1), 3, *edges)
    cells = draws.cells()
    a, b = (np.sign(np.subtract.outer(e[1:], e[1:])) for e in edges)
    u, v = ((e[1:] + e[:-1]) / 2 for e in edges)
    density = cells / np.outer(*map(np.diff, edges))
    assert draws.kendall_tau() == pytest.approx((a @ cells @ b.T * cells).sum(axis=(1, 2)))
    assert draws.spearman_rho() == pytest.approx(12 * u @ cells @ v - 3)
    information = (cells * np.log(density)).sum(axis=(1, 2))
    assert draws.mutual_information() == pytest.approx(information, rel=1e-13, abs=1e-15)


def test_counting_keeps_the_likelihood(edges):
    rng, (xs, ys) = np.random.default_rng(2), edges
    draws = coupled(rng, 3, xs, ys)
    data = Observations(intervals(rng, (300,), xs), Intervals.at(points(rng, (300,), ys)))
    table, straddling = count(data.joined(data), xs, ys)
    assert table.sum() + straddling.total == 600
    assert np.all(straddling.weights % 2 == 0)
    assert draws.log_likelihood(data) == pytest.approx(CopulaDraws.log_likelihood(draws, data))
    assert draws.log_likelihood(Observations.none()).tolist() == [0, 0, 0]


def test_integrate_condenses_rectangles_within_cells(edges):
    rng, (xs, ys) = np.random.default_rng(3), edges
    draws = GridDraws(rng.random((3, len(xs) - 1, len(ys) - 1)), xs, ys)
    j, h = rng.integers(len(xs) - 1, size=50), rng.integers(len(ys) - 1, size=50)
    u, v = Intervals(xs[j], xs[j + 1]), Intervals(ys[h], (ys[h] + ys[h + 1]) / 2)
    for weights in rng.random((50, 2)), np.eye(50):
        expected = CopulaDraws.integrate(draws, u, v, csr_array(weights))
        np.testing.assert_allclose(draws.integrate(u, v, csr_array(weights)), expected)


def test_tiny_masses_beside_large_ones_do_not_cancel():
    cells = np.eye(40) / 40 + 1e-200
    draws = GridDraws(cells[None], even_edges(40), even_edges(40))
    u, v = (
        Intervals(np.array([[0.61]]), np.array([[0.99]])),
        Intervals(np.array([[0.1]]), np.array([[0.5]])),
    )
    assert draws.density(u, v).item() == pytest.approx(1600e-200, rel=1e-12, abs=0)
    tiny = np.array([[1e-19]])
    assert draws.sf(tiny, tiny).item() == pytest.approx(40e-38, rel=1e-12, abs=0)


def test_quantiles_take_the_left_end_of_a_flat_piece():
    cells = np.array([[[1, 0, 1], [0, 2, 0], [1, 0, 1]]]) / 6
    draws = GridDraws(cells, even_edges(3), even_edges(3))
    q, u = np.array([[0, 0.5, 1]]), np.full((1, 3), 0.1)
    for given in Intervals.at(u), Intervals(u, 2 * u):
        assert draws.conditional_ppf(q, given)[0] == pytest.approx([0, 1 / 3, 1])


def test_points_on_edges_belong_to_the_cell_below():
    edges = even_edges(100)
    assert locate(edges, edges).tolist() == [0, *range(100)]


class Counting(Grid):
    """A compact batch that refuses to expand more than two draws at once."""

    def __init__(self, stored):
        self.stored, self.x_edges, self.y_edges = stored, stored.x_edges, stored.y_edges

    @property
    def size(self):
        return self.stored.size

    def take(self, index):
        return Counting(self.stored.take(index))

    def cells(self):
        assert self.size <= 2
        return self.stored.cells()


def test_a_compact_batch_streams(monkeypatch):
    for module in copula, grid:
        monkeypatch.setattr(module, "BLOCK", 260)
    rng = np.random.default_rng(4)
    stored = coupled(rng, 5, *GRIDS["even"])
    u, v = rng.random((5, 4)), rng.random((1, 4))
    for ask in (
        lambda d: d.cdf(u, v),
        lambda d: d.transposed().conditional_ppf(v, Intervals(u / 2, u)),
        lambda d: d.mass(np.sort(u), np.sort(v)),
        lambda d: d.transposed().mean().cells(),
        lambda d: d.spearman_rho() + d.kendall_tau(),
        lambda d: d.sample(3, np.random.default_rng(0)),
    ):
        np.testing.assert_allclose(ask(Counting(stored)), ask(stored))


def test_threads_change_nothing(monkeypatch):
    rng = np.random.default_rng(5)
    draws = coupled(rng, 1, *GRIDS["tails"])
    u, v = rng.random((2, 1, 200_000))
    data = Observations(Intervals.at(u[0]), Intervals.at(v[0]))
    results = []
    for threads in "13":
        monkeypatch.setenv("FRECHETBAYES_THREADS", threads)
        sample = draws.sample(200_000, np.random.default_rng(0))
        results.append([draws.cdf(u, v), count(data, *GRIDS["tails"]).table, sample])
    for one, three in zip(*results, strict=True):
        np.testing.assert_array_equal(one, three)

"""The checkerboard and permutation kernels beside their peers, through the public interface."""

import math
from functools import partial

import numpy as np
import pyvinecopulib as pv
from harness import arguments, best_time, table
from scipy import optimize, stats

import frechetbayes as fb
from frechetbayes.data.numbers import thread_count
from frechetbayes.draws.grid import GridDraws, count, even_edges
from frechetbayes.draws.intervals import Intervals, Observations

#: NumPy's look-ups are fastest in blocks that stay in cache.
BLOCK = 2**14


def dense(k, rng):
    mass = rng.gamma(2.0, size=(k, k))
    for _ in range(200):
        mass /= k * mass.sum(axis=0)
        mass /= k * mass.sum(axis=1, keepdims=True)
    return mass


class LookUps:
    """A checkerboard in NumPy, with its tables made beforehand and no checks of its input."""

    def __init__(self, mass):
        self.k = k = len(mass)
        self.density = (k * k * mass).ravel()
        self.corners = np.pad(mass.cumsum(0).cumsum(1), (1, 0)).ravel()
        self.rows = np.pad(k * mass.cumsum(1), ((0, 0), (1, 0))).ravel()
        self.running = mass.cumsum()[:-1]

    def cell(self, u):
        return np.minimum((u * self.k).astype(np.intp), self.k - 1)

    def pdf(self, u, v):
        return self.density.take(self.cell(u) * self.k + self.cell(v))

    def line(self, values, at, share):
        left = values.take(at)
        return left + share * (values.take(at + 1) - left)

    def cdf(self, u, v):
        j, h = self.cell(u), self.cell(v)
        at, t = j * (self.k + 1) + h, v * self.k - h
        low = self.line(self.corners, at, t)
        return low + (u * self.k - j) * (self.line(self.corners, at + self.k + 1, t) - low)

    def conditional_cdf(self, u, v):
        h = self.cell(v)
        return self.line(self.rows, self.cell(u) * (self.k + 1) + h, v * self.k - h)

    def rvs(self, size, rng):
        cells = np.divmod(np.searchsorted(self.running, rng.random(size)), self.k)
        return (np.stack(cells, axis=1) + rng.random((size, 2))) / self.k

    def count(self, u, v):
        return np.bincount(self.cell(u) * self.k + self.cell(v), minlength=self.k**2)


def blocked(function, u, v):
    out = np.empty(len(u))
    for start in range(0, len(u), BLOCK):
        part = slice(start, start + BLOCK)
        out[part] = function(u[part], v[part])
    return out


def versus(ours, *peers, repeats=7):
    """Our time in ms, then each peer's time and its ratio to ours."""
    own = best_time(ours, repeats)
    times = [best_time(peer, min(repeats, 3)) for peer in peers]
    return [1e3 * own, *(cell for time in times for cell in (1e3 * time, f"{time / own:.1f}×"))]


def point_rows(k, rng, size=10**6):
    mass = dense(k, rng)
    ours, numpy = fb.Checkerboard(mass), LookUps(mass)
    grid = pv.Bicop(family=pv.BicopFamily.tll, parameters=k * k * mass)
    u, v = rng.random((2, size))
    both = np.asfortranarray(np.stack([u, v], axis=1))
    for name, own, vine in (
        ("pdf", lambda: ours.pdf(u, v), grid.pdf),
        ("cdf", lambda: ours.cdf(u, v), grid.cdf),
        ("conditional_cdf", lambda: ours.conditional_cdf(v, x=u), grid.hfunc1),
    ):
        look_up = partial(blocked, getattr(numpy, name), u, v)
        np.testing.assert_allclose(own(), look_up(), atol=1e-12)
        yield name, k, *versus(own, partial(vine, both, num_threads=thread_count()), look_up)
    yield (
        "rvs",
        k,
        *versus(
            lambda: ours.rvs(size, rng=0),
            lambda: grid.sample(size, seeds=[0]),
            lambda: [numpy.rvs(BLOCK, rng) for _ in range(size // BLOCK)],
        ),
    )


def points(rng):
    header = ["10⁶ points", "k", "ms", "pyvinecopulib", "ratio", "NumPy", "ratio"]
    table(header, (row for k in (10, 32, 100) for row in point_rows(k, rng)))


def one_point(rng):
    ours, frozen = fb.Checkerboard(dense(100, rng)), stats.norm(0, 1)
    calls = {
        "pdf": lambda: ours.pdf(0.3, 0.6),
        "cdf": lambda: ours.cdf(0.3, 0.6),
        "conditional_cdf": lambda: ours.conditional_cdf(0.6, x=0.3),
        "rvs": lambda: ours.rvs(1, rng=rng),
    }

    def thousand(call):
        return lambda: [call() for _ in range(1000)]

    peer = thousand(lambda: frozen.cdf(0.3))
    rows = ((name, *versus(thousand(call), peer)) for name, call in calls.items())
    table(["one point, k = 100", "µs", "frozen SciPy cdf", "ratio"], rows)


def greedy(mass):
    """Birkhoff's algorithm, with the heaviest permutation within the support at each step."""
    left, terms = len(mass) * mass, []
    while True:
        try:
            cells = optimize.linear_sum_assignment(np.where(left > 1e-15, -left, np.inf))
        except ValueError:
            return terms
        terms.append((cells[1], left[cells].min()))
        left[cells] -= terms[-1][1]


def softmax_of_logs(masses, counts):
    scores = np.log(masses).reshape(len(masses), -1) @ counts.ravel()
    weights = np.exp(scores - scores.max())
    return weights / weights.sum()


def bulk_rows(rng):
    u, v = rng.random((2, 10**7))
    data = Observations(Intervals.at(u), Intervals.at(v))
    for k in 10, 100:
        numpy, edges, step = LookUps(dense(k, rng)), even_edges(k), 4 * BLOCK
        parts = [slice(start, start + step) for start in range(0, len(u), step)]
        times = versus(
            partial(count, data, edges, edges),
            lambda numpy=numpy, parts=parts: sum(numpy.count(u[p], v[p]) for p in parts),
        )
        yield f"counting 10⁷ points, k = {k}", "blocked np.bincount", *times
    size = math.factorial(11)
    times = versus(lambda: fb.permutations.table(11), lambda: np.full((size, 11), 1, np.int8))
    yield "permutations.table(11)", "allocate and fill", *times
    weights = rng.random(size)
    times = versus(lambda: fb.permutations.mass(11, weights), weights.sum)
    yield "permutations.mass(11, weights)", "weights.sum()", *times
    masses, counts = (
        rng.dirichlet(np.ones(256), 50_000).reshape(-1, 16, 16),
        rng.poisson(4.0, (16, 16)),
    )
    times = versus(
        lambda: fb.posterior_weights(masses, counts),
        partial(softmax_of_logs, masses, counts.astype(float)),
    )
    yield "posterior_weights, 50,000 at k = 16", "np.log and a product", *times
    mass = dense(100, rng)
    copula = fb.Checkerboard(mass)
    times = versus(copula.birkhoff, lambda: greedy(mass), repeats=2)
    name = f"birkhoff, dense, k = 100 ({len(copula.birkhoff()[1])} terms)"
    yield name, f"greedy assignments ({len(greedy(mass))} terms)", *times


def bulk(rng):
    table(["work", "peer", "ms", "peer's ms", "ratio"], bulk_rows(rng))


def batches(rng):
    def row(k, size=4000, block=100):
        edges = even_edges(k)
        draws = GridDraws(np.tile(dense(k, rng), (block, 1, 1)), edges, edges)
        x, y = np.sort(rng.random((2, block, 129)))
        u, v = rng.random((2, 1, 100))
        asks = (
            lambda: draws.mass(x, y),
            lambda: draws.cdf(u, v),
            draws.kendall_tau,
            draws.mutual_information,
        )
        return k, *(1e3 * size / block * best_time(ask) for ask in asks)

    header = [
        "4000 draws, ms; k",
        "128² bins of its own",
        "cdf at 100 points",
        "tau",
        "information",
    ]
    table(header, map(row, (128, 192)))


if __name__ == "__main__":
    parts = {"points": points, "one_point": one_point, "bulk": bulk, "batches": batches}
    for part in arguments(__doc__, parts).parts:
        parts[part](np.random.default_rng(0))

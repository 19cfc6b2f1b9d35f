"""Margins that learn from their own values alone, where a checkerboard only approximates the data.

A checkerboard's density jumps at its edges, and the exact posterior takes those jumps as news of
where a margin crosses each edge. If the true density has no such jumps the news is false, and the
margins come out biased and too sure. So the data are tested for that. If they fail, the margins
are drawn given their own values, and the copula given each draw of them; see Plummer, "Cuts in
Bayesian graphical models".
"""

import itertools

import numpy as np
from scipy import special

from ..._types import Array
from ...data.numbers import streams
from ...draws.grid import count, locate
from ...draws.intervals import Intervals, Observations
from ...draws.margin import MarginDraws
from ...margins.protocol import Variable
from ...margins.ranks import Ranks
from ..mcmc import MIN_ESS, Settings, Tick, Trace
from ..protocol import Chain
from .rows import Rows
from .sampler import Dependence, PairChain, stacked

#: How often data that do come from the checkerboard fail the test.
_LEVEL = 0.01

#: Fewer rows than this, in all or in one strip of the grid, are not tested.
_LEAST_ROWS, _LEAST_IN_STRIP = 50, 5

#: The rows are placed by a margin's levels at so many values.
_KNOTS = 65


def _slopes(spans: Intervals, edges: Array, across: Array, weights: Array) -> Array:
    """For each strip, the z-score of the correlation of a row's place in it with ``across``."""
    strip = locate(spans.high, edges)
    weights = weights * (spans.low >= edges[strip])

    def total(values: Array | float) -> Array:
        return np.bincount(strip, weights * values)

    rows = total(1.0)
    a, b = (v - (total(v) / np.maximum(rows, 1))[strip] for v in (spans.low + spans.high, across))
    squares = total(a * a) * total(b * b)
    tested = (rows >= _LEAST_IN_STRIP) & (squares > 1e-16)
    return total(a * b)[tested] * np.sqrt((rows[tested] - 1) / squares[tested])


def only_approximates(copula: Dependence, data: Rows, rng: np.random.Generator) -> bool:
    """Whether the copula is a checkerboard of full support that the data clearly do not follow.

    In a checkerboard, a row's place within its strip says nothing of its cell in that strip. If
    the model holds, the same is true of the places in a draw from the posterior.
    """
    if copula.model.declared_grid() is None or data.weights.sum() < _LEAST_ROWS:
        return False
    chain = PairChain(copula, data, rng)
    for _ in range(100):
        chain.sweep(0.1)
    (u, v, _), (grid, x_edges, y_edges) = chain.data(), chain.likelihood.copula.resolved(1)
    scores = np.concatenate(
        [
            _slopes(u, x_edges, locate(v.high, y_edges), data.weights),
            _slopes(v, y_edges, locate(u.high, x_edges), data.weights),
        ]
    )
    if not len(scores) or not grid.mass(x_edges[None], y_edges[None]).all():
        return False
    # Monotone dependence gives all the slopes one sign; any other shows in their squares.
    pooled = special.chdtrc(1, scores.sum() ** 2 / len(scores))
    return min(pooled, special.chdtrc(len(scores), scores @ scores)) < _LEVEL / 2


class _Drawn:
    """Draws of one margin given its own values, and where each of them puts the rows.

    The draws are put in the order of ``scores`` by their mean level, the main part of their error.
    """

    def __init__(self, variable: Variable, scores: Array, rng: np.random.Generator) -> None:
        self.draws: MarginDraws | None = None
        if not variable.moves:
            self._known = variable.exact.covered(variable.rows)
            return
        (low, high), size = variable.rows, len(scores)
        draws, ends = variable.sample(size, rng), np.append(low[low < high], high)
        ranks = Ranks.of(ends[np.isfinite(ends)])
        through = np.cumsum(ranks.counts)
        knots = np.unique(np.searchsorted(through, np.linspace(1, through[-1], _KNOTS)))
        levels = np.stack(draws.spans(ranks.values[knots][None]), axis=-1).reshape(size, -1)
        order = np.argsort(levels.sum(axis=1))[np.argsort(np.argsort(scores))]
        self.draws = draws.take(order)
        self._levels = np.pad(levels[order], ((0, 0), (1, 1)), constant_values=(0, 1))
        # Between the knots the rows are spread by rank, each value short of its neighbours.
        ends = np.column_stack([through - ranks.counts + 0.1, through - 0.1])
        places = np.interp(ends, ends[knots].ravel(), 1 + np.arange(2 * len(knots)))
        places = np.pad(places, ((1, 1), (0, 0)), constant_values=(0, 2 * len(knots) + 1))
        first, last = (np.searchsorted([-np.inf, *ranks.values], end) for end in (low, high))
        self._places = np.column_stack([places[first, (low < high).astype(int)], places[last, 1]])

    def _at(self, levels: Array, end: int, rows: Array | slice) -> Array:
        return np.interp(self._places[rows, end], np.arange(len(levels)), levels)

    def spans(self, draw: int, rows: Array) -> Intervals:
        if self.draws is None:
            return self._known.take(rows)
        return Intervals(*(self._at(self._levels[draw], end, rows) for end in (0, 1)))

    def extent(self) -> Intervals:
        """What each row covers under any of the draws."""
        if self.draws is None:
            return self._known
        least, greatest = self._levels.min(axis=0), self._levels.max(axis=0)
        return Intervals(self._at(least, 0, slice(None)), self._at(greatest, 1, slice(None)))


class MarginStock:
    """A stock of draws of both margins, whose errors are correlated as the rows' ranks are."""

    def __init__(self, x: Variable, y: Variable, rho: float, settings: Settings) -> None:
        # A run that thins and goes on keeps few draws from so far back that one could repeat.
        size, rng = 2 * max(settings.size, 4 * MIN_ESS), settings.rng
        first, noise = rng.standard_normal((2, size))
        second = rho * first + np.sqrt(max(1 - rho**2, 0)) * noise
        self.samplers = _Drawn(x, first, rng), _Drawn(y, second, rng)
        self.turns = itertools.cycle(range(size))

    def margins(self, index: Array) -> list[MarginDraws | None]:
        return [sampler.draws and sampler.draws.take(index) for sampler in self.samplers]


class CutSampler:
    """A `Sampler` whose chains take the next margins, and then ``thin`` steps of the copula."""

    thin, warmup, max_sweeps = 3, 100, 40_000

    def __init__(self, dependence: Dependence, stock: MarginStock, settings: Settings) -> None:
        copula = dependence.model
        edges = copula.declared_grid()
        assert edges is not None
        # Most rows of a large sample lie in the same cell under every draw, and are counted once.
        u, v = (sampler.extent() for sampler in stock.samplers)
        settled = np.ones(len(u.low), bool)
        for spans, ends in zip((u, v), edges, strict=True):
            settled &= spans.low >= ends[locate(spans.high, ends)]
        table = count(Observations(u.take(settled), v.take(settled)), *edges).table
        self._settled = dependence.earlier.joined(Observations.of_table(table, *edges))
        self._copula, self._stock, self._rows = copula, stock, np.flatnonzero(~settled)
        self._chains = [
            copula.chain(self._next()[1], rng) for rng in streams(settings.rng, settings.chains)
        ]
        self.max_sweeps += self.thin * settings.draws

    def _next(self) -> tuple[int, Observations]:
        draw = next(self._stock.turns)
        u, v = (sampler.spans(draw, self._rows) for sampler in self._stock.samplers)
        return draw, self._copula.condense(self._settled.joined(Observations(u, v)))

    def _advance(self, chain: Chain, steps: int, tune: bool, tick: Tick) -> dict[str, Array]:
        draw, data = self._next()
        for _ in range(steps):
            chain.step(data, tune)
            tick(1)
        record = {f"copula.{key}": value for key, value in chain.record().items()}
        return {"monitor": record.pop("copula.monitor"), "margins": np.array(draw)} | record

    def warm_up(self, tick: Tick) -> None:
        for chain in self._chains:
            self._advance(chain, self.warmup, True, tick)

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        return stacked(
            [
                stacked([self._advance(chain, thin, False, tick) for _ in range(draws)])
                for chain in self._chains
            ]
        )

"""Chains that alternate a prior's own transition on the copula with moves on the margins."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ..._types import Array
from ...draws.copula import CopulaDraws
from ...draws.grid import Grid
from ...draws.spans import Observations
from ...priors.base import Chain, CopulaPrior
from ...sampling import Settings, Tick, Trace
from .sides import Board, Side, View

T = TypeVar("T")

#: Below this many rows a sweep is mostly Python, and threads would only wait for each other.
_THREADED_ROWS = 2000


def _board(copula: CopulaDraws, rows: int) -> Board | None:
    """The grid of a checkerboard, unless that is far more work than the rows are."""
    if not copula.piecewise_constant:
        return None
    grid, x_edges, y_edges = copula.resolved(1)
    if len(x_edges) * len(y_edges) > 2**14 + 32 * rows:
        return None
    cells = grid.cells() if isinstance(grid, Grid) else grid.mass(x_edges[None], y_edges[None])
    return Board(*(np.ascontiguousarray(a, float) for a in (cells[0], x_edges, y_edges)))


class PairChain:
    """One chain on a copula and two margins; ``weights`` says how often each row was seen."""

    def __init__(
        self,
        copula: CopulaPrior | CopulaDraws,
        sides: tuple[Side, Side],
        weights: Array,
        rng: np.random.Generator,
    ) -> None:
        self.weights, self._sides, self._fresh = weights, sides, True
        self._counts = None if (weights == 1).all() else weights
        self._prior = copula if isinstance(copula, CopulaPrior) else None
        self.states = [side.start(rng) for side in sides]
        self.chain: Chain | None = None
        if isinstance(copula, CopulaPrior):
            self.chain = copula._chain(self._all_data(), rng)
        else:
            self._look(copula)

    def data(self) -> Observations:
        """The rows, where the margins now put them."""
        return Observations(self.states[0].spans, self.states[1].spans, self._counts)

    def _all_data(self) -> Observations:
        assert self._prior
        return self._prior._data.joined(self.data())

    def _look(self, copula: CopulaDraws) -> None:
        self.copula, self.board, self._fresh = copula, _board(copula, len(self.weights)), True
        self._views = [(copula, self.board), (copula, self.board)]
        if self._sides[0].moves:
            self._views[0] = copula.transposed(), self.board and self.board.transposed()

    def reweigh(self, weights: Array) -> None:
        """Change how much each row counts for the margins."""
        self.weights, self._fresh = weights, True

    def sweep(self, gain: float = 0.0) -> None:
        """Move everything once. ``gain`` is the rate of tuning, and 0 after the warm-up."""
        if self.chain:
            self.chain.step(self._all_data(), gain > 0)
            self._look(self.chain.copula)
        changed = self._fresh or all(side.moves for side in self._sides)
        for state, other, view in zip(self.states, self.states[::-1], self._views, strict=True):
            state.step(View(*view, other.spans, self.weights, changed, gain))
        self._fresh = False

    def record(self) -> dict[str, Array]:
        """The state, with each part's entries under its name and a dot."""
        parts = {"x": self.states[0].record(), "y": self.states[1].record()}
        if self.chain:
            parts["copula"] = dict(self.chain.record())
        monitor = np.concatenate([np.ravel(part.pop("monitor")) for part in parts.values()])
        named = {f"{name}.{key}": v for name, part in parts.items() for key, v in part.items()}
        return named | {"monitor": monitor}


def part_of(trace: Trace, name: str) -> Trace:
    """The entries of "x", "y" or "copula"."""
    return {key.partition(".")[2]: v for key, v in trace.items() if key.startswith(f"{name}.")}


class PairSampler:
    """A `Sampler` of `PairChain`s."""

    thin = 1

    def __init__(
        self,
        copula: CopulaPrior | CopulaDraws,
        sides: tuple[Side, Side],
        weights: Array,
        settings: Settings,
    ) -> None:
        self._chains = [
            PairChain(copula, sides, weights, rng) for rng in settings.rng.spawn(settings.chains)
        ]
        self._threads, self._stop = settings.threads, threading.Event()
        self.warmup = 300
        self.max_sweeps = int(np.clip(4e8 / len(weights), 16_000, 64_000)) + 4 * settings.draws

    def _each(self, work: Callable[[PairChain], T]) -> list[T]:
        """Only our own kernels run on threads; a user's function may not be safe there."""
        chains = self._chains
        ours = all(
            getattr(c, "board", None) and c.states[0].ours and c.states[1].ours for c in chains
        )
        if self._threads == 1 or not ours or len(chains[0].weights) < _THREADED_ROWS:
            return [work(chain) for chain in chains]
        with ThreadPoolExecutor(self._threads) as pool:
            try:
                return list(pool.map(work, chains))
            except BaseException:
                self._stop.set()
                raise

    def _sweep(self, chain: PairChain, gain: float, tick: Tick) -> None:
        if self._stop.is_set():
            raise KeyboardInterrupt
        chain.sweep(gain)
        tick(1)

    def warm_up(self, tick: Tick) -> None:
        def warm(chain: PairChain) -> None:
            for done in range(1, self.warmup):
                # Tuning is quick while the chain travels, and then settles into an average.
                self._sweep(chain, 1 / max(5, (done - self.warmup / 3) / 2), tick)

        for chain in self._chains:
            self._sweep(chain, 0.2, tick)
        self._each(warm)
        for chain in self._chains:
            _refuse_impossible(chain)

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        def run(chain: PairChain) -> Trace:
            records = []
            for _ in range(draws):
                for _ in range(thin):
                    self._sweep(chain, 0.0, tick)
                records.append(chain.record())
            return stacked(records)

        return stacked(self._each(run))


def stacked(records: list[dict[str, Array]]) -> Trace:
    return {key: np.stack([record[key] for record in records]) for key in records[0]}


def _refuse_impossible(chain: PairChain) -> None:
    data = chain.data()
    density = chain.copula.density(data.u.take(None), data.v.take(None))[0]
    if (missed := int(data.weights @ (density <= 0))) and not chain.chain:
        raise ValueError(
            f"copula gives no mass to {missed:,} of the {data.total:,} pairs under the best "
            "margins that were found; use one with full support, or a prior such as Smooth()"
        )

"""Chains that alternate a prior's own transition on the copula with moves on the margins."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import TypeVar

import numpy as np

from ..._types import Array
from ...draws.intervals import Observations
from ...priors.base import Chain, CopulaPrior
from ..mcmc import MIN_ESS, Settings, Tick, Trace, diagnose
from .likelihood import Board, Likelihood, of_draw
from .margin_samplers import CellState, Data, View

T = TypeVar("T")

#: Below this many rows a sweep is mostly Python, and threads would only wait for each other.
_THREADED_ROWS = 2000

#: Above this many rows, a checkerboard meets the margins in classes from the start.
MOST_EXACT_ROWS = 20_000


class PoorMixing(Exception):
    """Under a checkerboard the chains lie in different modes, which ``classes`` would merge."""

    def __init__(self, classes: int) -> None:
        self.classes = classes


class PairChain:
    """One chain on a copula and two margins."""

    likelihood: Likelihood

    def __init__(
        self, copula: CopulaPrior | Likelihood, data: Data, rng: np.random.Generator
    ) -> None:
        self._data, self._weights, self._changed = data, data.weights, True
        self._counts = None if (data.weights == 1).all() else data.weights
        self.states = [side.start(rng) for side in data.sides]
        self._chain: Chain | None = None
        if isinstance(copula, CopulaPrior):
            self._earlier = copula._data
            try:
                self._chain = copula._chain(self._earlier.joined(self.data()), rng)
            except ValueError:
                # The prior may rule out cells that some other margins would keep the data from.
                self.likelihood = of_draw(copula._sample_prior(256, rng).mean(), len(self._weights))
                for _ in range(100):
                    self.sweep(0.1)
                self._chain = copula._chain(self._earlier.joined(self.data()), rng)
        else:
            self.likelihood = copula

    def data(self) -> Observations:
        """The rows, where the margins now put them."""
        return Observations(self.states[0].spans, self.states[1].spans, self._counts)

    def sweep(self, gain: float = 0.0) -> None:
        """Move everything once. ``gain`` is the rate of tuning, and 0 after the warm-up."""
        if self._chain:
            self._chain.step(self._earlier.joined(self.data()), gain > 0)
            self.likelihood = of_draw(self._chain.copula, len(self._weights))
        (x, y), (x_moves, y_moves) = self.states, (side.moves for side in self._data.sides)
        changed = self._changed or bool(self._chain) or (x_moves and y_moves)
        if x_moves:
            x.step(View(self.likelihood.transposed, y.spans, self._weights, changed, gain))
        y.step(View(self.likelihood, x.spans, self._weights, changed, gain))
        if isinstance(x, CellState) and isinstance(y, CellState):
            x.step_with(y, self.likelihood, self._weights, self._data.rho)
        self._changed = False

    def record(self) -> dict[str, Array]:
        """The state, with each part's entries under its name and a dot."""
        parts = {"x": self.states[0].record(), "y": self.states[1].record()}
        if self._chain:
            parts["copula"] = dict(self._chain.record())
        monitor = np.concatenate([np.ravel(part.pop("monitor")) for part in parts.values()])
        named = {f"{name}.{key}": v for name, part in parts.items() for key, v in part.items()}
        return named | {"monitor": monitor}


def part_of(trace: Trace, name: str) -> Trace:
    """The entries of "x", "y" or "copula"."""
    return {key.partition(".")[2]: v for key, v in trace.items() if key.startswith(f"{name}.")}


class PairSampler:
    """A `Sampler` of `PairChain`s, which may give up by raising `PoorMixing`."""

    thin, warmup = 1, 300

    def __init__(self, copula: CopulaPrior | Likelihood, data: Data, settings: Settings) -> None:
        self._copula, self._data = copula, data
        self._threads, self._stop = settings.threads, threading.Event()
        self._chains = [PairChain(copula, data, rng) for rng in settings.rng.spawn(settings.chains)]
        self.max_sweeps = (
            int(np.clip(4e8 / len(data.weights), 16_000, 100_000)) + 4 * settings.draws
        )

    def _classes(self) -> int | None:
        """How many classes would smooth the likelihood, if giving up for them is in question."""
        board = self._chains[0].likelihood
        if not isinstance(board, Board):
            return None
        # Fewer classes would blur the cells, and more would leave the noise of single rows.
        each = max(round(1.25 * np.cbrt(self._data.weights.sum()) / board.width), 3)
        usual = each * board.width
        if self._data.classes is None:
            return usual if self._data.places > 2 * usual else None
        return 2 * each // 3 * board.width if self._data.classes >= usual else None

    def _check_progress(self, monitor: Array, sweeps: int) -> None:
        """Give up for classes if the margins would need too many sweeps."""
        if classes := self._classes():
            watched = sum(len(state.record()["monitor"]) for state in self._chains[0].states)
            found, budget = diagnose(monitor[..., :watched]), self.max_sweeps / 2
            if self._data.classes is None:
                budget = min(max(2e7 / len(self._data.weights), 8000), budget)
            # A run too short to see the slowest mode overstates the ESS, and then the next tells.
            if not found.converged and 2 * MIN_ESS * sweeps > budget * found.ess:
                raise PoorMixing(classes)

    def _each(self, work: Callable[[PairChain], T]) -> list[T]:
        """A foreign copula or a user's random margin may not be safe on threads."""
        chains, data = self._chains, self._data
        compiled = all(getattr(part, "compiled", True) for part in (*data.sides, self._copula))
        if self._threads == 1 or not compiled or len(data.weights) < _THREADED_ROWS:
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
            for done in range(self.warmup):
                # Tuning is quick while the chain travels, and then settles into an average.
                self._sweep(chain, 1 / max(5, (done - self.warmup / 3) / 2), tick)

        self._sweep(self._chains[0], 0.2, tick)
        many = len(self._data.weights) > MOST_EXACT_ROWS and self._data.classes is None
        if many and (classes := self._classes()):
            raise PoorMixing(classes)
        self._each(warm)
        if isinstance(self._copula, Likelihood):
            for chain in self._chains:
                _refuse_impossible(self._copula, chain.data())

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        def run(chain: PairChain) -> Trace:
            records = []
            for _ in range(draws):
                for _ in range(thin):
                    self._sweep(chain, 0.0, tick)
                records.append(chain.record())
            return stacked(records)

        trace = stacked(self._each(run))
        self._check_progress(trace["monitor"], draws * thin)
        return trace


def stacked(records: list[dict[str, Array]]) -> Trace:
    return {key: np.stack([record[key] for record in records]) for key in records[0]}


def _refuse_impossible(copula: Likelihood, data: Observations) -> None:
    if missed := int(data.weights @ (copula.density(data.u, data.v) <= 0)):
        raise ValueError(
            f"copula gives no mass to {missed:,} of the {data.total:,} pairs under the best "
            "margins that were found; use one with full support, or a prior such as Smooth()"
        )

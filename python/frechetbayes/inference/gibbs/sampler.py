"""Chains that alternate a prior's own transition on the copula with moves on the margins."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from ..._types import Array
from ...data.numbers import streams
from ...draws.intervals import Observations
from ..mcmc import MIN_ESS, Settings, Tick, Trace, diagnose
from ..protocol import Chain, CopulaModel
from .likelihood import Board, Likelihood, of_draw, of_fixed
from .margin_samplers import CellState, View
from .rows import Rows

T = TypeVar("T")

#: Below this many rows a sweep is mostly Python, and threads would only wait for each other.
_THREADED_ROWS = 2000

#: Above this many rows, a checkerboard meets the margins in bins from the start.
MOST_EXACT_ROWS = 20_000


class PoorMixing(Exception):
    """Under a checkerboard the chains lie in different modes, which ``bins`` would merge."""

    def __init__(self, bins: int) -> None:
        self.bins = bins


class Dependence(NamedTuple):
    """The copula's part in a run: its model, and the data that it saw under known margins.

    A fixed copula also has its ``likelihood``, in the form that suits the rows.
    """

    model: CopulaModel
    earlier: Observations
    likelihood: Likelihood | None = None

    @classmethod
    def of(
        cls, model: CopulaModel, earlier: Observations, data: Rows, rng: np.random.Generator
    ) -> "Dependence":
        if model.fixed is None:
            return cls(model, earlier)
        return cls(model, earlier, of_fixed(model.fixed, lambda: data.trial(rng)))


class PairChain:
    """One chain on a copula and two margins.

    A prior may choose its resolution from the rows at the ``start``, so chains that are to have
    one target must share them.
    """

    likelihood: Likelihood

    def __init__(
        self,
        copula: Dependence,
        data: Rows,
        rng: np.random.Generator,
        start: Observations | None = None,
    ) -> None:
        self._data, self._weights, self._changed = data, data.weights, True
        self._counts = None if (data.weights == 1).all() else data.weights
        self.states = [sampler.start(rng) for sampler in data.samplers]
        self._chain: Chain | None = None
        model, self._earlier, likelihood = copula
        if likelihood:
            self.likelihood = likelihood
            return
        try:
            rows = self.data()
            rows = rows._replace(u=start.u, v=start.v) if start else rows
            self._chain = model.chain(self._earlier.joined(rows), rng)
        except ValueError:
            # The prior may rule out cells that some other margins would keep the data from.
            self.likelihood = of_draw(model.sample_prior(256, rng).mean(), len(self._weights))
            for _ in range(100):
                self.sweep(0.1)
            self._chain = model.chain(self._earlier.joined(self.data()), rng)

    def data(self) -> Observations:
        """The rows, where the margins now put them."""
        return Observations(self.states[0].spans, self.states[1].spans, self._counts)

    def sweep(self, gain: float = 0.0) -> None:
        """Move everything once. ``gain`` is the rate of tuning, and 0 after the warm-up."""
        if self._chain:
            self._chain.step(self._earlier.joined(self.data()), gain > 0)
            self.likelihood = of_draw(self._chain.copula, len(self._weights))
        (x, y), (x_moves, y_moves) = self.states, (sampler.moves for sampler in self._data.samplers)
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

    def __init__(self, copula: Dependence, data: Rows, settings: Settings) -> None:
        self._copula, self._data, self._exact = copula, data, settings.method == "mcmc"
        self._threads, self._stop = settings.threads, threading.Event()
        start = data.trial(settings.rng)
        self._chains = [
            PairChain(copula, data, rng, start) for rng in streams(settings.rng, settings.chains)
        ]
        self.max_sweeps = (
            int(np.clip(4e8 / len(data.weights), 16_000, 100_000)) + 4 * settings.draws
        )

    def _bins(self) -> int | None:
        """How many bins would smooth the likelihood, if giving up for them is in question."""
        board = self._chains[0].likelihood
        if self._exact or not isinstance(board, Board):
            return None
        # Fewer bins would blur the cells, and more would leave the noise of single rows.
        each = max(round(1.25 * np.cbrt(self._data.weights.sum()) / board.width), 3)
        usual = each * board.width
        if self._data.bins is None:
            return usual if self._data.places > 2 * usual else None
        return 2 * each // 3 * board.width if self._data.bins >= usual else None

    def _check_progress(self, monitor: Array, sweeps: int) -> None:
        """Give up for bins if the margins would need too many sweeps."""
        if bins := self._bins():
            watched = sum(len(state.record()["monitor"]) for state in self._chains[0].states)
            diagnostics, budget = diagnose(monitor[..., :watched]), self.max_sweeps / 2
            if self._data.bins is None:
                budget = min(max(2e7 / len(self._data.weights), 8000), budget)
            # A run too short to see the slowest mode overstates the ESS, and then the next tells.
            if not diagnostics.converged and 2 * MIN_ESS * sweeps > budget * diagnostics.ess:
                raise PoorMixing(bins)

    def _each(self, work: Callable[[PairChain], T]) -> list[T]:
        """A foreign copula or a user's random margin may not be safe on threads."""
        chains, data = self._chains, self._data
        compiled = all(part.compiled for part in (*data.samplers, self._copula.likelihood) if part)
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
        many = len(self._data.weights) > MOST_EXACT_ROWS and self._data.bins is None
        if many and (bins := self._bins()):
            raise PoorMixing(bins)
        self._each(warm)
        if fixed := self._copula.likelihood:
            for chain in self._chains:
                _refuse_impossible(fixed, chain.data())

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

"""Chains that alternate a prior's own transition on the copula with moves on the margins."""

import threading
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple, TypeVar

import numpy as np

from ..._types import Array
from ...draws.copula import CopulaDraws
from ...draws.spans import Observations
from ...priors.base import Chain, CopulaPrior
from ...sampling import Settings, Tick, Trace
from .likelihood import Likelihood, of_draw, of_fixed
from .sides import CellState, Side, Variable, View, rank_correlation, sides

T = TypeVar("T")

#: Below this many rows a sweep is mostly Python, and threads would only wait for each other.
_THREADED_ROWS = 2000


class Model(NamedTuple):
    """A copula, and the rows under their margins; ``weights`` says how often each was seen."""

    copula: CopulaPrior | Likelihood
    sides: tuple[Side, Side]
    weights: Array
    rho: float

    @classmethod
    def of(
        cls, copula: CopulaPrior | CopulaDraws, x: Variable, y: Variable, rng: np.random.Generator
    ) -> "Model":
        (both, weights), rho = sides(x, y), rank_correlation(x, y)
        if isinstance(copula, CopulaPrior):
            return cls(copula, both, weights, rho)
        return cls(of_fixed(copula, lambda: _trial(both, weights, rng)), both, weights, rho)

    def trial(self, rng: np.random.Generator) -> Observations:
        """The rows under a draw of each margin given its own values."""
        return _trial(self.sides, self.weights, rng)


def _trial(both: tuple[Side, Side], weights: Array, rng: np.random.Generator) -> Observations:
    return Observations(both[0].start(rng).spans, both[1].start(rng).spans, weights)


class PairChain:
    """One chain on a copula and two margins."""

    likelihood: Likelihood

    def __init__(self, model: Model, rng: np.random.Generator) -> None:
        self._model, self._weights, self._changed = model, model.weights, True
        self._counts = None if (model.weights == 1).all() else model.weights
        self.states = [side.start(rng) for side in model.sides]
        self._chain: Chain | None = None
        if isinstance(model.copula, CopulaPrior):
            self._earlier = model.copula._data
            try:
                self._chain = model.copula._chain(self._earlier.joined(self.data()), rng)
            except ValueError:
                # The prior may rule out cells that some other margins would keep the data from.
                self.likelihood = of_draw(
                    model.copula._sample_prior(256, rng).mean(), len(self._weights)
                )
                for _ in range(100):
                    self.sweep(0.1)
                self._chain = model.copula._chain(self._earlier.joined(self.data()), rng)
        else:
            self.likelihood = model.copula

    def data(self) -> Observations:
        """The rows, where the margins now put them."""
        return Observations(self.states[0].spans, self.states[1].spans, self._counts)

    def sweep(self, gain: float = 0.0) -> None:
        """Move everything once. ``gain`` is the rate of tuning, and 0 after the warm-up."""
        if self._chain:
            self._chain.step(self._earlier.joined(self.data()), gain > 0)
            self.likelihood = of_draw(self._chain.copula, len(self._weights))
        (x, y), (x_moves, y_moves) = self.states, (side.moves for side in self._model.sides)
        changed = self._changed or bool(self._chain) or (x_moves and y_moves)
        if x_moves:
            x.step(View(self.likelihood.transposed, y.spans, self._weights, changed, gain))
        y.step(View(self.likelihood, x.spans, self._weights, changed, gain))
        if isinstance(x, CellState) and isinstance(y, CellState):
            x.step_with(y, self.likelihood, self._weights, self._model.rho)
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
    """A `Sampler` of `PairChain`s."""

    thin = 1

    def __init__(self, model: Model, settings: Settings) -> None:
        self._model, self._threads, self._stop = model, settings.threads, threading.Event()
        self._chains = [PairChain(model, rng) for rng in settings.rng.spawn(settings.chains)]
        self.warmup = 300
        self.max_sweeps = (
            int(np.clip(4e8 / len(model.weights), 16_000, 64_000)) + 4 * settings.draws
        )

    def _each(self, work: Callable[[PairChain], T]) -> list[T]:
        """A foreign copula or a user's random margin may not be safe on threads."""
        chains, model = self._chains, self._model
        compiled = all(getattr(part, "compiled", True) for part in (*model.sides, model.copula))
        if self._threads == 1 or not compiled or len(model.weights) < _THREADED_ROWS:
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

        self._each(warm)
        if isinstance(self._model.copula, Likelihood):
            for chain in self._chains:
                _refuse_impossible(self._model.copula, chain.data())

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


def _refuse_impossible(copula: Likelihood, data: Observations) -> None:
    if missed := int(data.weights @ (copula.density(data.u, data.v) <= 0)):
        raise ValueError(
            f"copula gives no mass to {missed:,} of the {data.total:,} pairs under the best "
            "margins that were found; use one with full support, or a prior such as Smooth()"
        )

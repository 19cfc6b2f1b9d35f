"""The posterior and the evidence of the Brownian prior, from chains on path space."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core import brownian as kernels
from ..._types import Array
from ...data.numbers import seeds
from ...draws.intervals import Observations
from ...inference.mcmc import Settings, Tick, Trace, diagnose
from ..densities import ignore_ticks
from .draws import BrownianDraws
from .nodes import Resolution
from .tempering import TemperingWeights

_MAX_REPLICAS = 12

#: The cap on one chain, in units of `Resolution.work`; some five minutes.
_MAX_WORK = 8e9

#: The weights are learned in stages of so many sweeps in all; the least and the most stages.
_STAGE, _STAGES = 400, (8, 60)

_LEVELS = np.array([0.15, 0.5, 0.85])


class Shape(NamedTuple):
    """φ as the kernels read it.

    Attributes
    ----------
    levels
        Its value on equal bins of the line, from 0 at its least to 65535 at its greatest.
    amplitude
        The greatest value less the least.
    pivots
        Heights about which it changes, in proportion to how often a path meets them.
    """

    levels: Array
    amplitude: float
    pivots: Array

    @property
    def steps_at_zero(self) -> bool:
        """Whether φ depends on the sign alone."""
        return np.flatnonzero(np.diff(self.levels)).tolist() == [kernels.BINS // 2 - 1]

    @property
    def jump(self) -> float:
        """The height of the greatest jump."""
        return self.amplitude * np.abs(np.diff(self.levels.astype(float))).max() / 2**16


class Sweeps(NamedTuple):
    """The runs of the first replicas' paths, if they are kept; and the log-likelihoods, of shape
    (chains, records, replicas), with the two places of each state; see `TemperingWeights`."""

    runs: Array
    logs: Array
    places: Array


class Chains:
    """Chains that start from the prior. Each has one replica for each of the falling ``shares``,
    which samples under that share of the likelihood's power, and under its row of `weights`."""

    def __init__(
        self,
        shape: Shape,
        grid: Resolution,
        count: int,
        rng: np.random.Generator,
        shares: Iterable[float] = (1.0,),
        threads: int = 1,
    ) -> None:
        self._shares, phi = list(shares), (shape.levels, shape.amplitude, list(shape.pivots))
        replicas, streams = len(self._shares), seeds(rng, count).tolist()
        self.kernel = kernels.Chains(phi, grid.paths, replicas, grid.signs, streams)
        self.weights = np.zeros((replicas, kernels.CLASSES**2))
        self._axes, self._threads = (count, -1, replicas), threads

    def run(
        self,
        data: Observations,
        powers: Array,
        tick: Tick | None,
        *,
        thin: int = 1,
        keep: bool = False,
    ) -> Sweeps:
        """One sweep at each power."""
        ends = [np.ascontiguousarray(end) for end in (*data.u, *data.v)]
        runs, logs, places = self.kernel.run(
            ends, data.counts, (self._shares, self.weights), powers, thin, keep, self._threads, tick
        )
        return Sweeps(runs, logs.reshape(self._axes), places.reshape(*self._axes, 2))


def _warming(sweeps: int) -> Array:
    """Powers that rise to 1 and stay there, so that large features form before data pin them."""
    return np.minimum(np.linspace(0.0, 2.0, sweeps), 1.0) ** 3


def _monitor(draws: BrownianDraws, log_likelihoods: Array) -> Array:
    """Quantities that do not change when g and h both change sign, as the copula does not."""
    cdf = draws.cdf(np.repeat(_LEVELS, 3)[None], np.tile(_LEVELS, 3)[None])
    return np.column_stack([cdf[:, ::2], draws.spearman_rho(), log_likelihoods[..., 0].ravel()])


class BrownianSampler:
    """A `Sampler` whose trace holds each draw's extents among all the runs made so far."""

    def __init__(
        self, shape: Shape, grid: Resolution, data: Observations, settings: Settings
    ) -> None:
        # A jump lets the paths fit noise in many distinct ways, between which replicas carry them.
        drop, rows = (0.45, data.total / 2) if grid.signs else (0.8, len(data.u.low))
        replicas = min(1 + int(shape.jump**2 * rows**0.5 / 14), _MAX_REPLICAS)
        shares = 1 - drop * np.linspace(0.0, 1.0, replicas) ** (1.15 if grid.signs else 1.3)
        self._chains = Chains(shape, grid, settings.chains, settings.rng, shares, settings.threads)
        self._tempering, self._stage = None, max(_STAGE // settings.chains, 20)
        self.warmup = int(400 * settings.share**0.5) + 60 * replicas
        self.thin = 1 if grid.signs else 2
        if grid.signs and replicas > 2:
            self._tempering = TemperingWeights(shares, data.total * shape.amplitude**4)
        self.max_sweeps = int(np.clip(_MAX_WORK / replicas / grid.work(data), 10_000, 200_000))
        self._cells, self._amplitude = grid.cells, shape.amplitude
        self._data, self._runs = data, np.empty((0, 2), np.uint16)

    def warm_up(self, tick: Tick) -> None:
        if self._tempering is None:
            self._chains.run(self._data, _warming(self.warmup), tick)
            return
        self._chains.run(self._data, _warming(200), tick)
        self._chains.weights, seen = self._tempering.weights, []
        for stage in range(1, _STAGES[1] + 1):
            _, logs, places = self._chains.run(self._data, np.ones(self._stage), tick)
            self._tempering.learn(places)
            seen.append(np.dstack([logs[..., 0], places[:, :, 0]]))
            if stage >= _STAGES[0] and diagnose(np.hstack(seen[stage // 2 :])).rhat < 1.05:
                break

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        powers = np.ones(draws * thin)
        runs, logs, _ = self._chains.run(self._data, powers, tick, thin=thin, keep=True)
        fresh = BrownianDraws.of(self._cells, self._amplitude, runs)
        extents = fresh.extents + len(self._runs)
        self._runs = np.concatenate([self._runs, fresh.runs])
        return {
            "extents": extents.reshape(-1, draws, 2, 2),
            "monitor": _monitor(fresh, logs).reshape(len(logs), draws, -1),
        }

    def draws(self, trace: Trace) -> BrownianDraws:
        return BrownianDraws(self._cells, self._amplitude, self._runs, trace["extents"]).compact()


class BrownianChain:
    """See `inference.protocol.Chain`."""

    def __init__(
        self, shape: Shape, grid: Resolution, data: Observations, rng: np.random.Generator
    ) -> None:
        self._chains = Chains(shape, grid, 1, rng)
        self._cells, self._amplitude = grid.cells, shape.amplitude
        self._advance(data, _warming(200))

    def _advance(self, data: Observations, powers: Array) -> None:
        runs, self._logs, _ = self._chains.run(data, powers, None, thin=len(powers), keep=True)
        self.copula = BrownianDraws.of(self._cells, self._amplitude, runs)

    def step(self, data: Observations, tune: bool) -> None:
        self._advance(data, np.ones(4))

    def record(self) -> dict[str, Array]:
        # Bytes of any length fit in one element, so that records can be stacked.
        state = np.array(self.copula.runs.tobytes(), object)
        return {"state": state, "monitor": _monitor(self.copula, self._logs)[0]}


def log_evidence(
    shape: Shape, grid: Resolution, data: Observations, rng: np.random.Generator, threads: int
) -> tuple[float, float]:
    """Bridge sampling between neighbouring replicas, from the posterior down to the prior."""
    # A pilot measures the distance between powers, so that neighbours can be one unit apart.
    shares = np.linspace(1.0, 0.0, 8) ** 3
    pilot = Chains(shape, grid, 2, rng, shares, threads).run(data, _warming(400), ignore_ticks).logs
    rises = np.maximum(np.diff(pilot[:, 300:].mean(axis=(0, 1))) * np.diff(shares), 1e-6)
    distance = np.append(0.0, np.cumsum(np.sqrt(rises)))
    replicas = min(2 + int(distance[-1]), 3 * _MAX_REPLICAS)
    shares = np.interp(np.linspace(0.0, distance[-1], replicas), distance, np.cbrt(shares)) ** 3
    count, halves = 8, -np.diff(shares) / 2
    chains = Chains(shape, grid, count, rng, shares, threads)
    logs = chains.run(data, _warming(200), ignore_ticks).logs
    most = max(6e7 / replicas / grid.work(data), 800)
    while True:
        logs = np.hstack([logs, chains.run(data, np.ones(logs.shape[1]), ignore_ticks).logs])
        kept = logs[:, max(logs.shape[1] // 3, 150) :]
        up, down = (
            special.logsumexp(terms, axis=1)
            for terms in (halves * kept[..., 1:], -halves * kept[..., :-1])
        )
        total = (special.logsumexp(up, axis=0) - special.logsumexp(down, axis=0)).sum()
        # Each chain's part in the estimate gives the error.
        parts = (special.softmax(up, axis=0) - special.softmax(down, axis=0)).sum(axis=1)
        error = parts.std(ddof=1) * np.sqrt(count)
        if error < 0.05 + 0.002 * abs(total) or 2 * logs.shape[1] > most:
            return float(total), float(error)

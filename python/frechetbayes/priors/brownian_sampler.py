"""The posterior and the evidence of the Brownian prior, from chains on path space."""

from typing import NamedTuple

import numpy as np

from .._core import brownian as kernels
from .._types import Array
from ..draws.brownian import BrownianDraws
from ..draws.spans import Observations
from ..inputs.numbers import seeds
from ..sampling import Settings, Tick, Trace

_MAX_REPLICAS = 12

#: The cap on one chain, in units of `Resolution.work`; some three minutes.
_MAX_WORK = 3e9

_LEVELS = np.array([0.15, 0.5, 0.85])


class Resolution(NamedTuple):
    """The cells of the paths; and, if only signs are sampled, at how many of the data."""

    cells: int
    nodes: int | None = None

    def work(self, data: Observations) -> int:
        """The cost of one sweep, in units of about 60 nanoseconds."""
        rows = len(data.u.low)
        return 3 * self.cells + rows if self.nodes is None else self.nodes + 512 + rows // 20


class Shape(NamedTuple):
    """φ as the kernels read it.

    Attributes:
        levels: Its value on equal bins of the line, from 0 at its least to 65535 at its greatest.
        amplitude: The greatest value less the least.
        pivots: Heights about which it changes, in proportion to how often a path meets them.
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

    def by_signs(self, data: Observations) -> bool:
        """Whether the kernels can draw whole paths of signs, in place of local moves."""
        points = data.counts is None and all(np.array_equal(*side) for side in (data.u, data.v))
        return points and self.steps_at_zero

    def chains(
        self, grid: Resolution, count: int, rng: np.random.Generator, replicas: int = 1
    ) -> kernels.Chains:
        """Chains that start from the prior, each with so many replicas at falling powers."""
        shares = (1 - 0.8 * np.linspace(0.0, 1.0, replicas) ** 1.3).tolist()
        pivots, streams = self.pivots.tolist(), seeds(rng, count).tolist()
        return kernels.Chains(
            grid.cells, self.levels, self.amplitude, pivots, shares, grid.nodes, streams
        )


def _run(
    chains: kernels.Chains,
    data: Observations,
    powers: Array,
    *,
    thin: int = 1,
    keep: bool = False,
    threads: int = 1,
    tick: Tick | None = None,
) -> tuple[Array, Array]:
    """The runs of the paths kept, and the log-likelihoods, of shape (chains, records)."""
    ends = [np.ascontiguousarray(end) for end in (*data.u, *data.v)]
    runs, logs = chains.run(
        ends, data.counts, np.ascontiguousarray(powers), thin, keep, threads, tick
    )
    return runs, logs.reshape(-1, len(powers) // thin)


def _ladder(sweeps: int) -> Array:
    """Powers of the likelihood from 0 to 1, closest where the posterior changes fastest."""
    return np.linspace(0.0, 1.0, sweeps) ** 3


def _monitor(draws: BrownianDraws, log_likelihoods: Array) -> Array:
    """Quantities that do not change when g and h both change sign, as the copula does not."""
    cdf = draws.cdf(np.repeat(_LEVELS, 3)[None], np.tile(_LEVELS, 3)[None])
    return np.column_stack([cdf[:, ::2], draws.spearman_rho(), log_likelihoods.ravel()])


class BrownianSampler:
    """See `sampling.Sampler`. A trace holds each draw's extents among all the runs made so far."""

    def __init__(
        self, shape: Shape, grid: Resolution, data: Observations, settings: Settings
    ) -> None:
        # A jump lets the paths fit noise in many distinct ways, between which replicas carry them.
        replicas = min(1 + int(shape.jump**2 * len(data.u.low) ** 0.5 / 14), _MAX_REPLICAS)
        self._chains = shape.chains(grid, settings.chains, settings.rng, replicas)
        self.warmup, self.thin = 400 + 60 * replicas, 1 if grid.nodes else 2
        self.max_sweeps = int(np.clip(_MAX_WORK / replicas / grid.work(data), 10_000, 200_000))
        self._cells, self._amplitude = grid.cells, shape.amplitude
        self._data, self._threads = data, settings.threads
        self._runs = np.empty((0, 2), np.uint16)

    def warm_up(self, tick: Tick) -> None:
        # Annealing lets the large features of the paths form before the data pin them.
        powers = np.append(_ladder(self.warmup // 2), np.ones(self.warmup // 2))
        _run(self._chains, self._data, powers, threads=self._threads, tick=tick)

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        runs, logs = _run(
            self._chains,
            self._data,
            np.ones(draws * thin),
            thin=thin,
            keep=True,
            threads=self._threads,
            tick=tick,
        )
        fresh = BrownianDraws.of(self._cells, self._amplitude, runs)
        extents = fresh.extents + len(self._runs)
        self._runs = np.concatenate([self._runs, fresh.runs])
        return {
            "extents": extents.reshape(*logs.shape, 2, 2),
            "monitor": _monitor(fresh, logs).reshape(*logs.shape, -1),
        }

    def draws(self, trace: Trace) -> BrownianDraws:
        return BrownianDraws(self._cells, self._amplitude, self._runs, trace["extents"]).compact()


class BrownianChain:
    """See `base.Chain`."""

    def __init__(
        self, shape: Shape, cells: int, data: Observations, rng: np.random.Generator
    ) -> None:
        self._chains = shape.chains(Resolution(cells), 1, rng)
        self._cells, self._amplitude = cells, shape.amplitude
        self._advance(data, _ladder(200))

    def _advance(self, data: Observations, powers: Array) -> None:
        runs, self._logs = _run(self._chains, data, powers, thin=len(powers), keep=True)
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
    """Thermodynamic integration, up from the prior and down again so that the lags cancel."""
    count, sweeps, most = 16, 128, max(1e7 / grid.work(data), 512)
    while True:
        chains, ladder = shape.chains(grid, count, rng), _ladder(sweeps)
        powers = np.concatenate([ladder, np.ones(sweeps // 4), ladder[::-1]])
        logs = _run(chains, data, powers, threads=threads, tick=lambda sweeps: None)[1]
        up = np.trapezoid(logs[:, :sweeps], ladder)
        down = np.trapezoid(logs[:, : -sweeps - 1 : -1], ladder)
        # The truth lies between the two on average, and near the middle if the gap is small.
        middle, gap = (up + down) / 2, max((down - up).mean(), 0.0)
        error = np.sqrt(middle.var(ddof=1) / count + (gap / 8) ** 2)
        sweeps *= 2 if error < 0.1 else 4
        if error < 0.03 + 0.002 * abs(middle.mean()) or sweeps > min(most, 8192):
            return float(middle.mean()), float(error)

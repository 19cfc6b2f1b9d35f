"""The posterior of a field given counts, and its evidence."""

import math

import numpy as np
from scipy import special

from .._core import table as kernels
from .._types import Array
from ..data.numbers import seeds, thread_count
from ..draws.copula import spread
from ..inference.field import log_sum
from ..inference.mcmc import Settings, Tick, Trace
from .field import Field

#: The diagnostics watch so many cells, spread evenly over the range of their counts.
_WATCHED_CELLS = 32

_WARMUP = 200

#: A chain that has not converged stops after so many visits to cells: some tens of seconds.
_MOST_WORK = 1e9


class TableSampler:
    """Exact chains for `run_chains`. The trace has the flat "mass" and the "hyper" parameters."""

    warmup = _WARMUP
    thin = 1

    def __init__(self, field: Field, counts: Array, settings: Settings) -> None:
        self._field, self._count = field, settings.chains
        self._chains = kernels.Chains(
            field, counts, seeds(settings.rng, self._count), settings.threads
        )
        self.max_sweeps = max(4000, 4 * settings.draws)
        possible = np.flatnonzero(field.center)
        possible = possible[np.argsort(-counts.ravel()[possible], kind="stable")]
        self._watched = possible[spread(len(possible), _WATCHED_CELLS)]

    def warm_up(self, tick: Tick) -> None:
        self._chains.warm_up(self.warmup, tick)
        work = max(self._chains.steps) * (self._field.center.size + 200)
        self.max_sweeps = max(self.max_sweeps, min(64_000, int(_MOST_WORK / work)))

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        cells = self._field.center.size
        states = np.empty((self._count, draws, cells + self._field.dimension + 1))
        self._chains.run(states, thin, tick)
        # A cell that the margins determine varies only by rounding.
        watched = states[..., self._watched]
        watched *= np.ptp(watched, axis=(0, 1)) > 1e-9 * watched[0, 0] + 1e-11
        hyper = states[..., cells : cells + len(self._field.hypers)]
        monitor = np.concatenate([watched, hyper, states[..., -1:]], axis=2)
        return {"mass": states[..., :cells], "hyper": hyper, "monitor": monitor}


def log_evidence(field: Field, counts: Array, rng: np.random.Generator) -> tuple[float, float]:
    """The log Bayes factor against independence, and its standard error."""
    if field.fixed:
        ratios = field.center / np.outer(field.rows, field.columns)
        return float(special.xlogy(counts, ratios).sum()), 0.0
    chain = kernels.Chains(field, counts, seeds(rng, 1), thread_count())
    chain.warm_up(_WARMUP, lambda _: None)
    states = np.empty((1, _WARMUP, counts.size + field.dimension + 1))
    chain.run(states, 1, lambda _: None)
    hyper = states[0, :, counts.size : -1]
    if field.latent:
        # The sign of the scores means nothing; turn them all one way.
        scores = hyper[:, len(field.hypers) :]
        centred = scores - scores.mean(axis=1, keepdims=True)
        scores *= np.sign(centred @ np.linalg.eigh(centred.T @ centred)[1][:, -1:])
    runs = int(np.clip(2**13 // counts.size, 32, 192))
    for stages in 50, 500:
        logs = chain.anneal(hyper.mean(axis=0), 1.5 * hyper.std(axis=0), stages, seeds(rng, runs))
        estimate, error = log_sum(np.array(logs) - math.log(runs))
        if error < 0.15:
            break
    return estimate, error

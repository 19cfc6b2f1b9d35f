"""The exact posterior, by Hamiltonian chains in the coordinates of its approximation."""

import math
from typing import NamedTuple

import numpy as np

from .._core import table as kernels
from .._types import Array
from ..data.numbers import seeds, thread_count
from ..draws.copula import blocks, spread
from ..inference.field import log_sum
from ..inference.mcmc import Settings, Tick, Trace
from .approximation import Approximation

#: The diagnostics watch so many of the largest cells, and so many spread over the range of sizes.
_WATCHED_CELLS = 16

_WARMUP = 200

#: A chain that has not converged stops after so many visits to cells: some tens of seconds.
_MOST_WORK = 2e8

#: The check of an approximation takes so many pairs of opposite draws.
_CHECKED_PAIRS = 12


class Exact:
    """An approximation's transport, and the posterior given ``counts`` in its coordinates."""

    def __init__(self, approximation: Approximation, counts: Array) -> None:
        self.approximation, self.counts = approximation, counts
        self.transport = kernels.Transport(approximation)
        order = np.argsort(-approximation.table, kind="stable")[
            : np.count_nonzero(approximation.table)
        ]
        self._watched = np.union1d(
            order[:_WATCHED_CELLS], order[spread(len(order), _WATCHED_CELLS)]
        )

    def tables(self, coordinates: Array, tolerance: float, threads: int = 1) -> Array:
        """The flat tables at these coordinates."""
        tables = np.empty((len(coordinates), len(self.counts)))
        self.transport.tables(np.ascontiguousarray(coordinates, float), tables, tolerance, threads)
        return tables

    def watched(self, coordinates: Array, threads: int = 1) -> Array:
        """Some cells of the tables at these coordinates."""
        parts = blocks(len(coordinates), self.transport.dimension)
        cells = np.vstack(
            [self.tables(coordinates[p], 1e-9, threads)[:, self._watched] for p in parts]
        )
        # A cell that the margins determine varies only by rounding.
        return cells * (np.ptp(cells, axis=0) > 1e-7 * cells[0] + 1e-11)

    def log_density(self, coordinates: Array, tolerance: float) -> tuple[Array, Array]:
        """Relative to the standard normal law and up to a constant, with its gradients."""
        gradients = np.zeros_like(coordinates)
        return np.array(
            self.transport.log_density(self.counts, coordinates, gradients, tolerance)
        ), gradients

    def chains(self, streams: Array, threads: int) -> kernels.Chains:
        """A chain for each seed."""
        # The error that raking leaves in the log density is about the counts times its square.
        tolerance = min(1e-6, 0.003 / math.sqrt(self.counts.sum()))
        return kernels.Chains(self.transport, self.counts, tolerance, streams, threads)

    def errors(self, rng: np.random.Generator) -> "Errors":
        """How far the approximation is from the posterior, by Stein's identity.

        To first order, the posterior mean of a function exceeds the approximation's by the mean
        derivative of the function along the gradient of the log ratio of their densities.
        """
        half = rng.standard_normal((_CHECKED_PAIRS, self.transport.dimension))
        coordinates, step = np.vstack([half, -half]), 0.01
        values, gradients = self.log_density(coordinates, 1e-6)
        if not np.isfinite(values).all():
            return Errors(math.inf, math.inf)
        gradients[:, : len(self.approximation.hyper.mean)] = 0
        # A rare draw far up the side of an empty cell's likelihood is beyond the first order.
        lengths = np.linalg.norm(gradients, axis=1, keepdims=True) + 1e-100
        gradients *= np.minimum(1, 1.5 * np.median(lengths) / lengths)
        cells, moved = np.split(
            np.cbrt(self.watched(np.vstack([coordinates, coordinates + step * gradients]))), 2
        )
        varied = np.ptp(cells, axis=0) > 0
        sd = cells.std(axis=0)[varied]
        slopes, standard = (
            (x[:, varied] / sd) for x in ((moved - cells) / step, cells - cells.mean(axis=0))
        )

        def clear(terms: Array) -> float:
            pairs = terms.reshape(2, _CHECKED_PAIRS, -1).mean(axis=0)
            excess = np.abs(pairs.mean(axis=0)) - 3 * pairs.std(axis=0) / math.sqrt(
                _CHECKED_PAIRS - 1
            )
            return float(excess.max(initial=0))

        return Errors(clear(slopes), clear(slopes * standard / 2))

    def log_evidence(self, rng: np.random.Generator) -> tuple[float, float]:
        """Relative to the likelihood of the approximation's table, and its standard error."""
        chain = self.chains(seeds(rng, 1), thread_count())
        chain.warm_up(_WARMUP // 2, lambda _: None)
        runs = int(np.clip(2**13 // len(self.counts), 16, 192))
        for stages in 20, 200:
            estimate, error = log_sum(
                np.array(chain.anneal(stages, seeds(rng, runs))) - math.log(runs)
            )
            # Few stages leave skewed weights, whose error is understated. A small table can afford
            # more of them.
            if error < (0.02 if len(self.counts) <= 200 else 0.15):
                break
        return estimate + self.approximation.log_jacobian, error


class Errors(NamedTuple):
    """The largest errors of the watched cells that stand clear of the check's own noise.

    That of a mean is in standard deviations, and that of a standard deviation is relative.
    """

    mean: float
    sd: float


class TableSampler:
    """Exact chains for `run_chains`. The trace has their "coordinates"."""

    warmup = _WARMUP
    thin = 1

    def __init__(self, exact: Exact, settings: Settings) -> None:
        self._exact, self._settings = exact, settings
        streams = seeds(settings.rng, settings.chains)
        self._chains = exact.chains(streams, settings.threads)
        self.max_sweeps = max(4000, 4 * settings.draws)

    @property
    def divergences(self) -> int:
        return self._chains.divergences

    def warm_up(self, tick: Tick) -> None:
        self._chains.warm_up(self.warmup, tick)
        work = max(self._chains.steps) * (len(self._exact.counts) + 50)
        self.max_sweeps = max(self.max_sweeps, min(64_000, int(_MOST_WORK / work)))

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        exact = self._exact
        states = np.empty((self._settings.chains, draws, exact.transport.dimension), np.float32)
        self._chains.run(states, thin, tick)
        cells = exact.watched(states.reshape(-1, states.shape[2]), self._settings.threads)
        hyper = states[..., : len(exact.approximation.hyper.mean)]
        monitor = np.concatenate([cells.reshape(*states.shape[:2], -1), hyper], axis=2)
        return {"coordinates": states, "monitor": monitor}

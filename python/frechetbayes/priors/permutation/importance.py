"""Whole partitions drawn with importance weights, for weak data under a Mallows base measure."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from ..._types import Array
from ...data.numbers import seeds
from ...inference.mcmc import Tick
from .guess import Guess, fitted
from .model import Counts, Model

#: How many partitions are made at once.
BATCH = 128

#: How many partitions show the variance of the log weights.
PILOT = 24


class Proposals(NamedTuple):
    """For each: its two parameters, log weight, number of blocks and partition."""

    parameters: Array
    log_weights: Array
    blocks: tuple[int, ...]
    partitions: tuple[bytes, ...]


class ImportanceSampler:
    """Draws the parameters from a guess, and a partition given them."""

    def __init__(
        self, model: Model, counts: Counts, guess: Guess, rng: np.random.Generator, threads: int
    ) -> None:
        self.guess = guess
        self._model, self._counts, self._rng, self._threads = model, counts, rng, threads

    def draw(self, size: int) -> Proposals:
        """Independent proposals, whose mean weight is the evidence."""
        proposal = self.guess.widened(1.1)
        parameters = proposal.quantiles(self._model, self._rng.random((size, 2)))
        logs, blocks, partitions = self._given(parameters)
        log_weights = np.array(logs) + proposal.log_ratio(self._model, parameters)
        return Proposals(parameters, log_weights, blocks, partitions)

    def adapt(self, proposals: Proposals) -> None:
        """Move the guess to the posterior that these show."""
        self.guess = fitted(proposals.parameters, proposals.log_weights, self.guess.spread / 3)

    def variance(self) -> float:
        """That of the log weights at a low concentration, where it is largest."""
        parameters = self.guess.quantiles(self._model, np.tile([0.15, 0.5], (PILOT, 1)))
        return float(np.var(self._given(parameters)[0], ddof=1))

    def _given(self, parameters: Array) -> list[tuple]:
        starts = list(
            zip(parameters.tolist(), seeds(self._rng, len(parameters)).tolist(), strict=True)
        )
        draws = self._model.kernel.importance(self._counts, starts, self._threads)
        return list(zip(*draws, strict=True))


class IndependenceChains:
    """Metropolis–Hastings chains with those proposals, called as the kernel's chains are."""

    def __init__(self, sampler: ImportanceSampler, chains: int, rng: np.random.Generator) -> None:
        self._sampler, self._rng = sampler, rng
        #: Each chain's partition; and its parameters, number of blocks and log weight.
        self._states = [(b"", [0.0, 0.0, 0.0, -np.inf])] * chains

    def warm_up(self, sweeps: int, tick: Tick | None) -> None:
        """Half the sweeps fit the proposal, and the rest run the chains."""
        for _ in range(2):
            self._sampler.adapt(self._sampler.draw(max(sweeps, BATCH // 2)))
        self.run([1] * len(self._states), sweeps // 2, [], False, None)
        if tick:
            tick(sweeps * len(self._states))

    def run(
        self, draws: Sequence[int], thin: int, cells: Sequence[int], keep: bool, tick: Tick | None
    ) -> list[tuple[list[bytes], Array]]:
        return [self._run(chain, count * thin, thin, tick) for chain, count in enumerate(draws)]

    def divergences(self) -> int:
        return 0

    def _run(
        self, chain: int, steps: int, thin: int, tick: Tick | None
    ) -> tuple[list[bytes], Array]:
        kept = []
        for first in range(0, steps, BATCH):
            size = min(BATCH, steps - first)
            offered = zip(*self._sampler.draw(size), self._rng.exponential(size=size), strict=True)
            for step, (pair, log_weight, blocks, partition, margin) in enumerate(
                offered, first + 1
            ):
                if log_weight + margin > self._states[chain][1][-1]:
                    self._states[chain] = partition, [*pair, blocks, log_weight]
                if step % thin == 0:
                    kept.append(self._states[chain])
            if tick:
                tick(size)
        return [state[0] for state in kept], np.array([state[1] for state in kept]).ravel()

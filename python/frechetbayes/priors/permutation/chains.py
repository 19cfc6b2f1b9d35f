"""Markov chains on one grid: which sampler to use, and what it costs."""

import math
from typing import Literal, NamedTuple

import numpy as np

from ..._core import mixture as kernels
from ..._types import Array
from ...data.numbers import seeds
from ...draws.grid import GridDraws
from ...draws.intervals import Observations
from ...inference.mcmc import Tick
from .guess import Guess, fitted, guess
from .importance import ImportanceSampler, IndependenceChains
from .model import Counts, Model

#: The most work, in the nanoseconds of `Plan.cost`, that one sweep may take.
MAX_SWEEP = 10**9

#: How many cells are followed, from which the diagnostics take those that mix worst.
FOLLOWED_CELLS = 1024

#: A chain reports the two parameters, Spearman's rho and the fit, and then the cells followed.
LEADING = 4

#: Importance sampling is tried up to so many observations for each unit of the concentration,
#: and used up to this variance of the log weights.
IMPORTANCE_RATIO, IMPORTANCE_VARIANCE = 16, 2.5


class Plan(NamedTuple):
    """How to sample one grid. Costs are rough nanoseconds from a formula, so that runs repeat.

    The sampler works from the ``"table"`` of counts; or moves one observation at a time in the
    Chinese ``"restaurant"`` process; or proposes whole partitions by ``"importance"`` sampling.
    """

    model: Model
    counts: Counts
    guess: Guess
    sampler: Literal["table", "restaurant", "importance"] = "table"

    @classmethod
    def choose(
        cls, model: Model, counts: Counts, rough: Guess | None = None, *, local: bool = False
    ) -> "Plan":
        """The quickest plan; with ``local``, among those whose chains go on from their state."""
        rough = rough or guess(model, counts)
        plan = cls(model.quickest(), counts, rough)
        if model.listed is not None or model.k <= 4:
            return plan.checked()
        ratio = counts.total / rough.alpha
        if model.symmetric:
            # One observation at a time moves a block more slowly, the larger the block is; and a
            # learned concentration needs whole new partitions, which large blocks make unlikely.
            other, size = cls(model, counts, rough, "restaurant"), ratio / math.sqrt(model.k)
            if other.cost * (1 + (12 * size**2 if model.learns else 2 * size)) < plan.cost:
                plan = other
        elif not local and ratio < IMPORTANCE_RATIO:
            other = cls(model, counts, rough, "importance").checked()
            variance = ImportanceSampler(
                model, counts, rough, np.random.default_rng(0), 1
            ).variance()
            if variance < IMPORTANCE_VARIANCE and other.cost * math.exp(variance) < 4 * plan.cost:
                plan = other
        return plan.checked()

    def checked(self) -> "Plan":
        """This plan, unless one sweep is past the limit."""
        if self.cost > MAX_SWEEP:
            raise ValueError(
                f"k = {self.model.k} with a concentration near {self.guess.alpha:.3g} and "
                f"{self.counts.total:,.0f} observations is past the sampler's limit of work in "
                "one sweep; choose a smaller k or a smaller concentration"
            )
        return self

    @property
    def load(self) -> float:
        """The weight of the data in a row against that of the prior."""
        return self.counts.total / (self.guess.alpha * self.model.k)

    @property
    def blocks(self) -> float:
        """About how many permutations hold observations."""
        return self.guess.alpha * math.log1p(self.counts.total / self.guess.alpha) + 1

    @property
    def cost(self) -> float:
        """The work of one sweep."""
        k, n = self.model.k, self.counts.total
        if self.sampler == "restaurant":
            return 1e3 + n * (40 + 3 * min(n / k, self.blocks)) * (2 if self.model.learns else 1)
        if self.sampler == "importance":
            pairs = n * min(n / self.guess.alpha, k)
            return 1e4 + 2 * k * k + 300 * n + 200 * pairs + 20 * self.counts.area
        atoms = self.blocks + self.guess.alpha
        if self.model.listed is not None:
            atoms = len(self.model.listed)
        rounds = 1 + min(math.sqrt(self.load) / 10, 4)
        cell = 20 if self.model.symmetric else 50
        return 2e3 + rounds * (atoms * (150 + cell * k) + 20 * k * k + 60 * self.counts.area)

    @property
    def warmup(self) -> int:
        return (50 + round(min(8 * math.sqrt(self.load), 130))) * (2 if self.model.learns else 1)

    def followed(self) -> list[int]:
        """The fullest cells, and others from all over the grid."""
        if self.sampler == "importance":
            return []
        table = self.counts.table.ravel()
        if len(table) <= FOLLOWED_CELLS:
            return list(range(len(table)))
        fullest = np.argsort(-table, kind="stable")[: FOLLOWED_CELLS // 2]
        scattered = np.arange(1, FOLLOWED_CELLS // 2 + 1) * 0.6180339887 % 1 * len(table)
        return [*fullest.tolist(), *scattered.astype(int).tolist()]

    def start(self, chains: int, rng: np.random.Generator, threads: int) -> kernels.Chains:
        """Local chains that start further apart than the parameters are likely to range."""
        wide = self.guess._replace(spread=self.guess.spread * [1, 2] + [0.2, 0])
        pairs = wide.quantiles(self.model, rng.uniform(0.1, 0.9, (chains, 2)))
        starts = list(zip(pairs.tolist(), seeds(rng, chains).tolist(), strict=True))
        step = 2 * self.guess.spread[0] if self.sampler == "restaurant" else None
        return self.model.kernel.chains(self.counts, starts, step, threads)

    def warm(
        self, chains: int, rng: np.random.Generator, threads: int, tick: Tick | None = None
    ) -> kernels.Chains | IndependenceChains:
        """Chains at the posterior."""
        started: kernels.Chains | IndependenceChains
        if self.sampler == "importance":
            sampler = ImportanceSampler(self.model, self.counts, self.guess, rng, threads)
            started = IndependenceChains(sampler, chains, rng)
        else:
            started = self.start(chains, rng, threads)
        started.warm_up(self.warmup, tick)
        return started

    def informed(self, started: kernels.Chains, chains: int) -> "Plan":
        """This plan, with the parameters that a short run of these warm chains finds."""
        if not self.model.learns:
            return self
        runs = started.run([40] * chains, 1, [], False, None)
        pairs = np.concatenate([values.reshape(-1, LEADING)[:, :2] for _, values in runs])
        return self._replace(guess=fitted(pairs, np.zeros(len(pairs)), self.guess.spread / 2))


class ConditionalChain:
    """One chain whose data move with random margins; see `inference.protocol.Chain`."""

    def __init__(self, model: Model, data: Observations, rng: np.random.Generator) -> None:
        plan = Plan.choose(model, model.count(data, 1), local=True)
        self._model, self._cells = model, plan.followed()[:: max(1, len(plan.followed()) // 3)][:3]
        started = plan.start(1, rng, 1)
        started.warm_up(plan.warmup, None)
        self._chain = started.conditional()
        # A learned concentration is slower than the margins, and a step has its cost in Python.
        self._sweeps = int(np.clip(3e5 / plan.cost, 1, 4)) if model.learns else 1
        self._read()

    def step(self, data: Observations, tune: bool) -> None:
        self._chain.step(self._model.count(data, 1), self._sweeps, tune)
        self._read()

    def record(self) -> dict[str, Array]:
        state = np.empty((), object)
        state[()] = self._partition
        rho, cells = self.copula.spearman_rho(), self.copula.cells().ravel()[self._cells]
        # Rounding keeps noise in the last digits from posing as a quantity that varies.
        monitor = np.concatenate([self._parameters, rho, cells]).round(12)
        parameters, seed = np.array(self._parameters), np.array(self._seed, np.uint64)
        return {"state": state, "parameters": parameters, "seed": seed, "monitor": monitor}

    def _read(self) -> None:
        k, edges = self._model.k, self._model.edges
        self._partition, self._parameters, self._seed, matrix = self._chain.state()
        self.copula = GridDraws(matrix.reshape(1, k, k) / k, edges, edges)

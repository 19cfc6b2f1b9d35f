"""Markov chains on one grid: which sampler to use, and what it costs."""

import math
from typing import NamedTuple

import numpy as np

from ..._core import mixture as kernels
from ..._types import Array
from ...data.numbers import seeds
from ...draws.grid import GridDraws
from ...draws.intervals import Observations
from ...inference.mcmc import Tick
from .guess import Guess, fitted, guess
from .model import Counts, Model

#: The most work, in the nanoseconds of `Plan.cost`, that one sweep may take.
MAX_SWEEP = 10**9

#: How many cells are followed, from which the diagnostics take those that mix worst.
FOLLOWED_CELLS = 1024


class Plan(NamedTuple):
    """How to sample one grid. Costs are rough nanoseconds from a formula, so that runs repeat."""

    model: Model
    counts: Counts
    guess: Guess
    sparse: bool

    @classmethod
    def choose(cls, model: Model, counts: Counts, rough: Guess | None = None) -> "Plan":
        rough = rough or guess(model, counts)
        dense = cls(model.quickest(), counts, rough, False)
        plan, sparse = dense, cls(model, counts, rough, True)
        # One observation at a time moves a block more slowly, the larger the block is; and a
        # learned concentration needs whole new seatings, which large blocks make unlikely.
        size = counts.total / rough.alpha / math.sqrt(model.k)
        slowness = 1 + (12 * size**2 if model.learns else 2 * size)
        if model.listed is None and model.k > 4 and sparse.cost * slowness < dense.cost:
            plan = sparse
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
        if self.sparse:
            return 1e3 + n * (40 + 3 * min(n / k, self.blocks)) * (2 if self.model.learns else 1)
        atoms = self.blocks + self.guess.alpha * math.log(3 + 2.5 * math.sqrt(self.guess.alpha))
        if self.model.listed is not None:
            atoms = len(self.model.listed)
        rounds = 1 + min(math.sqrt(self.load) / 10, 4)
        return 2e3 + rounds * (atoms * (150 + 20 * k) + 20 * k * k + 60 * self.counts.area)

    @property
    def warmup(self) -> int:
        return (50 + round(min(8 * math.sqrt(self.load), 130))) * (2 if self.model.learns else 1)

    def followed(self) -> list[int]:
        """The fullest cells, and others from all over the grid."""
        table = self.counts.table.ravel()
        if len(table) <= FOLLOWED_CELLS:
            return list(range(len(table)))
        fullest = np.argsort(-table, kind="stable")[: FOLLOWED_CELLS // 2]
        scattered = np.arange(1, FOLLOWED_CELLS // 2 + 1) * 0.6180339887 % 1 * len(table)
        return [*fullest.tolist(), *scattered.astype(int).tolist()]

    def start(self, chains: int, rng: np.random.Generator, threads: int) -> kernels.Chains:
        """Chains that start further apart than the concentration is likely to range."""
        wide = self.guess._replace(spread=self.guess.spread + 0.2)
        alphas = wide.quantiles(self.model, rng.uniform(0.1, 0.9, chains))
        starts = list(zip(alphas.tolist(), seeds(rng, chains).tolist(), strict=True))
        step = 2 * self.guess.spread if self.sparse else None
        return self.model.kernel.chains(self.counts, starts, step, threads)

    def warm(
        self, chains: int, rng: np.random.Generator, threads: int, tick: Tick | None = None
    ) -> tuple["Plan", kernels.Chains]:
        """Chains at the posterior, and the plan with the concentration that they found."""
        started = self.start(chains, rng, threads)
        started.warm_up(self.warmup, tick)
        if not self.model.learns:
            return self, started
        runs = started.run([40] * chains, 1, [], False, None)
        logs = np.log(np.concatenate([values[::3] for _, values in runs]))
        found = fitted(logs, np.zeros(len(logs)), self.guess.spread / 3)
        return self._replace(guess=found), started


class FollowingChain:
    """One chain whose data move with random margins; see `priors.base.Chain`."""

    def __init__(self, model: Model, data: Observations, rng: np.random.Generator) -> None:
        plan = Plan.choose(model, model.count(data, 1))
        self._model, self._cells = model, plan.followed()[:: max(1, len(plan.followed()) // 3)][:3]
        self._chain = plan.warm(1, rng, 1)[1].follow()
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
        monitor = np.concatenate([[self._alpha], rho, cells]).round(12)
        alpha, seed = np.array(self._alpha), np.array(self._seed, np.uint64)
        return {"state": state, "alpha": alpha, "seed": seed, "monitor": monitor}

    def _read(self) -> None:
        k, edges = self._model.k, self._model.edges
        self._partition, self._alpha, self._seed, matrix = self._chain.state()
        self.copula = GridDraws(matrix.reshape(1, k, k) / k, edges, edges)

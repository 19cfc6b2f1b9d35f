"""The evidence on one grid: exact where it can be, else an estimate that can be refined."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, gammaln, logsumexp

from ..._types import Array
from ...data.numbers import seeds
from .chains import Plan
from .guess import Guess, fitted, guess
from .model import Counts, Model


class Estimate(ABC):
    """A log evidence with its standard error, and the work spent on it in `Plan.cost`'s units."""

    value = 0.0
    error = math.inf
    spent = 0.0
    guess: Guess

    @property
    @abstractmethod
    def next_cost(self) -> float:
        """The work of the next `refine`."""

    @abstractmethod
    def refine(self) -> None:
        """Spend more work on a smaller error."""


def estimate(model: Model, counts: Counts, rng: np.random.Generator, threads: int) -> Estimate:
    """A first estimate, by whichever method is cheapest for these data."""
    rough = guess(model, counts)
    if (exact := _exact(model, counts)) is not None:
        return _Exact(exact, rough)
    dense = Plan(model.quickest(), counts, rough, False)
    sparse = Plan(model, counts, rough, True)
    # For one error, either method needs sweeps in proportion to its squared length of path.
    annealing = (_length(dense) ** 2 + 50) * dense.cost
    spent = _Seating.PILOT * sparse.cost
    chosen: Estimate | None = None
    if model.listed is None and spent < annealing:
        starts = [(rough.alpha, seed) for seed in seeds(rng, _Seating.PILOT).tolist()]
        variance = np.var(model.kernel.seated_log_evidence(counts, starts, (1, 1), threads), ddof=1)
        if variance < 50 and (1 + 2 * variance**2) * sparse.cost < annealing:
            chosen = _Seating(sparse, float(variance), rng, threads)
    chosen = chosen or _Annealing(dense.checked(), rng, threads)
    chosen.refine()
    return chosen


def one_partition(model: Model, counts: Counts) -> bool:
    """Whether each observation lies on just one of the listed permutations."""
    if model.listed is None or counts.straddling:
        return False
    return bool((model.coverage[counts.table > 0] == 1).all())


def _exact(model: Model, counts: Counts) -> float | None:
    if model.k == 1:
        return 0.0
    if counts.straddling:
        return None
    model = model.quickest() if model.k == 2 else model
    conjugate = one_partition(model, counts)
    nodes, weights = np.polynomial.legendre.leggauss(32 if model.learns else 1)
    alphas = model.low * (model.high / model.low) ** ((nodes + 1) / 2)
    if conjugate:
        assert model.listed is not None and model.shares is not None
        sizes = counts.table[np.arange(model.k), model.listed].sum(axis=1)
        shapes, n = np.outer(alphas, model.shares), counts.total
        rising = (gammaln(shapes + sizes) - gammaln(shapes)).sum(axis=1)
        logs = n * math.log(model.k) + rising - (gammaln(alphas + n) - gammaln(alphas))
    else:
        logs = model.kernel.exact_log_evidence(counts.table, alphas.tolist())
    return None if logs is None else float(logsumexp(logs, b=weights / 2))


def _length(plan: Plan) -> float:
    """About the integral, over the power of the likelihood, of the deviation of its logarithm."""
    occupied = np.count_nonzero(plan.counts.table) + len(plan.counts.rectangles)
    free = min(plan.model.k - 1, 1.5 * math.sqrt(occupied))
    if plan.model.listed is not None:
        free = min(free, math.sqrt(len(plan.model.listed)))
    return free * math.log1p(plan.load + math.sqrt(plan.load)) / math.sqrt(2)


class _Exact(Estimate):
    next_cost = math.inf

    def __init__(self, value: float, rough: Guess) -> None:
        self.value, self.error, self.guess = value, 0.0, rough

    def refine(self) -> None:
        pass


class _Seating(Estimate):
    """The product of the observations' predictive densities, as they are seated in turn."""

    PILOT = 12

    def __init__(self, plan: Plan, variance: float, rng: np.random.Generator, threads: int) -> None:
        self._plan, self._rng, self._threads, self.guess = plan, rng, threads, plan.guess
        self._batches = 1 if variance < 2 else math.ceil(variance)
        self._tries = 1 if self._batches == 1 else 3 * self._batches
        self._count = 48 if self._batches == 1 else 16
        self._logs = np.empty(0)

    @property
    def next_cost(self) -> float:
        return self._count * self._batches * self._tries * self._plan.cost / 2

    def refine(self) -> None:
        model, counts, count = self._plan.model, self._plan.counts, self._count
        self.spent += self.next_cost
        wide = self.guess._replace(spread=1.2 * self.guess.spread)
        alphas = wide.quantiles(model, (np.arange(count) + self._rng.random(count)) / count)
        starts = list(zip(alphas.tolist(), seeds(self._rng, count).tolist(), strict=True))
        effort = self._batches, self._tries
        logs = model.kernel.seated_log_evidence(counts, starts, effort, self._threads)
        fresh = logs + wide.log_ratio(model, alphas)
        self.guess = fitted(np.log(alphas), fresh, self.guess.spread / 2)
        self._logs = np.concatenate([self._logs, fresh])
        self.value = float(logsumexp(self._logs, b=1 / len(self._logs)))
        weights = np.exp(self._logs - self.value)
        self.error = float(weights.std(ddof=1)) / math.sqrt(len(weights))
        if self.error > 0.35:
            # So few estimates carry the weight that their spread understates the error.
            self.error = max(self.error, float(self._logs.std()) / 3)
            self._tries, self._logs = 4 * self._tries, np.empty(0)
        elif len(self._logs) < 500:
            self._count = len(self._logs)
        else:
            self._count = min(len(self._logs), 20_000)


class _Annealing(Estimate):
    """Passes up from the prior and down from the posterior, joined by Bennett's ratio."""

    CHAINS = 2
    FIRST_WORK = 1e9

    def __init__(self, plan: Plan, rng: np.random.Generator, threads: int) -> None:
        self._plan, self._chains = plan.warm(self.CHAINS, rng, threads)
        self._rng, self.guess = rng, self._plan.guess
        self.spent = self.CHAINS * plan.warmup * self._plan.cost
        affordable = self.FIRST_WORK / (self.CHAINS * self._plan.cost)
        self._stages, self._passes = 25 + round(min(_length(self._plan) ** 2 / 3, affordable)), 2
        self._up, self._down = np.empty(0), np.empty(0)

    @property
    def next_cost(self) -> float:
        return self.CHAINS * self._passes * self._stages * self._plan.cost

    def refine(self) -> None:
        model, shape = self._plan.model, (self.CHAINS, self._passes)
        self.spent += self.next_cost
        levels = np.arange(math.prod(shape)).reshape(shape) + self._rng.random(shape)
        alphas = self.guess.quantiles(model, levels / levels.size)
        starts = [row + [None] * self._passes for row in alphas.tolist()]
        passes = np.array(self._chains.anneal(starts, self._stages))
        logs = passes[..., 1] + self.guess.log_ratio(model, passes[..., 0])
        self._up = np.append(self._up, logs[:, : self._passes])
        self._down = np.append(self._down, logs[:, self._passes :])
        self.value, self.error, scatter = _joined(self._up, self._down)
        if scatter > 4:
            # The two directions hardly overlap, and longer passes are then worth more than more.
            self._stages = round(self._stages * min(scatter / 2, 6))
            self._up, self._down, self._passes = np.empty(0), np.empty(0), 2
        else:
            self._passes = min(len(self._up) // self.CHAINS, 8)


def _bennett(up: Array, down: Array) -> float:
    """Bennett's acceptance ratio, for as many passes up as down."""
    from scipy.optimize import brentq

    def balance(value: float) -> float:
        return float(expit(up - value).sum() - expit(value - down).sum())

    return brentq(balance, min(up.min(), down.min()) - 1, max(up.max(), down.max()) + 1)


def _joined(up: Array, down: Array) -> tuple[float, float, float]:
    """The estimate, its error, and the variance of one pass."""
    value = _bennett(up, down)
    overlaps = expit(up - value), expit(value - down)
    error = math.sqrt(sum(o.var(ddof=1) / max(o.mean(), 1e-150) ** 2 for o in overlaps) / len(up))
    # A normal log weight has the gap between the two directions for its variance.
    gap = max(float(np.median(down) - np.median(up)), 0.0)
    scatter = (gap + float(up.var(ddof=1) + down.var(ddof=1)) / 2) / 2
    error = max(error, math.sqrt(scatter / (2 * len(up))))
    return value, max(error, gap / 6 if gap > 4 else 0.0), scatter

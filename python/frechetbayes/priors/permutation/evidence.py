"""The evidence on one grid: exact where it can be, else an estimate that can be refined."""

import math
from abc import ABC, abstractmethod

import numpy as np
from scipy.special import expit, gammaln, logsumexp, roots_sh_legendre

from ..._types import Array
from ...data.numbers import seeds
from .chains import Plan
from .guess import Guess, fitted, guess
from .importance import BATCH, ImportanceSampler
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
    chosen: Estimate | None = None
    plan = Plan(model.quickest(), counts, rough)
    if not model.symmetric:
        plan = Plan.choose(model, counts, rough)
        chosen = _Importance(plan, rng, threads) if plan.sampler == "importance" else None
    elif model.listed is None:
        chosen = _Sequential.unless_dearer(
            Plan(model, counts, rough, "restaurant"), plan, rng, threads
        )
    chosen = chosen or _Annealing(plan.checked(), rng, threads)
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
    if model.mallows is None and model.k > 2:
        return None
    model = model.quickest() if model.k == 2 or not model.symmetric else model
    pairs, weights = _quadrature(model)
    if one_partition(model, counts):
        assert model.listed is not None and model.shares is not None
        sizes, n = counts.table[np.arange(model.k), model.listed].sum(axis=1), counts.total
        # With k = 2, the identity and the reversal differ by one inversion.
        shares = expit(pairs[:, 1:] * [0.5, -0.5]) if model.mallows is None else model.shares
        alphas, shapes = pairs[:, 0], pairs[:, :1] * shares
        rising = (gammaln(shapes + sizes) - gammaln(shapes)).sum(axis=1)
        logs = n * math.log(model.k) + rising - (gammaln(alphas + n) - gammaln(alphas))
    elif model.symmetric or model.listed is not None:
        logs = model.kernel.exact_log_evidence(counts.table, pairs[:, 0].tolist())
    else:
        return None
    return None if logs is None else float(logsumexp(logs, b=weights))


def _quadrature(model: Model) -> tuple[Array, Array]:
    """Pairs of parameters and their prior weights, by Gauss's rule."""
    first, second = (roots_sh_legendre(nodes) for nodes in np.where(model.learned, [32, 256], 1))
    levels = np.stack(np.meshgrid(first[0], second[0], indexing="ij"), axis=-1).reshape(-1, 2)
    return model.prior_quantiles(levels), np.outer(first[1], second[1]).ravel()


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


def _mean_weight(logs: Array) -> tuple[float, float]:
    """The log of the mean of importance weights, and its standard error."""
    value = float(logsumexp(logs, b=1 / len(logs)))
    error = float(np.exp(logs - value).std(ddof=1)) / math.sqrt(len(logs))
    # Where few estimates carry the weight, their spread understates the error.
    return value, max(error, float(logs.std()) / 3) if error > 0.35 else error


class _Importance(Estimate):
    """The mean weight of whole partitions."""

    def __init__(self, plan: Plan, rng: np.random.Generator, threads: int) -> None:
        self._sampler = ImportanceSampler(plan.model, plan.counts, plan.guess, rng, threads)
        self._sampler.adapt(self._sampler.draw(BATCH // 2))
        self._cost, self._logs, self.guess = plan.cost, np.empty(0), self._sampler.guess

    @property
    def next_cost(self) -> float:
        return self._batches * BATCH * self._cost

    @property
    def _batches(self) -> int:
        return min(max(len(self._logs) // BATCH, 1), 100)

    def refine(self) -> None:
        self.spent += self.next_cost
        fresh = [self._sampler.draw(BATCH).log_weights for _ in range(self._batches)]
        self._logs = np.concatenate([self._logs, *fresh])
        self.value, self.error = _mean_weight(self._logs)


class _Sequential(Estimate):
    """The product of the observations' predictive densities in turn, under a uniform base."""

    PILOT = 12

    def __init__(self, plan: Plan, variance: float, rng: np.random.Generator, threads: int) -> None:
        self._plan, self._rng, self._threads, self.guess = plan, rng, threads, plan.guess
        self._batches = 1 if variance < 2 else math.ceil(variance)
        self._tries = 1 if self._batches == 1 else 3 * self._batches
        self._count = 48 if self._batches == 1 else 16
        self._logs = np.empty(0)

    @classmethod
    def unless_dearer(
        cls, plan: Plan, annealed: Plan, rng: np.random.Generator, threads: int
    ) -> "_Sequential | None":
        # For one error, either method needs sweeps in proportion to its squared length of path.
        annealing = (_length(annealed) ** 2 + 50) * annealed.cost
        if cls.PILOT * plan.cost >= annealing:
            return None
        starts = [(plan.guess.alpha, seed) for seed in seeds(rng, cls.PILOT).tolist()]
        logs = plan.model.kernel.sequential_log_evidence(plan.counts, starts, (1, 1), threads)
        variance = float(np.var(logs, ddof=1))
        cheaper = variance < 50 and (1 + 2 * variance**2) * plan.cost < annealing
        return cls(plan, variance, rng, threads) if cheaper else None

    @property
    def next_cost(self) -> float:
        return self._count * self._batches * self._tries * self._plan.cost / 2

    def refine(self) -> None:
        model, counts, count = self._plan.model, self._plan.counts, self._count
        self.spent += self.next_cost
        wide = self.guess.widened(1.2)
        pairs = wide.stratified(model, count, self._rng)
        starts = list(zip(pairs[:, 0].tolist(), seeds(self._rng, count).tolist(), strict=True))
        effort = self._batches, self._tries
        logs = model.kernel.sequential_log_evidence(counts, starts, effort, self._threads)
        fresh = logs + wide.log_ratio(model, pairs)
        self.guess = fitted(pairs, fresh, self.guess.spread / 2)
        self._logs = np.concatenate([self._logs, fresh])
        self.value, self.error = _mean_weight(self._logs)
        if self.error > 0.35:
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
        self._chains = plan.start(self.CHAINS, rng, threads)
        self._chains.warm_up(plan.warmup, None)
        self._plan = plan.informed(self._chains, self.CHAINS)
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
        pairs = self.guess.stratified(model, math.prod(shape), self._rng).reshape(*shape, 2)
        starts = [row + [None] * self._passes for row in pairs.tolist()]
        passes = np.array(self._chains.anneal(starts, self._stages))
        logs = passes[..., 2] + self.guess.log_ratio(model, passes[..., :2])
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

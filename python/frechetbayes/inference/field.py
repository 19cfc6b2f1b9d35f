"""Sampling and evidence for a Gaussian field that is scaled to exact margins.

The default takes independent draws from the field's variational fit, and corrects them by
importance weights. If those are too uneven, the heaviest draws start short exact chains. If these
show that they were too short, long exact chains take over.
"""

import math
from dataclasses import replace
from functools import partial

import numpy as np
from scipy import special

from .._core import field as kernels
from .._types import Array
from ..data.numbers import seeds, thread_count
from ..draws.copula import spread
from ..warnings import ConvergenceWarning, warn
from .importance import kish_size, resampled
from .mcmc import (
    MIN_ESS,
    Diagnostics,
    Settings,
    Tick,
    Trace,
    progress_bar,
    run_chains,
    short_chain_checks,
    shortfall,
)

#: Alternative fields of one dimension, each with its log prior probability; neighbours are alike.
Models = list[tuple[kernels.Approximation, float]]

#: A long chain's sweeps of warm-up, which a step below `SHORT_STEP` doubles, and its cap after.
WARMUP, SHORT_STEP, MAX_SWEEPS = 60, 0.5, 40_000
#: By default, long chains also stop once their steps have filled so many cells of tables in all.
#: They do not start if that allows fewer sweeps than the second number, as they could not converge.
MOST_CELLS, LEAST_SWEEPS = 1.5e9, 4000

#: Weights must be worth so many times `MIN_ESS`, as they may hide a heavy tail, and must be worth
#: at least this share of the draws that were weighed.
WEIGHED_ESS, LEAST_EFFICIENCY = 1.5, 0.07

#: The least number of short chains in a full run, and the most draws that each hands back.
SHORT_CHAINS, MOST_KEPT = 250, 16
#: They start from the best of so many times as many draws, and so many tune the step.
OVERSAMPLING, PILOTS = 4, 20
#: Each drops steps that add up to the first angle. It keeps the second, or more if steps are short.
DROPPED_ANGLE, KEPT_ANGLE = 3.5, 14
#: Short chains need at least the first step, which is a right angle where the fit is exact; or the
#: second, if the data determine at most √(2n) coefficients. A rougher copula moves with unknown
#: margins along a curved ridge, too slowly for short chains to show it.
LEAST_STEPS = 0.6, 0.35
#: They may leave at most this bias in a mean, in standard deviations, beyond two standard errors.
MOST_BIAS = 0.1


def log_shares(models: Models) -> Array:
    """The approximate log posterior probabilities of the models."""
    return special.log_softmax([model.log_evidence + weight for model, weight in models])


def tuned_chain(
    models: Models, data: kernels.Data, summaries: Array, rng: np.random.Generator
) -> kernels.Chains:
    """One long chain, after its warm-up."""
    chain = kernels.Chains(models, data, summaries.ravel(), None, seeds(rng, 1), 1)
    chain.warm_up(data, WARMUP, lambda _: None)
    return chain


def _sweeps(step: float, cells: int) -> float:
    """How many sweeps `MOST_CELLS` allows. Each takes about 2 / step² steps, and at most 50."""
    return MOST_CELLS / cells / min(2 / step**2, 50)


class LongChains:
    """Exact Hamiltonian chains for `run_chains`, which start from draws of the variational fits.

    They monitor the summaries; as the reference, the log-likelihood and hyperparameters too.
    """

    warmup, thin = WARMUP, 1

    def __init__(
        self, chains: kernels.Chains, data: kernels.Data, cells: int, settings: Settings
    ) -> None:
        self._chains, self._data, self._everything = chains, data, settings.method == "mcmc"
        self._least, self._cells = settings.draws * (4 if self._everything else 1), cells
        self.max_sweeps = max(MAX_SWEEPS, self._least)

    def warm_up(self, tick: Tick) -> None:
        self._chains.warm_up(self._data, self.warmup, tick)
        if min(self._chains.steps) < SHORT_STEP:
            # Short steps mean a posterior far from its approximation, so the start was far off.
            self._chains.warm_up(self._data, self.warmup, lambda _: None)
        steps = self._chains.steps
        # A sweep of short steps costs many of them, so the cap allows fewer.
        affordable = self.max_sweeps * min(1.0, 2 * min(steps))
        if not self._everything:
            affordable = min(affordable, _sweeps(float(np.median(steps)), self._cells) / len(steps))
        self.max_sweeps = max(int(affordable), self._least)

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        trace = self._chains.run(self._data, draws, thin, tick)
        trace["monitor"] = monitored(trace) if self._everything else trace["summaries"]
        shape = len(self._chains.steps), draws
        return {name: rows.reshape(*shape, *rows.shape[1:]) for name, rows in trace.items()}


def _weighed(
    chains: kernels.Chains, data: kernels.Data, settings: Settings
) -> tuple[Trace, float | None]:
    """Draws of the variational fit with seeds and weights; and their worth, if that suffices."""
    goal, parts = WEIGHED_ESS * MIN_ESS * settings.share, []
    count, wanted = 0, min(OVERSAMPLING * _chain_count(settings), 2 * goal)
    with progress_bar(settings.progress, 0, "weighing") as bar:
        while count < wanted:
            own = seeds(settings.rng, math.ceil(wanted) - count)
            count = bar.total = count + len(own)
            parts.append(chains.weigh(data, own, bar.update) | {"seed": own})
            pool = {name: np.concatenate([part[name] for part in parts]) for name in parts[0]}
            ess = _weighted_ess(pool["log_weight"], pool["summaries"])
            if not (efficient := ess >= LEAST_EFFICIENCY * count):
                wanted = OVERSAMPLING * _chain_count(settings)
            else:
                wanted = max(settings.size / 2, min(1.1 * goal / ess, 2) * count * (ess < goal))
    return pool, ess if efficient else None


def _weighted_ess(logs: Array, summaries: Array) -> float:
    """Kish's effective sample size, or that of a summary's mean if it is less."""
    if not (kish := kish_size(logs)):
        return 0.0
    weights = special.softmax(logs)
    squares = np.square(summaries - weights @ summaries) + 1e-30
    return min(kish, float((weights @ squares / (weights**2 @ squares)).min()))


def _chain_count(settings: Settings) -> int:
    return max(math.ceil(settings.share * SHORT_CHAINS), math.ceil(settings.size / MOST_KEPT))


def _short_chains(
    chains: kernels.Chains, data: kernels.Data, starts: Array, settings: Settings, step: float, times: int = 1
) -> tuple[Trace, Diagnostics]:
    """Chains from the draws with these seeds, of so many ``times`` the usual length."""
    # The checks need a multiple of four.
    kept = 4 * times * math.ceil(max(settings.size / len(starts), KEPT_ANGLE / step**1.5) / 4)
    with progress_bar(settings.progress, len(starts) * kept) as bar:
        length = times * math.ceil(DROPPED_ANGLE / step), kept
        trace = chains.run_short(data, starts, length, bar.update)
    count = len(trace["model"]) // kept
    rhat, ess, bias = short_chain_checks(trace["summaries"].T.reshape(-1, count, kept))
    passed = shortfall(rhat, ess) * settings.share < 1 and bias <= MOST_BIAS
    chosen = spread(count * kept, settings.size)
    trace = {name: rows[chosen] for name, rows in trace.items()}
    choices = {"correction": "short chains"}
    return trace, Diagnostics(rhat, ess, passed, settings.chains, "variational", choices=choices)


def _corrected(
    chains: kernels.Chains,
    data: kernels.Data,
    fit: kernels.Approximation,
    settings: Settings,
    misfit: bool,
) -> tuple[Trace, Diagnostics] | None:
    """Corrected draws of the variational fit; or None, with the chains ready for a long run."""
    pool, ess = _weighed(chains, data, settings)
    logs, rng = pool["log_weight"], settings.rng
    if ess:
        chosen = resampled(logs, rng.permutation(settings.size), rng)
        found = Diagnostics(1.0, ess, True, method="variational", choices={"correction": "weights"})
        return {name: rows[chosen] for name, rows in pool.items()}, found
    # Gumbel's noise makes the largest keys a weighted sample without replacement.
    best = np.argsort(-logs - rng.gumbel(size=len(logs)))[: _chain_count(settings)]
    starts = pool["seed"][np.sort(best)]
    step = chains.tune_short(data, starts[:PILOTS])
    short = partial(_short_chains, chains, data, starts, settings)
    if misfit:
        return short(max(step, 1.0))
    if step >= LEAST_STEPS[int((1 - fit.variances).sum() ** 2 <= 2 * data.size)]:
        trace, found = short(step)
        # Chains that hardly mix, and so give one effective draw each, gain nothing by doubling.
        if not found.converged and found.ess >= 0.85 * MIN_ESS * settings.share:
            trace, found = short(step, 2)
        if found.converged:
            return trace, found
    elif _sweeps(step, fit.table.size) < LEAST_SWEEPS:
        warn(
            "the copula is too rough for chains to converge in a few minutes, so the draws are "
            "only partly corrected from the variational fit, and their intervals may be too "
            "narrow; method='mcmc' runs for longer",
            ConvergenceWarning,
        )
        trace, found = short(LEAST_STEPS[1])
        return trace, replace(found, converged=False)
    chains.start(data, starts)
    return None


def sample(
    models: Models, data: kernels.Data, summaries: Array, settings: Settings, *, misfit: bool
) -> tuple[Trace, Diagnostics]:
    """Draws of the posterior, as `Chains.run` gives them.

    With ``misfit``, the caller has warned that no model fits, and longer chains would be wasted.
    """
    fit, exact = models[log_shares(models).argmax()][0], settings.method == "mcmc"
    # A node costs the cube of the number of coefficients, and many of those fix the scales well.
    nodes = None if exact else int(np.clip(20_000 // len(fit.variances), 48, 256))
    streams = seeds(settings.rng, settings.chains)
    chains = kernels.Chains(models, data, summaries.ravel(), nodes, streams, settings.threads)
    result = None if exact else _corrected(chains, data, fit, settings, misfit)
    result = result or run_chains(LongChains(chains, data, fit.table.size, settings), settings)
    return result[0], replace(result[1], divergences=chains.divergences)


def monitored(trace: Trace) -> Array:
    """What the diagnostics look at."""
    return np.hstack([trace["log_likelihood"], trace["summaries"], trace["hyper"]])


def log_evidence(
    models: Models, data: kernels.Data, rng: np.random.Generator
) -> tuple[float, float]:
    """The log Bayes factor against independence and its error, by annealed importance sampling."""
    threads, runs = thread_count(), 96
    step = tuned_chain(models, data, np.empty(0), rng).steps[0]
    # Each model gets runs in proportion to its approximate share, and at least one.
    counts = np.ceil(runs * np.exp(log_shares(models))).astype(int)
    for stages in (20, 100, 500):
        logs = np.concatenate(
            [
                np.add(model.anneal(data, stages, step, seeds(rng, count), threads), weight)
                - math.log(count)
                for (model, weight), count in zip(models, counts, strict=True)
            ]
        )
        estimate, error = log_sum(logs)
        if error < 0.15:
            break
    return estimate, error


def log_sum(logs: Array) -> tuple[float, float]:
    """The log of a sum of independent terms, given by their logs, and its jackknife error."""
    without = special.logsumexp(np.where(np.eye(len(logs), dtype=bool), -np.inf, logs), axis=1)
    return float(special.logsumexp(logs)), float(without.std() * math.sqrt(len(logs) - 1))

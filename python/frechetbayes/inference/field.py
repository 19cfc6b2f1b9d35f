"""Exact chains and the evidence for a Gaussian field that is scaled to exact margins."""

import math
from dataclasses import replace

import numpy as np
from scipy import special

from .._core import field as kernels
from .._types import Array
from ..data.numbers import seeds, thread_count
from .mcmc import Diagnostics, Settings, Tick, Trace, run_chains

#: Alternative fields of one dimension, each with its log prior probability; neighbours are alike.
Models = list[tuple[kernels.Approximation, float]]

#: A chain's sweeps of warm-up, which a step below `SHORT_STEP` doubles, and its cap after.
WARMUP, SHORT_STEP, MAX_SWEEPS = 60, 0.5, 40_000


def log_shares(models: Models) -> Array:
    """The approximate log posterior probabilities of the models."""
    return special.log_softmax([model.log_evidence + weight for model, weight in models])


def tuned_chain(
    models: Models, data: kernels.Data, summaries: Array, rng: np.random.Generator
) -> kernels.Chains:
    """One long chain, after its warm-up."""
    chain = kernels.Chains(models, data, summaries.ravel(), seeds(rng, 1), 1)
    chain.warm_up(data, WARMUP, lambda _: None)
    return chain


class LongChains:
    """Exact Hamiltonian chains for `run_chains`, which start from draws of the variational fits."""

    warmup, thin = WARMUP, 1

    def __init__(self, chains: kernels.Chains, data: kernels.Data, draws: int) -> None:
        self._chains, self._data, self._least = chains, data, 4 * draws
        self.max_sweeps = max(MAX_SWEEPS, self._least)

    def warm_up(self, tick: Tick) -> None:
        self._chains.warm_up(self._data, self.warmup, tick)
        if min(self._chains.steps) < SHORT_STEP:
            # Short steps mean a posterior far from its approximation, so the start was far off.
            self._chains.warm_up(self._data, self.warmup, lambda _: None)
        # A sweep of short steps costs many of them, so the cap allows fewer.
        affordable = self.max_sweeps * min(1.0, 2 * min(self._chains.steps))
        self.max_sweeps = max(int(affordable), self._least)

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        trace = self._chains.run(self._data, draws, thin, tick)
        trace["monitor"] = monitored(trace)
        shape = len(self._chains.steps), draws
        return {name: rows.reshape(*shape, *rows.shape[1:]) for name, rows in trace.items()}


def long_chains(
    models: Models, data: kernels.Data, summaries: Array, settings: Settings
) -> tuple[Trace, Diagnostics]:
    """Draws of the posterior, as `Chains.run` gives them."""
    streams = seeds(settings.rng, settings.chains)
    chains = kernels.Chains(models, data, summaries.ravel(), streams, settings.threads)
    trace, diagnostics = run_chains(LongChains(chains, data, settings.draws), settings)
    return trace, replace(diagnostics, divergences=chains.divergences)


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

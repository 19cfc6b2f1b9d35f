"""Sampling and evidence for any Gaussian field that is scaled to exact margins."""

import math

import numpy as np
from scipy import special

from .._core import field as kernels
from .._types import Array
from ..data.numbers import seeds, thread_count
from .mcmc import Settings, Tick, Trace

#: Alternative fields of one dimension, each with its log prior probability; neighbours are alike.
Models = list[tuple[kernels.Approximation, float]]

#: So many observations decide the table in any model. With fewer, the hyperparameters range too
#: widely for any one model to fit.
DECISIVE = 100

#: Chains whose changes of model succeed less often than this cannot weigh the models, and keep to
#: the likeliest if the data are decisive.
LEAST_JUMP_RATE = 0.1

#: With longer steps than this, a pilot's noise would spoil a model more than the pilot mends.
SHORT_STEP = 0.7


def log_shares(models: Models) -> Array:
    """The approximate log posterior probabilities of the models."""
    return special.log_softmax([model.log_evidence + weight for model, weight in models])


def _pilot_step(models: Models, data: kernels.Data, rng: np.random.Generator) -> float:
    pilot = kernels.Chains(models, data, seeds(rng, 1), 1)
    pilot.warm_up(data, 40, lambda _: None)
    return pilot.steps[0]


def refined(models: Models, data: kernels.Data, rng: np.random.Generator, threads: int) -> Models:
    """The models, each refitted to pilot draws if they allow only short steps as they are."""
    if data.size < DECISIVE or _pilot_step(models, data, rng) > SHORT_STEP:
        return models
    fits, weights = zip(*models, strict=True)
    closer = kernels.refine(list(fits), data, seeds(rng, len(fits)), threads)
    return list(zip(closer, weights, strict=True))


class FieldSampler:
    """Exact Hamiltonian chains for `run_chains`.

    The trace is that of `Chains.run`. It monitors the log-likelihood, the hyperparameters, and
    ``probes`` times the flat masses.
    """

    warmup = 60
    thin = 1
    max_sweeps = 40_000

    def __init__(
        self, models: Models, data: kernels.Data, probes: Array, settings: Settings
    ) -> None:
        self._models, self._data, self._settings = models, data, settings
        self._first = 0
        self._probes = np.ascontiguousarray(probes, dtype=float)
        self.max_sweeps = max(self.max_sweeps, 4 * settings.draws)

    def _start(self, models: Models, tick: Tick) -> None:
        streams = seeds(self._settings.rng, self._settings.chains)
        self._chains = kernels.Chains(models, self._data, streams, self._settings.threads)
        self._chains.warm_up(self._data, self.warmup, tick)

    def warm_up(self, tick: Tick) -> None:
        models = refined(self._models, self._data, self._settings.rng, self._settings.threads)
        self._start(models, tick)
        accepted, proposed = np.sum(self._chains.changes, axis=0)
        if accepted < LEAST_JUMP_RATE * proposed and self._data.size >= DECISIVE:
            self._first = int(np.argmax(log_shares(models)))
            self._start([models[self._first]], lambda _: None)
        if min(self._chains.steps) < SHORT_STEP:
            # Short steps mean a posterior far from its approximation, so the start was far off.
            self._chains.warm_up(self._data, self.warmup, lambda _: None)
        # Sweeps of short steps cost many of them, so the cap allows fewer.
        affordable = int(self.max_sweeps * min(1.0, 2 * min(self._chains.steps)))
        self.max_sweeps = max(affordable, 4 * self._settings.draws)

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        trace = self._chains.run(self._data, draws, thin, self._probes, tick)
        trace["monitor"] = monitored(trace)
        trace["model"] += self._first
        chains = self._settings.chains
        return {name: rows.reshape(chains, draws, *rows.shape[1:]) for name, rows in trace.items()}


def monitored(trace: Trace) -> Array:
    """What the diagnostics look at."""
    return np.hstack([trace["log_likelihood"], trace["probed"], trace["hyper"]])


def log_evidence(
    models: Models, data: kernels.Data, rng: np.random.Generator
) -> tuple[float, float]:
    """The log Bayes factor against independence and its error, by annealed importance sampling."""
    threads, runs = thread_count(), 96
    models = refined(models, data, rng, threads)
    step = _pilot_step(models, data, rng)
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

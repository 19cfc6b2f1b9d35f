"""Importance sampling: of a prior's draws by their likelihood (Lemma 1), and of a tilt."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..draws.copula import CopulaDraws
from ..draws.intervals import Observations
from ..warnings import ConvergenceWarning, warn
from .mcmc import MIN_ESS, Diagnostics, Settings, progress_bar
from .protocol import Fit, Tilt

#: With fewer effective draws than this there is no posterior to speak of.
LEAST_ESS = 50

#: Candidates that are alive as objects at one time.
_BATCH = 500

#: A tilt is given up to so many draws to choose from, or four times as many as it must keep.
MOST_TILTED = 64_000


class Source(NamedTuple):
    """A prior as a stream of candidates: rows of an array, such as seeds or coefficients."""

    candidates: Callable[[int, np.random.Generator], Array]
    draws: Callable[[Array], CopulaDraws]
    log_likelihoods: Callable[[Array, Observations, int], Array]


def weigh(source: Source, data: Observations, settings: Settings, cap: int, mend: str) -> Fit:
    """Add candidates until their effective number suffices or ``cap`` is met, and resample."""
    enough = MIN_ESS * min(2 * settings.share, 1)
    target, cap = max(enough, settings.size / 10), max(cap, 2 * settings.size)
    kept: list[tuple[Array, Array]] = []
    tried, total, ess = 0, -np.inf, 0.0
    with progress_bar(settings.progress, cap, "weighing") as bar:
        while tried < cap and (tried < settings.size or ess < target):
            candidates = source.candidates(_BATCH, settings.rng)
            logs = source.log_likelihoods(candidates, data, settings.threads)
            total = np.logaddexp(total, special.logsumexp(logs))
            matters = logs > total - 40
            kept.append((candidates[matters], logs[matters]))
            tried += _BATCH
            ess = kish_size(np.concatenate([logs for _, logs in kept]))
            bar.update(_BATCH)
    if not ess:
        raise ValueError(f"none of {tried:,} draws from the prior can produce these data; {mend}")
    shortfall = f"{tried:,} draws from the prior have an effective sample size of only {ess:.1f}"
    if ess < LEAST_ESS:
        raise ValueError(f"{shortfall}, too few to stand for the posterior; {mend}")
    if ess < enough:
        warn(f"{shortfall}, so intervals are rough; {mend}", ConvergenceWarning)
    candidates, logs = map(np.concatenate, zip(*kept, strict=True))
    # The shuffle lets any part of the draws stand for the whole.
    chosen = resampled(logs, settings.rng.permutation(settings.size), settings.rng)
    evidence = total - np.log(tried), np.sqrt(max(1 / ess - 1 / tried, 0.0))
    return Fit(
        source.draws(candidates[chosen]),
        Diagnostics(1.0, ess, ess >= enough, method="importance sampling"),
        evidence,
    )


def kish_size(logs: Array) -> float:
    """How many unweighted draws are worth as much as draws with these log weights."""
    return float(1 / np.square(special.softmax(logs)).sum()) if (logs > -np.inf).any() else 0.0


def resampled(logs: Array, order: Array, rng: np.random.Generator) -> Array:
    """Systematic resampling, which adds the least noise, with its strata in this ``order``."""
    levels = (order + rng.random()) / len(order)
    return np.searchsorted(np.cumsum(special.softmax(logs))[:-1], levels)


def tilted(untilted: Callable[[Settings], Fit], tilt: Tilt, settings: Settings) -> Fit:
    """Resample a fit by the ``tilt``, from as many more draws as its weights call for."""
    run, cap = settings, max(MOST_TILTED, 4 * settings.size)
    while True:
        fit = untilted(run)
        if fit.draws is None:
            return fit
        logs = tilt(fit.draws)
        kish = kish_size(logs)
        ess = kish * min(fit.diagnostics.ess / run.size, 1.0)
        growth = max(settings.size / 3 / max(kish, 1.0), MIN_ESS * settings.share / max(ess, 1.0))
        if growth <= 1 or 2 * run.size > cap:
            break
        run = run._replace(draws=math.ceil(min(1.5 * growth * run.size, cap) / run.chains))
    cause = (
        f"the opinion in the prior is so narrow, or so far from what the data say, that "
        f"{run.size:,} draws are worth only {ess:.1f} under it; widen the opinion"
    )
    if ess < LEAST_ESS * settings.share:
        raise ValueError(cause)
    if not (enough := ess >= MIN_ESS * settings.share):
        warn(cause, ConvergenceWarning)
    chosen, diagnostics = resampled(logs, np.arange(settings.size), settings.rng), fit.diagnostics
    x, y = (draws and draws.take(chosen) for draws in fit.margins)
    diagnostics = replace(diagnostics, ess=ess, converged=diagnostics.converged and enough)
    choices = {**diagnostics.choices, "resampled_from": run.size}
    return Fit(fit.draws.take(chosen), replace(diagnostics, choices=choices), None, (x, y))


class ResamplingChain:
    """Each step chooses by likelihood among the current state and ``tries`` fresh candidates."""

    def __init__(self, source: Source, tries: int, rng: np.random.Generator) -> None:
        self._source, self._tries, self._rng = source, tries, rng
        self._state, self._log_likelihood = source.candidates(1, rng), 0.0
        self.copula = source.draws(self._state)

    def step(self, data: Observations, tune: bool) -> None:
        pool = np.concatenate([self._state, self._source.candidates(self._tries, self._rng)])
        logs = self._source.log_likelihoods(pool, data, 1)
        chosen = np.argmax(logs + self._rng.gumbel(size=len(logs)))
        self._log_likelihood = logs[chosen]
        if chosen:
            self._state = pool[chosen : chosen + 1]
            self.copula = self._source.draws(self._state)

    def record(self) -> dict[str, Array]:
        centre = np.full((1, 1), 0.5)
        monitor = np.append(self.copula.cdf(centre, centre), self._log_likelihood)
        return {"state": self._state[0], "monitor": monitor}

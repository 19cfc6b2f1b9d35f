"""The default draws of a field: those of its variational fit, corrected to its posterior.

Importance weights correct them if they are even enough. If not, the heaviest draws start many
short exact chains, which double in length until they pass their checks.
"""

import math

import numpy as np
from scipy import special

from .._core import field as kernels
from .._types import Array
from ..data.numbers import seeds
from ..warnings import ConvergenceWarning, warn
from .field import Models, log_shares
from .importance import kish_size, resampled
from .mcmc import (
    LEAST_SHARE,
    MAX_RHAT,
    MIN_ESS,
    Diagnostics,
    Settings,
    Trace,
    progress_bar,
    short_chain_checks,
)

#: Weights must be worth so many times `MIN_ESS`, as they may hide a heavy tail, and at least this
#: share of the draws that were weighed.
WEIGHED_ESS, LEAST_EFFICIENCY = 1.5, 0.07
#: Below this share the models' evidences are estimated again, each from so many draws.
GOOD_EFFICIENCY, EVIDENCE_DRAWS = 0.15, 64

#: The chains in a full run, each of which must give its share of `MIN_ESS`. They are fewer, and so
#: longer, if the data determine more than √(2n) coefficients. So rough a copula moves with unknown
#: margins along a curved ridge, and the fit is too narrow until chains have crossed that.
CHAINS, ROUGH_CHAINS = 250, 125
#: If their step is below the first number, they follow that ridge by trajectories of so many.
SHORT_STEP, RIDGE_STEPS = 0.7, 4
#: They start from the best of so many times as many draws.
OVERSAMPLING = 4
#: Each drops steps that add up to the first angle. It keeps the second, or more if steps are short.
DROPPED_ANGLE, KEPT_ANGLE = 3.5, 14
#: They may leave at most this bias in a mean, in standard deviations, beyond two standard errors.
MOST_BIAS = 0.1
#: The chains of a full run fill at most so many cells of tables in all.
MOST_CELLS = 8e8


def corrected(
    models: Models, data: kernels.Data, summaries: Array, settings: Settings, *, misfit: bool
) -> tuple[Trace, Diagnostics]:
    """Draws of the posterior, as `Corrector.run` gives them.

    With ``misfit``, the caller has warned that no model fits, and longer chains would be wasted.
    """
    goal = WEIGHED_ESS * MIN_ESS * settings.share
    first = WEIGHED_ESS * MIN_ESS * LEAST_SHARE
    pool = _Pool(models, np.zeros(len(models)), data, summaries, settings).grown(first)
    if pool.ess >= GOOD_EFFICIENCY * pool.size:
        pool = pool.grown(goal)
    if len(models) > 1 and pool.ess < GOOD_EFFICIENCY * pool.size:
        pool = _Pool(models, _corrections(models, data, settings), data, summaries, settings)
    pool = pool.grown(goal)
    while pool.ess >= LEAST_EFFICIENCY * pool.size:
        if pool.ess >= goal and 2 * pool.size >= settings.size:
            order = settings.rng.permutation(settings.size)
            chosen = resampled(pool.draws["log_weight"], order, settings.rng)
            choices = {"correction": "weights"}
            diagnostics = Diagnostics(
                1.0, pool.ess, True, settings.chains, "variational", 0, choices
            )
            return {name: rows[chosen] for name, rows in pool.draws.items()}, diagnostics
        pool = pool.grown(max(settings.size / 2, min(1.1 * goal / pool.ess, 2) * pool.size))
    return _short_chains(pool, data, settings, misfit)


class _Pool:
    """Weighted ``draws`` of the fits. There were ``size``, with those that have no density."""

    def __init__(
        self,
        models: Models,
        corrections: Array,
        data: kernels.Data,
        summaries: Array,
        settings: Settings,
    ) -> None:
        self.fit = models[log_shares(models).argmax()][0]
        # A node costs the cube of the number of coefficients, and many of those fix the scales.
        nodes = int(np.clip(20_000 // len(self.fit.variances), 48, 256))
        seed = int(seeds(settings.rng, 1)[0])
        self.corrector = kernels.Corrector(
            models, corrections, summaries.ravel(), nodes, seed, settings.threads
        )
        self._data, self._settings = data, settings
        self.size, self.ess = 0, 0.0
        self.draws: Trace = {}

    def grown(self, size: float) -> "_Pool":
        """This pool, with at least so many draws."""
        own = seeds(self._settings.rng, max(math.ceil(size) - self.size, 0))
        with progress_bar(self._settings.progress, len(own), "weighing") as bar:
            new = self.corrector.weigh(self._data, own, bar.update)
        self.size += len(own)
        if len(new["seed"]) or not self.draws:
            parts = [self.draws, new] if self.ess else [new]
            self.draws = {name: np.concatenate([part[name] for part in parts]) for name in new}
            self.ess = _weighted_ess(self.draws["log_weight"], self.draws["summaries"])
        return self


def _weighted_ess(logs: Array, summaries: Array) -> float:
    """Kish's effective sample size, or that of a summary's mean if it is less."""
    if not len(logs):
        return 0.0
    weights = special.softmax(logs)
    squares = np.square(summaries - weights @ summaries) + 1e-30
    return float(np.min(weights @ squares / (weights**2 @ squares), initial=kish_size(logs)))


def _corrections(models: Models, data: kernels.Data, settings: Settings) -> Array:
    """What each model's log evidence lacks, by importance sampling from all of them alike."""
    corrections = -log_shares(models)
    count = EVIDENCE_DRAWS * settings.share**0.5
    draws = _Pool(models, corrections, data, np.empty(0), settings).grown(count * len(models)).draws
    for model in range(len(models)):
        logs = np.append(draws["log_weight"][draws["model"] == model], -1e6)
        # The largest weights are cut, or one lucky draw would decide.
        corrections[model] += special.logsumexp(np.minimum(logs, np.sort(logs)[-3:][0]))
    return corrections - special.logsumexp(corrections + log_shares(models))


def _short_chains(
    pool: _Pool, data: kernels.Data, settings: Settings, misfit: bool
) -> tuple[Trace, Diagnostics]:
    """Exact chains from the heaviest draws, until they pass their checks or meet their cap."""
    fit = pool.fit
    rough = len(fit.point) > len(fit.variances) and (1 - fit.variances).sum() ** 2 > 2 * data.size
    full = ROUGH_CHAINS if rough else CHAINS
    count = math.ceil(full * max(settings.share, settings.size / (10 * MIN_ESS)))
    draws = pool.grown(OVERSAMPLING * max(count, CHAINS * settings.share)).draws
    # Gumbel's noise makes the largest keys a weighted sample without replacement.
    keys = draws["log_weight"] + settings.rng.gumbel(size=len(draws["seed"]))
    step = pool.corrector.start(data, draws["seed"][np.sort(np.argsort(-keys)[:count])])
    steps = RIDGE_STEPS if rough and step < SHORT_STEP and not misfit else 1
    most = MOST_CELLS / fit.table.size / full / (2 * steps + 1) * 3
    step = max(step * steps**0.5, 1.0 if misfit else 0.25)
    # Doubling needs even numbers, and the checks a multiple of four.
    dropped = 2 * math.ceil(DROPPED_ANGLE / step / 2)
    kept = 4 * math.ceil(max(settings.size / count, KEPT_ANGLE / step**1.5) / 4)
    trace: Trace = {}
    fresh, thin = dropped + kept, 1
    while True:
        with progress_bar(settings.progress, count * fresh * thin) as bar:
            more, alive = pool.corrector.run(data, fresh, thin, steps, bar.update)
        for name, rows in more.items():
            rows = rows.reshape(sum(alive), fresh, *rows.shape[1:])
            trace[name] = np.hstack([trace[name][alive, 1::2], rows]) if thin > 1 else rows
        rhat, ess, bias = short_chain_checks(np.moveaxis(trace["summaries"][:, dropped:], 2, 0))
        settled = (rhat - 1) * settings.share < MAX_RHAT - 1 and bias <= MOST_BIAS
        passed = settled and ess * full >= MIN_ESS * count
        fresh, thin = (dropped + kept) // 2, 2 * thin
        if passed or misfit or (dropped + kept) * thin > most:
            break
    if not (passed or misfit):
        warn(
            f"the chains stopped at their cap without converging (R-hat {rhat:.3f}, effective "
            f"sample size {ess:.0f}), so intervals may be too narrow; method='mcmc' runs longer",
            ConvergenceWarning,
        )
    chain, draw = np.divmod(np.arange(settings.size) * sum(alive) * kept // settings.size, kept)
    divergences, choices = pool.corrector.divergences, {"correction": "chains"}
    diagnostics = Diagnostics(
        rhat, ess, passed, settings.chains, "variational", divergences, choices
    )
    return {name: rows[chain, dropped + draw] for name, rows in trace.items()}, diagnostics

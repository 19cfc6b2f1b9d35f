"""From a copula and two variables to joint draws, by the quickest way that the copula offers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._types import Array
from ...draws.copula import CopulaDraws
from ...draws.intervals import Intervals
from ...draws.stacked import StackedDraws
from ...margins.ranks import Ranks
from ...priors.base import CopulaPrior, RankFit
from ..mcmc import Diagnostics, Sampler, Settings, Trace, run_chains
from .cut import Apart, ApartSampler, only_approximates
from .evidence import log_evidence
from .likelihood import Likelihood, of_fixed
from .margin_samplers import Data, Variable
from .sampler import MOST_EXACT_ROWS, PairSampler, PoorMixing, part_of

#: A prior that is a mixture of others leaves out those this many nats behind the best: first by
#: their evidence under one draw of the margins, and then by that under moving margins.
_ROUGHLY_BEHIND, _BEHIND = 7.0, 5.0

#: The number of classes in which the copula meets margins that learn apart from it: none.
APART = 0


class PairFit(NamedTuple):
    """The draws, and how they came about.

    Attributes:
        draws: Of the copula and of each margin that is not known.
        by_prior: Whether the prior's `_infer_ranks` made them.
        classes: Into how many classes the values of a margin were put, if they were; `APART` if
            the margins learned from their own values alone.
        parts: For a mixture of priors, those that matter, each with its log probability.
        evidence: The log Bayes factor and its error, if they were needed on the way.
    """

    draws: RankFit
    by_prior: bool = False
    classes: int | None = None
    parts: list[tuple[CopulaPrior, float]] | None = None
    evidence: tuple[float, float] | None = None


def prepared(
    copula: CopulaPrior | CopulaDraws, data: Data, rng: np.random.Generator
) -> CopulaPrior | Likelihood:
    """A prior as it is, and a fixed copula in the form that suits these data."""
    return copula if isinstance(copula, CopulaPrior) else of_fixed(copula, lambda: data.trial(rng))


def infer(
    copula: CopulaPrior | CopulaDraws, x: Variable, y: Variable, settings: Settings
) -> PairFit:
    """The posterior of the copula and of each margin that is not known."""
    if isinstance(copula, CopulaPrior) and not copula._data.total:
        ranked = isinstance(x, Intervals | Ranks) and isinstance(y, Intervals | Ranks)
        if ranked and (fit := copula._infer_ranks(x, y, settings)):  # type: ignore[arg-type]
            return PairFit(fit, by_prior=True)
    data, parts, found = Data.of(x, y), None, None
    copulas, logs = [prepared(copula, data, settings.rng)], np.zeros(1)
    if isinstance(copula, CopulaPrior):
        start = copula._data.joined(data.trial(settings.rng))
        copula._check_reach(copula._condense(start))
        if listed := copula._alternatives(start, settings):
            logs = np.array([chance + rough for _, chance, rough in listed])
            kept = np.flatnonzero(logs > logs.max() - _ROUGHLY_BEHIND)
            parts = [(listed[i][0]._with(_data=copula._data), listed[i][1]) for i in kept]
            copulas, logs = [prior for prior, _ in parts], logs[kept]
            if len(parts) > 1 and len(data.weights) <= MOST_EXACT_ROWS:
                logs, found = _weighed(parts, data, settings)
    if only_approximates(copulas[logs.argmax()], data, settings.rng):
        draws = _apart(copulas, logs, Apart(x, y, data.rho, settings), settings)
        return PairFit(draws, False, APART, parts, found)
    while True:
        try:
            draws = _together(copulas, logs, data, settings)
            return PairFit(draws, False, data.classes, parts, found)
        except PoorMixing as stuck:
            data = Data.of(x, y, stuck.classes)


def evidence(
    copula: CopulaPrior | CopulaDraws, x: Variable, y: Variable, fit: PairFit, settings: Settings
) -> tuple[float, float]:
    """The log Bayes factor against independence under the same margins, and its error."""
    if fit.by_prior and isinstance(copula, CopulaPrior):
        return copula._rank_evidence(x, y, fit.draws, settings.rng)  # type: ignore[arg-type]
    if fit.evidence:
        return fit.evidence
    data = Data.of(x, y)
    if fit.parts:
        return _weighed(fit.parts, data, settings)[1]
    return log_evidence(prepared(copula, data, settings.rng), data, settings)


def _weighed(
    parts: list[tuple[CopulaPrior, float]], data: Data, settings: Settings
) -> tuple[Array, tuple[float, float]]:
    """The log probability of each part jointly with the data, and the mixture's evidence."""
    sweeps = max(400 // len(parts), 60)
    logs, errors = np.transpose([log_evidence(p, data, settings, sweeps) for p, _ in parts])
    logs += [chance for _, chance in parts]
    error = np.linalg.norm(special.softmax(logs) * errors)
    return logs, (float(special.logsumexp(logs)), float(error))


def _together(copulas: list[Any], logs: Array, data: Data, settings: Settings) -> RankFit:
    draws, trace, diagnostics = _mixed(
        copulas, logs, lambda c, s: PairSampler(c, data, s), settings
    )
    x, y = (
        side.draws(part_of(trace, n), settings.rng)
        for n, side in zip("xy", data.sides, strict=True)
    )
    return RankFit(draws, x, y, diagnostics)


def _apart(copulas: list[Any], logs: Array, stock: Apart, settings: Settings) -> RankFit:
    if isinstance(copulas[0], Likelihood):
        x, y = stock.margins(np.arange(settings.size))
        return RankFit(copulas[0].copula, x, y, Diagnostics.independent(settings.size))
    draws, trace, diagnostics = _mixed(
        copulas, logs, lambda c, s: ApartSampler(c, stock, s), settings
    )
    x, y = stock.margins(trace["margins"])
    return RankFit(draws, x, y, diagnostics)


def _mixed(
    copulas: list[CopulaPrior | Likelihood],
    logs: Array,
    sampler: Callable[[Any, Settings], Sampler],
    settings: Settings,
) -> tuple[CopulaDraws, Trace, Diagnostics]:
    """Run each copula by itself, and mix their draws in proportion to ``exp(logs)``.

    The trace has what the samplers recorded of the margins.
    """
    shares = special.softmax(np.where(logs > logs.max() - _BEHIND, logs, -np.inf))
    used, which = np.unique(
        settings.rng.choice(len(logs), settings.size, p=shares), return_inverse=True
    )
    batches, reports, index, trace = [], [], np.empty(settings.size, np.intp), Trace()
    for part, copula in enumerate(copulas[i] for i in used):
        chosen = (which == part).reshape(settings.chains, -1)
        own = settings._replace(draws=int(chosen.sum(axis=1).max()))
        run, report = run_chains(sampler(copula, own), own)
        # Each chain takes its draws from the same chain of the part, in their order.
        rows = (chosen.cumsum(axis=1) - 1 + own.draws * np.arange(own.chains)[:, None])[chosen]
        index[which == part] = rows
        for key in (key for key in run if not key.startswith("copula.")):
            values = run[key][rows]
            trace.setdefault(key, np.empty_like(values, shape=(settings.size, *values.shape[1:])))
            trace[key][which == part] = values
        if isinstance(copula, CopulaPrior):
            batches.append(copula._assemble(part_of(run, "copula")))
        else:
            batches.append(copula.copula)
        reports.append(report)
    diagnostics = Diagnostics(
        max(report.rhat for report in reports),
        min(report.ess for report in reports),
        all(report.converged for report in reports),
        settings.chains,
    )
    return batches[0] if len(used) == 1 else StackedDraws(batches, which, index), trace, diagnostics

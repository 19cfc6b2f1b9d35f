"""Metropolis-within-Gibbs on a copula and its margins, or their cut posterior."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np
from scipy import special

from ..._types import Array
from ...draws.copula import CopulaDraws
from ...draws.intervals import Observations
from ...draws.stacked import StackedDraws
from ...margins.protocol import Variable
from ..mcmc import Diagnostics, Sampler, Settings, Trace, run_chains
from ..protocol import CopulaModel, Fit
from .cut import CutSampler, MarginStock, only_approximates
from .evidence import log_evidence
from .rows import Rows
from .sampler import MOST_EXACT_ROWS, Dependence, PairSampler, PoorMixing, part_of

#: A prior that is a mixture of others leaves out those this many nats behind the best: first by
#: their evidence under one draw of the margins, and then by that under moving margins.
_ROUGHLY_BEHIND, _BEHIND = 7.0, 5.0


def infer(
    model: CopulaModel, earlier: Observations, x: Variable, y: Variable, settings: Settings
) -> Fit:
    """The posterior of the copula and of each margin that is not known."""
    data = Rows.of(x, y)
    if not model.fixed:
        model.warn_of_conflict(model.condense(earlier.joined(data.trial(settings.rng))))
    copulas, logs, diagnostics = _parts(
        model, earlier, data, settings, len(data.weights) <= MOST_EXACT_ROWS
    )
    # Only the copula can tell a margin which of its values the gaps have hidden.
    gaps = any(v.moves and v.observed.column.missing.any() for v in (x, y))
    if (
        settings.method == "auto"
        and not gaps
        and only_approximates(copulas[logs.argmax()], data, settings.rng)
    ):
        return _cut(copulas, logs, MarginStock(x, y, data.rho, settings), settings)._replace(
            evidence=diagnostics
        )
    while True:
        try:
            return _together(copulas, logs, data, settings)._replace(evidence=diagnostics)
        except PoorMixing as poor:
            data = Rows.of(x, y, poor.bins)


def evidence(
    model: CopulaModel, earlier: Observations, x: Variable, y: Variable, settings: Settings
) -> tuple[float, float]:
    """The log Bayes factor against independence under the same margins, and its error."""
    data = Rows.of(x, y)
    copulas, _, diagnostics = _parts(model, earlier, data, settings, True)
    return diagnostics or log_evidence(copulas[0], data, settings)


def _parts(
    model: CopulaModel, earlier: Observations, data: Rows, settings: Settings, weigh: bool
) -> tuple[list[Dependence], Array, tuple[float, float] | None]:
    """The parts of a mixture of priors that matter, and the log probability of each.

    With ``weigh`` these are found under moving margins, which also gives the mixture's evidence.
    """
    listed = model.alternatives(earlier.joined(data.trial(settings.rng)), settings)
    if not listed:
        return [Dependence.of(model, earlier, data, settings.rng)], np.zeros(1), None
    priors, rough = np.array([part[1:] for part in listed]).T
    kept = np.flatnonzero(priors + rough > (priors + rough).max() - _ROUGHLY_BEHIND)
    copulas = [Dependence(listed[i][0], earlier) for i in kept]
    if not weigh:
        return copulas, (priors + rough)[kept], None
    sweeps = max(400 // len(copulas), 60)
    logs, errors = np.transpose([log_evidence(c, data, settings, sweeps) for c in copulas])
    logs += priors[kept]
    error = np.linalg.norm(special.softmax(logs) * errors)
    return copulas, logs, (float(special.logsumexp(logs)), float(error))


def _together(copulas: list[Dependence], logs: Array, data: Rows, settings: Settings) -> Fit:
    draws, trace, diagnostics = _mixed(
        copulas, logs, lambda c, s: PairSampler(c, data, s), settings
    )
    x, y = (
        sampler.draws(part_of(trace, n), settings.rng)
        for n, sampler in zip("xy", data.samplers, strict=True)
    )
    choices = {"margin_bins": data.bins} if data.bins else {}
    return Fit(draws, replace(diagnostics, choices=choices), None, (x, y))


def _cut(copulas: list[Dependence], logs: Array, stock: MarginStock, settings: Settings) -> Fit:
    if draws := copulas[0].model.fixed:
        index, diagnostics = np.arange(settings.size), Diagnostics.independent(settings.size)
    else:
        draws, trace, diagnostics = _mixed(
            copulas, logs, lambda c, s: CutSampler(c, stock, s), settings
        )
        index = trace["margins"]
    x, y = stock.margins(index)
    return Fit(draws, replace(diagnostics, method="cut"), None, (x, y))


def _mixed(
    copulas: list[Dependence],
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
        batches.append(copula.model.assemble(part_of(run, "copula")))
        reports.append(report)
    diagnostics = Diagnostics(
        max(report.rhat for report in reports),
        min(report.ess for report in reports),
        all(report.converged for report in reports),
        settings.chains,
    )
    return batches[0] if len(used) == 1 else StackedDraws(batches, which, index), trace, diagnostics

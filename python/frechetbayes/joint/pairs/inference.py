"""From a copula and two variables to joint draws, by the quickest way that the copula offers."""

from typing import NamedTuple

import numpy as np
from scipy import special

from ...draws.copula import CopulaDraws
from ...draws.margin import MarginDraws
from ...draws.spans import Spans
from ...draws.stacked import StackedDraws
from ...margins.ranks import Ranks
from ...priors.base import CopulaPrior, RankFit
from ...sampling import Diagnostics, Settings, Trace, run_chains
from .evidence import log_evidence
from .sampler import Model, PairSampler, part_of
from .sides import Variable

#: A prior that is a mixture of others leaves out those this many nats behind the best.
_NEGLECTED = 7.0


class PairFit(NamedTuple):
    """The draws; whether the prior's `_infer_ranks` made them; and the evidence, if it came too."""

    draws: RankFit
    by_prior: bool = False
    evidence: tuple[float, float] | None = None


def infer(
    copula: CopulaPrior | CopulaDraws, x: Variable, y: Variable, settings: Settings
) -> PairFit:
    """The posterior of the copula and of each margin that is not known."""
    if isinstance(copula, CopulaPrior) and not copula._data.total:
        ranked = isinstance(x, Spans | Ranks) and isinstance(y, Spans | Ranks)
        if ranked and (fit := copula._infer_ranks(x, y, settings)):  # type: ignore[arg-type]
            return PairFit(fit, by_prior=True)
    model = Model.of(copula, x, y, settings.rng)
    if isinstance(copula, CopulaPrior):
        start = copula._data.joined(model.trial(settings.rng))
        copula._check_reach(copula._condense(start))
        if parts := getattr(copula, "_alternatives", lambda *_: None)(start, settings):
            return _averaged(copula, parts, model, settings)
    trace, diagnostics = run_chains(PairSampler(model, settings), settings)
    if isinstance(copula, CopulaPrior):
        copula = copula._assemble(part_of(trace, "copula"))
    return PairFit(RankFit(copula, *_margins(model, trace, settings), diagnostics))


def evidence(
    copula: CopulaPrior | CopulaDraws, x: Variable, y: Variable, fit: PairFit, settings: Settings
) -> tuple[float, float]:
    """The log Bayes factor against independence under the same margins, and its error."""
    if fit.by_prior and isinstance(copula, CopulaPrior):
        return copula._rank_evidence(x, y, fit.draws, settings.rng)  # type: ignore[arg-type]
    return fit.evidence or log_evidence(Model.of(copula, x, y, settings.rng), settings)


def _margins(
    model: Model, trace: Trace, settings: Settings
) -> tuple[MarginDraws | None, MarginDraws | None]:
    x, y = model.sides
    return x.draws(part_of(trace, "x"), settings.rng), y.draws(part_of(trace, "y"), settings.rng)


def _averaged(
    mixture: CopulaPrior,
    parts: list[tuple[CopulaPrior, float, float]],
    model: Model,
    settings: Settings,
) -> PairFit:
    """Fit each of a mixture's priors apart, and weigh it by its evidence under moving margins.

    ``parts`` has each prior, its log probability, and its log evidence under one draw of them.
    """
    best = max(chance + rough for _, chance, rough in parts)
    kept = [(p, chance) for p, chance, rough in parts if chance + rough > best - _NEGLECTED]
    priors = [prior._with(_data=mixture._data) for prior, _ in kept]
    models = [model._replace(copula=prior) for prior in priors]
    logs, errors = np.transpose([log_evidence(m, settings, 100) for m in models])
    logs += [chance for _, chance in kept]
    shares = special.softmax(logs)
    used, which = np.unique(
        settings.rng.choice(len(kept), settings.size, p=shares), return_inverse=True
    )
    runs = [run_chains(PairSampler(models[i], settings), settings) for i in used]
    rows = np.arange(settings.size)
    copulas = [
        priors[i]._assemble(part_of(run[0], "copula")) for i, run in zip(used, runs, strict=True)
    ]
    trace = {
        key: np.stack([trace[key] for trace, _ in runs])[which, rows]
        for key in runs[0][0]
        if not key.startswith("copula.")
    }
    diagnostics = Diagnostics(
        max(found.rhat for _, found in runs),
        min(found.ess for _, found in runs),
        all(found.converged for _, found in runs),
        settings.chains,
    )
    draws = RankFit(
        StackedDraws(copulas, which, rows), *_margins(model, trace, settings), diagnostics
    )
    return PairFit(
        draws, evidence=(special.logsumexp(logs), float(np.linalg.norm(shares * errors)))
    )

"""From a model and a sample to draws. This is the one place that chooses the method."""

import dataclasses
import math
from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..data.numbers import integer, seeds
from ..inference.mcmc import Diagnostics, Settings, progress_bar, run_chains
from ..warnings import ConvergenceWarning, warn
from . import approximation, finite
from .approximation import SMALL_TABLE, Approximation
from .constraints import Constraints
from .draws import MAX_NUMBERS, Dense, Packed, Plan, Remainder
from .model import Model
from .sample import Sample
from .sampler import Exact, TableSampler
from .survey import Sandwich, Survey

#: The errors of a mean, in sds, and of an sd, relative, beyond which the fit fails its check.
MOST_MEAN_ERROR, MOST_SD_ERROR = 0.5, 0.3

#: The most coordinates that the draws of exact chains may have in all.
_MOST_COORDINATES = 2**28

#: Flat tables in the order of `Model.cells`, and their hyperparameters, for a part of the draws.
_Source = Callable[[slice], tuple[Array, Array]]


class Fit(NamedTuple):
    """Draws of the flat table and of the named hyperparameters, with their diagnostics."""

    draws: Dense | Packed
    hyper: dict[str, Array]
    diagnostics: Diagnostics


def prior(model: Model, size: int, rng: np.random.Generator, threads: int) -> Fit:
    """Independent draws of the prior."""
    plan, effects = _plan(model, size), model.effects()[0]
    exact = Exact(approximation.prior(effects, model.random, model.center), 0 * model.center)
    source = _independent(exact, plan, rng, threads)
    return _collected(model, plan, source, effects.hypers, Diagnostics.independent(size), False)


def posterior(model: Model, sample: Sample, survey: Survey, settings: Settings) -> Fit:
    """Draws of the posterior; or, without replacement, of the population that holds the sample."""
    plan, rng, rest = _plan(model, settings.size), settings.rng, None
    if sample.replace is False:
        if sample.design.weights is not None and np.ptp(sample.design.weights):
            raise ValueError("replace=False is for samples without weights; leave it out")
        rest = finite.unseen(model.layout, sample.counts, model.possible)
    if survey.sampling and settings.method == "mcmc":
        raise ValueError(
            "method='mcmc' needs a likelihood, which weighted, clustered or serial rows do not "
            "have; leave it out, or pass serial=False if the rows are independent"
        )
    effects, scored = model.effects(survey.counts, superpopulation=rest is not None)
    source: _Source
    if model.determined or (rest and not rest[0].scale):

        def constant(part: slice) -> tuple[Array, Array]:
            count = part.stop - part.start
            return np.tile(model.center, (count, 1)), rng.standard_normal(
                (count, len(effects.hypers))
            )

        source, diagnostics = constant, Diagnostics.independent(plan.size)
    else:
        counts = survey.counts[model.cells]
        fit = approximation.fit(effects, model.random, model.center, counts)
        source, diagnostics = _method(fit, model, survey, plan, settings)
    choices: dict[str, object] = {"patterns": tuple(scored)} if scored else {}
    choices |= {"effective_size": float(survey.counts.sum())} if survey.sampling else {}
    diagnostics = dataclasses.replace(diagnostics, choices={**diagnostics.choices, **choices})
    return _collected(
        model, plan, source, effects.hypers, diagnostics, settings.progress, rest and (*rest, rng)
    )


def _plan(model: Model, size: int) -> Plan:
    integer(
        size, "the number of draws of a table of this size", 1, MAX_NUMBERS // len(model.possible)
    )
    return Plan(size, len(model.possible))


def _method(
    fit: Approximation, model: Model, survey: Survey, plan: Plan, settings: Settings
) -> tuple[_Source, Diagnostics]:
    """The variational fit if it passes its check and the table is not small; else exact chains."""
    counts, rng, threads = survey.counts[model.cells], settings.rng, settings.threads
    quick = fit.normal() if survey.sampling else fit.with_fixed_scales().with_ceiling(counts)
    exact = Exact(quick, counts)
    choices: dict[str, float] = {}
    dimension = exact.transport.dimension

    def at(coordinates: Array) -> tuple[Array, Array]:
        return exact.tables(coordinates, plan.tolerance, threads), fit.hyper.at(coordinates)

    if survey.sampling:
        sandwich = Sandwich(survey, model, fit, plan.size, rng)
        diagnostics = _variational(plan, fit.converged, choices)
        return lambda part: at(sandwich.coordinates(part, dimension)), diagnostics
    most = _MOST_COORDINATES // dimension
    if settings.method == "auto" and len(model.cells) > SMALL_TABLE:
        # The check is noisy and chains are costly, so a failure has to be confirmed.
        for _ in range(2):
            errors = exact.errors(rng)
            if passed := errors.mean <= MOST_MEAN_ERROR and errors.sd <= MOST_SD_ERROR:
                break
        choices = {"mean_error": errors.mean, "sd_error": errors.sd}
        if passed or max(plan.size, 2000) > most:
            return _independent(exact, plan, rng, threads), _variational(plan, passed, choices)
    integer(plan.size, "draws × chains of exact chains on a table of this size", 1, most)
    exact = Exact(fit, counts)
    sampler = TableSampler(exact, settings)
    trace, diagnostics = run_chains(sampler, settings)
    diagnostics = dataclasses.replace(diagnostics, divergences=sampler.divergences, choices=choices)
    return lambda part: at(trace["coordinates"][part]), diagnostics


def _variational(plan: Plan, trusted: bool, choices: dict[str, float]) -> Diagnostics:
    if not trusted:
        warn(
            "the variational fit is poor, and exact chains cannot take its place on a table of "
            "this size or design; do not rely on its intervals",
            ConvergenceWarning,
        )
    return Diagnostics(1.0, float(plan.size), trusted, method="variational", choices=choices)


def _independent(exact: Exact, plan: Plan, rng: np.random.Generator, threads: int) -> _Source:
    def source(part: slice) -> tuple[Array, Array]:
        law, count = exact.approximation.hyper, part.stop - part.start
        hyper, tables = (
            rng.standard_normal((count, len(law.mean))),
            np.empty((count, len(exact.counts))),
        )
        exact.transport.draw(hyper, seeds(rng, count), tables, plan.tolerance, threads)
        return tables, law.at(hyper)

    return source


def _collected(
    model: Model,
    plan: Plan,
    source: _Source,
    names: tuple[str, ...],
    diagnostics: Diagnostics,
    progress: bool | None,
    rest: tuple[Remainder, Array, np.random.Generator] | None = None,
) -> Fit:
    """The draws in the user's layout. ``rest`` is the population outside the sample."""
    hyper, remainder = (
        np.empty((len(names), plan.size)),
        rest[0] if rest else Remainder(model.known),
    )
    places = np.zeros(plan.cells, np.intp)
    places[model.cells] = np.arange(len(model.cells))

    def blocks() -> Iterator[Array]:
        with progress_bar(progress, plan.size, "drawing") as bar:
            for part in plan.parts():
                tables, hyper.T[part] = source(part)
                tables = tables.take(places, axis=1)
                tables *= rest[1] if rest else model.possible
                if rest and remainder.scale:
                    size = remainder.scale * (model.layout.total or 0)
                    tables = finite.realised(tables, remainder.constraints, size, rest[2])
                bar.update(len(tables))
                yield tables

    return Fit(plan.collect(blocks(), remainder), dict(zip(names, hyper, strict=True)), diagnostics)


def independence(model: Model, targets: Array | None = None) -> Array:
    """The flat tables of greatest entropy that have the margins, whatever cells are impossible."""
    margins: Constraints = model.random.margins
    targets = margins.sums(model.random.table) if targets is None else targets
    return margins.raked(np.ones((*targets.shape[:-1], len(model.cells))), targets, 1e-10)


def log_evidence(model: Model, counts: Array, rng: np.random.Generator) -> tuple[float, float]:
    """The log Bayes factor against independence given flat counts, and its standard error."""
    effects, counts = model.effects(counts)[0], counts[model.cells]
    if model.determined:
        ratios = np.divide(model.center, independence(model), out=0 * counts + 1, where=counts > 0)
        return float(special.xlogy(counts, ratios).sum()), 0.0
    fit = approximation.fit(effects, model.random, model.center, counts)
    estimate, error = Exact(fit, counts).log_evidence(rng)
    # Under independence only the random margins are left to integrate, by importance sampling.
    law, seen = fit.random.independent(counts), counts > 0
    standard = rng.standard_normal((512 if len(law.mean) else 1, len(law.mean)))
    parameters = law.at(standard)
    tables = independence(model, fit.random.margins.sums(fit.random.tilted(parameters))).reshape(
        len(standard), -1
    )
    logs = (
        np.log(tables[:, seen] / fit.table[seen]) @ counts[seen] + np.log(law.root.diagonal()).sum()
    )
    logs += (np.square(standard) - np.square(parameters)).sum(axis=1) / 2
    null = special.logsumexp(logs) - math.log(len(logs))
    return estimate - null, math.hypot(error, np.exp(logs - null).std() / math.sqrt(len(logs)))

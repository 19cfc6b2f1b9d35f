"""The one place that picks a method of inference. `Diagnostics.method` says which one ran."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np
from scipy import special

from ..draws.copula import spread
from ..draws.margin import MarginDraws
from ..margins.coupling import completed
from ..margins.protocol import Variable
from ..warnings import ModelWarning, warn
from . import design
from .gibbs import inference as gibbs
from .importance import tilted
from .laplace.inference import JointApproximation, self_sufficient
from .mcmc import Diagnostics, Settings
from .model import Model, Sample
from .protocol import Fit

#: In standard errors of the sample's own cdf; see `_displacement`.
MOST_DISPLACEMENT = 1.5


class Method(NamedTuple):
    """A way to the posterior draws, and to the evidence given those."""

    fit: Callable[[], Fit]
    evidence: Callable[[Fit], tuple[float, float]]


def choose(model: Model, sample: Sample, settings: Settings) -> tuple[Method, tuple[Variable, ...]]:
    """The first of these that applies, and the variables as it sees them.

    1. The rows are no random sample: the Gaussian approximation, stretched to the design.
    2. No pair ties a margin to the copula: each part learns by itself.
    3. The margins are known or unknown, and the prior has a rank likelihood of its own. If that
       displaces a margin that its own column settles, the next method takes over.
    4. The prior has a Gaussian approximation, and the margins have coordinates: Laplace's method.
    5. Metropolis-within-Gibbs on the copula and the margins.
    """
    copula, placed, rng = model.copula, sample.placed, settings.rng
    if counts_design(model, sample) and (sampling := sample.sampling()):
        x, y = sample.weighted(model, sampling)
        return _approximate(model, x, y, sampling, settings), (x, y)
    x, y = variables = sample.variables(model)
    if factorises(model, x):
        return Method(
            lambda: _in_parts(model, sample, variables, settings),
            lambda fit: copula.evidence(placed, fit, rng),
        ), variables
    if not placed.total:
        u, v = x.places, y.places
        enough = all(x.pairs >= margin.least_pairs for margin in model.margins)
        fast = settings.method == "auto" and enough and _approximable(model)
        laplace = _approximate(model, x, y, None, settings) if fast else None
        if u is not None and v is not None and (ranks := copula.rank_likelihood()):
            return Method(
                lambda: _unless_displaced(ranks.infer_ranks(u, v, settings), x, y, laplace),
                lambda fit: (
                    laplace.evidence(fit)
                    if laplace and fit.diagnostics.method == "laplace"
                    else ranks.rank_evidence(u, v, fit, rng)
                ),
            ), variables
        if laplace:
            return laplace, variables
    return Method(
        lambda: gibbs.infer(copula, placed, x, y, settings),
        lambda _: gibbs.evidence(copula, placed, x, y, settings),
    ), variables


def infer(model: Model, sample: Sample, settings: Settings) -> Fit:
    """The posterior draws of a model given a sample."""
    _check_design(model, sample)
    if tilt := model.copula.tilt:
        return tilted(partial(_untilted, model, sample), tilt, settings)
    return _untilted(model, sample, settings)


def _untilted(model: Model, sample: Sample, settings: Settings) -> Fit:
    method, variables = choose(model, sample, settings)
    fit = method.fit()
    x, y = completed(variables, fit.margins, settings.rng)
    choices = dict(fit.diagnostics.choices)
    if sample.pattern != "independent":
        choices["rows"] = sample.pattern
    if sample.effective_size and counts_design(model, sample):
        choices["effective_size"] = sample.effective_size
    return fit._replace(margins=(x, y), diagnostics=replace(fit.diagnostics, choices=choices))


def evidence(model: Model, sample: Sample, fit: Fit, settings: Settings) -> tuple[float, float]:
    """The log Bayes factor against independence under the same margins, and its error."""
    if fit.evidence or fit.draws is None:
        return fit.evidence or (0.0, 0.0)
    if fit.diagnostics.method == "mcmc":
        settings = settings._replace(method="mcmc")
    method = choose(model, sample, settings)[0]
    if not (tilt := model.copula.tilt):
        return method.evidence(fit)
    fit = method.fit()
    assert fit.draws
    (value, error), logs = method.evidence(fit), tilt(fit.draws)
    gain = special.logsumexp(logs) - np.log(len(logs))
    gain_error = np.std(np.exp(logs - gain)) / np.sqrt(fit.diagnostics.ess)
    return value + float(gain), float(np.hypot(error, gain_error))


def factorises(model: Model, x: Variable) -> bool:
    """Whether no pair ties a margin to the copula."""
    return not x.pairs or model.copula.independent


def counts_design(model: Model, sample: Sample) -> bool:
    """Whether the model can count weights, strata, clusters and serial dependence."""
    if sample.summary.total == sample.summary.incomplete:
        return False
    return _approximable(model) and (model.known_margins or not sample.placed.total)


def _approximable(model: Model) -> bool:
    return model.copula.approximates and all(margin.has_coordinates for margin in model.margins)


def _check_design(model: Model, sample: Sample) -> None:
    if counts_design(model, sample):
        return
    if options := sample.design.options:
        raise ValueError(
            f"{options[0]} cannot be counted under {model!r}: it needs complete pairs, the prior "
            "Smooth(), and margins other than a RandomMargin of your own"
        )
    if sample.pattern == "serial":
        warn(design.SERIAL_NOT_COUNTED, ModelWarning)


def _in_parts(
    model: Model, sample: Sample, variables: tuple[Variable, Variable], settings: Settings
) -> Fit:
    fit = Fit(None, Diagnostics.independent(settings.size))
    if sample.placed.total:
        model.copula.warn_of_conflict(sample.placed)
        fit = model.copula.infer(sample.placed, settings)
    x, y = (None if v.conjugate else v.sample(settings.size, settings.rng) for v in variables)
    return fit._replace(margins=(x, y))


def _approximate(
    model: Model, x: Variable, y: Variable, sampling: design.Sampling | None, settings: Settings
) -> Method:
    return Method(
        lambda: JointApproximation(model.copula, x, y, settings).fit(sampling),
        lambda _: JointApproximation(model.copula, x, y, settings).evidence(),
    )


def _displacement(variable: Variable, draws: MarginDraws) -> float:
    """The largest gap between the draws' mean cdf and the sample's, in standard errors."""
    values, counts, *_ = variable.ranks
    levels = counts.cumsum() / counts.sum()
    at = np.unique(np.searchsorted(levels, np.linspace(0.04, 0.96, 24)))
    at = at[at < len(values) - 1]
    gaps = draws.take(spread(draws.size, 256)).cdf(values[None, at]).mean(axis=0) - levels[at]
    return float(np.sqrt(counts.sum() * gaps**2 / (levels * (1 - levels))[at]).max(initial=0))


def _unless_displaced(fit: Fit, x: Variable, y: Variable, other: Method | None) -> Fit:
    if other is None:
        return fit
    parts = zip((x, y), fit.margins, self_sufficient(x, y), strict=True)
    gap = max((_displacement(v, draws) for v, draws, own in parts if own and draws), default=0.0)
    if gap <= MOST_DISPLACEMENT:
        return fit
    fit = other.fit()
    choices = {**fit.diagnostics.choices, "displacement": round(gap, 1)}
    return fit._replace(diagnostics=replace(fit.diagnostics, choices=choices))


def notes(sample: Sample, diagnostics: Diagnostics) -> list[str]:
    """What a summary says of the design, and of a posterior that is not the exact one."""
    lines = design.notes(sample.design, sample.pattern, diagnostics.choices.get("effective_size"))
    if diagnostics.method == "cut":
        lines.append(
            "The data vary within the grid's cells, so each such margin learned from its own "
            "values alone. Smooth() would describe the dependence better."
        )
    if bins := diagnostics.choices.get("margin_bins"):
        lines.append(f"The copula saw such a margin's values in {bins} classes.")
    return lines

"""The one place that picks a method of inference. `Diagnostics.method` says which one ran."""

from ..margins.protocol import Variable
from .gibbs import inference as gibbs
from .mcmc import Diagnostics, Settings
from .model import Model, Sample
from .protocol import Fit, RankLikelihood


def infer(model: Model, sample: Sample, settings: Settings) -> Fit:
    """The posterior draws of a model given sample."""
    copula, (x, y) = model.copula, sample.variables(model)
    if factorises(model, x):
        fit = _given_places(model, sample, settings)
        size = fit.draws.size if fit.draws else settings.size
        first, second = (None if v.conjugate else v.sample(size, settings.rng) for v in (x, y))
        return fit._replace(margins=(first, second))
    if by_ranks := _rank_likelihood(model, sample, x, y):
        return by_ranks.infer_ranks(x.places, y.places, settings)  # type: ignore[arg-type]
    return gibbs.infer(copula, sample.placed, x, y, settings)


def evidence(model: Model, sample: Sample, fit: Fit, settings: Settings) -> tuple[float, float]:
    """The log Bayes factor against independence under the same margins, and its error."""
    if fit.evidence or fit.draws is None:
        return fit.evidence or (0.0, 0.0)
    copula, (x, y) = model.copula, sample.variables(model)
    if factorises(model, x):
        return copula.evidence(sample.placed, fit, settings.rng)
    if by_ranks := _rank_likelihood(model, sample, x, y):
        return by_ranks.rank_evidence(x.places, y.places, fit, settings.rng)  # type: ignore[arg-type]
    return gibbs.evidence(copula, sample.placed, x, y, settings)


def factorises(model: Model, x: Variable) -> bool:
    """Whether no pair ties a margin to the copula, so that each part learns by itself."""
    return not x.pairs or model.copula.independent


def _given_places(model: Model, sample: Sample, settings: Settings) -> Fit:
    if not sample.placed.total:
        return Fit(None, Diagnostics.independent(settings.size))
    model.copula.warn_of_conflict(sample.placed)
    return model.copula.infer(sample.placed, settings)


def _rank_likelihood(
    model: Model, sample: Sample, x: Variable, y: Variable
) -> RankLikelihood | None:
    ranked = x.places is not None and y.places is not None and not sample.placed.total
    return model.copula.rank_likelihood() if ranked else None


def notes(diagnostics: Diagnostics) -> list[str]:
    """What a summary says of a posterior that is not the exact one."""
    found = []
    if diagnostics.method == "cut":
        found.append(
            "The data vary within the grid's cells, so each such margin learned from its own "
            "values alone. Smooth() would describe the dependence better."
        )
    if bins := diagnostics.choices.get("margin_bins"):
        found.append(f"The copula saw such a margin's values in {bins} classes.")
    return found

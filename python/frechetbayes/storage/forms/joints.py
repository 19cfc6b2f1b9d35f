"""Forms of joint laws, of priors on them and of posteriors."""

from typing import Any

import numpy as np

from ...copulas.base import Copula
from ...data.design import Design, Groups
from ...draws.copula import CopulaDraws
from ...draws.margin import Margin, MarginDraws
from ...inference.fixed import FixedCopula
from ...inference.mcmc import Diagnostics
from ...inference.model import Model, Sample
from ...inference.protocol import CopulaModel, Fit
from ...joint import Joint, JointPrior
from ...margins.protocol import Known, MarginModel
from ...margins.unknown import Unknown
from ...margins.vector import Vector
from ...priors.base import CopulaPrior
from ...random_joint import JointPosterior, RandomJoint
from ...sklar import FixedJoint
from ...vector import FixedVectorJoint, RandomVectorJoint, VectorPosterior, of_vector
from .. import checks
from ..form import Arguments, declare, declare_state


def _seeding(prior: CopulaPrior) -> Arguments:
    usual = (prior.size, prior.seed) == (CopulaPrior.size, CopulaPrior.seed)
    return {} if usual else {"size": prior.size, "seed": prior.seed}


def _seeded(obj: CopulaPrior, size: int, seed: int) -> CopulaPrior:
    checks.seeding(size, seed)
    return obj.seeded(size, seed)


def _model(**fields: Any) -> Model:
    model = Model(**fields)
    checks.instance(model.copula, "copula", CopulaModel)
    checks.require(len(model.margins) == 2, "there must be two margins")
    for margin in model.margins:
        checks.instance(margin, "a margin", MarginModel)
    return model


def _diagnostics(**fields: Any) -> Diagnostics:
    diagnostics = Diagnostics(**fields)
    checks.require(checks.instance(diagnostics.chains, "chains", int) >= 0, "chains is negative")
    checks.require(not float(diagnostics.ess) < 0, "ess is negative")
    return diagnostics


def _fit(**fields: Any) -> Fit:
    fit = Fit(**fields)
    checks.instance(fit.diagnostics, "diagnostics", Diagnostics)
    checks.instance(fit.draws, "draws", CopulaDraws | None)
    for draws in fit.margins:
        checks.instance(draws, "the draws of a margin", MarginDraws | None)
    return fit


def _prior(model: Model, size: int, seed: int) -> JointPrior:
    checks.seeding(size, seed)
    prior = JointPrior(checks.instance(model, "model", Model))
    prior.size, prior.seed = size, seed
    return prior


def _posterior(
    model: Model, sample: Sample, fit: Fit, size: int, seed: int, whole: bool = True
) -> JointPosterior:
    checks.seeding(size, seed)
    checks.instance(sample, "sample", Sample)
    parts = checks.instance(fit, "fit", Fit).draws, *fit.margins
    sizes = {part.size for part in parts if part is not None} - {1}
    checks.require(len(sizes) <= 1, "the copula and the margins must have equally many draws")
    if (fixed := checks.instance(model, "model", Model).copula.fixed) and fit.draws:
        fit = fit._replace(draws=fixed)
    return JointPosterior(model, sample, fit, size, seed, checks.instance(whole, "whole", bool))


def _fixed_arguments(joint: FixedJoint) -> Arguments:
    names = {"names": joint.names} if any(joint.names) else {}
    return {"copula": joint.copula, "margins": (joint.batch.x, joint.batch.y)} | names


def _fixed(copula: Any, margins: Any, names: tuple[str, str] = ("", "")) -> FixedJoint:
    joint = checks.instance(Joint(copula, margins), "the joint law", FixedJoint)
    return FixedJoint(joint.copula, (joint.batch.x, joint.batch.y), names)


def _design(**fields: Any) -> Design:
    design = Design(**fields)
    codes = [groups.codes for groups in (design.strata, design.clusters) if groups]
    for values in design.weights, design.order, *codes:
        if values is not None:
            checks.array(values, "a column of the design", np.number, design.rows)
    return design


def _vector(vector: Vector, by_score: Any) -> Any:
    checks.instance(by_score, "by_score", FixedJoint | RandomJoint)
    return of_vector(checks.instance(vector, "vector", Vector), by_score)


declare_state("seeded-prior", CopulaPrior, _seeding, _seeded)
declare("Joint", FixedJoint, _fixed_arguments, _fixed)
declare("design", Design, build=_design)
declare("groups", Groups)
declare("known", Known, ["known"], lambda known: Known(checks.instance(known, "known", Margin)))
declare("unknown", Unknown, [])
declare(
    "fixed-copula",
    FixedCopula,
    ["source"],
    lambda source: FixedCopula(checks.instance(source, "source", Copula)),
)
declare("model", Model, build=_model)
declare("diagnostics", Diagnostics, build=_diagnostics)
declare("fit", Fit, build=_fit)
declare("joint-prior", JointPrior, ["model", "size", "seed"], _prior)
declare(
    "Posterior", JointPosterior, ["model", "sample", "fit", "size", "seed", "whole"], _posterior
)
declare("vector-posterior", VectorPosterior, ["vector", "by_score"], _vector)
declare("fixed-vector-joint", FixedVectorJoint, ["vector", "by_score"], _vector)
declare("random-vector-joint", RandomVectorJoint, ["vector", "by_score"], _vector)

"""Forms of the priors, posteriors and draws of many variables."""

from typing import Any

import numpy as np

from ..._types import Array
from ...data.coding import Coding
from ...data.design import Design
from ...data.pairs import Column
from ...data.reader import Data
from ...draws.joint import JointDraws
from ...draws.margin import Margin, MarginDraws
from ...inference.mcmc import Diagnostics
from ...multivariate.copulas import Mixtures
from ...multivariate.draws import Joints
from ...multivariate.inference import MAX_VARIABLES, Fit
from ...multivariate.margins import Adjusted
from ...multivariate.model import Model, Sample
from ...multivariate.pair import MarginalPair, MixtureGrid, PairCopulas
from ...multivariate.posterior import Multivariate, MultivariatePosterior, RandomMultivariate
from ...multivariate.questions import MultivariateCoupling
from ...report.data_summary import DataSummary
from .. import checks
from ..form import Arguments, declare


def _mixtures(**fields: Any) -> Mixtures:
    draws = Mixtures(**fields)
    width = checks.instance(draws.width, "width", int)
    checks.require(0 <= width <= MAX_VARIABLES, "width is out of range")
    (size,) = checks.array(draws.tails, "tails", np.float64, None, low=0, high=2)
    own = checks.array(draws.weights, "weights", np.float64, size, None, low=0)
    checks.require(size and np.allclose(draws.weights.sum(axis=1), 1), "weights must add up to 1")
    checks.array(draws.moments, "moments", np.float32, *own, width * (width + 5) // 2)
    diagonal = 2 * width + np.cumsum(np.arange(1, width + 1)) - 1
    checks.require(
        draws.moments[..., diagonal][draws.weights > 0] > 0, "a variance is not positive"
    )
    checks.require([count > 0 for count in draws.levels], "a category must have levels")
    checks.array(draws.probabilities, "probabilities", np.float64, *own, sum(draws.levels), low=0)
    checks.require(set(draws.variables) <= set(range(width)), "variables must lie below width")
    return draws


def _two(mixtures: Mixtures) -> Mixtures:
    checks.instance(mixtures, "mixtures", Mixtures)
    checks.require(mixtures.dimension == len(mixtures.variables) == 2, "a pair has two variables")
    return mixtures


def _grid(mixtures: Mixtures, x_edges: Array) -> MixtureGrid:
    checks.edges(x_edges, "x_edges")
    return MixtureGrid(_two(mixtures), x_edges)


def _adjusted(base: MarginDraws, old: Array, new: Array, reference: Margin) -> Adjusted:
    shape = checks.array(
        old, "old", np.floating, checks.instance(base, "base", MarginDraws).size, None
    )
    checks.array(new, "new", np.floating, *shape)
    checks.rising(np.array([old, new]), "the scores")
    return Adjusted(base, old, new, checks.instance(reference, "reference", Margin))


def _joints(**fields: Any) -> Joints:
    joints = Joints(**fields)
    copulas = checks.instance(joints.copulas, "copulas", Mixtures)
    lengths = {len(joints.margins), len(joints.names), len(joints.codings), copulas.dimension}
    checks.require(len(lengths) == 1, "each variable must have a margin, a name and a coding")
    levels = [
        len(checks.instance(joints.codings[j], "a coding", Coding).labels)
        for j in joints.categories
    ]
    checks.require(tuple(levels) == copulas.levels, "the categories must have their levels")
    for margin in joints.ordered.values():
        size = checks.instance(margin, "a margin", MarginDraws).size
        checks.require(size in (1, copulas.size), "a margin must have as many draws as the copula")
    return joints


def _fit(**fields: Any) -> Fit:
    fit = Fit(**fields)
    checks.instance(fit.joints, "joints", Joints)
    checks.instance(fit.diagnostics, "diagnostics", Diagnostics)
    return fit


def _rows_arguments(data: Data) -> Arguments:
    # Row labels belong to the user's frame, and are not kept.
    return data._replace(index=None)._asdict()


def _rows(**fields: Any) -> Data:
    data = Data(**fields)
    lengths = {len(checks.instance(column, "a column", Column).low) for column in data.columns}
    checks.require(len(lengths) == 1, "the columns must have one length")
    checks.require(
        len(data.columns) == len(data.names) == len(data.codings), "a column has no name"
    )
    checks.array(data.kept, "kept", np.bool_, None)
    return data


def _arguments(law: RandomMultivariate) -> Arguments:
    fit = law.fit if isinstance(law, MultivariatePosterior) else None
    state = {"data": law.sample.rows, "design": law.sample.design, "fit": fit}
    seeding = {"size": law.size, "seed": law.seed}
    return {"models": law.model.margins, **state, "derived": not law.whole, **seeding}


def _multivariate(
    models: Any, data: Any, design: Any, fit: Any, derived: bool, size: int, seed: int
) -> RandomMultivariate:
    checks.seeding(size, seed)
    if checks.instance(fit, "fit", Fit | None) is None:
        return Multivariate(models).seeded(size, seed)
    checks.instance(data, "data", Data | None)
    sample = Sample(data, checks.instance(design, "design", Design))
    return MultivariatePosterior(Model.of(models), sample, fit, size, seed, not derived)


def _pair_arguments(pair: MarginalPair) -> Arguments:
    shared = {"record": pair.record, "diagnostics": pair.diagnostics, "origin": pair.origin}
    return {"draws": tuple(pair.batch), **shared}


def _pair(draws: Any, record: DataSummary, diagnostics: Diagnostics, origin: Any) -> MarginalPair:
    batch = JointDraws(*draws)
    checks.instance(batch.copulas, "the copulas", PairCopulas)
    for margin in batch[1:]:
        checks.instance(margin, "a margin", MarginDraws)
    checks.instance(record, "record", DataSummary)
    return MarginalPair(
        batch, record, checks.instance(diagnostics, "diagnostics", Diagnostics), origin
    )


declare("skew-mixtures", Mixtures, build=_mixtures)
declare(
    "skew-mixture-pairs", PairCopulas, ["mixtures"], lambda mixtures: PairCopulas(_two(mixtures))
)
declare("skew-mixture-grid", MixtureGrid, ["mixtures", "x_edges"], _grid)
declare("adjusted-margins", Adjusted, ["base", "old", "new", "reference"], _adjusted)
declare("joints", Joints, ["copulas", "margins", "names", "codings", "library"], _joints)
declare("multivariate-fit", Fit, build=_fit)
declare("rows", Data, _rows_arguments, _rows)
declare("Multivariate", Multivariate, _arguments, _multivariate)
declare("multivariate-posterior", MultivariatePosterior, _arguments, _multivariate)
declare("marginal-pair", MarginalPair, _pair_arguments, _pair)
declare(
    "multivariate-coupling",
    MultivariateCoupling,
    ["batch"],
    lambda batch: MultivariateCoupling(checks.instance(batch, "batch", Joints)),
)

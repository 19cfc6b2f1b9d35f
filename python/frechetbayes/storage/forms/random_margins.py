"""Forms of the priors on one margin, and of their posteriors."""

import numpy as np

from ..._types import Array
from ...data.pairs import Column
from ...draws.margin import MarginDraws
from ...inference.mcmc import Diagnostics
from ...margins.dirichlet import DirichletProcess
from ...margins.pitman_yor import PitmanYor
from ...margins.polya_tree import PolyaTree
from ...margins.protocol import MarginModel
from ...margins.questions import MarginPosterior
from ...margins.random import RandomMargin
from .. import checks
from ..form import Arguments, declare, declare_state


def _learned(margin: RandomMargin) -> Arguments:
    if not len(margin.values) and (margin.size, margin.seed) == (RandomMargin.size, 0):
        return {}
    return {"values": margin.values, "size": margin.size, "seed": margin.seed}


def _given(obj: RandomMargin, values: Array, size: int, seed: int) -> RandomMargin:
    checks.array(values, "values", np.floating, None)
    checks.seeding(size, seed)
    return obj.given(values).seeded(size, seed)


def _sampled(
    margin: MarginModel, draws: MarginDraws, diagnostics: Diagnostics, column: Column | None = None
) -> MarginPosterior:
    return MarginPosterior(
        checks.instance(margin, "margin", MarginModel),
        checks.instance(draws, "draws", MarginDraws),
        checks.instance(diagnostics, "diagnostics", Diagnostics),
        checks.instance(column, "column", Column | None),
    )


declare_state("margin-given-values", RandomMargin, _learned, _given)
declare("DirichletProcess", DirichletProcess)
declare("PitmanYor", PitmanYor)
declare("PolyaTree", PolyaTree)
declare("margin-posterior", MarginPosterior, ["margin", "draws", "diagnostics", "column"], _sampled)

"""Forms of known margins, scalar or vector."""

from typing import Any

import numpy as np

from ..._types import Array
from ...draws.margin import UNIFORM, Uniform
from ...margins.empirical import Empirical
from ...margins.grouped import Grouped
from ...margins.known import LatticeMargin, MixedMargin, ScipyMargin, as_margin
from ...margins.mixture import Mixture
from ...margins.score import TabulatedScore
from ...margins.vector import Vector
from ...margins.vector_laws import IndependentLaws, NormalLaw, Register, SampledVectorLaw
from .. import checks
from ..form import declare


def _scipy(source: Any) -> Any:
    return as_margin(source, "source")


def _normal(mean: Array, root: Array) -> NormalLaw:
    (dimension,) = checks.array(mean, "mean", np.floating, None)
    checks.array(root, "root", np.floating, dimension, dimension)
    return NormalLaw(mean, root)


def _register(rows: Array, columns: tuple[str, ...] | None) -> Register:
    register = Register(rows)
    checks.require(columns is None or len(columns) == register.dimension, "columns must name each")
    register.columns = columns
    return register


def _score(values: Array, low: Array, high: Array, scale: float) -> TabulatedScore:
    (knots,) = checks.array(values, "values", np.floating, None)
    checks.rising(values, "values")
    for name, levels in ("low", low), ("high", high):
        checks.array(levels, name, np.floating, knots, low=0, high=1)
        checks.rising(levels, name)
    checks.require(knots and 0 < scale < np.inf, "there must be a knot, and a positive scale")
    return TabulatedScore(values, low, high, scale)


declare("unit-uniform", Uniform, [], lambda: UNIFORM)
declare("scipy-margin", ScipyMargin, ["source"], _scipy)
declare("scipy-lattice-margin", LatticeMargin, ["source"], _scipy)
declare("scipy-mixed-margin", MixedMargin, ["source"], _scipy)
declare("Empirical", Empirical)
declare("Grouped", Grouped, ["edges", "counts"])
declare("Mixture", Mixture)

declare("Vector", Vector)
declare("independent-vector-law", IndependentLaws)
declare("sampled-vector-law", SampledVectorLaw)
declare("normal-vector-law", NormalLaw, ["mean", "root"], _normal)
declare("register", Register, ["rows", "columns"], _register)
declare("tabulated-score", TabulatedScore, build=_score)

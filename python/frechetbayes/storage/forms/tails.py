"""Forms of parametric margins, and of the tails of unknown ones."""

from typing import Any

import numpy as np
from scipy import stats

from ..._types import Array
from ...draws.margin import Margin, MarginDraws
from ...margins.parametric.draws import ParametricDraws
from ...margins.parametric.margin import Parametric
from ...margins.tails import Pareto, Scale, Tabulated, Tail, TailedDraws, TailedMargin
from .. import checks
from ..form import Arguments, declare


def _name(family: Any) -> Any:
    """SciPy's name for one of its own families. Any other is left for `save` to refuse."""
    name = family.name
    return name if getattr(stats, name, None) is family else family


def _family(name: str) -> Any:
    family = getattr(stats, checks.instance(name, "family", str), None)
    return checks.instance(family, "family", stats.rv_continuous | stats.rv_discrete)


def _margin_arguments(margin: Parametric) -> Arguments:
    return margin.arguments | {"family": _name(margin.family)}


def _draws_arguments(draws: ParametricDraws) -> Arguments:
    return {"family": _name(draws.family), "values": draws.values, "learned": draws.learned}


def _parametric_draws(family: str, values: dict[str, Array], learned: list[str]) -> ParametricDraws:
    checks.per_draw(values, "values", len(values["loc"]))
    valid = not np.isnan(_family(family).support(**values)).any()
    checks.require(valid and set(learned) <= set(values), "the parameters must be the family's")
    return ParametricDraws(_family(family), values, learned)


def _scale(**fields: Any) -> Scale:
    scale = Scale(**fields)
    valid = abs(scale.sign) == 1 and scale.threshold < scale.bound and scale.step >= 0
    checks.require(valid, "a tail must have a sign, and room beyond its threshold")
    return scale


def _pareto(shape: Array, scale: Array, limit: float) -> Pareto:
    size, _ = checks.array(shape, "shape", np.floating, None, 1)
    checks.array(scale, "scale", np.floating, size, 1, low=0)
    checks.require(0 < limit < np.inf, "limit must be positive")
    return Pareto(shape, scale, limit)


def _tabulated(unit: float, knots: Array, hazards: Array) -> Tabulated:
    checks.array(hazards, "hazards", np.floating, *checks.array(knots, "knots", np.floating, None))
    checks.rising(knots, "knots")
    checks.require(unit > 0, "unit must be positive")
    return Tabulated(unit, knots, hazards)


def _tailed_draws(body: MarginDraws, tails: list[Tail], reference: Margin) -> TailedDraws:
    size = checks.instance(body, "body", MarginDraws).size
    for tail in tails:
        checks.array(tail.mass, "mass", np.floating, size, 1, low=0, high=1)
        checks.array(checks.instance(tail.law, "law", Pareto).shape, "shape", np.floating, size, 1)
    return TailedDraws(body, tails, checks.instance(reference, "reference", Margin))


def _tailed_margin(body: Margin, tails: list[Tail]) -> TailedMargin:
    for tail in tails:
        checks.instance(tail.law, "law", Tabulated)
        checks.require(0 <= tail.mass <= 1, "mass must be a probability")
    return TailedMargin(checks.instance(body, "body", Margin), tails)


declare(
    "Parametric",
    Parametric,
    _margin_arguments,
    lambda family, **given: Parametric(_family(family), **given),
)
declare("parametric-draws", ParametricDraws, _draws_arguments, _parametric_draws)
declare("tail-scale", Scale, build=_scale)
declare("pareto-excess", Pareto, build=_pareto)
declare("tabulated-excess", Tabulated, build=_tabulated)
declare("tail", Tail)
declare("tailed-draws", TailedDraws, ["body", "tails", "reference"], _tailed_draws)
declare("tailed-margin", TailedMargin, ["body", "tails"], _tailed_margin)

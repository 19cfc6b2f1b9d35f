"""Forms of the series, Brownian and random-density priors, and of their draws."""

import numpy as np

from ..._types import Array
from ...draws.basis import Basis
from ...draws.copula import CopulaDraws
from ...laws.pieces import Pieces
from ...priors.brownian.draws import BrownianDraws, BrownianMean
from ...priors.brownian.prior import Brownian, StepFunction
from ...priors.random_density.draws import Family, FamilyDraws, FamilyMean
from ...priors.random_density.prior import RandomDensity
from ...priors.series.coefficients import Dependent, Independent, require_summable
from ...priors.series.draws import SeriesDraws
from ...priors.series.prior import Series
from .. import checks
from ..form import declare
from .copulas import declare_average


def _basis(breaks: Array, powers: Array) -> Basis:
    pieces, _, _ = checks.array(powers, "powers", np.floating, None, None, None)
    checks.edges(breaks, "breaks", pieces)
    return Basis(breaks, powers)


def _pieces(low: Array, width: Array, mass: Array) -> Pieces:
    (count,) = checks.array(low, "low", np.floating, None)
    checks.array(width, "width", np.floating, count, low=0)
    checks.array(mass, "mass", np.floating, count, low=0)
    checks.require(np.isclose(mass.sum(), 1), "mass must sum to 1")
    return Pieces(low, width, mass)


def _independent(laws: list[Pieces]) -> Independent:
    prior = Independent([checks.instance(law, "a law", Pieces) for law in laws])
    require_summable(np.abs(prior.supports).max(axis=1), "laws")
    return prior


def _check_terms(g: Basis, h: Basis, terms: int) -> None:
    for name, basis in ("g", g), ("h", h):
        own = checks.instance(basis, name, Basis).terms
        checks.require(own == terms, f"{name} must have a function for each coefficient")


def _series(g: Basis, h: Basis, coefficients: Independent, name: str) -> Series:
    _check_terms(g, h, len(checks.instance(coefficients, "coefficients", Independent).laws))
    return Series.tabulated(g, h, coefficients, str(name))


def _series_draws(g: Basis, h: Basis, coefficients: Array) -> SeriesDraws:
    size, terms = checks.array(coefficients, "coefficients", np.floating, None, None)
    _check_terms(g, h, terms)
    sums = np.abs(coefficients).sum(axis=1)
    checks.require(size and sums <= 1 + 1e-6, "coefficients must sum to at most 1 in size")
    return SeriesDraws(g, h, coefficients)


def _steps(starts: Array, values: Array, name: str) -> StepFunction:
    (count,) = checks.array(starts, "starts", np.floating, None)
    checks.rising(starts, "starts")
    checks.array(values, "values", np.floating, count)
    return StepFunction(starts, values, str(name))


def _paths(cells: int, amplitude: float, runs: Array, extents: Array) -> BrownianDraws:
    count, _ = checks.array(runs, "runs", np.uint16, None, 2)
    size, _, _ = checks.array(extents, "extents", np.int64, None, 2, 2, low=0, high=count)
    checks.require(size and 0 <= amplitude <= 1, "there must be a draw, and amplitude at most 1")
    checks.require(np.diff(extents) > 0, "extents must give each path a run")
    ends = runs[:, 0]
    checks.require(ends[extents[..., 1] - 1] == cells, "each path must end at the last cell")
    checks.require((ends[1:] > ends[:-1]) | (ends[:-1] == cells), "runs must be in rising order")
    return BrownianDraws(cells, amplitude, runs, extents)


def _family(members: list[CopulaDraws], by_density: bool) -> Family:
    sizes = {checks.instance(member, "a member", CopulaDraws).size for member in members}
    checks.require(sizes == {1}, "each member must be one copula")
    return Family(members, bool(by_density))


def _family_draws(family: Family, which: Array) -> FamilyDraws:
    count = len(checks.instance(family, "family", Family).members)
    checks.array(which, "which", np.integer, None, low=0, high=count - 1)
    return FamilyDraws(family, which)


declare("Series", Series, build=_series)
declare("piecewise-polynomials", Basis, ["breaks", "powers"], _basis)
declare("piecewise-uniform-law", Pieces, ["low", "width", "mass"], _pieces)
declare("independent-coefficients", Independent, ["laws"], _independent)
declare("dependent-coefficients", Dependent, ["sampler", "terms"])
declare("series-draws", SeriesDraws, ["g", "h", "coefficients"], _series_draws)

declare("Brownian", Brownian)
declare(
    "step-function",
    StepFunction,
    lambda phi: {"starts": phi.starts, "values": phi.values, "name": phi.__name__},
    _steps,
)
declare("brownian-draws", BrownianDraws, ["cells", "amplitude", "runs", "extents"], _paths)
declare(
    "brownian-mean",
    BrownianMean,
    lambda mean: {"draws": mean.arguments["draws"]},
    lambda draws: BrownianMean(checks.instance(draws, "draws", BrownianDraws)),
)

declare("RandomDensity", RandomDensity)
declare("family", Family, ["members", "by_density"], _family)
declare("family-draws", FamilyDraws, build=_family_draws)
declare_average("family-mean", FamilyMean)

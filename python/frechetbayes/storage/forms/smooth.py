"""Forms of the smooth prior and its draws.

Coefficients mean something only in their basis, which `priors.smooth.features` defines. It is
part of the form "smooth-draws": a change to the basis needs a new form.
"""

import numpy as np

from ..._types import Array
from ...priors.smooth.constants import BASES, HYPERPARAMETERS
from ...priors.smooth.draws import FieldDraws, StoredSplines
from ...priors.smooth.features import Resolution, spline
from ...priors.smooth.prior import Smooth
from .. import checks
from ..form import Arguments, declare

#: Far more splines on an axis, and a far higher degree, than any fit chooses.
_MOST_SPLINES, _HIGHEST_DEGREE = 1024, 100


def _check_splines(splines: int, band: int) -> None:
    checks.require(2 * abs(band) < splines, "band is out of range")
    checks.require(6 <= splines <= _MOST_SPLINES and splines % 2 == 0, "splines is out of range")


def _field_arguments(draws: FieldDraws) -> Arguments:
    basis = {"splines": draws.resolution.size, "degree": draws.resolution.degree}
    return basis | {"states": draws.states, "swapped": draws.swapped, "band": draws.band}


def _with_bases(arguments: Arguments) -> Arguments:
    states = dict(arguments["states"])
    states["base"] = states.pop("frame")
    return arguments | {"states": states, "band": 0}


def _field(
    splines: int, degree: int, band: int, states: dict[str, Array], swapped: bool
) -> FieldDraws:
    _check_splines(splines, band)
    checks.require(1 <= degree <= _HIGHEST_DEGREE, "degree is out of range")
    (size,) = checks.array(states["base"], "base", np.integer, None, low=BASES[0], high=BASES[-1])
    checks.array(states["coefficients"], "coefficients", np.floating, size, None)
    checks.array(states["hyper"], "hyper", np.floating, size, len(HYPERPARAMETERS))
    checks.array(states["shift"], "shift", np.floating, size, splines)
    checks.per_draw(states, "states", size)
    draws = FieldDraws(Resolution(splines, degree, band), states)
    draws.states.update(states)
    # The kernel knows how many coefficients the basis has.
    checks.require(size and draws.take(slice(1)).tables().size, "there must be a draw")
    return draws.transposed() if swapped else draws


def _tables(weights: Array, band: int = 0) -> StoredSplines:
    size, splines, width = checks.array(weights, "weights", np.floating, None, None, None)
    _check_splines(splines, band)
    columns = spline(splines, band).columns
    checks.require(width == columns.shape[1], "weights must fit the band")
    full = np.zeros((size, splines, splines))
    full[:, np.arange(splines)[:, None], columns] = weights
    checks.tables(full, "weights", *2 * [spline(splines).weights])
    return StoredSplines(weights, band)


declare("Smooth", Smooth)
declare("smooth-draws", FieldDraws, _field_arguments, _field, upgrades=[_with_bases])
declare("spline-tables", StoredSplines, ["weights", "band"], _tables)

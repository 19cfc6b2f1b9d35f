"""Forms of fixed copulas, and of the batches of copulas that any prior may use."""

from typing import Any

import numpy as np

from ..._types import Array
from ...copulas.base import Copula
from ...copulas.checkerboard import Checkerboard
from ...copulas.extremes import Comonotone, Countermonotone, Independence
from ...copulas.foreign import Foreign, ForeignDraws, as_copula
from ...draws.copula import CopulaDraws
from ...draws.grid import Grid, GridDraws, TransposedGrid
from ...draws.monotone import MonotoneDraws
from ...draws.numeric import Averaged
from ...draws.stacked import StackedDraws
from ...frechet.bounds import FrechetClass
from .. import checks
from ..form import declare


def declare_copula(name: str, kind: type[Copula], batches: type) -> None:
    """Declare a copula that is stored as its batch of one."""

    def build(batch: CopulaDraws) -> Copula:
        checks.require(checks.instance(batch, "batch", batches).size == 1, "batch must be one draw")
        return kind.of(batch)

    declare(name, kind, ["batch"], build)


def declare_average(name: str, kind: type[Averaged]) -> None:
    """Declare a mixture of draws with given weights."""

    def build(draws: CopulaDraws, weights: Array) -> Averaged:
        size = checks.instance(draws, "draws", CopulaDraws).size
        checks.array(weights, "weights", np.floating, size, low=0)
        checks.require(np.isclose(weights.sum(), 1), "weights must sum to 1")
        return kind(draws, weights)

    declare(name, kind, build=build)


def _grid(
    masses: Array, x_edges: Array, y_edges: Array, declared: bool, parameters: dict[str, Array]
) -> GridDraws:
    checks.edges(x_edges, "x_edges")
    checks.edges(y_edges, "y_edges")
    size = checks.tables(masses, "masses", np.diff(x_edges), np.diff(y_edges))
    checks.per_draw(parameters, "parameters", size)
    return GridDraws(masses, x_edges, y_edges, declared=bool(declared), parameters=parameters)


def _foreign_draws(source: Any, name: str, flipped: bool) -> CopulaDraws:
    batch = ForeignDraws(source, str(name)).checked()
    return batch.transposed() if flipped else batch


def _stacked(parts: list[CopulaDraws], which: Array, index: Array) -> StackedDraws:
    sizes = np.array([checks.instance(part, "a part", CopulaDraws).size for part in parts])
    (size,) = checks.array(which, "which", np.integer, None, low=0, high=len(parts) - 1)
    checks.array(index, "index", np.integer, size, low=0)
    checks.require(size and index < sizes[which], "index must name draws that the parts have")
    return StackedDraws(parts, which, index)


declare("Independence", Independence, [])
declare("Comonotone", Comonotone, [])
declare("Countermonotone", Countermonotone, [])
declare("FrechetClass", FrechetClass)
declare_copula("Copula", Copula, CopulaDraws)
declare_copula("Checkerboard", Checkerboard, Grid)
declare(
    "foreign-copula",
    Foreign,
    lambda copula: {"source": copula.batch.source, "name": copula.batch.name},
    as_copula,
)

declare("grid-draws", GridDraws, ["masses", "x_edges", "y_edges", "declared", "parameters"], _grid)
declare(
    "transposed-grid-draws",
    TransposedGrid,
    ["source"],
    lambda source: TransposedGrid(checks.instance(source, "source", Grid)),
)
declare(
    "monotone-draws",
    MonotoneDraws,
    ["increasing"],
    lambda increasing: MonotoneDraws(checks.instance(increasing, "increasing", bool)),
)
declare("foreign-draws", ForeignDraws, ["source", "name", "flipped"], _foreign_draws)
declare("stacked-draws", StackedDraws, build=_stacked)
declare_average("average", Averaged)

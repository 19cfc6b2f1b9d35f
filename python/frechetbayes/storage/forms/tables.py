"""Forms of contingency tables."""

from typing import Any

import numpy as np

from ..._types import Array
from ...inference.mcmc import Diagnostics
from ...tables.labels import Categories
from ...tables.prior import Table, Tables
from ...tables.questions import FixedTable
from .. import checks
from ..form import Arguments, declare


def _categories(name: str, labels: tuple[Any, ...], totals: Array, labelled: bool) -> Categories:
    checks.array(totals, "totals", np.floating, len(set(labels)), low=0)
    checks.require(len(labels) == len(totals), "labels must be distinct")
    return Categories(str(name), tuple(labels), totals, bool(labelled))


def _check_masses(masses: Array, rows: Categories, columns: Categories) -> int:
    totals = (checks.instance(side, "a side", Categories).totals for side in (rows, columns))
    return checks.tables(masses, "masses", *(total / total.sum() for total in totals))


def _table_arguments(table: Table) -> Arguments:
    state: Arguments = {"size": table.size, "seed": table.seed}
    if table.learned:
        counts, draws = table.learned
        state |= {"counts": counts, "draws": draws._asdict()}
    return table.arguments | state


def _table(size: int, seed: int, counts: Any = None, draws: Any = None, **arguments: Any) -> Table:
    checks.seeding(size, seed)
    table = Table(**arguments).seeded(size, seed)
    if draws is None:
        return table
    fit = Tables(**draws)
    size = _check_masses(fit.masses, arguments["rows"], arguments["columns"])
    checks.array(fit.hyper, "hyper", np.floating, size, None)
    checks.instance(fit.diagnostics, "diagnostics", Diagnostics)
    checks.array(counts, "counts", np.floating, *fit.masses.shape[1:], low=0)
    return table.with_learned(counts, fit)


def _fixed(rows: Categories, columns: Categories, total: float | None, mass: Array) -> FixedTable:
    _check_masses(mass[None], rows, columns)
    return FixedTable(rows, columns, total, mass)


declare("table-categories", Categories, build=_categories)
declare("Table", Table, _table_arguments, _table)
declare("fixed-table", FixedTable, build=_fixed)

"""Forms of contingency tables."""

import math
from typing import Any, NamedTuple

import numpy as np

from ..._types import Array
from ...data.design import Design
from ...inference.mcmc import Diagnostics
from ...tables.constraints import Constraints, summed
from ...tables.draws import Dense, Packed, Remainder
from ...tables.inference import Fit
from ...tables.layout import Layout, Totals, Variable
from ...tables.model import MAX_CELLS
from ...tables.prior import Table, TablePosterior
from ...tables.questions import FixedTable
from ...tables.random_table import MarginalTable, RandomTable
from ...tables.sample import Sample, require_possible
from ...tables.support import population, support
from .. import checks
from ..form import Arguments, declare


def _variable(name: str, labels: tuple[Any, ...], labelled: bool, ordered: bool) -> Variable:
    checks.require(len(set(labels)) == len(labels), "labels must be distinct")
    return Variable(str(name), tuple(labels), bool(labelled), bool(ordered))


def _layout(**fields: Any) -> Layout:
    layout = Layout(**fields)
    for variable in layout.variables:
        checks.instance(variable, "a variable", Variable)
    checks.require(
        layout.shape and math.prod(layout.shape) <= MAX_CELLS, "the shape is out of range"
    )
    for margin in layout.margins:
        _check_axes(checks.instance(margin, "a margin", Totals).axes, layout)
        checks.array(
            margin.values, "totals", np.floating, *(layout.shape[i] for i in margin.axes), low=0
        )
        checks.require(margin.size > 0 and margin.values.any(), "a margin must not be empty")
    checks.require(layout.total is None or layout.total > 0, "total must be positive")
    for name, kind in ("zeros", np.bool_), ("center", np.floating):
        if fields.get(name) is not None:
            checks.array(fields[name], name, kind, *layout.shape, low=0)
    return layout


def _check_axes(axes: tuple[int, ...], layout: Layout) -> None:
    inside = set(axes) <= set(range(len(layout.shape)))
    checks.require(axes and inside and len(set(axes)) == len(axes), "axes must be the table's")


def _check_margins(masses: Array, layout: Layout) -> None:
    checks.array(masses, "masses", np.floating, None, math.prod(layout.shape), low=-1e-9)
    tables = masses.reshape(-1, *layout.shape)
    for axes, shares in (*support(layout).margins, ((), 1.0)):
        gaps = np.abs(summed(tables, axes, len(layout.shape)) - shares)
        checks.require(gaps <= checks.MARGIN_TOLERANCE, "masses must have their margins")


def _constraints(groups: Array, targets: Array) -> Constraints:
    (totals,) = checks.array(targets, "targets", np.floating, None, low=0)
    checks.array(groups, "groups", np.unsignedinteger, None, None)
    last, first = groups.max(axis=1), groups.min(axis=1)
    checks.require(
        last[-1] == totals - 1 and (first[1:] > last[:-1]).all(), "groups must number the totals"
    )
    return Constraints(groups, targets)


def _packed(codes: Array, low: Array, step: Array, block: int, remainder: Remainder) -> Packed:
    constraints, base, scale = checks.instance(remainder, "remainder", Remainder)
    cells = checks.instance(constraints, "constraints", Constraints).groups.shape[1]
    size, _ = checks.array(codes, "codes", np.uint8, None, cells)
    checks.require(checks.instance(block, "block", int) > 0, "block must be positive")
    for name, values in ("low", low), ("step", step):
        checks.array(values, name, np.floating, -(-size // block), cells, low=-100, high=1)
    checks.require(np.shape(base) in ((), (cells,)) and 0 <= scale <= 1, "the remainder must fit")
    return Packed(codes, low, step, block, remainder)


def _table(layout: Layout, size: int, seed: int, learned: Any = None) -> Table | TablePosterior:
    checks.seeding(size, seed)
    prior = Table.of(checks.instance(layout, "layout", Layout))
    if learned is None:
        return prior.seeded(size, seed)
    counts, masses, hyper, diagnostics = learned
    checks.array(masses, "masses", np.floating, None, *layout.shape)
    checks.array(hyper, "hyper", np.floating, len(masses), None)
    names = ("cells", "association") if hyper.shape[1] == 2 else ("cells", "trend", "smooth")
    named = dict(zip(names, hyper.T, strict=False))
    return _posterior(
        prior, Sample(counts), Fit(Dense(masses.reshape(len(masses), -1)), named, diagnostics), seed
    )


def _sample(design: dict[str, Any], **fields: Any) -> Sample:
    return Sample(design=Design(**design), **fields)


def _posterior_arguments(posterior: TablePosterior) -> Arguments:
    prior = Table.of(posterior.layout)
    return {
        "prior": prior,
        "sample": posterior.sample,
        "fit": posterior.fit,
        "seed": posterior.seed,
    }


def _posterior(prior: Table, sample: Sample, fit: Fit, seed: int) -> TablePosterior:
    layout = checks.instance(prior, "prior", Table).layout
    counts, cells, design, _ = checks.instance(sample, "sample", Sample)
    checks.array(counts, "counts", np.floating, *layout.shape, low=0)
    require_possible(counts, layout, prior.model.possible, "counts")
    if cells is not None:
        rows = checks.instance(design, "design", Design).rows
        checks.array(cells, "cells", np.integer, rows, low=0, high=counts.size - 1)
    draws = checks.instance(checks.instance(fit, "fit", Fit).draws, "draws", Dense | Packed)
    checks.seeding(len(draws), seed)
    if sample.replace is not False:
        _check_margins(next(draws.blocks()), layout)
    checks.array(draws[0], "a draw", np.floating, counts.size, low=-1e-9)
    checks.per_draw(fit.hyper, "hyper", len(draws))
    checks.instance(fit.diagnostics, "diagnostics", Diagnostics)
    return TablePosterior(prior.model, sample, fit, len(draws), seed)


def _fixed(layout: Layout, mass: Array) -> FixedTable:
    checks.array(
        mass, "mass", np.floating, *checks.instance(layout, "layout", Layout).shape, low=-1e-9
    )
    checks.require(abs(mass.sum() - 1) <= checks.MARGIN_TOLERANCE, "mass must sum to 1")
    return FixedTable(layout, mass)


def _marginal(whole: RandomTable, axes: tuple[int, ...]) -> MarginalTable:
    _check_axes(axes, checks.instance(whole, "whole", RandomTable).layout)
    return MarginalTable(whole, tuple(axes))


class _Side(NamedTuple):
    """The rows or the columns, in version 1 of the forms of two-way tables."""

    name: str
    labels: tuple[Any, ...]
    totals: Array
    labelled: bool


def _from_sides(arguments: Arguments) -> Layout:
    sides = [checks.instance(arguments[name], name, _Side) for name in ("rows", "columns")]
    flags = arguments.get("ordered", (False, False))
    layout = _layout(
        variables=tuple(
            _variable(s.name, s.labels, s.labelled, flag)
            for s, flag in zip(sides, flags, strict=True)
        ),
        margins=tuple(Totals((axis,), side.totals) for axis, side in enumerate(sides)),
        total=arguments.get("total"),
        zeros=arguments.get("zeros"),
        center=arguments.get("center"),
    )
    return layout._replace(total=population(layout.margins, layout.names))


def _upgrade_table(arguments: Arguments) -> Arguments:
    upgraded = {
        "layout": _from_sides(arguments),
        "size": arguments["size"],
        "seed": arguments["seed"],
    }
    if draws := arguments.get("draws"):
        upgraded["learned"] = (
            arguments["counts"],
            draws["masses"],
            draws["hyper"],
            draws["diagnostics"],
        )
    return upgraded


def _upgrade_fixed(arguments: Arguments) -> Arguments:
    return {"layout": _from_sides(arguments), "mass": arguments["mass"]}


declare("table-categories", _Side)
declare("table-variable", Variable, build=_variable)
declare("table-totals", Totals)
declare("table-layout", Layout, build=_layout)
declare("table-constraints", Constraints, ["groups", "targets"], _constraints)
declare("table-remainder", Remainder)
declare(
    "dense-tables",
    Dense,
    ["masses"],
    lambda masses: Dense(checks.instance(masses, "masses", np.ndarray)),
)
declare("packed-tables", Packed, ["codes", "low", "step", "block", "remainder"], _packed)
declare("table-sample", Sample, lambda s: s._asdict() | {"design": s.design._asdict()}, _sample)
declare("table-fit", Fit)
declare("Table", Table, ["layout", "size", "seed"], _table, upgrades=[_upgrade_table])
declare("table-posterior", TablePosterior, _posterior_arguments, _posterior)
declare("marginal-table", MarginalTable, ["whole", "axes"], _marginal)
declare(
    "fixed-table",
    FixedTable,
    lambda table: {"layout": table.layout, "mass": table.mass()},
    _fixed,
    upgrades=[_upgrade_fixed],
)

"""The arguments of `Table` and `Table.from_margins`, checked and turned into a `Layout`."""

import itertools
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from .._types import Array
from ..data.numbers import frozen, integer, positive, require
from . import entries, labels
from .constraints import placed, summed
from .entries import Axis, Entries
from .layout import Layout, Totals, Variable, listed
from .model import MAX_CELLS
from .support import population

MAX_VARIABLES = 20


class Estimated:
    """A margin of a table that comes from a sample, and so is uncertain.

    Pass it to `Table` or `Table.from_margins` in place of the totals. The sample must be another
    than the one given to ``update``.

    Parameters
    ----------
    totals : array_like, mapping or Series
        The estimated totals or shares, in any unit.
    size : float
        The effective size of the sample: its size over its design effect.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> tenure = fb.Estimated({"rents": 0.45, "owns": 0.55}, size=1000)
    >>> prior = fb.Table({"young": 600, "old": 400}, tenure)
    >>> prior.marginal("columns").counts().std().round().tolist()
    [16.0, 16.0]
    """

    def __init__(self, totals: Any, size: float) -> None:
        self.totals, self.size = totals, positive(size, "size")

    def __repr__(self) -> str:
        return f"Estimated(size={self.size:g})"


def two_way(rows: Any, columns: Any, ordered: Any, zeros: Any, center: Any) -> Layout:
    """From the arguments of `Table`."""
    flags = list(ordered) if isinstance(ordered, tuple | list | np.ndarray) else [ordered] * 2
    if len(flags) != 2 or not all(isinstance(flag, bool | np.bool_) for flag in flags):
        raise TypeError(f"ordered must be True, False or a pair of them, not {ordered!r}")
    variables, given = [], []
    for axis, (margin, name) in enumerate(((rows, "rows"), (columns, "columns"))):
        if margin is None:
            variables.append(Variable(name, (), ordered=bool(flags[axis])))
            continue
        listing, size, counted = _margin(margin, name)
        if len(listing.axes) > 1 and np.ndim(getattr(margin, "totals", margin)) == 1:
            # The levels of a MultiIndex make one variable, whose labels are tuples.
            keys = zip(*([own.labels[i] for i in own.codes] for own in listing.axes), strict=True)
            axis_of_tuples = Axis(None, list(keys), np.arange(len(listing.values)))
            listing = listing._replace(axes=[axis_of_tuples])
        if len(listing.axes) != 1 or not listing.values.size:
            shape = tuple(len(own.labels) for own in listing.axes)
            raise ValueError(f"{name} must hold one total for each category, not the shape {shape}")
        variables.append(_variable(listing, listing.axes[0], name, bool(flags[axis]), counted))
        given.append(((axis,), listing, size, name))
    return _layout(variables, given, zeros, center)


def many_way(margins: Any, ordered: Any, zeros: Any, center: Any, unknown: Any) -> Layout:
    """From the arguments of `Table.from_margins`."""
    if not isinstance(margins, list | tuple):
        raise TypeError(f"margins must be a list of Series of totals, not {type(margins).__name__}")
    ordered, unknown = _names(ordered, "ordered"), _names(unknown, "unknown")
    variables: dict[str, Variable] = {}
    given = []
    for position, margin in enumerate(margins):
        listing, size, counted = _margin(margin, name := f"margins[{position}]")
        titles = [axis.name for axis in listing.axes]
        if None in titles or len(set(titles)) < len(titles) or not listing.values.size:
            raise ValueError(
                f"{name} must be a Series of totals whose index names its variables, each once; "
                "name them with rename_axis"
            )
        for axis, title in zip(listing.axes, map(str, titles), strict=True):
            if title not in variables:
                variables[title] = _variable(listing, axis, title, title in ordered, counted)
            else:
                variables[title] = _with_empty(variables[title], axis, listing.values)
        axes = tuple(list(variables).index(str(title)) for title in titles)
        given.append((axes, listing, size, " × ".join(map(str, titles))))
    for title in unknown:
        if title in variables:
            raise ValueError(f"unknown has {title!r}, which is in a margin; remove one of the two")
        variables[title] = Variable(title, (), ordered=title in ordered)
    for title in set(ordered) - set(variables):
        raise ValueError(
            f"ordered has {title!r}, which is not a variable ({listed(list(variables))})"
            + labels.nearest(title, list(variables))
        )
    integer(len(variables), "the number of variables", 2, MAX_VARIABLES)
    return _layout(list(variables.values()), given, zeros, center)


def _names(names: Any, name: str) -> list[str]:
    if isinstance(names, str):
        return [names]
    if not hasattr(names, "__iter__"):
        raise TypeError(f"{name} must list the names of variables, not {names!r}")
    return list(map(str, names))


def _margin(margin: Any, name: str) -> tuple[Entries, float, bool]:
    """Its totals, the size of its sample, and whether it is sorted as ``value_counts`` sorts."""
    totals, size = (
        (margin.totals, margin.size) if isinstance(margin, Estimated) else (margin, math.inf)
    )
    listing = entries.read(totals, name).without_totals(name)
    # An empty cell of a pivot is NaN, but a variable's own total cannot be left out.
    if len(listing.axes) == 1:
        require(~np.isnan(listing.values), listing.values, name, "be finite and not negative")
    counted = getattr(totals, "name", None) in ("count", "proportion")
    counted = counted or (listing.long and list(totals.columns)[-1] in ("count", "proportion"))
    return listing, size, counted and not (np.diff(listing.values) > 0).any()


def _variable(listing: Entries, axis: Axis, name: str, ordered: bool, counted: bool) -> Variable:
    """The variable of a margin's axis. An ordered one needs an order that can be trusted."""
    own, title = axis.labels, axis.name or name
    mend = "or give the index an ordered categorical type in the order that you mean"
    ranks = list(map(labels.rank, own))
    if ordered and axis.declared:
        order = {labels.plain(label): i for i, label in enumerate(axis.declared)}
        own = sorted(own, key=lambda label: order[labels.plain(label)])
    elif ordered and None not in ranks:
        if any(a > b for a, b in itertools.pairwise(ranks)):
            raise ValueError(
                f"{title} is ordered, but its labels are out of order "
                f"({listed(list(map(labels.plain, own)))}); sort the totals by label, {mend}"
            )
    elif ordered and counted and len(own) > 2:
        raise ValueError(
            f"{title} is ordered, but its labels ({listed(list(map(labels.plain, own)))}) are "
            f"sorted by frequency, as value_counts sorts them; reindex the totals, {mend}"
        )
    return Variable(title, tuple(dict.fromkeys(map(labels.plain, own))), not listing.array, ordered)


def _with_empty(variable: Variable, axis: Axis, values: Array) -> Variable:
    """With any categories that a later margin lists but leaves empty."""
    empty = np.bincount(axis.codes, np.nan_to_num(values)) == 0
    new = empty & (labels.positions(variable, axis.labels) == labels.UNKNOWN)
    return variable._replace(
        labels=(*variable.labels, *(labels.plain(axis.labels[i]) for i in np.flatnonzero(new)))
    )


def _layout(
    variables: Sequence[Variable],
    given: Sequence[tuple[tuple[int, ...], Entries, float, str]],
    zeros: Any,
    center: Any,
) -> Layout:
    integer(math.prod(len(v.labels) or 1 for v in variables), "the number of cells", 1, MAX_CELLS)
    margins = []
    for axes, listing, size, name in given:
        own = [variables[axis] for axis in axes]
        places = [
            labels.known(v, axis.labels, name) for v, axis in zip(own, listing.axes, strict=True)
        ]
        margins.append(
            Totals(axes, frozen(listing.dense(places, [len(v.labels) for v in own], name)), size)
        )
    layout = Layout(
        tuple(variables), tuple(margins), population(margins, [entry[3] for entry in given])
    )
    if layout.unknown and not (zeros is None and center is None):
        raise ValueError(
            f"zeros and center need the categories of {layout.title(layout.unknown[:1])}; give it "
            "a vague margin, such as Estimated(totals, size=1)"
        )
    return layout._replace(
        zeros=None if zeros is None else frozen(_zeros(zeros, layout)),
        center=None if center is None else frozen(_center(center, layout)),
    )


def _spread(values: Any, layout: Layout, name: str) -> tuple[Array, list[int], list[Array]]:
    """A table of all the variables or of some that it names, in a shape that broadcasts."""
    listing = entries.read(values, name, layout.names, width=len(layout.shape))
    titles, axes = [axis.name for axis in listing.axes], list(range(len(layout.shape)))
    if len(titles) < len(axes) and set(titles) <= set(layout.names):
        axes = [axis for axis in axes if layout.names[axis] in titles]
    variables = [layout.variables[axis] for axis in axes]
    listing = entries.by_variable(listing, variables, name).without_totals(name, variables)
    places = entries.places(listing, variables, name)
    table = listing.dense(places, [len(variable.labels) for variable in variables], name)
    return np.broadcast_to(placed(table, axes, len(layout.shape)), layout.shape), axes, places


def _center(values: Any, layout: Layout) -> Array:
    table, axes, places = _spread(values, layout, "center")
    for margin in layout.margins if not isinstance(values, Mapping) else ():
        for i, axis in enumerate(margin.axes):
            needed = np.flatnonzero(summed(margin.values, [i], len(margin.axes)))
            if axis in axes and len(absent := np.setdiff1d(needed, places[axes.index(axis)])):
                variable = layout.variables[axis]
                raise ValueError(
                    f"center lacks the label {variable.labels[absent[0]]!r} of "
                    f"{variable.name}; add it"
                )
    return table


def _zeros(values: Any, layout: Layout) -> Array:
    """From a table of booleans, or from a list of tuples of labels or of mappings by name."""
    if isinstance(values, list | tuple | set | frozenset):
        items = [item for line in values if isinstance(line, tuple | list) for item in line]
        flags = all(isinstance(item, bool | np.bool_) for item in items) and bool(items)
        cells = all(isinstance(line, tuple | Mapping) for line in values) and not flags
        if cells or any(isinstance(item, str) for item in items):
            marked = np.zeros(layout.shape, bool)
            for cell in values:
                marked[np.ix_(*_chosen(cell, layout))] = True
            return marked
    table = _spread(values, layout, "zeros")[0]
    require(
        (table == 0) | (table == 1),
        table,
        "zeros",
        "hold booleans, or be a list of tuples of labels",
    )
    return table == 1


def _chosen(cell: Any, layout: Layout) -> list[Array]:
    """On each axis, the positions of the cells that a tuple of labels or a mapping picks."""
    chosen = [np.arange(length) for length in layout.shape]
    if isinstance(cell, Mapping):
        picks = {
            layout.axis(name, "zeros"): x if isinstance(x, list | set) else [x]
            for name, x in cell.items()
        }
    elif isinstance(cell, tuple | list) and len(cell) == len(chosen):
        picks = {axis: [label] for axis, label in enumerate(cell)}
    else:
        raise ValueError(
            f"zeros must name each cell by a tuple of {len(chosen)} labels, not by {cell!r}"
        )
    for axis, picked in picks.items():
        chosen[axis] = labels.known(layout.variables[axis], list(picked), "zeros")
    return chosen

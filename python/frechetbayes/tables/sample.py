"""The individuals or the counts that a table is updated with, read and checked."""

import math
from collections.abc import Iterable
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..data.alignment import aligned, row_labels
from ..data.coding import NUMBERS
from ..data.design import Design
from ..data.frames import name_of, split
from ..data.numbers import integer, positive
from ..data.pairs import Column
from ..data.reader import Data
from ..warnings import ModelWarning, warn
from . import entries, labels
from .constraints import summed
from .layout import Layout, listed
from .model import MAX_CELLS, PERCENTAGES

MAX_OBSERVATIONS = 10**11

#: Counts whose sum is within this share of the population's may have been grossed up to it.
_GROSSED_UP = 0.02


class Sample(NamedTuple):
    """What has been observed.

    Attributes
    ----------
    counts : ndarray
        The table of counts, in the shape of the layout.
    cells : ndarray or None
        The flat position of each row's cell, where the ``design`` needs the rows.
    design : Design
        Of those rows.
    replace : bool or None
        False if the individuals are part of the population that the totals count.
    """

    counts: Array
    cells: Array | None = None
    design: Design = Design()
    replace: bool | None = None

    def joined(self, later: "Sample") -> "Sample":
        """These observations and later ones."""
        replace = self.replace if later.replace is None else later.replace
        if not (self.counts.any() and later.counts.any()):
            return (self if self.counts.any() else later)._replace(replace=replace)
        counts = self.counts + later.counts
        if self.cells is not None and later.cells is not None:
            return Sample(
                counts,
                np.append(self.cells, later.cells),
                self.design.joined(later.design),
                replace,
            )
        for name in self.design.options + later.design.options:
            raise ValueError(
                f"{name} was given for some rows only; give it in every update, or in none"
            )
        return Sample(counts, replace=replace)

    def moved(self, old: Layout, new: Layout) -> "Sample":
        """In a layout that has more categories."""
        places = [
            labels.positions(b, a.labels) for a, b in zip(old.variables, new.variables, strict=True)
        ]
        counts = np.zeros(new.shape)
        counts[np.ix_(*places)] = self.counts
        flat = np.arange(counts.size).reshape(new.shape)[np.ix_(*places)].ravel()
        return self._replace(counts=counts, cells=None if self.cells is None else flat[self.cells])


def _with_variables(layout: Layout, variables: list[Any]) -> Layout:
    integer(math.prod(len(own.labels) for own in variables), "the number of cells", 0, MAX_CELLS)
    return layout._replace(variables=tuple(variables))


def _columns(x: Any, y: Any, layout: Layout) -> tuple[list[Any], list[str], Any]:
    """A column for each variable, what errors call it, and the labels of the rows."""
    count, names = len(layout.shape), layout.names
    if x is None:
        raise TypeError("x is missing: give x and y, or one frame with a column for each variable")
    if y is not None:
        if count != 2:
            raise TypeError(
                f"y is for two-way tables; give one frame with the columns {listed(names)}"
            )
        if (name_of(y), name_of(x)) == names and names[0] != names[1]:
            raise ValueError(f"x must be {names[0]} and y must be {names[1]}; exchange them")
        x, y = (
            [own] if isinstance(own, str | bytes) or not isinstance(own, Iterable) else own
            for own in (x, y)
        )
        x, y = (own if hasattr(own, "__getitem__") else list(own) for own in (x, y))
        return [x, aligned(x, y)], ["x", "y"], row_labels(y if row_labels(x) is None else x)
    table = split(np.empty((0, count)) if isinstance(x, list | tuple) and not x else x, "x")
    titles = [str(title) for title in table.names] if table else []
    if table and len(set(names)) == count and all(titles.count(name) == 1 for name in names):
        return (
            [table.columns[titles.index(name)] for name in names],
            [f"column {n!r}" for n in names],
            table.index,
        )
    # Named columns are read by position only where no name says otherwise.
    if table and len(titles) == count and (count == 2 or not table.library):
        if not any(
            title in names and title != name for title, name in zip(titles, names, strict=True)
        ):
            return (
                table.columns,
                ["x", "y"] if count == 2 else [f"column {i}" for i in range(count)],
                table.index,
            )
        if count == 2:
            return table.columns[::-1], [f"column {title!r}" for title in titles[::-1]], table.index
    if table and table.library and (absent := [name for name in names if name not in titles]):
        raise ValueError(
            f"x has no column {absent[0]!r}{labels.nearest(absent[0], titles)}; it needs one for "
            "each variable, and a table of counts goes to update_counts"
        )
    raise ValueError(
        f"without y, x must have {'two' if count == 2 else count} columns, but its shape is "
        f"{np.shape(x)}; for a table of counts use update_counts"
    )


def individuals(x: Any, y: Any, layout: Layout, nan_policy: str) -> tuple[Layout, Data]:
    """The layout with any categories that the data bring, and the position of each row's labels."""
    if nan_policy not in ("raise", "omit", "keep"):
        raise ValueError(f"nan_policy must be 'raise', 'omit' or 'keep', not {nan_policy!r}")
    columns, titles, index = _columns(x, y, layout)
    variables, places = list(layout.variables), []
    for axis, (column, title) in enumerate(zip(columns, titles, strict=True)):
        codes, distinct, declared = labels.factorized(column, title)
        if axis in layout.unknown:
            integer(len(distinct), f"the number of categories of {title}", 0, MAX_CELLS)
            variables[axis] = labels.widened(variables[axis], distinct, declared, name_of(column))
        positions = np.append(labels.positions(variables[axis], distinct), labels.MISSING)[codes]
        if (wrong := positions == labels.UNKNOWN).any():
            at = int(wrong.argmax())
            raise labels.unknown(variables[axis], distinct[codes[at]], title, f" at position {at}")
        if nan_policy == "raise" and (positions < 0).any():
            raise ValueError(
                f"{title} has a missing value at position {(positions < 0).argmax()}; pass "
                "nan_policy='omit' to drop such rows"
            )
        places.append(positions)
    if len(lengths := list(dict.fromkeys(map(len, places)))) > 1:
        raise ValueError(
            f"{' and '.join(titles)} must have one length, not {' and '.join(map(str, lengths))}"
        )
    seen = np.array(places) >= 0
    kept = seen.min(axis=0)
    for pattern in np.unique(seen[:, ~kept], axis=1).T if nan_policy == "keep" else ():
        # Such rows can be dropped without loss exactly when the law of their values is known.
        axes = np.flatnonzero(pattern).tolist()
        if axes and not any(m.known and set(axes) <= set(m.axes) for m in layout.margins):
            raise ValueError(
                f"nan_policy='keep' cannot use the rows that have only {layout.title(axes)}; pass "
                "nan_policy='omit', and give their counts as an Estimated margin"
            )
    rows = tuple(Column(own, own) for own in np.array(places, float)[:, kept])
    return _with_variables(layout, variables), Data(
        rows, layout.names, (NUMBERS,) * len(rows), kept, index
    )


def tally(data: Data, layout: Layout, design: Design, replace: bool | None) -> Sample:
    """The sample of these rows."""
    cells = np.zeros(0, np.intp)
    if data.size:
        cells = np.ravel_multi_index(
            [column.low.astype(np.intp) for column in data.columns], layout.shape
        )
    counts = np.bincount(cells, minlength=math.prod(layout.shape)).astype(float)
    return Sample(counts.reshape(layout.shape), cells.astype(np.int32), design, replace)


def counted(table: Any, layout: Layout, count: Any, size: Any) -> tuple[Layout, Array]:
    """The layout with any categories that the table brings, and its counts."""
    variables = list(layout.variables)
    listing = entries.read(table, "table", layout.names, count, len(variables))
    listing = entries.by_variable(listing, variables, "table").without_totals("table", variables)
    if listing.array and np.isnan(listing.values).any() and not np.nansum(listing.values):
        raise ValueError("table must hold counts, but has only NaN")
    for axis in layout.unknown:
        own = listing.axes[axis]
        variables[axis] = labels.widened(variables[axis], own.labels, own.declared, own.name)
    layout = _with_variables(layout, variables)
    if _ends_in_totals(listing):
        # Totals under another name are dropped, unless the margins have them as categories too.
        last = [labels.plain(axis.labels[-1]) for axis in listing.axes]
        if all(
            len(a.labels) <= len(v.labels) if listing.array else x in v.labels
            for a, v, x in zip(listing.axes, variables, last, strict=True)
        ):
            raise ValueError(
                f"the last line on each axis of table ({listed(last)}) is the sum of the others, "
                "so it looks like a total; drop it from the table and from the margins"
            )
        listing = listing.take(
            np.all([axis.codes < axis.codes.max() for axis in listing.axes], axis=0)
        )
    counts = listing.dense(entries.places(listing, variables, "table"), layout.shape, "table")
    if size is not None:
        return layout, counts * (positive(size, "size") / max(counts.sum(), 1e-300))
    if (broken := counts != np.rint(counts)).any():
        raise ValueError(
            f"table must hold whole counts, but has {counts[broken][0]:.10g}; for weighted counts "
            "or shares pass size=, the effective size of the sample"
        )
    return layout, counts


def _ends_in_totals(listing: entries.Entries) -> bool:
    """Whether the last line on every axis is the sum of the others, beyond any coincidence."""
    shape = [len(axis.labels) for axis in listing.axes]
    if listing.long or min(shape, default=0) < 3 or math.prod(shape) != len(listing.values):
        return False
    table = listing.dense([np.arange(length) for length in shape], shape, "table")
    lines = (np.moveaxis(table, axis, 0) for axis in range(len(shape)))
    inner = table[(slice(-1),) * len(shape)]
    sums = all(np.allclose(own[-1], own[:-1].sum(axis=0), rtol=1e-9) for own in lines)
    return sums and inner.sum() >= 8 and np.ptp(inner) > 0


def require_possible(counts: Array, layout: Layout, possible: Array, name: str) -> None:
    """Raise if a cell that can have no mass has been observed."""
    integer(round(counts.sum()), "the number of observations", 0, MAX_OBSERVATIONS)
    for at in map(tuple, np.argwhere((counts > 0) & ~possible.reshape(layout.shape))):
        why = "the totals and the other zeros leave nothing for it"
        for margin in layout.margins:
            if margin.known and not margin.values[index := tuple(at[i] for i in margin.axes)]:
                label = layout.cell(index, margin.axes)
                why = f"the total of {layout.title(margin.axes)} {label!r} is 0"
        if layout.zeros is not None and layout.zeros[at]:
            why = "zeros marks it as impossible"
        raise ValueError(
            f"{name} has {counts[at]:.0f} in the cell {layout.cell(at)!r}, but {why}; correct the "
            "one or the other"
        )


def check_scale(counts: Array, layout: Layout) -> None:
    """Refuse counts that add up to the population, with margins that no such sample would have."""
    size, known = counts.sum(), [margin for margin in layout.margins if margin.known]
    if not (
        known
        and layout.total
        and layout.total > PERCENTAGES
        and abs(size / layout.total - 1) < _GROSSED_UP
    ):
        return
    statistic, degrees = 0.0, 0
    for margin in known:
        expected = size * margin.values[margin.values > 0] / margin.values.sum()
        seen = summed(counts, margin.axes, counts.ndim)[margin.values > 0]
        statistic, degrees = (
            statistic + ((seen - expected) ** 2 / expected).sum(),
            degrees + len(seen) - 1,
        )
    message = (
        f"table adds up to {size:,.0f}, the size of the population, so it may be a sample that was "
        "grossed up. If so, pass size=, the effective size of the sample, or give update the rows "
        "and their weights. Pass replace=False for a census, or replace=True for so many "
        "independent observations"
    )
    if statistic < 1e-12:
        warn(message, ModelWarning)
    elif size != layout.total or not 1e-3 < special.chdtr(max(degrees, 1), statistic) < 1 - 1e-4:
        raise ValueError(message)


def check_margins(counts: Array, layout: Layout) -> None:
    """Warn of a sample that a right margin would give less than once in a million times."""
    for margin in layout.margins:
        # An estimated margin makes the comparison as uncertain as a smaller sample would.
        size = 1 / (1 / counts.sum() + 1 / margin.size)
        seen = summed(counts, margin.axes, counts.ndim) / counts.sum()
        shares = margin.values + 0.5 * margin.values.sum() / margin.size
        shares = shares / shares.sum()
        # Chernoff's bound on the binomial tail of each total.
        bound = size * (
            special.rel_entr(seen, shares)
            + special.rel_entr((1 - seen).clip(0), 1 - shares + 1e-12)
        )
        if bound.max() > math.log(2e6 * bound.size):
            at = np.unravel_index(bound.argmax(), bound.shape)
            warn(
                f"the sample does not fit the {'known' if margin.known else 'estimated'} "
                f"{layout.title(margin.axes)}: {layout.cell(at, margin.axes)!r} has a share of "
                f"{seen[at]:.3g} in it, and of {shares[at]:.3g} in the totals. The totals are "
                "taken as true; check them and their order, and pass any weights of the sample",
                ModelWarning,
            )

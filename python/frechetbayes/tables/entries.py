"""Tables of numbers as users hold them, in long form: a value, and a label on each axis."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._types import Array
from ..data.alignment import is_xarray, row_labels
from ..data.frames import Split, cells, split
from ..data.numbers import floats, require
from . import labels
from .layout import Variable, listed
from .support import rounding

#: What pandas and spreadsheets call a line of totals. Alone, "all" may well be an answer.
_TOTALS = {"total", "totals", "grand total", "sum", "overall"}


class Axis(NamedTuple):
    """The entries' ``codes`` on one axis, and the ``labels`` that the codes stand for.

    ``declared`` is the order of a categorical type. ``default`` says that the labels are only
    the positions that an unnamed range gives.
    """

    name: str | None
    labels: list[Any]
    codes: Array
    declared: list[Any] | None = None
    default: bool = False

    def take(self, kept: Array) -> "Axis":
        """Of the entries that are kept, with their labels in order of first appearance."""
        used, first, codes = np.unique(self.codes[kept], return_index=True, return_inverse=True)
        order = first.argsort()
        return self._replace(
            labels=[self.labels[i] for i in used[order]], codes=order.argsort()[codes]
        )


class Entries(NamedTuple):
    """Values that are finite and not negative, or NaN. In ``long`` form, a cell may be repeated.

    An ``array`` has no labels at all.
    """

    axes: list[Axis]
    values: Array
    long: bool = False
    array: bool = False

    def take(self, kept: Array) -> "Entries":
        return self._replace(axes=[axis.take(kept) for axis in self.axes], values=self.values[kept])

    def without_totals(self, name: str, categories: Sequence[Variable] = ()) -> "Entries":
        """Without the lines that are labelled as totals, unless those labels are ``categories``."""
        kept = self
        for i, axis in enumerate(self.axes):
            for label in axis.labels:
                text = label.strip() if isinstance(label, str) else ""
                if (text != "All" and text.casefold() not in _TOTALS) or any(
                    label in variable.labels for variable in categories[i : i + 1]
                ):
                    continue
                own = kept.axes[i]
                inside = np.isin(own.codes, [c for c, x in enumerate(own.labels) if x == label])
                stated, rest = (np.nan_to_num(kept.values[part]) for part in (inside, ~inside))
                if rest.any() and abs(stated.sum() - rest.sum()) <= 2 * rounding(rest):
                    kept = kept.take(~inside)
                elif rest.any() and text != "All":
                    raise ValueError(
                        f"{name} has {stated.sum():.10g} under the label {label!r}, but the other "
                        f"labels add up to {rest.sum():.10g}; drop it if it is a total, or "
                        "rename it"
                    )
        return kept

    def dense(self, places: Sequence[Array], shape: Sequence[int], name: str) -> Array:
        """The table in which each axis's labels go to these ``places``; NaN and the rest are 0."""
        at = np.ravel_multi_index(
            [p[a.codes] for p, a in zip(places, self.axes, strict=True)], shape
        )
        if not self.long and len(at) and (repeats := np.bincount(at)).max() > 1:
            entry = np.argmax(at == repeats.argmax())
            twice = tuple(labels.plain(axis.labels[axis.codes[entry]]) for axis in self.axes)
            raise ValueError(
                f"{name} has the label {twice if twice[1:] else twice[0]!r} twice; add its values "
                "up first"
            )
        return np.bincount(at, np.nan_to_num(self.values), int(np.prod(shape))).reshape(shape)


def _axis(column: Any, title: Any, name: str) -> Axis:
    codes, distinct, declared = labels.factorized(column, name)
    if (
        gaps := (codes < 0)
        | np.isin(codes, [i for i, x in enumerate(distinct) if labels.plain(x) is None])
    ).any():
        raise ValueError(f"{name} has a missing label at position {gaps.argmax()}; name it")
    title = None if title is None else str(title)
    return Axis(title, distinct, codes, declared).take(np.ones(len(codes), bool))


def _positions(length: int, title: Any = None) -> Axis:
    return Axis(title, list(range(length)), np.arange(length), default=True)


def _levels(index: Any, name: str) -> list[Axis]:
    """The axes of a pandas index."""
    axes = [_axis(index.get_level_values(i), title, name) for i, title in enumerate(index.names)]
    ranged = type(index).__name__ == "RangeIndex" and index.name is None
    return (
        [axes[0]._replace(default=True)] if ranged and (index.start, index.step) == (0, 1) else axes
    )


def _crossed(groups: Sequence[Sequence[Axis]], values: Array) -> list[Axis]:
    """The axes of the flattened ``values``, each dimension of which has a group of axes."""
    return [
        axis._replace(codes=axis.codes[index.ravel()])
        for group, index in zip(groups, np.indices(values.shape), strict=True)
        for axis in group
    ]


def _numeric(column: Any, name: str) -> bool:
    read_cells = cells(column, name)
    return read_cells.declared is None and not any(
        isinstance(x, str) for x in read_cells.values[:100].tolist()
    )


def _numbers(column: Any, name: str) -> Array:
    read_cells = cells(column, name)
    values = np.full(len(read_cells.present), np.nan)
    values[read_cells.present] = floats(read_cells.values, name)
    return values


def _frame(
    frame: Any, table: Split, name: str, names: Sequence[str], count: Any, width: int | None
) -> Entries:
    titles = list(map(str, table.names))
    if count is not None and str(count) not in titles:
        raise ValueError(
            f"count must name a column of {name} ({listed(table.names)}), not {count!r}"
        )
    named = bool(names) and set(names) <= set(titles)
    others = [title for title in titles if title not in names] if named else titles[-1:]
    texts = [i for i, column in enumerate(table.columns) if not _numeric(column, name)]
    index = (
        [_positions(len(table.columns[0]))] if table.index is None else _levels(table.index, name)
    )
    bare = index[0].default or (index[0].name is None and len(index) == 1 and bool(texts))
    if width is None:
        long = len(titles) > 1 and bare
    else:
        long = named or (
            bare and len(titles) == width + 1 and texts[-1:] == [width - 1] and width > 1
        )
    if long or count is not None:
        if count is None and len(others) != 1:
            raise ValueError(
                f"{name} has a column for each variable, so count must name its column of counts; "
                "for a row for each individual, use update"
            )
        counted = titles.index(others[0] if count is None else str(count))
        keys = (
            [titles.index(title) for title in names]
            if named
            else [i for i in range(len(titles)) if i != counted]
        )
        axes = [_axis(table.columns[i], titles[i], name) for i in keys]
        axes = axes if bare or named else index + axes
        return Entries(axes, _numbers(table.columns[counted], name), long=True)

    # Leading columns of labels, as in a pivot of polars or a CSV file, are the index.
    keys = [i for i, title in enumerate(titles) if bare and (i in texts or title in names)]
    index = [_axis(table.columns[i], titles[i], name) for i in keys] or index
    kept = [i for i in range(len(titles)) if i not in keys]
    values = np.column_stack(
        [np.empty((len(index[0].codes), 0)), *(_numbers(table.columns[i], name) for i in kept)]
    )
    if len(kept) == 1 and width in (None, len(index)):
        return Entries(index, values.ravel())
    if table.index is None:
        columns = [_axis([table.names[i] for i in kept], None, name)]
    else:
        columns = _levels(frame.columns[kept] if keys else frame.columns, name)
    return Entries(_crossed([index, columns], values), values.ravel())


def read(
    values: Any, name: str, names: Sequence[str] = (), count: Any = None, width: int | None = None
) -> Entries:
    """From an array, a mapping, a Series, a DataArray, or a frame in wide or in long form.

    ``names`` and ``width`` are those of the variables, and their number, where they are known.
    """
    frame = nw.dependencies.is_pandas_like_dataframe(values) or isinstance(
        nw.from_native(values, pass_through=True, allow_series=True), nw.DataFrame | nw.LazyFrame
    )
    if (frame or (count is not None and isinstance(values, Mapping))) and (
        table := split(values, name)
    ):
        if not table.columns:
            raise ValueError(f"{name} has no columns")
        entries = _frame(values, table, name, names, count, width)
    elif count is not None:
        raise TypeError(f"count names a column, but {name} is not a frame")
    elif is_xarray(values):
        array = floats(values, name)
        groups = [
            [
                _axis(values.indexes[dim], dim, name)
                if dim in values.indexes
                else _positions(size, str(dim))
            ]
            for dim, size in values.sizes.items()
        ]
        entries = Entries(_crossed(groups, array), array.ravel())
    elif isinstance(values, Mapping):
        keys = [list(values)]
        if width and width > 1:
            for key in values:
                if not (isinstance(key, tuple) and len(key) == width):
                    raise ValueError(
                        f"{name} must name each cell by a tuple of {width} labels, not by {key!r}"
                    )
            keys = [[key[i] for key in values] for i in range(width)]
        entries = Entries(
            [_axis(own, None, name) for own in keys], floats(list(values.values()), name)
        )
    elif (index := row_labels(values)) is not None:
        entries = Entries(_levels(index, name), _numbers(values, name))
    else:
        array = floats(values, name)
        entries = Entries(
            _crossed([[_positions(size)] for size in array.shape], array), array.ravel(), array=True
        )
    if entries.values.ndim != 1:
        raise ValueError(f"{name} must hold one number for each label")
    numbers = entries.values
    require(
        np.isnan(numbers) | (np.isfinite(numbers) & (numbers >= 0)),
        numbers,
        name,
        "be finite and not negative",
    )
    return entries


def by_variable(entries: Entries, variables: Sequence[Variable], name: str) -> Entries:
    """With its axes in the order of the variables: by name where they have the variables' names."""
    names = [variable.name for variable in variables]
    if len(entries.axes) != len(names):
        shape, own = (
            tuple(len(part.labels) for part in parts) for parts in (variables, entries.axes)
        )
        raise ValueError(f"{name} must have the shape {shape} of the totals, not {own}")
    titles = [axis.name for axis in entries.axes]
    if len(set(names)) < len(names):
        return entries
    unnamed = iter([axis for axis in entries.axes if axis.name not in names])
    if len(set(titles) & set(names)) != sum(title in names for title in titles):
        raise ValueError(f"{name} has two axes of one name, {listed(titles)}; rename one")
    return entries._replace(
        axes=[entries.axes[titles.index(n)] if n in titles else next(unnamed) for n in names]
    )


def places(entries: Entries, variables: Sequence[Variable], name: str) -> list[Array]:
    """The position among the categories of each label of each axis."""
    result = []
    for axis, variable in zip(entries.axes, variables, strict=True):
        at, length = labels.positions(variable, axis.labels), len(variable.labels)
        bare = axis.default and (entries.array or (at < 0).all())
        if bare and len(at) != length:
            shape, own = (
                tuple(len(part.labels) for part in parts) for parts in (variables, entries.axes)
            )
            raise ValueError(f"{name} must have the shape {shape} of the totals, not {own}")
        # Labels are set aside only where the other side has none.
        text = all(labels.number(label) is None for label in axis.labels)
        ranged = text and variable.labels == tuple(range(length))
        nameless = (ranged or not variable.labelled) and len(at) == length and (at < 0).any()
        if bare or (nameless and not entries.long):
            result.append(np.arange(length))
        else:
            result.append(labels.known(variable, axis.labels, name))
    return result

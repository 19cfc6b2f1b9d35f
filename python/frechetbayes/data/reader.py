"""The one reader of observations: any number of columns, as users hold them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._types import Array
from .alignment import join, locate, row_labels, time_order
from .arguments import Labels
from .coding import NUMBERS, Coding, Label, coded
from .frames import Split, as_table, cells, name_of, split
from .numbers import require
from .pairs import Column, Interval

#: The codings that margins fix, by position or by column name; None leaves one to the data.
Codings: TypeAlias = Sequence[Coding | None] | Mapping[Any, Coding | None]


class Data(NamedTuple):
    """Checked observations.

    Attributes
    ----------
    columns
        For each variable, intervals (low, high] of codes. A gap is (-inf, inf).
    names
        The user's name for each variable, or None.
    codings
        What the codes of each variable stand for.
    kept
        For each row that was given, whether it is here.
    index
        The labels of the rows that were given, as a pandas index; or None.
    library
        Whose frame the data were, such as "pandas"; empty for arrays and separate columns.
    """

    columns: tuple[Column, ...]
    names: tuple[Label | None, ...]
    codings: tuple[Coding, ...]
    kept: Array
    index: Any = None
    library: str = ""

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.columns[0].low)

    @property
    def omitted(self) -> int:
        """How many rows were dropped for a missing value."""
        return len(self.kept) - self.size

    @property
    def time_order(self) -> Array | None:
        """The positions of the rows from first to last, if they are labelled by times."""
        return None if self.index is None else time_order(self.index[self.kept])

    def per_row(self, values: Any, name: str) -> tuple[Array, Coding]:
        """The codes, for the rows that are here, of one more column such as weights or clusters."""
        column, coding = _column(values, name, None)
        index, rows = row_labels(values), None
        if index is not None and self.index is not None:
            rows = locate(self.index, index, ("the data", name))
        if rows is None and len(column.low) != len(self.kept):
            raise ValueError(
                f"{name} must have one value for each of the {len(self.kept):,} rows, "
                f"not {len(column.low):,}"
            )
        codes = _reindexed(column, rows).low
        if (missing := np.isnan(codes) & self.kept).any():
            raise ValueError(f"{name} has no value for the row at position {missing.argmax()}")
        return codes[self.kept], coding

    def recoded(self, codings: Sequence[Coding]) -> "Data":
        """The same observations in other codings."""
        parts = zip(self.columns, self.codings, codings, _titles(self.names), strict=True)
        return self._replace(columns=tuple(_recoded(*p) for p in parts), codings=tuple(codings))

    def in_order(self) -> "Data":
        """The data for a model that needs every variable ordered; unordered labels are refused."""
        return self.recoded(list(map(Coding.in_order, self.codings, _titles(self.names))))

    def joined(self, later: "Data") -> "Data":
        """These rows and then ``later`` ones, in codings that hold both, without row labels."""
        codings = [
            old.merged(new) if not column.missing.all() else new
            for old, new, column in zip(self.codings, later.codings, self.columns, strict=True)
        ]
        first, second = self.recoded(codings), later.recoded(codings)
        return Data(
            tuple(map(Column.joined, first.columns, second.columns)),
            tuple(b if a is None else a for a, b in zip(self.names, later.names, strict=True)),
            tuple(codings),
            np.concatenate([self.kept, later.kept]),
            library=self.library or later.library,
        )

    def table(self, codes: Array, index: Any = None) -> Any:
        """Rows of codes in the form in which the data came: a frame with labels, or an array."""
        return as_table(codes, self.names, self.codings, self.library, index)


def read(
    x: Any,
    y: Any = None,
    *,
    nan_policy: str | None = "raise",
    width: int | None = None,
    codings: Codings = (),
    names: Sequence[Label | None] = (),
) -> Data:
    """Two columns ``x`` and ``y``; or, without ``y``, the columns of the table ``x``.

    Parameters
    ----------
    x, y
        A column is a list, an array, a Series, a DataArray or an `Interval`. A table is a frame,
        a mapping of columns, a Dataset or an array of rows. Labelled rows are paired by label.
    nan_policy
        "raise", "omit" or "keep"; None refuses gaps where the user has no such option.
    width
        The number of columns that there must be.
    codings
        Those that margins fix. `NUMBERS` refuses text, and reads classes as intervals.
    names
        Those of earlier data: a table that has them all is read by them, whatever else it has.
    """
    if x is None:
        raise TypeError("x is missing: give x and y, or one table with a column for each variable")
    if y is None:
        table = _table(x, width, names)
    else:
        table = Split([x, y], [_single_name(x, "x"), _single_name(y, "y")])
    if width is not None and len(table.columns) != width:
        raise ValueError(f"the data must have {width} columns, not {len(table.columns)}")
    return _read(table, _titles(table.names), nan_policy, codings)


def read_column(
    values: Any, name: str, *, nan_policy: str | None = "raise", coding: Coding | None = None
) -> Data:
    """One column, which errors call ``name``. The options are those of `read`."""
    return _read(Split([values], [_single_name(values, name)]), [name], nan_policy, [coding])


def _single_name(column: Any, name: str) -> Label | None:
    table = split(column, name) if hasattr(column, "columns") else None
    return table.names[0] if table and table.names else name_of(column)


def _titles(names: Sequence[Label | None]) -> list[str]:
    """What errors call the columns."""
    if len(names) == 2:
        return ["x", "y"]
    distinct = None not in names and len(set(names)) == len(names)
    return [f"column {name if distinct else position!r}" for position, name in enumerate(names)]


def _table(x: Any, width: int | None, names: Sequence[Label | None]) -> Split:
    if isinstance(x, Interval):
        raise TypeError("y is missing: an Interval stands for one variable")
    table = split(x, "x")
    if table is None and np.shape(x) == (0,):
        return Split([np.empty(0)] * (width or 2), [None] * (width or 2))
    if table is None and width and np.shape(x) == (width,) and row_labels(x) is None:
        table = split([list(x)], "x")
    table = table and table.named(names)
    if table is None or len(table.columns) < 2 or len(table.columns) != (width or len(table.names)):
        count = {None: "two or more", 2: "two"}.get(width, width)
        has = f"it has {len(table.columns)}" if table and table.library else None
        raise ValueError(
            f"without y, x must have {count} columns, but {has or f'its shape is {np.shape(x)}'}"
        )
    return table


def _read(table: Split, titles: list[str], nan_policy: str | None, codings: Codings) -> Data:
    if nan_policy not in (None, "raise", "omit", "keep"):
        raise ValueError(f"nan_policy must be 'raise', 'omit' or 'keep', not {nan_policy!r}")
    if isinstance(codings, Mapping):
        codings = [codings.get(name) for name in table.names]
    targets = codings or [None] * len(titles)
    if len(targets) != len(titles):
        raise ValueError(f"there are {len(targets)} margins, but {len(titles)} columns of data")
    given = {
        title: _from_scipy(values, title, len(titles) > 1)
        for title, values in zip(titles, table.columns, strict=True)
    }
    columns, own = zip(*map(_column, given.values(), titles, targets), strict=True)
    index = table.index
    if not table.library or table.library == "mapping":
        outer = None if nan_policy is None else nan_policy == "keep"
        index, rows = join({title: row_labels(values) for title, values in given.items()}, outer)
        columns = tuple(map(_reindexed, columns, map(rows.get, titles)))
    lengths = [len(column.low) for column in columns]
    if len(set(lengths)) > 1:
        raise ValueError(
            f"{' and '.join(titles)} must have one length, not {' and '.join(map(str, lengths))}"
        )
    kept = np.ones(lengths[0], bool)
    for title, column in zip(titles, columns, strict=True):
        missing = _missing(column, title, nan_policy)
        if nan_policy == "omit":
            kept &= ~missing
    if nan_policy == "keep":
        columns = tuple(map(_with_gaps, columns))
    elif not kept.all():
        columns = tuple(column.take(kept) for column in columns)
    return Data(columns, tuple(table.names), own, kept, index, table.library)


def _from_scipy(values: Any, name: str, paired: bool) -> Any:
    if not hasattr(values, "num_censored"):
        return values
    interval = Interval.from_scipy(values)
    low, high = interval.low, interval.high
    kinds = np.isinf(low) + 2 * np.isinf(high) + 4 * (low < high)
    if paired and len(np.unique(kinds)) > 1:
        raise ValueError(
            f"{name} is a CensoredData, which regroups its values by kind of censoring and so "
            "forgets their rows; pass Interval(values, np.where(censored, np.inf, values)), or "
            f"Interval.from_scipy({name}) if the other columns are in its regrouped order"
        )
    return interval


def _column(values: Any, name: str, target: Coding | None) -> tuple[Column, Coding]:
    """One column with NaN for its gaps, in the ``target`` coding or else in its own."""
    if isinstance(values, Interval):
        low, high = cells(values.low, name).values, cells(values.high, name).values
        column, coding = Column(low, low if np.array_equal(low, high) else high), NUMBERS
    elif isinstance(values, Labels):
        column, coding = Column(values.codes, values.codes), values.coding
    else:
        given = cells(values, name)
        codes, coding = coded(given.values, name, given.declared, target)
        if len(codes) < len(given.present):
            codes, known = np.full(len(given.present), np.nan), codes
            codes[given.present] = known
        column = Column(codes, codes)
    return (column, coding) if target is None else (_recoded(column, coding, target, name), target)


def _recoded(column: Column, coding: Coding, target: Coding, name: str) -> Column:
    if coding == target:
        return column
    gaps = column.missing
    if coding.labels == () and (column.low < column.high)[~gaps].any():
        raise TypeError(f"{name} is an Interval of numbers, but its values must be categories")
    codes = np.where(gaps, np.nan, column.high)
    if coding.bounds and not target.labels:
        ends = np.array([*coding.bounds, (np.nan, np.nan)])
        recoded = Column(*ends[np.nan_to_num(codes, nan=-1).astype(np.intp)].T.copy())
    else:
        recoded = Column(*2 * [coding.recode(codes, target, name)])
    return _with_gaps(recoded) if gaps.any() else recoded


def _reindexed(column: Column, rows: Array | None) -> Column:
    """The given rows of a column, with NaN at -1."""
    return column if rows is None else column.joined(Column(*2 * [np.full(1, np.nan)])).take(rows)


def _missing(column: Column, name: str, nan_policy: str | None) -> Array:
    """Where a column has gaps, having refused infinite values and gaps that are not allowed."""
    low, high = column
    if np.isfinite(low).all() and (column.exact or np.isfinite(high).all()):
        return np.zeros(len(low), bool)
    missing = np.isnan(low) | np.isnan(high)
    if nan_policy in (None, "raise") and missing.any():
        mend = "drop such rows"
        if nan_policy:
            mend = "pass nan_policy='keep' to use what such rows have, or 'omit' to drop them"
        raise ValueError(f"{name} has a missing value at position {missing.argmax()}; {mend}")
    require(missing | np.isfinite(low) | (low < high), low, name, "be finite")
    return missing


def _with_gaps(column: Column) -> Column:
    missing = np.isnan(column.low) | np.isnan(column.high)
    if not missing.any():
        return column
    return Column(np.where(missing, -np.inf, column.low), np.where(missing, np.inf, column.high))

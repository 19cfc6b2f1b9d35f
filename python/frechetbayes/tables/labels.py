"""Categories, and tables and samples as users hold them, put in the order of those categories."""

from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ..data.numbers import floats, frozen, non_negative, require
from ..data.pairs import aligned, missing_rule

_UNKNOWN, _MISSING = -1, -2


def plain(label: Any) -> Any:
    """A label as a built-in value; one of any other kind, such as a date, is known by its text."""
    if isinstance(label, np.datetime64):
        label = label.astype("datetime64[us]")
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, tuple):
        return tuple(map(plain, label))
    if label is None or type(label).__name__ in ("NAType", "NaTType", "MaskedConstant"):
        return None
    if isinstance(label, int | float):
        return label if label == label else None
    return str(label)


def listed(labels: Sequence[Any]) -> str:
    return ", ".join(map(repr, labels[:8])) + (", ..." if len(labels) > 8 else "")


class Categories(NamedTuple):
    """One side of a table. Without labels of the user's, the labels are the positions."""

    name: str
    labels: tuple[Any, ...]
    totals: Array
    labelled: bool

    @classmethod
    def of(cls, values: Any, name: str) -> "Categories":
        """From totals as an array, a mapping, a Series or a frame of one column."""
        if isinstance(values, cls):
            return values
        if getattr(values, "ndim", 0) == 2 and hasattr(values, "iloc") and values.shape[1] == 1:
            values = values.iloc[:, 0]
        keyed = isinstance(values, Mapping)
        totals = non_negative(list(values.values()) if keyed else values, name)
        if totals.ndim != 1 or not totals.size:
            raise ValueError(
                f"{name} must hold one total for each category, not the shape {totals.shape}"
            )
        index = getattr(values, "index", None) if hasattr(values, "iloc") else None
        labelled = keyed or (index is not None and not _by_position(index))
        source: Any = values if keyed else index if labelled else range(len(totals))
        labels = tuple(map(plain, source))
        if None in labels:
            raise ValueError(
                f"{name} has a missing label at position {labels.index(None)}; name it"
            )
        _require_distinct(labels, name)
        title = getattr(index, "name", None)
        return cls(name if title is None else str(title), labels, frozen(totals), labelled)

    def positions(self, labels: Iterable[Any]) -> Array:
        """Where each label is; negative if it is unknown or missing."""
        places = {label: i for i, label in enumerate(self.labels)} | {None: _MISSING}
        return np.array([places.get(plain(label), _UNKNOWN) for label in labels], np.intp)

    def known(self, labels: Sequence[Any], name: str) -> Array:
        """The positions of labels that must all be there."""
        found = self.positions(labels)
        if (found < 0).any():
            raise self.unknown(labels[int((found < 0).argmax())], name)
        return found

    def unknown(self, label: Any, name: str, where: str = "") -> ValueError:
        mend = "correct it" if self.labelled else "give the totals as a mapping or a Series"
        return ValueError(
            f"{name} has the label {plain(label)!r}{where}, which is not among those of "
            f"{self.name} ({listed(self.labels)}); {mend}"
        )


def _by_position(index: Any) -> bool:
    return type(index).__name__ == "RangeIndex" and index.start == 0 and index.step == 1


def _require_distinct(labels: Sequence[Any], name: str) -> None:
    seen = set()
    for label in labels:
        if label in seen:
            raise ValueError(f"{name} has the label {label!r} twice; add its values up first")
        seen.add(label)


def _matched(index: Any, side: Categories, name: str, complete: bool) -> Array:
    """The position in ``side`` of each line of a frame."""
    labels = [plain(label) for label in index]
    _require_distinct(labels, name)
    nameless = not side.labelled or (_by_position(index) and (side.positions(labels) < 0).all())
    if nameless and len(labels) == len(side.labels) and set(labels) != set(side.labels):
        return np.arange(len(labels))
    found = side.known(labels, name)
    if complete and len(absent := np.setdiff1d(np.flatnonzero(side.totals), found)):
        raise ValueError(
            f"{name} lacks the label {side.labels[absent[0]]!r} of {side.name}; add it"
        )
    return found


def table(
    values: Any, rows: Categories, columns: Categories, name: str, *, complete: bool = False
) -> Array:
    """A non-negative table, from an array, a frame, or a mapping or Series keyed by pairs.

    Labelled input may leave out lines, which are then 0, unless it must be ``complete``.
    """
    shape = len(rows.labels), len(columns.labels)
    names = [str(n) for n in getattr(getattr(values, "index", None), "names", ())]
    names += [str(n) for n in getattr(getattr(values, "columns", None), "names", ())]
    if names == [columns.name, rows.name] and rows.name != columns.name:
        raise ValueError(f"{name} has {columns.name} along its rows, not {rows.name}; transpose it")
    out = np.zeros(shape)
    if hasattr(values, "columns") and hasattr(values, "iloc"):
        j, h = (
            _matched(values.index, rows, name, complete),
            _matched(values.columns, columns, name, complete),
        )
        out[np.ix_(j, h)] = floats(values, name)
    elif isinstance(values, Mapping) or len(names) == 2:
        keys = list(values.keys())
        _require_distinct([plain(key) for key in keys], name)
        out[_cells(keys, rows, columns, name)] = floats(
            [value for _, value in values.items()], name
        )
    else:
        out = floats(values, name)
        if out.shape != shape:
            raise ValueError(f"{name} must have the shape {shape} of the totals, not {out.shape}")
    require(np.isfinite(out) & (out >= 0), out, name, "be finite and not negative")
    return out


def _cells(
    pairs: Sequence[Any], rows: Categories, columns: Categories, name: str
) -> tuple[Array, Array]:
    for pair in pairs:
        if not (isinstance(pair, tuple | list) and len(pair) == 2):
            raise ValueError(f"{name} must name each cell by a pair (row, column), not by {pair!r}")
    return rows.known([p[0] for p in pairs], name), columns.known([p[1] for p in pairs], name)


def mask(values: Any, rows: Categories, columns: Categories, name: str) -> Array:
    """Marked cells, from a table of booleans or from tuples (row label, column label)."""
    marked = np.zeros((len(rows.labels), len(columns.labels)), bool)
    if values is None:
        return marked
    if isinstance(values, list | tuple | set | frozenset):
        items = [item for line in values if isinstance(line, tuple | list) for item in line]
        flags = any(isinstance(item, bool | np.bool_) for item in items)
        texts = any(isinstance(item, str) for item in items)
        if texts or (not flags and all(isinstance(line, tuple) for line in values)):
            marked[_cells(list(values), rows, columns, name)] = True
            return marked
    given = table(values, rows, columns, name)
    require(
        (given == 0) | (given == 1),
        given,
        name,
        "hold booleans, or be a list of tuples (row, column)",
    )
    return given == 1


def _positions(values: Any, side: Categories, name: str) -> Array:
    """The position of each observed label, looking each distinct one up once."""
    if isinstance(values, str | bytes) or not isinstance(values, Iterable):
        values = [values]
    if getattr(values, "ndim", 1) == 2 and values.shape[1] == 1:
        values = values.iloc[:, 0] if hasattr(values, "iloc") else values[:, 0]
    if getattr(values, "ndim", 1) != 1:
        raise ValueError(f"{name} must be one column, but its shape is {values.shape}")
    if hasattr(values, "factorize"):
        codes, distinct = values.factorize()
    elif type(values) is np.ndarray and values.dtype != object:
        distinct = np.unique(values)
        codes = np.searchsorted(distinct, values)
    else:
        seen: dict[Any, int] = {}
        masked = np.ma.isMaskedArray(values)
        try:
            items = values.tolist() if masked else values
            codes = np.array([seen.setdefault(item, len(seen)) for item in items], np.intp)
        except TypeError:
            raise TypeError(
                f"{name} must be one column of labels, such as strings or integers"
            ) from None
        distinct = list(seen)
    found = np.append(side.positions(distinct), _MISSING)[codes]
    if (found == _UNKNOWN).any():
        at = int((found == _UNKNOWN).argmax())
        raise side.unknown(distinct[codes[at]], name, f" at position {at}")
    return found


def _halves(both: Any) -> tuple[Any, Any]:
    if both is None:
        raise TypeError("x is missing: give x and y, or one array with two columns")
    rows = both if hasattr(both, "shape") else np.array(both, dtype=object)
    if rows.shape == (0,):
        return rows, rows
    if rows.ndim != 2 or rows.shape[1] != 2:
        raise ValueError(
            f"without y, x must have two columns, but its shape is {rows.shape}; for a table of "
            "counts use update_counts"
        )
    picker = rows.iloc if hasattr(rows, "iloc") else rows
    return picker[:, 0], picker[:, 1]


def tally(x: Any, y: Any, rows: Categories, columns: Categories, nan_policy: str) -> Array:
    """The table of counts of observed pairs of labels."""
    refuse_missing = missing_rule(nan_policy)
    x, y = _halves(x) if y is None else (x, aligned(x, y))
    if [getattr(side, "name", None) for side in (y, x)] == [
        rows.name,
        columns.name,
    ] and x.name != y.name:
        raise ValueError(f"x must be {rows.name} and y must be {columns.name}; exchange them")
    j, h = _positions(x, rows, "x"), _positions(y, columns, "y")
    if len(j) != len(h):
        raise ValueError(f"x and y must have one length, not {len(j)} and {len(h)}")
    refuse_missing(j < 0, "x")
    refuse_missing(h < 0, "y")
    shape = len(rows.labels), len(columns.labels)
    cells = (j * shape[1] + h)[(j >= 0) & (h >= 0)]
    return np.bincount(cells, minlength=shape[0] * shape[1]).reshape(shape).astype(float)

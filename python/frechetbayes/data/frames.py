"""The columns of frames, Series and arrays of any library, and frames to give back."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import narwhals.stable.v2 as nw
import numpy as np

from .._types import Array
from .alignment import is_xarray, row_labels
from .coding import Coding, Label, as_label, factorized
from .numbers import is_missing, rectangular


class Split(NamedTuple):
    """The columns of a table as its library holds them, and its row labels, if it has any.

    ``library`` is "pandas", "polars" or the like for a frame, and empty for an array.
    """

    columns: list[Any]
    names: list[Label | None]
    index: Any = None
    library: str = ""

    def named(self, names: Sequence[Any]) -> "Split":
        """Just the columns with these names, in their order, if each is here once; else all."""
        if not names or any(name is None or self.names.count(name) != 1 for name in names):
            return self
        columns = [self.columns[self.names.index(name)] for name in names]
        return self._replace(columns=columns, names=list(names))


def name_of(values: Any) -> Label | None:
    """The name of a Series, a DataArray or an `Interval`; else None."""
    name = getattr(values, "name", None)
    return None if name is None or name == "" else as_label(name)


def as_array(values: Any, name: str) -> Array:
    """``values`` as an array in which each keeps its type and its digits."""
    if np.ma.isMaskedArray(values):
        return values
    array = rectangular(values, name)
    # NumPy turns numbers beside text into text, and big integers beside floats into floats.
    if isinstance(values, list | tuple) and array.dtype.kind in "Uf":
        lossy = array.dtype.kind == "U" or (abs(array) >= 2**53).any()
        return np.array(values, object) if lossy else array
    return array


def split(table: Any, name: str) -> Split | None:
    """The columns of a frame, a mapping or an array of rows; None if ``table`` is not a table."""
    if is_xarray(table):
        if hasattr(table, "data_vars"):
            table = table.to_dataframe()[list(table)]
        elif table.ndim == 2:
            return _split_pandas(table.to_pandas())._replace(index=row_labels(table))
    if nw.dependencies.is_pandas_like_dataframe(table):
        return _split_pandas(table)
    if isinstance(table, Mapping):
        return Split(list(table.values()), list(map(as_label, table)), None, "mapping")
    frame = nw.from_native(table, pass_through=True, allow_series=True)
    if isinstance(frame, nw.LazyFrame):
        frame = frame.collect()
    if isinstance(frame, nw.DataFrame):
        columns = [column.to_native() for column in frame.iter_columns()]
        return Split(columns, list(frame.columns), None, frame.implementation.value)
    if isinstance(frame, nw.Series) or not hasattr(table, "__getitem__"):
        return None
    array = as_array(table, name)
    if array.dtype.names:
        return Split([array[field] for field in array.dtype.names], list(array.dtype.names))
    return Split(list(array.T), [None] * array.shape[1]) if array.ndim == 2 else None


def _split_pandas(frame: Any) -> Split:
    # Narwhals refuses repeated column names, which concatenated Series often have.
    columns = [column for _, column in frame.items()]
    return Split(columns, list(map(as_label, frame.columns)), frame.index, "pandas")


class Cells(NamedTuple):
    """A column's values that are ``present``, as codes if its type has ``declared`` a coding."""

    values: Array
    present: Array
    declared: Coding | None = None


def cells(column: Any, name: str) -> Cells:
    """One column, with no digit of an integer lost to a missing value beside it."""
    if len(getattr(column, "shape", ())) == 2 and (table := split(column, name)):
        column = table.columns[0] if len(table.columns) == 1 else column
    if type(column).__module__.startswith("pandas") and len(getattr(column, "shape", ())) == 1:
        import pandas as pd

        column = pd.Series(column)
    series = nw.from_native(column, pass_through=True, series_only=True)
    if isinstance(series, nw.Series):
        present = ~series.is_null().to_numpy()
        series = series if present.all() else series.drop_nulls()
        if series.dtype in (nw.Enum, nw.Categorical):
            codes, coding = _categorical(series)
            return Cells(codes, present, coding)
        return Cells(series.to_numpy(), present)
    array = as_array(column, name)
    if array.ndim > 1 and array.shape[1:] != (1,):
        raise ValueError(f"{name} must be one column, but its shape is {array.shape}")
    present, values = ~np.ma.getmaskarray(array).ravel(), np.asarray(array).ravel()
    if values.dtype.kind == "O":
        present &= ~np.fromiter(map(is_missing, values), bool, len(values))
    return Cells(values if present.all() else values[present], present)


def _categorical(series: Any) -> tuple[Array, Coding]:
    ordered = nw.is_ordered_categorical(series)
    if series.implementation.is_pandas_like():
        # Narwhals gives these categories only as text.
        own = series.to_native().cat
        return own.codes.to_numpy(float), Coding.of(own.categories, ordered or own.categories.empty)
    if series.dtype == nw.Enum:
        return factorized(series.to_numpy(), series.dtype.categories, ordered)
    return factorized(series.to_numpy(), series.cat.get_categories() if ordered else None, ordered)


def as_table(
    codes: Array,
    names: Sequence[Label | None],
    codings: Sequence[Coding],
    library: str,
    index: Any = None,
) -> Any:
    """Rows of codes as the user's values: a frame of ``library``, or an array if that is empty.

    An array that has labels is one of objects. Only pandas has a use for ``index``.
    """
    columns = [coding.decode(column) for coding, column in zip(codings, codes.T, strict=True)]
    keys = [position if name is None else name for position, name in enumerate(names)]
    if not library:
        if all(coding.boolean or not coding.labels for coding in codings):
            return codes
        return np.column_stack([column.astype(object) for column in columns])
    if library == "mapping":
        return dict(zip(keys, columns, strict=True))
    # Booleans and big integers have labels too, but are not categorical.
    categorical = [not (coding.numeric and coding.ordered) for coding in codings]
    if library == "pandas":
        import pandas as pd

        for i in np.flatnonzero(categorical).tolist():
            columns[i] = pd.Categorical(columns[i], codings[i].labels, codings[i].ordered)
        return pd.DataFrame(dict(enumerate(columns)), index).set_axis(keys, axis=1)
    series = {}
    for key, column, coding, labelled in zip(keys, columns, codings, categorical, strict=True):
        values = column.tolist() if column.dtype == object else column
        series[str(key)] = nw.new_series(str(key), values, backend=library)  # type: ignore[arg-type]
        if labelled and coding.ordered and library == "polars":
            text = series[str(key)].cast(nw.String)
            series[str(key)] = text.cast(nw.Enum(map(str, coding.labels)))
    return nw.from_dict(series).to_native()

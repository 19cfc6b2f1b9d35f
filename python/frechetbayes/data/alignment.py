"""Pairing the rows of several columns by their labels."""

from collections.abc import Mapping
from typing import Any

import numpy as np

from .._types import Array


def is_xarray(values: Any) -> bool:
    """Whether ``values`` is a DataArray or a Dataset."""
    return hasattr(values, "dims") and hasattr(values, "indexes")


def row_labels(values: Any) -> Any:
    """The pandas index of a Series, a frame, a DataArray or an `Interval` of them; else None."""
    if isinstance(values, np.ndarray | list | tuple | float | int):
        return None
    if is_xarray(values):
        return values.indexes.get(next(iter(values.dims), None))
    index = getattr(values, "index", None)
    return index if hasattr(index, "get_indexer") else None


def _with_levels_of(first: Any, second: Any, names: tuple[str, str]) -> Any:
    """The index ``second``, with its levels in the order in which ``first`` names them."""
    ours, theirs = list(first.names), list(second.names)
    if ours == theirs or len(theirs) == 1:
        return second
    if set(ours) == set(theirs) and len(set(ours)) == len(theirs):
        return second.reorder_levels(ours)
    if any(a != b and None not in (a, b) for a, b in zip(ours, theirs, strict=False)):
        raise ValueError(
            f"{names[0]} and {names[1]} have different indexes, with the levels {ours} and "
            f"{theirs}; give the levels the same names"
        )
    return second


def _unpaired(names: tuple[str, str], advice: str = "") -> ValueError:
    return ValueError(
        f"{names[0]} and {names[1]} have different indexes, whose labels do not pair up one to "
        f"one; {advice}align them, or pass .to_numpy() of each to pair them by position"
    )


def locate(wanted: Any, index: Any, names: tuple[str, str]) -> Array | None:
    """The position in ``index`` of each label of ``wanted``, or -1; None if the two are equal."""
    index = _with_levels_of(wanted, index, names)
    if wanted.equals(index):
        return None
    if not (wanted.is_unique and index.is_unique and wanted.nlevels == index.nlevels):
        raise _unpaired(names)
    return index.get_indexer(wanted)


def join(indexes: Mapping[str, Any], outer: bool | None) -> tuple[Any, dict[str, Array]]:
    """The common index of some columns, and the positions of its labels in those that differ.

    An ``outer`` join has every label, in order of first appearance, with the position -1 where
    a column lacks one. Otherwise all must have the same labels; None says that the user cannot
    ask for an outer join. A column whose index is None goes by position.
    """
    labelled = {name: index for name, index in indexes.items() if index is not None}
    if not labelled:
        return None, {}
    (first, common), *others = labelled.items()
    for name, index in others:
        index = _with_levels_of(common, index, (first, name))
        places = locate(index, common, (first, name))
        if places is None or (len(index) == len(common) and (places >= 0).all()):
            continue
        if not (outer and (places >= 0).any() and len(labelled) == len(indexes)):
            offered = outer is False and (places >= 0).any()
            advice = "pass nan_policy='keep' to join them on all their labels, " * bool(offered)
            raise _unpaired((first, name), advice)
        common = common.append(index[places < 0])
    positions = {name: locate(common, index, (first, name)) for name, index in labelled.items()}
    return common, {name: rows for name, rows in positions.items() if rows is not None}


def aligned(first: Any, second: Any, names: tuple[str, str] = ("x", "y")) -> Any:
    """``second`` in the order of ``first``, where both carry labels."""
    if is_xarray(first) and is_xarray(second) and set(first.dims) == set(second.dims):
        for dim in first.dims:
            both = {names[0]: first.indexes.get(dim), names[1]: second.indexes.get(dim)}
            second = second.isel({dim: join(both, None)[1].get(names[1], slice(None))})
        return second.transpose(*first.dims)
    both = {names[0]: row_labels(first), names[1]: row_labels(second)}
    order = join(both, None)[1].get(names[1])
    if order is None:
        return second
    return second[order] if is_xarray(second) else second.take(order)


def time_order(index: Any) -> Array | None:
    """The positions of the rows from first to last, if their labels are times; else None."""
    if index is None or index.inferred_type not in _TIMES:
        return None
    return index.argsort(kind="stable")


_TIMES = {"datetime64", "datetime", "date", "period", "timedelta64", "timedelta"}

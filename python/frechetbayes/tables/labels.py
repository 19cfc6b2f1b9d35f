"""Labels as users hold them, matched to the categories of a variable."""

import datetime
import difflib
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._types import Array
from ..data.frames import cells
from ..data.numbers import is_missing
from .layout import Variable, listed

UNKNOWN, MISSING = -1, -2


def plain(label: Any) -> Any:
    """A label as a built-in value; one of any other kind, such as a date, is known by its text."""
    if isinstance(label, np.datetime64):
        label = label.astype("datetime64[us]")
    if isinstance(label, np.generic):
        label = label.item()
    if isinstance(label, tuple):
        return tuple(map(plain, label))
    if is_missing(label):
        return None
    return label if isinstance(label, int | float) else str(label)


def number(label: Any) -> float | None:
    """The number that a label is, or spells as a code in a text file does; else None."""
    if isinstance(label := plain(label), str):
        text = label.strip()
        try:
            value = {"true": 1, "false": 0}.get(text.lower(), int(text) if text.isdigit() else text)
            label = float(value) if isinstance(value, str) else value
        except ValueError:
            return None
    return label if isinstance(label, int | float) and label == label else None


def rank(label: Any) -> Any:
    """Where a label stands on a natural scale, as a number, a class or a time does; else None."""
    label = getattr(label, "left", getattr(label, "start_time", label))
    if isinstance(label, datetime.date | np.datetime64):
        return int(np.array(label, "datetime64[us]").astype(np.int64))
    return number(label)


def in_natural_order(labels: Sequence[Any]) -> list[Any]:
    """Distinct labels, sorted on their natural scale, or else as text."""
    return sorted(labels, key=str if None in map(rank, labels) else rank)


def factorized(column: Any, name: str) -> tuple[Array, list[Any], list[Any] | None]:
    """A column's codes, with -1 at a gap; the values they stand for; and any order of its type."""
    if isinstance(column, list | tuple):
        # A label may itself be a tuple.
        column = np.fromiter(column, object, len(column))
    entries = cells(column, name)
    if entries.values.dtype == object:
        seen: dict[Any, int] = {}
        try:
            codes = np.array([seen.setdefault(item, len(seen)) for item in entries.values], np.intp)
        except TypeError:
            raise TypeError(
                f"{name} must be one column of labels, such as strings or integers"
            ) from None
        distinct = list(seen)
    else:
        values, codes = np.unique(entries.values, return_inverse=True)
        distinct = list(values)
    every, coding = np.full(len(entries.present), -1), entries.declared
    every[entries.present] = codes
    if coding is None:
        return every, distinct, None
    distinct = [coding.labels[int(code)] for code in distinct]
    return every, distinct, list(coding.labels) if coding.ordered else None


def positions(variable: Variable, labels: Sequence[Any]) -> Array:
    """Where each label is among the categories, or `UNKNOWN` or `MISSING`.

    A CSV file turns a whole column of numbers into text, or of text into numbers. So labels that
    are all of one of these kinds also match the categories of the other that they spell.
    """
    labels = list(map(plain, labels))
    places = {label: i for i, label in enumerate(variable.labels)} | {None: MISSING}
    kinds = {isinstance(label, str) for label in labels if label is not None}
    spelled: dict[Any, int] = {}
    for i, label in enumerate(variable.labels):
        if kinds == {not isinstance(label, str)} and (value := number(label)) is not None:
            spelled[value] = UNKNOWN if value in spelled else i
    codes = [places.get(label, spelled.get(number(label), UNKNOWN)) for label in labels]
    return np.array(codes, np.intp)


def nearest(label: Any, labels: Sequence[Any]) -> str:
    """A clause that names the label that was probably meant, if there is one."""
    texts = {str(known).strip().casefold(): known for known in labels}
    near = difflib.get_close_matches(str(label).strip().casefold(), texts, 1)
    return f"; the nearest is {texts[near[0]]!r}" if near else ""


def unknown(variable: Variable, label: Any, name: str, where: str = "") -> ValueError:
    """The error for a label that is not one of a variable's."""
    label = plain(label)
    mend = "correct it" if variable.labelled else "give the totals as a mapping or a Series"
    return ValueError(
        f"{name} has the label {label!r}{where}, which is not among those of {variable.name} "
        f"({listed(variable.labels)}){nearest(label, variable.labels)}; {mend}"
    )


def known(variable: Variable, labels: Sequence[Any], name: str) -> Array:
    """The positions of labels that must all be there."""
    places = positions(variable, labels)
    if (places < 0).any():
        raise unknown(variable, labels[int((places < 0).argmax())], name)
    return places


def widened(
    variable: Variable, labels: Sequence[Any], declared: Sequence[Any] | None, name: Any
) -> Variable:
    """A variable whose categories come from the data, with any of these that it lacks.

    The first data also give their ``name`` to a side of a two-way table.
    """
    if not variable.labels and variable.name in ("rows", "columns") and name is not None:
        variable = variable._replace(name=str(name))
    labels = list(declared or labels)
    added = [x for x, at in zip(labels, positions(variable, labels), strict=True) if at == UNKNOWN]
    if not added:
        return variable
    every = [*variable.labels, *added]
    if (
        declared
        and (positions(variable._replace(labels=tuple(map(plain, declared))), every) >= 0).all()
    ):
        every = list(declared)
    elif variable.ordered and len(every) > 2 and None in map(rank, every):
        raise ValueError(
            f"{variable.name} is ordered, but its labels ({listed(list(map(plain, every)))}) have "
            "no order; give them an ordered categorical type"
        )
    else:
        every = in_natural_order(every)
    return variable._replace(labels=tuple(dict.fromkeys(map(plain, every))))

"""How a variable's values, be they numbers, booleans or labels, are held as floats."""

import decimal
import difflib
import itertools
import math
import numbers
import re
from collections.abc import Iterable
from typing import Any, NamedTuple, TypeAlias

import numpy as np

from .._types import Array
from .arguments import Booleans, Labels
from .numbers import floats, is_missing

Label: TypeAlias = str | int | float | bool

_DECIMAL = re.compile(r"\s*[-+]?[\d,]*\.\d+([eE][-+]?\d+)?\s*")
_END = r"(-?(?:inf|\d+\.?\d*(?:e[-+]?\d+)?))"
_CLASS = re.compile(rf"([(\[]){_END}, {_END}([)\]])")


def as_label(value: Any) -> Label:
    """A Python number, boolean or string as it is; anything else as its text."""
    if isinstance(value, np.number | np.bool_ | np.str_):
        value = value.item()
    return value if type(value) in (str, int, float, bool) else str(value)


class Coding(NamedTuple):
    """The categories of a variable, which are held as the codes 0, 1, 2, ...

    Numbers have no ``labels`` and are their own codes. ``bounds`` has the ends (low, high] of
    categories that are classes of numbers, as `pandas.cut` makes them.
    """

    labels: tuple[Label, ...] = ()
    ordered: bool = True
    bounds: tuple[tuple[float, float], ...] = ()

    @classmethod
    def of(cls, categories: Iterable[Any], ordered: bool) -> "Coding":
        """The coding of these categories, in this order."""
        labels = tuple(map(as_label, categories))
        bounds = tuple(filter(None, map(_ends, labels)))
        return cls(labels, ordered, bounds if len(bounds) == len(labels) else ())

    @property
    def boolean(self) -> bool:
        """Whether the labels are False and True."""
        return self.labels == (False, True) and type(self.labels[0]) is bool

    @property
    def numeric(self) -> bool:
        """Whether the values are numbers, and any order that they have is that of numbers."""
        if any(isinstance(label, str) for label in self.labels):
            return False
        return all(a < b for a, b in itertools.pairwise(self.labels))  # type: ignore[operator]

    def encode(self, values: Any, name: str) -> Array:
        """The codes of values at which a question is asked, in their shape; NaN if missing.

        Among increasing numbers, one that is no label lies half way between two codes.
        """
        if not self.labels or self.boolean:
            return floats(values, name)
        array = np.asarray(values, dtype=object)
        codes, own = factorized(array.ravel())
        if not (self.numeric and self.ordered and own.numeric):
            return own.recode(codes, self, name).reshape(array.shape)
        known, asked = np.array(self.labels, object), np.array(own.labels, object)
        places = (known.searchsorted(asked) + known.searchsorted(asked, "right") - 1) / 2
        return _looked_up(places, codes).reshape(array.shape)

    def decode(self, codes: Array) -> Array:
        """The values that ``codes`` stand for. Among labels, a missing one is None."""
        if not self.labels:
            return codes
        missing = np.isnan(codes)
        text = any(isinstance(label, str) for label in self.labels)
        table = np.array(self.labels, object if text else None)
        values = table[np.rint(np.where(missing, 0, codes)).clip(0, len(table) - 1).astype(np.intp)]
        return np.where(missing, None, values) if missing.any() else values  # type: ignore[call-overload]

    def argument(self, codes: Array) -> Any:
        """What a user's function gets for ``codes``: it compares in the declared order."""
        if not self.labels:
            return codes
        if self.boolean:
            return np.asarray(codes, float).view(Booleans)
        if self.numeric:
            return self.decode(codes).astype(float)
        return Labels(codes, self)

    def recode(self, codes: Array, target: "Coding", name: str) -> Array:
        """``codes`` of this coding as those of ``target``, whose order must not be another."""
        if self == target:
            return codes
        if not self.labels:
            codes, own = factorized(codes)
            return own.recode(codes, target, name) if own.labels else codes
        if not target.labels:
            return _looked_up(self._as_numbers(name), codes)
        position = {label: code for code, label in enumerate(target.labels)}
        table = np.array([position.get(label, np.nan) for label in self.labels], float)
        shared = table[~np.isnan(table)]
        if self.ordered and target.ordered and not self.boolean and (np.diff(shared) < 0).any():
            raise ValueError(
                f"{name} has its categories in the order {_listed(self.labels)}, but they were "
                f"declared as {_listed(target.labels)}; use one order"
            )
        recoded = _looked_up(table, codes)
        if (unknown := np.isnan(recoded) & ~np.isnan(codes)).any():
            label = self.labels[int(codes[unknown.argmax()])]
            raise ValueError(
                f"{name} has {label!r} at position {unknown.argmax()}, which is not one of its "
                f"categories; {target._suggestion(label)}"
            )
        return recoded

    def _as_numbers(self, name: str) -> Array:
        if text := [label for label in self.labels if isinstance(label, str)]:
            raise TypeError(
                f"{name} must hold real numbers, but has {text[0]!r}; convert it first, or give "
                "categories a margin of their own: None or Empirical(labels)"
            )
        if self.ordered and not self.numeric:
            raise ValueError(
                f"{name} has its categories in the order {_listed(self.labels)}, but its margin "
                "is one of increasing numbers; convert it to numbers, or give it a margin in the "
                "same order: None or Empirical(labels)"
            )
        return np.array(self.labels, float)

    def _suggestion(self, label: Label) -> str:
        texts = {str(known).strip().casefold(): known for known in self.labels}
        near = difflib.get_close_matches(str(label).strip().casefold(), texts, 1)
        return f"the nearest is {texts[near[0]]!r}" if near else f"they are {_listed(self.labels)}"

    def merged(self, other: "Coding") -> "Coding":
        """The coding for values of both, such as earlier data and later."""
        if self == other:
            return self
        if self.ordered and other.ordered and self.numeric and other.numeric:
            both = self.labels and other.labels
            return Coding(tuple(sorted({*self.labels, *other.labels}))) if both else NUMBERS
        if not (self.ordered or other.ordered):
            return Coding(tuple(dict.fromkeys(self.labels + other.labels)), False)
        wider = other.ordered and other.labels and set(other.labels) > set(self.labels)
        return other if wider and self.labels else self

    def in_order(self, name: str) -> "Coding":
        """The coding for a model that needs an order: this one, or numbers."""
        if self.ordered:
            return self
        if self.numeric:
            return NUMBERS
        raise TypeError(
            f"{name} must hold real numbers or ordered categories, but {_listed(self.labels)} "
            "have no declared order; declare one, as in pandas.Categorical(values, categories, "
            "ordered=True), or use fit, which takes unordered categories"
        )


NUMBERS = Coding()
BOOLEANS = Coding((False, True))


def _ends(label: Label) -> tuple[float, float] | None:
    """A class of numbers such as "[0, 1.5)" as (low, high]; None for any other label."""
    if not (match := _CLASS.fullmatch(str(label))):
        return None
    low, high = float(match[2]), float(match[3])
    return (
        math.nextafter(low, -math.inf) if match[1] == "[" else low,
        high if match[4] == "]" or high == math.inf else math.nextafter(high, -math.inf),
    )


def _listed(labels: tuple[Label, ...]) -> str:
    return "[" + ", ".join([*map(repr, labels[:8]), *["..."] * (len(labels) > 8)]) + "]"


def _looked_up(table: Array, codes: Array) -> Array:
    """``table[codes]``, with NaN for NaN."""
    return np.append(table, np.nan)[np.nan_to_num(codes, nan=-1).astype(np.intp)]


def factorized(
    values: Array, categories: Iterable[Any] | None = None, ordered: bool = False
) -> tuple[Array, Coding]:
    """Codes for the declared ``categories``, or else for the sorted distinct values.

    Classes of numbers have an order of their own.
    """
    items, declared = values.tolist(), categories is not None
    if categories is None:
        categories = sorted((v for v in set(items) if not is_missing(v)), key=_sort_key)
    position = {value: code for code, value in enumerate(categories)}
    codes = np.fromiter(map(position.get, items, itertools.repeat(np.nan)), float, len(items))
    coding = Coding.of(position, ordered or not position)
    return codes, coding._replace(ordered=True) if coding.bounds and not declared else coding


def _sort_key(value: Any) -> tuple[Any, ...]:
    label = as_label(value)
    return (1, _ends(label) or (), label) if isinstance(label, str) else (0, label)


def _too_close_for_floats(values: Array) -> bool:
    """Whether distinct integers would become equal as floats."""
    if not len(values) or max(-int(values.min()), int(values.max())) <= 2**53:
        return False
    return bool((np.diff(np.unique(values).astype(float)) == 0).any())


def _inferred(values: Array, name: str) -> tuple[Array, Coding]:
    """Codes for values without gaps, whose type alone says what they are."""
    kinds = set(map(type, values)) if values.dtype.kind == "O" else {values.dtype.type}

    def all_are(*types: Any) -> bool:
        return bool(kinds) and all(issubclass(kind, types) for kind in kinds)

    if all_are(bool, np.bool_):
        return values.astype(float), BOOLEANS
    if values.dtype.kind in "iuO" and all_are(numbers.Integral) and _too_close_for_floats(values):
        return factorized(values, ordered=True)
    if len(values) and not all_are(numbers.Real, decimal.Decimal):
        if all(hasattr(kind, "closed_left") for kind in kinds):
            return factorized(values, ordered=True)
        if all_are(str):
            codes, coding = factorized(values)
            decimals = [label for label in coding.labels if _DECIMAL.fullmatch(str(label))]
            if 2 * len(decimals) > len(coding.labels):
                raise TypeError(
                    f"{name} must hold real numbers, but has the text {decimals[0]!r}; convert it "
                    "to numbers, or to a categorical type if these are labels"
                )
            return codes, coding
    return floats(values, name) if len(values) else np.empty(0), NUMBERS


def coded(
    values: Array, name: str, declared: Coding | None, target: Coding | None
) -> tuple[Array, Coding]:
    """The codes of a flat array without gaps, and their coding.

    The values are codes already if their type has ``declared`` a coding. Under a ``target`` with
    labels, numbers too are read as labels.
    """
    if declared is None:
        return factorized(values) if target and target.labels else _inferred(values, name)
    if declared.boolean:
        return values, BOOLEANS
    if declared.ordered and declared.numeric and target is None:
        return _inferred(declared.decode(values), name)
    return values, declared

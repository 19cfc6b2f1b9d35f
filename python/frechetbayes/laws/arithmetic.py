"""Operators, indexing and ufuncs that act on each draw of an answer."""

import math
import operator
from abc import ABC, abstractmethod
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from .._types import Array, Numbers
from ..data.numbers import floats

if TYPE_CHECKING:
    from .base import Law

#: The name and the labels of each axis of an array-valued answer.
Axes = Sequence[tuple[Any, Sequence[Any] | Array]]


class Sample(NamedTuple):
    """The ``size`` draws of an answer, which ``blocks()`` yields in order, a few at a time.

    ``error`` is the numerical error that they share. ``origin`` identifies their posterior, and
    is None if that is not known.
    """

    blocks: Callable[[], Iterable[Array]]
    size: int
    error: Numbers
    origin: Hashable


def _operator(ufunc: np.ufunc, reflected: bool = False) -> Callable[..., "Law"]:
    def method(self: "Drawwise", *other: Any) -> "Law":
        return _applied(ufunc, (*other, self) if reflected else (self, *other))

    return method


class Drawwise(ABC):
    """The part of `Law` that makes new answers out of old ones."""

    axes: Axes | None = None

    #: Whether the answer is true or false, held as 1 or 0.
    _event = False

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]: ...

    @property
    @abstractmethod
    def _sample(self) -> Sample: ...

    @abstractmethod
    def _derived(self, sample: Sample, shape: tuple[int, ...], axes: Axes | None) -> "Law":
        """Another answer of the same chains."""

    __add__, __radd__ = _operator(np.add), _operator(np.add, True)
    __sub__, __rsub__ = _operator(np.subtract), _operator(np.subtract, True)
    __mul__, __rmul__ = _operator(np.multiply), _operator(np.multiply, True)
    __truediv__, __rtruediv__ = _operator(np.divide), _operator(np.divide, True)
    __floordiv__, __rfloordiv__ = _operator(np.floor_divide), _operator(np.floor_divide, True)
    __mod__, __rmod__ = _operator(np.mod), _operator(np.mod, True)
    __pow__, __rpow__ = _operator(np.power), _operator(np.power, True)
    __matmul__, __rmatmul__ = _operator(np.matmul), _operator(np.matmul, True)
    __and__, __rand__ = _operator(np.logical_and), _operator(np.logical_and, True)
    __or__, __ror__ = _operator(np.logical_or), _operator(np.logical_or, True)
    __lt__, __le__ = _operator(np.less), _operator(np.less_equal)
    __gt__, __ge__ = _operator(np.greater), _operator(np.greater_equal)
    __neg__, __pos__ = _operator(np.negative), _operator(np.positive)
    __abs__, __invert__ = _operator(np.absolute), _operator(np.logical_not)

    def __eq__(self, other: object) -> Any:
        return _applied(np.equal, (self, other)) if _is_operand(other) else NotImplemented

    def __ne__(self, other: object) -> Any:
        return _applied(np.not_equal, (self, other)) if _is_operand(other) else NotImplemented

    __hash__ = object.__hash__

    #: Makes pandas leave an operation between a Series and a law to the law.
    __pandas_priority__ = 5000

    def __bool__(self) -> bool:
        if self._event:
            raise ValueError(
                "a comparison of a Law is true in some draws and false in others; "
                "its mean() is the probability that it is true"
            )
        return True

    def __float__(self) -> float:
        raise TypeError("a Law has a value in each draw; take its median(), mean() or draws")

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *operands: Any, **options: Any) -> Any:
        options = {name: v for name, v in options.items() if v is not None or name == "axis"}
        if set(options) - {"axis", "keepdims"} or method not in _METHODS:
            return NotImplemented
        if method == "__call__" and ufunc.nout > 1:
            parts = (lambda *a, i=i: ufunc(*a)[i] for i in range(ufunc.nout))
            return tuple(_combined(part, operands, True) for part in parts)
        if method == "__call__":
            return _applied(ufunc, operands)
        axis = options.pop("axis", 0)
        every = range(len(self.shape))
        chosen = (
            every if axis is None else np.lib.array_utils.normalize_axis_tuple(axis, len(every))
        )
        own = tuple(a + 1 for a in chosen)
        left = [self.axes[a] for a in every if a not in chosen] if self.axes else None
        axes = self.axes if method == "accumulate" else None if options.get("keepdims") else left
        reduce = getattr(ufunc, method)
        return _mapped(lambda draws: reduce(draws, axis=own, **options), [self], axes)

    def __getitem__(self, key: Any) -> "Law":
        """Some elements of the answer, by any NumPy index or by their labels of text."""
        keys = list(key) if isinstance(key, tuple) else [key]
        for axis, part in enumerate(keys):
            if isinstance(part, str):
                keys[axis] = self._position(part, axis)
        chosen = np.arange(math.prod(self.shape)).reshape(self.shape)[tuple(keys)]
        flat = (-1, math.prod(self.shape))
        law = _mapped(lambda d: d.reshape(flat)[:, chosen], [self], _indexed(self.axes, keys))
        law._event = self._event
        return law

    def _position(self, label: str, axis: int) -> int:
        labels = list(self.axes[axis][1]) if self.axes and axis < len(self.axes) else []
        if label not in labels:
            raise KeyError(f"{label!r} is not one of the labels of axis {axis}: {labels[:12]}")
        return labels.index(label)

    def __iter__(self) -> Iterator["Law"]:
        if not self.shape:
            raise TypeError("the Law of a number has no elements to go through; take its .draws")
        return (self[i] for i in range(self.shape[0]))


_METHODS = "__call__", "reduce", "accumulate"


def _is_operand(value: object) -> bool:
    return isinstance(value, Drawwise) or np.asarray(value).dtype.kind in "fiub"


def _indexed(axes: Axes | None, keys: list[Any]) -> Axes | None:
    """The axes that are left by integers, slices and at most one list."""
    lists = sum(np.ndim(key) for key in keys)
    if not axes or lists > 1 or (lists and len(keys) > 2):
        return None
    if any(key is None or key is Ellipsis for key in keys):
        return None
    left = []
    for (name, labels), key in zip(axes, keys, strict=False):
        if np.ndim(kept := np.arange(len(labels))[key]):
            whole = isinstance(labels, np.ndarray)
            left.append((name, labels[kept] if whole else tuple(labels[i] for i in kept)))
    return [*left, *axes[len(keys) :]] or None


def _applied(ufunc: np.ufunc, operands: Sequence[Any]) -> "Law":
    return _combined(ufunc, operands, ufunc.signature is None)


def _combined(function: Callable[..., Array], operands: Sequence[Any], elementwise: bool) -> "Law":
    """``function`` of laws and of fixed arrays, which are the same in every draw."""
    laws = [operand for operand in operands if isinstance(operand, Drawwise)]
    values = [o if isinstance(o, Drawwise) else floats(o, "an operand").copy() for o in operands]
    ndim = max(len(value.shape) for value in values)

    def with_draws(draws: Iterable[Array]) -> list[Array]:
        remaining = iter(draws)
        return [next(remaining) if isinstance(value, Drawwise) else value for value in values]

    if not elementwise:
        return _mapped(
            lambda *blocks: np.array([function(*with_draws(d)) for d in zip(*blocks, strict=True)]),
            laws,
            None,
        )

    def of_blocks(*blocks: Array) -> Array:
        padded = (b.reshape(len(b), *[1] * (ndim + 1 - b.ndim), *b.shape[1:]) for b in blocks)
        return function(*with_draws(padded))

    shape = np.broadcast_shapes(*(value.shape for value in values))
    return _mapped(
        of_blocks, laws, next((a.axes for a in laws if a.shape == shape and a.axes), None)
    )


def _mapped(function: Callable[..., Array], laws: list[Drawwise], axes: Axes | None) -> "Law":
    """``function`` of blocks that hold the same draws of each of the laws."""
    samples = [law._sample for law in laws]
    origins = {sample.origin for sample in samples} - {None}
    if len(origins) > 1 or len({sample.size for sample in samples}) > 1:
        raise ValueError(
            "these laws are answers of different posteriors, whose draws do not correspond; if "
            "those were fitted to independent data, shuffle one's .draws and combine the arrays"
        )

    def quietly(*blocks: Array) -> Array:
        # As in the answers themselves, a draw may be infinite, as a ratio to 0 is.
        with np.errstate(divide="ignore", over="ignore"):
            return np.asarray(function(*blocks))

    first = [block[:64] for block in next(_in_step(samples))]
    with np.errstate(invalid="ignore"):
        values = quietly(*first)
        squares = np.zeros(values.shape[1:])
        for i, sample in enumerate(samples):
            if np.any(sample.error):
                moved = quietly(*first[:i], first[i] + sample.error, *first[i + 1 :])
                change = np.abs(moved.astype(float) - values)
                squares = squares + np.where(np.isfinite(change), change, 0).mean(axis=0) ** 2
    derived = Sample(
        lambda: (quietly(*blocks).astype(float, copy=False) for blocks in _in_step(samples)),
        samples[0].size,
        np.sqrt(squares),
        next(iter(origins), None),
    )
    law = laws[0]._derived(derived, values.shape[1:], axes)
    law._event = values.dtype == bool
    return law


def _in_step(samples: list[Sample]) -> Iterator[list[Array]]:
    """The blocks of several samples, cut so that each list holds the same draws."""
    streams = [iter(sample.blocks()) for sample in samples]
    held = [np.empty(0) for _ in samples]
    left = samples[0].size
    while left:
        held = [b if len(b) else next(s) for b, s in zip(held, streams, strict=True)]
        count = min(map(len, held))
        yield list(map(operator.itemgetter(slice(count)), held))
        held, left = [block[count:] for block in held], left - count

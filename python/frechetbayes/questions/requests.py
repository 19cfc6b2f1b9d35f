"""The checked arguments of the questions that take a function, for any number of variables."""

import operator
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ..data.coding import Coding
from ..data.functions import checked_function
from ..data.numbers import positive, probabilities, require

DEFAULT_TOLERANCE = 1e-4

#: Without a tolerance from the user, an error below this share of the posterior sd will also do.
SD_SHARE = 0.03

_LEAST_TAIL = 1e-12


def finite(values: Array) -> Array:
    """The values, with 0 for those that are not finite."""
    return np.where(np.isfinite(values), values, 0.0)


class Tolerance(NamedTuple):
    """The relative error allowed; ``strict`` if the user chose it."""

    relative: float
    strict: bool

    @classmethod
    def checked(cls, tolerance: float | None) -> "Tolerance":
        if tolerance is None:
            return cls(DEFAULT_TOLERANCE, False)
        relative = positive(tolerance, "tolerance")
        if not 1e-12 <= relative <= 0.5:
            raise ValueError(f"tolerance is relative and must be from 1e-12 to 0.5, not {relative}")
        return cls(relative, True)

    def allowed(self, scale: Any, values: Array) -> Any:
        """The absolute error allowed in the draws ``values`` of a quantity of size ``scale``."""
        if self.strict:
            return self.relative * scale
        usable = np.isfinite(values)
        counts = np.maximum(usable.sum(axis=0), 1)
        deviations = (finite(values) - finite(values).sum(axis=0) / counts) * usable
        sd = np.sqrt((deviations**2).sum(axis=0) / counts)
        return np.maximum(self.relative * scale, SD_SHARE * sd)


class Integral(NamedTuple):
    """A "probability", "expect", "quantile", "shortfall" or "allocation", by ``name``.

    There is one of ``functions`` for each event of a list, and otherwise just one; that of an
    allocation is the sum. ``shape`` is that of the answer in one draw.
    """

    name: str
    functions: list[Callable[..., Array]]
    shape: tuple[int, ...]
    levels: Array | None
    tolerance: Tolerance

    @classmethod
    def of_events(
        cls, event: Any, tolerance: float | None, codings: Sequence[Coding] = ()
    ) -> "Integral":
        listed = isinstance(event, list | tuple)
        events = [
            checked_function(one, "event", event=True, codings=codings)
            for one in (event if listed else [event])
        ]
        shape = (len(events),) if listed else ()
        return cls("probability", events, shape, None, Tolerance.checked(tolerance))

    @classmethod
    def of_mean(cls, f: Any, tolerance: float | None, codings: Sequence[Coding] = ()) -> "Integral":
        function = checked_function(f, "f", codings=codings)
        return cls("expect", [function], (), None, Tolerance.checked(tolerance))

    @classmethod
    def of_tail(
        cls, name: str, f: Any, q: Any, tolerance: float | None, codings: Sequence[Coding] = ()
    ) -> "Integral":
        function = checked_function(f, "f", codings=codings)
        levels = probabilities(q, "q", ends=False).copy()
        tails = np.minimum(levels, 1 - levels)
        require(tails > 0.99 * _LEAST_TAIL, levels, "q", f"be at least {_LEAST_TAIL} from 0 and 1")
        return cls(name, [function], levels.shape, levels, Tolerance.checked(tolerance))


class Condition(NamedTuple):
    """What is given: an ``event``, or the user's value or `Interval` for some positions."""

    event: Callable[..., Array] | None
    values: dict[int, Any]

    @classmethod
    def checked(
        cls, condition: Any, names: Sequence[Any], codings: Sequence[Coding] = ()
    ) -> "Condition":
        if callable(condition):
            return cls(checked_function(condition, "condition", event=True, codings=codings), {})
        if not isinstance(condition, Mapping):
            raise TypeError(
                "condition must be a function of the variables, or a mapping from their names or "
                f"positions to values or Intervals, not {type(condition).__name__}"
            )
        values = {position(key, names): value for key, value in condition.items()}
        if len(values) < len(condition):
            raise ValueError(f"condition names a variable twice, among {list(condition)}")
        return cls(None, values)


def position(key: Any, names: Sequence[Any], argument: str = "condition") -> int:
    """The position of a variable that the user's ``argument`` gives by name or by position."""
    if key in names:
        return list(names).index(key)
    if len(names) == 2 and key in ("x", "y"):
        return "xy".index(key)
    if isinstance(key, int | np.integer) and -len(names) <= key < len(names):
        return operator.index(key) % len(names)
    raise ValueError(
        f"{argument} names {key!r}, which is neither one of the variables {list(names)} "
        f"nor a position below {len(names)}"
    )

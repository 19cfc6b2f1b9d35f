"""Numbers, arrays and seeds as users hold them, turned into clean values or a clear error."""

import decimal
import numbers
import os
from contextvars import ContextVar
from typing import Any

import numpy as np

from .._types import Array, Seed

#: The most numbers (2 GiB of them) that one array of results may hold.
MAX_ELEMENTS = 2**28

#: Set around a task that shares the machine with others; it overrides the environment.
DEFAULT_THREADS: ContextVar[int | None] = ContextVar("DEFAULT_THREADS", default=None)


def rectangular(values: Any, name: str) -> Array:
    """``values`` as an array of whatever type they have."""
    try:
        return np.asarray(values)
    except ValueError as error:
        raise ValueError(f"{name} must be a rectangular array of numbers: {error}") from None


def floats(values: Any, name: str) -> Array:
    """``values`` as float64, with NaN for whatever is missing or masked. It may share memory."""
    array = rectangular(values, name)
    if np.ma.isMaskedArray(values):
        return np.where(np.ma.getmaskarray(values), np.nan, floats(array, name))
    if array.dtype.kind in "fiub":
        return array.astype(np.float64, copy=False)
    if array.dtype.kind == "O":
        return np.array([_float(v, name) for v in array.flat], float).reshape(array.shape)
    example = f", such as {array.flat[0]!r}" if array.size else ""
    raise TypeError(f"{name} must hold real numbers, not {array.dtype}{example}; convert it first")


def is_missing(value: Any) -> bool:
    """Whether one value is None, NaN or pandas' NA."""
    if isinstance(value, float | np.floating):
        return bool(value != value)
    return value is None or type(value).__name__ in ("NAType", "NaTType")


def _float(value: Any, name: str) -> float:
    if isinstance(value, numbers.Real | decimal.Decimal | np.bool_):
        return float(value)
    if is_missing(value):
        return np.nan
    raise TypeError(f"{name} must hold real numbers, but has {value!r}; convert it first")


def require(good: Array, values: Array, name: str, need: str) -> None:
    """Raise, naming the first value at which ``good`` is false; ``need`` completes "must ..."."""
    if not good.all():
        at = tuple(int(i) for i in np.unravel_index(np.argmin(good), good.shape))
        where = "" if not at else f" at position {at[0] if len(at) == 1 else at}"
        raise ValueError(f"{name} must {need}, but has {values[at]}{where}")


def non_negative(values: Any, name: str) -> Array:
    """``values`` as finite floats of at least 0."""
    array = floats(values, name)
    require(np.isfinite(array) & (array >= 0), array, name, "be finite and not negative")
    return array


def whole_counts(values: Any, name: str) -> Array:
    """``values`` as floats that are whole numbers from 0 to 2**53."""
    array = non_negative(values, name)
    require((array == np.rint(array)) & (array <= 2**53), array, name, "hold whole counts")
    return array


def probabilities(values: Any, name: str, *, ends: bool = True) -> Array:
    """``values`` as floats between 0 and 1, the two ends being allowed only if ``ends``."""
    array = floats(values, name)
    if ends:
        require((array >= 0) & (array <= 1), array, name, "lie between 0 and 1")
    else:
        require((array > 0) & (array < 1), array, name, "lie strictly between 0 and 1")
    return array


def positive(value: Any, name: str) -> float:
    """``value`` as one finite float above 0."""
    array = floats(value, name)
    if array.ndim:
        raise TypeError(f"{name} must be one number, not an array of shape {array.shape}")
    require(np.isfinite(array) & (array > 0), array, name, "be positive and finite")
    return float(array)


def integer(value: Any, name: str, low: int = 0, high: int | None = None) -> int:
    """``value`` as an int from ``low`` to ``high``; a whole float such as 1e6 will do."""
    whole = isinstance(value, (int, numbers.Integral)) or (
        isinstance(value, float | np.floating) and float(value).is_integer()
    )
    if not whole or isinstance(value, bool):
        raise TypeError(f"{name} must be a whole number, not {value!r}")
    if value < low:
        raise ValueError(f"{name} must be at least {low}, not {value}")
    if high is not None and value > high:
        raise ValueError(f"{name} must be at most {high:,}, not {int(value):,}")
    return int(value)


def generator(rng: Seed) -> np.random.Generator:
    """The NumPy generator that ``rng`` stands for. A seed is left as it was."""
    if isinstance(rng, np.random.SeedSequence):
        rng = np.random.SeedSequence(rng.entropy, spawn_key=rng.spawn_key, pool_size=rng.pool_size)
    elif isinstance(rng, np.random.RandomState):
        return np.random.default_rng(rng.randint(2**32, size=4, dtype=np.uint32))
    try:
        return np.random.default_rng(rng)
    except (TypeError, ValueError) as error:
        raise type(error)(
            f"rng must be None, an integer of at least 0 or a NumPy Generator, not {rng!r}"
        ) from None


def seeds(rng: np.random.Generator, size: int) -> Array:
    """``size`` unsigned 64-bit seeds: one for each chain, or each compact draw."""
    return rng.integers(2**64, size=size, dtype=np.uint64)


def streams(rng: np.random.Generator, size: int) -> list[np.random.Generator]:
    """Independent generators that, unlike those of ``rng.spawn``, follow from its state alone."""
    return np.random.default_rng(seeds(rng, 2)).spawn(size)


def thread_count(threads: int | None = None) -> int:
    """``threads``; for None, the variable FRECHETBAYES_THREADS, or else every usable core."""
    threads = DEFAULT_THREADS.get() if threads is None else threads
    if threads is not None:
        return integer(threads, "threads", 1, 1024)
    if setting := os.environ.get("FRECHETBAYES_THREADS"):
        return integer(int(setting) if setting.isdigit() else setting, "FRECHETBAYES_THREADS", 1)
    if hasattr(os, "sched_getaffinity"):
        return len(os.sched_getaffinity(0))
    return os.cpu_count() or 1


def frozen(array: Array) -> Array:
    """A read-only, C-ordered copy, safe to keep and to hand out."""
    kept = np.array(array, order="C")
    kept.flags.writeable = False
    return kept

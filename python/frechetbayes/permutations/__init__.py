"""Permutations of 0, ..., k - 1: in lexicographic order, and at random.

A permutation is a row whose item j is the column that it gives to row j of a k × k matrix.
"""

import math
import os
from collections.abc import Iterator
from decimal import Decimal
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._core import permutations as kernels
from .._types import Array, Seed
from ..data.numbers import (
    MAX_ELEMENTS,
    floats,
    generator,
    integer,
    non_negative,
    seeds,
    thread_count,
)
from ..draws.copula import blocks

__all__ = ["chunks", "mass", "mean_table", "random", "rank", "table", "unrank"]

#: The longest permutation with a rank, which then has 456,574 digits.
MAX_K = 100_000

#: The largest array of permutations; ``table(12)`` takes 5.4 GiB.
MAX_BYTES = 2**33


def table(k: int, start: int = 0, stop: int | None = None, *, threads: int | None = None) -> Array:
    """The permutations of ranks ``start`` to ``stop - 1``; by default all k! of them.

    Parameters
    ----------
    k : int
        The number of items.
    start, stop : int, optional
        The first rank, and one more than the last. By default, all k! permutations.
    threads : int, optional
        By default, every core. The result does not depend on it.

    Returns
    -------
    numpy.ndarray
        Of shape (stop - start, k), and of the smallest signed integer type that holds k.

    Raises
    ------
    ValueError
        If the array would take more than 8 GiB or than the machine has. Use `chunks`.

    Examples
    --------
    >>> table(3, 1, 4).tolist()
    [[0, 2, 1], [1, 0, 2], [1, 2, 0]]
    """
    k = integer(k, "k", 1, MAX_K)
    start, stop = _range(k, start, stop)
    out = _allocate(stop - start, k, _compact(k), "use permutations.chunks(k, size) instead")
    if len(out):
        kernels.table((unrank(k, start).astype(out.dtype), out), thread_count(threads))
    return out


def chunks(
    k: int, size: int, start: int = 0, stop: int | None = None, *, threads: int | None = None
) -> Iterator[Array]:
    """The rows of `table` in new arrays of ``size`` rows; the last may be shorter.

    Parameters
    ----------
    k : int
        The number of items.
    size : int
        The number of rows in each array.
    start, stop : int, optional
        The first rank, and one more than the last. By default, all k! permutations.
    threads : int, optional
        By default, every core. The result does not depend on it.

    Returns
    -------
    iterator of numpy.ndarray
        The arrays, each made when it is asked for.

    Examples
    --------
    >>> [len(chunk) for chunk in chunks(4, 10)]
    [10, 10, 4]
    """
    k, size = integer(k, "k", 1, MAX_K), integer(size, "size", 1)
    start, stop = _range(k, start, stop)
    _check_size(min(size, stop - start), k, _compact(k), "choose a smaller size for the chunks")
    threads = thread_count(threads)
    return (table(k, at, min(at + size, stop), threads=threads) for at in range(start, stop, size))


def rank(permutations: ArrayLike) -> Any:
    """The place of each permutation in lexicographic order, from 0.

    Parameters
    ----------
    permutations : array_like
        One permutation, or one in each row.

    Returns
    -------
    int or numpy.ndarray
        One rank, or one for each row: int64 up to k = 20, and Python integers above that.

    Examples
    --------
    >>> rank([2, 0, 1]), rank([[0, 1, 2], [2, 1, 0]]).tolist()
    (4, [0, 5])
    """
    rows = as_permutations(permutations, "permutations")
    k = integer(rows.shape[1], "the length of a permutation", 1, MAX_K)
    radices = kernels.radices(k)
    ranks = np.empty(len(rows), np.int64 if len(radices) == 1 else object)
    for part in blocks(len(rows), k * k // 16):
        words = kernels.rank(rows[part]).astype(ranks.dtype, copy=False)
        total = words[:, 0]
        for word, radix in zip(words.T[1:], radices[1:], strict=True):
            total = total * radix + word
        ranks[part] = total
    return int(ranks[0]) if np.ndim(permutations) == 1 else ranks


def unrank(k: int, ranks: Any) -> Array:
    """The permutations with these ranks.

    Parameters
    ----------
    k : int
        The number of items.
    ranks : int or array_like
        Whole numbers from 0 to k! - 1.

    Returns
    -------
    numpy.ndarray
        Of int64, with the shape ``(*np.shape(ranks), k)``.

    Examples
    --------
    >>> unrank(3, 4).tolist(), unrank(25, 3 * math.factorial(24))[:4].tolist()
    ([2, 0, 1], [3, 0, 1, 2])
    """
    k = integer(k, "k", 1, MAX_K)
    radices = kernels.radices(k)
    given = _ranks(k, ranks)
    flat = given.ravel().astype(np.int64 if len(radices) == 1 else object)
    out = _allocate(len(flat), k, np.int64, "ask for fewer ranks at a time")
    for part in blocks(len(flat), k * k // 16):
        rest = flat[part]
        words = np.empty((len(rest), len(radices)), np.int64)
        for i in range(len(radices) - 1, 0, -1):
            rest, words[:, i] = _divide(rest, radices[i])
        words[:, 0] = rest
        out[part] = kernels.unrank(words, k)
    return out.reshape(*given.shape, k)


def random(k: int, size: int, *, mallows: float = 0.0, rng: Seed = None) -> Array:
    """Independent random permutations, from the uniform law or a Mallows law.

    Parameters
    ----------
    k : int
        The number of items.
    size : int
        The number of permutations.
    mallows : float, default 0
        A permutation has a weight of exp(-``mallows`` × inversions / k), where an inversion is a
        pair of items in falling order. Positive values favour the identity, negative values its
        reverse, and 0 none.
    rng : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    numpy.ndarray
        Of int64, with the shape (size, k).

    Examples
    --------
    >>> random(1000, 5, rng=0).shape
    (5, 1000)
    >>> random(4, 1, mallows=1000, rng=0).tolist()
    [[0, 1, 2, 3]]
    """
    k, size, rng = integer(k, "k", 1), integer(size, "size"), generator(rng)
    theta, out = (
        mallows_parameter(mallows),
        _allocate(size, k, np.int64, "draw them in smaller chunks"),
    )
    if theta and size:
        kernels.mallows(theta, int(seeds(rng, 1)[0]), out)
        return out
    for part in blocks(size, k):
        out[part] = np.arange(k)
        rng.permuted(out[part], axis=1, out=out[part])
    return out


def mean_table(k: int, mallows: float = 0.0) -> Array:
    """The exact mean of the permutation matrix under the law that `random` draws from.

    Parameters
    ----------
    k : int
        The number of items, up to 16,384.
    mallows : float, default 0
        The parameter of the Mallows law.

    Returns
    -------
    numpy.ndarray
        Of shape (k, k). Entry (j, h) is the probability that item j is h, so that every row and
        column sums to 1. Divided by k it holds the cell masses of a checkerboard copula, which
        tends to Frank's copula with the parameter ``mallows`` as k grows.

    Examples
    --------
    >>> mean_table(3, mallows=3).round(3).tolist()
    [[0.665, 0.245, 0.09], [0.245, 0.511, 0.245], [0.09, 0.245, 0.665]]
    """
    k = integer(k, "k", 1, math.isqrt(MAX_ELEMENTS))
    return kernels.mean_table(k, mallows_parameter(mallows))


def mass(k: int, weights: ArrayLike, start: int = 0, *, threads: int | None = None) -> Array:
    """The sum of ``weights[i]`` × (the matrix of rank ``start + i``) / k.

    The permutations are never made. The result is not normalised, so ranges add up; when all
    the weights sum to 1 it is the cell masses of a checkerboard copula.

    Parameters
    ----------
    k : int
        The number of items.
    weights : array_like
        One weight of at least 0 for each permutation in turn.
    start : int, default 0
        The rank of the first permutation.
    threads : int, optional
        By default, every core. The result does not depend on it.

    Returns
    -------
    numpy.ndarray
        Of shape (k, k).

    Examples
    --------
    >>> mass(2, [0.8, 0.2]).tolist()
    [[0.4, 0.1], [0.1, 0.4]]
    """
    k = integer(k, "k", 1, math.isqrt(MAX_ELEMENTS))
    start, stop = _range(k, start, None)
    given = floats(weights, "weights")
    if given.ndim != 1:
        raise ValueError(f"weights must be one-dimensional, not of shape {given.shape}")
    if len(given) > stop - start:
        raise ValueError(
            f"weights has {len(given):,} values, but only {stop - start:,} permutations of"
            f" {k} items have a rank of {_brief(start)} or more; check k and start"
        )
    out = np.zeros((k, k))
    if len(given):
        plain = np.require(given, requirements=["C", "A"])
        unsigned = kernels.mass(unrank(k, start), plain, out, thread_count(threads))
        if not (unsigned and np.isfinite(out).all()):
            non_negative(given, "weights")
        if not np.isfinite(out).all():
            raise ValueError("weights must have a finite sum; divide them by the largest")
    return out


def mallows_parameter(value: Any, limit: float = math.inf) -> float:
    """One finite number of at most ``limit`` in size, which a user passed as ``mallows``."""
    given = floats(value, "mallows")
    if given.ndim or isinstance(value, bool | np.bool_):
        raise TypeError(f"mallows must be one number, not {value!r}")
    if not (np.isfinite(given) and abs(given) <= limit):
        need = "be finite" if limit == math.inf else f"lie between {-limit:g} and {limit:g}"
        raise ValueError(f"mallows must {need}, not {value!r}")
    return float(given) + 0.0


def as_permutations(values: Any, name: str) -> Array:
    """One permutation or several as checked int64 rows, of shape (m, k). It may share memory."""
    whole = isinstance(values, np.ndarray) and values.dtype.kind in "iu"
    given = values if whole and not np.ma.isMaskedArray(values) else floats(values, name)
    if given.ndim not in (1, 2) or not given.shape[-1]:
        raise ValueError(
            f"{name} must be one permutation, or an array with one in each row, not of shape"
            f" {given.shape}"
        )
    given, k = np.atleast_2d(given), given.shape[-1]
    for part in blocks(len(given), k):
        good = np.sort(given[part], axis=1) == np.arange(k)
        if not good.all():
            row = part.start + int(np.argmin(good.all(axis=1)))
            missing = np.setdiff1d(np.arange(k), given[row])[0]
            shown = np.array2string(given[row], threshold=12, formatter={"all": "{:g}".format})
            hint = "; count from 0, not 1" if missing == 0 and k in given[row] else ""
            raise ValueError(
                f"{name} must hold each of 0 to {k - 1} once in every row, but row {row} is"
                f" {shown}, which lacks {missing}{hint}"
            )
    return np.require(np.asarray(given), np.int64, ["C", "A"])


_divide: Any = np.frompyfunc(divmod, 2, 2)


def _compact(k: int) -> np.dtype:
    return np.min_scalar_type(-k - 1)


def _brief(number: int) -> str:
    return f"{number:,}" if abs(number) < 10**20 else f"{Decimal(number):.3e}"


def _rank(k: int, value: Any, name: str, last: int) -> int:
    if isinstance(value, float | np.floating) and abs(float(value)) > 2**53:
        raise TypeError(f"{name} must be an exact integer, not the float {value!r}")
    number: int = value if type(value) is int else integer(value, name)
    if not 0 <= number <= last:
        raise ValueError(
            f"{name} must be from 0 to {_brief(last)} for k = {k}, not {_brief(number)}"
        )
    return number


def _range(k: int, start: Any, stop: Any) -> tuple[int, int]:
    total = math.factorial(k)
    start = _rank(k, start, "start", total)
    stop = total if stop is None else _rank(k, stop, "stop", total)
    if stop < start:
        raise ValueError(f"stop must be at least start, {_brief(start)}, not {_brief(stop)}")
    return start, stop


def _ranks(k: int, ranks: Any) -> Array:
    """Checked ranks, as integers of NumPy or of Python."""
    last = math.factorial(k) - 1
    # NumPy would round a list of large and small integers to floats.
    given = np.asarray(ranks, dtype=None if hasattr(ranks, "dtype") else object)
    if given.dtype.kind in "iu" and given.size and given.min() >= 0 and int(given.max()) <= last:
        return given
    checked = [_rank(k, value, "ranks", last) for value in given.flat]
    return np.array(checked, object).reshape(given.shape)


def _check_size(rows: int, k: int, dtype: Any, mend: str) -> None:
    size, limit = rows * k * np.dtype(dtype).itemsize, min(MAX_BYTES, _memory())
    if size > limit:
        raise ValueError(
            f"{_brief(rows)} permutations of {k:,} items would take {Decimal(size) / 2**30:.3g}"
            f" GiB, above the limit of {limit / 2**30:.3g} GiB; {mend}"
        )


def _allocate(rows: int, k: int, dtype: Any, mend: str) -> Array:
    _check_size(rows, k, dtype, mend)
    return np.empty((rows, k), dtype)


def _memory() -> int:
    """Three quarters of the machine's memory in bytes, where the system tells."""
    try:
        return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES") * 3 // 4
    except (AttributeError, ValueError):
        return MAX_BYTES

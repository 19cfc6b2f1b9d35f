"""The functions that another library's copula offers, in one calling convention."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from .._types import Array

#: Takes flat u and v from the open unit square, and gives as many values.
Function = Callable[[Array, Array], Array]


class Functions(NamedTuple):
    """What a copula has of its own. The first of each pair conditions on u, the second on v."""

    cdf: Function | None = None
    pdf: Function | None = None
    conditional_cdfs: tuple[Function, Function] | None = None
    conditional_ppfs: tuple[Function, Function] | None = None
    #: Whether the cdf is a numerical integral, made point by point.
    slow: bool = False
    #: The source treats a smaller distance from the border as this one.
    clamp: float = 0.0


def functions(source: Any, name: str) -> Functions:
    """Recognise ``source`` without importing any library, and without evaluating it."""
    if isinstance(source, type):
        raise TypeError(f"{name} must be a copula, not the class {source.__name__}; call it first")
    if getattr(source, "__name__", "") in ("pdf", "logpdf") and hasattr(source, "__self__"):
        raise TypeError(f"{name} must be a copula or its cdf, not its density; pass the object")
    lineage = {(kind.__module__.split(".")[0], kind.__name__) for kind in type(source).__mro__}
    if hasattr(source, "isCopula"):
        return _openturns(source, name)
    if any(library == "scipy" for library, _ in lineage):
        raise TypeError(f"{name} must be a copula, not a SciPy distribution, which is a margin")
    for attribute in "k_dim", "dim":
        _require_two(getattr(source, attribute, 2), name)
    if "d" in getattr(source, "var_types", ()):
        raise ValueError(
            f"{name} must have var_types ['c', 'c']; declare discrete margins in Joint"
        )
    cdf, pdf = (_method(source, method) for method in ("cdf", "pdf"))
    if hasattr(source, "hinv2"):
        h = partial(_stacked, source.hfunc1), partial(_stacked, source.hfunc2)
        inverses = partial(_stacked, source.hinv1), partial(_stacked, source.hinv2)
        return Functions(cdf, pdf, h, inverses, clamp=1e-10)
    kinds = {kind for library, kind in lineage if library in _LIBRARIES}
    if pdf and ("copulae", "StudentCopula") in lineage:
        pdf = partial(_in_small_parts, pdf)
    if pdf and kinds & _WITHOUT_CDF:
        return Functions(pdf=pdf)
    if cdf or pdf:
        return Functions(cdf, pdf, slow=bool(pdf and kinds & _SLOW_CDF))
    if callable(source):
        return Functions(_adapted(source))
    raise TypeError(
        f"{name} must be a copula: one of frechetbayes, pyvinecopulib, statsmodels, copulae or "
        f"OpenTURNS, or a function cdf(u, v); not {type(source).__name__}"
    )


_LIBRARIES = {"pyvinecopulib", "statsmodels", "copulae"}

#: Classes whose cdf is missing, or is a Monte Carlo estimate.
_WITHOUT_CDF = {"StudentTCopula", "StudentCopula", "Vinecop"}
_SLOW_CDF = {"GaussianCopula"}


def _require_two(dimension: Any, name: str) -> None:
    if isinstance(dimension, int | np.integer) and dimension != 2:
        raise ValueError(f"{name} must join two variables, not {dimension}")


def _openturns(source: Any, name: str) -> Functions:
    if not source.isCopula():
        raise TypeError(f"{name} must be a copula, not a {source.getName()}; use its getCopula()")
    _require_two(source.getDimension(), name)
    pdf = partial(_stacked, source.computePDF) if source.isContinuous() else None
    return Functions(partial(_stacked, source.computeCDF), pdf)


def _method(source: Any, name: str) -> Function | None:
    method = getattr(source, name, None)
    if not callable(method):
        return None
    known = type(source).__module__.split(".")[0] in _LIBRARIES
    return partial(_stacked, method) if known else _adapted(method)


def _adapted(function: Callable[..., Any]) -> Function:
    """A function of u and v, or of one array with two columns, as its signature tells."""
    try:
        inspect.signature(function).bind(None)
        stacked = not isinstance(function, np.ufunc | np.vectorize) and not _variadic(function)
    except (TypeError, ValueError):
        stacked = False
    return partial(_stacked if stacked else _paired, function)


def _variadic(function: Callable[..., Any]) -> bool:
    first = next(iter(inspect.signature(function).parameters.values()))
    return first.kind is first.VAR_POSITIONAL


def _stacked(function: Callable[[Array], Any], u: Array, v: Array) -> Array:
    # Some libraries fail on a single row, or read two rows the wrong way round.
    rows = np.stack([u, v], axis=1)
    rows = rows if len(u) > 2 else np.resize(rows, (3, 2))
    return _values(function(rows), len(rows))[: len(u)]


def _in_small_parts(function: Function, u: Array, v: Array) -> Array:
    """For a function whose memory grows as the square of the number of points."""
    return np.concatenate([function(u[i : i + 256], v[i : i + 256]) for i in range(0, len(u), 256)])


def _paired(function: Callable[[Any, Any], Any], u: Array, v: Array) -> Array:
    try:
        values = function(u.copy(), v.copy())
    except (TypeError, ValueError):
        values = None
    if values is None or np.size(values) != len(u):
        values = [function(a, b) for a, b in zip(u, v, strict=True)]
    return _values(values, len(u))


def _values(values: Any, size: int) -> Array:
    flat = np.asarray(values, dtype=float).ravel()
    if len(flat) != size:
        raise ValueError(
            f"a copula must give one number for each point, not {len(flat)} for {size}"
        )
    return flat

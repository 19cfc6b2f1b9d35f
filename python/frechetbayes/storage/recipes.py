"""Recipes for the objects of other libraries that a prior or a coupling may hold."""

import datetime
import importlib
from collections.abc import Callable
from decimal import Decimal
from typing import Any

import numpy as np

from ..margins import recipes as scipy_laws
from ..margins.recipes import Recipe

#: The attributes of each copula of statsmodels, in the order in which its class takes them.
_STATSMODELS = {
    "IndependenceCopula": (),
    "ClaytonCopula": ("theta",),
    "FrankCopula": ("theta",),
    "GumbelCopula": ("theta",),
    "GaussianCopula": ("corr",),
    "StudentTCopula": ("corr", "df"),
}

_TIMES: dict[str, Any] = {
    "date": datetime.date,
    "datetime": datetime.datetime,
    "time": datetime.time,
}


def _bicop(family: str, rotation: int, parameters: Any) -> Any:
    library = importlib.import_module("pyvinecopulib")
    return library.Bicop(
        family=library.BicopFamily[family],
        rotation=rotation,
        parameters=np.array(parameters, float, order="F"),
    )


def _statsmodels(name: str, arguments: list[Any]) -> Any:
    if len(arguments) != len(_STATSMODELS[name]):
        raise ValueError(f"{name} takes {len(_STATSMODELS[name])} arguments")
    return getattr(importlib.import_module("statsmodels.distributions.copula.api"), name)(
        *arguments
    )


def _pandas() -> Any:
    return importlib.import_module("pandas")


def _index(values: Any, name: Any) -> Any:
    return _pandas().Index(values, name=name, tupleize_cols=False)


BUILDERS: dict[str, Callable[..., Any]] = {
    **scipy_laws.BUILDERS,
    "pyvinecopulib.Bicop": _bicop,
    "statsmodels.copula": _statsmodels,
    "decimal": lambda text: Decimal(text),
    "time": lambda kind, text: _TIMES[kind].fromisoformat(text),
    "pandas.Index": _index,
    "pandas.Interval": lambda left, right, closed: _pandas().Interval(left, right, closed),
    "pandas.Period": lambda text, frequency: _pandas().Period(text, frequency),
    "pandas.Timestamp": lambda text: _pandas().Timestamp(text),
}


def _label(value: Any) -> Recipe | None:
    """The kinds of label that the categories of a table may have, beyond numbers and text."""
    kind = type(value)
    if kind is Decimal:
        return "decimal", {"text": str(value)}
    if kind in _TIMES.values():
        return "time", {"kind": kind.__name__, "text": value.isoformat()}
    if kind.__module__.partition(".")[0] != "pandas":
        return None
    if isinstance(value, _pandas().Index):
        return "pandas.Index", {"values": value.tolist(), "name": value.name}
    if kind is _pandas().Interval:
        return "pandas.Interval", {"left": value.left, "right": value.right, "closed": value.closed}
    if kind is _pandas().Period:
        return "pandas.Period", {"text": str(value), "frequency": value.freqstr}
    return (
        ("pandas.Timestamp", {"text": value.isoformat()}) if kind is _pandas().Timestamp else None
    )


def recipe(value: Any) -> Recipe | None:
    """The recipe of another library's object, or None if it has none."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if (library, kind) == ("pyvinecopulib", "Bicop"):
        parts = {"rotation": value.rotation, "parameters": np.array(value.parameters)}
        return "pyvinecopulib.Bicop", {"family": value.family.name} | parts
    if library == "statsmodels" and kind in _STATSMODELS:
        arguments = [getattr(value, name) for name in _STATSMODELS[kind]]
        return "statsmodels.copula", {"name": kind, "arguments": arguments}
    return scipy_laws.recipe(value) or _label(value)

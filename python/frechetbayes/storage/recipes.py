"""Recipes for the objects of other libraries that a prior or a coupling may hold."""

import importlib
from collections.abc import Callable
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


BUILDERS: dict[str, Callable[..., Any]] = {
    **scipy_laws.BUILDERS,
    "pyvinecopulib.Bicop": _bicop,
    "statsmodels.copula": _statsmodels,
}


def recipe(value: Any) -> Recipe | None:
    """The recipe of another library's object, or None if it has none."""
    library, kind = type(value).__module__.partition(".")[0], type(value).__name__
    if (library, kind) == ("pyvinecopulib", "Bicop"):
        parts = {"rotation": value.rotation, "parameters": np.array(value.parameters)}
        return "pyvinecopulib.Bicop", {"family": value.family.name} | parts
    if library == "statsmodels" and kind in _STATSMODELS:
        arguments = [getattr(value, name) for name in _STATSMODELS[kind]]
        return "statsmodels.copula", {"name": kind, "arguments": arguments}
    return scipy_laws.recipe(value)

"""SciPy's laws as recipes: the name of a builder in a fixed table, and its arguments.

A recipe holds numbers, names and other laws only, so it outlives a SciPy release, and it covers
the laws that pickle cannot.
"""

import copy
import inspect
from collections.abc import Callable
from typing import Any

import numpy as np

Recipe = tuple[str, dict[str, Any]]

_NEW_STYLE = ("Normal", "Uniform", "Logistic", "Binomial")

#: The arguments of each multivariate family, which its frozen laws keep as attributes.
_MULTIVARIATE = {
    "multivariate_t": ("loc", "shape", "df", "allow_singular"),
    "dirichlet": ("alpha",),
    "multinomial": ("n", "p"),
    "multivariate_hypergeom": ("m", "n"),
    "dirichlet_multinomial": ("alpha", "n"),
    "vonmises_fisher": ("mu", "kappa"),
}


def _stats() -> Any:
    from scipy import stats

    return stats


def _family(name: str) -> Any:
    family = vars(_stats()).get(name)
    if not isinstance(family, _stats().rv_continuous | _stats().rv_discrete):
        raise ValueError(f"this SciPy has no distribution {name!r}")
    return family


def _named(name: str, names: Any) -> Any:
    if name not in names or not hasattr(_stats(), name):
        raise ValueError(f"this SciPy has no distribution {name!r}")
    return getattr(_stats(), name)


def _frozen(family: Any, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    if any(np.ndim(value) > 1 for value in (*args, *keywords.values())):
        raise ValueError("a distribution's parameters must be numbers")
    return family(*args, **keywords)


def _stable(parameterization: str, args: tuple[Any, ...], keywords: dict[str, Any]) -> Any:
    law = _frozen(_family("levy_stable"), args, keywords)
    law.parameterization = parameterization
    return law


def _scalars(parameters: dict[str, Any]) -> dict[str, Any]:
    if any(np.ndim(value) for value in parameters.values()):
        raise ValueError("a distribution's parameters must be numbers")
    return parameters


BUILDERS: dict[str, Callable[..., Any]] = {
    "scipy.frozen": lambda name, args, keywords: _frozen(_family(name), args, keywords),
    "scipy.stable": _stable,
    "scipy.histogram": lambda heights, edges, density, args, keywords: _frozen(
        _stats().rv_histogram((heights, edges), density=density), args, keywords
    ),
    "scipy.listed": lambda values, mass, args, keywords: _frozen(
        _stats().rv_discrete(values=(values, mass)), args, keywords
    ),
    "scipy.new": lambda name, parameters: _named(name, _NEW_STYLE)(**_scalars(parameters)),
    "scipy.made": lambda name, parameters: _stats().make_distribution(_family(name))(
        **_scalars(parameters)
    ),
    "scipy.multivariate": lambda name, parameters: _named(name, _MULTIVARIATE)(**parameters),
    "scipy.affine": lambda law, loc, scale: law * float(scale) + float(loc),
    "scipy.truncate": lambda law, low, high: _stats().truncate(law, float(low), float(high)),
    "scipy.order_statistic": lambda law, r, n: _stats().order_statistic(law, r=int(r), n=int(n)),
    "scipy.mixture": lambda laws, weights: _stats().Mixture(laws, weights=weights),
    "scipy.abs": lambda law: _stats().abs(law),
    "scipy.exp": lambda law: _stats().exp(law),
    "scipy.log": lambda law: _stats().log(law),
    "scipy.reciprocal": lambda law: 1 / law,
    "scipy.power": lambda law, exponent: law ** int(exponent),
    "scipy.exponential": lambda law, base: float(base) ** law,
}


def build(builder: str, arguments: dict[str, Any]) -> Any:
    return BUILDERS[builder](**arguments)


def snapshot(law: Any) -> Any:
    """A copy of a law that shares no array or parameter with it."""
    if isinstance(law, list):
        return list(map(snapshot, law))
    if (parts := recipe(law)) is not None:
        return build(parts[0], {name: snapshot(part) for name, part in parts[1].items()})
    # The copy of a user's own class still draws from the same generator.
    state = getattr(law, "random_state", None)
    return copy.deepcopy(law, {id(state): state})


def parameters_of(law: Any) -> dict[str, Any]:
    """The shapes, loc and scale that a frozen law was given, by name."""
    names = [*(law.dist.shapes or "").replace(",", " ").split(), "loc", "scale"]
    return dict(zip(names, law.args, strict=False)) | law.kwds


def classic(law: Any) -> Any:
    """The frozen form of a law of one of SciPy's named families, in either style; or None."""
    match recipe(law):
        case ("scipy.frozen" | "scipy.stable", _):
            return law
        case ("scipy.made", {"name": name, "parameters": parameters}):
            return _family(name)(**parameters)
        case ("scipy.new", {"name": "Normal", "parameters": parameters}):
            return _stats().norm(parameters.get("mu", 0.0), parameters.get("sigma", 1.0))
        case ("scipy.new", {"name": "Binomial", "parameters": parameters}):
            return _stats().binom(**parameters)
        case ("scipy.affine", {"law": inner, "loc": loc, "scale": scale}) if scale > 0:
            if (frozen := classic(inner)) is not None:
                given = {"loc": 0.0, "scale": 1.0} | parameters_of(frozen)
                moved = {"loc": loc + scale * given["loc"], "scale": scale * given["scale"]}
                return frozen.dist(**given | moved)
    return None


def _standard_name(family: Any) -> str | None:
    """The name under which SciPy has this very family."""
    ours = vars(_stats()).get(name := getattr(family, "name", ""))
    settings = ("a", "b", "parameterization")
    same = all(getattr(family, key, None) == getattr(ours, key, None) for key in settings)
    return name if type(ours) is type(family) and same else None


def _classic(law: Any) -> Recipe | None:
    family, called = law.dist, {"args": law.args, "keywords": law.kwds}
    if type(family) is _stats().rv_histogram:
        heights, edges = map(np.asarray, family._histogram)
        density = family._density is not False
        current = heights / (1 if density else np.diff(edges))
        if not np.allclose(current / (current @ np.diff(edges)), family._hpdf[1:-1], 1e-12, 0):
            # The user's array has changed since, and the law has not.
            heights, density = family._hpdf[1:-1], True
        return "scipy.histogram", {"heights": heights, "edges": edges, "density": density} | called
    if type(family).__name__ == "rv_sample":
        return "scipy.listed", {"values": family.xk, "mass": family.pk} | called
    return ("scipy.frozen", {"name": name} | called) if (name := _standard_name(family)) else None


def _monotonic(law: Any) -> Recipe | None:
    transform, inner = law._g, law._dist
    if transform in (np.exp, np.log):
        return f"scipy.{transform.__name__}", {"law": inner}
    if not inspect.isfunction(transform) or transform.__module__ != type(law).__module__:
        return None
    other: Any = inspect.getclosurevars(transform).nonlocals.get("other")
    if "__rtruediv__" in transform.__qualname__:
        return "scipy.reciprocal", {"law": inner}
    if "__rpow__" in transform.__qualname__:
        return "scipy.exponential", {"law": inner, "base": other}
    if "__pow__" in transform.__qualname__:
        # An even power has folded its law already, and will again.
        return "scipy.power", {"law": inner if other % 2 else inner._dist, "exponent": other}
    return None


def _made(law: Any) -> Recipe | None:
    """A law from `make_distribution`, whose formulas are bound to the family that it came from."""
    for formula in vars(type(law)).values():
        if name := _standard_name(getattr(formula, "__self__", None)):
            return "scipy.made", {"name": name, "parameters": dict(law._original_parameters)}
    return None


def recipe(law: Any) -> Recipe | None:
    """The recipe of one of SciPy's own laws; None for anything else, a user's subclass included."""
    if not type(law).__module__.startswith("scipy.stats"):
        return None
    match kind := type(law).__name__:
        case "rv_continuous_frozen" | "rv_discrete_frozen" | "poisson_binomial_frozen":
            return _classic(law)
        case "levy_stable_frozen":
            called = {"args": law.args, "keywords": law.kwds}
            return "scipy.stable", {"parameterization": law.parameterization} | called
        case "StandardNormal":
            return "scipy.new", {"name": "Normal", "parameters": {}}
        case _ if kind in _NEW_STYLE:
            return "scipy.new", {"name": kind, "parameters": dict(law._original_parameters)}
        case "CustomDistribution":
            return _made(law)
        case "ShiftedScaledDistribution":
            return "scipy.affine", {"law": law._dist, "loc": law.loc, "scale": law.scale}
        case "TruncatedDistribution":
            return "scipy.truncate", {"law": law._dist, "low": law.lb, "high": law.ub}
        case "OrderStatisticDistribution":
            return "scipy.order_statistic", {"law": law._dist, "r": law.r, "n": law.n}
        case "FoldedDistribution":
            return "scipy.abs", {"law": law._dist}
        case "MonotonicTransformedDistribution":
            return _monotonic(law)
        case "Mixture":
            return "scipy.mixture", {"laws": list(law.components), "weights": law.weights}
        case _ if (name := kind.removesuffix("_frozen")) in _MULTIVARIATE:
            parameters = {key: getattr(law, key) for key in _MULTIVARIATE[name]}
            return "scipy.multivariate", {"name": name, "parameters": parameters}
    return None

"""A SciPy family's parameters: their domains, their priors, and coordinates without bounds."""

import numbers
from typing import Any, NamedTuple

import numpy as np
from scipy import special, stats

from ..._types import Array
from ...data.pairs import Column
from ...draws.margin import Margin
from ..known import as_margin

#: The prior sd of a shape's coordinate, of the log of a scale over the data's spread, and of a
#: location in units of that spread.
SHAPE_SD, LOG_SCALE_SD, LOCATION_SD = 3.0, 5.0, 100.0


class Parameter(NamedTuple):
    """One parameter: fixed at a number, or learned under a law, or under a weak prior if None."""

    name: str
    low: float
    high: float
    given: float | Margin | None

    @property
    def fixed(self) -> bool:
        return isinstance(self.given, float)


def parameters_of(family: Any, given: dict[str, Any]) -> list[Parameter]:
    """The shapes, the scale and the location, checked against what the user gave."""
    if not isinstance(family, stats.rv_continuous | stats.rv_discrete):
        raise TypeError(
            "family must be a family of SciPy's classic kind without arguments, such as "
            f"stats.gamma or stats.poisson, not {family!r}"
        )
    discrete = isinstance(family, stats.rv_discrete)
    names = [name.strip() for name in (family.shapes or "").split(",") if name]
    # SciPy has no public list of the shapes' domains, and a user's own family has none at all.
    shapes = family._shape_info() if hasattr(family, "_shape_info") else []
    domains = dict.fromkeys(names, (0.0, np.inf)) | {s.name: tuple(s.endpoints) for s in shapes}
    domains |= ({} if discrete else {"scale": (0.0, np.inf)}) | {"loc": (-np.inf, np.inf)}
    if unknown := set(given) - set(domains):
        raise TypeError(
            f"{family.name} has no parameter {min(unknown)!r}; it has {', '.join(domains)}"
        )
    # Some shapes that SciPy calls whole, as the negative binomial's, may be any number.
    halves = [10.5 if s.integrality else 0.5 for s in shapes]
    strict = any(s.integrality for s in shapes) and np.isnan(family.support(*halves)).any()
    whole = [s.name for s in shapes if s.integrality and strict] + ["loc"] * discrete
    given = ({"loc": 0} if discrete else {}) | given
    checked = [_checked(name, ends[0], ends[1], given.get(name)) for name, ends in domains.items()]
    if learned := [p.name for p in checked if p.name in whole and not p.fixed]:
        raise ValueError(
            f"{learned[0]} of {family.name} is a whole number, which cannot be learned; "
            f"fix it, as in Parametric(stats.{family.name}, {learned[0]}=10)"
        )
    if all(parameter.fixed for parameter in checked):
        raise ValueError(
            f"every parameter of {family.name} is fixed; pass the frozen law as a known margin"
        )
    return checked


def _checked(name: str, low: float, high: float, given: Any) -> Parameter:
    if given is None:
        return Parameter(name, float(low), float(high), None)
    if isinstance(given, numbers.Real):
        if not (np.isfinite(float(given)) and low <= float(given) <= high):
            raise ValueError(f"{name} must be finite and lie from {low:g} to {high:g}, not {given}")
        return Parameter(name, float(low), float(high), float(given))
    prior = as_margin(given, name)
    least, greatest = max(low, prior.support[0]), min(high, prior.support[1])
    if prior.atoms is not None or least >= greatest:
        raise ValueError(
            f"the prior of {name} must have a density between {low:g} and {high:g}, "
            f"and {prior!r} has none"
        )
    return Parameter(name, least, greatest, prior)


def _bounded(t: Array, low: Any, high: Any, centre: float, unit: float) -> tuple[Array, Array]:
    """The line mapped on to (low, high), and the log of the map's slope."""
    below, above = np.isfinite(low).all(), np.isfinite(high).all()
    if below and above:
        slope = np.log(high - low) + special.log_expit(t) + special.log_expit(-t)
        return low + (high - low) * special.expit(t), slope
    if below or above:
        return (low + unit * np.exp(t) if below else high - unit * np.exp(t)), t + np.log(unit)
    return centre + unit * t, 0 * t + np.log(unit)


class Chart:
    """Maps any real vector to parameters under which a column is possible.

    An end of the support that only the location and the scale can move is kept beyond the data,
    so that the posterior has a mode even where the likelihood has none.
    """

    def __init__(self, family: Any, parameters: list[Parameter], column: Column) -> None:
        self._parameters, self._ends = parameters, (float(family.a), float(family.b))
        self.size = sum(not parameter.fixed for parameter in parameters)
        ends = np.concatenate([column.low, column.high])
        ends = ends[np.isfinite(ends)]
        self._centre, self._extremes = float(np.median(ends)), (column.high.min(), column.low.max())
        deviations = np.abs(ends - self._centre)
        self._spread = float(np.median(deviations) or deviations.mean() or abs(self._centre) or 1)

    def values(self, points: Array) -> dict[str, Array]:
        """The parameters at each row of coordinates."""
        return self._mapped(points)[0]

    def log_prior(self, points: Array) -> Array:
        """The log density of each row of coordinates."""
        (values, slopes), total = self._mapped(points), np.zeros(len(points))
        learned = (parameter for parameter in self._parameters if not parameter.fixed)
        for (name, _, _, given), t, slope in zip(learned, points.T, slopes, strict=True):
            if isinstance(given, Margin):
                total += given.log_density(values[name]) + slope
            elif name == "loc":
                total += (
                    slope - ((values[name] - self._centre) / self._spread / LOCATION_SD) ** 2 / 2
                )
            elif name == "scale":
                logs = np.log(values[name] / self._spread)
                total += slope - logs - (logs / LOG_SCALE_SD) ** 2 / 2
            else:
                total -= (t / SHAPE_SD) ** 2 / 2
        return total

    def _mapped(self, points: Array) -> tuple[dict[str, Array], list[Array]]:
        """The parameters, and the log slope of each learned one in its coordinate."""
        values: dict[str, Array] = {}
        slopes: list[Array] = []
        for parameter in self._parameters:
            name, given = parameter.name, parameter.given
            if isinstance(given, float):
                values[name] = np.full(len(points), given)
                continue
            place = (self._centre, self._spread) if name in ("loc", "scale") else (0.0, 1.0)
            ends = self._range(parameter, values)
            values[name], slope = _bounded(points[:, len(slopes)], *ends, *place)
            slopes.append(slope)
        return values, slopes

    def _range(self, parameter: Parameter, values: dict[str, Array]) -> tuple[Any, Any]:
        """Where loc + scale × (the standard support) holds the data."""
        (a, b), (least, greatest) = self._ends, self._extremes
        low, high, location = parameter.low, parameter.high, self._parameters[-1]
        if parameter.name == "loc":
            low = np.maximum(low, greatest - b * values["scale"]) if b < np.inf else low
            high = np.minimum(high, least - a * values["scale"]) if a > -np.inf else high
        elif parameter.name == "scale" and not location.fixed:
            low = max(low, (greatest - least) / (b - a)) if greatest > least else low
        elif parameter.name == "scale":
            for end, value, side in (a, least, 1), (b, greatest, -1):
                if end and np.isfinite(end) and np.isfinite(value):
                    bound = (value - location.given) / end
                    low, high = (
                        (low, min(high, bound)) if end * side > 0 else (max(low, bound), high)
                    )
        return low, high

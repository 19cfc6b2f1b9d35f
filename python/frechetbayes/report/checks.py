"""Checks of a posterior against its own data, and the export that lets ArviZ make more."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array, Seed
from ..data.numbers import floats, generator, integer
from ..draws.joint import JointDraws
from ..inference.mcmc import Diagnostics
from .data_summary import DataSummary
from .summary import Summary

_DEFAULT_NAMES = (
    "rank correlation",
    "both low",
    "x low, y high",
    "x high, y low",
    "both high",
    "asymmetry",
)


def pointwise_log_likelihood(draws: JointDraws, record: DataSummary) -> Array:
    """Of each kept row under each draw, relative to independence; of shape (draws, rows)."""
    x, y = record.x.take(None), record.y.take(None)
    parts = [
        part.copulas.density(part.x.covered(x), part.y.covered(y))
        for part in draws.blocks(8 * x.low.size)
    ]
    with np.errstate(divide="ignore"):
        return np.log(np.concatenate(parts))


def _rank_statistics(x: Array, y: Array) -> Array:
    from scipy.stats import rankdata

    u, v = ((rankdata(values) - 0.5) / len(values) for values in (x, y))
    corners = [np.mean(a & b) for a in (u < 0.1, u > 0.9) for b in (v < 0.1, v > 0.9)]
    return np.array([12 * np.mean(u * v) - 3, *corners, np.mean((u - v) ** 3)])


@dataclass(frozen=True, repr=False)
class PredictiveCheck:
    """A statistic of the data beside its values in replicated data.

    Attributes:
        names: What each element of the statistic is.
        observed: Its value in the data.
        replicated: Its value in each replicate, on the first axis.
    """

    names: tuple[str, ...]
    observed: Array
    replicated: Array

    @property
    def p_value(self) -> Array:
        """The share of replicates above the data, ties counting half; near 0 or 1 is a misfit."""
        return np.mean((1 + np.sign(self.replicated - self.observed)) / 2, axis=0)

    def _summary(self) -> Summary:
        flat = self.replicated.reshape(len(self.replicated), -1)
        columns = self.observed.ravel(), *np.quantile(flat, [0.025, 0.975], axis=0)
        rows = [
            [name, *(f"{value:.3g}" for value in values)]
            for name, *values in zip(self.names, *columns, self.p_value.ravel(), strict=True)
        ]
        header = ["", "observed", "2.5%", "97.5%", "p"]
        return Summary.of("Posterior predictive check", header, rows, [])

    def __repr__(self) -> str:
        return self._summary()

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


def predictive_check(
    draws: JointDraws,
    record: DataSummary,
    statistic: Callable[[Array, Array], Any] | None,
    replicates: int,
    rng: Seed,
) -> PredictiveCheck:
    replicates, stream = integer(replicates, "replicates", 1, 10**6), generator(rng)
    if statistic is not None and not callable(statistic):
        raise TypeError(f"statistic must be a function of (x, y), not {type(statistic).__name__}")
    rows = len(record.x.low)
    if not rows:
        raise ValueError("predictive_check needs a posterior that was updated with pairs")

    def measure(x: Array, y: Array) -> Array:
        return floats((statistic or _rank_statistics)(x, y), "the result of statistic")

    observed: list[Array] = []
    replicated: list[Array] = []
    for part in draws.take(stream.integers(draws.size, size=replicates)).blocks(8 * rows):
        levels = part.copulas.sample(rows * (part.size // part.copulas.size), stream)
        levels = levels.reshape(part.size, rows, 2)
        replicated += map(measure, part.x.ppf(levels[..., 0]), part.y.ppf(levels[..., 1]))
    # A censored or rounded value is filled in from its margin.
    for margin, column in ((draws.x, record.x), (draws.y, record.y)):
        low, high = margin.reference.covered(column)
        filled = margin.reference.ppf(high - stream.random(rows) * (high - low))
        observed.append(np.where(column.low == column.high, column.high, filled))
    value = measure(*observed)
    names = _DEFAULT_NAMES if statistic is None else tuple(map(str, range(value.size)))
    return PredictiveCheck(names, value, np.array(replicated))


def datatree(
    values: dict[str, Array], draws: JointDraws, record: DataSummary, diagnostics: Diagnostics
) -> Any:
    """An xarray tree of per-draw values; with the data and their likelihood, if all were kept."""
    import xarray as xr

    def by_chain(named: dict[str, Array], axes: dict[str, list[str]]) -> Any:
        chains = diagnostics.chains or 1
        variables = {
            name: (
                ["chain", "draw", *axes.get(name, (f"{name}_dim_{i}" for i in range(a.ndim - 1)))],
                a.reshape(chains, -1, *a.shape[1:]),
            )
            for name, a in named.items()
        }
        return xr.Dataset(variables, {"chain": range(chains), "draw": range(draws.size // chains)})

    groups = {"posterior" if record.total else "prior": by_chain(values, {})}
    if 0 < record.total == len(record.x.low):
        pointwise = {"pair": pointwise_log_likelihood(draws, record)}
        groups["log_likelihood"] = by_chain(pointwise, {"pair": ["row"]})
        columns = {"x": record.x, "y": record.y}
        data = {
            name: ("row", np.where(c.low == c.high, c.low, np.nan)) for name, c in columns.items()
        }
        groups["observed_data"] = xr.Dataset(data)
    return xr.DataTree.from_dict(groups)

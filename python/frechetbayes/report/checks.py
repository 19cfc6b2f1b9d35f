"""Checks of a posterior against its own data, and the export that lets ArviZ make more."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np

from .._types import Array, Seed
from ..data.numbers import floats, generator, integer
from ..draws.intervals import Intervals
from ..draws.joint import JointDraws
from ..inference.mcmc import Diagnostics
from .data_summary import DataSummary
from .summary import Summary, Tabular

#: Gibbs sweeps over a row's two values. One is enough unless both are censored.
_SWEEPS = 8

_DEFAULT_NAMES = (
    "rank correlation",
    "both low",
    "x low, y high",
    "x high, y low",
    "both high",
    "asymmetry",
)


def pointwise_log_likelihood(draws: JointDraws, data: DataSummary) -> Array:
    """Of each kept row under each draw, relative to independence; of shape (draws, rows)."""
    x, y = data.x.take(None), data.y.take(None)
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
class PredictiveCheck(Tabular):
    """A statistic of the data beside its values in replicated data.

    Attributes
    ----------
    names : tuple of str
        What each element of the statistic is.
    observed : ndarray
        Its value in the data.
    replicated : ndarray
        Its value in each replicate, on the first axis.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> pairs = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).rvs(100, rng=0)
    >>> check = fb.PermutationMixture(2, 2).update(pairs, rng=0).predictive_check(rng=0)
    >>> check.names[0], bool(check.p_value[0] > 0.05)
    ('rank correlation', True)
    """

    names: tuple[str, ...]
    observed: Array
    replicated: Array

    @property
    def p_value(self) -> Array:
        """The share of replicates beyond the data, on the side where they are fewer.

        Ties count half. It is at most 0.5, and near 0 for a misfit in either direction.
        """
        above = np.mean((1 + np.sign(self.replicated - self.observed)) / 2, axis=0)
        return np.minimum(above, 1 - above)

    def _summary(self) -> Summary:
        flat = self.replicated.reshape(len(self.replicated), -1)
        columns = self.observed.ravel(), *np.quantile(flat, [0.025, 0.975], axis=0)
        rows = [
            [name, *(f"{value:.3g}" for value in values)]
            for name, *values in zip(self.names, *columns, self.p_value.ravel(), strict=True)
        ]
        header = ["", "observed", "2.5%", "97.5%", "p"]
        notes = [
            "p is the share of replicates beyond the data, on the nearer side; near 0 is a misfit."
        ]
        high = self.observed.ravel() > np.median(flat, axis=0)
        notes += [
            f"MISFIT: {name} is {'higher' if high[i] else 'lower'} than the model allows."
            for i, name in enumerate(self.names)
            if self.p_value.flat[i] < 0.002
        ]
        return Summary.of("Posterior predictive check", header, rows, notes)


def predictive_check(
    draws: JointDraws,
    data: DataSummary,
    statistic: Callable[[Array, Array], Any] | None,
    replicates: int,
    rng: Seed,
) -> PredictiveCheck:
    replicates, stream = integer(replicates, "replicates", 1, 10**6), generator(rng)
    if statistic is not None and not callable(statistic):
        raise TypeError(f"statistic must be a function of (x, y), not {type(statistic).__name__}")
    rows = len(data.x.low)
    if not rows:
        raise ValueError("predictive_check needs a posterior that was updated with pairs")

    def measure(x: Array, y: Array) -> Array:
        if statistic is None:
            return _rank_statistics(x, y)
        arguments = draws.x.coding.argument(x), draws.y.coding.argument(y)
        return floats(statistic(*arguments), "the result of statistic")

    observed = _completed(draws.take(stream.integers(draws.size, size=1)), data, stream)
    if data.worth < rows:
        kept = _nearly_independent(data, stream)
        observed, rows = [column[kept] for column in observed], len(kept)
    replicated: list[Array] = []
    for part in draws.take(stream.integers(draws.size, size=replicates)).blocks(8 * rows):
        levels = part.copulas.sample(rows * (part.size // part.copulas.size), stream)
        levels = levels.reshape(part.size, rows, 2)
        replicated += map(measure, part.x.ppf(levels[..., 0]), part.y.ppf(levels[..., 1]))
    value = measure(*observed)
    names = tuple(f"statistic {i}" if value.ndim else "statistic" for i in range(value.size))
    return PredictiveCheck(
        _DEFAULT_NAMES if statistic is None else names, value, np.array(replicated)
    )


def _nearly_independent(data: DataSummary, rng: np.random.Generator) -> Array:
    """A systematic selection of rows, in proportion to their weights, that a random sample mimics.

    It is smaller than the effective size, as it adds its own sampling error to the design's.
    """
    sums = data.row_weights.cumsum()
    count = max(round(data.worth / (2 - data.worth / len(sums))), 2)
    return np.searchsorted(sums[:-1], (np.arange(count) + rng.random()) * sums[-1] / count, "right")


def _completed(draw: JointDraws, data: DataSummary, rng: np.random.Generator) -> list[Array]:
    """The kept rows, with each censored or missing value drawn given what is known of its row."""
    columns, margins = (data.x, data.y), (draw.x, draw.y)
    values = [column.high.copy() for column in columns]
    rows = np.flatnonzero((data.x.low < data.x.high) | (data.y.low < data.y.high))
    if not len(rows):
        return values
    known = [m.covered(c.take(rows).take(None)) for m, c in zip(margins, columns, strict=True)]
    levels = [high - rng.random(high.shape) * (high - low) for low, high in known]
    for side in (0, 1) * _SWEEPS:
        copula = draw.copulas if side else draw.copulas.transposed()
        given = Intervals.at(levels[1 - side])
        low, high = (copula.conditional_cdf(end, given) for end in known[side])
        drawn = copula.conditional_ppf(high - rng.random(high.shape) * (high - low), given)
        levels[side] = np.clip(drawn, *known[side])
    for value, column, margin, level in zip(values, columns, margins, levels, strict=True):
        drawn = margin.ppf(level.clip(1e-15, 1 - 1e-15))[0]
        value[rows] = np.clip(drawn, column.low[rows], column.high[rows])
    return values


def by_chain(values: dict[str, Array], chains: int, axes: dict[str, list[str]]) -> Any:
    """An xarray data set of per-draw values, in ArviZ's layout. ``axes`` names further axes."""
    import xarray as xr

    chains, size = chains or 1, len(next(iter(values.values())))
    variables = {
        name: (
            ["chain", "draw", *axes.get(name, (f"{name}_dim_{i}" for i in range(a.ndim - 1)))],
            a.reshape(chains, size // chains, *a.shape[1:]),
        )
        for name, a in values.items()
    }
    return xr.Dataset(variables, {"chain": range(chains), "draw": range(size // chains)})


def datatree(
    values: dict[str, Array], draws: JointDraws, data: DataSummary, diagnostics: Diagnostics
) -> Any:
    """An xarray tree of per-draw values; with the data and their likelihood, if all were kept."""
    import xarray as xr

    groups = {"posterior" if data.total else "prior": by_chain(values, diagnostics.chains, {})}
    if 0 < data.total == len(data.x.low):
        pointwise = {"pair": pointwise_log_likelihood(draws, data)}
        groups["log_likelihood"] = by_chain(pointwise, diagnostics.chains, {"pair": ["row"]})
        columns = {"x": data.x, "y": data.y}
        observed = {
            name: ("row", margin.coding.decode(np.where(c.low == c.high, c.low, np.nan)))
            for (name, c), margin in zip(columns.items(), (draws.x, draws.y), strict=True)
        }
        groups["observed_data"] = xr.Dataset(observed)
    return xr.DataTree.from_dict(groups)

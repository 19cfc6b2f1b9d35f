"""The interface of every answer that a prior or posterior gives."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import Any

import numpy as np

from .._types import Array, Numbers
from ..data.numbers import floats, probabilities

#: The name and the labels of each axis of an array-valued answer.
Axes = Sequence[tuple[Any, Sequence[Any] | Array]]


class Law(ABC):
    """The distribution of a number or an array: a closed form where one exists, else draws.

    Methods work element by element. The argument of `cdf` and `ppf` adds its own axes in
    front of the answer's `shape`.
    """

    #: Whether `mean`, `var`, `cdf` and `ppf` are free of Monte Carlo error.
    exact: bool = False

    #: The name and labels of each axis, where the answer has them.
    axes: Axes | None = None

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of the answer."""

    @property
    @abstractmethod
    def draws(self) -> Array:
        """Equally weighted draws, on the first axis."""

    @property
    @abstractmethod
    def mcse(self) -> Numbers:
        """The standard error of `mean`, from sampling and from numerical integration."""

    @abstractmethod
    def mean(self) -> Numbers:
        """The mean."""

    @abstractmethod
    def var(self) -> Numbers:
        """The variance."""

    @abstractmethod
    def _cdf(self, t: Array) -> Array:
        """Shape (len(t), *shape), for a flat ``t`` without NaN."""

    @abstractmethod
    def _ppf(self, q: Array) -> Array:
        """Shape (len(q), *shape), for a flat ``q`` in [0, 1]."""

    def std(self) -> Numbers:
        """The standard deviation."""
        return np.sqrt(self.var())

    def median(self) -> Numbers:
        """The median."""
        return self.ppf(0.5)

    def cdf(self, t: Any) -> Numbers:
        """The probability that the answer is at most ``t``."""
        t = floats(t, "t")
        missing = np.isnan(t.ravel())
        values = np.array(self._cdf(np.where(missing, 0.0, t.ravel())), float)
        values[missing] = np.nan
        return values.reshape(t.shape + self.shape)[()]

    def ppf(self, q: Any) -> Numbers:
        """The quantile at level ``q``."""
        q = probabilities(q, "q")
        return self._ppf(q.ravel()).reshape(q.shape + self.shape)[()]

    def interval(
        self, confidence: float = 0.95, *, simultaneous: bool = False
    ) -> tuple[Numbers, Numbers]:
        """The equal-tailed credible interval ``(low, high)``.

        With ``simultaneous``, a band that holds every element at once with this probability.
        """
        tail = (1 - probabilities(confidence, "confidence")) / 2
        low, high = self.ppf([tail, 1 - tail])
        if not simultaneous or not self.shape:
            return low, high
        if tail.ndim:
            raise TypeError("confidence must be one number for a simultaneous band")
        return self._widen(low, high, 1 - 2 * float(tail))

    def _widen(self, low: Array, high: Array, confidence: float) -> tuple[Array, Array]:
        """Widen pointwise intervals to the order statistics that hold enough whole draws."""
        draws = self.draws.reshape(len(self.draws), -1)
        ordered, depth = np.sort(draws, axis=0), np.full(len(draws), len(draws))
        for column, values in zip(ordered.T, draws.T, strict=True):
            # How many draws lie at or beyond each one, on its nearer side.
            below, above = (np.searchsorted(column, values, side) for side in ("right", "left"))
            depth = np.minimum(depth, np.minimum(below, len(draws) - above))
        rank = np.sort(depth)[int((1 - confidence) * (len(draws) - 1))]
        bottom, top = ordered[rank - 1], ordered[-rank]
        if rank < len(draws) // 400:
            # The very extremes would hold these draws but too few others, so stretch instead.
            centre, rank = ordered[len(draws) // 2], len(draws) // 400
            with np.errstate(divide="ignore", invalid="ignore"):
                arms = ordered[[rank - 1, -rank]] - centre
                reach = np.nan_to_num((draws - centre) / arms[:, None], nan=0, posinf=0, neginf=0)
                stretched = centre + np.quantile(reach.max(axis=(0, 2)), confidence) * arms
            bottom = np.where(arms[0] < 0, np.fmin(stretched[0], centre), bottom)
            top = np.where(arms[1] > 0, np.fmax(stretched[1], centre), top)
        return np.fmin(low, bottom.reshape(self.shape)), np.fmax(high, top.reshape(self.shape))

    def to_frame(self, confidence: float = 0.95) -> Any:
        """A pandas frame of the mean, sd, interval and mcse, with one row for each element."""
        import pandas as pd

        low, high = self.interval(confidence)
        named = {"mean": self.mean(), "sd": self.std(), "low": low, "high": high, "mcse": self.mcse}
        axes = self.axes or [(None, range(length)) for length in self.shape or (1,)]
        index = pd.MultiIndex.from_product([a[1] for a in axes], names=[a[0] for a in axes])
        return pd.DataFrame(
            {name: np.broadcast_to(value, self.shape).ravel() for name, value in named.items()},
            index=index if len(axes) > 1 else index.get_level_values(0),
        )

    def plot(
        self, x: Any = None, *, confidence: float = 0.95, ax: Any = None, label: str | None = None
    ) -> Any:
        """Draw a number's density, a curve's or a contour's bands, or a table's heat map.

        A curve runs along ``x``; by default, along the values that were asked about. Each curve
        or contour on one ``ax`` gets its own colour, and ``label`` in the legend. Returns the
        Matplotlib figure.
        """
        from ..report import plot

        return plot.law(self, x, confidence, ax, label)

    def __repr__(self) -> str:
        kind = "exact" if self.exact else "sampled"
        if self.shape:
            return f"Law({kind}, shape={self.shape})"
        low, high = self.interval(0.95)
        return (
            f"Law({kind}, mean={self.mean():.4g}, sd={self.std():.3g}, "
            f"95% in [{low:.4g}, {high:.4g}])"
        )

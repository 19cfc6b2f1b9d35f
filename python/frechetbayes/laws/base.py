"""The interface of every answer that a prior or posterior gives."""

from abc import abstractmethod
from typing import Any

import numpy as np

from .._types import Array, Numbers
from ..data.numbers import floats, probabilities
from .arithmetic import Axes, Drawwise

__all__ = ["Axes", "Law"]

#: An answer with at most this many elements prints them all.
_PRINTED = 12


class Law(Drawwise):
    """The posterior (or prior) distribution of an answer, which is a number or an array.

    A posterior is a set of equally likely joint laws, its draws. A question has one answer in
    each draw, and a `Law` is the distribution of those answers. Arithmetic, comparisons, indexing
    and NumPy's ufuncs act draw by draw, between answers of one posterior, and give a new `Law`.

    Attributes
    ----------
    exact : bool
        Whether `mean`, `var`, `cdf` and `ppf` come from a closed form, free of sampling error.
    axes : list of (name, labels), or None
        The name and the labels of each axis, where the answer has them.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> prior = fb.PermutationMixture(2, concentration=2)
    >>> both = prior.cdf(0.5, 0.5)  # uniform between 0 and 1/2
    >>> print(both.median().round(2), (both / 0.5 > 0.9).mean().round(1))
    0.25 0.1
    """

    exact: bool = False

    @property
    @abstractmethod
    def shape(self) -> tuple[int, ...]:
        """The shape of the answer in one draw.

        Returns
        -------
        tuple of int
            It is empty for a number.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.PermutationMixture(2, 2).cdf([0.2, 0.5, 0.8], 0.5).shape
        (3,)
        """

    @property
    @abstractmethod
    def draws(self) -> Array:
        """The answer in each draw. Draw i of every answer comes from ``posterior[i]``.

        Returns
        -------
        ndarray of shape (draws, *shape)
            It is read-only.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.PermutationMixture(2, 2).cdf([0.2, 0.5, 0.8], 0.5).draws.shape
        (4000, 3)
        """

    @property
    @abstractmethod
    def mcse(self) -> Numbers:
        """The Monte Carlo standard error of `mean`, with the error of numerical integration.

        Returns
        -------
        float or ndarray
            One value for each element. More draws make it smaller; they do not change `std`.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.PermutationMixture(2, 2).kendall_tau().mcse.round(3))
        0.005
        """

    @abstractmethod
    def mean(self) -> Numbers:
        """The mean. For a skewed answer, such as a return period, prefer `median`.

        Returns
        -------
        float or ndarray
            One value for each element.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.PermutationMixture(2, 2).cdf(0.5, 0.5).mean().round(2))
        0.25
        """

    @abstractmethod
    def var(self) -> Numbers:
        """The variance.

        Returns
        -------
        float or ndarray
            One value for each element.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.PermutationMixture(2, 2).cdf(0.5, 0.5).var().round(3))
        0.021
        """

    @abstractmethod
    def _cdf(self, t: Array) -> Array:
        """Shape (len(t), *shape), for a flat ``t`` without NaN."""

    @abstractmethod
    def _ppf(self, q: Array) -> Array:
        """Shape (len(q), *shape), for a flat ``q`` in [0, 1]."""

    def std(self) -> Numbers:
        """The standard deviation.

        Returns
        -------
        float or ndarray
            One value for each element.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.PermutationMixture(2, 2).cdf(0.5, 0.5).std().round(2))
        0.14
        """
        return np.sqrt(self.var())

    def median(self) -> Numbers:
        """The median.

        Returns
        -------
        float or ndarray
            One value for each element.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.PermutationMixture(2, 2).cdf(0.5, 0.5).median().round(2))
        0.25
        """
        return self.ppf(0.5)

    def cdf(self, t: Any) -> Numbers:
        """The probability that the answer is at most ``t``.

        Parameters
        ----------
        t : array_like
            Values of the answer.

        Returns
        -------
        float or ndarray
            The axes of ``t`` come before those of the answer.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.PermutationMixture(2, 2).cdf(0.5, 0.5).cdf([0.1, 0.4]).round(2)
        array([0.2, 0.8])
        """
        t = floats(t, "t")
        missing = np.isnan(t.ravel())
        values = np.array(self._cdf(np.where(missing, 0.0, t.ravel())), float)
        values[missing] = np.nan
        return values.reshape(t.shape + self.shape)[()]

    def ppf(self, q: Any) -> Numbers:
        """The quantile of the answer, which is the inverse of `cdf`.

        Parameters
        ----------
        q : array_like
            Levels between 0 and 1.

        Returns
        -------
        float or ndarray
            The axes of ``q`` come before those of the answer.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.PermutationMixture(2, 2).cdf(0.5, 0.5).ppf([0.2, 0.8]).round(2)
        array([0.1, 0.4])
        """
        q = probabilities(q, "q")
        return self._ppf(q.ravel()).reshape(q.shape + self.shape)[()]

    def interval(
        self, confidence: float = 0.95, *, simultaneous: bool = False
    ) -> tuple[Numbers, Numbers]:
        """The credible interval that leaves equal probabilities in the two tails.

        Parameters
        ----------
        confidence : float, default 0.95
            The probability that the interval holds the answer.
        simultaneous : bool, default False
            Whether to widen the intervals to a band that holds every element at once.

        Returns
        -------
        low, high : float or ndarray
            The two ends, for each element.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> low, high = fb.PermutationMixture(2, 2).cdf(0.5, 0.5).interval(0.8)
        >>> print(low.round(2), high.round(2))
        0.05 0.45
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
                excess = np.nan_to_num((draws - centre) / arms[:, None], nan=0, posinf=0, neginf=0)
                stretched = centre + np.quantile(excess.max(axis=(0, 2)), confidence) * arms
            bottom = np.where(arms[0] < 0, np.fmin(stretched[0], centre), bottom)
            top = np.where(arms[1] > 0, np.fmax(stretched[1], centre), top)
        return np.fmin(low, bottom.reshape(self.shape)), np.fmax(high, top.reshape(self.shape))

    def to_frame(self, confidence: float = 0.95) -> Any:
        """A table that summarises each element. It needs pandas.

        Parameters
        ----------
        confidence : float, default 0.95
            The probability of the credible interval.

        Returns
        -------
        pandas.DataFrame
            One labelled row for each element, with the columns median, low, high (the ends of
            the interval), mean, sd and mcse.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> frame = fb.PermutationMixture(2, 2).cdf([0.25, 0.5], 0.5).to_frame(0.6)
        >>> frame["high"].round(2).to_dict()
        {0.25: 0.2, 0.5: 0.4}
        """
        import pandas as pd

        named = dict(zip(("median", "low", "high"), self._centre(confidence), strict=True))
        named |= {"mean": self.mean(), "sd": self.std(), "mcse": self.mcse}
        axes = self.axes or [(None, range(length)) for length in self.shape or (1,)]
        index = pd.MultiIndex.from_product([a[1] for a in axes], names=[a[0] for a in axes])
        return pd.DataFrame(
            {name: np.broadcast_to(value, self.shape).ravel() for name, value in named.items()},
            index=index if len(axes) > 1 else index.get_level_values(0),
        )

    def _centre(self, confidence: float) -> Array:
        """The median and the ends of the interval, from one pass over the draws."""
        tail = (1 - float(probabilities(confidence, "confidence"))) / 2
        return self.ppf([0.5, tail, 1 - tail])

    def plot(
        self, x: Any = None, *, confidence: float = 0.95, ax: Any = None, label: str | None = None
    ) -> Any:
        """Draw a number's density, a curve's or a contour's bands, or a table's heat map.

        Parameters
        ----------
        x : array_like, optional
            Where a curve's elements lie. By default, at the values that were asked about.
        confidence : float, default 0.95
            The probability of the bands.
        ax : matplotlib.axes.Axes, optional
            Where to draw. Each answer on one ``ax`` gets its own colour.
        label : str, optional
            The name in the legend.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import frechetbayes as fb
        >>> figure = fb.PermutationMixture(2, 2).kendall_tau().plot()
        """
        from ..report import plot

        return plot.law(self, x, confidence, ax, label)

    def __repr__(self) -> str:
        kind = "exact" if self.exact else "sampled"
        if self._event and not self.shape:
            return f"Law({kind}, true with probability {self.mean():.4g})"
        if not 0 < np.prod(self.shape) <= _PRINTED:
            return f"Law({kind}, shape={self.shape})"
        texts = [_described(*centre) for centre in self._centre(0.95).reshape(3, -1).T.tolist()]
        if not self.shape:
            return f"Law({kind}, {texts[0]})"
        axes = self.axes or [(None, range(length)) for length in self.shape]
        names = [
            ", ".join(_printed(axis[1][i]) for axis, i in zip(axes, index, strict=True))
            for index in np.ndindex(self.shape)
        ]
        width = max(map(len, names))
        rows = [f"  {name:<{width}}  {text}" for name, text in zip(names, texts, strict=True)]
        return "\n".join([f"Law({kind}, shape={self.shape})", *rows])


def _described(median: float, low: float, high: float) -> str:
    """Four digits of each, or as many as tell the ends of the interval apart."""
    ratio = abs(median) / (high - low) if high > low else 0.0
    digits = 4 + int(np.log10(ratio / 10)) if 100 < ratio < 1e9 else 4
    texts = (format(float(f"{value:.{digits}g}"), ",.12g") for value in (median, low, high))
    return "median {}, 95% interval {} to {}".format(*texts)


def _printed(label: Any) -> str:
    return f"{label:g}" if isinstance(label, float) else str(label)

"""Whether rows are a time series, and how long their memory is."""

from collections.abc import Sequence
from itertools import pairwise
from typing import Literal

import numpy as np
from scipy import fft, special

from .._types import Array

#: "unclear" is a pattern that a few stacked groups or a trend would make as well as time would.
Pattern = Literal["independent", "serial", "sorted", "unclear"]

#: Only so many rows from the start are looked at, and fewer than the least are not tested.
MOST_ROWS, LEAST_ROWS = 20_000, 30

#: The z-scores above which rows are autocorrelated, and are so even without their steps and
#: trends. Independent rows pass the first in about one sample in a thousand.
_CLEAR, _PERSISTENT = 4.3, 3.6

#: The most steps that count as a few, and the least sum of squares that one explains in a series.
_GROUPS, _STEP = 12, 6.0


def features(columns: Sequence[Array]) -> Array:
    """Series in which serial dependence would show: levels, volatilities and a co-movement.

    They are made from normal scores, and a missing value (NaN) is their mean.
    """
    levels = np.zeros((len(columns), min(len(columns[0]), MOST_ROWS)))
    present = np.array([~np.isnan(column[:MOST_ROWS]) for column in columns])
    for scores, seen, column in zip(levels, present, columns, strict=True):
        _, group, counts = np.unique(column[:MOST_ROWS][seen], False, True, True)
        scores[seen] = special.ndtri((np.cumsum(counts) - counts / 2) / seen.sum())[group]
    both = present[1:] & present[:-1]
    series = np.vstack([levels, np.abs(levels), (levels**2).sum(axis=0) ** 0.5])
    series = np.vstack([series, np.tanh(levels[1:] * levels[:-1])])
    present = np.vstack([present, present, present.all(axis=0), both])
    means = (series * present).sum(axis=1) / np.maximum(present.sum(axis=1), 1)
    series = (series - means[:, None]) * present
    sd = series.std(axis=1, keepdims=True)
    return series * (sd > 1e-9) / np.maximum(sd, 1e-9)


def _autocorrelations(series: Array) -> Array:
    """From lag 1 on, for each row of centred series."""
    length = fft.next_fast_len(2 * series.shape[1])
    products = fft.irfft(np.abs(fft.rfft(series, length)) ** 2, length)[:, : series.shape[1]]
    return products[:, 1:] / np.maximum(products[:, :1], 1e-300)


def _sizes(series: Array) -> Array:
    """For each series, the rows without gaps whose autocorrelations would be as noisy.

    Scattered gaps leave the noise as it is. A short stretch within a long record has its own.
    """
    present = series != 0
    neighbours = (present[:, 1:] & present[:, :-1]).sum(axis=1)
    return np.clip(present.sum(axis=1) ** 2 / np.maximum(neighbours, 1), 1, series.shape[1])


def _z_scores(series: Array, local: bool) -> Array:
    """For each series, z-scores of the mean autocorrelation over the first 1, 4, ... lags.

    With ``local`` the mean over the next lags is taken off, which a slow drift raises as well.
    """
    n, sums = series.shape[1], np.cumsum(_autocorrelations(series), axis=1)
    lags = np.array([k for k in (1, 4, 16, 64) if k == 1 or 40 * k <= n])
    near, far = sums[:, lags - 1] / lags, (sums[:, 3 * lags - 1] - sums[:, lags - 1]) / (2 * lags)
    means = (near - far) / np.sqrt(1.5) if local else near
    return means * np.sqrt(np.outer(_sizes(series), lags))


def _gains(series: Array) -> Array:
    """The sum of squares that a step before each row would explain."""
    n, left = series.shape[1], np.arange(1, series.shape[1])
    sums = np.cumsum(series - series.mean(axis=1, keepdims=True), axis=1)[:, :-1]
    return np.append(0.0, (sums**2).sum(axis=0) / (left * (1 - left / n)))


def _segments(series: Array) -> list[int]:
    """The ends of a few segments with different means, by binary segmentation."""
    n, ends = series.shape[1], [0, series.shape[1]]
    for _ in range(int(np.clip(n // 30, 2, _GROUPS))):
        gains = np.concatenate([_gains(series[:, a:b]) for a, b in pairwise(ends)])
        if gains.max() < _STEP * len(series):
            break
        ends = sorted({*ends, int(gains.argmax())})
        for i in range(1, len(ends) - 1):
            ends[i] = (
                ends[i - 1] + 1 + int(_gains(series[:, ends[i - 1] : ends[i + 1]])[1:].argmax())
            )
    return ends


def _detrended(series: Array, ends: list[int]) -> Array:
    """The residuals from a straight line on each segment."""
    residuals = []
    for part in np.split(series, ends[1:-1], axis=1):
        time = np.arange(part.shape[1]) - (part.shape[1] - 1) / 2
        slopes = part @ time / max(time @ time, 1e-300)
        residuals.append(part - part.mean(axis=1, keepdims=True) - np.outer(slopes, time))
    return np.hstack(residuals)


def _is_sorted(column: Array) -> bool:
    """Whether the values rise or fall throughout or within groups, or equal ones come together."""
    values = column[~np.isnan(column)]
    steps = np.diff(values)
    rises, falls = np.count_nonzero(steps > 0), np.count_nonzero(steps < 0)
    if not rises + falls:
        return False
    distinct = len(np.unique(values))
    together = rises + falls < distinct <= len(values) / 4
    return bool(together or min(rises, falls) <= 0.05 * (rises + falls))


def pattern(columns: Sequence[Array], timed: bool) -> Pattern:
    """What the order of the rows shows. ``timed`` says that it is known to be that of time."""
    if len(columns[0]) < LEAST_ROWS:
        return "independent"
    series = features(columns)
    correlated = _z_scores(series, local=False) > _CLEAR
    if not correlated.any():
        return "independent"
    if timed:
        return "serial"
    if any(map(_is_sorted, columns)):
        return "sorted"
    # Rows written out from a table of counts come in long runs of equal ones.
    if (np.diff(series) == 0).all(axis=0).mean() > 0.8:
        return "unclear"
    ends = _segments(series)
    # Groups and trends show in the levels. Volatility alone that shifts so often is clustered.
    if not correlated[: len(columns)].any() and len(ends) > 5:
        return "serial"
    residuals = _detrended(series, ends) * (series != 0)
    persists = np.maximum(_z_scores(residuals, True), _z_scores(residuals, False)) > _PERSISTENT
    return "serial" if persists[correlated.any(axis=1)].any() else "unclear"


def memory(columns: Sequence[Array]) -> float:
    """The longest root mean square lag of any feature, with its autocorrelations as weights."""
    longest = 1.0
    if len(columns[0]) <= 4:
        return longest
    series = features(columns)
    for correlations, size in zip(_autocorrelations(series), _sizes(series), strict=True):
        # Geyer's rule: sums of neighbouring terms count until they sink into their noise.
        terms = np.append(1.0, correlations)
        sums = terms[: len(terms) // 2 * 2].reshape(-1, 2).sum(axis=1)
        noise = np.sqrt(2 * (2 * np.cumsum(terms**2)[1::2] - 1) / size)
        kept = np.abs(correlations[: 2 * np.append(sums <= noise, True).argmax()])
        squares = np.arange(1, len(kept) + 1) ** 2
        longest = max(longest, float(np.sqrt(2 * (squares @ kept) / (1 + 2 * kept.sum()))))
    return longest

"""Observed values put on the unit interval by their known margin, and checked against it."""

import numpy as np

from .._types import Array
from ..data.pairs import Column
from ..draws.copula import spread
from ..draws.intervals import Intervals
from ..draws.margin import Margin
from ..warnings import ModelWarning, warn
from .fitted import fitted_to_sample

#: The check of ties looks at no more rows than this.
_CHECKED_ROWS = 50_000


def observed_intervals(margin: Margin, column: Column, name: str) -> Intervals:
    """`Margin.covered`, having refused what the margin cannot produce and warned of misuse."""
    levels = margin.covered(column)
    if len(column.low):
        _refuse_impossible(margin, column, levels, name)
        if origin := fitted_to_sample(margin, column):
            warn(
                f"the margin of {name}, {margin!r}, {origin} to count its uncertainty. It is held "
                "fixed as you asked, which makes intervals too narrow, often many times so",
                ModelWarning,
            )
        rows = spread(len(column.low), _CHECKED_ROWS)
        _check_ties(margin, column.take(rows), levels.take(rows), name)
    return levels


def _refuse_impossible(margin: Margin, column: Column, levels: Intervals, name: str) -> None:
    least, greatest = margin.support
    if levels.points and least <= column.low.min() and column.high.max() <= greatest:
        return
    rows = np.flatnonzero(levels.low == levels.high)
    low, high = column.low[rows], column.high[rows]
    possible = margin.log_density(high) > -np.inf
    if (wide := low < high).any():
        possible |= wide & (margin.sf(low) > margin.sf(high))
    # Far in a tail the cdf rounds to 0 or 1, and the density may round to 0.
    far = np.isin(levels.high[rows], (0, 1)) & (high >= least) & (low <= greatest)
    possible |= far & np.where(wide, (high > least) & (low < greatest), margin.atoms is None)
    if possible.all():
        return
    first = possible.argmin()
    value = f"{high[first]}" if low[first] == high[first] else f"({low[first]}, {high[first]}]"
    mend = f"its values run from {least:g} to {greatest:g}"
    if margin.atoms is not None and least <= high[first] <= greatest:
        nearest = margin.atoms.values[np.abs(margin.atoms.values - high[first]).argmin()]
        mend = f"its nearest value is {nearest}; round alike, or pass an Interval"
    raise ValueError(
        f"{name} has {value} at position {rows[first]}, which its margin, {margin!r}, "
        f"cannot produce: {mend}"
    )


def _tie_rate(values: Array) -> float:
    """The chance that two rows share a value, counting only groups too large to be accidents."""
    counts = np.unique(values, return_counts=True)[1].astype(float)
    return float(counts[counts >= 5] @ (counts[counts >= 5] - 1)) / max(len(values), 1) ** 2


def _check_ties(margin: Margin, column: Column, levels: Intervals, name: str) -> None:
    if len(column.low) >= 30 and _tie_rate(column.low[levels.low == levels.high]) > 0.005:
        warn(
            f"{name} has heavy ties, which its continuous margin, {margin!r}, cannot produce; "
            "pass rounded values as an Interval, or declare a discrete margin",
            ModelWarning,
        )

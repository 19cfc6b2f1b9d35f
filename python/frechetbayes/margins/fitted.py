"""Whether a margin that is called known was fitted to the very sample that it is used on."""

import itertools
from typing import Any

import numpy as np
from scipy import special

from .._types import Array
from ..data.pairs import Column
from ..draws.margin import Margin
from .formulas import SLOW_DENSITIES
from .recipes import classic, parameters_of

#: The probability that a law from elsewhere lies as close to the maximum likelihood, by accident.
_ACCIDENT = 5e-4
_STEP = 1e-5


def fitted_to_sample(margin: Margin, column: Column) -> str | None:
    """How the margin comes from ``column``, and which margin to use instead; or None."""
    column = column.take(~column.missing)
    values = column.low if column.exact else column.low[column.low == column.high]
    if len(values) < 10:
        return None
    if (law := classic(margin.source)) is not None and _at_maximum(law, margin, column, values):
        return (
            f"has the parameters that fit this very sample; use Parametric(stats.{law.dist.name})"
        )
    if law is None and (_is_the_sample(margin, values) or _ends_at_extreme(margin, values)):
        return "was made from this very sample; use None"
    return None


def _looks_fitted(value: float) -> bool:
    """Whether a number has more digits than one would choose for oneself."""
    return abs(float(f"{value:.2g}") - value) > 1e-12 * abs(value)


def _is_the_sample(margin: Margin, values: Array) -> bool:
    if margin.atoms is None or len(margin.atoms.values) > len(values):
        return False
    distinct, counts = np.unique(values, return_counts=True)
    if not np.array_equal(distinct, margin.atoms.values):
        return False
    # A sample may well be designed to have equal shares, or a few round ones.
    balanced = counts.min() == counts.max() > 1
    if balanced or (len(counts) < 10 and not any(map(_looks_fitted, margin.atoms.mass))):
        return False
    return np.allclose(counts / len(values), margin.atoms.mass, rtol=1e-9, atol=0)


def _ends_at_extreme(margin: Margin, values: Array) -> bool:
    """Whether the support of a continuous law ends just where one value of the sample lies."""
    ends = np.array([values.min(), values.max()])
    touching = np.abs(ends - margin.support) <= 1e-9 * (ends[1] - ends[0])
    low, high = margin.spans(ends)
    chosen = ends[touching & (low == high)]
    return any(_looks_fitted(end) and np.count_nonzero(values == end) == 1 for end in chosen)


def _has_the_moments(law: Any, values: Array) -> bool:
    """Standardised values are fitted too, although to round numbers."""
    misses = [abs(values.std(ddof=ddof) - law.std()) for ddof in (0, 1)]
    return bool(max(abs(values.mean() - law.mean()), min(misses)) < 1e-9 * law.std())


def _at_maximum(law: Any, margin: Margin, column: Column, values: Array) -> bool:
    """Whether the score of the parameters that look fitted is too close to 0 for an accident."""
    parameters = parameters_of(law)
    if law.dist.name == "norm" and _has_the_moments(law, values):
        return True
    names = [name for name, p in parameters.items() if np.ndim(p) == 0 and _looks_fitted(p)]
    if not names or law.dist.name in SLOW_DENSITIES:
        return False
    if _ends_at_extreme(margin, values):
        return True
    scores = [_score(law.dist, parameters, name, column) for name in names]
    scores = [score for score in scores if np.isfinite(score).all() and score.any()]
    # One of them may have been held fixed.
    for count in {len(scores), len(scores) - 1} - {0, -1}:
        for chosen in map(np.array, itertools.combinations(scores, count)):
            information, total = chosen @ chosen.T, chosen.sum(axis=1)
            statistic = total @ np.linalg.pinv(information, 1e-10, hermitian=True) @ total
            if special.chdtr(count, max(statistic, 0)) < _ACCIDENT:
                return True
    return False


def _score(family: Any, parameters: dict[str, Any], name: str, column: Column) -> Array:
    """The derivative of each row's log likelihood in one parameter, in any unit."""
    step = _STEP * (parameters.get("scale", 1.0) if name == "loc" else abs(parameters[name]))
    laws = (family(**parameters | {name: parameters[name] + move}) for move in (step, -step))
    with np.errstate(all="ignore"):
        return np.subtract(*(_log_likelihood(law, column) for law in laws)) / (2 * _STEP)


def _log_likelihood(law: Any, column: Column) -> Array:
    values = (law.logpmf if hasattr(law.dist, "pmf") else law.logpdf)(column.high)
    if (censored := column.low < column.high).any():
        values[censored] = np.log(law.sf(column.low[censored]) - law.sf(column.high[censored]))
    return values

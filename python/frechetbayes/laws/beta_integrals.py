"""Expectations under mixtures of Beta laws, by adaptive quadrature in the logit."""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._types import Array, Numbers
from .beta import BetaMixture
from .lobatto import WEIGHTS, nodes_between, quarters, roughness

#: Beyond this logit a value counts as 0 or as 1.
_REACH = 40.0
_ROOTS = np.array([0.0, 0.1, 0.25, 0.5, 1.0])
_MAX_PANELS = 2048


def _roots(beta: BetaMixture) -> Array:
    """Edges about the mode of each element, which hold all but 1e-17 of its mass within reach."""
    low, high, centre = np.inf, -np.inf, 0.0
    for weight, p, q in beta.components():
        mode, sd = np.log((p + 1) / (q + 1)), np.sqrt(1 / (p + 1) + 1 / (q + 1))
        low = np.minimum(low, mode - 9 * sd - _REACH / np.maximum(p, 0.5))
        high = np.maximum(high, mode + 9 * sd + _REACH / np.maximum(q, 0.5))
        centre = centre + weight * mode
    low, middle, high = (np.clip(end, -_REACH, _REACH)[:, None] for end in (low, centre, high))
    return np.hstack([middle + (low - middle) * _ROOTS[:0:-1], middle + (high - middle) * _ROOTS])


def _density(beta: BetaMixture, logit: Array) -> Array:
    """The density of the logit of element i, at the points ``logit[i]``."""
    below, above = special.log_expit(logit), special.log_expit(-logit)
    total = np.zeros(logit.shape)
    for weight, p, q in beta.components():
        logs = p[:, None] * below + q[:, None] * above - special.betaln(p, q)[:, None]
        total += weight * np.exp(logs)
    return total


def expectations(
    beta: BetaMixture, function: Callable[[Array, Array], Array], tolerance: float, floor: Numbers
) -> Array:
    """The means of some bounded functions, of shape (functions, elements), for a flat ``beta``.

    ``function(v, element)`` takes flat arrays and returns shape (functions, len(v)). Each panel
    is split until its error is below ``tolerance`` times the function's mean absolute value,
    or below ``floor``.
    """
    edges = _roots(beta)
    count = len(edges)
    every = np.arange(count)
    outside = np.stack(
        [beta.cdf(special.expit(edges[:, 0])), beta.complement().cdf(special.expit(-edges[:, -1]))]
    )
    ends = function(np.repeat([0.0, 1.0], count), np.tile(every, 2)).reshape(-1, 2, count)
    # The last row is the mass itself, by which the rounding of the density is divided out.
    totals = np.vstack([(ends * outside).sum(axis=1), outside.sum(axis=0)])
    sizes = np.abs(totals)
    row, start, stop = (
        np.repeat(every, edges.shape[1] - 1),
        edges[:, :-1].ravel(),
        edges[:, 1:].ravel(),
    )
    noise = 1e-15 * (beta.seen + beta.unseen + beta.rule.nodes.max())
    spent = np.zeros(count)

    def by_row(values: Array) -> Array:
        return np.array([np.bincount(row, part, count) for part in values])

    while len(row):
        logit = nodes_between(start, stop)
        found = function(special.expit(logit).ravel(), np.repeat(row, logit.shape[1]))
        values = np.concatenate([found.reshape(-1, *logit.shape), np.ones((1, *logit.shape))])
        values *= _density(beta.take(row), logit) * (stop - start)[:, None]
        parts = values @ WEIGHTS
        allowed = (tolerance + noise) * (sizes + by_row(np.abs(parts)))
        allowed[:-1] += floor
        spent += np.bincount(row, minlength=count)
        split = (roughness(values) > allowed[:, row]).any(axis=0) & (spent[row] < _MAX_PANELS)
        totals += by_row(parts * ~split)
        sizes += by_row(np.abs(parts) * ~split)
        row, (start, stop) = np.repeat(row[split], 4), quarters(start[split], stop[split])
    return totals[:-1] / totals[-1]

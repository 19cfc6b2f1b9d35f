"""Expectations under mixtures of Beta laws, by adaptive quadrature in the logit."""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._types import Array, Numbers
from .beta import BetaMixture
from .lobatto import WEIGHTS, Panels, evaluated, nodes_between, roughness, subdivided

#: Beyond this logit a value counts as 0 or as 1.
_EXTENT = 40.0
_ROOTS = np.array([0.0, 0.1, 0.25, 0.5, 1.0])
_MAX_PANELS = 2048


def _roots(beta: BetaMixture) -> Array:
    """Edges about the mode of each element, which hold all but 1e-17 of its inner mass."""
    low, high, centre = np.inf, -np.inf, 0.0
    for weight, p, q in beta.components():
        mode, sd = np.log((p + 1) / (q + 1)), np.sqrt(1 / (p + 1) + 1 / (q + 1))
        low = np.minimum(low, mode - 9 * sd - _EXTENT / np.maximum(p, 0.5))
        high = np.maximum(high, mode + 9 * sd + _EXTENT / np.maximum(q, 0.5))
        centre = centre + weight * mode
    low, middle, high = (np.clip(end, -_EXTENT, _EXTENT)[:, None] for end in (low, centre, high))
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
    outer = np.vstack([(ends * outside).sum(axis=1), outside.sum(axis=0)]).T
    relative = tolerance + 1e-15 * (beta.seen + beta.unseen + beta.rule.nodes.max())
    floors = np.vstack([np.broadcast_to(floor, (len(ends), count)), np.zeros(count)]).T

    def integrand(start: Array, stop: Array, row: Array) -> Array:
        logit = nodes_between(start, stop)
        values = function(special.expit(logit).ravel(), np.repeat(row, logit.shape[1]))
        values = np.concatenate([values.reshape(-1, *logit.shape), np.ones((1, *logit.shape))])
        return (values * (_density(beta.take(row), logit) * (stop - start)[:, None])).swapaxes(0, 1)

    def by_row(row: Array, parts: Array) -> Array:
        return np.column_stack([np.bincount(row, part, count) for part in parts.T])

    def too_rough(panels: Panels) -> Array:
        row, values = panels.row, panels.values
        sizes = np.abs(outer) + by_row(row, np.abs(np.einsum("pfn,n->pf", values, WEIGHTS)))
        rough = roughness(values) > (relative[:, None] * sizes + floors)[row]
        return rough.any(axis=1) & (np.bincount(row)[row] < _MAX_PANELS)

    roots = edges[:, :-1].ravel(), edges[:, 1:].ravel(), np.repeat(every, edges.shape[1] - 1)
    panels = subdivided(integrand, evaluated(integrand, *roots), too_rough)
    totals = (outer + by_row(panels.row, panels.values @ WEIGHTS)).T
    return totals[:-1] / totals[-1]

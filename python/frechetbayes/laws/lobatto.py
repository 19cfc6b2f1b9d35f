"""Polynomials on panels, held by their values at nine Gauss-Lobatto nodes, and power-law tails."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre

from .._core import dirichlet_mean as kernel
from .._types import Array

#: The rule on [0, 1]. It is closed, so that no jump can hide near the end of a panel.
NODES, WEIGHTS = np.array(kernel.NODES), np.array(kernel.WEIGHTS)

#: Values at the nodes, times this, are the coefficients of Legendre polynomials on [-1, 1].
TO_LEGENDRE = np.linalg.inv(legendre.legvander(2 * NODES - 1, len(NODES) - 1)).T


def nodes_between(start: Array, stop: Array) -> Array:
    """The nodes of each panel, along a new last axis."""
    return start[:, None] * (1 - NODES) + stop[:, None] * NODES


def roughness(values: Array) -> Array:
    """About how far each panel's polynomial strays from the function that it interpolates."""
    # One flat product is several times faster than a stack of small ones.
    last = TO_LEGENDRE[:, -2:].T @ (values - values[..., :1]).reshape(-1, len(NODES)).T
    return np.abs(last).sum(axis=0).reshape(values.shape[:-1])


class Panels(NamedTuple):
    """Intervals, the integral that each belongs to, and the integrand at their nodes.

    The panels run along the first axis of ``values``, and the nodes along its last.
    """

    start: Array
    stop: Array
    row: Array
    values: Array

    def take(self, index: Array) -> "Panels":
        return Panels(*(field[index] for field in self))

    def joined(self, other: "Panels") -> "Panels":
        return Panels(*map(np.concatenate, zip(self, other, strict=True)))


#: Gives the values at the nodes of panels, from their starts, stops and rows.
Integrand = Callable[[Array, Array, Array], Array]


def evaluated(integrand: Integrand, start: Array, stop: Array, row: Array | None = None) -> Panels:
    row = np.zeros(len(start), int) if row is None else row
    return Panels(start, stop, row, integrand(start, stop, row))


def subdivided(
    integrand: Integrand, panels: Panels, too_rough: Callable[[Panels], Array]
) -> Panels:
    """Adaptive quadrature: quarter the panels that ``too_rough`` picks, until it picks none."""
    share = np.linspace(0, 1, 5)
    while (split := too_rough(panels)).any():
        ends = panels.start[split, None] * (1 - share) + panels.stop[split, None] * share
        quarters = ends[:, :-1].ravel(), ends[:, 1:].ravel(), panels.row[split].repeat(4)
        panels = panels.take(~split).joined(evaluated(integrand, *quarters))
    return panels


def beyond(ends: Array, step: float, negligible: float) -> float:
    """The rest of an integral whose integrand has taken the two values ``ends``, ``step`` apart.

    It is taken to go on exponentially. If it does not fall, the rest is infinite, unless the
    integrand is ``negligible``.
    """
    before, last = ends
    if abs(last) < abs(before) * (1 - 1e-4 * step) and last:
        return last * step / (np.log(abs(before)) - np.log(abs(last)))
    return 0.0 if abs(last) <= negligible else np.copysign(np.inf, last)

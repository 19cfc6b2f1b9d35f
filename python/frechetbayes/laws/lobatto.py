"""Polynomials on panels, held by their values at nine Gauss-Lobatto nodes, and power-law tails."""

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
    return np.abs((values - values[..., :1]) @ TO_LEGENDRE[:, -2:]).sum(axis=-1)


def quarters(start: Array, stop: Array) -> tuple[Array, Array]:
    """The starts and stops of the panels, each cut into four."""
    share = np.linspace(0, 1, 5)
    ends = start[:, None] * (1 - share) + stop[:, None] * share
    return ends[:, :-1].ravel(), ends[:, 1:].ravel()


def beyond(ends: Array, step: float, negligible: float) -> float:
    """The rest of an integral whose integrand has taken the two values ``ends``, ``step`` apart.

    It is taken to go on exponentially. If it does not fall, the rest is infinite, unless the
    integrand is ``negligible``.
    """
    before, last = ends
    if abs(last) < abs(before) * (1 - 1e-4 * step) and last:
        return last * step / (np.log(abs(before)) - np.log(abs(last)))
    return 0.0 if abs(last) <= negligible else np.copysign(np.inf, last)

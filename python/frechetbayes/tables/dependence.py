"""Measures of dependence of two-way tables, which fill the last two axes."""

import numpy as np
from scipy import special

from .._types import Array


def entropy(shares: Array) -> Array:
    """Of the shares on the last axis, in nats."""
    return special.entr(shares).sum(-1)


def mutual_information(tables: Array) -> Array:
    """In nats."""
    return np.maximum(
        entropy(tables.sum(-1)) + entropy(tables.sum(-2)) - entropy(tables).sum(-1), 0
    )


def _signs(values: Array, axis: int) -> Array:
    """Along an axis, the sum of the values before each less the sum of those after it."""
    return 2 * np.cumsum(values, axis) - values - values.sum(axis, keepdims=True)


def spearman_rho(tables: Array) -> Array:
    """With ties broken at random."""
    rows, columns = (_signs(tables.sum(axis), -1) for axis in (-1, -2))
    return 3 * np.einsum("...j,...jh,...h->...", rows, tables, columns)


def kendall_tau(tables: Array) -> Array:
    """The probability that two individuals are concordant, less that they are discordant."""
    return (tables * _signs(_signs(tables, -1), -2)).sum((-1, -2))

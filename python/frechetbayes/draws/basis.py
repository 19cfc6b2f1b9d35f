"""Bounded functions on [0, 1] with mean 0, held as polynomials between shared breaks.

In this form any function has exact means over spans, however short, and an exact mean of 0,
which is what keeps the margins of a series uniform. It can also be saved.
"""

from collections.abc import Callable
from functools import cached_property, lru_cache
from typing import Self

import numpy as np
from numpy.polynomial import chebyshev, legendre

from .._core import series as kernels
from .._types import Array
from ..immutable import Immutable
from .intervals import Intervals

_ORDER = 12

#: Functions are compared with their polynomials at this many points of [0, 1], at the least.
_PROBES = 4096

#: The most pieces times functions.
_MAX_PIECES = 2**17

#: The greatest mean, and mean error of the polynomials, that is put down to rounding.
_SLACK = 1e-6

_gauss = lru_cache(legendre.leggauss)


class Basis(Immutable):
    """``powers[piece, k, term]`` multiplies t^k, where t runs from -1 to 1 across the piece."""

    def __init__(self, breaks: Array, powers: Array) -> None:
        self.breaks, self.powers = breaks, np.ascontiguousarray(powers)

    @classmethod
    def of(cls, evaluate: Callable[[Array], Array], name: str) -> Self:
        """The functions whose values at n points ``evaluate`` gives, in shape (terms, n).

        Raises ValueError, naming the term, unless each is bounded by 1 and has mean 0.
        """
        breaks, powers, errors = _fit(lambda u: _bounded(evaluate(u), u, name))
        if (errors > _SLACK).any():
            raise ValueError(
                f"{name}[{errors.argmax()}] must be regular enough to integrate, but it varies "
                f"within each of {len(powers):,} pieces of [0, 1]; smooth it, or use fewer terms"
            )
        means = cls(breaks, powers)._tables[2][-1]
        if (np.abs(means) > _SLACK).any():
            term = np.argmax(np.abs(means) > _SLACK)
            raise ValueError(
                f"{name}[{term}] must have mean 0 on [0, 1], but has mean {means[term]:.6g}; "
                "subtract that from it"
            )
        powers[:, 0] -= means
        return cls(breaks, powers)

    @property
    def terms(self) -> int:
        return self.powers.shape[2]

    @cached_property
    def _tables(self) -> tuple[Array, Array, Array]:
        degrees = np.arange(self.powers.shape[1])
        means = ((degrees % 2 == 0) / (degrees + 1)) @ self.powers
        integrals = np.cumsum(np.diff(self.breaks)[:, None] * means, axis=0)
        return self.breaks, self.powers, np.pad(integrals, ((1, 0), (0, 0)))

    def means(self, spans: Intervals) -> Array:
        """Each function's mean over each span, on a new last axis."""
        low, high = (np.ravel(end) for end in spans)
        return kernels.means(self._tables, low, high).reshape(*spans.low.shape, self.terms)

    def quantiles(self, weights: Array, q: Array) -> Array:
        """The quantiles of the densities 1 + Σ weights[..., d] × function d."""
        shape = np.broadcast_shapes(weights.shape[:-1], q.shape)
        rows = np.broadcast_to(weights, (*shape, self.terms)).ravel().reshape(-1, self.terms)
        levels = np.broadcast_to(q, shape).ravel()
        return kernels.quantiles(self._tables, rows, levels).reshape(shape)

    def quadrature(self, nodes: int) -> tuple[Array, Array]:
        """About so many Gaussian nodes, none across a break, and their weights."""
        widths = np.diff(self.breaks)
        if np.count_nonzero(wide := widths > 1e-5) > 2 * nodes:
            return _rule(np.array([0.0]), np.array([1.0]), np.array([2 * nodes]))
        counts = np.ceil(nodes * widths[wide]).astype(int)
        return _rule(self.breaks[:-1][wide], widths[wide], counts)

    @cached_property
    def moments(self) -> tuple[Array, Array, Array]:
        """∫ u g_d, ∫ g_d g_e and ∫ G_d g_e, where G is the integral of g from 0."""
        widths = np.diff(self.breaks)
        u, weights = _rule(self.breaks[:-1], widths, np.full(len(widths), _ORDER))
        values, integrals = (
            self.means(Intervals.at(u)),
            self.means(Intervals(0 * u, u)) * u[:, None],
        )
        weighted = weights[:, None] * values
        return u @ weighted, values.T @ weighted, integrals.T @ weighted


def _rule(starts: Array, widths: Array, counts: Array) -> tuple[Array, Array]:
    nodes, weights = np.concatenate([_gauss(count) for count in counts], axis=1)
    halves = np.repeat(widths / 2, counts)
    return np.repeat(starts, counts) + halves * (nodes + 1), halves * weights


def _bounded(values: Array, u: Array, name: str) -> Array:
    if not (good := np.abs(values) <= 1 + 1e-9).all():
        term = np.argmin(good.all(axis=1))
        at = np.argmax(np.nan_to_num(np.abs(values[term]), nan=np.inf))
        raise ValueError(
            f"{name}[{term}] must lie between -1 and 1 on [0, 1], but is {values[term, at]:.6g} "
            f"at {u[at]:.6g}; scale it down"
        )
    return values


def _fit(evaluate: Callable[[Array], Array]) -> tuple[Array, Array, Array]:
    """Halve pieces until polynomials fit. Returns the breaks, powers and each term's L1 error."""
    nodes = chebyshev.chebpts1(_ORDER)
    solve = np.linalg.inv(np.vander(nodes, increasing=True))
    starts, width, errors = np.zeros(1), 1.0, np.zeros(1)
    done: list[tuple[Array, Array]] = []
    while len(starts):
        t = np.concatenate([nodes, np.linspace(-1, 1, max(int(_PROBES * width), _ORDER) + 1)])
        # Just inside the ends, so that a jump on a break belongs to neither side.
        inset = np.maximum(np.spacing(starts + width), 1e-17)[:, None]
        u = starts[:, None] + np.clip(width * (t + 1) / 2, inset, width - inset)
        values = np.moveaxis(evaluate(u.ravel()).reshape(-1, *u.shape), 0, 2)
        centre = values.mean(axis=1, keepdims=True)
        powers = solve @ (values[:, :_ORDER] - centre)
        powers[:, :1] += centre
        miss = np.abs(np.vander(t, _ORDER, increasing=True) @ powers - values).max(axis=1)
        fits = miss.max(axis=1) <= max(2e-12, 1e-15 / width)
        pieces = sum(len(part[0]) for part in done) + 2 * len(starts)
        if width < 1e-12 or pieces * values.shape[2] > _MAX_PIECES:
            fits[:] = True
        # A polynomial through a jump would overshoot.
        flat = (miss > 1e-6)[:, None]
        powers = np.where(flat, centre * (np.arange(_ORDER) == 0)[:, None], powers)
        miss = np.where(flat[:, 0], np.ptp(values, axis=1), miss)
        errors = errors + width * miss[fits].sum(axis=0)
        done.append((starts[fits], powers[fits]))
        width /= 2
        starts = np.concatenate([starts[~fits], starts[~fits] + width])
    starts, powers = (np.concatenate(field) for field in zip(*done, strict=True))
    order = np.argsort(starts)
    # Leading coefficients that are only rounding noise would slow every evaluation.
    degree = np.flatnonzero(np.abs(powers).max(axis=(0, 2)) > 1e-11).max(initial=0)
    return np.append(starts[order], 1.0), powers[order, : degree + 1], errors

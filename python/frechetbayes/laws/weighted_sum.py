"""The law of a weighted sum of independent, bounded variables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._types import Array, Numbers
from ..data.numbers import floats
from .base import Law
from .convolved import ConvolvedLaw, Table
from .pieces import Pieces

#: The most atoms of the sum that are kept apart; any more are spread over the lattice.
_MAX_ATOMS = 2**16


class WeightedSum(ConvolvedLaw):
    """``offset + Σ weights[d] U_d``, where U_d has the law ``terms[d]``.

    The distribution function inverts the product of the terms' characteristic functions, by the
    fast Fourier transform on a lattice that spans the support.
    """

    def __init__(
        self,
        offset: Array,
        weights: Array,
        terms: Sequence[Pieces],
        sampled: Callable[[], Law],
        error: Numbers = 0.0,
    ) -> None:
        super().__init__(offset.shape, sampled, error)
        self._offset, self._terms = offset.ravel(), terms
        self._weights = weights.reshape(len(terms), offset.size)

    def mean(self) -> Numbers:
        means = np.array([term.mean for term in self._terms])
        return (self._offset + means @ self._weights).reshape(self.shape)[()]

    def var(self) -> Numbers:
        variances = np.array([term.variance for term in self._terms])
        return (variances @ self._weights**2).reshape(self.shape)[()]

    def cf(self, t: Any) -> Numbers:
        """The characteristic function E exp(i t answer); the axes of ``t`` come first."""
        t = floats(t, "t")
        arguments = t.reshape(-1, 1)
        values = np.exp(1j * arguments * self._offset).ravel()
        for term, weights in zip(self._terms, self._weights, strict=True):
            scaled, step = (arguments * weights).ravel(), 1 + 2**18 // len(term.mass)
            for start in range(0, len(scaled), step):
                values[start : start + step] *= term.cf(scaled[start : start + step])
        return values.reshape(t.shape + self.shape)[()]

    def _cdf(self, t: Array) -> Array:
        if len(self._terms) > 1 or len(self._terms[0].atoms[0]):
            return super()._cdf(t)
        # One term without atoms needs no convolution.
        excess, a = t[:, None] - self._offset, self._weights[0]
        below = np.interp(excess / np.where(a == 0, 1.0, a), *self._terms[0].diffuse)
        return np.select([a > 0, a < 0], [below, 1 - below], excess >= 0).reshape(
            len(t), *self.shape
        )

    def _table(self, element: int, nodes: int) -> Table:
        offset = self._offset[element]
        terms = [
            (a, law) for a, law in zip(self._weights[:, element], self._terms, strict=True) if a
        ]
        ends = np.sort(np.reshape([np.multiply(a, law.support) for a, law in terms], (-1, 2)))
        low, high = offset + ends.sum(axis=0)
        if not high > low:
            return np.array([low, low]), np.array([0.0, 1.0])
        # The lattice is longer than the support, since each term may round outward.
        nodes = max(nodes, 8 * len(terms))
        step = (high - low) / (nodes - 2 * len(terms) - 2)
        whole, atomic = np.ones((2, nodes // 2 + 1), complex)
        first = offset
        for (a, law), (least, most) in zip(terms, ends, strict=True):
            start, diffuse, atoms = _on_lattice(a, law, least, most, step)
            whole *= np.fft.rfft(diffuse + atoms, nodes)
            atomic *= np.fft.rfft(atoms, nodes) if atoms.any() else 0.0
            first += start
        places, mass = _atoms(offset, terms)
        smooth = np.maximum(np.fft.irfft(whole - atomic if len(mass) else whole, nodes), 0.0)
        knots = first + step * (np.arange(nodes) + 0.5)
        inside = (knots > low) & (knots < high)
        knots = np.concatenate([[low], knots[inside], [high]])
        cdf = np.concatenate([[0.0], np.cumsum(smooth)[inside], [smooth.sum()]])
        if len(mass):
            values = np.union1d(knots, places)
            below = np.append(0.0, np.cumsum(mass))
            steps = [below[np.searchsorted(places, values, side)] for side in ("left", "right")]
            cdf = (np.interp(values, knots, cdf) + steps).T.ravel()
            knots = np.repeat(values, 2)
        return knots, cdf / cdf[-1]


def _on_lattice(
    a: float, law: Pieces, least: float, most: float, step: float
) -> tuple[float, Array, Array]:
    """The first node of a × U rounded to a lattice, and each node's diffuse and atomic mass."""
    count = int((most - least) / step) + 2
    edges = step * (np.arange(count + 1) - count / 2) + (least + most) / 2
    diffuse = np.abs(np.diff(np.interp(edges / a, *law.diffuse)))
    values, mass = law.atoms
    atoms = np.bincount(((a * values - edges[0]) / step).astype(int), mass, count)
    # The nodes move by a fraction of a step, so that rounding leaves the mean as it was.
    return a * law.mean - step * float((diffuse + atoms) @ np.arange(count)), diffuse, atoms


def _atoms(offset: float, terms: list[tuple[float, Pieces]]) -> tuple[Array, Array]:
    """The atoms of the sum, in rising order; none if they are too many to list."""
    places, mass = np.array([offset]), np.ones(1)
    for a, law in terms:
        values, shares = law.atoms
        if not 0 < len(values) * len(places) <= _MAX_ATOMS:
            return np.empty(0), np.empty(0)
        places, which = np.unique(np.add.outer(places, a * values).ravel(), return_inverse=True)
        mass = np.bincount(which, np.outer(mass, shares).ravel()).astype(float)
    return places, mass

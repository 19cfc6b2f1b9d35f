"""Draws with random margins, restated as grids under fixed ones.

The plane is cut into bins at fixed values. Each draw gives its own mass to every bin, and the
reference margins spread it within the bin. Cell masses are then all that differs between draws.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._types import Array
from .grid import Grid, GridDraws
from .intervals import Intervals
from .joint import JointDraws
from .margin import Atoms, Margin, MarginDraws
from .numeric import tail_edges

#: The bins a side on which the draws of random margins are averaged.
_MIXTURE_CELLS = 256


class Bins(NamedTuple):
    """``edges`` are levels of the reference's cdf; the inner ones are its levels at ``cuts``.

    A known margin has no cuts: its levels are the same in every draw.
    """

    edges: Array
    cuts: Array | None

    @classmethod
    def of(cls, margin: MarginDraws, copula_edges: Array, cells: int) -> "Bins":
        if isinstance(margin, Margin):
            return cls(copula_edges, None)
        reference, atoms = margin.reference, margin.reference.atoms
        few = atoms is not None and len(atoms.values) <= cells
        cuts = atoms.values if atoms is not None and few else reference.ppf(tail_edges(cells)[1:-1])
        # A heavy atom gets a bin to itself.
        low, high = reference.spans(cuts)
        cuts = np.concatenate([cuts, reference.ppf(low[(high - low > 1 / cells) & (low > 0)])])
        levels, first = np.unique(reference.cdf(cuts), return_index=True)
        inner = (levels > 0) & (levels < 1)
        return cls(np.concatenate([[0.0], levels[inner], [1.0]]), cuts[first[inner]])

    def levels(self, margin: MarginDraws) -> Array:
        """The edges of the bins on each draw's own scale."""
        if self.cuts is None:
            return self.edges[None]
        inner = margin.cdf(self.cuts[None]) if len(self.cuts) else np.empty((margin.size, 0))
        return np.pad(
            np.maximum.accumulate(inner, axis=1), ((0, 0), (1, 1)), constant_values=(0, 1)
        )


class BinnedDraws(Grid):
    """The bin masses of joint draws. Their margins are the draws' own, and so not uniform."""

    declared = False

    def __init__(self, draws: JointDraws, cells: int) -> None:
        copulas, x_edges, y_edges = draws.copulas.resolved(cells)
        self._draws = draws._replace(copulas=copulas)
        self._bins = Bins.of(draws.x, x_edges, cells), Bins.of(draws.y, y_edges, cells)
        self.x_edges, self.y_edges = (bins.edges for bins in self._bins)

    @property
    def size(self) -> int:
        return self._draws.size

    @property
    def footprint(self) -> int:
        return super().footprint + sum(part.footprint for part in self._draws if part.size > 1)

    def take(self, index: slice | Array) -> Self:
        return self._with(_draws=self._draws.take(index))

    def cells(self) -> Array:
        copulas, x, y = self._draws
        return copulas.mass(self._bins[0].levels(x), self._bins[1].levels(y))


class Reweighted(Margin):
    """``reference``, with the mass between each two of its levels ``old`` moved to ``new``."""

    def __init__(self, margin: MarginDraws, old: Array, new: Array) -> None:
        self._base, self._old, self._new = margin.reference, old, new
        self.sample_range, self.smooth_tails = margin.sample_range, self._base.smooth_tails

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"margin": self._base, "old": self._old, "new": self._new}

    def _slope(self, spans: Intervals) -> Array:
        bins = np.searchsorted(self._old[1:-1], (spans.low + spans.high) / 2)
        return (np.diff(self._new) / np.diff(self._old))[bins]

    @cached_property
    def atoms(self) -> Atoms | None:
        if self._base.atoms is None:
            return None
        values, mass = self._base.atoms
        mass = mass * self._slope(self._base.spans(values))
        return Atoms(values[mass > 0], mass[mass > 0])

    def cdf(self, t: Array) -> Array:
        return np.interp(self._base.cdf(t), self._old, self._new)

    def sf(self, t: Array) -> Array:
        return np.interp(self._base.sf(t), 1 - self._old[::-1], 1 - self._new[::-1])

    def spans(self, t: Array) -> Intervals:
        return Intervals(*(np.interp(end, self._old, self._new) for end in self._base.spans(t)))

    def log_density(self, t: Array) -> Array:
        with np.errstate(divide="ignore"):
            return self._base.log_density(t) + np.log(self._slope(self._base.spans(t)))

    def ppf(self, q: Array) -> Array:
        return self._base.ppf(np.asarray(np.interp(q, self._new, self._old)))

    def isf(self, q: Array) -> Array:
        return self._base.isf(np.asarray(np.interp(q, 1 - self._new[::-1], 1 - self._old[::-1])))

    def __repr__(self) -> str:
        return "the mean of a random margin"


def mixture(draws: JointDraws) -> JointDraws:
    """The average of the draws, as a batch of one with known margins."""
    if draws.known_margins:
        return draws._replace(copulas=draws.copulas.mean())
    binned = BinnedDraws(draws, _MIXTURE_CELLS)
    mass = binned.mean().cells()
    margins, edges = [], []
    for margin, old, axis in ((draws.x, binned.x_edges, 2), (draws.y, binned.y_edges, 1)):
        sums = np.cumsum(mass.sum(axis=axis)[0])
        new = old if isinstance(margin, Margin) else np.concatenate([[0.0], sums / sums[-1]])
        margins.append(margin if isinstance(margin, Margin) else Reweighted(margin, old, new))
        edges.append(new)
    return JointDraws(GridDraws(mass, *edges, declared=False), *margins)

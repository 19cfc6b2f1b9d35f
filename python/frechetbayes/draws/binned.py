"""Draws with random margins, restated as grids under fixed ones.

The plane is cut into bins at fixed values. Each draw gives its own mass to every bin, and the
reference margins spread it within the bin. Cell masses are then all that differs between draws.
"""

from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np

from .._types import Array
from .copula import CopulaDraws
from .grid import WHOLE, Grid, GridDraws
from .intervals import Intervals
from .joint import JointDraws
from .margin import Atoms, Margin, MarginDraws
from .numeric import tail_edges

#: The bins a side on which the draws of random margins are averaged.
_MIXTURE_CELLS = 256

NO_CUTS = np.empty(0)


class Bins(NamedTuple):
    """``edges`` are levels of the reference's cdf; the inner ones are its levels at ``cuts``.

    A known margin has no cuts: its levels are the same in every draw.
    """

    edges: Array
    cuts: Array | None

    @classmethod
    def of(
        cls, margin: MarginDraws, copula_edges: Array, cells: int, wanted: Array = NO_CUTS
    ) -> "Bins":
        """About ``cells`` bins, or a known margin's ``copula_edges``; and the cuts ``wanted``."""
        if isinstance(margin, Margin):
            return cls(
                np.union1d(copula_edges, margin.cdf(wanted)) if len(wanted) else copula_edges, None
            )
        reference, atoms = margin.reference, margin.reference.atoms
        few = atoms is not None and len(atoms.values) <= cells
        cuts = atoms.values if atoms is not None and few else reference.ppf(tail_edges(cells)[1:-1])
        # A heavy atom gets a bin to itself.
        low, high = reference.spans(cuts)
        cuts = np.concatenate(
            [cuts, reference.ppf(low[(high - low > 1 / cells) & (low > 0)]), wanted]
        )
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

    def __init__(
        self, draws: JointDraws, cells: int, cuts: tuple[Array, Array] = (NO_CUTS, NO_CUTS)
    ) -> None:
        copulas, x_edges, y_edges = draws.copulas.resolved(cells)
        self._draws = draws._replace(copulas=copulas)
        self._bins = (
            Bins.of(draws.x, x_edges, cells, cuts[0]),
            Bins.of(draws.y, y_edges, cells, cuts[1]),
        )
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


class ConditionalBins(Grid):
    """One row of masses for each draw: those of the bins of y, given that x has a value."""

    declared = False

    def __init__(self, draws: JointDraws, value: float, cells: int, cuts: Array) -> None:
        self._draws, self._value = draws, np.full((1, 1), value)
        edges = draws.copulas.conditional_edges(draws.x.reference.spans(self._value), 4 * cells)
        self._bins = Bins.of(draws.y, edges, cells, cuts)
        self.x_edges, self.y_edges = WHOLE, self._bins.edges

    @property
    def size(self) -> int:
        return self._draws.size

    @property
    def footprint(self) -> int:
        return 8 * super().footprint + sum(part.footprint for part in self._draws if part.size > 1)

    def take(self, index: slice | Array) -> Self:
        return self._with(_draws=self._draws.take(index))

    def cells(self) -> Array:
        copulas, x, y = self._draws
        return bin_probabilities(copulas, x.spans(self._value), self._bins.levels(y))


def bin_probabilities(copulas: CopulaDraws, u: Intervals, edges: Array) -> Array:
    """P(V in each bin | U in each of ``u``), of shape (draws, intervals, bins)."""
    count, inner = u.low.shape[1], edges[:, 1:-1]
    given = u.take(np.s_[:, np.repeat(np.arange(count), inner.shape[1])])
    if not inner.size:
        return np.ones((max(copulas.size, len(u.low), len(edges)), count, 1))
    below = copulas.conditional_cdf(np.tile(inner, count), given).reshape(-1, count, inner.shape[1])
    return np.diff(np.maximum.accumulate(below, axis=-1), prepend=0.0, append=1.0).clip(0)


class Reweighted(Margin):
    """``reference``, with the mass between each two of its levels ``old`` moved to ``new``."""

    def __init__(self, margin: MarginDraws, old: Array, new: Array) -> None:
        self.coding = margin.coding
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
        if self.sample_range is not None:
            raise ValueError(
                "an unknown margin has no density; ask .copula.pdf(u, v) for that of the copula, "
                "or cdf or probability for the joint law"
            )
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

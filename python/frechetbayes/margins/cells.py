"""A margin given its own values, as a row of cells whose masses the pair sampler moves."""

import math
from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from .._core import margins as kernels
from .._types import Array
from ..data.numbers import generator, seeds
from ..draws.margin import Margin, MarginDraws
from .bridge import BridgeDraws, Line
from .empirical import Empirical
from .ranks import Ranks

Scale = Callable[[Array], Array]

#: A draw keeps its cdf at about so many boundaries. Between them the pairs say next to nothing.
RECORDED = 256

#: How many rows the belief is worth that a class's values are spread evenly through it.
WITHIN_CLASS = 8.0


def cubic_scale(shares: Array) -> Array:
    """A map of [0, 1] onto itself, on which equal blocks of data are equally hard to move.

    A copula's log density changes as 1/v near an end, so the blocks must shrink there.
    """
    return np.where(shares < 0.5, np.cbrt(shares / 4), 1 - np.cbrt((1 - shares) / 4))


def _group_ends(counts: Array, blocks: int, scale: Scale) -> Array:
    """Numbers of groups, from 1 to all but one, that cut the data into at most so many blocks."""
    if len(counts) <= blocks:
        return np.arange(1, len(counts))
    places = scale(np.cumsum(counts)[:-1] / counts.sum())
    return 1 + np.unique(np.searchsorted(places[:-1], np.arange(1, blocks) / blocks))


class Cells(ABC):
    """The law of the cells' masses; `frechetbayes_core::margins::layout::Law` has the details."""

    counts: Array
    base: Array
    discount = 0.0
    splits = np.empty((0, 3), np.uintp), np.empty((0, 2))

    #: Whether the concentration differs from draw to draw.
    learned = False
    #: Whether the rows are order statistics, so that one of a tied group lies at its top.
    ordered = False

    def concentrations(self, size: int, rng: np.random.Generator) -> Array:
        """Independent draws of the factor of ``base``, given the margin's own values."""
        return np.ones(size)

    @abstractmethod
    def place(self, values: Array) -> tuple[Array, Array, Array]:
        """The cell of each observed value, and the two ends of its share of that cell."""

    @abstractmethod
    def knots(self, blocks: int, scale: Scale = cubic_scale) -> Array:
        """Inner boundaries that cut the data into about so many blocks, equal on ``scale``."""

    def completed(self, knots: Array) -> Array:
        """Some knots, with any other boundaries that `draws` needs."""
        return knots

    def recorded(self) -> Array:
        """The boundaries at which a draw keeps its cdf."""
        return self.completed(self.knots(RECORDED))

    @abstractmethod
    def draws(
        self, boundaries: Array, levels: Array, concentration: Array, rng: np.random.Generator
    ) -> MarginDraws:
        """The draws that have these levels at some `completed` knots."""


class RankCells(Cells):
    """The rank likelihood, under which the rows are uniform order statistics.

    Cell j ends at the greatest of the statistics of the j-th distinct value, and one more cell
    lies above them all. The rest of the tied rows are uniform within their cell.
    """

    ordered = True

    def __init__(self, ranks: Ranks) -> None:
        self._ranks = ranks
        self.counts = np.append(ranks.counts, 1.0)
        self.base = np.zeros(len(self.counts))

    def place(self, values: Array) -> tuple[Array, Array, Array]:
        cell = np.searchsorted(self._ranks.values, values)
        return cell, (self.counts[cell] == 1).astype(float), np.ones(len(cell))

    def knots(self, blocks: int, scale: Scale = cubic_scale) -> Array:
        return _group_ends(self.counts, blocks, scale)

    def completed(self, knots: Array) -> Array:
        return np.union1d(knots, [len(self._ranks.counts)])

    def draws(
        self, boundaries: Array, levels: Array, concentration: Array, rng: np.random.Generator
    ) -> MarginDraws:
        # Without the cell on top, the masses are those of the Bayesian bootstrap.
        return self._ranks.draws(boundaries[:-1], np.pad(levels, ((0, 0), (1, 0))), rng)


class BootstrapCells(Cells):
    """The Bayesian bootstrap: a cell for each of some values, with any positive weights.

    Values with the same ``owner`` stand for one class, of which only the total was seen. Its mass
    is shared among them as if by `WITHIN_CLASS` rows.
    """

    def __init__(self, values: Array, weights: Array, owner: Array) -> None:
        self._values, self.counts, self.base = values, weights, np.zeros(len(values))
        self._owner, self._ends = owner, np.cumsum(np.bincount(owner))

    def place(self, values: Array) -> tuple[Array, Array, Array]:
        return np.searchsorted(self._values, values), np.zeros(len(values)), np.ones(len(values))

    def knots(self, blocks: int, scale: Scale = cubic_scale) -> Array:
        return self._ends[_group_ends(np.bincount(self._owner, self.counts), blocks, scale) - 1]

    def completed(self, knots: Array) -> Array:
        split = np.diff(self._ends, prepend=0) > 1
        return np.union1d(knots, self._ends[:-1][split[:-1] | split[1:]])

    def draws(
        self, boundaries: Array, levels: Array, concentration: Array, rng: np.random.Generator
    ) -> MarginDraws:
        values, points = self._values, np.bincount(self._owner)[self._owner]
        shapes = np.where(points > 1, np.minimum(self.counts, WITHIN_CLASS / points), self.counts)
        reference = Empirical.of_distinct(values, self.counts)
        draws = BridgeDraws(
            reference,
            Line(values, None),
            shapes,
            seeds(rng, len(levels)),
            knots=boundaries,
            levels=levels,
        )
        draws.sample_range = float(values[0]), float(values[-1]), math.ceil(self.counts.sum())
        return draws


class ProcessCells(Cells):
    """The gaps and the atoms of a Dirichlet or Pitman-Yor process, in turn.

    Parameters
    ----------
    reference
        The mean of the process.
    line
        The distinct values and the base.
    shapes
        The Dirichlet shape of each value.
    concentration
        Of the part along the base; or a function (size, rng) that draws it.
    discount
        With one, that part is the Dirichlet process whose means and covariances are the same, while
        its total mass keeps the exact law.
    """

    def __init__(
        self,
        reference: Margin,
        line: Line,
        shapes: Array,
        concentration: float | Callable[[int, np.random.Generator], Array],
        discount: float = 0.0,
    ) -> None:
        self._reference, self._line, self._shapes = reference, line, shapes
        self._concentration, self.learned = concentration, callable(concentration)
        self.discount, self._gained = discount, discount * len(shapes)
        starts = line.keys(line.values, before=True)
        # Where the base has no atom, rounding alone puts one of its steps between the two ends.
        starts = np.where(line.places - starts > 1, starts, line.places)
        ends = np.column_stack([starts, line.places + 1]).ravel()
        self._keys = np.concatenate([[0], ends, [line.end]]).astype(np.int64)
        self.counts = np.zeros(len(self._keys) - 1)
        self.counts[1::2] = shapes
        self.base = (np.diff(self._keys) - np.arange(len(self.counts)) % 2) / kernels.BASE_STEPS

    def concentrations(self, size: int, rng: np.random.Generator) -> Array:
        given = self._concentration
        values = given(size, rng) if callable(given) else np.full(size, given)
        return (values + self.discount) / (1 - self.discount)

    def place(self, values: Array) -> tuple[Array, Array, Array]:
        cell = 2 * np.searchsorted(self._line.values, values) + 1
        return cell, np.zeros(len(cell)), np.ones(len(cell))

    def knots(self, blocks: int, scale: Scale = cubic_scale) -> Array:
        return 2 * _group_ends(self._shapes, blocks, scale)

    def completed(self, knots: Array) -> Array:
        # The base's tails lie beyond the outer atoms, and are kept apart from them.
        boundaries = np.union1d(knots, [1, len(self.counts) - 1])
        keys, first = np.unique(self._keys[boundaries], return_index=True)
        return boundaries[first[(keys > 0) & (keys < self._line.end)]]

    def recorded(self) -> Array:
        few = len(self.counts) <= RECORDED
        return self.completed(np.arange(1, len(self.counts)) if few else self.knots(RECORDED))

    def draws(
        self, boundaries: Array, levels: Array, concentration: Array, rng: np.random.Generator
    ) -> MarginDraws:
        counts, base = (
            np.add.reduceat(a, np.append(0, boundaries)) for a in (self.counts, self.base)
        )
        unmatched = concentration * (1 - self.discount) - self.discount
        scale = (unmatched / concentration)[:, None]
        from_base = rng.standard_gamma(concentration[:, None] * base) * scale
        total = from_base + rng.standard_gamma(counts, from_base.shape)
        whole = np.broadcast_to(counts == 0, total.shape).astype(float)
        return BridgeDraws(
            self._reference,
            self._line,
            self._shapes,
            seeds(rng, len(levels)),
            concentration=concentration,
            knots=self._keys[boundaries],
            levels=levels,
            base_shares=np.divide(from_base, total, out=whole, where=total > 0),
            parameters={"concentration": unmatched - self._gained} if self.learned else None,
        )


class BinnedCells(Cells):
    """Neighbouring cells merged, so that a pair is only known to lie somewhere in its class.

    The classes are centred on the quantiles j / ``count``. The edges of a grid that is too coarse
    for the data are drawn to the middle of a class, and from a boundary they could go either way.
    """

    def __init__(self, cells: Cells, count: int) -> None:
        self._cells = cells
        self._knots = cells.knots(count + 1, lambda shares: (shares * count + 0.5) / (count + 1))
        self._boundaries = cells.completed(self._knots)
        starts = np.append(0, self._boundaries)
        self.counts, self.base = (np.add.reduceat(a, starts) for a in (cells.counts, cells.base))
        ends, shapes = cells.splits
        kept = np.isin(ends[:, 1], self._boundaries)
        self.splits = np.searchsorted(starts, ends[kept]).astype(np.uintp), shapes[kept]
        self.discount = cells.discount
        # Under a discount the concentration moves only while gaps and atoms are kept apart.
        self.learned = cells.learned and not cells.discount

    def concentrations(self, size: int, rng: np.random.Generator) -> Array:
        if self.learned:
            return self._cells.concentrations(size, rng)
        return np.full(size, np.median(self._cells.concentrations(1000, generator(0))))

    def place(self, values: Array) -> tuple[Array, Array, Array]:
        cell = np.searchsorted(self._boundaries, self._cells.place(values)[0], "right")
        return cell, np.zeros(len(cell)), np.ones(len(cell))

    def knots(self, blocks: int, scale: Scale = cubic_scale) -> Array:
        return 1 + np.flatnonzero(np.isin(self._boundaries, self._knots))

    def recorded(self) -> Array:
        return np.arange(1, len(self.counts))

    def draws(
        self, boundaries: Array, levels: Array, concentration: Array, rng: np.random.Generator
    ) -> MarginDraws:
        return self._cells.draws(self._boundaries, levels, concentration, rng)

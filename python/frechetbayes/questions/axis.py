"""One margin cut into panels that halve on demand, each with a five-point rule.

Panels are measured in the logit of the margin's cdf, so that both tails are resolved to relative
accuracy. Every panel lies within one cell of the copula's grid.
"""

from abc import ABC, abstractmethod
from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..draws.intervals import Intervals
from ..draws.margin import Atoms, Margin

#: Logits beyond this are the far tail, cut into strips of equal width whose decay is watched.
FAR = 18.0
STRIP = 3.0
FIRST_EXTENT = 36.0
LAST_EXTENT = 702.0

# The rules are closed, as an open one is blind to a jump near the end of its panel. The ends are
# moved inward, to stay on this side of a jump that lies exactly there.
_POSITIONS = np.array([1e-11, 0.25, 0.5, 0.75, 1 - 1e-11])
_BOOLE = np.array([7, 32, 12, 32, 7]) / 90
_SIMPSON = np.array([1, 0, 4, 0, 1]) / 6

#: A margin with at most this many values is summed exactly, value by value.
_LISTED = 2048


class Panels(NamedTuple):
    """Panels from ``start`` to ``stop`` in an axis's own coordinate, covering ``low`` to ``high``.

    ``nodes``, ``weights`` and ``errors`` have five columns. The weights sum to 1; the errors are
    their difference from those of a coarser rule.
    """

    start: Array
    stop: Array
    low: Array
    high: Array
    mass: Array
    nodes: Array
    weights: Array
    errors: Array


class PointTable(NamedTuple):
    """Closely spaced values of a margin, each with the mass of its entry, for random points.

    A panel covers ``length`` entries from ``first``. An entry rises by its slope to the next;
    the ``slopes`` are None if the entries are all the atoms of a discrete margin.
    """

    values: Array
    slopes: Array | None
    mass: Array
    first: Array
    length: Array

    def at(self, position: Array) -> tuple[Array, Array]:
        """The value at each position among the entries, and the mass of its entry."""
        entry = position.astype(np.intp)
        values, mass = self.values.take(entry, mode="clip"), self.mass.take(entry, mode="clip")
        if self.slopes is not None:
            values += self.slopes.take(entry, mode="clip") * (position - entry)
        return values, mass


def mass_between(start: Array, stop: Array) -> Array:
    """The difference of the levels at two logits, without cancellation."""
    return special.expit(stop) * special.expit(-start) * -np.expm1(start - stop)


def _first_ends(fineness: float) -> Array:
    """The logits of the first panels' ends, short of the far tail."""
    ends = np.concatenate(
        [np.arange(0, 3, 0.125), np.arange(3, 6, 0.25), np.arange(6, 12, 0.5), np.arange(12, 19)]
    )
    ends = np.interp(np.arange(0, len(ends) - 1 + 1e-9, 1 / fineness), np.arange(len(ends)), ends)
    return np.concatenate([-ends[:0:-1], ends])


class Axis(ABC):
    """``roots`` panels in order, and after them the halves of those that have been split."""

    #: How many roots at each end are far-tail strips, beyond which the margin goes on.
    strips = (0, 0)

    #: Whether every value of the margin is a node of a root panel.
    listed = False

    def __init__(self, ends: Array, ratio: float) -> None:
        self.panels = self._make(ends[:-1], ends[1:])
        self.roots = len(ends) - 1
        self._ratio = ratio
        self._first_child = np.full(self.roots, -1)

    @abstractmethod
    def _make(self, start: Array, stop: Array) -> Panels: ...

    @abstractmethod
    def _middle(self, start: Array, stop: Array) -> Array: ...

    @abstractmethod
    def divisible(self, panels: Array) -> Array:
        """Whether each of the panels can be split."""

    @abstractmethod
    def table(self, resolution: int) -> PointTable:
        """All the atoms, or at least ``resolution`` values in each root panel."""

    @abstractmethod
    def quantiles(self, panels: Array, shares: Array) -> Array:
        """The margin's values at these shares of the mass of each of the panels."""

    def split(self, panels: Array) -> Array:
        """The first half of each of the panels; the second half follows it."""
        new = np.unique(panels[self._first_child[panels] < 0])
        if len(new):
            start, stop = self.panels.start[new], self.panels.stop[new]
            ends = np.stack([start, self._middle(start, stop), stop], axis=1)
            halves = self._make(ends[:, :2].ravel(), ends[:, 1:].ravel())
            self._first_child[new] = len(self._first_child) + 2 * np.arange(len(new))
            self._first_child = np.concatenate([self._first_child, np.full(2 * len(new), -1)])
            self.panels = Panels(*map(np.concatenate, zip(self.panels, halves, strict=True)))
        return self._first_child[panels]

    def intervals(self, panels: Array) -> Intervals:
        return Intervals(self.panels.low[panels], self.panels.high[panels])


def _heavy_steps(margin: Margin) -> Array:
    """The levels on either side of the heaviest atoms, which then get panels to themselves."""
    low, high = margin.spans(np.unique(margin.ppf(special.expit(_first_ends(3)))))
    notable = high - low > 1e-6
    if np.count_nonzero(notable) > 64:
        # Among many atoms, only one that would fill much of its panel is worth a panel.
        notable &= high - low > 0.04 * np.minimum(high, 1 - low)
    heavy = np.argsort((low - high) * notable)[: min(64, np.count_nonzero(notable))]
    return np.concatenate([low[heavy], high[heavy]])


class QuantileAxis(Axis):
    """Any margin, through its quantile function, out to the logits ``extent``."""

    def __init__(
        self, margin: Margin, edges: Array, extent: Array, fineness: float, ratio: float
    ) -> None:
        self._margin, self._edges = margin, edges
        cuts = special.logit(np.concatenate([edges[1:-1], _heavy_steps(margin)]))
        cuts = cuts[np.abs(cuts) < FAR + 2 * STRIP]
        lower, upper = (np.arange(FAR, end + 1, STRIP) for end in extent)
        cuts = cuts[(cuts > -lower[-1]) & (cuts < upper[-1])]
        last = np.array([cuts.min(initial=-FAR), cuts.max(initial=FAR)])
        self.strips = int((-lower < last[0]).sum()), int((upper > last[1]).sum())
        ends = np.concatenate([-lower, _first_ends(fineness), cuts, upper])
        super().__init__(np.unique(ends), ratio)

    def _make(self, start: Array, stop: Array) -> Panels:
        logits = start[:, None] + (stop - start)[:, None] * _POSITIONS
        below, above = special.expit(logits), special.expit(-logits)
        slope = below * above
        slope /= slope[:, 2:3]
        fine, coarse = (rule * slope / (slope @ rule)[:, None] for rule in (_BOOLE, _SIMPSON))
        mass = mass_between(start, stop)
        # Rounding must not carry a panel over an edge of its cell.
        cell = np.searchsorted(self._edges[1:-1], below[:, 2])
        low, high = (
            np.clip(special.expit(end), self._edges[cell], self._edges[cell + 1])
            for end in (start, stop)
        )
        nodes = self._margin.quantile(below, above)
        return Panels(start, stop, low, high, mass, nodes, fine, fine - coarse)

    def _middle(self, start: Array, stop: Array) -> Array:
        return start + self._ratio * (stop - start)

    def divisible(self, panels: Array) -> Array:
        return self.panels.stop[panels] - self.panels.start[panels] > 1e-12

    def table(self, resolution: int) -> PointTable:
        start, stop, margin = self.panels.start, self.panels.stop, self._margin
        continuous = margin.spans(self.panels.nodes[0]).points
        resolution *= 1 if continuous else 8
        ends = np.append(start[: self.roots], stop[self.roots - 1])
        # The outer values lie just inside the root panel, as its nodes do.
        steps = np.clip(np.linspace(0, 1, resolution + 1), _POSITIONS[0], _POSITIONS[-1])
        logits = ends[:-1, None] + np.diff(ends)[:, None] * steps
        values = margin.at_logits(logits)
        slopes = np.diff(values)
        if not continuous:
            atom = np.less(*margin.spans(values))
            slopes[atom[:, 1:] | atom[:, :-1]] = 0.0
        entries = np.arange(len(ends)) * resolution
        first = np.interp(start, ends, entries)
        length = (stop - start) * (resolution / np.diff(ends))[
            np.searchsorted(ends[1:-1], (start + stop) / 2)
        ]
        mass = mass_between(logits[:, :-1], logits[:, 1:])
        return PointTable(values[:, :-1].ravel(), slopes.ravel(), mass.ravel(), first, length)

    def quantiles(self, panels: Array, shares: Array) -> Array:
        mass = self.panels.mass[panels]
        below = special.expit(self.panels.start[panels]) + shares * mass
        above = special.expit(-self.panels.stop[panels]) + (1 - shares) * mass
        return self._margin.quantile(below, above)


class AtomAxis(Axis):
    """A discrete margin. A panel is a run of values; an atom across cells is cut at their edge."""

    def __init__(self, atoms: Atoms, edges: Array, fineness: float, ratio: float) -> None:
        sums = np.minimum(np.cumsum(atoms.mass), 1.0)
        sums[-1] = 1.0
        # An edge within rounding of a step replaces it; any other adds a step of its own.
        inner = edges[1:-1]
        at = np.searchsorted(sums[:-1], inner * (1 - 1e-13))
        snapped = (sums[at] <= inner * (1 + 1e-13)) & (at < len(sums) - 1)
        sums[at[snapped]] = inner[snapped]
        at = at[~snapped]
        self._levels = np.concatenate([[0.0], np.insert(sums, at, inner[~snapped])])
        self._levels = np.maximum.accumulate(self._levels)
        source = np.insert(np.arange(len(sums)), at, at)
        self._values = atoms.values[source]
        self._mass = np.where(np.isin(source, at), np.diff(self._levels), atoms.mass[source])
        count = len(source)
        self.listed = count <= _LISTED
        if self.listed:
            ends = np.arange(0, count, 5)
        else:
            # Each first end gets a panel of its own, so that no heavy atom hides between nodes.
            logits = np.concatenate([_first_ends(fineness), np.arange(-36, 37, STRIP)])
            places = np.searchsorted(self._levels[1:-1], special.expit(logits))
            heavy = places[self._mass[places] > 1e-3]
            ends = np.concatenate([places, heavy + 1, np.arange(16) * count // 16])
        cuts = np.searchsorted(self._levels, inner)
        super().__init__(np.unique(np.concatenate([[0, count], ends, cuts])), ratio)

    def _make(self, start: Array, stop: Array) -> Panels:
        length = stop - start
        steps = np.arange(5) * np.maximum(length - 1, 4)[:, None] // 4
        picked = np.minimum(start[:, None] + steps, stop[:, None] - 1)
        nodes = self._values[picked]
        # Each atom is shared between the two nodes around it, which is exact for linear functions.
        panel = np.repeat(np.arange(len(start)), length)
        atom = np.arange(length.sum()) + np.repeat(start - (np.cumsum(length) - length), length)
        left = np.searchsorted(
            (picked[:, :4] - start[:, None] + (np.cumsum(length) - length)[:, None]).ravel(),
            np.arange(len(atom)),
            "right",
        )
        left += panel - 1
        share = _share(self._values[atom], nodes.ravel()[left], nodes.ravel()[left + 1])
        weights = np.bincount(left, self._mass[atom] * (1 - share), nodes.size)
        weights += np.bincount(left + 1, self._mass[atom] * share, nodes.size)
        mass = weights.reshape(-1, 5).sum(axis=1)
        weights = weights.reshape(-1, 5) / np.maximum(mass, np.finfo(float).tiny)[:, None]
        errors = np.zeros_like(weights)
        for middle in (1, 3):
            share = _share(nodes[:, middle], nodes[:, middle - 1], nodes[:, middle + 1])
            moved = np.stack([share - 1, np.ones_like(share), -share], axis=1)
            errors[:, middle - 1 : middle + 2] += weights[:, middle, None] * moved
        errors[length <= 5] = 0.0
        low, high = self._levels[start], self._levels[stop]
        return Panels(start, stop, low, high, mass, nodes, weights, errors)

    def _middle(self, start: Array, stop: Array) -> Array:
        return start + np.rint(self._ratio * (stop - start)).astype(int)

    def divisible(self, panels: Array) -> Array:
        return self.panels.stop[panels] - self.panels.start[panels] > 5

    def table(self, resolution: int) -> PointTable:
        start, stop = self.panels.start, self.panels.stop
        return PointTable(self._values, None, self._mass, start * 1.0, (stop - start) * 1.0)

    def quantiles(self, panels: Array, shares: Array) -> Array:
        start, stop = self.panels.start[panels], self.panels.stop[panels]
        passed = shares * self.panels.mass[panels]
        # Each half is measured from its own end, so that both tails keep their digits.
        below, above = np.cumsum(np.append(0, self._mass)), -np.cumsum(self._mass[::-1])[::-1]
        lower = np.searchsorted(below, below[start] + passed, "right")
        upper = np.searchsorted(above, above[start] + passed, "right")
        atom = np.where(below[start] < 0.5, lower, upper) - 1
        return self._values[np.clip(atom, start, stop - 1)]


def _share(value: Array, left: Array, right: Array) -> Array:
    """How far ``value`` lies from ``left`` toward ``right``; 0 where they coincide."""
    return np.divide(value - left, right - left, out=np.zeros(len(value)), where=right > left)


def usable_extent(margin: Margin, upper: bool, wanted: float) -> float:
    """The logit, up to ``wanted``, as far as which the margin's quantiles can be trusted."""
    logits = np.arange(FAR + STRIP, wanted + 1, STRIP)
    levels = special.expit(-logits)
    quantile, tail = (margin.isf, margin.sf) if upper else (margin.ppf, margin.cdf)
    values = quantile(np.concatenate([[0.0], levels]))
    good = np.isfinite(values[1:])
    if np.isinf(values[0]) and margin.smooth_tails:
        # Many of SciPy's laws get a tail from 1 - cdf, which loses its digits near 1e-13.
        good[good] = np.abs(tail(values[1:][good]) / levels[good] - 1) < 0.01
    return float(FAR + STRIP * np.cumprod(good).sum())


def axis_of(margin: Margin, edges: Array, extent: Array, fineness: float, ratio: float) -> Axis:
    """The axis of a margin under a grid. Its panels split ``ratio`` of the way along."""
    if margin.atoms is not None:
        return AtomAxis(margin.atoms, edges, fineness, ratio)
    extent = np.array([usable_extent(margin, bool(side), extent[side]) for side in (0, 1)])
    return QuantileAxis(margin, edges, extent, fineness, ratio)

"""One axis of a density plot: its cells, the draws' levels at their edges, and the data on it."""

from typing import Any, NamedTuple

import numpy as np
from scipy import ndimage, special

from .._types import Array
from ..data.pairs import Column
from ..draws.margin import Margin, MarginDraws

CELLS = 96
#: A discrete margin with at most this many values gets a cell for each.
_LISTED = 30
#: An atom this heavy gets a strip at an end of the support; one twice as heavy is never smoothed.
_HEAVY = 0.04
#: The width of such a strip, in cells.
_STRIP = 5


class Marks(NamedTuple):
    """Where each row is drawn, and what is known of it.

    ``direction`` is 1 if the value lies beyond the mark, -1 if before it, and 0 otherwise.
    """

    position: Array
    direction: Array
    exact: Array
    missing: Array


class PlotAxis:
    """The "uniform" scale, and the base of the others. ``edges`` are as they are shown."""

    log = False

    def __init__(self, margin: MarginDraws, column: Column, seed: int) -> None:
        self.margin, self.column, self.coding = margin.reference, column, margin.coding
        self._known = margin.reference is margin
        # Tied rows are spread over their atom, in a sequence that looks random and never varies.
        self._jitter = np.random.default_rng(seed).random(len(column.low))
        direction = np.isinf(column.high).astype(int) - np.isinf(column.low)
        low, high = self.margin.covered(column)
        share = np.select([direction > 0, direction < 0], [0.0, 1.0], self._jitter)
        self.marks = Marks(
            low + (high - low) * share, direction, column.low == column.high, column.missing
        )
        self.edges = np.linspace(0, 1, CELLS + 1)
        #: The cells that hold an atom, which would swamp the scale of colours.
        self.spikes: list[int] = []
        self._lay_out()

    def _lay_out(self) -> None:
        """Set ``edges``, and move the marks from the uniform scale to this one."""

    def levels(self, margin: MarginDraws) -> Array:
        """The cdf of each draw at the edges."""
        return self.edges[None]

    def widths(self) -> Array:
        return np.diff(np.log10(self.edges) if self.log else self.edges)

    def decorate(self, axis: Any) -> None:
        """Put this scale's own ticks on a Matplotlib axis."""


class NormalAxis(PlotAxis):
    """Normal scores."""

    def _lay_out(self) -> None:
        scores = special.ndtri(np.clip(self.marks.position, 1e-7, 1 - 1e-7))
        self.marks = self.marks._replace(position=scores)
        limit = np.abs(scores[~self.marks.missing]).max(initial=3.4) + 0.1
        self.edges = np.linspace(-limit, limit, CELLS + 1)

    def levels(self, margin: MarginDraws) -> Array:
        return special.ndtr(self.edges)[None]


class ListedAxis(PlotAxis):
    """A few discrete values or categories, each with a cell of its own."""

    def __init__(self, margin: MarginDraws, column: Column, seed: int, values: Array) -> None:
        self._values = values
        super().__init__(margin, column, seed)

    def _lay_out(self) -> None:
        values = self._values
        steps = np.diff(values) if len(values) > 1 else np.ones(1)
        inner = values[1:] - np.diff(values) / 2
        self.edges = np.concatenate(
            [[values[0] - steps[0] / 2], inner, [values[-1] + steps[-1] / 2]]
        )
        position = _values_of(self.margin, self.column, self.marks)
        at = np.searchsorted(inner, position)
        spread = (self._jitter - 0.5) * 0.6 * np.append(steps, steps[-1]).clip(max=steps.min())[at]
        self.marks = self.marks._replace(position=position + spread)

    def levels(self, margin: MarginDraws) -> Array:
        low, high = margin.spans(self._values[None])
        return np.hstack([low[:, :1], high])

    def decorate(self, axis: Any) -> None:
        if self.coding.labels or len(self._values) <= 8:
            labels = self.coding.decode(self._values).tolist()
            texts = [f"{v:g}" if isinstance(v, float) else str(v) for v in labels]
            long = axis.axis_name == "x" and sum(map(len, texts)) > 45
            slant = {"rotation": 45, "ha": "right", "rotation_mode": "anchor"} if long else {}
            axis.set_ticks(self._values, texts, parse_math=False, **slant)


class DataAxis(PlotAxis):
    """The variable's own scale, which is logarithmic if it is positive and very skewed.

    A heavy atom at an end, such as the zeros of losses, gets a strip beside the rest. A margin
    made of many small atoms is smoothed, as its grain would show as stripes.
    """

    def _lay_out(self) -> None:
        margin, position = self.margin, _values_of(self.margin, self.column, self.marks)
        probes = np.unique(margin.ppf(np.linspace(0.001, 0.999, 999)))
        low, high = margin.spans(probes)
        mass = high - low
        # In a margin that a small sample taught, every single value is heavy.
        light = 0.0 if self._known or not len(position) else 4 / len(position)
        lowest = bool(low[0] == 0 and mass[0] > (0 if probes[0] == 0 else max(_HEAVY, light)))
        highest = bool(high[-1] > 1 - 1e-12 and mass[-1] > max(_HEAVY, light))
        self._ends, strips = (lowest, highest), np.zeros(len(probes), bool)
        strips[[0, -1]] = self._ends
        heavy = strips | (mass > max(2 * _HEAVY, light, 10 * np.median(mass)))
        self._atoms = probes[heavy]
        start, stop = high[0] if lowest else 0.0, low[-1] if highest else 1.0
        # Far beyond a small sample, a margin that it taught is all uncertainty.
        tail = 0.001 if self._known or not len(position) else max(0.001, 0.25 / len(position))
        levels = start + (stop - start) * np.array([tail, 0.25, 0.5, 0.75, 1 - tail])
        first, *quartiles, last = margin.ppf(levels)
        rest = position[~self.marks.missing & ~np.isin(position, probes[strips])]
        self._cut(rest.min(initial=first), quartiles[1], rest.max(initial=last))
        self._bandwidth = self._smoothing(probes[(mass > 0) & ~heavy], quartiles)
        self.spikes = (np.searchsorted(self._cuts, self._atoms) - 1 + lowest).tolist()
        self._strips: dict[float, str] = {}
        for side in np.array([0, -1])[list(self._ends)]:
            self.spikes[side] = cell = 0 if side == 0 else len(self.edges) - 2
            offsets = 0.5 + 0.7 * (np.append(self._jitter, 0.5) - 0.5)
            *inside, middle = self._moved(self.edges[cell], _STRIP * offsets)
            position = np.where((position == probes[side]) & self.marks.exact, inside, position)
            self._strips[middle] = f"{probes[side]:g}\n({mass[side]:.0%})"
        self.marks = self.marks._replace(position=position)

    def _stretched(self, values: Any) -> Array:
        return np.log(values) if self.log else np.asarray(values)

    def _moved(self, values: Any, cells: Any) -> Array:
        return values * np.exp(self._step * cells) if self.log else values + self._step * cells

    def _cut(self, first: float, median: float, last: float) -> None:
        self.log = bool(first > 0 and last - median > 12 * (median - first))
        self._step = np.ptp(self._stretched([first, last])) / CELLS or 1.0
        self._cuts = self._moved(first, np.arange(CELLS + 1))
        self._cuts[[0, -1]] = np.nextafter(first, -np.inf), max(last, self._cuts[-1])
        before, after = self._moved(self._cuts[[0, -1]], np.array([-_STRIP, _STRIP]))
        self.edges = np.concatenate([[before] * self._ends[0], self._cuts, [after] * self._ends[1]])

    def _smoothing(self, atoms: Array, quartiles: list[float]) -> float:
        """The bandwidth in cells: Silverman's, but no less than the gaps between small atoms."""
        atoms = atoms[atoms > self._cuts[0]]
        if len(atoms) < 2 and self._known:
            return 0.0
        listed = self.margin.atoms
        count = len(self._jitter) if listed is None else len(listed.values)
        count = max(count, 300 if self._known else 5)
        rule = 0.9 * np.ptp(self._stretched(quartiles)) / 1.35 * count**-0.2
        gap = np.median(np.diff(self._stretched(atoms))) if len(atoms) > 1 else 0.0
        return float(max(self._step, gap, rule) / self._step)

    def levels(self, margin: MarginDraws) -> Array:
        cdf = margin.cdf(self._cuts[None])
        low, high = margin.spans(self._atoms[None])
        atoms = np.broadcast_to(high - low, (len(cdf), len(self._atoms)))
        cdf = np.maximum.accumulate(cdf - atoms @ (self._atoms[:, None] <= self._cuts), axis=1)
        mass = np.diff(cdf)
        if self._bandwidth:
            mass = ndimage.gaussian_filter1d(mass, self._bandwidth)
        mass = np.pad(mass, [(0, 0), (int(self._ends[0]), int(self._ends[1]))])
        for cell, atom in zip(self.spikes, atoms.T, strict=True):
            mass[:, cell] += atom
        return np.clip(np.hstack([cdf[:, :1], mass]).cumsum(axis=1), 0, 1)

    def decorate(self, axis: Any) -> None:
        if not self._strips:
            return
        inner = self._cuts[[3 * self._ends[0], -1 - 3 * self._ends[1]]]
        minor, major = (
            ticks[(ticks >= inner[0]) & (ticks <= inner[1])]
            for ticks in map(np.asarray, (axis.get_minorticklocs(), axis.get_majorticklocs()))
        )
        texts = (
            axis.get_major_formatter().format_ticks(major)
            if self.log
            else map("{:g}".format, major)
        )
        axis.set_ticks([*major, *self._strips], [*texts, *self._strips.values()])
        axis.set_ticks(minor, minor=True)
        line = axis.axes.axvline if axis.axis_name == "x" else axis.axes.axhline
        for border in self._cuts[[0, -1]][list(self._ends)]:
            line(border, color="grey", lw=0.8)


def _values_of(margin: Margin, column: Column, marks: Marks) -> Array:
    """The marks on the variable's own scale."""
    inside = margin.ppf(marks.position.clip(1e-9, 1 - 1e-9)).clip(column.low, column.high)
    return np.select([marks.direction > 0, marks.direction < 0], [column.low, column.high], inside)


def plot_axis(margin: MarginDraws, column: Column, scale: str, seed: int) -> PlotAxis:
    """The axis of one variable on the "data", "uniform" or "normal" scale."""
    if scale != "data":
        return (NormalAxis if scale == "normal" else PlotAxis)(margin, column, seed)
    reference, seen = margin.reference, column.low[column.low == column.high]
    if reference.atoms is not None and margin.coding.labels and not margin.coding.numeric:
        return ListedAxis(margin, column, seed, reference.atoms.values)
    values = np.unique(seen)
    if reference.atoms is not None and reference is margin:
        first, last = reference.ppf(np.array([0.001, 0.999]))
        values = reference.atoms.values
        values = values[(values >= seen.min(initial=first)) & (values <= seen.max(initial=last))]
    elif len(values) >= len(seen) / 2 or np.diff(reference.spans(values), axis=0).sum() < 0.9:
        return DataAxis(margin, column, seed)
    if len(values) <= _LISTED:
        return ListedAxis(margin, column, seed, values)
    return DataAxis(margin, column, seed)

"""A declared table as inference takes it: flat, without empty categories, one row after another."""

import itertools
import math
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from .._types import Array
from ..data.numbers import integer
from .constraints import Constraints, summed
from .effects import Arrangement, Effects
from .estimated import RandomMargins
from .layout import Layout
from .support import support
from .terms import CENTERED, Interactions, term

MAX_CELLS = 500_000

#: The most totals of estimated and unknown margins, and the most of these times the cells.
_MOST_RANDOM_TOTALS, _MOST_RANDOM_ELEMENTS = 2000, 2**24

#: The count that is added to each total of an estimated margin, and of an unknown one.
_ESTIMATED_COUNT, _UNKNOWN_COUNT = 0.5, 0.2

#: Interactions of three variables may add this work to a step of the fit, within these bounds.
#: A small sample cannot tell them from the cells' own effects, which stand in for the rest.
_WORK_PER_OBSERVATION, _TRIPLES_WORK = 4e4, (2e7, 2e8)

#: Totals that sum to no more than this may be percentages, so they do not count individuals.
PERCENTAGES = 150


class Model:
    """The prior of a `Layout`. It raises if no table fits, or if the table is too large.

    Attributes
    ----------
    possible
        Whether each cell of the flat table, in the user's order, can have mass.
    known
        The known margins, as constraints on that table.
    cells
        The position in that table of each cell that inference sees.
    random
        The law of all the margins.
    center
        The table that the prior shrinks toward.
    """

    def __init__(self, layout: Layout) -> None:
        self.layout, count = layout, len(layout.variables)
        integer(math.prod(layout.shape), "the number of cells", 1, MAX_CELLS)
        given, table = support(layout)
        self.possible, self.known = table > 0, Constraints.of(layout.shape, given)

        table = table.reshape(layout.shape)
        levels = [np.flatnonzero(summed(table, [axis], count)) for axis in range(count)]
        self._shape = tuple(map(len, levels))
        self._positions = np.arange(table.size).reshape(table.shape)[np.ix_(*levels)]
        samples = [
            (m.axes, m.size * m.values / m.values.sum() + _ESTIMATED_COUNT)
            for m in layout.margins
            if not m.known
        ]
        samples += [
            ((axis,), np.full(layout.shape[axis], _UNKNOWN_COUNT)) for axis in layout.unknown
        ]
        given, samples = (
            [(axes, values[np.ix_(*(levels[axis] for axis in axes))]) for axes, values in margins]
            for margins in (given, samples)
        )
        self._fixed_by_margins = {
            subset
            for axes, _ in (*given, *samples)
            for size in range(len(axes) + 1)
            for subset in itertools.combinations(sorted(axes), size)
        }
        self._flat = [term(count, axes, 1.0, {}) for axes in sorted(self._fixed_by_margins)]

        random = _random_margins(
            self._shape, given, samples, table.ravel()[self._positions.ravel()]
        )
        self._neutral = random.table.reshape(self._shape)
        self._shares = [summed(self._neutral, [axis], count) for axis in range(count)]
        ordered = [variable.ordered for variable in layout.variables]
        self._interactions = Interactions(layout.names, self._shares, ordered)
        self._pairs = [
            pair for pair in self._interactions.pairs() if pair not in self._fixed_by_margins
        ]
        self._terms = [term for pair in self._pairs for term in self._interactions.pair(pair)]
        self._center = self._neutral
        if layout.center is not None:
            older = self._neutral * _ratios(layout.center.ravel()[self._positions])
            targets = random.margins.sums(random.table)
            self._center = random.margins.raked(older.ravel(), targets).reshape(self._shape)
            # The older pattern may have grown stronger or weaker as a whole.
            logs = np.log(
                np.divide(self._center, self._neutral, out=0 * older + 1, where=older > 0)
            )
            self._terms.append(term(count, (), 0.4, {"cells": 0.5}, logs[None], range(count)))

        self._arrangement = Arrangement.cheapest(self._shape, [*self._flat, *self._terms])
        order = self._arrangement.cells
        self.cells, self.center = self._positions.ravel()[order], self._center.ravel()[order]
        every, known = (Constraints(c.groups[:, order], c.targets) for c in random[:2])
        self.random = random._replace(margins=every, known=known, table=random.table[order])

    def effects(
        self, counts: Array | None = None, superpopulation: bool = False
    ) -> tuple[Effects, list[str]]:
        """The random effects, and the pairs that have patterns learned from the flat ``counts``.

        The table is the population's own, or that of the ``superpopulation`` it was drawn from.
        """
        size = 0.0 if counts is None else counts.sum()
        triples = [
            t for t in self._interactions.triples() if t.exchangeable not in self._fixed_by_margins
        ]
        work = np.clip(_WORK_PER_OBSERVATION * size, *_TRIPLES_WORK)
        kept, omitted = self._arrangement.affordable([*self._flat, *self._terms], triples, work)
        factor = 1.0 if self.layout.center is None else CENTERED
        terms = [own._replace(sd=factor * own.sd) for own in (*self._terms, *kept)]
        scored: list[str] = []
        for pair in self._pairs if counts is not None else ():
            seen = counts[self._positions]  # type: ignore[index]
            added = self._interactions.patterns(pair, seen, self._center)
            every, arrangement = [*self._flat, *terms, *added], self._arrangement
            if added and arrangement.work(arrangement.counts(every)) < math.inf:
                terms, scored = [*terms, *added], [*scored, self.layout.title(pair)]
        sd, loadings = self._interactions.cells(omitted)
        total = self.layout.total or 0
        individuals = math.inf if superpopulation or total <= max(size, PERCENTAGES) else total
        effects = self._arrangement.effects(
            self._shares, self._flat, terms, (factor * sd, loadings), individuals
        )
        return effects.following(self.center), scored

    @cached_property
    def determined(self) -> bool:
        """Whether the known margins and the zeros leave only one table."""
        possible = self.possible.astype(float)
        if possible.sum() > len(self.known.targets):
            return False
        scores = possible * np.random.default_rng(0).standard_normal(len(possible))
        return bool(np.abs(self.known.residuals(possible, scores)).max() < 1e-5)


def _random_margins(
    shape: tuple[int, ...],
    given: Sequence[tuple[Sequence[int], Array]],
    samples: Sequence[tuple[Sequence[int], Array]],
    table: Array,
) -> RandomMargins:
    """From the shares of the known margins, the counts of the others, and a table that fits."""
    most = min(_MOST_RANDOM_TOTALS, _MOST_RANDOM_ELEMENTS // len(table))
    totals = sum(counts.size for _, counts in samples)
    integer(totals, "in a table of this size, the totals of estimated and unknown margins", 0, most)
    margins, known = Constraints.of(shape, [*given, *samples]), Constraints.of(shape, given)
    sizes = [np.zeros(shares.size) for _, shares in given]
    sizes += [np.full(counts.size, counts.sum()) for _, counts in samples]
    return RandomMargins.fitted(margins, known, table, margins.targets, np.concatenate(sizes))


def _ratios(center: Array) -> Array:
    """An older table over independence. Empty cells are opened, as a sample can miss a cell."""
    if not center.any():
        raise ValueError("center must have mass in some cell that the margins allow")
    center, axes = center / center.max(), range(center.ndim)
    center = center / center.sum()
    expected = math.prod(center.sum(tuple(set(axes) - {axis}), keepdims=True) for axis in axes)
    opened = np.where(center > 0, center, np.minimum(expected, center[center > 0].min() / 2))
    # A category that the older table lacks starts from independence.
    return np.maximum(
        np.divide(opened, expected, out=np.ones_like(center), where=expected > 0), 1e-4
    )

"""The sampler of each margin, and its state in one chain."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core import margins as kernels
from ..._types import Array
from ...data.numbers import seeds
from ...draws.copula import spread
from ...draws.intervals import Intervals, Observations
from ...draws.margin import Margin, MarginDraws
from ...margins.cells import BinnedCells, Cells
from ...margins.listed import ListedDraws
from ...margins.protocol import Variable
from ...margins.ranks import Ranks
from .likelihood import Board, Likelihood

#: Tied ranks in groups of this size may be counted instead of kept row by row.
_LARGE_GROUP = 64


class View(NamedTuple):
    """What a margin sees in one sweep: a copula whose V it is, and the data's other side.

    ``changed`` says whether anything here differs from the last sweep. ``gain`` is the rate of
    tuning, and 0 after the warm-up.
    """

    likelihood: Likelihood
    other: Intervals
    weights: Array
    changed: bool
    gain: float


class State:
    """One chain's place for each row on [0, 1]. Under a known margin it never moves."""

    def __init__(self, spans: Intervals) -> None:
        self.spans = spans

    def step(self, view: View) -> None:
        """Make one transition that keeps the posterior given everything else."""

    def record(self) -> dict[str, Array]:
        """The state for `MarginSampler.draws`, with the entry "monitor" of a trace."""
        return {"monitor": np.empty(0)}


class MarginSampler(ABC):
    """One variable's rows under its margin, shared by all the chains."""

    #: Whether the margin is sampled.
    moves = True
    #: Whether that runs none of the user's code.
    compiled = True

    @abstractmethod
    def start(self, rng: np.random.Generator) -> State:
        """A draw given this variable alone."""

    @abstractmethod
    def draws(self, records: dict[str, Array], rng: np.random.Generator) -> MarginDraws | None:
        """The margins of the states that were recorded; None if the margin is known."""


class KnownSampler(MarginSampler):
    moves = False

    def __init__(self, spans: Intervals) -> None:
        self._spans = spans

    def start(self, rng: np.random.Generator) -> State:
        return State(self._spans)

    def draws(self, records: dict[str, Array], rng: np.random.Generator) -> None:
        return None


class CellSampler(MarginSampler):
    """A margin whose cells take local moves. In each ``tied`` cell, one row lies at the top."""

    def __init__(self, cells: Cells, values: Array, tied: Array) -> None:
        cell, low, high = cells.place(values)
        self.cells, self.places = cells, len(np.unique(cell))
        self._placed = cell.astype(np.uintp), low, high, tied.astype(np.uintp)
        self.recorded = cells.recorded().astype(np.uintp)
        knots = cells.knots(8)
        watched = knots[spread(len(knots), 8)] if len(knots) else self.recorded[-1:]
        self.watched = watched.astype(np.uintp)

    def _layout(self, blocks: int) -> kernels.Layout:
        cells = self.cells
        knots = np.concatenate([[0], cells.knots(blocks), [len(cells.counts)]]).astype(np.uintp)
        law = cells.counts, cells.base, cells.discount
        return kernels.Layout(law, cells.splits, knots, self._placed)

    @cached_property
    def for_boards(self) -> kernels.Layout:
        return self._layout(128)

    @cached_property
    def for_densities(self) -> kernels.Layout:
        # Each doubling costs one more pass over the rows, and the blocks must be small enough
        # for a fresh draw of one to be accepted where the copula pulls the margin.
        return self._layout(2 ** int(np.ceil(np.log2(1.4 * np.cbrt(self.cells.counts.sum() + 8)))))

    def start(self, rng: np.random.Generator) -> State:
        return CellState(self, rng)

    def draws(self, records: dict[str, Array], rng: np.random.Generator) -> MarginDraws:
        return self.cells.draws(
            self.recorded.astype(np.intp), records["levels"], records["concentration"], rng
        )


class CellState(State):
    def __init__(self, sampler: CellSampler, rng: np.random.Generator) -> None:
        self._sampler, self._rng, self._waiting = sampler, rng, list[float]()
        self._chain, self._settled = self._new_chain(sampler.for_boards), False
        super().__init__(Intervals(*self._chain.spans()))

    def _new_chain(self, layout: kernels.Layout) -> kernels.Chain:
        return kernels.Chain(layout, self._concentration(), int(seeds(self._rng, 1)[0]))

    def _concentration(self) -> float:
        if not self._waiting:
            self._waiting = self._sampler.cells.concentrations(512, self._rng).tolist()
        return self._waiting.pop()

    def step(self, view: View) -> None:
        if not (self._settled or isinstance(view.likelihood, Board)):
            # The kind of copula is known only now, and a density wants fewer blocks.
            self._chain = self._new_chain(self._sampler.for_densities)
        self._settled = True
        concentration = self._concentration() if self._sampler.cells.learned else None
        if view.changed:
            self._chain.forget()
        view.likelihood.sweep(self._chain, view.other, view.weights, concentration, view.gain)
        self.spans = Intervals(*self._chain.spans())

    def step_with(self, y: "CellState", likelihood: Likelihood, weights: Array, rho: float) -> None:
        """Move this margin, that of x, together with that of y."""
        if likelihood.binds(rho):
            likelihood.sweep_both(self._chain, y._chain, weights, rho < 0)
            self.spans, y.spans = Intervals(*self._chain.spans()), Intervals(*y._chain.spans())

    def record(self) -> dict[str, Array]:
        concentration = np.array(self._chain.concentration)
        return {
            "levels": self._chain.heights(self._sampler.recorded),
            "concentration": concentration,
            "monitor": np.append(self._chain.heights(self._sampler.watched), concentration),
        }


class RedrawnSampler(MarginSampler):
    """A user's random margin, whose draws given its own values are offered as they come."""

    compiled = False

    def __init__(self, variable: Variable, values: Array) -> None:
        self.variable, self.ranks = variable, Ranks.of(values)
        rows = np.argsort(values)
        self.watched = rows[spread(len(rows), 8)]

    def start(self, rng: np.random.Generator) -> State:
        return RedrawnState(self, rng)

    def draws(self, records: dict[str, Array], rng: np.random.Generator) -> MarginDraws:
        return ListedDraws(list(records["margin"]))


class RedrawnState(State):
    def __init__(self, sampler: RedrawnSampler, rng: np.random.Generator) -> None:
        self._sampler, self._rng, self._score = sampler, rng, -np.inf
        self._margin, self.spans = self._offer()

    def _offer(self) -> tuple[Margin, Intervals]:
        margin, ranks = self._sampler.variable.redraw(self._rng), self._sampler.ranks
        return margin, margin.spans(ranks.values).take(ranks.group)

    def step(self, view: View) -> None:
        def score(spans: Intervals) -> float:
            return float(view.likelihood.logs(view.other, spans) @ view.weights)

        if view.changed:
            self._score = score(self.spans)
        margin, spans = self._offer()
        if (offered := score(spans)) > self._score - self._rng.exponential():
            self._margin, self.spans, self._score = margin, spans, offered

    def record(self) -> dict[str, Array]:
        margin = np.empty((), object)
        margin[()] = self._margin
        return {"margin": margin, "monitor": self.spans.high[self._sampler.watched]}


class _Groups:
    """A variable's pairs in groups that the likelihood cannot tell apart."""

    def __init__(self, variable: Variable, bins: int | None) -> None:
        self.variable, self.ranks, self.cells = variable, variable.ranks, variable.cells()
        self.group = self.ranks.group
        if self.cells and bins and len(self.ranks.values) > bins:
            self.cells = BinnedCells(self.cells, bins)
            self.group = self.cells.place(self.ranks.values)[0][self.group]

    def centred_ranks(self) -> Array:
        group = self.ranks.group
        counts = np.bincount(group)
        return (np.cumsum(counts) - (counts + len(group)) / 2)[group]

    def tied(self, largest: int) -> Array:
        """Whether each row's rank is shared, by at most so many rows."""
        counts = self.ranks.counts[self.ranks.group]
        return (counts > 1) & (counts <= largest) & bool(self.cells and self.cells.ordered)

    def sampler(self, rows: Array, tied: Array) -> MarginSampler:
        if not self.variable.moves:
            return KnownSampler(self.variable.exact.covered(self.variable.rows.take(rows)))
        values = self.ranks.values[self.ranks.group[rows]]
        if self.cells is None:
            return RedrawnSampler(self.variable, values)
        return CellSampler(self.cells, values, np.unique(self.group[tied]))


class Rows(NamedTuple):
    """The rows in an order of their own, how often each was seen, and their Spearman's rho."""

    samplers: tuple[MarginSampler, MarginSampler]
    weights: Array
    rho: float
    bins: int | None

    @classmethod
    def of(cls, x: Variable, y: Variable, bins: int | None = None) -> "Rows":
        """Merge equal rows, after putting the values of each moving margin into ``bins``.

        Of the rows that share a rank, one lies at the top of their cell, so they must stay apart.
        Where merging saves most of the work, large groups do without that row. Its factor has
        mean 1, and shifts the posterior by about a standard deviation over the group's size.
        """
        first, second = _Groups(x, bins), _Groups(y, bins)
        pair = second.group * (first.group.max() + 1) + first.group
        _, rows, counts = np.unique(pair, return_index=True, return_counts=True)
        largest = _LARGE_GROUP - 1 if 4 * len(rows) <= len(pair) else len(pair)
        tied = first.tied(largest), second.tied(largest)
        repeats = np.where(tied[0][rows] | tied[1][rows], counts, 1)
        rows, weights = np.repeat(rows, repeats), np.repeat(counts / repeats, repeats)
        u, v = first.centred_ranks(), second.centred_ranks()
        rho = float(u @ v / np.sqrt((u @ u) * (v @ v) or 1))
        return cls(
            (first.sampler(rows, tied[0]), second.sampler(rows, tied[1])), weights, rho, bins
        )

    def trial(self, rng: np.random.Generator) -> Observations:
        """The rows under a draw of each margin given its own values."""
        return Observations(
            self.samplers[0].start(rng).spans, self.samplers[1].start(rng).spans, self.weights
        )

    @property
    def places(self) -> int:
        """The most places that the rows take up along one margin of cells."""
        return max(
            (sampler.places for sampler in self.samplers if isinstance(sampler, CellSampler)),
            default=0,
        )

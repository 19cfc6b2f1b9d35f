"""The sampler of each margin, and its state in one chain."""

from abc import ABC, abstractmethod
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core import margins as kernels
from ..._types import Array
from ...data.numbers import seeds
from ...data.pairs import Column
from ...draws.copula import spread
from ...draws.intervals import Intervals
from ...draws.margin import MarginDraws
from ...margins.cells import Cells
from ...margins.listed import ListedDraws
from ...margins.protocol import Coordinates, Variable
from .likelihood import Board, Likelihood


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


class LineSampler(MarginSampler):
    """A margin with coordinates, which move along random lines; see `LineState`."""

    compiled = False

    def __init__(self, coordinates: Coordinates, rows: Column) -> None:
        self.coordinates, self.rows = coordinates, rows

    def start(self, rng: np.random.Generator) -> State:
        return LineState(self, rng)

    def draws(self, records: dict[str, Array], rng: np.random.Generator) -> MarginDraws:
        return self.coordinates.draws(records["point"], rng)


class LineState(State):
    """Each step is a Gibbs choice among evenly spaced points, of which the present one is any."""

    _POINTS = 8

    def __init__(self, sampler: LineSampler, rng: np.random.Generator) -> None:
        self._coordinates, self._rows, self._rng = sampler.coordinates, sampler.rows, rng
        self._point, self._root = self._coordinates.gaussian
        self._spacing, self._mean = 1.0, self._point
        self._covariance = self._root @ self._root.T
        near = self._point + self._root @ rng.standard_normal(len(self._point))
        if np.isfinite(self._coordinates.log_density(near[None])):
            self._point = near
        super().__init__(self._coordinates.places(self._point[None], self._rows).take(0).copy())

    def step(self, view: View) -> None:
        rng, size = self._rng, len(self._point)
        for _ in range((size + 3) // 4):
            direction = rng.standard_normal(size)
            steps = np.arange(self._POINTS) - rng.integers(self._POINTS)
            length = self._spacing * rng.uniform(0.5, 1.5)
            line = self._root @ direction * (length / np.linalg.norm(direction))
            points = self._point + np.outer(steps, line)
            logs = self._coordinates.log_density(points)
            points, steps, logs = (a[np.isfinite(logs)] for a in (points, steps, logs))
            places = self._coordinates.places(points, self._rows)
            flat = places.take(np.ones(places.low.shape, bool))
            other = view.other.take(np.tile(np.arange(len(view.weights)), len(points)))
            logs += view.likelihood.logs(other, flat).reshape(len(points), -1) @ view.weights
            chosen = np.argmax(logs + rng.gumbel(size=len(logs)))
            self._point, self.spans = points[chosen], places.take(chosen).copy()
            self._spacing *= np.exp(view.gain * (min(abs(steps[chosen]), 3) - 1.2) / 2)
        if view.gain and size:
            # The copula may confine some directions far more than the margin's own values do.
            rate, deviation = view.gain / (1 + size), self._point - self._mean
            self._mean = self._mean + view.gain * deviation
            self._covariance += rate * (np.outer(deviation, deviation) - self._covariance)
            self._root = np.linalg.cholesky(self._covariance)

    def record(self) -> dict[str, Array]:
        return {"point": self._point, "monitor": self._point}


class RedrawnSampler(MarginSampler):
    """A user's random margin, whose draws given its own values are offered as they come."""

    compiled = False

    def __init__(self, variable: Variable, rows: Column) -> None:
        self.variable, self.rows = variable, rows
        self.watched = np.argsort(rows.high)[spread(len(rows.high), 8)]

    def start(self, rng: np.random.Generator) -> State:
        return RedrawnState(self, rng)

    def draws(self, records: dict[str, Array], rng: np.random.Generator) -> MarginDraws:
        return ListedDraws(list(records["margin"]))


class RedrawnState(State):
    def __init__(self, sampler: RedrawnSampler, rng: np.random.Generator) -> None:
        self._sampler, self._rng, self._score = sampler, rng, -np.inf
        self._margin = sampler.variable.redraw(None, rng)
        super().__init__(self._margin.covered(sampler.rows))

    def step(self, view: View) -> None:
        def score(spans: Intervals) -> float:
            return float(view.likelihood.logs(view.other, spans) @ view.weights)

        if view.changed:
            self._score = score(self.spans)
        margin = self._sampler.variable.redraw(self._margin, self._rng)
        spans = margin.covered(self._sampler.rows)
        if (offered := score(spans)) > self._score - self._rng.exponential():
            self._margin, self.spans, self._score = margin, spans, offered

    def record(self) -> dict[str, Array]:
        margin = np.empty((), object)
        margin[()] = self._margin
        return {"margin": margin, "monitor": self.spans.high[self._sampler.watched]}

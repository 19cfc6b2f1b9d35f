"""Weighted points of a batch of joint laws, placed where a question needs them.

The proposal picks one coordinate, draws its normal score from a histogram that may lie far in a
tail, and draws the rest from the law given that score. Without a condition the coordinates are
the ordered variables. Given some values they are the random inputs of the conditional law.
"""

from collections.abc import Callable, Iterator, Mapping
from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..data.pairs import Column
from ..draws.copula import blocks, spread
from .copulas import Rows
from .draws import GAP, Joints
from .simulation import Points

#: The histogram has bins of half a score, out to tail probabilities of 1e-12.
_STEP, _HALF = 0.5, 14
_TAILS = special.ndtr(-_STEP * np.arange(_HALF + 1))
_BEYOND = np.concatenate([_TAILS[:0:-1], _TAILS[1:]])
_MASS = np.concatenate([-np.diff(_TAILS)[::-1], -np.diff(_TAILS)])
_SIGNS = np.repeat([-1.0, 1.0], _HALF)

#: The proposal before a question has shaped it, which leans far into both tails.
_BROAD = _MASS**0.2 / np.sum(_MASS**0.2)

_PILOT_DRAWS, _PILOT_POINTS = 8, 4096


class Weighted(NamedTuple):
    """Points of some draws. ``weights`` and each of ``columns`` have the shape (draws, points).

    ``bins`` says, for each coordinate, in which bin of the histogram the point lies.
    """

    columns: list[Array]
    weights: Array
    bins: Array

    def of(self, function: Callable[..., Array]) -> Array:
        """A checked function's values, which are 0 at points without weight."""
        values = function(*map(np.ravel, self.columns)).reshape(self.weights.shape)
        values[self.weights == 0] = 0.0
        if np.isnan(values).any():
            at = [float(column[np.isnan(values)][0]) for column in self.columns]
            raise ValueError(f"f must be a number wherever the law has mass, but is NaN at {at}")
        return values

    @property
    def depth(self) -> Array:
        """How many whole scores from the middle each point's outermost coordinate lies."""
        outermost = np.maximum(self.bins.max(axis=0) - _HALF, _HALF - 1 - self.bins.min(axis=0))
        return outermost // 2


class Proposal:
    """Points of ``joints``, given one row of ``values`` by position, and given an ``event``."""

    def __init__(
        self,
        joints: Joints,
        values: Mapping[int, Column],
        event: Callable[..., Array] | None,
        rng: np.random.Generator,
    ) -> None:
        self._joints, self._values, self._event = joints, values, event
        width = len(joints.margins)
        self.points = Points(2 + width, rng)
        self._rows = None
        if values or not joints.ordered:
            self._rows = joints.rows([values.get(j, GAP) for j in range(width)])
        self._coordinates = np.arange(1, 1 + len(joints.ordered))
        if self._rows is not None:
            exact = {j for j, column in values.items() if column.low == column.high}
            inputs = enumerate([*joints.ordered, *joints.categories], 1)
            self._coordinates = np.array([0, *(i for i, j in inputs if j not in exact)])
        self._broad = np.tile(_BROAD + _MASS, (len(self._coordinates), 1))
        self._broad /= self._broad.sum()
        self._shares = self._broad

    def __call__(self, draws: Array, uniform: Array) -> Iterator[Weighted]:
        """The points of the draws at these positions, a block of draws at a time."""
        shares, ends = self._shares.ravel(), np.cumsum(self._shares)
        cell = np.searchsorted(ends[:-1], uniform[:, 0])
        within = np.clip((ends[cell] - uniform[:, 0]) / shares[cell], 0, 1)
        chosen, at = np.divmod(cell, len(_MASS))
        noise = special.ndtri(uniform[:, 1:])
        scores = -_SIGNS[at] * special.ndtri(_BEYOND[at] + within * _MASS[at])
        noise[np.arange(len(noise)), self._coordinates[chosen]] = scores
        for part in blocks(len(draws), 2 * noise.size):
            yield self._weighted(draws[part], chosen, noise)

    def _weighted(self, draws: Array, chosen: Array, noise: Array) -> Weighted:
        joints, copulas = self._joints, self._joints.copulas.take(draws)
        if self._rows is None:
            columns = joints.by_variable(copulas.given_one(chosen, noise))
            coordinates, weights = columns[list(joints.ordered)], np.ones(1)
        else:
            rows = Rows(*(part[draws % len(part)] for part in self._rows))
            points, weights = (part[:, 0] for part in copulas.sample(rows, noise[None]))
            columns, coordinates = joints.by_variable(points), noise.T[self._coordinates, None]
        bins = np.clip(coordinates / _STEP + _HALF, 0, len(_MASS) - 1).astype(np.int8)
        weights = weights / self._density(bins)
        for j, quantiles in joints.quantiles.items():
            columns[j] = quantiles(draws, columns[j])
        for j, (low, high) in self._values.items():
            columns[j] = np.clip(columns[j], low, high)
        if self._event is not None:
            weights = weights * self._event(*map(np.ravel, columns)).reshape(weights.shape)
        return Weighted(list(columns), weights, np.broadcast_to(bins, (len(bins), *weights.shape)))

    def _density(self, bins: Array) -> Array:
        """The ratio of the proposal to the law."""
        return np.sum(
            [row.take(own) for row, own in zip(self._shares / _MASS, bins, strict=True)], 0
        )

    def adapt(self, influence: Callable[[Weighted], Array]) -> None:
        """Shape the histogram so that the weighted mean of ``influence`` varies least."""
        draws = np.resize(spread(self._joints.size, _PILOT_DRAWS), _PILOT_DRAWS)
        for _ in range(1 + (self._event is not None)):
            pilots = [next(self(draw, self.points(_PILOT_POINTS))) for draw in draws[:, None]]
            columns, weights, bins = (np.concatenate(p, -1) for p in zip(*pilots, strict=True))
            if not weights.any():
                raise ValueError(
                    "condition never happened in simulation: it is impossible, or too rare. To "
                    "condition on values or ranges, pass a mapping such as {'x': Interval(1, 2)}"
                )
            with np.errstate(invalid="ignore"):
                terms = np.abs(weights * influence(Weighted(list(columns), weights, bins)))[0]
            if terms.any() and np.isfinite(terms).all():
                self._fit((terms / terms.max()) ** 2, bins[:, 0])

    def _fit(self, squares: Array, bins: Array) -> None:
        squares = squares * self._density(bins)
        for _ in range(6):
            slopes = squares / np.maximum(self._density(bins), 1e-100) ** 2
            gains = np.array([np.bincount(own, slopes, len(_MASS)) for own in bins]) / _MASS
            self._shares = self._shares * np.sqrt(gains)
            self._shares /= self._shares.sum()
        # The broad part bounds the weights, whatever the pilot missed.
        self._shares = 0.75 * self._shares + 0.25 * self._broad

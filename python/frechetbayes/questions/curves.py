"""Conditional answers at very many points, interpolated between some of them.

A curve that is asked at thousands of points varies far less between neighbours than between draws.
A few draws are worked out at every point to choose the nodes, and a few others check them.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..draws.copula import blocks
from ..draws.joint import JointDraws
from .points import pointwise
from .question import Answer
from .requests import SD_SHARE

#: Fewer points than this, or fewer numbers over all the draws, are always worked out exactly.
_LEAST_POINTS = 2000
_LEAST_ELEMENTS = 2**23

_PILOTS = 48
_FIRST_NODES = 64
_STRETCH = 64

#: Every point in so small a tail of a margin that is not known is a node.
_OUTER = 0.01


class _Interpolation(NamedTuple):
    """For each point: the node before it, and its share of the way to the next."""

    before: Array
    share: Array

    @classmethod
    def of(cls, nodes: Array, places: Array) -> "_Interpolation":
        """``nodes`` are positions among the ``places``, and include the first and the last."""
        before = np.searchsorted(nodes[1:-1], np.arange(len(places)), "right")
        start, width = places[nodes[before]], np.diff(places[nodes])[before]
        share = np.divide(places - start, width, out=np.zeros(len(places)), where=width != 0)
        share[-1] = 1.0
        return cls(before, share)

    def __call__(self, values: Array) -> Array:
        result = np.diff(values).take(self.before, axis=1)
        result *= self.share
        result += values.take(self.before, axis=1)
        return result


def _chosen(values: Array, places: Array, ends: Array) -> tuple[Array, Array] | None:
    """Nodes for the draws' curves ``values``, and the error at each place; None if too large."""
    nodes = np.union1d(ends, np.linspace(0, len(places) - 1, _FIRST_NODES).astype(int))
    allowed = SD_SHARE * values.std(axis=0) + 1e-12 * np.abs(values).max(axis=0)
    choosing, checking = values[::2], values[1::2]
    while True:
        line = _Interpolation.of(nodes, places)

        def error(curves: Array, nodes: Array = nodes, line: _Interpolation = line) -> Array:
            return np.sqrt(np.mean((line(curves[:, nodes]) - curves) ** 2, axis=0))

        rough = np.unique(line.before[error(choosing) > allowed / 2])
        rough = rough[np.diff(nodes)[rough] > 1]
        if not len(rough):
            errors = error(checking)
            squares = (errors / np.maximum(allowed, 1e-300)).clip(max=1e6) ** 2
            # So few draws give a noisy error at one place, so a stretch of places is judged.
            sound = (np.convolve(squares, np.full(_STRETCH, 1 / _STRETCH)) <= 4).all()
            return (nodes, errors) if sound else None
        nodes = np.union1d(nodes, (nodes[rough] + nodes[rough + 1]) // 2)


def curve(
    draws: JointDraws,
    argument: Array,
    given: Array,
    answer: Callable[[JointDraws, Array, Array], Array],
    cost: int = 0,
) -> Answer:
    """As `pointwise`, for an answer that depends on the ``given`` values of x by their levels."""
    exact = pointwise(draws, argument, given, answer, cost)
    if given.size < _LEAST_POINTS or draws.size * given.size < _LEAST_ELEMENTS:
        return exact
    if draws.size < 4 * _PILOTS or not (np.isfinite(argument) & np.isfinite(given)).all():
        return exact
    # Values that the reference does not tell apart have the same answer in every draw.
    levels = np.mean(draws.x.reference.spans(given.ravel()), axis=0)
    keys, first, which = np.unique(
        np.column_stack([argument.ravel(), levels]), return_index=True, return_inverse=True, axis=0
    )
    changes = np.flatnonzero(np.diff(keys[:, 0]))
    if len(keys) < 2 or 8 * len(changes) > given.size:
        return exact

    def at(part: JointDraws, chosen: Array) -> Array:
        return pointwise(
            part, argument.ravel()[chosen], given.ravel()[chosen], answer, cost
        ).values()

    places = special.logit(np.clip(keys[:, 1], 1e-300, 1 - 2.0**-53))
    pilots = at(draws.pilots(2 * _PILOTS), first)
    # Far out, a few draws of a margin end while the rest go on, which the pilots would miss.
    outer = np.flatnonzero((np.abs(keys[:, 1] - 0.5) > 0.5 - _OUTER) & (draws.x.size > 1))
    fixed = np.concatenate([changes, changes + 1, outer])
    plan = np.isfinite(pilots).all() and _chosen(pilots, places, fixed)
    if not plan or not np.isfinite(values := at(draws, first[plan[0]])).all():
        return exact
    line = _Interpolation(*(field[which.ravel()] for field in _Interpolation.of(plan[0], places)))

    def interpolated() -> Iterator[Array]:
        for part in blocks(draws.size, 16 * given.size):
            yield line(values[part]).reshape(-1, *given.shape)

    def columns(part: slice) -> Array:
        before, share = line.before[part], line.share[part, None]
        return (by_node[before] + share * (by_node[before + 1] - by_node[before])).T

    by_node, error = values.T.copy(), plan[1][which].reshape(given.shape) / 2
    return Answer(interpolated, given.shape, error, columns=columns)

"""Margins as linear constraints on a flat table, and raking to them."""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np

from .._core import table as kernels
from .._types import Array

#: A raked table meets every total to this relative error.
EXACT = 1e-11


def summed(tables: Array, axes: Sequence[int], variables: int) -> Array:
    """The margin on ``axes``, in their order, of tables that fill the last ``variables`` axes."""
    lead = tables.ndim - variables
    kept = tables.sum(axis=tuple(lead + i for i in range(variables) if i not in axes))
    return kept.transpose(*range(lead), *(lead + np.argsort(np.argsort(axes))))


def placed(values: Array, axes: Sequence[int], variables: int) -> Array:
    """Values whose last axes are these of a table, in a shape that broadcasts against it."""
    lead = values.ndim - len(axes)
    sizes = dict(zip(axes, values.shape[lead:], strict=True))
    order = sorted(range(lead, values.ndim), key=lambda i: axes[i - lead])
    shape = *values.shape[:lead], *(sizes.get(i, 1) for i in range(variables))
    return values.transpose(*range(lead), *order).reshape(shape)


class Constraints:
    """Totals that a flat table must meet, as shares, numbered one margin after another.

    ``groups[margin, cell]`` is the number of the total that the cell adds to.
    """

    def __init__(self, groups: Array, targets: Array) -> None:
        self.groups, self.targets = np.ascontiguousarray(groups, np.uint32), targets
        self.kernel = kernels.Margins(self.groups)

    @classmethod
    def of(cls, shape: Sequence[int], margins: Sequence[tuple[Sequence[int], Array]]) -> Self:
        """From the axes and the shares of each margin. With none, the table sums to 1."""
        groups, start, margins = [], 0, margins or [((), np.ones(()))]
        for axes, shares in margins:
            numbers = start + np.arange(shares.size).reshape(shares.shape)
            groups.append(np.broadcast_to(placed(numbers, axes, len(shape)), shape).ravel())
            start += shares.size
        return cls(np.array(groups), np.concatenate([shares.ravel() for _, shares in margins]))

    def __reduce__(self) -> tuple[type, tuple[Array, Array]]:
        return type(self), (self.groups, self.targets)

    def sums(self, tables: Array) -> Array:
        """The totals of each table on the last axis."""
        flat = np.ascontiguousarray(tables, float).reshape(-1, self.groups.shape[1])
        return self.kernel.sums(flat).reshape(*tables.shape[:-1], len(self.targets))

    def spread(self, effects: Array) -> Array:
        """For each cell, the sum of the effects of its totals."""
        first, *others = self.groups
        return sum((effects[..., groups] for groups in others), effects[..., first])

    def meets(self, tables: Array, targets: Array | None = None, tolerance: float = EXACT) -> bool:
        """Rake C-ordered tables in place, and say whether all of them meet the targets."""
        targets = self.targets if targets is None else targets
        flat = tables.reshape(-1, self.groups.shape[1])
        if targets.ndim == 1:
            return self.kernel.rake(flat, targets, tolerance)
        return all(map(self.kernel.rake, flat[:, None], targets, [tolerance] * len(flat)))

    def rake(self, tables: Array, targets: Array | None = None, tolerance: float = EXACT) -> None:
        """Rake C-ordered tables in place."""
        if not self.meets(tables, targets, tolerance):
            raise ValueError(
                "a table could not be raked to the margins; merge the rarest categories"
            )

    def raked(self, tables: Array, targets: Array | None = None, tolerance: float = EXACT) -> Array:
        """Copies of the tables, raked to the targets."""
        raked = np.array(tables, float, order="C")
        self.rake(raked, targets, tolerance)
        return raked

    def residuals(self, weights: Array, scores: Array) -> Array:
        """``scores`` less the multiple of ``weights``, additive in the margins, with its totals."""
        residuals = np.array(scores, float, order="C")
        self.kernel.project(weights, residuals.reshape(-1, math.prod(weights.shape)), 1e-8)
        return residuals

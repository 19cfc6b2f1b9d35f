"""Where the Brownian paths are read, so that the likelihood is that of continuous time."""

import math
from typing import NamedTuple

import numpy as np

from ..._types import Array
from ...draws.intervals import Intervals, Observations
from ...draws.low_rank import distinct

MAX_CELLS = 2**16 - 1

#: A span that is seen c times is read at about so many times √c nodes.
_NODES_IN_SPAN = 2


class Blocks(NamedTuple):
    """The runs of cells on which one path is constant.

    Attributes
    ----------
    cuts
        The first cell of each block, and then the number of cells.
    nodes
        The time at which the path is read in each.
    """

    cuts: Array
    nodes: Array

    @classmethod
    def between(cls, cuts: Array, points: Array | None = None) -> "Blocks":
        """Nodes lie midway between the ends of a block, or of the sorted cells ``points`` in it."""
        first, after = cuts[:-1].copy(), cuts[1:].copy()
        if points is not None:
            starts = np.searchsorted(points, cuts)
            held = np.diff(starts) > 0
            first[held], after[held] = points[starts[:-1][held]], points[starts[1:][held] - 1] + 1
        return cls(cuts.astype(np.uint16), (first**2 + after**2) / (2.0 * cuts[-1] ** 2))


class Resolution(NamedTuple):
    """The blocks of two paths, or of one that gives both g and h; and whether to sample signs."""

    paths: list[Blocks]
    signs: bool = False

    @property
    def cells(self) -> int:
        return int(self.paths[0].cuts[-1])

    @property
    def nodes(self) -> int:
        """The most in one path."""
        return max(len(path.nodes) for path in self.paths)

    def work(self, data: Observations) -> int:
        """The cost of one sweep, in units of about 30 nanoseconds."""
        nodes, rows = sum(len(path.nodes) for path in self.paths), len(data.u.low)
        if self.signs:
            return nodes // 2 + rows // (10 if data.u.points and data.v.points else 1)
        return 3 * nodes + rows * (2 if len(self.paths) == 2 else 12)


def least_cells(data: Observations) -> int:
    """Enough for a gradual change of φ(W), which the data place to within 1/√n."""
    return max(512, int(4 * math.sqrt(data.total)))


def narrow(data: Observations) -> bool:
    """Whether nearly all the spans are so short that they hold few other observations."""
    wide = [data.weights @ (data.total * (high - low) > 50) for low, high in (data.u, data.v)]
    return bool(max(wide) <= data.total / 10)


def adapted(spans: Intervals, weights: Array, coarsest: int, cells: int, share: float) -> Blocks:
    """Blocks for a path whose φ jumps, so that any two observations may see different values.

    Each point gets a node of its own, and each span several. ``share`` thins both.
    No block is wider than a cell of a grid with ``coarsest`` cells.
    """
    exact = spans.low == spans.high
    points = np.sort(np.maximum(np.ceil(np.sqrt(spans.low[exact]) * cells).astype(int) - 1, 0))
    parted = np.diff(np.floor(share * np.arange(len(points)))) > 0
    between = (points[:-1] + points[1:] + 1)[parted] // 2
    kinds = len(distinct(spans.take(~exact))[0].low)
    even = max(share * _NODES_IN_SPAN * math.sqrt(kinds * weights[~exact].sum()), 1.0)
    # Each gap between those cuts is split evenly on the scale that counts the blocks wanted.
    roots = np.arange(cells + 1) / cells
    wanted = np.cumsum(np.maximum(2 * even * roots, coarsest)) / cells
    ends = np.unique(np.concatenate([[0], between, [cells]]))
    parts = np.append(0, np.cumsum(np.ceil(np.diff(wanted[ends]) - 1e-9)))
    levels = np.interp(np.arange(parts[-1] + 1), parts, wanted[ends])
    cuts = np.rint(np.interp(levels, wanted, np.arange(cells + 1))).astype(int)
    return Blocks.between(np.unique(cuts), points)

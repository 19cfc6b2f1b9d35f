"""The Pólya tree: a random margin that has a density."""

from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from .._core import margins as kernels
from .._types import Array
from ..data.numbers import integer, positive, seeds
from ..draws.binned import Reweighted
from ..draws.copula import rows_of
from ..draws.intervals import Intervals
from ..draws.margin import Margin, MarginDraws
from ..immutable import Immutable
from ..warnings import ModelWarning, warn
from .bridge import descend, with_ends
from .cells import RECORDED, Cells, Scale, cubic_scale
from .known import as_margin
from .random import CentredMargin


def _node_sums(leaves: Array) -> Array:
    """Sums over every node, with the root at 1 and the children of i at 2i and 2i + 1."""
    levels = [leaves]
    while len(levels[-1]) > 1:
        levels.append(levels[-1].reshape(-1, 2).sum(axis=1))
    return np.concatenate([[0.0], *levels[::-1]])


class Tree(Immutable):
    """The leaves of a Pólya tree, and the Beta shape of every node given some values."""

    def __init__(self, base: Margin, concentration: float, depth: int, values: Array) -> None:
        self.base, self.concentration, self.leaves = base, concentration, 2**depth
        #: The base's cdf at the ends of the leaves. An atom is never cut, so some are empty.
        self.edges = np.arange(self.leaves + 1) / self.leaves
        if not base.spans(np.zeros(1)).points:
            self.edges[1:-1] = np.maximum.accumulate(base.cdf(base.ppf(self.edges[1:-1])))
        self.counts = _node_sums(np.bincount(self.leaf(base.cdf(values)), minlength=self.leaves))
        masses, nodes = _node_sums(np.diff(self.edges)), np.arange(2 * self.leaves)
        parents = masses[nodes // 2]
        shares = np.divide(masses, parents, out=np.zeros_like(masses), where=parents > 0)
        level = np.frexp(nodes)[1] - 1.0
        self.shapes = 2 * concentration * level**2 * shares + self.counts

    def leaf(self, levels: Array) -> Array:
        """The leaf that holds each level of the base; never an empty one."""
        return np.searchsorted(self.edges[1:-1], np.maximum(levels, np.finfo(float).tiny))

    def share(self, levels: Array, leaf: Array) -> Array:
        """How much of a leaf lies below each level."""
        low, high = self.edges[leaf], self.edges[leaf + 1]
        return np.clip((levels - low) / (high - low), 0, 1)

    def mean(self) -> Margin:
        masses = np.ones(1)
        while len(masses) < self.leaves:
            shapes = self.shapes[2 * len(masses) : 4 * len(masses)].reshape(-1, 2)
            totals = np.maximum(shapes.sum(axis=1, keepdims=True), np.finfo(float).tiny)
            masses = (masses[:, None] * (shapes / totals)).ravel()
        old, first = np.unique(self.edges, return_index=True)
        heights = np.append(0, np.cumsum(masses))[first]
        return Reweighted(self.base, old, heights / heights[-1]) if self.counts[1] else self.base


class TreeDraws(MarginDraws):
    """Each draw is a seed, and its cdf after ``knots`` leaves, which cut the tree into nodes."""

    def __init__(
        self, tree: Tree, seed: Array, knots: Any = (), levels: Array | None = None
    ) -> None:
        self._tree, self._seeds, self._reference = tree, seed, tree.mean()
        self._knots = np.concatenate([[0], knots, [tree.leaves]]).astype(np.uint64)
        self._heights = with_ends(levels)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {
            "tree": self._tree,
            "seed": self._seeds,
            "knots": self._knots[1:-1],
            "levels": self._heights[:, 1:-1],
        }

    @property
    def size(self) -> int:
        return len(self._seeds)

    @property
    def footprint(self) -> int:
        return len(self._knots)

    @property
    def reference(self) -> Margin:
        return self._reference

    def take(self, index: slice | Array) -> Self:
        seed = np.ascontiguousarray(self._seeds[index])
        return self._with(_seeds=seed, _heights=rows_of(self._heights, index))

    def _ask(self, asked: Array, upper: bool | None = None) -> Array:
        kernel = partial(kernels.ask_polya_trees, self._tree.shapes, (self._knots, self._heights))
        return descend(kernel, self._seeds, asked, upper)

    def _ends(self, leaf: Array, upper: bool = False) -> list[Array]:
        """The cdf, or the survival function, at the two ends of each leaf."""
        keys = np.concatenate([leaf, leaf + 1], axis=-1).astype(np.uint64)
        return np.split(self._ask(keys, upper), 2, axis=-1)

    def _at(self, levels: Array) -> Array:
        leaf = self._tree.leaf(levels)
        low, high = self._ends(leaf)
        share = self._tree.share(levels, leaf)
        return np.where(share < 1, np.minimum(low + share * (high - low), high), high)

    def cdf(self, t: Array) -> Array:
        return self._at(self._tree.base.cdf(t))

    def sf(self, t: Array) -> Array:
        tree = self._tree
        leaf = tree.leaf(tree.base.cdf(t))
        (most, least), low, high = self._ends(leaf, True), tree.edges[leaf], tree.edges[leaf + 1]
        return least + np.clip((tree.base.sf(t) - (1 - high)) / (high - low), 0, 1) * (most - least)

    def spans(self, t: Array) -> Intervals:
        spans = self._tree.base.spans(t)
        return (
            Intervals.at(self._at(spans.high)) if spans.points else Intervals(*map(self._at, spans))
        )

    def log_density(self, t: Array) -> Array:
        tree = self._tree
        leaf = tree.leaf(tree.base.cdf(t))
        (low, high), (most, least) = self._ends(leaf), self._ends(leaf, True)
        mass = np.where(low < 0.5, high - low, most - least)
        with np.errstate(divide="ignore"):
            return np.log(mass / np.diff(tree.edges)[leaf]) + tree.base.log_density(t)

    def ppf(self, q: Array) -> Array:
        leaf = self._ask(np.maximum(q, np.finfo(float).tiny)).astype(np.intp)
        (low, high), edges = self._ends(leaf), self._tree.edges
        width = edges[leaf + 1] - edges[leaf]
        below = edges[leaf] + width * np.clip((q - low) / (high - low), 0, 1)
        above = 1 - edges[leaf + 1] + width * np.clip((high - q) / (high - low), 0, 1)
        return self._tree.base.quantile(below, above)


class TreeCells(Cells):
    """The leaves that hold data, and the largest nodes that hold none."""

    def __init__(self, tree: Tree) -> None:
        self._tree, nodes = tree, np.arange(1, tree.leaves)
        width = tree.leaves >> (np.frexp(nodes)[1] - 1)
        first = nodes * width - tree.leaves
        #: For each inner node: the leaves before its start, its middle and its end.
        self._keys = first[:, None] + width[:, None] * np.arange(3) // 2
        self._shapes = tree.shapes[2:].reshape(-1, 2)
        self._real = (self._shapes > 0).all(axis=1)
        split = self._real & (tree.counts[nodes] > 0)
        self._levels = np.union1d(tree.edges[self._keys[split, 1]], [0.0, 1.0])
        self.splits = self._boundaries(self._keys[split]).astype(np.uintp), self._shapes[split]
        self._passed = np.append(0, np.cumsum(tree.counts[tree.leaves :]))
        self.base = (tree.shapes[2:4].sum() - tree.counts[1]) * np.diff(self._levels)
        self.counts = np.diff(self._passed[np.searchsorted(tree.edges, self._levels)])

    def _boundaries(self, keys: Array) -> Array:
        return np.searchsorted(self._levels, self._tree.edges[keys])

    def _top(self, wanted: Array) -> Array:
        """The middle keys, in order, of the wanted nodes whose ancestors are all wanted too."""
        kept = np.append(True, wanted)
        for first in 2 ** np.arange(1, self._tree.leaves.bit_length() - 1):
            kept[first : 2 * first] &= np.repeat(kept[first // 2 : first], 2)
        return np.sort(self._keys[kept[1:], 1])

    def _extents(self, scale: Scale) -> Array:
        """The share of the values that each node holds, on a scale."""
        return np.diff(scale(self._passed[self._keys[:, ::2]] / self._passed[-1]))[:, 0]

    def _inner(self, keys: Array) -> Array:
        distinct = np.unique(self._boundaries(keys))
        return distinct[(distinct > 0) & (distinct < len(self.counts))]

    def place(self, values: Array) -> tuple[Array, Array, Array]:
        tree, spans = self._tree, self._tree.base.spans(values)
        leaf = tree.leaf(spans.high)
        return self._boundaries(leaf), tree.share(spans.low, leaf), tree.share(spans.high, leaf)

    def knots(self, blocks: int, scale: Scale = cubic_scale) -> Array:
        # A node with a tiny shape often has a mass that rounds to 0, which no move could change.
        sturdy = ~self._real | (self._shapes.min(axis=1) >= 0.25)
        several = self._tree.counts[1 : self._tree.leaves] > 1
        return self._inner(self._top(sturdy & several & (self._extents(scale) > 1.5 / blocks)))

    def recorded(self) -> Array:
        return self._inner(self._top(self._extents(cubic_scale) > 1.5 / RECORDED))

    def draws(
        self, boundaries: Array, levels: Array, concentration: Array, rng: np.random.Generator
    ) -> MarginDraws:
        held = self._tree.counts[1 : self._tree.leaves] > 0
        keys = self._top(
            held & (~self._real | np.isin(self._boundaries(self._keys[:, 1]), boundaries))
        )
        columns = np.searchsorted(np.append(0, boundaries), self._boundaries(keys))
        return TreeDraws(self._tree, seeds(rng, len(levels)), keys, with_ends(levels)[:, columns])


class PolyaTree(CentredMargin):
    """A random law with a density, made by halving the base's quantiles again and again.

    At level m each part gives a Beta(c m², c m²) share of its mass to its lower half. Within the
    last parts the law follows the base. See Lavine, "Some Aspects of Polya Tree Distributions
    for Statistical Modelling".

    Parameters
    ----------
    base
        The prior mean. If it has atoms, no cut divides one, and the Beta shapes keep their sum but
        follow the base's shares.
    concentration
        The factor c; a greater one keeps the law closer to the base.
    depth
        The number of levels, at most 20.

    Examples
    --------
    >>> from scipy import stats
    >>> posterior = PolyaTree(stats.norm()).update([-0.3, 0.4, 1.2, 2.0], rng=0)
    >>> print(posterior.cdf(0).mean().round(1))
    0.3
    """

    def __init__(self, base: Any, concentration: float = 1.0, *, depth: int = 16) -> None:
        self._base = as_margin(base, "base")
        self._concentration = positive(concentration, "concentration")
        self._depth = integer(depth, "depth", 1, 20)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"base": self._base, "concentration": self._concentration, "depth": self._depth}

    @cached_property
    def _tree(self) -> Tree:
        return Tree(self._base, self._concentration, self._depth, self._values)

    def _warn_of_fit(self, name: str) -> None:
        tree, values = self._tree, np.unique(self._values)
        crowded = np.bincount(tree.leaf(self._base.cdf(values)), minlength=1).max()
        if crowded >= max(10, len(values) * max(0.05, 8 / tree.leaves)):
            warn(
                f"{crowded:,} distinct values of {name} lie in one leaf of the tree, where the law "
                f"can only follow the base, {self._base!r}; choose a base that covers the data",
                ModelWarning,
            )

    def sample_batch(self, size: int, rng: np.random.Generator) -> MarginDraws:
        return TreeDraws(self._tree, seeds(rng, size))

    def cells(self) -> Cells:
        return TreeCells(self._tree)

    def _title(self) -> str:
        return f"PolyaTree({self._base!r}, {self._concentration:g}, depth={self._depth})"

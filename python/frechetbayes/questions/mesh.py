"""Adaptive cubature of a user's function over the two margins, on rectangles called leaves."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from .._types import Array
from ..draws.copula import CopulaDraws, blocks, spread
from ..draws.grid import WHOLE, GridDraws
from ..draws.intervals import Intervals
from ..draws.margin import Margin
from .axis import FIRST_EXTENT, LAST_EXTENT, STRIP, Axis, axis_of
from .coordinates import Ignored, Logistic

Function = Callable[[Array, Array], Array]

#: Refinement stops after adding this many leaves, which take 200 bytes each.
MAX_NEW_LEAVES = 1_500_000


class Gridded(NamedTuple):
    """Draws ready to integrate: copulas with the edges that leaves respect, and fixed margins.

    ``coordinates`` turn values of the two margins into the user's x and y, where those differ.
    ``source`` has the copulas that these stand for, if the margins are theirs. ``units`` are
    the masses in which each draw's errors are measured, where those differ between draws.
    """

    copulas: CopulaDraws
    x_edges: Array
    y_edges: Array
    x: Margin
    y: Margin
    coordinates: Callable[[Array, Array], tuple[Array, Array]] | None = None
    source: CopulaDraws | None = None
    units: Array | None = None

    def take(self, index: Array) -> "Gridded":
        """The draws at some positions."""
        units = None if self.units is None else self.units[index]
        return self._replace(copulas=self.copulas.take(index), units=units)

    def typical_density(self, u: Intervals, v: Intervals) -> Array:
        """The mean density of a few draws over flat rectangles, each in its own units."""
        pilots, u, v = self.take(spread(self.copulas.size, 32)), u.take(None), v.take(None)
        batch = pilots.copulas
        if pilots.units is None:
            density = (batch if batch.size == 1 else batch.mean()).density(u, v)[0]
        else:
            parts = blocks(batch.size, batch.footprint + u.low.size)
            density = (
                sum(1 / pilots.units[p] @ batch.take(p).density(u, v) for p in parts) / batch.size
            )
        # The other draws may have mass where these have none.
        return np.where(density == 0, 1e-3, density) if batch.size < self.copulas.size else density

    def points(self, x: Array, y: Array) -> tuple[Array, Array]:
        return (x, y) if self.coordinates is None else self.coordinates(x, y)

    def composed(self, function: Function) -> Function:
        """A function of the user's x and y, as one of the two margins' values."""
        return lambda x, y: function(*self.points(x, y))

    def diagonal(self, direction: int, edges: Array, masses: Array) -> "Gridded":
        """The line V = U, or V = 1 - U for a direction of -1, with these masses between edges."""

        def coordinates(logit: Array, _: Array) -> tuple[Array, Array]:
            return self.x.at_logits(logit), self.y.at_logits(direction * logit)

        line = GridDraws(masses[None, :, None], edges, WHOLE)
        return Gridded(line, edges, WHOLE, Logistic(), Ignored(), coordinates)


class Leaves(NamedTuple):
    """Each leaf's two panels, the function at its 5 × 5 nodes, and its root leaf."""

    x: Array
    y: Array
    values: Array
    root: Array

    def take(self, index: slice | Array) -> "Leaves":
        return Leaves(*(field[index] for field in self))

    @staticmethod
    def joined(parts: list["Leaves"]) -> "Leaves":
        return Leaves(*map(np.concatenate, zip(*parts, strict=True)))


class Estimates(NamedTuple):
    """Each leaf's mean, and its error along x and y: in absolute value, and with its sign."""

    mean: Array
    x_error: Array
    y_error: Array
    signed_error: Array


class Mesh:
    """The product of two axes, with ``function`` evaluated on every root leaf.

    ``extent`` holds the logits to go out to: below and above for x, then for y.
    """

    def __init__(
        self, grid: Gridded, function: Function, extent: Array | None = None, fineness: int = 1
    ) -> None:
        self.grid, self.function = grid, grid.composed(function)
        self.extent = np.full((2, 2), FIRST_EXTENT) if extent is None else extent.copy()
        # The edges of many bins make short panels by themselves.
        binned = grid.source is None and grid.coordinates is None
        x, y = (fineness / (4 if binned and len(e) > 32 else 1) for e in grid[1:3])
        while True:
            # Unequal ratios keep the nodes off a diagonal boundary, where errors would add up.
            self.x = axis_of(grid.x, grid.x_edges, self.extent[0], x, 0.5)
            self.y = axis_of(grid.y, grid.y_edges, self.extent[1], y, 0.47)
            root = np.arange(self.x.roots * self.y.roots)
            self.roots = self._leaves(*np.divmod(root, self.y.roots), root)
            if not self._retreat():
                break
        #: The density of a typical draw on each root leaf, by which errors are weighed.
        self.density = grid.typical_density(
            self.x.intervals(self.roots.x), self.y.intervals(self.roots.y)
        )

    def _leaves(self, x: Array, y: Array, root: Array) -> Leaves:
        return Leaves(x, y, self.at_nodes(self.function, x, y), root)

    def at_nodes(self, function: Function, x: Array, y: Array) -> Array:
        """A function of the two margins' values, at the 5 × 5 nodes of each pair of panels."""
        values = np.empty((len(x), 5, 5))
        for part in blocks(len(x), 400):
            first = np.repeat(self.x.panels.nodes[x[part]], 5)
            second = np.tile(self.y.panels.nodes[y[part]], 5).ravel()
            values[part] = function(first, second).reshape(-1, 5, 5)
        return values

    def means(self, function: Function, x: Array, y: Array) -> Array:
        """The mean of such a function over each pair of panels."""
        weights = self.x.panels.weights[x], self.y.panels.weights[y]
        return np.vecdot(
            np.einsum("nij,nj->ni", self.at_nodes(function, x, y), weights[1]), weights[0]
        )

    def _retreat(self) -> bool:
        """Shorten a tail in which the function overflows, to be extrapolated; say if one was."""
        if (finite := np.isfinite(self.roots.values)).all():
            return False
        bad = np.flatnonzero(~finite.all(axis=(1, 2)))
        depths = np.stack(
            [_depths(self.x)[:, self.roots.x[bad]], _depths(self.y)[:, self.roots.y[bad]]]
        )
        deepest = depths.max(axis=(0, 1))
        if deepest.min() > (3 if np.isinf(self.roots.values[bad]).any() else 0):
            first = deepest.argmin()
            axis, side = np.unravel_index(depths[..., first].argmax(), (2, 2))
            ends = (self.x, self.y)[axis].panels
            panel = (self.roots.x, self.roots.y)[axis][bad[first]]
            self.extent[axis, side] = min(abs(ends.start[panel]), abs(ends.stop[panel]))
            return True
        # An infinite value nearer in decides the answer; a NaN there is the function's fault.
        values = self.roots.values[bad]
        values[np.isnan(values) & (deepest > 0)[:, None, None]] = 0.0
        self.roots.values[bad] = values
        self._refuse_nan(self.roots.take(bad))
        return False

    def far_roots(self) -> Array:
        """Whether each root leaf lies in a strip of a far tail."""
        x, y = (_depths(axis).max(axis=0) > 0 for axis in (self.x, self.y))
        return x[self.roots.x] | y[self.roots.y]

    def _refuse_nan(self, leaves: Leaves) -> None:
        if np.isnan(leaves.values).any():
            leaf, i, j = np.argwhere(np.isnan(leaves.values))[0]
            x, y = self.x.panels.nodes[leaves.x[leaf], i], self.y.panels.nodes[leaves.y[leaf], j]
            raise self.undefined_at(x, y)

    def undefined_at(self, x: float, y: float) -> ValueError:
        (x,), (y,) = self.grid.points(np.array([x]), np.array([y]))
        return ValueError(f"f is NaN at x = {x:g}, y = {y:g}, where the margins have mass")

    def mass(self, leaves: Leaves) -> Array:
        """The mass of each leaf under independence."""
        return self.x.panels.mass[leaves.x] * self.y.panels.mass[leaves.y]

    def probability(self, leaves: Leaves) -> Array:
        """The mass of each leaf under a typical draw."""
        return self.mass(leaves) * self.density[leaves.root]

    def node_weights(self, leaves: Leaves) -> Array:
        """Each node's share of its leaf."""
        return self.x.panels.weights[leaves.x, :, None] * self.y.panels.weights[leaves.y, None, :]

    def estimates(self, leaves: Leaves) -> Estimates:
        x, y, values = self.x.panels, self.y.panels, leaves.values
        x_weights, y_weights = x.weights[leaves.x], y.weights[leaves.y]
        x_errors, y_errors = x.errors[leaves.x], y.errors[leaves.y]
        along_x = np.einsum("ni,nij->nj", x_errors, values) * y_weights
        along_y = np.einsum("nij,nj->ni", values, y_errors) * x_weights
        ones = np.ones(5)
        return Estimates(
            (np.einsum("nij,nj->ni", values, y_weights) * x_weights) @ ones,
            np.maximum(np.abs(along_x) @ ones, _steps(values[:, :, 2], x_errors)),
            np.maximum(np.abs(along_y) @ ones, _steps(values[:, 2], y_errors)),
            (along_x + along_y) @ ones,
        )

    def error(self, leaves: Leaves) -> float:
        """The error of the integral over these leaves, under a typical draw."""
        return total_error(leaves, self.estimates(leaves), self.probability(leaves))[0]

    def divisible(self, leaves: Leaves) -> tuple[Array, Array]:
        """Whether each leaf can be split along x, and along y."""
        return self.x.divisible(leaves.x), self.y.divisible(leaves.y)

    def halves(self, leaves: Leaves, along_x: Array) -> Leaves:
        """The leaves, each split along x where ``along_x`` and along y elsewhere."""
        x, y = leaves.x.copy(), leaves.y.copy()
        x[along_x], y[~along_x] = self.x.split(x[along_x]), self.y.split(y[~along_x])
        halves = self._leaves(
            np.concatenate([x, x + along_x]),
            np.concatenate([y, y + ~along_x]),
            np.tile(leaves.root, 2),
        )
        self._refuse_nan(halves)
        return halves

    def further(self, sides: Array) -> Array | None:
        """The extent doubled on those of the 2 × 2 ``sides`` that can go further; else None."""
        reached = np.array(
            [[-a.panels.start[0], a.panels.stop[a.roots - 1]] for a in (self.x, self.y)]
        )
        open_ = np.array([self.x.strips, self.y.strips]) > 0
        grow = sides & open_ & (reached > self.extent - STRIP) & (self.extent < LAST_EXTENT)
        grow &= np.isin(self.extent, FIRST_EXTENT * 2.0 ** np.arange(5))
        doubled = np.where(grow, np.minimum(2 * self.extent, LAST_EXTENT), self.extent)
        return doubled if grow.any() else None


def _steps(line: Array, errors: Array) -> Array:
    """A floor on the error along a line with flat parts, whose steps two rules may treat alike."""
    rises = np.abs(np.diff(np.ascontiguousarray(line.T), axis=0))
    return 0.08 * rises.max(axis=0) * ((rises.min(axis=0) == 0) & (errors[:, 1] != 0))


def _depths(axis: Axis) -> Array:
    """How many strips out each root lies, in the lower and in the upper tail; 0 if in neither."""
    position = np.arange(axis.roots)
    lower, upper = axis.strips
    return np.maximum([lower - position, position + 1 - (axis.roots - upper)], 0)


def total_error(
    leaves: Leaves, estimates: Estimates, probability: Array
) -> tuple[float, Array, Array]:
    """The error of the sum over leaves, and how much a split along x or y would help each.

    Errors of leaves that share a panel add up, as along a jump parallel to an axis. Between
    panels they are independent, but for a common sign, as under a curved function.
    """
    signed = abs(float(probability @ estimates.signed_error))
    errors = probability * estimates.x_error, probability * estimates.y_error
    scale = max(float(errors[0].sum() + errors[1].sum()), np.finfo(float).tiny)
    squares, gains = 0.0, []
    for panels, error in zip((leaves.x, leaves.y), errors, strict=True):
        groups = np.bincount(panels, error / scale)
        squares += float(groups @ groups)
        gains.append(error / scale * (4 * groups[panels] + (signed / scale) ** 2))
    return signed + 2 * scale * np.sqrt(squares), gains[0], gains[1]


def worst(mesh: Mesh, leaves: Leaves, x_gain: Array, y_gain: Array) -> tuple[Array, Array]:
    """The leaves that hold most of the gain from splitting, and whether to split each along x."""
    x_gain, y_gain = np.where(mesh.divisible(leaves), [x_gain, y_gain], 0.0)
    gain = np.maximum(x_gain, y_gain)
    if not gain.any():
        return np.zeros(len(gain), bool), np.zeros(0, bool)
    ordered = np.sort(gain)
    cut = ordered[np.searchsorted(np.cumsum(ordered), 0.03 * ordered.sum())]
    chosen = gain >= cut
    return chosen, (x_gain >= y_gain)[chosen]

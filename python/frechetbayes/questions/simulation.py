"""Random points that check an adaptive rule, and that replace it where it has missed something.

An adaptive rule refines only where its nodes show variation, so it is blind to what lies wholly
between them: a few values of a register, or a thin band. Independent points reveal that. The root
leaves then serve as the strata of a randomly shifted lattice rule, which is unbiased for any
function, and is the exact sum in a stratum that has as many points as pairs of atoms.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from .._types import Array
from .axis import Axis, PointTable
from .mesh import Leaves, Mesh

_CHECK_POINTS = 2**16
_MAX_CHECK_POINTS = 2**21
_PILOT_POINTS = 2**21

#: The most points in each of two replicates.
_MAX_POINTS = 2**24

_BLOCK = 2**14


class Ranges(NamedTuple):
    """Each leaf's two panels and root leaf, and the least and greatest value at its nodes."""

    x: Array
    y: Array
    root: Array
    low: Array
    high: Array

    @classmethod
    def of(cls, leaves: Leaves) -> "Ranges":
        flat = np.ascontiguousarray(leaves.values.reshape(-1, 25).T)
        return cls(leaves.x, leaves.y, leaves.root, flat.min(axis=0), flat.max(axis=0))


class Check(NamedTuple):
    """Random points: the leaf of each, the function there, and the probability that it stands for.

    ``excess`` is how far the value lies beyond anything that the leaf's nodes would suggest.
    """

    leaf: Array
    values: Array
    weights: Array
    excess: Array


def _attention(axis: Axis, table: PointTable) -> Array:
    """Each panel's share of the points, were they spread evenly over atoms or over root panels."""
    return table.length / table.length[: axis.roots].sum()


def _design(mesh: Mesh, tables: list[PointTable], leaves: Leaves | Ranges) -> Array:
    """The share of the points for each leaf: mostly its probability, but some for every tail."""
    x, y = (
        (axis.panels.mass + _attention(axis, table))[panels] / 2
        for axis, table, panels in zip((mesh.x, mesh.y), tables, leaves[:2], strict=True)
    )
    return (
        mesh.x.panels.mass[leaves.x] * mesh.y.panels.mass[leaves.y] * mesh.density[leaves.root]
        + x * y
    ) / 2


def check(mesh: Mesh, leaves: Ranges) -> Check:
    """Evaluate the function at points that are independent of the nodes."""
    axes, rng = (mesh.x, mesh.y), np.random.default_rng(0)
    tables = [axis.table(8) for axis in axes]
    atoms = max(len(table.values) * (table.slopes is None) for table in tables)
    count = int(np.clip(16 * atoms, _CHECK_POINTS, _MAX_CHECK_POINTS))
    design = _design(mesh, tables, leaves)
    sums = np.cumsum(design)
    leaf = np.searchsorted(sums[:-1], (np.arange(count) + rng.random(count)) * sums[-1] / count)
    weights = mesh.density[leaves.root[leaf]] * sums[-1] / (count * design[leaf])
    coordinates = []
    for axis, table, panels in zip(axes, tables, (leaves.x[leaf], leaves.y[leaf]), strict=True):
        points, mass = table.at(table.first[panels] + rng.random(count) * table.length[panels])
        nodes = axis.panels.nodes
        coordinates.append(np.clip(points, nodes[:, 0][panels], nodes[:, -1][panels]))
        weights *= mass * table.length[panels]
    values = mesh.function(*coordinates)
    low, high = leaves.low[leaf], leaves.high[leaf]
    with np.errstate(invalid="ignore", over="ignore"):
        slack = (high - low) / 2 + 1e-9 * np.abs(values)
        excess = np.maximum(np.maximum(values - high, low - values) - slack, 0.0)
    usable = np.isfinite(excess)
    return Check(leaf[usable], values[usable], weights[usable], excess[usable])


class Lattice:
    """Randomly shifted rank-1 lattices on the root leaves of a mesh."""

    def __init__(self, mesh: Mesh) -> None:
        self._mesh, self._rng = mesh, np.random.default_rng(1)
        self._tables = [axis.table(128) for axis in (mesh.x, mesh.y)]
        self._panels = mesh.roots.x, mesh.roots.y
        #: The number of atoms along each side of each root leaf; 0 for a continuous side.
        self._atoms = [
            (table.length[panels] * (table.slopes is None)).astype(np.int64)
            for table, panels in zip(self._tables, self._panels, strict=True)
        ]
        self.pairs = self._atoms[0] * self._atoms[1]

    def counts(self, importance: Array, total: int) -> Array:
        """About ``total`` points, in whole passes over the atoms and never more than all pairs."""
        limit = np.where(self.pairs > 0, self.pairs, np.inf)
        wanted, full = np.zeros(len(limit)), np.zeros(len(limit), bool)
        for _ in range(4):
            rest = max(float(importance[~full].sum()), np.finfo(float).tiny)
            left = max(total - limit[full].sum(), total / 8)
            wanted[~full] = importance[~full] / rest * left
            full = 2 * wanted >= limit
        atoms = np.maximum(np.maximum(*self._atoms), 1)
        wanted = np.where(4 * wanted >= atoms, np.ceil(wanted / atoms) * atoms, np.ceil(wanted))
        return np.where(full, limit, np.minimum(np.maximum(wanted, 4), limit)).astype(np.int64)

    def pilot_counts(self) -> Array:
        return self.counts(_design(self._mesh, self._tables, self._mesh.roots), _PILOT_POINTS)

    def importance(self, sds: Array) -> Array:
        """Neyman's allocation. A feature may reach into a leaf where no point has met it, so each
        leaf is taken to vary as much as its neighbours do."""
        from scipy.ndimage import maximum_filter

        mesh = self._mesh
        sds = maximum_filter(sds.reshape(mesh.x.roots, -1), 3).ravel()
        importance = (mesh.probability(mesh.roots) * sds) ** 0.8
        design = _design(mesh, self._tables, mesh.roots)
        return importance + 0.05 * (importance.sum() or 1.0) * design

    def points(self, counts: Array) -> Iterator[tuple[Array, Array, Array, Array]]:
        """Blocks of points: root leaves, their numbers of points, and the values and weights."""
        sizes = np.maximum(counts, 1)
        # A generator near n over the golden ratio spreads the points evenly in both directions.
        stride = np.rint(0.6180339887 * sizes).astype(np.int64)
        while (shared := np.gcd(stride, sizes) > 1).any():
            stride += shared
        stride = np.where(counts == self.pairs, self._atoms[0], stride)
        x_shift, y_shift = self._rng.random((2, len(counts))) * (1 - 1e-6) + 5e-7
        y_shift = (self._rng.integers(sizes) + y_shift) / sizes
        (across, along), (x_panel, y_panel), ends = self._tables, self._panels, np.cumsum(counts)
        starts, step = ends - counts, across.length[x_panel] / sizes
        x_first = across.first[x_panel] + x_shift * step
        y_first, y_length = along.first[y_panel], along.length[y_panel]
        fields = starts * 1.0, x_first, step, y_shift, stride / sizes, y_first, y_length
        for start in range(0, int(ends[-1]), _BLOCK):
            stop = min(start + _BLOCK, int(ends[-1]))
            met = np.arange(*np.searchsorted(ends, [start, stop - 1], "right") + np.arange(2))
            runs = np.minimum(ends[met], stop) - np.maximum(starts[met], start)
            met, runs = met[runs > 0], runs[runs > 0]
            first, x_from, x_step, y_from, turn, y_first, y_length = (
                f[met].repeat(runs) for f in fields
            )
            k = np.arange(start, stop, dtype=float) - first
            turned = k * turn + y_from
            x, x_mass = across.at(x_from + k * x_step)
            y, y_mass = along.at(y_first + (turned - np.floor(turned)) * y_length)
            values = self._mesh.function(x, y)
            if (missing := np.isnan(values)).any():
                raise self._mesh.undefined_at(x[missing][0], y[missing][0])
            yield met, runs, values, np.maximum(x_mass * y_mass, 1e-300)

    def moments(self, counts: Array) -> tuple[Array, Array]:
        """The function's mean and sd in each root leaf; 0 where it has no points."""
        sums = np.zeros((3, len(counts)))
        with np.errstate(invalid="ignore", over="ignore"):
            for roots, runs, values, weights in self.points(counts):
                firsts = np.cumsum(runs) - runs
                terms = weights, (weighted := weights * values), weighted * values
                sums[:, roots] += [np.add.reduceat(term, firsts) for term in terms]
            mean, square = sums[1:] / np.where(sums[0] > 0, sums[0], 1.0)
            variance = np.nan_to_num(square - mean**2, posinf=0.0)
        return mean, np.sqrt(np.maximum(variance, 0.0))


def simulated_means(mesh: Mesh, factor: Array, tolerance: float) -> tuple[Array, float, float]:
    """The mean in each root leaf; and the error and the mean absolute value of their sum.

    ``factor`` multiplies the probability of each root leaf.
    """
    lattice, weights = Lattice(mesh), mesh.probability(mesh.roots) * factor
    mean, sds = lattice.moments(lattice.pilot_counts())
    nodes = Ranges.of(mesh.roots)
    sds, error = np.maximum(sds, (nodes.high - nodes.low) / 5), 0.0
    total = _PILOT_POINTS // 2
    while sds.any() and np.isfinite(mean).all():
        counts = lattice.counts(lattice.importance(sds), total)
        exact = counts == lattice.pairs
        first, seen = lattice.moments(counts)
        second = np.where(exact, first, lattice.moments(np.where(exact, 0, counts))[0])
        mean, sds = (first + second) / 2, np.maximum(sds, seen)
        # Two standard errors of the mean of the two replicates.
        error = float(np.linalg.norm(weights * (first - second)))
        excess = error / (tolerance * (weights @ np.abs(mean)) or 1.0)
        if not excess > 1 or total == _MAX_POINTS:
            break
        # Along a jump, the error falls as the number of points to the power of 3/4.
        total = int(min(max(1.5 * excess ** (4 / 3), 3) * total, _MAX_POINTS))
    return mean, error, float(weights @ np.abs(np.nan_to_num(mean, posinf=0.0, neginf=0.0)))


class SimulatedMesh(Mesh):
    """A mesh whose leaves are groups of 25 lattice points, most of them where the function
    passes ``level``. They cannot be split."""

    def __init__(self, mesh: Mesh, level: float | None) -> None:
        self.grid, self.function, self.x, self.y = mesh.grid, mesh.function, mesh.x, mesh.y
        lattice = Lattice(mesh)
        counts = lattice.pilot_counts()
        if level is not None:
            above = np.zeros(len(counts))
            for roots, runs, values, _ in lattice.points(counts):
                above[roots] += np.add.reduceat(1.0 * (values > level), np.cumsum(runs) - runs)
            sds = np.sqrt(above * (counts - above)) / counts
            counts = lattice.counts(lattice.importance(sds), 2 * _PILOT_POINTS)
        *_, values, weights = map(np.concatenate, zip(*lattice.points(counts), strict=True))
        weights /= np.add.reduceat(weights, np.cumsum(counts) - counts).repeat(counts)
        groups = -(-counts // 25)
        owner = np.repeat(np.arange(len(counts)), groups)
        # The last group of a root leaf is filled up with its last point, at no weight.
        rank = (
            np.arange(25 * len(owner)).reshape(-1, 25)
            - 25 * (np.cumsum(groups) - groups)[owner, None]
        )
        point = (np.cumsum(counts) - counts)[owner, None] + np.minimum(
            rank, counts[owner, None] - 1
        )
        shares = weights[point] * (rank < counts[owner, None])
        self._masses = mesh.mass(mesh.roots)[owner] * shares.sum(axis=1)
        self._shares = (shares / shares.sum(axis=1, keepdims=True)).reshape(-1, 5, 5)
        self._random = (counts != lattice.pairs)[owner]
        self.density = mesh.density[owner]
        panels = mesh.roots.x[owner], mesh.roots.y[owner]
        self.roots = Leaves(*panels, values[point].reshape(-1, 5, 5), np.arange(len(owner)))

    def mass(self, leaves: Leaves) -> Array:
        return self._masses[leaves.root]

    def node_weights(self, leaves: Leaves) -> Array:
        return self._shares[leaves.root]

    def error(self, leaves: Leaves) -> float:
        shares = self.node_weights(leaves)
        deviations = leaves.values - (shares * leaves.values).sum(axis=(1, 2), keepdims=True)
        variances = ((shares * deviations) ** 2).sum(axis=(1, 2)) * self._random[leaves.root]
        return float(np.sqrt(self.probability(leaves) ** 2 @ variances))

    def divisible(self, leaves: Leaves) -> tuple[Array, Array]:
        never = np.zeros(len(leaves.x), bool)
        return never, never

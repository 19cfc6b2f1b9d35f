"""The expectation of a function under gridded draws, with its tails and its error."""

from functools import reduce
from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array

from .._types import Array
from ..draws.grid import WHOLE, GridDraws, holding
from ..draws.intervals import Intervals
from .axis import QuantileAxis
from .extrapolation import functionals, limit
from .mesh import MAX_NEW_LEAVES, Estimates, Function, Gridded, Leaves, Mesh, total_error, worst
from .resolution import LOOSE_TOLERANCE, Estimate
from .simulation import Ranges, check, simulated_means

_UNDEFINED = "the expectation is undefined: it diverges to both +inf and -inf"


class Terms(NamedTuple):
    """The arguments of `CopulaDraws.integrate`."""

    u: Intervals
    v: Intervals
    weights: csr_array

    def beside(self, other: "Terms") -> "Terms":
        """The outputs of both, for one pass over the draws."""
        weights = block_diag([self.weights, other.weights], "csr")
        return Terms(self.u.joined(other.u), self.v.joined(other.v), weights)


class Rule(NamedTuple):
    """A function's integral over each leaf under independence, which may be infinite.

    ``weights`` are the masses of the leaves, with those of the far tails that they stand for.
    """

    mesh: Mesh
    function: Function
    bounded: bool
    x: Array
    y: Array
    weights: Array
    integrals: Array
    error: float
    scale: float
    simulated: bool = False

    def of(self, function: Function) -> "Rule":
        """The same leaves for another function, which is 0 wherever this one is."""
        means = self.mesh.means(self.mesh.grid.composed(function), self.x, self.y)
        return self._replace(function=function, integrals=self.weights * means)

    def terms(self) -> Terms:
        """What gives each draw's `signed_parts`."""
        u, v = self.mesh.x.intervals(self.x), self.mesh.y.intervals(self.y)
        return Terms(u, v, csr_array(signed_parts(self.integrals)))


def _ends(table: Array) -> list[list[Array]]:
    """Views of a table of root leaves, each running inward from one of its four sides."""
    return [[table, table[::-1]], [table.T, table.T[::-1]]]


def _decay(mesh: Mesh, sizes: Array) -> tuple[Array, Array, Array]:
    """At each of the four sides: the last strip's part, and the last two ratios of such parts."""
    last, ratios = np.zeros((2, 2)), np.zeros((2, 2, 2))
    for a, views in enumerate(_ends(sizes.reshape(mesh.x.roots, -1))):
        for side, view in enumerate(views):
            axis = (mesh.x, mesh.y)[a]
            if isinstance(axis, QuantileAxis):
                inward = np.arange(3) if side == 0 else axis.roots - 1 - np.arange(3)
                widths = axis.panels.stop[inward] - axis.panels.start[inward]
                parts = view[:3].sum(axis=1)
                last[a, side], heights = parts[0], parts / widths
                # Each ratio is rescaled to a step as wide as the last panel.
                steps = 2 * widths[0] / (widths[:2] + widths[1:])
                ratios[:, a, side] = (heights[:2] / np.maximum(heights[1:], 1e-308)) ** steps
    return last, ratios[0], ratios[1]


def _survey(
    grid: Gridded, function: Function, tolerance: float, bounded: bool
) -> tuple[Mesh, Estimates, Array, float]:
    """A mesh that reaches as far into the tails as the function matters.

    Also returns the factor on each root leaf that stands for the tail beyond it, whose strips
    are taken to go on shrinking geometrically as under a power law, and the error of that.
    """
    mesh, fineness = Mesh(grid, function), 1
    while True:
        infinite = np.isinf(mesh.roots.values)
        signs = np.where(infinite, mesh.roots.values, 0.0).sum(axis=(1, 2)) if infinite.any() else 0
        mesh.roots.values[infinite] = 0.0
        estimates = mesh.estimates(mesh.roots)
        sizes = mesh.probability(mesh.roots) * np.abs(estimates.mean)
        last, ratio, before = _decay(mesh, sizes)
        matters = last > 0.01 * tolerance * sizes.sum() * np.clip(1 - ratio, 1e-6, 1)
        if not sizes.any() and fineness == 1 and not infinite.any():
            # Nothing was found: look once more, more closely and much further out.
            mesh, fineness = Mesh(grid, function, 8 * mesh.extent, 3), 3
        elif (extent := mesh.further(matters)) is not None and not infinite.any():
            mesh = Mesh(grid, function, extent, fineness)
        else:
            break
    factor, error = np.ones(len(sizes)), 0.0
    for a, views in enumerate(_ends(factor.reshape(mesh.x.roots, -1))):
        for side, view in enumerate(views):
            r, part = ratio[a, side], last[a, side]
            if r < 1 - 1e-4:
                view[0] /= 1 - r
                error += part * min(abs(r - before[a, side]) / (1 - r) ** 2, 1 / (1 - r))
            elif matters[a, side] and not bounded:
                view[0] = np.inf
            else:
                error += part
    if infinite.any():
        if np.isnan(signs).any():
            raise ValueError(_UNDEFINED)
        mesh.roots.values[signs != 0] = np.sign(signs)[signs != 0, None, None]
        factor[signs != 0], estimates = np.inf, mesh.estimates(mesh.roots)
    return mesh, estimates, factor, error


class _Refined(NamedTuple):
    """The final leaves of a mesh and their means; ``factor`` is as `_survey` gives it."""

    mesh: Mesh
    leaves: Ranges
    means: Array
    factor: Array
    error: float
    tail_error: float
    scale: float

    def rule(self, function: Function, bounded: bool, simulated: bool = False) -> Rule:
        mesh, used = self.mesh, self.means != 0
        x, y = self.leaves.x[used], self.leaves.y[used]
        factor = self.factor[self.leaves.root[used]]
        means, infinite = self.means[used], np.isinf(factor * self.means[used])
        # Far out a mass underflows to 0, which must not cancel an infinite mean.
        weights = np.where(infinite, np.inf, mesh.x.panels.mass[x] * mesh.y.panels.mass[y]) * factor
        totals = weights * means, self.error + self.tail_error, self.scale
        return Rule(mesh, function, bounded, x, y, weights, *totals, simulated)

    def has_missed(self, tolerance: float) -> bool:
        """Whether random points show something that the nodes do not."""
        leaf, values, weights, excess = check(self.mesh, self.leaves)
        if weights @ excess > tolerance * self.scale / 2:
            return True
        residuals = weights * (values - self.means[leaf]) / self.scale
        # The points are placed by interpolation, which is out by a small part of a leaf's range.
        ranges = weights @ (self.leaves.high - self.leaves.low)[leaf]
        margin = 5 * np.linalg.norm(residuals) + (2 * self.error + ranges / 50) / self.scale
        return bool(abs(residuals.sum()) > margin + max(tolerance, 1e-3))


def adapt(grid: Gridded, function: Function, tolerance: float) -> Rule:
    """The adaptive rule for a function that is known to hide nothing between its nodes."""
    return _refined(grid, function, tolerance, False).rule(function, False)


def verified_rule(
    grid: Gridded, function: Function, tolerance: float, bounded: bool = False
) -> Rule:
    """The adaptive rule if random points bear it out, and otherwise a rule of random points."""
    refined = _refined(grid, function, tolerance, bounded)
    mesh, factor = refined.mesh, refined.factor
    if not np.isfinite([factor.max(), refined.error]).all() or (mesh.x.listed and mesh.y.listed):
        return refined.rule(function, bounded)
    missed = refined.has_missed(tolerance) if refined.scale else True
    if not missed and refined.error <= max(tolerance, LOOSE_TOLERANCE) * refined.scale:
        return refined.rule(function, bounded)
    if not refined.scale:
        mesh = Mesh(grid, function)
        factor = np.ones(len(mesh.roots.x))
    means, error, scale = simulated_means(mesh, factor, tolerance)
    if not scale or (not missed and error > refined.error):
        return refined.rule(function, bounded)
    simulated = _Refined(
        mesh, Ranges.of(mesh.roots), means, factor, error, refined.tail_error, scale
    )
    return simulated.rule(function, bounded, simulated=True)


def _refined(grid: Gridded, function: Function, tolerance: float, bounded: bool) -> _Refined:
    """Split leaves until the error is within ``tolerance`` of the mean absolute value."""
    with np.errstate(over="ignore", invalid="ignore"):
        mesh, estimates, factor, tail_error = _survey(grid, function, tolerance, bounded)
    finite = np.where(np.isfinite(factor), factor, 0.0)
    if np.isinf(factor).any():
        # The far part of a divergent tail would swamp the rest, which some draws may need alone.
        finite *= ~mesh.far_roots()
    leaves, added = mesh.roots, 0
    finished: list[tuple[Array, ...]] = []
    finished_scale = finished_error = 0.0
    while True:
        probability = mesh.probability(leaves) * finite[leaves.root]
        scale = finished_scale + float(probability @ np.abs(estimates.mean))
        error, *gains = total_error(leaves, estimates, probability)
        error += finished_error
        chosen, along_x = worst(mesh, leaves, *gains)
        if error <= tolerance * scale or not chosen.any() or added > MAX_NEW_LEAVES:
            break
        halves = mesh.halves(leaves.take(chosen), along_x)
        if np.isinf(halves.values).any():
            error = np.inf
            break
        # Leaves far below their share of the tolerance are never looked at again.
        own = probability * (estimates.x_error + estimates.y_error)
        done = ~chosen & (own * len(own) <= 0.002 * tolerance * scale)
        finished.append((*Ranges.of(leaves.take(done)), estimates.mean[done]))
        finished_scale += float(probability[done] @ np.abs(estimates.mean[done]))
        finished_error += float(own[done].sum())
        kept = ~chosen & ~done
        leaves = Leaves.joined([leaves.take(kept), halves])
        pairs = zip(estimates, mesh.estimates(halves), strict=True)
        estimates = Estimates(*(np.concatenate([old[kept], new]) for old, new in pairs))
        added += len(halves.x)
    finished.append((*Ranges.of(leaves), estimates.mean))
    *ranges, means = map(np.concatenate, zip(*finished, strict=True))
    return _Refined(mesh, Ranges(*ranges), means, factor, error, tail_error, scale)


def signed_parts(integrals: Array) -> Array:
    """Finite columns: the finite integrals and, if any are not, flags on +inf and on -inf."""
    if np.isfinite(integrals).all():
        return integrals[:, None]
    finite = np.where(np.isfinite(integrals), integrals, 0.0)
    return np.stack([finite, integrals == np.inf, integrals == -np.inf], axis=-1)


def from_signed_parts(totals: Array) -> Array:
    """Sums of `signed_parts`, infinite where a flagged part had mass."""
    if totals.shape[-1] == 1:
        return totals[..., 0]
    rising, falling = totals[..., 1] > 0, totals[..., 2] > 0
    if (rising & falling).any():
        raise ValueError(_UNDEFINED)
    return np.select([rising, falling], [np.inf, -np.inf], totals[..., 0])


def _unit(grid: Gridded) -> float:
    """The mass in which the errors of one copula are measured."""
    return 1.0 if grid.units is None else float(grid.units[0])


def _over_cells(grid: Gridded, rule: Rule) -> tuple[Array, Array, Array, Array]:
    """One copula's cell masses and edges, and the `signed_parts` of the mean over each cell."""
    _, x_edges, y_edges = grid.copulas.resolved(0)
    u, v, weights = rule.terms()
    cell = holding(u, x_edges) * (len(y_edges) - 1) + holding(v, y_edges)
    areas = np.outer(np.diff(x_edges), np.diff(y_edges))
    sums = [np.bincount(cell, column, areas.size) for column in weights.toarray().T]
    parts = np.stack(sums, axis=-1).reshape(*areas.shape, -1) / areas[..., None]
    return grid.copulas.cells()[0], x_edges, y_edges, parts  # type: ignore[attr-defined]


def _extrapolated(grid: Gridded, rule: Rule, tolerance: float) -> Estimate:
    """The integral under one copula whose source is not resolved beyond the grid."""
    masses, x_edges, y_edges, parts = _over_cells(grid, rule)
    totals = [(table * masses).sum() for table in functionals(parts, x_edges, y_edges)]
    values, beyond, rising = limit(
        np.array(totals)[:, None], 0.01 * tolerance * rule.scale * _unit(grid)
    )
    if np.isnan(values).any():
        raise ValueError(_UNDEFINED)
    if rule.bounded:
        # The outer cells hold all that is unresolved.
        beyond = np.minimum(beyond, 2 * (x_edges[1] * (len(x_edges) > 2) + y_edges[1]))
    elif rising.any() and grid.coordinates is None:
        # The growth may stop beyond the grid, unless it goes on along a diagonal.
        for direction in (1, -1):
            line = adapt(grid.diagonal(direction, WHOLE, np.ones(1)), rule.function, 0.01)
            if (line.integrals == rising * np.inf).any():
                values, beyond = rising * np.inf, np.zeros(1)
    return Estimate(values, rule.error, rule.scale, rule.simulated, float(beyond[0] / _unit(grid)))


def _mass_on_jumps(grid: Gridded, rule: Rule) -> float:
    """A bound on the error from mass on a curve along which the function jumps.

    Elsewhere the function's oscillation over the nearby cells is proportional to their width.
    """
    from scipy.ndimage import maximum_filter, minimum_filter

    masses, _, _, parts = _over_cells(grid, rule)
    means, masses = parts[1:-1, 1:-1, 0], masses[1:-1, 1:-1]
    near, far = (
        float((masses * (maximum_filter(means, size) - minimum_filter(means, size))).sum())
        for size in (3, 9)
    )
    return near if near > 0.7 * far else 0.0


def evaluated(
    grid: Gridded, rules: list[Rule], tolerance: float, beside: Terms | None = None
) -> tuple[list[Estimate], Array]:
    """Each rule's integral under each draw, and the outputs of other terms from the same pass."""
    open_ended = grid.source is not None and grid.source.open_ended
    terms = [] if open_ended else [rule.terms() for rule in rules]
    outputs = np.cumsum([0] + [each.weights.shape[1] for each in terms])
    terms += [] if beside is None else [beside]
    totals = np.zeros((grid.copulas.size, sum(each.weights.shape[1] for each in terms)))
    if any(len(each.u.low) for each in terms):
        totals = grid.copulas.integrate(*reduce(Terms.beside, terms))
    if open_ended:
        return [_extrapolated(grid, rule, tolerance) for rule in rules], totals
    *parts, rest = np.hsplit(totals, outputs[1:])
    return [
        Estimate(from_signed_parts(part), rule.error, rule.scale, rule.simulated)
        for rule, part in zip(rules, parts, strict=True)
    ], rest


def integrate(
    grid: Gridded, function: Function, tolerance: float, bounded: bool = False
) -> Estimate:
    """E[function(X, Y)] under each draw."""
    singular, lines = grid.source is not None and grid.source.singular, []
    if grid.source is not None and singular:
        # A grid would spread the mass on a diagonal over cells, half of it to either side.
        edges = grid.copulas.resolved(0)[1]
        rest, cell = grid.copulas.cells()[0].copy(), np.arange(len(edges) - 1)  # type: ignore[attr-defined]
        for direction in (1, -1):
            masses = np.minimum(
                grid.source.diagonal_masses(edges, direction), rest[cell, cell[::direction]]
            )
            if masses.any():
                rest[cell, cell[::direction]] -= masses
                lines.append(grid.diagonal(direction, edges, masses)._replace(units=grid.units))
        grid = grid._replace(copulas=GridDraws(rest[None], edges, edges))
    rule = verified_rule(grid, function, tolerance, bounded)
    total = evaluated(grid, [rule], tolerance)[0][0]
    if singular:
        total = total._replace(beyond=total.beyond + _mass_on_jumps(grid, rule) / _unit(grid))
    for line in lines:
        part = integrate(line, function, tolerance, bounded)
        total = total._replace(
            values=total.values + part.values,
            error=total.error + part.error,
            scale=total.scale + part.scale,
        )
    return total

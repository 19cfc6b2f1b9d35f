"""The expectation of a function under gridded draws, with its tails and its error."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import block_diag, csr_array

from .._types import Array
from ..draws.intervals import Intervals
from .axis import QuantileAxis
from .mesh import MAX_NEW_LEAVES, Estimates, Function, Gridded, Leaves, Mesh, total_error, worst
from .resolution import Estimate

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
    """A function's integral over each leaf under independence, which may be infinite."""

    mesh: Mesh
    x: Array
    y: Array
    integrals: Array
    error: float
    scale: float

    def terms(self) -> Terms:
        """What gives each draw's `signed_parts`."""
        u, v = self.mesh.x.spans(self.x), self.mesh.y.spans(self.y)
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
        sizes = mesh.chance(mesh.roots) * np.abs(estimates.mean)
        last, ratio, before = _decay(mesh, sizes)
        matters = last > 0.01 * tolerance * sizes.sum() * np.clip(1 - ratio, 1e-6, 1)
        if not sizes.any() and fineness == 1 and not infinite.any():
            # Nothing was found: look once more, more closely and much further out.
            mesh, fineness = Mesh(grid, function, 8 * mesh.reach, 3), 3
        elif (reach := mesh.further(matters)) is not None and not infinite.any():
            mesh = Mesh(grid, function, reach, fineness)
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


def adapt(grid: Gridded, function: Function, tolerance: float, bounded: bool = False) -> Rule:
    """Split leaves until the error is within ``tolerance`` of the mean absolute value."""
    with np.errstate(over="ignore", invalid="ignore"):
        mesh, estimates, factor, tail_error = _survey(grid, function, tolerance, bounded)
    finite = np.where(np.isfinite(factor), factor, 0.0)
    leaves, added = mesh.roots, 0
    settled: list[tuple[Array, ...]] = []
    settled_scale = settled_error = 0.0
    while True:
        chance = mesh.chance(leaves) * finite[leaves.root]
        scale = settled_scale + float(chance @ np.abs(estimates.mean))
        error, *gains = total_error(leaves, estimates, chance)
        error += settled_error
        chosen, along_x = worst(mesh, leaves, *gains)
        if error <= tolerance * scale or not chosen.any() or added > MAX_NEW_LEAVES:
            break
        halves = mesh.halves(leaves.take(chosen), along_x)
        if np.isinf(halves.values).any():
            error = np.inf
            break
        # Leaves far below their share of the tolerance are never looked at again.
        own = chance * (estimates.x_error + estimates.y_error)
        done = ~chosen & (own * len(own) <= 0.002 * tolerance * scale)
        settled.append((leaves.x[done], leaves.y[done], leaves.root[done], estimates.mean[done]))
        settled_scale += float(chance[done] @ np.abs(estimates.mean[done]))
        settled_error += float(own[done].sum())
        kept = ~chosen & ~done
        leaves = Leaves.joined([leaves.take(kept), halves])
        pairs = zip(estimates, mesh.estimates(halves), strict=True)
        estimates = Estimates(*(np.concatenate([old[kept], new]) for old, new in pairs))
        added += len(halves.x)
    settled.append((leaves.x, leaves.y, leaves.root, estimates.mean))
    x, y, root, mean = map(np.concatenate, zip(*settled, strict=True))
    x, y, root, mean = (a[mean != 0] for a in (x, y, root, mean))
    integrals = mean * factor[root]
    keep = np.isfinite(integrals)
    integrals[keep] *= mesh.x.panels.mass[x[keep]]
    integrals[keep] *= mesh.y.panels.mass[y[keep]]
    return Rule(mesh, x, y, integrals, error + tail_error, scale)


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


def integrate(
    grid: Gridded, function: Function, tolerance: float, bounded: bool = False
) -> Estimate:
    """E[function(X, Y)] under each draw."""
    rule = adapt(grid, function, tolerance, bounded)
    if not len(rule.x):
        return Estimate(np.zeros(grid.copulas.size), rule.error, rule.scale)
    values = from_signed_parts(grid.copulas.integrate(*rule.terms()))
    return Estimate(values, rule.error, rule.scale)

"""Each draw's quantile and shortfall of a function, from one mesh that all the draws share.

A few pilot draws are solved exactly on the mesh's nodes, and the mesh is refined across the band
of their quantiles. The mass above each rung of a ladder through that band is linear in the
copula, so one product gives it for every draw. Draws that fall off the ladder go round again.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array

from .._types import Array
from ..draws.copula import CopulaDraws, blocks, plain, spread
from .cubature import Terms, adapt, from_signed_parts
from .mesh import MAX_NEW_LEAVES, Function, Gridded, Leaves, Mesh, total_error, worst
from .resolution import Estimate, Tolerance

_PILOTS = 12
_RUNGS = 96
_RUN = 256

#: How far outside a tie the level is put, so that rounding cannot move a quantile off an atom.
_FUZZ = 1e-10


class _Band(NamedTuple):
    """The nodes of the leaves that reach into a band, from the greatest value down."""

    values: Array
    leaf: Array
    share: Array


class _Solver:
    """Finds the value of the function at which the mass from the top first exceeds ``tail``."""

    def __init__(self, grid: Gridded, function: Function, tail: float, shortfall: bool) -> None:
        self._shortfall, self._allowed = shortfall, 0.0
        self.mesh, self.tail = Mesh(grid, lambda x, y: _capped(function(x, y))), tail
        self.leaves = self.mesh.roots
        self.low, self.high = _ranges(self.leaves)

    def _nodes(self, low: float, high: float) -> _Band:
        near = np.flatnonzero((self.high >= low) & (self.low <= high))
        leaves = self.leaves.take(near)
        order = np.argsort(-leaves.values, axis=None)
        share = self.mesh.node_weights(leaves).ravel()[order]
        order, share = order[share > 0], share[share > 0]
        return _Band(leaves.values.ravel()[order], near[order // 25], share)

    def _pilot_quantiles(self, masses: Array, tails: Array) -> Array:
        """For leaf masses of shape (leaves, pilots), the quantiles at each of a row of tails."""
        bounds = []
        for ends, tail in ((self.low, tails.max()), (self.high, tails.min())):
            order = np.argsort(-ends)
            bounds.append(ends[order[_passing(masses, order, np.ones(len(order)), tail)]])
        band = self._nodes(bounds[0].min(), bounds[1].max())
        above = (self.low > bounds[1].max()) @ masses
        return band.values[_passing(masses, band.leaf, band.share, tails - above[:, None])]

    def _tail_error(self, level: float) -> float:
        """The error of the mass above a level."""
        across = (self.low <= level) & (self.high >= level) & (self.low < self.high)
        above = self.leaves.take(across)
        top = self.high[across, None, None]
        above = above._replace(values=((above.values > level) | (above.values == top)) * 1.0)
        return total_error(above, self.mesh.estimates(above), self.mesh.chance(above))[0]

    def _split(self, low: float, high: float) -> Array:
        """Split the leaves that do most harm to a level in the band, and say which were kept.

        The halves go after those.
        """
        near = np.flatnonzero((self.high >= low) & (self.low <= high) & (self.high > self.low))
        leaves = self.leaves.take(near)
        width = self.high[near] - self.low[near]
        gain = (self.mesh.chance(leaves) / self.tail) ** 2 * (width / (width + (high - low)))
        across = [np.ptp(leaves.values, axis=axis).sum(axis=1) for axis in (1, 2)]
        # Errors add up along a level line that runs parallel to an axis.
        gains = [
            np.sqrt(gain) * np.bincount(panels, np.sqrt(gain) * part)[panels] * part
            for panels, a in zip((leaves.x, leaves.y), across, strict=True)
            for part in [a / (across[0] + across[1])]
        ]
        chosen, along_x = worst(self.mesh, leaves, *gains)
        kept = np.ones(len(self.low), bool)
        kept[near[chosen]] = False
        if chosen.any():
            halves = self.mesh.halves(leaves.take(chosen), along_x)
            self.leaves = Leaves.joined([self.leaves.take(kept), halves])
            ranges = zip((self.low, self.high), _ranges(halves), strict=True)
            self.low, self.high = (np.concatenate([old[kept], new]) for old, new in ranges)
        return kept

    def _masses(self, pilots: CopulaDraws, first: int) -> Array:
        """Each pilot's mass on the leaves from ``first`` on, of shape (leaves, pilots)."""
        leaves = self.leaves.take(slice(first, None))
        u, v = self.mesh.x.spans(leaves.x), self.mesh.y.spans(leaves.y)
        parts = blocks(pilots.size, pilots.footprint + len(u.low))
        density = [pilots.take(part).density(u.take(None), v.take(None)) for part in parts]
        return plain((np.concatenate(density) * self.mesh.mass(leaves)).T)

    def refine(self, pilots: CopulaDraws, tolerance: Tolerance) -> Estimate:
        """Refine the mesh until the pilots' quantiles are good enough for the answer."""
        masses = self._masses(pilots, 0)
        while True:
            found = self._pilot_quantiles(plain(masses[:, :4]), np.array([self.tail]))[:, 0]
            slip = np.sqrt(np.mean([self._tail_error(level) ** 2 for level in found]))
            # The probes lie far enough out to get past the next node on either side.
            tails = self.tail + np.array([-1, 0, 1]) * min(3 * slip, self.tail / 2)
            upper, found, lower = self._pilot_quantiles(masses, tails).T
            slope = float(np.mean(upper - lower)) / max(tails[2] - tails[0], 1e-300)
            # A quantile near 0 is judged against how far it moves as the tail doubles.
            error, scale = slope * slip, max(float(np.abs(np.median(found))), slope * self.tail)
            if self._shortfall and error:
                # It is stationary in the quantile, so only the mass along the ladder can be wrong.
                error *= min(1.0, (2 * np.ptp(found) + 6 * error) / (slope * self.tail))
            # The few draws that go round again are judged by the spread of the first pilots.
            allowed = max(tolerance.allowed(scale, found), self._allowed)
            if error <= allowed or len(self.low) > len(self.mesh.roots.x) + MAX_NEW_LEAVES:
                break
            whole = np.arange(len(masses))
            # Two splits of each leaf cut the error to about a third.
            for _ in range(int(np.clip(1.5 * np.log2(error / max(allowed, 1e-300)), 1, 4))):
                whole = whole[self._split(*_widened(lower, upper))[: len(whole)]]
            if len(whole) == len(masses):
                break
            masses = np.concatenate([masses[whole], self._masses(pilots, len(whole))])
        if not tolerance.strict:
            self._allowed = self._allowed or tolerance.allowed(0.0, found)
        return Estimate(found, error, scale)

    def ladder(self, found: Array) -> tuple[Array, Terms]:
        """Rungs from the top down, each twice; and the mass above and then at each, in turn."""
        low, high = _widened(found, found, 0.6)
        band = self._nodes(low, high)
        inside = (band.values >= low) & (band.values <= high)
        weight = np.cumsum((self.mesh.chance(self.leaves)[band.leaf] * band.share)[inside])
        picked = np.searchsorted(weight, np.linspace(0, weight[-1], _RUNGS))
        rungs = np.unique(np.concatenate([band.values[inside][picked], found]))[::-1]
        passed = np.searchsorted(-rungs, -band.values)
        step = 2 * passed + (rungs[np.minimum(passed, len(rungs) - 1)] == band.values)
        on, above = step < 2 * len(rungs), np.flatnonzero(self.low > high)
        used, row = np.unique(np.concatenate([band.leaf[on], above]), return_inverse=True)
        leaves = self.leaves.take(used)
        share = np.concatenate([band.share[on], np.ones(len(above))]) * self.mesh.mass(leaves)[row]
        column = np.concatenate([step[on], np.zeros(len(above), int)])
        weights = csr_array((share, (row, column)), shape=(len(used), 2 * len(rungs)))
        u, v = self.mesh.x.spans(leaves.x), self.mesh.y.spans(leaves.y)
        return np.repeat(rungs, 2), Terms(u, v, weights)


def _passing(masses: Array, leaf: Array, share: Array, tails: Array) -> Array:
    """Where each pilot's running sum of ``masses[leaf] * share`` first exceeds each of its tails.

    The result has shape (pilots, tails); it is the last place if the sum never does.
    """
    last, pilot = len(leaf) - 1, np.arange(masses.shape[1])[:, None]
    # One product sums every run, and only the runs that hold an answer are gone through.
    starts = np.append(np.arange(0, len(leaf), _RUN), len(leaf))
    totals = csr_array((share, leaf, starts), (len(starts) - 1, len(masses))) @ masses
    before = np.cumsum(np.vstack([0 * totals[:1], totals[:-1]]), axis=0)
    run = (before[1:, :, None] <= tails).sum(axis=0)
    at = np.minimum(_RUN * run[..., None] + np.arange(_RUN), last)
    running = np.cumsum(masses[leaf[at], pilot[..., None]] * share[at], axis=-1)
    within = (running <= (tails - before[run, pilot])[..., None]).sum(axis=-1)
    return np.minimum(_RUN * run + within, last)


def _capped(values: Array) -> Array:
    """Infinite values as huge ones, which sort alike but leave differences finite."""
    return np.clip(values, -1e300, 1e300)


def _ranges(leaves: Leaves) -> tuple[Array, Array]:
    flat = np.ascontiguousarray(leaves.values.reshape(-1, 25).T)
    return flat.min(axis=0), flat.max(axis=0)


def _widened(lower: Array, upper: Array, share: float = 0.2) -> tuple[float, float]:
    margin = share * (upper.max() - lower.min())
    return float(lower.min() - margin), float(upper.max() + margin)


def _crossings(rungs: Array, sums: Array, tail: float) -> tuple[Array, Array, Array]:
    """Where each row of ``sums`` passes ``tail``, and whether it does so on the ladder.

    The third result is the area under the row, between that value and the top of the ladder.
    """
    step = (sums <= tail).sum(axis=1)
    on_ladder = (step > 0) & (step < len(rungs))
    step, rows = np.clip(step, 1, len(rungs) - 1), np.arange(len(sums))
    before, after = sums[rows, step - 1], sums[rows, step]
    share = np.divide(tail - before, after - before, out=np.zeros(len(rows)), where=on_ladder)
    drop = share * (rungs[step - 1] - rungs[step])
    areas = np.cumsum((sums[:, 1:] + sums[:, :-1]) / 2 * -np.diff(rungs), axis=1)
    area = np.where(step > 1, areas[rows, step - 2], 0.0) + drop * (before + tail) / 2
    return rungs[step - 1] - drop, on_ladder, area


def tail_measures(
    grid: Gridded, function: Function, level: float, tolerance: Tolerance, shortfall: bool
) -> Estimate:
    """Each draw's quantile at ``level``, or the mean of the upper ``1 - level`` of the law."""
    # A low quantile is a high one of the negated function, with ties broken the other way.
    sign = 1 if level >= 0.5 or shortfall else -1
    tail = 1 - level if sign == 1 else level
    solver = _Solver(grid, lambda x, y: sign * function(x, y), tail * (1 + sign * _FUZZ), shortfall)
    values, pending = np.empty(grid.copulas.size), np.arange(grid.copulas.size)
    error = scale = 0.0
    while len(pending):
        copulas, pilots = grid.copulas.take(pending), spread(len(pending), _PILOTS)
        found, slip, size = solver.refine(copulas.take(pilots), tolerance)
        rungs, terms = solver.ladder(found)
        if shortfall:
            excess = adapt(
                grid._replace(copulas=copulas),
                lambda x, y, top=rungs[0]: np.maximum(function(x, y) - top, 0.0),  # type: ignore[misc]
                tolerance.relative,
            )
            terms = terms.beside(excess.terms())
        masses, beyond = np.hsplit(copulas.integrate(*terms), [len(rungs)])
        answers, solved, area = _crossings(rungs, np.cumsum(masses, axis=1), solver.tail)
        answers[pilots], solved[pilots] = np.where(solved[pilots], answers[pilots], found), True
        if shortfall:
            answers += (area + from_signed_parts(beyond)) / tail
            slip, size = slip + excess.error / tail, size + excess.scale / tail
        values[pending[solved]] = sign * answers[solved]
        weight = solved.sum() / len(values)
        error, scale, pending = error + weight * slip, scale + weight * size, pending[~solved]
    return Estimate(
        np.where(np.abs(values) >= 1e300, np.copysign(np.inf, values), values), error, scale
    )

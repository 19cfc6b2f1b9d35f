"""Each draw's quantile, shortfall and allocation, from one mesh that all the draws share.

A few pilot draws are solved exactly on the mesh's nodes, and the mesh is refined across the band
of their quantiles. The mass above each of some thresholds through that band is linear in the
copula, so one product gives it for every draw. Draws whose quantile lies outside go round again.
"""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array, hstack

from .._types import Array
from ..draws.copula import blocks, plain, spread
from .cubature import Rule, Terms, evaluated, verified_rule
from .domain import Domain
from .mesh import MAX_NEW_LEAVES, Function, Gridded, Leaves, Mesh, worst
from .requests import Integral, Tolerance, finite
from .resolution import Estimate
from .simulation import Ranges, SimulatedMesh, check

_PILOTS = 12
_THRESHOLDS = 96
_RUN = 256

#: How far outside a tie the level is put, so that rounding cannot move a quantile off an atom.
_FUZZ = 1e-10

#: Stands for an infinite value, which it sorts like, but leaves differences finite.
_HUGE = 1e300


class _Band(NamedTuple):
    """The nodes of the leaves that reach into a band, from the greatest value down."""

    values: Array
    leaf: Array
    node: Array
    share: Array


class _Solver:
    """Finds the value of the function at which the mass from the top first exceeds a tail.

    ``stationary`` says that the answer is a shortfall, which an error in the quantile barely moves.
    """

    def __init__(self, mesh: Mesh, stationary: bool) -> None:
        self.mesh, self.leaves, self._stationary, self._allowed = mesh, mesh.roots, stationary, 0.0
        *_, self.low, self.high = Ranges.of(self.leaves)

    def _nodes(self, low: float, high: float) -> _Band:
        near = np.flatnonzero((self.high >= low) & (self.low <= high))
        leaves = self.leaves.take(near)
        order = np.argsort(-leaves.values, axis=None)
        share = self.mesh.node_weights(leaves).ravel()[order]
        order, share = order[share > 0], share[share > 0]
        return _Band(leaves.values.ravel()[order], near[order // 25], order % 25, share)

    def _pilot_quantiles(self, masses: Array, tails: Array) -> Array:
        """For leaf masses of shape (leaves, pilots), the quantiles at each of a row of tails."""
        bounds = []
        for ends, tail in ((self.low, tails.max()), (self.high, tails.min())):
            order = np.argsort(-ends)
            bounds.append(ends[order[_passing(masses, order, np.ones(len(order)), tail)]])
        band = self._nodes(bounds[0].min(), bounds[1].max())
        above = (self.low > bounds[1].max()) @ masses
        return band.values[_passing(masses, band.leaf, band.share, tails - above[:, None])]

    def _widened(self, lower: Array, upper: Array, share: float) -> tuple[float, float]:
        """A band that holds these values, and a ``share`` of their range more on either side.

        Under a heavy tail that could take in the whole law, so the mass that it adds is limited.
        """
        margin, least = share * (upper.max() - lower.min()), lower.min()
        probability, low = self.mesh.probability(self.leaves), least - margin
        limit = (1 + 12 * share) * probability[self.high >= least].sum()
        inside = np.flatnonzero(self.low >= low)
        if probability[inside].sum() > limit:
            inside = inside[np.argsort(-self.low[inside])]
            low = self.low[inside[np.searchsorted(np.cumsum(probability[inside])[:-1], limit)]]
        return float(low), float(upper.max() + margin)

    def _tail_error(self, level: float) -> float:
        """The error of the mass above a level."""
        across = (self.low <= level) & (self.high >= level) & (self.low < self.high)
        above = self.leaves.take(across)
        top = self.high[across, None, None]
        values = ((above.values > level) | (above.values == top)) * 1.0
        return self.mesh.error(above._replace(values=values))

    def _split(self, low: float, high: float, tail: float) -> Array:
        """Split the leaves that do most harm to a level in the band, and say which were kept.

        The halves go after those.
        """
        near = np.flatnonzero((self.high >= low) & (self.low <= high) & (self.high > self.low))
        leaves = self.leaves.take(near)
        # A split along one axis helps the lines of nodes in that direction that meet the band.
        values, harms = np.ascontiguousarray(leaves.values.transpose(1, 2, 0)), []
        for axis, divisible in enumerate(self.mesh.divisible(leaves)):
            least, most = values.min(axis=axis), values.max(axis=axis)
            width = (most - least) * ((most >= low) & (least <= high) & divisible)
            harms.append((width / np.maximum(width + (high - low), 1e-300)).mean(axis=0))
        size = self.mesh.probability(leaves) / tail / np.sqrt(np.maximum(sum(harms), 1e-300))
        # Errors add up along a level line that runs parallel to an axis.
        gains = [
            size * harm * np.bincount(panels, size * harm)[panels]
            for panels, harm in zip((leaves.x, leaves.y), harms, strict=True)
        ]
        chosen, along_x = worst(self.mesh, leaves, *gains)
        kept = np.ones(len(self.low), bool)
        kept[near[chosen]] = False
        if chosen.any():
            halves = self.mesh.halves(leaves.take(chosen), along_x)
            self.leaves = Leaves.joined([self.leaves.take(kept), halves])
            ranges = zip((self.low, self.high), Ranges.of(halves)[3:], strict=True)
            self.low, self.high = (np.concatenate([old[kept], new]) for old, new in ranges)
        return kept

    def _masses(self, grid: Gridded, first: int) -> Array:
        """Each pilot's mass on the leaves from ``first`` on, of shape (leaves, pilots)."""
        leaves = self.leaves.take(slice(first, None))
        u, v = self.mesh.x.intervals(leaves.x), self.mesh.y.intervals(leaves.y)
        pilots, units = grid.copulas, 1.0 if grid.units is None else grid.units
        parts = blocks(pilots.size, pilots.footprint + len(u.low))
        density = [pilots.take(part).density(u.take(None), v.take(None)) for part in parts]
        return plain((np.concatenate(density) * self.mesh.mass(leaves)).T / units)

    def refine(self, pilots: Gridded, tail: float, tolerance: Tolerance) -> Estimate:
        """Refine the mesh until the pilots' quantiles are good enough for the answer."""
        masses = self._masses(pilots, 0)
        while True:
            levels = self._pilot_quantiles(plain(masses[:, :4]), np.array([tail]))[:, 0]
            mass_error = np.sqrt(np.mean([self._tail_error(level) ** 2 for level in levels]))
            # The probes lie far enough out to get past the next node on either side.
            step = min(3 * mass_error, tail / 2, (1 - tail) / 2)
            upper, levels, lower = self._pilot_quantiles(masses, tail + step * np.arange(-1, 2)).T
            if pilots.units is not None and lower.min() == -_HUGE:
                # The nodes have not yet met enough of the condition.
                error, scale, allowed = np.inf, 0.0, 0.0
            else:
                slope = float(np.mean(upper - lower)) / max(2 * step, 1e-300)
                # A quantile near 0 is judged against how far it moves as the tail doubles.
                error, scale = slope * mass_error, max(abs(np.median(levels)), slope * tail)
                if self._stationary and error:
                    # Only the mass between the thresholds can be wrong.
                    error *= min(1.0, (2 * np.ptp(levels) + 6 * error) / (slope * tail))
                # The few draws that go round again are judged by the spread of the first pilots.
                allowed = max(tolerance.allowed(scale, levels), self._allowed)
            count = len(self.low)
            if error <= allowed or count > len(self.mesh.roots.x) + MAX_NEW_LEAVES:
                break
            whole = np.arange(count)
            # Two splits of each leaf cut the error to about a third.
            for _ in range(int(np.clip(1.5 * np.log2(error / max(allowed, 1e-300)), 1, 4))):
                whole = whole[self._split(*self._widened(lower, upper, 0.2), tail)[: len(whole)]]
            if len(self.low) == count:
                break
            masses = np.concatenate([masses[whole], self._masses(pilots, len(whole))])
        if not tolerance.strict and np.isfinite(error):
            self._allowed = self._allowed or tolerance.allowed(0.0, levels)
        return Estimate(levels, error, scale)

    def missed_mass(self, level: float) -> float:
        """The mass that random points show to lie on the other side of a level than its leaf."""
        ranges = Ranges(self.leaves.x, self.leaves.y, self.leaves.root, self.low, self.high)
        leaf, values, weights, excess = check(self.mesh, ranges)
        crossed = np.where(values > level, self.high[leaf] <= level, self.low[leaf] > level)
        return float(weights @ (crossed & (excess > 0)))

    def thresholds(self, levels: Array, parts: list[Function]) -> tuple[Array, float, Terms]:
        """Thresholds from the top down, each twice; and the mass above and then at each, in turn.

        The same terms follow for the integral of each of the ``parts``. These leave out a share
        that rises smoothly to 1 over a distance above the top threshold, which is returned too.
        """
        low, high = self._widened(levels, levels, 0.6)
        band = self._nodes(low, high)
        inside = (band.values >= low) & (band.values <= high)
        probability = self.mesh.probability(self.leaves)
        weight = np.cumsum(probability[band.leaf] * band.share)[inside]
        # The thresholds are evenly spaced in the logarithm of the mass above them.
        weight = np.log(weight + probability[self.low > high].sum() + 1e-4 * weight[-1] + 1e-300)
        picked = np.searchsorted(weight[:-1], np.linspace(weight[0], weight[-1], _THRESHOLDS))
        marks = np.unique(np.concatenate([band.values[inside][picked], levels]))[::-1]
        passed = np.searchsorted(-marks, -band.values)
        step = 2 * passed + (marks[np.minimum(passed, len(marks) - 1)] == band.values)
        on, above = step < 2 * len(marks), np.flatnonzero(self.low > high)
        needed, used = np.concatenate([band.leaf[on], above]), np.zeros(len(self.low), bool)
        used[needed] = True
        used, row = np.flatnonzero(used), (np.cumsum(used) - 1)[needed]
        leaves = self.leaves.take(used)
        share = np.concatenate([band.share[on], np.ones(len(above))]) * self.mesh.mass(leaves)[row]
        column = np.concatenate([step[on], np.zeros(len(above), int)])
        factors, distance = [np.ones(len(row))], 0.0
        if parts:
            distance = float(np.median(self.high[above] - marks[0])) if len(above) else 1.0
            distance = min(distance, 2 * abs(marks[0]) or distance)
            kept, count = 1 - _ramp(leaves.values, marks[0], distance), np.count_nonzero(on)
        for part in parts:
            values = self.mesh.at_nodes(self.mesh.grid.composed(part), leaves.x, leaves.y) * kept
            means = (values * self.mesh.node_weights(leaves)).sum(axis=(1, 2))
            at_nodes = values.reshape(-1, 25)[row[:count], band.node[on]]
            factors.append(np.concatenate([at_nodes, means[row[count:]]]))
        shape = len(used), 2 * len(marks)
        weights = hstack([csr_array((share * f, (row, column)), shape) for f in factors], "csr")
        u, v = self.mesh.x.intervals(leaves.x), self.mesh.y.intervals(leaves.y)
        return np.repeat(marks, 2), distance, Terms(u, v, weights)


def _ramp(values: Array, start: float, distance: float) -> Array:
    """Rises from 0 at ``start`` to 1 over the ``distance``, with two continuous derivatives."""
    t = np.clip(values - start, 0, distance) / distance
    return t**3 * (10 - 15 * t + 6 * t * t)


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


class _Crossings(NamedTuple):
    """Where each draw's mass passes its tail: at a ``share`` of the way to threshold ``step``."""

    step: Array
    share: Array
    inside: Array

    @classmethod
    def of(cls, sums: Array, tails: Array) -> "_Crossings":
        step = (sums <= tails[:, None]).sum(axis=1)
        inside = (step > 0) & (step < sums.shape[1])
        step, rows = np.clip(step, 1, sums.shape[1] - 1), np.arange(len(sums))
        before, after = sums[rows, step - 1], sums[rows, step]
        share = np.divide(tails - before, after - before, out=np.zeros(len(rows)), where=inside)
        return cls(step, share, inside)

    def read(self, table: Array, share: Array | None = None) -> Array:
        """Interpolate a row for each draw, or one for all, at the crossings."""
        rows = np.arange(len(self.step)) % len(table)
        before, after = table[rows, self.step - 1], table[rows, self.step]
        return before + (self.share if share is None else share) * (after - before)

    def area(self, marks: Array, sums: Array) -> Array:
        """The area under each row of masses, from the crossing up to the top threshold."""
        halves, passed = -np.diff(marks) / 2, np.arange(1, len(marks)) < self.step[:, None]
        whole = sum(np.einsum("dj,j,dj->d", s, halves, passed) for s in (sums[:, 1:], sums[:, :-1]))
        drop = self.share * (marks[self.step - 1] - marks[self.step])
        return whole + drop * self.read(sums, self.share / 2)


def _solver(
    grid: Gridded, function: Function, tail: float, tolerance: Tolerance, name: str
) -> tuple[_Solver, Estimate]:
    """A solver on the adaptive mesh if random points bear it out, and else on random points."""
    mesh, chosen = Mesh(grid, function), spread(grid.copulas.size, _PILOTS)
    arguments = grid.take(chosen), tail, tolerance
    solver = _Solver(mesh, name == "shortfall")
    pilots = solver.refine(*arguments)
    allowed = tail * (tolerance.relative if tolerance.strict else 1e-3)
    # A sum rises with each variable, so it hides nothing between the nodes.
    if name == "allocation" or (mesh.x.listed and mesh.y.listed):
        return solver, pilots
    if np.isfinite(pilots.error) and solver.missed_mass(np.median(pilots.values)) <= allowed:
        return solver, pilots
    level = None
    for _ in range(2):
        solver = _Solver(SimulatedMesh(mesh, level), name == "shortfall")
        pilots = solver.refine(*arguments)
        level = float(np.median(pilots.values))
    return solver, pilots


def tail_measures(
    request: Integral,
    grid: Gridded,
    function: Function,
    level: float,
    relative: float,
    domain: Domain,
    given: Estimate | None,
) -> Estimate:
    """Each draw's "quantile", "shortfall" or "allocation" at a ``level``.

    ``relative`` is the error allowed in the integral beyond the quantile. ``given`` has the
    probabilities of the domain's event, if it has one.
    """
    name, tolerance = request.name, request.tolerance
    # A low quantile is a high one of the negated function, with ties broken the other way.
    sign, size = 1 if level >= 0.5 or name != "quantile" else -1, grid.copulas.size
    whole = np.ones(size) if given is None else given.values
    share = 1 - level if sign == 1 else level
    exact, target = share * whole, share * (1 + sign * _FUZZ)
    grid = grid if given is None else grid._replace(units=np.maximum(whole, 1e-300))
    capped = domain.restricted(lambda x, y: np.clip(sign * function(x, y), -_HUGE, _HUGE), -_HUGE)
    parts: list[Function] = [lambda x, y: x, lambda x, y: y] if name == "allocation" else []
    solver, pilots = _solver(grid, capped, target, tolerance, name)
    values, pending = np.empty((size, max(len(parts), 1))), np.arange(size)
    totals, simulated = np.zeros(3), isinstance(solver.mesh, SimulatedMesh)
    while len(pending):
        rest, chosen = grid.take(pending), spread(len(pending), _PILOTS)
        if len(pending) < size:
            pilots = solver.refine(rest.take(chosen), target, tolerance)
        marks, distance, terms = solver.thresholds(pilots.values, parts)
        outer = [] if name == "quantile" else _beyond(function, parts, marks[0], distance)
        rules = _rules(
            rest, [*map(domain.restricted, outer)], tolerance._replace(relative=relative)
        )
        beyond, table = evaluated(rest, rules, relative, terms)
        sums, *integrals = (np.cumsum(t, axis=1) for t in np.hsplit(table, 1 + len(parts)))
        crossings, tail = _Crossings.of(sums, target * whole[pending]), exact[pending]
        answers, solved = crossings.read(marks[None]), crossings.inside
        answers[chosen] = np.where(solved[chosen], answers[chosen], pilots.values)
        solved[chosen], errors = True, np.array([pilots.error, pilots.scale, 0.0])
        if beyond:
            answers += (crossings.area(marks, sums) + beyond[0].values) / tail
            # One share of an infinite shortfall may still be finite.
            judged = next((b for b in beyond if np.isfinite(b.values).any()), beyond[0])
            errors += np.array([judged.error, judged.scale, judged.beyond]) / share
            simulated |= beyond[0].simulated
        if parts:
            shares = [
                crossings.read(i) + b.values for i, b in zip(integrals, beyond[1:], strict=True)
            ]
            answers = _summing_to(answers, np.column_stack(shares) / tail[:, None])
        values[pending[solved]] = sign * answers.reshape(len(pending), -1)[solved]
        totals, pending = totals + solved.sum() / size * errors, pending[~solved]
    error, scale, unresolved = totals
    if grid.source is not None and grid.source.open_ended and exact[0] < 10 * grid.y_edges[1]:
        unresolved = scale
    values = np.where(np.abs(values) >= _HUGE, np.copysign(np.inf, values), values)
    simulated |= given is not None and given.simulated
    if parts:
        # The error is that of the shortfall, and each share takes a part in step with its sd.
        sizes = tolerance.allowed(np.abs(finite(values)).mean(axis=0), values)
        error = error * sizes / (sizes.sum() or 1.0)
    return Estimate(values if parts else values[:, 0], error, scale, simulated, unresolved)


def _beyond(
    function: Function, parts: list[Function], top: float, distance: float
) -> list[Function]:
    """The excess over the top threshold, and the share of each part that the thresholds leave.

    These are continuous, so they are quick to integrate however heavy their tails.
    """

    def share(part: Function) -> Function:
        return lambda x, y: part(x, y) * _ramp(function(x, y), top, distance)

    return [lambda x, y: np.maximum(function(x, y) - top, 0.0), *map(share, parts)]


def _rules(grid: Gridded, outer: list[Function], tolerance: Tolerance) -> list[Rule]:
    """The rules of the functions that `_beyond` gives, all on the leaves of the first if they can.

    The thresholds take the rest of each share from much the same leaves, so that the errors cancel.
    """
    rules = [verified_rule(grid, excess, tolerance.relative) for excess in outer[:1]]
    for share in outer[1:]:
        own = tolerance.strict or rules[0].simulated or not np.isfinite(rules[0].integrals).all()
        rules.append(verified_rule(grid, share, tolerance.relative) if own else rules[0].of(share))
    return rules


def _summing_to(totals: Array, shares: Array) -> Array:
    """The shares of each draw, with their error of integration spread in proportion to them."""
    sizes, sound = np.abs(finite(shares)), np.isfinite(shares).all(axis=1) & np.isfinite(totals)
    missing = np.where(sound, finite(totals) - finite(shares).sum(axis=1), 0.0)
    return shares + missing[:, None] * sizes / np.maximum(sizes.sum(axis=1, keepdims=True), 1e-300)

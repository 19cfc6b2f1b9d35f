"""The law of a function under one margin, fine enough for the exact law of its Dirichlet mean."""

from collections.abc import Callable

import numpy as np

from .._types import Array
from ..draws.margin import Margin
from ..laws.dirichlet_mean import Image
from ..laws.lobatto import NODES, WEIGHTS, beyond, nodes_between, quarters, roughness
from .axis import FIRST_REACH, LAST_REACH, STRIP, usable_reach

Curve = Callable[[Array], Array]

#: Gives cheap curves, of shape (curves, points), that are bumpy wherever a costly one is.
Scout = Callable[[Array], Array]

_MAX_PANELS = 4096
_MAX_BUMPS = 256
_SCANNED = 2**15


def bumps(scout: Scout, points: Array, nodes: Array) -> Array:
    """Positions in ``points`` at which a curve does what its values at ``nodes`` do not show.

    ``nodes`` are increasing positions, from the first to the last.
    """
    values = np.nan_to_num(scout(points), posinf=0.0, neginf=0.0)
    gap = np.minimum(np.searchsorted(nodes, np.arange(len(points)), "right"), len(nodes) - 1)
    excess = np.zeros(len(points))
    for curve in values:
        before, after = curve[nodes[gap - 1]], curve[nodes[gap]]
        outside = np.maximum(curve - np.maximum(before, after), np.minimum(before, after) - curve)
        size = np.abs(curve) + np.abs(before) + np.finfo(float).tiny
        excess = np.maximum(excess, outside / size)
    found = np.flatnonzero(excess > 1e-3)
    found = found[np.argsort(-excess[found], kind="stable")]
    return np.sort(found[np.sort(np.unique(gap[found], return_index=True)[1])[:_MAX_BUMPS]])


def of_atoms(values: Array, shares: Array, error: float = 0.0) -> Image:
    """The image of a discrete law, from the function's value at each atom."""
    finite = np.isfinite(values)
    mean = values[0] + shares @ (values - values[0]) if finite.all() else values[~finite].sum()
    variance = shares @ (values - mean) ** 2 if finite.all() else np.inf
    return Image.none(1)._replace(
        values=values[None],
        shares=shares,
        mean=np.array([mean]),
        variance=np.array([variance]),
        error=np.array([error]),
    )


class _Halves:
    """Panels of both halves of a margin. A level is the mass beyond a point: negative above it."""

    def __init__(self, margin: Margin, function: Curve) -> None:
        self._margin, self._function = margin, function
        self.start, self.stop, self.values = np.empty(0), np.empty(0), np.empty((0, len(NODES)))

    @property
    def mass(self) -> Array:
        return np.abs(self.stop - self.start)

    @property
    def scale(self) -> float:
        """The mean absolute value."""
        return float(self.mass @ np.abs(self.values) @ WEIGHTS)

    def _quantile(self, levels: Array) -> Array:
        lower, beyond_ = levels > 0, np.abs(levels)
        below, above = np.where(lower, beyond_, 1 - beyond_), np.where(lower, 1 - beyond_, beyond_)
        return self._margin.quantile(below, above)

    def evaluate(self, start: Array, stop: Array) -> Array:
        levels = nodes_between(start, stop)
        return self._function(self._quantile(levels.ravel())).reshape(levels.shape)

    def expose(self, sign: int, scout: Scout) -> None:
        """Cut the panels of one half at the narrow features that their nodes have missed."""
        ours = np.sign(self.start) == sign
        edges = np.unique(np.abs([self.start[ours], self.stop[ours]]))
        nodes = nodes_between(edges[:-1], edges[1:])
        levels = np.union1d(nodes, np.arange(1, _SCANNED // 2) / _SCANNED)
        found = bumps(
            scout, self._quantile(sign * levels), np.unique(np.searchsorted(levels, nodes))
        )
        if len(found):
            edges = sign * np.union1d(edges, levels[found])
            self.add(edges[:-1], edges[1:], self.evaluate(edges[:-1], edges[1:]), ~ours)

    def add(self, start: Array, stop: Array, values: Array, kept: Array | slice) -> None:
        self.start = np.concatenate([self.start[kept], start])
        self.stop = np.concatenate([self.stop[kept], stop])
        self.values = np.concatenate([self.values[kept], values])

    def add_tail(self, sign: int, edge: float, tolerance: float) -> tuple[Array, Array]:
        """Add strips beyond the level ``edge`` while they matter to the first two moments.

        Returns the levels and the values at the two ends of the last strip.
        """
        depth, wanted, last = -np.log(edge), FIRST_REACH, (np.full(2, edge), np.zeros(2))
        while True:
            reach = usable_reach(self._margin, sign < 0, wanted)
            levels = sign * np.exp(-np.arange(depth, reach + STRIP / 2, STRIP))
            if len(levels) < 2:
                return last
            values = self.evaluate(levels[:-1], levels[1:])
            # Where the function overflows, the tail is cut and extrapolated.
            sound = int(np.cumprod((np.abs(values) < 1e150).all(axis=1)).sum())
            self.add(levels[:sound], levels[1 : sound + 1], values[:sound], slice(None))
            if sound:
                last = np.abs(levels[sound - 1 : sound + 1]), values[sound - 1, [0, -1]]
            square = self.mass @ self.values**2 @ WEIGHTS
            settled = last[0][1] * last[1][1] ** 2 < tolerance * square
            if settled or sound < len(values) or wanted >= LAST_REACH:
                return last
            depth, wanted = -np.log(last[0][1]), min(2 * wanted, LAST_REACH)

    def to_split(self, tolerance: float) -> Array:
        """The panels that are too rough, or that hide an extreme of the function between nodes."""
        errors = self.mass * roughness(self.values)
        squares = self.values**2
        square_errors = self.mass * roughness(squares)
        split = errors > tolerance * self.scale
        split |= square_errors > 100 * tolerance * (self.mass @ squares @ WEIGHTS)
        for signed in (self.values, -self.values):
            peak = signed.max(axis=1) - 1e-9 * np.abs(signed).max(axis=1)
            top = peak.argmax()
            split[top] |= peak[top] > signed[top, [0, -1]].max() and self.mass[top] > 1e-6
        split &= self.mass > 1e-13 * np.abs(self.start)
        room = max(_MAX_PANELS - len(split), 0) // 3
        split[np.argsort(np.where(split, -errors, np.inf))[room:]] = False
        return split


def image(margin: Margin, function: Curve, scout: Scout, tolerance: float) -> Image | None:
    """The law of a function under a margin; None if it is not finite where the margin has mass.

    Each panel is split until its error is below ``tolerance`` times the mean absolute value.
    """
    halves, edges = _Halves(margin, function), np.arange(1, 33) / 64
    start, stop = (np.concatenate([ends, -ends]) for ends in (edges[:-1], edges[1:]))
    halves.add(start, stop, halves.evaluate(start, stop), slice(None))
    if not np.isfinite(halves.values).all():
        return None
    tails = [halves.add_tail(sign, edges[0], tolerance) for sign in (1, -1)]
    if max(levels[1] for levels, _ in tails) > 1e-7:
        return None
    for sign in (1, -1):
        halves.expose(sign, scout)
    while (split := halves.to_split(tolerance)).any():
        start, stop = quarters(halves.start[split], halves.stop[split])
        halves.add(start, stop, halves.evaluate(start, stop), ~split)
        if not np.isfinite(halves.values).all():
            return None
    mass, values, scale = halves.mass, halves.values, halves.scale
    origin = values[0, 0]
    mean = origin + mass @ (values - origin) @ WEIGHTS
    variance = mass @ (values - mean) ** 2 @ WEIGHTS
    rests = [
        [
            beyond(levels * (ends - centre) ** power, STRIP, tolerance * size)
            for levels, ends in tails
        ]
        for power, centre, size in ((1, origin, scale), (2, mean, variance))
    ]
    with np.errstate(invalid="ignore"):
        mean, variance = mean + sum(rests[0]), variance + sum(rests[1])
    # The errors of different panels have unrelated signs.
    error = 2 * np.linalg.norm(mass * roughness(values))
    summary = mean, variance if np.isfinite(mean) else np.inf, error
    mean, variance, error = (np.array([number]) for number in summary)
    # The far tails count in the moments, but change no probability.
    kept = mass > 1e-16 * mass[values.any(axis=1)].sum()
    return Image(
        np.empty((1, 0)), np.empty(0), values[None, kept], mass[kept], mean, variance, error
    )

"""The law of a function under one margin, fine enough for the exact law of its Dirichlet mean."""

from collections.abc import Callable

import numpy as np

from .._types import Array
from ..draws.margin import Margin
from ..laws.dirichlet_mean import Pushforward
from ..laws.lobatto import WEIGHTS, Panels, beyond, evaluated, nodes_between, roughness, subdivided
from .axis import FIRST_EXTENT, LAST_EXTENT, STRIP, usable_extent

Curve = Callable[[Array], Array]

#: Gives cheap curves, of shape (curves, points), that are bumpy wherever a costly one is.
Slices = Callable[[Array], Array]

_MAX_PANELS = 4096
_MAX_BUMPS = 256
_SCANNED = 2**15


def bumps(slices: Slices, points: Array, nodes: Array) -> Array:
    """Positions in ``points`` at which a curve does what its values at ``nodes`` do not show.

    ``nodes`` are increasing positions, from the first to the last.
    """
    values = np.nan_to_num(slices(points), posinf=0.0, neginf=0.0)
    gap = np.minimum(np.searchsorted(nodes, np.arange(len(points)), "right"), len(nodes) - 1)
    excess = np.zeros(len(points))
    for curve in values:
        before, after = curve[nodes[gap - 1]], curve[nodes[gap]]
        outside = np.maximum(curve - np.maximum(before, after), np.minimum(before, after) - curve)
        size = np.abs(curve) + np.abs(before) + np.finfo(float).tiny
        excess = np.maximum(excess, outside / size)
    peaks = np.flatnonzero(excess > 1e-3)
    peaks = peaks[np.argsort(-excess[peaks], kind="stable")]
    return np.sort(peaks[np.sort(np.unique(gap[peaks], return_index=True)[1])[:_MAX_BUMPS]])


def of_atoms(values: Array, shares: Array, error: float = 0.0) -> Pushforward:
    """The pushforward of a discrete law, from the function's value at each atom."""
    finite = np.isfinite(values)
    mean = values[0] + shares @ (values - values[0]) if finite.all() else values[~finite].sum()
    variance = shares @ (values - mean) ** 2 if finite.all() else np.inf
    return Pushforward.none(1)._replace(
        values=values[None],
        shares=shares,
        mean=np.array([mean]),
        variance=np.array([variance]),
        error=np.array([error]),
    )


def _mass(panels: Panels) -> Array:
    return np.abs(panels.stop - panels.start)


def _scale(panels: Panels) -> float:
    """The mean absolute value."""
    return float(_mass(panels) @ np.abs(panels.values) @ WEIGHTS)


class _Halves:
    """Panels of both halves of a margin. A level is the mass beyond a point: negative above it."""

    def __init__(self, margin: Margin, function: Curve, edges: Array) -> None:
        self._margin, self._function = margin, function
        start, stop = (np.concatenate([ends, -ends]) for ends in (edges[:-1], edges[1:]))
        self.panels = evaluated(self.integrand, start, stop)

    def _quantile(self, levels: Array) -> Array:
        lower, beyond_ = levels > 0, np.abs(levels)
        below, above = np.where(lower, beyond_, 1 - beyond_), np.where(lower, 1 - beyond_, beyond_)
        return self._margin.quantile(below, above)

    def integrand(self, start: Array, stop: Array, _: Array) -> Array:
        levels = nodes_between(start, stop)
        return self._function(self._quantile(levels.ravel())).reshape(levels.shape)

    def expose(self, sign: int, slices: Slices) -> None:
        """Cut the panels of one half at the narrow features that their nodes have missed."""
        ours = np.sign(self.panels.start) == sign
        edges = np.unique(np.abs([self.panels.start[ours], self.panels.stop[ours]]))
        nodes = nodes_between(edges[:-1], edges[1:])
        levels = np.union1d(nodes, np.arange(1, _SCANNED // 2) / _SCANNED)
        peaks = bumps(
            slices, self._quantile(sign * levels), np.unique(np.searchsorted(levels, nodes))
        )
        if len(peaks):
            edges = sign * np.union1d(edges, levels[peaks])
            self.panels = self.panels.take(~ours).joined(
                evaluated(self.integrand, edges[:-1], edges[1:])
            )

    def add_tail(self, sign: int, edge: float, tolerance: float) -> tuple[Array, Array]:
        """Add strips beyond the level ``edge`` while they matter to the first two moments.

        Returns the levels and the values at the two ends of the last strip.
        """
        depth, wanted, last = -np.log(edge), FIRST_EXTENT, (np.full(2, edge), np.zeros(2))
        while True:
            extent = usable_extent(self._margin, sign < 0, wanted)
            levels = sign * np.exp(-np.arange(depth, extent + STRIP / 2, STRIP))
            if len(levels) < 2:
                return last
            strips = evaluated(self.integrand, levels[:-1], levels[1:])
            values = strips.values
            # Where the function overflows, the tail is cut and extrapolated.
            sound = int(np.cumprod((np.abs(values) < 1e150).all(axis=1)).sum())
            self.panels = self.panels.joined(strips.take(np.arange(sound)))
            if sound:
                last = np.abs(levels[sound - 1 : sound + 1]), values[sound - 1, [0, -1]]
            square = _mass(self.panels) @ self.panels.values**2 @ WEIGHTS
            negligible = last[0][1] * last[1][1] ** 2 < tolerance * square
            if negligible or sound < len(values) or wanted >= LAST_EXTENT:
                return last
            depth, wanted = -np.log(last[0][1]), min(2 * wanted, LAST_EXTENT)


def _too_rough(panels: Panels, tolerance: float) -> Array:
    """The panels that are too rough, or that hide an extreme of the function between nodes."""
    mass, values = _mass(panels), panels.values
    if not np.isfinite(values).all():
        return np.zeros(len(mass), bool)
    errors, squares = mass * roughness(values), values**2
    split = errors > tolerance * _scale(panels)
    split |= mass * roughness(squares) > 100 * tolerance * (mass @ squares @ WEIGHTS)
    for signed in (values, -values):
        peak = signed.max(axis=1) - 1e-9 * np.abs(signed).max(axis=1)
        top = peak.argmax()
        split[top] |= peak[top] > signed[top, [0, -1]].max() and mass[top] > 1e-6
    split &= mass > 1e-13 * np.abs(panels.start)
    room = max(_MAX_PANELS - len(split), 0) // 3
    split[np.argsort(np.where(split, -errors, np.inf))[room:]] = False
    return split


def pushforward(
    margin: Margin, function: Curve, slices: Slices, tolerance: float
) -> Pushforward | None:
    """The law of a function under a margin; None if it is not finite where the margin has mass.

    Each panel is split until its error is below ``tolerance`` times the mean absolute value.
    """
    edges = np.arange(1, 33) / 64
    halves = _Halves(margin, function, edges)
    if not np.isfinite(halves.panels.values).all():
        return None
    tails = [halves.add_tail(sign, edges[0], tolerance) for sign in (1, -1)]
    if max(levels[1] for levels, _ in tails) > 1e-7:
        return None
    for sign in (1, -1):
        halves.expose(sign, slices)
    panels = subdivided(halves.integrand, halves.panels, lambda p: _too_rough(p, tolerance))
    if not np.isfinite(panels.values).all():
        return None
    mass, values, scale = _mass(panels), panels.values, _scale(panels)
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
    return Pushforward(
        np.empty((1, 0)), np.empty(0), values[None, kept], mass[kept], mean, variance, error
    )

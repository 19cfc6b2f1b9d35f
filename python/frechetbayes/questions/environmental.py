"""Environmental contours: IFORM and highest-density contours, and the design point.

The inverse first-order reliability method (IFORM) is from Winterstein, Ude, Cornell, Bjerager and
Haver, "Environmental parameters for extreme response: inverse FORM with omission factors". The
highest-density contour is from Haselsteiner, Ohlendorf, Wosniok and Thoben, "Deriving
environmental contours from highest density regions".

Both are traced along rays from the origin of the Rosenblatt transform, which makes the two
variables independent standard normals. The mass beyond the radius r on any ray is exp(-r² / 2).
"""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._types import Array
from ..draws.copula import CopulaDraws
from ..draws.intervals import Intervals
from ..draws.joint import JointDraws
from ..draws.margin import MarginDraws

#: Normal scores go no further than this, beyond which a level rounds to 1.
_LAST_SCORE = 8.0
_LAST_RESOLVED = 5.9

_TABLE = np.linspace(-_LAST_SCORE, _LAST_SCORE, 129)

#: Gives each draw's log density at rows of levels u and v.
LogDensity = Callable[[Array, Array], Array]


def angles(count: int) -> Array:
    """The directions of a closed contour's points, from that of the largest x."""
    return 2 * np.pi * np.arange(count) / count


def _levels(copulas: CopulaDraws, radius: Array, angle: Array) -> tuple[Array, Array]:
    """The levels u and v at polar coordinates, with a row of radii for each draw or for all."""
    u, q = (
        special.ndtr(np.clip(radius * f(angle), -_LAST_SCORE, _LAST_SCORE))
        for f in (np.cos, np.sin)
    )
    return u, copulas.conditional_ppf(q, Intervals.at(u))


def iform(copulas: CopulaDraws, probability: float, angle: Array) -> tuple[Array, Array]:
    """The levels on the circle whose tangents each cut off this probability."""
    return _levels(copulas, np.full((1, 1), -special.ndtri(probability)), angle)


def _smoothed_log_density(margin: MarginDraws, name: str) -> Array:
    """Each draw's log density at the normal scores of the table, from its quantiles nearby.

    This serves margins that have atoms in place of a density, as unknown ones do.
    """
    width = 0.25
    while True:
        ends = margin.reference.ppf(special.ndtr(np.array([[-width], [width]]) + _TABLE[48:81]))
        if (ends[1] > ends[0]).all():
            break
        if (width := 1.5 * width) > 1:
            raise ValueError(
                f"the margin of {name} has atoms too heavy to be smoothed into a density, which "
                "this question needs; ask for another kind of contour"
            )
    steps = round(width / (_TABLE[1] - _TABLE[0]) + 0.49)
    values = margin.ppf(special.ndtr(_TABLE)[None])
    upper, lower = (
        np.clip(np.arange(len(_TABLE)) + s, 0, len(_TABLE) - 1) for s in (steps, -steps)
    )
    slopes = (values[:, upper] - values[:, lower]) / (_TABLE[upper] - _TABLE[lower])
    # Past the last atom the quantiles stand still, so the last slope that they had is kept.
    for half in (slopes[:, 64:], slopes[:, 64::-1]):
        last = np.maximum.accumulate(np.where(half > 0, np.arange(half.shape[1]), 0), axis=1)
        half[:] = np.take_along_axis(half, last, axis=1)
    return -(_TABLE**2) / 2 - np.log(np.maximum(slopes, 1e-300))


def _margin_log_density(margin: MarginDraws, name: str) -> Callable[[Array], Array]:
    """Each draw's log density, up to a constant, as a function of the level."""
    if margin.spans(margin.reference.ppf(np.full((1, 1), 0.5))).points:
        scores = np.linspace(-_LAST_SCORE, _LAST_SCORE, 2049) if margin.size == 1 else _TABLE
        values = margin.log_density(margin.ppf(special.ndtr(scores)[None]))
        table = np.clip(np.nan_to_num(values, nan=-np.inf), -700, 700)
    else:
        table = _smoothed_log_density(margin, name)
    steps = table.shape[1] - 1

    def at(levels: Array) -> Array:
        position = np.clip((special.ndtri(levels) / _LAST_SCORE + 1) * (steps / 2), 0, steps - 1e-9)
        entry = position.astype(np.intp)
        flat = entry + np.arange(len(table))[:, None] * (steps + 1)
        before = table.take(flat)
        return before + (position - entry) * (table.take(flat + 1) - before)

    return at


def log_density(draws: JointDraws) -> LogDensity:
    x, y = _margin_log_density(draws.x, "x"), _margin_log_density(draws.y, "y")

    def at(u: Array, v: Array) -> Array:
        copula = draws.copulas.density(Intervals.at(u), Intervals.at(v))
        return np.log(np.maximum(copula, 1e-300)) + x(u) + y(v)

    return at


def rays(draws: JointDraws) -> tuple[int, int]:
    """The numbers of rays, and of radii on each, by which a highest-density region is measured."""
    return (512, 256) if draws.size == 1 else (48, 12)


def highest_density(
    draws: JointDraws, probability: float, angle: Array, shape: tuple[int, int]
) -> tuple[Array, Array]:
    """The levels where each ray last leaves the densest region that omits this probability."""
    # A radius is held as r² / 2, in which a log density is nearly linear.
    depth, (count, steps) = -np.log(probability), shape
    nodes = np.linspace(0, np.sqrt(depth + 4), steps - steps // 6) ** 2
    nodes = np.append(nodes, np.linspace(depth + 4, depth + 16, steps // 6 + 1)[1:])
    # Another library's copula must not be asked further out than it has to be.
    last = np.clip(np.sqrt(2 * depth + 8), _LAST_RESOLVED, _LAST_SCORE)
    nodes, border = np.minimum(nodes, last**2 / 2), special.ndtr(-last)
    density = log_density(draws)

    def profiles(angle: Array) -> Array:
        """The greatest log density from each node outward, of shape (nodes, draws, rays)."""
        radius = np.repeat(np.sqrt(2 * nodes), len(angle))[None]
        u, v = _levels(draws.copulas, radius, np.tile(angle, steps))
        values = density(u, np.clip(v, border, 1 - border))
        values = values.reshape(-1, steps, len(angle)).swapaxes(0, 1)
        return np.maximum.accumulate(values[::-1], axis=0)[::-1].copy()

    def exits(profile: Array, threshold: Array) -> Array:
        step = np.clip((profile > threshold).sum(axis=0, dtype=np.int16), 1, steps - 1)
        before, after = (np.take_along_axis(profile, (step - i)[None], 0)[0] for i in (1, 0))
        share = np.clip((before - threshold) / np.maximum(before - after, 1e-300), 0, 1)
        return nodes[step - 1] + share * (nodes[step] - nodes[step - 1])

    profile = profiles(own := angles(count))
    # On a circle of the wanted mass, the least and the greatest density bracket the threshold.
    step = int(np.clip(np.searchsorted(nodes, depth), 1, steps - 1))
    low, high = (
        profile[step].min(axis=1, keepdims=True),
        profile[step - 1].max(axis=1, keepdims=True),
    )
    for _ in range(14 if steps < 64 else 40):
        middle = (low + high) / 2
        over = np.exp(-exits(profile, middle)).mean(axis=1, keepdims=True) > probability
        low, high = np.where(over, low, middle), np.where(over, middle, high)
    if steps < 64:
        # Many draws share these rays, between which the radius is interpolated.
        radius, position = np.sqrt(2 * exits(profile, low)), angle / own[1]
        before = position.astype(np.intp) % count
        radius = radius[:, before] + (position % 1) * (
            radius[:, (before + 1) % count] - radius[:, before]
        )
    else:
        radius = np.sqrt(2 * exits(profiles(angle), low))
    return _levels(draws.copulas, radius, angle)


def densest(
    draws: JointDraws, curve: Callable[[Array], tuple[Array, Array]], places: Array, closed: bool
) -> tuple[Array, Array]:
    """The levels of the densest point of each draw's curve, as columns.

    ``curve`` gives the levels at a row of places, or at one row for each draw; ``places`` are
    evenly spaced, and go all round a ``closed`` curve.
    """
    values = log_density(draws)(*curve(places[None]))
    best, count = values.argmax(axis=1)[:, None], len(places)
    best = best if closed else np.clip(best, 1, count - 2)
    before, peak, after = (np.take_along_axis(values, (best + i) % count, 1) for i in (-1, 0, 1))
    # The top of the parabola through the best point and its two neighbours.
    shift = (after - before) / 2 / np.maximum(2 * peak - before - after, 1e-12)
    return curve(places[best] + np.clip(shift, -1, 1) * (places[1] - places[0]))

"""The mean of a function of a vector X and a number Y, when a copula joins Y to X's score.

Points of X, in the order of their scores, tile the first axis of the copula. Each is paired with
a value of Y in every bin of the second. So a function of X alone, or of Y alone, has the same
mean in every draw. Independent sets of points give the error, that of the score's law included.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import special
from scipy.sparse import csc_array, csr_array

from .._types import Array
from ..data.numbers import generator
from ..draws.copula import blocks
from ..draws.intervals import Intervals
from ..draws.joint import JointDraws
from ..draws.margin import Margin
from .axis import FIRST_EXTENT, LAST_EXTENT, STRIP, mass_between, usable_extent
from .cubature import from_signed_parts
from .domain import gridded
from .mesh import Function, Gridded
from .question import Answer
from .requests import Tolerance
from .resolution import Estimate, converged

#: Gives about so many rows of X, and their scores, by increasing score.
Points = Callable[[int, np.random.Generator], tuple[Array, Array]]

#: Points in many dimensions converge slowly, so the default is wider than for two numbers.
DEFAULT_TOLERANCE = 3e-3

_REPLICATES = 8
_FIRST_SIZE = 2**12

#: The most numbers of X that are handed to the function at one size, without and with a tolerance.
_BUDGET = {False: 2**28, True: 2**31}

#: Each bin has a value of Y for every so many points of X.
_POINTS_PER_SHIFT = 256


class _Bins(NamedTuple):
    """Bins of Y: values (replicates, shifts, bins), masses, and the copula's column of each."""

    values: Array
    mass: Array
    column: Array


def _tail(
    margin: Margin, function: Function, pilots: Array, upper: bool, tolerance: float
) -> tuple[float, float]:
    """The logit as far as which a tail of Y matters, and the ratio of its last two strips."""
    wanted, side = FIRST_EXTENT, 1 if upper else -1
    while True:
        extent = usable_extent(margin, upper, wanted)
        logits = np.arange(0, extent + 1, STRIP)
        y = margin.at_logits(side * logits)
        values = function(np.repeat(pilots, len(y), axis=0), np.tile(y, len(pilots)))
        sizes = np.abs(values / len(pilots)).reshape(len(pilots), -1).sum(axis=0) * np.exp(-logits)
        sound = max(int(np.cumprod(sizes < 1e200 * np.exp(-logits)).sum()), 7)
        before, last = sizes[sound - 2 : sound]
        if not last > 1e-3 * tolerance * sizes[:sound].sum():
            return logits[sound - 1], 0.0
        if sound < len(sizes) or extent < wanted or wanted == LAST_EXTENT:
            return logits[sound - 1], last / max(before, np.finfo(float).tiny)
        wanted = min(2 * wanted, LAST_EXTENT)


def _bins(grid: Gridded, tails: list[tuple[float, float]], shifts: int) -> _Bins:
    margin, (lower, upper) = grid.y, (extent for extent, _ in tails)
    levels = [np.arange(1, 32) / 32, grid.y_edges[1:-1]]
    if margin.atoms is not None and len(margin.atoms.mass) <= 1024:
        levels.append(np.cumsum(margin.atoms.mass[:-1]).clip(max=1.0))
    near = np.array([4.0, 5.0, 6.0, 7.5])
    cuts = np.concatenate([special.logit(np.concatenate(levels)), near, -near])
    cuts = cuts[(cuts > 2 * STRIP - lower) & (cuts < upper - 2 * STRIP)]
    strips = -np.arange(9, lower + 1, STRIP), np.arange(9, upper + 1, STRIP)
    edges = np.unique(np.concatenate([cuts, *strips]))
    start, stop = edges[:-1], edges[1:]
    mass = mass_between(start, stop)
    # Neighbours are shifted in opposite senses, which cancels most of the error.
    shift = (np.arange(_REPLICATES)[:, None] + 0.5) / _REPLICATES
    step = np.arange(shifts)
    share = ((step + np.where(step % 2, shift, 1 - shift)) / shifts)[..., None]
    below, above = special.expit(start) + share * mass, special.expit(-stop) + (1 - share) * mass
    column = np.searchsorted(special.logit(grid.y_edges[1:-1]), (start + stop) / 2)
    # The outermost strips stand for all beyond them, which shrink at the same ratio.
    mass[[0, -1]] *= [1 / (1 - ratio) if ratio < 1 - 1e-4 else np.inf for _, ratio in tails]
    return _Bins(margin.quantile(below, above), mass, column)


def _cell_integrals(
    grid: Gridded, function: Function, rows: Array, scores: Array, y: Array, weights: Array
) -> tuple[Array, Array]:
    """The integrals of the function, and of its absolute value, over each row and bin."""
    firsts = np.flatnonzero(np.diff(scores, prepend=-np.inf))
    counts = np.diff(firsts, append=len(scores))
    group = np.repeat(np.arange(len(firsts)), counts)
    # Points with one score share one span of the first axis.
    levels = np.append(firsts, len(scores)) / len(scores)
    cuts = np.union1d(levels, grid.x_edges)
    piece = [np.searchsorted(edges[1:-1], cuts[:-1], "right") for edges in (grid.x_edges, levels)]
    shape = len(grid.x_edges) - 1, len(firsts)
    overlap = csc_array((np.diff(cuts) / counts[piece[1]], tuple(piece)), shape=shape)
    shifts, count = y.shape
    # A golden stride spreads any run of points over a bin, and each bin starts at another place.
    turn = np.arange(shifts)[:, None] * (int(0.618 * shifts) | 1) + 5 * np.arange(count)
    y = y[turn % shifts, np.arange(count)]
    total, size = np.zeros((shape[0], count)), np.zeros(())
    for part in blocks(len(rows), 4 * count * (rows.shape[1] + 2)):
        paired = y[np.arange(part.start, part.stop) % shifts]
        values = function(np.repeat(rows[part], count, axis=0), paired.ravel()).reshape(-1, count)
        if not np.isfinite(values).all():
            i, b = np.argwhere(~np.isfinite(values))[0]
            raise ValueError(
                f"f is {values[i, b]} at x = {rows[part][i]}, y = {paired[i, b]:g}, "
                "where the margins have mass"
            )
        size = size + np.abs(values).sum(axis=0) @ weights / len(rows)
        owners = group[part]
        if owners[-1] - owners[0] + 1 < len(owners):
            values = np.add.reduceat(values, np.flatnonzero(np.diff(owners, prepend=-1)))
        total += overlap[:, owners[0] : owners[-1] + 1] @ values
    return total, size


def _weights(
    grid: Gridded, function: Function, points: Points, size: int, tails: list[tuple[float, float]]
) -> tuple[csr_array, float]:
    """The integral over each cell under independence, and the mean absolute value.

    There is a column for each replicate, and then two that flag cells at +inf and at -inf.
    """
    rng, bins = generator(size), _bins(grid, tails, size // _POINTS_PER_SHIFT)
    finite = np.where(np.isfinite(bins.mass), bins.mass, 0.0)
    rows, columns = len(grid.x_edges) - 1, len(grid.y_edges) - 1
    totals, sizes = zip(
        *(_cell_integrals(grid, function, *points(size, rng), y, finite) for y in bins.values),
        strict=True,
    )
    merge = csr_array((finite, (np.arange(len(finite)), bins.column)), (len(finite), columns))
    flags = np.zeros((rows, columns, 2))
    for b in np.flatnonzero(np.isinf(bins.mass)):
        edge = np.sum([total[:, b] for total in totals], axis=0)
        flags[:, bins.column[b]] += np.column_stack([edge > 0, edge < 0])
    weights = [(total @ merge).ravel() for total in totals]
    return csr_array(np.column_stack([*weights, flags.reshape(-1, 2)])), float(np.mean(sizes))


def _estimate(grid: Gridded, weights: csr_array, scale: float, grain: float) -> Estimate:
    j, h = np.divmod(np.arange(weights.shape[0]), len(grid.y_edges) - 1)
    u, v = (
        Intervals(grid.x_edges[j], grid.x_edges[j + 1]),
        Intervals(grid.y_edges[h], grid.y_edges[h + 1]),
    )
    values, flags = np.hsplit(grid.copulas.integrate(u, v, weights), [_REPLICATES])
    scale = max(scale, np.abs(values).mean())
    error = np.hypot(np.sqrt(values.var(axis=1, ddof=1).mean() / _REPLICATES), grain * scale)
    return Estimate(from_signed_parts(np.column_stack([values.mean(axis=1), flags])), error, scale)


def integral(
    draws: JointDraws, function: Function, points: Points, limit: Tolerance, listed: bool
) -> Answer:
    """E[function(X, Y)] under each of the draws, whose first margin is that of the score.

    ``listed`` says that the points are those of a register, and so may be the whole law.
    """
    pilots, size = points(64, generator(0))[0], _FIRST_SIZE
    # The pilot draws and then all the draws come with the same grid.
    known: dict[tuple[int, bytes, bytes], tuple[csr_array, float]] = {}

    def estimate(part: JointDraws, cells: int) -> Estimate:
        nonlocal size
        grid = gridded(part, cells)
        tails = [_tail(grid.y, function, pilots, upper, limit.relative) for upper in (False, True)]
        cost = _REPLICATES * (len(grid.y_edges) + 64) * (pilots.shape[1] + 2)
        while True:
            if (key := (size, grid.x_edges.tobytes(), grid.y_edges.tobytes())) not in known:
                known[key] = _weights(grid, function, points, size, tails)
            # Evenly spread sets can all agree, and yet all be out by a fraction of a point.
            result = _estimate(grid, *known[key], 0.0 if listed else 0.25 / size)
            enough = result.error <= limit.allowed(result.scale, result.values) and result.scale > 0
            if enough or np.isinf(result.values).all() or 4 * size * cost > _BUDGET[limit.strict]:
                return result
            size *= 4

    answer = converged(draws, estimate, limit)
    if answer.error == 0 and not listed and not answer.values().any():
        # What no point has met may still be rarer than one of them.
        return answer._replace(error=1 / (_REPLICATES * size))
    return answer

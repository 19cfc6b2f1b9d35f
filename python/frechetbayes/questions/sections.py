"""A function of (x, y) averaged over a known margin of x, which leaves a curve in y."""

from collections.abc import Callable

import numpy as np
from scipy import special

from .._types import Array
from ..draws.copula import blocks, spread
from ..draws.grid import WHOLE
from ..draws.margin import Atoms, Margin
from ..laws.roots import least_float
from .axis import FIRST_EXTENT, LAST_EXTENT, AtomAxis, Axis, axis_of, usable_extent
from .mesh import Function
from .pushforward import Curve, Slices, bumps

#: A margin with no more values than this is summed over them all.
_LISTED = 4096

#: A curve is evaluated at every one of up to this many atoms.
_EVALUATED = 2**14

_FINEST = 2**15


def _table(function: Function, x: Array, y: Array) -> Array:
    """The function at every pair, of shape (len(y), *x.shape)."""
    return function(np.tile(x.ravel(), len(y)), np.repeat(y, x.size)).reshape(len(y), *x.shape)


def slices_of(margin: Margin, function: Function) -> Slices:
    """The function's own curves in y, at a few values of x."""
    x = np.unique(margin.ppf((np.arange(24) + 0.5) / 24))
    return lambda y: _table(function, x, y).T


def _blockwise(curve: Curve, cost: int) -> Curve:
    return lambda y: np.concatenate([[], *(curve(y[part]) for part in blocks(len(y), 16 * cost))])


def _summed(margin: Margin, function: Function) -> Curve | None:
    if margin.atoms is None or len(margin.atoms.values) > _LISTED:
        return None
    values, mass = margin.atoms
    return _blockwise(lambda y: _table(function, values, y) @ mass, len(values))


def _crossed(margin: Margin, event: Function, grid: Array, middle: int) -> Curve:
    """The probability of each section, from where it begins and ends between grid points."""

    def probability(y: Array) -> Array:
        inside = _table(event, grid, y)
        row, left = np.nonzero(inside[:, 1:] != inside[:, :-1])
        after, at = inside[row, left + 1], y[row]
        edge = least_float(lambda x: event(x, at) == after, grid[left], grid[left + 1])
        low, high = margin.spans(edge)
        # Each edge is measured from the nearer end of the line, so that tails keep their digits.
        beyond = np.where(left < middle, -low, margin.sf(edge) + (high - low))
        return np.clip(inside[:, middle] + np.bincount(row, (2 * after - 1) * beyond, len(y)), 0, 1)

    return _blockwise(probability, len(grid))


def event_section(margin: Margin, event: Function, pilots: Array) -> Curve | None:
    """y -> P(event(X, y)); None if at some of ``pilots`` the event is too ragged to trace."""
    if (curve := _summed(margin, event)) is not None:
        return curve
    logits = np.concatenate([np.arange(3, FIRST_EXTENT), np.arange(FIRST_EXTENT, LAST_EXTENT, 18)])
    lower, upper = (
        special.expit(-logits[logits <= usable_extent(margin, side, LAST_EXTENT)])
        for side in (False, True)
    )
    tails = np.concatenate([margin.ppf(lower), margin.isf(upper)])
    bulk = margin.ppf(np.arange(1, _FINEST) / _FINEST)

    def traced(stride: int) -> Curve:
        grid = np.union1d(tails, bulk[stride - 1 :: stride])
        return _crossed(margin, event, grid, int(np.searchsorted(grid, bulk[len(bulk) // 2])))

    finest = traced(1)(pilots)
    for stride in (128, 32, 8, 2):
        if np.allclose(traced(stride)(pilots), finest, rtol=1e-9, atol=1e-14):
            return traced(stride // 2)
    return None


def _refined(
    axis: Axis, function: Callable[[Array, Array], Array], roots: Array, tolerance: float
) -> tuple[Array, Array, Array, Array]:
    """Split each row's panels until each has an error below ``tolerance`` of the row's size.

    ``roots`` holds the function on the root panels, of shape (rows, panels, 5), and
    ``function(nodes, rows)`` gives more. Returns each leaf's row, panel, values and error.
    """
    row, panel = np.divmod(np.arange(len(roots) * axis.roots), axis.roots)
    values, done, spent = roots.reshape(-1, 5), [], 0
    allowed = tolerance * _parts(axis, np.abs(roots)).sum(axis=1)
    while True:
        panels = axis.panels
        errors = np.abs(np.einsum("ni,ni->n", values, panels.errors[panel])) * panels.mass[panel]
        split = (
            (errors > allowed[row]) & axis.divisible(panel) & (spent < 2**16 + 2**10 * len(roots))
        )
        done.append((row[~split], panel[~split], values[~split], errors[~split]))
        if not split.any():
            row, panel, values, errors = map(np.concatenate, zip(*done, strict=True))
            return row, panel, values, errors
        first = axis.split(panel[split])
        row, panel = np.tile(row[split], 2), np.concatenate([first, first + 1])
        values = function(axis.panels.nodes[panel].ravel(), np.repeat(row, 5)).reshape(-1, 5)
        spent += len(row)


def _parts(axis: Axis, roots: Array) -> Array:
    """The integral over each root panel, of shape (rows, panels)."""
    weights = (axis.panels.weights * axis.panels.mass[:, None])[: axis.roots]
    return np.einsum("rpi,pi->rp", roots, weights)


def function_section(margin: Margin, f: Function, pilots: Array, tolerance: float) -> Curve | None:
    """y -> E f(X, y), which is NaN where that does not converge; None if a tail is too heavy."""
    if (curve := _summed(margin, f)) is not None:
        return curve
    extent = np.full(2, FIRST_EXTENT)
    while True:
        axis = axis_of(margin, WHOLE, extent, 1, 0.5)
        sizes = _parts(axis, np.abs(_table(f, axis.panels.nodes, pilots)))
        if not np.isfinite(sizes).all() or not sizes.any():
            return None
        heavy = (sizes[:, [0, -1]] > tolerance * sizes.sum(axis=1, keepdims=True)).any(axis=0)
        heavy &= np.array(axis.strips) > 0
        if not heavy.any():
            break
        if (extent[heavy] == LAST_EXTENT).any():
            return None
        extent[heavy] = np.minimum(2 * extent[heavy], LAST_EXTENT)
    nodes = axis.panels.nodes

    def mean(y: Array) -> Array:
        nonlocal axis
        # An axis keeps the halves that it has made, which later calls reuse, until they pile up.
        if len(axis.panels.mass) > 2**15:
            axis = axis_of(margin, WHOLE, extent, 1, 0.5)
        with np.errstate(invalid="ignore", over="ignore"):
            row, panel, values, errors = _refined(
                axis, lambda x, rows: f(x, y[rows]), _table(f, nodes, y), tolerance
            )
            parts = np.einsum("ni,ni->n", values, axis.panels.weights[panel])
            parts *= axis.panels.mass[panel]
            converged = np.bincount(row, errors) <= 1e4 * tolerance * np.bincount(
                row, np.abs(parts)
            )
            return np.where(converged, np.bincount(row, parts), np.nan)

    return _blockwise(mean, nodes.size // 4)


def condensed(
    atoms: Atoms, curve: Curve, slices: Slices, tolerance: float
) -> tuple[Array, Array, float]:
    """A costly curve at some of the atoms, weights that stand for them all, and the error."""
    if len(atoms.values) <= _EVALUATED:
        return curve(atoms.values), atoms.mass, 0.0
    axis = AtomAxis(atoms, WHOLE, 8, 0.5)
    nodes = np.unique(np.searchsorted(atoms.values, axis.panels.nodes))
    scanned = np.union1d(nodes, spread(len(atoms.values), 2**16))
    peaks = scanned[bumps(slices, atoms.values[scanned], np.searchsorted(scanned, nodes))]
    if len(peaks):
        axis = AtomAxis(atoms, np.union1d(WHOLE, np.cumsum(atoms.mass)[peaks]), 8, 0.5)
    roots = curve(axis.panels.nodes.ravel()).reshape(1, -1, 5)
    _, panel, values, errors = _refined(axis, lambda y, _: curve(y), roots, tolerance)
    weights = axis.panels.weights[panel] * axis.panels.mass[panel, None]
    return values[weights > 0], weights[weights > 0], float(errors.sum())

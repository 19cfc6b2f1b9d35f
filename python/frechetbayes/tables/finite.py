"""Finite populations: the individuals outside the sample, and whole individuals."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from scipy import special

from .._types import Array
from .constraints import Constraints, summed
from .draws import Remainder
from .layout import Layout
from .support import incidence, rounding, support

#: An empty cell keeps this share of its mean while raking, in case the totals need the cell.
_RESERVE = 1e-11

#: The most nodes of one search for a whole table. A count, so that runs repeat exactly.
_MOST_NODES = 2000


def unseen(layout: Layout, counts: Array, possible: Array) -> tuple[Remainder, Array]:
    """The part of the population that is not in the sample, and the cells that it can fill."""
    if layout.total is None:
        raise ValueError(
            "replace=False needs the size of the population; give the margins as totals"
        )
    left, margins = layout.total - counts.sum(), []
    for margin in (margin for margin in layout.margins if margin.known):
        scale = layout.total / margin.values.sum()
        seen = summed(counts, margin.axes, counts.ndim)
        values = scale * margin.values - seen
        if values.min() < -1e-6 - (scale != 1) * scale * rounding(margin.values):
            at = np.unravel_index(values.argmin(), values.shape)
            raise ValueError(
                f"with replace=False the sample must be part of the population, but it has "
                f"{seen[at]:,.0f} of {layout.title(margin.axes)} {layout.cell(at, margin.axes)!r}, "
                f"whose total is {scale * margin.values[at]:,.10g}"
            )
        margins.append(margin._replace(values=values * (values > 1e-6)))
    if left <= -0.5:
        raise ValueError(
            f"with replace=False the sample cannot exceed the population of {layout.total:,.10g}"
        )
    if left < 0.5:
        return Remainder(
            Constraints.of(layout.shape, []), counts.ravel() / counts.sum(), 0.0
        ), possible
    try:
        shares, table = support(
            Layout(layout.variables, tuple(margins), left, ~possible.reshape(layout.shape))
        )
    except ValueError as error:
        raise ValueError(f"with replace=False, for the rest of the population {error}") from None
    constraints = Constraints.of(layout.shape, shares)
    return Remainder(constraints, counts.ravel() / layout.total, left / layout.total), table > 0


def realised(
    tables: Array, constraints: Constraints, size: float, rng: np.random.Generator
) -> Array:
    """The shares among ``size`` individuals drawn from each table, raked to the totals."""
    constraints.rake(tables, tolerance=1e-4)
    shares = rng.poisson(size * tables) / size + _RESERVE * tables
    constraints.rake(shares)
    shares[shares < 100 * _RESERVE * tables] = 0
    return shares


def whole_table(
    layout: Layout, mass: Array, size: int, rng: np.random.Generator
) -> tuple[Array, int]:
    """Whole counts near ``size * mass``, and by how many in all they miss the known totals.

    Each cell is rounded up with a probability equal to its fraction, as far as the totals allow.
    A total that is not whole is met by either of its neighbours.
    """
    known = [margin.axes for margin in layout.margins if margin.known]
    margins = [(axes, size * summed(mass, axes, mass.ndim)) for axes in (*known, ())]
    constraints, slack = Constraints.of(mass.shape, margins), 1e-6 + 1e-9 * size
    least, most = np.floor(constraints.targets + slack), np.ceil(constraints.targets - slack)
    expected = size * mass.ravel()
    floors = np.floor(expected + 1e-6)
    fractions = expected - floors
    # A cell is rounded up if its priority is positive, so the priorities near 0 are a toss-up.
    priorities = special.logit(fractions.clip(1e-12, 1 - 1e-12)) + rng.logistic(size=mass.size)
    priorities[expected == 0] = -1e9
    _balance(priorities, constraints, np.rint(constraints.targets - constraints.sums(floors)))
    counts, matrix = floors + (priorities > 0), incidence(constraints)

    def missed() -> Array:
        sums = constraints.sums(counts)
        return np.maximum(least - sums, sums - most).clip(0)

    for cells, radius in _neighbourhoods(priorities, constraints, expected > 0):
        if not missed().any():
            break
        sums, now, low = constraints.sums(counts), counts[cells], floors[cells]
        room = low + 1 + radius - now, now - np.maximum(low - radius, 0)
        change, left = _adjustment(matrix[:, cells], least - sums, most - sums, room, radius > 0)
        if left < missed().sum():
            counts[cells] += change
    return counts.astype(np.int64), int(missed().sum())


def _ranks(values: Array, groups: Array) -> tuple[Array, Array]:
    """The order that sorts by group and then by value, and the ranks within the groups."""
    order = np.lexsort((values, groups))
    return order, np.arange(len(order)) - np.searchsorted(groups[order], groups[order])


def _balance(priorities: Array, constraints: Constraints, wanted: Array) -> None:
    """Shift the priorities within each total in turn, until the ``wanted`` number are positive."""
    for groups in [*constraints.groups] * 8:
        order, ranks = _ranks(-priorities, groups)
        values, gaps = priorities[order].clip(-40, 40), ranks - wanted[groups[order]]
        last, first = np.full((2, len(wanted)), [[40.0], [-40.0]])
        last[groups[order][gaps == -1]], first[groups[order][gaps == 0]] = (
            values[gaps == -1],
            values[gaps == 0],
        )
        priorities -= np.clip(0, first + 1e-9, last - 1e-9)[groups]


def _neighbourhoods(
    priorities: Array, constraints: Constraints, possible: Array
) -> Iterator[tuple[Array, int]]:
    """Ever larger sets of cells to change, and how far beyond its two roundings each may go."""
    ranks = np.full(len(priorities), len(priorities))
    for groups in constraints.groups:
        order, own = _ranks(np.abs(priorities), groups)
        ranks[order] = np.minimum(ranks[order], own)
    for count in 3, 10, 40:
        yield np.flatnonzero(possible & (ranks < count) & (np.abs(priorities) < 12)), 0
    yield np.flatnonzero(possible), 1
    yield np.flatnonzero(possible), 10


def _adjustment(
    matrix: Any, least: Array, most: Array, room: tuple[Array, Array], fewest: bool
) -> tuple[Array, float]:
    """Whole changes of the cells, within their ``room`` up and down, that best put the totals in
    range; and by how much they still miss. With ``fewest``, small changes are preferred."""
    from scipy import optimize, sparse

    totals, cells = matrix.shape
    # The last total is the population's size, which is never given up.
    slack = sparse.eye_array(totals, totals - 1)
    costs = np.append(np.full(2 * cells, fewest * 1e-4), np.ones(2 * totals - 2))
    best = optimize.milp(
        costs,
        integrality=1,
        bounds=(0, np.concatenate([*np.maximum(room, 0), np.full(2 * totals - 2, np.inf)])),
        constraints=(sparse.hstack([matrix, -matrix, slack, -slack]), least, most),
        options={"node_limit": _MOST_NODES, "mip_rel_gap": 0.2},
    )
    if best.x is None:
        return np.zeros(cells), np.inf
    up, down, missed = np.split(np.rint(best.x), [cells, 2 * cells])
    return up - down, missed.sum()

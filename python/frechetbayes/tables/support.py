"""Whether any table has the given totals and zeros, and which cells such tables can fill."""

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from .._types import Array
from .labels import Categories, listed

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: No rounding explains totals that differ by more than this share.
_MOST_ROUNDING = 0.025

#: Shares below this are the rounding of floating point.
_DUST = 1e-12

#: The least share of a category that is not empty.
LEAST_SHARE = 1e-10


class Support(NamedTuple):
    """The shares of the rows and columns, the cells that can have mass, and their blocks.

    Columns have the same number in ``blocks`` when a path of possible cells joins them.
    """

    rows: Array
    columns: Array
    possible: Array
    blocks: Array


def _rounding(totals: Array) -> float:
    """The most by which rounding at the last digit shown could have moved the sum."""
    top = int(np.log10(totals.max()))
    for unit in 10.0 ** np.arange(top, top - 8, -1):
        if np.allclose(totals / unit, np.rint(totals / unit), rtol=2e-7, atol=0):
            return min(unit / 2 * len(totals), _MOST_ROUNDING * totals.sum())
    return 1e-6 * totals.sum()


def population(rows: Array, columns: Array) -> float | None:
    """The total that the two sides share, up to rounding; None if both are shares."""
    sums = [side.sum() for side in (rows, columns)]
    for name, total in zip(("rows", "columns"), sums, strict=True):
        if not 0 < total < np.inf:
            raise ValueError(f"{name} must have a positive, finite sum, not {total}")
    slack = [_rounding(side) for side in (rows, columns)]
    totals = [total for total, room in zip(sums, slack, strict=True) if abs(total - 1) > room]
    fractions = any(abs(t - 1) < 0.5 for t in totals)
    agree = abs(sums[0] - sums[1]) <= min(sum(slack), _MOST_ROUNDING * max(sums))
    if not agree and (len(totals) == 2 or fractions):
        raise ValueError(
            f"rows and columns must have the same total, but they sum to {sums[0]:.10g} and "
            f"{sums[1]:.10g}; correct them, or pass each as shares that sum to 1"
        )
    return float(totals[0]) if totals and not fractions else None


def support(rows: Categories, columns: Categories, zeros: Array) -> Support:
    """Raises with the reason if no table fits."""
    r, c = (_shares(side) for side in (rows, columns))
    allowed = ~zeros & np.outer(r > 0, c > 0)
    if not zeros.any():
        return Support(r, c, allowed, np.zeros(len(c), int))
    from scipy.sparse.csgraph import connected_components

    flow, stuck = _greatest_flow(allowed, r, c)
    if stuck is not None:
        raise ValueError(_reason(rows, columns, allowed, stuck, r, c))
    # A cell can take mass only if moving it there can be balanced round a cycle of other cells.
    parts = connected_components(_moves(allowed, flow), connection="strong")[1]
    by_row, by_column = parts[: len(r)], parts[len(r) :]
    needs, holds = (
        np.bincount(p, w, len(parts))[by_column] for p, w in ((by_row, r), (by_column, c))
    )
    c = c * needs / np.where(c > 0, holds, 1)
    return Support(r, c, allowed & (by_row[:, None] == by_column), by_column)


def _shares(side: Categories) -> Array:
    shares = side.totals / side.totals.sum()
    if (tiny := (shares < LEAST_SHARE) & (side.totals > 0)).any():
        raise ValueError(
            f"{side.name} must have shares of 0 or at least {LEAST_SHARE:g}, but that of "
            f"{side.labels[tiny.argmax()]!r} is {shares[tiny][0]:.3g}; set it to 0 or merge it"
        )
    return shares


def _moves(allowed: Array, flow: Array) -> "csr_array":
    """Rows, then columns: a row can send to an allowed column, which can return what it got."""
    from scipy.sparse import csr_array

    (j, h), (back_j, back_h), size = np.nonzero(allowed), np.nonzero(flow > _DUST), sum(flow.shape)
    links = np.append(j, len(flow) + back_h), np.append(len(flow) + h, back_j)
    return csr_array((np.ones(len(links[0])), np.array(links, np.int32)), shape=(size, size))


def _greatest_flow(allowed: Array, rows: Array, columns: Array) -> tuple[Array, Array | None]:
    """A table within the zeros by shortest augmenting paths, or a set of rows that has no room."""
    from scipy.sparse.csgraph import breadth_first_order

    flow, room, count = np.zeros(allowed.shape), columns.copy(), len(rows)
    for j, need in enumerate(rows):
        offered = room * allowed[j]
        flow[j] = np.clip(need - (offered.cumsum() - offered), 0, offered)
        room -= flow[j]
        while (short := need - flow[j].sum()) > _DUST:
            reached, before = breadth_first_order(_moves(allowed, flow), j)
            ends = reached[reached >= count]
            if not len(ends := ends[room[ends - count] > _DUST / len(room)]):
                return flow, reached[reached < count]
            path = [ends[0]]
            while path[-1] != j:
                path.append(before[path[-1]])
            h, i = np.array(path[::2]) - count, np.array(path[1::2])
            moved = flow[i[:-1], h[1:]].min(initial=min(short, room[h[0]]))
            flow[i, h] += moved
            flow[i[:-1], h[1:]] -= moved
            room[h[0]] -= moved
    return flow, None


def _reason(
    rows: Categories, columns: Categories, allowed: Array, stuck: Array, r: Array, c: Array
) -> str:
    # The same fault can be told from the other side; the shorter account is the clearer.
    open_ = allowed[stuck].any(axis=0)
    others = np.flatnonzero(~open_ & (c > 0))
    accounts = [
        ("row", "column", rows, columns, np.sort(stuck), np.flatnonzero(open_), r, c),
        (
            "column",
            "row",
            columns,
            rows,
            others,
            np.flatnonzero(allowed[:, others].any(axis=1)),
            c,
            r,
        ),
    ]
    shortest = len(others) + 3 < len(stuck)
    line, across, side, other, needy, partners, needs, holds = accounts[shortest]

    def named(kind: str, of: Categories, at: Array) -> str:
        return f"{kind}{'s' * (len(at) > 1)} {listed([of.labels[i] for i in at])}"

    total, several = side.totals.sum(), len(needy) > 1
    offer = (
        f"only {named(across, other, partners)}, with {total * holds[partners].sum():.10g} in all"
    )
    return (
        f"no table fits the totals and zeros: {named(line, side, needy)} need{'s' * (not several)} "
        f"{total * needs[needy].sum():.10g}, but zeros leaves {'them' if several else 'it'} "
        f"{offer if len(partners) else 'no cell'}; remove a zero or correct the totals"
    )

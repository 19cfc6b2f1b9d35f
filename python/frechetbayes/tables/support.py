"""Whether any table has the known totals and the zeros, and which cells such tables can fill."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from .constraints import Constraints, summed
from .layout import Layout, Totals, listed

#: No rounding explains totals that differ by more than this share of the population.
_MOST_ROUNDING = 0.025

#: Margins that agree two by two, yet fit no table, are moved by at most this share to fit one.
_MOST_ADJUSTMENT = 1e-3

#: The least share of a total that is not 0.
LEAST_SHARE = 1e-10


class Support(NamedTuple):
    """The known margins, as shares that agree, and the flat table of greatest entropy with them."""

    margins: list[tuple[tuple[int, ...], Array]]
    table: Array


def _unit(totals: Array) -> float:
    """The last digit shown, or 5 if every total is a multiple of 5."""
    top = int(np.log10(totals.max()))
    for unit in 10.0 ** np.arange(top, top - 8, -1):
        if np.allclose(totals / unit, np.rint(totals / unit), rtol=2e-7, atol=0):
            return 5.0 if unit == 1 and not (totals % 5).any() else unit
    return 2e-6 * totals.mean()


def rounding(totals: Array, count: int | None = None) -> float:
    """The most by which rounding could have moved the sum of ``count`` of the totals, or of all."""
    return min(_unit(totals) / 2 * (count or totals.size), _MOST_ROUNDING * totals.sum())


def population(margins: Sequence[Totals], titles: Sequence[str]) -> float | None:
    """The total that the known margins share, up to rounding; None if all of them are shares."""
    for margin, title in zip(margins, titles, strict=True):
        if not 0 < (total := margin.values.sum()) < np.inf:
            raise ValueError(f"{title} must have a positive, finite sum, not {total}")
    sums = [
        (title, float(margin.values.sum()), rounding(margin.values))
        for margin, title in zip(margins, titles, strict=True)
        if margin.known
    ]
    if not sums:
        # The totals of an estimated margin may also be the counts of its own sample.
        scales = [(m.values.sum(), rounding(m.values), m.size) for m in margins]
        return next((float(t) for t, slack, n in scales if t > max(n, 100) + slack), None)
    # Shares and percentages stand beside totals of any size that cannot be a slip for theirs.
    for whole in 1, 100:
        others = [entry for entry in sums if abs(entry[1] - whole) > entry[2]]
        if others and all(abs(total - whole) >= whole / 2 for _, total, _ in others):
            sums = others
    (first, total, slack), *others = sums
    for title, other, room in others:
        if abs(total - other) > min(slack + room, _MOST_ROUNDING * max(total, other)):
            raise ValueError(
                f"{first} and {title} must have the same total, but they sum to {total:.10g} and "
                f"{other:.10g}; correct them, or pass each as shares that sum to 1"
            )
    return None if abs(total - 1) < 0.5 else total


def support(layout: Layout) -> Support:
    """Raises with the reason if no table fits."""
    known = [margin for margin in layout.margins if margin.known]
    margins: list[tuple[tuple[int, ...], Array]] = []
    for margin in known:
        margins.append((margin.axes, _reconciled(layout, margin, known, margins)))
    constraints = Constraints.of(layout.shape, margins)
    allowed = constraints.targets[constraints.groups].min(axis=0) > 0
    if layout.zeros is not None:
        allowed &= ~layout.zeros.ravel()
    if (table := _greatest_entropy(constraints, allowed)) is not None:
        return Support(margins, table)
    mass, prices = _greatest_mass(constraints, allowed)
    slack = sum(rounding(margin.values) / margin.values.sum() for margin in known)
    if 1 - mass.sum() <= min(slack, _MOST_ADJUSTMENT):
        mass = mass.reshape(layout.shape) / mass.sum()
        moved = [(axes, summed(mass, axes, mass.ndim)) for axes, _ in margins]
        constraints = Constraints.of(layout.shape, moved)
        allowed &= constraints.targets[constraints.groups].min(axis=0) > 0
        if (table := _greatest_entropy(constraints, allowed)) is not None:
            return Support(moved, table)
    raise ValueError(_conflict(layout, margins, prices))


def _reconciled(
    layout: Layout,
    margin: Totals,
    known: Sequence[Totals],
    earlier: Sequence[tuple[tuple[int, ...], Array]],
) -> Array:
    """The shares of a margin, raked to agree with the earlier ones wherever they overlap."""
    title, total = layout.title(margin.axes), margin.values.sum()
    shares, overlaps = margin.values / total, []
    if (tiny := (shares < LEAST_SHARE) & (shares > 0)).any():
        raise ValueError(
            f"{title} must have shares of 0 or at least {LEAST_SHARE:g}, but that of "
            f"{layout.cell(np.argwhere(tiny)[0], margin.axes)!r} is {shares[tiny][0]:.3g}; "
            "set it to 0 or merge it"
        )
    for other, (axes, theirs) in zip(known, earlier, strict=False):
        if not (common := [axis for axis in margin.axes if axis in axes]):
            continue
        places = [margin.axes.index(axis) for axis in common]
        own = summed(shares, places, shares.ndim)
        theirs = summed(theirs, [axes.index(axis) for axis in common], len(axes))
        slack = sum(
            (rounding(values, values.size // own.size) + own * rounding(values)) / values.sum()
            for values in (margin.values, other.values)
        )
        excess = (
            np.abs(own - theirs) - np.minimum(slack, _MOST_ROUNDING) + ((own == 0) & (theirs > 0))
        )
        if excess.max() > 0:
            at, scale = np.unravel_index(excess.argmax(), own.shape), layout.total or 1
            raise ValueError(
                f"the margins {layout.title(axes)} and {title} conflict: they give "
                f"{scale * theirs[at]:.10g} and {scale * own[at]:.10g} for {layout.title(common)} "
                f"{layout.cell(at, common)!r}; correct one, or pass it as Estimated(totals, size)"
            )
        overlaps.append((places, theirs))
    raked = shares.ravel().copy()
    met = Constraints.of(shares.shape, overlaps).meets(raked, tolerance=1e-13)
    return raked.reshape(shares.shape) if met else shares


def _greatest_entropy(constraints: Constraints, allowed: Array) -> Array | None:
    """The raked table, without the cells that the totals force to 0; None if there is none."""
    table = allowed.astype(float)
    if not constraints.meets(table, tolerance=1e-8):
        return None
    # Such a cell falls in step with the error of the totals, where any other has settled.
    rough = table.copy()
    constraints.meets(table, tolerance=1e-12)
    table[table < 0.2 * rough] = 0
    return table if constraints.meets(table) else None


def incidence(constraints: Constraints) -> Any:
    """The sparse matrix that gives the totals of a flat table."""
    from scipy import sparse

    totals, cells = constraints.groups, np.indices(constraints.groups.shape)[1]
    shape = len(constraints.targets), totals.shape[1]
    return sparse.csc_array((np.ones(totals.size), (totals.ravel(), cells.ravel())), shape)


def _greatest_mass(constraints: Constraints, allowed: Array) -> tuple[Array, Array]:
    """The largest table within every total, and the price of each total in the dual programme."""
    from scipy import optimize

    mass, scale = np.zeros(len(allowed)), 1e6
    if not allowed.any():
        return mass, 0 * constraints.targets
    best = optimize.linprog(
        -np.ones(allowed.sum()),
        incidence(constraints)[:, allowed],
        scale * constraints.targets,
        method="highs-ipm",
    )
    mass[allowed] = np.maximum(best.x, 0) / scale
    return mass, -best.ineqlin.marginals


def _conflict(
    layout: Layout, margins: Sequence[tuple[tuple[int, ...], Array]], prices: Array
) -> str:
    """Every allowed cell adds to a total that has a price, and those totals are too small."""
    ends = np.cumsum([shares.size for _, shares in margins])
    binding = [
        own.reshape(m[1].shape) > 1e-6
        for own, m in zip(np.split(prices, ends), margins, strict=False)
    ]
    involved = [i for i, own in enumerate(binding) if own.any()]
    zeros = layout.zeros is not None and bool(layout.zeros.any())
    opening = "no table fits the totals" + " and zeros" * zeros
    advice = "remove a zero or correct the totals" if zeros else "correct the totals"
    if len(margins) <= 2 or (len(involved) == 2 and zeros and np.allclose(prices, prices.round())):
        involved = involved if len(margins) > 2 else [0, len(margins) - 1]

        def account(i: int, j: int) -> tuple[int, str]:
            needy = ~binding[i] & (margins[i][1] > 0)
            (needs, needed), (offers, offered) = named(i, needy), named(j, binding[j] & (i != j))
            several = needy.sum() > 1
            offer = f"only {offers}, with {offered} in all" if offers else "no cell"
            return needy.sum(), (
                f"{needs} need{'s' * (not several)} {needed}, but zeros leaves "
                f"{'them' if several else 'it'} {offer}"
            )

        def named(i: int, chosen: Array) -> tuple[str, str]:
            axes, shares = margins[i]
            title = layout.title(axes)
            title = (
                {"rows": "row", "columns": "column"}.get(title, title)
                if chosen.sum() == 1
                else title
            )
            cells = listed([layout.cell(at, axes) for at in np.argwhere(chosen)])
            return (
                cells and f"{title} {cells}",
                f"{(layout.total or 1) * shares[chosen].sum():.10g}",
            )

        # The same fault can be told from the other side; the shorter account is the clearer.
        (count, first), (other, second) = account(*involved), account(*involved[::-1])
        return f"{opening}: {second if other + 3 < count else first}; {advice}"
    titles = [
        layout.title(margins[i][0])
        for i in (involved if len(involved) > 1 else range(len(margins)))
    ]
    room = prices @ np.concatenate([shares.ravel() for _, shares in margins])
    return (
        f"{opening}: the margins {', '.join(titles[:-1])} and {titles[-1]} conflict, and leave "
        f"room for only {room:.1%} of the population; {advice}, or pass one as "
        "Estimated(totals, size)"
    )

"""Any batch of draws as a grid under fixed margins, on which a function can be integrated."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..draws.binned import NO_CUTS, BinnedDraws, Bins, ConditionalBins
from ..draws.copula import blocks, spread
from ..draws.grid import WHOLE, independence
from ..draws.joint import JointDraws
from ..draws.margin import Margin
from ..warnings import AccuracyWarning, warn
from .coordinates import Ignored
from .mesh import Function, Gridded

#: Values of x and of y at which the grid must have an edge.
Cuts = tuple[Array, Array]

_PILOTS = 256
_TAIL_CUTS = 24
_SCANNED = 2**15
_MAX_SCANNED_ATOMS = 2**18
_MAX_CUTS = 4096
_MAX_CELLS = 2**19


def gridded(draws: JointDraws, cells: int, cuts: Cuts = (NO_CUTS, NO_CUTS)) -> Gridded:
    """The draws on about ``cells`` cells a side, unless they have a grid of their own."""
    copulas, x, y = draws
    if not (isinstance(x, Margin) and isinstance(y, Margin)):
        return Gridded(*BinnedDraws(draws, cells, cuts).resolved(cells), x.reference, y.reference)
    batch, x_edges, y_edges = copulas.resolved(cells)
    edges = Bins.of(x, x_edges, cells, cuts[0]).edges, Bins.of(y, y_edges, cells, cuts[1]).edges
    return Gridded(batch, *edges, x, y, source=copulas)


class Domain(NamedTuple):
    """Where a question integrates: the plane, or the line on which the variable ``given`` (0 for
    x, 1 for y) has a ``value``; and in either case, only where ``event`` is true."""

    event: Function | None = None
    cuts: Cuts = (NO_CUTS, NO_CUTS)
    given: int | None = None
    value: float = 0.0

    def is_exact(self, draws: JointDraws) -> bool:
        """Whether `grid` is the same for any number of cells."""
        copulas = draws.copulas
        return draws.known_margins and (copulas.piecewise_constant or copulas.direction != 0)

    def grid(self, draws: JointDraws, cells: int) -> Gridded:
        if self.given is not None:
            return self._line(draws.transposed() if self.given else draws, cells)
        if draws.copulas.direction and draws.known_margins:
            plane = Gridded(independence(), WHOLE, WHOLE, draws.x.reference, draws.y.reference)
            x, y = plane.x.cdf(self.cuts[0]), plane.y.cdf(self.cuts[1])
            edges = np.union1d(WHOLE, np.append(x, y if draws.copulas.direction > 0 else 1 - y))
            return plane.diagonal(draws.copulas.direction, edges, np.diff(edges))
        return gridded(draws, cells, self.cuts)

    def _line(self, draws: JointDraws, cells: int) -> Gridded:
        batch = ConditionalBins(draws, self.value, cells, self.cuts[1 - bool(self.given)])

        def coordinates(_: Array, other: Array) -> tuple[Array, Array]:
            fixed = np.full(len(other), self.value)
            return (other, fixed) if self.given else (fixed, other)

        source = draws.copulas if draws.known_margins and not draws.copulas.singular else None
        return Gridded(*batch.resolved(cells), Ignored(), draws.y.reference, coordinates, source)

    def restricted(self, function: Function, outside: float = 0.0) -> Function:
        """The function where the event is true, and the value ``outside`` elsewhere."""
        if (event := self.event) is None:
            return function
        return lambda x, y: np.where(event(x, y) > 0, function(x, y), outside)

    def cut_for(self, draws: JointDraws, function: Function) -> "Domain":
        """This domain, with cuts where the function jumps within the bins of a random margin.

        A draw gives its own mass only to whole bins, so without them the probability of a narrow
        event would vary too little between the draws.
        """
        if draws.known_margins:
            return self
        scans = [
            (np.array([self.value]), np.ones(1)) if axis == self.given else _scan(margin.reference)
            for axis, margin in enumerate(draws[1:])
        ]
        functions = [self.restricted(function), *filter(None, [self.event])]
        jumps = [
            np.zeros(0) if isinstance(margin, Margin) else _jumps(functions, scans, axis)
            for axis, margin in enumerate(draws[1:])
        ]
        counts = np.array([np.count_nonzero(sizes) for sizes in jumps])
        kept = np.minimum(counts, _MAX_CUTS)
        kept = (kept * min(1.0, np.sqrt(_MAX_CELLS / np.prod(kept + 64)))).astype(int)
        if (kept < counts).any():
            warn(
                f"the function jumps at {counts.max():,} values of a margin that is not known, and "
                f"only {kept.max():,} can be followed, so the posterior sd is understated",
                AccuracyWarning,
            )
        x, y = (
            np.append(own, values[np.argsort(-sizes)[:count]])
            for own, (values, _), sizes, count in zip(self.cuts, scans, jumps, kept, strict=True)
        )
        return self._replace(cuts=(x, y))

    def cut_near(self, draws: JointDraws, function: Function, level: float) -> "Domain":
        """This domain, with cuts in the tails of random margins that decide a far quantile.

        The draws' tails differ in shape there, so wide bins would make them too much alike.
        """
        tail, cuts = min(level, 1 - level), list(self.cuts)
        if draws.known_margins or tail > 0.05:
            return self
        levels = np.array([tail, 1 - tail, 0.5])
        x, y = (margin.reference.ppf(levels) for margin in draws[1:])
        table = function(x.repeat(3), np.tile(y, 3)).reshape(3, 3) * np.sign(level - 0.5)
        for axis, margin in enumerate(draws.pilots(_PILOTS)[1:]):
            outward = np.moveaxis(table, axis, 0)
            for side in np.flatnonzero((outward[:2] > outward[2]).any(axis=1)):
                if margin.size > 1 and axis != self.given:
                    tails = tail * np.array([[2.0, 1.0, 0.5]])
                    values = np.sort(margin.ppf(1 - tails if side else tails), axis=None)
                    ranks = special.ndtr(np.linspace(-2.9, 2.9, _TAIL_CUTS)) * len(values)
                    cuts[axis] = np.append(cuts[axis], values[ranks.astype(int)])
        return self._replace(cuts=(cuts[0], cuts[1]))


def _scan(margin: Margin) -> tuple[Array, Array]:
    """Closely spaced values of a margin, and their probabilities."""
    if margin.atoms is not None:
        chosen = spread(len(margin.atoms.values), _MAX_SCANNED_ATOMS)
        return margin.atoms.values[chosen], np.add.reduceat(margin.atoms.mass, chosen)
    tail = np.geomspace(1e-12, 32 / _SCANNED, 1024)
    levels = np.concatenate([tail, np.arange(33, _SCANNED - 32) / _SCANNED, 1 - tail[::-1]])
    values, which = np.unique(margin.ppf(levels), return_inverse=True)
    return values, np.bincount(which, np.gradient(levels))


def _jumps(functions: Sequence[Function], scans: list[tuple[Array, Array]], axis: int) -> Array:
    """The size of the jump after each scanned value of one variable, in the mean over the other.

    That mean is taken twice, over two sets of values where the function matters. Only what both
    show is a jump, since a slanting boundary meets each value at a different place.
    """
    rng, (values, mass) = np.random.default_rng(0), scans[axis]
    points = [np.repeat(v, rng.multinomial(_SCANNED, p / p.sum())) for v, p in scans]
    points[1] = rng.permutation(points[1])
    jumps, far = np.zeros(len(values) - 1), np.abs(np.cumsum(mass)[:-1] - 0.5) > 0.499
    if not len(jumps):
        return jumps
    for function in functions:
        sizes = np.nan_to_num(function(*points), posinf=0.0, neginf=0.0)
        sizes = np.abs(sizes - np.median(sizes))
        sizes = sizes / sizes.sum() if sizes.any() else None  # type: ignore[assignment]
        others = rng.choice(points[1 - axis], 32, p=sizes)
        means = np.empty((len(values), 2))
        for part in blocks(len(values), 256):
            pair = np.repeat(values[part], len(others)), np.tile(others, part.stop - part.start)
            table = np.nan_to_num(function(*pair[:: 1 - 2 * axis]), posinf=0.0, neginf=0.0)
            means[part] = table.reshape(-1, 2, 16).mean(axis=2)
        means /= np.abs(means).max() or 1.0
        variance = (mass @ (means - mass @ means) ** 2).mean()
        agreed = np.diff(means, axis=0).prod(axis=1) / (variance + 1e-20)
        agreed[agreed < 0.25] = 0.0
        # Far in a tail, steady growth is no jump, and only the few largest jumps can matter.
        padded = np.pad(agreed, 1, "edge")
        agreed[far & (agreed < 4 * np.minimum(padded[:-2], padded[2:]))] = 0.0
        agreed[np.flatnonzero(far)[np.argsort(-agreed[far])[4:]]] = 0.0
        jumps = np.maximum(jumps, agreed)
    return jumps

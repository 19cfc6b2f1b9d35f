"""Copulas of other libraries, and plain functions, as copulas of our own."""

from functools import cached_property
from typing import Any, Self

import numpy as np

from .._types import Array
from ..coupling import Questions
from ..draws.copula import CopulaDraws, blocks
from ..draws.grid import GridDraws, even_edges
from ..draws.intervals import Intervals
from ..draws.numeric import NumericDraws, tail_edges
from .base import Copula
from .libraries import Function, Functions, functions
from .quadrature import MARGIN_TOLERANCE, TabulatedCdf, exact_margins, mean_density

#: A source is only ever asked about the open square.
_INSIDE = 1e-300, 1 - 2.0**-53

#: A source that gives a cell less mass than minus this is no copula.
_NEGATIVE_TOLERANCE = 1e-5

#: A cdf that integrates point by point is asked about this many at most; a table does the rest.
_SLOW_POINTS = 2500


def as_copula(source: Any, name: str, *, check: bool = True) -> Copula:
    """Our own copula as it is, and any other adapted; ``name`` is the argument, for errors.

    Without ``check`` the source is recognised but not evaluated, which takes microseconds.
    """
    if isinstance(source, Copula):
        return source
    if getattr(source, "__name__", "") == "cdf" and isinstance(
        getattr(source, "__self__", 0), Copula
    ):
        return source.__self__
    if isinstance(source, Questions):
        raise TypeError(
            f"{name} must be one fixed copula, not {source!r}; take its .copula or .predictive()"
        )
    batch = ForeignDraws(source, name)
    return Foreign.of(batch.checked() if check else batch)


class Foreign(Copula):
    """A copula of another library, or a plain function."""

    _batch: "ForeignDraws"

    def __repr__(self) -> str:
        source = self._batch.source
        return f"Copula({getattr(source, '__name__', type(source).__name__)})"


class ForeignDraws(NumericDraws):
    """One copula, known through some of its cdf, its density and its conditional cdfs.

    What the source lacks comes from differences of its cdf, or from integrals of its density.
    """

    #: Whether this is the copula of the source's (V, U).
    flipped = False
    #: Whether the source was found to put mass on a curve.
    singular = False

    def __init__(self, source: Any, name: str) -> None:
        self.source, self.name = source, name
        _ = self._own

    @property
    def size(self) -> int:
        return 1

    def take(self, index: slice | Array) -> Self:
        return self

    def transposed(self) -> Self:
        return self._transposed

    def cdf(self, u: Array, v: Array) -> Array:
        u, v = np.broadcast_arrays(u, v)
        values = np.minimum(u, v)
        inside = (values > 0) & (u < 1) & (v < 1)
        least = np.maximum(values[inside] - (1 - np.maximum(u, v)[inside]), 0)
        values[inside] = np.clip(self._source_cdf(u[inside], v[inside]), least, values[inside])
        return values

    def sf(self, above_u: Array, above_v: Array) -> Array:
        a, b = np.broadcast_arrays(above_u, above_v)
        values, floor = np.minimum(a, b), 1e-8 if self._own.pdf else 1e-5
        inside = (values > 0) & (a < 1) & (b < 1)
        near, far = inside & (values >= floor), inside & (values < floor)
        values[near] = self._corner(a[near], b[near])
        if far.any():
            # The source has no digits left here. Joint tails fall as a power along rays of
            # the log-log plane, so the last stretch that it can resolve is carried on.
            power, a, b = np.log(floor) / np.log(values[far]), a[far], b[far]
            last, before = (
                self._corner(*(np.where(side < 0.01, side**p, side) for side in (a, b)))
                for p in (power, 0.8 * power)
            )
            fall = np.divide(last, before, out=np.zeros_like(last), where=before > last)
            values[far] = np.minimum(values[far], last * fall ** (5 / power - 5))
        return values

    def density(self, u: Intervals, v: Intervals) -> Array:
        if u.points and v.points and self._own.pdf:
            return self._pdf(*np.broadcast_arrays(u.low, v.low))
        shape, (a, b, c, d) = _flat(*u, *v)
        u, v = Intervals(a, b), Intervals(c, d)
        if not self._own.pdf:
            return self._differenced(u, v).reshape(shape)
        values, thin_u, thin_v = np.empty(len(a)), _thin(u), _thin(v)
        for thin in (True, True), (True, False), (False, True), (False, False):
            if (chosen := (thin_u == thin[0]) & (thin_v == thin[1])).any():
                values[chosen] = self._mean_density(u.take(chosen), v.take(chosen), *thin)
        return values.reshape(shape)

    def conditional_cdf(self, v: Array, u: Intervals) -> Array:
        shape, (v, low, high) = _flat(v, *u)
        u, values = Intervals(low, high), v.copy()
        inside, thin = (v > 0) & (v < 1), _thin(u)
        values[inside & thin] = self._slope(((low + high) / 2)[inside & thin], v[inside & thin])
        values[inside & ~thin] = self._strip(u.take(inside & ~thin), v[inside & ~thin])
        return np.clip(values, 0, 1).reshape(shape)

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        if not (u.points and self._own.conditional_ppfs):
            return super().conditional_ppf(q, u)
        q, given = np.broadcast_arrays(q, u.low)
        values = self._call(self._own.conditional_ppfs[self.flipped], given, q)
        return np.where((q > 0) & (q < 1), np.clip(values, 0, 1), q)

    def kendall_tau(self) -> Array:
        if not self.singular:
            return super().kendall_tau()
        # Along a curve, a checkerboard's error falls only in proportion to its step.
        coarse, fine = (self.resolved(cells)[0].kendall_tau() for cells in (256, 512))
        return np.clip(2 * fine - coarse, -1, 1)

    def mutual_information(self) -> Array:
        return np.array([np.inf]) if self.singular else super().mutual_information()

    def resolved(self, cells: int) -> tuple[CopulaDraws, Array, Array]:
        edges = tail_edges(cells)
        return GridDraws(self.checkerboard(edges)[None], edges, edges, declared=False), edges, edges

    def checkerboard(self, edges: Array) -> Array:
        """The masses of a square grid, with exact margins even if the source is slightly off."""
        corners = self._corners(edges)
        mass = np.diff(np.diff(corners, axis=0), axis=1)
        self._require_positive(mass, edges)
        mass[mass < 2.0**-50 * corners[1:, 1:]] = 0
        return exact_margins(mass, edges, edges)

    def checked(self) -> Self:
        """This batch, with its singular part noted; raises if the source is no copula."""
        if not self._own.cdf:
            _ = self._table
            return self
        edges = np.concatenate([[0, 1e-9], even_edges(32)[1:]])
        corners = self._corners(edges)
        for at, side in (1, "0"), (-1, "1"):
            for values, place in (corners[:, at], "{}, " + side), (corners[at], side + ", {}"):
                wanted = edges * round(edges[at])
                j = np.abs(values - wanted).argmax()
                if abs(values[j] - wanted[j]) > MARGIN_TOLERANCE:
                    raise ValueError(
                        f"{self.name} is no copula: its cdf at ({place.format(edges[j])}) is "
                        f"{values[j]:.4g}, where uniform margins need {wanted[j]:.4g}"
                    )
        self._require_positive(np.diff(np.diff(corners, axis=0), axis=1), edges)
        return self if self._own.pdf else self._with(singular=self._piles_up())

    @cached_property
    def _own(self) -> Functions:
        return functions(self.source, self.name)

    @cached_property
    def _transposed(self) -> Self:
        return self._with(flipped=not self.flipped)

    @cached_property
    def _table(self) -> TabulatedCdf:
        return TabulatedCdf(self._pdf, self.name)

    def _call(self, function: Function, u: Array, v: Array) -> Array:
        """One of the source's functions, in this batch's order of the variables."""
        s, t = (np.clip(side, *_INSIDE).ravel() for side in ((v, u) if self.flipped else (u, v)))
        values = np.empty(len(s))
        with np.errstate(all="ignore"):
            for part in blocks(len(s), 16):
                values[part] = function(s[part], t[part])
            # Formulas overflow at the very border, so they get another try from further in.
            for margin in 1e-12, 1e-6:
                if (bad := ~np.isfinite(values)).any():
                    values[bad] = function(*(np.clip(x[bad], margin, 1 - margin) for x in (s, t)))
        if (bad := ~np.isfinite(values)).any():
            at = bad.argmax()
            raise ValueError(f"{self.name} gives {values[at]} at ({s[at]:.6g}, {t[at]:.6g})")
        return values.reshape(u.shape)

    def _pdf(self, u: Array, v: Array) -> Array:
        assert self._own.pdf
        values = self._call(self._own.pdf, u, v)
        if values.size and values.min() < -_NEGATIVE_TOLERANCE:
            raise ValueError(f"{self.name} is no copula: its density falls to {values.min():.4g}")
        return np.maximum(values, 0)

    def _uses_table(self, points: int) -> bool:
        return not self._own.cdf or (self._own.slow and points > _SLOW_POINTS)

    def _source_cdf(self, u: Array, v: Array) -> Array:
        if self._uses_table(u.size):
            return self._table(u, v)
        assert self._own.cdf
        return self._call(self._own.cdf, u, v)

    def _corners(self, edges: Array) -> Array:
        """The source's own cdf on a square grid, whatever its margins."""
        corners = np.zeros((len(edges), len(edges)))
        corners[1:, 1:] = self._source_cdf(*np.meshgrid(edges[1:], edges[1:], indexing="ij"))
        return corners

    def _require_positive(self, mass: Array, edges: Array) -> None:
        j, h = np.unravel_index(mass.argmin(), mass.shape)
        if mass[j, h] < -_NEGATIVE_TOLERANCE:
            raise ValueError(
                f"{self.name} is no copula: it gives the mass {mass[j, h]:.3g} to the rectangle "
                f"({edges[j]:.4g}, {edges[j + 1]:.4g}] × ({edges[h]:.4g}, {edges[h + 1]:.4g}]"
            )

    def _rectangles(self, u: Intervals, v: Intervals) -> tuple[Array, Array]:
        """The masses of flat rectangles, and the cdf at their upper corners."""
        a, b, c, d = self.cdf(np.stack([*u, *u]), np.stack([v.low, v.low, v.high, v.high]))
        return (d - c) - (b - a), d

    def _piles_up(self) -> bool:
        """Whether the heaviest inner cells keep their mass as they shrink, as along a curve."""
        step = 1 / 64
        u, v = (side.ravel() for side in np.meshgrid(*2 * [np.arange(2, 62) * step]))
        for _ in range(18):
            mass = self._rectangles(Intervals(u, u + step), Intervals(v, v + step))[0]
            heaviest, density, step = np.argsort(mass)[-128:], mass.max() / step**2, step / 2
            if density < 0.1 / step**0.5 and step < 1e-4:
                return False
            u = np.add.outer(u[heaviest], [0, 0, step, step]).ravel()
            v = np.add.outer(v[heaviest], [0, step, 0, step]).ravel()
        return bool(density > 2e4)

    def _differenced(self, u: Intervals, v: Intervals) -> Array:
        """The mean density from the cdf alone, over rectangles that are wide enough for it."""
        if self.singular and ((u.low == u.high) & (v.low == v.high)).any():
            raise ValueError(
                f"{self.name} puts mass on a curve, so it has no density; ask for cdf or "
                "probability, or take Checkerboard.from_copula of it"
            )
        u, v = _widened(u, 1e-3, 4e-6), _widened(v, 1e-3, 4e-6)
        return np.maximum(self._rectangles(u, v)[0], 0) / (u.high - u.low) / (v.high - v.low)

    def _mean_density(self, u: Intervals, v: Intervals, thin_u: bool, thin_v: bool) -> Array:
        """By differences where they keep their digits, and elsewhere by the source's density."""
        if thin_v:
            if thin_u:
                return mean_density(self._pdf, u, v, (1, 1))
            return self._transposed._mean_density(v, u, True, False)
        if thin_u:
            middle = (u.low + u.high) / 2
            low, high = self.conditional_cdf(np.stack(v), Intervals.at(middle))
            mass, scale, area = high - low, high, v.high - v.low
            trusted = 1e-9 if self._own.conditional_cdfs else 1e-5
        else:
            (mass, scale), area = self._rectangles(u, v), (u.high - u.low) * (v.high - v.low)
            trusted = 1e-5 if self._uses_table(4 * len(mass)) else 1e-9
        lost = mass <= trusted * np.maximum(scale, 1e-2)
        values = mass / np.where(lost, 1, area)
        # A side that is short for its place needs few nodes.
        short = _thin(v, 0.1) & _thin(u, 0.1)
        for chosen, order in (lost & short, 3), (lost & ~short, 32):
            orders = 1 if thin_u else order, order
            values[chosen] = mean_density(self._pdf, u.take(chosen), v.take(chosen), orders)
        return values

    def _corner(self, a: Array, b: Array) -> Array:
        u, v = Intervals(1 - a, np.ones_like(a)), Intervals(1 - b, np.ones_like(b))
        if self._own.pdf:
            values = self._mean_density(u, v, False, False) * a * b
        else:
            values = self._rectangles(u, v)[0]
        return np.clip(values, np.maximum(a + b - 1, 0), np.minimum(a, b))

    def _strip(self, u: Intervals, v: Array) -> Array:
        low, high = self.cdf(np.stack(u), v)
        return (high - low) / (u.high - u.low)

    def _slope(self, u: Array, v: Array) -> Array:
        """P(V <= v | U = u)."""
        if self._own.conditional_cdfs:
            return self._call(self._own.conditional_cdfs[self.flipped], u, v)
        if self._own.slow or not self._own.cdf:
            return self._table.conditional_cdf(u, v)
        return self._strip(_widened(Intervals.at(u), 2e-5, 2e-10), v)


def _flat(*arrays: Array) -> tuple[tuple[int, ...], list[Array]]:
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return shape, [np.broadcast_to(array, shape).ravel() for array in arrays]


def _thin(spans: Intervals, share: float = 1e-4) -> Array:
    """Whether each interval is short beside its distance from the border."""
    return spans.high - spans.low <= share * np.minimum(spans.low, 1 - spans.high)


def _widened(spans: Intervals, share: float, floor: float) -> Intervals:
    """Intervals no shorter than ``share`` of their distance from the border, or ``floor`` of
    their distance from 0, below which differences of a cdf would be mostly rounding."""
    middle = (spans.low + spans.high) / 2
    least = np.maximum(share * np.minimum(middle, 1 - middle), floor * middle + 1e-100)
    low, short = np.clip(middle - least / 2, 0, 1 - least), spans.high - spans.low < least
    return Intervals(np.where(short, low, spans.low), np.where(short, low + least, spans.high))

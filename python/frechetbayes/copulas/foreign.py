"""Copulas of other libraries, and plain functions, as copulas of our own."""

import copy
from functools import cached_property
from typing import Any, Self

import numpy as np
from scipy import special

from .._types import Array
from ..coupling import Questions
from ..draws.copula import CopulaDraws, blocks
from ..draws.grid import GridDraws, even_edges
from ..draws.intervals import Intervals
from ..draws.numeric import NumericDraws, tail_edges
from ..warnings import AccuracyWarning, warn
from .base import Copula
from .libraries import Function, Functions, functions
from .quadrature import MARGIN_TOLERANCE, TabulatedCdf, exact_margins, mean_density
from .tails import ConditionalTail

#: A source is only ever asked about the open square.
_INSIDE = 1e-300, 1 - 2.0**-53

#: A source that gives a cell less mass than minus this is no copula.
_NEGATIVE_TOLERANCE = 1e-5

#: A cdf that integrates point by point is asked about this many at most; a table does the rest.
_SLOW_POINTS = 2500

#: The largest error that passes in the integral of a density.
_ROUGHEST = 1e-4


def as_copula(source: Any, name: str, *, check: bool = True) -> Copula:
    """Our own copula as it is, and any other adapted; ``name`` is the argument, for errors.

    Without ``check`` the source is recognised but not evaluated, which takes microseconds.
    """
    if isinstance(source, Copula):
        return source
    if getattr(source, "__name__", "") == "cdf" and hasattr(source, "__self__"):
        return as_copula(source.__self__, name, check=check)
    if isinstance(source, Questions):
        raise TypeError(
            f"{name} must be one fixed copula, not {source!r}; take its .copula or .predictive()"
        )
    functions(source, name)
    # The copy keeps the answers as they are, if the user goes on to change the source.
    batch = ForeignDraws(copy.deepcopy(source), name)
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
    #: Whether the source's cdf loses its digits, so that only its density is used.
    by_density = False

    open_ended = True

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
            return self._pdf_at_points(*np.broadcast_arrays(u.low, v.low))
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
        middle, at = ((low + high) / 2)[inside & thin], v[inside & thin]
        values[inside & thin] = self._continued(self._slope(middle, at), "cdf", at, middle)
        values[inside & ~thin] = self._strip(u.take(inside & ~thin), v[inside & ~thin])
        return np.clip(values, 0, 1).reshape(shape)

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        if not (u.points and self._own.conditional_ppfs):
            return super().conditional_ppf(q, u)
        shape, (q, given) = _flat(q, u.low)
        values = self._call(self._own.conditional_ppfs[self.flipped], given, q)
        values = self._continued(values, "ppf", q, given)
        return np.where((q > 0) & (q < 1), np.clip(values, 0, 1), q).reshape(shape)

    def conditional_edges(self, u: Intervals, cells: int) -> Array:
        return _edges(cells, 22 if self._own.conditional_cdfs else 16)

    def diagonal_masses(self, edges: Array, direction: int) -> Array:
        def in_squares(count: int) -> Array:
            ends = edges[:-1, None] + np.diff(edges)[:, None] * np.linspace(0, 1, count + 1)
            u = Intervals(ends[:, :-1].ravel(), ends[:, 1:].ravel())
            v = u if direction > 0 else Intervals(1 - u.high, 1 - u.low)
            return self._rectangles(u, v)[0].reshape(-1, count).sum(axis=1)

        # What a density adds to a chain of squares halves with their side.
        coarse, fine = in_squares(32), in_squares(64)
        return np.where(fine > 0.55 * coarse + 1e-13, 2 * fine - coarse, 0.0)

    def kendall_tau(self) -> Array:
        if not self.singular:
            return super().kendall_tau()
        # Along a curve, a checkerboard's error falls only in proportion to its step.
        coarse, fine = (self.resolved(cells)[0].kendall_tau() for cells in (256, 512))
        return np.clip(2 * fine - coarse, -1, 1)

    def mutual_information(self) -> Array:
        return np.array([np.inf]) if self.singular else super().mutual_information()

    def resolved(self, cells: int) -> tuple[CopulaDraws, Array, Array]:
        edges = _edges(cells, 16)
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
        if self._own.cdf and self._own.pdf and not self._own.slow and self._cdf_is_noisy():
            return self._with(by_density=True)
        if not self._own.cdf:
            if self._table.error > _ROUGHEST:
                warn(
                    f"the density of {self.name} is too rough to integrate to better than "
                    f"{self._table.error:.0e}; give it a cdf, or make it a Checkerboard",
                    AccuracyWarning,
                )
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
        own = functions(self.source, self.name)
        return Functions(pdf=own.pdf, clamp=own.clamp) if self.by_density else own

    @cached_property
    def _transposed(self) -> Self:
        return self._with(flipped=not self.flipped)

    @cached_property
    def _table(self) -> TabulatedCdf:
        return TabulatedCdf(self._pdf, self.name)

    @cached_property
    def _tails(self) -> tuple[ConditionalTail, ConditionalTail]:
        def ppf(q: Array, u: Array) -> Array:
            return self.conditional_ppf(q[None], Intervals.at(u[None]))[0]

        return ConditionalTail(ppf, upper=False), ConditionalTail(ppf, upper=True)

    def _continued(self, values: Array, method: str, argument: Array, u: Array) -> Array:
        """A conditional "cdf" or "ppf", replaced where ``u`` is beyond the source's range."""
        if self._own.conditional_cdfs:
            lower = upper = 10 * self._own.clamp
        else:
            lower, upper = (5e-8 if self._uses_table(_SLOW_POINTS + 1) else 0.0), 5e-8
        for side, far in enumerate((u < lower, u > 1 - upper)):
            if far.any():
                tail = self._tails[side]
                values[far] = getattr(tail, method)(argument[far], u[far])
                inner = u[far][(u[far] > 0) & (u[far] < 1)]
                if len(inner) and (error := tail.error(inner)) > 2e-3:
                    warn(
                        f"{self.name} is not resolved so far into the tail of the given variable, "
                        f"and is extrapolated with a relative error of about {error:.1g}",
                        AccuracyWarning,
                    )
        return values

    def _cdf_is_noisy(self) -> bool:
        """Whether small rectangles have other masses by the cdf than by a sound density."""
        levels = special.expit(np.linspace(-4.6, 4.4, 9))
        u, v = (side.ravel() for side in np.meshgrid(levels, levels))
        a, b = (1e-4 * np.minimum(side, 1 - side) for side in (u, v))
        try:
            mass = self._rectangles(Intervals(u - a, u + a), Intervals(v - b, v + b))[0]
            expected = 4 * a * b * self._pdf(u, v)
            noisy = (np.abs(mass - expected) > 0.5 * expected + 1e-13).any()
            return bool(noisy) and self._table.error <= _ROUGHEST
        except ValueError:
            # The density is at fault, or leaves out a singular part.
            return False

    def _pdf_at_points(self, u: Array, v: Array) -> Array:
        values, clamp = self._pdf(u, v), self._own.clamp
        distances = np.minimum(u, 1 - u), np.minimum(v, 1 - v)
        if clamp and (far := (np.minimum(*distances) < clamp) & (np.minimum(*distances) > 0)).any():
            inner = self._pdf(*(np.clip(side[far], 10 * clamp, 1 - 10 * clamp) for side in (u, v)))
            if not np.allclose(inner, values[far], rtol=0.01, atol=0):
                warn(
                    f"{self.name} is not resolved within {clamp:g} of the border, and gives its "
                    "density at that distance in place of the true one",
                    AccuracyWarning,
                )
        return values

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


def _edges(cells: int, extent: int) -> Array:
    """Edges out to the logit ``extent``, evenly spaced in the tails so as to be extrapolated."""
    step = 2 / -(-cells // 32)
    tail, body = np.arange(8, extent + step / 2, step), special.logit(tail_edges(cells))
    logits = np.concatenate([-tail[::-1], body[np.abs(body) < 8 - step / 4], tail])
    return np.concatenate([[0.0], special.expit(logits), [1.0]])


def _flat(*arrays: Array) -> tuple[tuple[int, ...], list[Array]]:
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return shape, [np.broadcast_to(array, shape).ravel() for array in arrays]


def _thin(sides: Intervals, share: float = 1e-4) -> Array:
    """Whether each interval is short beside its distance from the border."""
    return sides.high - sides.low <= share * np.minimum(sides.low, 1 - sides.high)


def _widened(sides: Intervals, share: float, floor: float) -> Intervals:
    """Intervals no shorter than ``share`` of their distance from the border, or ``floor`` of
    their distance from 0, below which differences of a cdf would be mostly rounding."""
    middle = (sides.low + sides.high) / 2
    least = np.maximum(share * np.minimum(middle, 1 - middle), floor * middle + 1e-100)
    low, short = np.clip(middle - least / 2, 0, 1 - least), sides.high - sides.low < least
    return Intervals(np.where(short, low, sides.low), np.where(short, low + least, sides.high))

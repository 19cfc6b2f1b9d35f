"""The pairs' log-likelihood to second order in the coordinates of the margins."""

from typing import NamedTuple

import numpy as np
from scipy import linalg, special

from ..._types import Array
from ...data.pairs import Column
from ...draws.copula import CopulaDraws, blocks, spread
from ...draws.intervals import Intervals, Observations
from ...draws.margin import MarginDraws
from ...margins.protocol import Variable
from ..newton import derivatives, stencil
from ..protocol import Approximation

#: With more rows than the first, each variable's are pooled in so many classes of normal scores.
MOST_ROWS, CLASSES = 4096, 256

#: The step of differences in a margin's coordinates, in standard deviations.
_STEP = 0.05

#: So many rows show what a margin's coordinates do to all its rows.
_PROBES = 16

#: Fewer draws than this do not tell their own mean.
_LEAST_DRAWS = 40


def _classes(column: Column) -> tuple[Array, Array]:
    """A typical row of each class of like rows, and the class of each row."""
    rows = np.arange(len(column.low))
    if len(rows) <= MOST_ROWS:
        return rows, rows
    levels = special.ndtr(np.linspace(1, -1, CLASSES) * special.ndtri(1 / len(rows)))
    finite = np.sort(np.concatenate([end[np.isfinite(end)] for end in column[: 2 - column.exact]]))
    edges = np.append(-np.inf, finite[(levels * (len(finite) - 1)).astype(np.intp)])
    # A value at an edge has a class to itself, and so has any heavy tie.
    low, high = (edges.searchsorted(end) + edges.searchsorted(end, "right") for end in column)
    keys = (low * 2 * (CLASSES + 2) + high) * 3 + (column.low < column.high) + np.isinf(column.high)
    _, member, counts = np.unique(keys, return_inverse=True, return_counts=True)
    order = np.lexsort((np.where(np.isfinite(column.low), column.low, column.high), member))
    return order[np.cumsum(counts) - (counts + 1) // 2], member


def _log_odds(places: Intervals) -> Array:
    """Of the mass below an interval to that above it, and of the mass within it to the rest."""
    (low, high), inside = places, places.high - places.low
    with np.errstate(divide="ignore", invalid="ignore"):
        return np.stack(
            [
                np.nan_to_num(np.log(low / (1 - high)), False, 0, np.inf, -np.inf),
                special.logit(inside),
            ]
        )


def _intervals(log_odds: Array) -> Intervals:
    outside = special.expit(-log_odds[1])
    low = outside * special.expit(log_odds[0])
    if (outside == 1).all():
        return Intervals.at(low)
    return Intervals(low, np.where(outside < 1, 1 - outside * special.expit(-log_odds[0]), low))


class Axis:
    """One variable. Its coordinates are standardised by its posterior given its own column."""

    def __init__(self, variable: Variable) -> None:
        self.variable, self.coordinates = variable, variable.coordinates if variable.moves else None
        self.size = len(self.coordinates.gaussian.mean) if self.coordinates else 0
        typical, self.member = _classes(variable.observed.column)
        self.typical = variable.observed.column.take(typical)

    def points(self, z: Array) -> Array:
        assert self.coordinates
        return self.coordinates.gaussian.mean + z @ self.coordinates.gaussian.root.T

    def places(self, z: Array, rows: Column) -> Intervals:
        """For rows of coordinates."""
        if self.coordinates:
            return self.coordinates.places(self.points(z), rows)
        return self.variable.exact.covered(rows).take(None)

    def draws(self, z: Array, mode: Array, rng: np.random.Generator) -> MarginDraws | None:
        """The margins at draws of the coordinates; None for a known one."""
        if not self.coordinates:
            return None
        points = self.points(z)
        if len(z) >= _LEAST_DRAWS:
            points = self.coordinates.recentred(points, self.points(mode))
        return self.coordinates.draws(points, rng)

    def normal_scores(self, z: Array, rows: Column) -> Array:
        """Of the middle of each row's place."""
        middles = np.nan_to_num(np.mean(self.places(z, rows), axis=0))
        return special.ndtri(np.clip(middles, 1e-9, 1 - 1e-9))

    def around(self, z: Array) -> Array:
        """The coordinates from whose values `slopes` are read."""
        return z + _STEP * np.vstack([np.eye(self.size), -np.eye(self.size)])

    def slopes(self, values: Array) -> Array:
        """With the coordinates on the last axis; 0 where the values are not finite."""
        with np.errstate(invalid="ignore"):
            slopes = (values[: self.size] - values[self.size :]) / (2 * _STEP)
        return np.moveaxis(np.where(np.isfinite(slopes), slopes, 0.0), 0, -1)

    def bend(self, z: Array, pulls: Array) -> Array:
        """The Hessian of the classes' log odds, summed with weights of shape (2, classes).

        The copula's pulls on a value average to 0, unless gaps have selected the pairs.
        """
        if not self.size or not self.variable.observed.column.missing.any():
            return np.zeros((self.size, self.size))
        used = np.flatnonzero(pulls.any(axis=0))
        rows, points, totals = self.typical.take(used), z + _STEP * stencil(self.size), []
        for part in blocks(len(points), 16 * len(used)):
            odds = _log_odds(self.places(points[part], rows))
            totals.append(
                np.einsum("kmn,kn->m", np.where(np.isfinite(odds), odds, 0), pulls[:, used])
            )
        return derivatives(np.concatenate(totals), self.size, _STEP)[1]

    def own(self, z: Array) -> Array:
        """The log posterior density given the column alone."""
        return (
            self.coordinates.log_density(self.points(z)) if self.coordinates else np.zeros(len(z))
        )

    def own_derivatives(self, z: Array, prior: bool = False) -> tuple[Array, Array]:
        """The gradient and the Hessian of `own`, or of the prior alone."""
        if not self.coordinates:
            return np.zeros(0), np.zeros((0, 0))
        density = self.coordinates.log_prior if prior else self.coordinates.log_density
        return derivatives(density(self.points(z + _STEP * stencil(self.size))), self.size, _STEP)

    def own_scores(self, z: Array) -> Array:
        """The gradient of the margin's log-likelihood for each class."""
        if not self.coordinates:
            return np.zeros((len(self.typical.low), 0))
        return self.slopes(
            self.coordinates.log_likelihood(self.points(self.around(z)), self.typical)
        )


class Straightened:
    """Coordinates that agree with an axis's near a point, and in which the rows move linearly.

    A family's posterior may follow a curved ridge, along which its rows hardly move at all.
    """

    def __init__(self, axis: Axis, centre: Array) -> None:
        rows = axis.variable.rows
        self._axis, self._centre = axis, centre
        order = np.argsort(np.where(np.isfinite(rows.low), rows.low, rows.high))
        self._probes = rows.take(order[spread(len(order), 2 * _PROBES)[len(order) > 1 :: 2]])
        self._scores = axis.normal_scores(centre[None], self._probes)
        self._slopes = axis.slopes(axis.normal_scores(axis.around(centre), self._probes))
        gram = self._slopes.T @ self._slopes
        self._inverse = linalg.solve(
            gram + (1e-3 * np.trace(gram) + 1e-12) * np.eye(axis.size), self._slopes.T
        )

    def __call__(self, z: Array) -> Array:
        moved = self._axis.normal_scores(z, self._probes) - self._scores
        bend = moved - (z - self._centre) @ self._slopes.T
        return z + bend @ self._inverse.T


class Cells(NamedTuple):
    """The rows in classes of both variables; ``paired`` are the cells without a gap."""

    classes: Array
    member: Array
    weights: Array
    paired: Array

    @classmethod
    def of(cls, x: Axis, y: Axis, weights: Array | None) -> "Cells":
        width = len(y.typical.low)
        keys, member = np.unique(x.member * width + y.member, return_inverse=True)
        classes = np.array(np.divmod(keys, width))
        paired = ~(x.typical.missing[classes[0]] | y.typical.missing[classes[1]])
        return cls(classes, member, np.bincount(member, weights).astype(float), paired)


class Expansion(NamedTuple):
    """The copula's part of the log posterior, around some coordinates of the margins.

    Attributes
    ----------
    gradient, hessian : ndarray
        In the margins' coordinates, with the copula's coefficients integrated out.
    nuisance : ndarray
        The information on those coordinates that is lost because the coefficients are unknown.
    response : ndarray
        The slope of the coefficients' conditional mean on those coordinates.
    scores : ndarray
        The gradient in the coordinates for each paired cell, at the mean copula.
    data : Observations
        The paired cells.
    """

    gradient: Array
    hessian: Array
    nuisance: Array
    response: Array
    scores: Array
    data: Observations


def expand(
    axes: tuple[Axis, Axis],
    centres: list[Array],
    cells: Cells,
    copula: CopulaDraws,
    approximation: Approximation,
) -> Expansion:
    """The chain rule, from the coordinates through each row's log odds to its density."""
    weights, odds, parts = cells.weights[cells.paired], [], []
    for axis, centre, classes in zip(axes, centres, cells.classes[:, cells.paired], strict=True):
        odds.append(_log_odds(axis.places(centre[None], axis.typical).take(0))[:, classes])
        moved = _log_odds(axis.places(axis.around(centre), axis.typical)) if axis.size else None
        parts.append(None if moved is None else axis.slopes(moved.swapaxes(0, 1))[:, classes])
    start, slopes = np.vstack(odds), np.zeros((4, len(weights), axes[0].size + axes[1].size))
    for block, place in zip(
        parts, (np.s_[:2, :, : axes[0].size], np.s_[2:, :, axes[0].size :]), strict=True
    ):
        if block is not None:
            slopes[place] = block
    active = np.flatnonzero(slopes.any(axis=(1, 2)))
    slopes, step = slopes[active], float(np.clip(2 / np.sqrt(weights.sum()), 0.02, 0.1))

    def moved_by(displacement: Array) -> Observations:
        changed = start.copy()
        changed[active] += step * displacement[:, None]
        return Observations(_intervals(changed[:2]), _intervals(changed[2:]), weights)

    def logs(data: Observations) -> Array:
        return np.log(np.maximum(copula.density(data.u.take(None), data.v.take(None))[0], 1e-300))

    values = np.array([logs(moved_by(row)) for row in stencil(len(active))])
    first, second = derivatives(values, len(active), step)
    scores = np.einsum("kn,knp->np", first, slopes)
    flat = (slopes * weights[:, None]).reshape(len(active) * len(weights), slopes.shape[2])
    hessian = flat.T @ np.einsum("kln,lnp->knp", second, slopes).reshape(flat.shape)
    pulls = np.zeros((4, len(weights)))
    pulls[active] = first * weights
    bends = [
        axis.bend(centre, np.array([np.bincount(own, p, len(axis.typical.low)) for p in pull]))
        for axis, centre, own, pull in zip(
            axes, centres, cells.classes[:, cells.paired], np.split(pulls, 2), strict=True
        )
    ]
    hessian += linalg.block_diag(*bends)
    cross = np.zeros((len(approximation.precision), slopes.shape[2]))
    for row, slope in zip(np.eye(len(active)), slopes, strict=True):
        change = approximation.scores(moved_by(row)) - approximation.scores(moved_by(-row))
        cross += change.T @ (slope * weights[:, None]) / (2 * step)
    data, precision = moved_by(np.zeros(len(active))), approximation.precision
    if not cells.paired.all():
        # The prior's own precision is that of a random sample, which selected pairs are not.
        own = approximation.scores(data)
        precision = own.T * weights @ own + approximation.prior_precision
    response = linalg.solve(precision, cross, assume_a="pos")
    nuisance = cross.T @ response
    return Expansion(weights @ scores, hessian + nuisance, nuisance, response, scores, data)

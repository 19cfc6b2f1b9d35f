"""The posterior as a Gaussian law of coefficients, for inference that builds on a fit."""

from functools import cached_property

import numpy as np
from scipy import linalg

from ..._types import Array
from ...draws.intervals import Observations
from ...inference.field import log_shares
from .draws import FieldDraws, means, products
from .features import fixed_terms, scales
from .search import VariationalFit

#: The share of the prior precision that steadies the map from one base's coefficients to another's.
_RIDGE = 0.03

#: The shares that keep a change near its own coefficients: the shapes', and the Hermite series'.
_NEAR = 0.03, 0.003

#: Where the density is below the first number, the mean square of a change costs as much as it
#: would over the second number of rows. No data hold the field down there, and a change that is
#: small on a ridge could otherwise raise the empty corners until they held most of the mass.
_EMPTY, _FAR = 0.02, 3.0

#: A change is halved while it adds more than so many rows' mass to those cells. Only changes whose
#: mean square over the rows exceeds the second number can do so.
_MOST_ADDED, _SMALL = 3.0, 0.005


class GaussianApproximation:
    """An `inference.protocol.Approximation`, in the coefficients of the likeliest base.

    A change of the field is carried to each base by least squares: it is the same where the mass
    lies, and small where there is none.
    """

    def __init__(self, fitted: VariationalFit, draws: FieldDraws) -> None:
        self._fitted, self._draws = fitted, draws
        self._fit = fitted.models[int(np.argmax(log_shares(fitted.models)))][0]
        self._coefficients = draws.states["coefficients"]
        self._derivatives = np.asfortranarray(self._fit.derivatives())
        variances = np.mean(scales(draws.resolution.degree).sd(draws.states["hyper"]) ** 2, axis=0)
        # Over all bases, the Gaussian term has the prior of the base correlation.
        variances[0] += 1
        self.prior_precision = np.diag(1 / variances)
        self.precision = self._fit.information + self.prior_precision

    @cached_property
    def _empty(self) -> Array:
        spline = self._draws.resolution.spline
        independent = spline.weights[:, None] * spline.weights[spline.columns]
        return self._fit.table.ravel() < _EMPTY * independent.ravel()

    def _penalties(self, base: int) -> tuple[Array, Array]:
        """On leaving a change's own coefficients, and on the shapes' size in the empty cells."""
        size, _, band = self._draws.resolution
        far = fixed_terms(size, band, base)[1][:, self._empty].astype(float)
        counts = len(far), len(self.precision) - len(far)
        squares = np.pad(far @ far.T / len(self._empty), (0, counts[1]))
        return self.prior_precision * np.repeat(_NEAR, counts), _FAR * squares

    @cached_property
    def _bases(self) -> list[tuple[Array, Array, Array]]:
        """For each: its draws, their coefficients on the likeliest base, less that base's mean,
        and the map of a change from the likeliest base to it."""
        table = self._fit.table.ravel()
        counts, ridge = self._fitted.data.size * table, _RIDGE * self.prior_precision
        used = counts > 1e-6
        own = self._derivatives[:, used] / table[used]
        weighted = own * counts[used]
        factor, bases = linalg.cho_factor(weighted @ own.T + ridge), []
        for base, (fit, _) in zip(self._fitted.bases, self._fitted.models, strict=True):
            rows = np.flatnonzero(self._draws.states["base"] == base)
            if not len(rows):
                continue
            mean = fit.table.ravel()[used]
            slopes = own if fit is self._fit else fit.derivatives()[:, used] / mean
            cross = weighted @ slopes.T
            centred = self._coefficients[rows] - fit.point[: len(cross)]
            if fit is not self._fit:
                moments = cross @ centred.T + (weighted @ np.log(mean / table[used]))[:, None]
                centred = linalg.cho_solve(factor, moments).T
            near, far = self._penalties(base)
            gram = slopes * counts[used] @ slopes.T + near + far
            bases.append((rows, centred, linalg.solve(gram, cross.T + near, assume_a="pos")))
        return bases

    @cached_property
    def deviations(self) -> Array:
        deviations = np.empty_like(self._coefficients)
        for rows, carried, _ in self._bases:
            deviations[rows] = carried
        return deviations - deviations.mean(axis=0)

    def scores(self, data: Observations) -> Array:
        size, columns = self._draws.splines, self._draws.resolution.spline.columns
        cells = products(means(size, data.u), means(size, data.v), columns)
        densities = cells @ self._fit.table.ravel()
        return cells @ self._derivatives.T / np.maximum(densities, 1e-200)[:, None]

    def _moved(self, changes: Array) -> FieldDraws:
        moved = self._draws.states | {"coefficients": self._coefficients + changes}
        return FieldDraws(self._draws.resolution, moved)

    def shifted(self, shifts: Array) -> FieldDraws:
        changes, size = np.empty_like(shifts), self._fitted.data.size
        for rows, _, onward in self._bases:
            changes[rows] = shifts[rows] @ onward.T
        moved, weights = self._moved(changes), size * self._empty
        rows = np.flatnonzero(np.vecdot(shifts @ self._fit.information, shifts) > _SMALL * size)
        if not len(rows) or not len(rows := rows[moved.take(rows).linear(weights) > _MOST_ADDED]):
            return moved
        allowed = _MOST_ADDED + self._draws.take(rows).linear(weights)
        # A change that is small enough adds nothing, so this ends.
        while (over := self._moved(changes).take(rows).linear(weights) > allowed).any():
            rows, allowed = rows[over], allowed[over]
            changes[rows] /= 2
        return self._moved(changes)

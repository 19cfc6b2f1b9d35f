"""The posterior as a Gaussian law of coefficients, for inference that builds on a fit."""

from functools import cached_property

import numpy as np
from scipy import linalg

from ..._types import Array
from ...draws.intervals import Observations
from ...inference.field import log_shares
from .draws import FieldDraws, means, products
from .features import scales
from .search import VariationalFit

#: The share of the prior precision that steadies the maps between the coefficients of two bases.
_RIDGE = 0.03


class GaussianApproximation:
    """An `inference.protocol.Approximation`, in the coefficients of the likeliest base.

    A change of the field on one base is carried to another by least squares, where the mass lies.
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
    def _other_bases(self) -> list[tuple[Array, Array, Array]]:
        """For each: its draws, their coefficients on the likeliest base, less that base's mean,
        and the map of a change from the likeliest base to it."""
        table = self._fit.table.ravel()
        counts, ridge = self._fitted.data.size * table, _RIDGE * self.prior_precision
        used = counts > 1e-6
        own = self._derivatives[:, used] / table[used]
        weighted = own * counts[used]
        factor, others = linalg.cho_factor(weighted @ own.T + ridge), []
        for base, (fit, _) in zip(self._fitted.bases, self._fitted.models, strict=True):
            rows = np.flatnonzero(self._draws.states["base"] == base)
            if fit is self._fit or not len(rows):
                continue
            mean = fit.table.ravel()[used]
            slopes = fit.derivatives()[:, used] / mean
            cross = weighted @ slopes.T
            centred = self._coefficients[rows] - fit.point[: len(cross)]
            moments = cross @ centred.T + (weighted @ np.log(mean / table[used]))[:, None]
            onward = linalg.solve(slopes * counts[used] @ slopes.T + ridge, cross.T, assume_a="pos")
            others.append((rows, linalg.cho_solve(factor, moments).T, onward))
        return others

    @cached_property
    def deviations(self) -> Array:
        deviations = self._coefficients - self._fit.point[: len(self.precision)]
        for rows, carried, _ in self._other_bases:
            deviations[rows] = carried
        return deviations - deviations.mean(axis=0)

    def scores(self, data: Observations) -> Array:
        size, columns = self._draws.splines, self._draws.resolution.spline.columns
        cells = products(means(size, data.u), means(size, data.v), columns)
        densities = cells @ self._fit.table.ravel()
        return cells @ self._derivatives.T / np.maximum(densities, 1e-200)[:, None]

    def shifted(self, shifts: Array) -> FieldDraws:
        changes = np.array(shifts)
        for rows, _, onward in self._other_bases:
            changes[rows] = shifts[rows] @ onward.T
        states = self._draws.states
        moved = states | {"coefficients": states["coefficients"] + changes}
        return FieldDraws(self._draws.resolution, moved)

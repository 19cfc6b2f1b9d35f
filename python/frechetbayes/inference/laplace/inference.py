"""Joint draws of a copula and its margins, from a fit of the copula under fixed margins.

The margins have a few coordinates. The copula is fitted at their mode, and Laplace's method in
its coefficients says what it tells the margins, and how it would follow them. The coordinates
are drawn from their own posterior times that factor, and each draw of the copula is shifted to
follow its draw of the margins. Under a sampling design both are then stretched together.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy import linalg

from ..._types import Array
from ...draws.copula import CopulaDraws, spread
from ...draws.intervals import Observations
from ...margins.protocol import Variable
from ...warnings import ConvergenceWarning, warn
from .. import smc
from ..design import Sampling
from ..mcmc import Settings
from ..newton import Gaussian, laplace
from ..protocol import Approximation, CopulaModel, Fit
from .expansion import Axis, Cells, Expansion, Straightened, expand

#: The copula is fitted again while the margins move further than their own draws do, so often.
MOST_FITS = 12

#: The copula's density is the mean of so many draws.
_PILOTS = 128

#: The least precision of the margins, over that given their own columns. Two margins that tell
#: the same have half; gaps that hide one end of a margin may leave it much less.
_LEAST_PRECISION, _LEAST_WITH_GAPS = 0.4, 0.03

#: In standard deviations given a margin's own column.
_TRUSTED = 12.0

#: No step moves the rows by much more than this, in normal scores.
_LONGEST_STEP = 0.3

#: Levenberg and Marquardt's additions to the precision, which give shorter and shorter steps.
_DAMPINGS = np.append(0, 2.0 ** np.arange(-6, 9))[:, None]

#: The pairs on which a start is sought.
_START_ROWS = 256


class _Mode(NamedTuple):
    """The last fit of the copula, at the coordinates ``centre``, and the law that it gives them."""

    centre: Array
    data: Observations
    fit: Fit
    approximation: Approximation
    expansion: Expansion
    own_gradient: Array
    own_hessian: Array
    mean: Array
    precision: Array
    fits: int


def self_sufficient(x: Variable, y: Variable) -> list[bool]:
    """For each variable, whether its own column says all that the data do of its margin.

    A complete column does, if neither margin nor the copula has a known form. What a prior on the
    copula seems to add is then only its dislike of sharp features.
    """
    return [x.unknown and y.unknown and v.observed.column.exact for v in (x, y)]


class JointApproximation:
    """The approximate posterior of a copula and two variables, whose rows may have weights."""

    def __init__(self, model: CopulaModel, x: Variable, y: Variable, settings: Settings) -> None:
        self._model, self._axes, self._settings = model, (Axis(x), Axis(y)), settings
        self._observed = x.observed
        self._cells = Cells.of(*self._axes, x.observed.weights)
        self._parts = slice(0, self._axes[0].size), slice(self._axes[0].size, None)
        gaps = np.repeat(
            [v.observed.column.missing.any() for v in (x, y)], [axis.size for axis in self._axes]
        )
        self._held = np.repeat(self_sufficient(x, y), [axis.size for axis in self._axes])
        self._least = _LEAST_WITH_GAPS if gaps.any() else _LEAST_PRECISION
        self._root_n = np.sqrt(self._cells.weights[self._cells.paired].sum())
        mode = self._fit_at(self._start(gaps) if gaps.any() else np.zeros(len(gaps)), 1)
        share = 1.0
        while not self._settled(mode) and mode.fits < MOST_FITS:
            last = mode.mean - mode.centre
            mode = self._fit_at(mode.centre + share * last, mode.fits + 1)
            # Aitken's relaxation shortens steps that swing to and fro.
            change = last - (mode.mean - mode.centre)
            swing = last @ change / max(change @ change, 1e-300)
            share = np.clip(share * swing, 0.2, 1) if swing > 0 else 1.0
        self._mode = mode

    def _settled(self, mode: _Mode) -> bool:
        step, nuisance = mode.mean - mode.centre, mode.expansion.nuisance
        # A step that is short under the joint law is settled too, however it looks to the margins.
        short = min(step @ step, 8 * step @ mode.precision @ step) <= 2 * len(step) + 6
        # The copula follows linearly only about as far as the draws take it, or as n allows.
        usual = np.sum(linalg.inv(mode.precision) * nuisance)
        return bool(short and step @ nuisance @ step <= 2 * usual + 2 + self._root_n / 10)

    def _own(self, z: Array) -> Array:
        return self._axes[0].own(z[:, self._parts[0]]) + self._axes[1].own(z[:, self._parts[1]])

    def _start(self, free: Array) -> Array:
        """The mode under a Gaussian copula, since gaps may put a margin's own mode far off."""
        cells = self._cells
        sums = np.cumsum(cells.weights * cells.paired)
        count = min(_START_ROWS, 2 * int(cells.paired.sum()))
        classes = cells.classes[
            :, np.searchsorted(sums, (np.arange(count) + 0.5) / count * sums[-1])
        ]
        rows = [axis.typical.take(own) for axis, own in zip(self._axes, classes, strict=True)]

        def log_density(points: Array) -> Array:
            z, rho = np.zeros((len(points), len(free))), np.tanh(points[:, -1:].clip(-4, 4))
            z[:, free] = points[:, :-1]
            a, b = (
                axis.normal_scores(z[: len(z) if free[part].any() else 1, part], own)
                for axis, part, own in zip(self._axes, self._parts, rows, strict=True)
            )
            logs = b**2 - (b - rho * a) ** 2 / (1 - rho**2) - np.log1p(-(rho**2))
            return self._own(z) + sums[-1] * logs.mean(axis=1) / 2 - points[:, -1] ** 2 / 2

        root = np.diag(np.append(np.ones(free.sum()), sums[-1] ** -0.5))
        start = np.zeros(len(free))
        start[free] = laplace(log_density, Gaussian(np.zeros(len(root)), root), 30).mean[:-1]
        return start

    def _log_likelihoods(self, copula: CopulaDraws, z: Array) -> Array:
        """Of the pairs under one copula, for rows of coordinates."""
        cells = self._cells
        u, v = (
            axis.places(z[:, part], axis.typical).take(np.s_[:, classes[cells.paired]])
            for axis, part, classes in zip(self._axes, self._parts, cells.classes, strict=True)
        )
        return np.log(np.maximum(copula.density(u, v), 1e-300)) @ cells.weights[cells.paired]

    def _best(
        self, centre: Array, steps: Array, copula: CopulaDraws, expansion: Expansion, bend: Array
    ) -> Array:
        """The first of some steps, or else none, whose gain is within a nat of the greatest.

        The pairs' part of a gain is the smaller of their expansion's, with the curvature ``bend``,
        and that of their likelihood itself.
        """
        if not steps.any():
            return steps[0]
        near = np.abs(steps).max(axis=1, initial=0) < max(_LONGEST_STEP * self._root_n, 3)
        steps = np.vstack([steps[near & np.isfinite(self._own(centre + steps))], 0 * centre])
        expected = steps @ expansion.gradient - np.vecdot(steps @ bend, steps) / 2
        found = self._log_likelihoods(copula, centre + steps)
        found = found - found[-1] + np.vecdot(steps @ expansion.nuisance, steps) / 2
        gains = self._own(centre + steps) + np.minimum(expected, found)
        return steps[np.argmax(gains >= gains.max() - 1)]

    def _restored(self, precision: Array) -> Array:
        """The same correlations, with each held margin as uncertain as its own column leaves it."""
        covariance, root = linalg.inv(precision), np.eye(len(precision))
        for part in self._parts:
            if self._held[part].any():
                values, vectors = linalg.eigh(covariance[part, part])
                root[part, part] = vectors * np.sqrt(values) @ vectors.T
        return root @ precision @ root

    def _fit_at(self, centre: Array, fits: int) -> _Mode:
        centres, (_, paired, *_, weights) = [centre[part] for part in self._parts], self._observed
        weights = None if weights is None else weights[paired]
        counted = slice(None) if weights is None else weights > 0
        u, v = (
            axis.places(z[None], axis.variable.rows.take(counted)).take(0)
            for axis, z in zip(self._axes, centres, strict=True)
        )
        data = Observations(u, v, None if weights is None else weights[counted])
        fit, approximation = self._model.approximate(data, self._settings)
        assert fit.draws
        copula = fit.draws.take(spread(fit.draws.size, _PILOTS)).mean()
        expansion = expand(self._axes, centres, self._cells, copula, approximation)
        own = [axis.own_derivatives(z) for axis, z in zip(self._axes, centres, strict=True)]
        gradient = np.nan_to_num(np.concatenate([part[0] for part in own]), posinf=0, neginf=0)
        hessian = linalg.block_diag(*(part[1] for part in own))
        hessian = hessian if np.isfinite(hessian).all() else -np.eye(len(centre))
        values, vectors = linalg.eigh(-hessian - expansion.hessian)
        precision = vectors * np.maximum(values, self._least) @ vectors.T
        steps, free = np.zeros((len(_DAMPINGS), len(centre))), ~self._held
        values, vectors = linalg.eigh((-hessian - expansion.hessian)[free][:, free])
        # Along a narrow ridge the curvature is a small difference of large terms, and a negative
        # one shows how large its error is.
        divisors = np.maximum(np.abs(values), self._least) + _DAMPINGS
        steps[:, free] = (gradient + expansion.gradient)[free] @ vectors / divisors @ vectors.T
        step = self._best(centre, steps, copula, expansion, precision + hessian)
        return _Mode(
            centre,
            data,
            fit,
            approximation,
            expansion,
            gradient,
            hessian,
            centre + step,
            self._restored(precision),
            fits,
        )

    def _coordinates(self) -> tuple[Array, Array]:
        """Draws of the coordinates, and the same draws as they move the rows."""
        mode, size, rng = self._mode, self._settings.size, self._settings.rng
        pairs = list(zip(self._axes, self._parts, strict=True))
        curved = [(a, part) for a, part in pairs if a.coordinates and not a.coordinates.linear]
        first = np.zeros(len(mode.mean), bool)
        for _, part in curved:
            first[part] = True
        drawn, straight = np.zeros((2, size, len(first)))
        covariance = linalg.inv(mode.precision)
        if curved:
            drawn[:, first], straight[:, first] = self._curved(curved, first, covariance)
        for axis, part in pairs:
            if axis.coordinates and axis.coordinates.linear:
                (mean, root), own = axis.coordinates.gaussian, axis.coordinates.sample(size, rng)
                drawn[:, part] = linalg.solve(root, (own - mean).T).T
        # The linear coordinates are carried to their conditional law, and keep their skewness.
        rest, precision = ~first, mode.precision[~first]
        root = linalg.cholesky(linalg.inv(precision[:, rest]), lower=True)
        standard = Gaussian(np.zeros(len(root)), np.eye(len(root)))
        pull = (straight - mode.mean)[:, first] @ precision[:, first].T @ root @ root.T
        moved = standard.transport(drawn[:, rest], Gaussian(mode.mean[rest], root)) - pull
        drawn[:, rest] = moved
        # The skewness of the bins' log masses cancels in their sums, which are what places rows.
        straight[:, rest] = moved - (moved + pull).mean(axis=0) + mode.mean[rest]
        return drawn, straight

    def _curved(
        self, axes: list[tuple[Axis, slice]], chosen: Array, covariance: Array
    ) -> tuple[Array, Array]:
        """Those of parametric margins, from their own density times a Gaussian factor."""
        mode, block = self._mode, np.ix_(chosen, chosen)
        maps = [Straightened(axis, mode.centre[part]) for axis, part in axes]
        step, precision = (mode.mean - mode.centre)[chosen], linalg.inv(covariance[block])
        # The factor is the joint Gaussian's margin, over the Gaussian of the margins' own density.
        linear = precision @ step - mode.own_gradient[chosen]
        values, vectors = linalg.eigh(precision + mode.own_hessian[block])
        cuts = [axes[0][0].size] * (len(axes) - 1)

        def straightened(z: Array) -> Array:
            return np.hstack([f(part) for f, part in zip(maps, np.hsplit(z, cuts), strict=True)])

        def log_density(z: Array) -> Array:
            own = sum(a.own(part) for (a, _), part in zip(axes, np.hsplit(z, cuts), strict=True))
            moved = straightened(z) - mode.centre[chosen]
            # A factor that widens the law is trusted only near the mode, lest it make it improper.
            squares = (moved @ vectors) ** 2
            squares = np.where(values < 0, np.minimum(squares, _TRUSTED**2), squares)
            return own + moved @ linear - squares @ values / 2

        start = Gaussian(mode.mean[chosen], linalg.cholesky(covariance[block], lower=True))
        drawn = smc.sample(log_density, start, self._settings.size, self._settings.rng)
        return drawn, straightened(drawn)

    def _stretched(self, sampling: Sampling, coordinates: Array, shifts: Array) -> Array:
        """What the design adds to each draw's coordinates and coefficients."""
        mode, cells, count = self._mode, self._cells, len(self._mode.centre)
        prior = [
            a.own_derivatives(mode.centre[p], True)[1]
            for a, p in zip(self._axes, self._parts, strict=True)
        ]
        values, vectors = linalg.eigh(-np.nan_to_num(linalg.block_diag(*prior), posinf=0, neginf=0))
        precision = linalg.block_diag(
            vectors * np.maximum(values, 1e-3) @ vectors.T, mode.approximation.prior_precision
        )
        scores = np.zeros((len(cells.weights), len(precision)))
        scores[cells.paired, :count] = mode.expansion.scores
        scores[cells.paired, count:] = mode.approximation.scores(mode.expansion.data)
        for axis, part, classes in zip(self._axes, self._parts, cells.classes, strict=True):
            scores[:, :count][:, part] += axis.own_scores(mode.centre[part])[classes]
        deviations = np.hstack([coordinates, mode.approximation.deviations + shifts])
        deviations -= deviations.mean(axis=0)
        size, rng = cells.weights.sum(), self._settings.rng
        return sampling.stretch(deviations, scores, cells.member, precision, size, rng) - deviations

    def fit(self, sampling: Sampling | None) -> Fit:
        """The draws, under a design or for a random sample."""
        mode, (drawn, straight) = self._mode, self._coordinates()
        shifts = (straight - mode.centre) @ mode.expansion.response.T
        if sampling:
            added = np.hsplit(self._stretched(sampling, straight, shifts), [len(mode.centre)])
            drawn, shifts = drawn + added[0], shifts + added[1]
        x, y = (
            axis.draws(drawn[:, part], mode.mean[part], self._settings.rng)
            for axis, part in zip(self._axes, self._parts, strict=True)
        )
        inner = mode.fit.diagnostics
        if not (settled := self._settled(mode)):
            warn(
                f"the margins were still moving after {mode.fits} fits of the copula; do not rely "
                "on the intervals, and pass method='mcmc' for exact chains",
                ConvergenceWarning,
            )
        choices = {**inner.choices, "copula_method": inner.method, "copula_fits": mode.fits}
        diagnostics = replace(
            inner,
            converged=inner.converged and settled,
            method="sandwich" if sampling else "laplace",
            choices=choices,
        )
        return Fit(mode.approximation.shifted(shifts), diagnostics, None, (x, y))

    def evidence(self) -> tuple[float, float]:
        """That under the margins at the centre, times the mean of their factor."""
        mode = self._mode
        value, error = self._model.evidence(mode.data, mode.fit, self._settings.rng)
        step, moved = mode.mean - mode.centre, self._own(np.array([mode.centre, 0 * mode.centre]))
        gain = step @ mode.precision @ step / 2 - np.linalg.slogdet(mode.precision)[1] / 2
        return value + float(moved[0] - moved[1] + gain), error

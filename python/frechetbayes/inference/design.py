"""The one way in which weights, strata, clusters and serial dependence enter a posterior.

The model is fitted with each row's likelihood raised to a weight, and the weights add up to the
effective sample size. The draws are then stretched to the sandwich covariance, whose middle is
the variance of the total score under the design; see Williams and Savitsky, "Uncertainty
estimation for pseudo-Bayesian inference under complex sampling".
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg
from scipy.sparse import csr_array

from .._types import Array
from ..data.design import Design
from ..data.pairs import Column
from . import serial

#: More sampling units than this are merged at random, as in the grouped jackknife, and a longer
#: series is cut into so many blocks.
MOST_UNITS = 2048

_CLASSES = 32


class Sampling(NamedTuple):
    """Rows in units, whose totals give the variance of any weighted sum over the rows.

    Attributes
    ----------
    weights : ndarray
        Of the rows, with mean 1.
    unit : ndarray
        The sampling unit, or the block of time, that each row is in.
    stratum : ndarray or None
        That of each unit; None for a time series.
    degrees : float
        The degrees of freedom of a variance.
    """

    weights: Array
    unit: Array
    stratum: Array | None
    degrees: float

    def sums(self, scores: Any, group: Array | None = None) -> Any:
        """The weighted sum over each unit of ``scores[group]``, which may be a sparse array."""
        group = np.arange(len(self.unit)) if group is None else group
        shape = self.unit.max() + 1, scores.shape[0]
        return csr_array((self.weights, (self.unit, group)), shape) @ scores

    def contrasts(self, sums: Array) -> Array:
        """Rows whose outer products add up to the variance of the total of dense `sums`.

        A survey's units are compared within their stratum. A time series is projected on its
        slowest cosines; see Lazarus, Lewis, Stock and Watson, "HAR Inference: Recommendations
        for Practice".
        """
        if self.stratum is None:
            sizes = np.bincount(self.unit, self.weights)
            centred = sums - np.outer(sizes, sums.sum(axis=0) / sizes.sum())
            times = (np.arange(len(sums)) + 0.5) / len(sums)
            cosines = np.cos(np.pi * np.outer(np.arange(1, self.degrees + 1), times))
            return np.sqrt(2 / self.degrees) * cosines @ centred
        counts, units = np.bincount(self.stratum), np.arange(len(sums))
        means = csr_array((1 / counts[self.stratum], (self.stratum, units))) @ sums
        return (sums - means[self.stratum]) * np.sqrt(counts / (counts - 1))[self.stratum, None]

    def variance(self, scores: Array, group: Array | None = None) -> Array:
        """Of the weighted sum of ``scores[group]`` over the rows; the scores have mean 0."""
        contrasts = self.contrasts(self.sums(scores, group))
        return contrasts.T @ contrasts

    def student_scales(self, size: int, rng: np.random.Generator) -> Array:
        """Factors that turn normal draws into Student's, with these degrees of freedom."""
        return np.sqrt(self.degrees / rng.chisquare(self.degrees, size))

    def multipliers(self, size: int, rng: np.random.Generator) -> Array:
        """Rows m for which ``m @ sums`` is a draw of the error of the total, with Student tails."""
        contrasts = self.contrasts(np.eye(self.unit.max() + 1))
        normals = rng.standard_normal((size, len(contrasts)))
        return self.student_scales(size, rng)[:, None] * normals @ contrasts

    def effective_size(self, features: Array, group: Array | None = None) -> float:
        """How many independent rows would estimate the means of some features as well.

        It is the number of rows over the mean design effect, and at most that number.
        """
        rows = len(self.unit)
        counts = self.weights if group is None else np.bincount(group, self.weights, len(features))
        centred = features - counts @ features / rows
        independent = centred.T * counts @ centred
        values, vectors = linalg.eigh(independent)
        varying = values > 1e-10 * max(values.max(initial=0.0), 1e-300)
        whitened = centred @ (vectors[:, varying] / np.sqrt(values[varying]))
        effect = np.trace(self.variance(whitened, group)) / max(varying.sum(), 1)
        return rows / max(float(effect), 1.0)

    def stretch(
        self,
        deviations: Array,
        scores: Array,
        group: Array | None,
        prior: Array,
        size: float,
        rng: np.random.Generator,
    ) -> Array:
        """Draws' deviations from their centre, as they are under the design.

        Parameters
        ----------
        deviations : ndarray of shape (draws, p)
            From the fit whose weights add up to ``size``.
        scores, group : ndarray
            ``scores[group]`` is the gradient of each row's log-likelihood.
        prior : ndarray of shape (p, p)
            The prior precision.
        """
        rows = len(self.unit)
        counts = self.weights if group is None else np.bincount(group, self.weights, len(scores))
        scores = scores - counts @ scores / rows
        # The observed outer products stand for the information, so that a direction in which no
        # row has a score keeps its variance, and a random sample changes nothing.
        precision = scores.T * (counts * size / rows) @ scores + prior
        root = linalg.cholesky(precision + 1e-10 * np.diag(np.diag(precision)), lower=True)

        def whitened(matrix: Array) -> Array:
            half = linalg.solve_triangular(root, matrix, lower=True)
            return linalg.solve_triangular(root, half.T, lower=True)

        sampled = whitened(self.variance(scores, group) * (size / rows) ** 2)
        values, vectors = linalg.eigh(sampled + whitened(prior))
        sd = np.sqrt(np.maximum(values, 1e-12))
        standard = deviations @ root @ vectors
        heavier = self.student_scales(len(deviations), rng)[:, None] - 1
        stretched = standard * sd @ vectors.T + heavier * (standard / sd @ vectors.T @ sampled)
        return linalg.solve_triangular(root.T, stretched.T).T


def row_numbers(columns: Sequence[Column]) -> list[Array]:
    """One number for each row: its value or an end of its interval, and NaN at a gap."""
    ends = [c.low if c.exact else np.where(np.isfinite(c.high), c.high, c.low) for c in columns]
    return [
        e if c.exact else np.where(c.missing, np.nan, e) for c, e in zip(columns, ends, strict=True)
    ]


def resolve(design: Design, columns: Sequence[Array]) -> tuple[Sampling | None, serial.Pattern]:
    """The sampling units, or None for a random sample; and what the rows' order showed.

    ``columns`` are as `row_numbers` gives them.
    """
    grouped = design.strata is not None or design.clusters is not None
    if design.serial and grouped:
        raise ValueError(
            "serial=True cannot go with strata or clusters; for several series, make each a cluster"
        )
    ordered = list(columns) if design.order is None else [c[design.order] for c in columns]
    pattern: serial.Pattern = "serial" if design.serial else "independent"
    if design.serial is None and not grouped:
        pattern = serial.pattern(ordered, design.order is not None)
    weights = np.ones(design.rows) if design.weights is None else design.weights
    if design.rows < 2 or not (grouped or pattern == "serial" or np.ptp(weights)):
        return None, pattern
    weights = weights / weights.max()
    weights /= weights.mean()
    if pattern == "serial":
        return _in_time(design, weights, serial.memory(ordered)), pattern
    return _in_strata(design, weights), pattern


def _in_time(design: Design, weights: Array, memory: float) -> Sampling:
    rows, unit = design.rows, np.empty(design.rows, np.intp)
    unit[design.time_order] = np.arange(rows) * min(rows, MOST_UNITS) // rows
    # More cosines steady the variance, and fewer leave it less biased.
    degrees = min(max(round((rows / memory) ** (2 / 3)), 4), MOST_UNITS // 8, rows - 1)
    return Sampling(weights, unit, None, degrees)


def _in_strata(design: Design, weights: Array) -> Sampling:
    rows = np.arange(design.rows)
    codes = 0 * rows if design.strata is None else design.strata.codes
    labels, strata = np.unique(codes, return_inverse=True)
    clusters = rows if design.clusters is None else np.unique(design.clusters.codes, False, True)[1]
    keys, unit = np.unique(strata * design.rows + clusters, return_inverse=True)
    stratum = keys // design.rows
    counts = np.bincount(stratum)
    if counts.min() < 2:
        what = "row" if design.clusters is None else "cluster"
        if design.strata is None:
            raise ValueError("clusters must name at least two clusters, to estimate a variance")
        name = design.strata.coding.decode(labels[counts.argmin(), None]).tolist()[0]
        raise ValueError(
            f"strata has only one {what} in the stratum {name!r}, which gives no variance; "
            "merge it with a similar stratum"
        )
    # Units of unequal weight count for fewer, as in Satterthwaite's approximation.
    sizes = np.bincount(unit, weights)
    degrees = max(sizes.sum() ** 2 / (sizes @ sizes) * (1 - len(counts) / len(keys)), 1.0)
    if len(keys) > MOST_UNITS:
        merged = np.clip(counts * MOST_UNITS // len(keys), 2, counts)
        shuffled = np.lexsort((np.random.default_rng(0).random(len(keys)), stratum)).argsort()
        unit = ((np.cumsum(merged) - merged)[stratum] + shuffled % merged[stratum])[unit]
        stratum = np.repeat(np.arange(len(merged)), merged)
    return Sampling(weights, unit, stratum, degrees)


def effective_sizes(sampling: Sampling, columns: Sequence[Array]) -> list[float]:
    """How many independent rows would tell as much of two columns' dependence, and of each.

    They rest on the products of the ranks' first three Legendre polynomials, and on the ranks.
    """
    classes = []
    for column in columns:
        # A gap sorts last, and gets a class of its own.
        edges = np.nanquantile(column, np.arange(1, _CLASSES) / _CLASSES)
        classes.append(np.searchsorted(np.append(edges, np.inf), column))
    middles = np.append((2 * np.arange(_CLASSES) + 1) / _CLASSES - 1, 0.0)
    terms = np.polynomial.legendre.legvander(middles, 3)[:, 1:] * (middles != 0)[:, None]
    group = classes[0] * (_CLASSES + 1) + classes[1]
    margins = [sampling.effective_size(terms[:, :1], own) for own in classes]
    return [sampling.effective_size(np.kron(terms, terms), group), *margins]


def notes(design: Design, pattern: str, size: float | None) -> list[str]:
    """What a summary says of the design, given the effective ``size`` if it was counted."""
    worth = f"the {design.rows:,} rows are worth about {size or 0:,.0f} independent ones"
    if pattern == "serial" and size:
        return [
            f"The rows are serially correlated, and the intervals count that: {worth} (the "
            "effective size). A return period counts rows, not clusters of extreme rows."
        ]
    lines = []
    if size:
        counted = " and ".join(design.options)
        lines.append(f"The intervals count the {counted}: {worth} (the effective size).")
    if pattern == "serial":
        lines.append(SERIAL_NOT_COUNTED)
    elif pattern != "independent":
        seen = "are sorted" if pattern == "sorted" else "drift, or come in a few groups"
        lines.append(
            f"The rows {seen}, and were taken as independent. If they are a time series, "
            "pass serial=True."
        )
    return lines


SERIAL_NOT_COUNTED = (
    "The rows are serially correlated, which this model cannot count, so the intervals are too "
    "narrow. Use Smooth(), or pass serial=False if the rows are independent."
)

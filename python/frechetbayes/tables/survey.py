"""Weights, strata, clusters and serial dependence in a table's posterior.

The fit sees weighted counts that add up to the effective sample size. A normal draw is the fit's
response to noise in the prior and noise in the counts, and here the latter is the design's own.
"""

from typing import NamedTuple

import numpy as np
from scipy import sparse, special

from .._types import Array
from ..inference.design import Sampling, notes, resolve
from .approximation import Approximation
from .constraints import Constraints
from .layout import Layout
from .model import Model
from .sample import Sample
from .support import incidence

#: The design effect is the mean over at most so many random contrasts of the cells.
_CONTRASTS = 64


class Survey(NamedTuple):
    """The flat ``counts`` that the fit sees, and what a summary says of the design.

    Unless the rows are a simple random sample, ``sums`` has those counts by unit of ``sampling``.
    """

    counts: Array
    notes: list[str]
    sampling: Sampling | None = None
    sums: sparse.csr_array | None = None

    @classmethod
    def of(cls, sample: Sample, model: Model) -> "Survey":
        counts, cells = sample.counts.ravel(), sample.cells
        if cells is None:
            return cls(counts, [])
        columns = [own.astype(float) for own in np.unravel_index(cells, sample.counts.shape)]
        sampling, pattern = resolve(sample.design, columns)
        if sampling is None:
            return cls(counts, notes(sample.design, pattern, None))
        weighted = np.bincount(cells, sampling.weights, len(counts))
        # Only what the known margins leave free can gain or lose by the design.
        contrasts = np.random.default_rng(0).standard_normal((_CONTRASTS, len(counts)))
        scores = model.known.residuals(weighted, contrasts * np.sqrt(weighted))
        scores *= np.abs(scores) > 1e-6 * np.sqrt(weighted)
        size = sampling.effective_size((scores / np.where(weighted > 0, weighted, 1)).T, cells)
        sums = sampling.sums(sparse.eye_array(len(counts), format="csr"), cells) * (
            size / len(cells)
        )
        return cls(
            weighted * (size / len(cells)), notes(sample.design, pattern, size), sampling, sums
        )

    def margin_counts(self, layout: Layout) -> Array:
        """The table of counts, scaled to a simple random sample whose margins vary no less."""
        if self.sampling is None or self.sums is None:
            return self.counts.reshape(layout.shape)
        margins = Constraints.of(layout.shape, [margin[:2] for margin in layout.margins])
        size = self.counts.sum()
        shares, totals = (
            margins.sums(self.counts) / size,
            (self.sums @ incidence(margins).T).toarray(),
        )
        contrasts = self.sampling.contrasts(totals - np.outer(self.sums.sum(axis=1), shares))
        effects = np.square(contrasts).sum(axis=0) / (size * shares * (1 - shares) + 1e-6)
        # Few units give the margins Student's tails, which are matched at one in a million.
        heavier = (special.stdtrit(self.sampling.degrees, 1e-6) / special.ndtri(1e-6)) ** 2
        return self.counts.reshape(layout.shape) / max(effects.max() * heavier, 1)


class Sandwich:
    """Coordinates whose tables have the covariance that the design gives them."""

    def __init__(
        self, survey: Survey, model: Model, fit: Approximation, size: int, rng: np.random.Generator
    ):
        assert survey.sampling is not None and survey.sums is not None
        self._fit, self._rng, self._sums = fit, rng, survey.sums[:, model.cells]
        self._multipliers = survey.sampling.multipliers(size, rng)
        self._scores = fit.random.scores(fit.parameters.mean, fit.table)
        self._weights = fit.curvature[len(fit.mean) :]
        self._variances = 1 / (1 / fit.cell_variance + self._weights)
        # A cell that few units fall in shows little of its variance, so the model's is added.
        units = np.bincount(self._sums.indices, minlength=len(model.cells))
        self._added = self._weights * np.sqrt(self._variances) / (1 + units)

    def coordinates(self, part: slice, dimension: int) -> Array:
        fit, rng = self._fit, self._rng
        noise = self._multipliers[part] @ self._sums
        noise += self._added * rng.standard_normal(noise.shape)
        coordinates = rng.standard_normal((len(noise), dimension))
        hypers, cells = len(fit.hyper.mean), len(fit.table)
        margins = coordinates[:, hypers : hypers + len(self._scores)]
        coefficients, own = coordinates[:, -cells - len(fit.mean) : -cells], coordinates[:, -cells:]
        margins[:] = (margins + noise @ self._scores.T) @ fit.parameters.root
        pulls = noise + own / np.sqrt(fit.cell_variance)
        own[:] = np.sqrt(self._variances) * pulls
        gradients = fit.effects.basis.correlate(noise - self._weights * self._variances * pulls)
        coefficients[:] = fit.factor.whiten(gradients + coefficients / np.sqrt(fit.variance))
        return coordinates

"""Weights, strata, clusters and serial rows: powers of the likelihood, and replicate weights."""

from collections.abc import Mapping
from types import MappingProxyType
from typing import NamedTuple

import numpy as np

from .._types import Array
from ..data.design import Design
from ..data.reader import Data
from ..draws.copula import spread
from ..inference.design import Sampling, notes, resolve, row_numbers

#: The design effect on the copula is measured on so many products of variables.
_PRODUCTS = 20


class Weighting(NamedTuple):
    """How much the rows count.

    Attributes
    ----------
    powers
        Of each row's likelihood for the copula. They add up to the effective sample size.
    sampling
        The sampling units; None for a random sample.
    margins
        The powers for each margin, by position; none for a random sample.
    notes
        What a summary says of the design.
    """

    powers: Array
    sampling: Sampling | None = None
    margins: Mapping[int, Array] = MappingProxyType({})
    notes: tuple[str, ...] = ()

    @classmethod
    def of(cls, data: Data, design: Design) -> "Weighting":
        from scipy.stats import rankdata

        columns = row_numbers(data.columns)
        sampling, pattern = resolve(design, columns)
        if sampling is None:
            return cls(np.ones(data.size), notes=tuple(notes(design, pattern, None)))
        ranks = [rankdata(column, nan_policy="omit") for column in columns]
        centred = [np.nan_to_num(own / (np.sum(own > 0) + 1) - 0.5) for own in ranks]
        pairs = np.transpose(np.triu_indices(len(columns), 1))
        products = [centred[j] * centred[k] for j, k in pairs[spread(len(pairs), _PRODUCTS)]]
        # The large design effects count most, or components would be fitted to single clusters.
        effects = np.array([1 / sampling.effective_size(own[:, None]) for own in products])
        size = float(effects.sum() / (effects @ effects))
        shares = sampling.weights / data.size
        margins = {j: shares * sampling.effective_size(c[:, None]) for j, c in enumerate(centred)}
        return cls(shares * size, sampling, margins, tuple(notes(design, pattern, size)))

    def replicates(self, size: int, rng: np.random.Generator) -> Array:
        """Positive factors on the units, whose weighted totals vary as they do under the design.

        They are Dirichlet within each stratum, with a random shape that gives Student tails.
        A time series is one stratum of long blocks, which start at a random time.
        """
        if self.sampling is None:
            return np.empty((size, 0))
        units, stratum = self.sampling.unit.max() + 1, self.sampling.stratum
        if stratum is None:
            blocks = int(self.sampling.degrees) // 2 + 3
            factors = _dirichlet(np.array([blocks]), blocks - 1, size, rng)
            times = (np.arange(units) + rng.integers(units, size=(size, 1))) % units
            return np.take_along_axis(factors, times * blocks // units, axis=1)
        return _dirichlet(np.bincount(stratum), self.sampling.degrees, size, rng)


def _dirichlet(counts: Array, degrees: float, size: int, rng: np.random.Generator) -> Array:
    """Rows of factors with mean 1 in each of some strata, which have ``counts`` units."""
    precisions = rng.chisquare(degrees, (size, 1)) / degrees
    shapes = np.maximum(((counts - 1) * precisions - 1) / counts, 0.02).repeat(counts, axis=1)
    gammas = rng.standard_gamma(shapes) + 1e-300
    means = np.add.reduceat(gammas, np.cumsum(counts) - counts, axis=1) / counts
    return gammas / means.repeat(counts, axis=1)

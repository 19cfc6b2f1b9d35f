"""Copulas with densities 1 + Σ U_d g_d(u) h_d(v), which differ only in their coefficients."""

from typing import TYPE_CHECKING, Self

import numpy as np

from ..._core import series as kernels
from ..._types import Array
from ...data.numbers import thread_count
from ...draws.basis import Basis
from ...draws.copula import blocks
from ...draws.intervals import Intervals, Observations
from ...draws.low_rank import LowRankDraws

if TYPE_CHECKING:
    from scipy.sparse import csr_array


class SeriesDraws(LowRankDraws):
    """``coefficients`` has shape (size, terms)."""

    def __init__(self, g: Basis, h: Basis, coefficients: Array) -> None:
        self.g, self.h, self.coefficients = g, h, np.ascontiguousarray(coefficients)

    @property
    def size(self) -> int:
        return len(self.coefficients)

    @property
    def footprint(self) -> int:
        return self.g.terms

    @property
    def parameters(self) -> dict[str, Array]:
        return {"coefficients": self.coefficients}

    def take(self, index: slice | Array) -> Self:
        return type(self)(self.g, self.h, self.coefficients[index])

    def transposed(self) -> "SeriesDraws":
        return SeriesDraws(self.h, self.g, self.coefficients)

    def mean(self) -> "SeriesDraws":
        return SeriesDraws(self.g, self.h, self.coefficients.mean(axis=0, keepdims=True))

    def features(self, u: Intervals, v: Intervals) -> Array:
        """The mean of each g_d h_d over each rectangle, on a new last axis."""
        return self.g.means(u) * self.h.means(v)

    def _g(self, u: Intervals) -> Array:
        return self.g.means(u) * self.coefficients[:, None]

    def _h(self, v: Intervals) -> Array:
        return self.h.means(v)

    def _quantiles(self, weights: Array, q: Array) -> Array:
        return self.h.quantiles(weights, q)

    def _excess(self, u: Intervals, v: Intervals) -> Array:
        if len(u.low) == len(v.low) == 1:
            return self.coefficients @ self.features(u, v)[0].T
        return super()._excess(u, v)

    def integrate(self, u: Intervals, v: Intervals, weights: "csr_array") -> Array:
        terms = np.zeros((weights.shape[1], self.g.terms))
        for part in blocks(len(u.low), self.footprint):
            terms += weights[part].T @ self.features(u.take(part), v.take(part))
        return weights.sum(axis=0) + self.coefficients @ terms.T

    def log_likelihood(self, data: Observations, threads: int | None = None) -> Array:
        total, counts = np.zeros(self.size), data.weights
        for part in blocks(len(counts), 8 * self.footprint):
            features = self.features(data.u.take(part), data.v.take(part))
            likelihood = kernels.Likelihood(features, np.ascontiguousarray(counts[part]))
            total += likelihood.at(self.coefficients, thread_count(threads))
        return total

    def _quadratic(self, matrix: Array) -> Array:
        return np.einsum("sd,sd->s", self.coefficients @ matrix, self.coefficients)

    def spearman_rho(self) -> Array:
        return 12 * self.coefficients @ (self.g.moments[0] * self.h.moments[0])

    def kendall_tau(self) -> Array:
        # The cdf is uv + Σ U_d G_d(u) H_d(v), and τ = 4 ∫ C dC - 1.
        return self.spearman_rho() * 2 / 3 + 4 * self._quadratic(
            self.g.moments[2] * self.h.moments[2]
        )

    def mutual_information(self) -> Array:
        # With f = 1 + x, the term x²/2 is exact; single precision will do for the small rest.
        nodes = min(48 + 3 * self.g.terms, 256)
        (u, u_weights), (v, v_weights) = self.g.quadrature(nodes), self.h.quadrature(nodes)
        g, h = (b.means(Intervals.at(t)).astype(np.float32) for b, t in ((self.g, u), (self.h, v)))
        weights = np.outer(u_weights, v_weights).astype(np.float32).ravel()
        total = self._quadratic(self.g.moments[1] * self.h.moments[1]) / 2
        for part in blocks(self.size, 32 * len(weights)):
            rows = self.coefficients[part, None].astype(np.float32) * g
            f = np.maximum(rows.reshape(-1, g.shape[1]) @ h.T + 1, 1e-30)
            rest = f * np.log(f) - (f - 1) * (f + 1) / 2
            total[part] += rest.reshape(len(rows), -1) @ weights
        return np.maximum(total, 0.0)

"""The posterior and the evidence of a series with independent coefficients.

The chains in the core draw proposals from a quadratic surrogate for the log-likelihood and correct
them with the exact one. This module fits the surrogate, which decides only their speed.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy import special

from ..._core import series as kernels
from ..._types import Array
from ...data.numbers import seeds
from ...draws.intervals import Observations
from ...inference.mcmc import Settings, Tick, Trace
from ...laws.pieces import Pieces
from ..densities import ignore_ticks
from .draws import SeriesDraws


class Surrogate(NamedTuple):
    """``linear @ U - U @ curvature @ U / 2``, and lines that follow its ridges."""

    linear: Array
    curvature: Array
    directions: Array

    def at(self, values: Array) -> Array:
        return ((self.linear - values @ self.curvature / 2) * values).sum(axis=-1)


class Chains:
    """Positions under the laws of the coefficients, with what moves them."""

    def __init__(
        self, laws: Sequence[Pieces], count: int, rng: np.random.Generator, threads: int = 1
    ) -> None:
        self.laws, self._rng, self._threads = laws, rng, threads
        self._priors = kernels.Priors(
            [np.stack([law.low, law.width, np.log(law.mass)], axis=1) for law in laws]
        )
        self._positions = np.stack([law.positions(rng.random(count)) for law in laws], axis=1)
        self._diffuse = np.flatnonzero(
            [bool(law.width.all() and law.variance > 1e-100) for law in laws]
        )

    def run(
        self,
        surrogate: Surrogate,
        likelihood: kernels.Likelihood | None,
        draws: int,
        thin: int = 1,
        tick: Tick | None = None,
    ) -> tuple[Array, Array]:
        """The coefficients, of shape (chains, draws, terms), and their log-likelihoods."""
        streams = seeds(self._rng, len(self._positions)).tolist()
        trace = self._priors.run(
            surrogate, likelihood, self._positions, streams, draws, thin, self._threads, tick
        ).reshape(len(streams), draws, -1)
        return trace[..., :-1], trace[..., -1]

    def expand(self, features: Array, counts: Array, centre: Array) -> Surrogate:
        """The Taylor polynomial of the log-likelihood about ``centre``."""
        roots = np.sqrt(counts)
        scaled = features * (roots / np.maximum(1 + features @ centre, 1e-3))[:, None]
        curvature = scaled.T @ scaled
        return Surrogate(roots @ scaled + curvature @ centre, curvature, self._ridges(curvature))

    def _ridges(self, curvature: Array) -> Array:
        """Conjugate directions, if the terms are so alike that single ones would move slowly."""
        free = self._diffuse
        precision = curvature[np.ix_(free, free)] + np.diag(
            [1 / self.laws[d].variance for d in free.tolist()]
        )
        scale = 1 / np.sqrt(precision.diagonal())
        values, vectors = np.linalg.eigh(precision * np.outer(scale, scale))
        directions = np.zeros((np.count_nonzero(values < 0.4), len(self.laws)))
        directions[:, free] = vectors.T[values < 0.4] * scale
        return directions

    def fit_surrogate(self, features: Array, counts: Array) -> Surrogate:
        """Newton's method, with the mean under the prior and the surrogate in place of a mode."""
        centre = np.array([law.mean for law in self.laws])
        draws = max(256 // len(self._positions), 8)
        for _ in range(30):
            surrogate = self.expand(features, counts, centre)
            step = (
                self.run(surrogate, None, draws, tick=ignore_ticks)[0][:, 2:].mean(axis=(0, 1))
                - centre
            )
            centre = centre + step
            if step @ surrogate.curvature @ step < 0.2 + len(centre) / 50:
                break
        return surrogate


class SeriesSampler:
    """See `inference.mcmc.Sampler`."""

    warmup, thin, max_sweeps = 50, 1, 200_000

    def __init__(
        self, laws: Sequence[Pieces], features: Array, counts: Array, settings: Settings
    ) -> None:
        self._chains = Chains(laws, settings.chains, settings.rng, settings.threads)
        self._surrogate = self._chains.fit_surrogate(features, counts)
        self._likelihood = kernels.Likelihood(features, counts)

    def warm_up(self, tick: Tick) -> None:
        _, logs = self._chains.run(self._surrogate, self._likelihood, 1, self.warmup, tick)
        if not np.isfinite(logs).any():
            raise ValueError(
                "the data have density 0 under this prior; widen its coefficients' laws"
            )

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        values, logs = self._chains.run(self._surrogate, self._likelihood, draws, thin, tick)
        return {"state": values, "monitor": np.dstack([values, logs])}


class SeriesChain:
    """A `Chain` whose surrogate follows the data, about a centre that warm-up fixes."""

    def __init__(self, laws: Sequence[Pieces], like: SeriesDraws, rng: np.random.Generator) -> None:
        self._chains, self.copula = Chains(laws, 1, rng), like
        self._centre, self._log_likelihood = np.array([law.mean for law in laws]), 0.0

    def step(self, data: Observations, tune: bool) -> None:
        features, counts = self.copula.features(data.u, data.v), data.weights
        surrogate = self._chains.expand(features, counts, self._centre)
        values, logs = self._chains.run(surrogate, kernels.Likelihood(features, counts), 1, 3)
        self.copula = SeriesDraws(self.copula.g, self.copula.h, values[0])
        self._log_likelihood = logs[0, 0]
        if tune:
            self._centre += (values[0, 0] - self._centre) / 16

    def record(self) -> dict[str, Array]:
        state = self.copula.coefficients[0]
        return {"state": state, "monitor": np.append(state, self._log_likelihood)}


def log_evidence(
    laws: Sequence[Pieces], features: Array, counts: Array, rng: np.random.Generator, threads: int
) -> tuple[float, float]:
    """Stepping stones from a separable surrogate, whose integral is known, to the likelihood."""
    count, draws = 32, 256
    chains = Chains(laws, count, rng, threads)
    full = chains.fit_surrogate(features, counts)
    centre = chains.run(full, None, 8)[0].mean(axis=(0, 1))
    bends = full.curvature.diagonal() + 1e-3
    slopes = full.linear - full.curvature @ centre + bends * centre
    start = Surrogate(slopes, np.diag(bends), full.directions)
    total = sum(law.log_tilt(*tilt) for law, *tilt in zip(laws, slopes, bends, strict=True))
    # Each chain gives its own estimate of every ratio, and their spread gives the error.
    deviations, share = np.zeros(count), 0.0

    def between(share: float) -> Surrogate:
        linear, curvature = (a + share * (b - a) for a, b in zip(start[:2], full[:2], strict=True))
        return Surrogate(linear, curvature, full.directions)

    while True:
        values = chains.run(between(share), None, draws + 8, tick=ignore_ticks)[0][:, 8:]
        last = share == 1
        if last:
            exact = kernels.Likelihood(features, counts).at(values.reshape(-1, len(laws)), threads)
            logs = exact.reshape(count, draws) - full.at(values)
        else:
            gaps = full.at(values) - start.at(values)
            step = min(1 - share, 0.2 / max(gaps.std(), 1e-9))
            logs, share = step * gaps, 1.0 if step == 1 - share else share + step
        ratios = special.logsumexp(logs, axis=1) - np.log(draws)
        ratio = special.logsumexp(ratios) - np.log(count)
        total, deviations = total + ratio, deviations + np.expm1(ratios - ratio)
        if last:
            return float(total), float(deviations.std(ddof=1) / np.sqrt(count))

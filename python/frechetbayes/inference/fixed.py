"""A fixed copula, as the prior that has all its mass on it."""

from typing import Any, NamedTuple, Self

import numpy as np

from .._types import Array
from ..copulas.base import Copula
from ..copulas.extremes import Independence
from ..draws.copula import CopulaDraws
from ..draws.intervals import Observations
from .mcmc import Diagnostics, Settings
from .protocol import CopulaModel, Fit


class _ConstantChain(NamedTuple):
    copula: CopulaDraws

    def step(self, data: Observations, tune: bool) -> None:
        pass

    def record(self) -> dict[str, Array]:
        return {"monitor": np.empty(0)}


class FixedCopula(CopulaModel):
    """The model in which the copula is ``source``, whatever the data."""

    fixed: CopulaDraws

    def __init__(self, source: Copula) -> None:
        self.source, self.fixed = source, source.batch
        self.independent = isinstance(source, Independence)

    @property
    def prior_draws(self) -> CopulaDraws:
        return self.fixed

    def sample_prior(self, size: int, rng: np.random.Generator) -> CopulaDraws:
        return self.fixed

    def seeded(self, size: int, seed: int) -> Self:
        return self

    def infer(self, data: Observations, settings: Settings) -> Fit:
        return Fit(self.fixed, Diagnostics.independent(settings.size))

    def evidence(
        self, data: Observations, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        return float(self.fixed.log_likelihood(data)[0]), 0.0

    def chain(self, data: Observations, rng: np.random.Generator) -> _ConstantChain:
        return _ConstantChain(self.fixed)

    def assemble(self, records: dict[str, Array]) -> CopulaDraws:
        return self.fixed

    def declared_grid(self) -> tuple[Array, Array] | None:
        return self.fixed.grid

    def as_copula(self, draw: CopulaDraws) -> Copula:
        return self.source if draw is self.fixed else Copula.of(draw)

    def results(self, drawn: Any) -> Copula:
        return self.source

    def __repr__(self) -> str:
        return repr(self.source)

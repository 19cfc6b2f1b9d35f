"""The base of the priors on copulas."""

from functools import cached_property
from typing import Self

from ..data.numbers import generator
from ..draws.copula import CopulaDraws
from ..inference.model import Model
from ..inference.protocol import CopulaModel
from ..random_joint import RandomJoint


class CopulaPrior(RandomJoint, CopulaModel):
    """A prior on copulas. By itself it is a prior on joint laws with uniform margins.

    A subclass supplies the abstract methods of `CopulaModel`, and gets every question, and
    `update` under every kind of margin.
    """

    @property
    def model(self) -> Model:  # type: ignore[override]
        return Model(self)

    @cached_property
    def prior_draws(self) -> CopulaDraws:
        return self.sample_prior(self.size, generator(self.seed))

    def seeded(self, size: int, seed: int) -> Self:
        return self._with(size=size, seed=seed)

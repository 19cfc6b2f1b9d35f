"""A margin of which nothing is known or assumed."""

from typing import NoReturn, Self

import numpy as np

from .._types import Array
from ..data.pairs import Column
from ..draws.margin import MarginDraws
from ..inference.mcmc import Diagnostics
from .bridge import BridgeDraws
from .cells import Cells, RankCells
from .protocol import MarginModel, Observed, Variable
from .random import exact_values
from .ranks import Ranks


class Unknown(MarginModel):
    """What None stands for among the margins."""

    coding = None

    def observe(self, observed: Observed) -> Variable:
        return _Ranked(observed)

    def check(self, new: Column, whole: Observed) -> None:
        exact_values(new, whole.name)

    def note(self, report: None) -> str:
        return "unknown, and its uncertainty is counted"

    def __repr__(self) -> str:
        return "None"


class _Ranked(Variable):
    @property
    def conjugate(self) -> bool:  # type: ignore[override]
        return not len(self.observed.column.low)

    @property
    def places(self) -> Ranks:
        return self.ranks

    def sample(self, size: int, rng: np.random.Generator) -> MarginDraws:
        if not len(self.ranks.values):
            return Unseen(self.observed.name)
        return BridgeDraws.bootstrap(self.ranks.values, self.ranks.counts, size, rng)

    def cells(self) -> Cells:
        return RankCells(self.ranks)

    def report(
        self, draws: MarginDraws | None, diagnostics: Diagnostics, size: int, seed: int
    ) -> None:
        return None


class Unseen(MarginDraws):
    """Lets questions about the copula through, and refuses those that need the margin."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _refuse(self, _: Array | None = None) -> NoReturn:
        raise ValueError(
            f"the margin of {self.name} is unknown, and has no law before the data; "
            "call update first, or declare a known or a random margin"
        )

    cdf = sf = spans = log_density = ppf = _refuse  # type: ignore[assignment]

    @property
    def reference(self) -> NoReturn:
        self._refuse()

    @property
    def size(self) -> int:
        return 1

    def take(self, index: slice | Array) -> Self:
        return self

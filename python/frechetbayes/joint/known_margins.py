"""A random copula under two known margins: a prior on the Fréchet class of those margins."""

from collections.abc import Callable
from typing import Any, Self

from .._types import Seed
from ..data.pairs import pairs
from ..draws.intervals import Observations
from ..draws.joint import JointDraws
from ..inference.mcmc import Diagnostics, Settings
from ..laws.base import Law
from ..margins.observed import observed_intervals
from ..priors.base import CopulaPrior
from ..questions.question import Question
from ..report.data_summary import NO_ROWS
from .model import RandomJoint


class KnownMarginsJoint(RandomJoint):
    """The margins carry the data to the unit square, and the copula does all the learning."""

    _copula: CopulaPrior

    @property
    def _draws(self) -> JointDraws:
        return JointDraws(self._copula._draws.copulas, *self._margins)

    def __init__(self, copula: CopulaPrior, margins: Any) -> None:
        super().__init__(copula, margins)
        self._record = copula._record.with_rows(NO_ROWS, NO_ROWS)

    @property
    def diagnostics(self) -> Diagnostics:
        return self._copula.diagnostics

    @property
    def _log_evidence(self) -> tuple[float, float]:
        return self._copula._log_evidence

    def _closed_form(self, question: Question, sampled: Callable[[], Law]) -> Law | None:
        if self._copula._fit:
            return None
        return self._copula._prior_law(question, *self._margins, sampled)

    def with_draws(self, size: int, *, rng: Seed = None) -> Self:
        return self._with(_copula=self._copula.with_draws(size, rng=rng))

    def _updated(self, x: Any, y: Any, nan_policy: str, settings: Settings) -> Self:
        first, second = pairs(x, y, nan_policy)
        data = Observations(
            observed_intervals(self._margins[0], first, "x"),
            observed_intervals(self._margins[1], second, "y"),
        )
        record = self._record.extended(first, second)
        copula = self._copula._updated(data, record.on_square(*self._margins), settings)
        return self._with(_copula=copula, _record=record)

    def update_counts(
        self,
        table: Any,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> Self:
        """The posterior given the counts of the cells of the copula's grid, x along the rows."""
        copula = self._copula.update_counts(
            table, draws=draws, chains=chains, rng=rng, threads=threads, progress=progress
        )
        return self._with(
            _copula=copula, _record=copula._record.with_rows(self._record.x, self._record.y)
        )

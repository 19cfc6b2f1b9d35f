"""What a prior on copulas supplies, and what it gets in return."""

from abc import abstractmethod
from collections.abc import Callable
from functools import cached_property
from typing import Any, NamedTuple, Protocol, Self

import numpy as np

from .._types import Array, Seed
from ..copulas.base import Copula
from ..coupling import Coupling, RandomCoupling
from ..data.numbers import generator, seeds, whole_counts
from ..data.pairs import pairs
from ..draws.copula import CopulaDraws
from ..draws.intervals import Intervals, Observations
from ..draws.joint import JointDraws
from ..draws.margin import UNIFORM, Margin, MarginDraws
from ..inference.mcmc import Diagnostics, Settings
from ..laws.base import Law
from ..margins.observed import observed_intervals
from ..margins.ranks import Ranks
from ..questions.question import Question
from ..report.data_summary import DataSummary

_FITTED_JOINTLY = "this copula was fitted together with random or unknown margins; "


class Fit(NamedTuple):
    """Posterior draws, one chain after the other, and their diagnostics.

    ``evidence`` is the log evidence and its error, where sampling gave them for free.
    """

    draws: CopulaDraws
    diagnostics: Diagnostics
    evidence: tuple[float, float] | None = None


class RankFit(NamedTuple):
    """Posterior draws of the copula together with each unknown margin; None for a known one."""

    draws: CopulaDraws
    x: MarginDraws | None
    y: MarginDraws | None
    diagnostics: Diagnostics


class Chain(Protocol):
    """One chain on copulas, whose data may change between steps as random margins move."""

    @property
    def copula(self) -> CopulaDraws:
        """The current state as a batch of one: its density is the likelihood of the margins."""

    def step(self, data: Observations, tune: bool) -> None:
        """Make one transition that leaves the posterior given ``data`` invariant.

        Row i of ``data`` is the same observation in every call, unless the prior has a declared
        grid. ``tune`` is true in warm-up.
        """

    def record(self) -> dict[str, Array]:
        """The current state for `CopulaPrior._assemble`, with the entry "monitor" of a trace."""


class CopulaPrior(RandomCoupling):
    """A prior on copulas or, once it has been updated, the posterior.

    A subclass supplies the abstract methods, which all speak of the *prior*: ``data`` is
    always everything seen so far. The other hooks have defaults.
    """

    _data: Observations = Observations.none()
    _fit: Fit | None = None

    @abstractmethod
    def _sample_prior(self, size: int, rng: np.random.Generator) -> CopulaDraws:
        """Independent draws from the prior."""

    @abstractmethod
    def _infer(self, data: Observations, settings: Settings) -> Fit:
        """``settings.size`` draws from the posterior given at least one observation."""

    @abstractmethod
    def _evidence(
        self, data: Observations, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        """The log Bayes factor against independence, and its standard error."""

    @abstractmethod
    def _chain(self, data: Observations, rng: np.random.Generator) -> Chain:
        """A chain for `Joint` to alternate with moves on margins; ``data`` is where they start."""

    @abstractmethod
    def _assemble(self, records: dict[str, Array]) -> CopulaDraws:
        """The batch of the states from `Chain.record`, stacked on a first axis."""

    def _condense(self, data: Observations) -> Observations:
        """Observations with the same likelihood that take less room, such as counted cells."""
        return data

    def _declared_grid(self) -> tuple[Array, Array] | None:
        """The x and y edges of a fixed grid, which `update_counts` needs."""
        return None

    def _infer_ranks(
        self, x: Intervals | Ranks, y: Intervals | Ranks, settings: Settings
    ) -> RankFit | None:
        """A faster way than `_chain` under unknown margins, which come as ranks; or None."""
        return None

    def _rank_evidence(
        self, x: Intervals | Ranks, y: Intervals | Ranks, fit: RankFit, rng: np.random.Generator
    ) -> tuple[float, float]:
        """`_evidence` for a fit by `_infer_ranks`; whoever overrides that overrides this."""
        raise NotImplementedError

    def _alternatives(
        self, data: Observations, settings: Settings
    ) -> list[tuple["CopulaPrior", float, float]] | None:
        """For a mixture of priors that no `_chain` can cross, those that matter for ``data``.

        Each comes with its log prior probability and its log evidence.
        """
        return None

    def _check_reach(self, data: Observations) -> None:
        """Warn if the data clearly lie beyond what this prior can hold."""

    def _prior_law(
        self, question: Question, x: Margin, y: Margin, sampled: Callable[[], Law]
    ) -> Law | None:
        """The closed form of an answer before any data, under known margins; or None."""
        return None

    def _as_copula(self, draw: CopulaDraws) -> Copula:
        """The public object for one of this prior's draws, or for a mixture of them."""
        return Copula.of(draw)

    def update(
        self,
        x: Any = None,
        y: Any = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
        nan_policy: str = "raise",
    ) -> Self:
        """The posterior given points of the unit square. See `Joint.update` for the options."""
        settings = Settings.checked(draws, chains, rng, threads, progress)
        first, second = pairs(x, y, nan_policy)
        data = Observations(
            observed_intervals(UNIFORM, first, "x"), observed_intervals(UNIFORM, second, "y")
        )
        record = self._record._replace(names=self._record.names_after(x, y))
        return self._updated(data, record.extended(first, second), settings)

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
        """The posterior given the counts of a fixed grid's cells, with x along the rows."""
        settings = Settings.checked(draws, chains, rng, threads, progress)
        grid = self._declared_grid()
        if grid is None:
            raise ValueError(f"update_counts needs a fixed grid, and {self!r} has none; use update")
        counts, shape = whole_counts(table, "table"), (len(grid[0]) - 1, len(grid[1]) - 1)
        if counts.shape != shape:
            raise ValueError(f"table must have the grid's shape {shape}, not {counts.shape}")
        data = Observations.of_table(counts, *grid)
        return self._updated(data, self._record.with_counts(data), settings)

    def _updated(self, data: Observations, record: DataSummary, settings: Settings) -> Self:
        if self._fit and not self._data.total:
            raise ValueError(_FITTED_JOINTLY + "update the Joint posterior instead")
        data = self._condense(data)
        if self._data.total:
            data = self._condense(self._data.joined(data))
        # The caller's arrays may change later, and the posterior must not change with them.
        data = Observations(data.u.copy(), data.v.copy(), data.counts)
        if not data.total:
            return self.with_draws(settings.size, rng=settings.rng)
        self._check_reach(data)
        fit = self._infer(data, settings)
        return self._with(
            _data=data, _fit=fit, _record=record, _seed=int(seeds(settings.rng, 1)[0])
        )

    @cached_property
    def _draws(self) -> JointDraws:
        if self._fit is None:
            return JointDraws(
                self._sample_prior(self._size, generator(self._seed)), UNIFORM, UNIFORM
            )
        return JointDraws(self._fit.draws, UNIFORM, UNIFORM)

    @property
    def diagnostics(self) -> Diagnostics:
        return self._fit.diagnostics if self._fit else Diagnostics.independent(self._size)

    @cached_property
    def _log_evidence(self) -> tuple[float, float]:
        if self._fit is None:
            return 0.0, 0.0
        if not self._data.total:
            raise ValueError(_FITTED_JOINTLY + "ask the Joint posterior for log_evidence")
        return self._fit.evidence or self._evidence(self._data, self._fit, generator(self._seed))

    def _closed_form(self, question: Question, sampled: Callable[[], Law]) -> Law | None:
        return None if self._fit else self._prior_law(question, UNIFORM, UNIFORM, sampled)

    def _coupling(self, draw: JointDraws) -> Coupling:
        return self._as_copula(draw.copulas)

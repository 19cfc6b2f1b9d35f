"""Priors and posteriors on joint laws of two variables."""

from collections.abc import Callable, Sequence
from functools import cached_property, partial
from typing import Any, Self

import numpy as np

from ._types import Seed
from .copulas.extremes import Independence
from .coupling import Coupling, RandomCoupling
from .data.coding import Coding
from .data.design import Design
from .data.numbers import generator, seeds, whole_counts
from .data.pairs import Column, Interval
from .data.reader import Data, read, read_column
from .draws.binned import mixture
from .draws.intervals import Observations
from .draws.joint import JointDraws
from .inference import choice
from .inference.closed_forms import closed_form
from .inference.mcmc import Diagnostics, Settings
from .inference.model import NAMES, Model, Sample
from .inference.protocol import Drawn, Fit
from .laws.base import Law
from .margins.drawn import known
from .margins.protocol import MarginModel, Variable
from .margins.questions import MarginPosterior
from .posterior import Posterior, Updatable
from .questions.question import Question
from .report import misfit
from .report.data_summary import NO_ROWS, DataSummary
from .sklar import FixedJoint, passed_on, results_of
from .warnings import warning_of_misfit


class UpdatablePair(Updatable["JointPosterior"]):
    """A model of two variables with the data that it has seen, to which more can be added."""

    model: Model
    sample = Sample()

    def update_counts(
        self,
        table: Any,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
        method: str = "auto",
    ) -> "JointPosterior":
        """The posterior given the counts of the cells of the prior's fixed grid.

        Parameters
        ----------
        table : array_like
            Whole numbers in the grid's shape, with x along the rows.
        draws, chains, rng, threads, progress, method
            As in `update`.

        Returns
        -------
        JointPosterior

        Examples
        --------
        >>> import frechetbayes as fb
        >>> posterior = fb.PermutationMixture(2, concentration=2).update_counts([[4, 1], [0, 3]])
        >>> print(round(posterior.log_evidence, 3))
        1.269
        """
        settings = Settings.checked(draws, chains, rng, threads, progress, method)
        self._check_updatable()
        if not self.model.known_margins:
            raise ValueError("update_counts needs both margins to be known; use update")
        if (grid := self.model.copula.declared_grid()) is None:
            raise ValueError(f"update_counts needs a fixed grid, and {self!r} has none; use update")
        counts, shape = whole_counts(table, "table"), (len(grid[0]) - 1, len(grid[1]) - 1)
        if counts.shape != shape:
            raise ValueError(f"table must have the grid's shape {shape}, not {counts.shape}")
        cells = Observations.of_table(counts, *grid)
        sample = self.sample.with_counts(self.model, cells)
        return warning_of_misfit(partial(self._learn, sample, settings))

    def _check_updatable(self) -> None:
        super()._check_updatable()
        if self.model.known_margins and self.model.copula.fixed:
            raise TypeError(
                "copula is fixed and both margins are known, so there is nothing to update; "
                "use a prior such as Smooth() for the copula"
            )

    def _read(self, x: Any, y: Any, nan_policy: str) -> Data:
        if (x is None) != (y is None) and not self.model.known_margins and (x is None or _flat(x)):
            return self._read_alone(int(x is None), y if x is None else x, nan_policy)
        codings = [margin.coding for margin in self.model.margins]
        return read(x, y, nan_policy=nan_policy, width=2, codings=codings).in_order()

    def _read_alone(self, axis: int, values: Any, nan_policy: str) -> Data:
        """Values of one variable, as rows that lack the other."""
        margin, name, other = self.model.margins[axis], NAMES[axis], NAMES[1 - axis]
        if margin.known is not None or margin.coding is None:
            raise ValueError(
                f"{name} was given alone, which informs only a random margin, and its margin is "
                f"{'unknown' if margin.known is None else 'known'}; give {other} too, with gaps "
                "and nan_policy='keep' where it was not observed"
            )
        alone = read_column(values, name, nan_policy=nan_policy, coding=margin.coding)
        gaps = Column(*(np.broadcast_to(end, alone.size) for end in (-np.inf, np.inf)))
        order = slice(None, None, 1 - 2 * axis)
        return alone._replace(
            columns=(*alone.columns, gaps)[order],
            names=(*alone.names, None)[order],
            codings=(*alone.codings, self.sample.codings[1 - axis])[order],
        )

    def _given_rows(
        self, rows: Data, design: Design, settings: Settings, findings: list[str]
    ) -> "JointPosterior":
        return self._learn(self.sample.with_rows(self.model, rows, design), settings, findings)

    def _learn(self, sample: Sample, settings: Settings, findings: list[str]) -> "JointPosterior":
        fit, summary = choice.infer(self.model, sample, settings), sample.summary
        seed = int(seeds(settings.rng, 1)[0])
        posterior = JointPosterior(self.model, sample, fit, settings.size, seed)
        if summary.total > summary.incomplete:
            cells = sample.placed if summary.counted else None
            findings += misfit.findings(posterior.batch, summary, cells)
            posterior.sample = sample._replace(summary=summary._replace(findings=tuple(findings)))
        return posterior


def _flat(values: Any) -> bool:
    """Whether the values are one column."""
    shape = values.low.shape if isinstance(values, Interval) else np.shape(values)
    return (len(shape) == 1 and shape != (0,)) or shape[1:] == (1,)


class RandomJoint(UpdatablePair, RandomCoupling):
    """A prior or a posterior on joint laws: a model, and draws of whatever the data informed.

    A part that ``fit`` has no draws of is drawn when a question needs it, from ``seed``.
    """

    fit: Fit | None = None

    @cached_property
    def _variables(self) -> tuple[Variable, Variable]:
        return self.sample.variables(self.model)

    @property
    def _fitted(self) -> Fit:
        return self.fit or Fit(None, Diagnostics.independent(self.size))

    @property
    def _margin_seeds(self) -> list[int]:
        return seeds(np.random.default_rng([self.seed, 1]), 2).tolist()

    @cached_property
    def batch(self) -> JointDraws:
        """All the draws, in the form that questions take."""
        fit = self._fitted
        x, y = (
            draws or variable.sample(self.size, generator(seed))
            for draws, variable, seed in zip(
                fit.margins, self._variables, self._margin_seeds, strict=True
            )
        )
        return JointDraws(fit.draws or self.model.copula.prior_draws, x, y)

    @property
    def _record(self) -> DataSummary:  # type: ignore[override]
        return self.sample.summary

    @property
    def _codings(self) -> Sequence[Coding]:
        parts = zip(self.model.margins, self.sample.codings, strict=True)
        return [margin.coding or seen for margin, seen in parts]

    @property
    def diagnostics(self) -> Diagnostics:
        return self._fitted.diagnostics

    @property
    def copula(self) -> Any:
        """The copula: fixed, a prior or a posterior."""
        model, fit, sample = Model(self.model.copula), self._fitted, self.sample
        if model.copula.fixed:
            return model.copula.as_copula(model.copula.fixed)
        if fit.draws is None:
            return model.copula
        if (whole := self.whole) and choice.factorises(self.model, self._variables[0]):
            first, second = (margin.known for margin in self.model.margins)
            rows = first and second and sample.summary.on_square(first, second)
            summary = rows or sample.summary.with_rows(NO_ROWS, NO_ROWS)
            sample = sample._replace(summary=summary) if rows else Sample(summary, sample.placed)
            fit = fit._replace(margins=(None, None))
        else:
            sample, whole = Sample(sample.summary.with_rows(NO_ROWS, NO_ROWS)), False
            fit = Fit(fit.draws, fit.diagnostics)
        return JointPosterior(model, sample, fit, self.size, self.seed, whole)

    @cached_property
    def margins(self) -> tuple[Any, Any]:
        """The margins of x and of y: known, or a prior or a posterior; None if unknown."""
        parts = zip(self._variables, self._fitted.margins, self._margin_seeds, strict=True)
        reports = (v.report(draws, self.diagnostics, self.size, seed) for v, draws, seed in parts)
        x, y = (m.part_of(self._origin) if isinstance(m, MarginPosterior) else m for m in reports)
        return x, y

    @property
    def _log_evidence(self) -> tuple[float, float]:
        return 0.0, 0.0

    def _closed_form(self, question: Question, sampled: Callable[[], Law]) -> Law | None:
        if self._fitted.draws is not None:
            return None
        x, y = (variable.exact for variable in self._variables)
        return closed_form(question, self.model.copula, x, y, sampled)

    def coupling(self, draw: JointDraws) -> Coupling:
        """The public object for a batch of one: one of the draws, or a mixture of them."""
        copula = self.model.copula.as_copula(draw.copulas)
        if self.model.on_unit_square:
            return copula
        return FixedJoint(copula, (known(draw.x), known(draw.y)), self.sample.summary.names)

    @cached_property
    def _predictive(self) -> Coupling:
        x, y = (variable.mean for variable in self._variables)
        if self.model.copula.independent and x and y:
            return FixedJoint(Independence(), (x, y), self.sample.summary.names)
        return self.coupling(mixture(self.batch))

    def notes(self) -> list[str]:
        """What a summary says of the margins and of the data."""
        notes = super().notes()
        if not self.model.on_unit_square:
            parts = zip(NAMES, self.model.margins, self.margins, strict=True)
            notes = [f"The margin of {name} was {m.note(report)}." for name, m, report in parts]
        return notes + choice.notes(self.sample, self.diagnostics)

    def seeded(self, size: int, seed: int) -> Self:
        """This object, with so many draws from this seed of the parts that no data informed."""
        if (fitted := self._fitted.draws) is not None:
            return self._with(size=fitted.size, seed=seed)
        fit = self.fit and self.fit._replace(diagnostics=Diagnostics.independent(size))
        own = int(seeds(generator(seed), 1)[0])
        model = self.model._replace(copula=self.model.copula.seeded(size, own))
        return self._with(model=model, size=size, seed=seed, fit=fit)

    def _results(self) -> object:
        fitted = self._fitted.draws is not None
        drawn = Drawn(lambda: self.batch.copulas, self.diagnostics, self._law, fitted)
        return self.model.copula.results(drawn)

    def __getattr__(self, name: str) -> Any:
        return passed_on(self, name, RandomJoint._results)

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *results_of(self._results())]

    def __repr__(self) -> str:
        return repr(self.model)


class JointPosterior(RandomJoint, Posterior[Coupling]):
    """The `Posterior` of two variables, under any prior and any margins.

    It answers every question with a `Law`. What only its prior defines, such as
    ``permutation_weights`` or ``coefficients``, is an attribute of the posterior too.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> posterior = fb.PermutationMixture(2, 2).update([0.1, 0.8], [0.2, 0.9], draws=50, rng=0)
    >>> print(posterior.cdf(0.5, 0.5).mean().round(1))
    0.4
    """

    fit: Fit

    def __init__(
        self, model: Model, sample: Sample, fit: Fit, size: int, seed: int, whole: bool = True
    ) -> None:
        super().__init__(model, sample, fit, size, seed, whole)
        if fit.draws is None:
            self.model = self.seeded(size, seed).model

    @cached_property
    def _log_evidence(self) -> tuple[float, float]:
        self._check_whole("for log_evidence, ask")
        settings = Settings.checked(1000, 4, self.seed, None, False)
        return choice.evidence(self.model, self.sample, self.fit, settings)

    def with_margins(self, margins: tuple[MarginModel, MarginModel]) -> Self:
        """This posterior of a copula, joined to margins that have seen no data."""
        if not self.model.on_unit_square:
            raise TypeError("copula must have uniform margins; pass the posterior's .copula")
        sample = self.sample._replace(summary=self.sample.summary.with_rows(NO_ROWS, NO_ROWS))
        return self._with(model=self.model._replace(margins=margins), sample=sample)

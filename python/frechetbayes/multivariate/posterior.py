"""Priors and posteriors on joint laws of many variables."""

from abc import abstractmethod
from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array, Seed
from ..data.design import Design
from ..data.numbers import MAX_ELEMENTS, generator, integer
from ..data.reader import Data, read
from ..ensemble import Ensemble
from ..inference.mcmc import Diagnostics, Settings
from ..laws.base import Law
from ..margins.models import margin_model
from ..margins.protocol import MarginModel
from ..posterior import Posterior, Updatable
from ..questions.question import Answer
from ..report.checks import PredictiveCheck
from ..report.data_summary import DataSummary
from ..report.summary import Summary
from . import report
from .draws import Joints
from .inference import Fit, check_size, infer, observed
from .model import Model, Sample
from .pair import MarginalPair, is_pair, pair_draws
from .questions import MultivariateCoupling, MultivariateQuestions


class RandomMultivariate(
    Updatable["MultivariatePosterior"], MultivariateQuestions[Law], Ensemble[MultivariateCoupling]
):
    """A prior or a posterior over joint laws of many variables."""

    model: Model
    sample = Sample()
    _usual_draws = 250

    @property
    @abstractmethod
    def _fit(self) -> Fit: ...

    def _read(self, x: Any, y: Any, nan_policy: str) -> Data:
        return self.model.read(x, y, nan_policy, self.sample)

    def _given_rows(
        self, rows: Data, design: Design, settings: Settings, findings: list[str]
    ) -> "MultivariatePosterior":
        sample = self.sample.with_rows(rows, design)
        assert sample.rows
        check_size(sample.rows)
        model = self.model.for_columns(sample.rows)
        fit = infer(model.listed, sample.rows, sample.design, settings)
        findings += fit.findings
        return MultivariatePosterior(model, sample, fit, settings.size, self.seed)

    @property
    def batch(self) -> Joints:
        return self._fit.joints

    @cached_property
    def _origin(self) -> Hashable:
        return len(self), *self.batch.copulas.tails[:8].tolist()

    def __len__(self) -> int:
        return self.batch.size

    def _draw(self, position: int) -> MultivariateCoupling:
        return MultivariateCoupling(self.batch.take(np.array([position])))

    def _answer(self, answer: Answer) -> Law:
        return answer.law(len(self), self.diagnostics.chains, self.diagnostics.ess, self._origin)

    def _law(self, answer: Array) -> Law:
        return self._answer(Answer.of(answer))

    @property
    def _has_data(self) -> bool:
        return self.sample.rows is not None

    @property
    def _log_evidence(self) -> tuple[float, float]:
        raise ValueError(
            "log_evidence is not available for many variables; compare models by the density of "
            "held-out rows"
        )

    def _part(
        self, joints: Joints, margins: tuple[MarginModel, ...], rows: Data | None
    ) -> "MultivariatePosterior":
        sample, fit = (
            self.sample._replace(rows=rows),
            self._fit._replace(joints=joints, findings=()),
        )
        return MultivariatePosterior(Model(margins), sample, fit, joints.size, self.seed, False)

    def _marginal(self, positions: list[int]) -> Any:
        joints, data = self.batch.marginal(positions), self.sample.rows
        if data is not None:
            columns = tuple(data.columns[j] for j in positions)
            data = data._replace(columns=columns, names=joints.names, codings=joints.codings)
        if not is_pair(joints):
            return self._part(joints, tuple(self.model.listed[j] for j in positions), data)
        x, y = (name if isinstance(name, str) else "" for name in joints.names)
        record = DataSummary(names=(x, y))
        if data is not None:
            record = record.extended(data.columns[0], data.columns[1], self.sample.design.weights)
        return MarginalPair(pair_draws(joints), record, self.diagnostics, self._origin)

    @property
    def copula(self) -> "MultivariatePosterior":
        """The law in which every ordered variable is replaced by its cdf, and so is uniform."""
        joints = self.batch.uniform()
        parts = zip(self.model.listed, joints.margins, strict=True)
        return self._part(joints, tuple(margin_model(u, "") if u else m for m, u in parts), None)

    @cached_property
    def margins(self) -> dict[Any, Any]:
        """The margin of each variable by name: known, or a prior or posterior; None if unknown."""
        reports, data = {}, self.sample.rows or self.model.no_rows
        for j, (model, draws) in enumerate(zip(self.model.listed, self.batch.margins, strict=True)):
            variable = model.observe(observed(data, j))
            reports[self.names[j]] = variable.report(draws, self.diagnostics, len(self), self.seed)
        return reports

    def impute(self, data: Any = None, *, size: int = 20, rng: Seed = None) -> list[Any]:
        """Copies of a table in which the gaps and the censored values have been drawn.

        Each copy comes from one draw of the joint law, as multiple imputation requires.

        Parameters
        ----------
        data : frame or array, optional
            Rows with the columns of the data. By default, the data themselves.
        size : int
            The number of copies.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        list of frames or of arrays
            Observed values and row labels stay as they are.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> rows = np.random.default_rng(0).normal(size=(60, 3))
        >>> rows[:10, 0] = np.nan
        >>> copies = fb.fit(rows, nan_policy="keep", draws=20, rng=0).impute(rows, size=5, rng=0)
        >>> len(copies), bool(np.isnan(copies).any())
        (5, False)
        """
        joints, stream = self.batch, generator(rng)
        rows = self.sample.rows if data is None else self._rows_like(data)
        if rows is None:
            raise TypeError("data is missing: give the rows whose gaps are to be filled")
        size = integer(size, "size", 1, MAX_ELEMENTS // max(rows.size * len(joints.names), 1))
        index = None if rows.index is None else rows.index[rows.kept]
        draws = np.resize(stream.permutation(len(self)), size)
        return [
            rows.table(joints.take(i).completed(rows.columns, stream), index)
            for i in draws[:, None]
        ]

    def _rows_like(self, table: Any) -> Data:
        """Rows of this law's variables, which may have gaps."""
        names, codings = self.batch.names, self.batch.codings
        rows = read(table, nan_policy="keep", width=len(names), codings=codings, names=names)
        if None not in (*names, *rows.names) and names != rows.names:
            raise ValueError(f"data must have the columns {list(names)}, not {list(rows.names)}")
        return rows

    def summary(self) -> Summary:
        """A table of the strongest rank correlations, with the diagnostics and any caveats.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.
        """
        rho = self.spearman_rho() if len(self.batch.ordered) > 1 else None
        return report.summary(self._fit, self.sample.rows, rho, self.model.listed)

    def plot(self) -> Any:
        """A pairs plot: the rows over the posterior's density, and the rank correlations.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from .plot import pairs

        return pairs(self.batch, self.sample.rows)

    def predictive_check(
        self, statistic: Any = None, *, replicates: int = 400, rng: Seed = None
    ) -> PredictiveCheck:
        """Compare a statistic of the data with its values in data sets from the posterior.

        Parameters
        ----------
        statistic : callable, optional
            It takes one column for each variable, and gives a number or an array. By default:
            each variable's association with the others, and how often most are extreme together.
        replicates : int
            The number of simulated data sets.
        rng : int or numpy.random.Generator, optional
            The source of randomness. Gaps in the data are filled by one imputation.

        Returns
        -------
        PredictiveCheck
        """
        if self.sample.rows is None or not self.sample.rows.size:
            raise ValueError("predictive_check needs a posterior that was updated with rows")
        return report.check(
            self.batch, self.sample.rows, self.sample.design, statistic, replicates, rng
        )

    def to_datatree(self) -> Any:
        """The draws of the rank correlations and of the margins' parameters, for ArviZ.

        Returns
        -------
        xarray.DataTree

        Examples
        --------
        >>> import frechetbayes as fb
        >>> rows = np.random.default_rng(0).normal(size=(60, 3))
        >>> fb.fit(rows, draws=20, rng=0).to_datatree()["posterior"]["spearman_rho"].shape
        (4, 20, 3)
        """
        return report.datatree(self.batch, self.diagnostics, self._has_data)

    def __repr__(self) -> str:
        return f"Multivariate(margins={self.model.margins!r})"


class Multivariate(RandomMultivariate):
    """The prior on joint laws of many variables, which `fit` updates when it is given a table.

    The variables may be continuous, discrete, censored or unordered categories, and may have
    gaps. Every draw has exactly the known margins. Every question has a `Law` for its answer.

    Parameters
    ----------
    margins : sequence or mapping, optional
        One for each column, as in `Joint`; or some of them by column name. None is unknown.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> from scipy import stats
    >>> rng = np.random.default_rng(0)
    >>> rows = (rng.normal(size=(150, 3)) + rng.normal(size=(150, 1))) / np.sqrt(2)
    >>> posterior = fb.Multivariate([stats.norm()] * 3).update(rows, draws=50, rng=0)
    >>> low, high = posterior.quantile(lambda *x: sum(x), 0.99).interval()
    >>> bool(low < 5.7 < high)
    True
    """

    def __init__(self, margins: Any = None) -> None:
        self.model = Model.of(margins)

    @cached_property
    def _fit(self) -> Fit:
        if len(self.model.margins) < 2:
            raise ValueError("the variables are not known before the data; call update first")
        check_size(self.model.no_rows)
        chains = 4 if self.size % 4 == 0 else 1
        settings = Settings.checked(self.size // chains, chains, self.seed, None, False)
        return infer(self.model.listed, self.model.no_rows, Design(), settings)

    @property
    def diagnostics(self) -> Diagnostics:
        """How far the draws can be trusted."""
        return self._fit.diagnostics


class MultivariatePosterior(RandomMultivariate, Posterior[MultivariateCoupling]):
    """The `Posterior` of three or more variables, or of any with an unordered category.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> rows = np.random.default_rng(0).normal(size=(60, 3))
    >>> fb.fit(rows, draws=20, rng=0).spearman_rho().shape
    (3, 3)
    """

    @property
    def _fit(self) -> Fit:
        return self.fit

"""Priors and posteriors on joint laws of many variables."""

from collections.abc import Hashable, Mapping
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._types import Array, Seed
from ..data.coding import NUMBERS
from ..data.design import Design
from ..data.frames import name_of, split
from ..data.numbers import MAX_ELEMENTS, generator, integer
from ..data.pairs import Column
from ..data.reader import Data, read
from ..ensemble import Ensemble
from ..inference.mcmc import Diagnostics, Settings
from ..laws.base import Law
from ..margins.models import margin_model
from ..margins.protocol import MarginModel
from ..questions.question import Answer
from ..report.checks import PredictiveCheck
from ..report.data_summary import NO_ROWS, DataSummary
from ..report.summary import Summary
from ..warnings import ModelWarning, issued, warn
from . import report
from .draws import Joints, labels
from .inference import Fit, check_size, infer, observed
from .pair import MarginalPair, is_pair, pair_draws
from .questions import MultivariateCoupling, MultivariateQuestions


def is_multivariate(x: Any, y: Any, margins: Any) -> bool:
    """Whether data have more than two columns, or an unordered category."""
    table = split(x, "x") if x is not None and y is None else None
    if table is not None and len(table.columns) != 2:
        return len(table.columns) > 2
    if x is None or (table is None and y is None):
        return False
    try:
        data = read(x, y, nan_policy="keep")
    except (TypeError, ValueError):
        return False
    if isinstance(margins, Mapping):
        margins = [margins.get(label) for label in labels(data.names)]
    listed = margins if isinstance(margins, list | tuple) else (None, None)
    # What a margin declares wins over the type of the data.
    codings = [getattr(m, "coding", None) or c for m, c in zip(listed, data.codings, strict=False)]
    return any(not (coding.ordered or coding.numeric) for coding in codings)


class Multivariate(MultivariateQuestions[Law], Ensemble[MultivariateCoupling]):
    """A prior or a posterior over joint laws of many variables, as `fit` returns it for a table.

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
    >>> posterior = fb.fit(rows, margins=[stats.norm()] * 3, draws=50, rng=0)
    >>> low, high = posterior.quantile(lambda *x: sum(x), 0.99).interval()
    >>> bool(low < 5.7 < high)
    True
    """

    #: The rows that have been seen, how they were sampled, and the draws given them.
    data: Data | None = None
    design = Design()
    fit: Fit | None = None
    #: Whether this is a part of another posterior, and cannot be updated by itself.
    derived = False

    def __init__(self, margins: Any = None) -> None:
        self.models: dict[Any, MarginModel] | tuple[MarginModel, ...]
        if margins is None or isinstance(margins, Mapping):
            named = (margins or {}).items()
            self.models = {key: margin_model(m, f"margins[{key!r}]") for key, m in named}
        elif isinstance(margins, list | tuple):
            self.models = tuple(margin_model(m, f"margins[{i}]") for i, m in enumerate(margins))
        else:
            raise TypeError(
                "margins must be a list with one for each column, or a mapping by column name, "
                f"not {type(margins).__name__}"
            )

    def update(
        self,
        x: Any,
        y: Any = None,
        *,
        draws: int = 250,
        chains: int = 4,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
        nan_policy: str = "raise",
        method: str = "auto",
        weights: Any = None,
        strata: Any = None,
        clusters: Any = None,
        serial: bool | None = None,
    ) -> Self:
        """The posterior given some rows. On a posterior, it equals one update on all the rows.

        Parameters
        ----------
        x : frame, mapping of columns or array of shape (rows, variables)
            The data. In a mapping, a column may be an `Interval`.
        y : array_like, optional
            The second column, if ``x`` is the first of two.
        draws, chains, rng, threads, progress, nan_policy, method, weights, strata, clusters, serial
            As in `fit`.

        Returns
        -------
        Multivariate
        """
        if self.derived:
            raise ValueError("this is a part of a posterior; update the whole, and take it again")
        settings = Settings.checked(draws, chains, rng, threads, progress, method)
        data = self._read(x, y, nan_policy)
        design = self.design.joined(Design.checked(data, weights, strata, clusters, serial))
        # The caller's arrays may change later, and the posterior must not change with them.
        data = data._replace(columns=tuple(Column.joined(NO_ROWS, c) for c in data.columns))
        data = data if self.data is None else self.data.joined(data)
        check_size(data)
        models = self._models(data)
        with issued() as warned:
            fit = infer(models, data, design, settings)
        for finding in fit.findings * (ModelWarning not in warned):
            warn(finding, ModelWarning)
        return self._with(models=models, data=data, design=design, fit=fit)

    def _read(self, x: Any, y: Any, nan_policy: str) -> Data:
        codings: Any
        if isinstance(self.models, dict):
            table = split(x, "x") if y is None else None
            keys = labels(table.names if table else [name_of(x), name_of(y)])
            codings = [self.models[key].coding if key in self.models else None for key in keys]
        else:
            codings = [model.coding for model in self.models]
        earlier = self.data.names if self.data else ()
        data = read(x, y, nan_policy=nan_policy, codings=codings, names=earlier)
        if None not in (*earlier, *data.names) and earlier and earlier != data.names:
            raise ValueError(f"x must have the columns {list(earlier)}, not {list(data.names)}")
        return data

    def _models(self, data: Data) -> tuple[MarginModel, ...]:
        """The margin of each column."""
        if not isinstance(self.models, dict):
            return self.models
        keys = labels(data.names)
        if stray := [key for key in self.models if key not in keys]:
            raise ValueError(f"margins names {stray[0]!r}, which is not among the columns {keys}")
        return tuple(self.models.get(key) or margin_model(None, "") for key in keys)

    @property
    def _no_rows(self) -> Data:
        width = len(self.models)
        names = tuple(self.models) if isinstance(self.models, dict) else (None,) * width
        codings = tuple(model.coding or NUMBERS for model in self._listed)
        return Data((NO_ROWS,) * width, names, codings, np.ones(0, bool))

    @cached_property
    def _fit(self) -> Fit:
        if self.fit is not None:
            return self.fit
        if len(self.models) < 2:
            raise ValueError("the variables are not known before the data; call update first")
        check_size(self._no_rows)
        chains = 4 if self.size % 4 == 0 else 1
        settings = Settings.checked(self.size // chains, chains, self.seed, None, False)
        return infer(self._listed, self._no_rows, Design(), settings)

    @property
    def batch(self) -> Joints:
        return self._fit.joints

    @property
    def diagnostics(self) -> Diagnostics:
        return self._fit.diagnostics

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
        return self.fit is not None

    @property
    def _log_evidence(self) -> tuple[float, float]:
        raise ValueError(
            "log_evidence is not available for many variables; compare models by the density of "
            "held-out rows"
        )

    def _part(self, joints: Joints, models: tuple[MarginModel, ...], data: Data | None) -> Self:
        fit = self._fit._replace(joints=joints, findings=())
        return self._with(models=models, data=data, fit=fit, derived=True)

    @property
    def _listed(self) -> tuple[MarginModel, ...]:
        return tuple(self.models.values()) if isinstance(self.models, dict) else self.models

    def _marginal(self, positions: list[int]) -> Any:
        joints, data = self.batch.marginal(positions), self.data
        if data is not None:
            columns = tuple(data.columns[j] for j in positions)
            data = data._replace(columns=columns, names=joints.names, codings=joints.codings)
        if not is_pair(joints):
            return self._part(joints, tuple(self._listed[j] for j in positions), data)
        x, y = (name if isinstance(name, str) else "" for name in joints.names)
        record = DataSummary(names=(x, y))
        if data is not None:
            record = record.extended(data.columns[0], data.columns[1], self.design.weights)
        return MarginalPair(pair_draws(joints), record, self.diagnostics, self._origin)

    @property
    def copula(self) -> Self:
        """The law in which every ordered variable is replaced by its cdf, and so is uniform."""
        joints = self.batch.uniform()
        parts = zip(self._listed, joints.margins, strict=True)
        return self._part(joints, tuple(margin_model(u, "") if u else m for m, u in parts), None)

    @cached_property
    def margins(self) -> dict[Any, Any]:
        """The margin of each variable by name: known, or a prior or posterior; None if unknown."""
        reports, data = {}, self.data or self._no_rows
        for j, (model, draws) in enumerate(zip(self._listed, self.batch.margins, strict=True)):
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
        rows = self.data if data is None else self._rows_like(data)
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
        return report.summary(self._fit, self.data, rho, self._listed)

    def plot(self) -> Any:
        """A pairs plot: the rows over the posterior's density, and the rank correlations.

        Returns
        -------
        matplotlib.figure.Figure
        """
        from .plot import pairs

        return pairs(self.batch, self.data)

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
        if self.data is None or not self.data.size:
            raise ValueError("predictive_check needs a posterior that was updated with rows")
        return report.check(self.batch, self.data, self.design, statistic, replicates, rng)

    def __repr__(self) -> str:
        return f"Multivariate(margins={self.models!r})"

"""`Table`, the prior on contingency tables with given margins, and its posterior."""

import math
from collections.abc import Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._types import Array, Seed
from ..data.design import Design
from ..data.numbers import generator, seeds, thread_count
from ..inference.mcmc import MAX_DRAWS, Diagnostics, Settings
from ..posterior import Posterior
from . import declaration, inference, sample
from .draws import MAX_NUMBERS, TableDraws
from .inference import Fit
from .layout import Layout
from .model import Model
from .questions import FixedTable
from .random_table import RandomTable
from .sample import Sample
from .survey import Survey


class UpdatableTable(RandomTable):
    """A prior on tables, or a posterior: either can be updated with data."""

    model: Model
    sample: Sample
    fit: Fit

    @property
    def draws(self) -> TableDraws:
        return self.fit.draws

    @property
    def hyperparameters(self) -> dict[str, Array]:
        return self.fit.hyper

    def update(
        self,
        x: Any = None,
        y: Any = None,
        *,
        weights: Any = None,
        strata: Any = None,
        clusters: Any = None,
        serial: bool | None = None,
        replace: bool | None = None,
        nan_policy: str = "raise",
        method: str = "auto",
        draws: int | None = None,
        chains: int = 4,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> "TablePosterior":
        """The posterior given the labels of a sample of individuals.

        On a posterior, this equals one update on all the data.

        Parameters
        ----------
        x, y : array_like
            A frame with a column for each variable, found by name, or an array of rows. For a
            two-way table, ``x`` and ``y`` may be the two columns.
        weights : array_like, optional
            The sampling weight of each row, in any unit.
        strata, clusters : array_like, optional
            The stratum and the primary sampling unit of each row.
        serial : bool, optional
            Whether the rows are a time series. By default, the data and their index decide.
        replace : bool, optional
            False says that the sample is part of the population that the totals count, so that
            only the rest of it is uncertain. By default, the sample is drawn with replacement.
        nan_policy : {"raise", "omit", "keep"}
            What to do with a row that has a gap. "keep" is for rows whose other values are all
            in one known margin, where dropping them loses nothing.
        method : {"auto", "mcmc"}
            "mcmc" asks for exact chains whatever they cost. ``diagnostics.method`` says what ran.
        draws, chains : int
            The posterior has ``draws * chains`` draws. By default ``draws`` is 1000, or 250 for a
            table of more than 200 cells.
        rng : int or numpy.random.Generator, optional
            The source of randomness.
        threads : int, optional
            The most threads to use. The result does not depend on it.
        progress : bool, optional
            Whether to show a progress bar. By default, long runs in a terminal or notebook do.

        Returns
        -------
        TablePosterior

        Examples
        --------
        >>> import frechetbayes as fb
        >>> prior = fb.Table({"young": 600, "old": 400}, {"rents": 450, "owns": 550})
        >>> prior.update(["young", "old", "old"], ["rents", "owns", "owns"], rng=0)
        TablePosterior(2 rows × 2 columns, ordered=False)
        """
        layout, data = sample.individuals(x, y, self.layout, nan_policy)
        settings = Settings.checked(_draws(draws, layout), chains, rng, threads, progress, method)
        design = Design.checked(data, weights, strata, clusters, serial)
        return self._updated(
            layout, sample.tally(data, layout, design, _flag(replace)), "the sample", settings
        )

    def update_counts(
        self,
        table: Any,
        *,
        count: Any = None,
        size: float | None = None,
        replace: bool | None = None,
        method: str = "auto",
        draws: int | None = None,
        chains: int = 4,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
    ) -> "TablePosterior":
        """The posterior given the counts of a simple random sample.

        Parameters
        ----------
        table : array_like, mapping, Series, DataArray or frame
            An array is read in the order of `labels`. The others are aligned by name and label;
            what they leave out or give as NaN is 0, and their own totals are dropped. A frame may
            be wide, or long with a column for each variable.
        count : str, optional
            The column of counts of a long frame, if it has other columns too.
        size : float, optional
            The effective size of the sample, if the table holds weighted counts or shares.
        replace : bool, optional
            False says that the sample is part of the population that the totals count.
        method, draws, chains, rng, threads, progress
            As for `update`.

        Returns
        -------
        TablePosterior

        Examples
        --------
        >>> import frechetbayes as fb
        >>> prior = fb.Table({"young": 600, "old": 400}, {"rents": 450, "owns": 550})
        >>> posterior = prior.update_counts([[80, 40], [10, 70]], rng=0)
        >>> posterior.counts().mean().round(-2).tolist()
        [[400.0, 200.0], [100.0, 300.0]]
        """
        layout, counts = sample.counted(table, self.layout, count, size)
        settings = Settings.checked(_draws(draws, layout), chains, rng, threads, progress, method)
        if size is not None and _flag(replace) is False:
            raise ValueError(
                "replace=False needs the counts of individuals, so it cannot go with size"
            )
        if size is None and replace is None and self.sample.replace is None:
            sample.check_scale(counts, layout)
        return self._updated(layout, Sample(counts, replace=_flag(replace)), "table", settings)

    def _updated(
        self, layout: Layout, new: Sample, name: str, settings: Settings
    ) -> "TablePosterior":
        if layout.variables == self.layout.variables:
            model, seen = self.model, self.sample
        else:
            model, seen = Table.of(layout).model, self.sample.moved(self.layout, layout)
        seen, rng = seen.joined(new), settings.rng
        sample.require_possible(seen.counts, layout, model.possible, name)
        survey = Survey.of(seen, model)
        if seen.counts.any():
            sample.check_margins(survey.margin_counts(layout), layout)
            fit = inference.posterior(model, seen, survey, settings)
        else:
            fit = inference.prior(model, settings.size, rng, settings.threads)
        return TablePosterior(model, seen, fit, settings.size, int(seeds(rng, 1)[0]))

    def __repr__(self) -> str:
        layout = self.layout
        flags = tuple(variable.ordered for variable in layout.variables)
        ordered = flags if len(flags) == 2 else [v.name for v in layout.variables if v.ordered]
        parts = [str(layout), f"ordered={ordered if len(set(flags)) > 1 else flags[0]}"]
        parts += (
            [f"{layout.zeros.sum()} zeros"]
            if layout.zeros is not None and layout.zeros.any()
            else []
        )
        return (
            f"{type(self).__name__}({', '.join(parts + ['centred'] * (layout.center is not None))})"
        )


def _draws(draws: int | None, layout: Layout) -> int:
    """The draws of a large table are independent as a rule, so fewer are as accurate."""
    if draws is not None:
        return draws
    return 1000 if math.prod(layout.shape) <= 200 else 250


def _flag(replace: Any) -> bool | None:
    if not (replace is None or isinstance(replace, bool | np.bool_)):
        raise TypeError(f"replace must be True or False, not {replace!r}")
    return None if replace is None else bool(replace)


class Table(UpdatableTable):
    """A prior on contingency tables with given margins.

    The logarithm of the table is a sum of random effects, raked so that every draw has exactly the
    known margins. How far the table departs from its centre, and how smoothly, is learned. This
    call declares a two-way table, and `from_margins` one of any number of variables.

    Parameters
    ----------
    rows, columns : array_like, mapping, Series, Estimated or None
        The total of each category of x and of y. The two sums must agree up to rounding, unless
        one is of shares or percentages. None is an unknown margin, whose categories are the data's.
    ordered : bool or pair of bool
        Whether neighbouring categories are alike. A pair says so of the rows and the columns apart.
    zeros : array_like, frame or list, optional
        The impossible cells: a table of booleans, or a list of tuples (row, column).
    center : array_like or frame, optional
        An older table, in any unit, to shrink toward instead of independence.

    Examples
    --------
    >>> prior = Table({"young": 600, "old": 400}, {"rents": 450, "owns": 550})
    >>> posterior = prior.update_counts([[80, 40], [10, 70]], rng=0)
    >>> posterior.proportions(given="rows").mean().round(1).tolist()
    [[0.7, 0.3], [0.1, 0.9]]
    """

    def __init__(
        self,
        rows: Any,
        columns: Any,
        *,
        ordered: bool | tuple[bool, bool] = False,
        zeros: Any = None,
        center: Any = None,
    ) -> None:
        self._declare(declaration.two_way(rows, columns, ordered, zeros, center))

    @classmethod
    def from_margins(
        cls,
        margins: Sequence[Any],
        *,
        ordered: Sequence[str] = (),
        zeros: Any = None,
        center: Any = None,
        unknown: Sequence[str] = (),
    ) -> Self:
        """The prior on tables of any number of variables, whose margins may overlap.

        Parameters
        ----------
        margins : list of Series or Estimated
            Totals, whose index names the variable; a MultiIndex gives a margin of several. Axes
            come in order of first appearance, and categories in the order of the first margin that
            has them. Totals that differ by rounding are made to agree with the earlier ones.
        ordered : list of str
            The variables whose neighbouring categories are alike.
        zeros : list, Series or array_like, optional
            The impossible cells: tuples with a label for each variable, or mappings such as
            ``{"age": "child", "status": ["married", "widowed"]}``, or a table of booleans.
        center : Series, frame or array_like, optional
            An older table of all the variables or of some, to shrink toward.
        unknown : list of str
            Further variables, which have no margin. Their categories are those of the data.

        Returns
        -------
        Table

        Examples
        --------
        >>> import pandas as pd
        >>> age = pd.Series({"young": 600, "old": 400}).rename_axis("age")
        >>> sex = pd.Series({"f": 510, "m": 490}).rename_axis("sex")
        >>> home = pd.Series({"rents": 450, "owns": 550}).rename_axis("home")
        >>> Table.from_margins([age, sex, home])
        Table(2 age × 2 sex × 2 home, ordered=False)
        """
        return cls.of(declaration.many_way(margins, ordered, zeros, center, unknown))

    @classmethod
    def of(cls, layout: Layout) -> Self:
        """The prior of a layout that has been read."""
        table = cls.__new__(cls)
        table._declare(layout)
        return table

    def _declare(self, layout: Layout) -> None:
        self.layout = layout
        # Margins that no table can meet are refused now, even if some categories are still to come.
        if all(layout.shape):
            _ = self.model
        else:
            Model(
                layout._replace(
                    variables=tuple(v._replace(labels=v.labels or (0,)) for v in layout.variables)
                )
            )

    @cached_property
    def model(self) -> Model:  # type: ignore[override]
        """The prior as inference takes it."""
        for variable in self.layout.variables:
            if not variable.labels:
                raise ValueError(
                    f"the categories of {variable.name} come from the data, as its margin is "
                    "unknown; update with some first"
                )
        return Model(self.layout)

    @cached_property
    def fit(self) -> Fit:  # type: ignore[override]
        return inference.prior(self.model, self.size, generator(self.seed), thread_count())

    @property
    def diagnostics(self) -> Diagnostics:
        """How far the draws can be trusted."""
        return Diagnostics.independent(self.size)

    def __len__(self) -> int:
        return self.size

    @cached_property
    def sample(self) -> Sample:  # type: ignore[override]
        return Sample(np.zeros(self.layout.shape))

    @property
    def _most_draws(self) -> int:
        return min(MAX_DRAWS, MAX_NUMBERS // len(self.model.possible))

    @property
    def _log_evidence(self) -> tuple[float, float]:
        return 0.0, 0.0


class TablePosterior(UpdatableTable, Posterior[FixedTable]):
    """The `Posterior` of a `Table`, from its ``update`` or ``update_counts``.

    The ``counts`` of its ``sample`` are unweighted.
    """

    @cached_property
    def layout(self) -> Layout:  # type: ignore[override]
        return self.model.layout

    @property
    def observed(self) -> Array | None:
        return self._survey.counts.reshape(self.layout.shape) if self.sample.counts.any() else None

    @property
    def notes(self) -> list[str]:
        part = ["The sample is part of the population, so only the rest of it is uncertain."]
        return self._survey.notes + part * (self.sample.replace is False)

    def seeded(self, size: int, seed: int) -> Self:
        return self._with(fit=Table.of(self.layout).seeded(size, seed).fit, size=size)

    def log_likelihood(self, cells: Array) -> Array:
        """The log likelihood of an individual in each of some cells, less that under independence.

        Parameters
        ----------
        cells : ndarray of int
            Positions in the flattened table.

        Returns
        -------
        ndarray of shape (draws, cells)

        Examples
        --------
        >>> posterior = Table([1, 1], [1, 1]).update_counts([[9, 1], [1, 9]], rng=0)
        >>> posterior.log_likelihood(np.array([0, 1])).shape
        (4000, 2)
        """
        masses = np.vstack([block[:, cells] for block in self.draws.blocks()])
        return np.log(masses / self._independence[cells])

    @cached_property
    def _independence(self) -> Array:
        model, table = self.model, np.zeros(self.sample.counts.size)
        mean = np.ravel(self.predictive().mass())[model.cells]
        table[model.cells] = inference.independence(model, model.random.margins.sums(mean))
        return table

    @cached_property
    def _survey(self) -> Survey:
        return Survey.of(self.sample, self.model)

    @cached_property
    def _log_evidence(self) -> tuple[float, float]:
        if self.observed is None:
            return 0.0, 0.0
        return inference.log_evidence(self.model, self._survey.counts, generator(self.seed))

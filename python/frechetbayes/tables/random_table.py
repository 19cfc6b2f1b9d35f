"""What the prior and the posterior of a table have in common: draws, and answers that are laws."""

import hashlib
from abc import abstractmethod
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._types import Array
from ..ensemble import Ensemble
from ..inference.mcmc import Diagnostics
from ..laws.base import Axes, Law
from ..laws.sampled import SampledLaw
from ..report.summary import Summary
from . import output
from .constraints import summed
from .draws import TableDraws
from .questions import FixedTable, TableQuestions


class RandomTable(TableQuestions[Law], Ensemble[FixedTable]):
    """A law on tables, known through its draws."""

    @property
    @abstractmethod
    def draws(self) -> TableDraws:
        """The flat tables."""

    @property
    @abstractmethod
    def hyperparameters(self) -> dict[str, Array]:
        """The draws of each hyperparameter. A priori they are standard normal."""

    @property
    def observed(self) -> Array | None:
        """The sample's table of counts, weighted to its effective size; None for a prior."""
        return None

    @property
    def notes(self) -> list[str]:
        """What a summary says of how the sample was drawn."""
        return []

    def __len__(self) -> int:
        return len(self.draws)

    def _draw(self, position: int) -> FixedTable:
        return FixedTable(self.layout, self.draws[position].copy())

    def _any_table(self, rng: np.random.Generator) -> Array:
        return self.draws[int(rng.integers(len(self)))].reshape(self.layout.shape)

    @property
    def _has_data(self) -> bool:
        return self.observed is not None

    @cached_property
    def _origin(self) -> tuple[int, bytes]:
        return len(self), hashlib.sha1(self.draws[0].tobytes(), usedforsecurity=False).digest()

    def _law(self, answer: Array) -> Law:
        axes = self._axes if answer.shape[1:] == self.layout.shape else None
        return SampledLaw.of(answer, chains=self.diagnostics.chains, axes=axes, origin=self._origin)

    def _ask(self, question: Callable[[Array], Array], axes: Axes | None) -> Law:
        draws, shape = self.draws, self.layout.shape
        return SampledLaw(
            lambda: (question(block.reshape(-1, *shape)) for block in draws.blocks()),
            len(self),
            tuple(len(labels) for _, labels in axes or ()),
            chains=self.diagnostics.chains,
            axes=axes,
            origin=self._origin,
        )

    def marginal(self, *names: Any) -> "MarginalTable":
        """The law of the table of some of the variables, draw for draw.

        Parameters
        ----------
        *names : str or int
            The variables, by name or position, in the order wanted.

        Returns
        -------
        MarginalTable
            It answers every question that this table does.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> posterior = fb.Table([600, 400], None).update_counts([[50, 10], [10, 30]], rng=0)
        >>> posterior.marginal("columns").counts().mean().round(-2).tolist()
        [600.0, 400.0]
        """
        return MarginalTable(self, self.layout.chosen(names))

    def predictive(self) -> FixedTable:
        """The mean of the draws, which has the same known margins.

        Returns
        -------
        FixedTable

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Table([60, 40], [45, 55]).predictive()
        FixedTable(2 rows × 2 columns)
        """
        return FixedTable(
            self.layout, sum(b.sum(axis=0) for b in self.draws.blocks()) / np.array(len(self))
        )

    def crosstab(
        self, rows: Any = None, columns: Any = None, *, given: Any = None, confidence: float = 0.95
    ) -> Any:
        """A wide table to publish: estimates and intervals, with a row and a column of totals.

        Parameters
        ----------
        rows : str, int or list of them, optional
            The variables down the rows. By default, all but that of the columns.
        columns : str or int, optional
            The variable along the columns. By default, the last that is not among the rows.
        given : {"rows", "columns"}, optional
            Give the shares within each row or column, in place of the counts.
        confidence : float
            The probability of each interval.

        Returns
        -------
        pandas.DataFrame
            Under each category of the columns are its "estimate", which is the mean, and the
            "low" and "high" ends of its interval. Without a population size, these are shares.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> prior = fb.Table({"young": 600, "old": 400}, {"rents": 450, "owns": 550})
        >>> prior.crosstab().loc["Total", "rents"].round().to_dict()
        {'estimate': 450.0, 'low': 450.0, 'high': 450.0}
        """
        return output.crosstab(self, rows, columns, given, confidence)

    def summary(self) -> Summary:
        """The largest cells with their intervals, the dependence, and the diagnostics.

        Returns
        -------
        Summary
            Text, which a notebook shows as a table.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Table([60, 40], [45, 55]).summary().splitlines()[0]
        'Prior: Table(2 rows × 2 columns, ordered=False)'
        """
        return output.summary(self)

    def plot(self, kind: str | None = None, *, confidence: float = 0.95, ax: Any = None) -> Any:
        """Draw the `counts`, or the `mass` if only shares are known.

        Parameters
        ----------
        kind : {"heatmap", "intervals"}, optional
            A heat map of a two-way table, which is its default; or the intervals of the largest
            cells, with the sample scaled to the population beside them.
        confidence : float
            The probability of each interval.
        ax : matplotlib.axes.Axes, optional
            Where to draw.

        Returns
        -------
        matplotlib.figure.Figure

        Examples
        --------
        >>> import frechetbayes as fb
        >>> figure = fb.Table([60, 40], [45, 55]).plot("intervals")
        """
        return output.plot(self, kind, confidence, ax)

    def to_datatree(self) -> Any:
        """The draws of the cells and of the hyperparameters, in ArviZ's input format.

        Returns
        -------
        xarray.DataTree

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Table([60, 40], [45, 55]).to_datatree()["prior"]["mass"].dims
        ('chain', 'draw', 'rows', 'columns')
        """
        return output.datatree(self)


class _Summed:
    """The draws of a margin."""

    def __init__(self, draws: TableDraws, shape: tuple[int, ...], axes: tuple[int, ...]) -> None:
        self._draws, self._shape, self._axes = draws, shape, axes

    def __len__(self) -> int:
        return len(self._draws)

    def __getitem__(self, position: int) -> Array:
        return self._of(self._draws[position][None])[0]

    def blocks(self) -> Iterator[Array]:
        return map(self._of, self._draws.blocks())

    def _of(self, block: Array) -> Array:
        tables = block.reshape(-1, *self._shape)
        return summed(tables, self._axes, len(self._shape)).reshape(len(block), -1)


class MarginalTable(RandomTable):
    """The law of a margin of a ``whole`` table, on some of its ``axes``."""

    def __init__(self, whole: RandomTable, axes: tuple[int, ...]) -> None:
        self.whole, self.axes, self.layout = whole, axes, whole.layout.marginal(axes)

    @property
    def draws(self) -> TableDraws:
        return _Summed(self.whole.draws, self.whole.layout.shape, self.axes)

    @property
    def hyperparameters(self) -> dict[str, Array]:
        return self.whole.hyperparameters

    @property
    def observed(self) -> Array | None:
        counts = self.whole.observed
        return None if counts is None else summed(counts, self.axes, counts.ndim)

    @property
    def notes(self) -> list[str]:
        return self.whole.notes

    @property
    def diagnostics(self) -> Diagnostics:
        """How far the draws can be trusted."""
        return self.whole.diagnostics

    def seeded(self, size: int, seed: int) -> Self:
        return self._with(whole=self.whole.seeded(size, seed))

    @cached_property
    def _origin(self) -> tuple[int, bytes]:
        return self.whole._origin

    @property
    def _log_evidence(self) -> tuple[float, float]:
        raise ValueError("log_evidence belongs to the whole table; ask before taking a marginal")

    def __repr__(self) -> str:
        return f"MarginalTable({self.layout})"

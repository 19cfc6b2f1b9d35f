"""What can be asked of a table, and the fixed table that answers with arrays."""

import itertools
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, Generic, TypeVar

import numpy as np

from .._types import Array, Numbers, Seed
from ..data.numbers import MAX_ELEMENTS, generator, integer, positive
from ..immutable import Immutable
from ..laws.base import Axes
from ..warnings import ModelWarning, warn
from . import dependence, finite, labels
from .constraints import summed
from .layout import Layout, Variable, listed

T = TypeVar("T")


def index(variables: Sequence[Variable]) -> Any:
    """The pandas index of every combination of the variables' labels."""
    import pandas as pd

    levels = [pd.Index(own.labels, name=own.name, tupleize_cols=False) for own in variables]
    return levels[0] if len(levels) == 1 else pd.MultiIndex.from_product(levels)


class TableQuestions(Immutable, ABC, Generic[T]):
    """A fixed table answers with arrays; a prior or posterior, with a `Law` that has the labels."""

    layout: Layout

    @abstractmethod
    def _ask(self, question: Callable[[Array], Array], axes: Axes | None) -> T:
        """The answer with these axes, from a function of a stack of tables."""

    @abstractmethod
    def _any_table(self, rng: np.random.Generator) -> Array:
        """The masses of one draw."""

    @property
    def labels(self) -> dict[str, tuple[Any, ...]]:
        """The categories of each variable, in the order of every answer."""
        return {variable.name: variable.labels for variable in self.layout.variables}

    @property
    def row_labels(self) -> tuple[Any, ...]:
        """The categories of the first variable, in the order of every answer."""
        return self.layout.variables[0].labels

    @property
    def column_labels(self) -> tuple[Any, ...]:
        """The categories of the last variable, in the order of every answer."""
        return self.layout.variables[-1].labels

    def mass(self) -> T:
        """The share of the population in each cell.

        Returns
        -------
        Law or ndarray
            With one axis for each variable.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Table([60, 40], [45, 55])[0].mass().sum(axis=1).round(6).tolist()
        [0.6, 0.4]
        """
        return self._ask(lambda tables: tables, self._axes)

    def counts(self, total: float | None = None) -> T:
        """The number of individuals in each cell: `mass` times the population's size.

        Parameters
        ----------
        total : float, optional
            The population's size. By default, the sum of the totals.

        Returns
        -------
        Law or ndarray
            With one axis for each variable.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Table([60, 40], [45, 55]).counts().mean().sum(axis=0).round().tolist()
        [45.0, 55.0]
        """
        size = self._total(total, "total")
        return self._ask(lambda tables: size * tables, self._axes)

    def proportions(self, given: Any = None) -> T:
        """The shares within each category of some variables; NaN where a category is empty.

        Parameters
        ----------
        given : str, int or list of them, optional
            Variables, by name or position. In a two-way table, "rows" and "columns" will do.
            By default, the shares are of the whole population.

        Returns
        -------
        Law or ndarray
            With one axis for each variable. It adds up to 1 over those that are not given.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> table = fb.Table([60, 40], [45, 55])[0]
        >>> table.proportions(given="rows").sum(axis=1).round(6).tolist()
        [1.0, 1.0]
        """
        if given is None:
            return self.mass()
        axes = self.layout.axes(given, "given")
        others = tuple(1 + axis for axis in range(len(self.layout.shape)) if axis not in axes)

        def shares(tables: Array) -> Array:
            with np.errstate(invalid="ignore"):
                return tables / tables.sum(axis=others, keepdims=True)

        return self._ask(shares, self._axes)

    def mutual_information(self) -> T:
        """The mutual information of two variables, in nats.

        Returns
        -------
        Law or ndarray
            A number for a two-way table. Otherwise, a matrix with one for each two variables, and
            their entropies on the diagonal.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> table = fb.Table([1, 1], [1, 1], zeros=[(0, 1)])[0]
        >>> print(table.mutual_information().round(3))
        0.693
        """
        return self._pairwise(dependence.mutual_information, None)

    def spearman_rho(self) -> T:
        """Spearman's rho, with the categories in the order of `labels` and ties broken at random.

        Returns
        -------
        Law or ndarray
            A number for a two-way table. Otherwise, a matrix with one for each two variables.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Table([1, 1], [1, 1], zeros=[(0, 1)])[0].spearman_rho().round(3))
        0.75
        """
        self._check_order()
        return self._pairwise(dependence.spearman_rho, 1.0)

    def kendall_tau(self) -> T:
        """The probability that two individuals are concordant, less that they are discordant.

        Returns
        -------
        Law or ndarray
            A number for a two-way table. Otherwise, a matrix with one for each two variables.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(fb.Table([1, 1], [1, 1], zeros=[(0, 1)])[0].kendall_tau().round(3))
        0.5
        """
        self._check_order()
        return self._pairwise(dependence.kendall_tau, 1.0)

    def population(self, size: int | None = None, *, rng: Seed = None) -> Any:
        """Whole individuals, from one draw of the table, that meet the known totals exactly.

        A total that is not a whole number is met by one of its two neighbours. Where overlapping
        margins allow no whole table, the nearest is taken, with a `ModelWarning`.

        Parameters
        ----------
        size : int, optional
            The number of individuals. By default, the sum of the totals.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        pandas.DataFrame
            A column for each variable, and a row for each individual, in random order.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> prior = fb.Table({"young": 600, "old": 400}, {"rents": 450, "owns": 550})
        >>> prior.population(rng=0)["rows"].value_counts().to_dict()
        {'young': 600, 'old': 400}
        """
        import pandas as pd

        variables, rng = self.layout.variables, generator(rng)
        size = round(self._total(None, "size")) if size is None else size
        size = integer(size, "size", 1, 2 * MAX_ELEMENTS // len(variables))
        counts, missed = finite.whole_table(self.layout, self._any_table(rng), size, rng)
        if missed:
            warn(
                "no table of whole individuals was found that meets the overlapping margins; this "
                f"is the nearest, and it misses their totals by {missed} in all",
                ModelWarning,
            )
        cells = np.repeat(np.arange(len(counts), dtype=np.int32), counts)
        rng.shuffle(cells)
        columns = []
        for variable, codes in zip(variables, np.indices(self.layout.shape, np.int32), strict=True):
            values, codes = index([variable]), codes.ravel()[cells]
            numeric = values.dtype.kind in "biuf"
            columns.append(
                values.to_numpy()[codes]
                if numeric
                else pd.Categorical.from_codes(codes, values, variable.ordered)
            )
        return pd.DataFrame(dict(enumerate(columns))).set_axis(list(self.layout.names), axis=1)

    @property
    def _axes(self) -> Axes:
        return [(variable.name, variable.labels) for variable in self.layout.variables]

    def _total(self, total: float | None, name: str) -> float:
        size = self.layout.total if total is None else positive(total, name)
        if size is None:
            raise ValueError(f"{name} is needed, as the margins are shares; pass it, or use mass()")
        return size

    def _check_order(self) -> None:
        for variable in self.layout.variables:
            ranks = list(map(labels.number, variable.labels))
            if not variable.ordered and None not in ranks and ranks != sorted(ranks):  # type: ignore[type-var]
                warn(
                    f"the categories of {variable.name} are taken in the order given "
                    f"({listed(variable.labels)}); sort the totals by label if the numbers are "
                    "the scale",
                    ModelWarning,
                )

    def _pairwise(self, measure: Callable[[Array], Array], diagonal: float | None) -> T:
        count, names = len(self.layout.shape), self.layout.names
        if count < 2:
            raise ValueError("a measure of dependence needs at least two variables")
        if count == 2:
            return self._ask(measure, None)

        def matrix(tables: Array) -> Array:
            matrices = np.empty((len(tables), count, count))
            for i, j in itertools.combinations(range(count), 2):
                matrices[:, i, j] = matrices[:, j, i] = measure(summed(tables, (i, j), count))
            for i in range(count):
                matrices[:, i, i] = diagonal or dependence.entropy(summed(tables, [i], count))
            return matrices

        return self._ask(matrix, [("variable", names), ("other", names)])


class FixedTable(TableQuestions[Numbers]):
    """One table: a draw of a `Table` or of its posterior, or the mean of the draws."""

    def __init__(self, layout: Layout, masses: Array) -> None:
        self.layout, self._masses = layout, masses.reshape(layout.shape)

    def _ask(self, question: Callable[[Array], Array], axes: Axes | None) -> Numbers:
        return question(self._masses[None])[0].copy()

    def _any_table(self, rng: np.random.Generator) -> Array:
        return self._masses

    def marginal(self, *names: Any) -> "FixedTable":
        """The table of some of the variables.

        Parameters
        ----------
        *names : str or int
            The variables, by name or position, in the order wanted.

        Returns
        -------
        FixedTable

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Table([60, 40], [45, 55])[0].marginal("columns").counts().round().tolist()
        [45.0, 55.0]
        """
        axes = self.layout.chosen(names)
        return FixedTable(self.layout.marginal(axes), summed(self._masses, axes, self._masses.ndim))

    def rvs(self, size: int, *, rng: Seed = None) -> Array:
        """The labels of independent individuals.

        Parameters
        ----------
        size : int
            The number of individuals.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        ndarray of objects
            A row for each individual, and a column for each variable.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Table({"a": 1}, {"b": 1})[0].rvs(2, rng=0).tolist()
        [['a', 'b'], ['a', 'b']]
        """
        size = integer(size, "size", 0, MAX_ELEMENTS // self._masses.ndim)
        cells = generator(rng).choice(self._masses.size, size, p=self._masses.ravel())
        sides = zip(self.layout.variables, np.unravel_index(cells, self.layout.shape), strict=True)
        return np.stack([np.fromiter(own.labels, object)[at] for own, at in sides], axis=1)

    def to_frame(self) -> Any:
        """The `counts`, or the `mass` if only shares are known, with their labels.

        Returns
        -------
        pandas.DataFrame
            The last variable runs along the columns, and the others down the rows.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.Table({"a": 3}, {"b": 1, "c": 2})[0].to_frame().round().to_dict()
        {'b': {'a': 1.0}, 'c': {'a': 2.0}}
        """
        import pandas as pd

        *others, last = self.layout.variables
        values = self._masses.reshape(-1, len(last.labels)) * (self.layout.total or 1)
        return pd.DataFrame(values, index(others) if others else None, index([last]))

    def __repr__(self) -> str:
        return f"FixedTable({self.layout})"

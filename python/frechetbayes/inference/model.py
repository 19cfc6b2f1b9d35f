"""The two inputs of inference: a model, and the sample that it has seen."""

from typing import Any, NamedTuple, Self

from ..data.coding import NUMBERS, Coding
from ..data.design import Design
from ..data.pairs import Column
from ..data.reader import Data
from ..draws.intervals import Observations
from ..draws.margin import UNIFORM
from ..margins.observed import observed_intervals
from ..margins.protocol import Known, MarginModel, Observed, Variable
from ..report.data_summary import NO_ROWS, DataSummary
from .design import Sampling, effective_sizes, resolve, row_numbers
from .protocol import CopulaModel
from .serial import Pattern

NAMES = "x", "y"


class Model(NamedTuple):
    """A distribution over copulas, and what is known or assumed of each margin."""

    copula: CopulaModel
    margins: tuple[MarginModel, MarginModel] = (Known(UNIFORM), Known(UNIFORM))

    @property
    def known_margins(self) -> bool:
        return all(margin.known is not None for margin in self.margins)

    @property
    def on_unit_square(self) -> bool:
        """Whether this is a model of the copula alone."""
        return all(type(margin.known) is type(UNIFORM) for margin in self.margins)

    def __repr__(self) -> str:
        if self.on_unit_square:
            return repr(self.copula)
        return f"Joint({self.copula!r}, margins={self.margins!r})"


class Sample(NamedTuple):
    """All the data that a posterior has seen.

    Attributes
    ----------
    summary : DataSummary
        What reports need of the rows, in bounded space.
    placed : Observations
        The rows whose place on the unit square is known, as the prior condenses them.
    columns : tuple of Column
        The rows, if a margin is not known. A gap is the whole line.
    codings : tuple of Coding
        What the values in each column stand for.
    design : Design
        Of the ``columns``, or under known margins of the rows that were ``placed``.
    pattern : str
        What the order of the rows showed; see `serial.Pattern`.
    effective_size : float or None
        How many independent rows they are worth, if they are no random sample.
    """

    summary: DataSummary = DataSummary()
    placed: Observations = Observations.none()
    columns: tuple[Column, ...] = (NO_ROWS, NO_ROWS)
    codings: tuple[Coding, ...] = (NUMBERS, NUMBERS)
    design: Design = Design()
    pattern: Pattern = "independent"
    effective_size: float | None = None

    def observed(self) -> tuple[Observed, Observed]:
        """The `columns`, as margins take them."""
        paired = _paired(*self.columns)
        x, y = (
            Observed(column, paired, name, coding)
            for column, name, coding in zip(self.columns, NAMES, self.codings, strict=True)
        )
        return x, y

    def variables(self, model: Model) -> tuple[Variable, Variable]:
        """Each of the `columns` under its margin."""
        x, y = self.observed()
        return model.margins[0].observe(x), model.margins[1].observe(y)

    def sampling(self) -> Sampling | None:
        """The sampling units, if the rows are no random sample."""
        if self.effective_size is None:
            return None
        decided = self.design._replace(serial=self.pattern == "serial")
        return resolve(decided, row_numbers(self._rows()))[0]

    def weighted(self, model: Model, sampling: Sampling) -> tuple[Variable, Variable]:
        """The variables, with weights that add up to the effective size."""
        assert self.effective_size
        weights = sampling.weights * (self.effective_size / self.design.rows)
        margins = Model(model.copula).margins if model.known_margins else model.margins
        x, y = (o._replace(weights=weights) for o in self._replace(columns=self._rows()).observed())
        return margins[0].observe(x), margins[1].observe(y)

    def _rows(self) -> tuple[Column, ...]:
        """The rows of the design, if they were kept one by one."""
        if len(self.columns[0].low):
            return self.columns
        return Column(*self.placed.u), Column(*self.placed.v)

    def with_rows(self, model: Model, rows: Data, design: Design) -> Self:
        """This sample and some more rows, which are checked against the margins."""
        sample = self
        if len(self.columns[0].low):
            rows = rows.recoded([*map(Coding.merged, self.codings, rows.codings)])
            earlier = rows._replace(columns=self.columns, codings=self.codings)
            sample = self._replace(columns=earlier.recoded(rows.codings).columns)
        (x, y), paired = rows.columns, _paired(*rows.columns)
        summary = self.summary.extended(x, y, design.weights, rows.omitted)
        sample = sample._replace(
            summary=summary._replace(names=self._names(rows)), codings=rows.codings
        )
        first, second = (margin.known for margin in model.margins)
        if first is not None and second is not None:
            u, v = observed_intervals(first, x, "x"), observed_intervals(second, y, "y")
            sample = sample._with_placed(model.copula, Observations(u.take(paired), v.take(paired)))
            design = design if isinstance(paired, slice) else design.take(paired)
            return sample._with_design(design, self.placed.total, (x.take(paired), y.take(paired)))
        sample = sample._replace(columns=tuple(map(Column.joined, sample.columns, rows.columns)))
        for margin, new, whole in zip(model.margins, rows.columns, sample.observed(), strict=True):
            margin.check(new, whole)
        return sample._with_design(design, len(self.columns[0].low), rows.columns)

    def _with_design(self, later: Design, earlier: int, new: tuple[Column, ...]) -> Self:
        """This sample, whose last rows are ``new`` and have the ``later`` design."""
        design = self.design._replace(rows=earlier).joined(later)
        judged, rows = design, self._rows()
        if len(rows[0].low) != design.rows or self.placed.counts is not None:
            # The prior has merged its rows, and only the new ones are still in order.
            judged, rows = later._replace(serial=design.serial), new
        numbers = row_numbers(rows)
        sampling, pattern = resolve(judged, numbers)
        size = least = None
        if sampling:
            sizes = [s * design.rows / judged.rows for s in effective_sizes(sampling, numbers)]
            size, least = sizes[0], min(sizes)
        summary = self.summary._replace(least_size=least)
        return self._replace(summary=summary, design=design, pattern=pattern, effective_size=size)

    def with_counts(self, model: Model, cells: Observations) -> Self:
        """This sample and some more counted cells of the copula's grid."""
        sample = self._replace(summary=self.summary.with_counts(cells))
        return sample._with_placed(model.copula, cells)

    def _with_placed(self, copula: CopulaModel, new: Observations) -> Self:
        placed = copula.condense(new)
        if self.placed.total:
            placed = copula.condense(self.placed.joined(placed))
        # The caller's arrays may change later, and the posterior must not change with them.
        return self._replace(placed=Observations(placed.u.copy(), placed.v.copy(), placed.counts))

    def _names(self, rows: Data) -> tuple[str, str]:
        """The variables' names once these rows are in. The first that one is given stays."""
        old, new = self.summary.names, [n if isinstance(n, str) else "" for n in rows.names]
        for own, other in (0, 1), (1, 0):
            if new[own] and old[own] != new[own] == old[other]:
                raise ValueError(
                    f"{NAMES[own]} is named {new[own]!r}, which was {NAMES[other]} in the earlier "
                    "data; give the two variables in the same order each time"
                )
        return old[0] or new[0], old[1] or new[1]


def _paired(x: Column, y: Column) -> Any:
    """The index of the rows without a gap."""
    gaps = [column.missing for column in (x, y) if not column.exact]
    return ~(gaps[0] | gaps[-1]) if any(gap.any() for gap in gaps) else slice(None)

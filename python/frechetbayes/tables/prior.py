"""`Table`, the prior on contingency tables with known margins."""

import math
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from scipy import special

from .._types import Array, Seed
from ..data.numbers import MAX_ELEMENTS, frozen, generator, integer, seeds, whole_counts
from ..ensemble import Ensemble
from ..inference.mcmc import MAX_DRAWS, Diagnostics, Settings, run_chains
from ..laws.base import Law
from ..laws.sampled import SampledLaw
from ..report.summary import Summary, diagnostics_note
from ..warnings import ModelWarning, warn
from . import labels
from .field import Field, field
from .labels import Categories
from .questions import FixedTable, TableQuestions
from .sampler import TableSampler, log_evidence
from .support import population, support

MAX_CELLS = 25_000
MAX_ORDERED = 500
MAX_OBSERVATIONS = 10**11

#: A summary lists this many cells at most.
_SUMMARY_CELLS = 100


class Tables(NamedTuple):
    """Draws in the user's layout, their hyperparameters, and their diagnostics."""

    masses: Array
    hyper: Array
    diagnostics: Diagnostics


class Table(TableQuestions[Law], Ensemble[FixedTable]):
    """A prior on two-way tables with known row and column totals, or the posterior.

    The log table is a Gaussian field, plus the row and column effects that give every draw
    exactly these margins. How far the table departs from its centre, and how smoothly, is learned.

    Args:
        rows: The total or the share of each category of x: an array, a mapping or a Series.
        columns: The same for y. The two sums must agree up to rounding, unless one is 1.
        ordered: Whether neighbouring categories, in the order given, are alike. A pair says
            so of the rows and of the columns apart.
        zeros: The impossible cells: a table of booleans, or a list of tuples (row, column).
        center: An older table, in any unit, to shrink toward instead of independence.

    Examples:
        >>> prior = Table({"young": 600, "old": 400}, {"rents": 450, "owns": 550})
        >>> posterior = prior.update_counts([[80, 40], [10, 70]], rng=0)
        >>> posterior.counts().mean().round(-2).tolist()
        [[400.0, 200.0], [100.0, 300.0]]
    """

    _fit: Tables | None = None

    def __init__(
        self,
        rows: Any,
        columns: Any,
        *,
        ordered: bool | tuple[bool, bool] = False,
        zeros: Any = None,
        center: Any = None,
    ) -> None:
        sides = self._rows, self._columns = (
            Categories.of(rows, "rows"),
            Categories.of(columns, "columns"),
        )
        self._ordered = _flags(ordered)
        shape = len(self.row_labels), len(self.column_labels)
        integer(math.prod(shape), "the number of cells", 1, MAX_CELLS)
        if self._ordered[0] != self._ordered[1] and min(shape) > 2:
            integer(
                shape[self._ordered[1]], "the categories of the one ordered side", 1, MAX_ORDERED
            )
        self._total = population(self._rows.totals, self._columns.totals)
        self._zeros = labels.mask(zeros, *sides, "zeros")
        self._support = support(*sides, self._zeros)
        self._center = (
            None
            if center is None
            else frozen(labels.table(center, *sides, "center", complete=True))
        )
        self._counts = np.zeros(shape)
        _ = self._field

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build the prior again."""
        options = {"ordered": self._ordered, "zeros": self._zeros, "center": self._center}
        return {"rows": self._rows, "columns": self._columns} | options

    @property
    def learned(self) -> tuple[Array, Tables] | None:
        """A posterior's observed counts and its draws, which `with_learned` takes."""
        return self._fit and (self._counts, self._fit)

    def with_learned(self, counts: Array, fit: Tables) -> Self:
        """The posterior that has seen these counts and has these draws."""
        self._require_possible(counts, "counts")
        return self._with(_counts=counts, _fit=fit)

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
        """The posterior given the labels of a simple random sample.

        One array or frame with two columns may stand for ``x, y``. On a posterior this equals
        one update on all the data. See `Joint.update` for the options.
        """
        settings = Settings.checked(draws, chains, rng, threads, progress)
        return self._updated(
            labels.tally(x, y, self._rows, self._columns, nan_policy), "the sample", settings
        )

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
        """The posterior given the counts of a simple random sample.

        ``table`` is an array in the order of the totals, or else a frame, or a mapping or Series
        keyed by (row, column). Those are aligned by label, and what they leave out is 0.
        """
        settings = Settings.checked(draws, chains, rng, threads, progress)
        counts = whole_counts(labels.table(table, self._rows, self._columns, "table"), "table")
        return self._updated(counts, "table", settings)

    @property
    def diagnostics(self) -> Diagnostics:
        """How far the draws can be trusted."""
        return self._fit.diagnostics if self._fit else Diagnostics.independent(self.size)

    def __len__(self) -> int:
        return len(self._fit.masses) if self._fit else self.size

    def _draw(self, position: int) -> FixedTable:
        return FixedTable(self._rows, self._columns, self._total, self._masses[position].copy())

    def _law(self, answer: Array) -> Law:
        return self._answer(answer)

    @property
    def _has_data(self) -> bool:
        return self._fit is not None

    @property
    def _most_draws(self) -> int:
        return min(MAX_DRAWS, MAX_ELEMENTS // self._counts.size)

    def predictive(self) -> FixedTable:
        """The mean of the draws, which has the same margins."""
        return FixedTable(self._rows, self._columns, self._total, self._masses.mean(axis=0))

    def summary(self) -> Summary:
        """The largest cells with their intervals, the dependence, and the diagnostics."""
        scale, means = self._total or 1, self._masses.mean(axis=0)
        shown = np.sort(np.argsort(-means, axis=None, kind="stable")[:_SUMMARY_CELLS])
        j, h = np.unravel_index(shown, means.shape)
        names = [
            f"{self.row_labels[a]}, {self.column_labels[b]}" for a, b in zip(j, h, strict=True)
        ]
        measures = {"mutual information": self.mutual_information()}
        if all(self._ordered):
            measures["Spearman's rho"] = self.spearman_rho()
        draws = np.column_stack(
            [scale * self._masses[:, j, h], *(m.draws for m in measures.values())]
        )
        law = SampledLaw.of(draws, chains=self.diagnostics.chains)
        seen = [f"{count:.0f}" for count in self._counts[j, h]] + [""] * len(measures)
        figures = np.column_stack([law.mean(), law.std(), *law.interval(0.95)])
        rows = [
            [name, count, *map(_figure, values), f"{error:.1g}"]
            for name, count, values, error in zip(
                [*names, *measures], seen, figures, law.mcse, strict=True
            )
        ]
        unit = f"counts in a population of {scale:,.10g}" if self._total else "shares"
        notes = [
            f"Cells are {unit}. Both margins were held fixed.",
            diagnostics_note(self.diagnostics),
        ]
        if len(shown) < means.size:
            notes.append(
                f"These are the largest of {means.size:,} cells; mass().to_frame() has all."
            )
        title = f"Posterior given {self._counts.sum():,.0f} observations" if self._fit else "Prior"
        header = ["", "sample", "mean", "sd", "2.5%", "97.5%", "mcse"]
        return Summary.of(f"{title}: {self!r}", header, rows, notes)

    def plot(self, *, ax: Any = None) -> Any:
        """A labelled heat map of the `counts`, or of the `mass`, as a Matplotlib figure."""
        return self.counts(self._total or 1).plot(ax=ax)

    def to_datatree(self) -> Any:
        """The draws of the cells and the hyperparameters, in ArviZ's input format."""
        import xarray as xr

        chains, draws = self.diagnostics.chains or 1, ("chain", "draw")
        sides = self._rows.name, self._columns.name
        if len({*sides, *draws, "mass", "counts", "hyper", "scale"}) < 8:
            sides = "rows", "columns"
        names = {
            side: np.array(c.labels)
            if len(set(map(type, c.labels)) | {tuple}) == 2
            else list(map(str, c.labels))
            for side, c in zip(sides, (self._rows, self._columns), strict=True)
        }
        masses, hyper = (a.reshape(chains, -1, *a.shape[1:]) for a in self._tables[:2])
        variables = {"mass": ((*draws, *sides), masses), "hyper": ((*draws, "scale"), hyper)}
        coordinates = {
            "chain": range(chains),
            "draw": range(len(self) // chains),
            "scale": list(self._field.hypers),
        }
        sampled = xr.Dataset(variables, coordinates | names)
        if not self._fit:
            return xr.DataTree.from_dict({"prior": sampled})
        observed = xr.Dataset({"counts": (sides, self._counts.copy())}, names)
        return xr.DataTree.from_dict({"posterior": sampled, "observed_data": observed})

    def __repr__(self) -> str:
        ordered = self._ordered if self._ordered[0] != self._ordered[1] else self._ordered[0]
        parts = [self._shape, f"ordered={ordered}"]
        parts += [f"{self._zeros.sum()} zeros"] * bool(self._zeros.any())
        return f"Table({', '.join(parts + ['centred'] * (self._center is not None))})"

    @cached_property
    def _field(self) -> Field:
        return field(self._support, self._ordered, self._center)

    @cached_property
    def _tables(self) -> Tables:
        return self._fit or self._laid_out(
            *self._field.sample(self.size, generator(self.seed)), self.diagnostics
        )

    @property
    def _masses(self) -> Array:
        return self._tables.masses

    @cached_property
    def _log_evidence(self) -> tuple[float, float]:
        if not self._fit:
            return 0.0, 0.0
        return log_evidence(
            self._field, self._counts.ravel()[self._field.cells], generator(self.seed)
        )

    def _answer(self, values: Array) -> Law:
        axes = [(side.name, side.labels) for side in (self._rows, self._columns)]
        labelled = values.shape[1:] == self._counts.shape
        return SampledLaw.of(
            values, chains=self.diagnostics.chains, axes=axes if labelled else None
        )

    def _laid_out(self, flat: Array, hyper: Array, diagnostics: Diagnostics) -> Tables:
        masses = np.zeros((len(flat), self._counts.size))
        masses[:, self._field.cells.ravel()] = flat
        masses.flags.writeable = False
        return Tables(masses.reshape(-1, *self._counts.shape), frozen(hyper), diagnostics)

    def _updated(self, counts: Array, name: str, settings: Settings) -> Self:
        self._require_possible(counts, name)
        counts = self._counts + counts
        if not counts.any():
            return self.with_draws(settings.size, rng=settings.rng)
        integer(counts.sum(), "the number of observations", 1, MAX_OBSERVATIONS)
        integer(
            settings.size, "draws × chains for a table of this size", 1, MAX_ELEMENTS // counts.size
        )
        _check_margin(self._rows, counts.sum(axis=1))
        _check_margin(self._columns, counts.sum(axis=0))
        if (prior := self._field).fixed:
            hyper = settings.rng.standard_normal((settings.size, len(prior.hypers)))
            flat = np.tile(prior.center.ravel(), (settings.size, 1))
            fit = self._laid_out(flat, hyper, Diagnostics.independent(settings.size))
        else:
            trace, diagnostics = run_chains(
                TableSampler(prior, counts.ravel()[prior.cells], settings), settings
            )
            fit = self._laid_out(trace["mass"], trace["hyper"], diagnostics)
        return self._with(_counts=counts, _fit=fit, seed=int(seeds(settings.rng, 1)[0]))

    def _require_possible(self, counts: Array, name: str) -> None:
        if len(cells := np.argwhere((counts > 0) & ~self._support.possible)):
            j, h = cells[0]
            if self._zeros[j, h]:
                why = "zeros marks it as impossible"
            elif self._support.rows[j] and self._support.columns[h]:
                why = "the totals and the other zeros leave nothing for it"
            else:
                why = "the total of its row or column is 0"
            cell = self.row_labels[j], self.column_labels[h]
            raise ValueError(
                f"{name} has {counts[j, h]:.0f} in the cell {cell!r}, but {why}; correct the one "
                "or the other"
            )


def _flags(ordered: Any) -> tuple[bool, bool]:
    pair = list(ordered) if isinstance(ordered, tuple | list | np.ndarray) else [ordered] * 2
    if len(pair) != 2 or not all(isinstance(flag, bool | np.bool_) for flag in pair):
        raise TypeError(f"ordered must be True, False or a pair of them, not {ordered!r}")
    return bool(pair[0]), bool(pair[1])


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _check_margin(side: Categories, seen: Array) -> None:
    """Warn of a sample that a right margin would give less than once in a million times."""
    size, shares = seen.sum(), side.totals / side.totals.sum()
    # Chernoff's bound on the binomial tail of each category.
    surprise = special.rel_entr(seen, size * shares) + special.rel_entr(
        size - seen, size * (1 - shares)
    )
    if surprise[at := surprise.argmax()] > math.log(2e6 * len(seen)):
        warn(
            f"the sample does not fit the known {side.name}: {side.labels[at]!r} has a share of "
            f"{seen[at] / size:.3g} in it, and of {shares[at]:.3g} in the totals. The totals "
            "are taken as true and the sample as simple and random; check both, and their order",
            ModelWarning,
        )

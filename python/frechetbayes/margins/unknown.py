"""A margin of which nothing is known or assumed."""

from functools import cached_property
from typing import NoReturn, Self

import numpy as np

from .._types import Array
from ..data.pairs import Column
from ..draws.copula import spread
from ..draws.margin import MarginDraws
from ..inference.mcmc import Diagnostics
from .bridge import BridgeDraws
from .cells import BootstrapCells, Cells, RankCells
from .extremes import Peaks, with_tails
from .histogram import Histogram
from .protocol import Coordinates, MarginModel, Observed, Variable
from .ranks import Ranks
from .turnbull import spread_out, turnbull

#: The most values that stand for one class of interval-censored rows.
_MOST_POINTS = 256

#: Other columns make a column with gaps worth at most this many times its rows to its tails. They
#: can place its values much better than that, but do not show the form of a tail.
_MOST_GAIN = 1.5


class Unknown(MarginModel):
    """What None stands for among the margins."""

    coding = None
    has_coordinates = True

    def observe(self, observed: Observed) -> Variable:
        return _Ranked(observed)

    def check(self, new: Column, whole: Observed) -> None:
        if whole.column.missing.all() and len(new.low):
            raise ValueError(f"{whole.name} has no value at all, and its margin is unknown")

    def note(self, report: None) -> str:
        return "unknown, and its uncertainty is counted"

    def __repr__(self) -> str:
        return "None"


class _Ranked(Variable):
    """Plain rows count by their ranks, and censored or weighted ones through a histogram."""

    unknown = True

    def __init__(self, observed: Observed) -> None:
        super().__init__(observed)
        self.lacks_tails = len(observed.column.low) > 0
        self.conjugate = not self.lacks_tails

    @property
    def places(self) -> Ranks | None:
        return self.ranks if self.observed.plain else None

    def cells(self) -> Cells | None:
        return RankCells(self.ranks) if self.observed.plain else None

    @cached_property
    def _support(self) -> tuple[Peaks, Array]:
        """The values on which the draws lie, with their weights, and the class of each."""
        if self.observed.plain:
            values, counts, *_ = self.ranks
            return Peaks(values, counts, counts, np.zeros(2)), np.arange(len(values))
        column, weights = self.observed.present()
        (low, high), mass = turnbull(column, weights)
        # The tails count unequal weights for themselves, so this is what else the design costs.
        worth = min(float(weights @ weights / weights.sum()), 1.0)
        censored = np.isinf([low[0], high[-1]]) * mass[[0, -1]]
        unbounded = np.isinf(high - low)
        # A class's rows are spread evenly through it, and those beyond all the rest at its end.
        owner, share, mass = spread_out(mass, (low < high) & ~unbounded, _MOST_POINTS)
        high = np.where(high == np.inf, np.nextafter(low, np.inf), high)
        low = np.where(unbounded, high, low)
        values = low[owner] + share * (high - low)[owner]
        exact = np.sort(column.low[column.low == column.high])
        rows = np.searchsorted(exact, values, "right") - np.searchsorted(exact, values)
        return Peaks(values, rows + (low < high)[owner], mass, censored, worth), owner

    @cached_property
    def _support_cells(self) -> BootstrapCells:
        peaks, owner = self._support
        return BootstrapCells(peaks.values, peaks.mass.astype(float), owner)

    @cached_property
    def coordinates(self) -> Coordinates:
        cells = self._support_cells
        return Histogram(cells, self._support[0].values, cells.counts, self.observed)

    @cached_property
    def bootstrap(self) -> BootstrapCells | None:
        return None if self.conjugate or not self.observed.uncensored else self._support_cells

    def sample(self, size: int, rng: np.random.Generator) -> MarginDraws:
        if self.conjugate:
            return Unseen(self.observed.name)
        if self.observed.plain:
            return BridgeDraws.bootstrap(self.ranks.values, self.ranks.counts, size, rng)
        return self.coordinates.draws(self.coordinates.sample(size, rng), rng)

    def completed(self, draws: BridgeDraws, levels: Array) -> MarginDraws:  # type: ignore[override]
        if self.observed.coding.labels:
            return draws.bounded(self.observed.coding)
        peaks = self._support[0]
        if not self.observed.column.exact and self.observed.column.missing.any():
            peaks = _as_drawn(peaks, draws)
        return with_tails(draws, peaks, levels)

    def report(
        self, draws: MarginDraws | None, diagnostics: Diagnostics, size: int, seed: int
    ) -> None:
        return None


def _as_drawn(peaks: Peaks, draws: MarginDraws) -> Peaks:
    """The masses that the draws give the values, and the rows that their precision is worth.

    The gaps may have hidden one end, and the other columns say where the values that were seen lie.
    """
    count = len(peaks.values)
    outer = np.geomspace(1, max(count // 2, 1), 8).astype(int)
    cuts = np.unique(np.clip([0, *outer, *(count - outer), count], 0, count))
    drawn = draws.take(spread(draws.size, 512)).cdf(peaks.values[None, cuts[1:] - 1])
    levels, rows = drawn.mean(axis=0), peaks.worth * peaks.rows.sum()
    gains = levels * (1 - levels) / np.maximum(drawn.var(axis=0) * (rows + 1), 1e-12)
    # The lower quartile stands for the end that gains less.
    worth = peaks.worth * float(np.clip(np.quantile(gains, 0.25), 1, _MOST_GAIN))
    rates = np.diff(levels, prepend=0.0) / np.add.reduceat(peaks.mass, cuts[:-1])
    # What an extreme value holds beyond its neighbour's rate is of values that were never seen.
    surplus = np.maximum(rates[[0, -1]] - rates.take([1, -2], mode="clip"), 0)
    censored = surplus * peaks.mass[[0, -1]] * (surplus > 2 * rates.take([1, -2], mode="clip"))
    mass = peaks.mass * np.repeat(rates, np.diff(cuts))
    censored = np.maximum(censored, peaks.censored * rates[[0, -1]])
    return peaks._replace(mass=mass, censored=censored, worth=worth)


class Unseen(MarginDraws):
    """Lets questions about the copula through, and refuses those that need the margin."""

    def __init__(self, name: str) -> None:
        self.name = name

    def _refuse(self, _: Array | None = None) -> NoReturn:
        raise ValueError(
            f"the margin of {self.name} is unknown, and has no law before the data; "
            "call update first, or declare a known or a random margin"
        )

    cdf = sf = spans = log_density = ppf = _refuse  # type: ignore[assignment]

    @property
    def reference(self) -> NoReturn:
        self._refuse()

    @property
    def size(self) -> int:
        return 1

    def take(self, index: slice | Array) -> Self:
        return self

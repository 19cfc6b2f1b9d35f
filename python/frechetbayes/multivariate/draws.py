"""A batch of joint laws of many variables, by Sklar's theorem."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import Any, Self

import numpy as np

from .._types import Array
from ..data.coding import Coding, Label
from ..data.frames import as_table
from ..data.pairs import Column
from ..draws.copula import blocks, plain
from ..draws.margin import UNIFORM, MarginDraws
from ..immutable import Immutable
from .copulas import Mixtures, Rows
from .scores import Quantiles, scores_of, values_at

#: A row with several intervals is drawn from among so many weighted candidates.
_CANDIDATES = 64

#: One row of a variable that was not observed.
GAP = Column(np.array([-np.inf]), np.array([np.inf]))


def labels(names: Sequence[Label | None]) -> list[Label]:
    """Each variable's name, or else its position."""
    return [j if name is None else name for j, name in enumerate(names)]


def category_codes(column: Column) -> Array:
    """The level of each row as the kernels take it, with -1 for a gap."""
    return np.where(column.low == column.high, column.low, -1).astype(np.int64)


def stacked_rows(scores: Sequence[tuple[Array, Array]], codes: Sequence[Array], count: int) -> Rows:
    """``count`` rows, from each ordered variable's two ends and each category's codes."""
    size = max((len(np.atleast_2d(low)) for low, _ in scores), default=1)
    low, high = np.empty((2, size, count, len(scores)))
    for j, ends in enumerate(scores):
        low[..., j], high[..., j] = ends
    return Rows(low, high, np.array(codes, np.int64).reshape(len(codes), count).T[None].copy())


class Joints(Immutable):
    """Copulas and margins that go together draw by draw, with the variables in the user's order.

    Parameters
    ----------
    copulas
        Of the ordered variables and of the unordered categories.
    margins
        For each variable; None for an unordered category, whose margin the copulas hold.
    names, codings, library
        As in `Data`.
    """

    def __init__(
        self,
        copulas: Mixtures,
        margins: tuple[MarginDraws | None, ...],
        names: tuple[Label | None, ...],
        codings: tuple[Coding, ...],
        library: str = "",
    ) -> None:
        self.copulas, self.margins = copulas, margins
        self.names, self.codings, self.library = names, codings, library

    @property
    def size(self) -> int:
        return self.copulas.size

    @property
    def labels(self) -> list[Label]:
        return labels(self.names)

    @cached_property
    def ordered(self) -> dict[int, MarginDraws]:
        """The margins of the ordered variables, by position."""
        return {j: margin for j, margin in enumerate(self.margins) if margin is not None}

    @property
    def categories(self) -> list[int]:
        return [j for j, margin in enumerate(self.margins) if margin is None]

    @cached_property
    def quantiles(self) -> dict[int, Quantiles]:
        return {j: Quantiles(margin) for j, margin in self.ordered.items()}

    def take(self, index: slice | Array) -> Self:
        margins = tuple(m if m is None or m.size == 1 else m.take(index) for m in self.margins)
        return self._with(copulas=self.copulas.take(index), margins=margins)

    def blocks(self, cost: int) -> Iterator["Joints"]:
        """The draws in order, in blocks that fit in memory at ``cost`` more numbers a draw."""
        cost += sum(margin.footprint for margin in self.ordered.values() if margin.size > 1)
        return map(self.take, blocks(self.size, cost + self.copulas.footprint))

    def marginal(self, positions: Sequence[int]) -> "Joints":
        """The laws of some of the variables. They keep their names, but not their positions."""
        kinds = list(self.ordered), self.categories
        copulas = self.copulas.marginal(*([k.index(j) for j in positions if j in k] for k in kinds))
        parts: list[Any] = [self.margins, self.names, self.codings]
        margins, names, codings = (tuple(part[j] for j in positions) for part in parts)
        return Joints(copulas, margins, names, codings, self.library)

    def uniform(self) -> Self:
        """The laws in which every ordered variable is replaced by its cdf."""
        codings = tuple(Coding() if j in self.ordered else c for j, c in enumerate(self.codings))
        return self._with(margins=tuple(m and UNIFORM for m in self.margins), codings=codings)

    def rows(self, columns: Sequence[Column]) -> Rows:
        """Observations as each draw's copula sees them."""
        scores = [scores_of(margin, columns[j]) for j, margin in self.ordered.items()]
        codes = [category_codes(columns[j]) for j in self.categories]
        return stacked_rows(scores, codes, len(columns[0].low))

    def by_variable(self, points: Array) -> Array:
        """The copulas' points, with the variables on the first axis and in the user's order."""
        return np.moveaxis(points, -1, 0)[np.argsort([*self.ordered, *self.categories])]

    def values(self, points: Array, given: Mapping[int, Column]) -> Array:
        """The codes of the copulas' points (draws, rows, points, dimension), in the same shape.

        ``given`` has the rows that they were drawn for, whose bounds rounding must not cross.
        """
        columns = self.by_variable(points)
        for j, margin in self.ordered.items():
            flat = values_at(margin, plain(columns[j]).reshape(self.size, -1))
            columns[j] = flat.reshape(columns[j].shape)
        for j, column in given.items():
            columns[j] = np.clip(columns[j], column.low[:, None], column.high[:, None])
        return np.moveaxis(columns, 0, -1)

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """``count`` independent rows of codes from each draw."""
        width = len(self.margins)
        free = self.rows([GAP] * width)
        parts = []
        for part in self.blocks(4 * count * width):
            noise = rng.standard_normal((part.size, count, 1 + width))
            parts.append(part.values(part.copulas.sample(free, noise)[0], {})[:, 0])
        return np.concatenate(parts)

    def completed(self, columns: Sequence[Column], rng: np.random.Generator) -> Array:
        """For a batch of one, rows of codes in which all that was not exact has been drawn."""
        codes = np.column_stack([column.high for column in columns])
        inexact = np.column_stack([column.low < column.high for column in columns])
        todo = np.flatnonzero(inexact.any(axis=1))
        # Rows with the same gaps share their factorisations.
        todo = todo[np.lexsort(inexact[todo].T)]
        for part in blocks(len(todo), 4 * _CANDIDATES * len(columns)):
            own = [column.take(todo[part]) for column in columns]
            rows = self.rows(own)
            bounded = np.isfinite(rows.low) | np.isfinite(rows.high)
            count = _CANDIDATES if (bounded & (rows.low < rows.high)).sum(-1).max() > 1 else 1
            noise = rng.standard_normal((len(own[0].low), count, 1 + len(columns)))
            points, weights = self.copulas.sample(rows, noise)
            chosen = (weights / rng.exponential(size=weights.shape)).argmax(axis=-1)
            points = np.take_along_axis(points, chosen[..., None, None], axis=2)
            codes[todo[part]] = self.values(points, dict(enumerate(own)))[0, :, 0]
        return codes

    def table(self, codes: Array, index: Any = None) -> Any:
        """Rows of codes in the form in which the data came."""
        return as_table(codes, self.names, self.codings, self.library, index)

"""Draws of a user's random margin, each a known margin of its own."""

from collections.abc import Sequence
from typing import Any, Self

import numpy as np

from .._types import Array
from ..draws.copula import spread
from ..draws.intervals import Intervals
from ..draws.margin import Margin, MarginDraws
from .empirical import Empirical
from .mixture import Mixture

#: So many draws are mixed into the reference, unless all of them are tables.
_MIXED_DRAWS = 16


def _pooled(margins: Sequence[Margin]) -> Margin:
    if not all(isinstance(margin, Empirical) for margin in margins):
        chosen = [margins[i] for i in spread(len(margins), _MIXED_DRAWS)]
        return Mixture(chosen, np.ones(len(chosen)))
    tables = [table for margin in margins if (table := margin.atoms) is not None]
    return Empirical(*map(np.concatenate, zip(*tables, strict=True)))


class ListedDraws(MarginDraws):
    """Margins that answer one after the other."""

    def __init__(self, margins: Sequence[Margin]) -> None:
        self._margins, self._reference = list(margins), _pooled(margins)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"margins": self._margins}

    @property
    def size(self) -> int:
        return len(self._margins)

    @property
    def reference(self) -> Margin:
        return self._reference

    def as_known(self) -> Margin:
        return self._margins[0]

    def take(self, index: slice | Array) -> Self:
        return self._with(_margins=[self._margins[i] for i in np.arange(self.size)[index]])

    def _with_rows(self, argument: Array) -> list[tuple[Margin, Array]]:
        """Each draw with the row that it is asked about."""
        rows = max(self.size, len(argument))
        return [(self._margins[i % self.size], argument[i % len(argument)]) for i in range(rows)]

    def cdf(self, t: Array) -> Array:
        return np.array([margin.cdf(row) for margin, row in self._with_rows(t)])

    def sf(self, t: Array) -> Array:
        return np.array([margin.sf(row) for margin, row in self._with_rows(t)])

    def spans(self, t: Array) -> Intervals:
        return Intervals(
            *np.stack([margin.spans(row) for margin, row in self._with_rows(t)], axis=1)
        )

    def log_density(self, t: Array) -> Array:
        return np.array([margin.log_density(row) for margin, row in self._with_rows(t)])

    def ppf(self, q: Array) -> Array:
        return np.array([margin.ppf(row) for margin, row in self._with_rows(q)])

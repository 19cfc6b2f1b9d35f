"""One draw of a random margin, as a known margin."""

from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from ..draws.intervals import Intervals
from ..draws.margin import Atoms, Margin, MarginDraws


class DrawnMargin(Margin):
    """A batch of one, made to work elementwise."""

    smooth_tails = False

    def __init__(self, draw: MarginDraws) -> None:
        self._draw, self.sample_range = draw, draw.sample_range
        self.coding = draw.coding

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"draw": self._draw}

    def _elementwise(self, method: str, argument: Any) -> Array:
        flat = np.asarray(argument, float).reshape(1, -1)
        values = getattr(self._draw, method)(flat) if flat.size else flat
        return np.reshape(values, np.shape(argument))[()]

    @cached_property
    def atoms(self) -> Atoms | None:
        if (listed := self._draw.reference.atoms) is None:
            return None
        mass = np.diff(self.cdf(listed.values), prepend=0.0)
        return Atoms(listed.values[mass > 0], mass[mass > 0])

    def cdf(self, t: Array) -> Array:
        return self._elementwise("cdf", t)

    def sf(self, t: Array) -> Array:
        return self._elementwise("sf", t)

    def spans(self, t: Array) -> Intervals:
        return Intervals(*(end.reshape(t.shape) for end in self._draw.spans(t.reshape(1, -1))))

    def log_density(self, t: Array) -> Array:
        return self._elementwise("log_density", t)

    def ppf(self, q: Array) -> Array:
        return self._elementwise("ppf", q)

    def isf(self, q: Array) -> Array:
        return self.ppf(1 - np.asarray(q))

    def __repr__(self) -> str:
        return "a draw of a random margin"


def known(draw: MarginDraws) -> Margin:
    """A batch of one as a known margin."""
    return draw.as_known() or DrawnMargin(draw)

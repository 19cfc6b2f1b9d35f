"""The base of the laws that have a closed form."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array, Numbers
from .arithmetic import Axes, Sample
from .base import Law


class ExactLaw(Law):
    """A closed form. ``sampled()`` supplies its draws, and is called only if they are wanted.

    A subclass gives `mean`, `var`, `_cdf` and `_ppf`. ``error`` is that of numerical integration.
    """

    exact = True

    def __init__(
        self, shape: tuple[int, ...], sampled: Callable[[], Law], error: Numbers = 0.0
    ) -> None:
        self._shape, self._sampled, self._error = shape, sampled, error

    def __getstate__(self) -> dict[str, Any]:
        # The way to make the draws cannot be pickled, so the draws go in its place.
        return vars(self) | {"_simulated": self._simulated, "_sampled": None}

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @cached_property
    def _simulated(self) -> Law:
        return self._sampled()

    @property
    def draws(self) -> Array:
        return self._simulated.draws

    @property
    def _sample(self) -> Sample:
        return self._simulated._sample

    def _derived(self, sample: Sample, shape: tuple[int, ...], axes: Axes | None) -> Law:
        return self._simulated._derived(sample, shape, axes)

    @property
    def mcse(self) -> Numbers:
        return (np.zeros(self._shape) + self._error)[()]

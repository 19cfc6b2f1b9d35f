"""An array of answers whose elements each have a law of their own."""

from collections.abc import Callable, Sequence

import numpy as np

from .._types import Array, Numbers
from .base import Law
from .exact import ExactLaw


class Elementwise(ExactLaw):
    """``laws`` are those of the elements, in C order; the draws keep their joint law."""

    def __init__(
        self, laws: Sequence[Law], shape: tuple[int, ...], sampled: Callable[[], Law]
    ) -> None:
        super().__init__(shape, sampled, np.reshape([law.mcse for law in laws], shape))
        self._laws, self.exact = laws, all(law.exact for law in laws)

    def _gathered(self, ask: Callable[[Law], Numbers], *length: int) -> Array:
        return np.transpose([ask(law) for law in self._laws]).reshape((*length, *self.shape))

    def mean(self) -> Numbers:
        return self._gathered(lambda law: law.mean())[()]

    def var(self) -> Numbers:
        return self._gathered(lambda law: law.var())[()]

    def _cdf(self, t: Array) -> Array:
        return self._gathered(lambda law: law.cdf(t), len(t))

    def _ppf(self, q: Array) -> Array:
        return self._gathered(lambda law: law.ppf(q), len(q))

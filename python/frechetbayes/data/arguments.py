"""The arrays that a user's function gets for booleans and for categories."""

from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin

from .._types import Array

if TYPE_CHECKING:
    from .coding import Coding

_LOGICAL = (np.bitwise_and, np.bitwise_or, np.bitwise_xor, np.invert)
_EQUALITY = (np.equal, np.not_equal)
_ORDER = (np.less, np.less_equal, np.greater, np.greater_equal)


class Booleans(np.ndarray):
    """Zeros and ones that add up as numbers and combine with ``&``, ``|``, ``^`` and ``~``."""

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        def plain(value: Any) -> Any:
            if not isinstance(value, Booleans):
                return value
            return np.asarray(value, bool if ufunc in _LOGICAL else float)

        if "out" in options:
            options["out"] = tuple(map(np.asarray, options["out"]))
        return getattr(ufunc, method)(*map(plain, inputs), **options)


class Labels(NDArrayOperatorsMixin):
    """An array of categories, in which ``x >= "medium"`` follows their declared order."""

    def __init__(self, codes: Array, coding: "Coding") -> None:
        self.codes, self.coding = np.asarray(codes), coding

    @property
    def shape(self) -> tuple[int, ...]:
        return self.codes.shape

    def __len__(self) -> int:
        return len(self.codes)

    def __getitem__(self, index: Any) -> Any:
        codes = self.codes[index]
        return Labels(codes, self.coding) if codes.ndim else self.coding.decode(codes[None])[0]

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> Array:
        return np.asarray(self.coding.decode(self.codes.ravel()), dtype).reshape(self.shape)

    def isin(self, labels: Any) -> Array:
        """Whether each value is one of ``labels``."""
        return np.isin(self.codes, self.coding.encode(list(labels), "labels"))

    def __array_ufunc__(self, ufunc: Any, method: str, *inputs: Any, **options: Any) -> Any:
        if ufunc in _ORDER and not self.coding.ordered:
            raise TypeError("these categories have no order, so only == and != can compare them")
        codings = {value.coding for value in inputs if isinstance(value, Labels)}
        if ufunc in _ORDER or (ufunc in _EQUALITY and len(codings) == 1):
            return getattr(ufunc, method)(*map(self._codes_of, inputs), **options)
        if ufunc not in _EQUALITY and any(isinstance(label, str) for label in self.coding.labels):
            raise TypeError(
                f"categories such as {self.coding.labels[0]!r} are not numbers; compare them "
                "with a label, or use their positions, .codes"
            )
        values = (np.asarray(value) if isinstance(value, Labels) else value for value in inputs)
        return getattr(ufunc, method)(*values, **options)

    def _codes_of(self, value: Any) -> Array:
        if isinstance(value, Labels):
            return value.coding.recode(value.codes, self.coding, "the other variable")
        return self.coding.encode(value, "the comparison")

    def __repr__(self) -> str:
        return f"Labels({np.asarray(self)})"

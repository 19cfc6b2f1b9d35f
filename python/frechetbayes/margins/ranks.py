"""All that the rank likelihood sees of a variable whose margin is unknown."""

from typing import NamedTuple

import numpy as np

from .._types import Array


class Ranks(NamedTuple):
    """The distinct values in increasing order, their counts, and which of them each row holds."""

    values: Array
    counts: Array
    group: Array

    @classmethod
    def of(cls, observed: Array) -> "Ranks":
        values, group, counts = np.unique(observed, return_inverse=True, return_counts=True)
        return cls(values, counts, group)

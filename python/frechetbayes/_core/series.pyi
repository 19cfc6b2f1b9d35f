from collections.abc import Callable, Sequence
from typing import TypeAlias

from .._types import Array

_Tables: TypeAlias = tuple[Array, Array, Array]

def means(tables: _Tables, low: Array, high: Array) -> Array: ...
def quantiles(tables: _Tables, weights: Array, q: Array) -> Array: ...

class Likelihood:
    def __init__(self, features: Array, counts: Array) -> None: ...
    def at(self, coefficients: Array, threads: int) -> Array: ...

class Priors:
    def __init__(self, pieces: Sequence[Array]) -> None: ...
    def run(
        self,
        surrogate: tuple[Array, Array, Array],
        likelihood: Likelihood | None,
        positions: Array,
        seeds: Sequence[int],
        draws: int,
        thin: int,
        threads: int,
        tick: Callable[[int], object] | None,
    ) -> Array: ...

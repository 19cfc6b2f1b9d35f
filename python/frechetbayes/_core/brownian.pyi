from collections.abc import Callable, Sequence
from typing import TypeAlias

from .._types import Array

_Paths: TypeAlias = tuple[int, Array, Array]

BINS: int
CLASSES: int
RANGE: float

def means(paths: _Paths, low: Array, high: Array) -> Array: ...
def quantiles(paths: _Paths, weights: Array, q: Array) -> Array: ...
def first_moments(paths: _Paths) -> Array: ...
def histograms(paths: _Paths, bins: int) -> Array: ...

class Chains:
    def __init__(
        self,
        phi: tuple[Array, float, Sequence[float]],
        paths: Sequence[tuple[Array, Array]],
        replicas: int,
        signs: bool,
        seeds: Sequence[int],
    ) -> None: ...
    def sample_prior(self, draws: int, seed: int) -> Array: ...
    def run(
        self,
        ends: Sequence[Array],
        counts: Array | None,
        targets: tuple[Sequence[float], Array],
        powers: Array,
        thin: int,
        keep: bool,
        threads: int,
        tick: Callable[[int], object] | None,
    ) -> tuple[Array, Array, Array]: ...

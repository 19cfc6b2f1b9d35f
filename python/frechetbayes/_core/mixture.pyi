from collections.abc import Callable, Sequence
from typing import TypeAlias

from .._types import Array

_Stored: TypeAlias = tuple[Array, Array, Array]
_Data: TypeAlias = tuple[Array, Array]
_Pair: TypeAlias = Sequence[float]
_Starts: TypeAlias = Sequence[tuple[_Pair, int]]
_Tick: TypeAlias = Callable[[int], object] | None

MALLOWS_SCALE: float
MALLOWS_LIMIT: float

class Model:
    def __init__(
        self,
        k: int,
        low: float,
        high: float,
        mallows: float | None,
        listed: tuple[Array, Array] | None,
    ) -> None: ...
    def matrices(self, stored: _Stored, seeds: Array, threads: int) -> Array: ...
    def components(self, stored: _Stored, seed: int) -> tuple[Array, Array, float]: ...
    def weights(self, stored: _Stored, columns: Array, threads: int) -> Array: ...
    def mean_weights(self, stored: _Stored) -> Array: ...
    def exact_log_evidence(self, table: Array, alphas: Sequence[float]) -> list[float] | None: ...
    def sequential_log_evidence(
        self,
        data: _Data,
        starts: Sequence[tuple[float, int]],
        effort: tuple[int, int],
        threads: int,
    ) -> list[float]: ...
    def importance(
        self, data: _Data, starts: _Starts, threads: int
    ) -> list[tuple[float, int, bytes]]: ...
    def chains(
        self, data: _Data, starts: _Starts, sparse: float | None, threads: int
    ) -> Chains: ...

class Chains:
    def warm_up(self, sweeps: int, tick: _Tick) -> None: ...
    def run(
        self, draws: Sequence[int], thin: int, cells: Sequence[int], keep: bool, tick: _Tick
    ) -> list[tuple[list[bytes], Array]]: ...
    def anneal(
        self, starts: Sequence[Sequence[_Pair | None]], stages: int
    ) -> list[list[list[float]]]: ...
    def divergences(self) -> int: ...
    def conditional(self) -> ConditionalChain: ...

class ConditionalChain:
    def step(self, data: _Data, sweeps: int, tune: bool) -> None: ...
    def state(self) -> tuple[bytes, list[float], int, Array]: ...

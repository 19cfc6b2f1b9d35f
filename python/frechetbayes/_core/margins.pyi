from collections.abc import Callable
from typing import TypeAlias

from .._types import Array

BASE_STEPS: int

#: Keys and whether to sum from above, which ask for heights; or levels, which ask for steps.
_Question: TypeAlias = tuple[Array, bool] | Array

def ask_bridges(
    sample: tuple[Array, Array],
    process: tuple[Array, float],
    pieces: tuple[Array, Array, Array],
    seeds: Array,
    question: _Question,
    threads: int,
) -> Array: ...
def ask_polya_trees(
    shapes: Array, pieces: tuple[Array, Array], seeds: Array, question: _Question, threads: int
) -> Array: ...

class Layout:
    def __init__(
        self,
        dirichlet: tuple[Array, Array, float],
        splits: tuple[Array, Array],
        knots: Array,
        rows: tuple[Array, Array, Array, Array],
    ) -> None: ...

class Surface:
    def __init__(self, nodes: Array, values: Array) -> None: ...
    def density(self, u: tuple[Array, Array], v: tuple[Array, Array]) -> Array: ...

class Chain:
    def __init__(self, layout: Layout, concentration: float, seed: int) -> None: ...
    @property
    def concentration(self) -> float: ...
    def spans(self) -> tuple[Array, Array]: ...
    def heights(self, boundaries: Array) -> Array: ...
    def forget(self) -> None: ...
    def sweep(
        self,
        density: Callable[[Array, Array], Array],
        weights: Array,
        concentration: float | None,
        gain: float,
        dear: bool,
    ) -> None: ...
    def sweep_surface(
        self,
        surface: Surface,
        other: tuple[Array, Array],
        weights: Array,
        concentration: float | None,
        gain: float,
    ) -> None: ...
    def sweep_board(
        self,
        grid: tuple[Array, Array, Array],
        other: tuple[Array, Array],
        weights: Array,
        concentration: float | None,
    ) -> None: ...

def sweep_both(
    x: Chain,
    y: Chain,
    density: Surface | tuple[Array, Array, Array] | Callable[..., Array],
    weights: Array,
    opposed: bool,
) -> None: ...

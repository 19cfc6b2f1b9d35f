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

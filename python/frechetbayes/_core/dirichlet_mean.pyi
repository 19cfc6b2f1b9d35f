from .._types import Array

NODES: list[float]
WEIGHTS: list[float]

def cdf(
    z: Array,
    rows: Array,
    concentrations: Array,
    values: Array,
    counts: Array,
    shares: Array,
    panels: Array,
    mass: Array,
    threads: int,
) -> Array: ...

from .._types import Array

def scale(matrix: Array, rows: Array, columns: Array) -> Array | None:
    """``matrix`` scaled to the totals, each to a relative 1e-13; None if its zeros forbid that."""

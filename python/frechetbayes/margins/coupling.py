"""The tails of several margins are fitted to the same rows, so their errors go together.

Two tails' errors are correlated as the exponential scores of their peaks are. Each tail keeps the
posterior that it has by itself.
"""

from collections.abc import Sequence

import numpy as np
from scipy import sparse, special

from .._types import Array
from ..data.pairs import Column
from ..draws.margin import MarginDraws
from .extremes import MOST_PEAKS, PEAKS
from .protocol import Observed, Variable


def correlated_normals(covariance: Array, size: int, rng: np.random.Generator) -> Array:
    """``size`` columns of standard normals. Variances below 1 are made up with noise."""
    correlation = covariance + np.diag(1 + 1e-9 - np.diag(covariance))
    return np.linalg.cholesky(correlation) @ rng.standard_normal((len(covariance), size))


def uniform_levels(normals: Array) -> Array:
    """The levels of standard normals, strictly between 0 and 1."""
    return special.ndtr(normals.clip(-8, 8))


def _peak_scores(column: Column) -> sparse.csr_array:
    """A row of length 1 for each tail, lower first: its peaks' exponential scores, and else 0."""
    present = np.count_nonzero(~column.missing)
    count, parts = int(min(PEAKS[1] * np.sqrt(present), MOST_PEAKS * present)), []
    for values in -column.high, column.low:
        rows = np.flatnonzero(values > np.partition(values, -count - 1)[-count - 1])
        _, group, ties = np.unique(-values[rows], return_inverse=True, return_counts=True)
        scores = np.log(len(rows) / (ties.cumsum() - ties / 2))[group]
        scores /= np.linalg.norm(scores)
        parts.append(sparse.csr_array((scores, rows, [0, len(rows)]), shape=(1, len(values))))
    return sparse.vstack(parts, format="csr")


def _levels(columns: Sequence[Observed], size: int, rng: np.random.Generator) -> Array:
    """Uniform numbers, of shape (columns, 2 tails, size, 3)."""
    scores = sparse.vstack([_peak_scores(c.column)[:, c.paired] for c in columns], format="csr")
    totals = scores.sum(axis=1)
    covariance = (scores @ scores.T).toarray() - np.outer(totals, totals) / max(scores.shape[1], 1)
    normals = correlated_normals(covariance, 3 * size, rng)
    return uniform_levels(normals).reshape(-1, 2, size, 3)


def completed(
    variables: Sequence[Variable], draws: Sequence[MarginDraws | None], rng: np.random.Generator
) -> list[MarginDraws | None]:
    """The draws of each variable, with tails where it lacks them."""
    results = list(draws)
    lacking = {j: drawn for j, drawn in enumerate(draws) if drawn and variables[j].lacks_tails}
    if lacking:
        size = next(iter(lacking.values())).size
        levels = _levels([variables[j].observed for j in lacking], size, rng)
        for (j, drawn), own in zip(lacking.items(), levels, strict=True):
            results[j] = variables[j].completed(drawn, own)
    return results

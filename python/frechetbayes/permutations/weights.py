"""Bayes' rule over a finite list of checkerboard copulas."""

import numpy as np
from numpy.typing import ArrayLike

from .._core import checkerboard as kernels
from .._types import Array
from ..data.numbers import floats, non_negative, require, thread_count, whole_counts

#: The candidates are read in parts of this many numbers, between which Ctrl-C is seen.
_PART = 2**24


def posterior_weights(
    masses: ArrayLike,
    counts: ArrayLike,
    *,
    prior: ArrayLike | None = None,
    log: bool = False,
    threads: int | None = None,
) -> Array:
    """The posterior probability of each candidate, ∝ prior × Π mass ** count over the cells.

    This is Lemma 1 of Dreassi, Pratelli and Rigo, *Bayesian nonparametric inference on a Fréchet
    class*. It works in logarithms. An empty cell rules a candidate out only if it holds data.

    Parameters
    ----------
    masses : array_like
        The cell masses of m candidates on one grid, of shape (m, rows, columns). Each is divided
        by its total, which they must share. A memory map is read part by part.
    counts : array_like
        The observations in each cell, of shape (rows, columns).
    prior : array_like, optional
        A weight for each candidate, equal by default. They need not sum to 1.
    log : bool, default False
        Whether to return the logarithms, which stay finite where the weights underflow.
    threads : int, optional
        By default, every core. The result does not depend on it.

    Returns
    -------
    numpy.ndarray
        The m weights, which sum to 1, or their logarithms.

    Raises
    ------
    ValueError
        If the data rule out every candidate.

    Examples
    --------
    >>> candidates = [[[0.4, 0.1], [0.1, 0.4]], [[0.1, 0.4], [0.4, 0.1]]]
    >>> posterior_weights(candidates, [[1, 0], [0, 0]]).round(12).tolist()
    [0.8, 0.2]
    """
    numeric = type(masses) in (np.ndarray, np.memmap)
    candidates = np.asarray(masses) if numeric else floats(masses, "masses")
    if candidates.ndim != 3 or not candidates.size:
        raise ValueError(
            "masses must have the shape (candidates, rows, columns), with none of them 0, not "
            f"{candidates.shape}"
        )
    table = np.array(whole_counts(counts, "counts"), order="C")
    if table.shape != candidates.shape[1:]:
        raise ValueError(
            f"counts must have one candidate's shape, {candidates.shape[1:]}, not {table.shape}"
        )
    log_prior = 0.0 if prior is None else _log_prior(prior, len(candidates))
    log_weights = _log_likelihoods(candidates, table, thread_count(threads)) + log_prior
    if (top := log_weights.max()) == -np.inf:
        raise ValueError(
            "counts has data in a cell of no mass under every candidate of positive prior weight, "
            "so there is no posterior; add a candidate that covers them"
        )
    log_weights -= top
    weights = np.exp(log_weights)
    return log_weights - np.log(weights.sum()) if log else weights / weights.sum()


def _log_prior(prior: ArrayLike, size: int) -> Array:
    weights = non_negative(prior, "prior")
    if weights.shape != (size,):
        raise ValueError(f"prior must have the shape ({size},), as masses has, not {weights.shape}")
    if not weights.any():
        raise ValueError("prior must not be 0 for every candidate")
    with np.errstate(divide="ignore"):
        return np.log(weights)


def _log_likelihoods(candidates: Array, table: Array, threads: int) -> Array:
    step = max(1, _PART // table.size)
    parts = (floats(candidates[i : i + step], "masses") for i in range(0, len(candidates), step))
    scores = [
        kernels.log_likelihoods(np.require(p, None, ["C", "A"]), table, threads) for p in parts
    ]
    log_likelihoods, totals = np.concatenate(scores).T
    if not np.isfinite(totals).all():
        at = np.isfinite(totals).argmin()
        non_negative(candidates[at], f"masses[{at}]")
    same = np.isfinite(totals) & (totals > 0)
    if same.all():
        same = np.abs(totals - totals[0]) <= 1e-4 * totals[0]
    require(same, totals, "the totals of masses", "be positive and equal, such as 1")
    return log_likelihoods - table.sum() * np.log(totals)

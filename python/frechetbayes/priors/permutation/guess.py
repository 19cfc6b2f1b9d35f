"""A quick stand-in for the evidence, which steers the effort and never enters a result."""

import math
from typing import NamedTuple

import numpy as np
from scipy.special import expit, gammaln, logit, logsumexp

from ..._types import Array
from .model import Counts, Model


class Guess(NamedTuple):
    """The rough log evidence, and the rough mean and deviation of the log concentration.

    As a proposal it is a logistic law for the log concentration, cut to the prior's support.
    """

    log_evidence: float
    centre: float
    spread: float

    @property
    def alpha(self) -> float:
        return math.exp(self.centre)

    def quantiles(self, model: Model, levels: Array) -> Array:
        """The concentrations at these levels of the proposal."""
        if not model.learns:
            return np.full(levels.shape, model.low)
        first, last = self._ends(model)
        logs = self.centre + self._scale * logit(first + levels * (last - first))
        return np.clip(np.exp(logs), model.low, model.high)

    def log_ratio(self, model: Model, alphas: Array) -> Array:
        """The log of the prior's density over the proposal's."""
        if not model.learns:
            return np.zeros(alphas.shape)
        first, last = self._ends(model)
        z = np.abs(np.log(alphas) - self.centre) / self._scale
        constant = self._scale * (last - first) / math.log(model.high / model.low)
        return z + 2 * np.log1p(np.exp(-z)) + math.log(constant)

    @property
    def _scale(self) -> float:
        return 0.65 * self.spread

    def _ends(self, model: Model) -> Array:
        return expit((np.log([model.low, model.high]) - self.centre) / self._scale)


def fitted(logs: Array, log_weights: Array, least_spread: float) -> Guess:
    """The guess from weighted values of the log concentration."""
    total = logsumexp(log_weights)
    weights = np.exp(log_weights - total)
    centre = float(weights @ logs)
    spread = math.sqrt(weights @ (logs - centre) ** 2 + least_spread**2)
    return Guess(float(total) - math.log(len(logs)), centre, spread)


def guess_from(model: Model, cells: Array, rows: Array, columns: Array) -> Guess:
    """From the counts of the occupied cells, and the totals of the rows and of the columns.

    The cells are given a plain Dirichlet law with the right rows, and each margin's own
    evidence is divided out.
    """
    k, n = model.k, cells.sum()
    steps = 1 if not model.learns else 48
    logs = math.log(model.low) + math.log(model.high / model.low) * (np.arange(steps) + 0.5) / steps
    alphas = np.exp(logs)[:, None]

    def rising(shapes: Array, counts: Array) -> Array:
        values, repeats = np.unique(counts, return_counts=True)
        return (gammaln(shapes + values) - gammaln(shapes)) @ repeats

    totals = np.concatenate([rows, columns])
    evidence = (
        rising(alphas / k, cells) - rising(alphas, totals) + rising(k * alphas, np.array([n]))
    )
    return fitted(logs, evidence, 0.06)


def guess(model: Model, counts: Counts) -> Guess:
    table = counts.table
    if model.learns and counts.straddling > counts.total / 4:
        return Guess(0.0, math.log(model.k), 1.0)
    return guess_from(model, table[table > 0], table.sum(axis=1), table.sum(axis=0))

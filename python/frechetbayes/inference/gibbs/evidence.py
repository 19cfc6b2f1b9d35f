"""The Bayes factor against independence when margins move, by stepping stones.

The path starts with every row held at an anchor, one posterior draw of the margins. There the
evidence is that of known margins. Batch by batch the rows are then handed to the moving margins.
Each stage has whole rows, so it needs nothing of a prior but its usual transition.
"""

import numpy as np
from scipy import special

from ..._types import Array
from ...data.numbers import streams
from ...draws.intervals import Intervals, Observations
from ..mcmc import Settings
from .rows import Rows
from .sampler import Dependence, PairChain

#: Chains, each of which goes along the path and back. A few rows make the passes cheap and their
#: errors skewed, so a full run on them takes more.
_CHAINS, _MORE_CHAINS, _FEW_ROWS, _SWEEPS = 4, 12, 50, 400


def _where(moving: Array, now: Intervals, anchor: Intervals) -> Intervals:
    low = np.where(moving, now.low, anchor.low)
    points = now.points and anchor.points
    return Intervals(low, low if points else np.where(moving, now.high, anchor.high))


class _PathChain(PairChain):
    """The first ``handed`` of ``rows`` follow the margins, and the rest stay at the anchor."""

    def __init__(
        self,
        copula: Dependence,
        data: Rows,
        rows: Array,
        anchor: Observations,
        rng: np.random.Generator,
    ) -> None:
        self._rows, self._anchor, self._handed = rows, anchor, 0
        super().__init__(copula, data, rng)
        self.hand_over(0)

    def hand_over(self, handed: int) -> None:
        counts = np.bincount(self._rows[:handed], minlength=len(self._weights))
        self._handed, self._weights, self._changed = handed, counts.astype(float), True

    def data(self) -> Observations:
        rows, anchor = self._rows, self._anchor
        moving = np.arange(len(rows)) < self._handed
        u, v = (state.spans.take(rows) for state in self.states)
        return Observations(_where(moving, u, anchor.u), _where(moving, v, anchor.v))

    def gains(self, batch: slice) -> Array:
        """The log-likelihood that each row of a batch gains by leaving the anchor."""
        rows, anchor = self._rows, self._anchor
        u, v = (
            state.spans.take(rows[batch]).joined(held.take(batch))
            for state, held in zip(self.states, (anchor.u, anchor.v), strict=True)
        )
        moved, held = self.likelihood.logs(u, v).reshape(2, -1)
        return moved - held


def _anchored(copula: Dependence, anchor: Observations, settings: Settings) -> tuple[float, float]:
    data = copula.model.condense(copula.earlier.joined(anchor))
    fit = copula.model.infer(data, settings)
    return fit.evidence or copula.model.evidence(data, fit, settings.rng)


def _pass(chain: _PathChain, ends: Array, order: range, sweeps: int) -> Array:
    """For each stone, the log means of the half steps to it from below and from above."""
    halves = np.zeros((2, len(ends) + 1))
    for stage in order:
        chain.hand_over(ends[stage])
        before, after = ends[max(stage - 1, 0)], ends[min(stage + 1, len(ends) - 1)]
        for _ in range(sweeps // 3):
            chain.sweep(0.15)
        gains = np.empty((sweeps, 2))
        for row in gains:
            chain.sweep()
            handed, waiting = np.split(chain.gains(slice(before, after)), [ends[stage] - before])
            row[:] = waiting.sum(), -handed.sum()
        halves[[0, 1], [stage + 1, stage]] = special.logsumexp(gains / 2, axis=0) - np.log(sweeps)
    return halves[:, 1:-1]


def log_evidence(
    copula: Dependence, data: Rows, settings: Settings, sweeps: int = _SWEEPS
) -> tuple[float, float]:
    """The log Bayes factor and its standard error, from about ``sweeps`` in each pass."""
    rng, weights, total = settings.rng, data.weights, int(data.weights.sum())
    posterior = PairChain(copula, data, rng)
    for _ in range(200):
        posterior.sweep(0.1)
    rows = rng.permutation(np.repeat(np.arange(len(weights)), weights.astype(int)))
    anchor = Observations(posterior.data().u.take(rows), posterior.data().v.take(rows))
    start, error = _anchored(copula, anchor, settings)

    stones = min(total, 4 + int(np.sqrt(total) / 3))
    # The margins change fastest when the first rows arrive, so the first batches are small.
    ends = np.unique(np.ceil(total * np.linspace(0, 1, stones + 1) ** 2).astype(int))
    stages, passes = range(len(ends)), []
    chains = _MORE_CHAINS if total <= _FEW_ROWS and sweeps >= _SWEEPS else _CHAINS
    for stream in streams(rng, chains):
        chain = _PathChain(copula, data, rows, anchor, stream)
        for _ in range(50):
            chain.sweep(0.1)
        for order in (stages, stages[::-1]):
            passes.append(_pass(chain, ends, order, max(9, sweeps // len(ends))))

    def estimate(chosen: Array) -> float:
        below, above = special.logsumexp(chosen, axis=0)
        return float(np.sum(below - above))

    estimates = np.array(passes)
    jackknife = [estimate(np.delete(estimates, i, axis=0)) for i in range(len(estimates))]
    return start + estimate(estimates), float(
        np.hypot(error, np.std(jackknife) * np.sqrt(len(estimates) - 1))
    )

"""The chains on the mixture of many variables, for the shared driver."""

from typing import NamedTuple

import numpy as np

from .._core import multivariate as kernels
from .._types import Array
from ..data.numbers import seeds
from ..draws.copula import plain, spread
from ..inference.mcmc import MIN_ESS, Diagnostics, Settings, Tick, Trace, run_chains
from .copulas import Mixtures, Rows
from .design import Weighting

#: Warm-up starts on about this many rows of a large table, and takes four times as many each stage.
_FIRST_STAGE = 1500

#: A chain stops unconverged at the larger of two caps, each a number of sweeps and of values
#: visited: small tables get many sweeps, and the largest a few hundred.
CAPS = (10**5, 6e7), (4000, 1e9)

#: The sweeps, over all chains, that a small table usually needs.
_USUAL_SWEEPS = 4000

#: Uncertain warps and variances weaken the correlations, as would a measurement error with about
#: this, over the number of rows, times a variable's variance given the others. Draws that are
#: refitted under a design keep only the warps' half of it.
_WARP_DEGREES = 8


class Sampled(NamedTuple):
    """Posterior draws, and two arrays about each ordered variable.

    ``warps`` has its warp's location and log slopes in each draw. ``gaps`` has a histogram, from
    -6 to 6, of the scores that were imputed in its gaps.
    """

    copulas: Mixtures
    warps: Array
    gaps: Array
    diagnostics: Diagnostics

    def margin_scores(self, variable: int, scores: Array) -> Array:
        """In each draw, the mixture's own scores of values whose scores the sampler saw."""
        return self.copulas.margin_scores(variable, self.warps[:, variable], scores)


def _regression_order(rows: Rows) -> Array:
    """The variables as Prim's algorithm adds them to the tree of the strongest correlations.

    Each then follows its nearest neighbour, so that few slopes are needed. The order does not
    depend on that of the columns.
    """
    low, high = (np.clip(end[0, spread(end.shape[1], 20_000)], -2.5, 2.5) for end in rows[:2])
    scores = (low + high) / 2
    gram = scores.T @ scores + np.eye(scores.shape[1])
    strength = gram**2 / np.outer(np.diag(gram), np.diag(gram))
    order: list[int] = []
    for _ in strength:
        links = strength[order].max(axis=0) if order else strength.sum(axis=0)
        links[order] = -1
        order.append(int(links.argmax()))
    return np.array(order, np.intp)


class MixtureSampler:
    """The chains given one layer of ``rows``."""

    def __init__(
        self, rows: Rows, levels: tuple[int, ...], weighting: Weighting, settings: Settings
    ) -> None:
        self._levels, self._count = levels, settings.chains
        self._weighting, self._rng, weights = weighting, settings.rng, weighting.powers
        size, order = len(weights), _regression_order(rows)
        self.positions = np.argsort(order)
        shuffled = settings.rng.permutation(size)
        low, high = (plain(end[0].T[np.ix_(order, shuffled)]) for end in rows[:2])
        columns = Rows(low, high, np.ascontiguousarray(rows.codes[0, shuffled].T))
        own = seeds(settings.rng, settings.chains).tolist()
        self._chains = kernels.Chains(
            columns, levels, plain(weights[shuffled]), own, settings.threads
        )
        units = weighting.sampling.unit[shuffled] if weighting.sampling else np.empty(0)
        self._units = units.astype(np.uintp)
        seen = (np.isfinite(low) | np.isfinite(high)) @ weights[shuffled]
        degrees = _WARP_DEGREES / (2 if weighting.sampling else 1)
        #: The share of each variable's conditional variance that draws lose. All add up to under 1.
        self.noise = (seen > 0) / (seen / degrees + 1.25 * len(order))
        self._stages = [(size, 500)]
        while self._stages[0][0] > 2 * _FIRST_STAGE:
            self._stages[:1] = [(self._stages[0][0] // 4, 500), (self._stages[0][0], 100)]
        self.warmup = sum(sweeps for _, sweeps in self._stages)
        # The components' own updates cost as much as 200 rows.
        values = (size + 200) * (len(order) + len(levels))
        self.max_sweeps = int(max(min(sweeps, most / values) for sweeps, most in CAPS))
        usual = min(settings.share * _USUAL_SWEEPS, self.max_sweeps)
        self.thin = max(int(usual / max(settings.size, settings.share * 4 * MIN_ESS)), 1)

    def warm_up(self, tick: Tick) -> None:
        for rows, sweeps in self._stages:
            self._chains.warm_up(rows, sweeps, tick)

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        width, own = len(self.positions), (self._count, draws, kernels.COMPONENTS)
        trace = {
            "tails": np.zeros(own[:2]),
            "moments": np.zeros((*own, width * (width + 5) // 2), np.float32),
            "weights": np.zeros(own),
            "probabilities": np.zeros((*own, sum(self._levels))),
            "warps": np.zeros((*own[:2], width, kernels.KNOTS + 1)),
        }
        tails, moments, *rest = trace.values()
        gaps = np.zeros((*own[:2], width, kernels.GAP_BINS))
        factors = self._weighting.replicates(self._count * draws, self._rng)
        design = self._units, factors.reshape(*own[:2], factors.shape[1])
        out = tails, moments, [*rest, gaps]
        self._chains.run(out, design, self.noise.tolist(), thin, tick)
        self.gaps = gaps.sum(axis=(0, 1))[self.positions]
        flat = {key: a.reshape(self._count * draws, *a.shape[2:]) for key, a in trace.items()}
        return trace | {"monitor": _monitor(self.copulas(flat)).reshape(*own[:2], -1)}

    def copulas(self, trace: Trace) -> Mixtures:
        """The draws of a trace whose chains have been merged."""
        return Mixtures(
            trace["tails"],
            trace["weights"],
            trace["moments"],
            len(self.positions),
            tuple(self.positions.tolist()),
            trace["probabilities"],
            self._levels,
        )


def _monitor(copulas: Mixtures) -> Array:
    """Summaries of each draw's copula that do not depend on how its components are numbered."""
    ordered = np.argsort(copulas.variables)[spread(len(copulas.variables), 4)]
    few = copulas.marginal(ordered.tolist())
    pairs = np.triu_indices(len(ordered), 1)
    columns = []
    for c in range(min(len(copulas.levels), 2)):
        # A level's share, in all and where the first variable is high.
        own = copulas.marginal(ordered[:1].tolist(), [c])
        columns.append(own.shares(0)[:, :1])
        if len(ordered):
            high = Rows(
                np.zeros((1, 1, 1)), np.full((1, 1, 1), np.inf), np.zeros((1, 1, 1), np.int64)
            )
            columns.append(np.exp(own.log_density(high, np.empty((1, 0, 3)))))
    if len(ordered) > 1:
        # Correlations of squared ranks say how far the variables are extreme together.
        rho, extremes = np.moveaxis(few.rank_correlations()[..., *pairs], 1, 0)
        columns += [rho, extremes.mean(axis=1, keepdims=True)]
    return np.column_stack(columns)


def sample_posterior(
    rows: Rows, levels: tuple[int, ...], weighting: Weighting, settings: Settings
) -> Sampled:
    """Draws given one layer of ``rows``."""
    sampler = MixtureSampler(rows, levels, weighting, settings)
    trace, diagnostics = run_chains(sampler, settings)
    used = np.count_nonzero(trace["weights"].any(axis=0))
    for key in "weights", "moments", "probabilities":
        trace[key] = np.ascontiguousarray(trace[key][:, :used])
    warps = trace["warps"][:, sampler.positions]
    return Sampled(sampler.copulas(trace), warps, sampler.gaps, diagnostics)

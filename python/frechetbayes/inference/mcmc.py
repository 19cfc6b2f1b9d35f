"""Runs any Markov chain sampler until its diagnostics pass."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np
from scipy import fft, special

from .._types import Array, Seed
from ..data.numbers import generator, integer, thread_count
from ..draws.copula import spread
from ..warnings import ConvergenceWarning, warn

#: A run has converged when every monitored quantity is below this R-hat...
MAX_RHAT = 1.01
#: ...and has at least this bulk effective sample size.
MIN_ESS = 400
#: A run that is asked for fewer than twice so many draws needs only half their number, down to
#: this share of `MIN_ESS`. Its R-hat may exceed 1 by more, in proportion.
LEAST_SHARE = 0.25
MAX_DRAWS = 10**7

#: Named arrays whose first two axes are chain and draw. The entry "monitor", of shape
#: (chains, draws, quantities), is what the diagnostics look at.
Trace = dict[str, Array]

#: Told how many more sweeps have been finished, over all chains.
Tick = Callable[[int], object]


@dataclass(frozen=True)
class Diagnostics:
    """How far the draws can be trusted.

    Attributes:
        rhat: The worst rank-normalised split R-hat; 1 for independent draws.
        ess: The least bulk effective sample size; for weighted draws, before resampling.
        converged: Whether ``rhat < 1.01`` and ``ess >= 400``, or the draws are independent.
            With fewer than 800 draws in all, ``ess`` need only reach half their number, or 100
            if that is more, and ``rhat`` may be up to ``1 + 4 / that``.
        chains: The number of chains into which the draws fall; 0 if they are not in any.
        method: What made the draws, such as ``"exact"`` or ``"mcmc"``.
        divergences: The Hamiltonian trajectories after warm-up whose energy error ran away.
        choices: The settings that the data chose, by name.
    """

    rhat: float
    ess: float
    converged: bool
    chains: int = 0
    method: str = "mcmc"
    divergences: int = 0
    choices: Mapping[str, Any] = field(default_factory=dict, hash=False)

    @classmethod
    def independent(cls, size: int) -> "Diagnostics":
        """The diagnostics of exact, independent draws."""
        return cls(1.0, float(size), True, method="exact")


class Settings(NamedTuple):
    """The checked options of ``update``."""

    draws: int
    chains: int
    rng: np.random.Generator
    threads: int
    progress: bool | None
    method: str = "auto"

    @classmethod
    def checked(
        cls,
        draws: int,
        chains: int,
        rng: Seed,
        threads: int | None,
        progress: bool | None,
        method: str = "auto",
    ) -> "Settings":
        chains = integer(chains, "chains", 1, 1024)
        draws = integer(draws, "draws", 1, MAX_DRAWS // chains)
        if progress not in (None, True, False):
            raise TypeError(f"progress must be True, False or None, not {progress!r}")
        if not (isinstance(method, str) and method in ("auto", "mcmc")):
            raise ValueError(f"method must be 'auto' or 'mcmc', not {method!r}")
        return cls(draws, chains, generator(rng), thread_count(threads), progress, method)

    @property
    def size(self) -> int:
        """The number of draws over all chains."""
        return self.draws * self.chains

    @property
    def share(self) -> float:
        """The share of `MIN_ESS` that so many draws must reach."""
        return min(1.0, max(LEAST_SHARE, self.size / (2 * MIN_ESS)))


class Sampler(Protocol):
    """Chains that keep their state between calls, each on its own random stream."""

    #: The sweeps of warm-up in each chain.
    warmup: int
    #: The sweeps between draws to start with; `warm_up` may revise it.
    thin: int
    #: The cap on the sweeps of one chain after warm-up. A count, so that runs repeat exactly.
    max_sweeps: int

    def warm_up(self, tick: Tick) -> None:
        """Tune every chain and bring it to the posterior."""

    def run(self, draws: int, thin: int, tick: Tick) -> Trace:
        """Go on for ``draws * thin`` sweeps in every chain, recording each ``thin``-th."""


def _normal_scores(series: Array) -> Array:
    """Each quantity's draws as the normal scores of their ranks; ties share their mean rank."""
    rows = series.reshape(len(series), -1)
    size, scores = rows.shape[1], np.empty(rows.shape)
    table = special.ndtri((np.arange(2, 2 * size + 1) / 2 - 3 / 8) / (size + 1 / 4))
    for row, out in zip(rows, scores, strict=True):
        order = np.argsort(row)
        ends = np.append(np.flatnonzero(np.diff(row[order], prepend=np.nan)), size)
        out[order] = np.repeat(table[ends[:-1] + ends[1:] - 1], np.diff(ends))
    return scores.reshape(series.shape)


def _variances(chains: Array) -> tuple[Array, Array]:
    """The variance within chains, and the estimate of the whole variance that adds that between."""
    draws = chains.shape[2]
    within = chains.var(axis=2, ddof=1).mean(axis=1)
    return within, within * (draws - 1) / draws + chains.mean(axis=2).var(axis=1, ddof=1)


def _folded(series: Array) -> Array:
    return _normal_scores(abs(series - np.median(series, axis=(1, 2), keepdims=True)))


def _rhat(bulk: Array, folded: Array) -> Array:
    ratios = [whole / within for within, whole in map(_variances, (bulk, folded))]
    return np.sqrt(np.fmax(*ratios))


def _ess(chains: Array) -> Array:
    _, count, draws = chains.shape
    within, whole = _variances(chains)
    length = fft.next_fast_len(2 * draws, real=True)
    spectrum = fft.rfft(chains - chains.mean(axis=2, keepdims=True), length)
    covariances = fft.irfft((spectrum * spectrum.conj()).real.mean(axis=1), length) / draws
    correlations = 1 - (within[:, None] - covariances[:, : draws - draws % 2]) / whole[:, None]
    correlations[:, 0] = 1
    # Geyer's initial monotone sequence of the sums of neighbouring correlations.
    pairs = np.minimum.accumulate(correlations[:, ::2] + correlations[:, 1::2], axis=1)
    time = 2 * pairs.clip(min=0).sum(axis=1) - 1
    return count * draws / np.maximum(time, 1 / np.log10(count * draws))


def rhat_and_ess(series: Array) -> tuple[Array, Array]:
    """Split R-hat and the bulk effective sample size of each of the ``series``.

    These have shape (quantities, chains, draws).
    The formulas follow Vehtari, Gelman, Simpson, Carpenter and Bürkner, "Rank-normalization,
    folding, and localization". ArviZ has them too, but takes longer to import than most fits run.
    """
    half = series.shape[2] // 2
    split = np.concatenate([series[..., :half], series[..., -half:]], axis=1)
    bulk = _normal_scores(split)
    return _rhat(bulk, _folded(split)), _ess(bulk)


def short_chain_checks(series: Array) -> tuple[float, float, float]:
    """The worst R-hat, effective sample size and remaining bias of many short chains.

    ``series`` has shape (quantities, chains, draws), with independent chains and a multiple of four
    draws. R-hat compares the four quarters of the chains, which differ while the chains drift.
    The bias is in standard deviations, less two standard errors. A chain's mean relaxes as its
    correlation with its start does, so the drift from first draw to last shows how much is left.
    """
    quantities, count, draws = series.shape
    scores = _normal_scores(series)

    def quarters(values: Array) -> Array:
        return values.reshape(quantities, count, 4, -1).swapaxes(1, 2).reshape(quantities, 4, -1)

    with np.errstate(all="ignore"):
        rhat = _rhat(quarters(scores), quarters(_folded(series)))
        ess = count * scores.var(axis=(1, 2)) / scores.mean(axis=2).var(axis=1, ddof=1)
        centred = scores - scores.mean(axis=1, keepdims=True)
        correlations = (centred * centred[..., :1]).mean(axis=1) / centred.var(axis=1)
        drift = scores[..., -1] - scores[..., 0]
        clear = abs(drift.mean(axis=1)) - 2 * drift.std(axis=1) / np.sqrt(count)
        bias = clear * correlations.mean(axis=1) / np.maximum(1 - correlations[:, -1], 0.05)
    worst = np.nanmax(rhat, initial=1), np.nanmin(ess, initial=count * draws)
    return float(worst[0]), float(worst[1]), float(np.nanmax(bias, initial=0))


def diagnose(monitor: Array, share: float = 1.0) -> Diagnostics:
    """The diagnostics of quantities of shape (chains, draws, quantities).

    To converge they need this ``share`` of `MIN_ESS`, and an R-hat to match.
    """
    chains, draws, _ = monitor.shape
    series = np.moveaxis(monitor, 2, 0)
    series = series[(series != series[:, :1, :1]).any(axis=(1, 2))]
    if not len(series):
        return Diagnostics(1.0, float(chains * draws), True, chains)
    if draws < 4 or np.isnan(series).any():
        return Diagnostics(math.inf, 0.0, False, chains)
    with np.errstate(all="ignore"):
        rhats, sizes = rhat_and_ess(series)
    rhat = float(np.nan_to_num(rhats, nan=np.inf, posinf=np.inf).max())
    ess = float(np.nan_to_num(sizes, nan=0.0).min())
    return Diagnostics(rhat, ess, shortfall(rhat, ess) * share < 1, chains)


def shortfall(rhat: float, ess: float) -> float:
    """How many times longer a run would have to be, to meet `MAX_RHAT` and `MIN_ESS`."""
    return max(MIN_ESS / max(ess, 1.0), (rhat - 1) / (MAX_RHAT - 1))


@contextmanager
def progress_bar(progress: bool | None, total: int, label: str = "sampling") -> Iterator[Any]:
    """A tqdm bar. By default it appears after two seconds, in terminals and notebooks only."""
    watched = (sys.stderr and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if not (watched if progress is None else progress):
        yield _NoBar()
        return
    from tqdm.auto import tqdm

    with tqdm(total=total, desc=label, unit="", leave=False, delay=0 if progress else 2) as bar:
        yield bar


class _NoBar:
    total = 0

    def update(self, steps: int) -> None:
        pass


def _evenly(values: Array, draws: int) -> Array:
    """So many of each chain's draws, spread over its whole run."""
    stored = values.shape[1]
    return values if stored == draws else values[:, spread(stored, draws)]


def run_chains(sampler: Sampler, settings: Settings) -> tuple[Trace, Diagnostics]:
    """Sample, then thin and run on until the diagnostics pass or the sampler's cap is met.

    Returns the trace with its chain and draw axes merged, one chain after the other. A run
    that is asked for too few draws to be judged makes more, and hands back an even selection.
    """
    share = settings.share
    # With fewer draws than this, even independent ones would often fail the diagnostics.
    draws = max(settings.draws, math.ceil(share * max(4 * MIN_ESS / settings.chains, 400)))
    total = settings.chains * (sampler.warmup + draws * sampler.thin)
    with progress_bar(settings.progress, total) as bar:
        sampler.warm_up(bar.update)
        thin = sampler.thin
        bar.total = settings.chains * (sampler.warmup + draws * thin)
        trace, spent = sampler.run(draws, thin, bar.update), draws * thin
        while not (diagnostics := diagnose(_evenly(trace["monitor"], draws), share)).converged:
            # A little is to spare, but R-hat is too noisy to be followed far.
            growth = min(max(1.2 * share * shortfall(diagnostics.rhat, diagnostics.ess), 1.3), 2.5)
            sweeps = math.ceil(spent * (growth - 1))
            if (spent := spent + sweeps) > sampler.max_sweeps:
                break
            # The start of the run is dropped, in case the warm-up was too short.
            stored = trace["monitor"].shape[1]
            dropped = min(sweeps // (10 * thin), stored // 2)
            factor = max(1, (stored - dropped + sweeps // thin) // draws)
            kept, thin = np.arange(stored - 1, dropped - 1, -factor)[::-1], thin * factor
            fresh = max(sweeps // thin, draws - len(kept), 1)
            bar.total += settings.chains * fresh * thin
            more = sampler.run(fresh, thin, bar.update)
            trace = {key: np.concatenate([trace[key][:, kept], more[key]], 1) for key in trace}
    if not diagnostics.converged:
        warn(
            f"the sampler stopped at its cap without converging (R-hat {diagnostics.rhat:.3f}, "
            f"effective sample size {diagnostics.ess:.0f}); do not rely on its intervals",
            ConvergenceWarning,
        )
    del trace["monitor"]
    return {
        key: _evenly(values, settings.draws).reshape(settings.size, *values.shape[2:])
        for key, values in trace.items()
    }, diagnostics

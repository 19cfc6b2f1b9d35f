"""Runs any Markov chain sampler until its diagnostics pass."""

import math
import sys
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Protocol

import numpy as np

from .._types import Array, Seed
from ..data.numbers import generator, integer, thread_count
from ..draws.copula import spread
from ..warnings import ConvergenceWarning, warn

#: A run has converged when every monitored quantity is below this R-hat...
MAX_RHAT = 1.01
#: ...and has at least this bulk effective sample size.
MIN_ESS = 400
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
        chains: The number of Markov chains; 0 if the draws come from none.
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


def diagnose(monitor: Array) -> Diagnostics:
    """The diagnostics of quantities of shape (chains, draws, quantities)."""
    from arviz_stats.base import array_stats

    chains, draws, _ = monitor.shape
    series = np.moveaxis(monitor, 2, 0)
    series = series[(series != series[:, :1, :1]).any(axis=(1, 2))]
    if not len(series):
        return Diagnostics(1.0, float(chains * draws), True, chains)
    # R-hat needs two chains; a lone one is compared with itself, half against half.
    compared = series if chains > 1 else series[:, 0, draws % 2 :].reshape(len(series), 2, -1)
    with np.errstate(all="ignore"):
        rhat = np.nan_to_num(array_stats.rhat(compared), nan=np.inf, posinf=np.inf).max()
        ess = np.nan_to_num(array_stats.ess(series, method="bulk"), nan=0.0).min()
    return Diagnostics(float(rhat), float(ess), bool(rhat < MAX_RHAT and ess >= MIN_ESS), chains)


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


def _growth(diagnostics: Diagnostics) -> float:
    """How many times longer a run should be, to pass with a little to spare."""
    short = max(MIN_ESS / max(diagnostics.ess, 1.0), (diagnostics.rhat - 1) / (MAX_RHAT - 1))
    return min(1.3 * max(short, 1.1), 3.0)


def run_chains(sampler: Sampler, settings: Settings) -> tuple[Trace, Diagnostics]:
    """Sample, then thin and run on until the diagnostics pass or the sampler's cap is met.

    Returns the trace with its chain and draw axes merged, one chain after the other. A run
    that is asked for too few draws to be judged makes more, and hands back an even selection.
    """
    # With fewer draws than this, even independent ones would often fail the diagnostics.
    draws = max(settings.draws, math.ceil(4 * MIN_ESS / settings.chains), 400)
    total = settings.chains * (sampler.warmup + draws * sampler.thin)
    with progress_bar(settings.progress, total) as bar:
        sampler.warm_up(bar.update)
        thin = sampler.thin
        bar.total = settings.chains * (sampler.warmup + draws * thin)
        trace, spent = sampler.run(draws, thin, bar.update), draws * thin
        while not (diagnostics := diagnose(_evenly(trace["monitor"], draws))).converged:
            sweeps = math.ceil(spent * (_growth(diagnostics) - 1))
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

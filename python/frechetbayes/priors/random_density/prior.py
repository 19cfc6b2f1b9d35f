"""Any prior on copulas that a user can sample: Lemma 1 of Dreassi, Pratelli and Rigo."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import lru_cache, partial
from typing import Any

import numpy as np

from ..._types import Array
from ...copulas.base import Copula
from ...copulas.checkerboard import Checkerboard
from ...copulas.foreign import Foreign, ForeignDraws, as_copula
from ...copulas.libraries import functions
from ...data.numbers import integer, seeds
from ...draws.copula import CopulaDraws
from ...draws.grid import Grid, GridDraws
from ...draws.intervals import Observations
from ...draws.stacked import StackedDraws
from ...inference.importance import ResamplingChain, Source, weigh
from ...inference.mcmc import MAX_DRAWS, Settings
from ...inference.protocol import Chain, Fit
from ..conflict import check_conflict, limits_of
from ..densities import DensityPrior
from .draws import Family, FamilyDraws

_NAME = "the result of sampler"

#: With fewer rows than this, threads would only wait for the interpreter.
_PARALLEL_ROWS = 2000

#: The fresh copulas in each step of a chain. A few take about as long as moving the margins.
_TRIES = 3


def _joined(parts: list[CopulaDraws], which: Array) -> CopulaDraws:
    """The batch whose draw i is ``parts[which[i]]``."""
    first = parts[0]
    if len(which) == 1:
        return first
    if isinstance(first, Grid) and len(which) * first.footprint <= 2**26:
        edges = first.x_edges, first.y_edges
        key = first.x_edges.tobytes(), first.y_edges.tobytes()
        alike = [
            part.cells()
            for part in parts
            if isinstance(part, Grid) and (part.x_edges.tobytes(), part.y_edges.tobytes()) == key
        ]
        if len(alike) == len(parts):
            return GridDraws(np.concatenate(alike)[which], *edges, declared=first.declared)
    if all(isinstance(part, Grid) for part in parts):
        return StackedDraws(parts, which, np.zeros(len(which), int))
    by_density = not isinstance(first, ForeignDraws) or bool(functions(first.source, _NAME).pdf)
    return FamilyDraws(Family(parts, by_density), which)


def _distinct(
    make: Callable[[int], CopulaDraws], streams: Array
) -> tuple[list[CopulaDraws], Array]:
    """The different copulas that the seeds give, and which of them each seed gives."""
    made = {seed: make(seed) for seed in dict.fromkeys(streams.tolist())}
    # A sampler that picks from a list returns the same few objects.
    identities = {seed: id(getattr(copula, "source", copula)) for seed, copula in made.items()}
    parts = {identities[seed]: copula for seed, copula in made.items()}
    places = {identity: place for place, identity in enumerate(parts)}
    return list(parts.values()), np.array([places[identities[seed]] for seed in streams.tolist()])


def _log_likelihoods(
    make: Callable[[int], CopulaDraws], streams: Array, data: Observations, threads: int
) -> Array:
    parts, which = _distinct(make, streams)
    if isinstance(parts[0], Grid):
        batch = _joined(parts, np.arange(len(parts)))
        if isinstance(batch, Grid):
            return batch.log_likelihood(data)[which]
    if threads == 1 or len(data.u.low) < _PARALLEL_ROWS:
        return np.concatenate([part.log_likelihood(data) for part in parts])[which]
    with ThreadPoolExecutor(threads) as pool:
        return np.concatenate(list(pool.map(lambda p: p.log_likelihood(data), parts)))[which]


class RandomDensity(DensityPrior):
    """A prior on copulas given by a sampler, such as a parametric family with a random parameter.

    The posterior weighs draws from the prior by their likelihood, and adds draws until their
    effective number reaches 400, or 200 for the shortest runs. If ``max_draws`` leave it short of
    that, ``update`` warns; short of 50, it raises ValueError.

    Parameters
    ----------
    sampler
        ``sampler(rng)`` returns a new copula with a density, of any kind that `Joint` takes. It
        must take all its randomness from the NumPy generator ``rng``.
    max_draws
        The most draws to weigh. By default 200,000, falling to 50,000 as the data grow from 2,000
        to 8,000 rows.

    Examples
    --------
    >>> def fgm(rng):
    ...     theta = rng.uniform(-1, 1)
    ...     return lambda u, v: u * v * (1 + theta * (1 - u) * (1 - v))
    >>> posterior = RandomDensity(fgm).update([0.1, 0.9], [0.2, 0.7], draws=250, rng=0)
    >>> print(posterior.cdf(0.5, 0.5).mean().round(2))
    0.27
    """

    def __init__(
        self, sampler: Callable[[np.random.Generator], Any], *, max_draws: int | None = None
    ) -> None:
        if not callable(sampler):
            raise TypeError(
                "sampler must be a function of rng that returns a copula, "
                f"not {type(sampler).__name__}"
            )
        self._sampler = sampler
        self._cap = None if max_draws is None else integer(max_draws, "max_draws", 1, MAX_DRAWS)
        self._check_sampler()

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"sampler": self._sampler, "max_draws": self._cap}

    def _check_sampler(self) -> None:
        """A seed has to stand for one copula, now and after later calls."""
        points = np.array([[0.21, 0.52, 0.83]]), np.array([[0.34, 0.47, 0.76]])
        copulas, values = [], []
        for seed in range(4):
            copulas.append(self._copula(seed, check=True))
            values.append(copulas[-1].cdf(*points))
        for seed, (copula, before) in enumerate(zip(copulas, values, strict=True)):
            if not np.allclose(copula.cdf(*points), before, rtol=0, atol=1e-7):
                raise ValueError("sampler must return a new copula each time, not alter an old one")
            if not np.allclose(self._copula(seed).cdf(*points), before, rtol=0, atol=1e-7):
                raise ValueError(
                    "sampler must take all its randomness from the rng that it is given"
                )

    def _copula(self, seed: int, check: bool = False) -> CopulaDraws:
        return as_copula(self._sampler(np.random.default_rng(seed)), _NAME, check=check).batch

    def _source(self, remembered: int = 0) -> Source:
        """Candidates are seeds. The copulas of the last few that were used are not made again."""
        make = lru_cache(remembered)(self._copula)
        return Source(
            lambda count, rng: seeds(rng, count),
            lambda streams: _joined(*_distinct(make, streams)),
            partial(_log_likelihoods, make),
        )

    def sample_prior(self, size: int, rng: np.random.Generator) -> CopulaDraws:
        return self._source().draws(seeds(rng, size))

    def assemble(self, records: dict[str, Array]) -> CopulaDraws:
        return self._source().draws(records["state"])

    def infer(self, data: Observations, settings: Settings) -> Fit:
        cap = self._cap or int(np.clip(4e8 / len(data.u.low), 5e4, 2e5))
        mend = "raise max_draws, move the prior toward the data, or use Smooth()"
        fit = weigh(self._source(), data, settings, cap, mend)
        # What a sampler can reach is known only from the draws that came nearest to the data.
        assert fit.draws
        check_conflict(data, limits_of(fit.draws), repr(self), slack=0.05)
        return fit

    def evidence(
        self, data: Observations, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        assert fit.evidence, "weighted draws come with their evidence"
        return fit.evidence

    def chain(self, data: Observations, rng: np.random.Generator) -> Chain:
        return ResamplingChain(self._source(_TRIES + 2), _TRIES, rng)

    def as_copula(self, draw: CopulaDraws) -> Copula:
        draw = draw.single() if isinstance(draw, StackedDraws) else draw
        if isinstance(draw, Grid):
            return Checkerboard.of(draw)
        return (Foreign if isinstance(draw, ForeignDraws) else Copula).of(draw)

    def __repr__(self) -> str:
        return f"RandomDensity({getattr(self._sampler, '__name__', type(self._sampler).__name__)})"

"""The prior 1 + g(u) h(v) from two Brownian paths: Theorem 2 of Dreassi, Pratelli and Rigo."""

import math
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np

from ..._core import brownian as kernels
from ..._types import Array
from ...data.functions import on_arrays
from ...data.numbers import integer, seeds, thread_count
from ...draws.intervals import Intervals, Observations
from ...draws.margin import Margin
from ...immutable import Immutable
from ...inference.mcmc import Settings, run_chains
from ...inference.protocol import Chain, Fit
from ...laws.base import Law
from ...questions.question import Question
from ..conflict import check_conflict, describe_conflict, limits_of
from ..densities import DensityPrior
from .draws import BrownianDraws
from .nodes import MAX_CELLS, Blocks, Resolution, adapted, least_cells, narrow
from .occupation import OccupationProduct
from .sampler import BrownianChain, BrownianSampler, Chains, Shape, log_evidence

#: Draws hold one number for each change of φ along a path; this many in all take 1 GiB.
_MAX_RUNS = 2**28


def _heights() -> Array:
    """The middles of the bins on which φ is tabulated."""
    return kernels.RANGE * ((2 * np.arange(kernels.BINS) + 1) / kernels.BINS - 1)


def _admissible(phi: Any) -> Array:
    """φ on the bins; raises unless it keeps within [0, 1], or within [-1/2, 1/2]."""
    far = np.geomspace(kernels.RANGE, 1e6, 100)
    heights = np.concatenate([_heights(), -far, far])
    evaluate = on_arrays(phi, "phi")
    values = evaluate(heights[: kernels.BINS])
    try:
        beyond = evaluate(heights[kernels.BINS :])
    except OverflowError:
        beyond = np.empty(0)
    # Far out, a sound formula may give inf / inf.
    seen = np.append(values, np.where(np.isnan(beyond), values[0], beyond))
    if not any((np.abs(seen - centre) <= 0.5 + 1e-12).all() for centre in (0.0, 0.5)):
        low, high = (
            f"{seen[at]:.6g} at {heights[at]:.4g}" for at in (seen.argmin(), seen.argmax())
        )
        raise ValueError(
            f"phi must keep between 0 and 1, or between -1/2 and 1/2, but it is {low}"
            f"{f' and {high}' * (high != low)}; shift or scale it"
        )
    return values


class StepFunction(Immutable):
    """A tabulated φ, which is ``values[i]`` from ``starts[i]`` on, and keeps its name."""

    def __init__(self, starts: Array, values: Array, name: str) -> None:
        self.starts, self.values, self.__name__ = starts, values, name

    def __call__(self, w: Array) -> Array:
        return self.values[np.searchsorted(self.starts[1:], w, "right")]


class Brownian(DensityPrior):
    """The random density 1 + g(u) h(v), where g is φ(W₁) less its mean, and h likewise from W₂.

    W₁ and W₂ are Brownian motions on [0, 1]. The density never exceeds 2, and Spearman's rho is
    at most 3/16 in size. With independent paths and the default φ, the prior laws of ``cdf`` and
    ``sf`` are exact.

    Parameters
    ----------
    phi
        A function on the line, with values in [0, 1] or in [-1/2, 1/2]. By default, the indicator
        of w > 0.
    same_path
        Whether W₂ is W₁, and not independent of it. Every draw is then exchangeable, and its rho is
        not negative.
    cells
        The number of steps in each path. By default there are at least 512, and as many more as the
        data can tell apart.

    Examples
    --------
    >>> print(Brownian().cdf(0.5, 0.5).std().round(5))
    0.00709
    """

    def __init__(
        self,
        phi: Callable[[Any], Any] | None = None,
        *,
        same_path: bool = False,
        cells: int | None = None,
    ) -> None:
        if not isinstance(same_path, bool | np.bool_):
            raise TypeError(f"same_path must be True or False, not {same_path!r}")
        self._same_path = bool(same_path)
        self._cells = None if cells is None else integer(cells, "cells", 2, MAX_CELLS)
        values = (_heights() > 0).astype(float) if phi is None else _admissible(phi)
        self._amplitude = min(float(np.ptp(values)), 1.0)
        levels = np.rint((values - values.min()) / (np.ptp(values) or 1.0) * (2**16 - 1))
        # Kept by its changes, so that a saved prior is small.
        self._starts = np.flatnonzero(np.diff(levels, prepend=-1)).astype(np.uint16)
        self._levels = levels[self._starts].astype(np.uint16)
        self._phi_name = None if phi is None else getattr(phi, "__name__", type(phi).__name__)
        options = [] if self._phi_name is None else [self._phi_name]
        options += ["same_path=True"] * self._same_path
        self._name = f"Brownian({', '.join(options + [f'cells={cells}'] * (cells is not None))})"

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        starts = kernels.RANGE * (2.0 * self._starts / kernels.BINS - 1)
        values = self._levels / (2**16 - 1) * self._amplitude
        phi = None if self._phi_name is None else StepFunction(starts, values, self._phi_name)
        return {"phi": phi, "same_path": self._same_path, "cells": self._cells}

    @cached_property
    def _shape(self) -> Shape:
        starts = self._starts.astype(int)
        levels = np.repeat(self._levels, np.diff(starts, append=kernels.BINS))
        edges = kernels.RANGE * (2 * starts / kernels.BINS - 1)
        changes = np.abs(np.diff(self._levels.astype(float), prepend=self._levels[0]))
        met = np.cumsum(changes * np.exp(-(edges**2) / 2))
        pivots = edges[np.searchsorted(met, met[-1] * (np.arange(16) + 0.5) / 16)]
        return Shape(levels, self._amplitude, pivots)

    def _resolution(self, data: Observations, draws: int = 1, moving: bool = False) -> Resolution:
        """With ``moving``, the data only show how closely later ones will lie."""
        sides, weights = [data.u, data.v], data.weights
        if self._same_path:
            sides, weights = [data.u.joined(data.v)], np.tile(weights, 2)
        if moving:
            sides = [Intervals(low, np.maximum(high, np.nextafter(low, 2))) for low, high in sides]
        # A φ with many levels changes at nearly every node, and each change is stored.
        most = MAX_CELLS if len(self._starts) <= 64 else 8192
        coarsest = min(least_cells(data), most)
        share = min(self._shape.jump**2 * 1.001, 1.0, most / max(weights.sum(), 1))
        if self._cells or share * weights.sum() < 1:
            paths = [Blocks.between(np.arange((self._cells or coarsest) + 1))] * len(sides)
        else:
            cells = int(np.clip(16 * weights.sum(), 4 * coarsest, MAX_CELLS))
            paths = [adapted(side, weights, coarsest, cells, share) for side in sides]
        signs = self._shape.steps_at_zero and not self._same_path and narrow(data)
        grid = Resolution(paths, signs)
        if 2 * draws * min(grid.nodes, len(self._starts) * math.sqrt(grid.nodes)) > _MAX_RUNS:
            raise ValueError(
                f"{draws:,} draws of paths with {grid.nodes:,} cells exceed the limit of "
                f"{_MAX_RUNS:,} stored steps; ask for fewer draws, or set cells lower"
            )
        return grid

    def sample_prior(self, size: int, rng: np.random.Generator) -> BrownianDraws:
        grid = self._resolution(Observations.none(), size)
        runs = Chains(self._shape, grid, 0, rng).kernel.sample_prior(size, int(seeds(rng, 1)[0]))
        return BrownianDraws.of(grid.cells, self._amplitude, runs)

    def infer(self, data: Observations, settings: Settings) -> Fit:
        grid = self._resolution(data, settings.size)
        sampler = BrownianSampler(self._shape, grid, data, settings)
        trace, diagnostics = run_chains(sampler, settings)
        draws = sampler.draws(trace)
        # Jumps imitate a smooth dependence so badly that the posterior may give up most of it.
        if not describe_conflict(data, self._limits):
            check_conflict(data, limits_of(draws), f"the posterior of {self._name}")
        return Fit(draws, diagnostics)

    def evidence(
        self, data: Observations, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        return log_evidence(self._shape, self._resolution(data), data, rng, thread_count())

    def chain(self, data: Observations, rng: np.random.Generator) -> Chain:
        return BrownianChain(self._shape, self._resolution(data, moving=True), data, rng)

    def assemble(self, records: dict[str, Array]) -> BrownianDraws:
        runs = np.frombuffer(b"".join(records["state"]), np.uint16)
        # The last run of any path ends at the last cell.
        return BrownianDraws.of(int(runs[-2]), self._amplitude, runs)

    def _limits(self, data: Observations, p: Array, q: Array) -> tuple[Array, Array]:
        """See `conflict.Limits`. The most that g can do is to follow the sign of a score."""
        most = np.outer(*(self._amplitude * np.abs(side).sum(axis=1) / 2 for side in (p, q)))
        least = -most
        if self._same_path and narrow(data):
            np.fill_diagonal(least, 0.0)
        return least, most

    def warn_of_conflict(self, data: Observations) -> None:
        check_conflict(data, self._limits, self._name)

    def prior_law(
        self, question: Question, x: Margin, y: Margin, sampled: Callable[[], Law]
    ) -> Law | None:
        indicator = self._amplitude == 1 and self._shape.steps_at_zero and not self._same_path
        if question.name not in ("cdf", "sf") or not indicator or self._cells:
            return None
        points = question.arguments["x"], question.arguments["y"]
        if np.isnan(points).any():
            return None
        a, b = (np.stack([m.cdf(t), m.sf(t)]) for m, t in zip((x, y), points, strict=True))
        return OccupationProduct(np.asarray((a * b)[int(question.name == "sf")]), a, b, sampled)

    def __repr__(self) -> str:
        return self._name

from collections.abc import Callable, Sequence
from typing import TypeAlias

from .._types import Array

def scale(matrix: Array, rows: Array, columns: Array) -> Array | None:
    """``matrix`` scaled to the totals, each to a relative 1e-13; None if its zeros forbid that."""

class Spline:
    """The quadratic B-splines on pieces of [0, 1], each normalised to a density.

    Tables have shape (size, splines, splines); points, (1 or size, n).
    """

    def __init__(self, breaks: Array) -> None: ...
    @property
    def weights(self) -> Array:
        """The mixture weights that give the uniform law."""
    def means(self, low: Array, high: Array) -> tuple[Array, Array, Array]:
        """Each density's mean over each span, as the three arrays of a CSR matrix."""
    def density(self, tables: Array, ends: Sequence[Array], threads: int) -> Array:
        """Mean densities; ``ends`` are the low and high ends in u, then in v."""
    def corners(self, tables: Array, upper: bool, threads: int) -> Array:
        """The running sums of the tables from 0; those of the survival copulas if ``upper``."""
    def cdf(self, corners: Array, points: Sequence[Array], threads: int) -> Array: ...
    def grid(self, tables: Array, x: Sequence[Array], y: Sequence[Array], threads: int) -> Array:
        """Scaled mean densities over products of spans; a side is (low, high, factor)."""
    def conditional_ppf(self, tables: Array, given: Sequence[Array], threads: int) -> Array:
        """``given`` is the level, then the low and high ends of a span of u."""

class Surface:
    """Tables with positive margins: exp(offset + features + row and column effects).

    ``dense`` is float32, of shape (features, cells).
    ``rotated`` adds features of a square table: functions of j + h and of h - j, each a row of
    2 size - 1 values, and the pair of them that makes each feature.
    """

    def __init__(
        self,
        rows: Array,
        columns: Array,
        offset: Array,
        dense: Array,
        rotated: tuple[Array, Array, list[list[int]]],
    ) -> None: ...

def expand(
    surfaces: list[Surface], coefficients: Array, shifts: Array, threads: int
) -> tuple[Array, Array]:
    """Flat masses and column effects, a row for each surface; ``shifts`` is a guess at those."""

#: Classes: spans under a spline, or runs of ranks. For those, each gap between levels has a
#: gamma shape, and each class lies between two of the levels.
_Side: TypeAlias = tuple[Spline, Array, Array] | tuple[Spline, tuple[list[float], list[list[int]]]]

class Data:
    """``counts[i]`` observations lie in class ``first[i]`` (sorted) of x and ``second[i]`` of y."""

    def __init__(self, x: _Side, y: _Side, first: Array, second: Array, counts: Array) -> None: ...
    @property
    def size(self) -> float:
        """The number of observations."""

class Scales:
    """Normal coefficients with precision exp(-2 (``base + design @ hyper``)) + 1 / ``ceiling``²."""

    def __init__(self, base: Array, design: Array, ceiling: Array) -> None: ...
    def __len__(self) -> int: ...
    def sd(self, hyper: Array) -> Array:
        """The standard deviations for each row of hyperparameters."""

class Approximation:
    """Laplace's approximation, with standard normal ``hyper``. ``start`` is (point, hyper)."""

    def __init__(
        self,
        surface: Surface,
        scales: Scales,
        data: Data,
        start: tuple[Array, Array],
        threads: int,
    ) -> None: ...
    @property
    def point(self) -> Array:
        """The mode: the coefficients, then the parameters of any ranked classes."""
    @property
    def hyper(self) -> Array: ...
    @property
    def variances(self) -> Array:
        """Each coefficient's posterior variance over its prior one."""
    @property
    def log_evidence(self) -> float: ...
    def carry_over(self, surface: Surface, data: Data, threads: int) -> Array:
        """A start for another surface of the same shape: the point most like this mode."""
    def anneal(
        self, data: Data, stages: int, step: float, seeds: Array, threads: int
    ) -> list[float]:
        """For each seed, the log of an unbiased estimate of the Bayes factor."""

def refine(
    models: list[Approximation], data: Data, seeds: Array, threads: int
) -> list[Approximation]:
    """Each model refitted to pilot draws of its posterior, if there are data enough."""

class Chains:
    """Chains over models of one dimension, each with its log prior; neighbours are alike."""

    def __init__(
        self, models: list[tuple[Approximation, float]], data: Data, seeds: Array, threads: int
    ) -> None: ...
    @property
    def steps(self) -> list[float]: ...
    @property
    def changes(self) -> list[list[float]]:
        """For each chain, the summed chances of its changes of model, and their number."""
    def step(self, data: Data, tune: bool) -> None:
        """One sweep, on data that may have changed."""
    def warm_up(self, data: Data, sweeps: int, tick: Callable[[int], object]) -> None: ...
    def run(
        self, data: Data, draws: int, thin: int, probes: Array, tick: Callable[[int], object]
    ) -> dict[str, Array]:
        """Rows of model, coefficients, hyper, shift, levels, log_likelihood, probes @ masses."""
    def state(self, probes: Array) -> dict[str, Array]: ...

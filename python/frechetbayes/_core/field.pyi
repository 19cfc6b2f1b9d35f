from collections.abc import Callable, Sequence
from typing import TypeAlias

from .._types import Array

def scale(matrix: Array, rows: Array, columns: Array) -> Array | None:
    """``matrix`` scaled to the totals, each to a relative 1e-13; None if its zeros forbid that."""

class Spline:
    """The quadratic B-splines on pieces of [0, 1], each normalised to a density.

    Tables have shape (size, splines, stored columns); points, (1 or size, n). A ``band`` other
    than 0 stores only so many cells on each side of the diagonal; if negative, of the other one.
    """

    def __init__(self, breaks: Array, band: int = 0) -> None: ...
    @property
    def columns(self) -> Array:
        """The column of each stored cell."""
    def concordance(self, tables: Array, corners: Array, means: Array, threads: int) -> Array:
        """The probability that one point lies below another in both variables."""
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
        spline: Spline,
        offset: Array,
        dense: Array,
        rotated: tuple[Array, Array, list[list[int]]],
    ) -> None: ...

def expand(
    surfaces: list[Surface], coefficients: Array, shifts: Array, threads: int
) -> tuple[Array, Array]:
    """Flat masses and column effects, a row for each surface; ``shifts`` is a guess at those."""

#: Bins: intervals under a spline, or runs of ranks. For those, each gap between levels has a
#: gamma shape, and each bin lies between two of the levels.
_Axis: TypeAlias = tuple[Spline, Array, Array] | tuple[Spline, tuple[list[float], list[list[int]]]]

class Data:
    """``counts[i]`` observations lie in bin ``first[i]`` (sorted) of x and ``second[i]`` of y."""

    def __init__(self, x: _Axis, y: _Axis, first: Array, second: Array, counts: Array) -> None: ...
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
    """A Gaussian variational fit of the posterior.

    ``start`` is a fit with other features, or the point, the hyperparameters and the inflation.
    The fit gives up early if its log evidence will clearly stay under ``floor``.
    """

    def __init__(
        self,
        surface: Surface,
        scales: Scales,
        data: Data,
        start: Approximation | tuple[Array, Array, Array],
        floor: float,
    ) -> None: ...
    @property
    def point(self) -> Array:
        """The mean of the coefficients, then of the order statistics' coordinates."""
    @property
    def hyper(self) -> Array: ...
    @property
    def variances(self) -> Array:
        """Each coefficient's posterior variance over its prior one."""
    @property
    def table(self) -> Array:
        """The mean table."""
    @property
    def inflation(self) -> Array:
        """What the field's variance adds to the logarithm of each of its cells."""
    @property
    def information(self) -> Array:
        """The curvature of the log-likelihood in the coefficients alone."""
    @property
    def log_evidence(self) -> float: ...
    def derivatives(self) -> Array:
        """Those of the flat mean table, as a row for each coefficient."""
    def anneal(
        self, data: Data, stages: int, step: float, seeds: Array, threads: int
    ) -> list[float]:
        """The logarithms of unbiased estimates of the Bayes factor, one for each seed."""

_Tick: TypeAlias = Callable[[int], object]

class Chains:
    """One chain for each seed, over models that each come with a log prior probability.

    ``summaries`` holds pairs of weights for rows and columns, against which each draw's table is
    summed.
    """

    def __init__(
        self,
        models: list[tuple[Approximation, float]],
        data: Data,
        summaries: Array,
        seeds: Array,
        threads: int,
    ) -> None: ...
    @property
    def steps(self) -> list[float]: ...
    @property
    def divergences(self) -> int: ...
    def step(self, data: Data, tune: bool) -> None:
        """One sweep, on data that may have changed."""
    def warm_up(self, data: Data, sweeps: int, tick: _Tick) -> None: ...
    def run(self, data: Data, draws: int, thin: int, tick: _Tick) -> dict[str, Array]:
        """A row for each draw, one chain after the other."""
    def state(self) -> dict[str, Array]: ...

class Corrector:
    """Draws of the same models' fits, with hyperparameters on a quadrature of about ``nodes``.

    The ``corrections`` of the models' approximate log evidences change only what is proposed.
    """

    def __init__(
        self,
        models: list[tuple[Approximation, float]],
        corrections: Array,
        summaries: Array,
        nodes: int,
        seed: int,
        threads: int,
    ) -> None: ...
    @property
    def divergences(self) -> int: ...
    def weigh(self, data: Data, seeds: Array, tick: _Tick) -> dict[str, Array]:
        """The draws of these seeds that have a density, each with ``seed`` and ``log_weight``."""
    def start(self, data: Data, seeds: Array) -> float:
        """Start a short chain at the draw of each seed, and return their tuned step."""
    def run(
        self, data: Data, draws: int, thin: int, steps: int, tick: _Tick
    ) -> tuple[dict[str, Array], list[bool]]:
        """More draws by trajectories of ``steps``, and whether each chain could go on."""

"""The protocol of a batch of copulas."""

from abc import ABC, abstractmethod
from typing import TYPE_CHECKING, Any, Self

import numpy as np

from .._types import Array
from ..immutable import Immutable
from ..laws.roots import least_float
from .intervals import Intervals, Observations

if TYPE_CHECKING:
    from scipy.sparse import csr_array

#: How many numbers a temporary array should hold: work is cut into blocks of about this size.
BLOCK = 2**21


def blocks(length: int, cost: int) -> list[slice]:
    """Slices of ``range(length)``, whose items each need ``cost`` numbers of working memory."""
    step = max(1, BLOCK // max(cost, 1))
    return [slice(start, min(start + step, length)) for start in range(0, length, step)]


def spread(length: int, count: int) -> Array:
    """At most ``count`` evenly spaced positions in ``range(length)``."""
    count = min(count, length)
    return np.arange(count) * length // max(count, 1)


def plain(array: Array) -> Array:
    """As the kernels read it: aligned float64 in row-major order."""
    array = np.ascontiguousarray(array, dtype=np.float64)
    return array if array.flags.aligned else array.copy()


def rows_of(argument: Any, index: slice | Array) -> Any:
    """What some draws need of an argument, or a tuple of them, that may have a row for each."""
    if isinstance(argument, Intervals):
        return argument if len(argument.low) == 1 else argument.take(index)
    if isinstance(argument, tuple):
        return tuple(rows_of(part, index) for part in argument)
    return argument[index] if np.ndim(argument) == 2 and len(argument) > 1 else argument


class CopulaDraws(Immutable, ABC):
    """``size`` copulas that answer together; see the package for the shapes of arguments.

    Callers cut a batch into blocks by `footprint` and `take`, so a compact batch may expand all
    its draws inside any method but `take` and `mean`. Methods with a body are general; override
    those for which a batch knows a faster or more exact way.
    """

    #: Whether every draw has a constant density on each cell of `resolved`'s grid.
    piecewise_constant = False

    #: 1 if all the mass lies on the line V = U, and -1 if it lies on V = 1 - U.
    direction = 0

    #: Whether this is one copula that has mass on a curve, beside any density.
    singular = False

    #: Whether this is one copula that is not known beyond the outer edges of `resolved`'s grid.
    open_ended = False

    @property
    @abstractmethod
    def size(self) -> int:
        """The number of draws."""

    @property
    def footprint(self) -> int:
        """How many numbers one draw takes up while it answers."""
        return 1

    @property
    def parameters(self) -> dict[str, Array]:
        """Named quantities of each draw, such as a concentration; the draw axis comes first."""
        return {}

    @property
    def grid(self) -> tuple[Array, Array] | None:
        """The x and y edges of the one fixed grid that the user declared, if there is one."""
        return None

    def corner(self, upper: bool) -> tuple[float, float]:
        """The sides of the corner cell inside which a grid imposes independence; else zeros."""
        if not self.piecewise_constant:
            return 0.0, 0.0
        width, height = (1 - edges[-2] if upper else edges[1] for edges in self.resolved(1)[1:])
        return width, height

    @abstractmethod
    def take(self, index: slice | Array) -> Self:
        """The draws at a slice or at an array of positions. It must be cheap."""

    @abstractmethod
    def transposed(self) -> "CopulaDraws":
        """The copulas of (V, U)."""

    @abstractmethod
    def mean(self) -> "CopulaDraws":
        """The mixture of the draws, as a batch of one."""

    @abstractmethod
    def density(self, u: Intervals, v: Intervals) -> Array:
        """The mean density over each rectangle; a side of length 0 differentiates."""

    @abstractmethod
    def cdf(self, u: Array, v: Array) -> Array:
        """P(U <= u, V <= v)."""

    @abstractmethod
    def resolved(self, cells: int) -> tuple["CopulaDraws", Array, Array]:
        """A batch fit to `integrate`, and the x and y edges that its rectangles must respect.

        Grids return themselves and their edges. Others return themselves, or a checkerboard
        in their place, with about ``cells`` cells a side; the caller doubles ``cells`` until the
        answer converges.
        """

    @abstractmethod
    def spearman_rho(self) -> Array:
        """Shape (size,)."""

    @abstractmethod
    def kendall_tau(self) -> Array:
        """Shape (size,)."""

    @abstractmethod
    def mutual_information(self) -> Array:
        """In nats, of shape (size,)."""

    def diagonal_masses(self, edges: Array, direction: int) -> Array:
        """The mass of a `singular` copula on a diagonal, between each two edges of U."""
        return np.zeros(len(edges) - 1)

    def conditional_edges(self, u: Intervals, cells: int) -> Array:
        """Edges of about ``cells`` bins of V, in which its density given ``u`` is nearly even."""
        return self.resolved(cells)[2]

    def sf(self, above_u: Array, above_v: Array) -> Array:
        """P(U > 1 - above_u, V > 1 - above_v), to relative accuracy however small they are."""
        one = np.ones_like
        u, v = Intervals(1 - above_u, one(above_u)), Intervals(1 - above_v, one(above_v))
        return self.density(u, v) * above_u * above_v

    def conditional_cdf(self, v: Array, u: Intervals) -> Array:
        """P(V <= v | U in u)."""
        return self.density(u, Intervals(np.zeros_like(v), v)) * v

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        """The least v at which `conditional_cdf` reaches q."""
        shape = np.broadcast_shapes((self.size, 1), q.shape, u.low.shape)
        ends = np.zeros(shape), np.ones(shape)
        return least_float(lambda v: self.conditional_cdf(v, u) >= q, *ends)

    def conditional_expectation(self, u: Intervals, edges: Array, values: Array) -> Array:
        """E[s(V) | U in u], where s takes ``values[b]`` between ``edges[:, b]`` and the next.

        ``edges`` has one row, or one for each draw; it may repeat itself. ``values`` is finite.
        """
        total = np.zeros((max(self.size, len(u.low), len(edges)), u.low.shape[1]))
        for part in blocks(u.low.shape[1], len(total) * len(values)):
            count = part.stop - part.start
            given = u.take(np.s_[:, np.repeat(np.arange(part.start, part.stop), len(values))])
            bins = Intervals(np.tile(edges[:, :-1], count), np.tile(edges[:, 1:], count))
            masses = self.density(given, bins) * (bins.high - bins.low)
            total[:, part] = masses.reshape(len(total), count, -1) @ values
        return total

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        """The masses of another grid, of shape (size, rows, columns).

        Each array of edges has one row, or one for each draw, and may repeat itself.
        """
        u = np.repeat(x_edges, y_edges.shape[1], axis=1)
        v = np.tile(y_edges, x_edges.shape[1])
        corners = self.cdf(u, v).reshape(-1, x_edges.shape[1], y_edges.shape[1])
        return np.maximum(np.diff(np.diff(corners, axis=1), axis=2), 0.0)

    def integrate(self, u: Intervals, v: Intervals, weights: "csr_array") -> Array:
        """Σ_i weights[i, o] × the mean density over rectangle i, of shape (size, outputs).

        The rectangles are flat, and each lies within a cell of `resolved`'s grid. Unlike the
        other methods this one gets the whole batch, so that it can condense the weights once.
        """
        total = np.empty((self.size, weights.shape[1]))
        for part in blocks(self.size, self.footprint + len(u.low)):
            total[part] = self.take(part).density(u.take(None), v.take(None)) @ weights
        return total

    def log_likelihood(self, data: Observations) -> Array:
        """Of shape (size,), relative to independence. It, too, gets the whole batch."""
        total = np.empty(self.size)
        for part in blocks(self.size, self.footprint + len(data.u.low)):
            density = self.take(part).density(data.u.take(None), data.v.take(None))
            with np.errstate(divide="ignore"):
                total[part] = np.log(density) @ data.weights
        return total

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        """``count`` points from each draw, of shape (size, count, 2)."""
        u, q = rng.random((2, self.size, count))
        return np.stack([u, self.conditional_ppf(q, Intervals.at(u))], axis=-1)

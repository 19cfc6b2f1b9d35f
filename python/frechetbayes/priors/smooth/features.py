"""The smooth prior's definition: its splines, its features and their prior scales."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._core import field as kernels
from ..._types import Array
from . import constants, shapes
from .constants import BASE_STEP, BASES, LAST_KNOT


class Resolution(NamedTuple):
    """The basis in which a draw's coefficients are given. It is saved with them."""

    #: The number of splines on each axis.
    size: int = constants.PRIOR_SIZE
    #: The total degree at which the Hermite series is cut.
    degree: int = constants.PRIOR_DEGREE
    #: If not 0, the table has mass only so many cells from its diagonal, or from the other
    #: diagonal if this is negative.
    band: int = 0

    @property
    def step(self) -> float:
        """The distance between knots, in normal scores."""
        return 2 * LAST_KNOT / (self.size - 4)

    @property
    def scores(self) -> Array:
        """The normal score at the centre of each spline."""
        return self.step * (np.arange(self.size) - (self.size - 1) / 2)

    @property
    def spline(self) -> kernels.Spline:
        return spline(self.size, self.band)


def normal_edges(cells: int) -> Array:
    """Edges of [0, 1], evenly spaced in normal scores and exactly symmetric; ``cells`` is even."""
    upper = np.append(special.ndtr(np.linspace(0, LAST_KNOT, cells // 2)), 1.0)
    return np.concatenate([1 - upper[:0:-1], upper])


@lru_cache
def spline(size: int, band: int = 0) -> kernels.Spline:
    return kernels.Spline(normal_edges(size - 2), band)


def base_angle(base: Any) -> Any:
    """Fisher's transform of a base's correlation."""
    return BASE_STEP * (base + 0.5)


def angle_log_prior(angle: Array) -> Array:
    """The log prior density of that transform, up to a constant."""
    within = np.minimum(abs(angle), constants.BASE_KNEE)
    return -(within**2) / 2 - constants.BASE_TAIL * (abs(angle) - within)


#: The log prior probability of each base.
BASE_LOG_PRIOR = dict(
    zip(BASES, special.log_softmax(angle_log_prior(base_angle(np.array(BASES)))), strict=True)
)


def _orders(degree: int) -> Array:
    """The pairs of Hermite degrees, so ordered that a higher cut only appends."""
    return np.array([(a, total - a) for total in range(degree + 1) for a in range(total + 1)])


def _hermite(scores: Array, degree: int) -> Array:
    """The functions of each degree, at evenly spaced whitened scores."""
    z = constants.HERMITE_ZOOM * scores
    functions = np.empty((degree + 1, len(z)))
    functions[0] = np.exp(-z * z / 4)
    functions[1] = z * functions[0]
    for i in range(1, degree):
        functions[i + 1] = (z * functions[i] - np.sqrt(i) * functions[i - 1]) / np.sqrt(i + 1)
    phase = np.sqrt(np.arange(degree + 1))[:, None] * (z[1] - z[0])
    fading = np.exp(-((phase / constants.HERMITE_CUTOFF) ** 4))
    return functions * (1 + constants.HERMITE_GROWTH * scores**2) * fading


@lru_cache(maxsize=2 * len(BASES))
def fixed_terms(size: int, band: int, base: int) -> tuple[Array, Array]:
    """The base's log density, and the features before the series, on the cells of a table."""
    angle, z, mirror = abs(base_angle(base)), Resolution(size).scores, -1 if base < 0 else 1
    # A negative base is the mirror image of a positive one.
    columns = np.arange(size)[::mirror][spline(size, band).columns[: size if band else 1]]
    x, y = z[:, None], z[columns]
    along, across = _widths(angle)
    dense = [
        -np.cosh(2 * angle) / 2 * (x - y) ** 2,
        *shapes.classical(z, columns, angle),
        *shapes.corners(x, y),
        *shapes.growing((x + y) / along, (y - x) / across),
    ]
    # At the ends of a band, the rows store more cells than it has.
    inside = abs(columns - np.arange(size)[:, None]) <= (abs(band) or size)
    offset = np.where(inside, shapes.gaussian(x, y, angle), -1e9)
    return offset, np.where(inside, dense, 0).astype(np.float32).reshape(len(dense), -1)


def _widths(angle: float) -> tuple[float, float]:
    """The standard deviations of the sum and of the difference of the scores under a base."""
    return np.sqrt(2 * (1 + np.tanh(angle))), np.sqrt(2 * (1 - np.tanh(angle)))


@lru_cache(maxsize=2 * len(BASES))
def surface(resolution: Resolution, base: int) -> kernels.Surface:
    """The features on one base: the Gaussian term, the shapes, and the Hermite series."""
    size, degree, band = resolution
    mirror, line = -1 if base < 0 else 1, resolution.step * np.arange(1 - size, size)
    widths = _widths(abs(base_angle(base)))[::mirror]
    sums, differences = (_hermite(line / sd, degree) for sd in widths)
    offset, dense = fixed_terms(size, band, base)
    series = sums, differences, _orders(degree)[:, ::mirror].tolist()
    return kernels.Surface(resolution.spline, np.ascontiguousarray(offset), dense, series)


@lru_cache
def scales(degree: int) -> kernels.Scales:
    """The prior of the coefficients, given the hyperparameters."""
    c, orders = constants, np.log((3 + _orders(degree).sum(axis=1)) / 6)
    tails = [c.CLAYTON, c.CLAYTON, c.GUMBEL, c.GUMBEL]
    others = [c.FRANK, c.STUDENT, c.TWO_REGIMES, c.ASYMMETRY, c.ASYMMETRY]
    series = len(orders) * [c.HERMITE]
    table = np.array([c.GAUSSIAN, *tails, *others, *4 * [c.CORNER], *8 * [c.GROWING], *series])
    logs = np.column_stack([np.log(table[:, 0]), table[:, 2:]])
    logs[-len(orders) :, :3] += np.outer(orders, c.HERMITE_POWER)
    return kernels.Scales(logs[:, 0].copy(), logs[:, 1:].copy(), table[:, 1].copy())

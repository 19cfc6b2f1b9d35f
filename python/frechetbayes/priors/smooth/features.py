"""The smooth prior's definition: its splines, its features and their prior scales."""

from functools import lru_cache
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from ..._core import field as kernels
from ..._types import Array
from . import shapes

#: The splines' knots reach this normal score, a tail probability of 1e-7.
REACH = 5.2

#: Frame i is aligned with a Gaussian copula whose correlation is tanh(FRAME_STEP × (i + 1/2)).
FRAME_STEP = 0.3
FRAMES = range(-17, 17)

#: The Hermite functions take the whitened scores times this.
ZOOM = 1.5

#: Each is standard normal under the prior.
HYPERPARAMETERS = ("amplitude", "decay", "shape_scale")


class Resolution(NamedTuple):
    """The number of splines on each axis, and the total degree at which the series is cut."""

    size: int = 56
    degree: int = 14

    @property
    def step(self) -> float:
        """The distance between knots, in normal scores."""
        return 2 * REACH / (self.size - 4)

    @property
    def scores(self) -> Array:
        """The normal score at the centre of each spline."""
        return self.step * (np.arange(self.size) - (self.size - 1) / 2)


def normal_edges(cells: int) -> Array:
    """Edges of [0, 1], evenly spaced in normal scores and exactly symmetric; ``cells`` is even."""
    upper = np.append(special.ndtr(np.linspace(0, REACH, cells // 2)), 1.0)
    return np.concatenate([1 - upper[:0:-1], upper])


@lru_cache
def spline(size: int) -> kernels.Spline:
    return kernels.Spline(normal_edges(size - 2))


def frame_angle(frame: Any) -> Any:
    """Fisher's transform of a frame's correlation."""
    return FRAME_STEP * (frame + 0.5)


def frame_log_prior(frame: int) -> float:
    """The log probability of a frame: normal on Fisher's scale."""
    return float(special.log_softmax(-0.5 * frame_angle(np.array(FRAMES)) ** 2)[frame - FRAMES[0]])


def _orders(degree: int) -> Array:
    """The pairs of Hermite degrees, so ordered that a higher cut only appends."""
    return np.array([(a, total - a) for total in range(degree + 1) for a in range(total + 1)])


def _hermite(z: Array, degree: int) -> Array:
    functions = np.empty((degree + 1, len(z)))
    functions[0] = np.exp(-z * z / 4)
    functions[1] = z * functions[0]
    for i in range(1, degree):
        functions[i + 1] = (z * functions[i] - np.sqrt(i) * functions[i - 1]) / np.sqrt(i + 1)
    return functions


@lru_cache(maxsize=32)
def surface(resolution: Resolution, frame: int) -> kernels.Surface:
    """The features in one frame: the Gaussian copula's term, the shapes, the Hermite series."""
    angle, z = abs(frame_angle(frame)), resolution.scores
    long, short = np.sqrt(2 * (1 + np.tanh(angle))), np.sqrt(2 * (1 - np.tanh(angle)))
    x, y = z[:, None], z[None, :]
    strength = -np.cosh(2 * angle) / 2 * (x - y) ** 2
    dense = [
        strength,
        *shapes.classical(x, y, angle),
        *shapes.growing((x + y) / long, (y - x) / short),
    ]
    # A negative frame is the mirror image of a positive one, so sum and difference swap roles.
    mirror = -1 if frame < 0 else 1
    line = ZOOM * resolution.step * np.arange(1 - resolution.size, resolution.size)
    sums, differences = (_hermite(line / sd, resolution.degree) for sd in (long, short)[::mirror])
    weights = spline(resolution.size).weights
    return kernels.Surface(
        weights,
        weights,
        np.ascontiguousarray(shapes.gaussian(x, y, angle)[:, ::mirror]),
        np.array([shape[:, ::mirror].ravel() for shape in dense], np.float32),
        (sums, differences, _orders(resolution.degree)[:, ::mirror].tolist()),
    )


@lru_cache
def scales(degree: int) -> tuple[Array, Array]:
    """The coefficients' log prior standard deviations are ``base + design @ hyper``."""
    order = np.log((3 + _orders(degree).sum(axis=1)) / 6)
    # A row for each feature: the median scale, then the effects of `HYPERPARAMETERS` on its log.
    rows = [
        [0.13, 0, 0, 0],
        *([0.25 * scale, 0, 0, 0.8] for scale in shapes.CLASSICAL),
        *[[0.06, 1.5, 0, 0]] * shapes.GROWING,
        *([0.035 * np.exp(-2.5 * level), 1.8, -0.8 * level, 0] for level in order),
    ]
    table = np.array(rows)
    return np.log(table[:, 0]), table[:, 1:].copy()

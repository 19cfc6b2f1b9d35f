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

#: Each is standard normal under the prior.
HYPERPARAMETERS = ("amplitude", "decay", "shape_scale")


class Resolution(NamedTuple):
    """The basis in which a draw's coefficients are given. It is saved with them."""

    #: The number of splines on each axis.
    size: int = 56
    #: The total degree at which the Hermite series is cut.
    degree: int = 14
    #: The Hermite functions take the whitened scores s times this...
    zoom: float = 1.7
    #: ...and are multiplied by 1 + swell × s², as the tails are less certain than the middle.
    swell: float = 0.25
    #: Waves fade from this many radians a knot. The splines would average faster ones away, and
    #: data could then tell nothing of them but their effect on the mean.
    band: float = 2.0
    #: How many corners have a tail of their own, whatever the frame.
    corners: int = 4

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


def _hermite(scores: Array, resolution: Resolution) -> Array:
    """The functions of each degree, at evenly spaced whitened scores."""
    z, degree = resolution.zoom * scores, resolution.degree
    functions = np.empty((degree + 1, len(z)))
    functions[0] = np.exp(-z * z / 4)
    functions[1] = z * functions[0]
    for i in range(1, degree):
        functions[i + 1] = (z * functions[i] - np.sqrt(i) * functions[i - 1]) / np.sqrt(i + 1)
    phase = np.sqrt(np.arange(degree + 1))[:, None] * (z[1] - z[0])
    fading = np.exp(-((phase / resolution.band) ** 4))
    return functions * (1 + resolution.swell * scores**2) * fading


@lru_cache(maxsize=2 * len(FRAMES))
def surface(resolution: Resolution, frame: int) -> kernels.Surface:
    """The features in one frame: the Gaussian copula's term, the shapes, the Hermite series."""
    angle, z = abs(frame_angle(frame)), resolution.scores
    long, short = np.sqrt(2 * (1 + np.tanh(angle))), np.sqrt(2 * (1 - np.tanh(angle)))
    x, y = z[:, None], z[None, :]
    strength = -np.cosh(2 * angle) / 2 * (x - y) ** 2
    dense = [
        strength,
        *shapes.classical(x, y, angle),
        *shapes.corners(x, y)[: resolution.corners],
        *shapes.growing((x + y) / long, (y - x) / short),
    ]
    # A negative frame is the mirror image of a positive one, so sum and difference swap roles.
    mirror = -1 if frame < 0 else 1
    line = resolution.step * np.arange(1 - resolution.size, resolution.size)
    sums, differences = (_hermite(line / sd, resolution) for sd in (long, short)[::mirror])
    weights = spline(resolution.size).weights
    return kernels.Surface(
        weights,
        weights,
        np.ascontiguousarray(shapes.gaussian(x, y, angle)[:, ::mirror]),
        np.array([shape[:, ::mirror].ravel() for shape in dense], np.float32),
        (sums, differences, _orders(resolution.degree)[:, ::mirror].tolist()),
    )


@lru_cache
def scales(degree: int) -> kernels.Scales:
    """The prior of the coefficients, given the hyperparameters."""
    order = np.log((3 + _orders(degree).sum(axis=1)) / 6)
    # A row for each feature: the ceiling of its scale, the median scale, then the effects of
    # `HYPERPARAMETERS` on the scale's log. Without ceilings, rough data would be fitted by huge
    # terms that cancel, in many different ways.
    rows = [
        [np.inf, 0.13, 0, 0, 0],
        *[[0.7, 0.28, 0.2, 0, 0.7]] * 4,
        # Frank's shape and that of two regimes move probabilities near the middle, where known
        # margins make intervals short. Shrinking them further would leave the truth outside.
        [np.inf, 0.8, 0, 0, 0],
        [0.7, 0.2, 0.2, 0, 0.7],
        [2.2, 0.45, 0.2, 0, 1.5],
        *[[0.7, 0.125, 0.2, 0, 0.7]] * 2,
        *[[0.7, 0.06, 1.2, 0, 0.8]] * Resolution().corners,
        *[[1.2, 0.14, 1.8, 0, 0]] * shapes.GROWING,
        *([1, 0.025 * np.exp(-2.5 * x), 1.8 + 0.35 * x, -0.8 * x, 0] for x in order),
    ]
    table = np.array(rows)
    return kernels.Scales(np.log(table[:, 1]), table[:, 2:].copy(), table[:, 0])

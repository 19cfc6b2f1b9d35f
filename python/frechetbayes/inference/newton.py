"""Newton's method and Laplace's approximation, for a log density that takes rows of points."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from scipy import linalg

from .._types import Array

LogDensity = Callable[[Array], Array]

#: The step of the finite differences, in standard deviations.
_STEP = 0.05

#: The search ends when a full step would gain less than this many nats.
_TOLERANCE = 1e-5


class Gaussian(NamedTuple):
    """The law of ``mean + root @ z``, for standard normal z."""

    mean: Array
    root: Array

    def transport(self, points: Array, target: "Gaussian") -> Array:
        """Rows carried to ``target`` by the affine map that moves them least."""
        relative = linalg.solve(self.root, target.root)
        values, vectors = linalg.eigh(relative @ relative.T)
        stretch = self.root @ (vectors * np.sqrt(values) @ vectors.T)
        return target.mean + (stretch @ linalg.solve(self.root, (points - self.mean).T)).T


def stencil(size: int) -> Array:
    """The unit displacements from which `derivatives` are read."""
    axes, (i, j) = np.eye(size), np.triu_indices(size, 1)
    both = np.vstack([axes, axes[i] + axes[j]])
    return np.vstack([np.zeros(size), both, -both])


def derivatives(values: Array, size: int, step: float) -> tuple[Array, Array]:
    """The gradient and the Hessian, from values on the first axis at ``step * stencil(size)``."""
    (forward, back), (i, j) = np.split(values[1:] - values[0], 2), np.triu_indices(size, 1)
    bends = (forward + back) / step**2
    hessian = np.empty((size, size, *values.shape[1:]))
    hessian[np.diag_indices(size)] = bends[:size]
    hessian[i, j] = hessian[j, i] = (bends[size:] - bends[i] - bends[j]) / 2
    return (forward - back)[:size] / (2 * step), hessian


def laplace(log_density: LogDensity, start: Gaussian, most: int = 200) -> Gaussian:
    """The mode and the curvature there. The density must be positive at the start's mean."""
    (point, root), size = start, len(start.mean)
    around, lengths = _STEP * stencil(size), 2.0 ** np.arange(2, -12, -1)
    for _ in range(most):
        values = log_density(point + around @ root.T)
        if not np.isfinite(values).all():
            root = root / 4
            continue
        gradient, hessian = derivatives(values, size, _STEP)
        curvature, axes = linalg.eigh(-hessian)
        # Where the density is not concave, the step is still one of ascent.
        scales = 1 / np.sqrt(np.maximum(np.abs(curvature), 0.04))
        root, newton = root @ axes * scales, scales * (gradient @ axes)
        tried = point + np.outer(lengths, root @ newton)
        gains = log_density(tried) - values[0]
        if gains.max() > 0:
            point = tried[gains.argmax()]
        if min(newton @ newton, gains.max()) < _TOLERANCE and (np.abs(np.log(scales)) < 0.2).all():
            break
    return Gaussian(point, root)

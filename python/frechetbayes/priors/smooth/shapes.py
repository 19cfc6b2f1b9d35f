"""Ways in which a log density may depart from that of a Gaussian copula, far into the tails.

Arguments are normal scores ``x`` and ``y`` that broadcast. Terms in one variable alone are
left out, since scaling to the margins removes them.
"""

import numpy as np
from scipy import special

from ..._types import Array


def gaussian(x: Array, y: Array, angle: float) -> Array:
    """The log density of the Gaussian copula with correlation tanh(angle)."""
    return -np.sinh(2 * angle) / 4 * (x - y) ** 2


def _clayton(x: Array, y: Array, tau: float) -> Array:
    theta = 2 * tau / (1 - tau)
    total = np.logaddexp(-theta * special.log_ndtr(x), -theta * special.log_ndtr(y))
    return -(2 + 1 / theta) * (total + np.log1p(-np.exp(-total)))


def _logistic(x: Array, y: Array, theta: float, share: float = 1.0) -> Array:
    """Gumbel's extreme-value copula; with a ``share`` below 1, Tawn's asymmetric one."""
    a, b = np.log(-special.log_ndtr(x)), np.log(-share * special.log_ndtr(y))
    log_root = np.logaddexp(theta * a, theta * b) / theta
    root = np.exp(log_root)
    joint = np.log(share) + (theta - 1) * (b - log_root) + np.log1p((theta - 1) / root)
    if share < 1:
        joint = np.logaddexp(joint, np.log1p(-share))
    return (theta - 1) * (a - log_root) - root + joint


def _frank(x: Array, y: Array, tau: float) -> Array:
    theta = tau * (9 - 7 * tau + 2 * tau**2) / (1 - tau)
    u, v = theta * special.ndtr(x), theta * special.ndtr(y)
    above = theta * special.ndtr(-y)
    return -2 * np.logaddexp(np.log(-np.expm1(-v)) - u, np.log(-np.expm1(-above)) - v)


def _student(x: Array, y: Array, rho: float) -> Array:
    a, b = (special.stdtrit(4, special.ndtr(z)) for z in (x, y))
    return -3 * np.log1p((a * a - 2 * rho * a * b + b * b) / (4 * (1 - rho**2)))


def _two_regimes(x: Array, y: Array, angle: float) -> Array:
    def log_density(rho: float) -> Array:
        return -0.5 * (np.log1p(-(rho**2)) + (x * x - 2 * rho * x * y + y * y) / (1 - rho**2))

    return np.logaddexp(log_density(np.tanh(angle + 0.6)), log_density(np.tanh(angle - 0.6)))


def _copulas(x: Array, y: Array, angle: float) -> Array:
    rho = np.tanh(angle)
    tau = 2 / np.pi * np.arcsin(rho)
    share = (1 + tau) / 2
    theta = 0.2 + 1 / (1 - tau / share) ** 0.9
    return np.array(
        [
            *(_clayton(sign * x, sign * y, tau) for sign in (1, -1)),
            *(_logistic(sign * x, sign * y, 1 / (1 - tau)) for sign in (1, -1)),
            _frank(x, y, tau),
            _student(x, y, rho),
            _two_regimes(x, y, angle),
            _logistic(x, y, theta, share),
            _logistic(y, x, theta, share),
        ]
    )


def classical(scores: Array, columns: Array, angle: float) -> Array:
    """Log density ratios to the Gaussian copula, of copulas about as strong as it is.

    They are four single tails, Frank's copula, Student's, two regimes, and two asymmetries.
    Row j of each is at ``scores[j]`` and ``scores[columns[j]]``.
    """
    x, y = scores[:, None], scores[columns]
    # Zeros on the diagonal keep the numbers small where the mass lies.
    diagonal = _copulas(scores, scores, angle)
    effects = (diagonal[:, :, None] + diagonal[:, columns]) / 2
    return _copulas(x, y, angle) - gaussian(x, y, angle) - effects


def corners(x: Array, y: Array) -> list[Array]:
    """For each corner, independence mixed with a Clayton copula whose tail lies there."""
    theta, share = 2.5, 0.4

    def mixed(x: Array, y: Array) -> Array:
        margins = (theta + 1) * (special.log_ndtr(x) + special.log_ndtr(y))
        clayton = _clayton(x, y, theta / (theta + 2)) + np.log1p(theta) - margins
        return np.logaddexp(np.log(share) + clayton, np.log1p(-share))

    return [mixed(x, y), mixed(-x, -y), mixed(-x, y), mixed(x, -y)]


def growing(s: Array, t: Array) -> list[Array]:
    """Shapes that grow slowly in the whitened scores along (s) and across (t) the diagonal."""
    across, radius, bend = np.sqrt(1 + t * t), np.sqrt(1 + t * t + s * s), np.tanh(s / 2)
    widths = [across, across * bend, across * bend**2, across * s / 2]
    return [*widths, radius, radius * bend, t * bend, t * bend**2]

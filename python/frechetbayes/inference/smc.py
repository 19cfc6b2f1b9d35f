"""Sequential Monte Carlo for a few parameters, from Laplace's approximation to the exact law.

See Del Moral, Doucet and Jasra, "Sequential Monte Carlo samplers". Where the approximation is
good there is one stage, and the cost is two evaluations for each draw.
"""

import numpy as np
from scipy import optimize, special, stats

from .._types import Array
from .newton import Gaussian, LogDensity

#: Fewer particles than this would not tell their own covariance.
_LEAST = 1000

#: Each stage keeps this share of the effective sample size.
_KEPT = 0.6

#: A stage ends when so many of the particles have moved, or after so many rounds.
_MOVED, _ROUNDS = 0.7, 20

_DEGREES = 8


def _student(law: Gaussian, rng: np.random.Generator) -> "stats.multivariate_t":
    return stats.multivariate_t(law.mean, law.root @ law.root.T, _DEGREES, seed=rng)


def _next_power(gains: Array, power: float) -> float:
    """The greatest power of the importance ratios that leaves enough particles."""
    gains = gains[np.isfinite(gains)]

    def surplus(step: float) -> float:
        weights = special.softmax(step * gains)
        return 1 / (weights @ weights) - _KEPT * len(gains)

    return 1.0 if surplus(1 - power) >= 0 else power + optimize.brentq(surplus, 0, 1 - power)


def sample(log_density: LogDensity, start: Gaussian, size: int, rng: np.random.Generator) -> Array:
    """So many rows from a density, which need not be normalised."""
    count, dimension = max(size, _LEAST), len(start.mean)
    first = _student(Gaussian(np.zeros(dimension), np.eye(dimension)), rng)

    def evaluate(z: Array) -> Array:
        """Rows of the point, the first law's log density, and the log importance ratio."""
        base = first.logpdf(z)
        return np.column_stack([z, base, log_density(start.mean + z @ start.root.T) - base])

    state, power = evaluate(first.rvs(count).reshape(count, -1)), 0.0
    while power < 1:
        step = _next_power(state[:, -1], power) - power
        shares, power = special.softmax(step * state[:, -1]), power + step
        levels = (rng.permutation(count) + rng.random()) / count
        state = state[np.searchsorted(np.cumsum(shares)[:-1], levels)]
        moved, scale = np.zeros(count, bool), 1.2 / np.sqrt(dimension)
        for turn in range(_ROUNDS):
            z = state[:, :-2]
            if turn % 4 == 0:
                root = np.linalg.cholesky(np.cov(z.T) + 1e-10 * np.eye(dimension))
                fitted = _student(Gaussian(z.mean(axis=0), root), rng)
                offered = fitted.rvs(count).reshape(count, -1)
                correction = fitted.logpdf(z) - fitted.logpdf(offered)
            else:
                # Differences between particles have the shape of a ridge, even of a curved one.
                offered, correction = z + scale * (rng.permutation(z) - rng.permutation(z)), 0.0
            new = evaluate(offered)
            gains = (new - state)[:, -2:] @ [1, power] + correction
            accepted = gains > -rng.exponential(size=count)
            state[accepted], moved = new[accepted], moved | accepted
            scale *= np.exp(2 * (accepted.mean() - 0.3)) if turn % 4 else 1
            if moved.mean() > _MOVED:
                break
    return start.mean + state[:size, :-2] @ start.root.T

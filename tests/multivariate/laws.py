"""Joint laws of many variables that are built by hand, and not fitted."""

import numpy as np

from frechetbayes.data.coding import NUMBERS, Coding
from frechetbayes.margins.known import as_margin
from frechetbayes.multivariate.copulas import Mixtures
from frechetbayes.multivariate.draws import Joints
from frechetbayes.multivariate.questions import MultivariateCoupling


def mixtures(weights, means, skews, factors, tails, probabilities=(), levels=()):
    """Draws from arrays whose first axes are draw and component."""
    width = means.shape[-1]
    moments = np.concatenate([means, skews, factors[..., *np.tril_indices(width)]], axis=-1)
    shares = np.concatenate([np.empty((*weights.shape, 0)), *probabilities], axis=-1)
    moments = np.ascontiguousarray(moments, np.float32)
    return Mixtures(tails, weights, moments, width, tuple(range(width)), shares, tuple(levels))


def random_mixtures(seed, width, levels=(), size=1, components=3):
    rng, own = np.random.default_rng(seed), (size, components)
    factors = np.tril(rng.normal(0, 0.6, (*own, width, width)), -1)
    factors += np.eye(width) * rng.uniform(0.1, 1, (*own, width, 1))
    means, skews = rng.normal(size=(2, *own, width)) * [[[[1.5]]], [[[0.3]]]]
    probabilities = [rng.dirichlet(np.full(count, 0.3), own) for count in levels]
    weights, tails = rng.dirichlet(np.ones(components), size), rng.random(size)
    return mixtures(weights, means, skews, factors, tails, probabilities, levels)


def gaussians(correlations):
    """A Gaussian copula for each correlation matrix."""
    factors = np.linalg.cholesky(correlations)[:, None]
    zeros = np.zeros(factors.shape[:-1])
    return mixtures(np.ones((len(factors), 1)), zeros, zeros, factors, np.zeros(len(factors)))


def joints(copulas, margins):
    """The joint laws with these margins; the categories come last, with letters for labels."""
    known = tuple(as_margin(margin, "margin") for margin in margins)
    letters = [Coding(tuple("abcdefgh"[:count]), False) for count in copulas.levels]
    codings = (NUMBERS,) * len(known) + tuple(letters)
    return Joints(copulas, known + (None,) * len(letters), (None,) * len(codings), codings)


def coupling(copulas, margins):
    return MultivariateCoupling(joints(copulas, margins))

"""Weights that let the hotter replicas of a Brownian chain visit every mode of the coldest.

Two paths of signs can imitate a weak dependence in several ways, which differ in the time that
each is positive. A power of the likelihood alone would reorder those modes, so that the hot
replicas never offered the ones that matter. The coldest replica has no weights, so that they bear
on the speed alone.
"""

import numpy as np
from scipy import special

from ..._core import brownian as kernels
from ..._types import Array

#: A class with less than this share of a replica's time counts as unvisited.
_RARE = 3e-4


class TemperingWeights:
    """The log weight of each pair of classes for each replica, learned from their visits.

    A path's place is the time for which it is positive, once it is turned so that it rises, and
    its class is that place rounded.
    ``information`` is the number of observations times the fourth power of the range of φ.
    """

    def __init__(self, shares: Array, information: float) -> None:
        means = (np.arange(kernels.CLASSES) + 0.5) / kernels.CLASSES
        variances = np.outer(means * (1 - means), means * (1 - means)).ravel()
        # The variance of g h costs in proportion to the power, but fits noise as its square.
        self.weights = np.outer(shares * (1 - shares), information * variances / 4)
        self._flatness = 0.3 + 0.7 * np.linspace(1.0, 0.0, len(shares))[:, None] ** 2
        self._visits, self._stages = np.zeros(self.weights.shape), 0

    def learn(self, places: Array) -> None:
        """Take a step given the visited places, of shape (..., replicas, 2)."""
        from scipy.ndimage import gaussian_filter

        visited = places.reshape(-1, len(self.weights), 2).transpose(1, 2, 0)
        edges = np.linspace(-1e-9, 1 + 1e-9, kernels.CLASSES + 1)
        counts = [np.histogram2d(g, h, edges)[0] for g, h in visited]
        recent = gaussian_filter(np.divide(counts, visited.shape[2]), (0, 0.7, 0.7))
        recent = recent.reshape(self.weights.shape)
        self._stages += 1
        self._visits += max(1 / self._stages, 0.25) * (recent - self._visits)
        # A replica is to divide its time among its own law and those of the colder, each flattened.
        natural = np.log(self._visits + _RARE / 10) - self.weights
        wanted = np.cumsum(special.softmax(self._flatness * natural, axis=1), axis=0)
        wanted /= wanted.sum(axis=1, keepdims=True)
        misses = np.log((wanted + _RARE) / ((recent + self._visits) / 2 + _RARE))
        self.weights[1:] += min(0.5, 5 / self._stages) * misses[1:]

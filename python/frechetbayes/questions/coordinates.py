"""Margins that serve as coordinates when the cubature is put to an integral along a line."""

import numpy as np
from scipy import special

from .._types import Array
from ..draws.intervals import Intervals
from ..draws.margin import Atoms, Margin, Uniform


class Logistic(Margin):
    """The law of the logit of a uniform variable, which resolves both tails."""

    def cdf(self, t: Array) -> Array:
        return special.expit(t)

    def sf(self, t: Array) -> Array:
        return special.expit(-t)

    def spans(self, t: Array) -> Intervals:
        return Intervals.at(self.cdf(t))

    def log_density(self, t: Array) -> Array:
        return special.log_expit(t) + special.log_expit(-t)

    def ppf(self, q: Array) -> Array:
        return special.logit(q)

    def isf(self, q: Array) -> Array:
        return -special.logit(q)


class Ignored(Uniform):
    """The side on which the function does not depend, so that one node will do."""

    @property
    def atoms(self) -> Atoms:
        return Atoms(np.array([0.5]), np.array([1.0]))

"""A known margin that mixes others, such as a loss with an atom at zero."""

from collections.abc import Sequence
from functools import cached_property
from typing import Any

import numpy as np
from scipy import special

from .._types import Array
from ..bisection import least_float
from ..draws.margin import Atoms, Margin
from ..draws.spans import Spans
from ..inputs.numbers import frozen, non_negative
from .empirical import Empirical
from .known import as_margin


class Mixture(Margin):
    """A known margin that is a mixture of continuous and discrete laws.

    Args:
        components: SciPy laws or `Empirical` margins; a plain number is an atom there.
        weights: Their shares, on any scale.

    >>> from scipy import stats
    >>> print(Mixture([0, stats.expon()], [0.3, 0.7]).cdf(0))
    0.3
    """

    def __init__(self, components: Sequence[Any], weights: Any) -> None:
        weights = non_negative(weights, "weights")
        if weights.shape != (len(components),) or not weights.any():
            raise ValueError(
                f"weights must have one entry for each of the {len(components)} components, "
                f"not all 0, but is {weights}"
            )
        self._components = tuple(
            Empirical([law]) if np.isscalar(law) else as_margin(law, f"components[{i}]")
            for i, law in enumerate(components)
            if weights[i] > 0
        )
        self._weights = frozen(weights[weights > 0] / weights.sum())

    def _average(self, values: Sequence[Array]) -> Array:
        return np.minimum(sum(w * v for w, v in zip(self._weights, values, strict=True)), 1.0)

    @cached_property
    def atoms(self) -> Atoms | None:
        tables = [table for law in self._components if (table := law.atoms) is not None]
        if len(tables) < len(self._components):
            return None
        masses = [weight * table.mass for weight, table in zip(self._weights, tables, strict=True)]
        return Empirical(np.concatenate([t.values for t in tables]), np.concatenate(masses)).atoms

    def cdf(self, t: Array) -> Array:
        return self._average([law.cdf(t) for law in self._components])

    def sf(self, t: Array) -> Array:
        return self._average([law.sf(t) for law in self._components])

    def spans(self, t: Array) -> Spans:
        lows, highs = zip(*(law.spans(t) for law in self._components), strict=True)
        return Spans(self._average(lows), self._average(highs))

    def log_density(self, t: Array) -> Array:
        logs = np.array([law.log_density(t) for law in self._components])
        atom = np.array(
            [(law.atoms is not None) | np.less(*law.spans(t)) for law in self._components]
        ) & (logs > -np.inf)
        # At an atom only masses count: a density there is of a smaller order.
        logs = np.where(atom == atom.any(axis=0), logs, -np.inf)
        return special.logsumexp(logs.T + np.log(self._weights), axis=-1).T

    def ppf(self, q: Array) -> Array:
        q = np.asarray(q, float)
        ends = np.array([law.ppf(q.ravel()) for law in self._components])
        found = least_float(lambda t: self.cdf(t) >= q.ravel(), ends.min(axis=0), ends.max(axis=0))
        return np.where(q.ravel() < 1, found, ends.max(axis=0)).reshape(q.shape)

    def isf(self, q: Array) -> Array:
        q = np.asarray(q, float)
        ends = np.array([law.isf(q.ravel()) for law in self._components])
        found = least_float(lambda t: self.sf(t) <= q.ravel(), ends.min(axis=0), ends.max(axis=0))
        return np.where(q.ravel() > 0, found, ends.max(axis=0)).reshape(q.shape)

    def __repr__(self) -> str:
        terms = zip(self._weights, self._components, strict=True)
        return f"Mixture({' + '.join(f'{weight:.3g} {law!r}' for weight, law in terms)})"

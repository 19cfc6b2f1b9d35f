"""A known margin that mixes others, such as a loss with an atom at zero."""

from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..data.numbers import frozen, non_negative
from ..draws.intervals import Intervals
from ..draws.margin import Atoms, Margin
from ..laws.roots import least_float
from .empirical import Empirical
from .known import as_margin


class _Steps(NamedTuple):
    """Atoms in order from one end, between which lies the mass of one other law."""

    values: Array
    #: The atoms' mass before each, and after the last.
    listed: Array
    #: The other law's mass before each.
    other: Array
    #: All the mass up to the far side of each.
    through: Array
    weight: float
    between: Callable[[Array], Array]

    @classmethod
    def of(cls, values: Array, mass: Array, other: Array, weight: float, between: Any) -> "_Steps":
        listed = np.concatenate([[0.0], np.cumsum(mass)])
        return cls(values, listed, other, listed[1:] + other, weight, between)

    def quantile(self, q: Array) -> Array:
        passed = np.searchsorted(self.through, q * (1 - 1e-13))
        at = np.minimum(passed, len(self.values) - 1)
        on_atom = (passed == at) & (q > self.other[at] + self.listed[at])
        left = np.clip((q - self.listed[passed]) / self.weight, 0.0, 1.0)
        return np.where(on_atom, self.values[at], self.between(left))


class Mixture(Margin):
    """A known margin that is a mixture of continuous and discrete laws.

    Parameters
    ----------
    components : sequence
        SciPy laws, or `Empirical` or `Grouped` margins. A plain number is an atom there.
    weights : array_like
        Their shares, on any scale.

    Examples
    --------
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
        if any(law.coding.labels and not law.coding.boolean for law in self._components):
            raise TypeError("components must be laws of numbers; pool labels in one Empirical")
        # Shares are kept to the last digit, so that `arguments` build the very same law.
        total = 1.0 if abs(weights.sum() - 1) < 1e-14 else weights.sum()
        self._weights = frozen(weights[weights > 0] / total)

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {"components": self._components, "weights": self._weights}

    def _average(self, values: Sequence[Array]) -> Array:
        return np.minimum(sum(w * v for w, v in zip(self._weights, values, strict=True)), 1.0)

    @cached_property
    def atoms(self) -> Atoms | None:
        listed = np.array([law.atoms is not None for law in self._components])
        return self._listed(listed) if listed.all() else None

    def _listed(self, chosen: Array) -> Atoms:
        """The mixture of some discrete components, as a table."""
        tables = [table for law in self._components if (table := law.atoms) is not None]
        masses = [w * table.mass for w, table in zip(self._weights[chosen], tables, strict=True)]
        return Empirical(np.concatenate([t.values for t in tables]), np.concatenate(masses)).atoms

    def cdf(self, t: Array) -> Array:
        return self._average([law.cdf(t) for law in self._components])

    def sf(self, t: Array) -> Array:
        return self._average([law.sf(t) for law in self._components])

    def spans(self, t: Array) -> Intervals:
        lows, highs = zip(*(law.spans(t) for law in self._components), strict=True)
        return Intervals(self._average(lows), self._average(highs))

    def log_density(self, t: Array) -> Array:
        logs = np.array([law.log_density(t) for law in self._components])
        atom = np.array(
            [(law.atoms is not None) | np.less(*law.spans(t)) for law in self._components]
        ) & (logs > -np.inf)
        # At an atom only masses count: a density there is of a smaller order.
        logs = np.where(atom == atom.any(axis=0), logs, -np.inf)
        return special.logsumexp(logs.T + np.log(self._weights), axis=-1).T

    def ppf(self, q: Array) -> Array:
        return self._quantile(np.asarray(q, float), upper=False)

    def isf(self, q: Array) -> Array:
        return self._quantile(np.asarray(q, float), upper=True)

    def _quantile(self, q: Array, upper: bool) -> Array:
        flat = q.ravel()
        if self._steps is not None:
            values = self._steps[upper].quantile(flat)
        else:
            ends = np.array([(law.isf if upper else law.ppf)(flat) for law in self._components])
            values = least_float(
                lambda t: self.sf(t) <= flat if upper else self.cdf(t) >= flat,
                ends.min(axis=0),
                ends.max(axis=0),
            )
        least, greatest = self.support[:: -1 if upper else 1]
        return np.select([flat == 0, flat == 1], [least, greatest], values).reshape(q.shape)

    @cached_property
    def support(self) -> tuple[float, float]:
        lows, highs = zip(*(law.support for law in self._components), strict=True)
        return min(lows), max(highs)

    @cached_property
    def _steps(self) -> list[_Steps] | None:
        """The way in from below and from above, if all the components but one are listed."""
        listed = np.array([law.atoms is not None for law in self._components])
        if (~listed).sum() != 1 or not listed.any():
            return None
        law, weight = self._components[listed.argmin()], self._weights[listed.argmin()]
        atoms = self._listed(listed)
        values, mass = atoms.values, atoms.mass * self._weights[listed].sum()
        return [
            _Steps.of(values, mass, weight * law.cdf(values), weight, law.ppf),
            _Steps.of(values[::-1], mass[::-1], weight * law.sf(values[::-1]), weight, law.isf),
        ]

    def __repr__(self) -> str:
        terms = zip(self._weights, self._components, strict=True)
        return f"Mixture({' + '.join(f'{weight:.3g} {law!r}' for weight, law in terms)})"

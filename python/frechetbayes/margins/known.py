"""SciPy's distributions, of either style, as known margins."""

import io
import pickle
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from ..draws.intervals import Intervals
from ..draws.margin import Atoms, Margin
from .empirical import Empirical
from .formulas import SLOW_DENSITIES, Formulas, LatticeFormulas, inherits
from .recipes import build, classic, parameters_of, recipe, snapshot

#: SciPy finds the cdfs of these point by point, which is slow, and for some wrong in the tails.
_INTEGRATED = {"genhyperbolic", "geninvgauss", "irwinhall", "skewnorm", *SLOW_DENSITIES}

#: A step in a cdf that is higher than this, across a few floats, is an atom.
_LEAST_ATOM = 1e-9


class _Pickler(pickle.Pickler):
    """Pickles SciPy's laws by recipe. Some cannot be pickled, and a Normal loses its parameters."""

    def reducer_override(self, obj: Any) -> Any:
        return (build, parts) if (parts := recipe(obj)) else NotImplemented


def _unpickled(cls: type["ScipyMargin"], law: bytes) -> "ScipyMargin":
    return cls(pickle.loads(law))


class ScipyMargin(Margin):
    """A SciPy distribution without atoms, and the base of those with them."""

    def __init__(self, law: Any) -> None:
        self._law = law

    def __reduce__(self) -> tuple[Any, ...]:
        stream = io.BytesIO()
        _Pickler(stream).dump(self._law)
        return _unpickled, (type(self), stream.getvalue())

    def __copy__(self) -> "ScipyMargin":
        return self

    def __deepcopy__(self, memo: object) -> "ScipyMargin":
        return self

    @property
    def source(self) -> Any:
        return self._law

    @cached_property
    def _formulas(self) -> Formulas:
        if (law := classic(self._law)) is None:
            return Formulas(self._law)
        if law.dist.name in _INTEGRATED or inherits(law, "_cdf"):
            from .integrated import IntegratedFormulas

            try:
                return IntegratedFormulas(law)
            except ValueError as error:
                raise ValueError(f"{self!r} cannot serve as a margin: {error}") from None
        if law.dist.name == "vonmises":
            from scipy import stats

            # Its cdf counts the turns round the circle. A margin is the one turn about the mode.
            law = stats.vonmises_line(**parameters_of(law))
        return Formulas(law)

    def cdf(self, t: Array) -> Array:
        return self._formulas.cdf(t)

    def sf(self, t: Array) -> Array:
        return self._formulas.sf(t)

    def spans(self, t: Array) -> Intervals:
        return Intervals.at(self.cdf(t))

    def log_density(self, t: Array) -> Array:
        return self._formulas.log_density(t)

    def ppf(self, q: Array) -> Array:
        return self._formulas.ppf(q)

    def isf(self, q: Array) -> Array:
        return self._formulas.isf(q)

    def __repr__(self) -> str:
        law = self._law
        if not hasattr(law, "dist"):
            return " ".join(str(law).split()) if hasattr(law, "icdf") else type(law).__name__
        terms = [*map(_shown, law.args), *(f"{name}={_shown(a)}" for name, a in law.kwds.items())]
        name = type(law.dist).__name__ if law.dist.name == "Distribution" else law.dist.name
        return f"{name}({', '.join(terms)})"


def _shown(parameter: Any) -> str:
    return f"{np.size(parameter)} numbers" if np.ndim(parameter) else f"{float(parameter):g}"


class MixedMargin(ScipyMargin):
    """A user's own distribution class, whose cdf may have steps."""

    def spans(self, t: Array) -> Intervals:
        step = np.where(np.isfinite(t), np.abs(t) * 2.0**-50, 0.0) + np.finfo(float).tiny
        low, high = self._formulas.cdf(t - step), self._formulas.cdf(t + step)
        return Intervals(np.where(high - low > _LEAST_ATOM, low, high), high)

    def cdf(self, t: Array) -> Array:
        return self.spans(t).high

    def sf(self, t: Array) -> Array:
        low, high = self.spans(t)
        return np.where(high > low, 1 - high, self._formulas.sf(t))

    def log_density(self, t: Array) -> Array:
        low, high = self.spans(t)
        with np.errstate(divide="ignore"):
            return np.where(high > low, np.log(high - low), super().log_density(t))


class LatticeMargin(ScipyMargin):
    """A discrete SciPy distribution, whose values are whole steps apart."""

    smooth_tails = False

    #: Values within this distance of the median are listed one by one; others, in groups.
    _SINGLE = 2**16

    @cached_property
    def _shift(self) -> float:
        return float(parameters_of(self._law).get("loc", 0)) if hasattr(self._law, "dist") else 0.0

    @cached_property
    def _formulas(self) -> Formulas:
        """Those of the law without its loc, which SciPy cannot subtract without rounding."""
        law = classic(self._law) or self._law
        return LatticeFormulas(law.dist(**parameters_of(law) | {"loc": 0}) if self._shift else law)

    def _steps(self, t: Array) -> Array:
        """``t`` less the loc: a whole number if it is one but for rounding."""
        steps = np.asarray(t, float) - self._shift
        if self._shift.is_integer():
            return steps
        with np.errstate(invalid="ignore"):
            near = np.abs(steps - np.rint(steps)) <= 2.0**-51 * (np.abs(t) + abs(self._shift))
        return np.where(near, np.rint(steps), steps)

    @cached_property
    def _summed(self) -> bool:
        """Whether SciPy would find the cdf by adding up the pmf, however many terms that takes."""
        return inherits(self._formulas.law, "_cdf")

    def _probability(self, name: str, steps: Array) -> Array:
        table, whole = self._table
        if self._summed:
            return getattr(table, name)(steps)
        if not whole:
            return getattr(self._formulas, name)(steps)
        # Outside the table some formulas fail, and others take for ever.
        listed = (steps >= table.support[0]) & (steps <= table.support[1])
        values = getattr(self._formulas, name)(np.clip(steps, *table.support))
        return values if listed.all() else np.where(listed, values, getattr(table, name)(steps))

    def cdf(self, t: Array) -> Array:
        return self._probability("cdf", self._steps(t))

    def sf(self, t: Array) -> Array:
        return self._probability("sf", self._steps(t))

    def log_density(self, t: Array) -> Array:
        return self._formulas.log_density(self._steps(t))

    def spans(self, t: Array) -> Intervals:
        steps = self._steps(t)
        high = self._probability("cdf", steps)
        return Intervals(np.minimum(self._probability("cdf", np.ceil(steps) - 1), high), high)

    @cached_property
    def _table(self) -> tuple[Empirical, bool]:
        """The law without its loc, listed from its pmf, and whether the list is whole.

        SciPy's own quantiles are slow, and sum a heavy tail term by term without end.
        """
        formulas = self._formulas
        least, greatest = formulas.support
        if self._summed and greatest - least <= 2**22:
            values = np.arange(least, greatest + 1)
            return Empirical(values, np.exp(formulas.log_density(values))), True
        for radius in (2**7, 2**11, self._SINGLE):
            values = formulas.median + np.arange(-radius, radius + 1)
            mass = np.exp(formulas.log_density(values))
            if max(mass[:2].max(), mass[-2:].max()) < 1e-250 and mass.sum() > 1 - 1e-9:
                return Empirical(values, mass), True
        ends = np.floor(np.geomspace(self._SINGLE, 2.0**200, 2**17))
        offsets, widths = np.ceil((ends[:-1] + ends[1:]) / 2), np.diff(ends)
        far = formulas.median + np.concatenate([-offsets, offsets])
        far_mass = np.exp(np.minimum(formulas.log_density(far), 0)) * np.tile(widths, 2)
        return Empirical(np.concatenate([values, far]), np.concatenate([mass, far_mass])), False

    @cached_property
    def atoms(self) -> Atoms | None:
        table, whole = self._table
        return Atoms(table.atoms.values + self._shift, table.atoms.mass) if whole else None

    def ppf(self, q: Array) -> Array:
        return self._quantile(np.asarray(q, float), upper=False)

    def isf(self, q: Array) -> Array:
        return self._quantile(np.asarray(q, float), upper=True)

    def _quantile(self, q: Array, upper: bool) -> Array:
        (table, whole), (least, greatest) = self._table, self._formulas.support
        if whole or self._summed:
            steps = table.isf(q) if upper else table.ppf(q)
            # Near the end of a list that was cut short, its quantiles are those of the cut.
            steps = np.where(steps > 2.0**150, greatest, steps)
        else:
            steps = self._formulas.search(q.ravel(), upper).reshape(q.shape)
        return np.select([q == upper, q == 1 - upper], [least, greatest], steps) + self._shift


def as_margin(law: Any, name: str) -> Margin:
    """A known margin from one of ours or a SciPy distribution; ``name`` is for the error."""
    from scipy import stats

    if isinstance(law, Margin):
        return law
    family = getattr(law, "dist", law)
    frozen_style = isinstance(family, stats.rv_continuous | stats.rv_discrete)
    if isinstance(law, type) or not (frozen_style or hasattr(law, "icdf")):
        raise TypeError(
            f"{name} must be a SciPy distribution such as stats.norm(0, 1), or Empirical(values) "
            f"for a register of values, not {type(law).__name__}"
        )
    if frozen_style and family is law:
        if law.numargs:
            raise TypeError(f"{name} lacks its parameters; write stats.{law.name}({law.shapes})")
        law = law()
        # Freezing builds the family anew from its arguments, which may have changed since.
        law.dist = family
    ends = np.asarray(law.support(), float)
    if ends.shape != (2,) or np.isnan(ends).any():
        raise ValueError(f"{name} must be one distribution, with valid parameters that are scalars")
    if hasattr(family, "xk"):
        return Empirical(family.xk + (ends[0] - family.xk[0]), family.pk)
    law = snapshot(law)
    family = getattr(classic(law) or law, "dist", law)
    kinds = {kind.__name__ for kind in type(family).__mro__}
    if kinds & {"rv_discrete", "DiscreteDistribution"}:
        return LatticeMargin(law)
    if "CustomDistribution" in kinds or not type(family).__module__.startswith("scipy."):
        return MixedMargin(law)
    return ScipyMargin(law)

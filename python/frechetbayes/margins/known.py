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
from .recipes import build, recipe

#: SciPy's newer classes have these names for the methods of its frozen distributions.
_NEW_NAMES = {"sf": "ccdf", "ppf": "icdf", "isf": "iccdf"}

#: A step in a cdf that is higher than this, across a few floats, is an atom.
_LEAST_ATOM = 1e-9


class _Pickler(pickle.Pickler):
    """Pickles SciPy's laws by recipe. Some cannot be pickled, and a Normal loses its parameters."""

    def reducer_override(self, obj: Any) -> Any:
        return (build, found) if (found := recipe(obj)) else NotImplemented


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

    def _call(self, name: str, argument: Any) -> Array:
        name = _NEW_NAMES.get(name, name) if hasattr(self._law, "icdf") else name
        with np.errstate(all="ignore"):
            return np.asarray(getattr(self._law, name)(argument), float)

    def cdf(self, t: Array) -> Array:
        return self._call("cdf", t)

    def sf(self, t: Array) -> Array:
        return self._call("sf", t)

    def spans(self, t: Array) -> Intervals:
        return Intervals.at(self.cdf(t))

    def log_density(self, t: Array) -> Array:
        return np.where(np.isinf(t), -np.inf, self._call("logpdf", t))

    def ppf(self, q: Array) -> Array:
        return self._call("ppf", q)

    def isf(self, q: Array) -> Array:
        return self._call("isf", q)

    def __repr__(self) -> str:
        law = self._law
        if not hasattr(law, "dist"):
            return " ".join(str(law).split()) if hasattr(law, "icdf") else type(law).__name__
        terms = [f"{float(a):g}" for a in law.args]
        terms += [f"{name}={float(a):g}" for name, a in law.kwds.items()]
        return f"{law.dist.name}({', '.join(terms)})"


class MixedMargin(ScipyMargin):
    """A user's own distribution class, whose cdf may have steps."""

    def spans(self, t: Array) -> Intervals:
        step = np.where(np.isfinite(t), np.abs(t) * 2.0**-50, 0.0) + np.finfo(float).tiny
        low, high = self._call("cdf", t - step), self._call("cdf", t + step)
        return Intervals(np.where(high - low > _LEAST_ATOM, low, high), high)

    def cdf(self, t: Array) -> Array:
        return self.spans(t).high

    def sf(self, t: Array) -> Array:
        low, high = self.spans(t)
        return np.where(high > low, 1 - high, self._call("sf", t))

    def log_density(self, t: Array) -> Array:
        low, high = self.spans(t)
        with np.errstate(divide="ignore"):
            return np.where(high > low, np.log(high - low), super().log_density(t))


class LatticeMargin(ScipyMargin):
    """A discrete SciPy distribution, whose values are whole steps apart."""

    smooth_tails = False

    #: Values within this distance of the median are listed one by one; others, in groups.
    _SINGLE = 2**16

    def _on_lattice(self, t: Array) -> Array:
        # The newer classes interpolate their cdf between the integers.
        return np.floor(t) if hasattr(self._law, "icdf") else t

    @cached_property
    def _summed(self) -> bool:
        """Whether SciPy would find the cdf by adding up the pmf, however many terms that takes."""
        from scipy import stats

        return hasattr(self._law, "dist") and type(self._law.dist)._cdf is stats.rv_discrete._cdf

    def cdf(self, t: Array) -> Array:
        return self._table[0].cdf(t) if self._summed else self._call("cdf", self._on_lattice(t))

    def sf(self, t: Array) -> Array:
        return self._table[0].sf(t) if self._summed else self._call("sf", self._on_lattice(t))

    def log_density(self, t: Array) -> Array:
        return np.where(np.isinf(t) | (self._on_lattice(t) != t), -np.inf, self._call("logpmf", t))

    def spans(self, t: Array) -> Intervals:
        high = self.cdf(t)
        low = np.minimum(self.cdf(t - 0.5), high)
        return Intervals(np.where(self.log_density(t) > -np.inf, low, high), high)

    @cached_property
    def _table(self) -> tuple[Empirical, bool]:
        """The law listed from its pmf, and whether the list is whole.

        SciPy's own quantiles are slow, and sum a heavy tail term by term without end.
        """
        median = float(self._call("ppf", 0.5))
        for reach in (2**7, 2**11, self._SINGLE):
            values = median + np.arange(-reach, reach + 1)
            mass = np.exp(self.log_density(values))
            if max(mass[:2].max(), mass[-2:].max()) < 1e-250 and mass.sum() > 1 - 1e-9:
                return Empirical(values, mass), True
        ends = np.floor(np.geomspace(self._SINGLE, 2.0**200, 2**17))
        offsets, widths = np.ceil((ends[:-1] + ends[1:]) / 2), np.diff(ends)
        far = median + np.concatenate([-offsets, offsets])
        far_mass = np.exp(np.nan_to_num(self.log_density(far), nan=-np.inf)) * np.tile(widths, 2)
        return Empirical(np.concatenate([values, far]), np.concatenate([mass, far_mass])), False

    @property
    def atoms(self) -> Atoms | None:
        table, whole = self._table
        return table.atoms if whole else None

    def ppf(self, q: Array) -> Array:
        low, high = self._law.support()
        return np.select([q == 0, q == 1], [low, high], self._table[0].ppf(q))

    def isf(self, q: Array) -> Array:
        low, high = self._law.support()
        whole, values = self._table[1], self._table[0].isf(q)
        # Near the end of a list that was cut short, its quantiles are those of the cut.
        beyond = (q == 0) | (not whole) & (values > 2.0**150)
        return np.select([q == 1, beyond], [low, high], values)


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
    ends = np.asarray(law.support(), float)
    if ends.shape != (2,) or np.isnan(ends).any():
        raise ValueError(f"{name} must be one distribution, with valid parameters that are scalars")
    if hasattr(family, "xk"):
        return Empirical(family.xk + (ends[0] - family.xk[0]), family.pk)
    kinds = {kind.__name__ for kind in type(family).__mro__}
    if kinds & {"rv_discrete", "DiscreteDistribution"}:
        return LatticeMargin(law)
    if "CustomDistribution" in kinds or not type(family).__module__.startswith("scipy."):
        return MixedMargin(law)
    return ScipyMargin(law)

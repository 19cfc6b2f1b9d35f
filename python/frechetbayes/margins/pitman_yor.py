"""The Pitman-Yor process as a random margin."""

import numbers
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array
from ..data.numbers import floats, require, seeds
from ..draws.margin import Margin, MarginDraws
from ..warnings import ModelWarning, warn
from .bridge import BridgeDraws, Line
from .cells import Cells, ProcessCells
from .concentration import concentration_prior
from .dirichlet import DirichletProcess
from .empirical import Empirical
from .known import as_margin
from .mixture import Mixture
from .random import CentredMargin
from .restaurant import Seating

#: Draws keep their own table counts only while these fit in so many numbers.
_KEPT_TABLES = 2**24


def _number(value: Any, name: str) -> Array:
    array = floats(value, name)
    if array.ndim:
        raise TypeError(f"{name} must be one number, not an array of shape {array.shape}")
    return array


class PitmanYor(CentredMargin):
    """A random discrete law whose atoms fall off as a power, for data with many rare values.

    Its sticks are Beta(1 - d, c + i d); see Pitman and Yor, "The Two-Parameter Poisson-Dirichlet
    Distribution Derived from a Stable Subordinator". On data without ties the base keeps the
    weight d for ever, so the posterior is inconsistent, and `update` warns.

    Parameters
    ----------
    concentration
        c: a number above ``-discount``, a SciPy law, or None to learn it.
    discount
        d, at least 0 and below 1. With 0 this is the Dirichlet process.
    base
        The prior mean: a SciPy distribution, `Empirical` or `Mixture`.

    Examples
    --------
    >>> from scipy import stats
    >>> posterior = PitmanYor(1, 0.5, stats.uniform()).update([0.2, 0.2, 0.2], rng=0)
    >>> print(posterior.cdf(0.5).mean().round(1))
    0.8
    """

    def __init__(self, concentration: Any, discount: float, base: Any) -> None:
        d = _number(discount, "discount")
        require((d >= 0) & (d < 1), d, "discount", "be at least 0 and below 1")
        if isinstance(concentration, numbers.Number | np.ndarray):
            c = _number(concentration, "concentration")
            need = f"be finite and above minus the discount, {0 - d:g}"
            require(np.isfinite(c) & (c > -d), c, "concentration", need)
            concentration = float(c)
        elif concentration is not None:
            concentration = concentration_prior(concentration)
        self._discount, self._base = float(d), as_margin(base, "base")
        self._concentration = concentration

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {
            "concentration": self._concentration,
            "discount": self._discount,
            "base": self._base,
        }

    @cached_property
    def _seating(self) -> Seating:
        return Seating(self._concentration, self._discount, self._base, self._values)

    @cached_property
    def _dirichlet(self) -> DirichletProcess:
        """This process, if it has no discount."""
        return DirichletProcess(self._concentration, self._base).given(self._values)

    def _warn_of_fit(self, name: str) -> None:
        if not self._discount:
            self._dirichlet.exact.concentration.warn_of_tail()
        elif (seating := self._seating).few_ties():
            n, fresh = len(self._values), seating.fresh
            c = seating.typical[0]
            warn(
                f"{fresh:,} of the {n:,} values of {name} are distinct, and on such data a "
                f"discount is inconsistent: the base has weight "
                f"{(c + fresh * self._discount) / (c + n):.3g} in the posterior mean, and will "
                f"keep at least {self._discount * fresh / n:.3g} however many come. Use "
                "DirichletProcess(None, base) or PolyaTree(base)",
                ModelWarning,
            )

    def _shapes(self, c: Any, tables: Array) -> tuple[Any, Array]:
        """The Dirichlet shapes of the base's part and of each distinct value."""
        return c + self._discount * tables.sum(
            axis=-1
        ), self._seating.counts - self._discount * tables

    def _mean(self) -> Margin:
        if not len(self._values):
            return self._base
        rest, shapes = self._shapes(*self._seating.typical)
        seen = Empirical.of_distinct(self._seating.values, shapes)
        return Mixture([self._base, seen], [rest, shapes.sum()])

    def sample_batch(self, size: int, rng: np.random.Generator) -> MarginDraws:
        if not self._discount:
            return self._dirichlet.sample_batch(size, rng)
        seating = self._seating
        c = seating.concentrations(size, rng)
        varied = seating.shared.any() and size * len(seating.values) <= _KEPT_TABLES
        tables = seating.tables(c, rng) if varied else seating.typical[1][None]
        rest, shapes = self._shapes(c, tables)
        shares = rng.beta(rest, shapes.sum(axis=1)) if len(self._values) else np.ones(1)
        return BridgeDraws(
            self._mean(),
            Line(seating.values, self._base),
            shapes,
            seeds(rng, size),
            concentration=rest,
            discount=self._discount,
            base_shares=shares[:, None],
            parameters={"concentration": c} if seating.learned else None,
        )

    def cells(self) -> Cells:
        if not self._discount:
            return self._dirichlet.cells()
        seating = self._seating
        c, tables = seating.typical
        rest, shapes = self._shapes(c, tables)

        def drawn(size: int, rng: np.random.Generator) -> Array:
            return self._shapes(seating.concentrations(size, rng), tables)[0]

        atomless = seating.fresh == len(seating.values)
        concentration = drawn if seating.learned and atomless else float(rest)
        line = Line(seating.values, self._base)
        return ProcessCells(self._mean(), line, shapes, concentration, self._discount)

    def _title(self) -> str:
        c = self._concentration
        shown = f"{c:g}" if isinstance(c, float) else repr(c)
        return f"PitmanYor({shown}, {self._discount:g}, {self._base!r})"

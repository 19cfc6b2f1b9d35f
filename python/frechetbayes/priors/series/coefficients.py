"""The priors of a series' coefficients: independent laws, or a user's joint sampler."""

import numbers
from collections.abc import Callable, Sequence
from functools import cached_property
from typing import Any

import numpy as np

from ..._types import Array
from ...data.numbers import floats
from ...draws.margin import Margin
from ...immutable import Immutable
from ...laws.pieces import Pieces
from ...margins.empirical import Empirical
from ...margins.known import as_margin

#: A sum of bounds may pass 1 by this much, as ten times 0.1 can.
_ROUNDING = 1e-12

#: About how many pieces stand for a law that is neither uniform nor discrete.
_PIECES = 4096


def require_summable(sizes: Array, name: str) -> None:
    """Raise, naming the term at which the greatest absolute values add up to more than 1."""
    totals = np.cumsum(sizes)
    if not (good := totals <= 1 + _ROUNDING).all():
        term = np.argmin(good)
        raise ValueError(
            f"the coefficients must have absolute values that surely sum to at most 1, but "
            f"{name}[{term}] reaches {sizes[term]:.6g}, which brings the sum to "
            f"{totals[term]:.6g}; narrow it or the terms before it"
        )


def _pieces(law: Margin, least: float, most: float) -> Pieces:
    """Pieces that are short both in value and in probability, so that tails keep their digits."""
    levels = np.linspace(0.0, 1.0, _PIECES + 1)
    if law.atoms is None:
        values = np.clip(np.append(law.ppf(levels), least + (most - least) * levels), least, most)
        shares = np.append(levels, law.cdf(values[len(levels) :]))
        length = ((values - least) / (most - least) + shares) / 2
        order = np.argsort(length)
        knots = np.unique(np.interp(levels, length[order], values[order]))
        (below, through), above = law.spans(knots), law.sf(knots)
        atoms = through - below
        between = np.where(
            through[:-1] < 0.5, below[1:] - through[:-1], -np.diff(above) - atoms[1:]
        )
    else:
        knots, atoms = law.atoms
        between = np.zeros(len(knots) - 1)
    # A heavy atom is repeated, so that a sampler that moves among the pieces finds it.
    copies = np.ceil(atoms * _PIECES / 2).astype(int)
    repeats = np.stack([copies, np.append(between > 0, 0)], axis=1).ravel()
    widths = np.stack([0 * knots, np.append(np.diff(knots), 0)], axis=1)
    mass = np.stack([atoms / np.maximum(copies, 1), np.append(between, 0)], axis=1)
    low, widths, mass = (np.repeat(a.ravel(), repeats) for a in (np.repeat(knots, 2), widths, mass))
    return Pieces(low, widths, mass / mass.sum())


def _law(law: Any, name: str) -> Pieces:
    margin = Empirical([law]) if isinstance(law, numbers.Real) else as_margin(law, name)
    least, most = margin.ppf(np.array([0.0, 1.0]))
    if not (np.isfinite(least) and np.isfinite(most)):
        raise ValueError(
            f"{name} must be bounded, so that the density surely stays positive, but it ranges "
            f"from {least:g} to {most:g}; truncate it"
        )
    levels = (np.arange(257) / 256) ** 1.5
    if least == most or np.abs(margin.cdf(least + (most - least) * levels) - levels).max() < 1e-12:
        return Pieces.uniform(least, most)
    return _pieces(margin, least, most)


class Independent(Immutable):
    """One law for each coefficient."""

    def __init__(self, laws: Sequence[Pieces]) -> None:
        self.laws = tuple(laws)

    @classmethod
    def checked(cls, laws: Sequence[Any]) -> "Independent":
        prior = cls([_law(law, f"coefficients[{d}]") for d, law in enumerate(laws)])
        require_summable(np.abs(prior.supports).max(axis=1), "coefficients")
        return prior

    @cached_property
    def supports(self) -> Array:
        """Of shape (terms, 2)."""
        return np.array([law.support for law in self.laws])

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        return np.stack([law.ppf(rng.random(size)) for law in self.laws], axis=1)

    def limits(self, slopes: Array) -> tuple[Array, Array]:
        """The least and greatest values of ``slopes @ U``."""
        ends = slopes[..., None] * self.supports
        return ends.min(axis=-1).sum(axis=-1), ends.max(axis=-1).sum(axis=-1)


class Dependent(Immutable):
    """``sampler(rng)`` returns all the coefficients. Every draw is checked."""

    def __init__(self, sampler: Callable[[np.random.Generator], Any], terms: int) -> None:
        self.sampler, self.terms = sampler, terms
        first, again = (self.sample(100, np.random.default_rng(0)) for _ in range(2))
        if (first != again).any():
            raise ValueError(
                "coefficients must take all its randomness from the rng that it is given"
            )

    def sample(self, size: int, rng: np.random.Generator) -> Array:
        draws = np.empty((size, self.terms))
        for row in draws:
            values = floats(self.sampler(rng), "the result of coefficients")
            if values.size != self.terms:
                raise ValueError(
                    f"coefficients must return {self.terms} numbers, one for each term, "
                    f"not {values.size}"
                )
            row[:] = values.ravel()
        require_summable(
            np.abs(draws[np.abs(draws).sum(axis=1).argmax()]), "a draw of coefficients"
        )
        return draws

    def limits(self, slopes: Array) -> tuple[Array, Array]:
        """Bounds on ``slopes @ U``, from the range of each coefficient over many draws."""
        draws = self.sample(4000, np.random.default_rng(0))
        box = Independent([Pieces.uniform(column.min(), column.max()) for column in draws.T])
        least, most = box.limits(slopes)
        ball = np.abs(slopes).max(axis=-1)
        return np.maximum(least, -ball), np.minimum(most, ball)

"""The prior: the random effects that make up a table's logarithm, and their sizes.

Every standard deviation here is a prior median. Its logarithm moves with standard normal
hyperparameters, each by the loading that stands beside its name.
"""

import itertools
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from scipy import optimize, special

from .._types import Array
from .constraints import placed, summed

#: The smooth terms of an ordered variable reach this degree, in two-way and in larger tables.
_DEGREES = 7, 3

#: A table strays less from an older one than from independence, by about this factor.
CENTERED = 0.45

#: The log standard deviation of each cell's own effect has a normal part with this sd.
CELL_TAILS = 0.6

#: At an average share, this part of an effect's variance is inversely proportional to the share of
#: its category or cell. That multiplies no sd by more than the second number.
_SMALL_CELLS, _MOST_SPREAD = 0.6, 8.0

#: The sds of the unstructured interactions of a pair, by how many of its variables are ordered.
_PAIRS = 0.3, 0.15, 0.1
_TRIPLES, _CELLS = 0.15, 0.17

#: A pair's leading pattern must stand so many standard errors above the largest that chance gives.
_CLEAR = 2.0

#: A diagonal's median cell must stand so many above independence, and so many times the scatter
#: of the other cells. Its effect then has this sd.
_CLEAR_CELL, _DIAGONAL = 3.5, 3.0


class Term(NamedTuple):
    """Independent normal multiples of ``shapes``, for every category of the ``exchangeable`` axes.

    ``shapes`` has one function on its first axis for each ``sd``, and broadcasts against the table.
    """

    exchangeable: tuple[int, ...]
    shapes: Array
    sd: Array
    loadings: Mapping[str, float]


def term(
    variables: int,
    exchangeable: Sequence[int],
    sd: Array | float,
    loadings: Mapping[str, float],
    shapes: Array | None = None,
    axes: Sequence[int] = (),
) -> Term:
    """A term whose ``shapes`` vary along ``axes``; by default, the one constant function."""
    shapes = placed(np.ones(1) if shapes is None else shapes, axes, variables)
    return Term(tuple(exchangeable), shapes, np.broadcast_to(sd, len(shapes)), loadings)


def spreads(shares: Array) -> Array:
    """Small categories and cells stray further from any pattern than large ones."""
    squares = 1 - _SMALL_CELLS + _SMALL_CELLS / np.maximum(shares.size * shares, 1e-100)
    return np.minimum(np.sqrt(squares), _MOST_SPREAD)


def contrasts(shares: Array) -> Array:
    """Functions whose standard normal multiples are independent effects, less their mean."""
    centred = np.diag(spreads(shares)) - (spreads(shares) * shares)[:, None]
    # Functions that are orthogonal under the shares are nearly uncorrelated in the posterior.
    weighted = centred * np.sqrt(shares + 1e-4 / len(shares))
    return np.linalg.eigh(weighted @ weighted.T)[1][:, :0:-1].T @ centred


def _scores(shares: Array) -> Array:
    """The mean of a standard normal variable within each category."""
    below, above = shares.cumsum()[:-1], shares[::-1].cumsum()[::-1][1:]
    heights = np.exp(-(special.ndtri(np.minimum(below, above)) ** 2) / 2)
    return -np.diff(heights, prepend=0, append=0) / np.sqrt(2 * np.pi) / shares


def _waves(shares: Array, degree: int) -> Array:
    """Cosines, averaged within each category, on a scale between the rank and the position."""
    degrees = np.arange(1, min(len(shares), degree + 1))[:, None]
    widths = (shares + 1 / len(shares)) / 2
    middles = widths.cumsum() - widths / 2
    return np.sqrt(2) * np.cos(np.pi * degrees * middles) * np.sinc(degrees * widths / 2)


def _bowl(shares: Array) -> Array:
    """The squared score less its regression on the score, at about variance 1 and bounded."""
    scores = np.clip(_scores(shares), -2.5, 2.5)
    scores -= shares @ scores
    bowl = scores**2 - shares @ scores**2
    bowl -= shares @ (bowl * scores) / (shares @ scores**2 + 1e-300) * scores
    return np.clip(bowl / np.sqrt(shares @ bowl**2 + 0.02), -5, 5)


#: The sds of some functions, the hyperparameter that moves them, its loading, and the functions.
_Shapes = tuple[Array | float, str, float, Array]


def _surfaces(rows: Array, columns: Array, degree: int) -> list[_Shapes]:
    """The patterns of two ordered variables."""
    s, t = _scores(rows)[:, None], _scores(columns)
    p, q = _bowl(rows)[:, None], _bowl(columns)
    a, b = _waves(rows, degree), _waves(columns, degree)
    j, h = np.nonzero(np.add.outer(np.arange(len(a)), np.arange(len(b))) <= degree)
    decay = ((j + 1) * (h + 1)) ** -1.4 * np.where(j == h, 1, 0.75)
    return [
        # A Gaussian copula's term, and two that fall more slowly away from either diagonal.
        (0.55, "trend", 1.0, (s * t)[None]),
        (0.45, "trend", 0.9, np.sqrt(0.4 + np.stack([s - t, s + t]) ** 2)),
        # The extreme categories may go together, or with one end of the other variable.
        (np.array([0.1, 0.08, 0.08]), "smooth", 0.6, np.stack([p * q, p * t, s * q])),
        (0.2 * decay, "smooth", 1.1, a[j, :, None] * b[h, None, :]),
    ]


def _profiles(shares: Array, degree: int) -> list[_Shapes]:
    """Curves along an ordered variable, of which each category of another has its own multiples."""
    waves = _waves(shares, min(degree, 5))[: len(shares) - 2 or 1]
    return [
        (0.4, "trend", 0.9, _scores(shares)[None]),
        (0.25 / np.arange(1, len(waves) + 1), "smooth", 0.9, waves),
    ]


class Interactions:
    """The terms for variables with these ``shares``, of which some are ``ordered``."""

    def __init__(self, names: Sequence[str], shares: Sequence[Array], ordered: Sequence[bool]):
        self._names, self._shares, self._count = names, shares, len(shares)
        self._varied = [i for i, own in enumerate(shares) if len(own) > 1]
        self._ordered = [flag and len(own) > 2 for flag, own in zip(ordered, shares, strict=True)]
        self._two_way = len(self._varied) <= 2

    def pairs(self) -> Iterator[tuple[int, int]]:
        """Every two variables that have more than one category."""
        return itertools.combinations(self._varied, 2)

    def triples(self) -> Iterator[Term]:
        """The interactions of three variables; in a three-way table those are the cells' own."""
        for axes in itertools.combinations(self._varied, 3) if len(self._varied) > 3 else ():
            yield term(self._count, axes, _TRIPLES, {"triples": 0.5} | self._activity(axes))

    def cells(self, omitted: Sequence[Term]) -> tuple[float, Mapping[str, float]]:
        """The sd of the cells' own effects, which take in the ``omitted`` triples; its loadings."""
        # A few effects cannot tell how large effects are, so without a pattern they start wide.
        free = np.array([len(self._shares[i]) - 1 for i in self._varied])
        if self._two_way:
            ordered = self._ordered_of(self._varied)
            return _PAIRS[len(ordered)] if ordered else 0.35 + 1.2 / free.prod(), {"cells": 0.9}
        beyond_pairs = (free + 1).prod() - 1 - free.sum() - (free.sum() ** 2 - free @ free) / 2
        # A narrow hyperprior keeps these effects from vanishing, which protects unusual cells.
        sizes = [[len(self._shares[i]) for i in own.exchangeable] for own in omitted]
        pure = sum(np.prod(1 - 1 / np.array(own)) for own in sizes)
        sd = np.sqrt((_CELLS + 0.6 / beyond_pairs) ** 2 + pure * _TRIPLES**2)
        return sd, {"cells": 0.3 + 0.6 / np.sqrt(beyond_pairs)}

    def pair(self, axes: tuple[int, int]) -> list[Term]:
        """The interactions of two variables, but for those that are the cells' own."""
        ordered, degree = self._ordered_of(axes), _DEGREES[not self._two_way]
        shares, title = [self._shares[i] for i in ordered], self._title(axes)
        others, shared = [i for i in axes if i not in ordered], self._activity(axes)
        patterns = []
        if ordered:
            patterns = (
                _profiles(shares[0], degree) if others else _surfaces(shares[0], shares[1], degree)
            )
        size = 1.0 if self._two_way else 0.5
        terms = [
            term(self._count, others, size * sd, {kind + title: load} | shared, shapes, ordered)
            for sd, kind, load, shapes in patterns
        ]
        if not self._two_way:
            loadings = {"pair" + title: 0.7} | shared
            terms.append(term(self._count, axes, _PAIRS[len(ordered)], loadings))
        return terms

    def patterns(self, axes: tuple[int, int], counts: Array, expected: Array) -> list[Term]:
        """Terms that free a pair's leading patterns, where the ``counts`` show them beyond doubt.

        Independent effects would shrink such a pattern in every cell, and the errors would add up.
        """
        observed, size = summed(counts, axes, self._count), counts.sum()
        if min(observed.shape) < 3 or not size:
            return []
        rows, columns = observed.sum(axis=1) / size, observed.sum(axis=0) / size
        gaps = observed / size - summed(expected, axes, self._count)
        gaps -= np.outer(rows, gaps.sum(axis=0)) + np.outer(gaps.sum(axis=1), columns)
        # Rare categories are damped, as one individual in them would pass for a pattern.
        left, right = (np.sqrt(shares + 0.1 / len(shares)) for shares in (rows, columns))
        residuals = np.sqrt(size) * gaps / np.outer(left, right)

        # Each category may go with one of the other variable's, as on a diagonal.
        terms, matched = [], optimize.linear_sum_assignment(residuals, maximize=True)
        usual = np.maximum(observed - size * gaps, 0)
        excess = 2 * (np.sqrt(observed) - np.sqrt(usual))
        others = np.delete(excess, np.ravel_multi_index(matched, excess.shape))
        scatter = max(np.median(np.abs(others - np.median(others))) / special.ndtri(0.75), 1)
        if np.median(excess[matched]) > _CLEAR_CELL * scatter:
            diagonal = np.zeros((1, *observed.shape))
            diagonal[0][matched] = 1
            terms.append(term(self._count, (), _DIAGONAL, {}, diagonal, axes))
        # Scores with over a quarter of the degrees of freedom would fit much of the noise too.
        free = np.array(gaps.shape) - 1
        if self._ordered_of(axes) or 4 * (free.sum() - 1) > free.prod():
            return terms

        # A product of scores, as in correspondence analysis, enters by its derivatives in them.
        u, strengths, v = np.linalg.svd(residuals, full_matrices=False)
        # Independent effects, as large as the rest of the table shows, have a leading product too.
        scatter = max(np.linalg.norm(strengths[1:]) / np.sqrt((free - 1).prod()), 1)
        if strengths[0] > scatter * (np.sqrt(free).sum() + _CLEAR):
            sd, scores = strengths[0] / np.sqrt(size), (u[:, 0] / left, v[0] / right)
            for axis, other, own in zip(axes, axes[::-1], scores, strict=True):
                terms.append(term(self._count, [other], sd, {}, own[None], [axis]))
        return terms

    def _ordered_of(self, axes: Sequence[int]) -> list[int]:
        """Beside an ordered variable, two categories are in order either way round."""
        if not any(self._ordered[i] for i in axes):
            return []
        return [
            i for i in axes if self._ordered[i] or (self._two_way and len(self._shares[i]) == 2)
        ]

    def _activity(self, axes: Sequence[int]) -> dict[str, float]:
        """A variable that interacts strongly with one variable tends to do so with others."""
        return {} if self._two_way else {"variable" + self._title([i]): 0.3 for i in axes}

    def _title(self, axes: Sequence[int]) -> str:
        return "" if self._two_way else ": " + " × ".join(self._names[i] for i in axes)

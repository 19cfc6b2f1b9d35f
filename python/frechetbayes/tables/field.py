"""The prior: a Gaussian field on the cells, exponentiated and scaled to the margins."""

from typing import NamedTuple

import numpy as np
from scipy import special

from .._core import field as kernels
from .._types import Array
from ..draws.copula import blocks
from .support import Support

#: The smooth terms of an ordered side reach this degree.
_DEGREE = 7

#: Latent scores are sampled one by one, which only tables up to these sizes repay.
_MOST_SCORES, _MOST_SCORED_CELLS = 16, 1000


#: A table strays less from an older one than from independence, by about this factor.
_CENTERED = 0.45


class Term(NamedTuple):
    """Normal coefficients with these median sds, whose logarithms move with hyperparameters."""

    sd: Array | float
    loadings: dict[str, float]
    shapes: Array = np.empty((1, 0))


class Field(NamedTuple):
    """The prior as the sampler takes it: without empty categories, and perhaps transposed.

    The logarithm of a table is that of ``center``, plus an effect for each cell in proportion to
    its ``spreads``, plus each row's own multiples of the ``curves``, plus multiples of the
    ``features``. If ``latent``, one more curve has standard normal values. The log sds of all these
    are ``base + design @ hyper``, in that order, for standard normal hyperparameters.
    ``cells`` has each cell's flat position in the user's table, and ``free`` leaves out one column
    of each block.
    """

    rows: Array
    columns: Array
    center: Array
    spreads: Array
    curves: Array
    latent: bool
    features: Array
    free: Array
    base: Array
    design: Array
    hypers: tuple[str, ...]
    cells: Array

    @property
    def fixed(self) -> bool:
        """Whether the margins and the zeros leave only one table."""
        return np.count_nonzero(self.center) == len(self.rows) + len(self.free)

    @property
    def dimension(self) -> int:
        """The number of hyperparameters and latent scores."""
        return len(self.hypers) + self.latent * len(self.columns)

    def sample(self, size: int, rng: np.random.Generator) -> tuple[Array, Array]:
        """Independent tables from the prior, flattened, and their hyperparameters."""
        hyper = rng.standard_normal((size, len(self.hypers)))
        masses = np.empty((size, self.center.size))
        for part in blocks(size, 4 * self.center.size):
            fields = np.where(self.center > 0, self._log_tilts(hyper[part], rng), -np.inf)
            # Cells that lie further below their row's largest are as good as empty anyway.
            tilts = np.exp(np.maximum(fields - fields.max(axis=2, keepdims=True), -200))
            masses[part] = [
                _scaled(t, self.rows, self.columns).ravel() for t in self.center * tilts
            ]
        return masses, hyper

    def _log_tilts(self, hyper: Array, rng: np.random.Generator) -> Array:
        size, inner = len(hyper), len(self.base) - len(self.features)
        cells, lines, shared = np.split(
            np.exp(self.base + hyper @ self.design.T), [1, inner], axis=1
        )
        multiples = lines[:, None] * rng.standard_normal((size, len(self.rows), inner - 1))
        scores = rng.standard_normal((size, int(self.latent), len(self.columns)))
        return (
            cells[:, None] * self.spreads * rng.standard_normal((size, *self.center.shape))
            + multiples[..., : len(self.curves)] @ self.curves
            + multiples[..., len(self.curves) :] @ scores
            + np.tensordot(shared * rng.standard_normal(shared.shape), self.features, 1)
        )


def _scaled(matrix: Array, rows: Array, columns: Array) -> Array:
    scaled = kernels.scale(np.ascontiguousarray(matrix), rows, columns)
    if scaled is None:
        raise ValueError("center and zeros leave no table that can be scaled to rows and columns")
    return scaled


def _scores(shares: Array) -> Array:
    """The mean of a standard normal variable within each category."""
    below, above = shares.cumsum()[:-1], shares[::-1].cumsum()[::-1][1:]
    heights = np.exp(-(special.ndtri(np.minimum(below, above)) ** 2) / 2)
    return -np.diff(heights, prepend=0, append=0) / np.sqrt(2 * np.pi) / shares


def _waves(shares: Array) -> Array:
    """Cosines, averaged within each category, on a scale between the rank and the position."""
    degrees = np.arange(1, min(len(shares), _DEGREE + 1))[:, None]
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


def _surfaces(rows: Array, columns: Array) -> list[Term]:
    """The features of a table with two ordered sides."""
    s, t = _scores(rows)[:, None], _scores(columns)
    p, q = _bowl(rows)[:, None], _bowl(columns)
    a, b = _waves(rows), _waves(columns)
    j, h = np.nonzero(np.add.outer(np.arange(len(a)), np.arange(len(b))) <= _DEGREE)
    decay = ((j + 1) * (h + 1)) ** -1.4 * np.where(j == h, 1, 0.75)
    return [
        # A Gaussian copula's term, and two that fall more slowly away from either diagonal.
        Term(0.55, {"trend": 1.0}, (s * t)[None]),
        Term(0.45, {"trend": 0.9}, np.sqrt(0.4 + np.stack([s - t, s + t]) ** 2)),
        # The extreme categories may go together, or with one end of the other side.
        Term(np.array([0.1, 0.08, 0.08]), {"smooth": 0.6}, np.stack([p * q, p * t, s * q])),
        Term(0.2 * decay, {"smooth": 1.1}, a[j, :, None] * b[h, None, :]),
    ]


def _profiles(columns: Array) -> list[Term]:
    """The curves along ordered columns, of which each unordered row has its own multiples."""
    waves = _waves(columns)[:5]
    return [
        Term(0.4, {"trend": 0.9}, _scores(columns)[None]),
        Term(0.25 / np.arange(1, len(waves) + 1), {"smooth": 0.9}, waves),
    ]


def _filled(center: Array) -> Array:
    """An older table over independence. Empty cells are opened, as a sample can miss a cell."""
    if not center.any():
        raise ValueError("center must have mass in some cell that rows and columns allow")
    center = center / center.max()
    by_row, by_column = (np.maximum(center.sum(axis=axis), 1e-100) for axis in (1, 0))
    expected = np.outer(by_row, by_column) / center.sum()
    opened = np.where(center > 0, center, np.minimum(expected, center[center > 0].min() / 2))
    ratios = np.maximum(opened / expected, 1e-4)
    # A category that the older table lacks starts from independence.
    ratios[~center.any(axis=1)] = ratios[:, ~center.any(axis=0)] = 1
    return ratios


def field(support: Support, ordered: tuple[bool, bool], center: Array | None) -> Field:
    """The prior on the tables of ``support``, about independence or an older table."""
    sides = [np.flatnonzero(support.rows), np.flatnonzero(support.columns)]
    cells = np.arange(support.possible.size).reshape(support.possible.shape)[np.ix_(*sides)]
    rows, columns = support.rows[sides[0]], support.columns[sides[1]]
    parts = support.blocks[sides[1]]
    # Two categories are in order either way round.
    if any(flag and len(side) > 2 for flag, side in zip(ordered, sides, strict=True)):
        ordered = (ordered[0] or len(rows) == 2, ordered[1] or len(columns) == 2)
    # The sampler eliminates rows cheaply: they are the unordered side, or else the longer.
    if (ordered[0], -len(rows)) > (ordered[1], -len(columns)):
        parts = parts[support.possible.ravel()[cells].argmax(axis=1)]
        cells, rows, columns, ordered = cells.T.copy(), columns, rows, ordered[::-1]
    independent = np.outer(rows, columns)
    start = independent if center is None else independent * _filled(center.ravel()[cells])

    curves = _profiles(columns) if ordered[1] and not ordered[0] else []
    features = _surfaces(rows, columns) if ordered[0] else []
    latent = (
        not ordered[1] and 2 < len(columns) <= _MOST_SCORES and cells.size <= _MOST_SCORED_CELLS
    )
    if center is not None:
        # The older pattern may have grown stronger or weaker as a whole.
        logs = np.log(_scaled(start, rows, columns) / independent)
        features.append(Term(0.4, {"cells": 0.5}, logs[None]))
    # A few effects cannot tell how large effects are, so without a pattern they start wide.
    alone = 0.5 if center is not None else 0.5 + 1.5 / max((len(rows) - 1) * (len(columns) - 1), 1)
    own = 0.1 if ordered[0] else 0.15 if ordered[1] else 0.27 if latent else alone
    effects = Term(own, {"cells": 0.9})
    scored = [Term(0.45, {"association": 0.8})] * latent
    terms = [effects, *curves, *scored, *features]
    hypers = tuple(dict.fromkeys(name for term in terms for name in term.loadings))
    design = [[t.loadings.get(name, 0.0) for name in hypers] for t in terms for _ in t.shapes]
    sd = np.concatenate([np.broadcast_to(term.sd, len(term.shapes)) for term in terms])
    order = np.argsort(-columns, kind="stable")
    anchors = order[np.unique(parts[order], return_index=True)[1]]
    return Field(
        rows,
        columns,
        _scaled(start * support.possible.ravel()[cells], rows, columns),
        # Small cells stray further from any pattern than large ones.
        np.minimum((cells.size * independent) ** -0.2, 3),
        np.concatenate([np.empty((0, len(columns))), *(term.shapes for term in curves)]),
        latent,
        np.concatenate([np.empty((0, *cells.shape)), *(term.shapes for term in features)]),
        np.delete(np.arange(len(columns), dtype=np.uintp), anchors),
        np.log(sd if center is None else _CENTERED * sd),
        np.array(design),
        hypers,
        cells,
    )

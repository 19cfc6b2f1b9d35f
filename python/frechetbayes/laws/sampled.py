"""A law known through draws, which a large answer recomputes block by block."""

import math
from collections.abc import Callable, Hashable, Iterable
from functools import cached_property
from typing import Any

import numpy as np

from .._types import Array, Numbers
from ..data.numbers import MAX_ELEMENTS
from .arithmetic import Axes, Sample
from .base import Law

#: Answers with more numbers than this, over all draws, are streamed instead of kept.
KEPT_ELEMENTS = 2**24

#: Quantiles of a streamed answer take one pass over the draws for this many numbers.
_PASS_ELEMENTS = 2**26

#: So many elements are sorted at a time, which keeps them in the cache.
_SORTED_COLUMNS = 32


class SampledLaw(Law):
    """``size`` draws of an answer, which ``blocks()`` yields in order, a few at a time.

    ``chains`` says how many Markov chains of equal length the draws form, one after the other;
    0 means independent draws. ``ess`` bounds their effective number, where they were resampled.
    ``error`` is the numerical error that all the draws share. ``origin`` identifies the posterior,
    so that arithmetic can refuse to pair the draws of two. ``columns`` gives all the draws of a
    slice of the flattened elements, if that takes no pass over the blocks.
    """

    def __init__(
        self,
        blocks: Callable[[], Iterable[Array]],
        size: int,
        shape: tuple[int, ...],
        *,
        chains: int = 0,
        ess: float = math.inf,
        error: Numbers = 0.0,
        axes: Axes | None = None,
        origin: Hashable = None,
        columns: Callable[[slice], Array] | None = None,
    ) -> None:
        self._direct = columns
        self._size, self._shape, self._chains, self._ess = size, shape, chains, ess
        self._error, self.axes, self.origin = error, axes, origin
        self._source: Array | Callable[[], Iterable[Array]] = blocks
        if size * math.prod(shape) <= KEPT_ELEMENTS:
            self._source, self._direct = self.draws, None

    @classmethod
    def of(cls, draws: Array, **options: Any) -> "SampledLaw":
        """The law of draws that are already at hand; the options are the constructor's."""
        return cls(lambda: [draws], len(draws), draws.shape[1:], **options)

    @property
    def shape(self) -> tuple[int, ...]:
        return self._shape

    @property
    def draws(self) -> Array:
        if isinstance(self._source, np.ndarray):
            return self._source
        if self._size * math.prod(self._shape) > MAX_ELEMENTS:
            raise ValueError(
                f"{self._size} draws of shape {self._shape} exceed the limit of {MAX_ELEMENTS:,} "
                "numbers; use mean(), std() or interval(), which stream, or ask about fewer points"
            )
        draws = self._columns(slice(None)).reshape(self._size, *self._shape)
        draws.flags.writeable = False
        return draws

    @property
    def _sample(self) -> Sample:
        source = self._source
        blocks = (lambda: [source]) if isinstance(source, np.ndarray) else source
        return Sample(blocks, self._size, self._error, self.origin)

    def _derived(self, sample: Sample, shape: tuple[int, ...], axes: Axes | None) -> Law:
        blocks, size, error, origin = sample
        chains, ess = self._chains, self._ess
        return SampledLaw(
            blocks, size, shape, chains=chains, ess=ess, error=error, axes=axes, origin=origin
        )

    def _blocks(self) -> Iterable[Array]:
        return (
            block.reshape(len(block), math.prod(self._shape)) for block in self._sample.blocks()
        )

    def _columns(self, columns: slice) -> Array:
        if self._direct is not None:
            return self._direct(columns)
        out = np.empty((self._size, len(range(math.prod(self._shape))[columns])))
        row = 0
        for block in self._blocks():
            out[row : row + len(block)] = block[:, columns]
            row += len(block)
        return out

    def _by_columns(self, reduce: Callable[[Array], Array]) -> Array:
        """Apply a reduction that needs all the draws, to as many elements at a time as fit."""
        step = _SORTED_COLUMNS if self._direct else max(1, _PASS_ELEMENTS // self._size)
        starts = range(0, max(1, math.prod(self._shape)), step)
        parts = np.concatenate([reduce(self._columns(slice(i, i + step))) for i in starts], -1)
        return parts.reshape(parts.shape[:-1] + self._shape)

    @cached_property
    def _moments(self) -> tuple[Array, Array]:
        # Sums about the first draw do not cancel, and give a constant no variance at all.
        origin, total, squares = np.zeros((3, math.prod(self._shape)))
        with np.errstate(invalid="ignore", over="ignore"):
            for i, block in enumerate(self._blocks()):
                if i == 0:
                    origin = np.where(np.isfinite(block[0]), block[0], 0.0)
                shifted = block - origin
                total = total + shifted.sum(axis=0)
                squares = squares + np.einsum("de,de->e", shifted, shifted)
            shift = total / self._size
            variance = np.maximum(squares - total * shift, 0.0) / max(self._size - 1, 1)
        variance[np.isinf(shift)] = np.inf
        return (origin + shift).reshape(self._shape), variance.reshape(self._shape)

    def mean(self) -> Numbers:
        return self._moments[0].copy()[()]

    def var(self) -> Numbers:
        return self._moments[1].copy()[()]

    @cached_property
    def mcse(self) -> Numbers:
        effective: Numbers = self._size
        if self._chains and self._size >= 4 * self._chains:
            effective = self._by_columns(self._effective_draws)
        return np.sqrt(self.var() / np.minimum(effective, self._ess) + np.square(self._error))

    def _effective_draws(self, draws: Array) -> Array:
        from arviz_stats.base import array_stats

        effective = np.full(draws.shape[1], float(self._size))
        usable = np.isfinite(draws).all(axis=0) & (draws != draws[0]).any(axis=0)
        if usable.any():
            # ArviZ takes a narrow spread for a constant, whatever the scale of the answer.
            varied = draws[:, usable] - draws[0, usable]
            varied /= np.abs(varied).max(axis=0)
            chains = varied.T.reshape(usable.sum(), self._chains, -1)
            effective[usable] = array_stats.ess(chains, method="mean")
        return effective

    def _cdf(self, t: Array) -> Array:
        below = np.zeros((len(t), math.prod(self._shape)))
        for block in self._blocks():
            for row, level in zip(below, t, strict=True):
                row += np.where(np.isnan(block), np.nan, block <= level).sum(axis=0)
        return (below / self._size).reshape(len(t), *self._shape)

    def _ppf(self, q: Array) -> Array:
        # Order statistics, not interpolated: infinite draws and atoms stay what they are.
        ranks = np.quantile(np.arange(self._size), q, method="inverted_cdf").astype(int)

        def select(draws: Array) -> Array:
            quantiles = np.empty((len(q), draws.shape[1]))
            for start in range(0, draws.shape[1], _SORTED_COLUMNS):
                part = np.s_[:, start : start + _SORTED_COLUMNS]
                ordered = draws[part].T.copy()
                ordered.sort()
                quantiles[part] = np.where(np.isnan(ordered[:, -1]), np.nan, ordered[:, ranks].T)
            return quantiles

        return self._by_columns(select)

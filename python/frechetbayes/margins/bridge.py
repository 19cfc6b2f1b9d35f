"""Compact draws of discrete random margins, expanded only where they are asked."""

import copy
from collections.abc import Callable
from functools import partial
from typing import Any, Self

import numpy as np

from .._core import margins as kernels
from .._types import Array
from ..data.coding import NUMBERS, Coding
from ..data.numbers import seeds, thread_count
from ..draws.copula import blocks, rows_of
from ..draws.intervals import Intervals
from ..draws.margin import Margin, MarginDraws
from ..immutable import Immutable
from .empirical import Empirical


def descend(kernel: Callable[..., Array], seed: Array, asked: Array, upper: bool | None) -> Array:
    """The mass below each key, or above it if ``upper``; for None, the step at each level."""
    if len(seed) > 1 and len(asked) == 1:
        distinct, which = np.unique(asked[0], return_inverse=True)
        if len(distinct) < len(which):
            return descend(kernel, seed, distinct[None], upper).take(which, axis=1)
    rows = asked.reshape(1, -1) if len(seed) == 1 else asked
    # Short calls leave room for Ctrl-C.
    parts = [np.ascontiguousarray(rows[:, p]) for p in blocks(rows.shape[1], 8 * len(seed))]
    results = [
        kernel(seed, part if upper is None else (part, upper), thread_count())
        for part in parts or [rows]
    ]
    answers = results[0] if len(results) == 1 else np.hstack(results)
    return answers.reshape(asked.shape) if len(seed) == 1 else answers


class Line(Immutable):
    """The real line as a row of steps: one for each sample value, among the steps of a base.

    The base's levels are cut into 2**40 equal steps. A key is a number of steps passed.
    """

    def __init__(self, values: Array, base: Margin | None) -> None:
        self.values, self.base = values, base
        #: The key at the start of each value's step.
        self.places = np.arange(len(values), dtype=np.uint64)
        self.end = len(values)
        if base is not None:
            self.places += np.maximum.accumulate(self._steps(base.cdf(values), np.ceil))
            self.end += kernels.BASE_STEPS

    @staticmethod
    def _steps(levels: Array, rounding: np.ufunc) -> Array:
        return rounding(np.clip(levels, 0, 1) * kernels.BASE_STEPS).astype(np.uint64)

    def keys(self, t: Array, *, before: bool = False) -> Array:
        """The steps at or below ``t``; with ``before``, those below it."""
        passed = np.searchsorted(self.values, t, "left" if before else "right")
        keys = passed.astype(np.uint64, order="C")
        if self.base is None:
            return keys
        levels = self.base.spans(t).low if before else self.base.cdf(t)
        keys += self._steps(levels, np.floor if before else np.ceil)
        if len(self.values):
            # Rounding must not carry a key across the step of a neighbouring value.
            last = len(self.values) - 1
            np.maximum(keys, self.places[passed - 1] + 1, out=keys, where=passed > 0)
            np.minimum(keys, self.places[np.minimum(passed, last)], out=keys, where=passed <= last)
        return keys

    def at(self, keys: Array) -> Array:
        """The value of the step that starts at each key."""
        if self.base is None:
            return self.values[keys]
        passed = np.searchsorted(self.places, keys)
        sampled = passed < np.searchsorted(self.places, keys, "right")
        values = np.empty(keys.shape)
        values[sampled] = self.values[passed[sampled]]
        levels = (keys[~sampled] - passed[~sampled] + 0.5) / kernels.BASE_STEPS
        values[~sampled] = self.base.quantile(levels, 1 - levels)
        return values


class BridgeDraws(MarginDraws):
    """Measures with Dirichlet weights on a sample, and a Dirichlet process along a base.

    A draw is its cdf at a few knots and a seed. Between the knots it is a gamma bridge, which
    Beta splits down a binary tree give at any point, the same in every call.

    Parameters
    ----------
    reference
        See `MarginDraws.reference`.
    line
        The sample's values and the base.
    shapes
        The Dirichlet shape of each value, in one row or one for each draw.
    seed
        One for each draw.
    concentration
        Of the process along the base; one number, or one for each draw.
    discount
        Makes that a Pitman-Yor process. It allows no knots.
    knots
        Increasing keys of the line, without its two ends.
    levels
        The cdf at the knots, of shape (size, knots).
    base_shares
        The part of the mass of each of the knots + 1 pieces that is the base's.
    parameters
        See `MarginDraws.parameters`.
    """

    def __init__(
        self,
        reference: Margin,
        line: Line,
        shapes: Array,
        seed: Array,
        *,
        concentration: Array | float = 0.0,
        discount: float = 0.0,
        knots: Array | None = None,
        levels: Array | None = None,
        base_shares: Array | None = None,
        parameters: dict[str, Array] | None = None,
    ) -> None:
        self._reference, self._line, self._seeds = reference, line, seed
        shapes = np.atleast_2d(shapes)
        self._shapes = np.zeros((len(shapes), shapes.shape[1] + 1))
        np.cumsum(shapes, axis=1, out=self._shapes[:, 1:])
        self._concentration, self._discount = np.zeros(len(seed)) + concentration, discount
        self._knots = np.concatenate([[0], [] if knots is None else knots, [line.end]])
        self._knots = self._knots.astype(np.uint64)
        self._heights = with_ends(levels)
        shares = np.zeros((1, len(self._knots) - 1)) if base_shares is None else base_shares
        self._base_shares, self._parameters = np.ascontiguousarray(shares), parameters or {}

    @property
    def arguments(self) -> dict[str, Any]:
        """What the constructor takes to build this again."""
        return {
            "reference": self._reference,
            "line": self._line,
            "shapes": np.diff(self._shapes),
            "seed": self._seeds,
            "concentration": self._concentration,
            "discount": self._discount,
            "knots": self._knots[1:-1],
            "levels": self._heights[:, 1:-1],
            "base_shares": self._base_shares,
            "parameters": self._parameters,
        }

    @classmethod
    def bootstrap(
        cls,
        values: Array,
        counts: Array,
        size: int,
        rng: np.random.Generator,
        knots: Array | None = None,
        levels: Array | None = None,
    ) -> Self:
        """The draws of an unknown margin: the Bayesian bootstrap, given its cdf at some knots.

        ``knots`` increase from 1 to ``len(values) - 1``, and ``levels[d, j]`` is the
        mass that draw d puts on the first ``knots[j]`` distinct values.
        """
        draws = cls(
            Empirical.of_distinct(values, counts),
            Line(values, None),
            counts,
            seeds(rng, size),
            knots=knots,
            levels=levels,
        )
        draws.sample_range = float(values[0]), float(values[-1]), int(counts.sum())
        return draws

    @property
    def size(self) -> int:
        return len(self._seeds)

    @property
    def footprint(self) -> int:
        return 2 * len(self._knots)

    @property
    def parameters(self) -> dict[str, Array]:
        return self._parameters

    @property
    def reference(self) -> Margin:
        return self._reference

    def bounded(self, coding: Coding = NUMBERS) -> Self:
        """These draws, known to have no values beyond the sample's, which ``coding`` names."""
        reference = copy.copy(self._reference)
        reference.coding = coding
        return self._with(sample_range=None, coding=coding, _reference=reference)

    def take(self, index: slice | Array) -> Self:
        return self._with(
            _seeds=np.ascontiguousarray(self._seeds[index]),
            _concentration=np.ascontiguousarray(self._concentration[index]),
            _shapes=rows_of(self._shapes, index),
            _heights=rows_of(self._heights, index),
            _base_shares=rows_of(self._base_shares, index),
            _parameters={name: values[index] for name, values in self._parameters.items()},
        )

    def _ask(self, asked: Array, upper: bool | None = None) -> Array:
        kernel = partial(
            kernels.ask_bridges,
            (self._line.places, self._shapes),
            (self._concentration, self._discount),
            (self._knots, self._heights, self._base_shares),
        )
        return descend(kernel, self._seeds, asked, upper)

    def cdf(self, t: Array) -> Array:
        return self._ask(self._line.keys(t), False)

    def sf(self, t: Array) -> Array:
        return self._ask(self._line.keys(t), True)

    def spans(self, t: Array) -> Intervals:
        keys = np.concatenate([self._line.keys(t, before=True), self._line.keys(t)], axis=-1)
        low, high = np.split(self._ask(keys, False), 2, axis=-1)
        return Intervals(np.ascontiguousarray(low), np.ascontiguousarray(high))

    def log_density(self, t: Array) -> Array:
        base = self._line.base
        if base is None or base.atoms is None:
            kind = "an unknown margin" if base is None else "a discrete random margin"
            raise ValueError(
                f"{kind} has no density; ask .copula.pdf(u, v) for that of the copula, "
                "or cdf or probability for the joint law"
            )
        below, (low, high) = self._line.keys(t, before=True), self.spans(t)
        from_above = self._ask(below, True) - self.sf(t)
        with np.errstate(divide="ignore"):
            mass = np.log(np.where(low < 0.5, high - low, from_above))
        return np.where(base.log_density(t) > -np.inf, mass, -np.inf)

    def ppf(self, q: Array) -> Array:
        values = self._line.at(self._ask(np.maximum(q, np.finfo(float).tiny)))
        return np.where(q > 0, values, self._reference.ppf(np.zeros(1)))


def with_ends(levels: Array | None) -> Array:
    """Rows of levels between a 0 and a 1, made monotone against rounding."""
    inner = np.empty((1, 0)) if levels is None else np.clip(levels, 0, 1)
    ends = np.zeros((len(inner), 1))
    rows = np.hstack([ends, inner, ends + 1])
    return np.ascontiguousarray(np.maximum.accumulate(rows, axis=1))

"""Questions about one variable given the other."""

from collections.abc import Callable
from typing import Any

import numpy as np

from .._types import Array, Seed
from ..data.numbers import MAX_ELEMENTS, floats, generator, integer, probabilities, require
from ..data.pairs import aligned, broadcast
from ..draws.binned import Bins
from ..draws.grid import WHOLE, independence
from ..draws.intervals import Intervals
from ..draws.joint import JointDraws
from ..draws.margin import Margin
from ..draws.monotone import MonotoneDraws
from .coordinates import Ignored
from .cubature import adapt, from_signed_parts, signed_parts
from .mesh import Gridded
from .points import on_unit_square, pointwise, refuse_beyond_sample
from .question import Answer, Question, drawwise
from .resolution import Estimate, Tolerance, settle


class _Given:
    """The variable that was named, and its values."""

    def __init__(self, x: Any, y: Any, beside: Any = None, beside_name: str = "") -> None:
        if (x is None) == (y is None):
            raise TypeError("name exactly one of x= and y=: the variable to condition on")
        self.name, values = ("x", x) if y is None else ("y", y)
        self.values = floats(aligned(beside, values, (beside_name, self.name)), self.name)

    def oriented(self, draws: JointDraws) -> JointDraws:
        """The draws with the given variable first."""
        return draws if self.name == "x" else draws.transposed()

    def checked(self, draws: JointDraws) -> JointDraws:
        """The same, once the values are known to be possible."""
        draws = self.oriented(draws)
        refuse_beyond_sample(draws.x, self.values, self.name)
        if isinstance(draws.x, Margin) and self.values.size:
            least, greatest = draws.x.support
            values = self.values
            if not least <= values.min() <= values.max() <= greatest:
                need = f"lie in its margin's support, from {least:g} to {greatest:g}"
                require(~((values < least) | (values > greatest)), values, self.name, need)
        return draws


def _pointwise(
    name: str,
    argument: tuple[str, Array],
    given: _Given,
    answer: Callable[[JointDraws, Array, Array], Array],
    on_square: Any,
) -> Question:
    first, second = broadcast(argument[1], given.values, (argument[0], given.name))

    def ask(draws: JointDraws) -> Answer:
        direct = on_square and on_unit_square(given.oriented(draws), first, second, on_square)
        return direct or pointwise(given.checked(draws), first, second, answer)

    return Question(name, {argument[0]: first, given.name: second}, name == "conditional_cdf", ask)


def conditional_cdf(value: Any, x: Any, y: Any) -> Question:
    return _pointwise(
        "conditional_cdf",
        ("value", floats(value, "value")),
        _Given(x, y, value, "value"),
        lambda part, value, at: part.copulas.conditional_cdf(part.y.cdf(value), part.x.spans(at)),
        lambda copulas, v, u: copulas.conditional_cdf(v, Intervals.at(u)),
    )


def _ppf(draws: JointDraws, q: Array, at: Array) -> Array:
    return draws.y.ppf(draws.copulas.conditional_ppf(q, draws.x.spans(at)))


def conditional_ppf(q: Any, x: Any, y: Any) -> Question:
    levels = ("q", probabilities(q, "q"))
    return _pointwise("conditional_ppf", levels, _Given(x, y, q, "q"), _ppf, None)


def conditional_rvs(draws: JointDraws, size: int, x: Any, y: Any, rng: Seed) -> Array:
    given, stream = _Given(x, y), generator(rng)
    shape, count = given.values.shape, given.values.size
    size = integer(size, "size", 0, MAX_ELEMENTS // max(count, 1))
    require(~np.isnan(given.values), given.values, given.name, "not be missing")
    draws = given.checked(draws)
    if not size * count:
        return np.empty((size, *shape))
    chosen = draws.take(stream.permutation(draws.size)[:size])
    repeats = -(-size // chosen.size)
    at = np.tile(given.values.ravel(), repeats)[None]
    parts = [_ppf(p, stream.random((p.size, at.size)), at) for p in chosen.blocks(at.size)]
    values = np.concatenate(parts).reshape(chosen.size, repeats, count).swapaxes(0, 1)
    return values.reshape(-1, *shape)[:size]


def bin_means(margin: Margin, edges: Array, tolerance: float) -> Estimate:
    """The mean of a margin between each two levels of its cdf."""
    grid = Gridded(independence(), WHOLE, edges, Ignored(), margin)
    rule = adapt(grid, lambda _, y: y, tolerance)
    low, high = rule.mesh.y.spans(rule.y)
    bins = np.searchsorted(edges[1:-1], (low + high) / 2)
    with np.errstate(invalid="ignore"):
        totals = np.bincount(bins, rule.integrals, len(edges) - 1)
    if np.isnan(totals).any():
        raise ValueError("the conditional mean is undefined: its margin has no mean")
    return Estimate(totals / np.diff(edges), rule.error, rule.scale)


def _mean(draws: JointDraws, at: Array, cells: int, tolerance: float) -> Estimate:
    """E[Y | X = at] for a row of values, with Y taken at its mean within each bin."""
    if isinstance(draws.copulas, MonotoneDraws) and draws.known_margins:
        image = draws.copulas.image(draws.x.spans(at))
        bins = Bins(np.unique(np.concatenate([WHOLE, image.low[0], image.high[0]])), None)
    else:
        bins = Bins.of(draws.y, draws.copulas.resolved(cells)[2], cells)
    means = bin_means(draws.y.reference, bins.edges, tolerance / 100)
    columns = signed_parts(means.values).T

    def answer(part: JointDraws) -> Array:
        spans, levels = part.x.spans(at), bins.levels(part.y)
        sums = [part.copulas.conditional_expectation(spans, levels, c) for c in columns]
        values = from_signed_parts(np.stack(sums, axis=-1))
        if isinstance(part.copulas, MonotoneDraws):
            exact = _ppf(part, np.full((1, 1), 0.5), at)
            return np.where(spans.low == spans.high, exact, values)
        return values

    values = drawwise(draws, at.shape[1:], answer, len(bins.edges)).values()
    size = np.abs(np.where(np.isfinite(values), values, 0.0)).mean(axis=0)
    return Estimate(values, np.full(at.size, means.error), np.maximum(size, means.scale))


def conditional_mean(x: Any, y: Any) -> Question:
    given, limit = _Given(x, y), Tolerance.checked(None)
    present = ~np.isnan(given.values)

    def ask(draws: JointDraws) -> Answer:
        draws, at = given.checked(draws), given.values[present][None]
        if draws.size * present.size > MAX_ELEMENTS:
            raise ValueError(
                f"{given.name} has {present.size:,} values, too many for {draws.size} draws; "
                "ask about fewer, or ask predictive()"
            )
        values, error = np.full((draws.size, *present.shape), np.nan), np.zeros(present.shape)
        if at.size:
            found = settle(draws, lambda part, cells: _mean(part, at, cells, limit.relative), limit)
            values[:, present], error[present] = found.values(), found.error
        return Answer.of(values, error)

    return Question("conditional_mean", {given.name: given.values}, True, ask)

"""Questions about points: densities and distribution functions."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from .._types import Array
from ..draws.copula import CopulaDraws
from ..draws.joint import JointDraws
from ..draws.margin import MarginDraws
from ..draws.spans import Spans
from ..inputs.numbers import MAX_ELEMENTS
from ..inputs.pairs import points
from .question import Answer, Question


def refuse_beyond_sample(
    margin: MarginDraws, t: Array, name: str, *, below: bool = True, above: bool = True
) -> None:
    """Refuse finite values past the sample of an unknown margin, which has no mass there."""
    if margin.sample_range is not None:
        least, greatest, _ = margin.sample_range
        beyond = np.isfinite(t) & (below & (t < least) | above & (t > greatest))
        if beyond.any():
            raise ValueError(
                f"{name} has {t[beyond].flat[0]:g}, beyond the sample ({least:g} to {greatest:g}), "
                "where an unknown margin says nothing; declare a known or a random margin"
            )


def _inside(first: Array, second: Array) -> bool:
    """Whether all the points lie in the unit square, which no NaN does."""
    if first.size == 1:
        return 0 <= first.item() <= 1 and 0 <= second.item() <= 1
    return all(a.size and a.min() >= 0 and a.max() <= 1 for a in (first, second))


def pointwise(
    draws: JointDraws,
    first: Array,
    second: Array,
    answer: Callable[[JointDraws, Array, Array], Array],
    on_square: Callable[[CopulaDraws, Array, Array], Array] | None = None,
    cost: int = 0,
) -> Answer:
    """``answer`` at every pair of elements, with NaN where either is missing.

    ``on_square`` gives the same under uniform margins, for points of the unit square.
    ``cost`` is the working memory of a draw, in numbers, beside that of the points.
    """
    shape = first.shape
    if math.prod(shape) > MAX_ELEMENTS:
        raise ValueError(f"the points have shape {shape}, over the limit of {MAX_ELEMENTS:,}")
    first, second = first.reshape(1, -1), second.reshape(1, -1)
    if on_square is not None and draws.uniform_margins and _inside(first, second):

        def direct() -> Iterator[Array]:
            for part in draws.blocks(first.size):
                yield on_square(part.copulas, first, second).reshape(part.size, *shape)

        return Answer(direct, shape)
    present = ~(np.isnan(first[0]) | np.isnan(second[0]))
    arguments = (first, second) if present.all() else (first[:, present], second[:, present])

    def general() -> Iterator[Array]:
        for part in draws.blocks(present.size + cost):
            values = np.full((part.size, present.size), np.nan)
            if present.any():
                values[:, slice(None) if present.all() else present] = answer(part, *arguments)
            yield values.reshape(part.size, *shape)

    return Answer(general, shape)


def _logpdf(draws: JointDraws, x: Array, y: Array) -> Array:
    factors = draws.x.log_density(x), draws.y.log_density(y)
    with np.errstate(divide="ignore", invalid="ignore"):
        copula = np.log(draws.copulas.density(draws.x.spans(x), draws.y.spans(y)))
        # A zero factor wins over an infinite one.
        return np.nan_to_num(
            copula + factors[0] + factors[1], nan=-np.inf, posinf=np.inf, neginf=-np.inf
        )


def logpdf(x: Any, y: Any) -> Question:
    x, y = points(x, y)
    return Question("logpdf", {"x": x, "y": y}, False, lambda d: pointwise(d, x, y, _logpdf))


def pdf(x: Any, y: Any) -> Question:
    x, y = points(x, y)

    def ask(draws: JointDraws) -> Answer:
        return pointwise(
            draws,
            x,
            y,
            lambda part, x, y: np.exp(_logpdf(part, x, y)),
            lambda copulas, u, v: copulas.density(Spans.at(u), Spans.at(v)),
        )

    return Question("pdf", {"x": x, "y": y}, True, ask)


def cdf(x: Any, y: Any) -> Question:
    x, y = points(x, y)

    def ask(draws: JointDraws) -> Answer:
        refuse_beyond_sample(draws.x, x, "x", above=False)
        refuse_beyond_sample(draws.y, y, "y", above=False)
        return pointwise(
            draws,
            x,
            y,
            lambda part, x, y: part.copulas.cdf(part.x.cdf(x), part.y.cdf(y)),
            lambda copulas, u, v: copulas.cdf(u, v),
        )

    return Question("cdf", {"x": x, "y": y}, True, ask)


def sf(x: Any, y: Any) -> Question:
    x, y = points(x, y)

    def ask(draws: JointDraws) -> Answer:
        refuse_beyond_sample(draws.x, x, "x", below=False)
        refuse_beyond_sample(draws.y, y, "y", below=False)
        return pointwise(
            draws, x, y, lambda part, x, y: part.copulas.sf(part.x.sf(x), part.y.sf(y))
        )

    return Question("sf", {"x": x, "y": y}, True, ask)

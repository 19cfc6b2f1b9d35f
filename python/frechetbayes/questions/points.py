"""Questions about points: densities and distribution functions."""

from collections.abc import Callable, Iterator

import numpy as np

from .._types import Array
from ..data.coding import Coding
from ..draws.copula import CopulaDraws
from ..draws.intervals import Intervals
from ..draws.joint import JointDraws
from ..draws.margin import MarginDraws
from ..warnings import AccuracyWarning, warn
from .question import Answer, Question

#: A tail in which so many rows are expected holds none of them in only 2% of samples.
SAFE_ROWS = 4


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


def check_rows_beyond(margin: MarginDraws, tails: Array) -> None:
    """Warn of quantiles of an unknown margin that may well lie beyond its whole sample."""
    if margin.sample_range is not None and tails.size:
        rows = tails.min() * margin.sample_range[2]
        if rows < SAFE_ROWS - 0.5:
            warn(
                f"only about {rows:.1f} rows lie beyond this answer, and an unknown margin stops "
                "at the last of them, so the interval is cut short on that side; declare a known "
                "or a random margin",
                AccuracyWarning,
            )


def numbers_of(codes: Array, coding: Coding) -> Array:
    """The user's numbers for a variable's codes. Labels of text are refused."""
    if any(isinstance(label, str) for label in coding.labels):
        raise TypeError("this question needs numbers, and a variable has labels; ask cdf or sf")
    return np.asarray(coding.decode(codes), float)


def _inside(first: Array, second: Array) -> bool:
    """Whether all the points lie in the unit square, which no NaN does."""
    if first.size == 1:
        return 0 <= first.item() <= 1 and 0 <= second.item() <= 1
    # As integers, the bits of a NaN or a negative number all lie above those of 1.
    one = np.float64(1).view(np.uint64)
    return all(a.size and a.view(np.uint64).max() <= one for a in (first, second))


def _rows(draws: JointDraws, *arrays: Array) -> list[Array]:
    """Each array as one row. A law may stream later, by when the caller's own may have changed."""
    return [(array if draws.size == 1 else array.copy()).reshape(1, -1) for array in arrays]


def on_unit_square(
    draws: JointDraws,
    first: Array,
    second: Array,
    answer: Callable[[CopulaDraws, Array, Array], Array],
) -> Answer | None:
    """``answer`` of the copulas alone, if the margins are uniform and hold all the points."""
    if not (draws.uniform_margins and _inside(first, second)):
        return None
    rows = _rows(draws, first, second)

    def blocks() -> Iterator[Array]:
        for part in draws.blocks(first.size):
            yield answer(part.copulas, *rows).reshape(part.size, *first.shape)

    return Answer(blocks, first.shape)


def pointwise(
    draws: JointDraws,
    first: Array,
    second: Array,
    answer: Callable[[JointDraws, Array, Array], Array],
    cost: int = 0,
) -> Answer:
    """``answer`` at every pair of elements, with NaN where either is missing.

    ``cost`` is the working memory of a draw, in numbers, beside that of the points.
    """
    shape = first.shape
    first, second = _rows(draws, first, second)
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


def logpdf(x: Array, y: Array) -> Question:
    return Question("logpdf", {"x": x, "y": y}, False, lambda d: pointwise(d, x, y, _logpdf))


def pdf(x: Array, y: Array) -> Question:

    def ask(draws: JointDraws) -> Answer:
        direct = on_unit_square(
            draws, x, y, lambda c, u, v: c.density(Intervals.at(u), Intervals.at(v))
        )
        return direct or pointwise(draws, x, y, lambda part, x, y: np.exp(_logpdf(part, x, y)))

    return Question("pdf", {"x": x, "y": y}, True, ask)


def cdf(x: Array, y: Array) -> Question:

    def ask(draws: JointDraws) -> Answer:
        refuse_beyond_sample(draws.x, x, "x", above=False)
        refuse_beyond_sample(draws.y, y, "y", above=False)
        return on_unit_square(draws, x, y, lambda c, u, v: c.cdf(u, v)) or pointwise(
            draws, x, y, lambda part, x, y: part.copulas.cdf(part.x.cdf(x), part.y.cdf(y))
        )

    return Question("cdf", {"x": x, "y": y}, True, ask)


def sf(x: Array, y: Array) -> Question:

    def ask(draws: JointDraws) -> Answer:
        refuse_beyond_sample(draws.x, x, "x", below=False)
        refuse_beyond_sample(draws.y, y, "y", below=False)
        return pointwise(
            draws, x, y, lambda part, x, y: part.copulas.sf(part.x.sf(x), part.y.sf(y))
        )

    return Question("sf", {"x": x, "y": y}, True, ask)

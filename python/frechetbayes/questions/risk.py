"""Questions about joint extremes: tail dependence, return periods and their contours."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from .._types import Array
from ..data.numbers import integer, positive, probabilities, require
from ..draws.copula import CopulaDraws, blocks
from ..draws.joint import JointDraws
from ..laws.roots import crossing
from ..warnings import AccuracyWarning, warn
from . import environmental
from .points import SAFE_ROWS, check_rows_beyond, numbers_of, pointwise, refuse_beyond_sample
from .question import Answer, Question, drawwise

#: The name and labels of the last axis of a contour.
CONTOUR_AXIS = ("coordinate", ("x", "y"))

_KINDS = ("and", "or", "kendall")
_CLOSED = ("iform", "highest-density")

#: Kendall's function is integrated over this many strips.
_STRIPS = 40


def _checked_kind(kind: str, kinds: tuple[str, ...]) -> str:
    if not isinstance(kind, str) or kind not in kinds:
        listed = ", ".join(map(repr, kinds[:-1]))
        raise ValueError(f"kind must be {listed} or {kinds[-1]!r}, not {kind!r}")
    return kind


def _check_corner(copulas: CopulaDraws, u: Array, v: Array, upper: bool = True) -> None:
    """Warn if the distances ``u`` and ``v`` from a corner keep a point inside the corner cell."""
    width, height = copulas.corner(upper)
    inside = (u < width * (1 - 1e-9)) & (v < height * (1 - 1e-9)) & (u + v > 0)
    if width * height < 1 and inside.any():
        warn(
            f"this answer rests only on the grid's corner cell (the last {width:.2g} of x and "
            f"{height:.2g} of y), inside which the grid imposes independence; of the priors, "
            "Smooth() reaches furthest into the tails",
            AccuracyWarning,
        )


def tail_dependence(q: Any) -> Question:
    levels = probabilities(q, "q", ends=False)
    require(levels != 0.5, levels, "q", "be above 1/2 for the upper tail or below it for the lower")

    def answer(part: JointDraws, level: Array, tail: Array) -> Array:
        both = np.where(level > 0.5, part.copulas.sf(tail, tail), part.copulas.cdf(tail, tail))
        return both / tail

    def ask(draws: JointDraws) -> Answer:
        tails = np.minimum(levels, 1 - levels)
        for upper in (False, True):
            side = tails[(levels > 0.5) == upper]
            _check_corner(draws.copulas, side, side, upper)
        return pointwise(draws, levels, tails, answer)

    return Question("tail_dependence", {"q": levels}, True, ask)


def _either(copulas: CopulaDraws, above_u: Array, above_v: Array) -> Array:
    """1 - C(u, v), without its cancellation near the upper corner."""
    return above_u + above_v - _above(copulas, above_u, above_v)


def _above(copulas: CopulaDraws, above_u: Array, above_v: Array) -> Array:
    """`CopulaDraws.sf` for arguments that broadcast, with any axes after the first."""
    u, v = np.broadcast_arrays(above_u, above_v)
    return copulas.sf(u.reshape(len(u), -1), v.reshape(len(u), -1)).reshape(-1, *u.shape[1:])


def _kendall_tail(copulas: CopulaDraws, either: Array, strips: int = _STRIPS) -> Array:
    """P(C(U, V) > 1 - either), for a row of values a draw."""
    # The level curve bends most near its ends, so the strips narrow toward them.
    turns = np.sin(np.pi / 2 * np.linspace(0, 1, 2 * strips + 1)) ** 2
    either = either[..., None]
    sides, middles = either * turns[::2], either * turns[1::2]
    curve = crossing(
        lambda v: _either(copulas, middles[..., None], v) - either[..., None],
        either - middles,
        np.broadcast_to(either, middles.shape),
        rounds=2,
    )
    ends = _above(copulas, np.stack([sides[..., 1:], sides[..., :-1]], axis=1), curve[:, None])
    return (ends[:, 0] - ends[:, 1]).sum(axis=-1)


def _exceedance(copulas: CopulaDraws, above_u: Array, above_v: Array, kind: str) -> Array:
    if kind == "and":
        return copulas.sf(above_u, above_v)
    either = _either(copulas, above_u, above_v)
    if kind == "or":
        return either
    parts = blocks(either.shape[1], 24 * _STRIPS * len(either))
    return np.hstack([_kendall_tail(copulas, either[:, part]) for part in parts])


def return_period(x: Array, y: Array, kind: str, rate: float) -> Question:
    kind, rate = _checked_kind(kind, _KINDS), positive(rate, "rate")

    def answer(part: JointDraws, x: Array, y: Array) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return 1 / (rate * _exceedance(part.copulas, part.x.sf(x), part.y.sf(y), kind))

    def ask(draws: JointDraws) -> Answer:
        refuse_beyond_sample(draws.x, x, "x", below=False)
        refuse_beyond_sample(draws.y, y, "y", below=False)
        present = ~(np.isnan(x) | np.isnan(y))
        above = draws.x.reference.sf(x[present]), draws.y.reference.sf(y[present])
        _check_corner(draws.copulas, *above)
        return pointwise(draws, x, y, answer, cost=24 * _STRIPS * (kind == "kendall"))

    return Question("return_period", {"x": x, "y": y, "kind": kind, "rate": rate}, False, ask)


def _kendall_level(copulas: CopulaDraws, probability: float, start: Array) -> Array:
    """The value of 1 - C with this ``probability`` beyond it, as a column, from a first guess."""
    # In logarithms the mass is nearly linear, of slope 1 to 2, and never above its argument.
    target = np.log(probability)
    low, high = np.full((copulas.size, 1), target), np.zeros((copulas.size, 1))
    guess, last, slope = high + np.log(start), None, np.full(low.shape, 1.3)
    # Many draws differ by far more than the error of half the strips.
    strips = _STRIPS if copulas.size == 1 else _STRIPS // 2
    for _ in range(30):
        gap = np.log(np.maximum(_kendall_tail(copulas, np.exp(guess), strips), 1e-300)) - target
        low, high = np.where(gap < 0, guess, low), np.where(gap < 0, high, guess)
        if last is not None:
            moved = np.abs(guess - last[0]) > 1e-9
            slope[moved] = np.maximum((gap - last[1])[moved] / (guess - last[0])[moved], 1e-3)
        last, step = (guess, gap), guess - gap / slope
        guess = np.where((low <= step) & (step <= high), step, (low + high) / 2)
        # The step just taken leaves a small part of this gap.
        if (np.minimum(np.abs(gap), 10 * (high - low)) < 0.005).all():
            break
    return np.exp(guess)


def _turns(draws: JointDraws, level: float, both: bool, count: int) -> Array:
    """The directions of a contour's rays, which keep within the sample of an unknown margin."""
    first, last = (
        min(SAFE_ROWS / (level * m.sample_range[2]), 0.25) if m.sample_range and not both else 0
        for m in (draws.y, draws.x)
    )
    return first + (1 - first - last) * (np.arange(count) + 0.5) / count


def _contour(copulas: CopulaDraws, level: Array, both: bool, turn: Array) -> tuple[Array, Array]:
    """P(X > x) and P(Y > y) along the curve on which both, or either, have ``level``."""
    ray = np.stack([turn, 1 - turn]) / np.maximum(turn, 1 - turn)
    levels = level + 0 * turn
    if both:
        # The rays are straight in the logarithms of the two probabilities.
        def gap(scale: Array) -> Array:
            above = _above(copulas, *(np.exp(scale * r[..., None]) for r in ray))
            return np.log(np.maximum(above / levels[..., None], 1e-300))

        scale = crossing(gap, np.log(levels), np.zeros_like(levels), rounds=3)
        return np.exp(scale * ray[0]), np.exp(scale * ray[1])
    scale = crossing(
        lambda s: _either(copulas, *(s * r[..., None] for r in ray[::-1])) - levels[..., None],
        levels / 2,
        levels,
        rounds=2,
    )
    return scale * ray[1], scale * ray[0]


class _Contour:
    """A contour of one kind, planned on a typical draw.

    ``places`` say where its points lie: their angles if it is closed, and otherwise their rays.
    """

    def __init__(self, draws: JointDraws, probability: float, kind: str, count: int) -> None:
        for margin in (draws.x, draws.y):
            if margin.sample_range is not None and probability * margin.sample_range[2] < 1:
                raise ValueError(
                    f"period * rate is {1 / probability:g}, beyond the {margin.sample_range[2]} "
                    "rows, where an unknown margin says nothing; declare a known or random margin"
                )
        self._probability, self._kind, self.closed = probability, kind, kind in _CLOSED
        self._rays, self.cost = environmental.rays(draws), 24 * count
        if self.closed:
            self.places = environmental.angles(count)
            self.cost += 8 * math.prod(self._rays) * (kind != "iform")
            tails: Any = np.full((2, 1), probability)
        else:
            typical = draws.pilots(16).copulas.mean()
            self._start = np.array(probability**0.75)
            self._start = self._level(typical)
            self.places = _turns(draws, self._start.item(), kind == "and", count)
            self.cost += 24 * _STRIPS * (kind == "kendall")
            tails = _contour(typical, self._start, kind == "and", self.places[None])
        _check_corner(draws.copulas, *tails)
        for margin, tail in zip((draws.x, draws.y), tails, strict=True):
            check_rows_beyond(margin, tail)

    def _level(self, copulas: CopulaDraws) -> Array:
        if self._kind == "kendall":
            return _kendall_level(copulas, self._probability, self._start)
        return np.full((1, 1), self._probability)

    def curve(self, draws: JointDraws) -> Callable[[Array], tuple[Array, Array]]:
        """Gives the levels u and v of each draw's contour, at rows of places."""
        if self._kind == "iform":
            return partial(environmental.iform, draws.copulas, self._probability)
        if self.closed:
            return lambda angle: environmental.highest_density(
                draws, self._probability, angle[0], self._rays
            )
        level = self._level(draws.copulas)

        def levels(turns: Array) -> tuple[Array, Array]:
            above_x, above_y = _contour(draws.copulas, level, self._kind == "and", turns)
            return 1 - above_x, 1 - above_y

        return levels


def _points(draws: JointDraws, u: Array, v: Array) -> Array:
    x, y = numbers_of(draws.x.ppf(u), draws.x.coding), numbers_of(draws.y.ppf(v), draws.y.coding)
    return np.stack(np.broadcast_arrays(x, y), axis=-1)


def _probability(period: float, kind: str, rate: float) -> float:
    """The probability that one event lies beyond the contour."""
    events = positive(period, "period") * positive(rate, "rate")
    least = 2 if kind == "iform" else 1
    if not least < events <= 1e12:
        raise ValueError(f"period * rate must be above {least} and at most 1e12, not {events:g}")
    return 1 / events


def contour(period: float, kind: str, rate: float, count: int) -> Question:
    kind, count = _checked_kind(kind, _KINDS + _CLOSED), integer(count, "points", 2, 10_000)
    probability = _probability(period, kind, rate)

    def ask(draws: JointDraws) -> Answer:
        plan = _Contour(draws, probability, kind, count)
        answer = drawwise(
            draws, (count, 2), lambda p: _points(p, *plan.curve(p)(plan.places[None])), plan.cost
        )
        along = ("angle", np.degrees(plan.places)) if plan.closed else ("point", range(count))
        return answer._replace(axes=[along, CONTOUR_AXIS])

    arguments = {"period": period, "kind": kind, "rate": rate, "points": count}
    return Question("contour", arguments, False, ask)


def design_point(period: float, kind: str, rate: float) -> Question:
    if kind == "highest-density":
        raise ValueError("kind must not be 'highest-density', whose points are all equally dense")
    probability = _probability(period, _checked_kind(kind, (*_KINDS, "iform")), rate)

    def ask(draws: JointDraws) -> Answer:
        plan = _Contour(draws, probability, kind, 512 if draws.size == 1 else 40)

        def answer(part: JointDraws) -> Array:
            levels = environmental.densest(part, plan.curve(part), plan.places, plan.closed)
            return _points(part, *levels)[:, 0]

        return drawwise(draws, (2,), answer, plan.cost + 1024)._replace(axes=[CONTOUR_AXIS])

    return Question("design_point", {"period": period, "kind": kind, "rate": rate}, False, ask)

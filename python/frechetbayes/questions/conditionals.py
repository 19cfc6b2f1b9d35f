"""Questions about one variable given the other."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

import numpy as np

from .._types import Array, Seed
from ..data.alignment import aligned
from ..data.coding import NUMBERS, Coding
from ..data.numbers import MAX_ELEMENTS, generator, integer, probabilities, require
from ..data.pairs import broadcast
from ..draws.binned import Bins, bin_probabilities
from ..draws.copula import blocks, spread
from ..draws.grid import WHOLE, independence
from ..draws.intervals import Intervals
from ..draws.joint import JointDraws
from ..draws.margin import Margin
from ..warnings import AccuracyWarning, warn
from .coordinates import Ignored
from .cubature import adapt, from_signed_parts, signed_parts
from .curves import curve
from .extrapolation import functionals, limit
from .mesh import Gridded
from .points import numbers_of, on_unit_square, pointwise, refuse_beyond_sample
from .question import Answer, Question
from .requests import Tolerance, finite
from .resolution import Estimate, converged

Codings = Sequence[Coding]

_PLAIN = NUMBERS, NUMBERS

#: The bins of a regression curve are chosen on at most so many of its points.
_PILOT_POINTS = 256


def require_possible(draws: JointDraws, name: str, values: Array) -> None:
    """Refuse to condition on values of "x" or "y" that its margin rules out."""
    margin = draws.x if name == "x" else draws.y
    refuse_beyond_sample(margin, values, name)
    if isinstance(margin, Margin) and values.size:
        least, greatest = margin.support
        if not least <= values.min() <= values.max() <= greatest:
            need = f"lie in its margin's support, from {least:g} to {greatest:g}"
            require(~((values < least) | (values > greatest)), values, name, need)
        if draws.copulas.open_ended:
            tails = margin.sf(values[~np.isnan(values)])
            if ((tails > 0) & (tails < 1e-15)).any():
                warn(
                    f"{name} lies so far in its upper tail that its cdf rounds to 1, so the "
                    "copula is asked at the nearest level below that",
                    AccuracyWarning,
                )


class _Given:
    """The variable that was named, and its values; ``other`` codes the other variable."""

    def __init__(
        self, x: Any, y: Any, codings: Codings, beside: Any = None, beside_name: str = ""
    ) -> None:
        if (x is None) == (y is None):
            raise TypeError("name exactly one of x= and y=: the variable to condition on")
        self.name, values = ("x", x) if y is None else ("y", y)
        own, self.other = codings if y is None else codings[::-1]
        self.values = own.encode(aligned(beside, values, (beside_name, self.name)), self.name)

    def oriented(self, draws: JointDraws) -> JointDraws:
        """The draws with the given variable first."""
        return draws if self.name == "x" else draws.transposed()

    def checked(self, draws: JointDraws) -> JointDraws:
        """The same, once the values are known to be possible."""
        require_possible(draws, self.name, self.values)
        return self.oriented(draws)


def _pointwise(
    name: str,
    argument: tuple[str, Array],
    given: _Given,
    answer: Callable[[JointDraws, Array, Array], Array],
    on_square: Any = None,
) -> Question:
    first, second = broadcast(argument[1], given.values, (argument[0], given.name))

    def ask(draws: JointDraws) -> Answer:
        oriented = given.oriented(draws)
        if draws.size > 1:
            # A quantile of a discrete variable must stay on its values.
            stepped = name == "conditional_ppf" and oriented.y.reference.atoms is not None
            return (pointwise if stepped else curve)(given.checked(draws), first, second, answer)
        direct = on_square and on_unit_square(oriented, first, second, on_square)
        return direct or pointwise(given.checked(draws), first, second, answer)

    return Question(name, {argument[0]: first, given.name: second}, name == "conditional_cdf", ask)


def conditional_cdf(value: Any, x: Any, y: Any, codings: Codings = _PLAIN) -> Question:
    given = _Given(x, y, codings, value, "value")
    return _pointwise(
        "conditional_cdf",
        ("value", given.other.encode(value, "value")),
        given,
        lambda part, value, at: part.copulas.conditional_cdf(part.y.cdf(value), part.x.spans(at)),
        lambda copulas, v, u: copulas.conditional_cdf(v, Intervals.at(u)),
    )


def _ppf(draws: JointDraws, q: Array, at: Array) -> Array:
    return draws.y.ppf(draws.copulas.conditional_ppf(q, draws.x.spans(at)))


def conditional_ppf(q: Any, x: Any, y: Any, codings: Codings = _PLAIN) -> Question:
    levels = ("q", probabilities(q, "q"))
    given = _Given(x, y, codings, q, "q")

    def answer(part: JointDraws, q: Array, at: Array) -> Array:
        return numbers_of(_ppf(part, q, at), given.other)

    if not any(isinstance(label, str) for label in given.other.labels):
        return _pointwise("conditional_ppf", levels, given, answer)
    question = _pointwise("conditional_ppf", levels, given, _ppf)

    def labels(draws: JointDraws) -> Answer:
        if draws.size > 1:
            raise TypeError(
                "a quantile of labels is no number, so it has no Law; ask conditional_cdf, or "
                "predictive().conditional_ppf"
            )
        return Answer.of(given.other.decode(question.ask(draws).values()))

    return question._replace(ask=labels)


def conditional_rvs(
    draws: JointDraws, size: int, x: Any, y: Any, rng: Seed, codings: Codings = _PLAIN
) -> Array:
    given, stream = _Given(x, y, codings), generator(rng)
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
    return given.other.decode(values.reshape(-1, *shape)[:size])


class _Regression:
    """E[Y | X] on about ``cells`` bins of Y, with Y taken at its mean within each bin."""

    def __init__(
        self, draws: JointDraws, at: Array, cells: int, coding: Coding, tolerance: float
    ) -> None:
        edges = draws.copulas.conditional_edges(draws.x.reference.spans(at), cells)
        self._bins, self._tolerance = Bins.of(draws.y, edges, cells), tolerance
        edges = self._bins.edges
        grid = Gridded(independence(), WHOLE, edges, Ignored(), draws.y.reference)
        self._value = value = partial(numbers_of, coding=coding)
        rule = adapt(grid, lambda _, y: value(y), tolerance / 100)
        low, high = rule.mesh.y.intervals(rule.y)
        bins = np.searchsorted(edges[1:-1], (low + high) / 2)
        with np.errstate(invalid="ignore"):
            totals = np.bincount(bins, rule.integrals, len(edges) - 1)
        if np.isnan(totals).any():
            raise ValueError("the conditional mean is undefined: its margin has no mean")
        self._parts = signed_parts(totals / np.diff(edges))
        self.cost, self._error = len(edges), rule.error
        self._scale = float(np.abs(value(draws.y.reference.ppf(np.arange(1, 64) / 64))).mean())

    def means(self, draws: JointDraws, at: Array) -> tuple[Array, Array]:
        """For a row of values: the means, and their errors from beyond the outermost bins."""
        copulas, spans, levels = draws.copulas, draws.x.spans(at), self._bins.levels(draws.y)
        if copulas.open_ended and draws.known_margins:
            columns = np.vstack(functionals(self._parts[None], WHOLE, self._bins.edges)).T
            parts = [spans.take(np.s_[:, p]) for p in blocks(at.size, 16 * self.cost)]
            totals = np.vstack([bin_probabilities(copulas, u, levels)[0] @ columns for u in parts])
            values, beyond, _ = limit(totals.T, 0.01 * self._tolerance * self._scale)
            if np.isnan(values).any():
                raise ValueError("the conditional mean is undefined: it diverges both ways")
            return values[None], beyond
        sums = [copulas.conditional_expectation(spans, levels, c) for c in self._parts.T]
        values = sums[0] if len(sums) == 1 else from_signed_parts(np.stack(sums, axis=-1))
        if copulas.direction:
            exact = _ppf(draws, np.full((1, 1), 0.5), at)
            exact = self._value(exact.ravel()).reshape(exact.shape)
            values = np.where(spans.low == spans.high, exact, values)
        return values, np.zeros(at.size)

    def estimate(self, draws: JointDraws, at: Array) -> Estimate:
        values, beyond = self.means(draws, at)
        scale = np.maximum(np.abs(finite(values)).mean(axis=0), self._scale)
        return Estimate(values, np.full(at.size, self._error), scale, beyond=beyond)


def conditional_mean(x: Any, y: Any, codings: Codings = _PLAIN) -> Question:
    given, tolerance = _Given(x, y, codings), Tolerance.checked(None)
    distinct = np.unique(given.values[~np.isnan(given.values)])

    def ask(draws: JointDraws) -> Answer:
        draws, regressions = given.checked(draws), []
        count = _PILOT_POINTS if draws.size > 1 else len(distinct)
        at = np.union1d(distinct[spread(len(distinct), count)], distinct[-1:])[None]

        def estimate(part: JointDraws, cells: int) -> Estimate:
            regressions.append(
                _Regression(draws, distinct[None], cells, given.other, tolerance.relative)
            )
            return regressions[-1].estimate(part, at)

        if not at.size:
            return Answer.of(np.full((draws.size, *given.values.shape), np.nan))
        exact = draws.known_margins and draws.copulas.direction != 0
        pilots = converged(draws.pilots(32), estimate, tolerance, exact)
        nearest = np.minimum(np.searchsorted(at[0], given.values), at.size - 1)
        if draws.size == 1:
            return Answer.of(np.where(np.isnan(given.values), np.nan, pilots.values()[:, nearest]))
        answer = curve(
            draws,
            np.zeros(given.values.shape),
            given.values,
            lambda part, _, values: regressions[-1].means(part, values)[0],
            regressions[-1].cost,
        )
        return answer._replace(error=answer.error + pilots.error[nearest])

    return Question("conditional_mean", {given.name: given.values}, True, ask)

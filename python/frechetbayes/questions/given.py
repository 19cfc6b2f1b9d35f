"""A joint law of two variables, given an event or given values."""

from collections.abc import Callable, Sequence
from typing import TypeVar

import numpy as np

from .._types import Array
from ..data.coding import NUMBERS, Coding
from ..data.frames import as_table
from ..data.pairs import Interval
from ..draws.binned import NO_CUTS
from ..draws.copula import blocks
from ..draws.joint import JointDraws
from . import conditionals, integrals
from .cubature import verified_rule
from .domain import Domain
from .interface import Conditional
from .question import Question
from .requests import Condition, Integral

T = TypeVar("T")

#: Rows given an event come from so many of the draws, on a grid of so many cells a side.
_SAMPLED_DRAWS = 200
_SAMPLED_CELLS = 256

_MAX_PROPOSALS = 2**21


def ends(value: object, coding: Coding, name: str) -> tuple[float, float]:
    """A value or an `Interval` as (low, high]."""
    given = (value.low, value.high) if isinstance(value, Interval) else (value, value)
    low, high = (coding.encode(end, name) for end in given)
    if low.size != 1 or np.isnan([low, high]).any():
        raise ValueError(f"condition must give {name} one value or one Interval, not {value!r}")
    return low.item(), high.item()


def _domain(condition: Condition, codings: Sequence[Coding]) -> Domain:
    given = {axis: ends(v, codings[axis], "xy"[axis]) for axis, v in condition.values.items()}
    ranges = {axis: pair for axis, pair in given.items() if pair[0] < pair[1]}
    exact = [(axis, pair[0]) for axis, pair in given.items() if axis not in ranges]
    if len(exact) > 1:
        raise ValueError("condition fixes both variables, which leaves nothing to ask about")

    def inside(*columns: Array) -> Array:
        met = [(low < columns[a]) & (columns[a] <= high) for a, (low, high) in ranges.items()]
        return np.all(met, axis=0) * 1.0

    x, y = (np.array(ranges.get(axis, NO_CUTS)) for axis in (0, 1))
    cuts = x[np.isfinite(x)], y[np.isfinite(y)]
    return Domain(inside if ranges else condition.event, cuts, *(exact[0] if exact else ()))


class PairConditional(Conditional[T]):
    """``ask`` puts a question to the ``draws``, as their coupling does."""

    def __init__(
        self,
        ask: Callable[[Question], T],
        draws: JointDraws,
        condition: Condition,
        codings: Sequence[Coding],
    ) -> None:
        self._ask, self._draws, self._pair = ask, draws, codings or (NUMBERS, NUMBERS)
        self._domain = domain = _domain(condition, self._pair)
        if domain.given is not None:
            conditionals.require_possible(draws, "xy"[domain.given], np.array(domain.value))

    @property
    def _codings(self) -> Sequence[Coding]:
        return self._pair

    def _integral(self, request: Integral) -> T:
        return self._ask(integrals.question(request, self._domain))

    def _sample(self, size: int, rng: np.random.Generator) -> Array:
        domain = self._domain
        if domain.event is None and domain.given is not None:
            x, y = (None, domain.value) if domain.given else (domain.value, None)
            other = conditionals.conditional_rvs(self._draws, size, x, y, rng)
            rows = np.column_stack([np.full(size, domain.value), other][:: 1 - 2 * domain.given])
        else:
            rows = _rejection(self._draws, domain, size, rng)
        return as_table(rows, (None, None), self._pair, "")

    def __repr__(self) -> str:
        return "Conditional(ask probability, expect, quantile, shortfall or rvs)"


def _rejection(draws: JointDraws, domain: Domain, size: int, rng: np.random.Generator) -> Array:
    """Propose points in the leaves that meet the event, and keep those at which it is true."""
    event = domain.restricted(lambda x, y: np.ones(len(x)))
    draws = draws.take(np.sort(rng.permutation(draws.size)[:_SAMPLED_DRAWS]))
    cells = _SAMPLED_CELLS if draws.size == 1 else _SAMPLED_CELLS // 2
    grid = domain.cut_for(draws, event).grid(draws, cells)
    rule = verified_rule(grid, event, 1e-3, bounded=True)
    mesh, (u, v, _) = rule.mesh, rule.terms()
    weights = np.zeros(len(rule.x))
    for part in blocks(grid.copulas.size, grid.copulas.footprint + len(weights)):
        density = grid.copulas.take(part).density(u.take(None), v.take(None))
        probabilities = density @ rule.integrals
        weights += (1 / np.where(probabilities > 1e-200, probabilities, np.inf)) @ density
    integrals.possible(np.array([accepted := weights @ rule.integrals]))
    weights *= mesh.x.panels.mass[rule.x] * mesh.y.panels.mass[rule.y]
    rate, parts, missing = accepted / weights.sum(), [np.empty((0, 2))], size
    while missing > 0:
        count = int(min(1.2 * missing / rate + 16, _MAX_PROPOSALS))
        leaf = rng.choice(len(weights), count, p=weights / weights.sum())
        x, y = grid.points(
            mesh.x.quantiles(rule.x[leaf], rng.random(count)),
            mesh.y.quantiles(rule.y[leaf], rng.random(count)),
        )
        parts.append(np.column_stack([x, y])[event(x, y) > 0])
        missing -= len(parts[-1])
        if missing == size and len(parts) > 20:
            integrals.possible(np.zeros(1))
    return np.concatenate(parts)[:size]

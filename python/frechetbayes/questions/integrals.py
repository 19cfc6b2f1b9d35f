"""Questions about a function of both variables: probabilities, means, quantiles, shortfalls."""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import special

from .._types import Array
from ..data.numbers import probabilities, require
from ..draws.grid import independence
from ..draws.joint import JointDraws
from ..draws.monotone import MonotoneDraws
from .coordinates import Ignored, Logistic
from .cubature import integrate
from .mesh import Function, Gridded
from .points import check_rows_beyond
from .quantiles import tail_measures
from .question import Answer, Question
from .resolution import Estimate, Tolerance, checked_function, gridded, settle

_LEAST_TAIL = 1e-12


def _answer(
    draws: JointDraws,
    function: Function,
    tolerance: Tolerance,
    estimate: Callable[[Gridded, Function], Estimate],
) -> Answer:
    copulas, x, y = draws
    if isinstance(copulas, MonotoneDraws) and draws.known_margins:
        # All the mass lies on a curve: integrate along it, by the logit of U.
        sign, on_square = 1 if copulas.increasing else -1, function

        def function(logit: Array, _: Array) -> Array:
            return on_square(
                x.reference.quantile(special.expit(logit), special.expit(-logit)),
                y.reference.quantile(special.expit(sign * logit), special.expit(-sign * logit)),
            )

        draws = JointDraws(independence(), Logistic(), Ignored())
    return settle(draws, lambda part, cells: estimate(gridded(part, cells), function), tolerance)


def _stacked(answers: list[Answer], shape: tuple[int, ...], size: int) -> Answer:
    values = np.array([answer.values() for answer in answers]).reshape(-1, size)
    errors = np.reshape([answer.error for answer in answers], shape)
    return Answer.of(values.T.reshape(size, *shape), errors)


def _refuse_unseen(draws: JointDraws, event: Function) -> None:
    """Refuse an event that happens only beyond the sample of an unknown margin."""
    levels, far = (np.arange(64) + 0.5) / 64, 2.0 ** np.arange(-12, 60)
    probes = []
    for margin in (draws.x, draws.y):
        probe = margin.reference.ppf(levels)
        if margin.sample_range is not None:
            least, greatest, _ = margin.sample_range
            step = (greatest - least or 1.0) * far
            probe = np.concatenate([probe, least - step, greatest + step])
        probes.append(probe)
    if event(*(axis.ravel() for axis in np.meshgrid(*probes))).any():
        raise ValueError(
            "event happens only beyond the sample, where an unknown margin says nothing; "
            "declare a known or a random margin"
        )


def probability(event: Any, tolerance: float | None) -> Question:
    listed = isinstance(event, list | tuple)
    events = [checked_function(e, "event", event=True) for e in (event if listed else [event])]
    limit = Tolerance.checked(tolerance)

    def ask_one(draws: JointDraws, function: Function) -> Answer:
        answer = _answer(draws, function, limit, lambda g, f: integrate(g, f, limit.relative, True))
        values = np.clip(answer.values(), 0.0, 1.0)
        if (draws.x.sample_range or draws.y.sample_range) and not values.any():
            _refuse_unseen(draws, function)
        return Answer.of(values, answer.error)

    def ask(draws: JointDraws) -> Answer:
        answers = [ask_one(draws, function) for function in events]
        return _stacked(answers, (len(events),) if listed else (), draws.size)

    arguments = {"event": events if listed else events[0], "tolerance": tolerance}
    return Question("probability", arguments, True, ask)


def expect(f: Any, tolerance: float | None) -> Question:
    function, limit = checked_function(f, "f"), Tolerance.checked(tolerance)

    def ask(draws: JointDraws) -> Answer:
        return _answer(draws, function, limit, lambda g, f: integrate(g, f, limit.relative))

    return Question("expect", {"f": function, "tolerance": tolerance}, True, ask)


def tail_measure(name: str, f: Any, q: Any, tolerance: float | None) -> Question:
    """The "quantile" or the "shortfall" of ``f`` at each level."""
    function, limit = checked_function(f, "f"), Tolerance.checked(tolerance)
    levels = probabilities(q, "q", ends=False)
    tails = np.minimum(levels, 1 - levels)
    require(tails > 0.99 * _LEAST_TAIL, levels, "q", f"be at least {_LEAST_TAIL} from 0 and 1")

    def ask_one(draws: JointDraws, level: float) -> Answer:
        def estimate(grid: Gridded, function: Function) -> Estimate:
            return tail_measures(grid, function, level, limit, name == "shortfall")

        return _answer(draws, function, limit, estimate)

    def ask(draws: JointDraws) -> Answer:
        for margin in (draws.x, draws.y):
            if margin.sample_range is not None:
                n = margin.sample_range[2]
                need = f"leave at least 1/n = {1 / n:.2g} in the tail, under an unknown margin"
                require(tails * n >= 1 - 1e-9, levels, "q", need)
        check_rows_beyond(draws.x if draws.x.sample_range else draws.y, tails)
        return _stacked([ask_one(draws, level) for level in levels.flat], levels.shape, draws.size)

    return Question(name, {"f": function, "q": levels, "tolerance": tolerance}, False, ask)

"""Questions about a function of both variables: probabilities, means, quantiles, shortfalls."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from .._types import Array
from ..data.numbers import require
from ..draws.joint import JointDraws
from .cubature import integrate
from .domain import Domain
from .mesh import Function
from .points import check_rows_beyond
from .quantiles import tail_measures
from .question import Answer, Question
from .requests import Integral, finite
from .resolution import Estimate, converged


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


def _require_rows(draws: JointDraws, levels: Array) -> None:
    """Refuse quantiles beyond the sample of an unknown margin, and warn of those near its end."""
    tails = np.minimum(levels, 1 - levels)
    for margin in (draws.x, draws.y):
        if margin.sample_range is not None:
            n = margin.sample_range[2]
            need = f"leave at least 1/n = {1 / n:.2g} in the tail, under an unknown margin"
            require(tails * n >= 1 - 1e-9, levels, "q", need)
    check_rows_beyond(draws.x if draws.x.sample_range else draws.y, tails)


def require_possible(probabilities: Array) -> None:
    """Refuse a condition that some draws rule out, as they have no conditional law."""
    if impossible := np.count_nonzero(probabilities <= 0):
        where = "" if impossible == len(probabilities) else " in some of the draws"
        raise ValueError(
            f"condition has probability 0{where}; to condition on a value of a continuous variable "
            "give a mapping, such as {'x': 2.5}, and otherwise widen the event"
        )


def _one(
    draws: JointDraws, request: Integral, domain: Domain, function: Function, level: float | None
) -> Answer:
    """The answer for one function and one level."""
    domain, tolerance = domain.cut_for(draws, function), request.tolerance
    bounded = request.name == "probability"

    def estimate(part: JointDraws, cells: int) -> Estimate:
        grid, given = domain.grid(part, cells), None
        if domain.event is not None:
            given = integrate(grid, domain.event, tolerance.relative / 2, bounded=True)
            require_possible(given.values)
        if level is not None:
            return tail_measures(request.name, grid, function, level, tolerance, domain, given)
        relative = tolerance.relative / (1 if given is None else 2)
        total = integrate(grid, domain.restricted(function), relative, bounded)
        return total if given is None else _ratio(total, given)

    answer = converged(draws, estimate, tolerance, domain.is_exact(draws))
    if not bounded:
        return answer
    values = np.clip(answer.values(), 0.0, 1.0)
    if (draws.x.sample_range or draws.y.sample_range) and not values.any() and not domain.event:
        _refuse_unseen(draws, function)
    return Answer.of(values, answer.error)


def _ratio(total: Estimate, given: Estimate) -> Estimate:
    values, typical = total.values / given.values, given.values.mean()
    size = np.abs(finite(values)).mean()
    return Estimate(
        values,
        (total.error + size * given.error) / typical,
        total.scale / typical,
        total.simulated or given.simulated,
        (total.beyond + (size * given.beyond if size else 0.0)) / typical,
    )


def question(
    request: Integral, domain: Domain | None = None, names: Sequence[Any] = ()
) -> Question:
    """The question for a request. ``names`` label the variables of an allocation."""
    levels = [None] if request.levels is None else list(request.levels.flat)

    def ask(draws: JointDraws) -> Answer:
        if request.levels is not None:
            _require_rows(draws, request.levels)
        answers = [
            _one(draws, request, domain or Domain(), function, level)
            for function in request.functions
            for level in levels
        ]
        values = np.array([answer.values() for answer in answers])
        errors = np.array([np.broadcast_to(answer.error, answer.shape) for answer in answers])
        stacked = np.moveaxis(values, 0, min(1, values.ndim - 1)).reshape(
            draws.size, *request.shape
        )
        return Answer.of(stacked, errors.reshape(request.shape))._replace(axes=axes)

    axes = None
    if request.name == "allocation" and request.levels is not None and request.levels.ndim < 2:
        axes = [*[("q", request.levels)] * request.levels.ndim, ("variable", tuple(names))]
    if domain is not None:
        return Question("given", {"q": request.levels}, False, ask)
    listed = request.name == "probability" and request.shape
    arguments: dict[str, Any] = {
        "event" if request.name == "probability" else "f": request.functions
        if listed
        else request.functions[0],
        "q": request.levels,
        "tolerance": request.tolerance.relative if request.tolerance.strict else None,
    }
    return Question(request.name, arguments, request.levels is None, ask)


def expect(f: Any, tolerance: float | None) -> Question:
    return question(Integral.of_mean(f, tolerance))

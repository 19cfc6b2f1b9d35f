"""Questions about a function of both variables: probabilities, means, quantiles, shortfalls."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._types import Array
from ..data.numbers import require
from ..draws.joint import JointDraws
from ..warnings import AccuracyWarning, warn
from .cubature import integrate
from .domain import Domain
from .mesh import Function, Gridded
from .points import check_rows_beyond
from .quantiles import tail_measures
from .question import Answer, Question
from .requests import Integral, Tolerance, finite
from .resolution import LOOSE_TOLERANCE, Estimate, converged

#: A condition that is rarer than this in a draw is lost in rounding.
_LEAST_PROBABILITY = 1e-100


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


def possible(probabilities: Array) -> Array:
    """The positions of the draws that allow a condition; it is refused if there are none."""
    if not (probabilities > _LEAST_PROBABILITY).any():
        raise ValueError(
            "condition has probability 0; to condition on a value of a continuous variable "
            "give a mapping, such as {'x': 2.5}, and otherwise widen the event"
        )
    return np.flatnonzero(probabilities > _LEAST_PROBABILITY)


def _filled(values: Array) -> Array:
    """The answers, with other draws' in place of the NaN of any that rule a condition out."""
    missing = np.isnan(values)
    if missing.mean() > 0.5:
        warn(
            f"{missing.mean():.0%} of the draws rule out the condition, so the answer rests on the "
            f"other {np.count_nonzero(~missing)}",
            AccuracyWarning,
        )
    if missing.any():
        donors = np.random.default_rng(0).permutation(values[~missing])
        values[missing] = np.resize(donors, np.count_nonzero(missing))
    return values


def _one(
    draws: JointDraws, request: Integral, domain: Domain, function: Function, level: float | None
) -> Answer:
    """The answer for one function and one level."""
    domain, tolerance = domain.cut_for(draws, function), request.tolerance
    domain = domain if level is None else domain.cut_near(draws, function, level)
    bounded = request.name == "probability"

    def on_grid(grid: Gridded, given: Estimate | None, relative: float) -> Estimate:
        if level is not None:
            return tail_measures(request, grid, function, level, relative, domain, given)
        total = integrate(grid, domain.restricted(function), relative, bounded)
        return total if given is None else _ratio(total, given)

    def estimate(part: JointDraws, cells: int, relative: float) -> Estimate:
        grid = domain.grid(part, cells)
        if domain.event is None:
            return on_grid(grid, None, relative)
        given = integrate(grid, domain.event, relative / 2, bounded=True)
        values = np.full(part.size, np.nan)
        if part.size < draws.size and not (given.values > _LEAST_PROBABILITY).any():
            return given._replace(values=values)
        kept = possible(given.values)
        grid, unit = grid._replace(units=given.values), given.values[kept].mean()
        grid = grid.take(kept) if len(kept) < part.size else grid
        if given.values[kept].min() < unit / 100:
            # The draws that make the event rare need their own share of the attention.
            given = integrate(grid, domain.event, relative / 2, bounded=True)
        else:
            error, beyond = given.error / unit, given.beyond / unit
            given = given._replace(values=given.values[kept], error=error, beyond=beyond)
        result = on_grid(grid, given, relative / 2)
        values[kept] = result.values
        return result._replace(values=values)

    answer = converged(
        draws, _relaxed(draws, estimate, tolerance), tolerance, domain.is_exact(draws)
    )
    if domain.event is not None:
        answer = Answer.of(_filled(answer.values()), answer.error)
    if not bounded:
        return answer
    values = np.clip(answer.values(), 0.0, 1.0)
    if (draws.x.sample_range or draws.y.sample_range) and not values.any() and not domain.event:
        _refuse_unseen(draws, function)
    return Answer.of(values, answer.error)


def _relaxed(
    draws: JointDraws, estimate: Callable[[JointDraws, int, float], Estimate], tolerance: Tolerance
) -> Callable[[JointDraws, int], Estimate]:
    """``estimate`` to a relative error that follows the posterior sd, as each call shows it.

    A margin that is not known has a step at each row, and those are far too small to matter.
    """
    exacting = tolerance.strict or draws.known_margins or draws.size == 1
    relative = loosest = tolerance.relative if exacting else LOOSE_TOLERANCE / 3

    def relaxed(part: JointDraws, cells: int) -> Estimate:
        nonlocal relative
        while True:
            result, used = estimate(part, cells, relative), relative
            allowed = result.allowed(tolerance)
            wanted = np.min(allowed) / 3 / (result.scale or 1.0)
            relative = float(np.clip(wanted, tolerance.relative, loosest))
            if np.all(result.error <= 1.5 * allowed) or not relative < used / 2:
                return result

    return relaxed


def _ratio(total: Estimate, given: Estimate) -> Estimate:
    """The conditional mean. The errors of both integrals are in units of the condition's mass."""
    values = total.values / np.maximum(given.values, _LEAST_PROBABILITY)
    size = np.abs(finite(values)).mean()
    return Estimate(
        values,
        total.error + size * given.error,
        total.scale,
        total.simulated or given.simulated,
        total.beyond + (size * given.beyond if size else 0.0),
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
        values = np.stack([answer.values() for answer in answers] or [np.empty(draws.size)], axis=1)
        errors = np.array([np.broadcast_to(answer.error, answer.shape) for answer in answers])
        values = values[:, : len(answers)].reshape(draws.size, *request.shape)
        return Answer.of(values, errors.reshape(request.shape))._replace(axes=axes)

    axes: Any = None
    if request.name == "allocation" and request.levels is not None and request.levels.ndim < 2:
        axes = [*[("q", request.levels)] * request.levels.ndim, ("variable", tuple(names))]
    if domain is not None:
        return Question("given", {"q": request.levels}, False, ask)
    several = request.name == "probability" and request.shape
    functions = request.functions if several else request.functions[0]
    arguments: dict[str, Any] = {
        "event" if request.name == "probability" else "f": functions,
        "q": request.levels,
        "tolerance": request.tolerance.relative if request.tolerance.strict else None,
    }
    return Question(request.name, arguments, request.levels is None, ask)


def expect(f: Any, tolerance: float | None) -> Question:
    return question(Integral.of_mean(f, tolerance))

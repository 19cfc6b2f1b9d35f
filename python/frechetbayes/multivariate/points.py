"""Questions about points: densities and distribution functions."""

import math
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np
from scipy import special

from .._types import Array
from ..data.frames import as_array, split
from ..data.pairs import Column
from ..draws.copula import blocks
from ..questions.points import refuse_beyond_sample
from ..questions.question import Answer
from ..questions.requests import Tolerance
from .copulas import Rows
from .draws import Joints, stacked_rows
from .scores import orthant_side, score
from .simulation import Points, simulate

#: A density is averaged over so many points, in a row where three or more values are atoms.
_DENSITY_POINTS = 128
_LEAST_POINTS = 128


def read_points(joints: Joints, points: Any) -> Array:
    """The codes of a point or of rows of points, with the variables on the last axis."""
    width, labels = len(joints.names), joints.labels
    table = (
        split(points, "points") if hasattr(points, "columns") or hasattr(points, "keys") else None
    )
    if hasattr(points, "keys") and not (table and table.library):
        # A Series, which is one row of a frame.
        table = split({key: points[key] for key in points.keys()}, "points")  # noqa: SIM118
    if table is None:
        array = as_array(points, "points")
        columns = list(np.moveaxis(array, -1, 0)) if array.ndim else []
    elif all(table.names.count(name) == 1 for name in labels):
        columns = [table.columns[table.names.index(name)] for name in labels]
    elif None in joints.names or table.names == list(range(width)):
        columns = table.columns
    else:
        raise ValueError(f"points must have the columns {labels}, but has {table.names}")
    if len(columns) != width:
        raise ValueError(
            f"points must have a column for each of {width} variables, not {len(columns)}"
        )
    named = zip(joints.codings, columns, labels, strict=True)
    codes = [coding.encode(column, f"column {name!r} of points") for coding, column, name in named]
    return np.stack(np.broadcast_arrays(*codes), axis=-1)


def _at_points(codes: Array, size: int, answer: Callable[[Array], Answer]) -> Answer:
    """``answer`` of the rows that lack no coordinate, with NaN for the others."""
    shape, flat = codes.shape[:-1], codes.reshape(-1, codes.shape[-1])
    present = ~np.isnan(flat).any(axis=1)
    if not present.any():
        return Answer.of(np.full((size, *shape), np.nan))
    inner = answer(flat[present])

    def placed(values: Array) -> Array:
        out = np.full((len(values), math.prod(shape)), np.nan)
        out[:, present] = values
        return out.reshape(len(values), *shape)

    error = placed(np.zeros((1, present.sum())) + inner.error)[0]
    return Answer(lambda: map(placed, inner.blocks()), shape, error)


def density(joints: Joints, points: Any, rng: np.random.Generator, *, log: bool) -> Answer:
    """The density, which counts at atoms and at levels, or its logarithm."""
    noise = special.ndtri(Points(1 + len(joints.names), rng)(_DENSITY_POINTS))[None]

    def answer(codes: Array) -> Answer:
        def parts() -> Iterator[Array]:
            for part in joints.blocks(4 * codes.size):
                logs = np.hstack([_log_density(part, codes[own], noise) for own in runs])
                yield logs if log else np.exp(logs)

        runs = blocks(len(codes), 4 * codes.shape[1])
        return Answer(parts, (len(codes),))

    return _at_points(read_points(joints, points), joints.size, answer)


def _log_density(joints: Joints, codes: Array, noise: Array) -> Array:
    rows = joints.rows([Column(column, column) for column in codes.T])
    terms = [margin.log_density(codes[None, :, j]) for j, margin in joints.ordered.items()]
    with np.errstate(invalid="ignore"):
        total = sum(terms, joints.copulas.log_density(rows, noise))
    # A zero factor wins over an infinite one.
    return np.where(np.isnan(total), -np.inf, total)


def _orthants(joints: Joints, codes: Array, upper: bool) -> tuple[Rows, Array]:
    """The rows of scores below each point, or above it, and their log mass under independence."""
    ends, mass = [], np.zeros(1)
    for j, margin in joints.ordered.items():
        below, above = margin.cdf(codes[None, :, j]), margin.sf(codes[None, :, j])
        ends.append(orthant_side(score(below, above), upper=upper))
        with np.errstate(divide="ignore"):
            mass = mass + np.log(above if upper else below)
    return stacked_rows(ends, [], len(codes)), mass


def orthant(joints: Joints, points: Any, rng: np.random.Generator, *, upper: bool) -> Answer:
    """The probability that every variable is at most its coordinate, or that all exceed it."""
    if joints.categories:
        raise TypeError(
            f"{'sf' if upper else 'cdf'} needs ordered variables, and "
            f"{joints.labels[joints.categories[0]]!r} is an unordered category; leave it out with "
            "marginal, fix it with given, or use probability"
        )

    def answer(codes: Array) -> Answer:
        for j, margin in joints.ordered.items():
            name = f"column {joints.labels[j]!r} of points"
            refuse_beyond_sample(margin, codes[:, j], name, below=not upper, above=upper)

        def run(draws: Array, uniform: Array) -> Array:
            halves, parts = np.split(special.ndtri(uniform)[None], 2, axis=1), []
            for part in joints.take(draws).blocks(4 * codes.size):
                rows, mass = _orthants(part, codes, upper)
                both = [np.exp(mass + part.copulas.log_density(rows, half)) for half in halves]
                parts.append(np.array([np.mean(both, axis=0), *both]))
            return np.hstack(parts)

        noise, tolerance = Points(1 + codes.shape[1], rng), Tolerance.checked(None)
        if np.isfinite(codes).sum(axis=1).max() <= 2:
            # Two variables have a closed form, which ignores the points.
            return Answer.of(np.clip(run(np.arange(joints.size), noise(2))[0], 0, 1))
        values, error = simulate(joints.size, run, noise, tolerance, _LEAST_POINTS, len(codes))
        return Answer.of(np.clip(values, 0, 1), error)

    return _at_points(read_points(joints, points), joints.size, answer)

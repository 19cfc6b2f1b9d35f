"""From margins and rows to posterior draws."""

from collections.abc import Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from .._types import Array
from ..data.design import Design
from ..data.pairs import Column
from ..data.reader import Data
from ..draws.copula import spread
from ..draws.margin import Margin
from ..inference.mcmc import Diagnostics, Settings
from ..margins.coupling import completed
from ..margins.protocol import MarginModel, Observed, Variable
from ..report.misfit import margin_findings
from .bootstrap import bootstrapped
from .design import Weighting
from .draws import Joints, category_codes, labels, stacked_rows
from .margins import adjusted, in_family, matched, sampler_scores
from .sampler import sample_posterior

MAX_VARIABLES = 40
MAX_VALUES = 4 * 10**7
#: Over all the unordered categories.
MAX_LEVELS = 500

#: A margin is checked against so many rows.
_CHECKED_ROWS = 20_000


class Fit(NamedTuple):
    """Posterior draws, with what a summary says of the design and of any misfit."""

    joints: Joints
    diagnostics: Diagnostics
    notes: tuple[str, ...] = ()
    findings: tuple[str, ...] = ()


def titles(data: Data) -> list[str]:
    """What messages call the columns."""
    return [f"column {label!r}" for label in labels(data.names)]


def check_size(data: Data) -> None:
    """Refuse data beyond the limits."""
    width = len(data.columns)
    if width > MAX_VARIABLES:
        raise ValueError(f"the data must have at most {MAX_VARIABLES} columns, not {width}")
    if width * data.size > MAX_VALUES:
        raise ValueError(
            f"the data must have at most {MAX_VALUES:,} values, not {data.size:,} rows of {width}"
        )
    levels = [0 if coding.ordered else len(coding.labels) for coding in data.codings]
    if sum(levels) > MAX_LEVELS:
        raise ValueError(
            f"the unordered categories must have at most {MAX_LEVELS} levels in all, and "
            f"{titles(data)[np.argmax(levels)]} has {max(levels):,}; merge its rare levels, or "
            "drop it if it only names the rows"
        )


def observed(data: Data, j: int, weights: Array | None = None) -> Observed:
    """Column ``j``, as its margin takes it."""
    return Observed(data.columns[j], name=titles(data)[j], coding=data.codings[j], weights=weights)


def _misfits(margin: Margin, column: Column, name: str, weights: Array | None) -> list[str]:
    # Rows that are missing at random need not leave the rest with the margin's law.
    if column.missing.any():
        return []
    rows = spread(len(column.low), _CHECKED_ROWS)
    if weights is None:
        return margin_findings(margin, column.take(rows), name, len(rows))
    size = min(weights.sum(), weights[rows].sum() ** 2 / np.sum(weights[rows] ** 2))
    return margin_findings(margin, column.take(rows), name, size, weights[rows])


def infer(margins: Sequence[MarginModel], data: Data, design: Design, settings: Settings) -> Fit:
    """The posterior given all the rows; the prior if there are none."""
    weighting = Weighting.of(data, design)
    powers, margin_powers = weighting.powers, weighting.margins
    variables: dict[int, Variable] = {}
    findings: list[str] = []
    for j, (margin, column) in enumerate(zip(margins, data.columns, strict=True)):
        if margin.known is None and data.size and column.missing.all():
            raise ValueError(f"{titles(data)[j]} has no value at all, and its margin is not known")
        own = observed(data, j, margin_powers.get(j))
        margin.check(own.column, own)
        if margin.known is not None:
            findings += _misfits(margin.known, column, own.name, margin_powers.get(j))
        if data.codings[j].ordered:
            variables[j] = margin.observe(own)
    alone = {j: variable.sample(settings.size, settings.rng) for j, variable in variables.items()}
    categories = [j for j in range(len(margins)) if j not in variables]
    levels = tuple(len(data.codings[j].labels) for j in categories)
    scores = [sampler_scores(draws, data.columns[j]) for j, draws in alone.items()]
    rows = stacked_rows(scores, [category_codes(data.columns[j]) for j in categories], data.size)
    sampled = sample_posterior(rows, levels, weighting, settings)

    together, bodies = bootstrapped(variables, sampled, settings.rng), []
    for position, (j, variable) in enumerate(variables.items()):
        drawn, learned = together.get(j, alone[j]), variable.moves and data.size
        missing = np.average(data.columns[j].missing, weights=powers) if learned else 0.0
        if learned and (missing or weighting.sampling):
            drawn = adjusted(drawn, sampled, position, missing)
            drawn = in_family(drawn, variable, settings.rng) if alone[j].parameters else drawn
        elif learned and j not in together:
            drawn = matched(drawn, sampled, position, powers.sum() * (1 - missing))
        bodies.append(drawn)
    # The tails come after the gaps, which may have hidden one of them.
    whole = completed(list(variables.values()), bodies, settings.rng)
    draws = dict(zip(variables, whole, strict=True))
    shares = {
        c: np.diff(known.cdf(np.arange(levels[c], dtype=float)), prepend=0.0)
        for c, known in enumerate(margins[j].known for j in categories)
        if known is not None
    }
    in_order = tuple(map(draws.get, range(len(margins))))
    joints = Joints(sampled.copulas.raked(shares), in_order, data.names, data.codings, data.library)
    components = float(np.count_nonzero(joints.copulas.weights > 0.01) / joints.size)
    diagnostics = replace(sampled.diagnostics, choices={"components": round(components, 1)})
    return Fit(joints, diagnostics, weighting.notes, tuple(findings))

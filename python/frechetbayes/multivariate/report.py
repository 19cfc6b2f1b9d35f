"""The summary, the predictive check and the ArviZ form of many variables."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from .._types import Array, Seed
from ..data.design import Design
from ..data.numbers import floats, generator, integer
from ..data.reader import Data
from ..inference.mcmc import Diagnostics
from ..laws.base import Law
from ..margins.protocol import MarginModel
from ..report.checks import PredictiveCheck, by_chain
from ..report.data_summary import KEPT_ROWS, DataSummary
from ..report.summary import Summary, data_notes, diagnostics_note
from .draws import Joints
from .inference import Fit

#: A summary lists at most so many pairs.
_PAIRS = 15


def summary(fit: Fit, data: Data | None, rho: Law | None, models: Sequence[MarginModel]) -> Summary:
    """A row for each of the strongest pairs, and for each category its commonest level."""
    joints, rows, notes = fit.joints, [], [f"WARNING: {finding}" for finding in fit.findings]
    labels = joints.labels

    def row(name: str, draws: Array) -> list[str]:
        values = draws.mean(), draws.std(), *np.quantile(draws, [0.025, 0.975])
        return [name, *(f"{value:.3f}" for value in values)]

    if rho is not None:
        ordered, pairs = list(joints.ordered), np.transpose(np.triu_indices(rho.shape[0], 1))
        for j, k in pairs[np.argsort(-np.abs(rho.mean()[*pairs.T]))[:_PAIRS]]:
            name = f"Spearman's rho of {labels[ordered[j]]} and {labels[ordered[k]]}"
            rows.append(row(name, rho.draws[:, j, k]))
        if len(pairs) > _PAIRS:
            notes.append(f"These are the strongest of {len(pairs)} pairs; spearman_rho() has all.")
    for c, j in enumerate(joints.categories):
        shares = joints.copulas.shares(c)
        level = shares.mean(axis=0).argmax()
        rows.append(
            row(f"share of {labels[j]} = {joints.codings[j].labels[level]}", shares[:, level])
        )
    for label, model in zip(labels, models, strict=True):
        if model.known is not None:
            notes.append(f"The margin of {label} was held fixed: {model!r}.")
    if learned := [str(n) for n, model in zip(labels, models, strict=True) if model.known is None]:
        notes.append(f"Margins that were learned, with their uncertainty: {', '.join(learned)}.")
    title = "Prior"
    if data is not None:
        title = f"Posterior given {data.size:,} rows"
        incomplete = int(np.any([column.missing for column in data.columns], axis=0).sum())
        notes += data_notes(DataSummary(omitted=data.omitted, incomplete=incomplete))
    notes += [*fit.notes, diagnostics_note(fit.diagnostics)]
    header = ["", "mean", "sd", "2.5%", "97.5%"]
    return Summary.of(f"{title}: {len(labels)} variables", header, rows, notes)


def _rank_statistics(joints: Joints, codes: Array) -> dict[str, float]:
    """Features of the ranks that a poor copula would get wrong."""
    from scipy.stats import rankdata

    ranks = (rankdata(codes[:, list(joints.ordered)], axis=0) - 0.5) / len(codes) - 0.5
    labels, statistics = joints.labels, {}
    if ranks.shape[1] > 1:
        correlations = 12 * ranks.T @ ranks / len(ranks)
        np.fill_diagonal(correlations, 0.0)
        for j, own in zip(joints.ordered, correlations, strict=True):
            statistics[f"strongest rank correlation of {labels[j]}"] = np.abs(own).max()
        statistics["two or more high"] = np.mean((ranks > 0.45).sum(axis=1) > 1)
        statistics["two or more low"] = np.mean((ranks < -0.45).sum(axis=1) > 1)
        statistics["spread of the distances from the middle"] = np.mean(ranks**2, axis=1).std()
    for j in joints.categories:
        member = np.equal.outer(np.unique(codes[:, j]), codes[:, j])
        others = [
            np.equal.outer(codes[:, c], range(len(joints.codings[c].labels)))
            for c in joints.categories
            if c != j
        ]
        features = np.column_stack([np.sqrt(12) * ranks, *others])
        sums = member @ (features - features.mean(axis=0))
        statistics[f"variance explained by {labels[j]}"] = np.sum(
            sums**2 / member.sum(axis=1)[:, None]
        ) / len(codes)
    return statistics


def check(
    joints: Joints,
    data: Data,
    design: Design,
    statistic: Callable[..., Any] | None,
    replicates: int,
    rng: Seed,
) -> PredictiveCheck:
    """Some of the rows, completed by one draw, beside as many rows from each of other draws."""
    replicates, stream = integer(replicates, "replicates", 1, 10**6), generator(rng)
    if statistic is not None and not callable(statistic):
        raise TypeError(
            f"statistic must be a function of the columns, not {type(statistic).__name__}"
        )
    rows = np.sort(stream.permutation(data.size)[:KEPT_ROWS])
    if (weights := design.weights) is not None:
        # Thinning in proportion to the weights leaves a sample of the population.
        rows = np.flatnonzero(stream.random(data.size) * weights.max() < weights)[:KEPT_ROWS]

    def measure(codes: Array) -> Array:
        if statistic is None:
            return np.array(list(_rank_statistics(joints, codes).values()))
        columns = (
            coding.argument(own) for coding, own in zip(joints.codings, codes.T, strict=True)
        )
        return floats(statistic(*columns), "the result of statistic")

    first, *others = stream.integers(joints.size, size=(1 + replicates, 1))
    codes = joints.take(first).completed([column.take(rows) for column in data.columns], stream)
    replicated = [measure(joints.take(draw).sample(len(rows), stream)[0]) for draw in others]
    value = measure(codes)
    names = _rank_statistics(joints, codes) if statistic is None else map(str, range(value.size))
    return PredictiveCheck(tuple(names), value, np.array(replicated))


def datatree(joints: Joints, diagnostics: Diagnostics, fitted: bool) -> Any:
    """An xarray tree of each pair's Spearman's rho, the levels' shares and margins' parameters."""
    import xarray as xr

    names, ordered = joints.labels, list(joints.ordered)
    first, second = np.triu_indices(len(ordered), 1)
    values = {"spearman_rho": joints.copulas.rank_correlations()[:, 0, first, second]}
    pairs = zip(first, second, strict=True)
    labels = {"pair": [f"{names[ordered[j]]}, {names[ordered[k]]}" for j, k in pairs]}
    axes = {"spearman_rho": ["pair"]}
    for c, j in enumerate(joints.categories):
        shares, level = f"{names[j]}_shares", f"{names[j]}_level"
        values[shares], axes[shares] = joints.copulas.shares(c), [level]
        labels[level] = list(map(str, joints.codings[j].labels))
    for j, margin in joints.ordered.items():
        values |= {f"{names[j]}_{name}": draws for name, draws in margin.parameters.items()}
    draws = by_chain(values, diagnostics.chains, axes).assign_coords(labels)
    return xr.DataTree.from_dict({"posterior" if fitted else "prior": draws})

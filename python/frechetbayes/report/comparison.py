"""The choice between priors that were given the same data."""

from collections.abc import Iterator, Mapping
from itertools import zip_longest
from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..coupling import RandomCoupling
from ..data.pairs import Column
from ..draws.copula import blocks
from ..draws.margin import UNIFORM, Margin
from ..random_joint import UpdatablePair
from ..tables.prior import TablePosterior
from .checks import pointwise_log_likelihood
from .summary import Summary, Tabular

#: Above this Pareto shape, a row's leave-one-out score cannot be trusted.
_MAX_PARETO_K = 0.7


class Score(NamedTuple):
    """One posterior's row in a `Comparison`. All are natural logarithms.

    Attributes
    ----------
    log_evidence, log_evidence_error : float
        The log Bayes factor against independence, and its standard error.
    log_bayes_factor : float
        Against the posterior with the highest evidence.
    loo : float
        The leave-one-out log score, less that of independence.
    loo_difference, loo_difference_error : float
        Its difference from the best such score, and the standard error of that over the rows.
    unreliable_rows : int
        How many rows have importance weights too uneven for their score to be trusted.
    """

    log_evidence: float
    log_evidence_error: float
    log_bayes_factor: float
    loo: float
    loo_difference: float
    loo_difference_error: float
    unreliable_rows: int


class Comparison(Tabular, Mapping[Any, Score]):
    """The `Score` of each name, from the best leave-one-out score down. It prints as a table."""

    def __init__(self, scores: dict[Any, Score], notes: list[str]) -> None:
        self._scores, self._notes = scores, notes

    def __getitem__(self, name: Any) -> Score:
        return self._scores[name]

    def __iter__(self) -> Iterator[Any]:
        return iter(self._scores)

    def __len__(self) -> int:
        return len(self._scores)

    def to_frame(self) -> Any:
        """The scores as a table.

        Returns
        -------
        pandas.DataFrame
            A row for each name, and a column for each field of `Score`.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> posterior = fb.PermutationMixture(2, 2).update([0.1, 0.8], [0.2, 0.9], rng=0)
        >>> compare({"coarse": posterior}).to_frame().shape
        (1, 7)
        """
        import pandas as pd

        return pd.DataFrame(list(self.values()), index=list(self))

    def _summary(self) -> Summary:
        rows = [
            [
                str(name),
                f"{s.log_evidence:.2f} ± {s.log_evidence_error:.2f}",
                f"{s.log_bayes_factor:.2f}",
                f"{s.loo:.2f}",
                f"{s.loo_difference:.2f} ± {s.loo_difference_error:.2f}",
            ]
            for name, s in self.items()
        ]
        header = ["", "log evidence", "against best", "leave-one-out", "against best"]
        return Summary.of("Log scores against independence", header, rows, self._notes)


def _same_margin(first: Any, second: Any) -> bool:
    if isinstance(first, Margin) and isinstance(second, Margin):
        levels = (np.arange(997) + 0.5) / 997
        return np.allclose(first.ppf(levels), second.ppf(levels), rtol=1e-9, atol=0)
    return repr(first) == repr(second)


def _counts_design(posterior: Any) -> bool:
    return "effective_size" in posterior.diagnostics.choices


class _Pairs:
    """A posterior on joint laws, scored on the rows of ``first``, which has the same data.

    ``total`` is the effective number of rows, and ``weights`` add up to it. ``excess`` is how
    many times more the posterior took the rows to be worth.
    """

    def __init__(self, posterior: Any, first: Any) -> None:
        own, rows = posterior.sample.summary, first.sample.summary
        self._draws, self._rows, self._sample = posterior.batch, rows, first.sample
        self.total = self._sample.effective_size or rows.total
        self.excess = 1.0 if _counts_design(posterior) else rows.total / self.total
        self.independent_rows = self._sample.effective_size is None
        self._counts = _counts_design(first)
        self.data: object = own.digest
        self.design = posterior.sample.design.options
        self.margins = [margin.known or margin for margin in posterior.model.margins]
        if rows.counted:
            cells = posterior.sample.placed
            self._draws = self._draws._replace(x=UNIFORM, y=UNIFORM)
            self._rows = self._rows.with_rows(Column(*cells.u), Column(*cells.v))
            self.weights = cells.weights
        else:
            self.weights = self.total * rows.row_weights / rows.row_weights.sum()

    def error(self, deviations: Array) -> float:
        """The standard error of the weighted sum of scores, from their deviations."""
        rows, design = self._rows, self._sample.design
        if self._counts and len(deviations) == rows.total == design.rows:
            variance = self._sample.sampling().variance(deviations[:, None]).item()
            return float(np.sqrt(variance) * self.total / rows.total)
        seen = self.total if rows.counted else min(self.total, rows.worth)
        return float(np.sqrt(self.weights @ deviations**2 * self.total / seen))

    def log_likelihood(self, rows: slice) -> Array:
        chosen = self._rows.with_rows(self._rows.x.take(rows), self._rows.y.take(rows))
        return pointwise_log_likelihood(self._draws, chosen)


class _Cells:
    """A posterior on tables, whose rows are its occupied cells."""

    excess = 1.0

    def __init__(self, posterior: TablePosterior, counts: Array) -> None:
        self._posterior, self._cells = posterior, np.flatnonzero(counts)
        self.weights = counts.ravel()[self._cells]
        self.total, self.data = counts.sum(), counts.tolist()
        self.independent_rows = not _counts_design(posterior)
        self.design = posterior.sample.design.options
        self.margins = [
            (margin.axes, (margin.values / margin.values.sum()).round(8).tolist(), margin.size)
            for margin in posterior.layout.margins
        ]

    def error(self, deviations: Array) -> float:
        return float(np.sqrt(self.weights @ deviations**2))

    def log_likelihood(self, rows: slice) -> Array:
        return self._posterior.log_likelihood(self._cells[rows])


def _scored(posteriors: Mapping[Any, Any]) -> dict[Any, _Pairs | _Cells]:
    if not isinstance(posteriors, Mapping) or not posteriors:
        raise TypeError("posteriors must be a mapping from names to at least one posterior")
    models: dict[Any, _Pairs | _Cells] = {}
    # All are scored on one's rows, in whatever order their own came; it knows their design best.
    pairs = [p for p in posteriors.values() if isinstance(p, UpdatablePair)]
    pairs.sort(
        key=lambda p: (
            not p.sample.summary.total,
            not _counts_design(p),
            not p.sample.effective_size,
        )
    )
    for name, posterior in posteriors.items():
        if isinstance(posterior, TablePosterior) and posterior.observed is not None:
            models[name] = _Cells(posterior, posterior.observed)
        elif isinstance(posterior, UpdatablePair) and posterior.sample.summary.total:
            models[name] = _Pairs(posterior, pairs[0])
        else:
            raise TypeError(f"posteriors[{name!r}] must be a posterior, from update on pairs")
        (first, ours), theirs = next(iter(models.items())), models[name]
        if ours.data != theirs.data:
            raise ValueError(f"posteriors {first!r} and {name!r} were given different data")
        if set(ours.design) - {"serial"} != set(theirs.design) - {"serial"}:
            raise ValueError(
                f"posteriors {first!r} and {name!r} were given different designs, with the "
                f"options {ours.design} and {theirs.design}"
            )
        for position, (one, other) in enumerate(zip_longest(ours.margins, theirs.margins)):
            if not _same_margin(one, other):
                variable = "xy"[position] if position < 2 else f"position {position}"
                raise ValueError(
                    f"posteriors {first!r} and {name!r} have different margins for {variable}: "
                    f"{one!r} and {other!r}"
                )
    return models


def _importance_sampled(pointwise: Array) -> tuple[Array, Array]:
    """The score of each row of log likelihoods, and whether it is reliable."""
    from arviz_stats.base import array_stats

    draws = pointwise.shape[1]
    total = special.logsumexp(-pointwise, axis=1)
    scores = np.log(draws) - total
    effective = np.exp(2 * total - special.logsumexp(-2 * pointwise, axis=1))
    reliable = effective >= draws / 10
    # No Pareto law can be fitted to a tail of tied weights, so those stay as they are.
    tail = int(min(draws / 5, 3 * np.sqrt(draws)))
    least = np.sort(pointwise, axis=1)[:, [tail // 2, tail * 7 // 8, min(tail, draws - 1)]]
    untied = np.flatnonzero((np.diff(least) > 1e-10).all(axis=1) & (tail > 5))
    if len(untied):
        with np.errstate(all="ignore"):
            smoothed, shape, _ = array_stats.loo(pointwise[untied, None, :])
        fitted = np.isfinite(smoothed) & np.isfinite(shape)
        scores[untied[fitted]] = smoothed[fitted]
        reliable[untied[fitted]] = shape[fitted] <= _MAX_PARETO_K
    return scores, reliable


def _leave_one_out(model: _Pairs | _Cells, draws: int) -> tuple[Array, int]:
    """Each row's score, and how many of them are unreliable."""
    scores, unreliable = [], 0
    for rows in blocks(len(model.weights), draws // 8):
        pointwise = np.maximum(model.log_likelihood(rows), np.log(np.finfo(float).tiny))
        # Rows in one cell of a grid share their likelihood, which is smoothed only once.
        _, first, group = np.unique(pointwise.sum(axis=0), return_index=True, return_inverse=True)
        score, reliable = _importance_sampled(pointwise[:, first].T)
        # Draws that are too close together understate how much a row flatters its own fit.
        fitted = special.logsumexp(pointwise[:, first], axis=0) - np.log(draws)
        score -= (model.excess - 1) * (fitted - score)
        scores.append(score[group])
        unreliable += int((~reliable[group]).sum())
    return np.concatenate(scores), unreliable


def compare(posteriors: Mapping[Any, RandomCoupling | TablePosterior]) -> Comparison:
    """Bayes factors and leave-one-out scores of posteriors with the same data and margins.

    The evidence judges the prior as a whole; the leave-one-out score, by Pareto-smoothed
    importance sampling, judges how the posterior predicts. Beyond 5000 rows that score is
    estimated from an even selection of them. Rows that are weighted, clustered or serial count
    for their effective size, in the scores and in their errors.

    Parameters
    ----------
    posteriors : mapping
        From any names to posteriors.

    Returns
    -------
    Comparison
        It maps each name to a `Score`, from the best down, and prints as a table.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> pairs = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]).rvs(100, rng=0)
    >>> fits = {k: fb.PermutationMixture(k, k).update(pairs, rng=0) for k in (2, 3)}
    >>> list(compare(fits))
    [2, 3]
    """
    models = _scored(posteriors)
    first = next(iter(models.values()))
    weights, total = first.weights, first.total
    loo = {name: _leave_one_out(model, len(posteriors[name])) for name, model in models.items()}
    order = sorted(loo, key=lambda name: -(weights @ loo[name][0]))
    evidence = {name: p.log_evidence / models[name].excess for name, p in posteriors.items()}
    scores, notes = {}, []
    if not first.independent_rows:
        notes.append(f"The rows are no random sample, and count as {total:,.0f} independent ones.")
    for name in order:
        (pointwise, unreliable), excess = loo[name], models[name].excess
        gaps = pointwise - loo[order[0]][0]
        scores[name] = Score(
            evidence[name],
            posteriors[name].log_evidence_error / excess,
            evidence[name] - max(evidence.values()),
            float(weights @ pointwise),
            float(weights @ gaps),
            first.error(gaps - weights @ gaps / total),
            unreliable,
        )
        if excess > 1:
            notes.append(
                f"{name}: its evidence is rough, as it was scaled down to the effective size."
            )
        if unreliable:
            notes.append(f"{name}: the score is rough on {unreliable} of the rows.")
    return Comparison(scores, notes)

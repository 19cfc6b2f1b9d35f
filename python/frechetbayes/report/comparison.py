"""The choice between priors that were given the same data."""

from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np

from .._types import Array
from ..coupling import RandomCoupling
from ..data.pairs import Column
from ..draws.copula import blocks
from ..draws.margin import UNIFORM, Margin
from ..posterior import Updatable
from ..tables.prior import Table
from .checks import pointwise_log_likelihood
from .data_summary import DataSummary
from .summary import Summary

#: Above this Pareto shape, a row's leave-one-out score cannot be trusted.
_MAX_PARETO_K = 0.7


class Score(NamedTuple):
    """One posterior's row in a `Comparison`. All are natural logarithms.

    Attributes:
        log_evidence: The log Bayes factor against independence.
        log_evidence_error: Its standard error.
        log_bayes_factor: Against the posterior with the highest evidence.
        loo: The leave-one-out log score, less that of independence.
        loo_difference: From the best such score.
        loo_difference_error: The standard error of that difference over the rows.
        unreliable_rows: How many rows have a Pareto shape above 0.7.
    """

    log_evidence: float
    log_evidence_error: float
    log_bayes_factor: float
    loo: float
    loo_difference: float
    loo_difference_error: float
    unreliable_rows: int


class Comparison(Mapping[Any, Score]):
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
        """A pandas frame with one row for each name."""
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

    def __repr__(self) -> str:
        return self._summary()

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()


def _same_margin(first: Any, second: Any) -> bool:
    if isinstance(first, Margin) and isinstance(second, Margin):
        levels = (np.arange(997) + 0.5) / 997
        return np.allclose(first.ppf(levels), second.ppf(levels), rtol=1e-9, atol=0)
    return repr(first) == repr(second)


class _Pairs:
    """A posterior on joint laws, with the rows on which it is scored."""

    def __init__(self, posterior: Any, rows: DataSummary) -> None:
        self._draws, self._rows = posterior.batch, rows
        self.total, self.counted = posterior.sample.summary.total, rows.counted > 0
        self.data: object = posterior.sample.summary.digest
        self.margins = [margin.known or margin for margin in posterior.model.margins]
        if self.counted:
            cells = posterior.sample.placed
            self._draws = self._draws._replace(x=UNIFORM, y=UNIFORM)
            self._rows = self._rows.with_rows(Column(*cells.u), Column(*cells.v))
            self.weights = cells.weights
        else:
            self.weights = np.full(len(self._rows.x.low), self.total / len(self._rows.x.low))

    def log_likelihood(self, rows: slice) -> Array:
        chosen = self._rows.with_rows(self._rows.x.take(rows), self._rows.y.take(rows))
        return pointwise_log_likelihood(self._draws, chosen)


class _Cells:
    """A posterior on tables, whose rows are its occupied cells."""

    counted = True

    def __init__(self, posterior: Table) -> None:
        self._masses, self._cells = posterior._masses, np.nonzero(posterior._counts)
        self.weights = posterior._counts[self._cells]
        self.total, self.data = int(self.weights.sum()), posterior._counts.tolist()
        self._shares = self._masses[0].sum(axis=1), self._masses[0].sum(axis=0)
        self.margins = tuple(shares.round(8).tolist() for shares in self._shares)

    def log_likelihood(self, rows: slice) -> Array:
        j, h = (index[rows] for index in self._cells)
        return np.log(self._masses[:, j, h] / (self._shares[0][j] * self._shares[1][h]))


def _scored(posteriors: Mapping[Any, Any]) -> dict[Any, _Pairs | _Cells]:
    if not isinstance(posteriors, Mapping) or not posteriors:
        raise TypeError("posteriors must be a mapping from names to at least one posterior")
    found: dict[Any, _Pairs | _Cells] = {}
    rows = None
    for name, posterior in posteriors.items():
        if isinstance(posterior, Table) and posterior._fit:
            found[name] = _Cells(posterior)
        elif isinstance(posterior, Updatable) and posterior.sample.summary.total:
            # All are scored on the first one's rows, in whatever order their own came.
            rows = rows or posterior.sample.summary
            found[name] = _Pairs(posterior, rows)
        else:
            raise TypeError(f"posteriors[{name!r}] must be a posterior, from update on pairs")
        (first, ours), theirs = next(iter(found.items())), found[name]
        if ours.data != theirs.data:
            raise ValueError(
                f"posteriors {first!r} and {name!r} were given different data "
                f"({ours.total} and {theirs.total} observations)"
            )
        for variable, one, other in zip("xy", ours.margins, theirs.margins, strict=True):
            if not _same_margin(one, other):
                raise ValueError(
                    f"posteriors {first!r} and {name!r} have different margins for {variable}: "
                    f"{one!r} and {other!r}"
                )
    return found


def _leave_one_out(model: _Pairs | _Cells, draws: int) -> tuple[Array, int]:
    """Each row's score, and how many of them are unreliable."""
    from arviz_stats.base import array_stats

    scores, unreliable = [], 0
    for rows in blocks(len(model.weights), draws // 8):
        pointwise = model.log_likelihood(rows)
        # Rows in one cell of a grid share their likelihood, which is smoothed only once.
        _, first, group = np.unique(pointwise.sum(axis=0), return_index=True, return_inverse=True)
        distinct = pointwise[:, first].T
        score, shape = distinct[:, 0].copy(), np.zeros(len(first))
        varies = np.ptp(distinct, axis=1) > 1e-12
        if varies.any():
            with np.errstate(all="ignore"):
                score[varies], shape[varies], _ = array_stats.loo(distinct[varies, None, :])
        scores.append(score[group])
        unreliable += int((shape[group] > _MAX_PARETO_K).sum())
    return np.concatenate(scores), unreliable


def compare(posteriors: Mapping[Any, RandomCoupling | Table]) -> Comparison:
    """Bayes factors and leave-one-out scores of posteriors with the same data and margins.

    The evidence judges the prior as a whole; the leave-one-out score, by Pareto-smoothed
    importance sampling, judges how the posterior predicts. Beyond 5000 rows that score is
    estimated from an even selection of them.

    >>> import frechetbayes as fb
    >>> pairs = fb.Checkerboard([[0.45, 0.05], [0.05, 0.45]]).rvs(200, rng=0)
    >>> fits = {k: fb.PermutationMixture(k, k).update(pairs, rng=0) for k in (2, 3)}
    >>> list(compare(fits))
    [2, 3]
    """
    models = _scored(posteriors)
    first = next(iter(models.values()))
    weights, total = first.weights, first.total
    found = {name: _leave_one_out(model, len(posteriors[name])) for name, model in models.items()}
    order = sorted(found, key=lambda name: -(weights @ found[name][0]))
    evidence = max(posterior.log_evidence for posterior in posteriors.values())
    scores, notes = {}, []
    for name in order:
        (pointwise, unreliable), posterior = found[name], posteriors[name]
        gaps = pointwise - found[order[0]][0]
        variance = weights @ (gaps - weights @ gaps / total) ** 2 / total
        scores[name] = Score(
            posterior.log_evidence,
            posterior.log_evidence_error,
            posterior.log_evidence - evidence,
            float(weights @ pointwise),
            float(weights @ gaps),
            float(total * np.sqrt(variance / (total if first.counted else len(gaps)))),
            unreliable,
        )
        if unreliable:
            notes.append(f"{name}: the score is rough on {unreliable} of the rows.")
    return Comparison(scores, notes)

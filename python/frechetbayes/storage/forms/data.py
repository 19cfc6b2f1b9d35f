"""Forms of the data that a posterior holds."""

from typing import Any

import numpy as np

from ..._types import Array
from ...data.arguments import Labels
from ...data.coding import Coding
from ...data.pairs import Column, Interval
from ...draws.intervals import Intervals, Observations
from ...inference.model import Sample
from ...report.data_summary import DataSummary
from .. import checks
from ..form import declare


def _check_ends(low: Array, high: Array) -> None:
    (rows,) = checks.array(low, "low", np.floating, None, finite=False)
    if high is not low:
        checks.array(high, "high", np.floating, rows, finite=False)
        checks.require(low <= high, "low must not exceed high")


def _column(low: Array, high: Array) -> Column:
    _check_ends(low, high)
    return Column(low, high)


def _intervals(low: Array, high: Array) -> Intervals:
    _check_ends(low, high)
    checks.require((low >= 0) & (high <= 1 + 1e-9), "intervals must lie within [0, 1]")
    return Intervals(low, high)


def _rows(columns: Any, kind: type[Column | Intervals]) -> int:
    lengths = {len(checks.instance(column, "a column", kind).low) for column in columns}
    checks.require(len(lengths) == 1, "the columns must have one length")
    return lengths.pop()


def _observations(u: Intervals, v: Intervals, counts: Array | None) -> Observations:
    rows = _rows([u, v], Intervals)
    if counts is not None:
        checks.array(counts, "counts", np.floating, rows, low=0)
    return Observations(u, v, counts)


def _summary(effective_size: float | None = None, **fields: Any) -> DataSummary:
    summary = DataSummary(least_size=effective_size, **fields)
    rows = _rows([summary.x, summary.y], Column)
    if summary.weights is not None:
        checks.array(summary.weights, "weights", np.floating, rows, low=0)
    checks.require(0 <= summary.counted <= summary.total, "counted must lie between 0 and total")
    return summary


def _summary_fields(summary: DataSummary) -> dict[str, Any]:
    fields = summary._asdict()
    return {"effective_size": fields.pop("least_size")} | fields


def _sample(**fields: Any) -> Sample:
    sample = Sample(**fields)
    checks.instance(sample.summary, "summary", DataSummary)
    checks.instance(sample.placed, "placed", Observations)
    _rows(sample.columns, Column)
    return sample


def _ends(interval: Interval) -> dict[str, Any]:
    # Row labels have no form, so an interval that has them is refused and not stripped of them.
    labelled = {} if interval.index is None else {"index": interval.index}
    return {"low": interval.low, "high": interval.high} | labelled


def _labels(codes: Array, coding: Coding) -> Labels:
    count = len(checks.instance(coding, "coding", Coding).labels)
    checks.array(codes, "codes", np.number, None, low=0, high=count - 1)
    return Labels(codes, coding)


declare("Interval", Interval, _ends)
declare("coding", Coding)
declare("labels", Labels, ["codes", "coding"], _labels)
declare("column", Column, build=_column)
declare("intervals", Intervals, build=_intervals)
declare("observations", Observations, build=_observations)
declare("data-summary", DataSummary, _summary_fields, _summary)
declare("sample", Sample, build=_sample)

"""A table's law for people and for other libraries: summaries, wide tables, plots and trees."""

from typing import TYPE_CHECKING, Any

import numpy as np

from .._types import Array
from ..laws.sampled import SampledLaw
from ..report.checks import by_chain
from ..report.summary import Summary, diagnostics_note
from .layout import Layout
from .questions import index

if TYPE_CHECKING:
    from .random_table import RandomTable

#: A summary lists so many cells at most, and a plot of intervals shows so many.
_SUMMARY_CELLS, _PLOTTED_CELLS = 100, 40


def _largest(table: "RandomTable", count: int) -> tuple[Array, list[str], SampledLaw]:
    """The flat positions of the largest cells, their names, and the law of their counts."""
    layout, means = table.layout, table.predictive().mass()
    cells = np.sort(np.argsort(-means, axis=None, kind="stable")[:count])
    names = [
        ", ".join(str(variable.labels[i]) for variable, i in zip(layout.variables, at, strict=True))
        for at in zip(*np.unravel_index(cells, layout.shape), strict=True)
    ]
    draws = (layout.total or 1) * np.vstack([block[:, cells] for block in table.draws.blocks()])
    return cells, names, SampledLaw.of(draws, chains=table.diagnostics.chains)


def _figure(value: float) -> str:
    return f"{value:,.0f}" if abs(value) >= 1000 else f"{value:.4g}"


def _margins(layout: Layout) -> list[str]:
    known = [layout.title(margin.axes) for margin in layout.margins if margin.known]
    lines = [f"These margins were held fixed: {', '.join(dict.fromkeys(known))}."] * bool(known)
    lines += [
        f"The margin of {layout.title(margin.axes)} came from a sample of {margin.size:,.0f}."
        for margin in layout.margins
        if not margin.known
    ]
    return lines + [f"The margin of {layout.title([axis])} was unknown." for axis in layout.unknown]


def summary(table: "RandomTable") -> Summary:
    layout, observed, diagnostics = table.layout, table.observed, table.diagnostics
    cells, names, law = _largest(table, _SUMMARY_CELLS)
    seen = [
        f"{count:.0f}" for count in (0 * cells if observed is None else observed.ravel()[cells])
    ]
    measures = {}
    if len(layout.shape) == 2:
        measures["mutual information"] = table.mutual_information()
        if all(variable.ordered for variable in layout.variables):
            measures["Spearman's rho"] = table.spearman_rho()
    figures = np.vstack(
        [
            np.column_stack([x.mean(), x.std(), *x.interval(0.95), x.mcse])
            for x in (law, *measures.values())
        ]
    )
    rows = [
        [name, count, *map(_figure, values[:-1]), f"{values[-1]:.1g}"]
        for name, count, values in zip(
            [*names, *measures], seen + [""] * len(measures), figures, strict=True
        )
    ]
    unit = f"counts in a population of {layout.total:,.10g}" if layout.total else "shares"
    notes = [f"Cells are {unit}.", *_margins(layout), *table.notes, diagnostics_note(diagnostics)]
    if len(cells) < (size := int(np.prod(layout.shape))):
        notes.append(f"These are the largest of {size:,} cells; mass().to_frame() has all.")
    title = "Prior"
    if observed is not None:
        kind = "effective " * ("effective_size" in diagnostics.choices)
        title = f"Posterior given {observed.sum():,.0f} {kind}observations"
    header = ["", "sample", "mean", "sd", "2.5%", "97.5%", "mcse"]
    return Summary.of(f"{title}: {table!r}", header, rows, notes)


def crosstab(table: "RandomTable", rows: Any, columns: Any, given: Any, confidence: float) -> Any:
    import pandas as pd

    layout, every = table.layout, range(len(table.layout.shape))
    down = None if rows is None else layout.axes(rows, "rows")
    across = (
        max(set(every) - set(down or ()), default=0)
        if columns is None
        else layout.axis(columns, "columns")
    )
    down = tuple(axis for axis in every if axis != across) if down is None else down
    if not down or across in down:
        raise ValueError("rows and columns must be different variables, at least one each")
    if given not in (None, "rows", "columns"):
        raise ValueError(f"given must be 'rows', 'columns' or None, not {given!r}")
    margin, width = table.marginal(*down, across), layout.shape[across]

    def with_totals(block: Array) -> Array:
        tables = block.reshape(len(block), -1, width)
        for axis in 1, 2:
            tables = np.concatenate([tables, tables.sum(axis, keepdims=True)], axis)
        if given is None:
            return (layout.total or 1) * tables
        with np.errstate(invalid="ignore"):
            return tables / (tables[:, :, -1:] if given == "rows" else tables[:, -1:])

    lines = index(margin.layout.variables[:-1])
    law = SampledLaw(
        lambda: map(with_totals, margin.draws.blocks()), len(table), (len(lines) + 1, width + 1)
    )
    values = np.stack([law.mean(), *law.interval(confidence)], axis=-1).reshape(len(lines) + 1, -1)
    last = layout.variables[across]
    heads = [
        (label, name) for label in (*last.labels, "Total") for name in ("estimate", "low", "high")
    ]
    total = ("Total", *[""] * (len(down) - 1)) if len(down) > 1 else "Total"
    return pd.DataFrame(
        values,
        pd.Index([*lines, total], tupleize_cols=len(down) > 1).set_names(lines.names),
        pd.MultiIndex.from_tuples(heads, names=[last.name, None]),
    )


def plot(table: "RandomTable", kind: str | None, confidence: float, ax: Any) -> Any:
    layout, observed = table.layout, table.observed
    unit = "count" if layout.total else "share"
    if kind not in (None, "heatmap", "intervals"):
        raise ValueError(f"kind must be 'heatmap' or 'intervals', not {kind!r}")
    if kind == "heatmap" and len(layout.shape) != 2:
        raise ValueError("a heat map needs two variables; choose them with marginal")
    if kind != "intervals" and len(layout.shape) == 2:
        return table.counts(layout.total or 1).plot(ax=ax)
    from matplotlib import pyplot

    cells, names, law = _largest(table, _PLOTTED_CELLS)
    if ax is None:
        ax = pyplot.subplots(figsize=(7, 1.5 + 0.24 * len(cells)), layout="constrained")[1]
    lines = np.arange(len(cells))
    ax.hlines(
        lines,
        *law.interval(confidence),
        lw=2,
        color="#1f4e79",
        label=f"{100 * confidence:g}% interval",
    )
    ax.plot(law.mean(), lines, "o", ms=5, color="#1f4e79", label="mean")
    if observed is not None:
        scaled = observed.ravel()[cells] * (layout.total or 1) / observed.sum()
        ax.plot(scaled, lines + 0.25, "x", ms=5, color="#b3541e", label="sample, scaled")
    # Users' labels are text: a dollar sign in one must not start a formula.
    ax.set_yticks(lines, names, parse_math=False)
    ax.set_ylabel(", ".join(layout.names), parse_math=False)
    size = int(np.prod(layout.shape))
    ax.set(
        xlabel=unit + f" (the largest {len(cells)} of {size:,} cells)" * (len(cells) < size),
        ylim=(len(cells) - 0.4, -0.6),
    )
    ax.legend(frameon=False, loc="lower center", bbox_to_anchor=(0.5, 1), ncols=3)
    return ax.figure


def datatree(table: "RandomTable") -> Any:
    import xarray as xr

    dims = table.layout.names
    if len({*dims, "chain", "draw", "mass", "counts", "hyper", "scale"}) < 6 + len(dims):
        dims = (
            ("rows", "columns") if len(dims) == 2 else tuple(f"axis_{i}" for i in range(len(dims)))
        )
    labels = {
        dim: np.array(own.labels)
        if len(set(map(type, own.labels)) | {tuple}) == 2
        else list(map(str, own.labels))
        for dim, own in zip(dims, table.layout.variables, strict=True)
    }
    hyper, axes = table.hyperparameters, {"mass": list(dims), "hyper": ["scale"]}
    values = {"mass": table.mass().draws, "hyper": np.column_stack(list(hyper.values()))}
    sampled = by_chain(values, table.diagnostics.chains, axes)
    sampled = sampled.assign_coords({"scale": list(hyper)} | labels)
    if table.observed is None:
        return xr.DataTree.from_dict({"prior": sampled})
    observed = xr.Dataset({"counts": (dims, table.observed.copy())}, labels)
    return xr.DataTree.from_dict({"posterior": sampled, "observed_data": observed})

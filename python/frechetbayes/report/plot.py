"""Matplotlib figures of joint laws and of answers. It is imported only when one is asked for."""

import itertools
from typing import Any

import numpy as np

from .._types import Array
from ..data.numbers import floats
from ..draws.joint import JointDraws
from ..laws.base import Law
from ..questions.risk import CONTOUR_AXIS
from .data_summary import DataSummary
from .plot_axis import CELLS, PlotAxis, plot_axis

try:
    from matplotlib import colors, markers, pyplot
except ImportError as error:
    raise ImportError("plots need Matplotlib: install frechetbayes[plot]") from error

_DRAWS = 400
_INKS = "#1f4e79", "#b3541e", "#2e7d4f", "#7a3e9d", "#555555"
INK = _INKS[0]
DENSITY = colors.LinearSegmentedColormap.from_list("density", ["white", "#8fbfe0", "#1f5fa8"])
_ARROW = [(1.0, 0.0), (-0.6, 0.6), (-0.6, -0.6), (1.0, 0.0)]
_ROUNDED, _ALONE = "placed at random in its interval", "the other value is missing"
_AXIS_NAMES = {"data": "{}", "uniform": "cdf of {}", "normal": "normal score of {}"}


def _axes(ax: Any) -> Any:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


def coupling(draws: JointDraws, data: DataSummary, kind: str, scale: str, ax: Any) -> Any:
    """The mean density, or its relative sd, under the kept rows of the data."""
    if kind not in ("density", "uncertainty"):
        raise ValueError(f"kind must be 'density' or 'uncertainty', not {kind!r}")
    if scale not in _AXIS_NAMES:
        raise ValueError(f"scale must be 'data', 'uniform' or 'normal', not {scale!r}")
    x, y = plot_axis(draws.x, data.x, scale, 0), plot_axis(draws.y, data.y, scale, 1)
    pilots = draws.pilots(_DRAWS)
    masses = [p.copulas.mass(x.levels(p.x), y.levels(p.y)) for p in pilots.blocks(CELLS**2)]
    density = np.concatenate(masses) / np.outer(x.widths(), y.widths())
    mean, ax = density.mean(axis=0), _axes(ax)
    if kind == "density":
        body = np.delete(np.delete(mean, x.spikes, axis=0), y.spikes, axis=1)
        top = np.quantile(body[body > 0], 0.998) if body.any() else mean.max() or 1.0
        shown, style = mean, {"cmap": DENSITY, "norm": colors.PowerNorm(0.6, 0, top)}
        label = "density per decade" if x.log or y.log else "density"
    else:
        shown = np.ma.masked_equal(density.std(axis=0), 0) / mean
        style = {
            "cmap": "Oranges",
            "norm": colors.Normalize(0, min(1.0, shown.filled(0).max()) or 1),
        }
        label = "sd of the density / its mean"
    mesh = ax.pcolormesh(x.edges, y.edges, shown.T, rasterized=True, **style)
    ax.figure.colorbar(mesh, ax=ax, label=label, extend="max" if x.spikes or y.spikes else None)
    ax.set(xscale="log" if x.log else "linear", yscale="log" if y.log else "linear")
    ax.set(xlim=x.edges[[0, -1]], ylim=y.edges[[0, -1]])
    _rows(x, y, ax)
    for side, axis, name, default in zip(
        (x, y), (ax.xaxis, ax.yaxis), data.names, "xy", strict=True
    ):
        side.decorate(axis)
        axis.set_label_text(_AXIS_NAMES[scale].format(name or default), parse_math=False)
    return ax.figure


def _rows(across: PlotAxis, up: PlotAxis, ax: Any) -> None:
    """Exact pairs as dots, and what is less than that in marks that cannot pass for them."""
    x, y = across.marks, up.marks
    if not (count := len(x.position)):
        return
    size, opacity = np.clip(2500 / count, 1.5, 14), np.clip(500 / count, 0.3, 0.9)
    exact, paired = x.exact & y.exact, ~(x.missing | y.missing)
    ax.scatter(x.position[exact], y.position[exact], size, "black", alpha=opacity, linewidths=0)
    hollow = {"facecolors": "none", "edgecolors": _INKS[1], "linewidths": 0.7, "clip_on": False}
    kinds = {}
    for right, above in itertools.product((-1, 0, 1), repeat=2):
        rows = paired & ~exact & (x.direction == right) & (y.direction == above)
        if rows.any():
            arrow = markers.MarkerStyle(_ARROW).rotated(rad=np.arctan2(above, right))
            shape, name = (arrow, "censored: at or beyond") if right or above else ("o", _ROUNDED)
            area = (12 + 2 * size) * (1 if right or above else 0.4)
            kinds[name] = ax.scatter(
                x.position[rows], y.position[rows], area, marker=shape, **hollow
            )
    rug = {"color": _INKS[1], "linewidths": 0.6, "alpha": opacity}
    if (rows := y.missing & ~x.missing).any():
        kinds[_ALONE] = ax.scatter(
            x.position[rows], np.full(rows.sum(), up.edges[0]), 200, marker="|", **rug
        )
    if (rows := x.missing & ~y.missing).any():
        kinds[_ALONE] = ax.scatter(
            np.full(rows.sum(), across.edges[0]), y.position[rows], 200, marker="_", **rug
        )
    if kinds:
        ax.legend(kinds.values(), kinds, loc="upper left", fontsize="small")


def _number(answer: Law, confidence: float, ax: Any, label: str | None) -> None:
    ends, ink = answer.ppf([0.0005, 0.9995]), _next_ink(ax)
    if not np.isfinite(ends).all():
        raise ValueError("the law cannot be plotted, as it has infinite or missing values")
    if ends[0] == ends[1]:
        ax.axvline(ends[0], color=ink, label=label)
        return
    middle = answer.median()
    log = ends[0] > 0 and ends[1] - middle > 12 * (middle - ends[0]) and ends[1] > 30 * ends[0]
    edges = (np.geomspace if log else np.linspace)(ends[0], ends[1], 121 if answer.exact else 41)
    below = np.append(answer.cdf(np.nextafter(edges[0], -np.inf)), answer.cdf(edges[1:]))
    density = np.diff(below) / np.diff(np.log10(edges) if log else edges)
    ax.stairs(density, edges, fill=True, color=ink, alpha=0.35, label=label)
    name = None if ax.lines else f"{100 * confidence:g}% interval"
    below_axis = [-0.03 * (1 + len(ax.lines)) * density.max()] * 2
    ax.plot(answer.interval(confidence), below_axis, color=ink, lw=3, label=name)
    ax.set(ylabel="density per decade" if log else "density", xscale="log" if log else "linear")
    ax.legend(frameon=False)


def _next_ink(ax: Any) -> str:
    return _INKS[len(ax.lines) % len(_INKS)]


def _curve(answer: Law, x: Array, confidence: float, ax: Any, label: str | None) -> None:
    order, ink = np.argsort(x), _next_ink(ax)
    for simultaneous, name, opacity in ((True, "simultaneous", 0.15), (False, "pointwise", 0.3)):
        low, high = answer.interval(confidence, simultaneous=simultaneous)
        band = None if ax.lines else f"{100 * confidence:g}% {name}"
        ax.fill_between(
            x[order], low[order], high[order], color=ink, alpha=opacity, lw=0, label=band
        )
    ax.plot(x[order], answer.median()[order], color=ink, label=label or "median")
    ax.legend(frameon=False)


def _intervals(answer: Law, confidence: float, ax: Any, label: str | None) -> None:
    """Each named element as its median and interval."""
    ((name, labels),), ink = answer.axes or (), _next_ink(ax)
    places = np.arange(len(labels)) + 0.15 * len(ax.lines)
    ax.hlines(places, *answer.interval(confidence), color=ink)
    ax.plot(answer.median(), places, "o", color=ink, label=label)
    ax.set_yticks(range(len(labels)), [str(text) for text in labels], parse_math=False)
    ax.set_ylabel(str(name or ""), parse_math=False)
    ax.set(xlabel=f"median and {100 * confidence:g}% interval", ylim=(len(labels) - 0.5, -0.5))
    if label:
        ax.legend(frameon=False)


def _contour(answer: Law, confidence: float, ax: Any, label: str | None) -> None:
    (low, high), median, ink = answer.interval(confidence), answer.median(), _next_ink(ax)
    if answer.axes and answer.axes[0][0] == "angle":
        # A closed curve: the band holds the draws' offsets across it, on equally scaled axes.
        scale = np.ptp(median, axis=0)
        along = (np.roll(median, -1, axis=0) - np.roll(median, 1, axis=0)) / scale
        across = along[:, ::-1] * [1, -1] / np.maximum(np.hypot(*along.T), 1e-12)[:, None]
        offsets = ((answer.draws - median) / scale * across).sum(axis=-1)
        ends = np.quantile(offsets, [(1 - confidence) / 2, (1 + confidence) / 2], axis=0)
        inner, outer = median + ends[..., None] * across * scale
        low, high, median = (np.vstack([curve, curve[:1]]) for curve in (inner, outer, median))
    band = None if ax.lines else f"{100 * confidence:g}% band"
    ax.fill(*np.concatenate([low, high[::-1]]).T, color=ink, alpha=0.25, lw=0, label=band)
    ax.plot(*median.T, color=ink, label=label or "median")
    ax.legend(frameon=False)


def _table(answer: Law, confidence: float, ax: Any) -> None:
    mean = answer.mean()
    image = ax.imshow(mean, cmap="Blues", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="mean")
    # Users' labels are text: a dollar sign in one must not start a formula.
    for axis, (name, labels) in zip((ax.yaxis, ax.xaxis), answer.axes or (), strict=False):
        axis.set_ticks(range(len(labels)), [str(text) for text in labels], parse_math=False)
        axis.set_label_text(str(name or ""), parse_math=False)
    if not answer.axes:
        ax.locator_params(integer=True)
    if answer.axes and sum(len(str(text)) for text in answer.axes[1][1]) > 45:
        pyplot.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    if max(mean.shape) <= 8:
        ax.set_title(f"mean, and {100 * confidence:g}% interval", size="medium")
        (low, high), digits = answer.interval(confidence), ",.0f" if mean.max() >= 100 else ".2g"
        for (row, column), value in np.ndenumerate(mean):
            color = "white" if image.norm(value) > 0.6 else "black"
            to = " to " if mean.shape[1] <= 3 else "\nto "
            text = (
                f"{value:{digits}}\n({low[row, column]:{digits}}{to}{high[row, column]:{digits}})"
            )
            ax.text(column, row, text, ha="center", va="center", color=color, size="x-small")


def law(answer: Law, x: Any, confidence: float, ax: Any, label: str | None) -> Any:
    """A number as a density, a curve or a contour as a band, a table as a heat map."""
    shape = answer.shape
    if len(shape) > 2:
        raise ValueError(f"a law of shape {shape} has too many axes to plot")
    labels = answer.axes[0][1] if answer.axes else ()
    if len(shape) == 1 and x is None and any(isinstance(text, str) for text in labels):
        _intervals(answer, confidence, ax := _axes(ax), label)
        return ax.figure
    name = None
    if len(shape) == 1:
        if x is None and answer.axes and isinstance(answer.axes[0][1], np.ndarray):
            name, x = answer.axes[0]
        x = np.arange(shape[0]) if x is None else floats(x, "x")
        if x.shape != shape:
            raise ValueError(f"x must have the answer's shape {shape}, not {x.shape}")
    ax = _axes(ax)
    if not shape:
        _number(answer, confidence, ax, label)
    elif len(shape) == 1:
        _curve(answer, x, confidence, ax, label)
        ax.set_xlabel(ax.get_xlabel() or name, parse_math=False)
    elif answer.axes and answer.axes[1] == CONTOUR_AXIS:
        _contour(answer, confidence, ax, label)
    else:
        _table(answer, confidence, ax)
    return ax.figure

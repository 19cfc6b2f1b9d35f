"""Matplotlib figures of joint laws and of answers. It is imported only when one is asked for."""

from typing import Any

import numpy as np
from scipy import special

from .._types import Array
from ..data.numbers import floats
from ..data.pairs import Column
from ..draws.joint import JointDraws
from ..draws.margin import Margin, MarginDraws
from ..laws.base import Law
from ..questions.risk import CONTOUR_AXIS
from .data_summary import DataSummary

try:
    from matplotlib import colors, pyplot
except ImportError as error:
    raise ImportError("plots need Matplotlib: install frechetbayes[plot]") from error

_CELLS = 96
_DRAWS = 400
_INKS = "#1f4e79", "#b3541e", "#2e7d4f", "#7a3e9d", "#555555"
_INK = _INKS[0]
_DENSITY = colors.LinearSegmentedColormap.from_list("density", ["white", "#8fbfe0", "#1f5fa8"])
_AXIS_NAMES = {"data": "{}", "uniform": "cdf of {}", "normal": "normal score of {}"}


def _axes(ax: Any) -> Any:
    return pyplot.subplots(layout="constrained")[1] if ax is None else ax


class _Side:
    """One axis of a density plot: ``edges`` as they are shown, and the draws' levels at them."""

    def __init__(self, margin: MarginDraws, column: Column, scale: str, seed: int) -> None:
        reference, self.log, self._cuts = margin.reference, False, None
        low, high = reference.covered(column)
        # Tied rows are spread over their atom, in a sequence that looks random and never varies.
        levels = low + (high - low) * np.random.default_rng(seed).random(len(low))
        if scale == "uniform":
            self.edges = self._levels = np.linspace(0, 1, _CELLS + 1)
            self.points = levels
        elif scale == "normal":
            self.points = special.ndtri(np.clip(levels, 1e-7, 1 - 1e-7))
            reach = np.abs(self.points).max(initial=3.4) + 0.1
            self.edges = np.linspace(-reach, reach, _CELLS + 1)
            self._levels = special.ndtr(self.edges)
        else:
            self.points = np.where(column.low == column.high, column.low, reference.ppf(levels))
            self.edges = self._cuts = self._data_edges(reference)

    def _data_edges(self, margin: Margin) -> Array:
        low, middle, high = margin.ppf(np.array([0.001, 0.5, 0.999]))
        low, high = self.points.min(initial=low), self.points.max(initial=high)
        cells = _CELLS
        if margin.atoms is not None:
            values = margin.atoms.values[
                (margin.atoms.values >= low) & (margin.atoms.values <= high)
            ]
            if len(values) <= _CELLS:
                steps = np.diff(values) if len(values) > 1 else np.ones(1)
                inner = values[1:] - np.diff(values) / 2
                return np.concatenate([[low - steps[0] / 2], inner, [high + steps[-1] / 2]])
            # A register's own graininess would show as stripes.
            cells = int(np.clip(np.sqrt(len(values)), 24, _CELLS))
        self.log = low > 0 and high - middle > 12 * (middle - low)
        edges = (np.geomspace if self.log else np.linspace)(low, high, cells + 1)
        edges[0] = np.nextafter(edges[0], -np.inf)
        return edges

    def levels(self, margin: MarginDraws) -> Array:
        return self._levels[None] if self._cuts is None else margin.cdf(self._cuts[None])

    def widths(self) -> Array:
        return np.diff(np.log10(self.edges) if self.log else self.edges)


def coupling(draws: JointDraws, record: DataSummary, kind: str, scale: str, ax: Any) -> Any:
    """The mean density, or its relative sd, under the kept rows of the data."""
    if kind not in ("density", "uncertainty"):
        raise ValueError(f"kind must be 'density' or 'uncertainty', not {kind!r}")
    if scale not in _AXIS_NAMES:
        raise ValueError(f"scale must be 'data', 'uniform' or 'normal', not {scale!r}")
    x, y = _Side(draws.x, record.x, scale, 0), _Side(draws.y, record.y, scale, 1)
    pilots = draws.pilots(_DRAWS)
    masses = [p.copulas.mass(x.levels(p.x), y.levels(p.y)) for p in pilots.blocks(_CELLS**2)]
    density = np.concatenate(masses) / np.outer(x.widths(), y.widths())
    mean, ax = density.mean(axis=0), _axes(ax)
    if kind == "density":
        top = np.quantile(mean[mean > 0], 0.998) if mean.any() else 1.0
        shown, style = mean, {"cmap": _DENSITY, "norm": colors.PowerNorm(0.6, 0, top)}
        label = "density per decade" if x.log or y.log else "density"
    else:
        shown = np.ma.masked_equal(density.std(axis=0), 0) / mean
        style = {
            "cmap": "Oranges",
            "norm": colors.Normalize(0, min(1.0, shown.filled(0).max()) or 1),
        }
        label = "sd of the density / its mean"
    mesh = ax.pcolormesh(x.edges, y.edges, shown.T, rasterized=True, **style)
    ax.figure.colorbar(mesh, ax=ax, label=label)
    if count := len(x.points):
        size, opacity = np.clip(2500 / count, 1.5, 14), np.clip(500 / count, 0.3, 0.9)
        ax.scatter(x.points, y.points, s=size, c="black", alpha=opacity, linewidths=0)
    ax.set(xscale="log" if x.log else "linear", yscale="log" if y.log else "linear")
    for axis, name, default in zip((ax.xaxis, ax.yaxis), record.names, "xy", strict=True):
        axis.set_label_text(_AXIS_NAMES[scale].format(name or default), parse_math=False)
    return ax.figure


def _number(answer: Law, confidence: float, ax: Any) -> None:
    ends = answer.ppf([0.0005, 0.9995])
    if not np.isfinite(ends).all():
        raise ValueError("the law cannot be plotted, as it has infinite or missing values")
    if ends[0] == ends[1]:
        ax.axvline(ends[0], color=_INK)
        return
    edges = np.linspace(ends[0], ends[1], 121 if answer.exact else 41)
    density = np.diff(answer.cdf(edges)) / np.diff(edges)
    ax.stairs(density, edges, fill=True, color=_INK, alpha=0.35)
    ax.hlines(0, *answer.interval(confidence), _INK, lw=5, label=f"{100 * confidence:g}% interval")
    ax.set(ylabel="density")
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


def _contour(answer: Law, confidence: float, ax: Any, label: str | None) -> None:
    (low, high), ink = answer.interval(confidence), _next_ink(ax)
    band = None if ax.lines else f"{100 * confidence:g}% band"
    ax.fill(*np.concatenate([low, high[::-1]]).T, color=ink, alpha=0.25, lw=0, label=band)
    ax.plot(*answer.median().T, color=ink, label=label or "median")
    ax.legend(frameon=False)


def _table(answer: Law, ax: Any) -> None:
    mean = answer.mean()
    image = ax.imshow(mean, cmap="Blues", aspect="auto")
    ax.figure.colorbar(image, ax=ax, label="mean")
    # Users' labels are text: a dollar sign in one must not start a formula.
    for axis, (name, labels) in zip((ax.yaxis, ax.xaxis), answer.axes or (), strict=False):
        axis.set_ticks(range(len(labels)), [str(text) for text in labels], parse_math=False)
        axis.set_label_text(str(name or ""), parse_math=False)
    if answer.axes and sum(len(str(text)) for text in answer.axes[1][1]) > 45:
        pyplot.setp(ax.get_xticklabels(), rotation=45, ha="right", rotation_mode="anchor")
    if max(mean.shape) <= 8:
        for (row, column), sd in np.ndenumerate(answer.std()):
            value = mean[row, column]
            color = "white" if image.norm(value) > 0.6 else "black"
            text = f"{value:.0f}\n± {sd:.0f}" if mean.max() >= 100 else f"{value:.2g}\n± {sd:.1g}"
            ax.text(column, row, text, ha="center", va="center", color=color, size="small")


def law(answer: Law, x: Any, confidence: float, ax: Any, label: str | None) -> Any:
    """A number as a density, a curve or a contour as a band, a table as a heat map."""
    shape = answer.shape
    if len(shape) > 2:
        raise ValueError(f"a law of shape {shape} has too many axes to plot")
    name = None
    if len(shape) == 1:
        if x is None and answer.axes and isinstance(answer.axes[0][1], np.ndarray):
            name, x = answer.axes[0]
        x = np.arange(shape[0]) if x is None else floats(x, "x")
        if x.shape != shape:
            raise ValueError(f"x must have the answer's shape {shape}, not {x.shape}")
    ax = _axes(ax)
    if not shape:
        _number(answer, confidence, ax)
    elif len(shape) == 1:
        _curve(answer, x, confidence, ax, label)
        ax.set_xlabel(ax.get_xlabel() or name)
    elif answer.axes and answer.axes[1] == CONTOUR_AXIS:
        _contour(answer, confidence, ax, label)
    else:
        _table(answer, ax)
    return ax.figure

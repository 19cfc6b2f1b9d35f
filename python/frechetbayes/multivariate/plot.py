"""The pairs plot of many variables. It is imported only when one is asked for."""

from typing import Any

import numpy as np
from scipy import ndimage

from .._types import Array
from ..data.coding import Coding
from ..data.reader import Data
from ..draws.copula import spread
from ..report.plot import DENSITY, INK, pyplot
from .draws import Joints

_MOST_VARIABLES = 12
_DRAWS, _POINTS, _ROWS, _BINS = 200, 300, 2000, 48


class _Axis:
    """The bins of one variable, and where its simulated and observed values are drawn."""

    def __init__(self, simulated: Array, observed: Array, coding: Coding, seed: int) -> None:
        values, self.coding, self.log, self.blur = np.unique(simulated), coding, False, 1.0
        self.simulated, self.observed = simulated, observed
        if coding.labels or len(values) <= _BINS // 3:
            values = np.arange(len(coding.labels), dtype=float) if coding.labels else values
            step = np.diff(values).min() if len(values) > 1 else 1.0
            middles = values[1:] - np.diff(values) / 2
            self.edges = np.concatenate([values[:1] - step / 2, middles, values[-1:] + step / 2])
            jitter = np.random.default_rng(seed).uniform(-0.3, 0.3, len(observed))
            self.observed, self.blur = observed + step * jitter, 0.0
            return
        low, middle, high = np.quantile(simulated, [0.003, 0.5, 0.997])
        seen = observed[np.isfinite(observed)]
        low, high = seen.min(initial=low), seen.max(initial=high)
        self.log = bool(low > 0 and high - middle > 12 * (middle - low))
        self.edges = (np.geomspace if self.log else np.linspace)(low, high, _BINS + 1)

    def style(self, axis: Any, name: str | None) -> None:
        """Set the scale of a Matplotlib axis, and with a ``name`` its label and ticks."""
        limits = {f"{axis.axis_name}scale": "log" if self.log else "linear"}
        axis.axes.set(**limits, **{f"{axis.axis_name}lim": self.edges[[0, -1]]})
        if name is None:
            axis.set_tick_params(which="both", label1On=False)
            return
        axis.set_label_text(name, parse_math=False)
        axis.set_tick_params(which="both", labelsize=8)
        if labels := self.coding.labels:
            shown = spread(len(labels), 10)
            turn = 45 * (axis.axis_name == "x")
            axis.set_ticks(shown, [str(labels[i]) for i in shown], parse_math=False, rotation=turn)


def pairs(joints: Joints, data: Data | None) -> Any:
    """Densities with the rows below the diagonal, margins on it, and Spearman's rho above it."""
    width, labels = len(joints.names), list(map(str, joints.labels))
    if width > _MOST_VARIABLES:
        raise ValueError(
            f"plot shows at most {_MOST_VARIABLES} variables; select some with marginal"
        )
    few = joints.take(spread(joints.size, _DRAWS))
    simulated = few.sample(_POINTS * _DRAWS // few.size, np.random.default_rng(0)).reshape(
        -1, width
    )
    observed = [np.empty(0)] * width
    if data is not None:
        kept = [column.take(spread(data.size, _ROWS)) for column in data.columns]
        observed = [np.where(low == high, low, np.nan) for low, high in kept]
    sides = list(map(_Axis, simulated.T, observed, joints.codings, range(width)))
    rho, ordered = few.copulas.rank_correlations()[:, 0], list(joints.ordered)
    size = max(5.0, 1.7 * width)
    figure, axes = pyplot.subplots(
        width, width, figsize=(size, size), layout="constrained", squeeze=False
    )
    for (i, j), ax in np.ndenumerate(axes):
        x, y = sides[j], sides[i]
        if j > i:
            ax.set_axis_off()
            if i in ordered and j in ordered:
                own = rho[:, ordered.index(i), ordered.index(j)]
                low, high = np.quantile(own, [0.025, 0.975])
                text = f"ρ = {own.mean():.2f}\n{low:.2f} to {high:.2f}"
                ax.text(0.5, 0.5, text, ha="center", va="center", transform=ax.transAxes)
            continue
        if i == j:
            edges = x.edges[:: 2 if x.blur else 1]
            seen, drawn = (np.histogram(values, edges)[0] for values in (x.observed, x.simulated))
            ax.stairs(seen / max(seen.sum(), 1), edges, fill=True, color="0.8")
            ax.stairs(drawn / drawn.sum(), edges, color=INK)
            ax.set_yticks([])
            ax.set_ylabel(labels[0] * (i == 0), parse_math=False)
        else:
            counts = np.histogram2d(y.simulated, x.simulated, (y.edges, x.edges))[0]
            smooth = ndimage.gaussian_filter(counts, (y.blur, x.blur))
            ax.pcolormesh(x.edges, y.edges, np.sqrt(smooth), cmap=DENSITY, vmin=0, rasterized=True)
            ax.scatter(x.observed, y.observed, s=3, color="black", alpha=0.45, linewidths=0)
            y.style(ax.yaxis, labels[i] if j == 0 else None)
        x.style(ax.xaxis, labels[j] if i == width - 1 else None)
    return figure

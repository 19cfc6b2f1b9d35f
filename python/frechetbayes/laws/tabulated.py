"""The law of a positive variable, tabulated from the log of its unnormalised density."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from numpy.polynomial import legendre
from scipy import special

from .._types import Array
from .lobatto import TO_LEGENDRE, WEIGHTS, Panels, evaluated, nodes_between, roughness, subdivided
from .roots import solve_level

_TOLERANCE = 1e-10
_MAX_PANELS = 2**14


class Tabulated(NamedTuple):
    """Ordered panels from ``start`` to ``stop`` in the log of the variable, and their mass.

    ``mass`` holds that of each node. A panel of width 0 is an atom. The logs of the masses are
    kept too, as a far tail can matter to a moment. ``log_total`` is the log of the normaliser.
    """

    start: Array
    stop: Array
    log_mass: Array
    log_total: float

    @classmethod
    def of(cls, start: Array, stop: Array, log_mass: Array) -> "Tabulated":
        """From panels in any order, and the logs of their unnormalised mean masses."""
        order = np.lexsort((stop, start))
        order = order[log_mass[order].max(axis=1) > -np.inf]
        top = log_mass.max()
        log_mass = log_mass[order] - top + np.log(WEIGHTS)
        total = float(np.log(np.exp(log_mass).sum()))
        return cls(start[order], stop[order], log_mass - total, top + total)

    @property
    def mass(self) -> Array:
        return np.exp(self.log_mass)

    @property
    def logs(self) -> Array:
        """The log of the variable at each node."""
        return nodes_between(self.start, self.stop)

    def moment(self, power: int) -> float:
        return float(np.exp(special.logsumexp(self.log_mass + power * self.logs)))

    def _within(self, panel: Array, x: Array) -> Array:
        """The mass of each panel up to the point x of [-1, 1]."""
        integral = legendre.legint(self.mass / WEIGHTS @ TO_LEGENDRE / 2, lbnd=-1, axis=1)
        return legendre.legval(x, integral[panel].T, tensor=False)

    def cdf(self, t: Array) -> Array:
        with np.errstate(divide="ignore", invalid="ignore"):
            s = np.log(np.maximum(t, 0.0))
            panel = np.maximum(np.searchsorted(self.start, s, "right") - 1, 0)
            start, stop = self.start[panel], self.stop[panel]
            share = np.where(s >= stop, 1.0, np.clip((s - start) / (stop - start), 0, 1))
        before = np.concatenate([[0.0], np.cumsum(self.mass.sum(axis=1))])
        return np.clip(before[panel] + self._within(panel, 2 * share - 1), 0.0, 1.0)

    def ppf(self, q: Array) -> Array:
        totals = self.mass.sum(axis=1)
        sums = np.cumsum(totals)
        panel = np.where(q < 1, np.searchsorted(sums[:-1], q * sums[-1]), len(sums) - 1)
        size = np.maximum(totals[panel], np.finfo(float).tiny)
        level, one = 1 - (sums[panel] - q * sums[-1]) / size, np.ones(len(q))
        x = solve_level(lambda x, i: self._within(panel[i], x) / size[i], level, -one, one)
        return np.exp(self.start[panel] + (self.stop - self.start)[panel] * (x + 1) / 2)


def refined(
    log_density: Callable[[Array], Array], edges: Array, noise: float
) -> tuple[Array, Array, Array]:
    """Panels that resolve a density of s, and its products with exp(s) and exp(2 s).

    Returns their starts and stops, and the log of width × density at their nodes. A peak is
    found however narrow it is, as the highest node stays beside it. ``noise`` is the rounding
    error of the log density.
    """

    def log_masses(start: Array, stop: Array, _: Array) -> Array:
        return log_density(nodes_between(start, stop)) + np.log(stop - start)[:, None]

    def too_rough(panels: Panels) -> Array:
        start, stop, _, log_mass = panels
        if len(start) >= _MAX_PANELS or not log_mass.max() > -np.inf:
            return np.zeros(len(start), bool)
        logs = log_mass + np.arange(3)[:, None, None] * nodes_between(start, stop)
        mass = np.exp(logs - logs.max(axis=(1, 2), keepdims=True))
        allowed = _TOLERANCE * (mass @ WEIGHTS).sum(axis=1, keepdims=True)
        rough = roughness(mass) > allowed + noise * mass.max(axis=2)
        return rough.any(axis=0) & (stop - start > 1e-12)

    panels = subdivided(log_masses, evaluated(log_masses, edges[:-1], edges[1:]), too_rough)
    return panels.start, panels.stop, panels.values

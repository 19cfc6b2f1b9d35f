"""Two ordered variables of many, in the form that every question of a pair takes."""

from collections.abc import Hashable
from typing import Self

import numpy as np
from scipy import special

from .._types import Array
from ..copulas.base import Copula
from ..coupling import Coupling, RandomCoupling
from ..draws.copula import CopulaDraws, blocks
from ..draws.grid import Grid
from ..draws.intervals import Intervals
from ..draws.joint import JointDraws
from ..draws.margin import UNIFORM, Margin
from ..draws.numeric import NumericDraws, tail_edges
from ..inference.mcmc import Diagnostics
from ..margins.drawn import DrawnMargin
from ..report.data_summary import DataSummary
from ..sklar import FixedJoint
from .copulas import Mixtures
from .draws import GAP, Joints, stacked_rows
from .scores import finite_score, orthant_side, score

#: Two intervals have a closed form, and need no simulation.
_NO_NOISE = np.empty((1, 0, 3))


def _times(log_density: Array, width: Array, height: Array) -> Array:
    """The mass of a rectangle, whose mean density alone may overflow."""
    with np.errstate(divide="ignore"):
        return np.exp(log_density + np.log(width) + np.log(height))


class MixtureGrid(Grid):
    """The cell masses of the copulas of two variables, on the same edges for both."""

    declared = False

    def __init__(self, mixtures: Mixtures, edges: Array) -> None:
        self.mixtures, self.x_edges, self.y_edges = mixtures, edges, edges

    @property
    def size(self) -> int:
        return self.mixtures.size

    def take(self, index: slice | Array) -> Self:
        return self._with(mixtures=self.mixtures.take(index))

    def cells(self) -> Array:
        return self.mixtures.cell_masses(self.x_edges[None], self.y_edges[None])


class PairCopulas(NumericDraws):
    """The copulas of ``mixtures``, which have two ordered variables."""

    def __init__(self, mixtures: Mixtures) -> None:
        self.mixtures = mixtures

    @property
    def size(self) -> int:
        return self.mixtures.size

    @property
    def footprint(self) -> int:
        return self.mixtures.footprint

    def take(self, index: slice | Array) -> Self:
        return self._with(mixtures=self.mixtures.take(index))

    def transposed(self) -> "PairCopulas":
        return PairCopulas(self.mixtures.marginal([1, 0]))

    def _for(self, *arguments: Array) -> Mixtures:
        """The mixtures; a batch of one is repeated for each row that it is asked about."""
        rows = max(map(len, arguments))
        return self.mixtures.take(np.zeros(rows, int)) if self.size < rows else self.mixtures

    def _log_density(self, *ends: Array) -> Array:
        """The log of the mean density between these scores: the two ends of u, and the two of v."""
        a, b, c, d = np.broadcast_arrays(*ends)
        rows = stacked_rows([(a, b), (c, d)], [], a.shape[1])
        return self._for(a).log_density(rows, _NO_NOISE)

    def density(self, u: Intervals, v: Intervals) -> Array:
        ends = [
            np.where(side.low == side.high, finite_score(end), score(end))
            for side in (u, v)
            for end in side
        ]
        return np.exp(self._log_density(*ends))

    def cdf(self, u: Array, v: Array) -> Array:
        return _times(self._log_density(*orthant_side(score(u)), *orthant_side(score(v))), u, v)

    def sf(self, above_u: Array, above_v: Array) -> Array:
        u, v = (orthant_side(-score(level), upper=True) for level in (above_u, above_v))
        return _times(self._log_density(*u, *v), above_u, above_v)

    def conditional_ppf(self, q: Array, u: Intervals) -> Array:
        q, *ends = np.broadcast_arrays(q, *u)
        return self._for(q).conditional(Intervals(*ends), q[..., None], inverse=True)[..., 0]

    def conditional_expectation(self, u: Intervals, edges: Array, values: Array) -> Array:
        mixtures, parts = self._for(u.low, edges), []
        for part in blocks(u.low.shape[1], mixtures.size * edges.shape[1]):
            parts.append(
                np.diff(mixtures.conditional(u.take(np.s_[:, part]), edges[:, None])) @ values
            )
        return np.hstack(parts)

    def mass(self, x_edges: Array, y_edges: Array) -> Array:
        if (x_edges[:, [0, -1]] != (0, 1)).any() or (y_edges[:, [0, -1]] != (0, 1)).any():
            padded = (
                np.pad(e, ((0, 0), (1, 1)), constant_values=(0, 1)) for e in (x_edges, y_edges)
            )
            return self.mass(*padded)[:, 1:-1, 1:-1]
        return self._for(x_edges, y_edges).cell_masses(x_edges, y_edges)

    def resolved(self, cells: int) -> tuple[CopulaDraws, Array, Array]:
        edges = tail_edges(cells)
        return MixtureGrid(self.mixtures, edges), edges, edges

    def spearman_rho(self) -> Array:
        return self.mixtures.rank_correlations()[:, 0, 0, 1]

    def kendall_tau(self) -> Array:
        return self.mixtures.kendall_tau()[:, 0, 1]

    def sample(self, count: int, rng: np.random.Generator) -> Array:
        free, noise = stacked_rows([GAP, GAP], [], 1), rng.standard_normal((self.size, count, 3))
        return special.ndtr(self.mixtures.sample(free, noise)[0][:, 0])


def is_pair(joints: Joints) -> bool:
    """Whether there are just two variables, and both are ordered."""
    return len(joints.margins) == len(joints.ordered) == 2


def pair_draws(joints: Joints) -> JointDraws:
    return JointDraws(PairCopulas(joints.copulas), *joints.ordered.values())


def fixed_pair(draw: JointDraws) -> Coupling:
    """The public object for a batch of one."""
    x, y = (m if isinstance(m, Margin) else DrawnMargin(m) for m in (draw.x, draw.y))
    return FixedJoint(Copula.of(draw.copulas), (x, y))


class MarginalPair(RandomCoupling):
    """The prior or posterior of two ordered variables of many. It only answers."""

    def __init__(
        self, draws: JointDraws, record: DataSummary, diagnostics: Diagnostics, origin: Hashable
    ) -> None:
        self.batch, self.record, self.origin = draws, record, origin
        self._diagnostics = diagnostics

    @property
    def _record(self) -> DataSummary:  # type: ignore[override]
        return self.record

    @property
    def _origin(self) -> Hashable:
        return self.origin

    @property
    def diagnostics(self) -> Diagnostics:
        return self._diagnostics

    @property
    def copula(self) -> "MarginalPair":
        """The copula of the two variables."""
        record = self.record.on_square(self.batch.x.reference, self.batch.y.reference)
        return self._with(batch=self.batch._replace(x=UNIFORM, y=UNIFORM), record=record)

    @property
    def _log_evidence(self) -> tuple[float, float]:
        raise ValueError("a marginal of many variables has no log_evidence; fit the pair by itself")

    def coupling(self, draw: JointDraws) -> Coupling:
        return fixed_pair(draw)

    def notes(self) -> list[str]:
        return ["These two variables were fitted together with others."]

    def __repr__(self) -> str:
        return "a pair of many variables"

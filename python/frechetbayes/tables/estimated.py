"""Estimated and unknown margins: a logistic-normal law on the totals that tables can have."""

from typing import NamedTuple

import numpy as np

from .._types import Array
from .constraints import Constraints
from .linear import Normal

#: The most that a total's logarithm moves in one step of the search for the prior's mode.
_LONGEST_STEP = 1.5


class RandomMargins(NamedTuple):
    """The totals of all the ``margins`` are those of one table, so they agree with each other.

    That is ``table``, tilted by the ``directions`` times standard normal parameters, and raked to
    the ``known`` margins. The directions move the ``free`` totals only.
    """

    margins: Constraints
    known: Constraints
    free: Array
    table: Array
    directions: Array

    @classmethod
    def fitted(
        cls, margins: Constraints, known: Constraints, table: Array, counts: Array, sizes: Array
    ) -> "RandomMargins":
        """Laplace's approximation, given ``counts`` of the totals in samples of these ``sizes``."""
        free = np.flatnonzero((sizes > 0) & (margins.sums(table) > 0))
        fit = cls(margins, known, free, table, np.empty((0, len(sizes))))
        for _ in range(100 * bool(len(free))):
            totals = margins.sums(fit.table)[free]
            tilts, moves = fit._tangents(fit.table)[:2]
            root = np.linalg.inv(np.linalg.cholesky(moves * (sizes[free] / totals) @ moves.T))
            directions = np.zeros((len(root), len(sizes)))
            directions[:, free] = root @ tilts
            fit, step = (
                fit._replace(directions=directions),
                root @ moves @ (counts[free] / totals),
            )
            if np.abs(step).max(initial=0) < 1e-3:
                break
            fit = fit._replace(table=fit.tilted(fit.limited(step)))
        return fit

    def tilted(self, parameters: Array) -> Array:
        """The tables whose margins are those at these parameters."""
        if not len(self.directions):
            return self.table
        return self.known.raked(
            self.table * np.exp(self.margins.spread(parameters @ self.directions))
        )

    def limited(self, step: Array) -> Array:
        """A step of the parameters, shortened if it would move a total far."""
        return step / max(np.abs(step @ self.directions).max() / _LONGEST_STEP, 1)

    def updated(self, law: Normal, table: Array, counts: Array) -> tuple[Array, Normal]:
        """Fisher's scoring step of the parameters in sds, and their law with its new covariance.

        ``table`` has the margins at the mean of ``law``.
        """
        scores = self.scores(law.mean, table)
        law = Normal.of(law.mean, np.eye(len(scores)) + counts.sum() * (scores * table) @ scores.T)
        return law.root.T @ (scores @ counts - law.mean), law

    def independent(self, counts: Array) -> Normal:
        """Laplace's approximation to the parameters' posterior, if there are no interactions."""
        law = Normal.standard(len(self.directions))
        for _ in range(50 * bool(len(self.directions))):
            step, law = self.updated(law, self.tilted(law.mean), counts)
            law = law._replace(mean=law.mean + self.limited(law.root @ step))
            if np.abs(step).max() < 0.01:
                break
        return law

    def scores(self, parameters: Array, table: Array) -> Array:
        """The derivatives of a table's logarithm in the parameters, at fixed interactions."""
        if not len(self.directions):
            return np.empty((0, len(table)))
        tilted = self.tilted(parameters)
        changes = self.known.residuals(tilted, tilted * self.margins.spread(self.directions))
        tilts, _, functions = self._tangents(table)
        return self.margins.sums(changes)[:, self.free] @ tilts.T @ functions

    def _tangents(self, table: Array) -> tuple[Array, Array, Array]:
        """Tilts of the free totals, how they move those totals, and how they move the log table.

        The last are orthonormal under the table, and leave the known margins as they are.
        """
        members = np.zeros((len(self.free), len(self.margins.targets)))
        members[np.arange(len(self.free)), self.free] = self.margins.sums(table)[self.free] ** -0.5
        changes = self.known.residuals(table, table * self.margins.spread(members))
        covariance = self.margins.sums(changes) @ members.T
        values, vectors = np.linalg.eigh(covariance)
        vectors = (vectors[:, values > 1e-7] / np.sqrt(values[values > 1e-7])).T
        changes = vectors @ changes
        moves = self.margins.sums(changes)[:, self.free]
        return (vectors @ members)[:, self.free], moves, changes / np.where(table > 0, table, 1)

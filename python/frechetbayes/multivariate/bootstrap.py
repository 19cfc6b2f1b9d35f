"""One Bayesian bootstrap of the rows, for all the unknown margins at once.

A weight for each row in each draw would cost too much. Each column is cut into classes instead,
whose gamma totals are correlated as the rows that they share would make them. A column's error in
location and scale follows the mixture's, so that it also goes with the copula's.
"""

from collections.abc import Mapping

import numpy as np
from scipy import sparse, special

from .._types import Array
from ..draws.copula import spread
from ..draws.margin import MarginDraws
from ..margins.cells import BootstrapCells
from ..margins.coupling import correlated_normals, uniform_levels
from ..margins.protocol import Observed, Variable
from .sampler import Sampled
from .scores import finite_score

_CLASSES = 24

#: The classes' overlaps are counted on so many rows.
_ROWS = 20_000


class _Classes:
    """The classes of one column, which are narrow in its tails."""

    def __init__(self, cells: BootstrapCells, observed: Observed) -> None:
        self._cells, self._observed = cells, observed
        self._knots = cells.knots(_CLASSES)
        self.counts = np.add.reduceat(cells.counts, np.append(0, self._knots))
        self.scores = finite_score(self.counts.cumsum()[:-1] / self.counts.sum())

    def members(self) -> sparse.csr_array:
        """A row for each class, with the weights of its rows, scaled to length 1."""
        column, weights = self._observed.column, self._observed.weights
        rows = spread(len(column.low), _ROWS)
        rows = rows[~column.missing[rows]]
        own = np.ones(len(rows)) if weights is None else weights[rows]
        classes = np.searchsorted(self._knots, self._cells.place(column.low[rows])[0], "right")
        own = own / np.sqrt(np.bincount(classes, own**2)[classes] + 1e-300)
        return sparse.csr_array((own, (classes, rows)), shape=(len(self.counts), len(column.low)))

    def tied(self, normals: Array, mixture: Array) -> Array:
        """These normals, with their location and scale reordered to follow the mixture's scores."""
        root, density = np.sqrt(self.counts), np.exp(-(self.scores**2) / 2)
        # How a shift and a stretch of the scores move the classes' masses.
        slopes = np.diff([density, self.scores * density], prepend=0, append=0) / root
        basis = np.linalg.qr(slopes[: len(self.scores)].T)[0]
        wanted = np.diff(special.ndtr(mixture), prepend=0, append=1) / root @ basis
        own = normals @ basis
        ordered = np.take_along_axis(np.sort(own, axis=0), wanted.argsort(0).argsort(0), axis=0)
        return normals + (ordered - own) @ basis.T

    def draws(self, normals: Array, rng: np.random.Generator) -> MarginDraws:
        """The margins whose classes have gamma totals at these normal scores."""
        totals = special.gammaincinv(self.counts, uniform_levels(normals)) + 1e-300
        sums = totals.cumsum(axis=1)
        return self._cells.draws(self._knots, sums[:, :-1] / sums[:, -1:], np.zeros(1), rng)


def bootstrapped(
    variables: Mapping[int, Variable], sampled: Sampled, rng: np.random.Generator
) -> dict[int, MarginDraws]:
    """Draws of those of the sampler's variables whose posterior is a Bayesian bootstrap."""
    columns = {
        (position, j): _Classes(variable.bootstrap, variable.observed)
        for position, (j, variable) in enumerate(variables.items())
        if variable.bootstrap
    }
    if not columns:
        return {}
    members = sparse.vstack([classes.members() for classes in columns.values()], format="csr")
    normals = correlated_normals((members @ members.T).toarray(), len(sampled.warps), rng)
    parts = np.split(normals, np.cumsum([len(c.counts) for c in columns.values()])[:-1])
    draws = {}
    for ((position, j), classes), part in zip(columns.items(), parts, strict=True):
        own = part.T
        if len(classes.scores):
            own = classes.tied(own, sampled.margin_scores(position, classes.scores))
        draws[j] = classes.draws(own, rng)
    return draws

"""The base of the priors whose likelihood needs every observation, having no grid to count on."""

import numpy as np

from ..draws.intervals import Observations
from ..draws.low_rank import distinct
from .base import CopulaPrior

#: A counted row costs a logarithm, and so as much as about this many plain ones.
_COUNTED_COST = 8


def ignore_ticks(sweeps: int) -> None:
    """The tick of a run that shows no progress. Only a run with a tick looks out for Ctrl-C."""


class DensityPrior(CopulaPrior):
    """Merges repeated rectangles, as two discrete margins give."""

    def condense(self, data: Observations) -> Observations:
        if data.u.points or data.v.points or not data.total:
            return data
        (u, u_of), (v, v_of) = distinct(data.u), distinct(data.v)
        pairs, which = np.unique(u_of * len(v.low) + v_of, return_inverse=True)
        if data.counts is None and _COUNTED_COST * len(pairs) > data.total:
            return data
        rows, columns = np.divmod(pairs, len(v.low))
        return Observations(u.take(rows), v.take(columns), np.bincount(which, data.weights))

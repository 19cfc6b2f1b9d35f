"""All that the rank likelihood sees of a variable whose margin is unknown."""

from typing import NamedTuple

import numpy as np

from .._types import Array
from ..data.pairs import Column
from ..draws.margin import MarginDraws
from .bridge import BridgeDraws


class Ranks(NamedTuple):
    """The distinct values in increasing order, their counts, and which of them each pair holds.

    The counts include the rows that lack the other variable, which ``group`` leaves out.
    ``gaps`` says that this variable is missing in some rows, perhaps more often at one end.
    """

    values: Array
    counts: Array
    group: Array
    gaps: bool = False

    @classmethod
    def of(cls, observed: Array) -> "Ranks":
        values, group, counts = np.unique(observed, return_inverse=True, return_counts=True)
        return cls(values, counts, group)

    @classmethod
    def of_column(cls, column: Column, paired: Array | slice) -> "Ranks":
        """Of a column with gaps. An interval is the complex number ``low + 1j * high``."""
        if column.exact:
            ranks = cls.of(column.low)
            return ranks._replace(group=ranks.group[paired])
        present = ~column.missing
        low, high = column.take(present)
        ranks = cls.of(low if (low == high).all() else np.column_stack([low, high]).view(complex))
        group = ranks.group.ravel()[np.cumsum(present)[paired] - 1]
        return ranks._replace(group=group, gaps=not present.all())

    def draws(self, cuts: Array, levels: Array, rng: np.random.Generator) -> MarginDraws:
        """The margins with these ``levels``: below the least value, at the ``cuts``, and on top.

        ``cuts`` count distinct values. Between them a draw is the Bayesian bootstrap.
        """
        beyond = np.array([levels[:, :1], 1 - levels[:, -1:]])
        if self.gaps:
            # Half a row's mass lies beyond each end of any sample. More than that is of values that
            # the gaps hid, and goes to the sample's ends.
            usual = 0.5 / (self.counts.sum() + 1)
            beyond *= usual / np.maximum(beyond.mean(axis=1, keepdims=True), usual)
        shares = (levels[:, 1:-1] - beyond[0]) / (1 - beyond.sum(axis=0))
        return BridgeDraws.bootstrap(self.values, self.counts, len(levels), rng, cuts, shares)

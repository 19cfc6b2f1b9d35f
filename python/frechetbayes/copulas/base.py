"""The base of the fixed copulas."""

from typing import Self

from ..coupling import Coupling
from ..draws.copula import CopulaDraws
from ..draws.joint import JointDraws
from ..draws.margin import UNIFORM


class Copula(Coupling):
    """One fixed joint law on the unit square, with uniform margins.

    It describes how the ranks of two variables go together. `Joint` gives it other margins.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> isinstance(fb.Independence(), Copula)
    True
    """

    _batch: CopulaDraws

    @classmethod
    def of(cls, batch: CopulaDraws) -> Self:
        """The copula around a batch of one, which is taken as it is."""
        copula = cls.__new__(cls)
        copula._batch = batch
        return copula

    @property
    def batch(self) -> CopulaDraws:
        """This copula as a batch of one, which `of` takes."""
        return self._batch

    @property
    def _draws(self) -> JointDraws:
        return JointDraws(self._batch, UNIFORM, UNIFORM)

    def __repr__(self) -> str:
        return f"Copula(Spearman's rho {self.spearman_rho():.3f})"

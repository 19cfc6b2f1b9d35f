"""Independence, and the two Fréchet bounds between which every copula lies."""

from ..draws.grid import independence
from ..draws.monotone import MonotoneDraws
from .base import Copula


class Independence(Copula):
    """The product copula, C(u, v) = uv.

    Examples
    --------
    >>> print(Independence().cdf(0.5, 0.4))
    0.2
    """

    def __init__(self) -> None:
        self._batch = independence()

    def __repr__(self) -> str:
        return "Independence()"


class Comonotone(Copula):
    """The upper bound, C(u, v) = min(u, v): each variable increases with the other.

    Examples
    --------
    >>> print(Comonotone().cdf(0.5, 0.4))
    0.4
    """

    def __init__(self) -> None:
        self._batch = MonotoneDraws(increasing=True)

    def __repr__(self) -> str:
        return "Comonotone()"


class Countermonotone(Copula):
    """The lower bound, C(u, v) = max(u + v - 1, 0): each variable decreases with the other.

    Examples
    --------
    >>> print(Countermonotone().cdf(0.5, 0.75))
    0.25
    """

    def __init__(self) -> None:
        self._batch = MonotoneDraws(increasing=False)

    def __repr__(self) -> str:
        return "Countermonotone()"

"""An unknown margin before any data."""

from typing import NoReturn, Self

from .._types import Array
from ..draws.margin import MarginDraws


class Unseen(MarginDraws):
    """Lets questions about the copula through, and refuses those that need the margin."""

    def __init__(self, name: str) -> None:
        self._name = name

    def _refuse(self, _: Array | None = None) -> NoReturn:
        raise ValueError(
            f"the margin of {self._name} is unknown, and has no law before the data; "
            "call update first, or declare a known or a random margin"
        )

    cdf = sf = spans = log_density = ppf = _refuse  # type: ignore[assignment]

    @property
    def reference(self) -> NoReturn:
        self._refuse()

    @property
    def size(self) -> int:
        return 1

    def take(self, index: slice | Array) -> Self:
        return self

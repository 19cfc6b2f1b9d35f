"""Sklar's theorem for a fixed copula and known margins."""

from collections.abc import Callable, Sequence
from typing import Any

from .copulas.base import Copula
from .coupling import Coupling
from .draws.joint import JointDraws
from .draws.margin import Margin

#: These speak of the unit square, and would mislead if a joint law passed them on.
_COPULA_ONLY = ("rvs", "batch")


def results_of(part: object) -> list[str]:
    """The attributes of a part that the whole has too."""
    return [name for name in dir(part) if not name.startswith("_") and name not in _COPULA_ONLY]


def passed_on(whole: Any, name: str, part: Callable[[Any], object]) -> Any:
    """For ``__getattr__``: an attribute that only ``part(whole)`` has."""
    if not name.startswith("_"):
        if hasattr(type(whole), name):
            # A property of the class failed; let its own error through.
            return object.__getattribute__(whole, name)
        if name not in ("model", "copula") and name in results_of(source := part(whole)):
            return getattr(source, name)
    raise AttributeError(f"{type(whole).__name__} has no attribute {name!r}")


class FixedJoint(Coupling):
    """A fixed copula with known margins. What only the copula has is passed on to it."""

    def __init__(
        self, copula: Copula, margins: tuple[Margin, Margin], names: tuple[str, str] = ("", "")
    ) -> None:
        self.copula, self.batch = copula, JointDraws(copula.batch, *margins)
        self._margins, self.names = margins, names

    @property
    def margins(self) -> tuple[Any, Any]:
        """The margins of x and of y."""
        return self._margins[0].source, self._margins[1].source

    @property
    def _names(self) -> Sequence[Any]:
        return [own or usual for own, usual in zip(self.names, "xy", strict=True)]

    def __getattr__(self, name: str) -> Any:
        return passed_on(self, name, lambda joint: joint.copula)

    def __repr__(self) -> str:
        return f"Joint({self.copula!r}, margins={self._margins!r})"

"""A batch of joint laws, by Sklar's theorem."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from .._types import Array
from .copula import CopulaDraws, blocks, spread
from .margin import Margin, MarginDraws, Uniform


class JointDraws(NamedTuple):
    """Copulas and margins that go together draw by draw; a part of size 1 serves every draw."""

    copulas: CopulaDraws
    x: MarginDraws
    y: MarginDraws

    @property
    def size(self) -> int:
        return max(self.copulas.size, self.x.size, self.y.size)

    @property
    def known_margins(self) -> bool:
        return isinstance(self.x, Margin) and isinstance(self.y, Margin)

    @property
    def uniform_margins(self) -> bool:
        return type(self.x) is Uniform and type(self.y) is Uniform

    @property
    def parameters(self) -> dict[str, Array]:
        """The parameters of the copulas, and of the margins under a prefix."""
        margins = {
            f"{prefix}_{name}": value
            for prefix, margin in (("x", self.x), ("y", self.y))
            for name, value in margin.parameters.items()
        }
        return self.copulas.parameters | margins

    def take(self, index: slice | Array) -> "JointDraws":
        parts: list[Any] = [part if part.size == 1 else part.take(index) for part in self]
        return JointDraws(*parts)

    def pilots(self, count: int) -> "JointDraws":
        """At most ``count`` evenly spaced draws, on which to plan a computation for all."""
        return self.take(spread(self.size, count))

    def transposed(self) -> "JointDraws":
        return JointDraws(self.copulas.transposed(), self.y, self.x)

    def blocks(self, cost: int) -> Iterator["JointDraws"]:
        """The draws in order, in blocks that fit in memory at ``cost`` more numbers a draw."""
        if self.size == 1:
            return iter([self])
        cost += sum(part.footprint for part in self if part.size > 1)
        return map(self.take, blocks(self.size, cost))

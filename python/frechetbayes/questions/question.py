"""A question whose arguments have been checked, ready to be put to any batch of draws."""

import math
from collections.abc import Callable, Hashable, Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np

from .._types import Array, Numbers
from ..data.coding import NUMBERS, Coding
from ..draws.joint import JointDraws
from ..laws.base import Axes, Law
from ..laws.sampled import SampledLaw


class Answer(NamedTuple):
    """``blocks()`` yields the answers of the draws in order, as arrays of shape (few, *shape).

    ``error`` is the absolute error of numerical integration, for each element. ``columns``, if
    there is one, gives all the draws of a slice of the flattened elements at little cost.
    """

    blocks: Callable[[], Iterable[Array]]
    shape: tuple[int, ...]
    error: Numbers = 0.0
    axes: Axes | None = None
    columns: Callable[[slice], Array] | None = None

    @classmethod
    def of(cls, values: Array, error: Numbers = 0.0) -> "Answer":
        """An answer that is already at hand, with the draw axis first."""
        return cls(lambda: [values], values.shape[1:], error)

    def law(self, size: int, chains: int, ess: float, origin: Hashable = None) -> SampledLaw:
        """The law of these ``size`` draws, from so many chains or of this effective number."""
        ess = math.inf if chains else ess
        return SampledLaw(size=size, chains=chains, ess=ess, origin=origin, **self._asdict())

    def values(self) -> Array:
        """The answers of all the draws."""
        parts = list(self.blocks())
        return parts[0] if len(parts) == 1 else np.concatenate(parts)


class Question(NamedTuple):
    """``name`` and ``arguments`` are those of the public method, for closed forms to look at.

    Points arrive as float arrays of one shape. ``linear`` says that, with the margins held
    fixed, the answer is linear in the copula.
    """

    name: str
    arguments: dict[str, Any]
    linear: bool
    ask: Callable[[JointDraws], Answer]

    def labelled(self, law: Law, codings: Sequence[Coding] = (NUMBERS, NUMBERS)) -> Law:
        """A curve of answers gets for its axis the argument that varies, if just one does."""
        varying = [
            (name, values.copy())
            for name, values in self.arguments.items()
            if isinstance(values, np.ndarray) and values.ndim == 1 and values.shape == law.shape
            if (values != values[:1]).any()
        ]
        if len(varying) == 1 and not law.axes:
            ((name, values),), (x, y) = varying, codings
            coding = {"x": x, "y": y, "value": y if "x" in self.arguments else x}.get(name, NUMBERS)
            whole = coding.labels and (values == values.round()).all()
            law.axes = [(name, coding.decode(values) if whole else values)]
        return law


def drawwise(
    draws: JointDraws, shape: tuple[int, ...], answer: Callable[[JointDraws], Array], cost: int = 0
) -> Answer:
    """``answer`` of each block of draws, which needs ``cost`` numbers a draw beside its result."""

    def blocks() -> Iterator[Array]:
        for part in draws.blocks(math.prod(shape) + cost):
            values = answer(part)
            # Where only the margins vary, a question about the copula has one answer for all.
            yield values if len(values) == part.size else np.repeat(values, part.size, axis=0)

    return Answer(blocks, shape)


def fingerprint(draws: JointDraws) -> bytes:
    """A few numbers that identify the copulas' draws, or else those of the random margins."""
    first, levels = draws.take(slice(4)), np.array([[0.137, 0.411, 0.763]])
    if draws.copulas.size > 1:
        return first.copulas.cdf(levels, levels[:, ::-1]).round(10).tobytes()
    random = [margin for margin in first[1:] if margin.size > 1]
    return b"".join(m.cdf(m.reference.ppf(levels)).round(10).tobytes() for m in random)

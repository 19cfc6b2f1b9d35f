"""A question whose arguments have been checked, ready to be put to any batch of draws."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from .._types import Array, Numbers
from ..draws.joint import JointDraws


class Answer(NamedTuple):
    """``blocks()`` yields the answers of the draws in order, as arrays of shape (few, *shape).

    ``error`` is the absolute error of numerical integration, for each element.
    """

    blocks: Callable[[], Iterable[Array]]
    shape: tuple[int, ...]
    error: Numbers = 0.0


class Question(NamedTuple):
    """``name`` and ``arguments`` are those of the public method, for closed forms to look at.

    Points arrive as float arrays of one shape. ``linear`` says that, with the margins held
    fixed, the answer is linear in the copula.
    """

    name: str
    arguments: dict[str, Any]
    linear: bool
    ask: Callable[[JointDraws], Answer]

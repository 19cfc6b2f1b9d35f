"""Questions about the copula alone."""

from .._types import Array
from ..data.numbers import integer
from ..draws.copula import CopulaDraws
from ..draws.grid import even_edges
from ..draws.joint import JointDraws
from .question import Answer, Question, drawwise

MAX_MASS_CELLS = 4096


def summary(name: str) -> Question:
    """One of the batch's own summaries: Spearman's rho, Kendall's tau or the information."""

    def ask(draws: JointDraws) -> Answer:
        return drawwise(draws, (), lambda part: getattr(part.copulas, name)())

    return Question(name, {}, name == "spearman_rho", ask)


def declared_grid(copulas: CopulaDraws) -> tuple[Array, Array]:
    if copulas.grid is None:
        raise ValueError("k is needed, as this copula has no declared grid; try mass(k=10)")
    return copulas.grid


def mass(k: int | None) -> Question:
    k = None if k is None else integer(k, "k", 1, MAX_MASS_CELLS)

    def ask(draws: JointDraws) -> Answer:
        x, y = declared_grid(draws.copulas) if k is None else (even_edges(k),) * 2
        shape = len(x) - 1, len(y) - 1
        return drawwise(draws, shape, lambda part: part.copulas.mass(x[None], y[None]))

    return Question("mass", {"k": k}, True, ask)

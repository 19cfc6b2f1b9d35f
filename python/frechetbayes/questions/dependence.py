"""Questions about the strength of the dependence."""

import numpy as np

from .._types import Array
from ..data.numbers import integer
from ..draws.grid import GridDraws, even_edges
from ..draws.joint import JointDraws
from ..draws.margin import MarginDraws
from .question import Answer, Question, drawwise

MAX_MASS_CELLS = 4096


def summary(name: str) -> Question:
    """One of the batch's own summaries: Spearman's rho, Kendall's tau or the information."""

    def ask(draws: JointDraws) -> Answer:
        return drawwise(draws, (), lambda part: getattr(part.copulas, name)())

    return Question(name, {}, name == "spearman_rho", ask)


def mass(k: int | None) -> Question:
    k = None if k is None else integer(k, "k", 1, MAX_MASS_CELLS)

    def ask(draws: JointDraws) -> Answer:
        if (grid := draws.copulas.grid if k is None else (even_edges(k),) * 2) is None:
            raise ValueError("k is needed, as this copula has no declared grid; try mass(k=10)")
        x, y = grid
        shape = len(x) - 1, len(y) - 1
        return drawwise(draws, shape, lambda part: part.copulas.mass(x[None], y[None]))

    return Question("mass", {"k": k}, True, ask)


def _tied_levels(margin: MarginDraws, values: Array, atom: Array) -> Array:
    """Each draw's edges of bins that end at the ``values``, with each atom in a bin of its own."""
    ends = np.stack(margin.spans(values[None]), axis=-1)
    inner = ends[:, np.column_stack([atom, np.ones_like(atom)])]
    return np.pad(np.maximum.accumulate(inner, axis=1), ((0, 0), (1, 1)), constant_values=(0, 1))


def observed(name: str) -> Question:
    """Spearman's rho of the variables' mid-ranks, or their Kendall's tau-b."""

    def ask(draws: JointDraws) -> Answer:
        count, sides = 256 if draws.size == 1 else 40, []
        for margin in (draws.x.reference, draws.y.reference):
            levels = np.concatenate([[1e-3], (np.arange(count) + 0.5) / count, [1 - 1e-3]])
            values = np.unique(margin.ppf(levels))
            atom = np.less(*margin.spans(values))
            tied = np.column_stack([np.zeros_like(atom), atom])
            sides.append(
                (values, atom, np.append(tied[np.column_stack([atom, atom | True])], False))
            )
        if not any(atom.any() for _, atom, _ in sides):
            return summary(name).ask(draws)

        def answer(part: JointDraws) -> Array:
            x, y = (_tied_levels(m, *side[:2]) for m, side in zip(part[1:], sides, strict=True))
            masses = part.copulas.mass(x, y)
            ties = [np.diff(edges)[:, side[2]] for edges, side in zip((x, y), sides, strict=True)]
            if name == "kendall_tau":
                even = (even_edges(cells) for cells in masses.shape[1:])
                values, power = GridDraws(masses, *even).kendall_tau(), 2
            else:
                u, v = ((edges[:, :-1] + edges[:, 1:] - 1) / 2 for edges in (x, y))
                values, power = 12 * (u[:, None] @ masses @ v[..., None])[:, 0, 0], 3
            spreads = np.prod(np.broadcast_arrays(*(1 - (t**power).sum(axis=1) for t in ties)), 0)
            if (spreads <= 0).all():
                raise ValueError(f"{name} of the observed variables is undefined: one is constant")
            return np.clip(values / np.sqrt(np.maximum(spreads, 1e-300)), -1, 1)

        return drawwise(draws, (), answer, 2 * len(sides[0][2]) * len(sides[1][2]))

    return Question(f"observed_{name}", {}, False, ask)

"""Forms of the draws of random and unknown margins.

A draw is a seed and its cdf at a few knots. The way in which the kernels expand a seed is part
of its form: a change to that needs a new form.
"""

from typing import Any, TypeVar

import numpy as np

from ..._types import Array
from ...draws.binned import Reweighted
from ...draws.margin import Margin, MarginDraws
from ...margins.bridge import BridgeDraws, Line
from ...margins.drawn import DrawnMargin
from ...margins.listed import ListedDraws
from ...margins.polya_tree import Tree, TreeDraws
from ...margins.unknown import Unseen
from .. import checks
from ..form import Arguments, declare

Draws = TypeVar("Draws", bound=MarginDraws)


def _with_range(draws: Any) -> Arguments:
    return draws.arguments | {"sample_range": draws.sample_range}


def _ranged(draws: Draws, sample_range: Any) -> Draws:
    if sample_range is not None:
        low, high, count = sample_range
        checks.require(low <= high and count > 0, "sample_range must be that of some values")
    draws.sample_range = sample_range
    return draws


def _check_knots(seed: Array, knots: Array, levels: Array, end: int) -> tuple[int, int]:
    """The number of draws, and of knots."""
    (size,) = checks.array(seed, "seed", np.uint64, None)
    (count,) = checks.array(knots, "knots", np.integer, None, low=0, high=end)
    checks.array(levels, "levels", np.floating, (1, size), count, low=0, high=1)
    checks.rising(knots, "knots")
    checks.rising(levels, "levels")
    checks.require(size, "there must be at least one draw")
    return size, count


def _line(values: Array, base: Margin | None) -> Line:
    checks.array(values, "values", np.floating, None)
    checks.rising(values, "values")
    return Line(values, checks.instance(base, "base", Margin | None))


def _bridge(sample_range: Any, **given: Any) -> BridgeDraws:
    checks.instance(given["reference"], "reference", Margin)
    line = checks.instance(given["line"], "line", Line)
    size, knots = _check_knots(given["seed"], given["knots"], given["levels"], line.end)
    checks.array(given["shapes"], "shapes", np.floating, (1, size), len(line.values), low=0)
    checks.array(given["concentration"], "concentration", np.floating, size, low=-1)
    shares = given["base_shares"]
    checks.array(shares, "base_shares", np.floating, (1, size), (1, knots + 1), low=0, high=1)
    checks.require(0 <= given["discount"] < 1, "discount must be at least 0 and below 1")
    checks.per_draw(given["parameters"], "parameters", size)
    draws = _ranged(BridgeDraws(**given), sample_range)
    draws.coding = draws.reference.coding
    return draws


def _tree_arguments(tree: Tree) -> Arguments:
    counts = tree.counts[tree.leaves :].astype(np.int64)
    return {"base": tree.base, "concentration": tree.concentration, "counts": counts}


def _tree(base: Margin, concentration: float, counts: Array) -> Tree:
    (leaves,) = checks.array(counts, "counts", np.integer, None, low=0)
    depth = leaves.bit_length() - 1
    checks.require(leaves == 2**depth > 1, "counts must be those of a binary tree's leaves")
    checks.require(0 < concentration < np.inf, "concentration must be positive")
    edges = Tree(checks.instance(base, "base", Margin), concentration, depth, np.empty(0)).edges
    # Any value within a leaf stands for all that it holds.
    held = np.flatnonzero(counts)
    values = base.ppf((edges[held] + edges[held + 1]) / 2)
    return Tree(base, concentration, depth, np.repeat(values, counts[held]))


def _tree_draws(tree: Tree, seed: Array, knots: Array, levels: Array) -> TreeDraws:
    _check_knots(seed, knots, levels, checks.instance(tree, "tree", Tree).leaves)
    return TreeDraws(tree, seed, knots, levels)


def _drawn(draw: MarginDraws) -> DrawnMargin:
    checks.require(checks.instance(draw, "draw", MarginDraws).size == 1, "draw must be only one")
    return DrawnMargin(draw)


def _reweighted(margin: Margin, old: Array, new: Array, sample_range: Any) -> Reweighted:
    checks.edges(old, "old")
    checks.edges(new, "new", len(old) - 1)
    return _ranged(Reweighted(checks.instance(margin, "margin", Margin), old, new), sample_range)


def _listed(margins: list[Margin]) -> ListedDraws:
    return ListedDraws([checks.instance(margin, "a margin", Margin) for margin in margins])


declare("bridge-line", Line, ["values", "base"], _line)
declare("bridge-draws", BridgeDraws, _with_range, _bridge)
declare("tree", Tree, _tree_arguments, _tree)
declare("tree-draws", TreeDraws, build=_tree_draws)
declare("listed-margin-draws", ListedDraws, build=_listed)
declare("unseen-margin", Unseen, ["name"])
declare("drawn-margin", DrawnMargin, build=_drawn)
declare("reweighted-margin", Reweighted, _with_range, _reweighted)

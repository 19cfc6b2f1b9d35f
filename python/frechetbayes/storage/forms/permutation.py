"""Forms of the permutation mixture and its draws.

A draw is a partition of the observations and a seed. The way in which the kernel expands them is
part of the form "permutation-draws": a change to that needs a new form.
"""

from typing import Any

import numpy as np

from ..._types import Array
from ...priors.permutation.draws import MixtureDraws, PermutationCopula, RandomSizeDraws
from ...priors.permutation.model import MALLOWS_LIMIT, Model
from ...priors.permutation.prior import PermutationMixture
from ...priors.permutation.sizes import MAX_K
from .. import checks
from ..form import Arguments, declare
from .copulas import declare_copula


def _prior(**arguments: Any) -> PermutationMixture:
    if "permutations" in arguments:
        return PermutationMixture.over(**arguments)
    if isinstance(by_size := arguments["concentration"], dict):
        arguments["concentration"] = by_size.__getitem__
    return PermutationMixture(**arguments)


def _symmetric(arguments: Arguments) -> Arguments:
    """Version 1 has only the symmetric prior."""
    return arguments if "permutations" in arguments else arguments | {"mallows": 0.0}


def _model(
    k: int,
    low: float,
    high: float,
    listed: Array | None,
    shares: Array | None,
    complete: bool,
    mallows: float | None = 0.0,
) -> Model:
    checks.require(1 <= k <= MAX_K and 0 < low <= high < np.inf, "k, low or high is out of range")
    checks.require(abs(mallows or 0) <= MALLOWS_LIMIT, "mallows is out of range")
    if listed is not None:
        count, _ = checks.array(listed, "listed", np.uint16, None, k)
        checks.require(np.sort(listed) == np.arange(k), "listed must hold permutations")
        checks.array(shares, "shares", np.floating, count, low=0)
        checks.require(mallows is not None or k <= 4, "so many permutations are never listed")
    model = Model(k, low, high, listed, shares, mallows)
    model.complete = bool(complete)
    return model


def _draws(
    model: Model,
    partitions: Array,
    ends: Array,
    alphas: Array,
    seeds: Array,
    thetas: Array | None = None,
) -> Any:
    (length,) = checks.array(partitions, "partitions", np.uint8, None)
    (size,) = checks.array(seeds, "seeds", np.uint64, None)
    checks.array(ends, "ends", np.int64, size, 2, low=0, high=length)
    checks.rising(ends, "ends")
    checks.array(alphas, "alphas", np.floating, size, low=0)
    if checks.instance(model, "model", Model).mallows is None:
        checks.array(thetas, "thetas", np.floating, size, low=-MALLOWS_LIMIT, high=MALLOWS_LIMIT)
    draws = MixtureDraws(model, partitions, ends, alphas, seeds, thetas)
    # The kernel refuses a partition that it cannot read, here and whenever it expands a draw.
    checks.require(size and draws.select(slice(1)).cells().size, "there must be a draw")
    return draws


def _sizes_arguments(draws: RandomSizeDraws) -> Arguments:
    parts, which = draws.arguments["parts"], draws.arguments["which"]
    return {"parts": parts, "which": which, "probabilities": draws.probabilities}


def _sizes(parts: list[MixtureDraws], which: Array, probabilities: dict[int, float]) -> Any:
    sizes = [checks.instance(part, "a part", MixtureDraws).size for part in parts]
    checks.array(which, "which", np.integer, sum(sizes), low=0, high=len(parts) - 1)
    checks.require(np.bincount(which, minlength=len(parts)) == sizes, "which must use every draw")
    checks.array(np.array([*probabilities.values()]), "probabilities", np.floating, None, low=0)
    return RandomSizeDraws(parts, which, probabilities)


declare("PermutationMixture", PermutationMixture, build=_prior, upgrades=[_symmetric])
declare(
    "permutation-law",
    Model,
    ["k", "low", "high", "listed", "shares", "complete", "mallows"],
    _model,
)
declare(
    "permutation-draws",
    MixtureDraws,
    ["model", "partitions", "ends", "alphas", "seeds", "thetas"],
    _draws,
)
declare("random-size-draws", RandomSizeDraws, _sizes_arguments, _sizes)
declare_copula("permutation-copula", PermutationCopula, MixtureDraws)

from collections.abc import Callable

from .._types import Array
from ..tables.field import Field

class Chains:
    def __init__(self, field: Field, counts: Array, seeds: Array, threads: int) -> None: ...
    @property
    def steps(self) -> list[float]:
        """For each chain, the mean number of Hamiltonian steps in a sweep."""
    def warm_up(self, sweeps: int, tick: Callable[[int], object]) -> None: ...
    def run(self, out: Array, thin: int, tick: Callable[[int], object]) -> None:
        """Fill ``out[chain, draw]`` with the flat masses, the hyperparameters, the likelihood."""
    def anneal(self, mean: Array, sd: Array, stages: int, seeds: Array) -> list[float]:
        """For each seed, the log of an unbiased estimate of the Bayes factor."""

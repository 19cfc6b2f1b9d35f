from collections.abc import Callable

from .._types import Array
from ..tables.approximation import Approximation

class Margins:
    def __init__(self, groups: Array) -> None:
        """``groups[margin, cell]`` is the number of the total that the cell adds to."""
    def sums(self, tables: Array) -> Array: ...
    def project(self, weights: Array, scores: Array, tolerance: float) -> None:
        """Take from each row of ``scores`` its weighted regression on the margins."""
    def rake(self, tables: Array, targets: Array, tolerance: float) -> bool:
        """Rake each row in place; false if one does not meet the tolerance."""

class Transport:
    def __init__(self, source: Approximation) -> None: ...
    @property
    def dimension(self) -> int: ...
    def tables(self, coordinates: Array, out: Array, tolerance: float, threads: int) -> None: ...
    def draw(self, hyper: Array, seeds: Array, out: Array, tolerance: float, threads: int) -> None:
        """The tables at these coordinates of the hyperparameters, and random ones of the rest."""
    def log_density(
        self, counts: Array, coordinates: Array, gradients: Array, tolerance: float
    ) -> list[float]:
        """The posterior's, relative to the standard normal law. It writes the gradients."""

class Chains:
    def __init__(
        self, transport: Transport, counts: Array, tolerance: float, seeds: Array, threads: int
    ) -> None: ...
    @property
    def steps(self) -> list[float]:
        """For each chain, the mean number of Hamiltonian steps in a transition."""
    @property
    def divergences(self) -> int: ...
    def warm_up(self, transitions: int, tick: Callable[[int], object]) -> None: ...
    def run(self, out: Array, thin: int, tick: Callable[[int], object]) -> None:
        """Fill ``out[chain, draw]``, of single precision, with the coordinates."""
    def anneal(self, stages: int, seeds: Array) -> list[float]:
        """For each seed, the log of an unbiased estimate of the density's integral."""

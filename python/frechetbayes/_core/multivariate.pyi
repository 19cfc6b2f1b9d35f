from collections.abc import Callable, Sequence

from .._types import Array
from ..multivariate.copulas import Mixtures, Rows

COMPONENTS: int
KNOTS: int
GAP_BINS: int

class Chains:
    def __init__(
        self,
        columns: Rows,
        levels: Sequence[int],
        weights: Array,
        seeds: Sequence[int],
        threads: int,
    ) -> None: ...
    def warm_up(self, rows: int, sweeps: int, tick: Callable[[int], object]) -> None: ...
    def run(
        self,
        out: tuple[Array, Array, Sequence[Array]],
        design: tuple[Array, Array],
        noise: Sequence[float],
        thin: int,
        tick: Callable[[int], object],
    ) -> None: ...

def log_density(draws: Mixtures, rows: Rows, noise: Array, out: Array, threads: int) -> None: ...
def sample(draws: Mixtures, rows: Rows, noise: Array, out: Array, threads: int) -> None: ...
def given_one(draws: Mixtures, given: Array, noise: Array, out: Array, threads: int) -> None: ...
def margin_scores(
    draws: Mixtures, warps: Array, scores: Sequence[float], out: Array, threads: int
) -> None: ...
def rank_correlations(draws: Mixtures, out: Array, threads: int) -> None: ...
def kendall_tau(draws: Mixtures, out: Array, threads: int) -> None: ...
def cell_masses(
    draws: Mixtures, x_edges: Array, y_edges: Array, out: Array, threads: int
) -> None: ...
def conditional(
    draws: Mixtures, given: Array, levels: Array, inverse: bool, out: Array, threads: int
) -> None: ...

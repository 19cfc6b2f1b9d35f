"""What every prior and posterior has, whether its draws are joint laws or tables."""

import operator
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, Generic, Self, TypeVar

from ._types import Array, Seed
from .data.numbers import floats, generator, integer, seeds
from .immutable import Immutable
from .inference.mcmc import MAX_DRAWS, Diagnostics
from .laws.base import Law

Draw = TypeVar("Draw")


class Ensemble(Immutable, ABC, Generic[Draw]):
    """A sequence of equally likely draws, with their diagnostics and the evidence."""

    #: The number of a prior's draws, and the seed from which they are made.
    size = 4000
    seed = 0

    @property
    @abstractmethod
    def diagnostics(self) -> Diagnostics:
        """How far the draws can be trusted."""

    @abstractmethod
    def __len__(self) -> int: ...

    @abstractmethod
    def _draw(self, position: int) -> Draw: ...

    @abstractmethod
    def _law(self, answer: Array) -> Law:
        """The law of one value for each draw."""

    @property
    @abstractmethod
    def _log_evidence(self) -> tuple[float, float]: ...

    @property
    @abstractmethod
    def _has_data(self) -> bool: ...

    @property
    def _most_draws(self) -> int:
        return MAX_DRAWS

    def __bool__(self) -> bool:
        return True

    def __getitem__(self, index: int) -> Draw:
        """One draw, as a fixed coupling or table."""
        position, size = operator.index(index), len(self)
        if not -size <= position < size:
            raise IndexError(f"index must be below the number of draws, {size}, not {position}")
        return self._draw(position % size)

    def apply(self, f: Callable[[Draw], Any]) -> Law:
        """The law of any function of a draw. It is called for each draw in turn, so it is slow.

        Parameters
        ----------
        f : callable
            It takes one draw, as ``self[i]`` gives it, and returns a number or an array.

        Returns
        -------
        Law

        Examples
        --------
        >>> import frechetbayes as fb
        >>> prior = fb.PermutationMixture(2, 2).with_draws(50, rng=0)
        >>> prior.apply(lambda draw: draw.mass().max(axis=1)).shape
        (2,)
        """
        if not callable(f):
            raise TypeError(f"f must be a function of one draw, not {type(f).__name__}")
        return self._law(floats([f(self[i]) for i in range(len(self))], "the result of f"))

    def with_draws(self, size: int, *, rng: Seed = None) -> Self:
        """This prior with other draws than its 4000 from a fixed seed.

        Parameters
        ----------
        size : int
            How many draws.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        A prior of the same kind.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> len(fb.PermutationMixture(2, 2).with_draws(50, rng=0))
        50
        """
        if self._has_data:
            raise ValueError("with_draws is for priors; for a posterior, pass draws= to update")
        size = integer(size, "size", 1, self._most_draws)
        return self.seeded(size, int(seeds(generator(rng), 1)[0]))

    def seeded(self, size: int, seed: int) -> Self:
        """`with_draws`, for arguments that have been checked."""
        return self._with(size=size, seed=seed)

    @property
    def log_evidence(self) -> float:
        """The log Bayes factor against independence with the same margins, on all the data."""
        return float(self._log_evidence[0])

    @property
    def log_evidence_error(self) -> float:
        """The standard error of `log_evidence`; 0 where that is exact."""
        return float(self._log_evidence[1])

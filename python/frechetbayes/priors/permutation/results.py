"""What a permutation mixture and its posteriors have beside the questions."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from ..._types import Array
from ...draws.stacked import StackedDraws
from ...inference.protocol import Drawn
from ...laws.base import Law
from ...permutations import as_permutations
from .draws import MixtureDraws, RandomSizeDraws
from .model import Model
from .weights import mean_weights, prior_weights


class MixtureResults:
    """``sizes`` has the prior probability of each size, and ``model_of`` the prior given one."""

    def __init__(
        self, sizes: dict[int, float], model_of: Callable[[int], Model], drawn: Drawn
    ) -> None:
        self._sizes, self._model_of, self._drawn = sizes, model_of, drawn

    @property
    def concentration(self) -> Law:
        """The law of the total concentration.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> print(3 < fb.PermutationMixture(3).concentration.median() < 48)
        True
        """
        return self._drawn.law(self._drawn.copulas().parameters["concentration"])

    @property
    def mallows(self) -> Law:
        """The law of the base measure's parameter, which is positive for positive dependence.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> post = fb.PermutationMixture(2).update_counts([[40, 10], [10, 40]], rng=0)
        >>> print(post.mallows.median() > 0)
        True
        """
        return self._drawn.law(self._drawn.copulas().parameters["mallows"])

    @property
    def k_probabilities(self) -> dict[int, float]:
        """The probability of each size of the grid. A posterior leaves out negligible sizes.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> fb.PermutationMixture({2: 1, 4: 1}).k_probabilities
        {2: 0.5, 4: 0.5}
        """
        if not self._drawn.fitted or len(self._sizes) == 1:
            return dict(self._sizes)
        if isinstance(draws := self._drawn.copulas(), RandomSizeDraws):
            return dict(draws.probabilities)
        sizes, counts = np.unique(draws.parameters["k"], return_counts=True)
        return dict(zip(sizes.tolist(), (counts / counts.sum()).tolist(), strict=True))

    def permutation_weights(self, permutations: ArrayLike | None = None) -> Array:
        """The mean weight of each permutation, given the data so far.

        The data bear on the weights only through the cell masses, so the weights can converge
        more slowly than anything else. They are checked apart, with a warning if they have not.

        Parameters
        ----------
        permutations : array_like, optional
            One permutation, or one in each row. By default, those that were listed, or else all
            k! by rank. With a random K they must be named, and a weight counts as 0 whenever K
            is not their length.

        Returns
        -------
        numpy.ndarray
            One weight for each permutation.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> prior = fb.PermutationMixture(3, concentration=1, mallows=3)
        >>> prior.permutation_weights([[0, 1, 2], [2, 1, 0]]).round(3).tolist()
        [0.486, 0.024]
        """
        named = None if permutations is None else as_permutations(permutations, "permutations")
        if named is None and len(self._sizes) > 1:
            raise ValueError("with a random k, name the permutations whose weights you want")
        k = next(iter(self._sizes)) if named is None else named.shape[1]
        if k not in self._sizes:
            raise ValueError(f"permutations of length {k} do not belong to this prior's grids")
        if not self._drawn.fitted:
            return self._sizes[k] * prior_weights(self._model_of(k), named)
        draws, chains = self._drawn.copulas(), self._drawn.diagnostics.chains
        if isinstance(draws, StackedDraws):
            here = np.flatnonzero(draws.parameters["k"] == k)
            if not len(here):
                return np.zeros(0 if named is None else len(named))
            # The draws on this grid still come chain by chain, in nearly equal numbers.
            stacked = draws.take(here[: max(len(here) - len(here) % max(chains, 1), 1)]).arguments
            draws = stacked["parts"][0].take(stacked["index"])
        assert isinstance(draws, MixtureDraws)
        return self.k_probabilities[k] * mean_weights(draws, named, chains)

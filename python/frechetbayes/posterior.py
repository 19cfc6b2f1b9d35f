"""`Posterior`, and the `update` that makes one from rows of data."""

from abc import abstractmethod
from functools import partial
from typing import Any, Generic, TypeVar

from ._types import Seed
from .data.design import Design
from .data.reader import Data
from .ensemble import Draw, Ensemble
from .inference.mcmc import Diagnostics, Settings
from .warnings import warning_of_misfit

Updated = TypeVar("Updated")


class Posterior(Ensemble[Draw]):
    """A model, the data that it has seen, and draws given both: what `fit` and ``update`` return.

    The questions that it answers depend on what a draw is. They are listed under `JointPosterior`
    for two variables, `MultivariatePosterior` for more, and `TablePosterior` for a table.

    Parameters
    ----------
    model
        The prior and the margins.
    sample
        All the data so far.
    fit
        The draws and their diagnostics.
    size, seed : int
        The number of draws, and the seed of whatever is drawn or estimated later.
    whole : bool
        False for a part that was fitted together with more, as a copula is with unknown margins.
        A part answers questions, but cannot be updated and has no evidence of its own.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> posterior = fb.PermutationMixture(2, 2).update([0.1, 0.8], [0.2, 0.9], draws=50, rng=0)
    >>> isinstance(posterior, fb.Posterior), len(posterior), posterior.diagnostics.method
    (True, 200, 'exact')
    """

    def __init__(
        self, model: Any, sample: Any, fit: Any, size: int, seed: int, whole: bool = True
    ) -> None:
        self.model, self.sample, self.fit = model, sample, fit
        self.size, self.seed, self.whole = size, seed, whole

    @property
    def diagnostics(self) -> Diagnostics:
        """How far the draws can be trusted."""
        return self.fit.diagnostics


class Updatable(Generic[Updated]):
    """A prior or a posterior on joint laws, to which rows of data can be added."""

    #: See `Posterior`.
    whole = True
    _usual_draws = 1000

    def update(
        self,
        x: Any = None,
        y: Any = None,
        *,
        draws: int | None = None,
        chains: int = 4,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
        nan_policy: str = "raise",
        method: str = "auto",
        weights: Any = None,
        strata: Any = None,
        clusters: Any = None,
        serial: bool | None = None,
    ) -> Updated:
        """The posterior given some rows. On a posterior, it equals one update on all the data.

        Parameters
        ----------
        x, y : array_like, Series or Interval
            Two variables. Without ``y``, ``x`` is an array, a frame or a mapping with a column for
            each variable. Two Series are paired by their labels. Under a random margin, one
            variable of a pair may be given alone.
        draws : int, optional
            How many draws to keep from each chain: 1000 for a pair, and 250 for many variables.
        chains : int
            The number of independent chains.
        rng : int or numpy.random.Generator, optional
            A seed or a generator. It fixes the result at any number of threads.
        threads : int, optional
            By default, the variable FRECHETBAYES_THREADS, or else every core.
        progress : bool, optional
            Whether to show a bar; by default, on long runs in terminals and notebooks.
        nan_policy : {"raise", "omit", "keep"}
            At a missing value: raise ValueError, drop its row, or use what the row has.
        method : {"auto", "mcmc"}
            ``"mcmc"`` asks for exact chains whatever they cost. ``diagnostics.method`` says
            what ran.
        weights, strata, clusters : array_like, optional
            One value for each row of a survey: its sampling weight in any unit, its stratum,
            and the cluster in which it was sampled. They need the prior `Smooth`.
        serial : bool, optional
            Whether the rows are a time series, in order. By default the data decide.

        Returns
        -------
        Posterior
            It answers every question with a `Law`.

        Examples
        --------
        >>> import frechetbayes as fb
        >>> prior = fb.PermutationMixture(2, concentration=2)
        >>> posterior = prior.update([0.1, 0.3, 0.8], [0.2, 0.4, 0.9], rng=0)
        >>> print(posterior.cdf(0.5, 0.5).mean().round(1))
        0.4
        """
        draws = self._usual_draws if draws is None else draws
        settings = Settings.checked(draws, chains, rng, threads, progress, method)
        self._check_updatable()
        rows = self._read(x, y, nan_policy)
        design = Design.checked(rows, weights, strata, clusters, serial)
        return warning_of_misfit(partial(self._given_rows, rows, design, settings))

    def _check_updatable(self) -> None:
        self._check_whole("update")

    def _check_whole(self, request: str) -> None:
        if not self.whole:
            raise ValueError(
                "this is a part of a posterior, and was fitted together with the rest; "
                f"{request} the Joint posterior instead"
            )

    @abstractmethod
    def _read(self, x: Any, y: Any, nan_policy: str) -> Data: ...

    @abstractmethod
    def _given_rows(
        self, rows: Data, design: Design, settings: Settings, findings: list[str]
    ) -> Updated:
        """The posterior. Wherever the data contradict it, a sentence is added to ``findings``."""

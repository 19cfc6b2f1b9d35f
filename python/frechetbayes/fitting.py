"""`fit`: a posterior with no choices to make."""

from collections.abc import Mapping
from typing import Any

from ._types import Seed
from .data.reader import read
from .joint import Joint
from .multivariate.model import is_multivariate
from .multivariate.posterior import Multivariate, MultivariatePosterior
from .priors.smooth.prior import Smooth
from .random_joint import JointPosterior


def fit(
    x: Any,
    y: Any = None,
    *,
    margins: Any = None,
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
) -> JointPosterior | MultivariatePosterior:
    """The posterior over the joint law of some variables, in which every known margin is exact.

    For two ordered variables this is ``Joint(Smooth(), margins).update(x, y, ...)``.

    Parameters
    ----------
    x, y : array_like, Series or Interval
        Two variables. Without ``y``, ``x`` is an array or a frame of two or more columns.
    margins : sequence or mapping, optional
        One for each variable, or by column name. A known margin is a SciPy distribution,
        `Empirical`, `Grouped` or `Mixture`; `Parametric` learns a family's parameters. None, and
        any margin that is left out, is unknown. The uncertainty of a learned margin is counted.
    draws, chains : int
        The posterior has ``draws * chains`` draws. By default each chain gives 1000 for a pair,
        and 250 for many variables.
    rng : int or numpy.random.Generator, optional
        A seed or a generator. It fixes the result at any number of threads.
    threads : int, optional
        By default, the variable FRECHETBAYES_THREADS, or else every core.
    progress : bool, optional
        Whether to show a bar; by default, on long runs in terminals and notebooks.
    nan_policy : {"raise", "omit", "keep"}
        At a missing value: raise ValueError, drop its row, or use what the row has.
    method : {"auto", "mcmc"}
        ``"mcmc"`` asks for exact chains whatever they cost. ``diagnostics.method`` says what ran.
    weights, strata, clusters : array_like, optional
        One value for each row of a survey: its sampling weight in any unit, its stratum, and the
        cluster in which it was sampled.
    serial : bool, optional
        Whether the rows are a time series, in order. By default the data decide.

    Returns
    -------
    JointPosterior or MultivariatePosterior
        The second for three or more variables, or if one is an unordered category. Both answer
        every question with a `Law`.

    Examples
    --------
    >>> import numpy as np
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> low, high = fit(x, x + noise, rng=0).kendall_tau().interval(0.95)
    >>> bool(0.35 < low < 0.5 < high < 0.65)
    True
    """
    many = is_multivariate(x, y, margins)
    prior = Multivariate(margins) if many else Joint(Smooth(), _of_pair(x, y, margins))
    return prior.update(
        x,
        y,
        draws=draws,
        chains=chains,
        rng=rng,
        threads=threads,
        progress=progress,
        nan_policy=nan_policy,
        method=method,
        weights=weights,
        strata=strata,
        clusters=clusters,
        serial=serial,
    )


def _of_pair(x: Any, y: Any, margins: Any) -> Any:
    """The margins of two variables, in their order."""
    if not isinstance(margins, Mapping):
        return (None, None) if margins is None else margins
    names = read(x, y, nan_policy="keep", width=2).names
    keys = [position if name is None else name for position, name in enumerate(names)]
    if strange := [key for key in margins if key not in keys]:
        raise ValueError(f"margins names {strange[0]!r}, but the columns are {keys}")
    return [margins.get(key) for key in keys]

"""`fit`: a posterior with no choices to make."""

from typing import Any

from ._types import Seed
from .joint import Joint
from .posterior import Posterior
from .priors.smooth.prior import Smooth


def fit(
    x: Any,
    y: Any = None,
    *,
    margins: Any = (None, None),
    draws: int = 1000,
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
) -> Posterior:
    """The posterior over the joint law of x and y, under the `Smooth` prior.

    This is ``Joint(Smooth(), margins).update(x, y, ...)``; see `Joint.update` for the options.

    Args:
        x: One column of values; without ``y``, an array or frame of two.
        y: The other column.
        margins: For x and for y, as in `Joint`. By default both are unknown: the copula is
            learned from the ranks, ties included, and the margins' uncertainty is counted.

    >>> import numpy as np
    >>> x, noise = np.random.default_rng(0).normal(size=(2, 200))
    >>> low, high = fit(x, x + noise, rng=0).kendall_tau().interval(0.95)
    >>> bool(0.35 < low < 0.5 < high < 0.65)
    True
    """
    return Joint(Smooth(), margins).update(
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

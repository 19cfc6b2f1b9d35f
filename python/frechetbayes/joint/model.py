"""`Joint`, which picks its kind from its parts, and the two kinds that others build on."""

from typing import TYPE_CHECKING, Any, Self

from .._types import Seed
from ..copulas.base import Copula
from ..copulas.foreign import as_copula
from ..coupling import Coupling, Questions, RandomCoupling
from ..draws.joint import JointDraws
from ..draws.margin import Margin
from ..inference.mcmc import Settings
from ..margins.drawn import DrawnMargin
from ..margins.known import as_margin
from ..priors.base import CopulaPrior
from ..questions.question import Question
from ..report.data_summary import DataSummary


def _two(margins: Any) -> tuple[Any, Any]:
    if not isinstance(margins, list | tuple) or len(margins) != 2:
        raise TypeError(f"margins must be a pair, for x and for y, not {margins!r}")
    return margins[0], margins[1]


def _is_known(margin: Any) -> bool:
    return margin is not None and getattr(margin, "_known", True)


class Joint(Questions[Any]):
    """A copula and two margins, joined by Sklar's theorem.

    With a fixed copula and known margins the result is a `Coupling`. If any part is random or
    unknown it is a prior, a `RandomCoupling`, and `update` gives the posterior. Attributes that
    only the copula has, such as ``permutation_weights``, are passed on to it.

    Args:
        copula: A prior on copulas; or a fixed one, which may come from pyvinecopulib or
            statsmodels, or be a plain function ``cdf(u, v)``.
        margins: For x and for y: a SciPy distribution, `Empirical`, `Mixture` or `Vector` if
            known; a `RandomMargin`; or None if unknown.

    >>> import frechetbayes as fb
    >>> from scipy import stats
    >>> joint = Joint(fb.Independence(), margins=(stats.expon(), stats.poisson(3)))
    >>> print(joint.expect(lambda x, y: x * y).round(3))
    3.0
    """

    _copula: Copula | CopulaPrior
    _margins: tuple[Any, Any]
    _record = DataSummary()

    def __new__(cls, *arguments: Any, **named: Any) -> Any:
        return object.__new__(_kind(*arguments, **named) if cls is Joint else cls)

    def __init__(self, copula: Any, margins: Any) -> None:
        self._copula = copula if isinstance(copula, CopulaPrior) else as_copula(copula, "copula")
        x, y = (
            as_margin(margin, f"margins[{i}]") if _is_known(margin) else margin
            for i, margin in enumerate(_two(margins))
        )
        self._margins = x, y

    @property
    def copula(self) -> Any:
        """The copula: fixed, a prior or a posterior."""
        return self._copula

    @property
    def margins(self) -> tuple[Any, Any]:
        """The margins of x and of y."""
        x, y = (m.source if isinstance(m, Margin) else m for m in self._margins)
        return x, y

    def update(
        self,
        x: Any = None,
        y: Any = None,
        *,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        threads: int | None = None,
        progress: bool | None = None,
        nan_policy: str = "raise",
    ) -> Self:
        """The posterior given pairs. On a posterior, it equals one update on all the data.

        Args:
            x: One column of values or an `Interval`; without ``y``, an array or frame of two.
            y: The other column. Two Series are paired by their labels. Under a random margin,
                ``y`` or ``x`` may be given alone.
            draws: How many to keep from each chain. The chains thin and run on until R-hat is
                below 1.01 and the effective sample size at least 400.
            chains: The number of independent chains.
            rng: A seed or a NumPy generator. It fixes the result at any number of threads.
            threads: By default, the variable FRECHETBAYES_THREADS, or else every core.
            progress: Whether to show a bar; by default, on long runs in terminals and notebooks.
            nan_policy: "raise" at a missing value, or "omit" its pair.
        """
        settings = Settings.checked(draws, chains, rng, threads, progress)
        names = self._record.names_after(x, y)
        posterior = self._updated(x, y, nan_policy, settings)
        return posterior._with(_record=posterior._record._replace(names=names))

    if TYPE_CHECKING:
        # The kind that `__new__` picks has these, so to its callers this class is not abstract.
        @property
        def _draws(self) -> JointDraws: ...

        def _ask(self, question: Question) -> Any: ...

        def _updated(self, x: Any, y: Any, nan_policy: str, settings: Settings) -> Self: ...

    def __getattr__(self, name: str) -> Any:
        if not name.startswith("_") and "_copula" in vars(self):
            if hasattr(type(self), name):
                # A property of this class failed; let its own error through.
                return object.__getattribute__(self, name)
            if name not in _COPULA_ONLY and name in dir(self._copula):
                return getattr(self.copula, name)
        raise AttributeError(f"Joint has no attribute {name!r}")

    def __repr__(self) -> str:
        return f"Joint({self._copula!r}, margins=({self._margins[0]!r}, {self._margins[1]!r}))"


#: These speak of the unit square, and would mislead if they were passed on.
_COPULA_ONLY = ("rvs", "update_counts")


class FixedJoint(Joint, Coupling):
    """A fixed copula with known margins."""

    _copula: Copula

    @property
    def _draws(self) -> JointDraws:
        return JointDraws(self._copula._batch, *self._margins)

    def _updated(self, x: Any, y: Any, nan_policy: str, settings: Settings) -> Self:
        raise TypeError(
            "copula is fixed and both margins are known, so there is nothing to update; "
            "use a prior such as Smooth() for the copula"
        )


class RandomJoint(Joint, RandomCoupling):
    """What the priors and posteriors with margins share."""

    def _coupling(self, draw: JointDraws) -> Coupling:
        own = self._copula
        if isinstance(own, CopulaPrior):
            copula = own._as_copula(draw.copulas)
        else:
            copula = own if draw.copulas is own._batch else Copula.of(draw.copulas)
        margins = [m if isinstance(m, Margin) else DrawnMargin(m) for m in (draw.x, draw.y)]
        return FixedJoint(copula, margins)

    def _margin_notes(self) -> list[str]:
        def note(name: str, margin: Any) -> str:
            if margin is None:
                return f"The margin of {name} was unknown, and its uncertainty is counted."
            kind = "held fixed" if _is_known(margin) else "random"
            return f"The margin of {name} was {kind}: {margin!r}."

        return [note("x", self._margins[0]), note("y", self._margins[1])]


def _kind(copula: Any, margins: Any) -> type[Joint]:
    # The kinds build on this module, so they are imported only now.
    if any(getattr(margin, "_vector", False) for margin in _two(margins)):
        from .vector import vector_kind

        return vector_kind(copula, margins)
    if not all(map(_is_known, margins)):
        from .random_margins import RandomMarginsJoint

        return RandomMarginsJoint
    if isinstance(copula, CopulaPrior):
        from .known_margins import KnownMarginsJoint

        return KnownMarginsJoint
    return FixedJoint

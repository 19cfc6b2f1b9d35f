"""A copula, fixed or random, with at least one margin that is random or unknown."""

from collections.abc import Callable
from functools import cached_property
from typing import Any, Self

from .._types import Seed
from ..copulas.extremes import Independence
from ..coupling import Coupling
from ..data.numbers import floats, generator, seeds
from ..data.pairs import Column, Interval, columns, pairs
from ..draws.copula import CopulaDraws
from ..draws.joint import JointDraws
from ..draws.margin import Margin, MarginDraws
from ..inference.gibbs.inference import APART, PairFit, evidence, infer
from ..inference.gibbs.margin_samplers import Variable
from ..inference.mcmc import Diagnostics, Settings
from ..laws.base import Law
from ..margins.bridge import BridgeDraws
from ..margins.observed import observed_intervals
from ..margins.random import MarginFit, RandomMargin, exact_values
from ..margins.ranks import Ranks
from ..margins.unknown import Unseen
from ..priors.base import CopulaPrior, Fit
from ..questions.question import Question
from ..report.data_summary import NO_ROWS
from .closed_forms import closed_form
from .model import FixedJoint, RandomJoint

_NAMES = "x", "y"


class RandomMarginsJoint(RandomJoint):
    """Values given alone, and pairs under independence, update each margin by itself.

    Other pairs tie the margins to the copula, and then all are sampled together. Every update
    starts again from the priors, with all the data.
    """

    #: Every pair so far.
    _pairs: tuple[Column, Column] = NO_ROWS, NO_ROWS
    #: None while the copula and the margins are independent of each other.
    _fit: PairFit | None = None

    def __init__(self, copula: Any, margins: Any) -> None:
        super().__init__(copula, margins)
        for margin in self._margins:
            if isinstance(margin, RandomMargin):
                margin._refuse_joint_fit()
        if isinstance(self._copula, CopulaPrior):
            fit = self._copula._fit
            self._size = fit.draws.size if fit else self._copula._size

    @property
    def copula(self) -> Any:
        """The copula: fixed, a prior or a posterior."""
        if not (self._fit and isinstance(self._copula, CopulaPrior)):
            return self._copula
        return self._copula._with(
            _fit=Fit(self._fit.draws.draws, self.diagnostics),
            _data=CopulaPrior._data,
            _record=self._record.with_rows(NO_ROWS, NO_ROWS),
        )

    @property
    def margins(self) -> tuple[Any, Any]:
        """The margins of x and of y: known, or a prior or a posterior; None if unknown."""
        x, y = (m.source if isinstance(m, Margin) else m for m in self._posteriors)
        return x, y

    @cached_property
    def _posteriors(self) -> list[Any]:
        """The margins, with each random one holding this object's draws of it."""
        found, own_seeds = list(self._margins), seeds(generator([self._seed, 1]), 2)  # type: ignore[arg-type]
        for i, margin in enumerate(found):
            if isinstance(margin, RandomMargin):
                fit = self._fit and MarginFit(self._fit.draws[1 + i], self.diagnostics)  # type: ignore[arg-type]
                found[i] = margin._with(_size=self._size, _seed=int(own_seeds[i]), _fit=fit)
        return found

    @cached_property
    def _draws(self) -> JointDraws:
        rng = generator([self._seed, 2])  # type: ignore[arg-type]

        def margin(i: int) -> MarginDraws:
            own, values = self._posteriors[i], self._pairs[i].low
            if own is not None:
                return own if isinstance(own, Margin) else own._draws
            if self._fit:
                return self._fit.draws[1 + i]  # type: ignore[return-value]
            if not len(values):
                return Unseen(_NAMES[i])
            return BridgeDraws.bootstrap(Ranks.of(values), self._size, rng)

        copulas = self._fit.draws.draws if self._fit else self._copula._draws.copulas
        return JointDraws(copulas, margin(0), margin(1))

    @property
    def diagnostics(self) -> Diagnostics:
        if self._fit:
            return self._fit.draws.diagnostics
        if isinstance(self._copula, CopulaPrior):
            return self._copula.diagnostics
        return Diagnostics.independent(self._size)

    @cached_property
    def _log_evidence(self) -> tuple[float, float]:
        if self._fit:
            settings = Settings.checked(1000, 4, self._seed, None, False)
            return evidence(self._dependence(), *self._variables(), self._fit, settings)
        return self._copula._log_evidence if isinstance(self._copula, CopulaPrior) else (0.0, 0.0)

    def _closed_form(self, question: Question, sampled: Callable[[], Law]) -> Law | None:
        if self._fit or getattr(self._copula, "_fit", None):
            return None
        x, y = (getattr(margin, "_measure", margin) for margin in self._margins)
        return closed_form(question, self._copula, x, y, sampled)

    def predictive(self) -> Coupling:
        """The mixture of the draws: the law of the next pair, for one figure to decide by."""
        means = [m._measure.mean if hasattr(m, "_measure") else m for m in self._margins]
        if isinstance(self._copula, Independence) and all(isinstance(m, Margin) for m in means):
            return FixedJoint(self._copula, means)
        return super().predictive()

    def _margin_notes(self) -> list[str]:
        notes = RandomJoint._margin_notes(self._with(_margins=tuple(self._posteriors)))
        if self._fit and self._fit.classes == APART:
            notes.append(
                "The data vary within the grid's cells, so each such margin learned from its own "
                "values alone. Smooth() would describe the dependence better."
            )
        elif self._fit and self._fit.classes:
            notes.append(f"The copula saw such a margin's values in {self._fit.classes} classes.")
        return notes

    def with_draws(self, size: int, *, rng: Seed = None) -> Self:
        return super().with_draws(size, rng=rng)._with_copula_drawn()

    def _with_copula_drawn(self) -> Self:
        """This object, with as many draws of an independent copula as of its margins."""
        if not isinstance(copula := self._copula, CopulaPrior):
            return self
        if copula._fit:
            return self._with(_size=copula._fit.draws.size)
        return self._with(_copula=copula.with_draws(self._size, rng=self._seed))

    def _updated(self, x: Any, y: Any, nan_policy: str, settings: Settings) -> Self:
        if x is None and y is not None:
            updated = self._given_alone(1, y, nan_policy)
        elif y is None and x is not None and self._is_one_column(x):
            updated = self._given_alone(0, x, nan_policy)
        else:
            updated = self._given_pairs(pairs(x, y, nan_policy))
        fit = None
        if len(updated._pairs[0].low) and not isinstance(self._copula, Independence):
            fit = infer(self._dependence(), *updated._variables(), settings)
        updated = updated._with(_fit=fit, _size=settings.size, _seed=int(seeds(settings.rng, 1)[0]))
        return updated if fit else updated._with_copula_drawn()

    def _is_one_column(self, x: Any) -> bool:
        shape = x.low.shape if isinstance(x, Interval) else floats(x, "x").shape
        return shape != (0,) and (len(shape) < 2 or shape[1:] == (1,))

    def _given_alone(self, axis: int, values: Any, nan_policy: str) -> Self:
        margins, name = list(self._margins), _NAMES[axis]
        if not isinstance(margins[axis], RandomMargin):
            raise ValueError(
                f"{name} was given alone, which informs only a random margin, and its margin is "
                f"{'unknown' if margins[axis] is None else 'known'}; give {_NAMES[1 - axis]} too"
            )
        (column,) = columns({name: values}, nan_policy)
        margins[axis] = margins[axis]._given(exact_values(column, name), name)
        return self._with(_margins=tuple(margins))

    def _given_pairs(self, new: tuple[Column, Column]) -> Self:
        margins = list(self._margins)
        for i, (column, name) in enumerate(zip(new, _NAMES, strict=True)):
            if isinstance(margins[i], Margin):
                observed_intervals(margins[i], column, name)
                continue
            values = exact_values(column, name)
            if margins[i] is not None:
                margins[i] = margins[i]._given(values, name)
        return self._with(
            _margins=tuple(margins),
            _pairs=tuple(old.joined(column) for old, column in zip(self._pairs, new, strict=True)),
            _record=self._record.extended(*new),
        )

    def _dependence(self) -> CopulaPrior | CopulaDraws:
        if not isinstance(self._copula, CopulaPrior):
            return self._copula._batch
        if self._copula._fit and not self._copula._data.total:
            raise ValueError(
                "copula was fitted together with random or unknown margins, and cannot learn "
                "without them; update that Joint posterior instead"
            )
        return self._copula

    def _variables(self) -> tuple[Variable, Variable]:
        def variable(margin: Any, column: Column) -> Variable:
            if margin is None:
                return Ranks.of(column.low)
            return margin.covered(column) if isinstance(margin, Margin) else (margin, column.low)

        x, y = map(variable, self._margins, self._pairs)
        return x, y

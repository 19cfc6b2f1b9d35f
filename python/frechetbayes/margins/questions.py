"""What can be asked of a prior or a posterior on the law of one variable."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import Any, NoReturn

import numpy as np

from .._types import Array
from ..data.numbers import floats, probabilities
from ..draws.grid import independence
from ..draws.joint import JointDraws
from ..draws.margin import UNIFORM, Margin, MarginDraws
from ..immutable import Immutable
from ..inference.mcmc import Diagnostics
from ..laws.base import Law
from ..questions import integrals
from ..questions.question import Answer, drawwise
from .drawn import DrawnMargin


class MarginQuestions(Immutable, ABC):
    """Equally likely draws of one variable's law. Every answer is a `Law`."""

    @property
    @abstractmethod
    def batch(self) -> MarginDraws:
        """All the draws, in the form that questions take."""

    @property
    @abstractmethod
    def diagnostics(self) -> Diagnostics:
        """How far the draws can be trusted."""

    @abstractmethod
    def __len__(self) -> int: ...

    @property
    def parameters(self) -> dict[str, Law]:
        """The law of each parameter that is learned, by name."""
        return {name: self.law_of(values) for name, values in self.batch.parameters.items()}

    def law_of(self, values: Array) -> Law:
        """The law of one value for each draw."""
        return self._law(Answer.of(values))

    def __getitem__(self, index: int) -> Margin:
        """One draw, as a known margin."""
        position = range(len(self))[index]
        return DrawnMargin(self.batch.take(np.array([position])))

    def cdf(self, t: Any) -> Law:
        """The law of P(Y <= t), for a number or an array ``t``."""
        return self._pointwise("cdf", floats(t, "t"))

    def sf(self, t: Any) -> Law:
        """The law of P(Y > t)."""
        return self._pointwise("sf", floats(t, "t"))

    def ppf(self, q: Any) -> Law:
        """The law of the least t with P(Y <= t) >= q."""
        return self._pointwise("ppf", probabilities(q, "q"))

    def expect(self, f: Callable[[Array], Any], *, tolerance: float | None = None) -> Law:
        """The law of the mean of a vectorised ``f(Y)``; see `Coupling` for ``tolerance``."""
        if not callable(f):
            raise TypeError(f"f must be a function of one array, not {type(f).__name__}")
        question = integrals.expect(lambda _, y: f(y), tolerance)
        return self._expectation(f, tolerance, lambda: self._law(question.ask(self._as_joint())))

    def _expectation(self, f: Any, tolerance: float | None, sampled: Callable[[], Law]) -> Law:
        return sampled()

    def _as_joint(self) -> JointDraws:
        return JointDraws(independence(), UNIFORM, self.batch)

    def _pointwise(self, method: str, argument: Array) -> Law:
        missing = np.isnan(argument)
        row = np.where(missing, 0.0, argument).reshape(1, -1)

        def answer(part: JointDraws) -> Array:
            values = getattr(part.y, method)(row).reshape(part.size, *argument.shape)
            return np.where(missing, np.nan, values)

        return self._law(drawwise(self._as_joint(), argument.shape, answer))

    def _law(self, answer: Answer) -> Law:
        return answer.law(len(self), self.diagnostics.chains, self.diagnostics.ess)


class MarginPosterior(MarginQuestions):
    """A margin that was sampled, most often together with a copula: ``posterior.margins[i]``.

    Parameters
    ----------
    margin : RandomMargin
        The prior, with the values that it has seen.
    draws : MarginDraws
        The draws, in the order of those of the copula.
    diagnostics : Diagnostics
        Those of the whole fit.
    """

    def __init__(self, margin: Any, draws: MarginDraws, diagnostics: Diagnostics) -> None:
        self.margin, self.draws, self._diagnostics = margin, draws, diagnostics

    @property
    def batch(self) -> MarginDraws:
        return self.draws

    @property
    def diagnostics(self) -> Diagnostics:
        return self._diagnostics

    def __len__(self) -> int:
        return self.draws.size

    def update(self, *values: Any, **options: Any) -> NoReturn:
        """Refused: only the whole posterior can learn more."""
        raise ValueError(
            f"{self!r} was fitted together with a copula, and cannot learn without it; "
            "update the Joint posterior instead"
        )

    as_model = update

    def __getattr__(self, name: str) -> Any:
        results = {} if name.startswith("_") or name == "margin" else self.margin.results(self)
        if name in results:
            return results[name]
        raise AttributeError(f"the posterior of a margin has no attribute {name!r}")

    def __repr__(self) -> str:
        return re.sub(r"value(s?)$", r"pair\1", repr(self.margin))

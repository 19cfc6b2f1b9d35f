"""Joint laws of a vector X and a number Y: a joint law of X's score and Y, and X's own law."""

from typing import Any, Self

import numpy as np

from .._types import Array, Seed
from ..coupling import Coupling, Function
from ..data.numbers import MAX_ELEMENTS, floats, generator, integer
from ..data.pairs import labels
from ..draws.joint import JointDraws
from ..inference.mcmc import Diagnostics, Settings
from ..margins.vector import Vector
from ..priors.base import CopulaPrior
from ..questions import conditionals
from ..questions.question import Answer, Question
from ..questions.resolution import Tolerance, checked_function
from ..questions.vector_integrals import DEFAULT_TOLERANCE, integral
from .model import Joint, RandomJoint, _is_known


def _of_the_score(name: str) -> Any:
    def refuse(self: "VectorJoint", *arguments: Any, **named: Any) -> Any:
        raise TypeError(
            f"{name} needs x to be one number, but it is a Vector; ask probability or expect, "
            f"or by_score.{name} for the joint law of the score and y"
        )

    return refuse


class VectorJoint(Joint):
    """A function of (x, y) gets x of shape (n, d); elsewhere x has d values on its last axis."""

    def __init__(self, copula: Any, margins: Any) -> None:
        vector, other = margins
        if not isinstance(vector, Vector) or isinstance(other, Vector):
            raise TypeError("only margins[0] may be a Vector; make the vector x, and the number y")
        scalar = Joint(copula, (vector.score_margin, other))
        self._adopt(vector, scalar)

    def _adopt(self, vector: Vector, scalar: Any) -> None:
        self._vector_margin, self._scalar = vector, scalar
        self._copula, self._margins = scalar._copula, (vector, scalar._margins[1])

    def _around(self, scalar: Any) -> Any:
        """The joint law of the same vector, with another joint law of its score."""
        joint = object.__new__(FixedVectorJoint if isinstance(scalar, Coupling) else type(self))
        joint._adopt(self._vector_margin, scalar)
        return joint

    @property
    def by_score(self) -> Any:
        """The joint law of the score and y, which answers every question."""
        return self._scalar

    @property
    def copula(self) -> Any:
        return self._scalar.copula

    @property
    def margins(self) -> tuple[Any, Any]:
        return self._vector_margin, self._scalar.margins[1]

    @property
    def _draws(self) -> JointDraws:
        return self._scalar._draws

    def _scores(self, x: Any) -> Any:
        """The score of each row, with a frame's row labels."""
        scores = self._vector_margin.scores(x)
        if labels(x) is None or scores.ndim != 1:
            return scores
        import pandas as pd

        return pd.Series(scores, labels(x))

    def _updated(self, x: Any, y: Any, nan_policy: str, settings: Settings) -> Self:
        if x is not None and y is None:
            both, columns = floats(x, "x"), self._vector_margin.dimension + 1
            if both.ndim != 2 or both.shape[1] != columns:
                raise ValueError(
                    f"without y, x must have {columns} columns, the last for y, "
                    f"but its shape is {both.shape}"
                )
            x, y = x.iloc[:, :-1] if labels(x) is not None else both[:, :-1], both[:, -1]
        scores = None if x is None else self._scores(x)
        return self._around(self._scalar._updated(scores, y, nan_policy, settings))

    def _linear(self, name: str, f: Any, tolerance: float | None) -> Any:
        vector, event, limit = (
            self._vector_margin,
            name == "probability",
            Tolerance.checked(tolerance),
        )
        limit = limit if limit.strict else limit._replace(relative=DEFAULT_TOLERANCE)
        shape = (len(f),) if event and isinstance(f, list | tuple) else ()
        functions = [
            checked_function(one, "event" if event else "f", event=event)
            for one in (f if shape else [f])
        ]

        def ask(draws: JointDraws) -> Answer:
            parts = [integral(draws, one, vector.points, limit, vector.listed) for one in functions]
            values = np.transpose([part.values() for part in parts]).reshape(draws.size, *shape)
            errors = np.reshape([part.error for part in parts], shape)
            return Answer.of(values.clip(0, 1) if event else values, errors)

        return self._ask(Question(name, {}, True, ask))

    def probability(self, event: Any, *, tolerance: float | None = None) -> Any:
        return self._linear("probability", event, tolerance)

    def expect(self, f: Function, *, tolerance: float | None = None) -> Any:
        return self._linear("expect", f, tolerance)

    def _given(self, x: Any, y: Any) -> Any:
        if x is None or y is not None:
            raise TypeError(
                "name x=, and not y=: with a Vector the conditionals are those of y given x; "
                "by_score has those of the score given y"
            )
        return self._scores(x)

    def _conditional(self, build: Any, *arguments: Any, x: Any, y: Any) -> Any:
        """A question about y given the score, with the error of the score's law in its own."""
        scores = self._given(x, y)
        question = build(*arguments, scores, None)

        def ask(draws: JointDraws) -> Answer:
            answer, at = question.ask(draws), question.arguments["x"]
            present, margin = np.nan_to_num(at), self._vector_margin.score_margin
            if draws.size == 1 or not (error := self._vector_margin.level_error(present)).any():
                return answer
            # The slope is read over a wide step, as the answer may be flat within a cell.
            level, step = np.mean(margin.spans(present), axis=0), 0.01
            rest = [value for name, value in question.arguments.items() if name != "x"]
            ends = [
                margin.ppf(np.clip(level + s, level / 2, (1 + level) / 2)) for s in (-step, step)
            ]
            means = [
                build(*rest, end, None).ask(draws.pilots(32)).values().mean(axis=0) for end in ends
            ]
            with np.errstate(invalid="ignore", divide="ignore"):
                width = np.minimum(step, level / 2) + np.minimum(step, (1 - level) / 2)
                slope = np.nan_to_num(np.abs(means[1] - means[0]) / width, posinf=0.0)
            return answer._replace(error=np.hypot(answer.error, slope * error))

        return self._ask(question._replace(ask=ask))

    def conditional_cdf(self, value: Any, *, x: Any = None, y: Any = None) -> Any:
        return self._conditional(conditionals.conditional_cdf, value, x=x, y=y)

    def conditional_ppf(self, q: Any, *, x: Any = None, y: Any = None) -> Any:
        return self._conditional(conditionals.conditional_ppf, q, x=x, y=y)

    def conditional_mean(self, *, x: Any = None, y: Any = None) -> Any:
        return self._conditional(conditionals.conditional_mean, x=x, y=y)

    def conditional_rvs(
        self, size: int, *, x: Any = None, y: Any = None, rng: Seed = None
    ) -> Array:
        return self._scalar.conditional_rvs(size, x=self._given(x, y), rng=rng)

    pdf = _of_the_score("pdf")
    logpdf = _of_the_score("logpdf")
    cdf = _of_the_score("cdf")
    sf = _of_the_score("sf")
    quantile = _of_the_score("quantile")
    shortfall = _of_the_score("shortfall")
    return_period = _of_the_score("return_period")
    contour = _of_the_score("contour")


class FixedVectorJoint(VectorJoint, Coupling):
    """A fixed copula, with a known margin for y."""

    def rvs(self, size: int, *, rng: Seed = None) -> Array:
        """Independent rows, of shape (size, d + 1): the coordinates of x, and then y."""
        vector, stream = self._vector_margin, generator(rng)
        x = vector.sample(integer(size, "size", 0, MAX_ELEMENTS // (vector.dimension + 1)), stream)
        y = self._scalar.conditional_rvs(1, x=vector.scores(x), rng=stream)[0]
        return np.column_stack([x, y])


class RandomVectorJoint(VectorJoint, RandomJoint):
    """A prior or a posterior."""

    def _adopt(self, vector: Vector, scalar: Any) -> None:
        super()._adopt(vector, scalar)
        self._record = scalar._record

    @property
    def diagnostics(self) -> Diagnostics:
        return self._scalar.diagnostics

    @property
    def _log_evidence(self) -> tuple[float, float]:
        return self._scalar._log_evidence

    def _coupling(self, draw: JointDraws) -> Coupling:
        return self._around(self._scalar._coupling(draw))

    def predictive(self) -> Coupling:
        return self._around(self._scalar.predictive())

    def with_draws(self, size: int, *, rng: Seed = None) -> Self:
        return self._around(self._scalar.with_draws(size, rng=rng))

    def _margin_notes(self) -> list[str]:
        held = f"The margin of x was held fixed: {self._vector_margin!r}."
        return [held, *self._scalar._margin_notes()[1:]]


def vector_kind(copula: Any, margins: Any) -> type[Joint]:
    """The class of a `Joint` that has a `Vector` for a margin."""
    random = isinstance(copula, CopulaPrior) or not _is_known(margins[1])
    return RandomVectorJoint if random else FixedVectorJoint

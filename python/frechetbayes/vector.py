"""Joint laws of a vector X and a number Y: a joint law of X's score and Y, and X's own law."""

from typing import Any, Self

import narwhals.stable.v2 as nw
import numpy as np

from ._types import Array, Seed
from .coupling import Coupling, Questions, RandomCoupling
from .data.alignment import row_labels
from .data.frames import split
from .data.numbers import MAX_ELEMENTS, floats, generator, integer
from .data.reader import Data
from .draws.joint import JointDraws
from .inference.mcmc import Diagnostics, Settings
from .inference.model import Sample
from .margins.vector import Vector
from .posterior import Posterior
from .questions import conditionals
from .questions.question import Answer, Question
from .questions.requests import Integral
from .questions.vector_integrals import DEFAULT_TOLERANCE, integral
from .random_joint import RandomJoint, UpdatablePair
from .sklar import passed_on


def _of_the_score(name: str) -> Any:
    def refuse(self: "VectorJoint", *arguments: Any, **named: Any) -> Any:
        raise TypeError(
            f"{name} needs x to be one number, but it is a Vector; ask probability or expect, "
            f"or by_score.{name} for the joint law of the score and y"
        )

    return refuse


class VectorJoint(Questions[Any]):
    """A function of (x, y) gets x of shape (n, d); elsewhere x has d values on its last axis.

    Parameters
    ----------
    vector : Vector
        The margin of x.
    by_score
        The joint law of the score and y, which answers every question.
    """

    def __init__(self, vector: Vector, by_score: Any) -> None:
        self.vector, self.by_score = vector, by_score

    @property
    def copula(self) -> Any:
        return self.by_score.copula

    @property
    def margins(self) -> tuple[Any, Any]:
        return self.vector, self.by_score.margins[1]

    @property
    def _draws(self) -> JointDraws:
        return self.by_score.batch

    def __getattr__(self, name: str) -> Any:
        return passed_on(self, name, lambda joint: joint.by_score if name != "by_score" else None)

    def __repr__(self) -> str:
        return repr(self.by_score).replace(repr(self.vector.score_margin), repr(self.vector), 1)

    def _scores(self, x: Any) -> Any:
        """The score of each row, with a frame's row labels."""
        scores = self.vector.scores(x)
        if row_labels(x) is None or scores.ndim != 1:
            return scores
        import pandas as pd

        return pd.Series(scores, row_labels(x))

    def _integral(self, request: Integral) -> Any:
        vector, limit, shape = self.vector, request.tolerance, request.shape
        limit = limit if limit.strict else limit._replace(relative=DEFAULT_TOLERANCE)

        def ask(draws: JointDraws) -> Answer:
            parts = [
                integral(draws, f, vector.points, limit, vector.listed) for f in request.functions
            ]
            values = np.transpose([part.values() for part in parts]).reshape(draws.size, *shape)
            errors = np.reshape([part.error for part in parts], shape)
            return Answer.of(values.clip(0, 1) if request.name == "probability" else values, errors)

        return self._ask(Question(request.name, {}, True, ask))

    def _given_scores(self, x: Any, y: Any) -> Any:
        if x is None or y is not None:
            raise TypeError(
                "name x=, and not y=: with a Vector the conditionals are those of y given x; "
                "by_score has those of the score given y"
            )
        return self._scores(x)

    def _conditional(self, build: Any, *arguments: Any, x: Any, y: Any) -> Any:
        """A question about y given the score, with the error of the score's law in its own."""
        scores = self._given_scores(x, y)
        question = build(*arguments, scores, None)

        def ask(draws: JointDraws) -> Answer:
            answer, at = question.ask(draws), question.arguments["x"]
            present, margin = np.nan_to_num(at), self.vector.score_margin
            if draws.size == 1 or not (error := self.vector.level_error(present)).any():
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
        return self.by_score.conditional_rvs(size, x=self._given_scores(x, y), rng=rng)

    pdf = _of_the_score("pdf")
    logpdf = _of_the_score("logpdf")
    cdf = _of_the_score("cdf")
    sf = _of_the_score("sf")
    quantile = _of_the_score("quantile")
    shortfall = _of_the_score("shortfall")
    return_period = _of_the_score("return_period")
    contour = _of_the_score("contour")
    design_point = _of_the_score("design_point")
    given = _of_the_score("given")
    allocation = _of_the_score("allocation")


class FixedVectorJoint(VectorJoint, Coupling):
    """A fixed copula, with a known margin for y."""

    def rvs(self, size: int, *, rng: Seed = None) -> Array:
        """Independent rows, of shape (size, d + 1): the coordinates of x, and then y."""
        vector, stream = self.vector, generator(rng)
        x = vector.sample(integer(size, "size", 0, MAX_ELEMENTS // (vector.dimension + 1)), stream)
        y = self.by_score.conditional_rvs(1, x=vector.scores(x), rng=stream)[0]
        return np.column_stack([x, y])


class RandomVectorJoint(VectorJoint, UpdatablePair, RandomCoupling):
    """A prior or a posterior."""

    def __init__(self, vector: Vector, by_score: RandomJoint) -> None:
        super().__init__(vector, by_score)
        self.model, self.sample, self.whole = by_score.model, by_score.sample, by_score.whole
        self.size, self.seed, self._record = by_score.size, by_score.seed, by_score.sample.summary

    def _read(self, x: Any, y: Any, nan_policy: str) -> Data:
        if x is not None and y is None:
            table, width = split(x, "x"), self.vector.dimension + 1
            if table is None or len(table.columns) != width:
                raise ValueError(
                    f"without y, x must have {width} columns, the last for y, "
                    f"but its shape is {np.shape(x)}"
                )
            frame = nw.from_native(x, pass_through=True)
            x = frame[:, :-1].to_native() if table.library else floats(x, "x")[:, :-1]
            y = table.columns[-1]
        return super()._read(None if x is None else self._scores(x), y, nan_policy)

    def _learn(self, sample: Sample, settings: Settings, findings: list[str]) -> Any:
        return VectorPosterior(self.vector, super()._learn(sample, settings, findings))

    @property
    def diagnostics(self) -> Diagnostics:
        return self.by_score.diagnostics

    @property
    def _log_evidence(self) -> tuple[float, float]:
        return self.by_score.log_evidence, self.by_score.log_evidence_error

    def coupling(self, draw: JointDraws) -> Coupling:
        return FixedVectorJoint(self.vector, self.by_score.coupling(draw))

    def predictive(self) -> Coupling:
        return FixedVectorJoint(self.vector, self.by_score.predictive())

    def seeded(self, size: int, seed: int) -> Self:
        return type(self)(self.vector, self.by_score.seeded(size, seed))

    def notes(self) -> list[str]:
        return [f"The margin of x was held fixed: {self.vector!r}.", *self.by_score.notes()[1:]]


class VectorPosterior(RandomVectorJoint, Posterior[Coupling]):
    """The `Posterior` of a vector and y, whose fit is that of the score and y."""


def of_vector(vector: Vector, by_score: Any) -> Any:
    """The joint law of a vector and y, from that of its score and y."""
    if isinstance(by_score, Coupling):
        return FixedVectorJoint(vector, by_score)
    kind = VectorPosterior if isinstance(by_score, Posterior) else RandomVectorJoint
    return kind(vector, by_score)

"""Exact laws of answers, while no pair has informed the copula.

Under two known margins they are the prior's own. Under one, and a Dirichlet process, they are
Theorem 5 (corrected), Theorem 6 and Corollary 7 of Dreassi, Pratelli and Rigo,
"Bayesian nonparametric inference on a Fréchet class".
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import special

from .._types import Array
from ..draws.copula import CopulaDraws
from ..draws.joint import JointDraws
from ..draws.margin import UNIFORM, Margin
from ..laws.base import Law
from ..laws.beta import BetaMixture
from ..laws.beta_section import DrawnSectionLaw, PriorSectionLaw, SectionLaw
from ..laws.dirichlet_mean import DirichletMean
from ..laws.elementwise import Elementwise
from ..margins.dirichlet_measure import DirichletMeasure, Sampled
from ..questions import points
from ..questions.mesh import Function
from ..questions.question import Question
from ..questions.resolution import Tolerance
from ..questions.sections import condensed, event_section, function_section, slices_of
from .protocol import CopulaModel

#: Corollary 7 costs a quadrature for each point and level, so more points are left to the draws.
MAX_AVERAGED_POINTS = 8


class _Parts(NamedTuple):
    """The two margins; ``swapped`` if the random one is that of x."""

    known: Margin
    random: DirichletMeasure
    swapped: bool

    def ordered(self, first: Any, second: Any) -> tuple[Any, Any]:
        """From (x, y) to (known, random), or back."""
        return (second, first) if self.swapped else (first, second)


def closed_form(
    question: Question, copula: CopulaModel, x: Any, y: Any, sampled: Sampled
) -> Law | None:
    """The exact law of an answer, or None if there is none.

    The copula must be independent of the random margin: so the data are none, or the random
    margin's values alone, or pairs under `Independence`.
    """
    if isinstance(x, Margin) and isinstance(y, Margin):
        return copula.prior_law(question, x, y, sampled)
    if isinstance(x, Margin) and isinstance(y, DirichletMeasure):
        parts = _Parts(x, y, False)
    elif isinstance(y, Margin) and isinstance(x, DirichletMeasure):
        parts = _Parts(y, x, True)
    else:
        return None
    if question.name in ("cdf", "sf"):
        return _quadrant(question, copula, parts, sampled)
    if question.name in ("probability", "expect") and copula.independent:
        return _linear(question, parts, sampled)
    return None


def _linear(question: Question, parts: _Parts, sampled: Sampled) -> Law | None:
    """Theorem 5: with w(y) = E f(X, y), the answer is the Dirichlet mean of w."""
    limit = Tolerance.checked(question.arguments["tolerance"])
    pilots = parts.random.mean.ppf(special.ndtr(np.linspace(-3.1, 3.2, 32)))
    event = question.name == "probability"
    # Under a long register the curve is a staircase, whose small steps are not worth tracing.
    steps = parts.known.atoms is not None and np.count_nonzero(parts.known.atoms.mass > 1e-6) > 512
    accuracy = min(1e-6 if steps else 1e-10 if event else 1e-8, limit.relative / 100)

    def law_of(function: Function) -> Law | None:
        def oriented(known: Array, random: Array) -> Array:
            return function(*parts.ordered(known, random))

        if event:
            curve = event_section(parts.known, oriented, pilots)
        else:
            curve = function_section(parts.known, oriented, pilots, accuracy)
        if curve is None:
            return None
        slices = slices_of(parts.known, oriented)
        return parts.random.mean_of(
            curve,
            slices,
            lambda atoms: condensed(atoms, curve, slices, 10 * accuracy),
            accuracy,
            limit,
            sampled,
        )

    functions = question.arguments["event" if event else "f"]
    if not isinstance(functions, list):
        return law_of(functions)
    laws = [law for function in functions if (law := law_of(function)) is not None]
    return Elementwise(laws, (len(laws),), sampled) if len(laws) == len(functions) > 0 else None


def _quadrant(
    question: Question, copula: CopulaModel, parts: _Parts, sampled: Sampled
) -> Law | None:
    """Theorem 6 and Corollary 7. The upper quadrant is the lower one of the survival copula."""
    known, random = parts.ordered(question.arguments["x"], question.arguments["y"])
    if not known.size or np.isnan(known).any() or np.isnan(random).any():
        return None
    upper, beta = question.name == "sf", parts.random.below(random)
    u = np.asarray(parts.known.sf(known) if upper else parts.known.cdf(known), float)
    beta = beta.complement() if upper else beta

    def sections(batch: CopulaDraws, u: Array, v: Array) -> Array:
        return (batch.sf if upper else batch.cdf)(*parts.ordered(u[None], v[None]))

    if fixed := copula.fixed:
        return SectionLaw(lambda u, v: sections(fixed, u, v)[0], u, beta, sampled)
    if u.size > MAX_AVERAGED_POINTS:
        return None

    def averaged(level: float, beta: BetaMixture) -> Law:
        def law_at(v: Array) -> Any:
            at = np.array(parts.ordered(np.full(len(v), level), v))
            asked = points.sf(*(1 - at)) if upper else points.cdf(*at)
            return copula.prior_law(asked, UNIFORM, UNIFORM, sampled)

        def drawn(v: Array) -> Array:
            blocks = JointDraws(copula.prior_draws, UNIFORM, UNIFORM).blocks(len(v))
            return np.concatenate([sections(b.copulas, np.full(len(v), level), v) for b in blocks])

        probe = law_at(np.array([0.0, 0.1234, 0.6789, 1.0]))
        # The prior is asked at 1 - level for the upper quadrant, which would lose a far tail.
        if _is_quick(probe, copula) and level > 1e-6:
            return PriorSectionLaw(law_at, level, beta, sampled)
        return DrawnSectionLaw(drawn, level, beta, sampled)

    laws = [averaged(level, beta.take(slice(i, i + 1))) for i, level in enumerate(u.flat)]
    return Elementwise(laws, u.shape, sampled)


def _is_quick(law: Law | None, prior: CopulaModel) -> bool:
    """Whether a prior's exact law is quick and smooth enough to be integrated once more."""
    if isinstance(law, DirichletMean):
        return law.terms <= 64
    return law is not None and prior.quick_prior_law

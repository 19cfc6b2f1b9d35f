"""`Joint`, which builds a joint law, or a prior on joint laws, from a copula and margins."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from .copulas.foreign import as_copula
from .coupling import Questions
from .inference.fixed import FixedCopula
from .inference.model import Model
from .inference.protocol import CopulaModel
from .margins.models import margin_model
from .margins.vector import Vector
from .multivariate.posterior import Multivariate, RandomMultivariate
from .priors.smooth.prior import Smooth
from .random_joint import JointPosterior, RandomJoint, UpdatablePair
from .sklar import FixedJoint
from .vector import VectorJoint, of_vector


class JointPrior(RandomJoint):
    """A prior on joint laws, in which the copula or a margin is not known."""

    def __init__(self, model: Model) -> None:
        self.model, self.size = model, model.copula.size or self.size


class Joint(UpdatablePair, Questions[Any]):
    """A copula and margins, joined by Sklar's theorem.

    With a fixed copula and known margins the result is one joint law, a `Coupling`. If any part
    is random or unknown it is a prior, a `RandomCoupling`, and `update` gives the `Posterior`.
    Attributes that only the copula has, such as ``permutation_weights``, are passed on to it.

    Parameters
    ----------
    copula
        A prior on copulas, or a posterior; or a fixed copula, which may come from pyvinecopulib
        or statsmodels, or be a plain function ``cdf(u, v)``.
    margins : tuple
        For x and for y. A known margin is a SciPy distribution, `Empirical`, `Grouped`, `Mixture`
        or `Vector`. One to be learned is `Parametric` or a `RandomMargin`. None is unknown.
        Under `Smooth` there may be more than two, and the result is a `Multivariate`.

    Attributes
    ----------
    copula, margins
        The parts: fixed, or priors, or after `update` posteriors.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> from scipy import stats
    >>> joint = fb.Joint(fb.Independence(), margins=(stats.expon(), stats.poisson(3)))
    >>> print(joint.expect(lambda x, y: x * y).round(3))
    3.0
    """

    copula: Any
    margins: tuple[Any, Any]

    def __new__(cls, copula: Any, margins: Any) -> "Joint":
        if _beyond_pairs(margins):
            if not isinstance(copula, Smooth) or copula.opinion:
                raise TypeError(
                    f"copula must be Smooth() for three or more variables, for an unordered "
                    f"category, or for margins by name, not {copula!r}"
                )
            return Multivariate(margins).seeded(copula.size, copula.seed)  # type: ignore[return-value]
        if not isinstance(margins, list | tuple) or len(margins) != 2:
            raise TypeError(f"margins must have one for x and one for y, not {margins!r}")
        if isinstance(margins[1], Vector):
            raise TypeError("only margins[0] may be a Vector; make the vector x, and the number y")
        if isinstance(vector := margins[0], Vector):
            return of_vector(vector, _joined(copula, (vector.score_margin, margins[1])))
        return _joined(copula, margins)

    if TYPE_CHECKING:
        # What `__new__` returns has these, so to its callers this class is not abstract.
        @property
        def _draws(self) -> Any: ...

        def _ask(self, question: Any) -> Any: ...

        def __getattr__(self, name: str) -> Any: ...


for kind in FixedJoint, JointPrior, JointPosterior, VectorJoint, RandomMultivariate:
    Joint.register(kind)


def _beyond_pairs(margins: Any) -> bool:
    if not isinstance(margins, list | tuple):
        return isinstance(margins, Mapping)
    codings = filter(None, (getattr(margin, "coding", None) for margin in margins))
    return len(margins) > 2 or any(not (coding.ordered or coding.numeric) for coding in codings)


def _joined(copula: Any, margins: Any) -> Any:
    x, y = (margin_model(margin, f"margins[{i}]") for i, margin in enumerate(margins))
    if isinstance(copula, JointPosterior):
        return copula.with_margins((x, y))
    if isinstance(copula, CopulaModel):
        return JointPrior(Model(copula, (x, y)))
    fixed = as_copula(copula, "copula")
    if x.known is not None and y.known is not None:
        return FixedJoint(fixed, (x.known, y.known))
    return JointPrior(Model(FixedCopula(fixed), (x, y)))

"""The Dirichlet mixture of permutation densities."""

import math
from collections.abc import Callable
from dataclasses import replace
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from ..._types import Array
from ...copulas.base import Copula
from ...copulas.checkerboard import Checkerboard
from ...data.numbers import floats, frozen, integer, positive, require
from ...draws.copula import CopulaDraws
from ...draws.grid import Grid, GridDraws, count, even_edges, locate
from ...draws.intervals import Intervals, Observations
from ...draws.joint import JointDraws
from ...draws.margin import Margin
from ...draws.stacked import StackedDraws
from ...inference.mcmc import Diagnostics, Settings
from ...inference.protocol import Chain, CopulaModel, Drawn, Fit
from ...laws.base import Law
from ...laws.dirichlet_mean import DirichletMean
from ...permutations import as_permutations, mallows_parameter
from ...questions.question import Question
from ...warnings import ConvergenceWarning, warn
from ..base import CopulaPrior
from .chains import ConditionalChain, Plan
from .draws import MixtureDraws, PermutationCopula, RandomSizeDraws, vertices
from .evidence import estimate, one_partition
from .model import MALLOWS_LIMIT, MAX_K, Counts, Model, learned_concentration
from .results import MixtureResults
from .sampler import sample, sample_conjugate
from .sizes import TOLERANCE, search, size_law

#: The least and the greatest concentration that may be given.
CONCENTRATIONS = 1e-8, 1e9

#: `log_evidence` is refined to this error, or until it has taken this work (see `Plan.cost`).
EVIDENCE_ERROR, EVIDENCE_WORK = 0.1, 3e10

#: A prior's linear answers are exact while its permutations' masses are no more numbers than this.
EXACT_CELLS = 2**22


class PermutationMixture(CopulaPrior):
    """A random mixture of the k! permutation densities, with Dirichlet weights.

    The density of a permutation σ is k on the cells (j, σ(j)) of a k × k grid and 0 elsewhere, so
    every mixture is a checkerboard copula. This is Theorem 3 of Dreassi, Pratelli and Rigo,
    *Bayesian nonparametric inference on a Fréchet class*.

    The weights are a Dirichlet process. Its base measure is a Mallows law, which gives σ a weight
    of exp(-``mallows`` × inversions(σ) / k), and so centres the copula near Frank's.

    Parameters
    ----------
    k : int, mapping or discrete SciPy law, optional
        The size of the grid, up to 1000. A mapping from sizes to probabilities, or a law, makes
        it random. By default it is one of 1 to 8, 12, 16, 24, 32 and 64; under the symmetric
        prior, K - 1 is Poisson with mean 4.
    concentration : float or callable, optional
        The total of the Dirichlet parameters over all k! permutations, or a function of k that
        gives it. Large values hold the copula near the base measure's mean. By default it is
        learned, under a log-uniform prior from k to at most 16 k; under the symmetric prior, from
        0.25 to 64 k.
    mallows : float, optional
        The parameter of the base measure, from -300 to 300. With 0, the symmetric prior, all
        permutations are alike. By default it is learned if the concentration is, under a Cauchy
        prior of scale 5, and is 0 if the concentration is given.

    Attributes
    ----------
    concentration, mallows : Law
        The laws of the two parameters. Posteriors have these attributes too.
    k_probabilities : dict
        The probability of each size of the grid.
    permutation_weights : callable
        Gives the mean weight of each permutation.

    Examples
    --------
    >>> post = PermutationMixture(2, concentration=2).update_counts([[4, 1], [0, 3]], rng=0)
    >>> post.permutation_weights().round(3).tolist(), round(post.log_evidence, 3)
    ([0.8, 0.2], 1.269)
    """

    _listed: Model | None = None

    def __init__(
        self,
        k: Any = None,
        concentration: float | Callable[[int], float] | None = None,
        mallows: float | None = None,
    ) -> None:
        self._mallows = None if concentration is None else 0.0
        if mallows is not None:
            self._mallows = mallows_parameter(mallows, MALLOWS_LIMIT)
        self._sizes, self._default = size_law(k, self._mallows == 0), k is None
        self._concentration: float | dict[int, float] | None = None
        if callable(concentration) and not hasattr(concentration, "cdf"):
            self._concentration = {
                size: _checked(concentration(size), f"concentration({size})")
                for size in self._sizes
            }
        elif concentration is not None:
            self._concentration = _checked(concentration, "concentration")

    @property
    def arguments(self) -> dict[str, Any]:
        """What builds this again: `over`'s arguments, or else the constructor's.

        A concentration that depends on k comes as a mapping.
        """
        if (model := self._listed) is not None and model.shares is not None:
            return {"permutations": model.listed, "alpha": model.low * model.shares}
        k = None if self._default else self._k or self._probabilities
        return {"k": k, "concentration": self._concentration, "mallows": self._stated_mallows}

    @classmethod
    def over(cls, permutations: ArrayLike, alpha: ArrayLike = 1.0) -> Self:
        """The mixture of some listed permutations only.

        Parameters
        ----------
        permutations : array_like
            Distinct permutations of 0, ..., k - 1, one in each row.
        alpha : float or array_like, default 1
            The Dirichlet parameter of each, or one for all.

        Returns
        -------
        PermutationMixture
            The prior.

        Examples
        --------
        >>> prior = PermutationMixture.over([[0, 1, 2], [2, 1, 0]], alpha=[3, 1])
        >>> print(prior.spearman_rho().mean().round(4))
        0.4444
        """
        rows, shapes = as_permutations(permutations, "permutations"), floats(alpha, "alpha")
        k = integer(rows.shape[1], "the length of a permutation", 1, MAX_K)
        if not len(rows):
            raise ValueError("permutations must list at least one permutation")
        firsts = np.unique(rows, axis=0, return_index=True)[1]
        if len(firsts) < len(rows):
            again = np.setdiff1d(np.arange(len(rows)), firsts)[0]
            raise ValueError(
                f"permutations must be distinct, but row {again} repeats an earlier one; "
                "list it once, with the sum of its values of alpha"
            )
        if shapes.shape not in ((), (len(rows),)):
            raise ValueError(
                f"alpha must be one number or {len(rows)} of them, not of shape {shapes.shape}"
            )
        _require_concentration(shapes, "alpha")
        shapes = np.broadcast_to(shapes, len(rows))
        total, prior = float(shapes.sum()), cls(k, mallows=0)
        listed, shares = frozen(rows.astype(np.uint16)), frozen(shapes / total)
        prior._listed = Model(k, total, total, listed, shares)
        return prior

    def results(self, drawn: Drawn) -> MixtureResults:
        return MixtureResults(self._probabilities, self._model, drawn)

    def __repr__(self) -> str:
        if self._listed is not None:
            assert self._listed.listed is not None
            return f"PermutationMixture.over({len(self._listed.listed)} permutations, k={self._k})"
        shown = [] if self._default else [f"k={self._k or _brief(self._probabilities)}"]
        if isinstance(given := self._concentration, dict):
            shown.append(f"concentration={f'{given[self._k]:g}' if self._k else _brief(given)}")
        elif given is not None:
            shown.append(f"concentration={given:g}")
        if self._stated_mallows is not None:
            shown.append(f"mallows={self._mallows:g}")
        return f"PermutationMixture({', '.join(shown)})"

    @property
    def _k(self) -> int | None:
        """The size of the grid, unless it is random."""
        return next(iter(self._sizes)) if len(self._sizes) == 1 else None

    @property
    def _stated_mallows(self) -> float | None:
        """The Mallows parameter, unless it is the default."""
        return None if self._concentration is not None and self._mallows == 0 else self._mallows

    @property
    def _probabilities(self) -> dict[int, float]:
        """The prior probability of each size, whose logarithms are kept lest they underflow."""
        return {k: math.exp(log) for k, log in self._sizes.items()}

    def _model(self, k: int) -> Model:
        if self._listed is not None:
            return self._listed
        given = self._concentration
        if given is None:
            return Model(k, *learned_concentration(k, self._mallows), mallows=self._mallows)
        alpha = given[k] if isinstance(given, dict) else given
        return Model(k, alpha, alpha, mallows=self._mallows)

    def declared_grid(self) -> tuple[Array, Array] | None:
        return (even_edges(self._k),) * 2 if self._k else None

    def condense(self, data: Observations) -> Observations:
        if (grid := self.declared_grid()) is None:
            return data
        table, straddling = count(data, *grid)
        return Observations.of_table(table, *grid).joined(straddling)

    def sample_prior(self, size: int, rng: np.random.Generator) -> CopulaDraws:
        sizes = rng.choice(list(self._sizes), size, p=list(self._probabilities.values()))
        used, which, numbers = np.unique(sizes, return_inverse=True, return_counts=True)
        parts = [
            MixtureDraws.given(self._model(k).quickest(), b"", number, rng)
            for k, number in zip(used.tolist(), numbers.tolist(), strict=True)
        ]
        return parts[0] if self._k else RandomSizeDraws(parts, which, self._probabilities)

    def infer(self, data: Observations, settings: Settings) -> Fit:
        if self._k is None:
            return self._infer_size(data, settings)
        model = self._model(self._k)
        counts = model.count(data, settings.threads)
        _require_possible(model, counts)
        plan = Plan.choose(model, counts)
        if not model.learns and one_partition(plan.model, counts):
            return Fit(sample_conjugate(plan, settings), Diagnostics.independent(settings.size))
        parts, _, diagnostics = sample([plan], np.ones(1), settings)
        return Fit(parts[0], diagnostics)

    def _infer_size(self, data: Observations, settings: Settings) -> Fit:
        searched = search(self._sizes, self._model, data, settings)
        likely = {k: p for k, p in searched.probabilities.items() if p > 1e-3 / settings.size}
        plans = [
            Plan.choose(self._model(k), self._model(k).count(data), searched.estimates[k].guess)
            for k in likely
        ]
        probabilities = np.array(list(likely.values()))
        parts, which, diagnostics = sample(plans, probabilities / probabilities.sum(), settings)
        if searched.variation > 4 * TOLERANCE:
            diagnostics = replace(diagnostics, converged=False)
            warn(
                "the search over k stopped at its cap, and k_probabilities may be off by about "
                f"{searched.variation:.2f} in total variation; fix k, or give it fewer values",
                ConvergenceWarning,
            )
        draws = RandomSizeDraws(parts, which, searched.probabilities)
        return Fit(draws, diagnostics, (searched.log_evidence, searched.error))

    def evidence(
        self, data: Observations, fit: Fit, rng: np.random.Generator
    ) -> tuple[float, float]:
        settings = Settings.checked(1, 1, rng, None, None)
        if self._k is None:
            whole = search(self._sizes, self._model, data, settings)
            return whole.log_evidence, whole.error
        model = self._model(self._k)
        best = estimate(model, model.count(data), rng, settings.threads)
        while best.error > EVIDENCE_ERROR and best.spent + best.next_cost < EVIDENCE_WORK:
            best.refine()
        if best.error > 1:
            warn(
                f"log_evidence stopped at its cap, with an error of {best.error:.1f}",
                ConvergenceWarning,
            )
        return best.value, best.error

    def alternatives(
        self, data: Observations, settings: Settings
    ) -> list[tuple[CopulaModel, float, float]] | None:
        """For a random K, the prior given each size that matters for ``data``; else None.

        Each comes with its log prior probability and its log evidence.
        """
        if self._k:
            return None
        searched = search(self._sizes, self._model, data, settings)
        return [
            (
                self._with(_sizes={k: 0.0}, _default=False),
                self._sizes[k],
                searched.estimates[k].value,
            )
            for k in searched.probabilities
        ]

    def chain(self, data: Observations, rng: np.random.Generator) -> Chain:
        if self._k is None:
            raise ValueError("a single chain cannot move between values of k; give k one value")
        model = self._model(self._k).quickest()
        _require_possible(model, model.count(data, 1))
        return ConditionalChain(model, data, rng)

    def assemble(self, records: dict[str, Array]) -> CopulaDraws:
        assert self._k is not None
        model, states = self._model(self._k).quickest(), records["state"].copy()
        return MixtureDraws.packed(model, states, records["parameters"], records["seed"])

    def prior_law(
        self, question: Question, x: Margin, y: Margin, sampled: Callable[[], Law]
    ) -> Law | None:
        if not question.linear or self._k is None:
            return None
        model = self._model(self._k).quickest()
        if model.learns or model.shares is None or len(model.shares) * model.k**2 > EXACT_CELLS:
            return None
        answer = question.ask(JointDraws(vertices(model), x, y))
        values = answer.values()
        if not np.isfinite(values).all():
            return None
        law = DirichletMean(values, model.low * model.shares, sampled, error=answer.error)
        law.axes = answer.axes
        return law

    def as_copula(self, draw: CopulaDraws) -> Copula:
        draw = draw.single() if isinstance(draw, StackedDraws) else draw
        if isinstance(draw, MixtureDraws):
            return PermutationCopula.of(draw.alone())
        return Checkerboard.of(draw) if isinstance(draw, Grid) else Copula.of(draw)


def _require_concentration(values: Array, name: str) -> None:
    low, high = CONCENTRATIONS
    require((values >= low) & (values <= high), values, name, f"lie between {low:g} and {high:g}")


def _checked(value: Any, name: str) -> float:
    alpha = positive(value, name)
    _require_concentration(np.array(alpha), name)
    return alpha


def _brief(values: dict[int, float]) -> str:
    shown = [f"{k}: {value:.3g}" for k, value in values.items()]
    return "{" + ", ".join(shown if len(shown) <= 6 else [*shown[:4], "..."]) + "}"


def _require_possible(model: Model, counts: Counts) -> None:
    """Refuse observations that none of the listed permutations could have produced."""
    if model.complete:
        return
    edges, covered = model.edges, model.coverage > 0
    missed = np.argwhere((counts.table > 0) & ~covered)
    if not len(missed) and counts.straddling:
        ends = counts.rectangles.T[:, None]
        support = GridDraws(covered[None] / model.k**2, edges, edges)
        # A rectangle that meets a covered cell by rounding error alone does not meet it.
        outside = support.density(Intervals(*ends[:2]), Intervals(*ends[2:4]))[0] < 1e-10
        a, b, c, d, _ = counts.rectangles[outside].T
        missed = np.column_stack([locate((a + b) / 2, edges), locate((c + d) / 2, edges)])
    if len(missed):
        j, h = missed[0]
        raise ValueError(
            f"the data have an observation in cell ({j}, {h}), which none of the listed "
            f"permutations passes through; add one that sends {j} to {h}"
        )

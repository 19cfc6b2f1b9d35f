"""Files of format 2, as the calls of format 3.

Format 2 lists objects by a tag and their private attributes. Each tag is translated here to
version 1 of some forms, without any live class, so this module need not follow their changes.
"""

import math
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any, BinaryIO

import numpy as np

from .._types import Array
from .arrays import Node, unpack
from .calls import Call
from .encoding import decoded


class State(SimpleNamespace):
    """An object's attributes, without their leading underscores."""

    # An attribute that was not set had its class's value.
    size, seed = 4000, 0
    fit: Any = None
    data: Any = None
    record: Any = None
    pairs: Any = None
    listed: Any = None
    columns: Any = None
    sample_range: Any = None
    values = np.empty(0)
    flipped = same_path = False


def decode(header: Node, stream: BinaryIO, size: int) -> Call:
    """The call for a header, whose arrays are the next ``size`` bytes of ``stream``."""
    arrays = iter(unpack([node for node in header["nodes"] if "array" in node], stream, size))
    parts: dict[int, Any] = {}

    def follow(item: Any) -> Any:
        match item:
            case {"node": int(number)} if number in parts:
                return parts[number]
            case {"scalar": int(number)} if number in parts:
                return parts[number][()]
        raise ValueError(f"a value in node {len(parts)} is of no known kind")

    for number, node in enumerate(header["nodes"]):
        match node:
            case {"array": _}:
                parts[number] = next(arrays)
            case {"build": str(name), "arguments": dict(given)}:
                parts[number] = Call(name, {k: decoded(v, follow) for k, v in given.items()})
            case {"class": str(tag), "state": dict(given)} if tag in TAGS:
                state = State(**{k.lstrip("_"): decoded(v, follow) for k, v in given.items()})
                parts[number] = TAGS[tag](state)
            case _:
                raise ValueError(f"node {number} is of no known kind")
    return decoded(header["root"], follow)


def _call(form: str, /, **arguments: Any) -> Call:
    return Call(form, arguments)


def _same(form: str, *names: str, **renamed: str) -> Callable[[State], Call]:
    """The translation in which each argument is one attribute."""
    attributes = {name: name for name in names} | renamed
    return lambda s: Call(form, {name: getattr(s, old) for name, old in attributes.items()})


def _part(s: State) -> State:
    """The translation of an object that only its holder reads."""
    return s


# Draws


def _smooth_draws(s: State) -> Call:
    basis = s.resolution
    if (basis.zoom, basis.swell, basis.band, basis.corners) != (1.7, 0.25, 2.0, 4):
        raise ValueError("its smooth draws are in a basis that no release used")
    sizes = {"splines": basis.size, "degree": basis.degree}
    return _call("smooth-draws", states=s.states, swapped=s.swapped, **sizes)


def _knots(s: State) -> dict[str, Any]:
    return {"seed": s.seeds, "knots": s.knots[1:-1], "levels": s.heights[:, 1:-1]}


def _bridge_draws(s: State) -> Call:
    names = [
        "reference",
        "line",
        "concentration",
        "discount",
        "base_shares",
        "parameters",
        "sample_range",
    ]
    kept = {name: getattr(s, name) for name in names}
    return _call("bridge-draws", shapes=np.diff(s.shapes), **_knots(s), **kept)


def _tree(s: State) -> Call:
    # The shapes of the root's two halves add up to twice the concentration, and the count.
    concentration = float(s.shapes[2:4].sum() - s.counts[1]) / 2
    counts = s.counts[s.leaves :].astype(np.int64)
    return _call("tree", base=s.base, concentration=concentration, counts=counts)


def _bootstrap(observed: Array, size: int, rng: np.random.Generator) -> Call:
    """The draws of an unknown margin under independence, which format 2 made from a seed."""
    values, counts = np.unique(observed, return_counts=True)
    state = State(
        reference=_call("Empirical", values=values, weights=counts),
        line=_call("bridge-line", values=values, base=None),
        shapes=np.append(0.0, np.cumsum(counts))[None],
        seeds=rng.integers(2**64, size=size, dtype=np.uint64),
        concentration=np.zeros(size),
        discount=0.0,
        knots=np.array([0, len(values)]),
        heights=np.array([[0.0, 1.0]]),
        base_shares=np.zeros((1, 1)),
        parameters={},
        sample_range=(float(values[0]), float(values[-1]), len(observed)),
    )
    return _bridge_draws(state)


def _diagnostics(s: State) -> Call:
    return Call("diagnostics", vars(s) | {"method": "mcmc" if s.chains else "exact"})


# Margins


def _random_margin(prior: Call, s: State, values: Array) -> Call:
    margin = _call("margin-given-values", obj=prior, values=values, size=s.size, seed=s.seed)
    if s.fit is None:
        return margin
    return Call("margin-posterior", {"margin": margin} | vars(s.fit))


def _dirichlet(s: State) -> Call:
    law = s.measure.concentration
    prior = _call("DirichletProcess", concentration=None if law.default else law.prior, base=s.base)
    return _random_margin(prior, s, s.measure.observed)


def _centred(form: str, *names: str) -> Callable[[State], Call]:
    return lambda s: _random_margin(_same(form, "base", *names)(s), s, s.values)


def _margin_model(margin: Call | None, paired: Array) -> Call:
    """A joint prior's margin. A random one had the values of the pairs among its own."""
    if margin is None:
        return _call("unknown")
    if margin.name != "margin-given-values":
        return _call("known", known=margin)
    values, counts = np.unique(margin.arguments["values"], return_counts=True)
    counts -= np.bincount(np.searchsorted(values, paired), minlength=len(values))
    return Call(margin.name, margin.arguments | {"values": np.repeat(values, counts)})


# Priors on copulas


def _permutation_mixture(s: State) -> Call:
    if s.listed is not None:
        law = s.listed.arguments
        arguments = {"permutations": law["listed"], "alpha": law["low"] * law["shares"]}
    else:
        sizes = {k: math.exp(log) for k, log in s.sizes.items()}
        k = None if s.default else sizes if len(sizes) > 1 else next(iter(sizes))
        arguments = {"k": k, "concentration": s.concentration}
    return Call("PermutationMixture", arguments)


def _brownian(s: State) -> Call:
    name, phi = s.name.removeprefix("Brownian(").removesuffix(")").partition(", ")[0], None
    if name and "=" not in name:
        # φ was tabulated on 2¹⁶ bins from -8 to 8, in 2¹⁶ levels.
        starts, values = s.starts / 2**12 - 8, s.levels / (2**16 - 1) * s.amplitude
        phi = _call("step-function", starts=starts, values=values, name=name)
    return _call("Brownian", phi=phi, same_path=s.same_path, cells=s.cells)


def _copula_prior(translate: Callable[[State], Call]) -> Callable[[State], Call]:
    """The translation of a prior on copulas, which was its own posterior too."""

    def prior_or_posterior(s: State) -> Call:
        if s.fit is None:
            return _call("seeded-prior", obj=translate(s), size=s.size, seed=s.seed)
        # A copula that was fitted together with its margins had no data.
        alone = s.data is not None and len(s.data.arguments["u"].arguments["low"])
        return _call(
            "Posterior",
            model=_call("model", copula=translate(s)),
            sample=_sample(summary=s.record, placed=s.data),
            fit=s.fit,
            size=_size(s.fit.arguments["draws"]),
            seed=s.seed,
            whole=bool(alone),
        )

    return prior_or_posterior


#: For each form of copula draws, an argument with an entry for each draw.
_PER_DRAW = "seeds", "which", "extents", "coefficients", "masses"


def _size(draws: Call) -> int:
    arrays = draws.arguments.get("states", draws.arguments)
    return next(len(arrays[name]) for name in _PER_DRAW if name in arrays)


# Joint priors and posteriors


def _sample(**parts: Any) -> Call:
    return Call("sample", {name: part for name, part in parts.items() if part is not None})


def _pair_fit(s: State) -> Call:
    drawn = s.draws
    notes = {"method": "cut"} if s.classes == 0 else {}
    notes |= {"choices": {"margin_bins": s.classes}} if s.classes else {}  # type: ignore[dict-item]
    diagnostics = Call("diagnostics", drawn.diagnostics.arguments | notes)
    parts = {"draws": drawn.draws, "margins": (drawn.x, drawn.y), "evidence": s.evidence}
    return _call("fit", diagnostics=diagnostics, **parts)


def _joint(s: State) -> Call:
    """A prior or a posterior with margins. Its copula may have learned before it joined them."""
    paired = [column.arguments["low"] for column in s.pairs or ()] or [np.empty(0)] * 2
    copula, whole, fit, sample, size, seed = s.copula, True, s.fit, {}, s.size, s.seed
    if copula.name == "Posterior":
        earlier = copula.arguments
        sample = {"placed": earlier["sample"].arguments.get("placed")}
        if fit is None:
            whole, fit, size = earlier["whole"], earlier["fit"], earlier["size"]
            seed = vars(s).get("seed", earlier["seed"])
            s.record = s.record or _without_rows(earlier["sample"].arguments["summary"])
        copula = earlier["model"].arguments["copula"]
    elif copula.name == "seeded-prior":
        size = size if fit else copula.arguments["size"]
    else:
        copula = _call("fixed-copula", source=copula)
    model = _call("model", copula=copula, margins=tuple(map(_margin_model, s.margins, paired)))
    if fit is None and not len(paired[0]):
        return _call("joint-prior", model=model, size=size, seed=seed)
    sample |= {"summary": s.record, "columns": s.pairs}
    fit = fit or _independent_fit(s, paired)
    parts = {"model": model, "sample": _sample(**sample), "fit": fit}
    return _call("Posterior", **parts, size=size, seed=seed, whole=whole)


def _without_rows(summary: Call) -> Call:
    kept = {name: part for name, part in summary.arguments.items() if name not in ("x", "y")}
    return Call(summary.name, kept | {"counted": kept["total"]})


def _independent_fit(s: State, paired: list[Array]) -> Call:
    rng = np.random.default_rng([s.seed, 2])
    margins = tuple(
        _bootstrap(values, s.size, rng) if margin is None else None
        for margin, values in zip(s.margins, paired, strict=True)
    )
    exact = _diagnostics(State(rhat=1.0, ess=float(s.size), converged=True, chains=0))
    return _call("fit", draws=None, diagnostics=exact, margins=margins)


def _table(s: State) -> Call:
    prior = _same("Table", "rows", "columns", "ordered", "zeros", "center", "size", "seed")(s)
    learned = {"counts": s.counts, "draws": vars(s.fit)} if s.fit else {}
    return Call("Table", prior.arguments | learned)


#: The translation of each tag that a file can hold.
TAGS: dict[str, Callable[[State], Any]] = {
    "copula": _same("Copula", "batch"),
    "checkerboard": _same("Checkerboard", "batch"),
    "permutation-copula": _same("permutation-copula", "batch"),
    "comonotone": _same("Comonotone"),
    "countermonotone": _same("Countermonotone"),
    "independence": _same("Independence"),
    "foreign": lambda s: _call(
        "foreign-copula", source=s.batch.arguments["source"], name=s.batch.arguments["name"]
    ),
    "foreign-draws": _same("foreign-draws", "source", "name", "flipped"),
    "grid-draws": _same(
        "grid-draws", "masses", "x_edges", "y_edges", "declared", parameters="named"
    ),
    "transposed-grid": _same("transposed-grid-draws", "source"),
    "monotone-draws": _same("monotone-draws", "increasing"),
    "stacked-draws": _same("stacked-draws", "parts", "which", "index"),
    "averaged": _same("average", "draws", "weights"),
    "smooth": _copula_prior(_same("Smooth")),
    "smooth-resolution": _part,
    "field-draws": _smooth_draws,
    "stored-splines": _same("spline-tables", "weights"),
    "permutation-mixture": _copula_prior(_permutation_mixture),
    "permutation-model": _same(
        "permutation-law", "k", "low", "high", "listed", "shares", "complete"
    ),
    "mixture-draws": _same("permutation-draws", "model", "partitions", "ends", "alphas", "seeds"),
    "random-size-draws": _same("random-size-draws", "parts", "which", "probabilities"),
    "series": _copula_prior(_same("Series", "g", "h", "name", coefficients="prior")),
    "basis": _same("piecewise-polynomials", "breaks", "powers"),
    "pieces": _same("piecewise-uniform-law", "low", "width", "mass"),
    "independent-coefficients": _same("independent-coefficients", "laws"),
    "series-draws": _same("series-draws", "g", "h", "coefficients"),
    "brownian": _copula_prior(_brownian),
    "brownian-draws": _same("brownian-draws", "cells", "amplitude", "runs", "extents"),
    "brownian-mean": _same("brownian-mean", "draws"),
    "family": _same("family", "members", "by_density"),
    "family-draws": _same("family-draws", "family", "which"),
    "family-mean": _same("family-mean", "draws", "weights"),
    "uniform": _same("unit-uniform"),
    "scipy-margin": _same("scipy-margin", source="law"),
    "lattice-margin": _same("scipy-lattice-margin", source="law"),
    "mixed-margin": _same("scipy-mixed-margin", source="law"),
    "empirical": _same("Empirical", "values", "weights"),
    "mixture-margin": _same("Mixture", "components", "weights"),
    "vector": _same("Vector", "law", "score"),
    "independent-laws": _same("independent-vector-law", laws="margins"),
    "sampled-vector-law": _same("sampled-vector-law", "law"),
    "normal-law": _same("normal-vector-law", "mean", "root"),
    "register": _same("register", "rows", "columns"),
    "tabulated-score": _same("tabulated-score", "values", "low", "high", "scale"),
    "dirichlet-process": _dirichlet,
    "dirichlet-measure": _part,
    "concentration": _part,
    "pitman-yor": _centred("PitmanYor", "concentration", "discount"),
    "polya-tree": _centred("PolyaTree", "concentration", "depth"),
    "margin-fit": _part,
    "bridge-line": _same("bridge-line", "values", "base"),
    "bridge-draws": _bridge_draws,
    "tree": _tree,
    "tree-draws": lambda s: _call("tree-draws", tree=s.tree, **_knots(s)),
    "listed-draws": _same("listed-margin-draws", "margins"),
    "unseen": _same("unseen-margin", "name"),
    "drawn-margin": _same("drawn-margin", "draw"),
    "reweighted": _same("reweighted-margin", "old", "new", "sample_range", margin="base"),
    "interval": _same("Interval", "low", "high"),
    "column": _same("column", "low", "high"),
    "spans": _same("intervals", "low", "high"),
    "observations": _same("observations", "u", "v", "counts"),
    "record": _same("data-summary", "total", "counted", "digest", "x", "y", "names"),
    "diagnostics": _diagnostics,
    "fit": _same("fit", "draws", "diagnostics", "evidence"),
    "rank-fit": _part,
    "pair-fit": _pair_fit,
    "fixed-joint": _same("Joint", "copula", "margins"),
    "known-margins-joint": _joint,
    "random-margins-joint": _joint,
    "fixed-vector-joint": _same("fixed-vector-joint", vector="vector_margin", by_score="scalar"),
    "random-vector-joint": _same("random-vector-joint", vector="vector_margin", by_score="scalar"),
    "categories": _same("table-categories", "name", "labels", "totals", "labelled"),
    "table-support": _part,
    "tables": _part,
    "table": _table,
    "fixed-table": _same("fixed-table", "rows", "columns", "total", "mass"),
}

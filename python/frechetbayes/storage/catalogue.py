"""The classes that a file may hold. A tag never changes, though its class may move."""

import importlib

_PACKAGE = __name__.partition(".")[0]

#: Each tag, with the module and the name of its class.
CLASSES = {
    "copula": "copulas.base.Copula",
    "checkerboard": "copulas.checkerboard.Checkerboard",
    "comonotone": "copulas.extremes.Comonotone",
    "countermonotone": "copulas.extremes.Countermonotone",
    "independence": "copulas.extremes.Independence",
    "foreign": "copulas.foreign.Foreign",
    "foreign-draws": "copulas.foreign.ForeignDraws",
    "basis": "draws.basis.Basis",
    "reweighted": "draws.binned.Reweighted",
    "brownian-draws": "priors.brownian.draws.BrownianDraws",
    "brownian-mean": "priors.brownian.draws.BrownianMean",
    "family": "priors.random_density.draws.Family",
    "family-draws": "priors.random_density.draws.FamilyDraws",
    "family-grid": "priors.random_density.draws.FamilyGrid",
    "family-mean": "priors.random_density.draws.FamilyMean",
    "grid-draws": "draws.grid.GridDraws",
    "transposed-grid": "draws.grid.TransposedGrid",
    "joint-draws": "draws.joint.JointDraws",
    "uniform": "draws.margin.Uniform",
    "monotone-draws": "draws.monotone.MonotoneDraws",
    "averaged": "draws.numeric.Averaged",
    "series-draws": "priors.series.draws.SeriesDraws",
    "observations": "draws.intervals.Observations",
    "spans": "draws.intervals.Intervals",
    "stacked-draws": "draws.stacked.StackedDraws",
    "column": "data.pairs.Column",
    "interval": "data.pairs.Interval",
    "known-margins-joint": "joint.known_margins.KnownMarginsJoint",
    "fixed-joint": "joint.model.FixedJoint",
    "pair-fit": "inference.gibbs.inference.PairFit",
    "random-margins-joint": "joint.random_margins.RandomMarginsJoint",
    "fixed-vector-joint": "joint.vector.FixedVectorJoint",
    "random-vector-joint": "joint.vector.RandomVectorJoint",
    "pieces": "laws.pieces.Pieces",
    "bridge-draws": "margins.bridge.BridgeDraws",
    "bridge-line": "margins.bridge.Line",
    "concentration": "margins.concentration.Concentration",
    "dirichlet-process": "margins.dirichlet.DirichletProcess",
    "dirichlet-measure": "margins.dirichlet_measure.DirichletMeasure",
    "drawn-margin": "margins.drawn.DrawnMargin",
    "empirical": "margins.empirical.Empirical",
    "lattice-margin": "margins.known.LatticeMargin",
    "mixed-margin": "margins.known.MixedMargin",
    "scipy-margin": "margins.known.ScipyMargin",
    "listed-draws": "margins.listed.ListedDraws",
    "mixture-margin": "margins.mixture.Mixture",
    "pitman-yor": "margins.pitman_yor.PitmanYor",
    "polya-tree": "margins.polya_tree.PolyaTree",
    "tree": "margins.polya_tree.Tree",
    "tree-draws": "margins.polya_tree.TreeDraws",
    "centred-margin": "margins.random.CentredMargin",
    "margin-fit": "margins.random.MarginFit",
    "ranks": "margins.ranks.Ranks",
    "tabulated-score": "margins.score.TabulatedScore",
    "seating": "margins.restaurant.Seating",
    "seating-concentration": "margins.restaurant._Learned",
    "unseen": "margins.unknown.Unseen",
    "vector": "margins.vector.Vector",
    "independent-laws": "margins.vector_laws.IndependentLaws",
    "normal-law": "margins.vector_laws.NormalLaw",
    "register": "margins.vector_laws.Register",
    "sampled-vector-law": "margins.vector_laws.SampledVectorLaw",
    "fit": "priors.base.Fit",
    "rank-fit": "priors.base.RankFit",
    "brownian": "priors.brownian.prior.Brownian",
    "dependent-coefficients": "priors.series.coefficients.Dependent",
    "independent-coefficients": "priors.series.coefficients.Independent",
    "mixture-draws": "priors.permutation.draws.MixtureDraws",
    "permutation-copula": "priors.permutation.draws.PermutationCopula",
    "random-size-draws": "priors.permutation.draws.RandomSizeDraws",
    "permutation-model": "priors.permutation.model.Model",
    "permutation-mixture": "priors.permutation.prior.PermutationMixture",
    "random-density": "priors.random_density.prior.RandomDensity",
    "series": "priors.series.prior.Series",
    "field-draws": "priors.smooth.draws.FieldDraws",
    "stored-splines": "priors.smooth.draws.StoredSplines",
    "smooth-resolution": "priors.smooth.features.Resolution",
    "smooth": "priors.smooth.prior.Smooth",
    "categories": "tables.labels.Categories",
    "table": "tables.prior.Table",
    "tables": "tables.prior.Tables",
    "fixed-table": "tables.questions.FixedTable",
    "table-support": "tables.support.Support",
    "record": "report.data_summary.DataSummary",
    "diagnostics": "inference.mcmc.Diagnostics",
}

_TAGS = {f"{_PACKAGE}.{place}": tag for tag, place in CLASSES.items()}


def tag_of(kind: type) -> str | None:
    """The tag of exactly this class: a subclass may hold more than a file would restore."""
    return _TAGS.get(f"{kind.__module__}.{kind.__qualname__}")


def class_of(tag: str) -> type:
    if tag not in CLASSES:
        raise ValueError(f"it holds a {tag!r}, which this release does not know; try upgrading")
    module, _, name = CLASSES[tag].rpartition(".")
    return getattr(importlib.import_module(f"{_PACKAGE}.{module}"), name)

"""Every family that SciPy has, in both styles, moved and stretched."""

import pickle

import numpy as np
import pytest
from scipy import stats
from scipy.stats._distr_params import distcont, distdiscrete

import frechetbayes as fb
from frechetbayes.margins.known import as_margin

U = stats.uniform()
BOARD = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])
QUICK = {"alpha", "exponnorm", "geninvgauss", "hypergeom", "jf_skew_t", "mielke", "ncf"}
QUICK |= {"norminvgauss", "poisson", "poisson_binom", "skellam", "vonmises", "yulesimon"}
#: SciPy's `make_distribution` refuses these.
CLASSIC_ONLY = {"levy_stable", "vonmises", "hypergeom", "poisson_binom"}
CLASSIC_ONLY |= {"nchypergeom_fisher", "nchypergeom_wallenius"}
FAR = np.concatenate([np.geomspace(1e-3, 1e6, 60), np.geomspace(1e7, 1e300, 30), [np.inf]])
LEVELS = np.array([1e-6, 1e-3, 0.1, 0.3, 0.5, 0.8, 0.999])


def families(left_out=()):
    return [
        pytest.param(
            getattr(stats, name), shapes, id=name, marks=[pytest.mark.slow] * (name not in QUICK)
        )
        for name, shapes in dict(distcont + distdiscrete).items()
        if name not in left_out
    ]


@pytest.mark.parametrize(("family", "shapes"), families(CLASSIC_ONLY))
def test_the_newer_style_is_the_same_margin(family, shapes):
    names = (family.shapes or "").replace(",", " ").split()
    new, old = (
        stats.make_distribution(family)(**dict(zip(names, shapes, strict=True))),
        family(*shapes),
    )
    if isinstance(family, stats.rv_continuous):
        new, old = 3 * new - 2.1, family(*shapes, -2.1, 3)
    margins = [as_margin(law, "law") for law in (new, old)]
    assert type(margins[0]) is type(margins[1])
    points = np.array([-1e200, -3, 0.5, 4, 1e200])
    assert np.array_equal(*(margin.log_density(points) for margin in margins))
    if family.name != "studentized_range":
        assert np.array_equal(*(margin.cdf(points) for margin in margins))


@pytest.mark.parametrize(("family", "shapes"), families())
def test_a_family_is_a_margin(family, shapes):
    discrete = isinstance(family, stats.rv_discrete)
    law = family(*shapes, loc=0.1) if discrete else family(*shapes, loc=-2.1, scale=3)
    margin = as_margin(law, "law")
    points = np.concatenate([-FAR[::-1], FAR])
    cdf, sf = margin.cdf(points), margin.sf(points)
    assert np.diff(cdf).min() > -1e-12 and cdf[1] < 1e-12 and cdf[-2] > 1 - 1e-12
    assert cdf + sf == pytest.approx(1, abs=1e-9) and cdf.min() == 0 and cdf.max() == 1
    tiny = np.geomspace(1e-300, 1e-7, 9)
    for values in margin.ppf(tiny), -margin.isf(tiny):
        assert (values[1:] >= values[:-1] - 1e-9 * np.abs(values[:-1].clip(-1e300, 1e300))).all()
    values = margin.ppf(LEVELS)
    low, high = margin.spans(values)
    assert (low - 1e-7 <= LEVELS).all() and (high + 1e-7 >= LEVELS).all()
    own = family(*shapes).cdf(np.floor(values[2:6])) if discrete else law.cdf(values[2:6])
    assert high[2:6] == pytest.approx(own, abs=1e-6)
    for copula in fb.Independence(), BOARD, fb.Countermonotone():
        assert fb.Joint(copula, (margin, U)).cdf(values, 1) == pytest.approx(high, abs=1e-12)
    if np.isfinite(mean := law.mean()):
        answer = fb.Joint(BOARD, (margin, U)).expect(lambda x, y: x)
        assert answer == pytest.approx(mean, abs=1e-3 * (abs(mean) + values[5] - values[2]))
    assert repr(pickle.loads(pickle.dumps(margin))) == repr(margin)


@pytest.mark.parametrize("loc", [0.1, -7.3, 1e6 + 0.7])
def test_a_lattice_keeps_every_atom_under_any_loc(loc):
    joint = fb.Joint(fb.Independence(), (stats.poisson(4, loc=loc), U))
    typed = np.round(np.arange(30) + loc, 1)
    assert joint.pdf(typed, 0.5) == pytest.approx(stats.poisson(4).pmf(np.arange(30)))
    assert joint.cdf(typed, 1) == pytest.approx(stats.poisson(4).cdf(np.arange(30)))
    assert joint.expect(lambda x, y: x - loc) == pytest.approx(4)


def test_a_cdf_is_flat_between_atoms():
    joint = fb.Joint(fb.Independence(), (stats.hypergeom(30, 12, 6), U))
    assert joint.cdf(1.5, 1) == pytest.approx(0.20442, abs=1e-5)


@pytest.mark.parametrize("law", [stats.randint(0, 10**7), stats.poisson(1e10)])
def test_a_wide_lattice_has_exact_quantiles(law):
    levels = np.array([0.01234567, 0.4, 0.9876543]) + 1e-9
    assert np.array_equal(as_margin(law, "law").ppf(levels), law.ppf(levels))


def test_the_support_of_a_mixture_is_its_own():
    heavy = stats.exp(stats.Normal())
    law = stats.Mixture([heavy, 2 * heavy], weights=[0.5, 0.5])
    assert as_margin(law, "law").support == (0, np.inf)
    assert fb.concentration_regime(law).regime == "heavy"


def test_awkward_laws_are_saved(tmp_path):
    stable = stats.levy_stable(1.5, 0.5)
    stable.parameterization = "S0"
    singular = stats.multivariate_t([0, 0], [[1, 1], [1, 1]], df=4, allow_singular=True)
    path = tmp_path / "joint.fb"
    fb.save(fb.Joint(BOARD, (stable, stats.poisson_binom([0.1, 0.6]))), path)
    twin = fb.load(path)
    assert twin.margins[0].parameterization == "S0" and "poisson_binom(2 numbers)" in repr(twin)
    fb.save(fb.Joint(BOARD, (fb.Vector(singular, [1, 1]), U)), path)
    assert np.allclose(*fb.load(path).margins[0].sample(5, np.random.default_rng(0)).T)


@pytest.mark.slow
def test_a_stable_law_keeps_its_power_tail():
    margin = as_margin(stats.levy_stable(0.6, 1), "law")
    near, far = margin.isf(np.array([1e-9, 1e-15]))
    assert np.log10(far / near) == pytest.approx(6 / 0.6, rel=1e-3)


def test_changing_what_a_law_was_made_from_changes_no_margin():
    heights, edges, chances = np.array([1.0, 3]), np.array([0.0, 1, 2]), np.array([0.5, 0.5])
    histogram, frozen = stats.rv_histogram((heights, edges), density=False), stats.norm(loc=1)
    heights[0] = 100
    laws = histogram, stats.poisson_binom(chances), frozen
    margins = [as_margin(law, "law") for law in laws]
    edges *= 5
    chances[:], frozen.kwds["loc"] = 0.9, 9
    for kept in margins, pickle.loads(pickle.dumps(margins)):
        assert [m.cdf(np.array(1.0)) for m in kept] == pytest.approx([0.25, 0.75, 0.5])

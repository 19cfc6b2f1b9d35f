"""Margins from tables of classes and from labels, and margins fitted to their own sample."""

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

import frechetbayes as fb
from frechetbayes.data.pairs import Column
from frechetbayes.margins.fitted import fitted_to_sample
from frechetbayes.margins.grouped import Grouped
from frechetbayes.margins.known import as_margin

U = stats.uniform()
COIN = fb.PermutationMixture(2, 2)


def table_of(law, edges):
    return Grouped(edges, -np.diff(law.sf(edges)))


@given(
    st.lists(st.tuples(st.floats(0.01, 100), st.integers(0, 50)), min_size=1, max_size=6),
    st.integers(0, 9),
    st.floats(-50, 50),
)
def test_any_table_is_met_by_a_continuous_law(classes, top, start):
    widths, counts = np.array([(1, 1), *classes]).T
    edges, counts = np.append(start + np.append(0, widths.cumsum()), np.inf), np.append(counts, top)
    margin, levels = Grouped(edges, counts), np.linspace(0.001, 0.999, 23)
    assert np.diff(margin.cdf(edges)) == pytest.approx(counts / counts.sum(), abs=1e-12)
    values = margin.ppf(levels)
    assert margin.cdf(values) == pytest.approx(levels) and (np.diff(values) > 0).all()
    assert margin.sf(margin.isf(levels)) == pytest.approx(levels)
    inside = edges[:-1] + 0.004
    slope = (margin.cdf(inside + 1e-6) - margin.cdf(inside - 1e-6)) / 2e-6
    assert np.exp(margin.log_density(inside)) == pytest.approx(slope, rel=1e-3, abs=1e-7)


@pytest.mark.parametrize("law", [stats.expon(), stats.lomax(3), stats.pareto(2, scale=0.25)])
def test_the_open_class_continues_a_pareto_or_exponential_tail(law):
    margin = table_of(law, [0, 0.25, 0.4, 0.6, 1, 1.5, 2.5, 4, np.inf])
    assert margin.isf(np.array([1e-4, 1e-12])) == pytest.approx(law.isf([1e-4, 1e-12]), rel=1e-6)
    mean = fb.Joint(fb.Independence(), (margin, U)).expect(lambda x, y: x)
    assert mean == pytest.approx(law.mean(), rel=0.02)


def test_values_and_classes_are_checked_only_at_the_edges():
    law, edges = stats.lognorm(1), [0, 0.5, 3, np.inf]
    x, y = law.rvs(5000, random_state=0), U.rvs(5000, random_state=1)
    prior = fb.Joint(COIN, (table_of(law, edges), U))
    for values in x, pd.cut(x, edges):
        assert prior.update(values, y, rng=0).cdf(3, 1).mean() == pytest.approx(law.cdf(3))
    with pytest.warns(fb.ModelWarning, match="x does not fit"):
        prior.update(2 * x, y, rng=0)
    by_size = pd.Series(pd.cut(x, edges)).value_counts()
    assert Grouped(edges, by_size).cdf(0.5) == pytest.approx(np.mean(x <= 0.5))


@pytest.mark.parametrize(
    ("edges", "counts", "message"),
    [
        ([0, 1], [1, 2], "one more entry"),
        ([0, 2, 1], [1, 2], "edges must increase"),
        ([-np.inf, 0, 1], [1, 2], "except for the last"),
        ([0, 1, np.inf], [0, 2], "two finite ends"),
    ],
)
def test_a_bad_table_is_named(edges, counts, message):
    with pytest.raises(ValueError, match=message):
        Grouped(edges, counts)


def origin(law, x):
    return fitted_to_sample(as_margin(law, "law"), x if isinstance(x, Column) else Column(x, x))


@pytest.mark.parametrize(
    ("truth", "fixed"),
    [
        (stats.norm(3, 2), {}),
        (stats.expon(), {}),
        (stats.gamma(3, scale=1e4), {}),
        (stats.lomax(3), {"floc": 0}),
        (stats.weibull_min(1.5), {"floc": 0, "fscale": 1}),
        (stats.genpareto(0.2, 1234.5), {"floc": 1234.5}),
        (stats.genextreme(-0.1), {}),
    ],
)
def test_a_law_fitted_to_this_sample_is_told_from_one_fitted_to_another(truth, fixed):
    x, other = truth.rvs((2, 300), random_state=0)
    law = truth.dist(*truth.dist.fit(x, **fixed))
    assert f"Parametric(stats.{truth.dist.name})" in origin(law, x)
    assert origin(law, other) is None and origin(truth, x) is None


def test_other_ways_to_take_a_margin_from_the_sample():
    x = stats.expon.rvs(size=200, random_state=0)
    counts = np.floor(3 * x)
    censored = Column(np.minimum(x, 1), np.where(x > 1, np.inf, x))
    assert origin(stats.expon(scale=censored.low.sum() / np.sum(x <= 1)), censored)
    assert origin(stats.Normal(mu=x.mean(), sigma=x.std(ddof=1)), x)
    assert origin(stats.norm(), stats.zscore(x)) and origin(stats.poisson(counts.mean()), counts)
    assert "None" in origin(stats.rv_histogram(np.histogram(x), density=False), x)
    assert "None" in origin(fb.Empirical(counts), counts)
    assert origin(fb.Empirical(x), x[:150]) is None
    assert origin(fb.Empirical([0, 1]), np.tile([0.0, 1], 50)) is None
    with pytest.warns(fb.ModelWarning, match="margin of x.*this very sample; use None"):
        posterior = fb.Joint(COIN, (fb.Empirical(x), U)).update(x, U.rvs(200, random_state=1))
    assert posterior.cdf(np.median(x), 1).std() < 1e-12


@pytest.mark.parametrize(
    ("law", "low", "high"),
    [(stats.expon(), 800, np.inf), (stats.norm(), 50, 51), (stats.poisson(2), 400, np.inf)],
)
def test_a_censored_value_may_lie_far_in_a_tail(law, low, high):
    posterior = fb.Joint(COIN, (law, stats.norm())).update(
        fb.Interval([low], [high]), fb.Interval([-np.inf], [-60]), rng=0
    )
    assert posterior.copula.cdf(0.5, 0.5).mean() == pytest.approx(1 / 6, abs=0.01)


def test_tables_and_labels_are_saved(tmp_path):
    sizes = pd.Categorical(["s", "l"], ["s", "m", "l"], ordered=True)
    joint = fb.Joint(
        fb.Independence(), (Grouped([0, 1, 3, np.inf], [5, 3, 1]), fb.Empirical(sizes))
    )
    fb.save(joint, tmp_path / "joint.fb")
    income, size = fb.load(tmp_path / "joint.fb").margins
    assert income.sf(9.0) == joint.margins[0].sf(9.0) and size.coding.labels == ("s", "m", "l")

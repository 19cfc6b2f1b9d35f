"""Weights, strata, clusters and serial rows."""

import numpy as np
import pandas as pd
import pytest
from scipy import signal, special, stats
from support import assert_within

import frechetbayes as fb
from frechetbayes.inference.serial import pattern

NORMAL = stats.norm()
QUICK = {"draws": 200, "rng": 0}
MARGINS = pytest.mark.parametrize(
    "margins",
    [(None, None), (fb.Parametric(stats.norm), fb.DirichletProcess(1, NORMAL))],
    ids=["unknown", "parametric and random"],
)


def normals(n, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n))
    return np.array([x, 0.6 * x + 0.8 * noise])


def series(n, phi=0.8):
    return signal.lfilter([np.sqrt(1 - phi**2)], [1, -phi], normals(n))


def volatile(n):
    pairs, variance = normals(n), np.ones(2)
    for row in pairs.T:
        row *= np.sqrt(variance)
        variance = 0.05 + 0.12 * row**2 + 0.83 * variance
    return pairs


@pytest.mark.parametrize(
    ("pairs", "expected"),
    [
        (normals(2000), "independent"),
        (series(2000, 0.3), "serial"),
        (series(2000, -0.6), "serial"),
        (volatile(3000), "serial"),
        (normals(2000)[:, np.argsort(normals(2000)[1])], "sorted"),
        (normals(2000)[:, np.argsort(normals(2000).sum(axis=0))], "unclear"),
        (normals(2000) + np.repeat([0, 3, 1, -2], 500), "unclear"),
    ],
    ids=["iid", "AR", "negative AR", "GARCH", "sorted", "sorted by the sum", "stacked"],
)
def test_what_the_order_of_the_rows_shows(pairs, expected):
    assert pattern(list(pairs), timed=False) == expected


@pytest.mark.parametrize("seen", [np.arange(900) < 50, np.arange(900) // 30 % 5 == 0])
def test_stretches_of_gaps_do_not_make_a_time_series(seen):
    samples = np.random.default_rng(0).normal(size=(100, 2, 900))
    found = [pattern([x, np.where(seen, y, np.nan)], timed=False) for x, y in samples]
    assert found.count("independent") >= 98
    x, y = series(900, 0.8)
    assert pattern([x, np.where(seen, y, np.nan)], timed=False) == "serial"


@pytest.mark.parametrize("margins", [(None, None), (NORMAL, NORMAL)], ids=["unknown", "known"])
def test_a_time_series_is_counted_by_default(margins):
    n, phi, rho = 3000, 0.8, 0.6
    posterior = fb.fit(*series(n, phi), margins=margins, **QUICK)
    assert "serially correlated" in posterior.summary()
    assert 500 < posterior.diagnostics.choices["effective_size"] < 1500
    # Bartlett's variance of a correlation, carried to Kendall's tau.
    variance = (1 - rho**2) / n * (1 + phi**2) / (1 - phi**2) / (1 + rho**2 * bool(margins[0]))
    assert posterior.kendall_tau().std() == pytest.approx(2 / np.pi * variance**0.5, rel=0.3)


def test_a_time_index_settles_the_order():
    frame = pd.DataFrame(series(600).T, pd.date_range("2001-01-01", periods=600))
    ordered, shuffled = (fb.fit(f, **QUICK) for f in (frame, frame.sample(frac=1, random_state=0)))
    sizes = [posterior.diagnostics.choices["effective_size"] for posterior in (ordered, shuffled)]
    assert sizes[0] == pytest.approx(sizes[1]) and sizes[0] < 400


def test_sorted_rows_and_equal_weights_change_nothing():
    x, y = normals(300)
    expected, order = fb.fit(x, y, **QUICK).spearman_rho().draws, np.argsort(x)
    in_order = fb.fit(x[order], y[order], **QUICK)
    assert "serial=True" in in_order.summary()
    for posterior in in_order, fb.fit(x, y, weights=np.full(300, 7.0), **QUICK):
        assert posterior.spearman_rho().draws == pytest.approx(expected)


@MARGINS
def test_repeating_each_row_as_a_cluster_adds_nothing(margins):
    pairs = normals(300)
    once = fb.fit(*pairs, margins=margins, **QUICK)
    repeated, clusters = np.repeat(pairs, 5, axis=1), np.repeat(np.arange(300), 5)
    five = fb.fit(*repeated, margins=margins, clusters=clusters, **QUICK)
    assert five.diagnostics.choices["effective_size"] == pytest.approx(300, rel=0.02)
    for ask in (lambda p: p.spearman_rho()), (lambda p: p.cdf([0.5, np.inf], [0, -1])):
        assert_within(ask(five).mean(), ask(once).mean(), ask(once).std(), 0.4)
        assert ask(five).std() == pytest.approx(ask(once).std(), rel=0.2)


@MARGINS
def test_weights_undo_a_selection_on_both_variables(margins):
    pairs = normals(4000)
    chance = 0.1 + 0.9 * special.expit(pairs.sum(axis=0))
    kept = np.random.default_rng(1).random(4000) < chance
    (x, y), weights = pairs[:, kept], 1e6 / chance[kept]
    law = fb.fit(x, y, margins=margins, weights=weights, **QUICK).cdf(np.inf, 0)
    share = np.average(y <= 0, weights=weights)
    error = np.linalg.norm(weights * ((y <= 0) - share)) / weights.sum()
    assert_within(law.mean(), share, error, 1)
    assert 0.75 * error < law.std() < 1.15 * error


def test_strata_narrow_what_they_explain():
    x, y = normals(1500)
    law = fb.fit(x, y, strata=np.digitize(x, [-0.5, 0.5]), **QUICK).expect(lambda x, y: x)
    assert law.std() < 0.65 / 1500**0.5


def test_a_second_update_keeps_the_design(tmp_path):
    (x, y), schools = normals(200), np.array(list("abcdefghij") * 20)
    weights = 1 + np.arange(200) % 3
    once = fb.fit(x, y, clusters=schools, weights=weights, **QUICK)
    first = fb.fit(x[:85], y[:85], clusters=schools[:85], weights=weights[:85], draws=5)
    fb.save(first, tmp_path / "first")
    first = fb.load(tmp_path / "first")
    twice = first.update(x[85:], y[85:], clusters=schools[85:], weights=weights[85:], **QUICK)
    assert twice.cdf(0, 0).draws == pytest.approx(once.cdf(0, 0).draws)
    with pytest.raises(ValueError, match="weights was given for earlier rows"):
        first.update(x, y, clusters=schools)


def test_other_priors_refuse_a_design_and_warn_of_a_series():
    prior = fb.Joint(fb.PermutationMixture(2, 2), (NORMAL, NORMAL))
    with pytest.raises(ValueError, match="clusters cannot be counted"):
        prior.update(*normals(40), clusters=np.arange(40) // 4)
    with pytest.warns(fb.ModelWarning, match="serially correlated"):
        prior.update(*series(300), draws=5, rng=0)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"weights": [1, -1, 1, 1]}, "weights must not be negative"),
        ({"weights": [1, np.nan, 1, 1]}, "weights has no value for the row at position 1"),
        ({"weights": [0, 0, 0, 0]}, "weights must not all be 0"),
        ({"weights": [1, 2]}, "weights must have one value for each of the 4 rows"),
        ({"clusters": [7, 7, 7, 7]}, "at least two clusters"),
        ({"strata": list("aabb"), "clusters": [1, 2, 3, 3]}, "one cluster in the stratum 'b'"),
        ({"clusters": [1, 1, 2, 2], "serial": True}, "serial=True cannot go with"),
        ({"serial": "yes"}, "serial must be True, False or None"),
    ],
)
def test_a_bad_design_is_named(options, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fb.fit(*normals(4), **options)

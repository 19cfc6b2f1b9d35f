"""The fast fit under margins that move, against exact chains and sampling theory."""

import numpy as np
import pytest
from scipy import stats
from support import assert_within

import frechetbayes as fb

NORMAL = stats.norm()


def normals(n, rho, seed=0):
    x, noise = np.random.default_rng(seed).normal(size=(2, n))
    return x, rho * x + np.sqrt(1 - rho**2) * noise


def answers(posterior):
    laws = posterior.spearman_rho(), posterior.cdf([0.5, np.inf, 1], [0, -0.5, np.inf])
    return np.column_stack([law.draws for law in laws])


def assert_alike(fast, exact):
    """Within 0.15 sd and 10%, and the Monte Carlo errors of 400 effective draws."""
    found, expected = answers(fast), answers(exact)
    assert_within(found.mean(axis=0), expected.mean(axis=0), expected.std(axis=0), 0.15 + 3 * 0.05)
    assert found.std(axis=0) == pytest.approx(expected.std(axis=0), rel=0.1 + 3 * 0.035, abs=1e-9)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("margins", "n"),
    [
        ((NORMAL, fb.Parametric(stats.norm)), 60),
        ((NORMAL, fb.PolyaTree(NORMAL)), 300),
    ],
    ids=["parametric", "polya"],
)
def test_it_agrees_with_exact_chains(margins, n):
    fast, exact = (
        fb.fit(*normals(n, 0.7), margins=margins, method=method, draws=400, rng=0)
        for method in ("auto", "mcmc")
    )
    assert (fast.diagnostics.method, exact.diagnostics.method) == ("laplace", "mcmc")
    assert_alike(fast, exact)


def test_a_vague_dirichlet_margin_is_an_unknown_one():
    pairs, margin = normals(600, 0.8), fb.DirichletProcess(0.01, NORMAL)
    fast = fb.fit(*pairs, margins=(margin, margin), draws=400, rng=0)
    ranked = fb.fit(*pairs, draws=400, rng=0)
    assert fast.diagnostics.method == "laplace"
    assert_alike(fast, ranked)


@pytest.mark.slow
@pytest.mark.parametrize(
    ("n", "rho", "margins"),
    [(100, 0.9, (None, None)), (400, 0.97, (NORMAL, None)), (1000, 0.998, (None, None))],
    ids=["few", "one-known", "narrow"],
)
def test_on_a_ridge_nearly_equal_weights_change_little(n, rho, margins):
    for seed in range(5):
        fast, ranked = (
            fb.fit(*normals(n, rho, seed), margins=margins, weights=weights, draws=250, rng=0)
            for weights in (np.linspace(1, 1.001, n), None)
        )
        assert fast.diagnostics.method == "sandwich"
        found, expected = (np.arctanh(p.spearman_rho().draws) for p in (fast, ranked))
        low, middle, high = np.quantile(found, [0.01, 0.5, 0.99])
        assert_within(middle, np.median(expected), expected.std(), 2)
        assert 0.5 < (high - low) / np.ptp(np.quantile(expected, [0.01, 0.99])) < 2


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, np.linspace(1, 1.001, 250)], ids=["plain", "weighted"])
def test_two_clusters_do_not_displace_unknown_margins(weights, tmp_path):
    rng = np.random.default_rng(0)
    rows = rng.permutation(rng.normal(size=(250, 2)) + 10 * (np.arange(250) >= 90)[:, None])
    posterior = fb.fit(rows, weights=weights, draws=250, rng=0)
    law = posterior.cdf([5, np.inf], [np.inf, 5])
    assert_within(law.mean(), 0.36, law.std(), 0.5)
    assert law.std() == pytest.approx(np.sqrt(0.36 * 0.64 / 251), rel=0.15)
    assert ("displacement" in posterior.diagnostics.choices) == (weights is None)
    if weights is None:
        assert posterior.log_evidence > 50
    fb.save(posterior, tmp_path / "clusters")
    assert fb.load(tmp_path / "clusters").diagnostics.choices == posterior.diagnostics.choices


def test_a_known_margin_sharpens_a_parametric_one_as_a_regression_does():
    n, rho = 1000, 0.9
    x, y = normals(n, rho)
    posterior = fb.fit(x, y, margins=(NORMAL, fb.Parametric(stats.norm)), draws=400, rng=0)
    law, line = posterior.margins[1].parameters["loc"], stats.linregress(x, y)
    assert_within(law.mean(), line.intercept, line.intercept_stderr, 0.5)
    assert law.std() == pytest.approx(line.intercept_stderr, rel=0.15)
    assert np.abs(posterior.cdf(0.3, np.inf).draws - NORMAL.cdf(0.3)).max() < 1e-9
    # The Bayes factor of a Gaussian copula is about n times its mutual information.
    information = -n / 2 * np.log1p(-(line.rvalue**2))
    assert information - 15 < posterior.log_evidence < information + 3


@pytest.mark.slow
def test_exact_chains_share_one_search(monkeypatch):
    starts, chain = [], fb.Smooth.chain

    def recorded(prior, data, rng):
        starts.append(np.hstack([*data.u, *data.v]))
        return chain(prior, data, rng)

    monkeypatch.setattr(fb.Smooth, "chain", recorded)
    fb.fit(*normals(6, 0.0), margins=(NORMAL, fb.DirichletProcess(2, NORMAL)), draws=5, rng=0)
    assert len(starts) == 4 and not np.ptp(starts, axis=0).any()

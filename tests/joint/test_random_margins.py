"""The posterior from the pairs, against exact posteriors."""

import numpy as np
import pytest
from scipy import special, stats
from support import assert_mean, assert_within, reference_cases

import frechetbayes as fb

D = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])
UNEVEN = fb.Checkerboard(np.array([[6, 2, 1], [1, 3, 5], [2, 4, 3]]) / 27)


def law(spec):
    if spec["family"] == "uniform":
        return stats.uniform(spec["low"], spec["high"] - spec["low"])
    if spec["family"] == "normal":
        return stats.norm(spec["mean"], spec["sd"])
    return stats.expon(scale=1 / spec["rate"])


def fgm(theta):
    return lambda u, v: u * v * (1 + theta * (1 - u) * (1 - v))


def copula(spec):
    family = spec["family"]
    if family == "independence":
        return fb.Independence()
    if family == "fgm":
        return fgm(spec["theta"])
    if family == "fgm_uniform":
        odd = [lambda t: 1 - 2 * t]
        return fb.Series(odd, odd, [stats.uniform(spec["low"], spec["high"] - spec["low"])])
    if family == "clayton":
        return lambda u, v: (u ** -spec["theta"] + v ** -spec["theta"] - 1) ** (-1 / spec["theta"])
    pv = pytest.importorskip("pyvinecopulib")
    return pv.Bicop(family=pv.BicopFamily.gaussian, parameters=np.array([[spec["rho"]]]))


def assert_sd(answer, expected):
    # The squared deviations have the autocorrelation of their own chain.
    squares = (answer.draws - answer.mean()) ** 2
    batches = squares.reshape(40, -1, *answer.shape).mean(axis=1)
    assert_within(squares.mean(axis=0), np.square(expected), stats.sem(batches))


@pytest.mark.parametrize("case", reference_cases("copula_dirichlet_pairs"))
def test_reference(case):
    given, expected = case["inputs"], case["expected"]
    margins = law(given["mu"]), fb.DirichletProcess(given["c"], law(given["nu"]))
    prior = fb.Joint(copula(given["copula"]), margins)
    posterior = prior.update(given["x"], given["y"], draws=400, rng=0)
    x, y = np.transpose(given["points"])
    assert posterior.diagnostics.converged
    assert_mean(posterior.margins[1].cdf(y), expected["G_mean"])
    assert_sd(posterior.margins[1].cdf(y), expected["G_sd"])
    assert_mean(posterior.cdf(x, y), expected["F_mean"])
    assert_mean(prior.update(y=given["y"]).margins[1].cdf(y), expected["G_mean_given_y_only"])
    if "theta_mean" in expected:
        assert_mean(posterior.spearman_rho(), expected["theta_mean"] / 3)
    evidence = posterior.log_evidence
    assert_within(evidence, expected["log_evidence_x_given_y"], posterior.log_evidence_error)
    assert posterior.log_evidence_error < 0.05

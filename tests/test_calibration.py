"""The quick form of simulation-based calibration; benchmarks/calibration.py is the long one."""

import pytest
from calibration import PRIORS, p_value, ranks

import frechetbayes as fb
from frechetbayes.inference import mcmc as sampling

LEVEL = 1e-3


# Discrete margins exercise points and rectangles at once. Moving margins take seconds a fit, and
# share one sampler over all the priors, so one prior stands for the rest.
CASES = [(name, "discrete") for name in PRIORS] + [("listed", "random"), ("listed", "unknown")]


@pytest.mark.parametrize(("name", "kind"), CASES)
def test_the_truth_has_a_uniform_rank(name, kind, monkeypatch):
    # As in the long form, runs stop early, which can only make the ranks less uniform.
    monkeypatch.setattr(sampling, "MAX_RHAT", 1.1)
    monkeypatch.setattr(sampling, "MIN_ESS", 50)
    replicates = 4 if kind != "discrete" or name == "smooth" else 12
    assert p_value(ranks(PRIORS[name](), kind, replicates, rows=25, seed=0)) > LEVEL


class Overeager(fb.PermutationMixture):
    """The real sampler, but with the likelihood cubed in every acceptance ratio."""

    def infer(self, data, settings):
        return super().infer(data._replace(counts=3 * data.weights), settings)


def test_a_broken_acceptance_ratio_fails_where_the_right_one_passes():
    prior = fb.PermutationMixture(3, 6)
    assert p_value(ranks(prior, "continuous", 40, 25, seed=0)) > LEVEL
    assert p_value(ranks(prior, "continuous", 40, 25, seed=0, fitted=Overeager(3, 6))) < LEVEL

import numpy as np
import pytest
from scipy import signal

import frechetbayes as fb
from frechetbayes.inference.mcmc import Settings, diagnose, run_chains


class Autoregression:
    """Standard normal chains of a given correlation, which also record the number of each sweep."""

    warmup, thin, max_sweeps = 0, 1, 200_000

    def __init__(self, correlation):
        self.rng, self.correlation, self.sweeps = np.random.default_rng(0), correlation, 0
        self.state = self.rng.normal(size=(4, 1))

    def warm_up(self, tick):
        pass

    def run(self, draws, thin, tick):
        r, noise = self.correlation, self.rng.normal(size=(4, draws * thin))
        path, _ = signal.lfilter([np.sqrt(1 - r * r)], [1, -r], noise, zi=r * self.state)
        kept = np.arange(thin - 1, draws * thin, thin)
        sweep = np.tile(self.sweeps + kept, (4, 1))
        self.state, self.sweeps = path[:, -1:], self.sweeps + draws * thin
        return {"monitor": path[:, kept, None], "x": path[:, kept], "sweep": sweep}


@pytest.mark.parametrize("correlation", [0, 0.9, 0.995])
def test_a_run_goes_on_no_further_than_it_must_and_judges_the_draws_it_returns(correlation):
    sampler = Autoregression(correlation)
    trace, diagnostics = run_chains(sampler, Settings.checked(500, 4, 0, 1, False))
    assert diagnostics.converged and diagnostics == diagnose(trace["x"].reshape(4, 500, 1))
    assert (np.diff(trace["sweep"].reshape(4, 500)) > 0).all()
    effective = 4 * sampler.sweeps * (1 - correlation) / (1 + correlation)
    assert 300 < effective < 2500


def test_chains_that_never_meet_stop_at_the_cap_and_warn():
    sampler = Autoregression(1 - 1e-9)
    with pytest.warns(fb.ConvergenceWarning, match="cap"):
        trace, diagnostics = run_chains(sampler, Settings.checked(7, 4, 0, 1, False))
    assert not diagnostics.converged and len(trace["x"]) == 28
    assert sampler.max_sweeps / 3 < sampler.sweeps <= sampler.max_sweeps


def test_few_draws_need_few_sweeps():
    sampler = Autoregression(0)
    trace, diagnostics = run_chains(sampler, Settings.checked(50, 4, 0, 1, False))
    assert diagnostics.converged and len(trace["x"]) == 200 and sampler.sweeps == 100


@pytest.mark.slow
def test_the_diagnostics_are_those_of_arviz():
    from arviz_stats.base import array_stats

    noise = np.random.default_rng(0).normal(size=(4, 501))
    for series in noise.round(), signal.lfilter([1], [1, -0.8], noise) * [[1], [1], [1], [1.5]]:
        diagnostics = diagnose(series[..., None])
        assert diagnostics.rhat == pytest.approx(array_stats.rhat(series), abs=1e-3)
        assert diagnostics.ess == pytest.approx(array_stats.ess(series, method="bulk"), rel=0.03)

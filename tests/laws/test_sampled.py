"""Laws that are known through draws."""

import numpy as np
import pytest
from scipy import signal

from frechetbayes.laws import sampled
from frechetbayes.laws.sampled import SampledLaw

DRAWS = np.random.default_rng(0).normal(size=(4000, 3, 2)) * [1, 10] + 1e6


def test_streaming_changes_nothing(monkeypatch):
    kept = SampledLaw.of(DRAWS)
    monkeypatch.setattr(sampled, "KEPT_ELEMENTS", 10)
    monkeypatch.setattr(sampled, "_PASS_ELEMENTS", 8000)
    streamed = SampledLaw(lambda: np.array_split(DRAWS, 7), 4000, (3, 2))
    for law in (kept, streamed):
        assert law.mean() == pytest.approx(DRAWS.mean(axis=0), rel=1e-14)
        assert law.std() == pytest.approx(DRAWS.std(axis=0, ddof=1), rel=1e-9)
        assert law.cdf([law.median()[0, 0], np.nan])[:, 0, 0] == pytest.approx(
            [0.5, np.nan], nan_ok=True
        )
    assert np.array_equal(kept.interval(0.9), streamed.interval(0.9))
    assert np.array_equal(streamed.draws, DRAWS)


def test_too_many_draws_are_refused_before_they_are_made():
    with pytest.raises(ValueError, match="exceed the limit"):
        _ = SampledLaw(lambda: [], 4000, (10**6,)).draws


@pytest.mark.parametrize("scale", [1, 1e-30])
def test_the_standard_error_counts_autocorrelation(scale):
    series = signal.lfilter([1], [1, -0.8], np.random.default_rng(0).normal(size=(4, 5000)))
    law = SampledLaw.of(scale * series.ravel(), chains=4)
    assert law.mcse == pytest.approx(scale * 5 / 20_000**0.5, rel=0.15, abs=0)


@pytest.mark.parametrize("elements", [4, 400])
def test_a_simultaneous_band_holds_fresh_draws_whole(elements):
    draws = np.random.default_rng(0).lognormal(size=(8000, elements))
    draws[:, 0], draws[::50, 1] = 3.0, np.inf
    law, draws = SampledLaw.of(draws[:4000]), draws[4000:]
    low, high = law.interval(0.9, simultaneous=True)
    covered = ((low <= draws) & (draws <= high)).all(axis=1).mean()
    assert covered == pytest.approx(0.9, abs=4 * (2 * 0.09 / 4000) ** 0.5)
    assert (low <= law.interval(0.9)[0]).all() and low[0] == high[0] == 3


def test_constant_and_infinite_draws():
    law = SampledLaw.of(np.array([[0.1, np.inf]] * 8), chains=2)
    assert law.mean().tolist() == [0.1, np.inf] and law.std().tolist() == [0, np.inf]
    assert law.interval(0.9)[0].tolist() == [0.1, np.inf] and law.mcse[0] == 0


def test_a_frame_keeps_the_labels():
    law = SampledLaw.of(DRAWS, axes=[("size", ["01", "1", "<b>"]), ("met", ["no", "yes"])])
    assert law.to_frame().loc[("01", "yes"), "sd"] == law.std()[0, 1]
    assert SampledLaw.of(DRAWS[:, 0, 0]).to_frame().shape == (1, 6)


def test_printed_digits_tell_the_ends_of_an_interval_apart():
    spread = np.linspace(-1, 1, 401)
    assert "median 130,000, 95% interval 120,500 to" in repr(SampledLaw.of(13e4 + 1e4 * spread))
    assert "999,999" in repr(SampledLaw.of(1e6 + spread))

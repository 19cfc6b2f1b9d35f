"""Evidence and leave-one-out scores against the conjugate 2 × 2 model."""

import numpy as np
import pytest
from scipy import special, stats

import frechetbayes as fb

PAIRS = fb.Checkerboard([[0.35, 0.15], [0.15, 0.35]]).rvs(60, rng=0)
ON = int(((PAIRS[:, 0] > 0.5) == (PAIRS[:, 1] > 0.5)).sum())
OFF = len(PAIRS) - ON


def exact(a):
    """The evidence and the score when the diagonal mass is Beta(a, a)."""
    evidence = 60 * np.log(2) + special.betaln(a + ON, a + OFF) - special.betaln(a, a)
    return evidence, sum(n * np.log(2 * (a + n - 1) / (2 * a + 59)) for n in (ON, OFF))


@pytest.mark.parametrize("counted", [False, True])
@pytest.mark.filterwarnings("ignore:x does not fit")
def test_scores_match_the_closed_form(counted):
    def fit(a, order):
        prior = fb.PermutationMixture(2, 2 * a)
        if counted:
            return prior.update_counts([[ON, OFF], [0, 0]], rng=0)
        return prior.update(PAIRS[::order], rng=0)

    found = fb.compare({"tight": fit(100, 1), "<b>flat</b>": fit(1, -1)})
    assert list(found) == ["<b>flat</b>", "tight"]
    for score, a in zip(found.values(), (1, 100), strict=True):
        assert (score.log_evidence, score.loo) == pytest.approx(exact(a), abs=0.1)
    gaps = [np.log((99 + n) / 259 / (n / 61)) for n in (ON, OFF)]
    error = np.std(np.repeat(gaps, [ON, OFF])) * 60**0.5
    assert found["tight"].loo_difference_error == pytest.approx(error, rel=0.05)
    assert "&lt;b&gt;flat" in found._repr_html_() and found.to_frame().shape == (2, 7)


@pytest.mark.slow
def test_tables_are_compared_too():
    counts, totals = 4 * np.eye(4) + 3 * np.eye(4, k=1) + 3 * np.eye(4, k=-1), np.ones(4)
    fits = {
        o: fb.Table(totals, totals, ordered=o).update_counts(counts, rng=0) for o in (False, True)
    }
    found = fb.compare(fits)
    assert list(found) == [True, False] and found[True].loo > 0


def test_different_data_or_margins_are_refused():
    prior = fb.PermutationMixture(2, 2)
    first = prior.update(PAIRS, rng=0)
    with pytest.raises(ValueError, match="different data"):
        fb.compare({"a": first, "b": prior.update(PAIRS[:, ::-1], rng=0)})
    other = fb.Joint(prior, (stats.uniform(), stats.beta(1.1, 1.1))).update(PAIRS, rng=0)
    with pytest.raises(ValueError, match="different margins for y"):
        fb.compare({"a": first, "b": other})
    with pytest.raises(TypeError, match="must be a posterior"):
        fb.compare({"a": first, "b": prior})


@pytest.mark.parametrize("y", [[0.1, 0.2, 0.9], [0.1, 0.7, 0.9]])
@pytest.mark.parametrize("draws", [2, 1000])
def test_tied_draws_are_compared(y, draws):
    fits = {
        c: fb.PermutationMixture(2, c).update([0.2, 0.3, 0.8], y, draws=draws, rng=0)
        for c in (1e-3, 2)
    }
    scores = fb.compare(fits)
    assert np.isfinite(scores.to_frame().to_numpy()).all()
    if y[1] < 0.5:
        assert scores[1e-3].loo == pytest.approx(3 * np.log(2), abs=0.02)
    elif draws == 1000:
        assert scores[1e-3].unreliable_rows


@pytest.mark.filterwarnings("ignore:The rows are serially")
def test_repeating_the_rows_in_time_adds_no_evidence():
    rng = np.random.default_rng(0)
    pairs = fb.Checkerboard([[0.35, 0.15], [0.15, 0.35]]).rvs(200, rng=rng)
    held = np.clip(np.repeat(pairs, 10, axis=0) + 1e-6 * rng.normal(size=(2000, 2)), 0, 1)
    once, repeated = (
        fb.compare({a: fb.PermutationMixture(2, a).update(rows, rng=0) for a in (2, 1e5)})
        for rows in (pairs, held)
    )
    for field in "log_evidence", "loo":
        assert 0.5 < getattr(repeated[2], field) / getattr(once[2], field) < 2
    assert 0.7 < repeated[1e5].loo_difference_error / once[1e5].loo_difference_error < 1.4
    assert "no random sample" in repr(repeated) and "no random sample" not in repr(once)

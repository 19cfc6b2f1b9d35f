import numpy as np
import pytest
from scipy import special

import frechetbayes as fb

D = np.array([[0.4, 0.1], [0.1, 0.4]])


def expected(masses, counts, prior=1.0):
    return special.log_softmax(special.xlogy(counts, masses).sum(axis=(1, 2)) + np.log(prior))


@pytest.mark.parametrize("shape", [(3, 1, 1), (5, 3, 7), (700, 16, 16), (300, 30, 20)])
@pytest.mark.parametrize("mean_count", [0, 0.2, 4, 1e4])
def test_weights_follow_bayes_rule(shape, mean_count):
    rng = np.random.default_rng(0)
    masses = rng.gamma(2.0, size=shape)
    counts, prior = rng.poisson(mean_count * masses[0]), rng.random(shape[0])
    if masses[0].size > 1:
        counts[0, :2] = 0, 2
        masses[1, 0, 0], masses[2, 0, 1], masses[3, 0, 1] = 0, 0, 1e-312
        masses[4, 1:] *= 1e-60
    masses /= masses.sum(axis=(1, 2), keepdims=True)
    got = fb.posterior_weights(masses, counts, prior=prior, log=True, threads=3)
    np.testing.assert_allclose(got, expected(masses, counts, prior), rtol=1e-11, atol=1e-12)
    alone = fb.posterior_weights(masses, counts, prior=prior, log=True, threads=1)
    np.testing.assert_array_equal(got, alone)
    assert fb.posterior_weights(masses, counts).sum() == pytest.approx(1)


def test_candidates_as_users_hold_them():
    masses, counts = np.stack([D, D[::-1]]), [[3, 0], [1, 0]]
    for held in masses.tolist(), np.asfortranarray(masses), masses.astype("f4"), 2 * masses:
        np.testing.assert_allclose(fb.posterior_weights(held, counts), [16 / 17, 1 / 17], 1e-6)
    assert fb.posterior_weights(masses, counts, prior=[0, 3]).tolist() == [0, 1]


@pytest.mark.parametrize(
    ("masses", "counts", "prior", "message"),
    [
        (D, np.ones((2, 2)), None, "masses must have the shape"),
        ([D], np.ones((3, 3)), None, r"counts must have .* \(2, 2\), not \(3, 3\)"),
        ([D], D, None, "whole counts"),
        ([D, D - 0.2 * np.eye(2)[::-1]], np.eye(2), None, r"masses\[1\].*-0.1 at position \(0, 1"),
        ([D, D * np.nan], np.zeros((2, 2)), None, r"masses\[1\].*nan"),
        ([D, 2 * D], np.eye(2), None, "totals of masses.*2.0 at position 1"),
        ([np.eye(2) / 2, D], np.ones((2, 2)), [1, 0], "no posterior"),
        ([D, D], np.eye(2), [1], "prior must have the shape"),
        ([D, D], np.eye(2), [0, 0], "prior must not be 0"),
    ],
)
def test_bad_input_is_refused(masses, counts, prior, message):
    with pytest.raises(ValueError, match=message):
        fb.posterior_weights(masses, counts, prior=prior)

import numpy as np
import pytest
from sklearn.utils.estimator_checks import check_estimator

from frechetbayes.sklearn import CopulaImputer, CopulaRegressor

RNG = np.random.default_rng(0)
X = RNG.uniform(-2, 2, (700, 1))
Y = X[:, 0] ** 2 + RNG.normal(0, 0.3, 700)


def test_the_regressor_follows_a_curve_with_intervals_that_cover():
    model = CopulaRegressor(draws=25, random_state=0).fit(X[:150], Y[:150])
    assert model.score(X[150:], Y[150:]) > 0.88
    low, high = model.predict_interval(X[150:], 0.9)
    assert 0.84 < np.mean((low < Y[150:]) & (Y[150:] < high)) < 0.97
    quantiles = model.predict_quantiles(X[150:170], [[0.05, 0.95], [0.5, 0.25]])
    assert quantiles.shape == (20, 2, 2)
    np.testing.assert_allclose(quantiles[:, 0].T, [low[:20], high[:20]], rtol=1e-6)
    assert (quantiles[:, 1, 1] < quantiles[:, 1, 0]).all()
    odd = model.predict([[-1e9], [0.5], [np.nan], [1e9]])
    assert np.isfinite(odd).all()
    assert odd[1] == model.predict([[0.5]])[0]
    assert odd[2] == pytest.approx(Y[:150].mean(), abs=0.2)


def test_the_imputer_fills_only_the_gaps():
    x, noise = np.random.default_rng(1).normal(size=(2, 150))
    table = np.column_stack([np.exp(x), x + 0.3 * noise])
    gaps = np.where((np.arange(150) < 30)[:, None] & [False, True], np.nan, table)
    imputer = CopulaImputer(draws=25, random_state=0).fit(gaps)
    filled = imputer.transform(gaps)
    np.testing.assert_array_equal(filled[30:], table[30:])
    assert np.sqrt(np.mean((filled[:30, 1] - x[:30]) ** 2)) < 0.15
    first, second = (imputer.set_params(sample_posterior=True).transform(gaps) for _ in range(2))
    assert (first[:30, 1] != second[:30, 1]).any()


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore::frechetbayes.ConvergenceWarning")
@pytest.mark.parametrize("estimator", [CopulaImputer, CopulaRegressor])
def test_the_estimator_checks_pass(estimator, monkeypatch):
    # The checks make about a hundred fits, none of which needs to converge.
    monkeypatch.setattr("frechetbayes.multivariate.sampler.CAPS", ((1, 1),))
    check_estimator(estimator(draws=16, random_state=0))

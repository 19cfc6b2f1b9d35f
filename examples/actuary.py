"""Capital and the price of a layer, from censored and rounded losses with heavy tails.

Each claim has an indemnity X, capped by a policy limit and booked to the nearest 1000, and an
expense Y. Both margins come from models of the whole portfolio; the claims are simulated.
"""

import numpy as np
from scipy import stats

import frechetbayes as fb

margins = stats.lomax(1.13, scale=14_000), stats.lomax(2.2, scale=15_000)
LIMIT = 300_000

scores = stats.multivariate_t(shape=[[1, 0.5], [0.5, 1]], df=5).rvs(1500, random_state=0)
indemnity, expense = (m.ppf(stats.t(5).cdf(z)) for m, z in zip(margins, scores.T, strict=True))
booked = np.minimum(indemnity.round(-3), LIMIT)

# A booked value stands for an interval; one at the limit has no upper end.
losses = fb.Interval(booked - 500, np.where(booked < LIMIT, booked + 500, np.inf))
post = fb.fit(losses, expense, margins=margins, rng=0)


def total(x, y):
    return x + y


def layer(x, y):
    """A reinsurer pays 500,000 in excess of 250,000, and the expense pro rata."""
    paid = np.clip(x - 250_000, 0, 500_000)
    return paid + y * paid / np.maximum(x, 1)


independent = fb.Joint(fb.Independence(), margins)
questions = {
    "99.5% value at risk": lambda law: law.quantile(total, 0.995),
    "99% shortfall": lambda law: law.shortfall(total, 0.99),
    "price of the layer": lambda law: law.expect(layer),
}
print(f"{'':22}{'mean':>12}{'90% interval':>26}{'if independent':>18}")
for name, ask in questions.items():
    answer = ask(post)
    low, high = answer.interval(0.9)
    print(f"{name:22}{answer.mean():12,.0f}{low:13,.0f}{high:13,.0f}{ask(independent):18,.0f}")

predictive = post.predictive()
print(f"P(X + Y > 1e11) = {predictive.probability(lambda x, y: x + y > 1e11):.3g}")
print(f"E[(X + Y)^2] = {predictive.expect(lambda x, y: (x + y) ** 2)}")

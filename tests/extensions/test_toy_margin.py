"""A new kind of margin is a model and its variable: it works under fixed and random copulas."""

import numpy as np
import pytest
from scipy import special, stats
from support import assert_mean

import frechetbayes as fb
from frechetbayes.margins.known import as_margin
from frechetbayes.margins.listed import ListedDraws
from frechetbayes.margins.protocol import MarginModel, Variable


class OneOf(MarginModel):
    """The law is one of a few, each as likely as the others."""

    def __init__(self, *laws):
        self.laws = [as_margin(law, "law") for law in laws]

    def observe(self, observed):
        return Weighed(self.laws, observed)

    def check(self, new, whole):
        if not new.exact:
            raise ValueError(f"{whole.name} must be exact under OneOf")

    def __repr__(self):
        return "OneOf(...)"


class Weighed(Variable):
    def __init__(self, laws, observed):
        super().__init__(observed)
        self.laws = laws
        self.shares = special.softmax([law.log_density(observed.column.low).sum() for law in laws])

    def sample(self, size, rng):
        return ListedDraws([self.laws[i] for i in rng.choice(len(self.laws), size, p=self.shares)])

    def report(self, draws, diagnostics, size, seed):
        return "one of the laws"


X, Y = np.array([0.1, 0.2, 0.9, 0.75]), np.array([0.3, -0.2, 1.4, 0.8])
LAWS = stats.norm(0), stats.norm(1)


@pytest.mark.parametrize("random", [False, True])
def test_the_copula_reweighs_the_laws(random):
    board = fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]])
    copula = fb.PermutationMixture(2, concentration=2) if random else board
    prior = fb.Joint(copula, (stats.uniform(), OneOf(*LAWS)))
    posterior = prior.update(X, Y, draws=400, rng=0)
    on = np.array([np.sum((X <= 0.5) == (law.cdf(Y) <= 0.5)) for law in LAWS])
    pairs = special.beta(1 + on, 5 - on) if random else 0.8**on * 0.2 ** (4 - on)
    weights = pairs * [law.pdf(Y).prod() for law in LAWS]
    assert_mean(posterior.cdf(1, 0), weights @ [law.cdf(0) for law in LAWS] / weights.sum())
    assert "one of the laws" in posterior.summary()

"""Three priors on the concentration of a Dirichlet process, and three different limits.

The data are normal and the base is not. Under a light-tailed prior the posterior finds the truth;
under an exponential one it stops part of the way; under a heavy one it returns to the base.
This is the example of "A Simple Example of Bayesian Nonparametric Inconsistency".

    python examples/concentration_regimes.py [figure.png]
"""

import sys
import warnings

import matplotlib.pyplot as plt
import numpy as np
from scipy import stats

import frechetbayes as fb

truth, base = stats.norm(1.5, 0.5), stats.norm(0, 1)
priors = {
    "half-normal": stats.halfnorm(),
    "Gamma(1, 1)": stats.gamma(1),
    "half-Cauchy": stats.halfcauchy(),
}
sizes = 10 ** np.arange(1, 6)
y = truth.rvs(sizes[-1], random_state=0)
t = np.linspace(-2.5, 3.2, 200)

# Two of these priors are traps on purpose, and each update under them would say so.
warnings.simplefilter("ignore", fb.ModelWarning)

figure, (*panels, weights) = plt.subplots(
    1, 4, figsize=(13, 3.4), sharey=True, layout="constrained"
)
for i, (name, prior) in enumerate(priors.items()):
    posteriors = [fb.DirichletProcess(prior, base).update(y[:n]) for n in sizes]
    regime, limit = fb.concentration_regime(prior)
    kept = [posterior.base_weight.mean() for posterior in posteriors]
    print(
        f"{name}: {regime} tail; the base has weight {kept[-1]:.3f}, and {limit:.3f} in the limit"
    )

    panel, colour = panels[i], f"C{i}"
    panel.plot(t, posteriors[-1].cdf(t).mean(), color=colour, linewidth=4, label="posterior")
    panel.plot(t, truth.cdf(t), "k-", linewidth=1, label="truth")
    panel.plot(t, base.cdf(t), "k:", linewidth=1.5, label="base")
    panel.set(title=f"{regime} tail: {name}", xlabel="y")
    panel.legend(loc="upper left", frameon=False)
    weights.semilogx(sizes, kept, "o-", color=colour)
    weights.axhline(limit, color=colour, linewidth=0.8, linestyle="--")

panels[0].set_ylabel(f"cdf after {sizes[-1]:,} values")
weights.set(title="weight of the base, and its limit", xlabel="n")
if len(sys.argv) > 1:
    figure.savefig(sys.argv[1], dpi=110)
else:
    plt.show()

"""A regression curve with bands, a choice between priors, and a check of the one chosen.

The data are the 569 cases of the Wisconsin Diagnostic Breast Cancer set of Wolberg, Street and
Mangasarian, which scikit-learn ships. It writes regression.png.
"""

import warnings

import matplotlib.pyplot as plt
import numpy as np
from sklearn.datasets import load_breast_cancer

import frechetbayes as fb

radius, concavity = load_breast_cancer().data[:, [0, 6]].T

# With no margins given, both are unknown, and their uncertainty is part of every answer.
# The rows are separate patients, so their order in the file is no time series.
post = fb.fit(radius, concavity, serial=False, rng=0)
print(post.summary(), end="\n\n")
print(post.predictive_check(rng=0), end="\n\n")

figure, (left, right) = plt.subplots(1, 2, figsize=(10, 3.8), layout="constrained")
post.plot(scale="normal", ax=left)
left.set(title="Posterior mean density", xlabel="radius (normal score)")
left.set(ylabel="concavity (normal score)")
grid = np.linspace(8, 24, 60)
right.scatter(radius, concavity, s=4, c="0.55", linewidths=0)
post.conditional_mean(x=grid).plot(ax=right, label="mean")
right.plot(grid, post.predictive().conditional_ppf(0.9, x=grid), "k--", label="90% quantile")
right.set(title="Regression curve", xlabel="radius", ylabel="concavity")
right.set_ylim(top=0.5)
right.legend(frameon=False, loc="upper left")
figure.savefig("regression.png", dpi=110)

# Priors are compared on the same data, under the same margins.
coarse = fb.Joint(fb.PermutationMixture(4), margins=(None, None))
# So coarse a grid misses the upper corner, and `update` would warn of that.
with warnings.catch_warnings(action="ignore", category=fb.ModelWarning):
    grid = coarse.update(radius, concavity, serial=False, draws=250, rng=0)
print(fb.compare({"smooth": post, "4 × 4": grid}))

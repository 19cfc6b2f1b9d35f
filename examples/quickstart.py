"""Learn a joint law from two full columns and a few pairs, then check it against all the pairs.

The data are the Wisconsin Diagnostic Breast Cancer measurements of Wolberg, Street and
Mangasarian, which scikit-learn ships: the mean radius and concavity of cell nuclei in 569 cases.
"""

import numpy as np
from sklearn.datasets import load_breast_cancer

import frechetbayes as fb

all_x, all_y = load_breast_cancer().data[:, [0, 6]].T
margins = fb.Empirical(all_x), fb.Empirical(all_y)

# Suppose that each column is known in full, but only 100 cases can be linked across the two.
linked = np.random.default_rng(0).choice(len(all_x), size=100, replace=False)
x, y = all_x[linked], all_y[linked]

# The k × k cells should each see several pairs, or the posterior stays near independence.
post = fb.Joint(fb.PermutationMixture(k=4), margins).update(x, y, rng=0)
print(post.summary())


def severe(radius, concavity):
    return radius + 50 * concavity > 22


print("\nP(radius + 50 concavity > 22)")
for name, fitted in (
    ("permutation mixture", post),
    ("smooth prior", fb.fit(x, y, margins=margins, rng=0)),
):
    law = fitted.probability(severe)
    low, high = law.interval(0.9)
    print(f"  {name:22}{law.mean():.3f}, 90% interval {low:.3f} to {high:.3f}")
# The intervals are for the joint law; the share among 569 cases has some noise of its own.
print(f"  {'the 100 pairs alone':22}{severe(x, y).mean():.3f}")
print(f"  {'all 569 pairs':22}{severe(all_x, all_y).mean():.3f}")

"""Return periods and a design contour for waves and surges that tend to be high together.

The margins are fitted models of a site with 20 independent storms a year; the storms are simulated.
It writes contour.png.
"""

import numpy as np
from scipy import stats

import frechetbayes as fb

margins = stats.weibull_min(1.8, scale=3.2), stats.gumbel_r(0.1, 0.12)
STORMS_A_YEAR = 20

scores = stats.multivariate_t(shape=[[1, 0.4], [0.4, 1]], df=4).rvs(1000, random_state=0)
wave, surge = (m.ppf(stats.t(4).cdf(z)) for m, z in zip(margins, scores.T, strict=True))
post = fb.fit(wave, surge, margins=margins, rng=0)

levels = np.array([0.9, 0.99, 0.999])
print("P(high surge | high wave)")
print(post.tail_dependence(levels).to_frame(0.9).round(3))

print("\nReturn period in years of a wave of 8 m with a surge of 0.7 m")
for kind in ("or", "kendall", "and"):
    period = post.return_period(8.0, 0.7, kind, rate=STORMS_A_YEAR)
    low, high = period.interval(0.9)
    print(f"  {kind:8}{period.median():6.1f}   (90%: {low:.1f} to {high:.1f})")

figure = post.plot()
ax = figure.axes[0]
post.contour(100, "and", rate=STORMS_A_YEAR).plot(ax=ax, confidence=0.9)
ax.set(xlim=(0, 11), ylim=(-0.2, 1.15), xlabel="wave height (m)", ylabel="surge (m)")
ax.set_title("Both exceeded once in 100 years")
figure.savefig("contour.png", dpi=110)

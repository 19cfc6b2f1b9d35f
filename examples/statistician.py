"""From census totals and a survey to a published table and a synthetic population.

The census gives age by region, and tenure for the whole country. Only a survey, which takes the
same number of households from every region, has all the variables together. All are simulated.
"""

import numpy as np
import pandas as pd

import frechetbayes as fb

rng = np.random.default_rng(0)
REGIONS = {"capital": 0.40, "coast": 0.25, "plains": 0.18, "hills": 0.12, "islands": 0.05}
AGES, TENURES = ["18-34", "35-49", "50-64", "65+"], ["owns", "rents"]

region = rng.choice(len(REGIONS), 200_000, p=list(REGIONS.values()))
age = rng.binomial(3, 0.4 + 0.04 * region)
rents = rng.logistic(size=len(age)) < 0.9 - 0.6 * age - 0.25 * region + 0.5 * (region == 0)
online = rng.logistic(size=len(age)) < 3 - 0.8 * age - 0.2 * region
households = pd.DataFrame(
    {
        "region": np.array(list(REGIONS))[region],
        "age": pd.Categorical.from_codes(age, AGES, ordered=True),
        "tenure": np.array(TENURES)[rents.astype(int)],
        "online": np.where(online, "yes", "no"),
    }
)
census = [households.groupby(names).size() for names in (["region", "age"], "tenure")]
survey = households.groupby("region").sample(300, random_state=1)
weights = survey["region"].map(households["region"].value_counts()) / 300

# No census counts who is online, so that margin is unknown.
prior = fb.Table.from_margins(census, ordered=["age"], unknown=["online"])
posterior = prior.update(survey, weights=weights, strata=survey["region"], rng=0)

published = posterior.crosstab("region", "tenure").round(-2).astype(int)
published["rents", "true"] = pd.crosstab(households.region, households.tenure, margins=True)[
    "rents"
].to_numpy()
print(published[["rents"]], end="\n\n")
print(posterior.crosstab("age", "online", given="rows")["no"].round(2), end="\n\n")
posterior.marginal("region", "tenure").plot("intervals").savefig("tenure.png")

synthetic = posterior.population(rng=0)
print(synthetic.head(3))
print(
    "Census totals are met:",
    synthetic.groupby(["region", "age"]).size().tolist() == census[0].tolist(),
)

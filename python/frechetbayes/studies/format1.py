"""What identifies a prior on copulas in results files, where that is not its form's arguments.

These states seed the replicates and find the stored rows, so they must never change.
"""

import math
from typing import Any

import numpy as np
from scipy.special import gammaln

from ..storage.calls import Call


def prior_state(call: Call) -> dict[str, Any]:
    """The state of a call, which leaves out the arguments that are None."""
    given = {name: value for name, value in call.arguments.items() if value is not None}
    if call.name == "Series":
        names = {"g": "_g", "h": "_h", "coefficients": "_prior", "name": "_name"}
        return {names[name]: value for name, value in given.items()}
    if call.name == "Brownian" and given == {"same_path": False}:
        steps = {"_starts": [0, 2**15], "_levels": [0, 2**16 - 1], "_amplitude": 1}
        return steps | {"_cells": None, "_name": "Brownian()"}
    plain = given.keys() <= {"k", "concentration"} and not isinstance(given.get("k"), dict)
    if call.name == "PermutationMixture" and plain:
        sizes = np.arange(1, 1001)
        poisson = zip(sizes, (sizes - 1) * math.log(4) - gammaln(sizes) - 4, strict=True)
        return {
            "_sizes": {given["k"]: 0} if "k" in given else dict(poisson),
            "_default": "k" not in given,
            "_concentration": given.get("concentration"),
        }
    return given

"""Type names used throughout the package."""

from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

Array: TypeAlias = NDArray[Any]

#: A NumPy scalar for a scalar answer, else an array.
Numbers: TypeAlias = Any

#: Anything that ``numpy.random.default_rng`` takes.
Seed: TypeAlias = int | np.random.SeedSequence | np.random.Generator | np.random.RandomState | None

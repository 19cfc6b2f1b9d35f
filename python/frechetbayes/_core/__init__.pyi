from . import brownian as brownian
from . import checkerboard as checkerboard
from . import dirichlet_mean as dirichlet_mean
from . import field as field
from . import margins as margins
from . import mixture as mixture
from . import permutations as permutations
from . import series as series

"""Bayesian nonparametric inference on joint laws with exactly known margins."""

from importlib.metadata import version

import lazy_loader

__version__ = version(__name__)

# The public names are listed once, in __init__.pyi, and each is imported on first use.
__getattr__, __dir__, __all__ = lazy_loader.attach_stub(__name__, __file__)

# It needs an extra, which a star import must not.
__all__.remove("sklearn")

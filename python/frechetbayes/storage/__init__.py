"""Saving and loading, without pickle.

An object is described as nested constructor calls (`calls`), which are written as JSON nodes
(`encoding`) and arrays (`arrays`) in one checked file (`container`). `forms` says which call
stands for each class, and `declare` adds a class of your own.
"""

from .form import declare

__all__ = ["declare"]

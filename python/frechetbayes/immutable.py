"""The base of everything that is built once and then only read."""

import copy
from functools import cached_property
from typing import Any, Self


class Immutable:
    """An object whose state is its attributes, less the values of its cached properties."""

    def __getstate__(self) -> dict[str, Any]:
        return {
            name: value
            for name, value in vars(self).items()
            if not isinstance(getattr(type(self), name, None), cached_property)
        }

    def _with(self, **attributes: Any) -> Self:
        """A shallow copy with some attributes changed and its caches empty."""
        changed = copy.copy(self)
        vars(changed).update(attributes)
        return changed

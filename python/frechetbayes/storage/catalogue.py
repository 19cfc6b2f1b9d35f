"""The classes that a file may hold. A tag never changes, though its class may move."""

import importlib

_PACKAGE = __name__.partition(".")[0]

#: Each tag, with the module and the name of its class.
CLASSES = {}

_TAGS = {f"{_PACKAGE}.{place}": tag for tag, place in CLASSES.items()}


def tag_of(kind: type) -> str | None:
    """The tag of exactly this class: a subclass may hold more than a file would restore."""
    return _TAGS.get(f"{kind.__module__}.{kind.__qualname__}")


def class_of(tag: str) -> type:
    if tag not in CLASSES:
        raise ValueError(f"it holds a {tag!r}, which this release does not know; try upgrading")
    module, _, name = CLASSES[tag].rpartition(".")
    return getattr(importlib.import_module(f"{_PACKAGE}.{module}"), name)

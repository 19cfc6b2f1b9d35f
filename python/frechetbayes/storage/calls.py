"""Objects as nested calls, and back. Nothing is built that has no form or recipe."""

import dataclasses
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from .form import Arguments, forms, forms_of
from .recipes import BUILDERS, recipe

#: The kinds of array that are stored as they are: none of them holds a Python object.
PLAIN_KINDS = "biufcSUMm"


@dataclasses.dataclass(frozen=True, eq=False)
class Call:
    """A form or a recipe, and its arguments. An object that is held twice is one call."""

    name: str
    arguments: Arguments
    version: int = 1


def _within(value: Any, convert: Callable[[Any], Any]) -> Any:
    """A list, tuple or mapping with its items converted; anything else as it is."""
    if type(value) in (list, tuple):
        return type(value)(map(convert, value))
    if isinstance(value, Mapping):
        return {convert(key): convert(item) for key, item in value.items()}
    return value


def _is_plain(value: Any) -> bool:
    if type(value) is np.ndarray or isinstance(value, np.generic):
        return value.dtype.kind in PLAIN_KINDS
    return value is None or type(value) in (bool, int, float, str, list, tuple)


def outline(obj: Any) -> list[Call]:
    """The call that builds ``obj`` and those that restore its state, or none if it has no form.

    Their arguments are still objects.
    """
    if own := forms_of(type(obj)):
        first, *rest = (Call(form.name, form.arguments(obj), form.version) for form in own)
        return [first, *(call for call in rest if call.arguments)]
    return [Call(*known)] if (known := recipe(obj)) else []


def describe(obj: Any) -> Call:
    """The call that builds ``obj``. Raises TypeError, naming any part that has none."""
    # Each object is kept beside its call, so that its id cannot pass to another.
    seen: dict[int, tuple[Any, Call]] = {}

    def visit(value: Any, where: str) -> Any:
        if _is_plain(value) or isinstance(value, Mapping):
            return _within(value, lambda item: visit(item, where))
        if id(value) not in seen:
            if not (steps := outline(value)):
                raise TypeError(_refusal(value, where))
            earlier: Arguments = {}
            for step in steps:
                parts = {key: visit(part, f"{where}.{key}") for key, part in step.arguments.items()}
                earlier = {"obj": dataclasses.replace(step, arguments=earlier | parts)}
            seen[id(value)] = value, earlier["obj"]
        return seen[id(value)][1]

    return visit(obj, "obj")


def _refusal(value: Any, where: str) -> str:
    if callable(value) and hasattr(value, "__name__"):
        what = f"the function {getattr(value, '__qualname__', value.__name__)!r}"
    else:
        what = f"an object of the class {type(getattr(value, 'dist', value)).__qualname__!r}"
    return (
        f"cannot save {where}, which is {what}: a saved file holds no code, so nothing was "
        "written. Save a form without it, such as Checkerboard(coupling.mass(k)); give a class of "
        "your own a form with frechetbayes.storage.declare; or use pickle"
    )


def build(call: Call) -> Any:
    """The object of a call. Each constructor checks its own arguments."""
    built: dict[Call, Any] = {}

    def visit(value: Any) -> Any:
        if not isinstance(value, Call):
            return _within(value, visit)
        if value not in built:
            built[value] = _construct(value.name, value.version, _within(value.arguments, visit))
        return built[value]

    return visit(call)


def _construct(name: str, version: int, arguments: Arguments) -> Any:
    if name in BUILDERS and version == 1:
        return BUILDERS[name](**arguments)
    if (form := forms().get(name)) is None:
        raise ValueError(
            f"it holds a {name!r}, for which there is no form; import the module that declares "
            "it, or upgrade frechetbayes"
        )
    if not 1 <= version <= form.version:
        raise ValueError(
            f"it holds version {version} of {name!r}, and this release reads up to "
            f"{form.version}; upgrade frechetbayes"
        )
    for upgrade in form.upgrades[version - 1 :]:
        arguments = upgrade(arguments)
    try:
        return form.build(**arguments)
    except (TypeError, ValueError) as error:
        raise ValueError(f"in {name!r}, {error}") from error

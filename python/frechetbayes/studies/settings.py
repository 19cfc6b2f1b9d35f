"""The settings of a study: what identifies each, and the copy that a task gets."""

import copy
import dataclasses
import hashlib
from collections.abc import Iterable, Mapping, Set
from typing import Any, NamedTuple

import numpy as np

from ..immutable import Immutable
from ..margins.recipes import recipe
from ..storage.calls import outline
from ..storage.form import forms_of
from .format1 import prior_state
from .journal import canonical, encoded

#: A law of the user's own class is identified by its quantiles at these levels.
_LEVELS = np.linspace(0.01, 0.99, 33)


class Identity(NamedTuple):
    """What tells a setting from every other, in any process.

    ``text`` is its canonical JSON, which also seeds its replicates. ``modules`` are those that
    define its functions and dataclasses, which the text gives by name alone.
    """

    text: str
    modules: tuple[str, ...]

    @classmethod
    def of(cls, setting: Any) -> "Identity":
        modules: list[str] = []
        return cls(canonical(_plain(setting, modules)), tuple(modules))


def _plain(value: Any, modules: list[str]) -> Any:
    """A setting as JSON that is the same for every way of holding it."""
    if isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biufUO":
        value = value.tolist()
    if isinstance(value, float) and value.is_integer():
        return int(value)
    if value is None or isinstance(value, int | float | str):
        return encoded(value)
    if isinstance(value, Mapping):
        entries = {
            key if isinstance(key, str) else f"${canonical(_plain(key, []))}": item
            for key, item in value.items()
        }
        return {key: _plain(entries[key], modules) for key in sorted(entries)}
    if isinstance(value, list | tuple | range):
        return [_plain(item, modules) for item in value]
    if "<" not in (name := getattr(value, "__qualname__", "<")) and not hasattr(value, "__self__"):
        modules.append(str(getattr(value, "__module__", "")))
        return {"$function": name}
    state = canonical(_plain(_state(value, modules), modules))
    return {"$object": [type(value).__name__, hashlib.sha256(state.encode()).hexdigest()[:32]]}


def _state(value: Any, modules: list[str]) -> Any:
    if forms_of(type(value)):
        first, *rest = outline(value)
        return [prior_state(first), *(c.arguments for c in rest)] if rest else prior_state(first)
    if isinstance(value, Immutable):
        modules.append(type(value).__module__)
        return value.__getstate__()
    if dataclasses.is_dataclass(value):
        modules.append(type(value).__module__)
        return {field.name: getattr(value, field.name) for field in dataclasses.fields(value)}
    if hasattr(value, "freeze") and not value.numargs:
        return _law_state(value.freeze())
    if hasattr(value, "dist") and hasattr(value, "kwds"):
        return _law_state(value)
    raise TypeError(
        f"settings must be made of numbers, text, lists and mappings, but one holds a "
        f"{type(value).__name__}; put a label in its place, and let the task look it up"
    )


def _law_state(law: Any) -> Any:
    called = {"name": law.dist.name, "args": law.args, "kwds": law.kwds}
    if (known := recipe(law)) is not None:
        # Only SciPy's own families are identified by their names.
        return called if known[0] == "scipy.frozen" else known
    quantiles = law.ppf(_LEVELS)
    return called | {"class": type(law.dist).__name__, "table": [quantiles, law.cdf(quantiles)]}


def identified(settings: Any, most: int) -> dict[Identity, Any]:
    """Each of at most ``most`` distinct settings, by its identity."""
    if hasattr(settings, "columns") and hasattr(settings, "to_dict"):
        settings = settings.to_dict("records")
    if not isinstance(settings, Iterable) or isinstance(settings, str | Mapping | Set):
        raise TypeError(
            "settings must be a list such as [{'n': 10}, {'n': 100}], "
            f"not {type(settings).__name__}"
        )
    distinct: dict[Identity, Any] = {}
    for setting in settings:
        if (identity := Identity.of(setting)) in distinct:
            raise ValueError(
                f"settings must differ, but {setting!r} occurs twice; raise replicates"
            )
        if isinstance(setting, Mapping) and ("replicate" in setting or "error" in setting):
            raise ValueError(f"settings must not use the keys 'replicate' and 'error': {setting!r}")
        distinct[identity] = setting
        if len(distinct) > most:
            break
    return distinct


def private_copy(setting: Any, seed: np.random.SeedSequence) -> Any:
    """A deep copy whose SciPy laws draw from ``seed``.

    A plain copy of a law has a copy of its generator, and would repeat the same numbers.
    """
    copies: dict[int, Any] = {}
    copied = copy.deepcopy(setting, copies)
    if laws := [part for part in copies.values() if hasattr(type(part), "random_state")]:
        rng = np.random.default_rng(seed)
        for law in laws:
            law.random_state = rng
    return copied

"""The table of forms: for each class that can be saved, the call that builds it again."""

import dataclasses
import importlib
import pkgutil
from collections.abc import Callable, Mapping, Sequence
from functools import cache
from typing import Any, NamedTuple

Arguments = dict[str, Any]
Upgrade = Callable[[Arguments], Arguments]


class Form(NamedTuple):
    """A name for one way to store a class; see `declare`."""

    name: str
    arguments: Callable[[Any], Arguments]
    build: Callable[..., Any]
    upgrades: tuple[Upgrade, ...]

    @property
    def version(self) -> int:
        return len(self.upgrades) + 1


_BY_NAME: dict[str, Form] = {}
_BY_CLASS: dict[type, Form] = {}
_BY_BASE: dict[type, Form] = {}


def declare(
    name: str,
    kind: type,
    arguments: Sequence[str] | Callable[[Any], Arguments] | None = None,
    build: Callable[..., Any] | None = None,
    *,
    upgrades: Sequence[Upgrade] = (),
) -> None:
    """Let `save` and `load` store a class, as a call of its constructor.

    Parameters
    ----------
    name : str
        What files call the class. It must never change.
    kind : type
        The class. Each subclass needs its own form, as it may hold more.
    arguments : sequence of str, or callable, optional
        The names of the attributes to store, or a function from an object to a dict. By default,
        the object's dict ``arguments``, or the fields of a dataclass or named tuple. Values may be
        numbers, text, arrays, SciPy laws, objects with forms, and lists, tuples or dicts of them.
    build : callable, optional
        Takes the arguments as keywords, raises ValueError if they make no sense, and returns the
        object. By default, the class.
    upgrades : sequence of callable
        Entry i turns the arguments of version i + 1 into those of the next version. Add one
        whenever the arguments or their meaning change.

    Examples
    --------
    >>> import frechetbayes as fb
    >>> from scipy import stats
    >>> class Centred(fb.RandomMargin):
    ...     def __init__(self, scale):
    ...         self.scale = scale
    ...     def sample(self, y, rng):
    ...         return stats.norm(0, self.scale)
    >>> declare("example.Centred", Centred, ["scale"])
    """
    if not isinstance(name, str) or not isinstance(kind, type):
        raise TypeError(f"declare takes a name and then a class, not {name!r} and {kind!r}")
    if name in _BY_NAME and not any(
        form.name == name and _place(other) == _place(kind) for other, form in _BY_CLASS.items()
    ):
        raise ValueError(f"name must be new, but {name!r} is the form of another class")
    read = arguments if callable(arguments) else _reader(arguments)
    _BY_NAME[name] = _BY_CLASS[kind] = Form(name, read, build or kind, tuple(upgrades))


def declare_state(
    name: str, base: type, arguments: Callable[[Any], Arguments], restore: Callable[..., Any]
) -> None:
    """Declare what every subclass of ``base`` holds beyond its constructor's arguments.

    ``restore`` takes the constructor's result as ``obj``, and these arguments. If there are
    none, it is not called.
    """
    _BY_NAME[name] = _BY_BASE[base] = Form(name, arguments, restore, ())


def _place(kind: type) -> tuple[str, str]:
    """What a class keeps when a notebook defines it again."""
    return kind.__module__, kind.__qualname__


def _reader(names: Sequence[str] | None) -> Callable[[Any], Arguments]:
    def read(obj: Any) -> Arguments:
        if names is not None:
            return {name: getattr(obj, name) for name in names}
        if isinstance(obj, tuple):
            return obj._asdict()  # type: ignore[attr-defined]
        if dataclasses.is_dataclass(obj):
            return {field.name: getattr(obj, field.name) for field in dataclasses.fields(obj)}
        return dict(obj.arguments)

    return read


@cache
def _import_forms() -> None:
    package = importlib.import_module(".forms", __package__)
    for module in pkgutil.iter_modules(package.__path__):
        importlib.import_module(f".{module.name}", package.__name__)


def forms() -> Mapping[str, Form]:
    """Every form, by its name."""
    _import_forms()
    return _BY_NAME


def forms_of(kind: type) -> list[Form]:
    """The form of exactly this class and then those of its inherited state; or none."""
    _import_forms()
    if kind not in _BY_CLASS:
        return []
    return [_BY_CLASS[kind], *(_BY_BASE[base] for base in kind.__mro__ if base in _BY_BASE)]

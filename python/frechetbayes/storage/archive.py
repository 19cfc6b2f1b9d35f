"""`save` and `load`."""

import json
import os
import zlib
from pathlib import Path
from typing import Any

from ..immutable import Immutable
from . import container, encoding, format2
from .calls import Call, build, describe

#: The version of the format that `save` writes.
VERSION = 3

_READERS = {2: format2.decode, VERSION: encoding.decode}

#: What a constructor may raise when its arguments make no sense.
_FAULTS = ArithmeticError, AttributeError, LookupError, RuntimeError, TypeError, ValueError


def _path(path: Any) -> Path:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be the name of a file, not {type(path).__name__}")
    return Path(os.fsdecode(path))


def _built(call: Call) -> Immutable:
    obj = build(call)
    if not isinstance(obj, Immutable):
        raise ValueError(f"it holds only a {call.name!r}")
    return obj


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a prior, a posterior, a table, a margin or a fixed coupling to one file.

    The file appears whole or not at all, holds no code, and opens in every later release.

    Parameters
    ----------
    obj : object
        What to save. A posterior is saved with its data, so that it can be updated again.
    path : str or path
        The file. One that exists is replaced, unless it is read-only.

    Raises
    ------
    TypeError
        If ``obj`` holds something that only code could restore, such as a function of yours.
        The message names it, and nothing is written.
    PermissionError
        If ``path`` is read-only.

    Examples
    --------
    >>> import tempfile
    >>> import frechetbayes as fb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fb.save(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]), f"{folder}/copula.fb")
    """
    if not isinstance(obj, Immutable):
        raise TypeError(
            f"obj must be a prior, a posterior, a coupling or a margin, not {type(obj).__name__}; "
            "the call is save(obj, path), and the draws of a Law go to numpy.save"
        )
    target, call = _path(path), describe(obj)
    try:
        _built(call)
    except _FAULTS as error:
        raise ValueError(f"obj would not load again, so nothing was written: {error}") from error
    container.write(target, VERSION, *encoding.encode(call))


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote, in this release or an earlier one. No code in the file is run.

    Parameters
    ----------
    path : str or path
        The file.

    Returns
    -------
    object
        What was saved, with the same draws.

    Raises
    ------
    ValueError
        If the file is of another kind, cut short, damaged, or from a newer release.

    Examples
    --------
    >>> import tempfile
    >>> import frechetbayes as fb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     fb.save(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]), f"{folder}/copula.fb")
    ...     print(fb.load(f"{folder}/copula.fb").pdf(0.2, 0.3))
    1.6
    """
    source = _path(path)
    with container.opened(source, VERSION) as (version, text, stream, size):
        try:
            if version not in _READERS:
                raise ValueError(f"no release wrote format version {version}")
            return _built(_READERS[version](json.loads(text), stream, size))
        except ImportError as error:
            raise ImportError(
                f"{str(source)!r} holds an object of {error.name}; install that to load it"
            ) from error
        except (*_FAULTS, zlib.error) as error:
            raise ValueError(
                f"{str(source)!r} is not a valid frechetbayes file: {error}"
            ) from error

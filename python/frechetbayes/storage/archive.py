"""`save` and `load`."""

import json
import os
from pathlib import Path
from typing import Any

from ..immutable import Immutable
from . import container
from .decoding import Decoder
from .encoding import Encoder
from .migrations import MIGRATIONS


def format_version() -> int:
    """The version that `save` writes."""
    return len(MIGRATIONS) + 1


def _path(path: Any) -> Path:
    if not isinstance(path, str | bytes | os.PathLike):
        raise TypeError(f"path must be the name of a file, not {type(path).__name__}")
    return Path(os.fsdecode(path))


def save(obj: Any, path: str | os.PathLike[str]) -> None:
    """Write a prior, a posterior, a table or a fixed coupling to one file.

    The file appears whole or not at all, holds no code, and opens in every later release.

    Raises:
        TypeError: If ``obj`` holds something that only code could restore, such as a function
            of yours. The message names it, and nothing is written.

    >>> import tempfile
    >>> import frechetbayes as fb
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     save(fb.Checkerboard([[0.4, 0.1], [0.1, 0.4]]), f"{folder}/copula.fb")
    ...     print(load(f"{folder}/copula.fb").pdf(0.2, 0.3))
    1.6
    """
    if not isinstance(obj, Immutable):
        raise TypeError(
            f"obj must be a prior, a posterior, a coupling or a margin, not {type(obj).__name__}; "
            "the call is save(obj, path), and the draws of a Law go to numpy.save"
        )
    target, encoder = _path(path), Encoder()
    root = encoder.value(obj, "obj")
    container.write(
        target, format_version(), {"nodes": encoder.nodes, "root": root}, encoder.arrays
    )


def load(path: str | os.PathLike[str]) -> Any:
    """Read what `save` wrote. No code in the file is run.

    Raises:
        ValueError: If the file is of another kind, cut short, damaged, or from a newer release.
    """
    source = _path(path)
    with container.opened(source, format_version()) as (version, text, stream, size):
        try:
            header, decoder = json.loads(text), Decoder(stream, size)
            for migrate in MIGRATIONS[version - 1 :]:
                migrate(header)
            for node in header["nodes"]:
                decoder.add(node)
            loaded = decoder.value(header["root"])
            if decoder.unread or not isinstance(loaded, Immutable):
                raise ValueError("its header does not account for its contents")
        except ImportError as error:
            raise ImportError(
                f"{str(source)!r} holds an object of {error.name}; install that to load it"
            ) from error
        except (
            ArithmeticError,
            AttributeError,
            LookupError,
            RuntimeError,
            TypeError,
            ValueError,
        ) as error:
            raise ValueError(
                f"{str(source)!r} is not a valid frechetbayes file: {error}"
            ) from error
    return loaded

"""The results file of a study: JSON lines, only ever appended to; see docs/studies.md."""

import json
import math
import os
from collections.abc import Mapping
from contextlib import AbstractContextManager, ExitStack
from pathlib import Path
from typing import Any, Self

import numpy as np

FORMAT, VERSION = "frechetbayes-study", 1

_OPENING = json.dumps({"format": FORMAT})[:-1].encode()


def encoded(value: Any) -> Any:
    """``value`` as strict JSON, from which `decoded` restores it. Raises TypeError if it cannot."""
    if isinstance(value, np.ndarray) and value.dtype.kind in "biufU":
        return {"$array": [value.dtype.str, list(value.shape), encoded(value.ravel().tolist())]}
    if isinstance(value, np.generic) and value.dtype.kind in "biufU":
        value = float(value) if value.dtype.kind == "f" else value.item()
    if isinstance(value, float) and not math.isfinite(value):
        return {"$float": str(value)}
    if value is None or isinstance(value, int | float | str):
        return value
    if isinstance(value, list | tuple):
        items = [encoded(item) for item in value]
        return items if isinstance(value, list) else {"$tuple": items}
    if isinstance(value, Mapping):
        if all(isinstance(key, str) and not key.startswith("$") for key in value):
            return {key: encoded(item) for key, item in value.items()}
        return {"$dict": [[encoded(key), encoded(item)] for key, item in value.items()]}
    raise TypeError(
        f"a {type(value).__name__} cannot be stored in the results file; "
        "return numbers, text, arrays, and lists, tuples or mappings of them"
    )


def decoded(value: Any) -> Any:
    match value:
        case {"$array": [dtype, shape, items]}:
            return np.array(decoded(items), dtype).reshape(shape)
        case {"$float": text}:
            return float(text)
        case {"$tuple": items}:
            return tuple(decoded(items))
        case {"$dict": pairs}:
            return dict(decoded(pairs))
        case dict():
            return {key: decoded(item) for key, item in value.items()}
        case list():
            return [decoded(item) for item in value]
    return value


def canonical(setting: Any) -> str:
    """The one text of a setting that is already plain JSON."""
    return json.dumps(setting, sort_keys=True, separators=(",", ":"))


def _lock(path: Path) -> AbstractContextManager[Any]:
    """The system's lock on a hidden file beside ``path``. It ends with the process that took it."""
    import filelock

    real = path.resolve()
    if not real.parent.is_dir():
        raise FileNotFoundError(f"path is in a folder that does not exist: {str(path.parent)!r}")
    try:
        return filelock.FileLock(real.with_name(f".{real.name}.lock")).acquire(blocking=False)
    except filelock.Timeout:
        raise RuntimeError(
            f"another study is writing to {path}; wait for it to end, or pass another path"
        ) from None


class Journal:
    """A results file, locked while it is open.

    ``seed`` is that of its study, or ``fresh`` if the file is new.
    """

    def __init__(self, path: str | os.PathLike[str], fresh: int, *, must_match: bool) -> None:
        self._path, self.seed = Path(path), fresh
        self._finished: dict[tuple[str, tuple[str, ...], int], Any] = {}
        with ExitStack() as stack:
            stack.enter_context(_lock(self._path))
            self._open(fresh if must_match else None)
            self._unlock = stack.pop_all()

    def _open(self, seed: int | None) -> None:
        path = self._path
        content = self._path.read_bytes() if self._path.exists() else b""
        if not (content.startswith(_OPENING) or _OPENING.startswith(content)):
            raise ValueError(
                f"path must be a study's results file or a new one, but {path} is neither"
            )
        # A last line without its end was cut short by a crash, and its task is run again.
        *lines, cut = content.split(b"\n")
        for number, line in enumerate(lines, 1):
            self._read(line, number)
        if seed not in (None, self.seed):
            raise ValueError(
                f"rng is not the seed with which {path} was begun; pass that seed, or rng=None "
                "to use it, or another path"
            )
        self._file = self._path.open("ab", buffering=0)
        if cut:
            self._file.truncate(len(content) - len(cut))
        if not lines:
            self._write({"format": FORMAT, "version": VERSION, "seed": f"{self.seed:x}"})

    def _read(self, line: bytes, number: int) -> None:
        try:
            entry = json.loads(line)
            version = entry["version"] if number == 1 else VERSION
            if number == 1 and version == VERSION:
                self.seed = int(entry["seed"], 16)
            elif number > 1 and "error" not in entry:
                modules = tuple(entry.get("modules", ()))
                job = canonical(entry["setting"]), modules, entry["replicate"]
                self._finished[job] = dict(decoded(entry["result"]))
        except (ValueError, TypeError, KeyError, OverflowError, RecursionError):
            raise ValueError(
                f"line {number} of {self._path} is damaged; mend it, or delete it to redo its task"
            ) from None
        if version != VERSION:
            raise ValueError(
                f"{self._path} has format version {version}, and this release reads version "
                f"{VERSION}; upgrade frechetbayes"
            )

    def _write(self, entry: dict[str, Any]) -> None:
        line = json.dumps(entry).encode() + b"\n"
        while line:
            line = line[self._file.write(line) :]

    def result(self, setting: str, modules: tuple[str, ...], replicate: int) -> Any:
        """The stored result of a task, or None. A line that names no modules serves for any."""
        stored = self._finished
        return stored.get((setting, modules, replicate), stored.get((setting, (), replicate)))

    def add(
        self, setting: str, modules: tuple[str, ...], replicate: int, result: Any, error: str | None
    ) -> None:
        """Append an `encoded` result, or a failure."""
        task = {"setting": json.loads(setting)} | ({"modules": modules} if modules else {})
        outcome = {"result": result} if error is None else {"error": error}
        self._write(task | {"replicate": replicate} | outcome)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._unlock, self._file:
            os.fsync(self._file.fileno())

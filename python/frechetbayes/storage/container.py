"""The file itself: a signature, a version, a JSON header, the arrays' bytes, and a checksum."""

import hashlib
import json
import os
import secrets
import shutil
import struct
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple

#: As in PNG, the odd bytes show up a transfer that treated the file as text.
SIGNATURE = b"\x89frechetbayes\r\n\x1a"

#: The signature, the format version, and the lengths of the header and of the arrays' bytes.
_PREFIX = struct.Struct("<16sIQQ")
_DIGEST_SIZE = hashlib.sha256().digest_size
_CHUNK = 2**20


class Contents(NamedTuple):
    """A checked file. ``stream`` stands at the start of the arrays' ``size`` bytes."""

    version: int
    header: bytes
    stream: BinaryIO
    size: int


def write(path: Path, version: int, header: Any, arrays: Sequence[memoryview]) -> None:
    """Put a whole new file at ``path``, or leave what is there untouched."""
    text = json.dumps(header, allow_nan=False, separators=(",", ":")).encode()
    prefix = _PREFIX.pack(SIGNATURE, version, len(text), sum(map(len, arrays)))
    target = Path(os.path.realpath(path))
    if target.is_dir():
        raise IsADirectoryError(f"path must name a file, but {str(path)!r} is a folder")
    if target.exists() and not target.is_file():
        raise ValueError(f"path must name an ordinary file, and {str(path)!r} is not one")
    # A rename needs no permission on the file that it replaces, and an administrator has them all.
    if target.exists() and not (os.access(target, os.W_OK) and target.stat().st_mode & 0o222):
        raise PermissionError(f"path names a read-only file, {str(path)!r}; it was left as it is")
    if not target.parent.is_dir():
        raise FileNotFoundError(f"path is in a folder that does not exist: {str(path.parent)!r}")
    partial, digest = target.with_name(f".{secrets.token_hex(8)}.partial"), hashlib.sha256()
    try:
        with partial.open("xb") as stream:
            for data in [memoryview(prefix + text), *arrays]:
                digest.update(data)
                stream.write(data)
            stream.write(digest.digest())
            stream.flush()
            os.fsync(stream.fileno())
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def opened(path: Path, newest: int) -> Iterator[Contents]:
    """The contents of a file that is ours, whole, undamaged, and no newer than ``newest``."""
    name = repr(str(path))
    with path.open("rb") as stream:
        prefix, actual = stream.read(_PREFIX.size), os.fstat(stream.fileno()).st_size
        if not SIGNATURE.startswith(prefix[: len(SIGNATURE)]):
            raise ValueError(f"{name} is not a frechetbayes file; load opens only what save wrote")
        if len(prefix) < _PREFIX.size:
            raise ValueError(f"{name} is cut short: it has only {actual} bytes")
        _, version, header_size, size = _PREFIX.unpack(prefix)
        if version > newest:
            raise ValueError(
                f"{name} has format version {version}, and this release reads up to {newest}; "
                "upgrade to a newer frechetbayes"
            )
        expected = _PREFIX.size + header_size + size + _DIGEST_SIZE
        if actual != expected:
            fault = "cut short" if actual < expected else "damaged"
            raise ValueError(f"{name} is {fault}: it has {actual:,} bytes, not {expected:,}")
        digest = hashlib.sha256(prefix)
        for left in range(header_size + size, 0, -_CHUNK):
            digest.update(stream.read(min(left, _CHUNK)))
        if stream.read(_DIGEST_SIZE) != digest.digest():
            raise ValueError(f"{name} is damaged: its checksum does not match its contents")
        stream.seek(_PREFIX.size)
        yield Contents(version, stream.read(header_size), stream, size)

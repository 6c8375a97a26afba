"""Open a file or an archive member as a byte stream, decompressing it if necessary."""

import bz2
import gzip
import io
import lzma
import os
import sys
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from types import ModuleType
from typing import Any, Self

from newslm.utils.errors import NewslmError

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

MIB = 2**20
MAX_EXPANSION_RATIO = 256
"""The maximum number of MiB that one MiB of compressed data may expand to."""

on_bytes_read: ContextVar[Callable[[int], object] | None] = ContextVar("on_bytes", default=None)
"""A progress callback, which receives the byte count of each read."""

_BUFFER_SIZE = 2**18
_DECOMPRESSORS: dict[bytes, ModuleType] = {
    b"\x1f\x8b": gzip,
    b"\xfd7zXZ\0": lzma,
    b"\x28\xb5\x2f\xfd": zstd,
    b"\x50\x2a\x4d\x18": zstd,  # a skippable frame, with which pzstd starts its output
    **{b"BZh%d1AY&SY" % level: bz2 for level in range(1, 10)},
}
DECOMPRESSION_ERRORS = (OSError, EOFError, zlib.error, lzma.LZMAError, zstd.ZstdError)


class MemoryFile(str):
    """The path of an archive member, which also carries the member's content."""

    data: bytes

    def __new__(cls, path: str, data: bytes) -> Self:
        file = super().__new__(cls, path)
        file.data = data
        return file


class _ProgressReader(io.RawIOBase):
    """Reports each read to `on_bytes_read`."""

    def __init__(self, file: io.FileIO | io.BytesIO) -> None:
        self._file = file

    def readable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._file.seekable()

    def seek(self, offset: int, whence: int = 0) -> int:
        return self._file.seek(offset, whence)

    def readinto(self, buffer: Any) -> int:
        size = self._file.readinto(buffer) or 0
        if callback := on_bytes_read.get():
            callback(size)
        return size


def is_rereadable(source: str | os.PathLike[str]) -> bool:
    """Return whether `source` is a regular file or an archive member, rather than a pipe."""
    # Before Python 3.14, Path.is_file can raise OSError.
    return isinstance(source, MemoryFile) or os.path.isfile(source)  # noqa: PTH113


def get_size(source: str) -> int:
    """Return the size of `source` in bytes, or 0 if it is not a regular file."""
    if isinstance(source, MemoryFile):
        return len(source.data)
    return os.path.getsize(source) if is_rereadable(source) else 0  # noqa: PTH202


@contextmanager
def open_bytes(source: str) -> Iterator["io.BufferedReader[Any]"]:
    """Open `source`, decompressing gzip, bzip2, xz or Zstandard according to its magic number."""
    module = None
    try:
        with (
            io.BytesIO(source.data) if isinstance(source, MemoryFile) else io.FileIO(source) as raw,
            io.BufferedReader(_ProgressReader(raw), _BUFFER_SIZE) as file,
        ):
            module = _find_decompressor(file.peek())
            yield io.BufferedReader(module.open(file), _BUFFER_SIZE) if module else file
    except DECOMPRESSION_ERRORS as error:
        if module is None:
            cause = getattr(error, "strerror", None) or error
            raise NewslmError(f"cannot read {source}: {cause}; check the path") from error
        name = module.__name__.rpartition(".")[2]
        raise NewslmError(f"{source} is a corrupt {name} file ({error}); copy it again") from error


def check_expansion(source: str) -> None:
    """Raise NewslmError if the first MiB of a compressed file exceeds MAX_EXPANSION_RATIO."""
    read_sizes: list[int] = []
    token = on_bytes_read.set(read_sizes.append)
    try:
        with open_bytes(source) as file:
            expanded_mib = 0
            while sum(read_sizes) <= MIB and file.read(MIB):
                if (expanded_mib := expanded_mib + 1) > MAX_EXPANSION_RATIO:
                    raise NewslmError(
                        f"{source} expands to over {MAX_EXPANSION_RATIO} MiB from its first MiB, "
                        "which exceeds the limit; if you trust it, decompress it first"
                    )
    finally:
        on_bytes_read.reset(token)


def _find_decompressor(start: bytes) -> ModuleType | None:
    if not start.startswith(tuple(_DECOMPRESSORS)):
        return None
    return next(module for magic, module in _DECOMPRESSORS.items() if start.startswith(magic))

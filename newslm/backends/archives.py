"""Load the members of a zip or tar archive into memory, within a size limit."""

import io
import re
import tarfile
import zipfile
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath
from typing import IO, Self

from newslm.backends.streams import (
    DECOMPRESSION_ERRORS,
    MAX_EXPANSION_RATIO,
    MIB,
    MemoryFile,
    get_size,
    open_bytes,
)
from newslm.utils.errors import NewslmError

MAX_EXPANDED_BYTES = 1024 * MIB
MAX_DEPTH = 3

_ARCHIVE_NAME = re.compile(r"\.(?:zip|tar(?:\.(?:gz|bz2|xz|zst))?|tgz|tbz2?|txz|tzst)$", re.I)
_MEMBER_OVERHEAD = 1024  # bytes charged per member, so that the limit also bounds their number
_ZIP_UTF8_FLAG = 0x800
# zipfile raises RuntimeError for encryption and NotImplementedError for an unsupported method.
_ARCHIVE_ERRORS = (zipfile.BadZipFile, tarfile.TarError, RuntimeError, ValueError)

_Member = tuple[str, Callable[[], IO[bytes] | None]]


def is_archive(path: str) -> bool:
    """Return whether `path` has the extension of a zip or tar archive."""
    return _ARCHIVE_NAME.search(path) is not None


def strip_archive_extension(name: str) -> str:
    """Return the name of the directory that an archive represents."""
    return _ARCHIVE_NAME.sub("", name)


def load_archive(path: str, should_load: Callable[[str], bool]) -> list[MemoryFile]:
    """Return the files in an archive and in nested archives, decompressed and sorted by name.

    `should_load` receives the relative path of each member.
    """
    return _ArchiveLoader(path, should_load).load_members(path, depth=1)


class ExpansionLimit:
    """Counts the bytes that `path` expands to, and raises NewslmError beyond the limit."""

    def __init__(self, path: str, remedy: str) -> None:
        self._path = path
        self._remedy = remedy
        self._max_bytes = min(MAX_EXPANDED_BYTES, MAX_EXPANSION_RATIO * max(get_size(path), MIB))
        self._expanded_bytes = 0

    def add_size(self, byte_count: int) -> None:
        """Add `byte_count` to the expanded size."""
        self._expanded_bytes += byte_count
        if self._expanded_bytes > self._max_bytes:
            raise NewslmError(
                f"{self._path} expands to over {self._max_bytes // MIB:,} MiB, the limit for a "
                f"file of its size; {self._remedy}"
            )

    def add_zip_members(self, archive: zipfile.ZipFile) -> None:
        """Add the declared size of each member, which is the most that zipfile returns."""
        self.add_size(sum(info.file_size + _MEMBER_OVERHEAD for info in archive.infolist()))


class _StrictTarInfo(tarfile.TarInfo):
    """Raises at a truncated or corrupt header, which tarfile treats as the end of the archive."""

    @classmethod
    def fromtarfile(cls, archive: tarfile.TarFile) -> Self:
        try:
            return super().fromtarfile(archive)
        except tarfile.HeaderError as error:
            if type(error).__name__ == "EOFHeaderError":  # the end-of-archive marker
                raise
            raise tarfile.ReadError(str(error)) from error


class _ArchiveLoader:
    """Tracks the expanded size of one archive, including everything nested in it."""

    def __init__(self, path: str, should_load: Callable[[str], bool]) -> None:
        self._should_load = should_load
        self._limit = ExpansionLimit(path, "if you trust it, extract it and read the directory")

    def load_members(self, path: str, depth: int) -> list[MemoryFile]:
        if depth > MAX_DEPTH:
            raise NewslmError(f"{path} is nested over {MAX_DEPTH} archives deep; extract it first")
        members = {}  # a later member replaces an earlier one of the same name, as on extraction
        list_members = self._list_zip if path.lower().endswith(".zip") else self._list_tar
        with open_bytes(path) as file:
            try:
                for name, open_member in list_members(file):
                    parts = PurePosixPath(name.replace("\\", "/").lstrip("/")).parts
                    if parts and self._should_load("/".join(parts)) and (member := open_member()):
                        # Sorting by this key lists a directory's files before its subdirectories.
                        key = parts[:-1], parts[-1]
                        members[key] = MemoryFile("/".join((path, *parts)), member.read())
            except (*_ARCHIVE_ERRORS, *DECOMPRESSION_ERRORS) as error:
                raise NewslmError(
                    f"{path} is corrupt, encrypted or not an archive ({error!s:.200}); "
                    "copy it again, or extract it first"
                ) from error
        files = []
        for _, member_file in sorted(members.items()):
            if is_archive(member_file):
                files += self.load_members(member_file, depth + 1)
            else:
                files.append(self._decompress_member(member_file))
        return files

    def _list_zip(self, file: IO[bytes]) -> Iterator[_Member]:
        with zipfile.ZipFile(file) as archive:
            self._limit.add_zip_members(archive)
            for info in archive.infolist():
                name = info.orig_filename
                if not info.flag_bits & _ZIP_UTF8_FLAG:
                    name = _decode_name(name.encode("cp437"))
                if not name.endswith(("/", "\\")):
                    yield name, partial(archive.open, info)

    def _list_tar(self, file: IO[bytes]) -> Iterator[_Member]:
        with tarfile.open(
            fileobj=file, mode="r|", encoding="utf-8", tarinfo=_StrictTarInfo
        ) as archive:
            for info in archive:
                self._limit.add_size(max(info.size, 0) + _MEMBER_OVERHEAD)
                if info.isfile():
                    name = _decode_name(info.name.encode("utf-8", "surrogateescape"))
                    yield name, partial(archive.extractfile, info)
        while block := file.read(MIB):  # the decompressor verifies its checksum at the end
            self._limit.add_size(len(block))

    def _decompress_member(self, member: MemoryFile) -> MemoryFile:
        content = io.BytesIO()
        with open_bytes(member) as file:
            self._limit.add_size(-len(member.data))
            while block := file.read(MIB):
                self._limit.add_size(content.write(block))
        return (
            member if content.tell() == len(member.data) else MemoryFile(member, content.getvalue())
        )


def _decode_name(name: bytes) -> str:
    """Decode a member name, which macOS writes in UTF-8 and Japanese Windows in CP932."""
    with suppress(UnicodeDecodeError):
        return name.decode("utf-8")
    return name.decode("cp932", "replace")

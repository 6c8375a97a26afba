"""Atomic file writes, and checks that an output path does not overwrite the user's data."""

import os
import re
import secrets
import shutil
import stat
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from glob import glob
from itertools import chain, count
from pathlib import Path
from typing import BinaryIO

from newslm.utils.errors import NewslmError

PathLike = str | os.PathLike[str]

_HEADER_BYTES = 200
# Depends on the order of the first two fields of a training log's record.
_LOG_HEADER = re.compile(rb'\{"epoch": [\d.e-]+, "step": ')


def check_writable(path: PathLike) -> None:
    """Raise NewslmError if `path` cannot be written, before a long job depends on it."""
    # On Windows, `tempfile` retries almost indefinitely in a read-only directory.
    probe = _create_partial_path(_resolve_target(path))
    with explain_write_errors(path):
        probe.touch(exist_ok=False)
    _try_remove(probe)


def check_output(option: str, out: PathLike, *inputs: PathLike | None) -> None:
    """Raise NewslmError if `out` overwrites any of `inputs`: files, directories or patterns."""
    check_writable(out)
    target = _resolve_target(out)
    for name in map(os.path.expanduser, filter(None, inputs)):
        for match in (name, *glob(name, recursive=True)):  # noqa: PTH207 (name may be absolute)
            path = Path(match).resolve()
            if path == target or (path in target.parents and has_content(target)):
                raise NewslmError(
                    f"{option} would overwrite {out}, part of the input {name}; choose another path"
                )


def check_model_output(out: PathLike) -> None:
    """Raise NewslmError if `out` is an existing non-model file, as with `--out *.txt`."""
    check_writable(out)
    if has_content(out) and not _is_model_file(out):
        raise NewslmError(
            f"out would overwrite {out}, which is not a model file; choose another path"
        )


def check_log_output(log_file: PathLike) -> None:
    """Raise NewslmError unless `log_file` is new, a training log, a device or a pipe."""
    status = _get_status(log_file)
    if status and (stat.S_ISCHR(status.st_mode) or stat.S_ISFIFO(status.st_mode)):
        return
    check_writable(log_file)
    if has_content(log_file) and not _is_log_file(log_file):
        raise NewslmError(
            f"log_file would overwrite {log_file}, which is not a log; choose another path"
        )


def is_training_output(path: PathLike) -> bool:
    """Return whether `path` is a model file or a training log, and so not corpus text."""
    return _is_model_file(path) or _is_log_file(path)


def has_content(path: PathLike) -> bool:
    """Return whether `path` exists and is not empty."""
    status = _get_status(path)
    return bool(status and status.st_size)


def find_unused_path(path: PathLike, label: str) -> Path:
    """Return `path` if it has no content, or else an unused `STEM.LABEL[-N].EXTENSION`."""
    path = Path(path)
    labels = chain([label], (f"{label}-{number}" for number in count(2)))
    alternatives = (path.with_name(f"{path.stem}.{label}{path.suffix}") for label in labels)
    return next(name for name in chain([path], alternatives) if not has_content(name))


@contextmanager
def write_atomically(path: PathLike) -> Iterator[BinaryIO]:
    """Yield a temporary file that replaces `path` after it has been synced to disk."""
    target = _resolve_target(path)
    partial = _create_partial_path(target)
    with explain_write_errors(path):
        try:
            with partial.open("xb") as file:
                if _get_status(target):
                    shutil.copymode(target, partial)
                yield file
                file.flush()
                os.fsync(file.fileno())
            partial.replace(target)  # Windows cannot rename a file before it is closed
        finally:
            _try_remove(partial)


def remove_partial_files(directory: Path) -> None:
    """Remove the temporary files that a killed process left in `directory`, where permitted."""
    for partial in directory.glob(".newslm-*.partial"):
        _try_remove(partial)


@contextmanager
def explain_write_errors(path: PathLike) -> Iterator[None]:
    """Convert an OSError to a NewslmError that names `path`."""
    try:
        yield
    except OSError as error:
        cause = error.strerror or error
        raise NewslmError(f"cannot write {path}: {cause}; choose another path") from error


def _resolve_target(path: PathLike) -> Path:
    """Resolve symbolic links, and check that the result can be a regular file."""
    if (status := _get_status(path)) and not stat.S_ISREG(status.st_mode):
        file_type = "a directory" if stat.S_ISDIR(status.st_mode) else "not a regular file"
        raise NewslmError(f"cannot write {path}: it is {file_type}; give a file name")
    with explain_write_errors(path):
        target = Path(path).expanduser().resolve()
    if not _get_status(target.parent):
        raise NewslmError(f"cannot write {path}: there is no directory {target.parent}; create it")
    return target


def _get_status(path: PathLike) -> os.stat_result | None:
    # From Python 3.14, `Path.exists` returns False for every OSError, including permission errors.
    with explain_write_errors(path), suppress(FileNotFoundError):
        return Path(path).expanduser().stat()
    return None


def _create_partial_path(target: Path) -> Path:
    return target.with_name(f".newslm-{secrets.token_hex(6)}.partial")


def _try_remove(path: Path) -> None:
    # Windows cannot delete a file that another process, such as a virus scanner, has open.
    with suppress(OSError):
        path.unlink()


def _is_model_file(path: PathLike) -> bool:
    header = _read_header(path)  # a safetensors file has an 8-byte length, followed by metadata
    return header[8:].startswith(b'{"__metadata__"') and b"newslm_format" in header


def _is_log_file(path: PathLike) -> bool:
    return _LOG_HEADER.match(_read_header(path)) is not None


def _read_header(path: PathLike) -> bytes:
    try:
        with Path(path).expanduser().open("rb") as file:
            return file.read(_HEADER_BYTES)
    except OSError:
        return b""

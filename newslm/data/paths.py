"""Expand paths, glob patterns and directories into the files that they name."""

import glob
import os
import re
from collections.abc import Callable, Iterator, Sequence
from itertools import chain
from pathlib import Path

from newslm.backends.streams import is_rereadable
from newslm.utils.errors import NewslmError
from newslm.utils.files import PathLike, is_training_output
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

COMPRESSION_EXTENSION = re.compile(r"\.(?:gz|bz2|xz|zstd?)$", re.IGNORECASE)

_HIDDEN_PREFIXES = (".", "~$", "__MACOSX")  # ~$ is the lock file of an open workbook
_NOTICE_NAME = re.compile(
    r"(?:readme|licen[sc]e|changes|changelog|copying)(?:[-_.](?:ja|jp|en))?(?:\.(?:txt|md|rst))?",
    re.IGNORECASE,
)
_ASSET_DIRECTORY = re.compile(r"[_.]files[/\\]")


def get_extension(path: PathLike) -> str:
    """Return the lowercase extension under any compression: `.csv` for `News.CSV.gz`."""
    name = COMPRESSION_EXTENSION.sub("", os.fspath(path).lower())
    return os.path.splitext(name)[1]  # noqa: PTH122 (faster than Path)


def is_notice(path: str) -> bool:
    """Return whether `path` is a README, a license or a changelog."""
    return _NOTICE_NAME.fullmatch(os.path.basename(path)) is not None  # noqa: PTH119


def is_hidden(relative_path: str) -> bool:
    """Return whether any component of a slash-separated path is hidden."""
    return any(part.startswith(_HIDDEN_PREFIXES) for part in relative_path.split("/"))


def remove_page_assets(paths: Sequence[str]) -> list[str]:
    """Remove the files in `page_files/`, where a browser saves the frames of `page.html`."""
    pages = {path.rpartition(".")[0] for path in paths if get_extension(path) in (".html", ".htm")}
    if not pages:
        return list(paths)
    return [
        path
        for path in paths
        if not any(path[: m.start()] in pages for m in _ASSET_DIRECTORY.finditer(path))
    ]


def filter_supported(paths: Sequence[str], is_supported: Callable[[str], bool]) -> list[str]:
    """Return the supported files of a directory or an archive, and warn about the others."""
    supported, skipped = [], []
    for path in remove_page_assets(paths):
        if is_rereadable(path) and is_supported(path):
            supported.append(path)
        elif not is_notice(path):
            skipped.append(path)
    if skipped:
        logger.warning(
            "skipped %d files that no backend reads, such as %s", len(skipped), skipped[0]
        )
    return supported


def expand_path(name: str, is_supported: Callable[[str], bool]) -> list[str] | None:
    """Return the files for a path or a glob pattern, or None if nothing matches it."""
    if "\0" in name:
        return None
    path = os.path.expanduser(name)  # noqa: PTH111 (Path.expanduser raises for "~$news.csv")
    is_literal = os.path.lexists(path)
    if is_literal and not Path(path).is_dir():
        return [str(Path(path))]
    if not (matches := [path] if is_literal else glob.glob(path, recursive=True)):  # noqa: PTH207
        return None
    groups = (
        filter_supported(list(_walk_directory(m)), is_supported) if m.is_dir() else [str(m)]
        for m in sorted(map(Path, matches))
    )
    files = dict.fromkeys(chain.from_iterable(groups))  # `**` matches a directory and its files
    return remove_page_assets([file for file in files if not is_training_output(file)])


def _walk_directory(directory: Path) -> Iterator[str]:
    def raise_error(error: OSError) -> None:
        raise NewslmError(f"cannot read {error.filename}: {error.strerror}; check its permissions")

    visited = set()
    for parent, subdirectories, names in os.walk(directory, onerror=raise_error, followlinks=True):
        if (resolved := Path(parent).resolve()) in visited:  # a symbolic link cycle
            subdirectories.clear()
            continue
        visited.add(resolved)
        subdirectories[:] = sorted(name for name in subdirectories if not is_hidden(name))
        yield from (str(Path(parent, name)) for name in sorted(names) if not is_hidden(name))

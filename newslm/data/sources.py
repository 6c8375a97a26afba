"""Resolve the user's sources to files, each with its backend and its label."""

import os
from collections import defaultdict
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Protocol

from newslm.backends import RecordBackend
from newslm.backends.archives import load_archive, strip_archive_extension
from newslm.backends.frames import FrameBackend, is_in_memory
from newslm.backends.labels import MissingLabelColumnError, parse_label
from newslm.backends.streams import check_expansion, get_size, is_rereadable, on_bytes_read
from newslm.config.reading import SourceConfig
from newslm.data import paths
from newslm.data.formats import BackendSelector, has_columns
from newslm.plugins import Backend, Document, PluginEntry
from newslm.utils.errors import NewslmError
from newslm.utils.files import PathLike
from newslm.utils.logging import get_logger

logger = get_logger(__name__)


class Data(Protocol):
    """A data frame, a series or a dataset."""

    def __len__(self) -> int: ...


Sources = PathLike | Iterable[PathLike] | Data
LabeledDocument = tuple[Document, str | None]


@dataclass(frozen=True)
class SourceFile:
    """A file, an archive member or in-memory data, with the backend that reads it."""

    name: str
    backend: Backend
    entry: PluginEntry | None = None
    label: str | None = None

    def read_documents(self) -> Generator[LabeledDocument]:
        """Yield each document with its label."""
        with self.wrap_errors():
            if isinstance(self.backend, RecordBackend):
                for document, label in self.backend.read_labeled_documents(self.name):
                    yield document, label or self.label
            else:
                documents = self.backend.read(self.name)
                for document in [documents] if isinstance(documents, str) else documents:
                    yield document, self.label

    @contextmanager
    def wrap_errors(self) -> Iterator[None]:
        """Convert an exception from the backend to a NewslmError that names the file."""
        with self.entry.wrap_errors(f"on {self.name}") if self.entry else nullcontext():
            try:
                yield
            except RecursionError:
                raise NewslmError(f"{self.name} is nested too deeply; flatten it") from None


class SourceFiles:
    """The files of several sources. Paths are resolved eagerly, and archives on iteration.

    `total_size` grows when an archive is loaded, and `notice_count` counts skipped notices.
    """

    def __init__(
        self, sources: Sequence[Sources | SourceFile], config: SourceConfig, *, skip_notices: bool
    ) -> None:
        self.total_size = self.notice_count = 0
        self._config, self._skip_notices = config, skip_notices
        self._selector = BackendSelector(config)
        self._has_checked_columns = False
        items = [
            item for source in flatten_sources(sources) for item in self._expand_source(source)
        ]
        self._items = self._resolve_items(items)

    def __iter__(self) -> Iterator[SourceFile]:
        for item in self._items:
            yield from [item] if isinstance(item, SourceFile) else self._load_archive(item)

    def _expand_source(self, source: Any) -> Sequence[str | SourceFile]:
        if isinstance(source, str):
            if (found := paths.expand_path(source, self._selector.is_supported)) is not None:
                return found
            if self._config.backend and "\0" not in source:  # a plugin's source may be a URI
                return [source]
            raise NewslmError(
                f"there is no file or directory {source if len(source) <= 200 else source[:40]}; "
                "check the path or, if this is the text itself, use Corpus.from_texts or pipe it "
                "into `newslm score`"
            )
        if self._config.label_from_directory:
            raise NewslmError("label_from_directory=True requires files; use label_column instead")
        if isinstance(source, SourceFile):
            return [source]
        backend = FrameBackend(source, self._config.column, self._config.label_column)
        return [SourceFile(f"the {type(source).__name__}", backend)]

    def _resolve_items(self, items: Sequence[str | SourceFile]) -> list[str | SourceFile]:
        """Replace each path by a SourceFile, except the paths of archives."""
        content = [item for item in items if not (isinstance(item, str) and paths.is_notice(item))]
        if self._skip_notices and content:
            self.notice_count += len(items) - len(content)
            items = content
        resolved = [self._resolve_path(item) if isinstance(item, str) else item for item in items]
        files = [item for item in resolved if isinstance(item, SourceFile)]
        self._check_columns(files, is_complete=len(files) == len(resolved))
        _survey_files(files)
        return resolved

    def _resolve_path(self, path: str) -> str | SourceFile:
        if paths.COMPRESSION_EXTENSION.search(path) and is_rereadable(path):
            check_expansion(path)
        if self._selector.should_expand(path):
            return path
        self.total_size += get_size(path)
        entry, label = self._selector.select_entry(path), None
        if self._config.label_from_directory:
            directory = Path(os.path.abspath(path)).parent  # noqa: PTH100 (keeps symbolic links)
            label = parse_label(strip_archive_extension(directory.name))
        return SourceFile(path, self._selector.get_backend(entry), entry, label)

    def _load_archive(self, path: str) -> list[SourceFile]:
        def should_load(name: str) -> bool:
            if paths.is_hidden(name):
                return False
            if not (is_loaded := self._selector.should_load_member(name)):
                skipped.append(f"{path}/{name}")
            return is_loaded

        skipped: list[str] = []
        token = on_bytes_read.set(None)  # progress counts the members when they are parsed
        try:
            members = load_archive(path, should_load)
            supported = paths.filter_supported([*members, *skipped], self._selector.is_supported)
            return [f for f in self._resolve_items(supported) if isinstance(f, SourceFile)]
        finally:
            on_bytes_read.reset(token)

    def _check_columns(self, files: Sequence[SourceFile], *, is_complete: bool) -> None:
        """Report `column` or `label_column` for files that have no columns."""
        label_column = self._config.label_column
        unlabeled = [file for file in files if not isinstance(file.backend, RecordBackend)]
        if label_column and unlabeled:
            if is_complete and len(unlabeled) == len(files):
                raise MissingLabelColumnError(
                    f"label_column={label_column!r} requires a table or JSON, but {files[0].name} "
                    "has no columns; for one directory per label, use label_from_directory=True"
                )
            logger.warning("%s has no label_column, so its text is unlabeled", unlabeled[0].name)
        if self._config.column is None or self._has_checked_columns or not files:
            return
        self._has_checked_columns = True
        if not any(has_columns(file.backend, file.entry) for file in files):
            message = "%s was read whole, without columns; if it is a table, use backend='table'"
            logger.warning(message, files[0].name)


def _survey_files(files: Sequence[SourceFile]) -> None:
    """Pass each backend the names of all its files, if there are several."""
    groups = defaultdict(list)
    for file in files:
        groups[id(file.backend)].append(file)
    for first, *others in groups.values():
        if others and hasattr(first.backend, "survey"):
            with first.wrap_errors():
                first.backend.survey([file.name for file in (first, *others)])


def flatten_sources(sources: Sequence[Any]) -> list[Any]:
    """Flatten lists of sources, converting each path to a string."""
    flattened: list[Any] = []
    for group in sources:
        is_list = isinstance(group, Iterable) and not isinstance(group, str | bytes)
        for source in group if is_list and not is_in_memory(group) else [group]:
            if isinstance(source, SourceFile) or is_in_memory(source):
                flattened.append(source)
            elif isinstance(source, str | os.PathLike) and os.fspath(source):
                flattened.append(os.fspath(source))
            else:
                raise NewslmError(
                    f"a source must be a path or a data frame, not {source!r:.40}; "
                    "for text in memory use Corpus.from_texts or Corpus.from_morphemes"
                )
    if not flattened:
        raise NewslmError("no source was specified; pass a file or a directory")
    return flattened

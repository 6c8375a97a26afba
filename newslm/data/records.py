"""Read a source record by record, with all fields and without cleaning or tokenization."""

import sys
from collections.abc import Iterator
from contextlib import closing
from itertools import chain
from typing import Any

from newslm.backends.cells import Value
from newslm.backends.decoding import STANDARD_INPUT, read_lines
from newslm.backends.records import RecordBackend, TextRecord
from newslm.backends.text import TextBackend
from newslm.config.reading import SourceConfig
from newslm.data.formats import BackendSelector
from newslm.data.sources import SourceFile, SourceFiles, Sources
from newslm.plugins import find_plugin
from newslm.utils.errors import NewslmError


def read_records(source: Sources | None, **options: Any) -> Iterator[TextRecord]:
    """Yield each table row, JSON object or line of text as soon as it has been read.

    `None` and `"-"` mean standard input. `options` are the fields of `SourceConfig`.
    """
    config = SourceConfig(**options)
    if source is None or (isinstance(source, str) and source == "-"):
        return _read_standard_input(config)
    files = SourceFiles([source], config, skip_notices=False)
    return chain.from_iterable(map(_read_file, files))


def iter_texts(data: Sources, column: str | None = None) -> Iterator[Value | None]:
    """Yield the text of each row of a data frame, a series or a dataset, or None if missing."""
    return (record.text for record in read_records(data, column=column))


def _read_file(file: SourceFile) -> Iterator[TextRecord]:
    backend = file.backend
    if isinstance(backend, RecordBackend):
        with file.wrap_errors(), closing(backend.read_rows(file.name)) as rows:
            for record in backend.select_records(rows, file.name):
                yield record._replace(label=file.label) if file.label else record
    elif isinstance(backend, TextBackend):
        for line in read_lines(file.name, backend.encoding):
            yield TextRecord({}, line.removesuffix("\n"), file.label)
    else:
        for document, label in file.read_documents():
            texts = [document] if isinstance(document, str) else map(list, document)
            yield from (TextRecord({}, text, label) for text in texts)


def _read_standard_input(config: SourceConfig) -> Iterator[TextRecord]:
    name = config.backend or "text"
    if not config.backend and (config.column or config.label_column):
        name = "json" if _is_json_input() else "table"
    if name not in ("text", "table", "json", "chat"):
        raise NewslmError(f"backend={name!r} cannot read standard input; pass a file")
    entry = find_plugin("backend", name)
    yield from _read_file(
        SourceFile(STANDARD_INPUT, BackendSelector(config).get_backend(entry), entry)
    )


def _is_json_input() -> bool:
    """Return whether standard input starts with `{` or `[`, without consuming any of it."""
    stream: Any = sys.stdin.buffer
    if hasattr(stream, "peek"):
        start = stream.peek(64)
    else:  # an in-memory replacement for sys.stdin
        stream.seek(-len(start := stream.read(64)), 1)
    return bool(start.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t\r\n").startswith((b"{", b"[")))

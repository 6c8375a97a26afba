"""The backend for JSON and JSON Lines."""

import json
import re
from collections.abc import Generator, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from itertools import chain, islice
from typing import Any

from newslm.backends.decoding import read_lines
from newslm.backends.layouts import expand_keyed_row, split_file_value
from newslm.backends.records import RecordBackend
from newslm.plugins import hookimpl
from newslm.utils.errors import NewslmError

MAX_VALUE_CHARS = 2**29

_SEPARATOR = re.compile(r"(?:[\s\ufeff,\x1a]|(?://|#|```)[^\n]*)*+")
_DECODER = json.JSONDecoder(strict=False)  # scrapers write unescaped newlines in strings


@dataclass
class JsonBackend(RecordBackend):
    """Reads each value of one field, at any depth, as a document."""

    suffixes = (".json", ".jsonl", ".ndjson")

    encoding: str | None = None

    def read_rows(self, source: str) -> Generator[Any]:
        with closing(read_lines(source, self.encoding)) as lines:
            values = _parse_values(lines, source)
            head = list(islice(values, 1))
            # A first value that has `column` is a record, so a pipe need not block for a second.
            if not (head and type(head[0]) is dict and type(head[0].get(self.column)) is str):
                head += islice(values, 1)
                head = split_file_value(head[0], self.column) if len(head) == 1 else head
            yield from chain.from_iterable(map(expand_keyed_row, chain(head, values)))


def _parse_values(lines: Iterable[str], source: str) -> Iterator[Any]:
    """Yield each top-level value, which covers both JSON and JSON Lines."""
    pending: list[str] = []
    size, retry_size, first_line = 0, 0, 1
    for line in chain(lines, [""]):
        pending.append(line)
        if (size := size + len(line)) > MAX_VALUE_CHARS:
            limit = f"{MAX_VALUE_CHARS:,} characters"
            raise NewslmError(f"{source} has a value of over {limit}; save it as JSON Lines")
        if line and size < retry_size:
            continue
        text, start = "".join(pending), 0
        try:
            while (gap := _SEPARATOR.match(text, start)) and (start := gap.end()) < len(text):
                value, start = _DECODER.raw_decode(text, start)
                yield value
        except json.JSONDecodeError as error:
            if line and (error.pos >= len(text.rstrip()) or error.msg.startswith("Unterminated")):
                retry_size = 4 * (len(text) - start)  # retrying at every line would be quadratic
            else:
                raise NewslmError(
                    f"{source}, line {first_line + error.lineno - 1}, character {error.colno}: "
                    f"invalid JSON ({error.msg}); fix the file, or select another backend"
                ) from None
        else:
            retry_size = 0
        first_line += text.count("\n", 0, start)
        pending, size = [text[start:]], len(text) - start


@hookimpl
def newslm_backends() -> dict[str, type[JsonBackend]]:
    return {"json": JsonBackend}

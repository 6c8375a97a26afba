"""The backend for plain text."""

from collections.abc import Iterator
from dataclasses import dataclass

from newslm.backends.decoding import read_blocks
from newslm.plugins import Continuation, hookimpl

BLOCK_CHARS = 2**19

_BOUNDARIES = ("。\n", "\n\n", "\n", "。", " ")  # in order of preference


@dataclass
class TextBackend:
    """Reads a file as one document, which is streamed in parts if it is long."""

    suffixes = (".txt", ".text", ".wakati", "")

    encoding: str | None = None

    def read(self, source: str) -> Iterator[str]:
        part_type: type[str] = str
        text = ""
        for block in read_blocks(source, self.encoding, BLOCK_CHARS):
            if text:
                end = _find_last_boundary(text)
                yield part_type(text[:end])
                text, part_type = text[end:], Continuation
            text += block
        yield part_type(text)


def _find_last_boundary(text: str) -> int:
    for boundary in _BOUNDARIES:
        if (index := text.rfind(boundary, len(text) // 2)) >= 0:
            return index + len(boundary)
    return len(text)


@hookimpl
def newslm_backends() -> dict[str, type[TextBackend]]:
    return {"text": TextBackend}

"""Decode a file or standard input as text."""

import codecs
import io
import re
import sys
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from newslm.backends.streams import MemoryFile, open_bytes
from newslm.utils.errors import NewslmError

STANDARD_INPUT = "standard input"
"""The source name for standard input. It is compared by identity, so no path collides with it."""

MAX_DOCUMENT_BYTES = 2**28

_DETECTED_ENCODINGS = ["utf-8", "utf-8-sig", "utf-16", "utf-32", "cp932", "euc_jis_2004"]
_ALIASES = {"cp51932": "euc_jp", "cp50220": "iso2022_jp_ext", "cp50221": "iso2022_jp_ext"}
_ISO_2022_ESCAPE = re.compile(rb"\x1b(?:\$\(?[@BD]|\([IJ])")
_ASCII_RUN = re.compile(rb"[\t-\r -~]{64,}")
# No decoder produces a lone surrogate, so this locates the line of an undecodable byte.
_UNDECODABLE = "\udfff"


def _handle_decode_error(error: UnicodeError) -> tuple[str, int]:
    """Decode a Windows extension character such as ① or 髙, or else mark the error."""
    assert isinstance(error, UnicodeDecodeError)
    pair = error.object[error.start : error.start + 2]
    candidates = []
    if error.encoding == "shift_jis":
        candidates = [(pair, "cp932")]
    elif error.encoding == "euc_jp" and len(pair) == 2 and min(pair) > 0xA0:
        candidates = [(_convert_to_shift_jis(pair), "cp932"), (pair, "euc_jis_2004")]
    elif error.encoding == "euc_jp":  # JIS X 0213 plane 2
        candidates = [(error.object[error.start : error.start + 3], "euc_jis_2004")]
    elif error.encoding.startswith("iso2022_jp") and re.fullmatch(b"[!-~]{2}", pair):
        candidates = [(_convert_to_shift_jis(pair), "cp932")]
    for data, encoding in candidates:
        with suppress(UnicodeDecodeError):
            return data.decode(encoding), error.start + len(data)
    return _UNDECODABLE, error.end


codecs.register_error("newslm", _handle_decode_error)


def _convert_to_shift_jis(pair: bytes) -> bytes:
    """Convert an EUC-JP or ISO-2022-JP byte pair to Shift_JIS, whose CP932 table Python has."""
    row, cell = ((byte & 0x7F) - 0x21 for byte in pair)
    lead, trail = divmod(94 * row + cell, 188)
    return bytes([lead + (0x81 if lead < 0x1F else 0xC1), trail + (0x40 if trail < 0x3F else 0x41)])


def read_lines(
    source: str, encoding: str | None = None, newline: str | None = None
) -> Generator[str]:
    """Yield each line as soon as it is available. `newline` is as for `open`."""
    return _read_chunks(source, encoding, newline, io.TextIOWrapper.readline)


def read_blocks(source: str, encoding: str | None, size: int) -> Generator[str]:
    """Yield blocks of `size` characters, with universal newlines."""
    return _read_chunks(source, encoding, None, lambda text: text.read(size))


def read_text(source: str, encoding: str | None) -> str:
    """Return the whole text of a markup file, with universal newlines."""
    with open_bytes(source) as file:
        data = file.read(MAX_DOCUMENT_BYTES + 1)
    if len(data) > MAX_DOCUMENT_BYTES:
        raise NewslmError(f"{source} exceeds {MAX_DOCUMENT_BYTES >> 20} MiB; split it into files")
    # A page may have hundreds of kB of scripts before its first Japanese character.
    sample = data if data.isascii() else _ASCII_RUN.sub(lambda run: run[0][:16], data)
    return "".join(_read_chunks(MemoryFile(source, data), encoding, None, _read_all, sample))


def _read_all(text: io.TextIOWrapper) -> str:
    return text.read()


def _read_chunks(
    source: str,
    encoding: str | None,
    newline: str | None,
    read_chunk: Callable[[io.TextIOWrapper], str],
    sample: bytes | None = None,
) -> Generator[str]:
    with _open_text(source, encoding, newline, sample) as text:
        line_number = 1
        chunk = read_chunk(text).removeprefix("\ufeff")
        while chunk:
            if (index := chunk.find(_UNDECODABLE)) >= 0:
                line_number += chunk.count("\n", 0, index)
                assumed = encoding or ("UTF-8" if source is STANDARD_INPUT else None)
                problem = f"is not in {assumed}" if assumed else "is corrupt"
                raise NewslmError(
                    f"{source} {problem}: line {line_number} cannot be decoded as {text.encoding}; "
                    "fix that line, or specify encoding (--encoding on the command line)"
                )
            yield chunk
            line_number += chunk.count("\n") or chunk.endswith("\r")
            chunk = read_chunk(text)


@contextmanager
def _open_text(
    source: str, encoding: str | None, newline: str | None, sample: bytes | None
) -> Iterator[io.TextIOWrapper]:
    if source is STANDARD_INPUT:
        text = _create_decoder(sys.stdin.buffer, encoding or "utf-8", newline)
        try:
            yield text
        finally:
            if not text.closed:
                text.detach()  # otherwise garbage collection closes standard input
    else:
        with open_bytes(source) as file:
            encoding = encoding or _detect_encoding(sample or file.peek(), source)
            try:
                yield _create_decoder(file, encoding, newline)
            except UnicodeError as error:  # such as UTF-16 without a byte order mark
                raise NewslmError(f"{source} is not in {encoding}: {error}") from None


def _create_decoder(file: Any, encoding: str, newline: str | None) -> io.TextIOWrapper:
    try:
        name = _ALIASES.get(encoding.lower(), encoding)
        return io.TextIOWrapper(file, name, errors="newslm", newline=newline)
    except LookupError:
        raise NewslmError(f"unknown encoding={encoding!r}; try utf-8 or cp932") from None


def _detect_encoding(sample: bytes, source: str) -> str:
    if sample.isascii() and _ISO_2022_ESCAPE.search(sample):  # chardet rejects ① in ISO-2022-JP
        return "iso2022_jp_ext"
    if b"\0" not in sample and _UNDECODABLE not in sample.decode("utf-8", "newslm"):
        return "utf-8"  # on a small file, chardet takes nearly as long as tokenization
    import chardet

    encoding = chardet.detect(
        sample, include_encodings=_DETECTED_ENCODINGS, no_match_encoding="utf-8", compat_names=False
    )["encoding"]
    if encoding is None:
        raise NewslmError(
            f"{source} is corrupt, or is not text in UTF-8, UTF-16, CP932, EUC-JP or ISO-2022-JP; "
            "save it as UTF-8, or specify encoding or backend"
        )
    # Browsers write EUC-JP as CP51932, whose extension kanji differ from those of JIS X 0213.
    return "euc_jp" if encoding == "euc_jis_2004" else encoding

"""The backend for wakati pickles, which never executes code from them."""

import io
import pickle
import pickletools
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from newslm.backends.nested import NestedLists
from newslm.backends.streams import open_bytes
from newslm.plugins import Document, hookimpl
from newslm.utils.errors import NewslmError

MAX_BYTES = 256 * 2**20
MAX_LISTS = 5_000_000

# Blocking classes is insufficient: hashing nested tuples for a dict or a set can crash Python.
# Only the opcodes that build lists, tuples and strings are allowed.
_LIST_OPCODES = {"EMPTY_LIST", "LIST", "EMPTY_TUPLE", "TUPLE", "TUPLE1", "TUPLE2", "TUPLE3"}
_MEMO_OPCODES = {"PUT", "BINPUT", "LONG_BINPUT"}
_ALLOWED_OPCODES = {
    *_LIST_OPCODES,
    *_MEMO_OPCODES,
    *("PROTO", "FRAME", "STOP", "MARK", "APPEND", "APPENDS"),
    *("MEMOIZE", "GET", "BINGET", "LONG_BINGET"),
    *("UNICODE", "SHORT_BINUNICODE", "BINUNICODE", "STRING", "SHORT_BINSTRING", "BINSTRING"),
}
_OPCODES: dict[bytes, tuple[str, Callable[[Any], Any] | None]] = {
    op.code.encode("latin-1"): (op.name, op.arg.reader if op.arg else None)
    for op in pickletools.opcodes
} | {pickle.STRING: ("STRING", io.BytesIO.readline)}  # pickletools would decode this as ASCII


@dataclass
class PickleBackend:
    """Reads lists or tuples of sentences, or of articles that contain sentences."""

    suffixes = (".pickle", ".pkl")

    encoding: str = "utf-8"
    """The encoding of Python 2 byte strings."""

    def read(self, source: str) -> list[Document]:
        with open_bytes(source) as file:
            data = file.read(MAX_BYTES + 1)
        if len(data) > MAX_BYTES:
            raise NewslmError(f"{source} exceeds {MAX_BYTES >> 20} MiB; split it into files")
        try:
            dumps = [
                pickle.loads(dump, encoding=self.encoding)
                for dump in _split_validated_dumps(data, source)
            ]
        except NewslmError:
            raise
        except Exception as error:  # pickle raises many exception types for corrupt data
            raise NewslmError(
                f"{source} is corrupt, or is not a pickle of {self.encoding} text; save it again"
            ) from error
        # Shared references let a small file expand beyond the available memory.
        if _compute_size(dumps, {}, source) > 20_000_000 + 16 * len(data):
            raise NewslmError(
                f"{source} repeats the same objects millions of times; save each sentence once"
            )
        is_single_list = len(dumps) == 1 and not isinstance(dumps[0], str)
        is_batched = any(dump and not isinstance(dump[0], str) for dump in dumps)
        batches = dumps if is_single_list or is_batched else [dumps]
        lists = NestedLists(source)
        lists.infer_format([item for batch in batches for item in batch])
        documents = [document for batch in batches for document in lists.convert_items(batch)]
        lists.log_skipped()
        return documents


def _split_validated_dumps(data: bytes, source: str) -> list[bytes]:
    """Split `data` into its concatenated dumps, validating every opcode."""
    stream = io.BytesIO(data)
    dumps, start, list_count = [], 0, 0
    while code := stream.read(1):
        name, read_argument = _OPCODES[code]
        argument: Any = read_argument(stream) if read_argument else None
        if name not in _ALLOWED_OPCODES:
            raise _create_unsafe_error(source)
        if name in _LIST_OPCODES:
            if (list_count := list_count + 1) > MAX_LISTS:
                raise NewslmError(f"{source} has over {MAX_LISTS:,} lists; split it into files")
        elif name in _MEMO_OPCODES:
            if argument > stream.tell() - start:  # the unpickler allocates up to any index
                raise ValueError("memo index out of range")
        elif name == "STOP":
            dumps.append(data[start : stream.tell()])
            start = stream.tell()
    if start < len(data):
        raise EOFError
    return dumps


def _create_unsafe_error(source: str) -> NewslmError:
    return NewslmError(
        f"{source} contains more than lists, tuples and strings (numpy or pandas objects, a dict, "
        "numbers or a class), and loading those could run code. If you trust the file, convert it, "
        "after selecting its column or key if it has any, with this Python: "
        f"import pickle; data = pickle.load(open({source!r}, 'rb')); "
        "pickle.dump([str(s) if isinstance(s, str) else [str(m) for m in getattr(s, 'words', s)] "
        "for s in data], open('plain.pickle', 'wb'))"
    )


def _compute_size(item: Any, sizes: dict[tuple[int, int], int], source: str, depth: int = 0) -> int:
    """Return the expanded item and character count, memoizing shared lists in `sizes`."""
    if depth > 3:  # dumps, articles, sentences, morphemes; this also terminates a cycle
        raise NewslmError(
            f"{source} nests its lists too deeply; save a list of sentences, or of articles "
            "that contain sentences"
        )
    if (key := (id(item), depth)) not in sizes:
        sizes[key] = len(item) + sum(
            len(part) if isinstance(part, str) else _compute_size(part, sizes, source, depth + 1)
            for part in item
        )
    return sizes[key]


@hookimpl
def newslm_backends() -> dict[str, type[PickleBackend]]:
    return {"pickle": PickleBackend}

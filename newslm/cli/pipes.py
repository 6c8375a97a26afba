"""Batching of records without blocking on input that a pipe has not delivered yet."""

import os
import stat
import sys
import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from queue import Empty, Queue
from threading import Thread
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from newslm.data import TextRecord

_MAX_BATCH_CHARACTERS, _MAX_BATCH_RECORDS = 100_000, 4096
_MAX_QUEUED_RECORDS = 64
# A batch is flushed when the input is idle, or when its first record has waited too long.
_IDLE_TIMEOUT_SECONDS, _MAX_LATENCY_SECONDS = 0.002, 0.1


def can_block(sources: Sequence[str]) -> bool:
    """Return whether reading `sources` can block, as on a pipe or a terminal."""
    with suppress(OSError):  # the reader reports an invalid path
        if not sources or "-" in sources:
            # Not `seekable()`, which is true for a pipe on Windows.
            return not stat.S_ISREG(os.fstat(sys.stdin.fileno()).st_mode)
        return any(Path(name).is_fifo() or Path(name).is_char_device() for name in sources)
    return False


def batch_records(
    records: Iterator["TextRecord"], *, blocking: bool
) -> Iterator[list["TextRecord"]]:
    """Yield `records` in batches. If reading raises, the pending batch is yielded first."""
    batch: list[TextRecord] = []
    character_count = 0
    try:
        for record in _read_with_timeout(records) if blocking else records:
            if record is not None:
                batch.append(record)
                character_count += len(record.text or "")
            is_full = character_count >= _MAX_BATCH_CHARACTERS or len(batch) >= _MAX_BATCH_RECORDS
            if record is None or is_full:
                yield batch
                batch, character_count = [], 0
    except Exception:
        yield batch
        raise
    yield batch


def _read_with_timeout(records: Iterator["TextRecord"]) -> Iterator["TextRecord | None"]:
    """Yield `records` from a reader thread, and None whenever the batch should be flushed."""
    queue: Queue[TextRecord | Exception] = Queue(_MAX_QUEUED_RECORDS)
    # The thread's reference to `sys.stdin` stops Python from closing it at exit, which aborts the
    # interpreter if the thread is still reading.
    Thread(target=_enqueue_records, args=(records, queue, sys.stdin), daemon=True).start()
    deadline = None
    while True:
        try:
            item = queue.get(timeout=_IDLE_TIMEOUT_SECONDS if deadline else _MAX_LATENCY_SECONDS)
        except Empty:
            item = None
        if isinstance(item, StopIteration):
            return
        if isinstance(item, Exception):
            raise item
        if item is not None:
            deadline = deadline or time.monotonic() + _MAX_LATENCY_SECONDS
            yield item
        if deadline and (item is None or time.monotonic() > deadline):
            deadline = None
            yield None


def _enqueue_records(
    records: Iterator["TextRecord"], queue: "Queue[TextRecord | Exception]", _stdin: object
) -> None:
    try:
        while True:
            queue.put(next(records))
    except Exception as error:  # including StopIteration
        queue.put(error)

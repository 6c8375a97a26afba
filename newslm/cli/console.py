"""Command-line arguments, standard output and standard error."""

import errno
import io
import json
import logging
import os
import sys
from contextlib import suppress
from dataclasses import is_dataclass
from typing import Any

from tqdm import tqdm

from newslm.utils.logging import CONTROLS
from newslm.utils.logging import escape_controls as escape_controls


class _StderrHandler(logging.Handler):
    """Writes to standard error, above any progress bar."""

    def emit(self, record: logging.LogRecord) -> None:
        prefix = "warning: " if record.levelno >= logging.WARNING else ""
        with suppress(OSError):  # a closed pipe or a full disk must not abort the command
            tqdm.write(prefix + escape_controls(record.getMessage()), file=sys.stderr)


def set_up_console() -> None:
    """Set the output encoding to UTF-8 regardless of locale, and enable the library's logging."""
    sys.stdout = sys.stdout or io.StringIO()  # closed, as by `>&-`
    sys.stderr = sys.stderr or io.StringIO()
    for stream in (sys.stdout, sys.stderr):
        if isinstance(stream, io.TextIOWrapper):
            stream.reconfigure(encoding="utf-8", errors="backslashreplace")
    logger = logging.getLogger("newslm")
    logger.addHandler(_StderrHandler())
    # Under torchrun, only rank 0 logs, because all ranks produce the same messages.
    logger.setLevel(logging.INFO if os.environ.get("RANK", "0") == "0" else logging.ERROR)


def close_console() -> None:
    """Discard output that cannot be flushed; otherwise Python prints an exception at exit."""
    for stream in (sys.stdout, sys.stderr):
        try:
            stream.flush()
        except OSError:
            os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())


def is_closed_pipe(error: OSError) -> bool:
    """Return whether `error` means that the reader, such as `head`, closed the pipe."""
    on_windows = sys.platform == "win32" and error.errno == errno.EINVAL and not error.filename
    return isinstance(error, BrokenPipeError) or on_windows


def get_arguments() -> list[str]:
    """Return `sys.argv[1:]`, decoding the escaped UTF-8 bytes that an ASCII locale produces."""
    return [
        argument
        if os.path.lexists(argument)
        else argument.encode(errors="surrogateescape").decode(errors="surrogateescape")
        for argument in sys.argv[1:]
    ]


def print_json(result: Any) -> None:
    """Print one line of JSON. Control characters are escaped, and Japanese is not."""
    line = json.dumps(result, ensure_ascii=False, default=_convert_to_json_value)
    print(CONTROLS.sub(lambda control: f"\\u{ord(control[0]):04x}", line))


def _convert_to_json_value(record: Any) -> object:
    if not is_dataclass(record):
        return str(record)  # such as a date from a spreadsheet
    # `asdict` copies every value, which is slow with one dataclass per morpheme.
    return {name: getattr(record, name) for name in record.__dataclass_fields__}

"""The `newslm` command: it parses arguments, calls the library and prints the result."""

import signal
import sys

from cyclopts import CycloptsError

from newslm.cli import corpus, demo, export, generate, info, score, train  # noqa: F401 (registers commands)
from newslm.cli.allocator import keep_freed_memory
from newslm.cli.app import app, format_usage_error
from newslm.cli.console import close_console, get_arguments, is_closed_pipe, set_up_console
from newslm.utils.errors import NewslmError
from newslm.utils.logging import escape_controls


def main() -> None:
    set_up_console()
    keep_freed_memory()
    try:
        app(get_arguments())
        sys.stdout.flush()
    except NewslmError as error:
        sys.exit(f"newslm: {error}")
    except CycloptsError as error:
        sys.exit(escape_controls(f"newslm: {format_usage_error(error)}"))
    except KeyboardInterrupt:
        sys.exit(128 + signal.SIGINT)
    except OSError as error:
        if not is_closed_pipe(error):
            subject = error.filename or "cannot write the output"
            sys.exit(escape_controls(f"newslm: {subject}: {error.strerror or error}"))
    finally:
        close_console()

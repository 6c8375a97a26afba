"""Escaping control characters in error and log messages."""

import logging
import re

# Control characters, line separators, and bidirectional formatting characters.
CONTROLS = re.compile(r"[\x00-\x1f\x7f-\x9f\u2028\u2029\u202a-\u202e\u2066-\u2069]")


def escape_controls(text: str) -> str:
    r"""Replace control characters by escape sequences: a tab becomes \t, and ESC \x1b."""
    return CONTROLS.sub(lambda control: repr(control[0])[1:-1], text)


def get_logger(name: str) -> logging.Logger:
    """Return a logger that applies `escape_controls` to its messages before any handler."""
    logger = logging.getLogger(name)
    logger.addFilter(_escape_record)
    return logger


def _escape_record(record: logging.LogRecord) -> bool:
    record.msg, record.args = escape_controls(record.getMessage()), ()
    return True

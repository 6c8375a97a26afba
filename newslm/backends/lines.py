"""Remove line breaks that a markup format defines as presentational."""

import re

_TERMINATED = re.compile(r"[。．.!?！？][」』）)\"”]*\s*\Z")


def join_wrapped_lines(paragraph: str) -> str:
    """Join the lines of a paragraph that ends with a terminator. Other lines stay separate."""
    if "\n" not in paragraph or not _TERMINATED.search(paragraph.rstrip()[-20:]):
        return paragraph
    parts: list[str] = []
    for line in filter(None, map(str.strip, paragraph.split("\n"))):
        if parts and _TERMINATED.search(parts[-1][-20:]):
            parts.append("\n")
        elif parts and parts[-1][-1].isascii() and line[0].isascii():
            parts.append(" ")
        parts.append(line)
    return "".join(parts)

"""The rules for timestamp lines, horizontal rules and quotations that span several lines."""

import re

from newslm.text.brackets import find_bracket_pairs
from newslm.text.cleaning.rules import RemovalCounter

_ZONE = r"[ ]?(?:Z|JST|UTC|GMT|[AP]M|[-+]\d\d:?\d\d)"
_TIME = rf"\d\d?[:：時]\d\d?分?(?::\d\d(?:\.\d++)?|\d\d?秒)?(?:{_ZONE})?"
_DATE = r"\d{4}[-/.年][ ]?\d\d?[-/.月][ ]?\d\d?日?|\d\d?[/月]\d\d?日?(?=.{0,12}[:時])"
_FEED_DATE = r"[A-Z][a-z]{2},?[ ](?:\w{3}[ ]\d\d|\d\d?[ ]\w{3}[ ]\d{4})"  # Wed, 1 Apr 2020
_TIMESTAMP = re.compile(
    rf"""
    \n [ \t　]*+
    (?: (?:{_DATE}) [ ]? (?:[(（][月火水木金土日][)）])? (?:[T 　]{{0,2}} (?:午前|午後)? {_TIME})?
        [ 　]? (?:配信|更新)?
      | {_FEED_DATE} [ ] {_TIME} (?:[ ]\d{{4}})?
    ) [ \t　]*+ (?=\n)
    """,
    re.VERBOSE,
)
_HORIZONTAL_RULE = re.compile(r"\n[ \t　]*+([-=_*─━＝＊－])\1{4,}+[ \t　]*+(?=\n)")
_BLANK_LINE = re.compile(r"\n\s*\n")
_LINE_BREAK = re.compile(r"\n[ \t　]*")
_LATIN_BREAK = re.compile(r"(?<=[!-~])\n(?=[!-~])")


def drop_lines_without_prose(text: str, removed: RemovalCounter) -> str:
    """Remove lines that are only a timestamp or a horizontal rule."""
    text = f"\n{text}\n"  # `re` searches for a literal prefix much faster than for ^
    text = removed.replace_matches("timestamps", _TIMESTAMP, "\n", text)
    return removed.replace_matches("ruled lines", _HORIZONTAL_RULE, "\n", text)[1:-1]


def join_quotations(text: str, removed: RemovalCounter) -> str:
    """Join the lines of a quotation, unless it contains a blank line."""
    if "\n" not in text or not ("「" in text or "『" in text):
        return text
    parts, copied_end = [], 0
    for start, end in sorted(find_bracket_pairs(text)[0]):
        if start >= copied_end and text[start] in "「『" and "\n" in (quotation := text[start:end]):
            if _BLANK_LINE.search(quotation):
                continue
            removed["line breaks inside sentences"] += quotation.count("\n")
            parts += [text[copied_end:start], _LINE_BREAK.sub("", _LATIN_BREAK.sub(" ", quotation))]
            copied_end = end
    return "".join([*parts, text[copied_end:]])

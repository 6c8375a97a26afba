"""Split and detect wakati text, which has spaces between its morphemes."""

import re
from typing import Literal

LATIN = "A-Za-zÀ-ÖØ-öø-ɏ"
"""The letters of words that are written with spaces between them, for a regex class."""

SPACE = "▁"
"""The escape for a literal space in wakati text."""

_JAPANESE = "ぁ-ヿ一-鿿ｦ-ﾟ"
_JAPANESE_RUN = re.compile(f"[{_JAPANESE}]+")
_SPACE_AFTER_JAPANESE = re.compile(f"[{_JAPANESE}、。][ \t]+(?=[^ \t\n])")
_LONE_PARTICLE = re.compile(f"[{_JAPANESE}][ \t][はがをにのでともた、。](?![^ \t\r\n])")


def split_wakati(line: str) -> list[str]:
    """Return the morphemes of one line. An ideographic space is a morpheme, as in MeCab."""
    morphemes = list(filter(None, line.replace("\t", " ").split(" ")))
    return [" " if m == SPACE else m for m in morphemes] if SPACE in line else morphemes


def looks_like_raw_text(text: str) -> bool:
    """Return whether `text` is untokenized Japanese, including headlines with spaces."""
    return _classify_text(text) == "raw"


def looks_like_wakati(text: str) -> bool:
    """Return whether `text` is space-separated Japanese morphemes."""
    return (" " in text or "\t" in text) and _classify_text(text) == "wakati"


def is_evidently_wakati(text: str) -> bool:
    """Return whether `text` looks like wakati text and has an isolated particle."""
    return _LONE_PARTICLE.search(text) is not None and looks_like_wakati(text)


def _classify_text(text: str) -> Literal["raw", "wakati"] | None:
    """Return the format of `text`, or None if it contains too little Japanese."""
    runs = _JAPANESE_RUN.findall(text)
    letter_count = sum(map(len, runs))
    space_count = len(_SPACE_AFTER_JAPANESE.findall(text))
    if space_count and 4 * letter_count > len(text) and 3 * space_count >= len(runs):
        # A morpheme has about two characters, and a phrase of a headline about five.
        max_run_length = 5 if 10 * len(_LONE_PARTICLE.findall(text)) >= space_count else 3
        if letter_count < max_run_length * len(runs):
            return "wakati"
    return "raw" if letter_count > 2 * (text.count(" ") + text.count("\t")) else None

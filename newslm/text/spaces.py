"""Joining morphemes, and representing as morphemes the spaces that joining does not restore."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable, Sequence
from itertools import accumulate

from newslm.plugins.wakati import LATIN

_LATIN_WORD = re.compile(f"[!-@[-`{{-~]*+[{LATIN}][!-~{LATIN}]*+")


def join_morphemes(morphemes: Iterable[str]) -> str:
    """Concatenate `morphemes`, with a space only between Latin words."""
    parts, previous_is_latin = [], False
    for morpheme in morphemes:
        is_latin = morpheme < "ɐ" and _LATIN_WORD.fullmatch(morpheme) is not None
        parts.append(" " + morpheme if is_latin and previous_is_latin else morpheme)
        previous_is_latin = is_latin
    return "".join(parts)


def insert_spaces(
    morphemes: list[str], text: str, join: Callable[[Sequence[str]], str]
) -> list[str]:
    """Insert a " " morpheme wherever `text` has spaces that `join` would not restore."""
    words = [morpheme for morpheme in morphemes if morpheme != " "]
    word_ends = list(accumulate(map(len, words)))
    space_offsets = list(accumulate(map(len, text.split())))
    if word_ends[-1:] != space_offsets[-1:]:  # a morpheme contains a space or a subword marker
        return morphemes
    result: list[str] = []
    copied_count = 0
    for offset in space_offsets[:-1]:
        index = bisect_left(word_ends, offset)
        pair = words[index : index + 2]
        if word_ends[index] == offset and join(pair) == "".join(pair):
            result += [*words[copied_count : index + 1], " "]
            copied_count = index + 1
    return result + words[copied_count:]

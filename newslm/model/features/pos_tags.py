"""A word's class and grammatical roles, from MeCab, whichever tokenizer produced the word."""

import os
import re
import shlex
import threading
from enum import IntEnum
from functools import cache
from importlib import import_module
from typing import Any

_SHORT_HIRAGANA = re.compile("[ぁ-ん]{1,2}")
_MAX_CHARS = 30  # of the word, and of each context, that MeCab receives
_TAGGER_LOCK = threading.Lock()


class Role(IntEnum):
    """Bit flags. Feature indexes store these values."""

    CONTENT = 1 << 0
    NOMINAL = 1 << 1  # can be part of a compound noun
    VERBAL_NOUN = 1 << 2  # a noun that takes する
    NUMBER = 1 << 3
    LINK = 1 << 4  # joins two nouns
    PARTICLE = 1 << 5
    OBJECT = 1 << 6
    NOMINATIVE = 1 << 7
    TOPIC = 1 << 8
    PREDICATE = 1 << 9
    AUXILIARY = 1 << 10
    PUNCTUATION = 1 << 11
    TERMINATOR = 1 << 12
    OPEN_PARENTHESIS = 1 << 13
    CLOSE_PARENTHESIS = 1 << 14


# Words whose roles are more specific than their tags, or whose tags depend on the context.
_ROLES_BY_WORD = {
    "の": Role.LINK,
    "・": Role.LINK,
    "は": Role.PARTICLE | Role.TOPIC,
    "が": Role.PARTICLE | Role.NOMINATIVE,
    "を": Role.PARTICLE | Role.OBJECT,
    "に": Role.PARTICLE,
    "で": Role.PARTICLE,
    "(": Role.PUNCTUATION | Role.OPEN_PARENTHESIS,
    ")": Role.PUNCTUATION | Role.CLOSE_PARENTHESIS,
}
_ROLES_BY_FUNCTION_TAG = {
    "助詞": Role.PARTICLE,
    "助動詞": Role.AUXILIARY,
    "補助記号": Role.PUNCTUATION,
    "接続詞": 0,
}


def classify_word(before: str, word: str, after: str) -> tuple[str, int]:
    """Return the class and roles of `word` in its context. A function word is its own class."""
    if word in _ROLES_BY_WORD:
        return word, _ROLES_BY_WORD[word]
    if word.endswith(tuple("。｡!?")):
        return word, Role.TERMINATOR
    tag, conjugation, form = get_pos_tag(before, word, after)
    major_tag, is_light = tag.partition("-")[0], _SHORT_HIRAGANA.fullmatch(word)
    if major_tag in _ROLES_BY_FUNCTION_TAG:
        return word, _ROLES_BY_FUNCTION_TAG[major_tag]
    if major_tag in ("動詞", "形容詞"):
        if is_light:
            return word, Role.PREDICATE | Role.CONTENT * tag.endswith("一般")
        return tag + conjugation.partition("-")[0] + form, Role.PREDICATE | Role.CONTENT
    if "数詞" in tag.split("-"):
        return tag, Role.NOMINAL | Role.NUMBER
    if is_light or major_tag not in ("名詞", "形状詞", "副詞", "記号"):
        return word, Role.NOMINAL
    return tag, Role.NOMINAL | Role.CONTENT | Role.VERBAL_NOUN * ("サ変" in tag)


def get_pos_tag(before: str, word: str, after: str) -> tuple[str, str, str]:
    """Return UniDic's tag, conjugation type and conjugated form at the end of `word`."""
    prefix = _remove_spaces(before[-_MAX_CHARS:] + word[-_MAX_CHARS:])
    if _remove_spaces(word):
        with _TAGGER_LOCK:
            lines = _load_tagger().parse(prefix + _remove_spaces(after[:_MAX_CHARS])).split("\n")
        end_offset = 0
        for line in lines[:-1]:
            surface, _, _, _, tag, conjugation, form, *_ = line.split("\t")
            if (end_offset := end_offset + len(surface)) >= len(prefix):
                return tag, conjugation, form
    return "補助記号", "", ""


def _remove_spaces(text: str) -> str:
    return "".join(text.replace("\0", "").split())  # MeCab skips spaces, and stops at a NUL


@cache
def _load_tagger() -> Any:
    import fugashi

    directory = import_module("unidic_lite").DICDIR
    return fugashi.GenericTagger(shlex.join(["-r", os.devnull, "-d", directory]))

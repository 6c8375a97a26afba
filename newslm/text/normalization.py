"""Unicode normalization that preserves meaning. Full NFKC would turn 10² into 102."""

import re
import unicodedata
from collections.abc import Callable, Sequence
from functools import cache

from newslm.text.revisions import REVISION
from newslm.utils.errors import NewslmError

# Unicode's Equivalent_Unified_Ideograph of U+2E80 to U+2EF3, most of which NFKC leaves unchanged.
_SUPPLEMENT_IDEOGRAPHS = (
    "⺀厂乛乚乙亻冂𠘨刀刂卜㔾小小兀尣尢𡯂巳幺彑𫜹忄心扌攵⺚旡日月歺母民氵氺灬爫爫丬牛"
    "犭王𤴔目示礻𥫗糹纟罓罒㓁冗𦉫羊𦍌𦍋耂肀聿肉𦥑艹艹艹虎衤覀西见角𧢲讠贝𧾷车辶辶辶邑"
    "钅長镸长门𨸏阝雨青韦页风飞食𩙿飠饣𩠐马骨鬼鱼鸟卤麦黄黾斉齐歯齿竜龙龜亀龟"
)
_INVISIBLE = "\u00ad\u200b\u200e\u200f\u202a\u202b\u202c\u202d\u202e\u2060\ufeff"
_SPACES = [*range(0x20), *range(0x7F, 0xA1), 0x1680, *range(0x2000, 0x200B), 0x202F, 0x205F, 0x3000]
_WIDTH_FORMS = [*range(0xFF01, 0xFFA0), 0xFFE0, 0xFFE1, 0xFFE2, 0xFFE4, 0xFFE5, 0xFFE6]
_BASE_REPLACEMENTS = {
    **{code: unicodedata.normalize("NFKC", chr(code)) for code in _WIDTH_FORMS},
    **dict.fromkeys(_SPACES, " "),  # includes control characters: MeCab stops reading at a NUL
    **dict.fromkeys(map(ord, "\n\r\v\f\x85\u2028\u2029"), "\n"),
    **dict.fromkeys(map(ord, _INVISIBLE), ""),
    # CP932 and EUC-JP decode the same three signs to different code points.
    **{ord("～"): "〜", ord("−"): "-", ord("∥"): "‖"},
}
_REVISION_3_REPLACEMENTS = {
    **dict(enumerate(_SUPPLEMENT_IDEOGRAPHS, 0x2E80)),
    **{code: unicodedata.normalize("NFKC", chr(code)) for code in range(0x2F00, 0x2FD6)},
    # NFKC gives the traditional 戶 and 黑, but Japanese fonts use these radicals for 戸 and 黒.
    **{0x2F3E: "戸", 0x2FCA: "黒"},
    # Variation selectors, except U+FE0E and U+FE0F, which are part of an emoji's encoding.
    **dict.fromkeys([*range(0xFE00, 0xFE0E), *range(0xE0100, 0xE01F0)], ""),
}
_COMBINING_MARKS = "\u0300-\u036f\u3099\u309a"
_SURROGATES = "\ud800-\udfff"

_MARK_OR_SURROGATE = re.compile(f"[{_COMBINING_MARKS}{_SURROGATES}]")
_COMBINING_SEQUENCE = re.compile(f"[^{_COMBINING_MARKS}][{_COMBINING_MARKS}]{{1,4}}")
_NUMBER = re.compile("[0-9]+(?:[.,][0-9]+)*")

_Replacer = Callable[[re.Match[str]], str]


def normalize(text: str, *, fold_digits: bool = False, revision: int = REVISION) -> str:
    """Fold width forms, spaces and radicals, compose dakuten, and remove invisible characters."""
    pattern, replace_character = _compile_replacements(revision)
    text, match_count = pattern.subn(replace_character, text)
    if match_count and _MARK_OR_SURROGATE.search(text):
        check_unicode(text)
        text = _COMBINING_SEQUENCE.sub(_compose_sequence, text)
    return _NUMBER.sub("0", text) if fold_digits else text


def normalize_with_offsets(
    text: str, *, fold_digits: bool = False, revision: int = REVISION
) -> tuple[str, Sequence[int]]:
    """Return the normalized text and the offset in `text` of each character, then `len(text)`."""
    normalized = normalize(text, fold_digits=fold_digits, revision=revision)
    if len(normalized) == len(text):  # no step lengthens the text, so no offset has changed
        return normalized, range(len(text) + 1)
    replacements = _get_replacements(revision)
    offsets = [i for i, character in enumerate(text) if replacements.get(ord(character)) != ""]
    folded = text.translate(replacements)
    steps: list[tuple[re.Pattern[str], _Replacer]] = [(_COMBINING_SEQUENCE, _compose_sequence)]
    if fold_digits:
        steps.append((_NUMBER, lambda _: "0"))
    for pattern, replace in steps:
        matches = pattern.finditer(folded)
        removed = {i for m in matches for i in range(m.start() + len(replace(m)), m.end())}
        offsets = [offset for i, offset in enumerate(offsets) if i not in removed]
        folded = pattern.sub(replace, folded)
    return normalized, [*offsets, len(text)]


def check_unicode(text: str) -> None:
    """Raise NewslmError if `text` has a lone surrogate, which UTF-8 cannot encode."""
    try:
        text.encode()
    except UnicodeEncodeError as error:
        excerpt = text[max(0, error.start - 15) : error.start + 5]
        raise NewslmError(
            f"the text {excerpt!r} contains a lone surrogate, from a truncated or incorrectly "
            "decoded UTF-16 character; remove it"
        ) from None


@cache
def _get_replacements(revision: int) -> dict[int, str]:
    return _BASE_REPLACEMENTS | (_REVISION_3_REPLACEMENTS if revision >= 3 else {})


@cache
def _compile_replacements(revision: int) -> tuple[re.Pattern[str], _Replacer]:
    """Return a pattern for the characters that need processing, and its `re.sub` callback."""
    replacements = {chr(code): new for code, new in _get_replacements(revision).items()}
    changed = "".join(old for old, new in replacements.items() if old != new and old <= "\uffff")
    # `re` tests code points above U+FFFF one by one, so they are given as a single range.
    pattern = f"[{re.escape(changed)}{_COMBINING_MARKS}{_SURROGATES}\U000e0100-\U000e01ef]"
    return re.compile(pattern), lambda match: replacements.get(match[0], match[0])


def _compose_sequence(match: re.Match[str]) -> str:
    return min(match[0], unicodedata.normalize("NFC", match[0]), key=len)

"""The rule for Aozora Bunko's text format: ruby, annotations, the legend and the footer."""

import re

from newslm.text.cleaning.rules import DOCUMENT_BREAK, RemovalCounter

_LEGEND = re.compile(
    r"^(?:-{5,}\n)?[【《［]?テキスト中に現れる記号について.*+\n(?:(?!-{5}).*+\n){0,60}-{5,}$",
    re.MULTILINE,
)
_FOOTER_START = r"^(?:(?:翻訳の)?底本(?:・初出)?[：:]|［＃本文終わり］).*+"
_FOOTER = re.compile(
    _FOOTER_START + r"(?:\n.*+){0,100}?\n青空文庫(?:作成|収録)ファイル.*+(?:\nこのファイルは.*+)?",
    re.MULTILINE,
)
_FOOTER_AT_END = re.compile(_FOOTER_START + r"(?:\n.*+){0,100}+\Z", re.MULTILINE)
_ANNOTATION = re.compile(r"［＃(?:[^［］\n]|［[^［］\n]*+］)*+］")
# The format's fixed phrases, which distinguish an annotation from a hashtag in brackets.
_STANDARD_ANNOTATION = re.compile(
    r"※［＃[^［］\n、]{1,60}+、|［＃(?:[０-９0-9]{1,2}字下げ|ここから[０-９0-9改]|地付き|地から[０-９0-9]"
    r"|改(?:ページ|丁|段|見開き)］|本文終わり］|[大中小]見出し］|(?:ルビの)?「[^」\n]{1,60}+」[はに])"
)
_GAIJI = re.compile(r"※［＃[^［］\n]*+］")
_GAIJI_CODE = re.compile(r"U\+([0-9A-F]{4,5})\b|(?<![\d-])([12])-(\d\d?)-(\d\d?)(?![\d-])")
_READING = "《[^《》\n一-鿿]{1,50}+》"
_RUBY = re.compile(rf"｜([^｜《》\n]{{1,50}}+){_READING}|{_READING}")
_KANJI_READING = re.compile("《(?<=[一-鿿々]《)[ぁ-ゞー]{1,20}+》")
_SINGLE_KANJI_READING = re.compile("《(?<=[一-鿿]《)(?<![一-鿿]{2}《)[ぁ-ゞ]{1,4}+》")
_DELIMITED_READING = re.compile("｜[一-鿿々]{1,20}+《[ぁ-ゞー]{1,30}+》")
_UNAMBIGUOUS_RUBY = re.compile(rf"｜([^｜《》\n]{{1,20}}+){_READING}|{_KANJI_READING.pattern}")

# Markup characters that an annotation encodes are held as noncharacters until ruby is removed.
_MARKUP_CHARACTERS = "《》［］｜＃"
_PLACEHOLDERS = dict(zip(_MARKUP_CHARACTERS, map(chr, range(0xFDD0, 0xFDD6)), strict=True))
_FINAL_REPLACEMENTS = {placeholder: character for character, placeholder in _PLACEHOLDERS.items()}
_FINAL_REPLACEMENTS |= {"／＼": "〳〵", "／″＼": "〴〵"}  # the two-character repeat marks


class AozoraRule:
    """Strips the markup of an Aozora Bunko work. In other text, 《》 and ［＃］ are prose."""

    def __init__(self) -> None:
        self.is_active = False
        """Whether an earlier part of the current document was in the Aozora format."""

    def strip_markup(self, text: str, removed: RemovalCounter) -> str:
        """Clean a document, or the next part of one."""
        self.is_active = self.is_active or _is_aozora_format(text)
        if not self.is_active:
            if "《" in text and _has_ruby(text):
                return removed.replace_matches("ruby", _UNAMBIGUOUS_RUBY, r"\1", text)
            return text
        category = "Aozora legends and footers"
        text = removed.replace_matches(category, _LEGEND, "", text)
        for footer in _FOOTER, _FOOTER_AT_END:
            text = removed.replace_matches(category, footer, DOCUMENT_BREAK, text)
        text, gaiji_count = _GAIJI.subn(_decode_gaiji, text)
        removed.add_count("Aozora notes", gaiji_count)
        text = removed.replace_matches("Aozora notes", _ANNOTATION, "", text)
        text = removed.replace_matches("ruby", _RUBY, r"\1", text)
        for old, new in _FINAL_REPLACEMENTS.items():
            text = text.replace(old, new)
        return text


def _is_aozora_format(text: str) -> bool:
    return bool(
        ("［＃" in text and _STANDARD_ANNOTATION.search(text))
        or ("記号について" in text and _LEGEND.search(text))
        or ("青空文庫" in text and _FOOTER.search(text))
    )


def _has_ruby(text: str) -> bool:
    """Return whether text without annotations uses 《》 for readings, rather than for titles."""
    if _DELIMITED_READING.search(text):
        return True
    # A title such as 小説《こころ》 has the form of a reading, but rarely follows a single kanji.
    reading_count = len(_KANJI_READING.findall(text))
    single_kanji_count = len(_SINGLE_KANJI_READING.findall(text))
    is_predominant = reading_count >= max(3, 0.8 * text.count("《"))
    return is_predominant and single_kanji_count >= max(2, reading_count / 5)


def _decode_gaiji(annotation: re.Match[str]) -> str:
    """Return the character whose code `annotation` gives, or the substitute character 〓."""
    code = _GAIJI_CODE.search(annotation[0])
    if code is None:
        return "〓"
    try:
        if code[1]:
            character = chr(int(code[1], 16)).encode().decode()  # encoding rejects a surrogate
        else:
            plane = b"\x8f" if code[2] == "2" else b""
            row_and_cell = bytes([0xA0 + int(code[3]), 0xA0 + int(code[4])])
            character = (plane + row_and_cell).decode("euc_jis_2004")
    except ValueError:
        return "〓"
    return _PLACEHOLDERS.get(character, character)

"""Splitting raw text and wakati text into sentences."""

import re
from bisect import bisect
from collections.abc import Sequence
from itertools import accumulate, pairwise

from newslm.text.brackets import find_bracket_pairs
from newslm.text.revisions import REVISION

TERMINATORS = "。｡!！?？"
"""The characters that can end a sentence, apart from the period."""
MAX_LOOKBEHIND, MAX_LOOKAHEAD = 24, 8
"""The characters before and after a terminator that can determine whether it ends a sentence."""

_TERMINATOR_OR_PERIOD = TERMINATORS + ".．"
_EMOJI = "\u2600-\u27bf\u200d\ufe0f\U0001f000-\U0001faff"
_TERMINATOR_RUN = re.compile(f"[{_TERMINATOR_OR_PERIOD}][{_TERMINATOR_OR_PERIOD}{_EMOJI}]*")
_FULL_STOPS = re.compile("[。｡]+")
_PARTICLES = frozenset("のがをはにとも、")


def _compile_end_pattern(period: str, continuation: str) -> re.Pattern[str]:
    return re.compile(
        rf"""
          [.．!！?？]*+ [。｡]
        | {period}
        | [.．]*+ (?: (?<![0-9A-Za-z/]) [!！?？]++   # not Yahoo!ニュース, nor a URL's ?
                      (?!{continuation})             # not 本当か?と尋ねた
                    | [!！?？]++ (?=\s) )
        """,
        re.VERBOSE,
    )


_REVISION_1_END = _compile_end_pattern(
    period="(?<=[ぁ-ん」』)）]) [.．] (?![.．0-9A-Za-z])",
    continuation="と(?!ころ|もかく|にかく|ても) | って | [のをがに、,]",
)
_REVISION_2_END = _compile_end_pattern(
    # The period of technical writing, but not that of 3.5, 一.概要 or ジョン.スミス.
    period="""
          (?<=[ぁ-ん]) [.．] (?![.．a-z])
        | (?<=[」』)）一-鿿]) (?<![一二三四五六七八九十〇]) [.．] (?![.．0-9A-Za-z])
        | (?<=[ァ-ー]) [.．] (?=[ぁ-ん一-鿿])
    """,
    # A particle, but not the first kana of a word such as にんじん.
    continuation="""
          と(?!ころ|もかく|にかく|ても|っても|うとう|りあえず|んでも) | って | [を、,]
        | [のがに](?![ぁ-ん]) | に[はもてよつなしすあおと]
        | の[はがでにをもかよほたこ] | が[あないで]
    """,
)

# Revision 3 applies the patterns below before _REVISION_2_END.
_JAPANESE = "ぁ-んァ-ヺー一-鿿々"
_LETTER, _DIGIT = "A-Za-zＡ-Ｚａ-ｚ", "0-9０-９"
# A particle or honorific that cannot start a sentence, unlike はじめに, もちろん, でも or が、.
_NAME_SUFFIX = r"""
    (?: を | [、,] | さん(?:(?![ぁ-ん])|[はがをのにとも]) | ['’][0-9]{2}
      | (?:[のはもやにへ]|から|まで|[にへ]は|[とへ]の|からの|での)(?![ぁ-ん!?…〜ー。.ッ]|虫)
      | [がとで](?![ぁ-ん、,!?…〜ー。.\s]|畜|殺|場)
      | として | という | によ[るり] | について | にとって | の(?:[おこごそ]|ため|よう|ほか)
    )"""
_NAME_SUFFIX_STARTS = frozenset("を、,さ'’のはもやにへかまとがで")
_INSIDE_NAME = re.compile(
    rf"""
      (?<=[はァ-ー一-鿿{_LETTER}]) [。｡] {_NAME_SUFFIX}   # モーニング娘。の
    | (?<=[ぁ-ん]) [。｡] (?: を | の[ァ-ヺ一-鿿] )
    | [.．] NET
    """,
    re.VERBOSE,
)
# A name's `!` follows a capitalized word, as in Yahoo! JAPAN, but `OK! 次へ` has two sentences.
_EXCLAMATORY_NAME = re.compile(
    r"""
      (?<![A-Za-z]) (?<![a-z][ ]) [A-Z][a-z]++ ! [ ] (?![A-Z][a-z]{0,3}[ ][a-z])
    | (?<![A-Za-z]) [A-Z][A-Za-z]++ ! [ ] (?=[A-Z]{2}|[a-z]|[はがをのにと](?![ぁ-ん]))
    """,
    re.VERBOSE,
)
_ABBREVIATIONS = (
    "bros|cf|co|com|corp|dr|etc|ex|feat|fig|inc|jr|ltd|mr|mrs|ms|mt|no|op|prof|sr|st|ver|vol|vs"
)
# A value that ends a Japanese sentence, unlike the list number in 1.概要 or the title in Dr.中松.
_FINAL_VALUE = re.compile(
    rf"""
    (?: [{_DIGIT}] [ ]? [%％℃°\]］]
      | [{_JAPANESE}] [ ]? (?!(?i:{_ABBREVIATIONS})[.．]) (?=[{_DIGIT}.,]*+[{_LETTER}])
        (?:[{_LETTER}{_DIGIT}+\#/_-]|(?<=[{_DIGIT}])[.,](?=[{_DIGIT}])){{2,}}+ (?<!-[A-Z])
      | [ぁ-ん] [ ]? [{_DIGIT}] (?:[.,．，]?[{_DIGIT}])++
    ) [.．] \Z
    """,
    re.VERBOSE,
)
_BEFORE_JAPANESE_SENTENCE = re.compile(
    rf"[.．] [ ]? (?!{_NAME_SUFFIX}|および|及び) [{_JAPANESE}「『]", re.VERBOSE
)
_AFTER_UNIT = re.compile(r"(?<=[%％℃°]) [.．] (?=[ ]?[A-ZＡ-Ｚ][^a-z])", re.VERBOSE)


def split_sentences(text: str, revision: int = REVISION) -> list[str]:
    """Split `text` at line breaks and at terminators outside brackets, removing only whitespace."""
    return [sentence for line in text.splitlines() for sentence in split_line(line, revision)]


def split_line(line: str, revision: int = REVISION) -> list[str]:
    """Split one line into sentences."""
    ends = [
        run.end()
        for run in _TERMINATOR_RUN.finditer(line)
        if (run[0] == "。" and line[run.end() : run.end() + 1] not in _NAME_SUFFIX_STARTS)
        or _is_sentence_end(line, *run.span(), revision)
    ]
    if not ends or ends[0] == len(line):  # fast path for one sentence
        return [line] if (line := line.strip()) else []
    bounds = [0, *_exclude_bracketed_ends(ends, line), len(line)]
    return [sentence for start, end in pairwise(bounds) if (sentence := line[start:end].strip())]


def split_morphemes(morphemes: list[str]) -> list[list[str]]:
    """Split a line of wakati text into sentences, if it has at least two full stops."""
    text = "".join(morphemes)
    if text.count("。") + text.count("｡") < 2:
        return [morphemes]
    boundaries = list(accumulate(map(len, morphemes), initial=0))
    morpheme_by_start = dict(zip(boundaries, morphemes, strict=False))
    ends = _exclude_bracketed_ends([match.end() for match in _FULL_STOPS.finditer(text)], text)
    ends = [end for end in ends if morpheme_by_start.get(end) not in _PARTICLES]  # 娘。 の
    if len(ends) < 2:
        return [morphemes]
    bounds = pairwise([0, *ends, len(text)])
    sentences = (_slice_morphemes(text, boundaries, start, end) for start, end in bounds)
    return [sentence for sentence in sentences if "".join(sentence).strip()]


def _is_sentence_end(line: str, start: int, end: int, revision: int) -> bool:
    """Return whether the run of terminators `line[start:end]` ends a sentence."""
    if revision >= 3:
        context_start, context_end = max(0, start - MAX_LOOKBEHIND), end + MAX_LOOKAHEAD
        if _INSIDE_NAME.match(line, start, context_end):
            return False
        if line.startswith("! ", start):
            names = _EXCLAMATORY_NAME.finditer(line[context_start:context_end])
            if any(context_start + name.end() == end + 1 for name in names):
                return False
        elif _AFTER_UNIT.match(line, start, context_end) or (
            _BEFORE_JAPANESE_SENTENCE.match(line, start, context_end)
            and _FINAL_VALUE.search(line, context_start, start + 1)
        ):
            return True
    pattern = _REVISION_1_END if revision == 1 else _REVISION_2_END
    return pattern.match(line, start, end + 6) is not None


def _slice_morphemes(text: str, boundaries: Sequence[int], start: int, end: int) -> list[str]:
    """Return the morphemes of `text[start:end]`. Either offset may be inside a morpheme."""
    inner = boundaries[bisect(boundaries, start) : bisect(boundaries, end - 1)]
    return [text[i:j] for i, j in pairwise([start, *inner, end])]


def _exclude_bracketed_ends(ends: Sequence[int], text: str) -> list[int]:
    """Return the `ends` outside bracket pairs, each advanced past unmatched closing brackets."""
    pairs, unmatched = find_bracket_pairs(text)
    enclosed = {i for start, end in pairs for i in range(bisect(ends, start), bisect(ends, end))}
    result = []
    for index, end in enumerate(ends):
        if index not in enclosed:
            while end in unmatched:
                end += 1
            result.append(end)
    return result

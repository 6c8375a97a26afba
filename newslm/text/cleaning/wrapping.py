"""The rule that joins hard-wrapped lines.

Lines of similar length are not sufficient evidence of wrapping: posts and headlines have them too.
Text is unwrapped only if its lines also break where no line of unwrapped text starts or ends.
"""

import re
from collections.abc import Callable, Mapping, Sequence
from itertools import islice, pairwise
from typing import NamedTuple

from newslm.text.cleaning.rules import RemovalCounter

_MIN_LINE_LENGTH = 10  # characters
# The columns by which a line may be short, so that the next does not start with 。 or 」.
_COLUMN_TOLERANCE = 4
# _MID_SENTENCE_BREAK matches far more than this fraction in wrapped text, and far less in others.
_MIN_MID_SENTENCE_FRACTION = 0.15

_TERMINATORS = "。．！？!?."
_PREDICATE_ENDINGS = "いうかくすただなねよるん笑w…」)）"
_UNTERMINATED_BREAK = re.compile(rf"\n(?<![{_TERMINATORS}\n]\n)(?!\n)")
_FULL_STOP = re.compile(r"[。．]|[a-zぁ-ん][.!?](?:\s|$)")
_JAPANESE = re.compile("[ぁ-ヿ一-鿿]")
_ENGLISH_PROSE = re.compile(r"[A-Za-z]\W{1,3}[a-z]++,? [a-z]++,? [A-Za-z]")
_CODE = re.compile(r"^\s*+(?:[$#] |/[*/])|(?:[{]|[)\]];|[*]/)$|^[ -<>-z]*+[={}][ -~]*+$")
_MID_SENTENCE_BREAK = re.compile(
    r"""
      (?: [、，「『（(] | [一-鿿ァ-ー」][のが] ) \n
    | \n (?: [をんるれっゃゅょァィゥェォッャュョンー々、。，．」』）]
           | (?:[のがにはでともやへてたなしきりくけすいうえめらせ]|から|まで|[にで]は|[とへ]の)
             (?:[、。，．]|(?<![えすめらせやな])[ァ-ヺ一-鿿「])
           | ま(?:す|した|せん) | で(?:す|した|ある|き[るなま]) | され
           | し(?:て|ま[すし]|た[。一-鿿])
           | する(?!と) | て(?:い|お[りら]) | い(?:る|ま[すし]) | な(?:っ[たて]|り|る(?![ほべ]))
           | に(?:よ|つい|な[っりる]) | と(?:して|いう) )
    | [一-鿿] \n (?:[のがにでと][ぁ-ん]?[一-鿿]|し[たて]|[げづびべりろ])
    | [!-~] \n [a-z]++\b | [0-9] \n [0-9]
    """,
    re.VERBOSE,
)
_LIST_MARKER = r"(?:[-*+・]|[0-9]{1,2}[.)])\s++"
_NEW_ITEM = re.compile(rf"[■□●○◆◇▼▽★☆※【<]|{_LIST_MARKER}|https?:")
_ITEM_PREFIX = re.compile(rf"\s*+(?:{_LIST_MARKER}|・|[^\s:]{{1,20}}+ ?::?\s++)?")
_DECIMALS = re.compile(r"\d++(?![.．)）])")
_FIRST_WORD = re.compile(r"[!-~]{0,20}")


class _LineBreak(NamedTuple):
    """A line break that may be inside a sentence."""

    line_index: int
    is_mid_sentence: bool
    """Whether the characters around the break match _MID_SENTENCE_BREAK."""
    follows_full_stop: bool
    """Whether an earlier sentence ends in the same line."""
    next_word_length: int
    """The length of the Latin word that starts the next line, which wrapping would not split."""


def unwrap_lines(text: str, removed: RemovalCounter) -> str:
    """Join wrapped lines, by the line width of the whole text or else of each paragraph."""
    if len(_UNTERMINATED_BREAK.findall(text)) < 2:
        return text
    lines = [line.rstrip().expandtabs() for line in text.replace("\xa0", " ").split("\n")]
    breaks = {
        index: _describe_break(index, line, next_line.lstrip())
        for index, (line, next_line) in enumerate(pairwise(lines))
        if line[-1:] not in _TERMINATORS or _is_split_number(line, next_line)
        if _can_continue(line, next_line)
    }
    wraps = _find_block_wraps(lines, range(len(lines)), breaks, min_count=2)
    blank_indices = [index for index, line in enumerate(lines) if not line]
    if blank_indices and len(wraps) < len(breaks):
        for previous_blank, blank in pairwise([-1, *blank_indices, len(lines)]):
            wraps += _find_block_wraps(lines, range(previous_blank + 1, blank), breaks, min_count=3)
    if not wraps:
        return text
    paragraphs = _join_paragraphs(lines, wraps)
    removed.add_count("line breaks inside sentences", len(lines) - len(paragraphs))
    return "\n".join(paragraphs)


def _find_block_wraps(
    lines: Sequence[str], block: range, breaks: Mapping[int, _LineBreak], min_count: int
) -> list[_LineBreak]:
    """Return the wraps among the line indices `block`, if there are at least `min_count`."""
    block_breaks = [breaks[index] for index in block if index in breaks]
    if len(block_breaks) < min_count:
        return []
    # Editors wrap by display columns, and most scripts by characters.
    wraps = max(
        _find_wraps(lines, block, block_breaks, _count_columns, _COLUMN_TOLERANCE),
        _find_wraps(lines, block, block_breaks, len, _COLUMN_TOLERANCE // 2),
        key=len,
    )
    return wraps if len(wraps) >= min_count else []


def _is_split_number(line: str, next_line: str) -> bool:
    """Return whether the line break follows the decimal point of a number."""
    return line[-1:] in ".．" and line[-2:-1].isdecimal() and bool(_DECIMALS.match(next_line))


def _can_continue(line: str, next_line: str) -> bool:
    """Return whether `next_line` may continue the unterminated `line`."""
    if len(line) < _MIN_LINE_LENGTH or not next_line:
        return False
    content, next_content = line.lstrip(), next_line.lstrip()
    if _NEW_ITEM.match(next_content) or content[0] == next_content[0] == "・":
        return False
    if line[-1] in '」』）)"' and next_content[0] in "「『" and content[0] in "「『":  # dialogue
        return False
    indent, next_indent = len(line) - len(content), len(next_line) - len(next_content)
    if next_indent > indent:  # a new paragraph or a code block, unless it is a hanging indent
        prefix = _ITEM_PREFIX.match(line)
        if not prefix or _count_columns(prefix[0]) != _count_columns(next_line[:next_indent]):
            return False
    return _is_prose(line)


def _is_prose(line: str) -> bool:
    """Return whether `line` has Japanese or English words, as opposed to only code."""
    has_words = _JAPANESE.search(line) or _ENGLISH_PROSE.search(line)
    return bool(has_words) and not _CODE.search(line)


def _describe_break(line_index: int, line: str, next_content: str) -> _LineBreak:
    word = _FIRST_WORD.match(next_content)
    return _LineBreak(
        line_index,
        is_mid_sentence=bool(_MID_SENTENCE_BREAK.search(f"{line[-2:]}\n{next_content[:12]}")),
        follows_full_stop="。" in line or "．" in line,
        next_word_length=word.end() if word else 0,
    )


def _find_wraps(
    lines: Sequence[str],
    block: range,
    breaks: Sequence[_LineBreak],
    measure_width: Callable[[str], int],
    tolerance: int,
) -> list[_LineBreak]:
    """Return the `breaks` that wrapping inserted, or none if `block` has no common width."""
    widths = {each: measure_width(lines[each.line_index]) for each in breaks}
    # Headings, table rows and code must not influence the estimate of the width.
    prose_widths = sorted(
        width for each, width in widths.items() if each.is_mid_sentence or each.follows_full_stop
    )
    if not prose_widths:
        return []
    limit = prose_widths[len(prose_widths) * 3 // 4]
    max_width = limit + 2 * tolerance
    long_breaks = [each for each in breaks if 0.6 * limit <= widths[each] + each.next_word_length]
    full_breaks = {
        each
        for each in long_breaks
        if limit - tolerance - each.next_word_length <= widths[each] <= max_width
    }
    overlong = (i for i in block if measure_width(lines[i]) > max_width and _is_prose(lines[i]))
    max_overlong_count = len(full_breaks) // 8
    if (
        3 * len(full_breaks) < 2 * len(long_breaks)
        or not _has_wrapping_evidence(full_breaks, [widths[each] for each in full_breaks], lines)
        or len(list(islice(overlong, max_overlong_count + 1))) > max_overlong_count
    ):
        return []
    # In wrapped text, a short line also continues if the lines around it are wrapped.
    wraps: list[_LineBreak] = []
    for each in long_breaks:
        follows_wrap = bool(wraps) and wraps[-1].line_index == each.line_index - 1
        is_nearly_full = widths[each] + each.next_word_length >= 0.85 * limit
        is_inside_paragraph = is_nearly_full and (follows_wrap or each.follows_full_stop)
        if each in full_breaks or each.is_mid_sentence or is_inside_paragraph:
            wraps.append(each)
    return wraps


def _has_wrapping_evidence(
    breaks: set[_LineBreak], widths: Sequence[int], lines: Sequence[str]
) -> bool:
    if sum(each.is_mid_sentence for each in breaks) >= _MIN_MID_SENTENCE_FRACTION * len(breaks):
        return True
    # A short text can lack such breaks by chance. It then needs equal widths, and sentences that
    # start inside a line and have no predicate at its end.
    predicate_count = sum(lines[each.line_index][-1] in _PREDICATE_ENDINGS for each in breaks)
    return (
        max(widths) - min(widths) <= 1
        and 8 * sum(each.follows_full_stop for each in breaks) >= len(breaks)
        and 2 * predicate_count <= len(breaks)
        and lines[max(breaks).line_index + 1][-1] in _TERMINATORS
    )


def _join_paragraphs(lines: Sequence[str], wraps: Sequence[_LineBreak]) -> list[str]:
    is_mid_sentence = {each.line_index: each.is_mid_sentence for each in wraps}
    result: list[str] = []
    start = 0
    for index, last_line in enumerate(lines):
        if index in is_mid_sentence:
            continue
        run = lines[start : index + 1]
        paragraph = _join_lines(run)
        # A run of full lines with none of these properties is a list, such as of headlines.
        is_paragraph = (
            all(is_mid_sentence[i] for i in range(start, index))
            or _FULL_STOP.search(paragraph)
            or last_line.endswith((":", "："))
            or (last_line[0].isspace() and _NEW_ITEM.match(paragraph.lstrip()))
            or (len(run) == 2 and 2 * len(last_line.lstrip()) < len(run[0]))
        )
        result += [paragraph] if is_paragraph else run
        start = index + 1
    return result


def _join_lines(lines: Sequence[str]) -> str:
    parts = [lines[0]]
    for line in map(str.lstrip, lines[1:]):
        needs_space = parts[-1][-1].isascii() and line[0].isascii() and " " in line + parts[-1]
        needs_space = needs_space and not _is_split_number(parts[-1], line)
        parts.append(" " * needs_space + line)
    return "".join(parts)


def _count_columns(line: str) -> int:
    return 2 * len(line) - len(line.encode("ascii", "ignore"))

"""Validation that raw text is prose, rather than code, an analyzer's output or mojibake."""

import re
from collections.abc import Sequence

from newslm.utils.errors import NewslmError

# Typical results of decoding UTF-8, CP932 or EUC-JP with another Japanese or a Latin encoding.
_MOJIBAKE = re.compile(
    r"""
      [縺繧繝\ufffd] | [ãä-é][\x80-\xbfŒœŠšŸŽžˆ˜–-›€™]   # UTF-8, and replacement characters
    | [\x82\x83‚ƒ]                                       # CP932
    | [¤¥][¡-ÿ] | ､(?=.?.?､)                             # EUC-JP
    | \?{4}(?<![ぁ-鿿]\?{4})                             # saved as ASCII
    """,
    re.VERBOSE,
)
_PART_OF_SPEECH = "名詞|助詞|動詞|助動詞|形容詞|副詞|記号|補助記号|接尾辞|特殊"
_FEATURES = re.compile(
    rf"""
      EOS$ | \*[ ]\d+[ ]-?\d+[DPAI]                           # MeCab, CaboCha and KNP
    | \S*+ (?:\t\S*+){{0,4}}? \t (?:{_PART_OF_SPEECH}) [-,\t]
    | (?:\S++[ ]){{3}} (?:{_PART_OF_SPEECH}) [ ]\d           # JUMAN
    | \d++ (?:\t[^\t]*+){{9}}$ | \#[ ](?:sent_id|text)[ ]=    # CoNLL-U
    | \S++ (?:[\t ]\S++){{0,3}}? [\t ] (?:O|[BI]-[A-Z]++)$    # named-entity tags
    | [^\s,]*+ (?:[\t, ][-+]?\d[\d.e-]*+){{4,}}+$             # rows of numbers
    """,
    re.VERBOSE,
)
_CODE = re.compile(
    r"""
      [\]})]++[,;]?$ | [\[{]\s*+(?:$|["{\[]) | "[^"]*+":\s* | </?[A-Za-z?!].*>$
    | [ -~]*(?:[{(\[]|[\w)"'\]];)$
    | (?:def|class|if|elif|else|for|while|with|try|except)\b.*:$ | return\b.*[(\[_=]
    | import[ ][\w.]++(?:[ ]as[ ]\w++)?$ | from[ ][\w.]++[ ]import[ ] | \#include\b
    | (?:(?:var|let|const)[ ])? [A-Za-z_$][\w.\[\]$]*+ (?::[ ][^=]*+|[ ]?[-+]?) =
    | [A-Za-z_$][\w.$]*+ \( (?:.*\))? [,;]?$ | function\b[^(]*+\(
    """,
    re.VERBOSE | re.ASCII,
)


def check_prose(sample: str, source: str) -> None:
    """Raise NewslmError, naming `source`, if most of `sample` is not prose."""
    if len(_MOJIBAKE.findall(sample)) >= max(3, len(sample) / 10):
        raise _create_error(
            source,
            "mojibake, text that was decoded with the wrong encoding",
            sample,
            "use the original file, or set encoding",
        )
    lines = [line[:200] for line in map(str.strip, sample.split("\n")) if line]
    # Skipping lines that end in a full stop avoids most pattern matching on prose.
    candidates = [line for line in lines if not line.endswith("。") or "\t" in line]
    if 2 * len(candidates) < len(lines):
        return
    if line := _find_majority_match(_FEATURES, candidates, len(lines)):
        raise _create_error(
            source,
            "columns of features, such as MeCab's or CoNLL-U's",
            line,
            "pass the raw text, or wakati text (mecab -Owakati) with tokenizer='whitespace'",
        )
    if line := _find_majority_match(_CODE, candidates, len(lines)):
        raise _create_error(
            source,
            "code or structured data",
            line,
            "save only the text, or save the data as plain JSON in a .json file",
        )


def _find_majority_match(
    pattern: re.Pattern[str], lines: Sequence[str], line_count: int
) -> str | None:
    """Return the first match in `lines`, if `pattern` matches half of `line_count` lines."""
    matches = list(filter(pattern.match, lines))
    is_significant = len(matches) >= 3 or sum(map(len, matches)) >= 100
    return matches[0] if is_significant and 2 * len(matches) >= line_count else None


def _create_error(source: str, content_type: str, example: str, remedy: str) -> NewslmError:
    return NewslmError(
        f"{source} is not prose but {content_type}, as in {example.strip()[:40]!r}; {remedy}. "
        "To read it unchanged, pass clean=False (--no-clean)"
    )

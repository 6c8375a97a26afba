"""Bracket matching: strict for generated text, and tolerant of errors for source text."""

import re

BRACKETS = dict(zip("「『(（[［{｛【〔〈《〖“｢", "」』)）]］}｝】〕〉》〗”｣", strict=True))
"""Maps each opening bracket to its closing bracket."""
MAX_QUOTATION_LENGTH = 600
"""Brackets more than this many characters apart are treated as unmatched."""

_BRACKET_CHARACTERS = re.escape("".join([*BRACKETS, *BRACKETS.values()]))
ANY_BRACKET = re.compile(f"[{_BRACKET_CHARACTERS}]")
_BRACKET_OR_QUOTE = re.compile(f'[{_BRACKET_CHARACTERS}"]')


def find_unmatched_brackets(text: str) -> tuple[str, str]:
    """Return the unmatched closing brackets of `text`, and the closing brackets it still needs.

    Both strings are in text order: `」と(『` gives `」` and `』)`.
    """
    unmatched, expected = [], []
    for bracket in ANY_BRACKET.findall(text):
        if bracket in BRACKETS:
            expected.append(BRACKETS[bracket])
        elif expected[-1:] == [bracket]:
            expected.pop()
        else:
            unmatched.append(bracket)
    return "".join(unmatched), "".join(reversed(expected))


def find_bracket_pairs(text: str) -> tuple[list[tuple[int, int]], set[int]]:
    """Return the offsets of each pair of brackets or `"`, and of unmatched closing brackets.

    Each bracket type has its own stack, so an unclosed bracket does not affect other types.
    """
    pairs, unmatched = [], set()
    stacks: dict[str, list[int]] = {}
    for match in _BRACKET_OR_QUOTE.finditer(text):
        bracket, offset = match[0], match.start()
        if bracket in BRACKETS or (bracket == '"' and not stacks.get(bracket)):
            stacks.setdefault(BRACKETS.get(bracket, bracket), []).append(offset)
        elif (
            stacks.get(bracket)
            and offset - (start := stacks[bracket].pop()) <= MAX_QUOTATION_LENGTH
        ):
            pairs.append((start, offset))
        else:
            unmatched.add(offset)
    return pairs, unmatched

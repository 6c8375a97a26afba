"""Restoring characters that a tokenizer dropped, so that every character of a text is scored."""

from collections.abc import Sequence


def is_lossless(morphemes: Sequence[str], text: str) -> bool:
    """Return whether `morphemes` contain every non-space character of `text`, in order.

    Letter case is ignored. Additional characters, such as subword markers, are allowed.
    """
    joined = "".join(morphemes)
    if joined == text or joined == (text := text.replace(" ", "")):
        return True
    remaining = iter(_fold_case(joined))
    return all(character in remaining for character in _fold_case(text))


def restore_characters(morphemes: Sequence[str], text: str) -> list[str]:
    """Return the `morphemes` that occur in `text`, and the text between them as new morphemes."""
    folded_text = _fold_case(text)
    restored: list[str] = []
    end = 0
    for morpheme in filter(str.strip, morphemes):
        if (start := folded_text.find(_fold_case(morpheme), end)) >= 0:
            restored += [*text[end:start].split(), morpheme]
            end = start + len(morpheme)
    return restored + text[end:].split()


def _fold_case(text: str) -> str:
    """Lowercase each character independently of its context, preserving offsets."""
    return "".join(character.lower()[0] for character in text)

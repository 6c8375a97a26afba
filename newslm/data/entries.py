"""Selecting the words and characters that get an id."""

import math
import sys
from collections.abc import Mapping, Sequence

PAD, BOS, EOS, UNK = range(4)
RESERVED = ("<pad>", "<s>", "</s>", "<unk>")
CONTINUES = "@@"
"""The suffix of a non-final character token, as in subword-nmt."""
_UNKNOWN_CONTINUATION = RESERVED[UNK] + CONTINUES


def is_continuation(token: str) -> bool:
    """Return whether `token` is a non-final character, in a vocabulary with character fallback."""
    return token == _UNKNOWN_CONTINUATION or token[1:] == CONTINUES


def select_new_tokens(
    tokens: Sequence[str],
    spells: bool,
    frequencies: Mapping[str, int],
    min_count: int | None,
    max_size: int | None,
) -> tuple[list[str], bool]:
    """Return the tokens to append to `tokens`, and whether character fallback is then enabled."""
    known = {token for token in tokens[len(RESERVED) :] if not (spells and is_continuation(token))}
    capacity = sys.maxsize if max_size is None else max(0, max_size - len(tokens))
    missing = [word for word in frequencies if word not in known and word != RESERVED[UNK]]
    missing.sort(key=lambda word: (-frequencies[word], word))  # independent of the sentence order
    threshold = min_count or _compute_default_min_count(sum(frequencies.values()))
    frequent = [word for word in missing if frequencies[word] >= threshold]
    words = [word for word in frequent if word not in RESERVED]

    existing = set(tokens)
    characters = [c for c in _list_character_tokens([*known, *missing]) if c not in existing]
    # Only a new vocabulary can enable character fallback: an existing model was not trained on it.
    covers_all_words = min_count and len(missing) <= min(len(frequent), capacity)
    enables_fallback = not known and not covers_all_words and len(characters) <= capacity
    if not (spells or enables_fallback):
        return words[:capacity], False
    long_words = [word for word in words if len(word) > 1 and not is_continuation(word)]
    return [*characters, *long_words][:capacity], True


def _list_character_tokens(words: list[str]) -> list[str]:
    """Return the tokens that can encode any string of the characters in `words`."""
    characters = sorted({" ", *"".join(words)})  # any input may contain a space
    if all(len(word) == 1 for word in words):  # as with the `char` tokenizer
        return [_UNKNOWN_CONTINUATION, *characters]
    return [_UNKNOWN_CONTINUATION, *characters, *(char + CONTINUES for char in characters)]


def _compute_default_min_count(morpheme_count: int) -> int:
    """Return 6 for 10^5 morphemes, 10 for 10^6 and 16 for 10^7.

    A rarer word is predicted equally well from its characters, and each id slows the softmax.
    """
    return max(3, round(0.63 * math.pow(morpheme_count, 0.2)))

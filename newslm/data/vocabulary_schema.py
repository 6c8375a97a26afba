"""Validation of a serialized vocabulary, since a model file is untrusted input."""

from collections.abc import Mapping
from typing import Any

from newslm.data.entries import RESERVED
from newslm.text.normalization import check_unicode
from newslm.utils.errors import NewslmError


def validate_vocabulary_dict(data: Mapping[str, Any]) -> None:
    """Raise NewslmError unless `data` has the structure that `Vocabulary.to_dict` returns."""
    match data:
        case {
            "words": list(words),
            "counts": list(counts),
            "word_counts": list(word_counts),
            "spells": bool(),
            "segmenter": {
                "tokenizer": str() | None,
                "options": dict(),
                "fold_digits": bool(),
                "clean": bool(),
                "revision": int(),
                **unknown_keys,
            },
        } if (
            not unknown_keys
            and tuple(words[: len(RESERVED)]) == RESERVED
            and set(map(type, words)) == {str}
            and len(set(words)) == len(words) == len(counts) == len(word_counts)
            and set(map(type, counts + word_counts)) == {int}
            and min(counts + word_counts) >= 0
            and sum(counts + word_counts) < 2**63
        ):
            check_unicode("".join(words))
        case _:
            raise NewslmError(
                "the stored vocabulary is corrupt: its words, counts or segmenter entry is invalid"
            )

"""Lookup tables over a vocabulary's token ids, computed once for each Sampler.

A token is either a whole word (morpheme) or one character of a rare word (character fallback).
A continuation token is a character that does not end its word.
"""

from bisect import bisect_left
from collections.abc import Iterable, Sequence
from functools import cached_property

import numpy as np

from newslm.data import EOS, Vocabulary
from newslm.text import TERMINATORS
from newslm.text.brackets import ANY_BRACKET, find_unmatched_brackets
from newslm.text.characters import normalize_characters
from newslm.utils.arrays import Ints

Words = tuple[str, ...]

UNKNOWN_TEXT = "\ufffd"
"""The placeholder text of a reserved or unknown token, which only `include` can generate."""
_WORD_DELIMITER = "\ud800"  # a lone surrogate, which valid text cannot contain


class TokenTable:
    """Properties of each token id. Without `track_brackets`, brackets are ordinary characters."""

    def __init__(self, vocab: Vocabulary, track_brackets: bool = True) -> None:
        self.vocab = vocab
        texts = vocab.texts
        self.reserved_ids = np.array([i for i, text in enumerate(texts) if not text and i != EOS])
        """The ids without text, other than `</s>`."""
        self.texts = np.array(texts, object)
        self.texts[self.reserved_ids] = UNKNOWN_TEXT
        self.is_continuation = vocab.continuation_mask
        self.word_ids = np.flatnonzero(~vocab.continuation_mask & list(map(bool, texts)))
        self.cannot_continue_word = np.array([len(text) != 1 for text in texts])
        self._delimited_texts: list[str] = np.where(
            vocab.continuation_mask, self.texts, self.texts + _WORD_DELIMITER
        ).tolist()

        self.brackets = {
            token_id: find_unmatched_brackets(text)
            for token_id, text in enumerate(texts)
            if track_brackets and ANY_BRACKET.search(text)
        }
        """For each id with brackets, the closing brackets that it consumes and that it expects."""
        self.has_bracket = np.zeros(len(texts), np.bool_)
        self.depth_changes = np.zeros(len(texts), np.int64)
        for token_id, (consumed, expected) in self.brackets.items():
            self.has_bracket[token_id] = True
            self.depth_changes[token_id] = len(expected) - len(consumed)

        # Classified by the last character, because some dictionaries have `)。` as one word.
        last_characters = np.where(vocab.continuation_mask, "", [text[-1:] for text in texts])
        self.is_terminator = np.isin(last_characters, list(TERMINATORS))
        self.is_period = np.isin(last_characters, list("。｡"))
        self.terminator_ids: list[int] = np.flatnonzero(self.is_terminator).tolist()

    @cached_property
    def normalized_texts(self) -> list[str]:
        """The text of each id after `normalize_text`, for matching against user input."""
        return list(map(self.normalize_text, self.vocab.texts))

    @cached_property
    def char_counts(self) -> Ints:
        """The maximum number of characters that each id adds to a text."""
        counts = np.array(list(map(self.count_chars, self.vocab.texts)), np.int64)
        counts[self.is_continuation] = 1
        return counts

    @cached_property
    def noncanonical_ids(self) -> dict[str, list[int]]:
        """For a partial word, the character ids that complete a word that has its own id."""
        ids_by_prefix: dict[str, list[int]] = {}
        for text in self.vocab.texts:
            if len(text) > 1:
                ids_by_prefix.setdefault(text[:-1], []).append(self.vocab.spell(text[-1])[0])
        return ids_by_prefix

    def normalize_text(self, text: str) -> str:
        """Normalize `text` as the vocabulary's text was, and remove its white space."""
        return normalize_characters(text, self.vocab.tokenizer_config.revision)

    def decode_words(self, token_ids: Sequence[int]) -> Words:
        """Return the complete words of `token_ids`, without a trailing partial word."""
        text = "".join(map(self._delimited_texts.__getitem__, token_ids))
        return tuple(text.split(_WORD_DELIMITER)[:-1])

    def count_chars(self, word: str) -> int:
        """Return the length of `word`, plus any space that `vocab.join` inserts before it."""
        return len(self.vocab.join([word, word])) - len(word) if word else 0

    def find_sentence_end_ids(self, bracket_depth: int) -> list[int]:
        """Return the terminators that leave no bracket open at `bracket_depth`."""
        return [i for i in self.terminator_ids if self.depth_changes[i] == -bracket_depth]

    def find_ids_with_prefix(self, prefix: str) -> list[int]:
        """Return the ids whose normalized text starts with `prefix`."""
        ids, key = self._sorted_ids, self.normalized_texts.__getitem__
        start = bisect_left(ids, prefix, key=key)
        return ids[start : bisect_left(ids, prefix + "\U0010ffff", key=key)]

    def find_completion_ids(self, prefix: str) -> list[int]:
        """Return the ids of the whole words that start with `prefix` and are longer."""
        return [
            token_id
            for token_id in self.find_ids_with_prefix(prefix)
            if len(self.normalized_texts[token_id]) > len(prefix)
        ]

    def find_final_ids(self, words: Iterable[str], partial_word: str) -> list[int]:
        """Return the ids that complete one of `words` when they follow `partial_word`."""
        encodings = map(self.vocab.spell, filter(self.vocab.knows, words))
        return [ids[-1] for ids in encodings if "".join(self.texts[list(ids[:-1])]) == partial_word]

    @cached_property
    def _sorted_ids(self) -> list[int]:
        ids = [token_id for token_id, text in enumerate(self.vocab.texts) if text]
        return sorted(ids, key=self.normalized_texts.__getitem__)

"""Character counts for bits per character, and a character model for unknown words."""

import math
import sys
from collections import Counter
from collections.abc import Iterable, Sequence
from itertools import pairwise

from newslm.text.normalization import normalize
from newslm.text.revisions import REVISION

_WORD_BOUNDARY = "\n"  # `normalize_characters` leaves no newline inside a word
_BLOCK_SIZE = 256  # code points in one block tend to belong to one script
_BLOCK_COUNT = (sys.maxunicode + 1) // _BLOCK_SIZE


def normalize_characters(text: str, revision: int = REVISION) -> str:
    """Normalize `text` and remove its whitespace."""
    return "".join(normalize(text, revision=revision).split())


def count_characters(morphemes: Sequence[str], revision: int = REVISION) -> int | None:
    """Count normalized non-space characters. Return None if a literal `<unk>` hides the count."""
    if "<unk>" in morphemes:
        return None
    return len(normalize_characters(" ".join(morphemes), revision))


class CharacterBigrams:
    """A smoothed character bigram model of words, normalized over all of Unicode.

    It scores unknown words for a vocabulary without character fallback. Each of `words` is counted
    once, because unknown words resemble rare words more than frequent ones.
    """

    def __init__(self, words: Iterable[str], revision: int = REVISION) -> None:
        text = "".join(normalize_characters(word, revision) + _WORD_BOUNDARY for word in words)
        self._revision = revision
        self._total_count = len(text)
        self._bigram_counts = Counter(pairwise(_WORD_BOUNDARY + text))
        self._unigram_counts = Counter(text)
        self._block_counts = Counter(ord(char) // _BLOCK_SIZE for char in self._unigram_counts)

    def compute_log_prob(self, word: str) -> float:
        """Return the log-probability of `word`, including its end."""
        text = _WORD_BOUNDARY + normalize_characters(word, self._revision) + _WORD_BOUNDARY
        return sum(math.log(self.compute_probability(*bigram)) for bigram in pairwise(text))

    def compute_probability(self, previous: str, character: str) -> float:
        """Return the probability of `character` after `previous`."""
        counts, type_count = self._unigram_counts, len(self._unigram_counts)
        block_count = self._block_counts[ord(character) // _BLOCK_SIZE]
        base_prob = (block_count + 1 / _BLOCK_COUNT) / (type_count + 1) / _BLOCK_SIZE
        unigram_count = counts[character] + type_count * base_prob
        unigram_prob = unigram_count / (self._total_count + type_count)
        # The bigram weight stays below 0.5, which bounds the probability of a repeated character.
        prior_count = counts[previous] + 10
        bigram_count = self._bigram_counts[previous, character] + prior_count * unigram_prob
        return bigram_count / (counts[previous] + prior_count)

"""An index of the `avoid` corpus, which generation must not copy."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from newslm.data import Corpus, Vocabulary
from newslm.model.fingerprints import HashSet

_HASH_BASE = 0x9E3779B97F4A7C15  # of a polynomial hash modulo 2**64


class NgramIndex:
    """The sentence hashes of a corpus, and the words that follow each of its n-grams."""

    def __init__(self, vocab: Vocabulary, sentences: Iterable[Sequence[str]]) -> None:
        corpus = Corpus.of(sentences)
        if not corpus.ready and corpus.tokenizer_config != vocab.tokenizer_config:
            corpus = Corpus.of(
                vocab.tokenize(corpus.tokenizer_config.join(words)) for words in corpus
            )
        # The extra 0 keeps the set non-empty for an empty corpus.
        self.sentence_hashes = HashSet(np.union1d(corpus.fingerprints(), [0]), bucket_count=0)
        self._corpus = corpus
        self._word_codes = {word: code for code, word in enumerate(corpus.words)}
        self._get_index = lru_cache(maxsize=2)(self._build_index)

    def find_next_words(self, ngram: Sequence[str]) -> list[str]:
        """Return the words that follow `ngram` anywhere in the corpus."""
        hashes, next_codes = self._get_index(len(ngram))
        ngram_hash = 0
        for word in ngram:
            ngram_hash = (ngram_hash * _HASH_BASE + self._word_codes.get(word, -1)) % 2**64
        key = np.uint64(ngram_hash)
        codes = next_codes[hashes.searchsorted(key) : hashes.searchsorted(key, "right")]
        return [self._corpus.words[code] for code in codes.tolist()]

    def _build_index(self, length: int) -> tuple[NDArray[np.uint64], NDArray[np.int32]]:
        """Return the distinct (n-gram hash, next word code) pairs, sorted, as two arrays."""
        codes = self._corpus.codes
        next_codes = codes[length:]
        hashes = np.zeros(len(next_codes), np.uint64)
        for offset in range(min(length, len(codes))):
            hashes *= np.uint64(_HASH_BASE)
            hashes += codes[offset : offset + len(next_codes)].astype(np.uint64)
        order = np.lexsort((next_codes, hashes))
        hashes, next_codes = hashes[order], next_codes[order]
        is_distinct = np.ones(len(hashes), np.bool_)
        is_distinct[1:] = (hashes[1:] != hashes[:-1]) | (next_codes[1:] != next_codes[:-1])
        return hashes[is_distinct], next_codes[is_distinct]

"""`FeatureIndex`: the words and features that are frequent in the training text."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from newslm.model.features.bloom_filter import Digests, compute_digests, query_filter
from newslm.model.features.words import append_noun_types, classify_in_context, hash_text
from newslm.utils.arrays import Floats, Ints, Mask
from newslm.utils.errors import NewslmError

MIN_DOCUMENT_COUNT = 3
"""A word or feature that occurs in fewer documents is never stored."""
COUNT_THRESHOLDS = MIN_DOCUMENT_COUNT * 2 ** np.arange(7)
"""A counted feature has one key in the filter for each threshold that it reaches."""
# Indexed by the number of thresholds reached: the geometric middle of each interval.
_ESTIMATED_COUNTS = np.append(0, COUNT_THRESHOLDS * 2**0.5).astype(np.float32)


def compute_threshold_digests(digests: Digests) -> Digests:
    """Return the (thresholds, ...) digests that record the count of each feature."""
    return compute_digests(np.add.outer(COUNT_THRESHOLDS, digests.view(np.int64)))


@dataclass(frozen=True, eq=False)
class FeatureIndex:
    """The result of `build_feature_index`."""

    bits: Ints
    """The Bloom filter of the features."""
    words: Ints
    """The first four fields of `WordFeatures`, as (4, words), sorted by word hash."""
    median_length: int
    """Of the training sentences, in characters."""
    label_median_lengths: Mapping[str, int] = field(default_factory=dict)
    sentence_count: int = 0
    """Rounded as the word frequencies are. It is 0 in an index from a format 2 file."""

    @property
    def is_thresholded(self) -> bool:
        """False for an index from a format 2 file, which has rare features and no counts."""
        return self.sentence_count > 0

    def contains(self, keys: Ints) -> Mask:
        return query_filter(self.bits, compute_digests(keys))

    def estimate_counts(self, keys: Ints) -> Floats:
        """Return the approximate document count of each counted feature, or 0 if it is rare."""
        found = query_filter(self.bits, compute_threshold_digests(compute_digests(keys)))
        return _ESTIMATED_COUNTS.take(np.logical_and.accumulate(found).sum(0))

    def find_words(self, word_hashes: Ints) -> tuple[Ints, Mask]:
        """Return the (4, n) stored fields of these words, and whether each one was found."""
        if not self.words.size:
            return np.zeros((4, len(word_hashes)), np.int64), np.zeros(len(word_hashes), np.bool_)
        table = self.words.take(self.words[0].searchsorted(word_hashes), axis=1, mode="clip")
        return table, table[0] == word_hashes

    def to_dict(self) -> dict[str, Any] | None:
        """Return the fields, or None unless `is_thresholded`: rare features reveal the text."""
        stored = vars(self) | {"label_median_lengths": dict(self.label_median_lengths)}
        return stored if self.is_thresholded else None

    @classmethod
    def from_dict(cls, stored: Any) -> "FeatureIndex":
        """Validate and load the result of `to_dict`, or the index of a format 2 file."""
        match {"label_median_lengths": {}, "sentence_count": 0} | stored:
            case {
                "bits": bits,
                "words": words,
                "median_length": int(median_length),
                "label_median_lengths": dict(lengths),
                "sentence_count": int(sentence_count),
            } if all(isinstance(length, int) for length in lengths.values()):
                bits, words = np.asarray(bits), np.asarray(words)
                shapes = bits.ndim, bits.size.bit_count(), words.shape[:-1]
                if bits.dtype == words.dtype == np.int64 and shapes == (1, 1, (4,)):
                    return cls(bits, words, median_length, lengths, sentence_count)
        raise NewslmError("the model's feature_index is malformed; copy the file again")


def describe_words(
    index: FeatureIndex | None, texts: Sequence[str], *, is_sentence: bool = False
) -> Ints:
    """Return the (5, len(texts)) table of `WordFeatures`. MeCab classifies what `index` lacks.

    With `is_sentence`, the neighbors in `texts` are each word's context.
    """
    word_hashes = np.fromiter(map(hash_text, texts), np.int64, len(texts))
    table, is_found = np.zeros((4, len(texts)), np.int64), np.zeros(len(texts), np.bool_)
    if index is not None:
        table, is_found = index.find_words(word_hashes)
    for position in np.flatnonzero(~is_found).tolist():
        context = (texts, position) if is_sentence else ([texts[position]], 0)
        table[:, position] = word_hashes[position], *classify_in_context(*context), 0
    return append_noun_types(texts, table)

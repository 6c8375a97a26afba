"""What a model records about its training text, as lookup tables by token id."""

from collections.abc import Sequence

import numpy as np

from newslm.data import EOS
from newslm.model import LanguageModel
from newslm.model.features.extraction import FeatureExtractor, hash_word_pairs
from newslm.model.features.index import MIN_DOCUMENT_COUNT, describe_words
from newslm.model.features.pos_tags import Role
from newslm.model.features.state import FeatureState
from newslm.model.features.words import END, WordFeatures
from newslm.utils.arrays import Floats, Ints, Mask

_MAX_PREFIX_WORDS = 40  # of a prompt, that determine the parse state
_PAIRS_PER_WORD = 16  # each content word is paired with eight on either side
_MAX_ASSOCIATION = 4.0  # in nats


class CorpusStatistics:
    """Read-only, so threads share it. Without a feature index, it uses the vocabulary alone."""

    def __init__(self, model: LanguageModel) -> None:
        vocab, self.index = model.vocab, model.feature_index
        self.char_counts = np.array(list(map(len, vocab.texts)))
        # A character that is seldom a word by itself has an id only for character fallback.
        is_rare_character = (self.char_counts == 1) & (vocab.word_counts < MIN_DOCUMENT_COUNT)
        self.is_word = (self.char_counts > 0) & ~vocab.continuation_mask
        self.is_word &= ~(is_rare_character & vocab.spells)
        word_ids = np.flatnonzero(self.is_word)
        self.word_table = np.zeros((len(WordFeatures._fields), len(vocab)), np.int64)
        self.word_table[:, word_ids] = describe_words(
            self.index, [vocab.texts[i] for i in word_ids]
        )
        self.word_table[:2, EOS], self.is_word[EOS] = END, True

        sentence_count, counts = max(1, vocab.counts[EOS]), vocab.counts + 0.5
        self.unigram_log_probs = np.log(counts / counts.sum())
        rates = counts / sentence_count
        words = WordFeatures(*self.word_table)
        if self.index and self.index.is_thresholded:  # after fine-tuning, of the new corpus
            rates = np.maximum(rates, words.frequency / self.index.sentence_count)
        self.log_rates = np.log(rates)
        """Of each token's occurrences per sentence."""
        self.label_fractions = {
            label: max(1, count) / max(1, sum(model.label_counts))
            for label, count in zip(model.labels, model.label_counts, strict=True)
        }
        char_count = int(self.char_counts @ vocab.counts)
        self.mean_word_length = char_count / max(1, int(vocab.counts @ ~vocab.continuation_mask))
        self.fallback_fraction = float(vocab.counts @ vocab.continuation_mask / counts.sum())
        """Of the training tokens, the continuation tokens of rare words."""
        self._mean_sentence_length = char_count / sentence_count
        self._content_count = max(1, int(words.frequency @ words.has_role(Role.CONTENT)))
        recent_count = np.count_nonzero(words.frequency) if self.index else len(word_ids)
        self.frequent_word_count = float(recent_count * len(word_ids)) ** 0.5
        """After fine-tuning, it lies between the new corpus's count and the vocabulary's."""
        terminator_count = vocab.counts @ words.has_role(Role.TERMINATOR)
        self.requires_terminator = bool(2 * terminator_count > sentence_count)

    def get_median_length(self, label: str | None) -> float:
        """Return the median length of the training sentences in characters."""
        if self.index is None:
            return float(self._mean_sentence_length)
        return self.index.label_median_lengths.get(label or "", self.index.median_length)

    def describe_sentence(self, words: Sequence[str]) -> Ints:
        """Return the (5, len(words)) table of `WordFeatures`."""
        return describe_words(self.index, words, is_sentence=True)

    def parse_prefix(self, words: Sequence[str]) -> FeatureState:
        """Return the one-row parse state after the first `words` of a sentence."""
        state, is_final = FeatureState.create_empty(1), np.zeros(1, np.bool_)
        for column in self.describe_sentence(words[-_MAX_PREFIX_WORDS:]).T:
            extractor = FeatureExtractor(state, WordFeatures(*column[:, None]), is_final)
            state = extractor.compute_next_state()
        return state

    def measure_association(
        self, word: WordFeatures, others: Ints, frequencies: Ints, is_counted: Mask
    ) -> Floats:
        """Return each word's mean association with the (k, words) `others` that `is_counted`.

        A pair that the index has scores up to `_MAX_ASSOCIATION`, and any other pair scores -1.
        """
        association = np.zeros(len(word.word_hash))
        if self.index is None or not is_counted.any():
            return association
        slots, columns = is_counted.nonzero()
        is_known = self.index.contains(
            hash_word_pairs(others[slots, columns], word.word_hash[columns])
        )
        expected_counts = (frequencies[slots, columns] + 0.5) * (word.frequency[columns] + 0.5)
        expected_counts *= _PAIRS_PER_WORD / self._content_count
        # A lower bound of the pointwise mutual information: frequent words co-occur by chance.
        min_count = MIN_DOCUMENT_COUNT + 1 if self.index.is_thresholded else 1
        information = np.log(min_count / expected_counts).clip(0, _MAX_ASSOCIATION)
        association += np.bincount(columns, np.where(is_known, information, -1), len(association))
        return association / np.maximum(is_counted.sum(0), 1)

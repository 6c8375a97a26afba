"""Constraints against repetition within a sample."""

from weakref import WeakKeyDictionary

from torch import Tensor

from newslm.data import EOS
from newslm.generation.constraints.base import Constraint, SoftConstraint, build_index
from newslm.generation.hypotheses import HypothesisBatch
from newslm.generation.samples import SampleState
from newslm.generation.token_table import Words
from newslm.utils.arrays import Ints, Mask

NextWords = dict[Words, set[str]]


class RepetitionPenalty(SoftConstraint):
    def is_enabled(self) -> bool:
        return self.config.repetition_penalty > 1

    def adjust_scores(self, hypotheses: HypothesisBatch, rows: Ints, scores: Tensor) -> None:
        used_ids = {
            row: hypotheses.get_sample(row).token_id_set.union(token_ids) - {EOS}
            for row, token_ids in enumerate(hypotheses.token_ids.tolist())
        }
        scores[build_index(used_ids, scores)] *= self.config.repetition_penalty


class NoRepeatNgram(Constraint):
    option = "no_repeat_ngram"

    def build_tables(self) -> None:
        self._context_size = (self.config.no_repeat_ngram or 1) - 1
        # For each sample, the number of indexed words, and the words that follow each context.
        self._indexes = WeakKeyDictionary[SampleState, tuple[int, NextWords]]()

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        for row, partial_word in enumerate(hypotheses.partial_word):
            if repeating_words := self._find_repeating_words(hypotheses, row):
                mask[row, self.table.find_final_ids(repeating_words, partial_word)] = True

    def _find_repeating_words(self, hypotheses: HypothesisBatch, row: int) -> list[str]:
        """Return the words that would complete the second occurrence of an n-gram."""
        size = self._context_size
        context = hypotheses.get_last_words(row, size)
        words = hypotheses.get_last_words(row, size + len(hypotheses.words[row]))
        in_sentence = [
            words[end]
            for end in range(size, len(words))
            if not size or (words[end - 1] == context[-1] and words[end - size : end] == context)
        ]
        return [*self._update_index(hypotheses.get_sample(row)).get(context, ()), *in_sentence]

    def _update_index(self, sample: SampleState) -> NextWords:
        """Index the sample's words that were added since the last call, and return its index."""
        size, words = self._context_size, sample.words
        indexed_count, index = self._indexes.get(sample) or (size, {})
        if indexed_count < len(words):
            for end in range(indexed_count, len(words)):
                index.setdefault(words[end - size : end], set()).add(words[end])
            self._indexes[sample] = len(words), index
        return index

"""Constraints against copying a corpus."""

from collections.abc import Sequence

import numpy as np

from newslm.data import EOS, hash_sentence
from newslm.generation.constraints.base import Constraint, find_rows
from newslm.generation.hypotheses import Hypothesis, HypothesisBatch
from newslm.generation.samples import SampleState
from newslm.utils.arrays import Mask


class NoveltyConstraint(Constraint):
    """No sentence is a copy from the training text, the `avoid` corpus or the same sample.

    `fingerprints` has false positives, so about 1% of new sentences are rejected too.
    """

    option = "novel"

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        table = self.table
        if hypotheses.is_fallback:  # mask every token that would complete a copy
            rows, end_ids = list(range(len(hypotheses))), [EOS, *table.terminator_ids]
        else:  # discard a copy before the search can count it as a result
            rows, end_ids = find_rows(table.is_terminator[hypotheses.last_token_id]), [EOS]
        for row in rows:
            words = table.decode_words(hypotheses.token_ids[row].tolist())
            text = "".join(words) + hypotheses.partial_word[row]
            texts = [text + table.texts[token_id] for token_id in end_ids]
            mask[row][end_ids] |= self._detect_copies(hypotheses.get_sample(row), texts)

    def finalize_hypothesis(self, hypothesis: Hypothesis) -> Hypothesis | None:
        [is_copy] = self._detect_copies(hypothesis.sample, ["".join(hypothesis.words)])
        return None if is_copy else hypothesis

    def _detect_copies(self, sample: SampleState, texts: Sequence[str]) -> Mask:
        """Return whether each text completes the sample's current sentence to a known one."""
        prefix = "".join(sample.sentence_prefix)
        # Omitting the period does not make a sentence new, so each text has two hashes.
        hashes = [
            hash_sentence([prefix, variant])
            for text in texts
            for variant in (text, text.removesuffix("。") + "。")
        ]
        hash_array = np.array(hashes)
        is_known = self.fingerprints.contains(hash_array)
        if sample.sentence_hashes:
            is_known |= [value in sample.sentence_hashes for value in hashes]
        if self.avoid_index:
            is_known |= self.avoid_index.sentence_hashes.contains(hash_array)
        return is_known[::2] | is_known[1::2]


class MaxCopied(Constraint):
    """No n-gram of more than `max_copied` words occurs in the `avoid` corpus."""

    option = "max_copied"

    def is_enabled(self) -> bool:
        return self.avoid_index is not None

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        assert self.avoid_index
        for row, partial_word in enumerate(hypotheses.partial_word):
            ngram = hypotheses.get_last_words(row, self.config.max_copied)
            if len(ngram) == self.config.max_copied:
                next_words = self.avoid_index.find_next_words(ngram)
                mask[row, self.table.find_final_ids(next_words, partial_word)] = True

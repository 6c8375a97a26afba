"""Constraints on how tokens form words."""

from newslm.generation.constraints.base import Constraint, find_rows, force_tokens
from newslm.generation.hypotheses import HypothesisBatch
from newslm.utils.arrays import Mask

MAX_WORD_CHARS = 64  # greedy decoding could otherwise extend one word indefinitely


class CanonicalTokenization(Constraint):
    """Allows only the token sequences that `Vocabulary.encode` produces for known text."""

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        table = self.table
        mask[:, table.reserved_ids] = True
        for row in find_rows(hypotheses.in_word):
            partial_word, row_mask = hypotheses.partial_word[row], mask[row]
            row_mask |= table.cannot_continue_word
            if token_ids := table.noncanonical_ids.get(partial_word):
                row_mask[token_ids] = True
            if len(partial_word) >= MAX_WORD_CHARS:
                row_mask |= table.is_continuation


class WordCompletion(Constraint):
    """If the prompt stops inside a word, the first token completes that word."""

    option = "complete_word"

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        if hypotheses.step == 0:
            for row in range(len(hypotheses)):
                if prefix := hypotheses.get_sample(row).word_prefix:
                    force_tokens(mask[row], self.table.find_completion_ids(prefix))

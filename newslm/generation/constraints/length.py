"""Length limits. The upper limits reserve enough length to close the open brackets."""

import numpy as np

from newslm.data import EOS
from newslm.generation.constraints.base import Constraint, find_rows
from newslm.generation.hypotheses import MIN_ENDING_LOG_PROB, Hypothesis, HypothesisBatch
from newslm.generation.samples import SampleState
from newslm.generation.token_table import TokenTable
from newslm.utils.arrays import Ints, Mask
from newslm.utils.errors import NewslmError


class MinLength(Constraint):
    option = "min_length"

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        min_length = self.config.min_length
        for row in find_rows(hypotheses.word_count < min_length):
            mask[row, EOS] = True
            word_count = hypotheses.word_count[row]
            # A terminator alone is not a sentence, even with min_length=1.
            is_empty = not (word_count or hypotheses.get_sample(row).sentence_prefix)
            if is_empty or word_count + 1 < min_length:
                mask[row, self.table.find_sentence_end_ids(hypotheses.bracket_depth[row])] = True


class _UpperLimit(Constraint):
    """Masks each token whose cost exceeds the remaining budget of its hypothesis."""

    def set_costs(self, costs: Ints) -> None:
        self.costs, self.max_cost = costs, int(costs.max())

    def compute_budgets(self, hypotheses: HypothesisBatch) -> Ints:
        raise NotImplementedError

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        budgets = self.compute_budgets(hypotheses)
        for row in find_rows(budgets < self.max_cost):
            mask[row] |= self.costs > budgets[row]


class MaxLength(_UpperLimit):
    option = "max_length"

    def build_tables(self) -> None:
        costs = 1 + self.table.depth_changes
        costs[EOS] = 0
        self.set_costs(costs)

    def compute_budgets(self, hypotheses: HypothesisBatch) -> Ints:
        # word_count includes a partial word, so the tokens that complete it cost nothing.
        used = hypotheses.word_count + hypotheses.bracket_depth - hypotheses.in_word
        return self.config.max_length - used

    def finalize_hypothesis(self, hypothesis: Hypothesis) -> Hypothesis:
        is_at_limit = len(hypothesis.words) == self.config.max_length
        return _mark_truncated(self.table, hypothesis) if is_at_limit else hypothesis


class MaxChars(_UpperLimit):
    """The sentences of a sample divide the characters that its prompt leaves of `max_chars`."""

    option = "max_chars"

    def build_tables(self) -> None:
        table = self.table
        self._bracket_chars = table.count_chars("」")
        self.set_costs(
            table.char_counts + table.depth_changes * self._bracket_chars + table.is_continuation
        )
        self._extra_chars = {text: self._count_extra_chars(text) for text in self.config.include}

    def check_prompt(self, sample: SampleState) -> None:
        if sample.remaining_chars <= 0:
            raise NewslmError(
                f"max_chars={self.config.max_chars} includes prompt={sample.prompt!r:.40} and "
                f"is too small for sentences={self.config.sentences}; increase max_chars"
            )

    def compute_budgets(self, hypotheses: HypothesisBatch) -> Ints:
        limits = np.array(list(map(self._get_limit, hypotheses.samples)))
        used = self.table.char_counts[hypotheses.token_ids].sum(1)
        reserved = hypotheses.bracket_depth * self._bracket_chars
        budgets: Ints = limits[hypotheses.sample_index] - used - reserved
        return budgets

    def finalize_hypothesis(self, hypothesis: Hypothesis) -> Hypothesis | None:
        # char_counts is only an estimate for a tokenizer that has its own join method.
        if len(hypothesis.text) > hypothesis.sample.remaining_chars:
            return None
        used = self.table.char_counts[list(hypothesis.token_ids)].sum()
        budget = self._get_limit(hypothesis.sample) - used
        if budget < self._bracket_chars or (budget < self.max_cost and not hypothesis.is_complete):
            return _mark_truncated(self.table, hypothesis)
        return hypothesis

    def _get_limit(self, sample: SampleState) -> int:
        """Return the maximum sum of `char_counts` over the current sentence's tokens."""
        limit = sample.remaining_chars + len(sample.word_prefix)
        if sample.generated_count:
            return limit
        return limit - sum(n for text, n in self._extra_chars.items() if text not in sample.prompt)

    def _count_extra_chars(self, phrase: str) -> int:
        """Return how much longer an included phrase is than the text of its tokens."""
        table, spans = self.table, self.table.vocab.get_spans(phrase)
        token_ids = table.vocab.encode(word for word, _, _ in spans)
        phrase_chars = max(len(phrase), sum(table.count_chars(phrase[i:j]) for _, i, j in spans))
        return max(0, phrase_chars - int(table.char_counts[token_ids].sum()))


def _mark_truncated(table: TokenTable, hypothesis: Hypothesis) -> Hypothesis:
    """Mark a hypothesis at a limit as truncated, unless it ends with a plausible period."""
    has_period = table.is_period[list(hypothesis.token_ids[-2:])].any()
    # The limit can also force the token before the period, as in 首相た。
    is_plausible = min(hypothesis.token_log_probs[-3:-1], default=0) >= MIN_ENDING_LOG_PROB
    return hypothesis._replace(truncated=not (has_period and is_plausible))

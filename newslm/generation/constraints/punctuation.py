"""Constraints on brackets and on the end of a sentence."""

from functools import cache

import numpy as np
import torch
from torch import Tensor

from newslm.data import EOS
from newslm.generation.constraints.base import (
    Constraint,
    SoftConstraint,
    build_index,
    find_rows,
    force_tokens,
)
from newslm.generation.hypotheses import HypothesisBatch
from newslm.generation.samples import SampleState
from newslm.utils.arrays import Ints, Mask
from newslm.utils.errors import NewslmError


class BalancedBrackets(SoftConstraint):
    """Every bracket closes before the sentence ends, and only an open bracket closes."""

    option = "balance_brackets"
    only_reassigns_masked_scores = True

    def build_tables(self) -> None:
        table, banned = self.table, list(map(self.table.normalize_text, self.config.banned))
        # The lowest id, which is the most frequent word, that closes each bracket.
        self._closing_ids = {
            consumed: token_id
            for token_id, (consumed, opened) in reversed(table.brackets.items())
            if not (opened or table.is_continuation[token_id])
            and not any(phrase in table.normalized_texts[token_id] for phrase in banned)
        }
        self._get_invalid_ids = cache(self._find_invalid_ids)

    def check_prompt(self, sample: SampleState) -> None:
        for bracket in sample.expected_closing_brackets:
            if bracket not in self._closing_ids:
                raise NewslmError(
                    f"prompt={sample.prompt!r:.40} needs a closing {bracket}, which is banned or "
                    "not in the vocabulary; close it in the prompt, or pass balance_brackets=False"
                )

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        for row, expected in enumerate(hypotheses.expected_closing_brackets.tolist()):
            mask[row][self._get_invalid_ids(expected)] = True

    def find_adjusted_rows(self, hypotheses: HypothesisBatch) -> Ints:
        rows = self.table.is_terminator[hypotheses.last_token_id].nonzero()[0]
        return rows[hypotheses.bracket_depth[rows] > 0] if len(rows) else rows

    def adjust_scores(self, hypotheses: HypothesisBatch, rows: Ints, scores: Tensor) -> None:
        # After a terminator inside brackets, the closing bracket is at least as probable as
        # </s>. Otherwise a model that has lost track of the bracket would run to max_length.
        expected = hypotheses.expected_closing_brackets
        index = build_index({row: [self._closing_ids[expected[row][0]]] for row in rows}, scores)
        scores[index] = torch.maximum(scores[index], scores[index[0], EOS])

    def _find_invalid_ids(self, expected: str) -> Ints:
        """Return the ids that close another bracket, open an unclosable one, or end too early."""
        token_ids = [
            token_id
            for token_id, (consumed, opened) in self.table.brackets.items()
            if not expected.startswith(consumed)
            or (consumed and opened)
            or not self._closing_ids.keys() >= set(opened)
        ]
        return np.array([*token_ids, EOS] if expected else token_ids, np.int64)


class StopAtPeriod(Constraint):
    """A period ends the sentence, unless another constraint masks `</s>`."""

    option = "stop_at_period"

    def mask_tokens(self, hypotheses: HypothesisBatch, mask: Mask) -> None:
        for row in find_rows(self.table.is_period[hypotheses.last_token_id]):
            if not mask[row, EOS]:
                force_tokens(mask[row], [EOS])

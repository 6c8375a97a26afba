"""Hypotheses: the candidate texts of the sentence that is being generated, without its prompt."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from newslm.data import EOS, PAD
from newslm.generation.samples import SampleState
from newslm.generation.token_table import TokenTable, Words
from newslm.utils.arrays import Floats, Ints, Mask

Strings = NDArray[np.object_]

# An ending below 0.5% is one that a search or a constraint forced, as in 首相は。
MIN_ENDING_LOG_PROB = float(np.log(0.005))


class Expansions(NamedTuple):
    """The result of one search step. A hypothesis may have any number of expansions."""

    rows: Ints
    """The hypothesis that each expansion extends."""
    token_ids: Ints
    log_probs: Floats
    """The model's own log-probability of each token."""
    scores: Floats
    """The search's score of each extended hypothesis. Minus infinity discards it."""


class Hypothesis(NamedTuple):
    """A hypothesis that has ended with `</s>`."""

    sample: SampleState
    sample_index: int
    token_ids: tuple[int, ...]
    """Including the final `</s>`."""
    token_log_probs: tuple[float, ...]
    words: Words
    text: str
    log_prob: float
    score: float
    is_complete: bool
    """Whether the model considers the end of the sentence plausible."""
    truncated: bool = False
    """Whether it ended because of a constraint, usually `max_length` or `max_chars`."""


@dataclass(eq=False)
class HypothesisBatch:
    """The unfinished hypotheses. Every array has one row for each, and none is modified."""

    table: TokenTable
    samples: Sequence[SampleState]
    is_fallback: bool
    """Whether resampling has failed repeatedly, or cannot help a deterministic search."""

    sample_index: Ints
    """The index into `samples`."""
    parent_row: Ints
    """The row in the previous step's batch."""
    expansion_index: Ints
    """The index into the previous step's `Expansions`."""
    token_ids: Ints
    """Of shape (rows, steps)."""
    token_log_probs: Floats
    """The model's own log-probability of each of `token_ids`."""
    last_token_id: Ints
    """`PAD` before the first token."""
    log_prob: Floats
    """The sum of `token_log_probs`."""
    score: Floats
    """The score that the search assigned in the previous step."""
    word_count: Ints
    """Including a partial word."""
    in_word: Mask
    """Whether the last token is a continuation token."""
    partial_word: Strings
    """The characters of the incomplete last word, if `in_word`."""
    bracket_depth: Ints
    expected_closing_brackets: Strings
    """The innermost first."""

    @classmethod
    def create_empty(
        cls, table: TokenTable, samples: Sequence[SampleState], is_fallback: bool
    ) -> Self:
        """Return one hypothesis without tokens for each sample."""
        count = len(samples)
        expected = [sample.expected_closing_brackets for sample in samples]
        return cls(
            table,
            samples,
            is_fallback,
            sample_index=np.arange(count),
            parent_row=np.arange(count),
            expansion_index=np.arange(count),
            token_ids=np.empty((count, 0), np.int64),
            last_token_id=np.full(count, PAD),
            token_log_probs=np.empty((count, 0)),
            log_prob=np.zeros(count),
            score=np.zeros(count),
            word_count=np.zeros(count, np.int64),
            in_word=np.zeros(count, np.bool_),
            partial_word=np.full(count, "", object),
            bracket_depth=np.array(list(map(len, expected))),
            expected_closing_brackets=np.array(expected, object),
        )

    def __len__(self) -> int:
        return len(self.sample_index)

    @property
    def step(self) -> int:
        """The number of tokens in each hypothesis."""
        return int(self.token_ids.shape[1])

    @cached_property
    def words(self) -> list[Words]:
        """The complete words of each hypothesis."""
        return list(map(self.table.decode_words, self.token_ids.tolist()))

    def get_sample(self, row: int) -> SampleState:
        return self.samples[self.sample_index.item(row)]

    def get_last_words(self, row: int, count: int) -> Words:
        """Return up to `count` last complete words, including the prompt and earlier sentences."""
        return (self.get_sample(row).words[-count:] + self.words[row])[-count:] if count else ()

    def select_rows(self, rows: Ints) -> Self:
        arrays: dict[str, Any] = {
            name: value[rows] for name, value in vars(self).items() if isinstance(value, np.ndarray)
        }
        return replace(self, **arrays)

    def extend_rows(self, expansions: Expansions, indices: Ints) -> "HypothesisBatch":
        """Return the next step's batch: one row for each of the `expansions` at `indices`."""
        table = self.table
        rows, token_ids = expansions.rows[indices], expansions.token_ids[indices]
        log_probs = expansions.log_probs[indices]

        in_word, partial_word = table.is_continuation[token_ids], np.empty(len(rows), object)
        partial_word.fill("")
        for row in in_word.nonzero()[0].tolist():
            partial_word[row] = self.partial_word[rows[row]] + table.texts[token_ids[row]]

        depth, expected = self.bracket_depth[rows], self.expected_closing_brackets[rows]
        for row in table.has_bracket[token_ids].nonzero()[0].tolist():
            consumed, opened = table.brackets[token_ids.item(row)]
            expected[row] = opened + expected[row][len(consumed) :]
            depth[row] = len(expected[row])

        return HypothesisBatch(
            table,
            self.samples,
            self.is_fallback,
            sample_index=self.sample_index[rows],
            parent_row=rows,
            expansion_index=indices,
            token_ids=_append_column(self.token_ids, rows, token_ids),
            last_token_id=token_ids,
            token_log_probs=_append_column(self.token_log_probs, rows, log_probs),
            log_prob=self.log_prob[rows] + log_probs,
            score=expansions.scores[indices],
            word_count=self.word_count[rows] + ~self.in_word[rows],
            in_word=in_word,
            partial_word=partial_word,
            bracket_depth=depth,
            expected_closing_brackets=expected,
        )

    def finish_row(self, expansions: Expansions, index: int) -> Hypothesis:
        """Return the hypothesis that the `</s>` expansion at `index` ends."""
        row, end_log_prob = expansions.rows.item(index), expansions.log_probs.item(index)
        sample, token_ids = self.get_sample(row), self.token_ids[row].tolist()
        words = self.table.decode_words(token_ids)
        has_terminator = self.table.is_terminator[self.last_token_id[row]]
        token_log_probs = (*self.token_log_probs[row].tolist(), end_log_prob)
        ending_log_prob = token_log_probs[-2 if has_terminator else -1]
        return Hypothesis(
            sample=sample,
            sample_index=self.sample_index.item(row),
            token_ids=(*token_ids, EOS),
            token_log_probs=token_log_probs,
            words=words,
            text=sample.join_words(words),
            log_prob=self.log_prob.item(row) + end_log_prob,
            score=expansions.scores.item(index),
            is_complete=ending_log_prob >= MIN_ENDING_LOG_PROB,
        )


def _append_column(matrix: NDArray[Any], rows: Ints, column: NDArray[Any]) -> NDArray[Any]:
    return np.concatenate([matrix.take(rows, 0), column[:, None]], 1)

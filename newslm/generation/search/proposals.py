"""Drawing the next tokens that the default search considers, and resolving them to words."""

from collections.abc import Sequence
from itertools import chain
from typing import NamedTuple

import numpy as np

from newslm.config import SampleConfig
from newslm.generation.distribution import NextTokenDistribution
from newslm.generation.filters import apply_sampling_filters, sample_tokens
from newslm.generation.hypotheses import HypothesisBatch
from newslm.generation.rerankers import CorpusStatistics
from newslm.model.features.words import WordFeatures
from newslm.utils.arrays import Floats, Ints, Mask


class Draws(NamedTuple):
    """The distinct (row, token) pairs that were drawn and that no constraint forbids."""

    rows: Ints
    token_ids: Ints
    counts: Ints
    """How often each pair was drawn."""
    log_probs: Floats
    """The model's own."""
    adjusted_log_probs: Floats
    """After the soft constraints."""


def draw_tokens(
    distribution: NextTokenDistribution,
    sample_index: Ints,
    config: SampleConfig,
    count: int,
    rng: np.random.Generator,
) -> Draws:
    """Draw `count` tokens for each row, with replacement."""
    predictor, mask = distribution.predictor, distribution.mask
    if not (config.has_filter or distribution.adjusted_rows):
        # The predictor samples without constraints, which skips most of the output layer.
        temperature = config.temperature or 1.0
        drawn_ids, log_probs = predictor.sample_tokens(distribution.state, rng, temperature, count)
        rows, token_ids, counts, indices = _count_allowed_draws(drawn_ids, mask)
        # A constraint that forces an improbable token rejects every draw of its row.
        if np.isin(sample_index, sample_index[rows]).all():
            log_probs = log_probs.take(indices)
            return Draws(rows, token_ids, counts, log_probs, log_probs)
    weights = apply_sampling_filters(distribution.scores, config)
    drawn_ids = sample_tokens(weights, count, rng).cpu().numpy()
    rows, token_ids, counts, _ = _count_allowed_draws(drawn_ids, mask)
    adjusted = distribution.scores.cpu().numpy()[rows, token_ids].clip(max=0)
    return Draws(rows, token_ids, counts, distribution.gather_log_probs(rows, token_ids), adjusted)


def _count_allowed_draws(drawn_ids: Ints, mask: Mask) -> tuple[Ints, Ints, Ints, Ints]:
    """Return the rows, token ids, counts and flat indices of the distinct unmasked draws."""
    row_count, vocab_size = mask.shape
    pairs = np.arange(row_count)[:, None] * vocab_size + drawn_ids
    pairs, indices, counts = np.unique(pairs, return_index=True, return_counts=True)
    is_allowed = ~mask.take(pairs)
    rows, token_ids = np.divmod(pairs[is_allowed], vocab_size)
    return rows, token_ids, counts[is_allowed], indices[is_allowed]


class WordResolver:
    """Finds the word that a token completes.

    Character fallback can produce non-words, so it is valid only for the words of `sentences`.
    """

    def __init__(self, statistics: CorpusStatistics, sentences: Sequence[Sequence[str]]) -> None:
        self._statistics = statistics
        tables = (statistics.describe_sentence(words).T for words in sentences)
        self._known_words = dict(zip(chain(*sentences), chain(*tables), strict=True))
        self._known_prefixes = {
            word[:length] for word in self._known_words for length in range(1, len(word))
        }

    def resolve_words(
        self, hypotheses: HypothesisBatch, rows: Ints, token_ids: Ints
    ) -> tuple[WordFeatures, Mask]:
        """Return each token's word, and whether that word, or partial word, is valid."""
        table, is_valid = (
            self._statistics.word_table[:, token_ids],
            self._statistics.is_word[token_ids],
        )
        is_valid &= ~hypotheses.in_word[rows]
        if self._known_words and len(indices := np.flatnonzero(~is_valid)):
            fallback_ids = token_ids[indices]
            texts = hypotheses.partial_word[rows[indices]] + hypotheses.table.texts[fallback_ids]
            continues = hypotheses.table.is_continuation[fallback_ids].tolist()
            for index, text, is_partial in zip(indices.tolist(), texts, continues, strict=True):
                if is_partial:
                    is_valid[index] = text in self._known_prefixes
                elif text in self._known_words:
                    table[:, index], is_valid[index] = self._known_words[text], True
        return WordFeatures(*table), is_valid

"""The corrections that keep the search from collapsing onto frequent phrases."""

import numpy as np

from newslm.generation.rerankers.base import Costs, Proposals, Reranker, RerankerContext
from newslm.model.features.words import WordFeatures
from newslm.utils.arrays import Ints

# These give about 90% of distinct character 6-grams in 100 samples, on each of five corpora.
_PHRASE_CHARS = 6
_MIN_RATE = 0.0006  # occurrences per sentence, below which a phrase is free
_LINEAR_WEIGHT, _QUADRATIC_WEIGHT = 0.17, 0.05  # for each nat above that, and each character
_MAX_TOKEN_CHARS = 3  # a longer token is penalized as one of this length
_START_LOG_RATE = -3.0  # of the prompt; below 0, because improbable openings lead to more errors
# The numbers of frequent words at which the weights and the minimum rate apply unscaled.
_WEIGHT_WORD_COUNT, _RATE_WORD_COUNT = 4000, 1800
_MIN_WORD_COUNT, _MAX_WORD_COUNT = 400, 7000
_FALLBACK_WEIGHT = 10.0
_LABEL_GUIDANCE_OFFSET = 0.8  # in nats
_DROPOUT_LOG_RATE, _DROPOUT_PENALTY = np.log(0.004), 3.0
_PREDICTABILITY_WEIGHT, _MIN_SURPRISAL = 1.6, 3.0  # for each nat below the minimum


class PhraseFrequency(Reranker):
    """Penalizes each token by the corpus frequency of the phrase that it ends.

    A frequent phrase has no errors, so the other rerankers would overrepresent it. Its frequency
    is estimated as that of its first token, times the model's probabilities of the others.
    """

    def __init__(self, context: RerankerContext) -> None:
        super().__init__(context)
        statistics, samples = self.statistics, context.samples
        # Column k describes each row's last k + 1 tokens.
        shape = len(samples), _PHRASE_CHARS
        self._log_rates = self._next_log_rates = np.full(shape, _START_LOG_RATE)
        self._lengths = self._next_lengths = np.zeros(shape, np.int64)

        # Collapse is stronger with few frequent words, and with many rare ones that are excluded.
        word_count = min(max(statistics.frequent_word_count, _MIN_WORD_COUNT), _MAX_WORD_COUNT)
        self._scale = (_WEIGHT_WORD_COUNT / word_count) ** 0.65
        self._scale *= 1 + _FALLBACK_WEIGHT * statistics.fallback_fraction
        self._min_log_rate = np.log(_MIN_RATE * max(1, word_count / _RATE_WORD_COUNT))
        # A label's phrases are more frequent in its part of the corpus than in the whole, and label
        # guidance amplifies them further.
        if label_fraction := statistics.label_fractions.get(context.config.label or ""):
            self._min_log_rate += np.log(label_fraction) / 2 - _LABEL_GUIDANCE_OFFSET

    def add_costs(self, proposals: Proposals, costs: Costs) -> None:
        rows, token_ids, log_probs = proposals.rows, proposals.token_ids, proposals.log_probs
        char_counts = self.statistics.char_counts[token_ids]
        log_rates = self._log_rates[rows, :-1] + log_probs[:, None]
        lengths = self._lengths[rows, :-1] + char_counts[:, None]
        self._next_log_rates = np.column_stack([self.statistics.log_rates[token_ids], log_rates])
        self._next_lengths = np.column_stack([char_counts, lengths])

        columns = np.count_nonzero(self._next_lengths[:, :-1] < _PHRASE_CHARS, axis=1)
        phrase_log_rates = self._next_log_rates[np.arange(len(rows)), columns]
        excess = np.maximum(phrase_log_rates - self._min_log_rate, 0)
        char_costs = self._scale * (_LINEAR_WEIGHT + _QUADRATIC_WEIGHT * excess) * excess
        costs.prior += char_costs * np.minimum(char_counts, _MAX_TOKEN_CHARS)

    def keep_proposals(self, indices: Ints) -> None:
        self._log_rates, self._lengths = self._next_log_rates[indices], self._next_lengths[indices]


class WordDropout(Reranker):
    """Penalizes a random half of the frequent content words, a different one for each sample.

    This bounds the fraction of samples that any one phrase can dominate.
    """

    def __init__(self, context: RerankerContext) -> None:
        super().__init__(context)
        self._salts = context.rng.integers(2**62, size=len(context.samples)) | 1

    def add_costs(self, proposals: Proposals, costs: Costs) -> None:
        is_dropped = proposals.features.word.word_hash * self._salts[proposals.sample_index] < 0
        is_dropped &= self.statistics.log_rates[proposals.token_ids] > _DROPOUT_LOG_RATE
        costs.prior += _DROPOUT_PENALTY * (is_dropped & proposals.features.is_content)


class NameContinuation(Reranker):
    """Penalizes predictable content words if the prompt has a person's name.

    The model knows little about a name, so the most formulaic continuation, such as an obituary,
    has the fewest errors. It is rare in the corpus, but unusually predictable.
    """

    def __init__(self, context: RerankerContext) -> None:
        super().__init__(context)
        has_name = {
            prefix: WordFeatures(*self.statistics.describe_sentence(prefix)).is_name().any()
            for prefix in {sample.sentence_prefix for sample in context.samples}
        }
        self._has_name = np.array([has_name[sample.sentence_prefix] for sample in context.samples])

    def add_costs(self, proposals: Proposals, costs: Costs) -> None:
        predictability = np.maximum(_MIN_SURPRISAL + proposals.log_probs, 0)
        follows_name = self._has_name[proposals.sample_index] & proposals.features.is_content
        costs.prior += _PREDICTABILITY_WEIGHT * predictability * follows_name

"""The target length of a sentence, and the costs that steer a hypothesis toward it."""

import numpy as np

from newslm.generation.rerankers.base import Costs, Proposals, Reranker, RerankerContext
from newslm.model.features.pos_tags import Role
from newslm.utils.arrays import Floats

# Of the corpus's median length. Each further clause is another opportunity for an error.
_MIN_TARGET_FRACTION, _MAX_TARGET_FRACTION = 0.64, 0.67
_MAX_LIMIT_FRACTION = 0.6  # of max_length or max_chars, so that the sentence can end within them
_PREDICATE_CHARS = 6  # the typical length of a final predicate
_SHORTFALL_COST = 3.0  # for each character by which a sentence misses its target
_OVERRUN_COST = 0.1  # for each token beyond the target
_LATE_NOUN_COST = 0.05  # for each character by which the predicate is overdue
_LATE_SUBJECT_COST = 4.0  # at the target, and in proportion before it


def draw_target_lengths(context: RerankerContext) -> Floats:
    """Return the number of characters to generate for each sample."""
    statistics, config, samples, rng = context
    fractions = rng.uniform(_MIN_TARGET_FRACTION, _MAX_TARGET_FRACTION, len(samples))
    targets = statistics.get_median_length(config.label) * fractions
    targets -= [len("".join(sample.sentence_prefix)) for sample in samples]
    targets = np.minimum(targets.clip(_PREDICATE_CHARS), _MAX_LIMIT_FRACTION * _get_limits(context))
    return np.maximum(targets, config.min_length * statistics.mean_word_length)


class TargetLength(Reranker):
    """Penalizes ending before the target, and postponing the subject or the predicate."""

    def __init__(self, context: RerankerContext) -> None:
        super().__init__(context)
        self._late_noun_costs = np.maximum(_LATE_NOUN_COST, _PREDICATE_CHARS / _get_limits(context))
        median_length = self.statistics.get_median_length(context.config.label)
        self._typical_target = max(1, _MIN_TARGET_FRACTION * median_length)

    def add_costs(self, proposals: Proposals, costs: Costs) -> None:
        features, remaining = proposals.features, proposals.remaining_chars
        costs.prior += _SHORTFALL_COST * np.maximum(remaining, 0) * features.is_final
        costs.prior += _OVERRUN_COST * (remaining < 0)
        overdue_chars = np.maximum(_PREDICATE_CHARS - remaining, 0)
        is_noun = features.is_nominal | ~proposals.ends_word
        costs.lookahead += self._late_noun_costs[proposals.sample_index] * overdue_chars * is_noun
        is_subject = (
            features.word.has_role(Role.TOPIC | Role.NOMINATIVE) & features.is_case_particle
        )
        progress = (1 - remaining / self._typical_target).clip(0, 2)
        lacks_subject = ~is_subject & (features.state.has_subject == 0)
        costs.lookahead += _LATE_SUBJECT_COST * progress * lacks_subject


def _get_limits(context: RerankerContext) -> Floats:
    """Return the approximate number of characters that the length limits allow for each sample."""
    word_limit = context.config.max_length * context.statistics.mean_word_length
    return np.array([max(1, min(word_limit, s.remaining_chars)) for s in context.samples], float)

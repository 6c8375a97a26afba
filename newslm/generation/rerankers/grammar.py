"""Errors that the feature index and the rules of Japanese syntax indicate."""

import numpy as np

from newslm.generation.rerankers.base import (
    HARD_PENALTY,
    Costs,
    Proposals,
    Reranker,
    RerankerContext,
)
from newslm.model.features import FeatureIndex
from newslm.model.features.extraction import FeatureExtractor
from newslm.model.features.pos_tags import Role
from newslm.model.features.words import END
from newslm.utils.arrays import Floats, Ints

# In nats. The weights come from a logistic regression on model-labelled samples of five corpora,
# adjusted by blind comparisons.
UNSEEN_PENALTIES = {
    "word_after_class": 1.2,
    "class_trigram": 1.0,
    "class_5gram": 0.25,
    "frame_4gram": 0.3,
    "frame_6gram": 0.25,
    "compound_prefix": 0.6,
    "genitive": 0.6,
    "modified_noun": 2.3,
    "subject": 1.7,
    "final_class_bigram": HARD_PENALTY,
    "final_class_trigram": 10.0,
    "argument": 1.1,
}
# For each counted feature: the fraction of its predicate's documents below which it is
# penalized, and the penalty for each nat below that.
RARITY_PENALTIES = {
    "subject_type": (0.4, 3.5),
    "last_particle": (0.3, 3.0),
    "complement": (0.5, 1.2),
}
RULE_PENALTIES = {
    "repeated_word": 4.0,
    "repeated_bigram": 5.0,
    "repeated_counter": 4.0,
    "repeated_particle": 3.5,
    "repeated_attribution": 8.0,
    "second_topic": 5.0,
    "light_verb": 2.2,
    "copula": 1.2,
    "missing_subject": 7.5,
    "extra_subject": 10.0,
    "missing_predicate": HARD_PENALTY,
}
OTHER_WEIGHTS = {
    "association": 0.6,
    "unindexed_word": 0.5,
    "rare_predicate": 2.0,
    "number": 1.0,
    "parenthesis": 2.0,
    "argument": 0.15,
    "link": 0.5,
    "verb": 0.3,
    "open_argument": 1.0,
    "competing_subjects": 4.0,
}
_MAX_RARITY = 3.0  # in nats


class FeatureScorer(Reranker):
    """Penalizes rule violations, and features that are rare in the training text."""

    def __init__(self, context: RerankerContext) -> None:
        super().__init__(context)
        # For each row, the cost of its topic if its latest predicate turns out to be the last.
        self._topic_costs = self._next_topic_costs = np.zeros(len(context.samples))

    def add_costs(self, proposals: Proposals, costs: Costs) -> None:
        features, ends_word = proposals.features, proposals.ends_word
        state, word, violations = features.state, features.word, features.detect_violations()
        error = _sum_weighted(RULE_PENALTIES, [violations[name] for name in RULE_PENALTIES])
        if self.statistics.requires_terminator:
            error += HARD_PENALTY * (features.is_final & (word.word_hash == END))
        topic_costs = self._topic_costs[proposals.rows]
        if index := self.statistics.index:
            index_error, subject_costs = _score_features(index, features)
            association = self.statistics.measure_association(
                word, state.content_words, state.content_frequencies, features.find_paired_words()
            )
            error += index_error
            error -= OTHER_WEIGHTS["association"] * association * ~violations["repeated_word"]
            error += OTHER_WEIGHTS["unindexed_word"] * (features.is_content & (word.frequency == 0))
            is_main = features.is_main_predicate & ends_word
            topic_costs = np.where(is_main, subject_costs * features.may_take_topic, topic_costs)
        self._next_topic_costs = topic_costs
        costs.error += error * ends_word
        # Dates and further arguments are low-risk, so they would otherwise fill the sentence.
        costs.prior += OTHER_WEIGHTS["number"] * word.has_role(Role.NUMBER)
        costs.prior += OTHER_WEIGHTS["parenthesis"] * word.has_role(Role.OPEN_PARENTHESIS)
        costs.prior += OTHER_WEIGHTS["link"] * word.has_role(Role.LINK)
        costs.prior -= OTHER_WEIGHTS["verb"] * (features.is_content & features.is_predicate)
        costs.prior += OTHER_WEIGHTS["argument"] * features.is_case_particle

        # Without the lookahead, postponing the predicate would always beat generating it.
        open_arguments = np.count_nonzero(state.particles, axis=0) * ~features.is_predicate
        has_nominative = (state.nominative[0] != 0) & ~features.is_main_predicate
        has_nominative |= word.has_role(Role.NOMINATIVE) & features.is_case_particle
        costs.lookahead += (
            OTHER_WEIGHTS["open_argument"] * (open_arguments + features.is_case_particle)
            + OTHER_WEIGHTS["competing_subjects"] * (has_nominative & (state.topic[0] != 0))
            + topic_costs * (0.7 * word.has_role(Role.PREDICATE | Role.AUXILIARY))
        )

    def keep_proposals(self, indices: Ints) -> None:
        self._topic_costs = self._next_topic_costs[indices]


def _score_features(index: FeatureIndex, features: FeatureExtractor) -> tuple[Floats, Floats]:
    """Return the cost of the active features, and the cost of the subject even if inactive."""
    plain = features.extract_features()
    keys, is_active = map(np.array, zip(*(plain[name] for name in UNSEEN_PENALTIES), strict=True))
    is_unseen = ~index.contains(keys)
    error = _sum_weighted(UNSEEN_PENALTIES, is_unseen & is_active)
    subject_costs = UNSEEN_PENALTIES["subject"] * is_unseen[list(UNSEEN_PENALTIES).index("subject")]

    columns = np.flatnonzero(features.is_predicate | features.is_final)
    if index.is_thresholded and len(columns):
        counted = features.extract_counted_features()
        fields = np.array([counted[name] for name in RARITY_PENALTIES])[..., columns]
        counts, context_counts = index.estimate_counts(fields[:, :2]).swapaxes(0, 1)
        fractions, weights = np.array(list(RARITY_PENALTIES.values())).T[..., None]
        rarity = np.log((fractions * context_counts + 1) / (counts + 1)).clip(0, _MAX_RARITY)
        penalties = weights * rarity
        # The index cannot validate the subject of a predicate that it has no subjects for.
        penalties[0] += OTHER_WEIGHTS["rare_predicate"] * (counts[0] == 0)
        error[columns] += (penalties * fields[:, 2]).sum(0)
        subject_costs[columns] += penalties[0]
    return error, subject_costs


def _sum_weighted(weights: dict[str, float], values: object) -> Floats:
    # `@` would start the BLAS thread pool.
    total: Floats = np.einsum("k,kn->n", list(weights.values()), np.asarray(values, np.float64))
    return total

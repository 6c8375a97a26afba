"""Errors that the language model's own probabilities indicate."""

import numpy as np

from newslm.generation.rerankers.base import Costs, Proposals, Reranker
from newslm.model.features.pos_tags import Role

# Any name or number fits its context, but an improbable particle or inflection is an error.
WEIGHTS = {
    "function_word_surprisal": 0.3,
    "function_word_regret": 0.8,
    "predicate_surprisal": 0.25,
    "affix_surprisal": 0.2,
    "content_word_irrelevance": 0.65,
}
_FREE_REGRET = 1.5  # in nats, below the row's most probable proposal
_MIN_RELEVANCE = 4.5  # in nats, above a content word's unigram log-probability


class ModelConfidence(Reranker):
    """Penalizes improbable function words, and content words that the context does not predict."""

    def add_costs(self, proposals: Proposals, costs: Costs) -> None:
        word, log_probs = proposals.features.word, proposals.log_probs
        is_function_word = proposals.ends_word & ~word.has_role(Role.CONTENT | Role.NOMINAL)
        is_content = proposals.ends_word & proposals.features.is_content
        best_log_probs = np.full(proposals.rows[-1] + 1, -np.inf, log_probs.dtype)
        np.maximum.at(best_log_probs, proposals.rows, log_probs)
        regret = best_log_probs[proposals.rows] - log_probs
        relevance = log_probs - self.statistics.unigram_log_probs[proposals.token_ids]
        values = {
            "function_word_surprisal": -log_probs * is_function_word,
            "function_word_regret": np.maximum(regret - _FREE_REGRET, 0) * is_function_word,
            "predicate_surprisal": -log_probs * (is_content & word.has_role(Role.PREDICATE)),
            "affix_surprisal": -log_probs * (word.roles == Role.NOMINAL),
            "content_word_irrelevance": np.maximum(_MIN_RELEVANCE - relevance, 0) * is_content,
        }
        for name, value in values.items():
            costs.error += WEIGHTS[name] * value

"""Keeping the later sentences of a sample on its subject, without repeating the earlier ones."""

import numpy as np

from newslm.generation.rerankers.base import Costs, Proposals, Reranker, RerankerContext
from newslm.generation.samples import SampleState
from newslm.model.features.extraction import combine_hashes
from newslm.model.features.pos_tags import Role
from newslm.model.features.words import WordFeatures, hash_text
from newslm.utils.arrays import Ints

_OPENING_WORDS = 60  # at the start of a sample, from which the keywords are taken
_KEYWORD_COUNT = 6
_RECENT_WORDS = 200  # whose trigrams are not repeated
_ASSOCIATION_WEIGHT = 1.0
_REPETITION_PENALTY = 4.0
# Paid once for each sentence. A name from the prompt is improbable, so it needs the larger reward.
_KEYWORD_REWARD, _PROMPT_KEYWORD_REWARD = 3, 7


class Coherence(Reranker):
    """Rewards the opening's keywords and their associates, and penalizes repeated trigrams."""

    def __init__(self, context: RerankerContext) -> None:
        super().__init__(context)
        # The hash, frequency and reward of each sample's keywords.
        self._keywords = np.zeros((3, _KEYWORD_COUNT, len(context.samples)), np.int64)
        trigrams = [np.empty(0, np.int64)]
        for sample_index, sample in enumerate(context.samples):
            earlier_words = sample.words[: len(sample.words) - len(sample.sentence_prefix)]
            if earlier_words:
                keywords = self._extract_keywords(sample, earlier_words[:_OPENING_WORDS])
                self._keywords[:, : keywords.shape[1], sample_index] = keywords
                hashes = np.array([0, 0, *map(hash_text, earlier_words[-_RECENT_WORDS:])])
                trigrams.append(combine_hashes(hashes[2:], hashes[1:-1], hashes[:-2], sample_index))
        self._earlier_trigrams = np.concatenate(trigrams)

    def add_costs(self, proposals: Proposals, costs: Costs) -> None:
        if not len(self._earlier_trigrams):
            return
        features, sample_index = proposals.features, proposals.sample_index
        state, word = features.state, features.word
        hashes, frequencies, rewards = self._keywords[:, :, sample_index]
        is_keyword = hashes == word.word_hash
        is_counted = (frequencies > 0) & ~is_keyword & features.is_content
        association = self.statistics.measure_association(word, hashes, frequencies, is_counted)
        paid = (rewards * (hashes[:, None] == state.content_words).any(1)).max(0)
        reward = np.maximum((rewards * is_keyword).max(0) - paid, 0)
        trigrams = combine_hashes(features.bigram, state.words[1], sample_index)
        is_repeated = np.isin(trigrams, self._earlier_trigrams)
        is_repeated &= features.is_content | state.follows_role(Role.CONTENT)
        error = np.where(is_repeated, _REPETITION_PENALTY, -_ASSOCIATION_WEIGHT * association)
        costs.error += error * proposals.ends_word
        costs.prior -= reward * (proposals.ends_word & (proposals.remaining_chars > 0))

    def _extract_keywords(self, sample: SampleState, opening: tuple[str, ...]) -> Ints:
        """Return the prompt's nouns and then the rarest others, in the format of `_keywords`."""
        words = WordFeatures(*self.statistics.describe_sentence(opening))
        is_noun = words.has_role(Role.CONTENT) & words.has_role(Role.NOMINAL)
        in_prompt = np.arange(len(opening)) < len(sample.prompt_words)
        order = np.lexsort((words.frequency, ~in_prompt))
        selected = order[is_noun[order]][:_KEYWORD_COUNT]
        rewards = np.where(in_prompt[selected], _PROMPT_KEYWORD_REWARD, _KEYWORD_REWARD)
        return np.array([words.word_hash[selected], words.frequency[selected], rewards])

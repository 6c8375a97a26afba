"""The default search: attempts of a particle filter, until one yields an acceptable sentence."""

from dataclasses import replace

import numpy as np

from newslm.config import SampleConfig
from newslm.data import EOS
from newslm.generation.distribution import NextTokenDistribution
from newslm.generation.hypotheses import Expansions, Hypothesis, HypothesisBatch
from newslm.generation.rerankers import CorpusStatistics, RerankerContext
from newslm.generation.rerankers.base import HARD_PENALTY
from newslm.generation.search.base import Search
from newslm.generation.search.particle_filter import ParticleFilter
from newslm.inference import Predictor, State

MAX_ATTEMPTS = 5  # before a sentence with a hard penalty, or a duplicate, is accepted
MAX_ATTEMPTS_IF_TRUNCATED = 12
# The factor per attempt. An overfit model would otherwise propose the same sentences again.
_TEMPERATURE_GROWTH = 1.15


class SequentialMonteCarlo(Search):
    """Samples are independent, except that a batch avoids returning one sentence twice."""

    has_exact_log_probs = False

    def __init__(
        self, config: SampleConfig, rng: np.random.Generator, statistics: CorpusStatistics
    ) -> None:
        super().__init__(config, rng)
        self._statistics = statistics
        self._selected_sentences: set[tuple[str, ...]] = set()

    def prepare_predictor(self, predictor: Predictor) -> Predictor:
        return predictor.approximate().prepack()

    def start_attempt(
        self, predictor: Predictor, hypotheses: HypothesisBatch, state: State, attempt: int
    ) -> State:
        config, samples = self.config, hypotheses.samples
        growth = _TEMPERATURE_GROWTH ** min(attempt, MAX_ATTEMPTS)
        config = replace(config, temperature=(config.temperature or 1) * growth)
        included_words = list(map(hypotheses.table.vocab.tokenize, config.include))
        context = RerankerContext(self._statistics, config, samples, self.rng)
        self._filter = ParticleFilter(context, included_words)

        # An article's first sentence is formulaic, so a sentence that stands alone is generated
        # as if another one had preceded it.
        rows = [row for row, sample in enumerate(samples) if sample.words == sample.sentence_prefix]
        if config.sentences > 1 or not predictor.is_stateful or not rows:
            return state
        token_ids = [[EOS, *samples[row].prompt_ids] for row in rows]
        _, shifted_state = predictor.prefill(predictor.start(len(rows)), token_ids)
        order = np.arange(len(samples))
        order[rows] = len(samples) + np.arange(len(rows))
        return predictor.reorder_state(predictor.concatenate_states([state, shifted_state]), order)

    def expand_hypotheses(
        self, hypotheses: HypothesisBatch, distribution: NextTokenDistribution
    ) -> Expansions:
        return self._filter.expand_hypotheses(hypotheses, distribution)

    def observe_finished(self, hypothesis: Hypothesis) -> None:
        best_scores, index = self._filter.best_scores, hypothesis.sample_index
        best_scores[index] = max(best_scores[index], hypothesis.score)

    def select_finished(self, finished: list[Hypothesis], attempt: int) -> list[Hypothesis]:
        if not finished:
            return []
        best = min(
            finished, key=lambda hypothesis: (self._find_defects(hypothesis), -hypothesis.score)
        )
        is_limited = any(hypothesis.truncated for hypothesis in finished)
        max_attempts = MAX_ATTEMPTS_IF_TRUNCATED if is_limited else MAX_ATTEMPTS
        if any(self._find_defects(best)) and attempt + 1 < max_attempts:
            return []
        self._selected_sentences.add(best.sample.sentence_prefix + best.words)
        return [best]

    def _find_defects(self, hypothesis: Hypothesis) -> tuple[bool, bool, bool]:
        """Return whether it is truncated, has a hard penalty, and is a duplicate."""
        words = hypothesis.sample.sentence_prefix + hypothesis.words
        is_duplicate = words in self._selected_sentences
        return hypothesis.truncated, hypothesis.score < -HARD_PENALTY / 2, is_duplicate

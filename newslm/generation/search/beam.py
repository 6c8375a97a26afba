"""Beam search, and greedy decoding as a beam of width 1."""

import math

import numpy as np

from newslm.generation.distribution import NextTokenDistribution
from newslm.generation.hypotheses import Expansions, Hypothesis, HypothesisBatch
from newslm.generation.search.base import Search
from newslm.inference import Predictor, State
from newslm.inference.beam_search import select_top_expansions

RETRY_EXTRA_WIDTH = 32


class BeamSearch(Search):
    """Keeps each sample's best hypotheses, until none can outscore the finished ones."""

    is_deterministic = True

    def start_attempt(
        self, predictor: Predictor, hypotheses: HypothesisBatch, state: State, attempt: int
    ) -> State:
        config = self.config
        self._width = (config.beam_width or 1) + (RETRY_EXTRA_WIDTH if attempt else 0)
        # One beam finds all n first sentences. After those, each sample has its own beam.
        is_first_sentence = not hypotheses.samples[0].generated_count
        self._result_count = config.n if config.beam_width and is_first_sentence else 1
        self._best_log_probs = np.full((len(hypotheses), self._result_count), -math.inf)
        return state

    def expand_hypotheses(
        self, hypotheses: HypothesisBatch, distribution: NextTokenDistribution
    ) -> Expansions:
        # Each token lowers log_prob, so a hypothesis below the worst result cannot replace it.
        can_improve = hypotheses.log_prob > self._best_log_probs.min(1)[hypotheses.sample_index]
        rows, token_ids, scores = select_top_expansions(
            distribution.scores,
            np.where(can_improve, hypotheses.score, -math.inf),
            hypotheses.sample_index,
            self._width,
        )
        return Expansions(rows, token_ids, distribution.gather_log_probs(rows, token_ids), scores)

    def observe_finished(self, hypothesis: Hypothesis) -> None:
        best = self._best_log_probs[hypothesis.sample_index]
        best[best.argmin()] = max(best.min(), hypothesis.log_prob)

    def select_finished(self, finished: list[Hypothesis], attempt: int) -> list[Hypothesis]:
        distinct = {hypothesis.token_ids: hypothesis for hypothesis in finished}.values()
        best = sorted(distinct, key=lambda hypothesis: -hypothesis.log_prob)[: self._result_count]
        return best if len(best) == self._result_count else []

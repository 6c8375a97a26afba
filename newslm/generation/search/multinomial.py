"""Ancestral sampling: one hypothesis per sample, and one random token per step."""

import math

import numpy as np
import torch
from torch import Tensor

from newslm.generation.distribution import NextTokenDistribution
from newslm.generation.filters import apply_sampling_filters, sample_tokens
from newslm.generation.hypotheses import Expansions, HypothesisBatch
from newslm.generation.search.base import Search
from newslm.inference import Predictor
from newslm.utils.arrays import Mask

_MIN_PREPACKED_SAMPLES = 8  # for fewer, copying the output matrix costs more than it saves


class MultinomialSampling(Search):
    """Samples each token from the constrained and filtered distribution."""

    @property
    def _needs_all_scores(self) -> bool:
        return self.config.has_filter or self.config.repetition_penalty > 1

    def prepare_predictor(self, predictor: Predictor) -> Predictor:
        is_faster = self._needs_all_scores or self.config.n >= _MIN_PREPACKED_SAMPLES
        return predictor.prepack() if is_faster else predictor

    def expand_hypotheses(
        self, hypotheses: HypothesisBatch, distribution: NextTokenDistribution
    ) -> Expansions:
        if self._needs_all_scores:
            weights = apply_sampling_filters(distribution.scores, self.config)
            return self._sample_from_weights(distribution, weights)
        # As in speculative sampling, an unconstrained proposal is accepted unless it is masked.
        # It skips most of the output layer, which only the rejected rows then need.
        token_ids, log_probs = distribution.predictor.sample_tokens(
            distribution.state, self.rng, self.config.temperature or 1.0
        )
        rows, scores = np.arange(len(token_ids)), np.zeros(len(token_ids))
        is_rejected = _reject_adjusted_rows(distribution, distribution.mask[rows, token_ids])
        if len(rejected := is_rejected.nonzero()[0]):
            resampled = self._sample_from_residual(distribution.select_rows(rejected))
            _, token_ids[rejected], log_probs[rejected], scores[rejected] = resampled
        return Expansions(rows, token_ids, log_probs, scores)

    def _sample_from_residual(self, distribution: NextTokenDistribution) -> Expansions:
        """Sample from the constrained distribution minus that of the accepted proposals."""
        weights = apply_sampling_filters(distribution.scores, self.config)
        if distribution.adjusted_rows:  # otherwise the residual is proportional to `weights`
            proposal_probs = apply_sampling_filters(distribution.log_probs, self.config)
            is_rejected = _reject_adjusted_rows(distribution, distribution.mask.copy())
            proposal_probs.masked_fill_(torch.from_numpy(is_rejected).to(weights.device), 0)
            weights = weights.sub_(proposal_probs).clamp_(min=0)
        return self._sample_from_weights(distribution, weights)

    def _sample_from_weights(
        self, distribution: NextTokenDistribution, weights: Tensor
    ) -> Expansions:
        rows = np.arange(len(weights))
        token_ids = sample_tokens(weights, 1, self.rng).cpu().numpy()[:, 0]
        # A masked token is sampled only if every token of its row is masked.
        scores = np.where(distribution.mask[rows, token_ids], -math.inf, 0.0)
        return Expansions(rows, token_ids, distribution.gather_log_probs(rows, token_ids), scores)


def _reject_adjusted_rows(distribution: NextTokenDistribution, is_rejected: Mask) -> Mask:
    """Set the rows of `is_rejected` in which an unmasked token may have lost probability."""
    for constraint, rows in distribution.adjusted_rows.items():
        if not constraint.only_reassigns_masked_scores:
            is_rejected[rows] = True
    return is_rejected

"""The interface between the decoding loop and a search algorithm."""

from abc import ABC, abstractmethod

import numpy as np

from newslm.config import SampleConfig
from newslm.generation.distribution import NextTokenDistribution
from newslm.generation.hypotheses import Expansions, Hypothesis, HypothesisBatch
from newslm.inference import Predictor, State


class Search(ABC):
    """Chooses the tokens of one batch of samples. Each batch has its own instance and `rng`."""

    is_deterministic = False
    """If true, a sample without a result gets only one more attempt."""
    has_exact_log_probs = True
    """If false, the decoder rescores each selected hypothesis with the exact predictor."""

    def __init__(self, config: SampleConfig, rng: np.random.Generator) -> None:
        self.config, self.rng = config, rng

    def prepare_predictor(self, predictor: Predictor) -> Predictor:
        """Return the predictor that the decoding steps use."""
        return predictor.prepack()

    def start_attempt(
        self, predictor: Predictor, hypotheses: HypothesisBatch, state: State, attempt: int
    ) -> State:
        """Initialize an attempt at one sentence per sample, and return its initial state."""
        return state

    @abstractmethod
    def expand_hypotheses(
        self, hypotheses: HypothesisBatch, distribution: NextTokenDistribution
    ) -> Expansions:
        """Choose the (hypothesis, token) pairs that continue, or end with `</s>`."""

    def observe_finished(self, hypothesis: Hypothesis) -> None:  # noqa: B027
        """Receive a hypothesis that has just ended and that all constraints accept."""

    def select_finished(self, finished: list[Hypothesis], attempt: int) -> list[Hypothesis]:
        """Select from one sample's hypotheses of all attempts. An empty list requests a retry."""
        return finished[:1]

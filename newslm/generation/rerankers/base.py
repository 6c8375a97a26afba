"""The interface between the default search and its rerankers."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from newslm.config import SampleConfig
from newslm.generation.rerankers.statistics import CorpusStatistics
from newslm.generation.samples import SampleState
from newslm.model.features.extraction import FeatureExtractor
from newslm.utils.arrays import Floats, Ints, Mask

HARD_PENALTY = 1000.0
"""The cost of an error that a sentence may have only if every attempt has one."""


class RerankerContext(NamedTuple):
    """What stays fixed during one attempt at a batch of sentences."""

    statistics: CorpusStatistics
    config: SampleConfig
    samples: Sequence[SampleState]
    rng: np.random.Generator


class Proposals(NamedTuple):
    """The (hypothesis, next token) pairs of one step, sorted by `rows`."""

    rows: Ints
    sample_index: Ints
    token_ids: Ints
    log_probs: Floats
    """After the soft constraints."""
    ends_word: Mask
    """False for a continuation token, for which `features` has no meaning."""
    features: FeatureExtractor
    remaining_chars: Floats
    """Up to the sentence's target length. It is negative beyond that."""


@dataclass
class Costs:
    """For each proposal, in nats. A cost of c divides the hypothesis's weight by exp(c)."""

    error: Floats
    """Evidence of an error. It accumulates, and also counts when the result is selected."""
    prior: Floats
    """A preference among correct texts. It accumulates."""
    lookahead: Floats
    """An estimate of the costs still to come. It applies to this step's resampling only."""


class Reranker(ABC):
    """One criterion. An instance serves one attempt, which starts with one row for each sample."""

    def __init__(self, context: RerankerContext) -> None:
        self.context, self.statistics = context, context.statistics

    @abstractmethod
    def add_costs(self, proposals: Proposals, costs: Costs) -> None:
        """Add this criterion's costs in place."""

    def keep_proposals(self, indices: Ints) -> None:  # noqa: B027
        """Update any per-row state: the proposals at `indices` are the next step's rows."""

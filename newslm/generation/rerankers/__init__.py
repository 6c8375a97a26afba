"""The rerankers that weight the hypotheses of the default search, one class for each criterion."""

from newslm.generation.rerankers.base import Costs, Proposals, Reranker, RerankerContext
from newslm.generation.rerankers.coherence import Coherence
from newslm.generation.rerankers.confidence import ModelConfidence
from newslm.generation.rerankers.grammar import FeatureScorer
from newslm.generation.rerankers.length import TargetLength
from newslm.generation.rerankers.phrase_frequency import (
    NameContinuation,
    PhraseFrequency,
    WordDropout,
)
from newslm.generation.rerankers.statistics import CorpusStatistics

__all__ = ["RERANKERS", "CorpusStatistics", "Costs", "Proposals", "Reranker", "RerankerContext"]

RERANKERS: list[type[Reranker]] = [
    ModelConfidence,
    FeatureScorer,
    Coherence,
    PhraseFrequency,
    WordDropout,
    NameContinuation,
    TargetLength,
]

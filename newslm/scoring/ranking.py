"""Ranking by a weighted sum of the model's score, the length and a recognizer's score."""

import math
from collections.abc import Iterable
from dataclasses import dataclass
from numbers import Real

from newslm.config.checks import Config, NonNegative
from newslm.data.inputs import is_collection
from newslm.scoring.scores import Score
from newslm.utils.errors import NewslmError


@dataclass(frozen=True, kw_only=True)
class RankingWeights(Config):
    """The weights of `Scorer.rank`."""

    length_bonus: float
    unigram_weight: NonNegative
    lm_weight: NonNegative

    def compute_total(self, score: Score, recognizer_score: float = 0.0) -> float:
        """Return the value by which `Scorer.rank` sorts a candidate."""
        unigram_log_prob = score.log_prob - score.slor * score.length
        lm_score = score.log_prob - self.unigram_weight * unigram_log_prob
        return recognizer_score + self.lm_weight * (lm_score + self.length_bonus * score.length)

    def sort_scores(
        self, scores: list[Score], recognizer_scores: Iterable[float] | None
    ) -> list[Score]:
        """Return `scores` in descending order of their totals. Ties keep the input order."""
        if recognizer_scores is None:
            recognizer_scores = [0.0] * len(scores)
        totals = list(
            map(self.compute_total, scores, _check_scores(recognizer_scores, len(scores)))
        )
        return [scores[index] for index in sorted(range(len(scores)), key=lambda i: -totals[i])]


def _check_scores(recognizer_scores: Iterable[float], expected_count: int) -> list[float]:
    if hasattr(recognizer_scores, "tolist"):  # the items of a tensor are not `Real`
        recognizer_scores = recognizer_scores.tolist()
    if not is_collection(recognizer_scores):
        raise NewslmError(f"recognizer_scores must be a list, not {recognizer_scores!r:.40}")
    values = list(recognizer_scores)
    if len(values) != expected_count:
        raise NewslmError(
            f"recognizer_scores has {len(values)} items; "
            f"expected {expected_count}, one for each candidate"
        )
    for value in values:
        if not isinstance(value, Real) or math.isnan(value):
            raise NewslmError(f"each item of recognizer_scores must be a number, not {value!r:.40}")
    return values

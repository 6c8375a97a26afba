"""The probability of texts under a model."""

from newslm.inference import Evaluation
from newslm.scoring.scorer import Scorer
from newslm.scoring.scores import Score, TokenScore, tabulate_tokens
from newslm.scoring.states import TextState

__all__ = ["Evaluation", "Score", "Scorer", "TextState", "TokenScore", "tabulate_tokens"]

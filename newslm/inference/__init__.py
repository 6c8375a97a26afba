"""`Predictor`: the one interface through which all other packages get probabilities."""

from newslm.inference.evaluation import (
    Evaluation,
    Evaluator,
    compute_bits_per_char,
    compute_perplexity,
    evaluate_corpus,
)
from newslm.inference.predictor import Predictor, State
from newslm.inference.sequences import Sequences

__all__ = [
    "Evaluation",
    "Evaluator",
    "Predictor",
    "Sequences",
    "State",
    "compute_bits_per_char",
    "compute_perplexity",
    "evaluate_corpus",
]

"""Exact metrics of a model on a corpus, with no dropout and no truncation."""

import math
from dataclasses import dataclass

import numpy as np

from newslm.data import EOS, Corpus, Vocabulary
from newslm.inference.predictor import Predictor
from newslm.inference.sequences import Sequences
from newslm.model import LanguageModel, unwrap_model
from newslm.text.characters import count_characters
from newslm.utils.errors import NewslmError

_MAX_EXPONENT = 700  # math.exp overflows above 709


@dataclass(frozen=True)
class Evaluation:
    """How well a model predicts a corpus."""

    perplexity: float
    """Per morpheme and sentence end, regardless of the number of ids in a morpheme."""
    bits_per_char: float | None
    """Comparable between tokenizers. None if a literal `<unk>` or folded digits hide characters."""
    tokens: int
    """The number of morphemes, plus one for each sentence."""
    unknown_rate: float
    """The fraction of morphemes that have neither an id nor a character fallback."""


class Evaluator:
    """Encodes a corpus once, to evaluate any model that has this `vocab` and `context`."""

    def __init__(self, corpus: Corpus, vocab: Vocabulary, context: str) -> None:
        if not len(corpus.codes):
            raise NewslmError("corpus has no text to evaluate on; pass at least one sentence")
        self._corpus, self._sequences = corpus, Sequences.from_corpus(corpus, vocab, context)
        self.tokens = len(corpus.codes) + len(corpus)
        words, counts = corpus.words, corpus.counts()
        self._fallback_log_prob = float(
            counts @ [vocab.compute_unknown_log_prob(word) for word in words]
        )
        self._unknown_rate = float(
            counts @ [not vocab.knows(word) for word in words] / counts.sum()
        )
        lengths = [count_characters([word], vocab.tokenizer_config.revision) for word in words]
        has_folded_digits = vocab.tokenizer_config.fold_digits and any("0" in w for w in words)
        self._char_count = (
            None if has_folded_digits or None in lengths else int(counts @ np.array(lengths))
        )

    def __call__(self, model: LanguageModel, label: str | None = None) -> Evaluation:
        """Evaluate `model` under `label`, or by default under each sentence's own label."""
        predictor, label_ids = Predictor(model, label), None
        if label is None and model.labels and self._corpus.labels:
            lengths = np.diff(np.flatnonzero(self._sequences.targets == EOS), prepend=-1)
            label_ids = np.repeat(model.map_label_ids(self._corpus), lengths)
        log_prob = float(predictor.score(self._sequences, label_ids=label_ids).sum())
        return Evaluation(
            compute_perplexity(log_prob / self.tokens),
            compute_bits_per_char(log_prob + self._fallback_log_prob, self._char_count),
            self.tokens,
            self._unknown_rate,
        )


def evaluate_corpus(model: LanguageModel, corpus: Corpus, label: str | None = None) -> Evaluation:
    """Evaluate `model` on `corpus`, carrying the state as far as `model.context` specifies."""
    return Evaluator(corpus, unwrap_model(model).vocab, model.context)(model, label)


def compute_perplexity(mean_log_prob: float) -> float:
    return math.inf if -mean_log_prob > _MAX_EXPONENT else math.exp(-mean_log_prob)


def compute_bits_per_char(log_prob: float, char_count: int | None) -> float | None:
    return -log_prob / math.log(2) / char_count if char_count else None

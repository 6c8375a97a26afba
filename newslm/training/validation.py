"""Evaluating a run on its validation corpus, and scheduling those evaluations."""

import math
import time
from functools import cached_property

import numpy as np

from newslm.data import Corpus
from newslm.inference import Evaluation, Evaluator
from newslm.model import LanguageModel
from newslm.training.dataset import SequenceDataset
from newslm.training.state import TrainerState

SAMPLE_TOKENS = 4096
# Within a long epoch, validate every INTERVAL_RATIO times the validation corpus's token count.
INTERVAL_RATIO, MIN_INTERVAL_TOKENS = 25, 500_000
# The largest fraction of `max_seconds` for one validation, and for all intermediate ones.
MAX_SINGLE_FRACTION, MAX_TOTAL_FRACTION = 0.25, 0.1


class Validator:
    """Computes the metrics of a run. It never modifies the model or the `TrainerState`."""

    def __init__(
        self, model: LanguageModel, train: SequenceDataset, valid: SequenceDataset | None
    ) -> None:
        self._vocab, self._context = model.vocab, model.config.context
        self._train, self._corpus = train, valid.corpus if valid else None
        self._evaluators: dict[int, Evaluator] = {}
        self.token_count = _count_tokens(self._corpus) if self._corpus else 0
        """The size of the validation corpus; 0 if there is none."""

    @cached_property
    def ids_per_token(self) -> float:
        """The factor from a training loss per id to a loss per morpheme or sentence end."""
        return self._train.num_tokens / _count_tokens(self._train.corpus)

    def evaluate_prefix(self, model: LanguageModel, token_count: int) -> Evaluation:
        """Evaluate on the sentences in the first `token_count` tokens, with their true labels."""
        assert self._corpus is not None
        if token_count not in self._evaluators:
            self._evaluators[token_count] = self._create_evaluator(self._corpus, token_count)
        return self._evaluators[token_count](model)

    def estimate_train_loss(self, model: LanguageModel) -> float:
        """Return the loss on the first training sentences, for the record before any step."""
        return math.log(self._create_evaluator(self._train.corpus, SAMPLE_TOKENS)(model).perplexity)

    def measure_seconds_per_token(self, model: LanguageModel) -> float:
        self.evaluate_prefix(model, SAMPLE_TOKENS // 4)  # warmup
        start = time.perf_counter()
        token_count = self.evaluate_prefix(model, SAMPLE_TOKENS).tokens
        return (time.perf_counter() - start) / token_count

    def _create_evaluator(self, corpus: Corpus, token_count: int) -> Evaluator:
        sentence_starts = corpus.offsets[:-1] + np.arange(len(corpus))
        prefix = corpus.select(sentence_starts < max(1, token_count))
        return Evaluator(prefix, self._vocab, self._context)


def is_validation_due(state: TrainerState, reserved_seconds: float) -> bool:
    """True at the end, after an epoch and at intervals within a long one, if time permits."""
    if state.is_finished:
        return True
    last = state.history.records[-1] if state.history.records else None
    progress, max_seconds = state.progress, state.config.max_seconds
    if max_seconds and state.validation_tokens:
        seconds_since_last = progress.seconds - (last.seconds if last else 0)
        remaining_seconds = max_seconds - progress.seconds - reserved_seconds
        if reserved_seconds > min(MAX_TOTAL_FRACTION * seconds_since_last, remaining_seconds / 2):
            return False
    interval = max(INTERVAL_RATIO * state.validation_tokens, MIN_INTERVAL_TOKENS)
    tokens_since_last = (state.epoch - (last.epoch if last else 0)) * state.epoch_tokens
    tokens_to_epoch_end = state.epoch_tokens - progress.tokens % state.epoch_tokens
    return state.is_epoch_end or min(tokens_since_last, 2 * tokens_to_epoch_end) >= interval


def _count_tokens(corpus: Corpus) -> int:
    """Return the number of morphemes and sentence ends."""
    return len(corpus.codes) + len(corpus)

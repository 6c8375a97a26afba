"""The decoding loop, which generates a batch of samples sentence by sentence."""

import math
from collections import defaultdict, deque
from collections.abc import Iterator
from concurrent.futures import CancelledError
from copy import copy
from threading import Event

import numpy as np

from newslm.data import EOS
from newslm.generation.constraints import Constraint
from newslm.generation.distribution import NextTokenDistribution
from newslm.generation.hypotheses import Hypothesis, HypothesisBatch
from newslm.generation.samples import SampleState
from newslm.generation.search import Search
from newslm.generation.token_table import TokenTable
from newslm.inference import Predictor, State
from newslm.inference.beam_search import advance_state
from newslm.utils.errors import NewslmError

# Attempts at a sentence before NoveltyConstraint masks the final token, which distorts the ending.
MAX_UNMASKED_ATTEMPTS = 3
# Attempts before an incomplete sentence is returned, marked as truncated.
MAX_COMPLETION_ATTEMPTS = 10
# Consecutive attempts without any finished hypothesis before the call fails.
MAX_FAILED_ATTEMPTS = 20
# Samples per attempt after a failed one, so that unsatisfiable constraints fail quickly.
MAX_SAMPLES_AFTER_FAILURE = 8


class Decoder:
    """Generates one batch of samples. Setting `cancelled` stops it at the next step."""

    def __init__(
        self,
        predictor: Predictor,
        table: TokenTable,
        constraints: list[Constraint],
        search: Search,
        cancelled: Event,
    ) -> None:
        self._predictor, self._search_predictor = predictor, search.prepare_predictor(predictor)
        self._table, self._constraints = table, constraints
        self._search, self._config, self._cancelled = search, search.config, cancelled
        self._requires_complete = search.config.stop_at_period

    def generate_sentences(self, samples: list[SampleState], state: State) -> list[SampleState]:
        """Add `config.sentences` sentences to `samples`. `state` has one row for each sample."""
        for sample in samples:
            for constraint in self._constraints:
                constraint.check_prompt(sample)
        for remaining_count in reversed(range(self._config.sentences)):
            selected = self._search_next_sentences(samples, state)
            if (per_sample := len(selected) // len(samples)) > 1:  # beam search with n > 1
                samples = [copy(hypothesis.sample) for hypothesis in selected]
                state = self._predictor.reorder_state(state, np.arange(len(selected)) // per_sample)
            if remaining_count or not self._search.has_exact_log_probs:
                log_probs, state = self._predictor.prefill(state, [h.token_ids for h in selected])
                selected = [
                    h._replace(log_prob=p) for h, p in zip(selected, log_probs, strict=True)
                ]
            for sample, hypothesis in zip(samples, selected, strict=True):
                sample.add_sentence(hypothesis)
        return samples

    def _search_next_sentences(self, samples: list[SampleState], state: State) -> list[Hypothesis]:
        """Return the selected hypotheses of all samples, retrying each sample that has none."""
        search, attempt, failure_count = self._search, 0, 0
        finished = defaultdict[SampleState, list[Hypothesis]](list)
        incomplete = defaultdict[SampleState, list[Hypothesis]](list)
        selected: list[list[Hypothesis]] = [[] for _ in samples]
        while pending := [index for index, hypotheses in enumerate(selected) if not hypotheses]:
            is_last_attempt = attempt > 0 and search.is_deterministic
            if failure_count or is_last_attempt:
                pending = pending[:MAX_SAMPLES_AFTER_FAILURE]
            failure_count += 1
            start_state = self._predictor.reorder_state(state, pending)
            for hypothesis in self._decode([samples[i] for i in pending], start_state, attempt):
                failure_count = 0
                if hypothesis.is_complete or hypothesis.truncated or not self._requires_complete:
                    finished[hypothesis.sample].append(hypothesis)
                    search.observe_finished(hypothesis)
                else:
                    incomplete[hypothesis.sample].append(hypothesis._replace(truncated=True))
            for index in pending:
                sample = samples[index]
                selected[index] = search.select_finished(finished[sample], attempt)
                if not selected[index] and (is_last_attempt or attempt >= MAX_COMPLETION_ATTEMPTS):
                    all_hypotheses = finished[sample] + incomplete[sample]
                    selected[index] = search.select_finished(all_hypotheses, attempt)
                if not selected[index] and (
                    is_last_attempt or failure_count == MAX_FAILED_ATTEMPTS
                ):
                    raise self._create_error(sample)
            attempt += 1
        return [hypothesis for hypotheses in selected for hypothesis in hypotheses]

    def _decode(
        self, samples: list[SampleState], state: State, attempt: int
    ) -> Iterator[Hypothesis]:
        """Extend the hypotheses by one token per step, and yield each one that ends."""
        predictor, search = self._search_predictor, self._search
        is_fallback = search.is_deterministic or attempt >= MAX_UNMASKED_ATTEMPTS
        hypotheses = HypothesisBatch.create_empty(self._table, samples, is_fallback)
        state = search.start_attempt(predictor, hypotheses, state, attempt)
        # Freeing all of a step's matrices at once makes malloc return their pages to the kernel,
        # and the next step faults them in again. Freeing them one step later avoids most of that.
        recent_distributions = deque[NextTokenDistribution](maxlen=2)
        while not self._cancelled.is_set():
            # 1. The constraints mask or adjust the model's distribution of the next token.
            distribution = NextTokenDistribution(predictor, state, hypotheses, self._constraints)
            recent_distributions.append(distribution)
            # 2. The search chooses (hypothesis, token) pairs.
            expansions = search.expand_hypotheses(hypotheses, distribution)
            is_valid, is_end = expansions.scores > -math.inf, expansions.token_ids == EOS
            # 3. A pair whose token is </s> is a finished sentence, unless a constraint rejects it.
            for index in (is_valid & is_end).nonzero()[0].tolist():
                if hypothesis := self._finalize_hypothesis(
                    hypotheses.finish_row(expansions, index)
                ):
                    yield hypothesis
            # 4. The other pairs become the next step's rows, in the batch and in the model state.
            continuing = (is_valid & ~is_end).nonzero()[0]
            if not len(continuing):
                return
            hypotheses = hypotheses.extend_rows(expansions, continuing)
            state = advance_state(
                predictor, state, hypotheses.parent_row, hypotheses.last_token_id, owns_state=True
            )
        raise CancelledError

    def _finalize_hypothesis(self, hypothesis: Hypothesis | None) -> Hypothesis | None:
        for constraint in self._constraints:
            hypothesis = hypothesis and constraint.finalize_hypothesis(hypothesis)
        return hypothesis

    def _create_error(self, sample: SampleState) -> NewslmError:
        config = self._config
        options = {constraint.option for constraint in self._constraints}
        settings = ", ".join(
            f"{n}={getattr(config, n)!r}" for n in config.get_option_names() if n in options
        )
        expected = f"{config.n} sentences" if config.beam_width and config.n > 1 else "a sentence"
        return NewslmError(
            f"could not generate {expected} for prompt={sample.prompt!r:.40} with {settings}; "
            "relax one of these constraints"
        )

"""`Scorer`: scoring, ranking, classification, incremental scoring and blank filling."""

import os
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from newslm.config.checks import check_count
from newslm.data import Corpus
from newslm.data.inputs import Text, is_collection
from newslm.inference import Evaluation, Predictor, evaluate_corpus
from newslm.model import LanguageModel, unwrap_model
from newslm.scoring.batches import create_batches
from newslm.scoring.filling import propose_fillers, split_at_blank
from newslm.scoring.phrases import join_phrase_lists
from newslm.scoring.ranking import RankingWeights
from newslm.scoring.scores import Score
from newslm.scoring.states import (
    TextState,
    compute_end_log_probs,
    create_prefix,
    extend_prefixes,
)
from newslm.utils.errors import NewslmError

_READ_AHEAD = 2**16  # ids per batch: enough to group texts of similar length
_EXTRA_FILL_CANDIDATES = 30  # rescored beyond `k`, because the proposal scores are approximate
_FILL_LOOKAHEAD = 100  # characters after the blank that the rescoring includes


class Scorer:
    """Scores texts with a model's current weights. It is thread-safe.

    The `label` parameter of each method conditions the model on one of `model.labels`.
    """

    def __init__(self, model: LanguageModel) -> None:
        self._unwrapped_model = unwrap_model(model)
        self.model = model

    def score(
        self,
        texts: str | Iterable[Text],
        *,
        context: str = "",
        end: bool = True,
        label: str | None = None,
    ) -> list[Score]:
        """Score each text, a string or a list of morphemes, in order.

        With `context`, a text's `log_prob` is that of the concatenation minus that of the context.
        With `end=False`, each text is a fragment, and its last sentence end is not scored.
        """
        read_ahead = 4 * _READ_AHEAD  # all results are kept, so larger batches add little memory
        return list(
            self.stream(texts, context=context, end=end, label=label, read_ahead=read_ahead)
        )

    def rank(
        self,
        candidates: Iterable[Text],
        *,
        context: str = "",
        end: bool = True,
        label: str | None = None,
        length_bonus: float = 0.0,
        unigram_weight: float = 0.0,
        recognizer_scores: Iterable[float] | None = None,
        lm_weight: float = 1.0,
    ) -> list[Score]:
        """Return the results of `score`, best first. The defaults sort by `log_prob`.

        The sort key is `recognizer_score + lm_weight * (log_prob - unigram_weight *
        unigram_log_prob + length_bonus * length)`. For candidates that differ in length, use
        `unigram_weight=0.7, length_bonus=1`.
        """
        weights = RankingWeights(
            length_bonus=length_bonus, unigram_weight=unigram_weight, lm_weight=lm_weight
        )
        scores = self.score(candidates, context=context, end=end, label=label)
        return weights.sort_scores(scores, recognizer_scores)

    def stream(
        self,
        texts: str | Iterable[Text],
        *,
        context: str = "",
        end: bool = True,
        label: str | None = None,
        read_ahead: int = _READ_AHEAD,
    ) -> Iterator[Score]:
        """Yield the results of `score`, buffering about `read_ahead` morphemes of `texts`.

        With `read_ahead=0`, each result is yielded before the next text is read.
        """
        predictor, texts = Predictor(self.model, label), self._check_texts(texts)
        check_count("read_ahead", read_ahead, 0)
        prefix = create_prefix(predictor, context) if _check_context(context) else None
        batches = create_batches(predictor.vocab, texts, prefix, end=end, max_ids=read_ahead)
        return (score for batch in batches for score in batch.score(predictor))

    def classify(self, texts: str | Iterable[Text]) -> list[dict[str, float]]:
        """Return, for each text, a dict from each label to its probability by Bayes' rule.

        A label's prior is its fraction of the labeled training documents.
        """
        model = self._unwrapped_model
        if not model.labels:
            raise NewslmError(
                "classify requires a model with labels; "
                "train one with label_column or label_from_directory"
            )
        predictors = [Predictor(self.model, label) for label in model.labels]
        # The counts are 0 if a custom training loop never called `index_text`.
        log_priors = np.log(np.maximum(model.label_counts, 1))
        texts, results = self._check_texts(texts), []
        for batch in create_batches(model.vocab, texts, None, end=True, max_ids=_READ_AHEAD):
            likelihoods = [[score.log_prob for score in batch.score(each)] for each in predictors]
            log_joint = np.array(likelihoods).T + log_priors
            posteriors = np.exp(log_joint - np.logaddexp.reduce(log_joint, axis=1, keepdims=True))
            results += [dict(zip(model.labels, row, strict=True)) for row in posteriors.tolist()]
        return results

    def evaluate(self, corpus: Iterable[Sequence[str]], *, label: str | None = None) -> Evaluation:
        """Evaluate a corpus, carrying the state between sentences according to `model.context`.

        Without `label`, each sentence is conditioned on its own label in `corpus`, if it has one.
        """
        if isinstance(corpus, str | os.PathLike):
            raise NewslmError(
                f"corpus must be a Corpus; for a file, use newslm.evaluate(model, {corpus!r:.40})"
            )
        return evaluate_corpus(self.model, Corpus.of(corpus), label)

    def start(self, context: str = "", *, label: str | None = None) -> TextState:
        """Return the initial state for incrementally scoring a text that follows `context`."""
        version = self._unwrapped_model.weights_version
        prefix = create_prefix(Predictor(self.model, label), _check_context(context))
        return TextState(0.0, label, prefix, self._unwrapped_model, version)

    def advance(self, states: Iterable[TextState], pieces: Iterable[str]) -> list[TextState]:
        """Append one piece of raw text to each state, in one batch. A piece may end anywhere."""
        states, pieces = self._check_states(states), _check_list("pieces", pieces, str)
        if len(states) != len(pieces):
            raise NewslmError(
                f"advance requires one piece for each state, but got {len(pieces)} pieces and "
                f"{len(states)} states; repeat a state to extend it with several pieces"
            )
        results = dict(enumerate(states))
        for predictor, indices in self._group_by_label(states):
            prefixes = [states[index]._prefix for index in indices]
            extended = extend_prefixes(predictor, prefixes, [pieces[index] for index in indices])
            for index, old, new in zip(indices, prefixes, extended, strict=True):
                log_prob = states[index].log_prob + (new.log_prob - old.log_prob)
                results[index] = replace(states[index], log_prob=log_prob, _prefix=new)
        return list(results.values())

    def finish(self, states: Iterable[TextState]) -> list[float]:
        """Return each state's log-probability with a final sentence end, as `score` computes it."""
        states = self._check_states(states)
        totals = [state.log_prob for state in states]
        for predictor, indices in self._group_by_label(states):
            ends = compute_end_log_probs(predictor, [states[index]._prefix for index in indices])
            for index, log_prob in zip(indices, ends, strict=True):
                totals[index] += log_prob
        return totals

    def fill(self, text: str, k: int = 5, *, label: str | None = None) -> list[Score]:
        """Replace the blank, ＿, with one to three morphemes, and return the `k` best results."""
        before, after = split_at_blank(text)
        check_count("k", k)
        fillers = propose_fillers(
            Predictor(self.model, label), before, after, k + _EXTRA_FILL_CANDIDATES
        )
        lookahead, remainder = after[:_FILL_LOOKAHEAD], after[_FILL_LOOKAHEAD:]
        candidates = [filler + lookahead for filler in fillers]
        ranked = self.rank(candidates, context=before, end=not remainder, label=label)
        return self.rank([before + score.text + remainder for score in ranked[:k]], label=label)

    def _check_texts(self, texts: str | Iterable[Text]) -> Iterable[Text]:
        vocab = self._unwrapped_model.vocab
        if isinstance(texts, str):
            return [texts]
        if isinstance(texts, Corpus):
            return vocab.validate_corpus(texts)
        if hasattr(texts, "columns"):
            raise NewslmError("texts is a whole table; pass one column, such as frame['本文']")
        if not is_collection(texts):
            raise NewslmError(f"texts must be a string or a list of texts, not {texts!r:.40}")
        return join_phrase_lists(vocab, texts)

    def _check_states(self, states: Iterable[TextState]) -> list[TextState]:
        states, model = _check_list("states", states, TextState), self._unwrapped_model
        if any(state._model is not model for state in states):
            raise NewslmError("states has a TextState of another model; call this Scorer's start")
        if {state._weights_version for state in states} - {model.weights_version}:
            raise NewslmError(
                "states has a TextState from before the model's weights changed; call start again"
            )
        return states

    def _group_by_label(self, states: list[TextState]) -> Iterator[tuple[Predictor, list[int]]]:
        """Yield a predictor for each distinct label, with the indices of that label's states."""
        for label in dict.fromkeys(state.label for state in states):
            indices = [index for index, state in enumerate(states) if state.label == label]
            yield Predictor(self.model, label), indices


def _check_context(context: str) -> str:
    # A list is ambiguous: it could hold morphemes, sentences, or one context per text.
    if not isinstance(context, str):
        raise NewslmError(
            f"context must be one string, not {context!r:.40}; join its parts, "
            "or make one call per context"
        )
    return context


def _check_list(name: str, items: Iterable[Any], item_type: type) -> list[Any]:
    if not is_collection(items):
        raise NewslmError(f"{name} must be a list, not {items!r:.40}; wrap a single item in a list")
    items = list(items)
    for item in items:
        if not isinstance(item, item_type):
            raise NewslmError(
                f"each item of {name} must be a {item_type.__name__}, not {item!r:.40}"
            )
    return items

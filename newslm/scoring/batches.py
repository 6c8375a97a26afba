"""Batched scoring of texts, either independently or after one shared context."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial
from itertools import chain, islice

import numpy as np
from numpy.typing import NDArray

from newslm.data import EOS, Vocabulary
from newslm.data.inputs import (
    SentenceSpans,
    Text,
    concatenate_morphemes,
    tokenize_prefix,
    tokenize_text,
)
from newslm.inference import Predictor, Sequences
from newslm.inference.evaluation import compute_bits_per_char, compute_perplexity
from newslm.scoring.encoding import Encoder, split_at_offset
from newslm.scoring.scores import Score, TokenScore
from newslm.scoring.states import CachedState, Prefix
from newslm.text.characters import count_characters

Floats = NDArray[np.float64]


@dataclass(slots=True)
class EncodedText:
    """A tokenized and encoded text."""

    text: str
    is_raw: bool
    """Whether it was passed as a string. Pre-tokenized text has lost its folded digits."""
    sentences: SentenceSpans
    """A morpheme that starts inside the context has a negative start offset."""
    ids: list[int]
    """`context_length` ids of the context, then the ids of the text."""
    fallback_log_prob: float

    # A text can change the tokenization of its context's suffix, which is then scored again.
    cached_state: CachedState | None = None
    """The state that precedes `ids`, or None without a context."""
    context_length: int = 0
    replaced_ids: Sequence[int] = ()
    """The context's ids after `cached_state`, as tokenized without the text."""
    replaced_log_prob: float = 0.0


@dataclass(frozen=True)
class Batch:
    """Encoded texts that any predictor with the same vocabulary can score."""

    encoder: Encoder
    rows: list[EncodedText]

    def score(self, predictor: Predictor) -> list[Score]:
        """Return a `Score` for each row, in order."""
        groups: dict[CachedState | None, list[int]] = defaultdict(list)
        for index, row in enumerate(self.rows):
            groups[row.cached_state].append(index)
        scores: dict[int, Score] = {}
        for indices in groups.values():
            rows = [self.rows[index] for index in indices]
            scores.update(zip(indices, _score_rows(predictor, self.encoder, rows), strict=True))
        return [scores[index] for index in range(len(self.rows))]


def create_batches(
    vocab: Vocabulary, texts: Iterable[Text], context: Prefix | None, *, end: bool, max_ids: int
) -> Iterator[Batch]:
    """Encode `texts` lazily, and yield a batch as soon as it has `max_ids` ids."""
    batch, id_count = Batch(Encoder(vocab), []), 0
    for text in texts:
        if context:
            row = _encode_continuation(batch.encoder, context, text, end)
        else:
            row = _encode_text(batch.encoder, text, end)
        batch.rows.append(row)
        id_count += len(row.ids) + 1
        if id_count >= max_ids:
            yield batch
            batch, id_count = Batch(Encoder(vocab), []), 0
    yield batch


def _encode_text(encoder: Encoder, text: Text, end: bool) -> EncodedText:
    is_raw = isinstance(text, str)
    joined, sentences = tokenize_text(encoder.vocab, text)
    ids = encoder.encode_sentences(sentences, end=end)
    fallback_log_prob = encoder.compute_fallback_log_prob(sentences, joined if is_raw else None)
    return EncodedText(joined, is_raw, sentences, ids, fallback_log_prob)


def _encode_continuation(encoder: Encoder, context: Prefix, text: Text, end: bool) -> EncodedText:
    """Tokenize the context's unstable suffix together with `text`, then separate the two."""
    suffix, offset, is_raw = context.suffix, len(context.suffix.text), isinstance(text, str)
    if isinstance(text, str):
        joined = suffix.append_text(text).tokenize(encoder.vocab)
        context_sentences, sentences = split_at_offset(joined, offset)
        sentences = [[(word, i - offset, j - offset) for word, i, j in each] for each in sentences]
    else:
        text, spans = concatenate_morphemes(text)
        joined = tokenize_prefix(encoder.vocab, suffix.text)
        context_sentences, sentences = split_at_offset(joined, offset)
        sentences[-1] = spans
    suffix_ids = encoder.encode_sentences(context_sentences, end=False)
    ids = encoder.encode_sentences(sentences, end=end)
    if is_raw:
        fallback_log_prob = encoder.compute_fallback_log_prob(joined, suffix.text + text)
    else:
        fallback_log_prob = encoder.compute_fallback_log_prob(context_sentences, suffix.text)
        fallback_log_prob += encoder.compute_fallback_log_prob(sentences, None)
    cached_state = context.get_valid_states(suffix_ids)[-1]
    context_ids = context.get_ids_after(cached_state, suffix_ids)
    return EncodedText(
        text,
        is_raw,
        sentences,
        context_ids + ids,
        fallback_log_prob - context.unstable_fallback_log_prob,
        cached_state,
        len(context_ids),
        context.get_ids_after(cached_state, context.unstable_ids),
        context.cached_states[-1].log_prob - cached_state.log_prob,
    )


def _score_rows(predictor: Predictor, encoder: Encoder, rows: list[EncodedText]) -> Iterator[Score]:
    """Score rows that share one `cached_state`, and therefore the same `replaced_ids`."""
    first, counts = rows[0], encoder.vocab.counts
    sequences = Sequences.from_lists([row.ids for row in rows])
    initial_state = first.cached_state.state if first.cached_state else None
    log_probs = predictor.score(sequences, initial_state)

    row_indices = np.repeat(np.arange(len(rows)), np.diff(sequences.offsets))
    starts = sequences.offsets[:-1] + [row.context_length for row in rows]
    is_end = (sequences.targets == EOS) & (np.arange(len(log_probs)) >= starts[row_indices])
    sum_by_row = partial(np.bincount, row_indices, minlength=len(rows))
    totals = sum_by_row(log_probs) - first.replaced_log_prob
    replaced_unigram_total = _get_unigram_log_probs(counts, first.replaced_ids).sum()
    unigram_log_probs = _get_unigram_log_probs(counts, sequences.targets)
    unigram_totals = sum_by_row(unigram_log_probs) - replaced_unigram_total

    for row, start, stop, total, unigram_total, end_log_prob, end_count in zip(
        rows,
        starts.tolist(),
        sequences.offsets[1:].tolist(),
        totals.tolist(),
        unigram_totals.tolist(),
        sum_by_row(np.where(is_end, log_probs, 0)).tolist(),
        sum_by_row(is_end).tolist(),
        strict=True,
    ):
        log_prob = total + row.fallback_log_prob
        morpheme_count = sum(map(len, row.sentences))
        length = morpheme_count + int(end_count)
        end_surprisal = 0.0 - (end_log_prob if morpheme_count else log_prob)
        token_surprisal = -log_prob - end_surprisal
        yield Score(
            row.text,
            log_prob,
            compute_perplexity(total / length) if length else 1.0,
            compute_bits_per_char(log_prob, _count_row_characters(encoder, row)),
            partial(_create_token_scores, encoder, row, log_probs[start:stop], token_surprisal),
            end_surprisal,
            # `fallback_log_prob` is the same under both models, so it cancels.
            slor=(total - unigram_total) / length if length else 0.0,
            length=length,
        )


def _get_unigram_log_probs(
    counts: NDArray[np.int64], ids: Sequence[int] | NDArray[np.int32]
) -> Floats:
    """Return the log relative frequency of each id, with add-one smoothing."""
    return np.asarray(np.log((counts.take(ids) + 1) / (counts.sum() + len(counts))))


def _count_row_characters(encoder: Encoder, row: EncodedText) -> int | None:
    config, first_sentence = encoder.vocab.tokenizer_config, row.sentences[0]
    starts_in_context = bool(first_sentence) and first_sentence[0][1] < 0
    if row.is_raw and (config.fold_digits or starts_in_context):
        # The morphemes differ from the characters of `row.text`.
        return count_characters([row.text], config.revision)
    morphemes = [span[0] for span in chain.from_iterable(row.sentences)]
    if encoder.has_folded_digits("".join(morphemes)):
        return None
    return count_characters(morphemes, config.revision)


def _create_token_scores(
    encoder: Encoder, row: EncodedText, log_probs: Floats, total_surprisal: float
) -> tuple[TokenScore, ...]:
    """Return a `TokenScore` for each morpheme. Their surprisals sum to `total_surprisal`."""
    tokens, remaining = [], iter(log_probs.tolist())
    raw_text = row.text if row.is_raw else None
    for sentence in row.sentences:
        has_fallback = encoder.compute_fallback_log_prob([sentence], raw_text) != 0
        for morpheme, start, stop in sentence:
            id_count = len(encoder[morpheme])
            log_prob = next(remaining) if id_count == 1 else sum(islice(remaining, id_count))
            if has_fallback:
                log_prob += encoder.compute_fallback_log_prob([[(morpheme, start, stop)]], raw_text)
            is_unknown = not encoder.vocab.knows(morpheme)
            tokens.append(TokenScore(morpheme, -log_prob, is_unknown, start, stop))
        next(remaining, None)  # skip `</s>`
    if row.cached_state and tokens:  # the first token includes the context's change in score
        surprisal = total_surprisal - sum(token.surprisal for token in tokens[1:])
        tokens[0] = replace(tokens[0], surprisal=surprisal, start=max(tokens[0].start, 0))
    return tuple(tokens)

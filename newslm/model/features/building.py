"""Building a `FeatureIndex` that is independent of anything rare in the corpus."""

import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from newslm.data import Corpus
from newslm.model.features.bloom_filter import UNUSED_BITS, Digests, compute_digests, create_filter
from newslm.model.features.extraction import FeatureExtractor, hash_word_pairs
from newslm.model.features.index import (
    COUNT_THRESHOLDS,
    MIN_DOCUMENT_COUNT,
    FeatureIndex,
    compute_threshold_digests,
)
from newslm.model.features.pos_tags import Role
from newslm.model.features.state import FeatureState
from newslm.model.features.words import (
    END,
    WordFeatures,
    append_noun_types,
    classify_in_context,
    hash_text,
)
from newslm.utils.arrays import Ints, Mask

MAX_MORPHEMES = 1_500_000  # a larger corpus is subsampled at a regular stride
_MAX_SENTENCE_LENGTH = 150  # in morphemes
_IDENTIFIER_PART = re.compile("[!-'*-~]+")  # printable ASCII without parentheses
_BATCH_SIZE = 4096  # sentences, whose state then fits in the CPU cache
# A word with at least _FREQUENT_COUNT occurrences gets the majority class of _CONTEXT_COUNT.
_FREQUENT_COUNT, _CONTEXT_COUNT = 30, 5


class _Sentences(NamedTuple):
    """Sentence `i` is `codes[starts[i] : starts[i] + lengths[i]]`, which index `texts`."""

    texts: list[str]
    codes: Ints
    starts: Ints
    lengths: Ints
    document_ids: Ints


def build_feature_index(corpus: Corpus, base: FeatureIndex | None = None) -> FeatureIndex | None:
    """Index `corpus`, and add it to `base`. Returns `base` if no sentence has two morphemes."""
    if not len(indices := _select_sentences(corpus)):
        return base
    base = base if base and base.is_thresholded else None
    sentences = _gather_sentences(corpus, indices)
    table, document_counts = _classify_words(sentences, base)
    words = WordFeatures(*np.column_stack([table, [END, END, 0, 0, 0]]))
    has_usual_ending = _find_usual_endings(sentences, words)

    stored_words = table[:4, document_counts >= MIN_DOCUMENT_COUNT]
    if base:  # a frequency of 0 marks the words that only the base corpus has
        stored_words = np.hstack([stored_words, base.words * [[1], [1], [1], [0]]])
    text_lengths = np.array(list(map(len, sentences.texts)))
    char_counts = np.add.reduceat(text_lengths[sentences.codes], sentences.starts)[has_usual_ending]
    label_ids = corpus.label_ids[indices[has_usual_ending]]
    return FeatureIndex(
        create_filter(
            _find_frequent_features(sentences, words, has_usual_ending), base.bits if base else None
        ),
        stored_words.take(np.unique(stored_words[0], return_index=True)[1], axis=1),
        int(np.median(char_counts)),
        dict(base.label_median_lengths if base else {})
        | {
            corpus.labels[label_id - 1]: int(np.median(char_counts[label_ids == label_id]))
            for label_id in np.unique(label_ids[label_ids > 0]).tolist()
        },
        int(_round_counts(np.array(len(indices)))),
    )


def _select_sentences(corpus: Corpus) -> Ints:
    """Return the indices of the sentences to index. A repeated sentence counts once."""
    lengths = np.diff(corpus.offsets)
    indices = np.flatnonzero((lengths > 1) & (lengths <= _MAX_SENTENCE_LENGTH))
    indices = np.sort(indices[np.unique(corpus.fingerprints()[indices], return_index=True)[1]])
    return indices[:: max(1, -(-lengths[indices].sum() // MAX_MORPHEMES))]


def _gather_sentences(corpus: Corpus, indices: Ints) -> _Sentences:
    lengths = np.diff(corpus.offsets)[indices]
    starts = np.cumsum(lengths) - lengths
    positions = np.repeat(corpus.offsets[indices] - starts, lengths) + np.arange(lengths.sum())
    # One or two files have no document structure, so their lines, or else sentences, are the unit.
    for unit_ids in corpus.document_ids, corpus.line_ids, np.arange(len(corpus)):
        if unit_ids[-1] + 1 >= MIN_DOCUMENT_COUNT:
            break
    document_ids = np.unique(unit_ids[indices], return_inverse=True)[1]
    sentences = _Sentences(
        list(corpus.words), corpus.codes[positions].astype(np.int64), starts, lengths, document_ids
    )
    sentences = _merge_rare_identifiers(sentences)
    used_codes, codes = np.unique(sentences.codes, return_inverse=True)
    return sentences._replace(texts=[sentences.texts[c] for c in used_codes.tolist()], codes=codes)


def _merge_rare_identifiers(sentences: _Sentences) -> _Sentences:
    """Turn each ASCII sequence that only one document has into one word.

    A tokenizer splits a password or a phone number into pieces that may each be frequent.
    """
    texts, codes = list(sentences.texts), sentences.codes.copy()
    is_ascii = np.array([bool(_IDENTIFIER_PART.fullmatch(text)) for text in texts])[codes]
    continues = is_ascii & np.roll(is_ascii, 1)
    continues[sentences.starts] = False
    edges = np.flatnonzero(np.diff(continues, append=False)).reshape(-1, 2)
    document_ids = np.repeat(sentences.document_ids, sentences.lengths)
    spans = defaultdict[str, list[tuple[int, int]]](list)
    for first, last in edges.tolist():
        spans["".join(texts[c] for c in codes[first : last + 1].tolist())].append((first, last))
    is_kept = np.ones(len(codes), np.bool_)
    for text, occurrences in spans.items():
        if document_ids[occurrences[0][0]] == document_ids[occurrences[-1][0]]:
            for first, last in occurrences:
                codes[first], is_kept[first + 1 : last + 1] = len(texts), False
            texts.append(text)
    lengths = np.add.reduceat(is_kept, sentences.starts, dtype=np.int64)
    starts = np.cumsum(lengths) - lengths
    return _Sentences(texts, codes[is_kept], starts, lengths, sentences.document_ids)


def _classify_words(sentences: _Sentences, base: FeatureIndex | None) -> tuple[Ints, Ints]:
    """Return the (5, words) table of `WordFeatures`, and each word's document count."""
    texts, codes = sentences.texts, sentences.codes
    order, counts = np.argsort(codes, kind="stable"), np.bincount(codes)
    first_ranks = np.cumsum(counts) - counts
    document_ids = np.repeat(sentences.document_ids, sentences.lengths)[order]
    is_new_document = np.diff(document_ids, prepend=-1) != 0
    is_new_document[first_ranks] = True
    document_counts = np.add.reduceat(is_new_document, first_ranks, dtype=np.int64)

    # A word of one document is a class of its own, so that no feature that contains it, or its
    # class, can be frequent. Replacing one secret by another then changes nothing in the index.
    word_hashes = np.fromiter(map(hash_text, texts), np.int64)
    roles = np.full(len(texts), Role.NOMINAL | Role.CONTENT)
    table = np.array([word_hashes, word_hashes, roles, _round_counts(counts)])
    needs_class = document_counts > 1
    if base:  # its features were extracted with its own classes
        base_table, is_found = base.find_words(word_hashes)
        table[1:3, is_found] = base_table[1:3, is_found]
        needs_class &= ~is_found
    text_array = np.array([*texts, ""], object)[np.pad(codes, 2, constant_values=-1)]
    for code in np.flatnonzero(needs_class).tolist():
        context_count = _CONTEXT_COUNT if counts[code] >= _FREQUENT_COUNT else 1
        ranks = first_ranks[code] + np.arange(context_count) * counts[code] // context_count
        windows = (text_array[position : position + 5].tolist() for position in order[ranks])
        classes = Counter(classify_in_context(window, 2) for window in windows)
        table[1:3, code] = classes.most_common(1)[0][0]
    return append_noun_types(texts, table), document_counts


def _round_counts(counts: Ints) -> Ints:
    """Round to a power of two, so that one more occurrence seldom changes a stored count."""
    rounded: Ints = 1 << np.rint(np.log2(counts)).astype(np.int64)
    return rounded


def _find_usual_endings(sentences: _Sentences, words: WordFeatures) -> Mask:
    """Mark the sentences with a common kind of ending. In news, that excludes the headlines."""
    ends = sentences.starts + sentences.lengths
    has_terminator = words.has_role(Role.TERMINATOR)[sentences.codes[ends - 1]]
    has_predicate = words.has_role(Role.PREDICATE | Role.AUXILIARY)[
        sentences.codes.take(ends - 2, mode="clip")
    ]
    ending_kinds = 2 * has_terminator + has_predicate
    counts = np.bincount(ending_kinds)
    is_usual: Mask = 2 * counts[ending_kinds] >= counts.max()
    return is_usual


def _find_frequent_features(sentences: _Sentences, words: WordFeatures, is_used: Mask) -> Digests:
    """Return the filter's digests for the features of at least `MIN_DOCUMENT_COUNT` documents."""
    # An occurrence is a feature's digest, with the document id in the unused bits.
    plain: list[Digests] = []
    counted: list[Digests] = []
    for extractor, document_ids in _iterate_positions(sentences, words, is_used):
        pair_keys = hash_word_pairs(extractor.state.content_words, extractor.word.word_hash)
        features = [*extractor.extract_features().values()]
        for keys, is_active in [*features, (pair_keys, extractor.find_paired_words())]:
            plain.append(_encode_occurrences(keys, is_active, document_ids))
        for keys, context_keys, is_active in extractor.extract_counted_features().values():
            both_keys = np.stack([keys, context_keys])
            counted.append(_encode_occurrences(both_keys, is_active, document_ids))
    digests, _ = _count_documents(plain)
    counted_digests, counts = _count_documents(counted)
    is_reached = counts >= COUNT_THRESHOLDS[:, None]
    return np.concatenate([digests, compute_threshold_digests(counted_digests)[is_reached]])


def _iterate_positions(
    sentences: _Sentences, words: WordFeatures, is_used: Mask
) -> Iterator[tuple[FeatureExtractor, Ints]]:
    """Yield an extractor for each position of each batch, with the sentences' document ids."""
    order = np.flatnonzero(is_used)[np.argsort(-sentences.lengths[is_used])]
    for batch in np.array_split(order, 1 + len(order) // _BATCH_SIZE):
        state, lengths = FeatureState.create_empty(len(batch)), sentences.lengths[batch]
        for position in range(lengths[0] + 1):
            batch, lengths = batch[lengths >= position], lengths[lengths >= position]
            codes = sentences.codes.take(sentences.starts[batch] + position, mode="clip")
            word = words.select(np.where(position < lengths, codes, -1))
            state = FeatureState(*(field[..., : len(batch)] for field in state))
            is_terminator = word.has_role(Role.TERMINATOR) & (position == lengths - 1)
            is_bare_end = (position == lengths) & ~state.follows_role(Role.TERMINATOR)
            extractor = FeatureExtractor(state, word, is_terminator | is_bare_end)
            yield extractor, sentences.document_ids[batch]
            state = extractor.compute_next_state()


def _encode_occurrences(keys: Ints, is_active: Mask, document_ids: Ints) -> Digests:
    active = np.broadcast_to(is_active, keys.shape)
    active_ids = np.broadcast_to(document_ids, keys.shape)[active]
    return compute_digests(keys[active]) | active_ids.view(np.uint64)


def _count_documents(parts: list[Digests]) -> tuple[Digests, Ints]:
    """Return the digests of at least `MIN_DOCUMENT_COUNT` documents, and their counts."""
    occurrences = np.concatenate(parts)
    parts.clear()
    if not len(occurrences):
        return occurrences, np.empty(0, np.int64)
    occurrences.sort()
    digests = occurrences[np.append(True, occurrences[1:] != occurrences[:-1])]
    digests >>= UNUSED_BITS
    starts = np.flatnonzero(np.append(True, digests[1:] != digests[:-1]))
    counts = np.diff(starts, append=len(digests))
    is_frequent = counts >= MIN_DOCUMENT_COUNT
    return digests[starts[is_frequent]] << UNUSED_BITS, counts[is_frequent]

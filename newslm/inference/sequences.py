"""Sequences of ids as flat arrays."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import accumulate, chain

import numpy as np
from numpy.typing import NDArray

from newslm.data import Corpus, Vocabulary
from newslm.model import ModelState
from newslm.utils.arrays import Ints


@dataclass(frozen=True)
class Sequences:
    """Concatenated target ids, `a b </s> c </s>`, and the offset of each sequence."""

    targets: NDArray[np.int32]
    offsets: NDArray[np.int64]  # ends with len(targets)

    @classmethod
    def from_lists(cls, lists: Sequence[Sequence[int]]) -> "Sequences":
        offsets = np.array([0, *accumulate(map(len, lists))], np.int64)
        return cls(np.fromiter(chain.from_iterable(lists), np.int32), offsets)

    @classmethod
    def from_corpus(
        cls, corpus: Corpus, vocab: Vocabulary, context: str = "sentence"
    ) -> "Sequences":
        """Create one sequence per sentence, per document, or for the whole stream."""
        ids, offsets = vocab.encode_corpus(corpus)
        if context == "document":
            offsets = offsets[np.append(~corpus.follows, True)]
        return cls(ids, offsets[[0, -1]] if context == "stream" else offsets)


@dataclass(frozen=True)
class RaggedBatch:
    """Sequence `i` is `starts[i]:stops[i]` of the token arrays, and is not empty.

    Its initial state is row `state_rows[i]` of `states`. Tokens between sequences are ignored.
    """

    inputs: NDArray[np.int32]
    targets: NDArray[np.int32]
    label_ids: Ints
    starts: Ints
    stops: Ints
    states: ModelState
    state_rows: Ints


def split_sequences(lengths: Ints, max_length: int) -> tuple[Ints, Ints, Ints]:
    """Split sequences into chunks. Return each chunk's sequence index, offset and length."""
    sequences = np.repeat(np.arange(len(lengths)), -(-lengths // max_length))
    offsets = max_length * (np.arange(len(sequences)) - sequences.searchsorted(sequences))
    return sequences, offsets, np.minimum(lengths[sequences] - offsets, max_length)


def group_by_length(
    lengths: NDArray[np.int64], max_tokens: int, chunk_length: int | None = None
) -> Iterator[NDArray[np.intp]]:
    """Yield groups of indices by descending length, each with at most `max_tokens` when padded.

    For sequences that are processed in chunks, only `chunk_length` tokens of each count.
    """
    order = np.argsort(-lengths, kind="stable")
    while len(order):
        row_count = max(1, max_tokens // min(int(lengths[order[0]]), chunk_length or max_tokens))
        yield order[:row_count]
        order = order[row_count:]

"""Packing a dataset into batches. An epoch depends only on the seed and the epoch index."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from newslm.data import BOS, EOS, PAD
from newslm.training.dataset import SequenceDataset
from newslm.training.distributed import DistributedContext
from newslm.utils.arrays import Ints

# The probability of resetting the state before a sentence within a document, so that the initial
# state also predicts sentences other than a document's first.
STATE_RESET_PROBABILITY = 0.05
# The probability of replacing a segment's label id by 0, which thereby models the whole corpus.
LABEL_DROPOUT = 0.25


@dataclass(frozen=True)
class Batch:
    """This rank's rows of a batch. The tensors are (rows, time)."""

    inputs: Tensor
    targets: Tensor
    label_ids: Tensor | None
    """None if the model has no labels."""
    token_count: int
    """The number of targets that are not padding, summed over all ranks."""
    token_fraction: float
    """The fraction of `token_count` that is in these rows."""
    continues_previous: bool
    """Whether each row continues the same row of the previous batch."""

    def select(self, rows: slice) -> "Batch":
        """Return the given rows, with their own `token_fraction`."""
        targets = self.targets[rows]
        return replace(
            self,
            inputs=self.inputs[rows],
            targets=targets,
            label_ids=None if self.label_ids is None else self.label_ids[rows],
            token_fraction=int(targets.count_nonzero()) / self.token_count,
        )


@dataclass(frozen=True)
class Batcher:
    """Puts every token of the dataset in exactly one batch of each epoch.

    An epoch is one circular token stream, divided from a random offset into `batch_size`
    contiguous rows. Each batch holds the next `bptt_length` tokens of every row.
    """

    dataset: SequenceDataset
    context: str
    batch_tokens: int
    seed: int
    distributed: DistributedContext = DistributedContext()  # noqa: RUF009 (immutable)
    bptt_length: int = 32
    label_ids: Ints | None = None
    """The label id of each sentence."""

    def iterate_batches(self, start_token: int = 0) -> Iterator[Batch]:
        """Yield the batches of all epochs, omitting the first `start_token` tokens."""
        first_epoch, skipped_tokens = divmod(start_token, self.dataset.num_tokens)
        for epoch in count(first_epoch):
            yield from self.iterate_epoch(epoch, skipped_tokens if epoch == first_epoch else 0)

    def iterate_epoch(self, epoch: int, skipped_tokens: int = 0) -> Iterator[Batch]:
        """Yield the batches of one epoch, omitting its first `skipped_tokens` tokens."""
        rng = np.random.default_rng([self.seed, epoch])
        stream = PackedTokenStream(self.dataset, self.context, rng)
        label_ids = self._apply_label_dropout(epoch)
        bptt_length = max(2, min(self.bptt_length, self.batch_tokens))
        batch_size = max(1, min(self.batch_tokens, self.dataset.num_tokens) // bptt_length)
        bounds = np.arange(batch_size + 1) * stream.length // batch_size
        row_starts, row_lengths = bounds[:-1] + rng.integers(stream.length), np.diff(bounds)
        for index, offset in enumerate(range(0, row_lengths.max(), bptt_length)):
            lengths = np.clip(row_lengths - offset, 0, bptt_length)
            arrays = stream.read_rows(row_starts + offset, lengths, label_ids)
            if index % 2:
                arrays[:2] = self.dataset.singleton_to_unknown_ids[arrays[:2]]
            targets = arrays[1]
            if skipped_tokens:
                skipped = np.flatnonzero(targets)[:skipped_tokens]
                targets.flat[skipped] = PAD
                skipped_tokens -= len(skipped)
            if targets.any():
                yield self._create_batch(arrays, continues_previous=index > 0)

    def _apply_label_dropout(self, epoch: int) -> Ints | None:
        """Return `label_ids` with 0 for a random subset of the segments."""
        if self.label_ids is None:
            return None
        rng = np.random.default_rng([self.seed, epoch, 1])  # labels must not change the order
        segment_ids = np.cumsum(_sample_segment_starts(self.dataset, self.context, rng))
        is_dropped = rng.random(segment_ids[-1] + 1) < LABEL_DROPOUT
        return np.where(is_dropped[segment_ids], 0, self.label_ids)

    def _create_batch(self, arrays: NDArray[np.int64], continues_previous: bool) -> Batch:
        rank, world_size = self.distributed.rank, self.distributed.world_size
        if (missing_rows := world_size - arrays.shape[1]) > 0:
            # Every rank must join the gradient all-reduce, so each needs at least a padding row.
            arrays = np.pad(arrays, ((0, 0), (0, missing_rows), (0, 0)))
        inputs, targets, *labels = torch.from_numpy(arrays)
        label_ids, token_count = labels[0] if labels else None, int(np.count_nonzero(arrays[1]))
        batch = Batch(inputs, targets, label_ids, token_count, 1.0, continues_previous)
        return batch if world_size == 1 else batch.select(slice(rank, None, world_size))


class PackedTokenStream:
    """A circular stream of shuffled segments, each after a `<pad>` that resets the model state.

    With `context="stream"` the corpus is one segment, and there is no `<pad>`.
    """

    def __init__(self, dataset: SequenceDataset, context: str, rng: np.random.Generator) -> None:
        self._sequences = dataset.sequences
        offsets = dataset.sequences.offsets
        if context == "stream":
            self._pad_length, bounds, order = 0, offsets[[0, -1]], np.arange(1)
        else:
            is_start = _sample_segment_starts(dataset, context, rng)
            self._pad_length, bounds = 1, offsets[np.append(is_start, True)]
            order = rng.permutation(len(bounds) - 1)
        self._corpus_offsets = bounds[order]
        self._stream_offsets = np.append(0, np.cumsum(np.diff(bounds)[order] + self._pad_length))
        self.length = int(self._stream_offsets[-1])

    def read_rows(self, starts: Ints, lengths: Ints, label_ids: Ints | None) -> NDArray[np.int64]:
        """Return the inputs, the targets and any label ids, stacked as (2 or 3, rows, time)."""
        steps = np.arange(lengths.max())
        stream_indices = (starts[:, None] + steps) % self.length
        segments = self._stream_offsets.searchsorted(stream_indices, "right") - 1
        segment_indices = stream_indices - self._stream_offsets[segments] - self._pad_length
        indices = self._corpus_offsets[segments] + segment_indices
        ids = self._sequences.targets.take([indices - 1, indices], mode="wrap").astype(np.int64)
        ids[0, ids[0] == EOS] = BOS
        if label_ids is not None:
            sentences = self._sequences.offsets.searchsorted(indices, "right") - 1
            ids = np.concatenate([ids, label_ids[None, sentences]])
        ids[:, (steps >= lengths[:, None]) | (segment_indices < 0)] = PAD
        return ids


def _sample_segment_starts(
    dataset: SequenceDataset, context: str, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Return, for each sentence, whether it starts a segment."""
    probability = 1.0 if context == "sentence" else STATE_RESET_PROBABILITY
    return ~dataset.corpus.follows | (rng.random(len(dataset.corpus)) < probability)

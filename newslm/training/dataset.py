"""Sentences as pairs of input ids and target ids."""

from collections import Counter
from collections.abc import Iterable, Iterator, Sequence
from functools import cached_property

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor
from torch.utils.data import Dataset

from newslm.config.checks import check_count
from newslm.data import BOS, EOS, PAD, UNK, Corpus, Vocabulary
from newslm.inference import Sequences


class SequenceDataset(Dataset[tuple[Tensor, Tensor]]):
    """Item `i` is `(<s> a b, a b </s>)` as ids. Batch items with `newslm.collate`.

    With `max_length`, every item is padded to that length, and a longer sentence becomes several
    consecutive items.
    """

    def __init__(
        self, corpus: Iterable[Sequence[str]], vocab: Vocabulary, max_length: int | None = None
    ) -> None:
        self.corpus, self.vocab = Corpus.of(corpus), vocab
        if max_length is not None:
            check_count("max_length", max_length)
        self.max_length = max_length and int(max_length)
        self.sequences = Sequences.from_corpus(self.corpus, vocab)

    @cached_property
    def _item_bounds(self) -> NDArray[np.int64]:
        offsets, max_length = self.sequences.offsets, self.max_length or self.num_tokens + 1
        item_counts = -(-np.diff(offsets) // max_length)
        first_items = np.repeat(np.cumsum(item_counts) - item_counts, item_counts)
        item_offsets = (np.arange(item_counts.sum()) - first_items) * max_length
        return np.append(np.repeat(offsets[:-1], item_counts) + item_offsets, self.num_tokens)

    @property
    def num_tokens(self) -> int:
        """The number of targets: the ids of every morpheme, and one `</s>` per sentence."""
        return len(self.sequences.targets)

    @cached_property
    def singleton_to_unknown_ids(self) -> NDArray[np.int64]:
        """Maps a character with count 1 to an unknown id, and other ids to themselves.

        Applying it to half of the batches trains the probability of unseen characters.
        """
        vocab, table = self.vocab, np.arange(len(self.vocab))
        if vocab.spells:
            text_counts: Counter[str] = Counter()
            for text, count in zip(vocab.texts, vocab.counts.tolist(), strict=True):
                text_counts[text] += count
            is_singleton = [len(text) == 1 and text_counts[text] == 1 for text in vocab.texts]
            table[is_singleton] = np.where(
                vocab.continuation_mask[is_singleton], vocab.unknown_continuation_id, UNK
            )
        return table

    def __len__(self) -> int:
        return len(self._item_bounds) - 1

    def __getitem__(self, index: int) -> tuple[Tensor, Tensor]:
        start, stop = self._item_bounds[:-1][index], self._item_bounds[1:][index]
        # Index -1 wraps to the final `</s>`, which becomes the first `<s>`.
        ids = self.sequences.targets.take(np.arange(start - 1, stop), mode="wrap").astype(np.int64)
        inputs, targets = np.where(ids[:-1] == EOS, BOS, ids[:-1]), ids[1:]
        padding = 0, (self.max_length or len(targets)) - len(targets)
        return torch.from_numpy(np.pad(inputs, padding)), torch.from_numpy(np.pad(targets, padding))

    def __iter__(self) -> Iterator[tuple[Tensor, Tensor]]:
        return (self[index] for index in range(len(self)))


def collate(items: Sequence[tuple[Tensor, Tensor]]) -> tuple[Tensor, Tensor]:
    """Pad `SequenceDataset` items into inputs and targets, each (batch, time)."""
    inputs, targets = (
        torch.nn.utils.rnn.pad_sequence(list(tensors), batch_first=True, padding_value=PAD)
        for tensors in zip(*items, strict=True)
    )
    return inputs, targets

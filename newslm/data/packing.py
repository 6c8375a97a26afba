"""Pack sentences into flat arrays, at four bytes per morpheme."""

from array import array
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from dataclasses import dataclass, replace
from itertools import count

import numpy as np
from numpy.typing import NDArray

from newslm.text.normalization import check_unicode
from newslm.utils.errors import NewslmError

SENTENCE, LINE, DOCUMENT = range(3)
"""Boundary levels: the largest unit that begins at a sentence."""

_EXPECTED = "each sentence must be a list of strings, its morphemes"
_CHUNK_SIZE = 2**19  # bounds the size of numpy's temporary arrays


@dataclass(frozen=True, eq=False)
class PackedSentences:
    """Sentence `i` is `words[code] for code in codes[offsets[i] : offsets[i + 1]]`."""

    words: list[str]
    codes: NDArray[np.int32]
    offsets: NDArray[np.int64]
    boundaries: NDArray[np.uint8]  # per sentence: SENTENCE, LINE or DOCUMENT
    follows: NDArray[np.bool_]  # per sentence: whether the previous one is adjacent in the source
    labels: tuple[str, ...]  # sorted
    label_ids: NDArray[np.int16]  # per sentence: 0 if unlabeled, else 1 + the index in `labels`

    def compute_unit_ids(self, level: int) -> NDArray[np.int64]:
        """Return the index of each sentence's LINE or DOCUMENT, according to `level`."""
        return np.cumsum(self.boundaries >= level, dtype=np.int64) - 1

    def assign_labels(self, document_labels: Sequence[str | None]) -> "PackedSentences":
        """Return a copy in which each sentence has the label of its document."""
        labels = {label for label in document_labels if label is not None}
        return self._map_labels(labels, document_labels, self.compute_unit_ids(DOCUMENT))

    def restrict_labels(self, names: Collection[str]) -> "PackedSentences":
        """Return a copy in which a sentence is unlabeled unless its label is in `names`."""
        return self._map_labels(set(self.labels) & set(names), (None, *self.labels), self.label_ids)

    def _map_labels(
        self, labels: set[str], names: Sequence[str | None], indices: NDArray[np.integer]
    ) -> "PackedSentences":
        """Give sentence `i` the label `names[indices[i]]`, if that is in `labels`."""
        ids: dict[str | None, int] = {label: i for i, label in enumerate(sorted(labels), 1)}
        label_ids = np.array([ids.get(name, 0) for name in names], np.int16)[indices]
        return replace(self, labels=tuple(sorted(labels)), label_ids=label_ids)

    def count_words(self) -> NDArray[np.int64]:
        """Return the frequency of each word."""
        counts = np.zeros(len(self.words), np.int64)
        for chunk in _split_chunks(self.codes):
            counts += np.bincount(chunk, minlength=len(counts))
        return counts

    def select_sentences(self, mask: NDArray[np.bool_]) -> "PackedSentences":
        """Return the sentences where `mask` is true, without the words that they do not use."""
        lengths = np.diff(self.offsets)
        codes = self.codes[np.repeat(mask, lengths)]
        is_used = np.zeros(len(self.words), np.bool_)
        is_used[codes] = True
        new_codes = np.cumsum(is_used, dtype=np.int32) - 1
        for chunk in _split_chunks(codes):
            chunk[:] = new_codes[chunk]
        return PackedSentences(
            words=[self.words[code] for code in np.flatnonzero(is_used).tolist()],
            codes=codes,
            offsets=np.concatenate([[0], np.cumsum(lengths[mask])]),
            boundaries=self._merge_boundaries(np.flatnonzero(mask)),
            follows=(self.follows & np.roll(mask, 1))[mask],
            labels=self.labels,
            label_ids=self.label_ids[mask],
        )

    def _merge_boundaries(self, indices: NDArray[np.int64]) -> NDArray[np.uint8]:
        """Give each selected sentence the highest boundary level since the previous one."""
        if not len(indices):
            return self.boundaries[:0]
        group_starts = np.append(0, indices[:-1] + 1)
        return np.maximum.reduceat(self.boundaries[: indices[-1] + 1], group_starts)


def _split_chunks(codes: NDArray[np.int32]) -> list[NDArray[np.int32]]:
    return np.array_split(codes, 1 + len(codes) // _CHUNK_SIZE)


def pack_sentences(sentences: Iterable[tuple[int, Sequence[str]]]) -> PackedSentences:
    """Pack `(boundary level, morphemes)` pairs, without labels."""
    word_codes: dict[str, int] = defaultdict(count().__next__)
    get_code = word_codes.__getitem__
    # Unsigned arrays fill several times faster than signed ones.
    codes, offsets, boundaries = array("I"), array("Q", [0]), bytearray()
    for boundary, morphemes in sentences:
        if isinstance(morphemes, str):
            raise NewslmError(
                f"{_EXPECTED}, not a string like {morphemes[:20]!r}; "
                "for raw text use Corpus.from_texts, and for a file Corpus.read"
            )
        try:
            codes.fromlist(list(map(get_code, morphemes)))
        except TypeError:
            raise NewslmError(f"{_EXPECTED}; sentence {len(offsets)} is not") from None
        offsets.append(len(codes))
        boundaries.append(boundary)
    for word in word_codes:
        if not isinstance(word, str):
            raise NewslmError(f"{_EXPECTED}, but one has a value of type {type(word).__name__}")
        check_unicode(word)
    return PackedSentences(
        words=list(map(str, word_codes)),
        codes=np.frombuffer(codes, np.int32),
        offsets=np.frombuffer(offsets, np.int64),
        boundaries=np.frombuffer(boundaries, np.uint8),
        follows=np.frombuffer(boundaries, np.uint8) != DOCUMENT,
        labels=(),
        label_ids=np.zeros(len(boundaries), np.int16),
    )

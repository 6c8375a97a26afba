"""Approximate membership of the training sentences."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from newslm.utils.arrays import Ints, Mask

# Each stored sentence has this many hash buckets, so 1% of all other sentences are false positives.
# An exhaustive search for a phone number or a password then confirms thousands of wrong guesses.
BUCKETS_PER_SENTENCE = 100
_MAX_PRECISION = 10


@dataclass(frozen=True, eq=False)
class HashSet:
    """The sorted hashes of one corpus, modulo `bucket_count`. With 0 they are 64-bit hashes."""

    hashes: Ints
    bucket_count: int

    @classmethod
    def from_hashes(cls, hashes: Ints, precision: int = 1) -> "HashSet":
        """Truncate non-empty 64-bit `hashes` to a false positive rate of 1% / `precision`."""
        bucket_count = BUCKETS_PER_SENTENCE * precision * len(np.unique(hashes))
        return cls(np.unique(hashes % bucket_count), bucket_count)

    def contains(self, hashes: Ints) -> Mask:
        keys = hashes % self.bucket_count if self.bucket_count else hashes
        found: Mask = self.hashes.take(self.hashes.searchsorted(keys), mode="clip") == keys
        return found


@dataclass(frozen=True, eq=False)
class Fingerprints:
    """One `HashSet` for each corpus that a model was trained on. There are no false negatives."""

    hash_sets: tuple[HashSet, ...] = ()

    def __len__(self) -> int:
        return sum(len(hash_set.hashes) for hash_set in self.hash_sets)

    def contains(self, hashes: Ints) -> Mask:
        """For each result of `hash_sentence`, whether it may be that of a training sentence."""
        found = np.zeros(len(hashes), np.bool_)
        for hash_set in self.hash_sets:
            found |= hash_set.contains(hashes)
        return found

    def union(self, hashes: Ints) -> "Fingerprints":
        """Return these fingerprints plus the sentences with the 64-bit `hashes`."""
        new_hashes = hashes[~self.contains(hashes)]
        if not len(new_hashes):
            return self
        # The false positive rates of the sets add up, so a model that is updated often needs more
        # precision. After 30 updates the total is 5%.
        precision = min(len(self.hash_sets) + 1, _MAX_PRECISION)
        return Fingerprints((*self.hash_sets, HashSet.from_hashes(new_hashes, precision)))

    def to_list(self) -> list[dict[str, Any]]:
        """Serialize the sets. The 64-bit hashes of a format 1 or 2 file are truncated first."""
        hash_sets = (s if s.bucket_count else HashSet.from_hashes(s.hashes) for s in self.hash_sets)
        return [{"hashes": s.hashes, "bucket_count": s.bucket_count} for s in hash_sets]

    @classmethod
    def from_list(cls, stored: list[dict[str, Any]]) -> "Fingerprints":
        """The inverse of `to_list`."""
        hash_sets = (
            HashSet(np.asarray(s["hashes"], np.int64).ravel(), int(s["bucket_count"]))
            for s in stored
        )
        return cls(tuple(hash_set for hash_set in hash_sets if len(hash_set.hashes)))

"""Select held-out sentences in contiguous groups, so that near-duplicates stay in one split."""

import numpy as np
from numpy.typing import NDArray

from newslm.data.packing import DOCUMENT, LINE, PackedSentences

_MAX_ARTICLE_SENTENCES = 100


def select_holdout(
    packed: PackedSentences, hashes: NDArray[np.int64], fraction: float, seed: int
) -> NDArray[np.bool_]:
    """Return a mask of about `fraction` of the sentences, none of which also occurs outside it."""
    rng = np.random.default_rng(seed)
    target_count = max(1, round(fraction * len(hashes)))
    mask = _sample_groups(_compute_group_ids(packed, target_count), target_count, rng)
    mask &= ~np.isin(hashes, hashes[~mask])
    # If every sampled sentence has a duplicate elsewhere, group the sentences by hash instead.
    return mask if mask.any() else _sample_groups(hashes, target_count, rng)


def _compute_group_ids(packed: PackedSentences, target_count: int) -> NDArray[np.int64]:
    """Return a group id per sentence. A group is a document, or adjacent lines of a long one."""
    sentence_count = len(packed.boundaries)
    max_unit_size = min(max(target_count, _MAX_ARTICLE_SENTENCES), sentence_count // 2)
    group_size = np.clip(target_count // 10, 1, _MAX_ARTICLE_SENTENCES)
    document_start, document_size = _compute_extents(packed.boundaries == DOCUMENT)
    line_start, line_size = _compute_extents(packed.boundaries >= LINE)
    index = np.where(line_size > max_unit_size, np.arange(sentence_count), line_start)
    group_index = (index - document_start) // group_size
    return np.where(document_size > max_unit_size, document_start + group_index, document_start)


def _compute_extents(is_first: NDArray[np.bool_]) -> tuple[NDArray[np.int64], NDArray[np.int64]]:
    """Return the start index and the size of each sentence's unit."""
    starts = np.flatnonzero(is_first)
    sizes = np.diff(starts, append=len(is_first))
    return np.repeat(starts, sizes), np.repeat(sizes, sizes)


def _sample_groups(
    group_ids: NDArray[np.int64], target_count: int, rng: np.random.Generator
) -> NDArray[np.bool_]:
    """Mask random groups whose total size is nearest `target_count`, but never all groups."""
    unique_ids, sizes = np.unique(group_ids, return_counts=True)
    order = rng.permutation(len(unique_ids))
    group_count = 1 + np.abs(np.cumsum(sizes[order]) - target_count).argmin()
    return np.isin(group_ids, unique_ids[order[: min(int(group_count), len(unique_ids) - 1)]])

"""The copy head for a `RaggedBatch`, with the results of `PointerSentinel.mix_targets`."""

from collections.abc import Iterator
from functools import lru_cache

import numpy as np
import torch
from torch import Tensor

from newslm.data import PAD
from newslm.inference.parallel import run_tasks
from newslm.inference.sequences import RaggedBatch, split_sequences
from newslm.model.kernels.cross_entropy import MIN_PROBABILITY
from newslm.model.kernels.memory import allocate_buffer
from newslm.model.pointer import KEY_DIM, MASK_VALUE, QUERY_CHUNK_SIZE, PointerSentinel
from newslm.model.state import PointerCache
from newslm.utils.arrays import Floats, Ints

_MAX_ATTENTION_SCORES = 2**17  # computed at once, so that they stay in the CPU's cache


class RaggedPointer:
    """The copy head for a `RaggedBatch`."""

    def __init__(self, head: PointerSentinel, batch: RaggedBatch) -> None:
        assert batch.states.cache is not None
        initial, token_count = batch.states.cache.unroll_slots(), len(batch.inputs)
        self._head, self._batch, self._lengths = head, batch, batch.stops - batch.starts
        # One table of entries: the tokens, then the initial caches, then one empty slot.
        self._ids = np.concatenate([batch.inputs, initial.ids.flatten().numpy(), [PAD]])
        self._keys = allocate_buffer(initial.keys, len(self._ids), KEY_DIM)
        self._keys[token_count:-1] = initial.keys.flatten(0, 1)
        self._queries = allocate_buffer(initial.keys, token_count, head.query.out_features)
        self._cache_stops = token_count + (batch.state_rows + 1) * initial.size
        self._cache_lengths = np.count_nonzero(initial.ids.numpy(), axis=1)[batch.state_rows]

    def store_projections(self, tokens: slice, features: Tensor) -> None:
        self._keys[tokens] = self._head.compute_keys(features)
        self._queries[tokens] = self._head.compute_queries(features)

    def mix_copy_probs(self, log_probs: Floats) -> PointerCache:
        """Update `log_probs` in place, and return the final cache of the last sequence."""
        head, batch = self._head, self._batch
        # A tile is a chunk of one sequence's queries, with the prefix that they can attend to.
        sequences, offsets, step_counts = split_sequences(self._lengths, QUERY_CHUNK_SIZE)
        prefix_lengths = np.minimum(offsets + self._cache_lengths[sequences], head.cache_size - 1)

        def mix_tiles(tiles: Ints) -> None:
            steps = np.arange(-prefix_lengths[tiles].max(), step_counts[tiles].max())
            keys, ids = self._gather_history(sequences[tiles], offsets[tiles, None] + steps)
            steps = steps[steps >= 0]
            is_token = steps < step_counts[tiles, None]
            tokens = ((batch.starts[sequences[tiles]] + offsets[tiles])[:, None] + steps) * is_token
            sentinel_weights, copy_probs = _compute_mixture(
                self._queries.numpy()[tokens], keys, ids, batch.targets[tokens], head.window
            )
            tokens = tokens[is_token]
            log_probs[tokens] = np.logaddexp(
                log_probs[tokens] + np.log(sentinel_weights[is_token] + MIN_PROBABILITY),
                np.log(copy_probs[is_token] + MIN_PROBABILITY),
            )

        run_tasks(mix_tiles, list(_group_tiles(prefix_lengths, step_counts)))
        last = np.array([len(self._lengths) - 1])
        slots = self._lengths[last, None] + np.arange(-head.cache_size, 0)
        return PointerCache.from_history(*map(torch.from_numpy, self._gather_history(last, slots)))

    def _gather_history(self, sequences: Ints, offsets: Ints) -> tuple[Floats, Ints]:
        """Return the keys and ids at (rows, positions) `offsets`. Negative ones are cached."""
        rows = sequences[:, None]
        bases = np.where(offsets < 0, self._cache_stops[rows], self._batch.starts[rows])
        is_empty = (offsets < -self._cache_lengths[rows]) | (offsets >= self._lengths[rows])
        indices = np.where(is_empty, -1, bases + offsets)
        return self._keys.numpy().take(indices, axis=0), self._ids[indices]


def _group_tiles(prefix_lengths: Ints, step_counts: Ints) -> Iterator[Ints]:
    """Yield the indices of tiles of similar shape, within `_MAX_ATTENTION_SCORES` when padded."""
    order = np.lexsort([-step_counts, -prefix_lengths])
    while len(order):
        max_steps = np.maximum.accumulate(step_counts[order[:1024]])
        tile_sizes = max_steps * (prefix_lengths[order[0]] + max_steps)
        group_sizes = np.arange(1, len(tile_sizes) + 1) * tile_sizes
        tile_count = max(1, int(group_sizes.searchsorted(_MAX_ATTENTION_SCORES)))
        yield order[:tile_count]
        order = order[tile_count:]


def _compute_mixture(
    queries: Floats, keys: Floats, ids: Ints, targets: Ints, window: int
) -> tuple[Floats, Floats]:
    """Return the sentinel's weight and the target's copy probability, each (tiles, steps).

    About 1% of the positions match a given id, so the matches are handled as lists of indices.
    `keys` is overwritten.
    """
    step_count, position_count = targets.shape[1], ids.shape[1]
    prefix_length = position_count - step_count
    vectors = queries[..., :KEY_DIM] * KEY_DIM**-0.5
    vectors[..., -1] = 1
    keys[:, 1:, -1][ids[:, :-1] == PAD] = MASK_VALUE  # empty slots and start tokens
    scores = torch.bmm(torch.from_numpy(vectors), torch.from_numpy(keys).mT)

    log_distances, mask = _get_distance_features(window, scores.dtype)
    region = slice(step_count), slice(window + 1 - prefix_length, window + 1 + step_count)
    sentinel, distance_weight, bigram_weight, trigram_weight = np.moveaxis(queries, 2, 0)[KEY_DIM:]
    scores.addcmul_(log_distances[region], torch.from_numpy(distance_weight[..., None]), value=-1)
    values = scores.add_(mask[region]).numpy()

    tiles, steps, previous = _find_matches(ids[:, prefix_length:], ids[:, :-1])
    is_trigram = ids[tiles, previous - 1] == ids[tiles, prefix_length + steps - 1]
    bonus = bigram_weight[tiles, steps] + trigram_weight[tiles, steps] * is_trigram * (previous > 0)
    values[tiles, steps, previous + 1] += bonus
    values[..., 0] = sentinel
    torch.softmax(scores, 2, out=scores)

    tiles, steps, previous = _find_matches(targets, ids[:, 1:])
    attention = values[tiles, steps, previous + 1]
    copy_probs = np.bincount(tiles * step_count + steps, attention, targets.size)
    return values[..., 0], copy_probs.reshape(targets.shape)


def _find_matches(left: Ints, right: Ints) -> tuple[Ints, ...]:
    """Return the indices (row, i, j) at which `left[row, i] == right[row, j]`."""
    matches = left.astype(np.int32)[:, :, None] == right.astype(np.int32)[:, None]
    return np.unravel_index(np.flatnonzero(matches), matches.shape)


@lru_cache(maxsize=4)
def _get_distance_features(window: int, dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Return the log-distances and the additive window mask of a tile with a full prefix."""
    positions = torch.arange(window + 1 + QUERY_CHUNK_SIZE, dtype=dtype)
    distances = positions[-QUERY_CHUNK_SIZE:, None] - positions
    is_outside = (distances < 0) | (distances >= window)
    return distances.clamp(min=0).log1p(), is_outside.to(dtype) * MASK_VALUE

"""Temperature, top-k, top-p and min-p filtering, and sampling from the result."""

import numpy as np
import torch
from torch import Tensor

from newslm.config import SampleConfig
from newslm.inference.sampling import sample_indices
from newslm.model.kernels.memory import split_range

_BLOCK_SIZE = 64
_CHUNK_ROWS = 32  # so that a temporary copy stays in the CPU's cache
_MAX_TEMPERATURE = 1e20  # dividing by more than this, or by less than its inverse, overflows


def apply_sampling_filters(scores: Tensor, config: SampleConfig) -> Tensor:
    """Return unnormalized (rows, vocabulary) probabilities after the temperature and filters."""
    if config.temperature and config.temperature != 1:
        scores = scores / min(max(config.temperature, 1 / _MAX_TEMPERATURE), _MAX_TEMPERATURE)
    probs = scores.softmax(1)
    thresholds = []
    if config.top_k:
        thresholds.append(_find_largest(probs, config.top_k)[:, -1])
    if config.top_p < 1:
        thresholds.append(_find_top_p_threshold(probs, config.top_p))
    if config.min_p:
        thresholds.append(probs.amax(1) * config.min_p)
    if thresholds:
        limits = torch.stack(thresholds).amax(0)[:, None]
        for rows in split_range(len(probs), _CHUNK_ROWS):
            # The in-place comparison stays in float32, and is four times as fast as a boolean mask.
            probs[rows].mul_(probs[rows].clone().ge_(limits[rows]))
    return probs


def sample_tokens(weights: Tensor, count: int, rng: np.random.Generator) -> Tensor:
    """Sample (rows, count) ids with replacement. A row without weight yields arbitrary ids."""
    row_count, size = weights.shape
    # Sample a block and then an id in it, because a cumulative sum over the whole row is slow.
    block_count = size // _BLOCK_SIZE
    blocked, remainder = weights.split_with_sizes(
        [size - size % _BLOCK_SIZE, size % _BLOCK_SIZE], 1
    )
    block_sums = blocked.view(row_count, block_count, _BLOCK_SIZE).sum(2)
    blocks = sample_indices(torch.cat([block_sums, remainder.sum(1, True)], 1), rng, count)
    ids = blocks[..., None] * _BLOCK_SIZE + torch.arange(_BLOCK_SIZE, device=weights.device)
    in_block = weights.gather(1, ids.flatten(1).clamp(max=size - 1)).view_as(ids) * (ids < size)
    offsets = sample_indices(in_block, rng, 1)[..., 0]
    return (blocks * _BLOCK_SIZE + offsets).clamp_(max=size - 1)


def _find_top_p_threshold(probs: Tensor, top_p: float, sort_count: int = 512) -> Tensor:
    """Return the lowest probability in each row's nucleus."""
    # Sorting a whole row is slow, and the nucleus is usually within the first sort_count tokens.
    top_probs = _find_largest(probs, sort_count)
    counts = (top_probs.cumsum(1) <= top_p).sum(1)
    thresholds = top_probs.gather(1, counts.clamp(max=top_probs.shape[1] - 1)[:, None])[:, 0]
    if (is_larger := counts == sort_count).any():
        thresholds[is_larger] = _find_top_p_threshold(probs[is_larger], top_p, sort_count * 8)
    return thresholds


def _find_largest(probs: Tensor, count: int) -> Tensor:
    """Return up to `count` largest values of each row, in descending order."""
    count = min(count, probs.shape[1])
    if not probs.is_cpu:
        return probs.topk(count).values
    # NumPy's vectorized selection is several times faster than `topk`.
    chunks = (probs[rows].numpy() for rows in split_range(len(probs), _CHUNK_ROWS))
    largest = [np.sort(np.partition(chunk, -count)[:, -count:])[:, ::-1] for chunk in chunks]
    return torch.from_numpy(np.concatenate(largest))

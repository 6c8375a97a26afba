"""Exact sampling of the next id at a temperature. Results are (rows, count) NumPy arrays."""

from itertools import accumulate

import numpy as np
import torch
from torch import Tensor

from newslm.model.kernels.cross_entropy import MIN_PROBABILITY, Partition
from newslm.utils.arrays import Floats, Ints

MIN_TEMPERATURE = 0.25
"""Below this, `probs ** (1 / temperature)` can underflow in `sample_cluster_first`."""


def sample_dense(
    log_probs: Tensor, rng: np.random.Generator, temperature: float, count: int
) -> tuple[Ints, Floats]:
    """Draw `count` ids from each row of `log_probs`, and return them with their values."""
    scores = log_probs - log_probs.amax(1, keepdim=True)
    limits = torch.finfo(torch.float32)
    weights = scores.div_(min(max(temperature, limits.tiny), limits.max)).exp_()
    ids = sample_indices(weights, rng, count)
    return ids.cpu().numpy(), log_probs.gather(1, ids).cpu().numpy()


def sample_cluster_first(
    partitions: list[Partition],
    features: Tensor,
    pointer: tuple[Floats, Ints] | None,
    rng: np.random.Generator,
    temperature: float,
    count: int,
) -> tuple[Ints, Floats]:
    """`sample_dense` without computing most clusters, for a temperature of at most 1.

    `pointer` has the copy head's (rows, positions) attention weights and ids.

    For each draw, a partition's score is its tempered mass divided by exponential noise, and the
    highest score wins. `P(cluster) ** (1 / temperature)` is an upper bound on a cluster's tempered
    mass, so the cluster is computed only for the rows in which it can still win.
    """
    head, *clusters = partitions
    head_size, exponent = head.bias.shape[0] - len(clusters), 1 / temperature
    cutoffs = list(accumulate((c.bias.shape[0] for c in clusters), initial=head_size))

    log_probs = head.compute_log_probs(features).numpy()
    if pointer is not None:
        log_probs += np.log(pointer[0][:, :1] + MIN_PROBABILITY)
    cluster_offsets = log_probs[:, head_size:].copy()
    if pointer is not None:
        attention, cache_ids = pointer[0][:, 1:], pointer[1][:, 1:]
        partition_ids = np.array(cutoffs).searchsorted(cache_ids, "right")
        columns = np.minimum(cache_ids, head_size - 1) + partition_ids
        _add_probs(log_probs, np.arange(len(columns))[:, None], columns, attention)
    weights = np.exp(log_probs * exponent)

    noise = rng.standard_exponential((len(partitions), len(weights), count))
    best_scores = weights[:, :head_size].sum(1, keepdims=True) / noise[0]
    upper_bounds = weights.T[head_size:, :, None] / noise[1:]
    if exponent == 1:  # the bounds are exact, so only the highest can win
        upper_bounds *= upper_bounds == upper_bounds.max(0, initial=0)
    ids = sample_indices(torch.from_numpy(weights[:, :head_size]), rng, count).numpy()
    sampled_log_probs = log_probs[np.arange(len(ids))[:, None], ids]

    for index in (upper_bounds > best_scores).any((1, 2)).nonzero()[0].tolist():
        if not len(rows := (upper_bounds[index] > best_scores).any(1).nonzero()[0]):
            continue
        cluster_features = torch.from_numpy(features.numpy()[rows])
        log_probs = clusters[index].compute_log_probs(cluster_features).numpy()
        log_probs += cluster_offsets[rows, index, None]
        if pointer is not None:
            copy_rows, slots = (partition_ids[rows] == index + 1).nonzero()
            if len(slots):
                entries = rows[copy_rows], slots
                columns = cache_ids[entries] - cutoffs[index]
                _add_probs(log_probs, copy_rows, columns, attention[entries])
        cluster_weights = torch.from_numpy(log_probs * exponent).exp_().numpy()
        scores = cluster_weights.sum(1, keepdims=True) / noise[index + 1, rows]
        is_winner = scores > best_scores[rows]
        if len(winners := is_winner.any(1).nonzero()[0]):
            samples = sample_indices(torch.from_numpy(cluster_weights[winners]), rng, count)
            winner_rows, draws = is_winner[winners].nonzero()
            columns, winners = samples.numpy()[winner_rows, draws], winners[winner_rows]
            entries = rows[winners], draws
            best_scores[entries], ids[entries] = scores[winners, draws], cutoffs[index] + columns
            sampled_log_probs[entries] = log_probs[winners, columns]
    return ids, sampled_log_probs


def _add_probs(log_probs: Floats, rows: Ints, columns: Ints, probs: Floats) -> None:
    """Add `probs` to these entries of the contiguous `log_probs`. Entries may repeat."""
    values, indices = log_probs.ravel(), (rows * log_probs.shape[1] + columns).ravel()
    values[indices] = np.exp(values[indices])
    np.add.at(values, indices, probs.ravel())
    values[indices] = np.log(values[indices] + MIN_PROBABILITY)


def sample_indices(weights: Tensor, rng: np.random.Generator, count: int) -> Tensor:
    """Draw (..., count) indices in proportion to (..., size) `weights`, by inverting their CDF."""
    # In (0, 1], so that an index of weight 0 is never drawn.
    uniform = torch.from_numpy(1 - rng.random((*weights.shape[:-1], count), np.float32))
    cumulative = weights.cumsum(-1)
    return torch.searchsorted(cumulative, uniform.to(weights.device) * cumulative[..., -1:])

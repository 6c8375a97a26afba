"""The output layer: an exact two-level softmax over frequency-sorted ids.

The head is a softmax over the frequent ids and one entry for each cluster of rarer ids. A rare
id's probability is its cluster's times its own within the cluster. Most targets are frequent,
so most rows need only the head.
"""

from collections.abc import Sequence
from itertools import pairwise
from typing import TYPE_CHECKING

import torch
from torch import Tensor, nn

from newslm.model.kernels.cross_entropy import (
    DenseClusterIndex,
    FusedLogProbs,
    Partition,
    SparseClusterIndex,
    gather_log_probs,
    route_targets,
)
from newslm.model.kernels.linear import get_compute_dtype


class AdaptiveSoftmax(nn.Module):
    """Maps features to log-probabilities. Without cutoffs it is one plain softmax."""

    def __init__(self, weight: nn.Parameter, cutoffs: Sequence[int], label_count: int = 0) -> None:
        super().__init__()
        vocab_size, feature_dim = weight.shape
        self.cutoffs = tuple(cutoffs)
        self.sizes = [stop - start for start, stop in pairwise([0, *cutoffs, vocab_size])]
        """The number of vocabulary ids in the head, and in each cluster."""
        self.weight = weight
        self.bias = nn.Parameter(torch.zeros(vocab_size))
        self.cluster_weight = nn.Parameter(torch.zeros(len(cutoffs), feature_dim))
        self.cluster_bias = nn.Parameter(torch.zeros(len(cutoffs)))
        shape = label_count + 1, vocab_size + len(cutoffs)
        self.label_bias = (
            nn.Parameter(torch.zeros(shape), requires_grad=False) if label_count else None
        )
        """For each label id, an offset to the logits of all partitions, concatenated.

        It is estimated from counts: on a small corpus, gradient descent learns it too slowly.
        """

    @torch.no_grad()
    def initialize_bias(self, counts: Tensor) -> None:
        """Set the biases so that zero features give the smoothed frequencies of the ids."""
        probs = (counts + 0.1) / (counts + 0.1).sum()
        self.bias.copy_(probs.log())
        for index, (start, stop) in enumerate(pairwise([*self.cutoffs, len(probs)])):
            self.cluster_bias[index] = probs[start:stop].sum().log()
            self.bias[start:stop] -= self.cluster_bias[index]

    @torch.no_grad()
    def set_label_bias(self, label_id: int, ratios: Tensor, counts: Tensor) -> None:
        """Multiply each id's probability under `label_id` by its entry of `ratios`.

        A cluster's ratio is the mean over its ids, weighted by their positive `counts`.
        """
        assert self.label_bias is not None
        head, *tails = ratios.split_with_sizes(self.sizes)
        weights = counts.split_with_sizes(self.sizes)[1:]
        entries = [(r @ w / w.sum())[None] for r, w in zip(tails, weights, strict=True)]
        self.label_bias[label_id] = torch.cat([head, *entries, *tails]).log()

    def get_partitions(self, dtype: torch.dtype | None = None) -> list[Partition]:
        """Return the weights of the head and of each cluster, in `dtype`."""
        dtype = dtype or self.weight.dtype
        weights = list(self.weight.to(dtype).split_with_sizes(self.sizes))
        biases = list(self.bias.to(dtype).split_with_sizes(self.sizes))
        if self.cutoffs:
            weights[0] = torch.cat([weights[0], self.cluster_weight.to(dtype)])
            biases[0] = torch.cat([biases[0], self.cluster_bias.to(dtype)])
        if self.label_bias is None:
            return list(map(Partition, weights, biases))
        sizes = [bias.shape[0] for bias in biases]
        label_biases = self.label_bias.to(dtype).split_with_sizes(sizes, dim=1)
        return list(map(Partition, weights, biases, label_biases))

    def forward(
        self, features: Tensor, label_ids: Tensor | None = None, offset: Tensor | None = None
    ) -> Tensor:
        """Map (..., feature_dim) features to (..., vocab_size) log-probabilities plus `offset`."""
        return compute_log_probs(self.get_partitions(), features, label_ids, offset)

    def score_targets(
        self, features: Tensor, targets: Tensor, label_ids: Tensor | None, static_shapes: bool
    ) -> Tensor:
        """Return the log-probabilities of (batch, time) `targets`; 0 for padding."""
        features, ids = features.flatten(0, 1), targets.flatten()
        if label_ids is not None and self.label_bias is not None:
            label_ids = label_ids.expand(targets.shape).flatten()
        else:
            label_ids = None
        if not (static_shapes or torch.is_grad_enabled()):
            routes = route_targets(ids, self.cutoffs)
            log_probs = gather_log_probs(self.get_partitions(), routes, features, label_ids)
            return log_probs.view(targets.shape)
        with torch.no_grad():
            partitions = self.get_partitions(get_compute_dtype(self.weight))
        index_class = DenseClusterIndex if static_shapes else SparseClusterIndex
        index = index_class(ids, self.cutoffs, features.device)
        parameters = self.weight, self.bias, self.cluster_weight, self.cluster_bias
        fused: Tensor = FusedLogProbs.apply(partitions, index, features, label_ids, *parameters)
        return fused.view(targets.shape)

    if TYPE_CHECKING:
        __call__ = forward


def compute_log_probs(
    partitions: list[Partition],
    features: Tensor,
    label_ids: Tensor | None = None,
    offset: Tensor | None = None,
) -> Tensor:
    """Return the log-probabilities of the whole vocabulary, plus any (..., 1) `offset`."""
    head = partitions[0].compute_log_probs(features, label_ids)
    head = head if offset is None else head + offset
    if len(partitions) == 1:
        return head
    sizes = [partition.bias.shape[0] for partition in partitions]
    sizes[0] -= len(partitions) - 1
    frequent, *entries = head.split_with_sizes([sizes[0], *[1] * len(sizes[1:])], dim=-1)
    clusters = zip(partitions[1:], entries, strict=True)
    if torch.is_grad_enabled() or torch.compiler.is_compiling():
        tails = (p.compute_log_probs(features, label_ids) + entry for p, entry in clusters)
        return torch.cat([frequent, *tails], -1)
    # Writing each cluster directly into the result saves a copy.
    log_probs = head.new_empty(*head.shape[:-1], sum(sizes))
    outputs = log_probs.split_with_sizes(sizes, dim=-1)
    outputs[0].copy_(frequent)
    for (partition, entry), output in zip(clusters, outputs[1:], strict=True):
        torch.add(partition.compute_log_probs(features, label_ids), entry, out=output)
    return log_probs

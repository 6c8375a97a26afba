"""The log-probabilities of target ids under an adaptive softmax, with a fused backward pass."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import embedding, pad

from newslm.data import PAD
from newslm.model.kernels.linear import linear, prepack_weight, upcast_to_float32
from newslm.model.kernels.memory import copy_to_device
from newslm.utils.arrays import Ints

MIN_PROBABILITY = 1e-37
"""Probabilities are clamped to this, so that their logarithms are finite."""

# oneDNN and MPS compile a kernel for each shape, so row counts are multiples of this.
_ROW_MULTIPLE = 16
# Without gradients, the number of logits that are computed at once. On the CPU they fit in cache.
_MAX_CPU_LOGITS, _MAX_GPU_LOGITS = 2**17, 2**24
_MIN_CHUNK_ROWS = 256


class Partition(NamedTuple):
    """The weights of one softmax: the head, or one cluster."""

    weight: Tensor  # (size, feature_dim)
    bias: Tensor  # (size,)
    label_bias: Tensor | None = None  # (label ids, size)

    def compute_logits(self, features: Tensor, label_ids: Tensor | None = None) -> Tensor:
        logits = linear(features, self.weight, self.bias)
        if self.label_bias is not None and label_ids is not None:
            logits += embedding(label_ids, self.label_bias)
        return logits

    def compute_log_probs(self, features: Tensor, label_ids: Tensor | None = None) -> Tensor:
        logits = upcast_to_float32(self.compute_logits(features, label_ids))
        if torch.is_grad_enabled() or torch.compiler.is_compiling():
            return logits.log_softmax(-1)
        return torch.log_softmax(logits, -1, out=logits)  # a new buffer would cost page faults

    def prepack_weight(self) -> "Partition":
        return self._replace(weight=prepack_weight(self.weight))


def route_targets(targets: Tensor, cutoffs: Sequence[int]) -> list[Ints]:
    """Return (2, n) arrays for the head and each cluster: their rows, and each row's column."""
    ids = targets.cpu().numpy()
    clusters = np.searchsorted(cutoffs, ids, side="right")
    rows = np.flatnonzero(ids != PAD)
    head_columns = np.where(clusters > 0, min(cutoffs, default=0) + clusters - 1, ids)
    routes = [np.stack([rows, head_columns[rows]])]
    for index, start in enumerate(cutoffs, 1):
        rows = np.flatnonzero(clusters == index)
        routes.append(np.stack([rows, ids[rows] - start]))
    return routes


class SparseClusterIndex:
    """Assigns each row to the head and to its target's cluster. Computed on the host."""

    def __init__(self, targets: Tensor, cutoffs: Sequence[int], device: torch.device) -> None:
        self._row_count = len(targets)
        routes = []
        for route in route_targets(targets, cutoffs):
            size = route.shape[1]
            # Padding selects an extra row of zeros.
            padding = np.repeat(
                [[self._row_count], [0]], -size % _ROW_MULTIPLE if size else _ROW_MULTIPLE, axis=1
            )
            routes.append(np.concatenate([route, padding], axis=1))
        self._sizes = [route.shape[1] for route in routes]
        indices = copy_to_device(torch.from_numpy(np.concatenate(routes, axis=1)), device)
        self._rows = indices[0]
        self.targets = indices[1, :, None].split_with_sizes(self._sizes)

    def split_rows(self, values: Tensor) -> Sequence[Tensor]:
        """Return each partition's rows of (rows, dim) `values`. Padding rows are zero."""
        return pad(values, (0, 0, 0, 1)).index_select(0, self._rows).split_with_sizes(self._sizes)

    def sum_rows(self, parts: list[Tensor]) -> Tensor:
        """The transpose of `split_rows`: for each row, the sum over its partitions."""
        sums = parts[0].new_zeros(self._row_count + 1, parts[0].shape[1])
        return sums.index_add_(0, self._rows, torch.cat(parts))[:-1]


class DenseClusterIndex:
    """Assigns every row to every partition, with masks: static shapes and no synchronization."""

    def __init__(self, targets: Tensor, cutoffs: Sequence[int], device: torch.device) -> None:
        ids = head_targets = copy_to_device(targets, device)[:, None]
        self._masks, cluster_targets = [ids != PAD], []
        for index, start in enumerate(cutoffs):
            mask = ids >= start
            if index + 1 < len(cutoffs):
                mask &= ids < cutoffs[index + 1]
            self._masks.append(mask)
            cluster_targets.append((ids - start) * mask)
            head_targets = head_targets.masked_fill(mask, cutoffs[0] + index)
        self.targets = [head_targets, *cluster_targets]

    def split_rows(self, values: Tensor) -> Sequence[Tensor]:
        """Return (rows, dim) `values` for each partition, with zeros in the masked rows."""
        return [values * mask for mask in self._masks]

    def sum_rows(self, parts: list[Tensor]) -> Tensor:
        """The transpose of `split_rows`: for each row, the sum over its partitions."""
        head, *tails = (part * mask for part, mask in zip(parts, self._masks, strict=True))
        return sum(tails, head)


ClusterIndex = SparseClusterIndex | DenseClusterIndex


def gather_log_probs(
    partitions: list[Partition], routes: list[Ints], features: Tensor, label_ids: Tensor | None
) -> Tensor:
    """Return the (rows,) log-probabilities of the routed targets, without gradients."""
    log_probs = upcast_to_float32(features.new_zeros(len(features)))
    max_logits = _MAX_CPU_LOGITS if features.is_cpu else _MAX_GPU_LOGITS
    for partition, route in zip(partitions, routes, strict=True):
        if not route.size:
            continue
        chunk_size = max(_MIN_CHUNK_ROWS, max_logits // len(partition.bias))
        if route.shape[1] > 4 * chunk_size:
            partition = partition.prepack_weight()
        indices = copy_to_device(torch.from_numpy(route), features.device)
        for rows, columns in torch.split(indices, chunk_size, dim=1):
            labels = None if label_ids is None else label_ids[rows]
            chunk = partition.compute_log_probs(features.index_select(0, rows), labels)
            log_probs.index_add_(0, rows, chunk.gather(1, columns[:, None])[:, 0])
    return log_probs


class FusedLogProbs(torch.autograd.Function):
    """`gather_log_probs`. Autograd would allocate a vocabulary-sized gradient for each cluster.

    The last four inputs are `AdaptiveSoftmax`'s parameters, from which `partitions` were taken.
    """

    @staticmethod
    def forward(
        ctx: Any,
        partitions: list[Partition],
        index: ClusterIndex,
        features: Tensor,
        label_ids: Tensor | None,
        *parameters: Tensor,
    ) -> Tensor:
        dtype = partitions[0].weight.dtype
        ctx.partitions, ctx.index, ctx.grad_dtype = partitions, index, parameters[0].dtype
        ctx.cluster_inputs = index.split_rows(features.to(dtype))
        ctx.errors, log_probs = [], []
        for partition, inputs, labels, targets in zip(
            partitions,
            ctx.cluster_inputs,
            _split_label_ids(index, label_ids),
            index.targets,
            strict=True,
        ):
            logits = partition.compute_logits(inputs, labels)
            # In place on the CPU, where a new buffer costs page faults. CUDA autocasts to float32.
            probs = torch.softmax(logits, 1, out=logits) if logits.is_cpu else logits.softmax(1)
            target_probs = probs.gather(1, targets)
            # The gradient of the negative log-likelihood with respect to the logits.
            ctx.errors.append(probs.scatter_(1, targets, target_probs - 1).to(dtype))
            log_probs.append(upcast_to_float32(target_probs).clamp(min=MIN_PROBABILITY).log())
        return index.sum_rows(log_probs)[:, 0].clone()

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        scales = ctx.index.split_rows(-grad_output[:, None].to(ctx.errors[0].dtype))
        input_grads, weight_grads, bias_grads = [], [], []
        for partition, errors, inputs, scale in zip(
            ctx.partitions, ctx.errors, ctx.cluster_inputs, scales, strict=True
        ):
            # Scaling the smaller operand of each product saves a pass over `errors`.
            input_grads.append(linear(errors, partition.weight.T) * scale)
            weight_grads.append(linear(errors.T, (inputs * scale).T))
            bias_grads.append(linear(scale.T, errors.T)[0])
        weight_grad, cluster_weight_grad = _merge_grads(weight_grads, ctx.grad_dtype)
        bias_grad, cluster_bias_grad = _merge_grads(bias_grads, ctx.grad_dtype)
        parameter_grads = weight_grad, bias_grad, cluster_weight_grad, cluster_bias_grad
        return None, None, ctx.index.sum_rows(input_grads), None, *parameter_grads


def _split_label_ids(index: ClusterIndex, label_ids: Tensor | None) -> list[Tensor | None]:
    if label_ids is None:
        return [None] * len(index.targets)
    return [part[:, 0] for part in index.split_rows(label_ids[:, None])]


def _merge_grads(grads: list[Tensor], dtype: torch.dtype) -> tuple[Tensor, Tensor]:
    """Convert per-partition gradients to those of the vocabulary and of the cluster entries."""
    head, *tails = grads
    head_size = len(head) - len(tails)
    vocab_grad = torch.cat([head[:head_size], *tails], out=head.new_empty(0, dtype=dtype))
    return vocab_grad, head[head_size:].to(dtype)

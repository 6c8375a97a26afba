"""The copy head: a pointer sentinel mixture (Merity et al. 2016) over the latest token ids.

One softmax distributes attention over the earlier positions and a sentinel. A position's weight
goes to its own id, and the sentinel's to the output layer's distribution, so the mixture is
normalized. The first position is never copied from, so its column holds the sentinel.
"""

from collections.abc import Callable
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.functional import pad

from newslm.data import PAD
from newslm.model.kernels.cross_entropy import MIN_PROBABILITY
from newslm.model.kernels.linear import linear, upcast_to_float32
from newslm.model.state import PointerCache

KEY_DIM = 32
MASK_VALUE = -1e4  # a position with this score gets an attention weight of exactly 0
# A position's log-distance, and whether the one or two ids before it equal the latest ids.
_BIAS_FEATURE_COUNT = 3
QUERY_CHUNK_SIZE = 64  # steps attended at once, which keeps the cost linear in the length


class PointerSentinel(nn.Module):
    """Raises the probability of the ids among the latest `window` tokens."""

    def __init__(self, feature_dim: int, window: int) -> None:
        super().__init__()
        self.window = window
        self.cache_size = window + 2  # the bias features need two ids before the window
        # A query vector, the sentinel's score, and the coefficient of each bias feature.
        self.query = nn.Linear(feature_dim, KEY_DIM + 1 + _BIAS_FEATURE_COUNT)
        self.key = nn.Linear(feature_dim, KEY_DIM)
        with torch.no_grad():  # with useful initial coefficients, short runs converge sooner
            self.query.weight.mul_(0.3)[KEY_DIM:] = 0
            self.query.bias.zero_()[KEY_DIM:] = torch.tensor([3.0, 0.5, 2.0, 2.0])

    def compute_keys(self, features: Tensor) -> Tensor:
        return upcast_to_float32(linear(features, self.key.weight, self.key.bias))

    def compute_queries(self, features: Tensor) -> Tensor:
        return linear(features, self.query.weight, self.query.bias)

    def compute_attention(self, features: Tensor, history: PointerCache) -> Tensor:
        """Return the (batch, time, positions) attention weights of the last `time` positions."""
        products, coefficients = _multiply_keys(self.compute_queries(features), history.keys)
        return _compute_attention(products, coefficients, history.ids, self.window)[0]

    def compute_last_attention(
        self, features: Tensor, cache: PointerCache
    ) -> tuple[Tensor, Tensor]:
        """`compute_attention` for one step, from a ring buffer in any rotation.

        Also returns the ids in chronological order. The keys are read without a copy.
        """
        products, coefficients = _multiply_keys(self.compute_queries(features), cache.keys)
        order = cache.get_slot_order()
        products, ids = products.gather(2, order[:, None]), cache.ids.gather(1, order)
        return _compute_attention(products, coefficients, ids, self.window)[0], ids

    def mix_targets(
        self, queries: Tensor, history: PointerCache, targets: Tensor, log_probs: Tensor
    ) -> Tensor:
        """Mix the copy probabilities of (batch, time) `targets` into their softmax `log_probs`."""
        chunks, prefix_length = [], history.size - targets.shape[1]
        for start in range(0, targets.shape[1], QUERY_CHUNK_SIZE):
            steps = slice(start, start + QUERY_CHUNK_SIZE)
            first_position = max(0, prefix_length + start + 1 - self.cache_size)
            positions = slice(first_position, prefix_length + steps.stop)
            chunks.append(
                _MixtureLogProbs.apply(
                    *_multiply_keys(queries[:, steps], history.keys[:, positions]),
                    log_probs[:, steps],
                    targets[:, steps],
                    history.ids[:, positions],
                    self.window,
                )
            )
        return torch.cat(chunks, dim=1).masked_fill(targets == PAD, 0)


def extend_history(history: PointerCache | None, keys: Tensor, ids: Tensor) -> PointerCache:
    """Append (batch, time) `ids` and their `keys` to a cache in chronological order."""
    if history is None:
        return PointerCache.from_history(keys, ids)
    keys, ids = torch.cat([history.keys, keys], dim=1), torch.cat([history.ids, ids], dim=1)
    return PointerCache(keys, ids, history.write_index)


def add_copy_probs(log_probs: Tensor, attention: Tensor, ids: Tensor) -> Tensor:
    """Add the `attention` on (batch, positions) `ids` to (batch, time, vocab_size) `log_probs`."""
    attention = attention[..., 1:]
    ids = ids[:, None, 1:].expand_as(attention)
    # Scattering to one id twice would count its gradient twice.
    if torch.is_grad_enabled() or torch.compiler.is_compiling():
        copy_probs = torch.zeros_like(log_probs).scatter_add(2, ids, attention)
        return torch.logaddexp(log_probs, compute_clamped_log(copy_probs))
    # Only the entries at `ids` are written: first to accumulate attention, then with the result.
    softmax_log_probs = log_probs.gather(2, ids)
    copy_probs = log_probs.scatter_(2, ids, 0.0).scatter_add_(2, ids, attention).gather(2, ids)
    mixed = torch.logaddexp(softmax_log_probs, compute_clamped_log(copy_probs))
    return log_probs.scatter_(2, ids, mixed)


def compute_clamped_log(probs: Tensor) -> Tensor:
    return probs.clamp(min=MIN_PROBABILITY).log()


def _multiply_keys(queries: Tensor, keys: Tensor) -> tuple[Tensor, Tensor]:
    """Return the query-key products, and the sentinel's score with the bias coefficients."""
    # A key's last component is a bias that does not depend on the query.
    vectors = pad(queries[..., : KEY_DIM - 1] * KEY_DIM**-0.5, (0, 1), value=1.0)
    return vectors @ keys.to(vectors.dtype).mT, upcast_to_float32(queries[..., KEY_DIM:])


def _compute_attention(
    products: Tensor, coefficients: Tensor, ids: Tensor, window: int
) -> tuple[Tensor, list[Tensor]]:
    """Return the (batch, time, positions) attention weights, and the bias features."""
    scores, step_count = products.to(coefficients.dtype), products.shape[1]
    positions = torch.arange(ids.shape[1], dtype=scores.dtype, device=ids.device)
    steps = positions[-step_count:, None]
    distances = steps - positions

    # matches[:, t, j] is 1 if the id before step t equals the id two before position j.
    padded = pad(ids, (2, 0), value=PAD).to(scores.dtype)
    matches = _compare_values(torch.eq, padded[:, -step_count - 1 :, None], padded[:, None, :-1])
    bias_features = [
        -distances.clamp(min=0).log1p(),
        matches[:, 1:, 1:],
        matches[:, 1:, 1:] * matches[:, :-1, :-1],
    ]
    scores = torch.addcmul(scores, bias_features[0], coefficients[..., 1, None])
    for index, feature in enumerate(bias_features[1:], 2):
        scores.addcmul_(feature, coefficients[..., index, None])

    # A document starts after padding, with a start token that must not be copied.
    boundaries = (padded[:, 1:-1] * padded[:, 2:] == PAD) * positions
    if torch.compiler.is_exporting():  # ONNX has no cumulative maximum
        starts = (boundaries[:, None] * (distances >= 0)).amax(2, keepdim=True)
    else:
        starts = boundaries.cummax(dim=1).values[:, -step_count:, None]
    is_outside = _compare_values(torch.le, positions, torch.maximum(starts, steps - window))
    scores.add_(is_outside, alpha=MASK_VALUE)
    scores[..., -step_count:] += (distances[:, -step_count:] < 0) * MASK_VALUE
    scores[..., 0] = coefficients[..., 0]
    return scores.softmax(2), bias_features


def _compare_values(comparison: Callable[..., Tensor], left: Tensor, right: Tensor) -> Tensor:
    """Return `comparison` as floats. Converting a boolean result is several times slower."""
    if torch.compiler.is_compiling():
        return comparison(left, right).to(left.dtype)
    return comparison(left, right, out=left.new_empty(0))


class _MixtureLogProbs(torch.autograd.Function):
    """The targets' log-probabilities. Autograd's backward pass would take three times as long."""

    @staticmethod
    def forward(
        ctx: Any,
        products: Tensor,
        coefficients: Tensor,
        log_probs: Tensor,
        targets: Tensor,
        ids: Tensor,
        window: int,
    ) -> Tensor:
        attention, bias_features = _compute_attention(products, coefficients, ids, window)
        copy_probs = _compare_values(
            torch.eq, targets[..., None].to(attention), ids[:, None].to(attention)
        )
        copy_probs.mul_(attention)[..., 0].zero_()
        generated = compute_clamped_log(attention[..., 0]) + log_probs
        mixed = torch.logaddexp(generated, compute_clamped_log(copy_probs.sum(2)))
        ctx.products_dtype = products.dtype
        ctx.save_for_backward(attention, copy_probs, generated, mixed, *bias_features)
        return mixed

    @staticmethod
    @torch.autograd.function.once_differentiable
    def backward(ctx: Any, grad_output: Tensor) -> tuple[Tensor | None, ...]:
        attention, copy_probs, generated, mixed, *bias_features = ctx.saved_tensors
        # A score's gradient is its posterior given the target, minus its attention weight.
        score_grads = copy_probs * (grad_output / mixed.exp().clamp(min=MIN_PROBABILITY))[..., None]
        score_grads.addcmul_(attention, grad_output[..., None], value=-1)
        log_prob_grads = grad_output * (generated - mixed).exp()
        sentinel_grads = log_prob_grads + score_grads[..., 0]
        score_grads[..., 0].zero_()
        buffer = torch.empty_like(score_grads)
        bias_grads = (torch.mul(score_grads, each, out=buffer).sum(2) for each in bias_features)
        coefficient_grads = torch.stack([sentinel_grads, *bias_grads], dim=2)
        product_grads = score_grads.to(ctx.products_dtype)
        return product_grads, coefficient_grads, log_prob_grads, None, None, None

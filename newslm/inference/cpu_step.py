"""One decoding step on the CPU, with the results of `Network.forward`.

For a few rows, the time goes to Python and to PyTorch's dispatcher, not to arithmetic. So this
looks up the weights once, bypasses the modules, and uses NumPy for the small arrays.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
import torch
from torch import Tensor, nn

from newslm.data import PAD
from newslm.model.kernels.linear import linear, upcast_to_float32
from newslm.model.kernels.lstm import run_lstm_step
from newslm.model.network import Network
from newslm.model.pointer import KEY_DIM, MASK_VALUE, PointerSentinel
from newslm.model.state import LayerState, PointerCache
from newslm.utils.arrays import Floats, Ints

# From this batch size on, the products of the embeddings are computed once for each distinct id.
_MIN_DEDUPLICATED_ROWS = 16


class CpuEncoder:
    """The embedding, the LSTM layers and the projection, for one label."""

    def __init__(self, model: Network, label_id: int) -> None:
        self._embedding = model.embedding
        self._label_embedding, self._label_features = (
            None if table is None else table[label_id]
            for table in (model.label_embedding, model.label_features)
        )
        self._layers = [
            (_bind_norm(layer.norm), layer.lstm_weights, layer.residual) for layer in model.layers
        ]
        self._normalize = _bind_norm(model.norm)
        self._projection, self._shortcut = (
            None if module is None else module.weight
            for module in (model.projection, model.shortcut)
        )

    def encode_step(
        self, ids: Tensor, states: tuple[LayerState, ...]
    ) -> tuple[Tensor, tuple[LayerState, ...]]:
        """Return the (rows, feature_dim) features and the layer states after (rows,) `ids`."""
        codes = None
        if len(ids) >= _MIN_DEDUPLICATED_ROWS:
            ids, codes = map(torch.from_numpy, np.unique(ids.numpy(), return_inverse=True))
        x = embeddings = upcast_to_float32(self._embedding.index_select(0, ids))
        if self._label_embedding is not None:
            embeddings += self._label_embedding
        new_states: list[LayerState] = []
        for (normalize, weights, residual), state in zip(self._layers, states, strict=True):
            layer_codes = None if new_states else codes
            new_states.append(run_lstm_step(normalize(x), state, weights, layer_codes))
            x = x + new_states[-1].hidden if residual else new_states[-1].hidden
        x = self._normalize(x)
        if self._projection is not None:
            x = linear(x, self._projection)
        if self._shortcut is not None:
            shortcuts = linear(torch.layer_norm(embeddings, embeddings.shape[1:]), self._shortcut)
            x = x + (shortcuts if codes is None else shortcuts.index_select(0, codes))
        if self._label_features is not None:
            x = x + self._label_features
        return upcast_to_float32(x), tuple(new_states)


class CpuAttention:
    """`PointerSentinel.compute_last_attention`, for a cache without padding between its tokens."""

    def __init__(self, head: PointerSentinel) -> None:
        self._weight, self._bias, self._cache_size = (
            head.query.weight,
            head.query.bias,
            head.cache_size,
        )
        self._log_distances = np.log(np.arange(head.cache_size, 0, -1, dtype=np.float32))

    def compute_attention(self, features: Tensor, cache: PointerCache) -> tuple[Floats, Ints]:
        """Return the (rows, positions) attention weights and ids, oldest first."""
        queries = upcast_to_float32(linear(features, self._weight, self._bias)).numpy()
        vectors = queries[:, None, :KEY_DIM] * KEY_DIM**-0.5
        vectors[..., -1] = 1
        scores = torch.bmm(torch.from_numpy(vectors), cache.keys.mT).numpy()[:, 0]
        ids, size = cache.ids.numpy(), scores.shape[1]
        if size == self._cache_size:
            if cache.write_index.numpy().any():
                order = cache.get_slot_order().numpy() + np.arange(0, ids.size, size)[:, None]
                scores, ids = scores.take(order), ids.take(order)
            scores[:, 1] = MASK_VALUE  # outside the window
        sentinel, distance_weight, bigram_weight, trigram_weight = queries.T[KEY_DIM:, :, None]
        bigrams = ids[:, :-1] == ids[:, -1:]
        scores -= distance_weight * self._log_distances[-size:]
        scores[:, 1:] += bigram_weight * bigrams
        scores[:, 2:] += trigram_weight * (bigrams[:, 1:] & (ids[:, :-2] == ids[:, -2:-1]))
        scores[:, 1:][ids[:, :-1] == PAD] = MASK_VALUE
        scores[:, :1] = sentinel
        return torch.from_numpy(scores).softmax(1).numpy(), ids


def _bind_norm(norm: nn.Module) -> Callable[[Tensor], Tensor]:
    if not isinstance(norm, nn.LayerNorm):
        return norm
    return partial(
        torch.layer_norm, normalized_shape=norm.normalized_shape, weight=norm.weight, bias=norm.bias
    )

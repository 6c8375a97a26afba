"""The network: embeddings, stacked LSTM layers, an adaptive softmax and a copy head."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, cast

import numpy as np
import torch
from torch import Tensor, nn
from torch.nn.functional import embedding, layer_norm

from newslm.config import ModelConfig
from newslm.data import BOS, EOS, PAD
from newslm.model.adaptive_softmax import AdaptiveSoftmax
from newslm.model.kernels.compilation import exclude_from_graph
from newslm.model.kernels.linear import get_compute_dtype, linear, upcast_to_float32
from newslm.model.kernels.memory import copy_to_device
from newslm.model.layer import Layer
from newslm.model.pointer import (
    KEY_DIM,
    PointerSentinel,
    add_copy_probs,
    compute_clamped_log,
    extend_history,
)
from newslm.model.state import LayerState, ModelState, PointerCache
from newslm.utils.errors import NewslmError


class Network(nn.Module):
    """The parameters and the forward pass of `LanguageModel`. `config` has no unset field."""

    def __init__(self, config: ModelConfig, token_counts: Tensor, label_count: int) -> None:
        super().__init__()
        assert config.embedding_dim and config.hidden_dim and config.num_layers
        self.config = config
        self.start_id = BOS if config.context == "sentence" else EOS
        """The input from which a text's first token is predicted."""
        vocab_size = len(token_counts)
        embedding_dim, hidden_dim = config.embedding_dim, config.hidden_dim

        self.embedding = nn.Parameter(torch.empty(vocab_size, embedding_dim))
        layers = nn.ModuleList(
            Layer(hidden_dim if depth else embedding_dim, hidden_dim, config, first=not depth)
            for depth in range(config.num_layers)
        )
        self.layers = cast(Sequence[Layer], layers)
        self.norm = nn.LayerNorm(hidden_dim) if config.layer_norm else nn.Identity()
        # With tied weights, a projection lowers perplexity even when the dimensions are equal.
        tied = config.tie_weights
        self.projection = nn.Linear(hidden_dim, embedding_dim, bias=False) if tied else None
        weight = self.embedding if tied else nn.Parameter(torch.empty(vocab_size, hidden_dim))
        self.output = AdaptiveSoftmax(weight, config.cutoffs or (), label_count)
        feature_dim = weight.shape[1]
        # This linear path learns bigram statistics quickly, and leaves the LSTM the rest.
        self.shortcut = (
            nn.Linear(embedding_dim, feature_dim, bias=False) if config.shortcut else None
        )
        self.copy_head = (
            PointerSentinel(feature_dim, config.copy_window) if config.copy_window else None
        )
        # Zeros, so that adding labels to a trained model does not change its predictions.
        self.label_embedding, self.label_features = (
            nn.Parameter(torch.zeros(label_count + 1, dim)) if label_count else None
            for dim in (embedding_dim, feature_dim)
        )
        self._initialize_weights(token_counts)

    @property
    def device(self) -> torch.device:
        return self.embedding.device

    def create_state(self, batch_size: int) -> ModelState:
        """Return the state before any input. It is all zeros, and equivalent to `state=None`."""
        zeros = upcast_to_float32(self.embedding.new_zeros(())).new_zeros
        shape = batch_size, self.config.hidden_dim or 0
        layers = tuple(LayerState(zeros(shape), zeros(shape)) for _ in self.layers)
        if self.copy_head is None:
            return ModelState(layers)
        shape = batch_size, self.copy_head.cache_size
        keys, ids = zeros((*shape, KEY_DIM)), zeros(shape, dtype=torch.long)
        return ModelState(layers, PointerCache.from_history(keys, ids))

    def forward(
        self,
        inputs: Tensor,
        state: ModelState | None = None,
        *,
        label_ids: Tensor | None = None,
        targets: Tensor | None = None,
        dropout_scale: float | Tensor = 1.0,
        generator: torch.Generator | None = None,
        static_shapes: bool | None = None,
        return_features: bool = False,
    ) -> tuple[Tensor, ModelState]:
        """Return the next id's (batch, time, vocab_size) log-probabilities, and the new state.

        A `<pad>` among the (batch, time) `inputs` resets its row's state. `label_ids` is
        (batch, time) or (batch, 1). In training mode, the dropout rate is multiplied by
        `dropout_scale`, and `generator` draws the masks.

        With `targets`, the result is only their (batch, time) log-probabilities, and 0 for
        padding. With `static_shapes`, the default for targets on a GPU, nothing synchronizes
        with the host. With `return_features`, the result is the input of the output layer,
        `<pad>` resets nothing, and the caller updates the pointer cache.
        """
        if inputs.ndim != 2:
            raise NewslmError(
                f"inputs has shape {tuple(inputs.shape)}; expected (batch, time); "
                "use newslm.collate, or inputs[None]"
            )
        if static_shapes is None:
            static_shapes = targets is not None and not targets.is_cpu
        can_inspect = inputs.is_cpu and not (static_shapes or torch.compiler.is_compiling())
        has_resets = not return_features and (not can_inspect or PAD in inputs)
        ids = self.map_input_ids(inputs)
        label_ids = self._resolve_label_ids(label_ids)
        is_cpu_training = can_inspect and targets is not None and ids.is_cpu
        is_cpu_training = is_cpu_training and torch.is_grad_enabled()
        # With tied weights, a sparse gradient is added directly into the output layer's dense one.
        sparse = is_cpu_training and self.config.tie_weights

        input_ids, input_labels, codes = ids.T, None if label_ids is None else label_ids.T, None
        resets = input_ids == PAD if has_resets else None
        # With 16-bit products, oneDNN runs the first layer too.
        if is_cpu_training and get_compute_dtype(self.embedding).itemsize >= 4:
            input_ids, input_labels, codes = self.find_distinct_inputs(input_ids, input_labels)
        x = embeddings = self.embed_tokens(input_ids, input_labels, sparse)
        layer_states = []
        for depth, layer in enumerate(self.layers):
            layer_state = None if state is None else state.layers[depth]
            mask = self._sample_dropout_mask(x, dropout_scale, generator)
            if depth or codes is None:
                x, layer_state = layer(x, layer_state, mask, resets)
            else:
                x, layer_state = layer(x, layer_state, mask, input_ids == PAD, codes)
            layer_states.append(layer_state)
        x = self.project_hidden(x, self._sample_dropout_mask(x, dropout_scale, generator))
        if (shortcuts := self.compute_shortcuts(embeddings, input_labels)) is not None:
            x = x + (shortcuts if codes is None else embedding(codes, shortcuts))
        features = x.transpose(0, 1).contiguous()

        cache = None if state is None else state.cache
        if return_features:
            return features, ModelState(tuple(layer_states), cache)
        if self.copy_head is not None:
            keys = self.copy_head.compute_keys(features)
            cache = extend_history(cache and cache.unroll_slots(), keys, ids)
        if targets is None:
            log_probs = self._compute_log_probs(features, cache, label_ids)
        else:
            log_probs = self.score_targets(features, cache, targets, label_ids, static_shapes)
        if self.copy_head is not None and cache is not None:
            cache = cache.resize_slots(self.copy_head.cache_size)
        return log_probs, ModelState(tuple(layer_states), cache)

    def map_input_ids(self, inputs: Tensor) -> Tensor:
        """Copy `inputs` to the model's device, and replace `<s>` with `start_id`."""
        ids = copy_to_device(inputs, self.device)
        return ids if self.start_id == BOS else ids.masked_fill(ids == BOS, self.start_id)

    def embed_tokens(self, ids: Tensor, label_ids: Tensor | None, sparse: bool = False) -> Tensor:
        """Return the input of the first layer."""
        x = upcast_to_float32(embedding(ids, self.embedding, sparse=sparse))
        if label_ids is None or self.label_embedding is None:
            return x
        return x + embedding(label_ids, self.label_embedding)

    def project_hidden(self, hidden: Tensor, dropout_mask: Tensor | None = None) -> Tensor:
        """Map the output of the last layer to the feature space."""
        x: Tensor = self.norm(hidden) if dropout_mask is None else self.norm(hidden) * dropout_mask
        return x if self.projection is None else linear(x, self.projection.weight)

    def compute_shortcuts(self, embeddings: Tensor, label_ids: Tensor | None) -> Tensor | None:
        """Return the features that depend only on the current token and its label, if any."""
        x = None
        if self.shortcut is not None:
            x = linear(layer_norm(embeddings, embeddings.shape[-1:]), self.shortcut.weight)
        if label_ids is None or self.label_features is None:
            return x
        label_features = embedding(label_ids, self.label_features)
        return label_features if x is None else x + label_features

    def find_distinct_inputs(
        self, ids: Tensor, label_ids: Tensor | None
    ) -> tuple[Tensor, Tensor, Tensor]:
        """Return the ids and label ids of the distinct pairs, and each input's index among them."""
        vocab_size = len(self.embedding)
        keys = ids if label_ids is None else label_ids * vocab_size + ids
        pairs, codes = map(torch.from_numpy, np.unique(keys.numpy(), return_inverse=True))
        return pairs % vocab_size, pairs // vocab_size, codes

    def score_targets(
        self,
        features: Tensor,
        history: PointerCache | None,
        targets: Tensor,
        label_ids: Tensor | None,
        static_shapes: bool = False,
    ) -> Tensor:
        """Return the log-probabilities of `targets` after the last positions of `history`."""
        # The shapes inside depend on the targets, so torch.compile would keep recompiling.
        score_softmax = exclude_from_graph(self.output.score_targets)
        log_probs = score_softmax(features, targets, label_ids, static_shapes)
        if self.copy_head is None or history is None:
            return log_probs
        queries = self.copy_head.compute_queries(features)
        targets = copy_to_device(targets, self.device)
        return self.copy_head.mix_targets(queries, history, targets, log_probs)

    def _compute_log_probs(
        self, features: Tensor, history: PointerCache | None, label_ids: Tensor | None
    ) -> Tensor:
        if self.copy_head is None or history is None:
            return self.output(features, label_ids)
        attention = self.copy_head.compute_attention(features, history)
        log_probs = self.output(features, label_ids, compute_clamped_log(attention[..., :1]))
        return add_copy_probs(log_probs, attention, history.ids)

    def _resolve_label_ids(self, label_ids: Tensor | None) -> Tensor | None:
        """Return None for a model without labels, and otherwise ids on the model's device."""
        if self.label_embedding is None:
            return None
        if label_ids is None:
            return torch.zeros(1, 1, dtype=torch.long, device=self.device)
        if label_ids.ndim != 2:
            raise NewslmError(
                f"label_ids has shape {tuple(label_ids.shape)}; "
                "expected (batch, time) or (batch, 1); use label_ids[:, None]"
            )
        return copy_to_device(label_ids, self.device)

    def _sample_dropout_mask(
        self, x: Tensor, scale: float | Tensor, generator: torch.Generator | None
    ) -> Tensor | None:
        """Return one mask for all steps of ([time,] rows, dim) `x`, or None for no dropout."""
        if not (self.training and self.config.dropout and (isinstance(scale, Tensor) or scale)):
            return None
        rate = scale * self.config.dropout
        # On the CPU, this is four times as fast as `bernoulli_`.
        noise = torch.rand(x.shape[-2:], generator=generator, device=x.device, dtype=x.dtype)
        return noise.ge_(rate).div_(1 - rate)

    def _initialize_weights(self, token_counts: Tensor) -> None:
        vocab_tables = dict.fromkeys([self.embedding, self.output.weight])
        if self.config.init == "xavier":
            for table in vocab_tables:
                nn.init.xavier_uniform_(table)
            return
        for table in *vocab_tables, self.output.cluster_weight:
            nn.init.normal_(table, std=0.03)
        if self.shortcut is not None:
            self.shortcut.weight.data.mul_(0.3)
        self.output.initialize_bias(token_counts)

    if TYPE_CHECKING:
        __call__ = forward

"""The one interface through which other packages get probabilities from a model."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from newslm.data import BOS, EOS
from newslm.inference.batch_scoring import score_sequences
from newslm.inference.cpu_step import CpuAttention, CpuEncoder
from newslm.inference.sampling import MIN_TEMPERATURE, sample_cluster_first, sample_dense
from newslm.inference.sequences import Sequences, group_by_length
from newslm.model import LanguageModel, ModelState, copy_model, is_compiled, unwrap_model
from newslm.model.adaptive_softmax import compute_log_probs
from newslm.model.kernels.cross_entropy import Partition
from newslm.model.kernels.linear import disable_cpu_autocast, has_native_bfloat16, upcast_to_float32
from newslm.model.pointer import MASK_VALUE, add_copy_probs, compute_clamped_log, extend_history
from newslm.model.state import LayerState, PointerCache
from newslm.utils.arrays import Floats, Ints

LABEL_GUIDANCE = 2.5
"""Above 1, candidates are more distinctive of their label than its real sentences are."""

_MAX_PREFILL_STEPS = 128  # in one call of the model
_MAX_PREFILL_TOKENS = 4096  # in one group of rows

Rows = Sequence[int] | Tensor | NDArray[np.intp]


@dataclass(frozen=True, eq=False)
class State:
    """A batch of positions in texts. It is immutable, so threads and hypotheses can share it."""

    features: Tensor  # (rows, feature_dim), from which the next id is predicted
    model_state: ModelState

    def __len__(self) -> int:
        return self.features.shape[0]


class Predictor:
    """Runs a model without dropout or gradients. Threads may share one.

    It caches values derived from the weights, so create a new one after the weights change.
    With `static_shapes`, the default on a GPU, `decode_step` and `log_probs` can be captured
    as a CUDA graph. Without it, a pointer cache omits the slots that are still empty.
    """

    def __init__(
        self, model: LanguageModel, label: str | None = None, *, static_shapes: bool | None = None
    ) -> None:
        if unwrap_model(model).embedding.dtype.itemsize < 4:
            model = copy_model(model, upcast_to_float32)
        self.vocab, self.device = model.vocab, model.device
        self.is_stateful = model.context != "sentence"
        """Whether the state is carried from one sentence to the next."""
        self.label_id = model.get_label_id(label)
        self._label_ids = torch.full((1, 1), self.label_id, device=self.device)
        self._static_shapes = self.device.type != "cpu" if static_shapes is None else static_shapes
        self._is_approximate = False
        self._bind_module(model)

    def approximate(self, label_guidance: float = LABEL_GUIDANCE) -> "Predictor":
        """Return a faster copy for candidate search, in bfloat16 if the CPU supports it.

        The two accept each other's states. The copy head ignores the tokens fed to the copy,
        and the label's output bias is multiplied by `label_guidance`.
        """
        predictor = copy.copy(self)
        predictor._is_approximate = True
        module = self._module
        if self.device.type == "cpu" and has_native_bfloat16():
            module = copy_model(module, _cast_matrix_to_bfloat16)
        predictor._bind_module(module, label_guidance if self.label_id else 1.0)
        return predictor

    def prepack(self) -> "Predictor":
        """Return a copy whose `log_probs` is faster. This copies the output matrix."""
        predictor = copy.copy(self)
        predictor._partitions = [partition.prepack_weight() for partition in self._partitions]
        return predictor

    def start(self, rows: int = 1) -> State:
        """Return the state before a text's first id."""
        state = self._start_state
        return state if rows == 1 else self.reorder_state(state, [0] * rows)

    @torch.no_grad()
    @disable_cpu_autocast
    def log_probs(self, state: State) -> Tensor:
        """Return the (rows, len(vocab)) log-probabilities of the next id."""
        head, cache = self._head, state.model_state.cache
        if head is None or cache is None or cache.size == 1:
            return compute_log_probs(self._partitions, state.features)
        if self._cpu_attention is None:
            attention, ids = head.compute_last_attention(state.features[:, None], cache)
        else:
            arrays = self._cpu_attention.compute_attention(state.features, cache)
            attention, ids = torch.from_numpy(arrays[0][:, None]), torch.from_numpy(arrays[1])
        sentinel = compute_clamped_log(attention[..., 0])
        log_probs = compute_log_probs(self._partitions, state.features, offset=sentinel)
        return add_copy_probs(log_probs[:, None], attention, ids)[:, 0]

    @torch.inference_mode()
    @disable_cpu_autocast
    def sample_tokens(
        self, state: State, rng: np.random.Generator, temperature: float = 1.0, count: int = 1
    ) -> tuple[Ints, Floats]:
        """Draw each row's next id exactly from `softmax(log_probs(state) / temperature)`.

        Returns the ids and their untempered log-probabilities: (rows,), or (rows, count) for a
        `count` of independent draws above 1. On the CPU, with a temperature of at most 1, this
        is several times faster than `log_probs`.
        """
        if self._uses_numpy and MIN_TEMPERATURE <= temperature <= 1:
            cache, pointer = state.model_state.cache, None
            if self._cpu_attention is not None and cache is not None and cache.size > 1:
                pointer = self._cpu_attention.compute_attention(state.features, cache)
            ids, log_probs = sample_cluster_first(
                self._partitions, state.features, pointer, rng, temperature, count
            )
        else:
            ids, log_probs = sample_dense(self.log_probs(state), rng, temperature, count)
        return (ids, log_probs) if count > 1 else (ids[:, 0], log_probs[:, 0])

    @torch.inference_mode()
    @disable_cpu_autocast
    def decode_step(self, state: State, ids: Tensor | Ints, *, in_place: bool = False) -> State:
        """Return the state after (rows,) `ids`. After `</s>`, a row can start its next sentence.

        With `in_place`, the pointer cache of `state` may be overwritten instead of copied. The
        caller must own `state`, as a result of `reorder_state`, and not use it again.
        """
        layers, cache = state.model_state.layers, state.model_state.cache
        if self._cpu_encoder is None:
            ids = torch.as_tensor(ids)
            inputs = self._model.map_input_ids(ids)
            features, layers = self._encode_ids(inputs[:, None], layers)
            features = features[:, 0]
        else:
            ids = ids.numpy() if isinstance(ids, Tensor) else ids
            inputs = torch.from_numpy(np.where(ids == BOS, self._model.start_id, ids))
            features, layers = self._cpu_encoder.encode_step(inputs, layers)
        if self._head is not None and cache is not None and self._updates_cache(cache):
            entry = self._compute_keys(features).unsqueeze(1), inputs.unsqueeze(1)
            if cache.size == self._head.cache_size:
                cache = cache.write_slot(*entry, in_place)
            else:
                cache = extend_history(cache, *entry)
        return self._restart_sentences(State(features, ModelState(layers, cache)), ids)

    @torch.inference_mode()
    @disable_cpu_autocast
    def prefill(self, state: State, ids: Sequence[Sequence[int]]) -> tuple[list[float], State]:
        """Return the total log-probability of each row's `ids`, and the state after them."""
        lengths = np.array(list(map(len, ids)))
        totals = np.zeros(len(ids))
        final_rows, final_states = [], []
        for rows in group_by_length(lengths + 1, _MAX_PREFILL_TOKENS):
            # The rows are fed together up to each offset at which a row or a sentence ends.
            offsets = {0, *lengths[rows].tolist(), *range(0, lengths[rows[0]], _MAX_PREFILL_STEPS)}
            if not self.is_stateful:
                offsets.update(i for row in rows for i, id_ in enumerate(ids[row], 1) if id_ == EOS)
            current = self._permute_rows(state, rows)
            for start, stop in pairwise(sorted(offsets)):
                if (active := np.count_nonzero(lengths[rows] > start)) < len(rows):
                    final_rows.append(rows[active:])
                    final_states.append(self.reorder_state(current, range(active, len(rows))))
                    rows, current = rows[:active], self.reorder_state(current, range(active))
                chunk = torch.tensor([ids[row][start:stop] for row in rows.tolist()])
                log_probs, current = self._prefill_chunk(current, chunk)
                totals[rows] += log_probs.cpu().numpy().sum(1, np.float64)
            final_rows.append(rows)
            final_states.append(current)
        order = np.concatenate(final_rows).argsort()
        return totals.tolist(), self._permute_rows(self.concatenate_states(final_states), order)

    def reorder_state(self, state: State, rows: Rows) -> State:
        """Return a copy of these rows of `state`. Indices may repeat."""
        index = torch.as_tensor(rows, dtype=torch.long, device=self.device)
        return State(state.features.index_select(0, index), state.model_state.select(index))

    def concatenate_states(self, states: Sequence[State]) -> State:
        """Return the rows of all `states` as one batch."""
        if len(states) == 1:
            return states[0]
        model_state = ModelState.concatenate([state.model_state for state in states])
        return State(torch.cat([state.features for state in states]), model_state)

    @torch.inference_mode()
    @disable_cpu_autocast
    def score(
        self, sequences: Sequences, state: State | None = None, label_ids: Ints | None = None
    ) -> NDArray[np.float64]:
        """Return the log-probability of each of `sequences.targets`, in bounded memory.

        Each sequence starts a new text, or continues from the one row of `state`. `label_ids`
        has one id for each target, and overrides this predictor's label.
        """
        targets, offsets = sequences.targets, np.unique(sequences.offsets)
        starts = first_targets = offsets[:-1]
        if not self.is_stateful:  # each sentence is a sequence of its own
            starts = np.union1d(starts, np.flatnonzero(targets[:-1] == EOS) + 1)
        if label_ids is None:
            label_ids = np.broadcast_to(np.int64(self.label_id), len(targets))
        continues = np.isin(starts, first_targets) & (state is not None)
        context = None if state is None else state.model_state
        log_probs = score_sequences(self._module, targets, label_ids, starts, continues, context)
        if state is not None:
            first_log_probs = self.log_probs(state)[0].cpu().numpy()
            log_probs[first_targets] = first_log_probs[targets[first_targets]]
        return log_probs

    @torch.no_grad()
    def _bind_module(self, module: LanguageModel, label_guidance: float = 1.0) -> None:
        """Derive from `module` what the other methods use. It may be a `torch.compile` wrapper."""
        self._module, self._model = module, unwrap_model(module)
        self._head = self._model.copy_head
        self._partitions = []
        for weight, bias, label_bias in self._model.output.get_partitions():
            if label_bias is not None:
                bias = torch.add(bias, label_bias[self.label_id], alpha=label_guidance)
            self._partitions.append(Partition(weight, bias))
        self._uses_numpy = self.device.type == "cpu" and not self._static_shapes
        is_eager = self._uses_numpy and not is_compiled(module)
        self._cpu_encoder = CpuEncoder(self._model, self.label_id) if is_eager else None
        self._cpu_attention = CpuAttention(self._head) if self._uses_numpy and self._head else None

    @cached_property
    @torch.no_grad()
    @disable_cpu_autocast
    def _start_state(self) -> State:
        inputs = torch.full((1, 1), self._model.start_id, device=self.device)
        (features, layers), cache = self._encode_ids(inputs, None), None
        if self._head is not None:
            cache = PointerCache.from_history(self._compute_keys(features), inputs)
            cache = cache.resize_slots(self._head.cache_size) if self._static_shapes else cache
        return State(features[:, 0], ModelState(layers, cache))

    def _encode_ids(
        self, inputs: Tensor, layers: tuple[LayerState, ...] | None
    ) -> tuple[Tensor, tuple[LayerState, ...]]:
        """Return the (rows, time, feature_dim) features and the layer states after `inputs`."""
        features, state = self._module(
            inputs,
            None if layers is None else ModelState(layers),
            label_ids=self._label_ids,
            dropout_scale=0.0,
            return_features=True,
        )
        return upcast_to_float32(features), state.layers

    def _compute_keys(self, features: Tensor) -> Tensor:
        assert self._head is not None
        keys = self._head.compute_keys(features)
        if self._is_approximate:  # a key's last component is added to its score for any query
            keys[..., -1] = MASK_VALUE
        return keys

    def _permute_rows(self, state: State, rows: Ints) -> State:
        is_identity = np.array_equal(rows, np.arange(len(state)))
        return state if is_identity else self.reorder_state(state, rows)

    def _updates_cache(self, cache: PointerCache) -> bool:
        """False if all entries would be masked: the start token, and an approximate copy's."""
        return cache.size > 1 or not self._is_approximate

    def _prefill_chunk(self, state: State, ids: Tensor) -> tuple[Tensor, State]:
        """Return the log-probabilities of (rows, time) `ids`, and the state after them."""
        inputs = self._model.map_input_ids(ids)
        features, layers = self._encode_ids(inputs, state.model_state.layers)
        head, cache, history = self._head, state.model_state.cache, None
        if head is not None and cache is not None and self._updates_cache(cache):
            if self._static_shapes or cache.write_index.any():
                cache = cache.unroll_slots()
            cache = extend_history(cache, self._compute_keys(features), inputs)
            history = PointerCache(cache.keys[:, :-1], cache.ids[:, :-1], cache.write_index)
            cache = cache.resize_slots(head.cache_size) if cache.size > head.cache_size else cache
        # Each id is predicted from the position before it.
        previous = torch.cat([state.features[:, None], features[:, :-1]], dim=1)
        log_probs = self._model.score_targets(previous, history, ids, self._label_ids)
        state = State(features[:, -1].contiguous(), ModelState(layers, cache))
        return log_probs, self._restart_sentences(state, ids[:, -1])

    def _restart_sentences(self, state: State, last_ids: Tensor | Ints) -> State:
        """In a sentence-level model, reset the rows whose last id is `</s>`."""
        if self.is_stateful or not (self._static_shapes or EOS in last_ids):
            return state
        has_ended = torch.as_tensor(last_ids) == EOS
        rows = torch.arange(len(state), device=has_ended.device).masked_fill(has_ended, len(state))
        return self.reorder_state(self.concatenate_states([state, self._start_state]), rows)


def _cast_matrix_to_bfloat16(parameter: Tensor) -> Tensor:
    return parameter.bfloat16() if parameter.ndim == 2 else parameter

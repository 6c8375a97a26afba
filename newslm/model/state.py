"""The recurrent state of the network. In every tensor, the batch dimension comes first."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import chain
from typing import NamedTuple, Self

import torch
from torch import Tensor
from torch.nn.functional import pad


class LayerState(NamedTuple):
    """The state of one LSTM layer. Both tensors are (batch, hidden_dim)."""

    hidden: Tensor
    cell: Tensor


class PointerCache(NamedTuple):
    """A ring buffer of the latest token ids and their attention keys.

    An empty slot has the id 0, which is `<pad>`.
    """

    keys: Tensor  # (batch, size, KEY_DIM)
    ids: Tensor  # (batch, size)
    write_index: Tensor  # (batch,) the oldest slot, which the next token overwrites

    @classmethod
    def from_history(cls, keys: Tensor, ids: Tensor) -> Self:
        """Wrap entries that are in chronological order."""
        return cls(keys, ids, torch.zeros_like(ids[:, 0]))

    @property
    def size(self) -> int:
        """The number of slots."""
        return self.ids.shape[1]

    def get_slot_order(self) -> Tensor:
        """Return the (batch, size) slot indices, oldest first."""
        slots = torch.arange(self.size, device=self.ids.device)
        return (self.write_index[:, None] + slots) % self.size

    def unroll_slots(self) -> "PointerCache":
        """Return the same entries in chronological order, with a `write_index` of 0."""
        order = self.get_slot_order()
        rows = torch.arange(order.shape[0], device=order.device)[:, None]
        return self.from_history(self.keys[rows, order], self.ids.gather(1, order))

    def resize_slots(self, size: int) -> "PointerCache":
        """Drop the oldest entries, or prepend empty slots. The order must be chronological."""
        if not torch.compiler.is_compiling() and size <= self.size:  # a view saves a copy
            return PointerCache(self.keys[:, -size:], self.ids[:, -size:], self.write_index)
        keys, ids = (
            pad(self.keys, (0, 0, size - self.size, 0)),
            pad(self.ids, (size - self.size, 0)),
        )
        return PointerCache(keys, ids, self.write_index)

    def write_slot(self, keys: Tensor, ids: Tensor, in_place: bool = False) -> "PointerCache":
        """Overwrite each row's oldest slot with (batch, 1, KEY_DIM) `keys` and (batch, 1) `ids`."""
        scatter = Tensor.scatter_ if in_place else Tensor.scatter
        slots = self.write_index[:, None]
        return PointerCache(
            scatter(self.keys, 1, slots[..., None].expand_as(keys), keys),
            scatter(self.ids, 1, slots, ids),
            (self.write_index + 1) % self.size,
        )


@dataclass(frozen=True, eq=False)
class ModelState:
    """What `LanguageModel` carries from one call to the next.

    The model returns a state with the shapes and dtypes of `LanguageModel.create_state`.
    """

    layers: tuple[LayerState, ...]
    cache: PointerCache | None = None
    """None for a model without a copy head."""

    @property
    def batch_size(self) -> int:
        return self.layers[0].hidden.shape[0]

    def tensors(self) -> list[Tensor]:
        """Each layer's `hidden` and `cell`, then the cache's `keys`, `ids` and `write_index`."""
        return [*chain.from_iterable(self.layers), *(self.cache or ())]

    @classmethod
    def from_tensors(cls, tensors: Sequence[Tensor]) -> Self:
        """The inverse of `tensors`."""
        has_cache = len(tensors) % 2 == 1
        layer_tensors = tensors[:-3] if has_cache else tensors
        layers = tuple(map(LayerState, layer_tensors[::2], layer_tensors[1::2]))
        return cls(layers, PointerCache(*tensors[-3:]) if has_cache else None)

    @classmethod
    def concatenate(cls, states: Sequence["ModelState"]) -> Self:
        """Return the rows of all `states` as one batch."""
        size = max(state.cache.size if state.cache else 0 for state in states)
        # A Predictor on the CPU omits empty slots, so the sizes of its caches differ.
        resized = (
            cls(s.layers, s.cache.resize_slots(size)) if s.cache and s.cache.size < size else s
            for s in states
        )
        columns = zip(*(state.tensors() for state in resized), strict=True)
        return cls.from_tensors([torch.cat(column) for column in columns])

    def map_tensors(self, function: Callable[[Tensor], Tensor]) -> Self:
        """Return the state that results from applying `function` to each tensor."""
        return self.from_tensors([function(tensor) for tensor in self.tensors()])

    def detach(self) -> Self:
        """Return this state without its autograd graph, for truncated backpropagation."""
        return self.map_tensors(Tensor.detach)

    def to(self, device: torch.device | str) -> Self:
        return self.map_tensors(lambda tensor: tensor.to(device))

    def select(self, rows: Tensor | slice) -> Self:
        """Return these rows of the batch. Indices may repeat."""
        if isinstance(rows, slice):
            return self.map_tensors(lambda tensor: tensor[rows])
        return self.map_tensors(lambda tensor: tensor.index_select(0, rows))

    def copy_(self, source: "ModelState") -> Self:
        """Copy `source` into this state's tensors, which keep their addresses."""
        for target, tensor in zip(self.tensors(), source.tensors(), strict=True):
            target.copy_(tensor)
        return self

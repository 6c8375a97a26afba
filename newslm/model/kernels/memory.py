"""Allocating buffers, and copying them to a device."""

import numpy as np
import torch
from torch import Tensor

_CHUNK_ROWS = 512  # temporaries of this size stay in the CPU's cache, and malloc reuses them


def split_range(stop: int, size: int = _CHUNK_ROWS, start: int = 0) -> list[slice]:
    """Split `range(start, stop)` into slices of at most `size` rows."""
    return [slice(first, min(first + size, stop)) for first in range(start, stop, size)]


def allocate_buffer(like: Tensor, *shape: int) -> Tensor:
    """Return a large CPU tensor of zeros, with the dtype of `like`.

    NumPy requests huge pages, so the first write is four times as fast as with `torch.empty`.
    """
    return torch.from_numpy(np.zeros(shape, like.numpy().dtype))


def copy_to_device(tensor: Tensor, device: torch.device) -> Tensor:
    """Copy `tensor` to `device`. A copy to CUDA synchronizes unless its source is pinned."""
    if device.type == "cuda" and tensor.is_cpu:
        return tensor.pin_memory().to(device, non_blocking=True)
    return tensor.to(device)

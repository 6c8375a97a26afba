"""Device selection, and the random number generator state of a device."""

import os
from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor

from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)


def select_device(name: str | None) -> torch.device:
    """Return the named device; by default CUDA if it is usable, and otherwise the CPU."""
    if not name and not torch.cuda.device_count():
        return torch.device("cpu")
    device_type, index = _parse_device(name or "cuda")
    if device_type != "cuda":
        return torch.device(device_type)
    try:
        return _probe_cuda_device(index)
    except (RuntimeError, AssertionError, torch.cuda.DeferredCudaCallError) as error:
        reason = str(error).strip().partition("\n")[0]
        message = f"the CUDA device is unusable ({reason})"
        if name:
            raise NewslmError(
                f"{message}; update its driver or PyTorch, or use device='cpu'"
            ) from error
        logger.warning("%s; using the CPU", message)
        return torch.device("cpu")


def _parse_device(name: str) -> tuple[str, int | None]:
    """Return the type and index of `name`, which must be an available device."""
    counts = {"cuda": torch.cuda.device_count(), "mps": torch.mps.device_count(), "cpu": 1}
    device_type, colon, index_text = name.partition(":")
    if device_type == "cuda" and not colon:
        index_text = os.environ.get("LOCAL_RANK", "")  # torchrun: one GPU per process
    if not (index_text or "0").isdecimal() or int(index_text or 0) >= counts.get(device_type, 0):
        available = [f"cuda:{index}" for index in range(counts["cuda"])] + ["mps"] * counts["mps"]
        requested = f"{device_type}:{index_text}" if index_text else device_type
        raise NewslmError(
            f"device={requested!r} is not available; use {' or '.join([*available, 'cpu'])}"
        )
    return device_type, int(index_text) if index_text else None


def _probe_cuda_device(index: int | None) -> torch.device:
    # `device_count` includes a GPU even if its driver is too old or PyTorch has no kernels for it.
    device = torch.device("cuda", torch.cuda.current_device() if index is None else index)
    torch.ones(2, device=device).sum().item()
    return device


@contextmanager
def fork_seeded_rng(seed: int, device: torch.device) -> Iterator[None]:
    """Seed the default generator of `device`, and restore its state on exit."""
    previous_state = get_rng_state(device)
    set_rng_state(device, torch.Generator(device).manual_seed(seed).get_state())
    try:
        yield
    finally:
        set_rng_state(device, previous_state)


def get_rng_state(device: torch.device) -> Tensor:
    if device.type == "cpu":
        return torch.get_rng_state()
    state: Tensor = torch.get_device_module(device).get_rng_state(device)
    return state


def set_rng_state(device: torch.device, state: Tensor) -> None:
    if device.type == "cpu":
        torch.set_rng_state(state)
    else:
        torch.get_device_module(device).set_rng_state(state, device)

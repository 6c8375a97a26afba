"""Process groups for training under `torchrun`."""

import atexit
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, cast

import torch
from torch import distributed

from newslm.utils.errors import NewslmError


@dataclass(frozen=True)
class DistributedContext:
    """This process's rank, and collectives on host values. The default is a single process."""

    rank: int = 0
    world_size: int = 1
    group: "distributed.ProcessGroup | None" = None  # gloo, so that no collective waits for a GPU

    @property
    def is_main(self) -> bool:
        """Whether this process writes the files and calls the callbacks."""
        return self.rank == 0

    def all_reduce_max(self, *values: float) -> list[float]:
        """Return the maximum of each value over all ranks."""
        if self.world_size == 1:
            return list(values)
        tensor = torch.tensor(values, dtype=torch.float64)
        distributed.all_reduce(tensor, distributed.ReduceOp.MAX, self.group)
        return tensor.tolist()

    def all_gather(self, value: Any) -> list[Any]:
        """Return the `value` of every rank, in rank order."""
        values = [value] * self.world_size
        if self.world_size > 1:
            distributed.all_gather_object(values, value, self.group)
        return values


def is_main_process() -> bool:
    """Whether this process is rank 0, also before the process group is initialized."""
    if _is_initialized():
        return distributed.get_rank() == 0
    return not _is_launched_by_torchrun() or os.environ["RANK"] == "0"


@contextmanager
def join_process_group(device: torch.device) -> Iterator[DistributedContext]:
    """Join the process group that `torchrun` configured, or that the caller initialized."""
    if _is_launched_by_torchrun() and not _is_initialized():
        if device.type == "cuda":
            torch.cuda.set_device(device)
        distributed.init_process_group(select_backend(device))
        # Keep the group until exit: the store of `torchrun` cannot serve a second rendezvous.
        atexit.register(_destroy_default_group)
    if not _is_initialized():
        yield DistributedContext()
        return
    group = cast("distributed.ProcessGroup", distributed.new_group(backend="gloo"))
    yield DistributedContext(distributed.get_rank(), distributed.get_world_size(), group)
    distributed.barrier(group)  # `torchrun` kills all ranks when one exits with a nonzero status
    distributed.destroy_process_group(group)


def select_backend(device: torch.device) -> str:
    """Return NCCL for CUDA where it is available (not on Windows), and otherwise gloo."""
    if device.type == "mps":
        raise NewslmError("device='mps' does not support torchrun; use device='cpu' or one process")
    return "nccl" if device.type == "cuda" and distributed.is_nccl_available() else "gloo"


def _is_initialized() -> bool:
    return distributed.is_available() and distributed.is_initialized()


def _is_launched_by_torchrun() -> bool:
    return "RANK" in os.environ and int(os.environ.get("WORLD_SIZE", 1)) > 1


def _destroy_default_group() -> None:
    if distributed.is_initialized():
        distributed.destroy_process_group()

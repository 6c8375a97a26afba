import pytest
import torch

from newslm import NewslmError
from newslm.training.devices import select_device
from newslm.training.distributed import select_backend


@pytest.fixture
def broken_gpu(monkeypatch):
    """Simulate a GPU that `device_count` includes but whose first operation fails."""

    def raise_cuda_error(*_, **__):
        raise RuntimeError("CUDA error: no kernel image is available\nSearch for ...")

    monkeypatch.setattr("torch.cuda.device_count", lambda: 1)
    monkeypatch.setattr("torch.cuda.current_device", lambda: 0)
    monkeypatch.setattr("torch.ones", raise_cuda_error)


def test_an_unusable_gpu_falls_back_to_the_cpu_unless_requested(broken_gpu, caplog):
    assert select_device(None) == torch.device("cpu")
    assert "(CUDA error: no kernel image is available); using the CPU" in caplog.text
    with pytest.raises(NewslmError, match="no kernel image"):
        select_device("cuda")


def test_mps_is_used_only_when_named(monkeypatch):
    monkeypatch.setattr("torch.cuda.device_count", lambda: 0)
    monkeypatch.setattr("torch.mps.device_count", lambda: 1)
    assert (select_device(None).type, select_device("mps").type) == ("cpu", "mps")


@pytest.mark.parametrize("device", ["tpu", "cuda:99", "cpu:x", ":"])
def test_an_unavailable_device_is_rejected(device):
    with pytest.raises(NewslmError, match="is not available"):
        select_device(device)


@pytest.mark.parametrize("nccl", [True, False])
def test_the_selected_backend_is_available(monkeypatch, nccl):
    monkeypatch.setattr("torch.distributed.is_nccl_available", lambda: nccl)
    assert select_backend(torch.device("cuda")) == ("nccl" if nccl else "gloo")
    assert select_backend(torch.device("cpu")) == "gloo"
    with pytest.raises(NewslmError, match="does not support torchrun"):
        select_backend(torch.device("mps"))

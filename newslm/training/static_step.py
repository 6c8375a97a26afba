"""A training step with static shapes and addresses, and its capture as CUDA graphs."""

from collections import deque
from collections.abc import Callable
from dataclasses import replace
from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import pad

from newslm.data import PAD
from newslm.model import ModelState, compute_loss
from newslm.model.kernels.memory import copy_to_device
from newslm.training.batching import Batch
from newslm.training.soap import SOAP
from newslm.training.step import TrainStep

# Eager calls before capture, which initialize the cuBLAS and cuDNN handles and workspaces.
WARMUP_CALLS = 2
# Limits how far the host runs ahead of the device, which `max_seconds` would not account for.
MAX_QUEUED_STEPS = 3


class StaticTrainStep(TrainStep):
    """A step for `SOAP` in one process, whose inputs and outputs are persistent buffers.

    `run_backward` and `run_update` run the same kernels on every call, and never read a tensor's
    value on the host. SOAP's preconditioner schedule runs between them.
    """

    optimizer: SOAP

    def __init__(self, *args: Any, bptt_length: int, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self._bptt_length = bptt_length
        self._batch: Batch | None = None
        self._loss, self._found_inf, self._dropout_scale, self._learning_rate = (
            torch.zeros((), device=self.model.device) for _ in range(4)
        )
        self._gradients = [torch.zeros_like(parameter) for parameter in self.parameters]
        self.run_backward: Callable[[], None] = self._run_backward
        self.run_update: Callable[[], None] = self.optimizer.update_parameters

    def __call__(
        self,
        batch: Batch,
        model_state: ModelState | None,
        learning_rate_scale: float,
        dropout_scale: float,
    ) -> tuple[Tensor, ModelState]:
        """As `TrainStep`, but the next call overwrites the returned model state."""
        self._load_batch(batch)
        if model_state is None:
            for tensor in self._model_state.tensors():
                tensor.zero_()
        elif model_state is not self._model_state:
            self._model_state.copy_(model_state)
        self._dropout_scale.fill_(dropout_scale)
        [group], [peak] = self.optimizer.param_groups, self.peak_learning_rates
        group["lr"] = self._learning_rate.fill_(peak * learning_rate_scale)
        self.optimizer.found_inf = self._found_inf
        for parameter, gradient in zip(self.parameters, self._gradients, strict=True):
            if parameter.grad is not gradient:
                parameter.grad = gradient
        self.run_backward()
        self.optimizer.update_preconditioners()
        self.run_update()
        return self._loss.clone(), self._model_state

    def _load_batch(self, batch: Batch) -> None:
        """Copy `batch` into the input buffer in one transfer, padded to `bptt_length`."""
        tensors = [t for t in (batch.inputs, batch.targets, batch.label_ids) if t is not None]
        row_count, length = batch.inputs.shape
        ids = pad(torch.stack(tensors), (0, self._bptt_length - length), value=PAD)
        ids = copy_to_device(ids, self.model.device)
        if self._batch is None:
            self._ids = torch.empty_like(ids)
            inputs, targets, *labels = self._ids
            label_ids = labels[0] if labels else None
            self._batch = replace(batch, inputs=inputs, targets=targets, label_ids=label_ids)
            self._model_state = self.model.create_state(row_count)
        self._ids.copy_(ids)

    def _run_backward(self) -> None:
        assert self._batch is not None
        with self.autocast():
            loss, model_state = compute_loss(
                self.module,
                self._batch.inputs,
                self._batch.targets,
                self._model_state,
                label_ids=self._batch.label_ids,
                dropout_scale=self._dropout_scale,
                static_shapes=True,
            )
        scaled_loss = self.scaler.scale(loss)
        grads = torch.autograd.grad(scaled_loss, self.parameters, materialize_grads=True)
        with torch.no_grad():
            torch._foreach_copy_(self._gradients, grads)
            norm = self.unscale_gradients()
            torch._foreach_mul_(self._gradients, self.compute_clip_scale(norm))
            self._found_inf.copy_(~norm.isfinite())
            self._loss.copy_(loss)
            self._model_state.copy_(model_state)


class CudaGraphTrainStep(StaticTrainStep):
    """Replays the step as two CUDA graphs, which removes the launch overhead of its kernels."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        stream = torch.cuda.Stream(self.model.device)  # type: ignore[no-untyped-call]
        self.run_backward = CudaGraphFunction(self.run_backward, stream)
        self.run_update = CudaGraphFunction(self.run_update, stream)
        self._step_events: deque[torch.cuda.Event] = deque()

    def __call__(self, *args: Any, **kwargs: Any) -> tuple[Tensor, ModelState]:
        with torch.cuda.device(self.model.device):
            if len(self._step_events) == MAX_QUEUED_STEPS:
                self._step_events.popleft().synchronize()
            result = super().__call__(*args, **kwargs)
            self._step_events.append(torch.cuda.current_stream().record_event())
        return result


class CudaGraphFunction:
    """Calls `function` eagerly `WARMUP_CALLS` times, then captures it and replays the graph."""

    def __init__(self, function: Callable[[], None], stream: torch.cuda.Stream) -> None:
        self._function, self._stream = function, stream
        self._graph = torch.cuda.CUDAGraph()
        self._call_count = 0

    def __call__(self) -> None:
        if self._call_count < WARMUP_CALLS:
            self._stream.wait_stream(torch.cuda.current_stream())
            with torch.cuda.stream(self._stream):
                self._function()
            torch.cuda.current_stream().wait_stream(self._stream)
        else:
            if self._call_count == WARMUP_CALLS:
                # "thread_local" lets the host application's other threads keep using CUDA.
                with torch.cuda.graph(
                    self._graph, stream=self._stream, capture_error_mode="thread_local"
                ):
                    self._function()
            self._graph.replay()
        self._call_count += 1

"""One training step: forward pass, backward pass, gradient clipping and optimizer update."""

from functools import partial

import torch
from torch import Tensor, nn
from torch.amp import GradScaler
from torch.optim import Optimizer

from newslm.config import TrainConfig
from newslm.model import ModelState, compute_loss, unwrap_model
from newslm.model.hyperparameters import uses_bfloat16
from newslm.training.batching import Batch
from newslm.training.optimizers import get_trainable_parameters
from newslm.training.threads import WorkerPool


class TrainStep:
    """The eager step, for any device and for DistributedDataParallel.

    To change the objective, override `compute_loss` and pass the subclass to `Trainer`.
    `module` is the model, inside any `torch.compile` and DistributedDataParallel wrappers.
    """

    def __init__(
        self,
        module: nn.Module,
        optimizer: Optimizer,
        scaler: GradScaler,
        config: TrainConfig,
        pool: WorkerPool,
        world_size: int = 1,
    ) -> None:
        self.module, self.optimizer, self.scaler, self.config = module, optimizer, scaler, config
        self.pool, self.world_size = pool, world_size
        self.model = unwrap_model(getattr(module, "module", module))
        self.parameters = get_trainable_parameters(self.model)
        self.peak_learning_rates = [float(group["lr"]) for group in optimizer.param_groups]
        device_type = self.model.device.type
        if config.amp and device_type == "cuda":
            # Before torch 2.16, cuDNN's LSTM uses float16 whatever the autocast dtype is.
            self.autocast = partial(torch.autocast, "cuda", torch.float16)
        else:
            enabled = uses_bfloat16(self.model.config, config, device_type)
            self.autocast = partial(torch.autocast, "cpu", torch.bfloat16, enabled=enabled)

    def __call__(
        self,
        batch: Batch,
        model_state: ModelState | None,
        learning_rate_scale: float,
        dropout_scale: float,
    ) -> tuple[Tensor, ModelState]:
        """Update the parameters. Return the detached mean loss and the next model state."""
        with self.pool.measure_utilization():
            loss, model_state, norm = self.compute_gradients(batch, model_state, dropout_scale)
            self.clip_gradients(norm)
            self.update_parameters(learning_rate_scale, found_inf=~norm.isfinite())
            for parameter in self.parameters:
                parameter.grad = None
        return loss.detach(), model_state.detach()

    def compute_loss(
        self,
        batch: Batch,
        model_state: ModelState | None,
        dropout_scale: float | Tensor,
        generator: torch.Generator | None = None,
    ) -> tuple[Tensor, ModelState]:
        """Return the mean loss per target and the next model state. Runs under autocast."""
        return compute_loss(
            self.module,
            batch.inputs,
            batch.targets,
            model_state,
            label_ids=batch.label_ids,
            dropout_scale=dropout_scale,
            generator=generator,
        )

    def compute_gradients(
        self, batch: Batch, model_state: ModelState | None, dropout_scale: float
    ) -> tuple[Tensor, ModelState, Tensor]:
        """Set each parameter's `grad`. Return the loss, the next state and the gradient norm."""
        with self.autocast():
            loss, model_state = self.compute_loss(batch, model_state, dropout_scale)
        # DistributedDataParallel averages over ranks; this weight gives the mean over tokens.
        weight = batch.token_fraction * self.world_size
        torch.autograd.backward(self.scaler.scale(loss * weight))
        return loss, model_state, self.unscale_gradients()

    def unscale_gradients(self) -> Tensor:
        """Remove the float16 loss scale from the gradients, and return their norm."""
        self.scaler.unscale_(self.optimizer)
        self.scaler.update()
        return nn.utils.get_total_norm(self.get_gradients())

    def compute_clip_scale(self, norm: Tensor) -> Tensor:
        """Return the factor that limits the gradient `norm` to `config.clip_norm`."""
        return (self.config.clip_norm / (norm + 1e-6)).clamp(max=1)

    def clip_gradients(self, norm: Tensor) -> None:
        scale = self.compute_clip_scale(norm)
        if not scale.is_cpu:  # comparing `scale` would synchronize with the device
            torch._foreach_mul_(self.get_gradients(), scale)
        elif scale < 1:
            self.pool.map(lambda grad: grad.mul_(scale), self.get_gradients())

    def update_parameters(self, learning_rate_scale: float, found_inf: Tensor) -> None:
        """Step the optimizer at the scheduled learning rates, unless `found_inf` is true."""
        for group, peak in zip(self.optimizer.param_groups, self.peak_learning_rates, strict=True):
            group["lr"] = peak * learning_rate_scale
        if found_inf.is_cuda and self.optimizer.defaults.get("fused"):
            # A fused kernel reads this attribute on the device, which avoids a synchronization.
            self.optimizer.found_inf = found_inf.float()  # type: ignore[attr-defined]
        elif found_inf:
            return
        self.optimizer.step()

    def get_gradients(self) -> list[Tensor]:
        return [parameter.grad for parameter in self.parameters if parameter.grad is not None]

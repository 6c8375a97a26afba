"""The state of a training run. Checkpoints store it, and callbacks receive it as `run`."""

import math
from dataclasses import asdict, dataclass, field

import numpy as np
import torch
from torch import Tensor
from torch.amp import GradScaler
from torch.optim import Optimizer

from newslm.config import TrainConfig
from newslm.model import LanguageModel, ModelState, copy_model
from newslm.model.hyperparameters import Hyperparameters
from newslm.serialization.model_file import StateDict
from newslm.training import schedule
from newslm.training.batching import Batch
from newslm.training.devices import get_rng_state, set_rng_state
from newslm.training.distributed import DistributedContext
from newslm.training.history import History, Record, StopReason
from newslm.training.optimizers import restore_optimizer, serialize_optimizer
from newslm.training.schedule import TrainProgress
from newslm.training.timer import TrainingTimer


@dataclass(kw_only=True, eq=False)
class TrainerState:
    """Everything that changes during a run. `TrainingLoop` advances it.

    A callback may read `model`, `history`, `loss` and the properties, and call `wind_down`.
    """

    config: TrainConfig
    hyperparameters: Hyperparameters
    epoch_tokens: int
    distributed: DistributedContext
    timer: TrainingTimer

    train_model: LanguageModel
    """The model whose parameters the optimizer updates."""
    model: LanguageModel = field(init=False)
    """The exponential moving average (EMA) of `train_model`, in eval mode."""
    optimizer: Optimizer
    scaler: GradScaler
    model_state: ModelState | None = None
    """The recurrent state after the latest batch."""

    progress: TrainProgress = field(default_factory=TrainProgress)
    history: History = field(default_factory=History)
    loss: Tensor = field(init=False)
    """The latest step's loss, on the model's device. Reading its value synchronizes."""
    best_weights: dict[str, Tensor] = field(default_factory=dict)
    """The EMA weights with the lowest validation loss; empty before the first validation."""
    validation_tokens: int = 0
    """The length of the prefix of the validation corpus that this run evaluates."""
    wind_down_requested: bool = False
    signal_number: int = 0
    """The stop signal that any rank received, or 0."""

    # (step, loss, this rank's token count) for losses that are not yet copied to the host.
    _pending_losses: list[tuple[int, Tensor, float]] = field(default_factory=list)
    _loss_sum: float = 0.0
    _loss_token_count: float = 0.0

    def __post_init__(self) -> None:
        self.model = copy_model(self.train_model).eval()
        self.loss = torch.full((), math.nan, device=self.model.device)

    @property
    def epoch(self) -> float:
        """The number of epochs completed, with a fractional part."""
        return self.progress.tokens / self.epoch_tokens

    @property
    def step(self) -> int:
        """The number of steps completed."""
        return self.progress.step

    @property
    def learning_rate(self) -> float:
        """The learning rate of the next step."""
        return self.hyperparameters.learning_rate * self.learning_rate_scale

    @property
    def learning_rate_scale(self) -> float:
        return schedule.compute_learning_rate_scale(self.progress) if self._uses_decay else 1.0

    @property
    def dropout_scale(self) -> float:
        return schedule.compute_dropout_scale(self.epoch) if self._uses_decay else 1.0

    @property
    def ema_weight(self) -> float:
        return schedule.compute_ema_weight(self.step) if self._uses_decay else 1.0

    @property
    def is_finished(self) -> bool:
        return self.progress.fraction >= 1

    @property
    def is_epoch_end(self) -> bool:
        """Whether the latest step was the last of an epoch or of the run."""
        return self.progress.tokens % self.epoch_tokens == 0 or self.is_finished

    @property
    def remaining_seconds(self) -> float | None:
        """The estimated time to the end of the run; None during the first steps."""
        return self.timer.estimate_remaining_seconds(self.progress)

    @property
    def final_weights(self) -> dict[str, Tensor]:
        """`best_weights`, or the current EMA weights if there was no validation."""
        return self.best_weights or dict(self.model.named_parameters())

    @property
    def _uses_decay(self) -> bool:
        return self.config.schedule == "decay"

    def wind_down(self) -> None:
        """Start the final learning rate decay now, and end the run early."""
        self.wind_down_requested = True

    def record_step(self, batch: Batch, loss: Tensor, model_state: ModelState) -> None:
        """Count a completed step, without synchronizing with the device."""
        self.loss, self.model_state = loss, model_state
        self.progress.step += 1
        self.progress.tokens += batch.token_count
        self._pending_losses.append((self.step, loss, batch.token_count * batch.token_fraction))

    def flush_losses(self, ids_per_token: float) -> None:
        """Append the pending finite losses, times `ids_per_token`, to the history. A collective."""
        if not self._pending_losses:
            return
        steps, losses, token_counts = zip(*self._pending_losses, strict=True)
        self._pending_losses = []
        weighted_losses = np.multiply(torch.stack(losses).tolist(), token_counts)
        totals = np.sum(self.distributed.all_gather([weighted_losses, token_counts]), axis=0)
        for step, (loss_sum, token_count) in zip(steps, totals.T.tolist(), strict=True):
            if math.isfinite(loss_sum):
                # Checkpoints store float32, and a resumed run must have the same history.
                loss = float(np.float32(ids_per_token * loss_sum / token_count))
                self.history.step_losses.append((step, loss))
                self._loss_sum += loss_sum
                self._loss_token_count += token_count

    def pop_mean_loss(self) -> float:
        """Return the mean loss per id of the steps flushed since the previous call, or NaN."""
        mean = self._loss_sum / self._loss_token_count if self._loss_token_count else math.nan
        self._loss_sum = self._loss_token_count = 0.0
        return mean

    def append_record(self, record: Record) -> None:
        """Append `record` to the history, and copy the EMA weights if it is the best."""
        self.history.records.append(record)
        if record is self.history.best:
            weights = self.model.named_parameters()
            self.best_weights = {name: weight.detach().clone() for name, weight in weights}

    def get_stop_reason(self) -> StopReason:
        if self.history.stop_reason:
            return self.history.stop_reason
        if not self.is_finished:
            return "interrupted"
        if self.hyperparameters.epochs and self.epoch >= self.hyperparameters.epochs:
            return "epochs"
        return "early_stop" if self.progress.wind_down_start else "max_seconds"

    def state_dict(self) -> StateDict:
        """Return all that a resume needs except the EMA weights. A collective."""
        assert not self._pending_losses, "call flush_losses first"
        device, step_losses = self.train_model.device, self.history.step_losses
        tensors = [] if self.model_state is None else self.model_state.tensors()
        rank_state = {
            "device": device.type,
            "rng_state": get_rng_state(device),
            "model_state": [tensor.nan_to_num().cpu() for tensor in tensors],
        }
        return {
            "hyperparameters": asdict(self.hyperparameters),
            "progress": asdict(self.progress),
            "wind_down_requested": self.wind_down_requested,
            "records": [asdict(record) for record in self.history.records],
            "loss_steps": torch.tensor([step for step, _ in step_losses], dtype=torch.int64),
            "step_losses": torch.tensor([loss for _, loss in step_losses]),
            "loss_totals": [self._loss_sum, self._loss_token_count],
            "validation_tokens": self.validation_tokens,
            "best_weights": self.best_weights,
            "weights": dict(self.train_model.named_parameters()),
            "optimizer": serialize_optimizer(self.optimizer),
            "scaler": self.scaler.state_dict(),
            "ranks": self.distributed.all_gather(rank_state),
        }

    def load_state_dict(self, stored: StateDict, ema_weights: dict[str, Tensor]) -> None:
        self.progress = TrainProgress(**stored["progress"])
        self.timer.add_seconds(self.progress.seconds)
        self.wind_down_requested = stored["wind_down_requested"]
        self.history.records = [Record(**record) for record in stored["records"]]
        steps, losses = stored["loss_steps"].tolist(), stored["step_losses"].tolist()
        self.history.step_losses = list(zip(steps, losses, strict=True))
        self._loss_sum, self._loss_token_count = stored["loss_totals"]
        self.validation_tokens = stored["validation_tokens"]
        self.best_weights = stored["best_weights"]
        self.train_model.load_weights(stored["weights"])
        self.model.load_weights(ema_weights)
        restore_optimizer(self.optimizer, stored["optimizer"])
        if stored["scaler"]:  # a disabled scaler stores {}, which an enabled one cannot load
            self.scaler.load_state_dict(stored["scaler"])
        if len(stored["ranks"]) == self.distributed.world_size:
            rank_state, device = stored["ranks"][self.distributed.rank], self.train_model.device
            if rank_state["model_state"]:
                self.model_state = ModelState.from_tensors(rank_state["model_state"]).to(device)
            if rank_state["device"] == device.type:
                set_rng_state(device, rank_state["rng_state"])

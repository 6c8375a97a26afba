"""The training options."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from newslm.config.checks import Config, Count, Natural, NonNegative, Positive, Seed
from newslm.utils.errors import NewslmError


@dataclass(frozen=True, kw_only=True)
class TrainConfig(Config):
    """The training options. Unset values are derived from the corpus and the device."""

    epochs: Count | None = None
    """Number of epochs. Without max_seconds, the default depends on the corpus size."""
    max_seconds: Positive | None = None
    """Time limit for training in seconds, validation included."""
    patience: Natural = 3
    """Stop early after this many epochs without a lower validation loss. 0 disables this."""
    seed: Seed = 0
    """Random seed. With the same seed and epochs, one machine gives the same model."""
    device: str | None = None
    """Device, such as cpu, cuda, cuda:1 or mps. By default cuda if usable, otherwise cpu."""
    amp: bool = True
    """Train in mixed precision: float16 on CUDA, and bfloat16 on a CPU with native support."""
    cuda_graphs: bool = False
    """On one CUDA device, replay each step as CUDA graphs instead of launching its kernels."""
    batch_tokens: Count | None = None
    """Batch size in tokens, including padding, summed over all processes."""
    optimizer: Literal["soap", "adam", "amsgrad"] = "soap"
    """Optimizer. soap converges fastest; adam and amsgrad are baselines."""
    learning_rate: Positive | None = None
    """Peak learning rate. By default it depends on the model's width."""
    weight_decay: NonNegative | None = None
    """Decoupled weight decay, as in AdamW. By default derived for soap, and 0 otherwise."""
    schedule: Literal["decay", "constant"] = "decay"
    """Schedule. decay also warms up dropout and keeps a moving average of the weights."""
    clip_norm: Positive = 1.0
    """Maximum gradient norm."""
    checkpoint_dir: Path | None = None
    """Directory for the latest checkpoints and the best model so far."""
    checkpoint_seconds: Positive = 300.0
    """Seconds between checkpoints. One is also saved after each epoch."""
    resume: bool = False
    """Continue from the newest checkpoint in checkpoint_dir, if there is one."""
    progress: bool = True
    """Show a progress bar."""
    log_file: Path | None = None
    """Append each validation's metrics to this JSON Lines file."""

    def __post_init__(self) -> None:
        if callable(self.optimizer):
            raise NewslmError(
                "TrainConfig takes an optimizer name; pass a factory function to "
                "Trainer(model, config, optimizer=...) or newslm.train(source, optimizer=...)"
            )
        super().__post_init__()
        if self.resume and self.checkpoint_dir is None:
            raise NewslmError("resume=True needs checkpoint_dir, the directory to resume from")

"""The network, its state, and the rules for its hyperparameters."""

from newslm.model.growing import grow
from newslm.model.language_model import (
    LanguageModel,
    compute_loss,
    copy_model,
    is_compiled,
    unwrap_model,
)
from newslm.model.state import ModelState

__all__ = [
    "LanguageModel",
    "ModelState",
    "compute_loss",
    "copy_model",
    "grow",
    "is_compiled",
    "unwrap_model",
]

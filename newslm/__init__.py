"""Train an LSTM language model on Japanese news text, then generate and score sentences."""

from importlib import import_module
from importlib.util import find_spec
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from newslm.config import ModelConfig, ReadConfig, SampleConfig, TrainConfig
    from newslm.data import Corpus, Vocabulary
    from newslm.generation import Sample, Sampler
    from newslm.model import LanguageModel
    from newslm.plugins import hookimpl
    from newslm.scoring import Score, Scorer
    from newslm.training import Callback, History, Interrupted, SequenceDataset, Trainer, collate
    from newslm.utils.errors import NewslmError
    from newslm.workflows import evaluate, train

__all__ = [
    "Callback",
    "Corpus",
    "History",
    "Interrupted",
    "LanguageModel",
    "ModelConfig",
    "NewslmError",
    "ReadConfig",
    "Sample",
    "SampleConfig",
    "Sampler",
    "Score",
    "Scorer",
    "SequenceDataset",
    "TrainConfig",
    "Trainer",
    "Vocabulary",
    "collate",
    "evaluate",
    "hookimpl",
    "train",
]

# Names load on first use, so that reading text and `newslm --help` never import torch.
_EXPORTS = {
    "config": ("ModelConfig", "ReadConfig", "SampleConfig", "TrainConfig"),
    "utils.errors": ("NewslmError",),
    "generation": ("Sample", "Sampler"),
    "model": ("LanguageModel",),
    "plugins": ("hookimpl",),
    "scoring": ("Score", "Scorer"),
    "data": ("Corpus", "Vocabulary"),
    "training": ("Callback", "History", "Interrupted", "SequenceDataset", "Trainer", "collate"),
    "workflows": ("evaluate", "train"),
}

if not TYPE_CHECKING:

    def __getattr__(name: str) -> object:
        for module, names in _EXPORTS.items():
            if name in names:
                return getattr(import_module(f"newslm.{module}"), name)
        # Subpackages too, so that `newslm.workflows` does not depend on what was imported before.
        if name.isidentifier() and not name.startswith("_") and find_spec(f"newslm.{name}"):
            return import_module(f"newslm.{name}")
        raise AttributeError(f"module 'newslm' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__

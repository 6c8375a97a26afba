"""The resume signature: the data and options that must not change when a run is resumed."""

import hashlib
from dataclasses import asdict
from pathlib import Path
from typing import Any

from newslm.config import TrainConfig
from newslm.data import Corpus
from newslm.model import LanguageModel
from newslm.training.dataset import SequenceDataset
from newslm.utils.errors import NewslmError

Signature = dict[str, Any]

# Checkpoints store these keys, so renaming one requires a migration.
REQUIRED_KEYS = (
    "train_corpus",
    "valid_corpus",
    "train_labels",
    "vocabulary",
    "max_length",
    "custom_optimizer",
)
_EXCLUDED_OPTIONS = (
    "device",
    "amp",
    "cuda_graphs",
    "checkpoint_dir",
    "checkpoint_seconds",
    "resume",
    "progress",
    "log_file",
)


def compute_signature(
    model: LanguageModel,
    config: TrainConfig,
    train: SequenceDataset,
    valid: SequenceDataset | None,
    custom_optimizer: str | None,
) -> Signature:
    """Return the signature of a run. `custom_optimizer` describes a user-supplied optimizer."""
    options = asdict(model.config) | asdict(config) | {"cutoffs": str(model.config.cutoffs)}
    label_digest = _compute_digest(model.map_label_ids(train.corpus).astype("<i8").tobytes())
    vocab_digest = _compute_digest(repr(list(model.vocab.words)).encode())
    return {
        "train_corpus": _describe_corpus(train.corpus),
        "valid_corpus": _describe_corpus(valid.corpus) if valid else None,
        "train_labels": f"{list(model.labels)} ({label_digest})" if model.labels else None,
        "vocabulary": f"{len(model.vocab):,} ids ({vocab_digest})",
        "max_length": train.max_length,
        "custom_optimizer": custom_optimizer,
    } | {name: value for name, value in options.items() if name not in _EXCLUDED_OPTIONS}


def check_signature(current: Signature, stored: Signature, directory: Path) -> None:
    """Raise an error that lists the differences between `current` and `stored`.

    Options that only one of them has are skipped: `newslm.train` stores more than `Trainer`.
    """
    if missing_keys := [key for key in REQUIRED_KEYS if key not in stored]:
        raise NewslmError(
            f"cannot resume from {directory}: its signature lacks {', '.join(missing_keys)}; "
            "choose another checkpoint_dir"
        )
    differences = [
        f"{name} was {value} and is now {current[name]}"
        for name, value in stored.items()
        if name in current and current[name] != value
    ]
    if differences:
        raise NewslmError(
            f"cannot resume from {directory}: {'; '.join(differences)}. "
            "Restore the previous values, or choose another checkpoint_dir"
        )


def _describe_corpus(corpus: Corpus) -> str:
    digest = _compute_digest(corpus.fingerprints().tobytes() + corpus.offsets.tobytes())
    return f"{len(corpus):,} sentences ({digest})"


def _compute_digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:12]

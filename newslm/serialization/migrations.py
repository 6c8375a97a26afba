"""Upgrading the contents of older model files and checkpoints to the current format.

Each function upgrades by one version, in place. Only checkpoints have the key "run".
"""

from typing import Any

import torch
from torch import Tensor

StateDict = dict[str, Any]

_UNSEEN_ONLY_KEY = "validating only on text that init_from never saw"


def migrate_state(state: StateDict, version: int) -> StateDict:
    """Upgrade `state`, which was read from a file of format `version`."""
    for migrate in _MIGRATIONS[version - 1 :]:
        migrate(state)
    return state


def _migrate_format_1(state: StateDict) -> None:
    """Disable the features that format 1 lacks, so that its models predict as they did."""
    model, vocabulary = state["model"], state["model"]["vocabulary"]
    model["config"] |= {"copy_window": 0, "shortcut": False}
    model["saw_neighbours"] = None
    vocabulary |= {"spells": False, "word_counts": vocabulary["counts"], "grammar": None}
    vocabulary["segmenter"] |= {"clean": False, "revision": 1}
    if "run" in state:
        state["run"]["identity"][_UNSEEN_ONLY_KEY] = False


def _migrate_format_2(state: StateDict) -> None:
    """Move the text statistics from the vocabulary to the model; add labels and provenance."""
    model = state["model"]
    # Format 2 did not store the option, but `fingerprints=False` left this tensor empty.
    model["stores_fingerprints"] = len(model["fingerprints"]) > 0
    model["fingerprints"] = [{"hashes": model["fingerprints"], "bucket_count": 0}]
    model["feature_index"] = model["vocabulary"].pop("grammar")
    # A document model that was trained only on single sentences resets its state at each one.
    is_sentence_level = model.pop("saw_neighbours") is False
    model["context"] = "sentence" if is_sentence_level else model["config"]["context"]
    model |= {"labels": [], "label_counts": [], "provenance": {}}
    if "run" in state:
        state["run"] = _migrate_trainer_state(state["run"], model["config"]["copy_window"])


def _migrate_trainer_state(run: StateDict, copy_window: int) -> StateDict:
    """Convert the "run" of a format 1 or 2 checkpoint to the layout of `TrainerState`."""
    learner, position = run["learner"], run["position"]
    validator = run["validator"] or {"tokens": 0, "best_weights": {}}
    signature = _rename_keys(
        run["identity"],
        {
            "the training corpus": "train_corpus",
            "the validation corpus": "valid_corpus",
            "the vocabulary": "vocabulary",
            "your optimizer": "custom_optimizer",
            _UNSEEN_ONLY_KEY: "validate_unseen_only",
        },
    )
    hyperparameters = {"bptt_length": 32, "adam_lr_scale": 2.5, "basis_interval": 20}
    hyperparameters |= _rename_keys(
        run["recipe"], {"window": "bptt_length", "vector_rate": "adam_lr_scale"}
    )
    if run["recipe"]["optimizer"] != "soap":
        hyperparameters["adam_lr_scale"] = 1.0
    optimizer = learner["optimizer"]
    if isinstance(optimizer, list):  # the built-in optimizer stored one state per parameter
        names = {"mean": "exp_avg", "square": "exp_avg_sq", "peak": "max_exp_avg_sq"}
        states = {str(index): _rename_keys(state, names) for index, state in enumerate(optimizer)}
        optimizer = {"state": states, "groups": [{"step_count": position["step"]}]}
    progress = {key: position[key] for key in ("step", "tokens", "seconds")}
    progress |= {"fraction": position["progress"], "wind_down_start": position["wind_down"]}
    return {
        "signature": {"custom_optimizer": None, "train_labels": None} | signature,
        "hyperparameters": hyperparameters,
        "progress": progress,
        "wind_down_requested": run.get("wind_down_asked", False),
        "records": run["records"],
        "loss_steps": torch.zeros(0, dtype=torch.int64),
        "step_losses": torch.zeros(0),
        "loss_totals": torch.stack(learner["totals"]).sum(0).tolist(),
        "validation_tokens": validator["tokens"],
        "best_weights": validator["best_weights"],
        "weights": learner["weights"],
        "optimizer": optimizer,
        "scaler": learner["scaler"],
        "ranks": [
            {
                "device": rank["device"],
                "rng_state": rank["random"],
                "model_state": _migrate_model_state(rank["carried"], copy_window),
            }
            for rank in learner["processes"]
        ],
    }


def _migrate_model_state(pairs: list[list[Tensor]], copy_window: int) -> list[Tensor]:
    """Flatten the state, and pad or truncate its pointer cache to the ring buffer's length."""
    tensors = [tensor for pair in pairs for tensor in pair]
    if not (tensors and copy_window):
        return tensors
    *layers, keys, ids = tensors
    padding = copy_window + 2 - ids.shape[1]  # a negative value truncates
    keys = torch.nn.functional.pad(keys, (0, 0, padding, 0))
    ids = torch.nn.functional.pad(ids, (padding, 0))
    return [*layers, keys, ids, ids.new_zeros(len(ids))]


def _rename_keys(mapping: StateDict, new_names: dict[str, str]) -> StateDict:
    return {new_names.get(key, key): value for key, value in mapping.items()}


_MIGRATIONS = (_migrate_format_1, _migrate_format_2)

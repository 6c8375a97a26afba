"""Saving and loading a `LanguageModel`. Every stored model passes through `serialize_model`."""

from dataclasses import asdict
from pathlib import Path
from typing import Any

import torch

from newslm.config import ModelConfig
from newslm.config.checks import check_names
from newslm.data import Vocabulary
from newslm.model import LanguageModel
from newslm.model.features import FeatureIndex
from newslm.model.fingerprints import Fingerprints
from newslm.serialization.hub import (
    DOWNLOAD_OPTIONS,
    MODEL_FILENAME,
    download_model_file,
    parse_repo_id,
    resolve_model_file,
)
from newslm.serialization.model_file import StateDict, read_model_file, write_model_file
from newslm.utils.extras import require_extra
from newslm.utils.files import PathLike, check_model_output, explain_write_errors


def serialize_model(model: LanguageModel, *, fingerprints: bool | None = None) -> StateDict:
    """Return the stored form of `model`. `fingerprints` defaults to `model.stores_fingerprints`."""
    if fingerprints is None:
        fingerprints = model.stores_fingerprints
    feature_index = model.feature_index if fingerprints else None
    return {
        "config": asdict(model.config),
        "vocabulary": model.vocab.to_dict(),
        "labels": list(model.labels),
        "label_counts": list(model.label_counts),
        "provenance": model.provenance,
        "stores_fingerprints": fingerprints,
        "fingerprints": model.fingerprints.to_list() if fingerprints else [],
        "feature_index": feature_index and feature_index.to_dict(),
        "context": model.context,
        "weights": dict(model.named_parameters()),  # tied weights appear once
    }


def deserialize_model[M: LanguageModel](state: StateDict, model_class: type[M]) -> M:
    """The inverse of `serialize_model`. The model is on the CPU, in eval mode."""
    vocab = Vocabulary.from_dict(state["vocabulary"])
    with torch.random.fork_rng(devices=[]):  # weight initialization consumes random numbers
        model = model_class(vocab, ModelConfig(**state["config"]), state["labels"])
    model.load_weights(state["weights"])
    model.label_counts = tuple(map(int, state["label_counts"]))
    model.provenance = dict(state["provenance"])
    if len(model.label_counts) != len(model.labels):
        raise ValueError("label_counts does not match labels")
    if not isinstance(model.provenance.get("base_model"), dict | None):
        raise ValueError("provenance.base_model is not an object")
    if state["context"] not in ("sentence", model.config.context):
        raise ValueError("context does not match config.context")
    model.stores_fingerprints = state["stores_fingerprints"]
    model.fingerprints = Fingerprints.from_list(state["fingerprints"])
    if state["feature_index"]:
        model.feature_index = FeatureIndex.from_dict(state["feature_index"])
    model.trained, model.context = True, state["context"]
    return model.eval()


def save_model(model: LanguageModel, path: PathLike, *, fingerprints: bool | None = None) -> None:
    """Write `model` to the file `path`, atomically."""
    write_model_file(path, {"model": serialize_model(model, fingerprints=fingerprints)})


def read_model[M: LanguageModel](path: PathLike, model_class: type[M]) -> M:
    """Read a model file, a checkpoint, or a directory that `save_pretrained` wrote."""
    return read_model_file(
        resolve_model_file(path), lambda state: deserialize_model(state["model"], model_class)
    )


def load_model[M: LanguageModel](path: PathLike, model_class: type[M]) -> M:
    """As `read_model`, and check that the model's tokenizer is installed."""
    model = read_model(path, model_class)
    model.vocab.tokenizer_config.check_installed()
    return model


def save_pretrained(
    model: LanguageModel, directory: PathLike, *, fingerprints: bool | None = None
) -> None:
    """Write the model file and a model card to `directory`, creating it if necessary."""
    require_extra("hub", "save_pretrained", "huggingface_hub")
    from newslm.serialization.model_card import write_model_card

    directory = Path(directory).expanduser()
    with explain_write_errors(directory):
        directory.mkdir(parents=True, exist_ok=True)
    check_model_output(directory / MODEL_FILENAME)
    save_model(model, directory / MODEL_FILENAME, fingerprints=fingerprints)
    write_model_card(model, directory / "README.md")


def load_pretrained[M: LanguageModel](source: PathLike, model_class: type[M], **options: Any) -> M:
    """Load from a local path or a Hugging Face repository. `options` are `DOWNLOAD_OPTIONS`."""
    return load_pretrained_with_path(source, model_class, **options)[0]


def load_pretrained_with_path[M: LanguageModel](
    source: PathLike, model_class: type[M], **options: Any
) -> tuple[M, Path]:
    """As `load_pretrained`, and return the local file that was read too."""
    check_names(options, DOWNLOAD_OPTIONS)
    repo_id = parse_repo_id(source)
    path = resolve_model_file(source) if repo_id is None else download_model_file(repo_id, options)
    model = load_model(path, model_class)
    if repo_id:
        model.provenance["repo_id"] = repo_id
    return model, path

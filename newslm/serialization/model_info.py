"""The summary of a model that `newslm info` prints and the model card contains."""

from collections.abc import Iterator, Mapping
from dataclasses import asdict
from typing import Any

from newslm.model import LanguageModel


def get_model_info(model: LanguageModel) -> dict[str, Any]:
    """Return the parameter count, architecture, labels and provenance of `model` as JSON values."""
    tokenizer = model.vocab.to_dict()["segmenter"]  # the stored form has no file paths
    return {
        "parameters": sum(parameter.numel() for parameter in model.parameters()),
        "architecture": asdict(model.config),
        "vocabulary": {
            "size": len(model.vocab),
            "tokenizer": tokenizer["tokenizer"] or "pre-tokenized text",
            "tokenizer_options": tokenizer["options"],
        },
        "labels": list(model.labels),
        "provenance": model.provenance,
    }


def format_info_rows(info: Mapping[str, Any], depth: int = 0) -> Iterator[tuple[int, str, str]]:
    """Yield (depth, name, text) for each entry. A nested mapping has a row with empty text."""
    for key, value in info.items():
        name = key.replace("_", " ")
        if isinstance(value, Mapping) and value:
            yield depth, name, ""
            yield from format_info_rows(value, depth + 1)
        elif key in ("provenance", "base_model") and value == {}:
            yield depth, name, "not recorded"
        else:
            yield depth, name, _format_value(value)


def _format_value(value: object) -> str:
    match value:
        case bool():
            return "yes" if value else "no"
        case int():
            return f"{value:,}"
        case float():
            return f"{round(value, 3):,}"
        case list() | tuple():
            return ", ".join(map(str, value)) or "none"
        case _:
            return str(value or "none")

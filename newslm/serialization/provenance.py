"""The record of how a model was trained. It contains no file paths and no training text."""

from importlib.metadata import version
from typing import Any

from newslm.data import Corpus
from newslm.model import LanguageModel

Provenance = dict[str, Any]


def create_provenance(
    corpus: Corpus,
    base_model: Provenance | None,
    *,
    seconds: float,
    epochs: float,
    perplexity: float | None,
    bits_per_char: float | None,
) -> Provenance:
    """Return `model.provenance` for a run on `corpus`, with its best validation metrics.

    `base_model` is what `get_base_provenance` returned before the run.
    """
    metrics = {"perplexity": perplexity, "bits_per_char": bits_per_char}
    return {
        "newslm_version": version("newslm"),
        "corpus": {
            "documents": corpus.num_documents,
            "sentences": len(corpus),
            "morphemes": len(corpus.codes),
        },
        "training": {"seconds": round(seconds, 2), "epochs": round(epochs, 2)},
        "validation": None if perplexity is None else metrics,
        "base_model": base_model,
    }


def get_base_provenance(model: LanguageModel) -> Provenance | None:
    """Return the `base_model` entry for a run that starts from `model`; None if it is untrained.

    The base's own base is omitted, so that repeated fine-tuning does not nest without limit.
    """
    if not model.trained:
        return None
    return {key: value for key, value in model.provenance.items() if key != "base_model"}

"""Extending a trained model to a larger vocabulary and to more labels."""

from collections.abc import Iterable

import torch

from newslm.config import ModelConfig
from newslm.data import Vocabulary
from newslm.model.labels import validate_labels
from newslm.model.language_model import LanguageModel, unwrap_model
from newslm.utils.errors import NewslmError


@torch.no_grad()
def grow(
    model: LanguageModel,
    vocab: Vocabulary,
    config: ModelConfig | None = None,
    labels: Iterable[str] = (),
) -> LanguageModel:
    """Return a copy of `model` for `vocab`, a result of `model.vocab.extended`.

    `config` may differ from the model's in its dropout. New words join the last cluster, with
    the mean embedding of their characters and their own frequency. New `labels` are appended
    to the model's, and initially predict what it predicts without a label.
    """
    model, old_size = unwrap_model(model), len(model.vocab)
    if vocab.words[:old_size] != model.vocab.words:
        raise NewslmError("vocab must keep the ids of model.vocab; use model.vocab.extended")
    all_labels = dict.fromkeys(model.labels + validate_labels(labels))
    grown = LanguageModel(vocab, config or model.config, all_labels)
    grown.trained, grown.provenance = model.trained, dict(model.provenance)
    grown.fingerprints, grown.feature_index = model.fingerprints, model.feature_index
    grown.stores_fingerprints = model.stores_fingerprints
    grown.label_counts = model.label_counts + grown.label_counts[len(model.labels) :]
    for name, parameter in model.named_parameters():
        grown.get_parameter(name)[tuple(map(slice, parameter.shape))] = parameter
    for label_table in grown.label_embedding, grown.label_features, grown.output.label_bias:
        if label_table is not None:
            label_table[len(model.labels) + 1 :] = label_table[0]

    rare_ids = slice(max(model.output.cutoffs, default=old_size // 2), old_size)
    for table in dict.fromkeys([grown.embedding, grown.output.weight]):
        mean_embedding = table[rare_ids].mean(0)
        for new_id, text in enumerate(vocab.texts[old_size:], old_size):
            if model.vocab.knows(text) and not vocab.continuation_mask[new_id]:
                table[new_id] = table[list(model.vocab.spell(text))].mean(0)
            else:
                table[new_id] = mean_embedding
    log_counts = torch.from_numpy(vocab.counts + 0.1).log()
    bias = grown.output.bias
    bias[old_size:] = log_counts[old_size:] + (bias[rare_ids] - log_counts[rare_ids]).mean()
    return grown

"""`LanguageModel`: the network, with its vocabulary, its labels and its training text index."""

import copy
import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict
from types import ModuleType
from typing import Any, Self

import torch
from torch import Tensor, nn

from newslm.config import ModelConfig
from newslm.data import Corpus, Vocabulary
from newslm.model.features import FeatureIndex, build_feature_index
from newslm.model.fingerprints import Fingerprints
from newslm.model.hyperparameters import HyperparameterRules, check_size
from newslm.model.kernels.memory import copy_to_device
from newslm.model.labels import (
    count_documents,
    estimate_token_ratios,
    get_label_id,
    map_label_ids,
    validate_labels,
)
from newslm.model.network import Network
from newslm.model.similarity import find_similar_words
from newslm.model.state import ModelState
from newslm.utils.arrays import Ints
from newslm.utils.errors import NewslmError
from newslm.utils.files import PathLike
from newslm.utils.html import render_table


class LanguageModel(Network):
    """An LSTM language model. Calling it changes none of its attributes."""

    def __init__(
        self, vocab: Vocabulary, config: ModelConfig | None = None, labels: Iterable[str] = ()
    ) -> None:
        if not isinstance(vocab, Vocabulary):
            raise NewslmError(
                f"invalid vocab={vocab!r:.40}; expected a Vocabulary; use Vocabulary.build(corpus)"
            )
        config, labels = config or ModelConfig(), validate_labels(labels)
        if None in asdict(config).values():
            config = HyperparameterRules(
                vocab, max(1, int(vocab.counts.sum()))
            ).resolve_model_config(config)
        check_size(config, vocab)
        super().__init__(config, torch.tensor(vocab.counts), len(labels))
        self.vocab = vocab
        self.context = config.context
        """How far inference carries the state. Only a migrated file differs from `config`."""
        self.labels = labels
        """The label names. `labels[i]` has the id `i + 1`, and 0 is the corpus as a whole."""
        self.label_counts = (0,) * len(labels)
        """The number of training documents for each of `labels`."""
        self.fingerprints = Fingerprints()
        """Truncated hashes of the training sentences."""
        self.feature_index: FeatureIndex | None = None
        """The frequent features of the training text."""
        self.stores_fingerprints = True
        """The default of the `fingerprints` argument of `save`."""
        self.provenance: dict[str, Any] = {}
        """JSON values that describe how the model was trained."""
        self.trained = False
        """Whether the weights are trained, so that further training is fine-tuning."""
        self._initial_checksum = _compute_checksum(self.embedding)

    def loss(
        self,
        inputs: Tensor,
        targets: Tensor,
        state: ModelState | None = None,
        **options: Any,
    ) -> tuple[Tensor, ModelState]:
        """Return the mean negative log-likelihood of the non-padding `targets`, and the new state.

        This is much faster than computing it from `forward`, whose keyword arguments are the
        `options`: `label_ids`, `dropout_scale`, `generator` and `static_shapes`.
        """
        return compute_loss(self, inputs, targets, state, **options)

    @property
    def weights_version(self) -> int:
        """A number that changes when the weights do.

        Fused optimizers bypass autograd's version counters, so this also hashes a sample of
        the values: each vector, and each matrix's diagonal.
        """
        parameters = list(self.parameters())
        with torch.no_grad():
            sample = torch.cat([p.diagonal() if p.ndim == 2 else p for p in parameters])
        counters = [p._version for p in parameters if not p.is_inference()]
        return hash((_compute_checksum(sample), *counters))

    @property
    def has_random_embedding(self) -> bool:
        """Whether `embedding` still has the values that the constructor drew."""
        return _compute_checksum(self.embedding) == self._initial_checksum

    def get_label_id(self, label: str | None) -> int:
        """Return the id of `label`, or 0 for None."""
        return get_label_id(self.labels, label)

    def map_label_ids(self, corpus: Corpus) -> Ints:
        """Return the label id of each sentence of `corpus`, in this model's numbering."""
        return map_label_ids(self.labels, corpus)

    def index_text(self, corpus: Iterable[Sequence[str]]) -> None:
        """Record `corpus` as training text, in `fingerprints`, `feature_index` and `label_counts`.

        It also initializes the output bias of each label that is new to the model.
        `Trainer.fit` calls this first, and so should a custom training loop.
        """
        corpus = self.vocab.validate_corpus(Corpus.of(corpus))
        if self.labels:
            self._index_labels(corpus)
        self.fingerprints = self.fingerprints.union(corpus.fingerprints())
        self.feature_index = build_feature_index(corpus, self.feature_index)

    def similar(self, word: str, k: int = 10) -> list[tuple[str, float]]:
        """Return the `k` words whose embeddings are nearest to that of `word`, with cosines."""
        return find_similar_words(self.vocab, self.embedding, word, k)

    def get_tables(self) -> list[nn.Parameter]:
        """Return the matrices that have one row for each token, cluster or label."""
        output = self.output
        token_tables = self.embedding, output.weight, output.cluster_weight
        label_tables = self.label_embedding, self.label_features
        return [table for table in dict.fromkeys(token_tables + label_tables) if table is not None]

    @torch.no_grad()
    def load_weights(self, weights: dict[str, Tensor]) -> None:
        """Copy `weights`, which has the keys of `named_parameters`, into the parameters."""
        for name, parameter in self.named_parameters():
            parameter.copy_(weights[name].view_as(parameter))

    def save(self, path: PathLike, *, fingerprints: bool | None = None) -> None:
        """Write the model as one safetensors file, atomically.

        With `fingerprints=False`, the file has no hash of a training sentence or phrase, so a
        Sampler cannot reject copies. The default is `stores_fingerprints`.
        """
        _import_model_io().save_model(self, path, fingerprints=fingerprints)

    @classmethod
    def load(cls, path: PathLike) -> Self:
        """Read a model file, checkpoint or model directory, onto the CPU and in eval mode."""
        model: Self = _import_model_io().load_model(path, cls)
        return model

    def save_pretrained(self, directory: PathLike, *, fingerprints: bool | None = None) -> None:
        """Write the model file and a model card to `directory`."""
        _import_model_io().save_pretrained(self, directory, fingerprints=fingerprints)

    @classmethod
    def from_pretrained(cls, source: PathLike, **options: Any) -> Self:
        """Load from a model directory or a Hugging Face Hub repository id.

        `options` are those of `hf_hub_download`, such as `revision`, `token` and `cache_dir`.
        """
        model: Self = _import_model_io().load_pretrained(source, cls, **options)
        return model

    def to_dict(self) -> dict[str, Any]:
        """Serialize as JSON values and tensors."""
        state: dict[str, Any] = _import_model_io().serialize_model(self)
        return state

    @classmethod
    def from_dict(cls, state: dict[str, Any]) -> Self:
        """The inverse of `to_dict`."""
        model: Self = _import_model_io().deserialize_model(state, cls)
        return model

    def _index_labels(self, corpus: Corpus) -> None:
        document_counts = count_documents(self.labels, corpus)
        token_counts = torch.tensor(self.vocab.counts + 0.1)
        for index, ratios in enumerate(estimate_token_ratios(self.labels, corpus, self.vocab)):
            if document_counts[index] and not self.label_counts[index]:
                self.output.set_label_bias(index + 1, torch.from_numpy(ratios), token_counts)
        counts = zip(document_counts, self.label_counts, strict=True)
        self.label_counts = tuple(new or old for new, old in counts)

    def _repr_html_(self) -> str:
        config = self.config
        rows = {
            "layers": f"{config.num_layers} x {config.hidden_dim}",
            "parameters": f"{sum(parameter.numel() for parameter in self.parameters()):,}",
            "vocabulary": f"{len(self.vocab):,} ids",
            "tokenizer": self.vocab.tokenizer_config,
            "context": self.context,
            "copy window": config.copy_window,
            "labels": ", ".join(self.labels) or "none",
            "device": self.device,
        }
        return render_table(rows)


def compute_loss(
    module: nn.Module,
    inputs: Tensor,
    targets: Tensor,
    state: ModelState | None = None,
    **options: Any,
) -> tuple[Tensor, ModelState]:
    """`LanguageModel.loss` for a model or its `torch.compile` or DistributedDataParallel wrapper.

    Those wrappers intercept only `__call__`, so `wrapper.loss` would bypass them.
    """
    log_probs, new_state = module(inputs, state, targets=targets, **options)
    target_count = copy_to_device(targets.count_nonzero().clamp(min=1), log_probs.device)
    return -log_probs.sum() / target_count, new_state


def unwrap_model(model: nn.Module) -> LanguageModel:
    """Return the model inside any `torch.compile` wrapper, to read its attributes."""
    model = getattr(model, "_orig_mod", model)
    if not isinstance(model, LanguageModel):
        raise NewslmError(
            f"invalid model={model!r:.40}; expected a LanguageModel; "
            "for a file, use LanguageModel.load"
        )
    return model


def is_compiled(model: nn.Module) -> bool:
    """Whether `model` is a `torch.compile` wrapper, or `model.compile()` was called."""
    return model is not unwrap_model(model) or model._compiled_call_impl is not None


def copy_model[M: nn.Module](module: M, convert: Callable[[Tensor], Tensor] = Tensor.clone) -> M:
    """Copy a model or its `torch.compile` wrapper, applying `convert` to each parameter.

    The copy shares the immutable vocabulary, fingerprints and feature index.
    """
    model = unwrap_model(module)
    memo: dict[int, Any] = {
        id(x): x for x in (model.vocab, model.fingerprints, model.feature_index)
    }
    for parameter in model.parameters():
        memo[id(parameter)] = nn.Parameter(convert(parameter.detach()), parameter.requires_grad)
    return copy.deepcopy(module, memo)


def _import_model_io() -> ModuleType:
    """`model_io` imports this module, so it cannot be imported at the top."""
    from newslm.serialization import model_io

    return model_io


def _compute_checksum(values: Tensor) -> int:
    return zlib.crc32(values.detach().float().cpu().numpy().data)

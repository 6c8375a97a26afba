"""Building a job's datasets and its new, fine-tuned or resumed model from its options."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any

import torch

from newslm.config import JobConfig, ModelConfig, ReadConfig, SourceConfig, TrainConfig
from newslm.data import Corpus, MissingLabelColumnError, Sources, Vocabulary
from newslm.model import LanguageModel, grow
from newslm.model.hyperparameters import HyperparameterRules
from newslm.serialization.model_io import load_pretrained_with_path
from newslm.text.tokenization import TokenizerConfig
from newslm.tokenizers.paths import resolve_paths
from newslm.training.checkpoints import load_checkpoint
from newslm.training.dataset import SequenceDataset
from newslm.training.devices import fork_seeded_rng
from newslm.training.splitting import (
    check_overlap,
    prepare_corpus,
    split_corpus,
    split_for_fine_tuning,
)
from newslm.utils.errors import NewslmError
from newslm.utils.files import PathLike
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

Data = Sources | Corpus

OPTIONS = [
    *ReadConfig.get_option_names(),
    *JobConfig.get_option_names(),
    *ModelConfig.get_option_names(),
    *TrainConfig.get_option_names(),
]
# The JobConfig fields that a checkpoint records and that must not change on resume.
_SIGNATURE_OPTIONS = ("valid_fraction", "deduplicate", "min_count", "max_size")
# Validation text that overlaps the training text more than this cannot detect overfitting.
_MAX_VALID_OVERLAP = 0.5


class Job:
    """The options of `newslm.train`. A resumed job takes the unset ones from its checkpoint."""

    def __init__(self, options: Mapping[str, Any]) -> None:
        self._read_options = ReadConfig.select_options(options)
        if given := options.get("tokenizer_options"):
            options = {**options, "tokenizer_options": _resolve_tokenizer_options(given)}
        config = TrainConfig(**TrainConfig.select_options(options))
        self.checkpoint = saved = load_checkpoint(config)
        self._saved_model = saved.model if saved else None
        self._saved_vocab = Vocabulary.from_dict(saved.model["vocabulary"]) if saved else None

        self._base: LanguageModel | None = None
        self._base_path: Path | None = None
        if (init_from := JobConfig(init_from=options.get("init_from")).init_from) is not None:
            self._base, self._base_path = load_pretrained_with_path(init_from, LanguageModel)
            _check_base_options(self._base, options)
        if self._saved_vocab and not self._saved_vocab.tokenizer_config.ready:
            _check_tokenizer_options("the checkpoint", self._saved_vocab, options)

        defaults: dict[str, Any] = {"context": "document", "validate_unseen_only": True}
        if saved:
            defaults = saved.signature | saved.model["config"]
            defaults["fingerprints"] = saved.model["stores_fingerprints"]
        elif self._base and not self._base.stores_fingerprints:
            defaults["fingerprints"] = False
            if options.get("fingerprints") is None:
                logger.warning(
                    "the init_from model was saved with fingerprints=False, so this one is too; "
                    "set fingerprints=True to store those of your text, which improves generation"
                )
        resolved = defaults | {name: value for name, value in options.items() if value is not None}
        self.options = JobConfig(**JobConfig.select_options(resolved))
        self.config = TrainConfig(**TrainConfig.select_options(resolved))
        self._model_config = ModelConfig(**ModelConfig.select_options(resolved))
        self.signature = {key: getattr(self.options, key) for key in _SIGNATURE_OPTIONS}
        """The values that a checkpoint records for this job, beside those of the Trainer."""
        self.signature["validate_unseen_only"] = defaults.get("validate_unseen_only", False)
        self._is_validated = False

    def create_datasets(
        self, source: Data, valid: Data | None
    ) -> tuple[SequenceDataset, SequenceDataset | None]:
        """Read the text, split it unless `valid` is given, and build the vocabulary."""
        options, base = self.options, self._base
        fraction, seed = options.valid_fraction, self.config.seed
        corpus = prepare_corpus(self._read_source(source), deduplicate=options.deduplicate)
        if base and self.signature["validate_unseen_only"]:
            valid = None if valid is None else self._read_valid(base.vocab, valid, corpus)
            corpus, valid = split_for_fine_tuning(corpus, valid, fraction, seed, base.fingerprints)
        elif valid is None:
            corpus, valid = split_corpus(corpus, fraction, seed)
        build_vocab = base.vocab.extended if base else Vocabulary.build
        vocab = self._saved_vocab or build_vocab(corpus, options.min_count, options.max_size)
        train = SequenceDataset(corpus, vocab)
        if valid is None:
            return train, None
        valid = self._read_valid(vocab, valid, corpus)
        self._is_validated = check_overlap(corpus, valid) <= _MAX_VALID_OVERLAP
        return train, SequenceDataset(valid, vocab)

    def create_model(self, train: SequenceDataset, device: torch.device) -> LanguageModel:
        """Return the initial model, sized for the corpus, the device and the time budget."""
        base, vocab, config = self._base, train.vocab, self._model_config
        labels = train.corpus.labels
        if base:
            config = replace(base.config, dropout=config.dropout)
        rules = HyperparameterRules(vocab, train.num_tokens, device.type, self.config)
        config = rules.resolve_model_config(config)
        with fork_seeded_rng(self.config.seed, torch.device("cpu")):
            model = (
                grow(base, vocab, config, labels) if base else LanguageModel(vocab, config, labels)
            )
        if self._saved_model and list(model.labels) != self._saved_model["labels"]:
            raise NewslmError(
                f"cannot resume: the checkpoint has labels={self._saved_model['labels']!r:.200}, "
                f"but the source has labels={list(model.labels)!r:.200}; "
                "pass the same label_column or label_from_directory as before"
            )
        model.stores_fingerprints = self.options.fingerprints
        return model

    def is_protected(self, path: PathLike) -> bool:
        """Whether `path` may hold the base model of a run that has no usable validation text."""
        if self._is_validated:
            return False
        if self._base_path:
            with suppress(OSError):  # either file is missing
                return Path(path).expanduser().samefile(self._base_path)
            return False
        # A run resumed without init_from does not know its base's path.
        provenance = self._saved_model["provenance"] if self._saved_model else {}
        return provenance.get("base_model") is not None

    def _read_source(self, source: Data) -> Corpus:
        if isinstance(source, Corpus):
            reject_read_options(self._read_options)
        if self._base:
            return self._read_with_vocab(self._base.vocab, source)
        if self._saved_vocab and not self._saved_vocab.tokenizer_config.ready:
            return self._read_with_vocab(self._saved_vocab, source)
        if isinstance(source, Corpus):
            return source
        defaults = {"clean": self._saved_vocab.tokenizer_config.clean} if self._saved_vocab else {}
        return Corpus.read(source, **defaults | self._read_options)

    def _read_valid(self, vocab: Vocabulary, source: Data, train: Corpus) -> Corpus:
        """Read validation text. Labels are optional, and those that the model lacks are removed."""
        try:
            valid = self._read_with_vocab(vocab, source)
        except MissingLabelColumnError as error:
            logger.warning("validating without labels: %s", error)
            return self._read_with_vocab(vocab, source, label_column=None)
        known_labels = {*train.labels, *(self._base.labels if self._base else ())}
        if known_labels and (unknown := sorted(set(valid.labels) - known_labels)):
            logger.warning(f"validating without labels that training lacks: {unknown!r:.200}")
        return valid.restrict_labels(known_labels)

    def _read_with_vocab(self, vocab: Vocabulary, source: Data, **overrides: Any) -> Corpus:
        if isinstance(source, Corpus):
            return vocab.validate_corpus(source)
        return vocab.read(source, **SourceConfig.select_options(self._read_options) | overrides)


def reject_read_options(options: Mapping[str, Any]) -> None:
    """Raise NewslmError if `options`, which accompany a Corpus, is not empty."""
    if options:
        raise NewslmError(f"a Corpus is read already; pass {', '.join(options)} to Corpus.read")


def _resolve_tokenizer_options(options: Any) -> dict[str, Any]:
    """Resolve dictionary paths. This also registers them, since a model file has only the names."""
    config = TokenizerConfig(options=ReadConfig(tokenizer_options=options).tokenizer_options)
    return resolve_paths(config.options)


def _check_base_options(base: LanguageModel, options: Mapping[str, Any]) -> None:
    architecture = {name: value for name, value in asdict(base.config).items() if name != "dropout"}
    _check_unchanged("the init_from model", architecture, options)
    _check_tokenizer_options("the init_from model", base.vocab, options)


def _check_tokenizer_options(owner: str, vocab: Vocabulary, options: Mapping[str, Any]) -> None:
    config = vocab.tokenizer_config
    stored = {
        "tokenizer": config.tokenizer or "whitespace",
        "tokenizer_options": resolve_paths(config.options),
        "fold_digits": config.fold_digits,
    }
    _check_unchanged(owner, stored, options)


def _check_unchanged(owner: str, stored: Mapping[str, Any], options: Mapping[str, Any]) -> None:
    for name, value in options.items():
        value = tuple(value) if isinstance(value, list) else value
        if name in stored and value not in (None, stored[name]):
            raise NewslmError(
                f"{owner} has {name}={stored[name]!r}, which can't change to {value!r}; omit {name}"
            )

"""The rules that choose a model's size and its training hyperparameters.

They depend on the corpus, the device type and the budget, and never on a measured time. They are
in the model package because `LanguageModel(vocab)` applies them.
"""

import math
from dataclasses import dataclass, field, replace

import numpy as np
import torch

from newslm.config import ModelConfig, TrainConfig
from newslm.data import RESERVED, Vocabulary
from newslm.model.kernels.linear import has_native_bfloat16
from newslm.utils.errors import NewslmError

MAX_PARAMETERS = 10**9
COPY_WINDOW = 384

# The sustained FLOP/s of a training step on two CPU cores and on a mid-range GPU.
_FLOPS = {"cpu": 2.4e11, "cpu_bfloat16": 4e11, "mps": 4e11, "cuda": 3e12}
# With AVX2 instead of AVX-512, a CPU reaches this fraction of it.
_AVX2_EFFICIENCY = 0.65
# The cost per token, in FLOPs, of the elementwise operations and of the pointer.
_OVERHEAD_FLOPS, _POINTER_FLOPS = 1e6, 1.2e6
# Without max_seconds, the model must train at least this fast.
_MIN_TOKENS_PER_SECOND = 42_000
# The minimum number of training tokens per LSTM weight, by the option that limits the run. It is
# lowest for a fixed number of epochs, because otherwise a smaller model can train for more of them.
_MIN_TOKENS_PER_WEIGHT = {"epochs": 4, "default": 6.5, "max_seconds": 8}
# Fine-tuning on fewer tokens than this overfits in the third epoch.
_SMALL_FINE_TUNING_TOKENS = 500_000
# (num_layers, hidden_dim). Up to 384 units, one wide layer converges sooner than two narrow ones.
_LAYER_SIZES = [
    *((1, width) for width in (96, 128, 160, 192, 224, 256, 288, 320, 384)),
    *((2, width) for width in (384, 512, 640, 768, 1024)),
]
# Under Zipf's law, clusters with these cutoffs have about equal cost. Rare words have nearly equal
# frequencies, so their clusters have a constant size.
_CUTOFFS, _RARE_CLUSTER_SIZE = (256, 768, 2048, 5000), 10_000
# On a GPU, the time of a step depends little on the batch size.
_MAX_BATCH_TOKENS = {"cpu": 4096, "mps": 4096, "cuda": 16_384}
# Below this width, the conversion to bfloat16 costs more than the faster products save.
_MIN_BFLOAT16_WIDTH = 64


@dataclass(frozen=True)
class Hyperparameters:
    """The resolved training hyperparameters. Checkpoints store the fields by name."""

    epochs: int | None
    batch_tokens: int
    optimizer: str
    learning_rate: float
    weight_decay: float
    bptt_length: int
    """The number of time steps of truncated backpropagation."""
    adam_lr_scale: float
    """SOAP's learning rate multiplier for embeddings and vectors."""
    basis_interval: int
    """The number of steps between updates of SOAP's eigenbases."""


@dataclass(frozen=True)
class HyperparameterRules:
    """The rules for a corpus of `token_count` ids, a device type and the limits in `budget`."""

    vocab: Vocabulary
    token_count: int
    device_type: str = "cpu"
    budget: TrainConfig = field(default_factory=TrainConfig)

    def resolve_model_config(self, config: ModelConfig) -> ModelConfig:
        """Return `config` with a value for every unset field."""
        config = config.resolve_defaults(
            cutoffs=self._choose_cutoffs(),
            copy_window=0 if config.context == "sentence" else COPY_WINDOW,
            shortcut=config.residual,
        )
        fixed_width = config.hidden_dim or config.embedding_dim
        candidates = [
            config.resolve_defaults(
                num_layers=num_layers,
                hidden_dim=fixed_width or width,
                embedding_dim=fixed_width or width,
            )
            for num_layers, width in _LAYER_SIZES
            if num_layers == 1 or not fixed_width or fixed_width >= width
        ]
        feasible = filter(self._fits_budget, candidates)
        config = max(feasible, key=_count_lstm_weights, default=candidates[0])
        # Dropout slows convergence, so it is 0 unless the corpus is repeated several times.
        dropout = 0.13 * math.log(max(self._estimate_epochs(config), 1) / 2.5)
        return config.resolve_defaults(
            dropout=round(min(0.5, dropout), 2) if dropout > 0.05 else 0.0
        )

    def resolve_hyperparameters(
        self, config: ModelConfig, pretrained: bool = False
    ) -> Hyperparameters:
        """Return the values that `budget` sets, and derive the rest."""
        budget, token_count, width = self.budget, self.token_count, config.hidden_dim or 1
        epochs = budget.epochs or (None if budget.max_seconds else get_default_epochs(token_count))
        if pretrained and epochs and not budget.epochs:
            epochs = min(epochs, 2 if token_count < _SMALL_FINE_TUNING_TOKENS else 3)
            rules = replace(self, budget=replace(budget, epochs=epochs))
            return rules.resolve_hyperparameters(config, pretrained)
        if not epochs and budget.patience:  # a small corpus converges before a long time limit
            epochs = _get_max_epochs(token_count)
        expected_epochs = max(1, self._estimate_epochs(config))
        batch_tokens = budget.batch_tokens or self._choose_batch_tokens(config)
        uses_soap = budget.optimizer == "soap"
        if uses_soap:
            learning_rate = budget.learning_rate or 0.006 * min(1.8, 176 / width) ** 0.5
            # Weight decay is the main regularizer. Its total per epoch grows with the repetition.
            decay_per_epoch = min(0.65, 0.15 * expected_epochs)
            weight_decay = min(1.3, decay_per_epoch * batch_tokens / (learning_rate * token_count))
        else:
            learning_rate, weight_decay = budget.learning_rate or 0.001, 0.0
        if pretrained:  # large updates and weight decay would erase the pretrained weights
            learning_rate = budget.learning_rate or 0.2 * learning_rate
            weight_decay = min(weight_decay, 0.1)
        return Hyperparameters(
            epochs=epochs,
            batch_tokens=batch_tokens,
            optimizer=budget.optimizer,
            learning_rate=learning_rate,
            weight_decay=weight_decay if budget.weight_decay is None else budget.weight_decay,
            # Pointer keys get gradients only within bptt_length, and a CPU needs 16 rows.
            bptt_length=64 if config.copy_window and batch_tokens >= 1024 else 32,
            adam_lr_scale=min(2.7, max(1.5, 0.75 * (expected_epochs - 1))) if uses_soap else 1.0,
            basis_interval=20,
        )

    def _choose_batch_tokens(self, config: ModelConfig) -> int:
        # The batch size and the step count both grow with the square root of the total tokens.
        # With 8 tokens per hidden unit, the optimizer takes a tenth of a step's time.
        root = (self._estimate_epochs(config) * self.token_count) ** 0.5
        size = max((2.5 if self.device_type == "cpu" else 5) * root, 8 * (config.hidden_dim or 1))
        min_steps_per_epoch = 60
        size = min(size, self.token_count / min_steps_per_epoch)
        size = min(size, _MAX_BATCH_TOKENS[self.device_type])
        multiple = 512 if size > 1024 else 128  # so that the rows divide evenly among threads
        return max(1, round(size / multiple)) * multiple

    def _fits_budget(self, config: ModelConfig) -> bool:
        total_tokens = self.token_count * self._estimate_epochs(config)
        tokens_per_weight = total_tokens / _count_lstm_weights(config)
        if self.budget.max_seconds:
            return tokens_per_weight >= _MIN_TOKENS_PER_WEIGHT["max_seconds"]
        is_fast_enough = _MIN_TOKENS_PER_SECOND * self._estimate_seconds_per_token(config) <= 1
        limit = "epochs" if self.budget.epochs else "default"
        return is_fast_enough and tokens_per_weight >= _MIN_TOKENS_PER_WEIGHT[limit]

    def _estimate_epochs(self, config: ModelConfig) -> float:
        """Return the number of useful epochs that the budget allows on a typical device."""
        budget, max_epochs = self.budget, _get_max_epochs(self.token_count)
        if budget.max_seconds is None:
            return min(budget.epochs or get_default_epochs(self.token_count), max_epochs)
        epoch_seconds = self.token_count * self._estimate_seconds_per_token(config)
        if self.device_type == "cpu" and torch.backends.cpu.get_cpu_capability() == "AVX2":
            epoch_seconds /= _AVX2_EFFICIENCY
        return min(budget.max_seconds / epoch_seconds, budget.epochs or max_epochs, max_epochs)

    def _estimate_seconds_per_token(self, config: ModelConfig) -> float:
        assert config.hidden_dim and config.embedding_dim and config.cutoffs is not None
        counts = self.vocab.counts + 0.1
        head, *tails = np.split(counts, config.cutoffs)
        logits = len(head) + sum(len(tail) * tail.sum() for tail in tails) / counts.sum()
        output_weights = config.embedding_dim * (2 * config.hidden_dim + logits)
        flops = 6 * (_count_lstm_weights(config) + output_weights) + _OVERHEAD_FLOPS
        flops += _POINTER_FLOPS * bool(config.copy_window)
        bfloat16 = uses_bfloat16(config, self.budget, self.device_type)
        return float(flops / _FLOPS["cpu_bfloat16" if bfloat16 else self.device_type])

    def _choose_cutoffs(self) -> list[int]:
        # On a GPU, one large matrix product is faster than several small ones.
        vocab_size, on_cpu = len(self.vocab), self.device_type == "cpu"
        frequent, step = (_CUTOFFS, _RARE_CLUSTER_SIZE) if on_cpu else ((), 3 * _RARE_CLUSTER_SIZE)
        cutoffs = (*frequent, *range(_RARE_CLUSTER_SIZE, vocab_size, step))
        min_tail_size = min(0.3 * vocab_size, step / 2)
        return [cutoff for cutoff in cutoffs if vocab_size - cutoff > min_tail_size]


def uses_bfloat16(config: ModelConfig, budget: TrainConfig, device_type: str) -> bool:
    """Whether training uses bfloat16 products, which it does only where they are faster."""
    is_wide = (config.hidden_dim or 0) >= _MIN_BFLOAT16_WIDTH
    return budget.amp and device_type == "cpu" and is_wide and has_native_bfloat16()


def get_default_epochs(token_count: int) -> int:
    """Return the number of epochs for a run with neither `epochs` nor `max_seconds`."""
    return max(1, min(20, round(9.5 * (400_000 / token_count) ** 0.31)))


def _get_max_epochs(token_count: int) -> int:
    """Return the number of epochs after which the validation loss hardly improves."""
    return min(40, 5 * get_default_epochs(token_count))


def _count_lstm_weights(config: ModelConfig) -> int:
    assert config.num_layers and config.hidden_dim and config.embedding_dim
    input_size = config.embedding_dim + (2 * config.num_layers - 1) * config.hidden_dim
    return 4 * config.hidden_dim * input_size


def check_size(config: ModelConfig, vocab: Vocabulary) -> None:
    """Raise an error if a resolved `config` is invalid or too large for `vocab`."""
    if not all(len(RESERVED) <= cutoff < len(vocab) for cutoff in config.cutoffs or ()):
        raise NewslmError(
            f"cutoffs={config.cutoffs} is out of range; "
            f"cutoffs must be ids of words, from {len(RESERVED)} to {len(vocab) - 1}"
        )
    weight_count = _count_lstm_weights(config) + len(vocab) * (config.embedding_dim or 0)
    if weight_count > MAX_PARAMETERS:
        raise NewslmError(
            f"the model is too large: {weight_count:,} weights, over {MAX_PARAMETERS:,}; "
            "lower hidden_dim, embedding_dim, num_layers or max_size"
        )

"""The architecture of a language model."""

from dataclasses import dataclass, replace
from typing import Annotated, Any, Literal, Self

from annotated_types import Ge, Le

from newslm.config.checks import Config, Count, Fraction
from newslm.utils.errors import NewslmError


@dataclass(frozen=True, kw_only=True)
class ModelConfig(Config):
    """The architecture of a model. Unset fields are derived from the corpus and the budget."""

    context: Literal["sentence", "document", "stream"] = "sentence"
    """How far the state is carried: through one sentence, one document, or the whole text."""
    copy_window: Annotated[int, Ge(0), Le(10_000)] | None = None
    """Number of previous tokens that the copy head attends to. 0 disables it."""
    embedding_dim: Count | None = None
    """Dimension of the word embeddings."""
    hidden_dim: Count | None = None
    """Hidden size of each LSTM layer."""
    num_layers: Count | None = None
    """Number of LSTM layers."""
    dropout: Fraction | None = None
    """Dropout rate before each layer and before the output layer."""
    tie_weights: bool = True
    """Use the embeddings as the output layer's weights too."""
    cutoffs: tuple[Count, ...] | None = None
    """The first id of each cluster of the adaptive softmax. Empty for a full softmax."""
    layer_norm: bool = True
    """Apply layer normalization before each layer and before the output layer."""
    residual: bool = True
    """Add a residual connection around every layer but the first."""
    shortcut: bool | None = None
    """Add a linear path from the embeddings to the output layer. Defaults to residual."""
    init: Literal["unigram", "xavier"] = "unigram"
    """Weight initialization: to predict the unigram distribution, or Xavier and orthogonal."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.cutoffs and list(self.cutoffs) != sorted(set(self.cutoffs)):
            raise NewslmError(f"invalid cutoffs={self.cutoffs}; expected strictly increasing ids")

    def resolve_defaults(self, **values: Any) -> Self:
        """Return this config with `values` in its unset fields."""
        return replace(self, **{k: v for k, v in values.items() if getattr(self, k) is None})

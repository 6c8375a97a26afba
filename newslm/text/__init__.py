"""String functions: cleaning, normalization, sentence splitting and tokenization."""

from importlib import import_module
from typing import Any

from newslm.text.brackets import BRACKETS
from newslm.text.normalization import normalize
from newslm.text.sentences import TERMINATORS, split_sentences
from newslm.text.tokenization import TokenizerConfig

__all__ = ["BRACKETS", "TERMINATORS", "TokenizerConfig", "normalize", "split_sentences"]


def __getattr__(name: str) -> Any:
    """Resolve the documented imports from this package that `newslm.data` implements."""
    if name in ("read_records", "stats"):
        return getattr(import_module("newslm.data"), name)
    raise AttributeError(f"module 'newslm.text' has no attribute {name!r}")

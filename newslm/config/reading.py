"""Options for reading a corpus."""

from dataclasses import dataclass, field
from typing import Any

from newslm.config.checks import Config
from newslm.utils.errors import NewslmError


@dataclass(frozen=True, kw_only=True)
class SourceConfig(Config):
    """Options that select the text and the labels in a source."""

    backend: str | None = None
    """The format, such as text, table, json or html. By default, inferred from the extension."""
    column: str | None = None
    """The column or JSON field that contains the text. By default, inferred if unambiguous."""
    label_column: str | None = None
    """The column or JSON field that contains each record's label, such as its section."""
    label_from_directory: bool = False
    """Label each file with the name of its directory."""
    header: bool | None = None
    """Whether a table has a header row. By default, inferred if unambiguous."""
    quoting: bool | None = None
    """Whether double quotes in a table delimit cells. By default, inferred if unambiguous."""
    encoding: str | None = None
    """The file's encoding. By default, detected."""
    backend_options: dict[str, Any] = field(default_factory=dict)
    """Additional keyword arguments for the backend, such as a table's delimiter."""
    clean: bool | None = None
    """Remove markup, URLs and timestamps first. By default, as when the model was trained."""

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.label_column and self.label_from_directory:
            raise NewslmError(
                f"label_column={self.label_column!r} conflicts with label_from_directory=True; "
                "specify only one of them"
            )


@dataclass(frozen=True, kw_only=True)
class ReadConfig(SourceConfig):
    """Options for reading a source and tokenizing its text."""

    clean: bool = True
    """Remove markup, URLs and timestamps from raw text, and reject files that are not prose."""
    tokenizer: str = "mecab"
    """The tokenizer: mecab, char, a plugin's name, or whitespace for wakati text."""
    tokenizer_options: dict[str, Any] = field(default_factory=dict)
    """Keyword arguments for the tokenizer, such as MeCab's dictionary."""
    fold_digits: bool = False
    """Replace every number in raw text with 0."""

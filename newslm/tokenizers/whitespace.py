"""The tokenizer for pre-tokenized text."""

from newslm.plugins import hookimpl
from newslm.plugins.wakati import split_wakati


class Whitespace:
    """Reads wakati text: one sentence per line, with spaces between morphemes."""

    ready = True

    def tokenize(self, text: str) -> list[str]:
        return split_wakati(text)


@hookimpl
def newslm_tokenizers() -> dict[str, type[Whitespace]]:
    return {"whitespace": Whitespace}

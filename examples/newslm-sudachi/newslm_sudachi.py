"""A SudachiPy tokenizer for newslm."""

from sudachipy import Dictionary

from newslm import NewslmError, hookimpl


class Sudachi:
    """Tokenizes into short (mode A), medium (B) or long (C) units."""

    def __init__(self, mode: str = "C", dictionary: str = "core") -> None:
        if dictionary not in ("small", "core", "full"):  # options may come from a model file
            raise NewslmError(f"dictionary must be small, core or full, not {dictionary!r}")
        self._tokenizer = Dictionary(dict=dictionary).tokenizer(mode=mode)

    def tokenize(self, text: str) -> list[str]:
        surfaces = (morpheme.surface() for morpheme in self._tokenizer.tokenize(text))
        return [word for surface in surfaces for word in surface.split()]


@hookimpl
def newslm_tokenizers() -> dict[str, type[Sudachi]]:
    return {"sudachi": Sudachi}

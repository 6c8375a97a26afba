"""The hooks and protocols that a plugin can implement."""

from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import Protocol

import pluggy

hookspec = pluggy.HookspecMarker("newslm")
hookimpl = pluggy.HookimplMarker("newslm")

Document = str | Sequence[Sequence[str]]
"""Raw text, or sentences that are already lists of morphemes."""


class Continuation(str):
    """The next part of the previous document, which lets a backend stream a long document."""


class Wakati(str):
    """A pre-tokenized document, with spaces between its morphemes."""


class Tokenizer(Protocol):
    """Splits raw text into morphemes. Optional members:

    - `join(morphemes) -> str`, to override the default of spaces only between Latin words;
    - `ready = True`, if its input is pre-tokenized and must not be normalized or split.
    """

    def tokenize(self, text: str) -> list[str]:
        """Tokenize one short line of normalized text. Calls are never concurrent."""


class Backend(Protocol):
    """Reads documents. Optional members:

    - `suffixes` on its factory, the file extensions that select it;
    - `survey(sources)`, which receives all of its sources, if several, before any is read.
    """

    def read(self, source: str) -> Iterable[Document]:
        """Yield the documents of one file, or of another resource that `source` names."""


class Hooks(Protocol):
    """Each hook maps names to factories, which are called with the user's JSON-able options."""

    @hookspec
    def newslm_tokenizers(self) -> Mapping[str, Callable[..., Tokenizer]]:
        """Return this plugin's tokenizer factories by name."""

    @hookspec
    def newslm_backends(self) -> Mapping[str, Callable[..., Backend]]:
        """Return this plugin's backend factories by name."""

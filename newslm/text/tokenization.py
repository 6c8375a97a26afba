"""`TokenizerConfig`, which records how a corpus was tokenized and applies that to new text."""

import json
import os
import re
import threading
from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass, field
from functools import cache, cached_property
from itertools import accumulate, chain
from typing import Any

from newslm.plugins import PluginEntry, Tokenizer, find_plugin
from newslm.plugins.wakati import is_evidently_wakati
from newslm.text.alignment import is_lossless, restore_characters
from newslm.text.normalization import normalize, normalize_with_offsets
from newslm.text.revisions import REVISION
from newslm.text.spaces import insert_spaces, join_morphemes
from newslm.tokenizers.paths import redact_paths, register_paths, resolve_paths
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

Span = tuple[str, int, int]
"""A morpheme, with its start and end offsets in a text."""

MAX_CHUNK_LENGTH = 500
"""The maximum length of a tokenizer's input. MeCab takes quadratic time on runs of one script."""

_UP_TO_LAST_BOUNDARY = re.compile(r".*[ 、。]|.*[ぁ-ん](?![ぁ-ん])")
_SPACES = re.compile(r"\s*")


@dataclass(frozen=True, eq=False)
class TokenizerConfig:
    """A tokenizer's name and options, and the normalization that precedes it.

    `TokenizerConfig()` represents pre-tokenized text, whose tokenizer is unknown. Equality ignores
    `clean` and `revision`, and compares dictionary paths by the files that they resolve to.
    """

    tokenizer: str | None = None
    options: dict[str, Any] = field(default_factory=dict)
    fold_digits: bool = False
    clean: bool = True
    revision: int = REVISION
    """The version of the rules for normalization, spaces and sentence splitting."""

    def __post_init__(self) -> None:
        if self.revision not in range(1, REVISION + 1):
            raise NewslmError(
                f"unsupported tokenizer revision={self.revision!r}; expected 1 to {REVISION}; "
                "upgrade newslm"
            )
        try:  # a deep copy with the types that a model file returns
            options = json.loads(json.dumps(self.options, default=os.fspath))
        except (TypeError, ValueError) as error:
            raise NewslmError(f"tokenizer_options must be JSON-serializable: {error}") from None
        object.__setattr__(self, "options", options)
        register_paths(options)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, TokenizerConfig)
            and (self.tokenizer, self.fold_digits) == (other.tokenizer, other.fold_digits)
            and resolve_paths(self.options) == resolve_paths(other.options)
        )

    def __hash__(self) -> int:
        return hash((self.tokenizer, self.fold_digits))

    def __str__(self) -> str:
        details = [f"{name}={value}" for name, value in self.options.items()]
        details += ["digits folded"] * self.fold_digits
        return (self.tokenizer or "pre-tokenized") + f" ({', '.join(details)})" * bool(details)

    @property
    def ready(self) -> bool:
        """Whether the text was pre-tokenized."""
        return self.tokenizer is None

    def to_dict(self) -> dict[str, Any]:
        """Serialize as JSON values, without the directories of absolute paths."""
        return asdict(self) | {"options": redact_paths(self.options)}

    def check_installed(self) -> None:
        """Raise NewslmError if the tokenizer or its dictionary is not installed."""
        if not self.ready:
            self.load()

    def load(self) -> "LoadedTokenizer":
        """Return the tokenizer instance, which is cached per process, name and options."""
        if self.tokenizer is None:
            raise NewslmError("pre-tokenized text has no tokenizer; use Vocabulary.tokenize")
        entry = find_plugin("tokenizer", self.tokenizer)
        return _load_tokenizer(entry, self._options_json, self.revision > 1)

    def normalize(self, text: str) -> str:
        """Normalize `text` by this config's revision, without folding digits."""
        return normalize(text, revision=self.revision)

    def tokenize(self, text: str) -> list[str]:
        """Normalize and tokenize `text`, without splitting it into sentences."""
        text = normalize(text, fold_digits=self.fold_digits, revision=self.revision)
        return self.load().tokenize(text.replace("\n", " "))

    def get_spans(self, text: str) -> list[Span]:
        """Return the morphemes of `tokenize`, with their offsets in the unnormalized `text`."""
        text, offsets = normalize_with_offsets(
            text, fold_digits=self.fold_digits, revision=self.revision
        )
        text = text.replace("\n", " ")
        morphemes = self.load().tokenize(text)
        if isinstance(offsets, range) and "".join(morphemes) == text:  # the common case
            boundaries = list(accumulate(map(len, morphemes), initial=0))
            return list(zip(morphemes, boundaries, boundaries[1:], strict=False))
        spans, end = [], 0
        for morpheme in morphemes:
            start = end if text.startswith(morpheme, end) else _find_morpheme(morpheme, text, end)
            end = min(start + len(morpheme), len(text))
            spans.append((morpheme, offsets[start], offsets[end]))
        return spans

    def join(self, morphemes: Sequence[str]) -> str:
        """Convert morphemes back to text."""
        return join_morphemes(morphemes) if self.ready else self.load().join(morphemes)

    @cached_property
    def _options_json(self) -> str:
        return json.dumps(resolve_paths(self.options), sort_keys=True)


class LoadedTokenizer:
    """Wraps a plugin's tokenizer with a lock, an input length limit and a check for lost text."""

    def __init__(self, entry: PluginEntry, options: dict[str, Any], keep_spaces: bool) -> None:
        self._entry = entry
        self._keep_spaces = keep_spaces
        self._tokenizer: Tokenizer = entry.create(options)
        self._lock = threading.Lock()
        self._has_warned = False
        self.ready: bool = getattr(self._tokenizer, "ready", False)

    def tokenize(self, text: str) -> list[str]:
        """Tokenize one normalized line."""
        if self.ready:
            return self._call_plugin(text)
        if len(text) > MAX_CHUNK_LENGTH:
            morphemes = list(
                chain.from_iterable(map(self._tokenize_chunk, split_into_chunks(text)))
            )
        else:
            morphemes = self._tokenize_chunk(text)
        if " " in text and self._keep_spaces and not is_evidently_wakati(text):
            return insert_spaces(morphemes, text, self.join)
        return morphemes

    def join(self, morphemes: Sequence[str]) -> str:
        """Convert morphemes to text with the plugin's `join`, or else with `join_morphemes`."""
        if not hasattr(self._tokenizer, "join"):
            return join_morphemes(morphemes)
        with self._lock, self._entry.wrap_errors("to join morphemes"):
            return str(self._tokenizer.join(list(morphemes)))

    def _tokenize_chunk(self, text: str) -> list[str]:
        morphemes = self._call_plugin(text)
        try:
            if is_lossless(morphemes, text):
                return morphemes
        except TypeError as error:  # a morpheme is not a string
            raise self._entry.create_error(f"on {text[:30]!r}", error) from error
        if not self._has_warned:
            self._has_warned = True
            logger.warning(
                "tokenizer=%r drops or replaces characters, as in %r; they are restored as "
                "morphemes, so that scores cover the whole text",
                *(self._entry.name, text[:30]),
            )
        return restore_characters(morphemes, text)

    def _call_plugin(self, text: str) -> list[str]:
        try:
            with self._lock:
                morphemes = self._tokenizer.tokenize(text)
                if isinstance(morphemes, str):
                    raise TypeError("tokenize must return a list of strings, not one string")
                return morphemes if isinstance(morphemes, list) else list(morphemes)
        except Exception as error:
            raise self._entry.create_error(f"on {text[:30]!r}", error) from error


@cache
def _load_tokenizer(entry: PluginEntry, options_json: str, keep_spaces: bool) -> LoadedTokenizer:
    return LoadedTokenizer(entry, json.loads(options_json), keep_spaces)


def split_into_chunks(text: str) -> Iterator[str]:
    """Split `text` at likely morpheme boundaries, every `MAX_CHUNK_LENGTH` at most."""
    start = 0
    while len(text) - start > MAX_CHUNK_LENGTH:
        match = _UP_TO_LAST_BOUNDARY.match(
            text, start + MAX_CHUNK_LENGTH // 2, start + MAX_CHUNK_LENGTH
        )
        end = match.end() if match else start + MAX_CHUNK_LENGTH
        yield text[start:end]
        start = end
    yield text[start:]


def _find_morpheme(morpheme: str, text: str, start: int) -> int:
    """Return the offset of `morpheme` near `start`, or else of the next non-space character."""
    if spaces := _SPACES.match(text, start):
        start = spaces.end()
    return max(start, text.find(morpheme, start, start + len(morpheme) + 8))

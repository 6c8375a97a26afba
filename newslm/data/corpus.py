"""A corpus: sentences of morphemes, in the order in which they were read."""

import gzip
import pickle
import re
from collections.abc import Collection, Iterable, Iterator, Sequence
from contextlib import ExitStack
from hashlib import blake2b
from itertools import pairwise
from numbers import Integral, Real
from typing import Any, overload

import numpy as np
from numpy.typing import NDArray

from newslm.backends.frames import is_in_memory
from newslm.config.reading import ReadConfig, SourceConfig
from newslm.data.holdout import select_holdout
from newslm.data.packing import DOCUMENT, LINE, PackedSentences, pack_sentences
from newslm.data.paths import get_extension
from newslm.data.reader import Reader
from newslm.data.sources import SourceFile, SourceFiles, Sources, flatten_sources
from newslm.plugins.wakati import SPACE
from newslm.text.tokenization import TokenizerConfig
from newslm.utils.errors import NewslmError
from newslm.utils.files import PathLike, write_atomically
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

_DEFAULT_TOKENIZER = TokenizerConfig(ReadConfig.tokenizer)
_READ_ONLY_EXTENSIONS = (".csv", ".tsv", ".json", ".jsonl", ".ndjson", ".parquet", ".xlsx")
_SEPARATOR = re.compile("[ \t\r\n]|^$")


def hash_sentence(morphemes: Iterable[str]) -> int:
    """Return a signed 64-bit hash of a sentence's text, independent of its tokenization."""
    return int.from_bytes(_hash_text(morphemes), "little", signed=True)


def _hash_text(morphemes: Iterable[str]) -> bytes:
    return blake2b("".join(morphemes).encode(), digest_size=8).digest()


class Corpus:
    """Sentences, each a list of morphemes. Create it with `read` or a `from_` method.

    Sentence `i` is stored as `codes[offsets[i] : offsets[i + 1]]`, which index `words`.
    `tokenizer_config` records the tokenization, and `ready` that all input was pre-tokenized.
    `label_ids[i]` is 0 if sentence `i` is unlabeled, and otherwise 1 + its index in `labels`.
    """

    def __init__(
        self, packed: PackedSentences, tokenizer_config: TokenizerConfig, *, ready: bool
    ) -> None:
        if not isinstance(packed, PackedSentences):
            raise NewslmError("create a Corpus with Corpus.read, from_texts or from_morphemes")
        self.words, self.codes, self.offsets = packed.words, packed.codes, packed.offsets
        self.tokenizer_config, self.ready = tokenizer_config, ready
        self.labels, self.label_ids = packed.labels, packed.label_ids
        self._packed = packed
        self._fingerprints: NDArray[np.int64] | None = None

    @classmethod
    def read(cls, source: Sources, *more: Sources, **options: Any) -> "Corpus":
        """Read files, directories, glob patterns or data frames. `options` are `ReadConfig`'s."""
        config = ReadConfig(**options)
        tokenizer_config = _create_tokenizer_config(config)
        reader = Reader(tokenizer_config)
        corpus = read_corpus([source, *more], config, reader)
        if name := reader.first_pretokenized_file:
            if not corpus.ready:
                logger.warning("%s is pre-tokenized and may not match %s", name, tokenizer_config)
            elif config.fold_digits or not (
                tokenizer_config.load().ready or tokenizer_config == _DEFAULT_TOKENIZER
            ):
                logger.warning("%s is pre-tokenized, so %s is not applied", name, tokenizer_config)
        if corpus.ready:
            corpus.tokenizer_config = TokenizerConfig(clean=config.clean)
        return corpus

    @classmethod
    def from_texts(cls, texts: str | Iterable[str], **options: Any) -> "Corpus":
        """Tokenize raw texts, each one document. The options are those of `read`."""
        if is_in_memory(texts):
            return cls.read(texts, **options)
        config = ReadConfig(**options)
        tokenizer_config = _create_tokenizer_config(config)
        source = SourceFile("the input", _TextsBackend(texts))
        files = SourceFiles([source], config, skip_notices=False)
        packed = Reader(tokenizer_config).read_files(files)
        ready = tokenizer_config.load().ready
        return cls(
            packed, TokenizerConfig(clean=config.clean) if ready else tokenizer_config, ready=ready
        )

    @classmethod
    def from_morphemes(cls, sentences: Iterable[Sequence[str]]) -> "Corpus":
        """Create a corpus from pre-tokenized sentences, without modifying them."""
        if isinstance(sentences, str) or not isinstance(sentences, Iterable):
            raise NewslmError(
                f"expected a Corpus or lists of morphemes, not {sentences!r:.40}; "
                "for a file use Corpus.read, and for raw text Corpus.from_texts"
            )
        packed = pack_sentences(
            (LINE if i else DOCUMENT, sentence) for i, sentence in enumerate(sentences)
        )
        return cls(packed, TokenizerConfig(), ready=True)

    @classmethod
    def of(cls, sentences: Iterable[Sequence[str]]) -> "Corpus":
        """Return `sentences` if it is a Corpus, or else convert its morpheme lists to one."""
        return sentences if isinstance(sentences, Corpus) else cls.from_morphemes(sentences)

    def __len__(self) -> int:
        return len(self.offsets) - 1

    def __iter__(self) -> Iterator[list[str]]:
        words = np.array(self.words, dtype=object)
        for first in range(0, len(self), 1024):  # one numpy call per sentence would be slow
            offsets = self.offsets[first : first + 1025]
            morphemes = words[self.codes[offsets[0] : offsets[-1]]].tolist()
            for start, end in pairwise((offsets - offsets[0]).tolist()):
                yield morphemes[start:end]

    @overload
    def __getitem__(self, index: int) -> list[str]: ...
    @overload
    def __getitem__(self, index: slice) -> list[list[str]]: ...
    def __getitem__(self, index: int | slice) -> list[str] | list[list[str]]:
        if isinstance(index, slice):
            return [self[i] for i in range(len(self))[index]]
        i = range(len(self))[index]
        return [self.words[c] for c in self.codes[self.offsets[i] : self.offsets[i + 1]].tolist()]

    def __repr__(self) -> str:
        size = f"{len(self):,} sentences, {len(self.codes):,} morphemes"
        labels = f", {len(self.labels):,} labels" if self.labels else ""
        return f"<Corpus: {size}{labels}, {self.tokenizer_config}>"

    @property
    def num_documents(self) -> int:
        """The number of files, rows or articles that the sentences come from."""
        return int(np.count_nonzero(self._packed.boundaries == DOCUMENT))

    @property
    def document_ids(self) -> NDArray[np.int64]:
        """The index of each sentence's document, consecutive from 0."""
        return self._packed.compute_unit_ids(DOCUMENT)

    @property
    def line_ids(self) -> NDArray[np.int64]:
        """The index of each sentence's line, consecutive from 0."""
        return self._packed.compute_unit_ids(LINE)

    @property
    def follows(self) -> NDArray[np.bool_]:
        """Per sentence, whether the previous sentence directly precedes it in the same document."""
        return self._packed.follows

    def counts(self) -> NDArray[np.int64]:
        """Return the frequency of each of `words`."""
        return self._packed.count_words()

    def fingerprints(self) -> NDArray[np.int64]:
        """Return `hash_sentence` of each sentence, in order."""
        if self._fingerprints is None:
            self._fingerprints = np.fromiter(map(_hash_text, self), "S8", len(self)).view("<i8")
        return self._fingerprints

    def deduplicated(self) -> "Corpus":
        """Return a corpus with only the first occurrence of each sentence."""
        mask = np.zeros(len(self), np.bool_)
        mask[np.unique(self.fingerprints(), return_index=True)[1]] = True
        return self.select(mask)

    def without(self, other: Iterable[Sequence[str]]) -> "Corpus":
        """Return a corpus without the sentences that occur in `other`."""
        return self.select(~np.isin(self.fingerprints(), Corpus.of(other).fingerprints()))

    def split(self, fraction: float, seed: int = 0) -> tuple["Corpus", "Corpus"]:
        """Return a training split and a disjoint held-out split of about `fraction`.

        Whole documents are held out, or adjacent lines of a long document. A sentence that would
        be in both splits goes to training.
        """
        if not isinstance(fraction, Real) or not 0 < fraction < 1:
            raise NewslmError(f"fraction must be between 0 and 1, not {fraction!r}")
        if not isinstance(seed, Integral) or seed < 0:
            raise NewslmError(f"seed must be a non-negative integer, not {seed!r}")
        if len(np.unique(self.fingerprints())) < 2:
            raise NewslmError(
                "the corpus is too small: a held-out split requires at least two distinct "
                "sentences, and training requires thousands; add more text"
            )
        mask = select_holdout(self._packed, self.fingerprints(), fraction, seed)
        return self.select(~mask), self.select(mask)

    def iter_wakati_lines(self) -> Iterator[str]:
        """Yield each sentence as space-separated morphemes, with their whitespace as ▁."""
        escaped = {
            word: _SEPARATOR.sub(SPACE, word) for word in self.words if _SEPARATOR.search(word)
        }
        if lossy := [word for word in escaped if word != " "]:  # a lone ▁ is read back as a space
            logger.warning(
                "wakati text cannot represent whitespace in a morpheme, as in %r, so it is written "
                "as ▁; a pickle would preserve it",
                lossy[0],
            )
        for sentence in self:
            yield " ".join([escaped.get(word, word) for word in sentence] if escaped else sentence)

    def save(self, path: PathLike) -> None:
        """Write a wakati pickle (`.pickle` or `.pkl`) or else wakati text, gzipped for `.gz`."""
        if get_extension(path) in _READ_ONLY_EXTENSIONS or str(path).endswith((".bz2", ".xz")):
            raise NewslmError(f"unsupported extension in path={str(path)!r}; use .txt or .pickle")
        with write_atomically(path) as file, ExitStack() as stack:
            out: Any = file
            if str(path).endswith(".gz"):
                out = stack.enter_context(gzip.GzipFile("", "wb", 6, file, mtime=0))
            if get_extension(path) in (".pickle", ".pkl"):
                pickle.dump(list(self), out, protocol=4)
            else:
                out.writelines(f"{line}\n".encode() for line in self.iter_wakati_lines())

    def select(self, mask: NDArray[np.bool_]) -> "Corpus":
        """Return a corpus of the sentences where `mask` is true."""
        part = Corpus(self._packed.select_sentences(mask), self.tokenizer_config, ready=self.ready)
        if self._fingerprints is not None:
            part._fingerprints = self._fingerprints[mask]
        return part

    def restrict_labels(self, names: Collection[str]) -> "Corpus":
        """Return the same sentences, unlabeled unless their label is in `names`."""
        return Corpus(self._packed.restrict_labels(names), self.tokenizer_config, ready=self.ready)


def read_corpus(sources: Sequence[Sources], config: SourceConfig, reader: Reader) -> Corpus:
    """Read `sources` into a corpus, and raise NewslmError if they contain no text."""
    sources = flatten_sources(sources)
    files = SourceFiles(sources, config, skip_notices=reader.tokenizer_config.clean)
    packed = reader.read_files(files)
    if not len(packed.codes):
        names = ", ".join(source for source in sources if isinstance(source, str)) or "the data"
        raise NewslmError(f"there is no text in {names}; specify a source that contains text")
    return Corpus(packed, reader.tokenizer_config, ready=not reader.has_raw_text)


class _TextsBackend:
    """The backend for strings in memory."""

    def __init__(self, texts: str | Iterable[str]) -> None:
        if not isinstance(texts, Iterable):
            raise NewslmError(f"expected texts, not {texts!r:.40}; for a file use Corpus.read")
        self._texts = [texts] if isinstance(texts, str) else texts

    def read(self, source: str) -> Iterator[str]:
        for number, text in enumerate(self._texts, 1):
            if not isinstance(text, str):
                raise NewslmError(
                    f"text {number} is of type {type(text).__name__}, not a string; "
                    "remove it, or for lists of morphemes use Corpus.from_morphemes"
                )
            yield text


def _create_tokenizer_config(config: ReadConfig) -> TokenizerConfig:
    return TokenizerConfig(
        config.tokenizer, config.tokenizer_options, config.fold_digits, config.clean
    )

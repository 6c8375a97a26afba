"""Convert files to sentences of morphemes: read documents, then clean, split and tokenize."""

import re
from collections import deque
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import replace
from itertools import chain
from typing import Any

from newslm.backends.labels import MAX_LABELS
from newslm.backends.streams import get_size, on_bytes_read
from newslm.data.packing import DOCUMENT, LINE, SENTENCE, PackedSentences, pack_sentences
from newslm.data.sources import LabeledDocument, SourceFile, SourceFiles
from newslm.plugins import Continuation, Document, Wakati
from newslm.plugins.wakati import looks_like_raw_text, looks_like_wakati, split_wakati
from newslm.text.cleaning import Cleaner
from newslm.text.normalization import normalize
from newslm.text.prose import check_prose
from newslm.text.sentences import split_line, split_morphemes
from newslm.text.tokenization import TokenizerConfig
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger
from newslm.utils.progress import create_progress_bar

logger = get_logger(__name__)

Tokenize = Callable[[str], list[str]]
Line = Sequence[Sequence[str]]
"""The sentences of one line."""
SentenceStream = Iterator[tuple[int, Sequence[str]]]
"""The boundary level and the morphemes of each non-empty sentence."""

_BATCH_FILES, _BATCH_BYTES = 64, 2**18
_BLOCK_CHARS = 1_000
_LOOKAHEAD_CHARS = 100_000  # a file's sample is drawn from this prefix
_SAMPLE_SPANS, _SAMPLE_SPAN_CHARS = 10, 300
_NEWLINE = re.compile("[\r\n]\ufeff?")  # concatenated files have a byte order mark after a newline


class Reader:
    """Streams files into sentences according to `tokenizer_config`.

    `clean` overrides `tokenizer_config.clean`. A config for pre-tokenized text has no tokenizer,
    so `fallback` tokenizes any raw text.
    """

    def __init__(
        self,
        tokenizer_config: TokenizerConfig,
        clean: bool | None = None,
        fallback: Tokenize | None = None,
    ) -> None:
        self.has_raw_text = False
        self.first_pretokenized_file: str | None = None
        self.tokenizer_config = (
            tokenizer_config if clean is None else replace(tokenizer_config, clean=clean)
        )
        self._fallback = fallback
        self._tokenizer = None if tokenizer_config.ready else tokenizer_config.load()
        self._cleaner = Cleaner() if self.tokenizer_config.clean else None
        self._open_streams: deque[Generator[LabeledDocument]] = deque(maxlen=_BATCH_FILES)
        self._document_labels: list[str | None] = []
        self._distinct_labels: dict[str, str] = {}  # interns the labels
        self._has_warned = False

    def read_files(self, files: SourceFiles) -> PackedSentences:
        """Pack the sentences of `files`, and log what cleaning removed."""
        self._document_labels.clear()
        with create_progress_bar(
            desc="Reading", unit="B", unit_scale=True, leave=False, delay=1
        ) as progress_bar:

            def update_progress(byte_count: int) -> Any:
                progress_bar.total = files.total_size or None
                return progress_bar.update(byte_count)

            token = on_bytes_read.set(update_progress)
            try:
                packed = pack_sentences(chain.from_iterable(self._open_in_batches(files)))
            finally:
                on_bytes_read.reset(token)
                for stream in self._open_streams:  # Windows cannot delete an open file
                    stream.close()
        if self._cleaner is not None:
            if files.notice_count:
                self._cleaner.removed["README, LICENSE and CHANGES files"] = files.notice_count
            if report := self._cleaner.format_report():
                logger.warning("%s", report)  # the lowest level that Python displays by default
        return packed.assign_labels(self._document_labels)

    def _open_in_batches(self, files: Iterable[SourceFile]) -> Iterator[SentenceStream]:
        """Open small files in batches, which keeps each stage's tables in the CPU cache."""
        batch, batch_bytes = [], 0
        for file in files:
            batch.append(self._open_file(file))
            batch_bytes += get_size(file.name) or _BATCH_BYTES
            if batch_bytes >= _BATCH_BYTES or len(batch) == _BATCH_FILES:
                yield from batch
                batch, batch_bytes = [], 0
        yield from batch

    def _open_file(self, file: SourceFile) -> SentenceStream:
        """Validate a sample of `file`, and return a lazy stream of its sentences."""
        self._open_streams.append(file.read_documents())
        sample, documents = _sample_documents(self._open_streams[-1])
        is_raw, tokenize = self._select_tokenizer(sample, file.name)
        if is_raw and self._cleaner is not None:
            sample, documents = _sample_documents(_clean_documents(documents, self._cleaner))
            check_prose(sample, file.name)
        return self._iter_sentences(documents, is_raw, tokenize, file.name)

    def _iter_sentences(
        self, documents: Iterable[LabeledDocument], is_raw: bool, tokenize: Tokenize, name: str
    ) -> SentenceStream:
        boundary = DOCUMENT
        for document, label in documents:
            if not isinstance(document, Continuation):
                boundary = DOCUMENT
            try:
                for line in self._tokenize_document(document, is_raw, tokenize, name):
                    boundary = max(boundary, LINE)
                    for morphemes in line:
                        if len(morphemes):
                            if boundary == DOCUMENT:
                                self._record_label(label)
                            yield boundary, morphemes
                            boundary = SENTENCE
            except (NewslmError, TypeError) as error:
                raise NewslmError(f"{name}: {error}") from error

    def _record_label(self, label: str | None) -> None:
        self._document_labels.append(label and self._distinct_labels.setdefault(label, label))
        if len(self._distinct_labels) > MAX_LABELS:
            raise NewslmError(
                f"there are more than {MAX_LABELS:,} distinct labels, such as {label!r:.40}, so "
                "they are probably ids; set label_column (or label_from_directory) to categories"
            )

    def _select_tokenizer(self, sample: str, name: str) -> tuple[bool, Tokenize]:
        """Return whether a file is raw rather than wakati text, and its tokenize function."""
        if self._tokenizer is None:
            if self._fallback is not None and looks_like_raw_text(sample):
                return True, self._fallback
            return False, split_wakati
        is_raw = not self._tokenizer.ready
        if len(sample) > 100 and not self._has_warned:
            self._has_warned = looks_like_wakati(sample) if is_raw else looks_like_raw_text(sample)
            if self._has_warned:
                text_format, suggestion = ("wakati", "whitespace") if is_raw else ("raw", "mecab")
                logger.warning(
                    "%s looks like %s text, but tokenizer=%r; use tokenizer=%r for it",
                    *(name, text_format, self.tokenizer_config.tokenizer, suggestion),
                )
        return is_raw, self._tokenizer.tokenize

    def _tokenize_document(
        self, document: Document, is_raw: bool, tokenize: Tokenize, name: str
    ) -> Iterable[Line]:
        if not len(document):
            return ()
        if is_raw and _is_untokenized(document):
            self.has_raw_text = True
            return self._tokenize_raw_text(str(document), tokenize)
        self.first_pretokenized_file = self.first_pretokenized_file or name
        if not isinstance(document, str):
            return ([sentence] for sentence in document)
        tokenize = split_wakati if isinstance(document, Wakati) else tokenize
        lines = map(tokenize, _NEWLINE.split(document))
        if self.tokenizer_config.clean:
            return map(split_morphemes, lines)
        return ([line] for line in lines)

    def _tokenize_raw_text(self, text: str, tokenize: Tokenize) -> Iterator[Line]:
        fold_digits, revision = self.tokenizer_config.fold_digits, self.tokenizer_config.revision
        # Running one stage over a whole block keeps its tables in the CPU cache.
        for block in _split_blocks(text):
            lines = normalize(block, fold_digits=fold_digits, revision=revision).split("\n")
            split = [split_line(line, revision) for line in lines if line]
            yield from [list(map(tokenize, sentences)) for sentences in split]


def _is_untokenized(document: Document) -> bool:
    return isinstance(document, str) and not isinstance(document, Wakati)


def _clean_documents(
    documents: Iterable[LabeledDocument], cleaner: Cleaner
) -> Iterator[LabeledDocument]:
    for document, label in documents:
        if _is_untokenized(document):
            continued = isinstance(document, Continuation)
            first, *others = cleaner.clean(str(document), continued=continued)
            yield Continuation(first) if continued else first, label
            for other in others:
                yield other, label
        else:
            yield document, label


def _sample_documents(
    documents: Iterator[LabeledDocument],
) -> tuple[str, Iterator[LabeledDocument]]:
    """Return evenly spaced spans from the first documents, and an iterator over all documents."""
    head, size = [], 0
    for item in documents:
        head.append(item)
        size += 1 + len(item[0])
        if size > _LOOKAHEAD_CHARS:
            break
    text = "\n".join(str(document) for document, _ in head if _is_untokenized(document))
    if len(text) > _SAMPLE_SPANS * _SAMPLE_SPAN_CHARS:
        offsets = range(0, len(text), len(text) // _SAMPLE_SPANS)
        line_starts = dict.fromkeys(text.rfind("\n", 0, offset) + 1 for offset in offsets)
        text = "\n".join(text[start : start + _SAMPLE_SPAN_CHARS] for start in line_starts)
    return text, chain(head, documents)


def _split_blocks(text: str) -> Iterator[str]:
    """Yield blocks of whole lines, each of at least _BLOCK_CHARS characters except the last."""
    start = 0
    while start < len(text):
        newline = _NEWLINE.search(text, start + _BLOCK_CHARS)
        end = newline.end() if newline else len(text)
        yield text[start:end]
        start = end

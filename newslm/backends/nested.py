"""Convert nested lists of strings to documents of morphemes, wakati text or raw text."""

import re
from collections.abc import Iterator, Sequence
from itertools import islice
from typing import Any, Literal

from newslm.plugins import Document, Wakati
from newslm.plugins.wakati import looks_like_raw_text
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

# Longer than a morpheme, or has a sentence terminator, or a particle or a space between words.
_PROSE = re.compile(
    r".{20}|...[。!?！？]$|[一-鿿ァ-ー][はがをにでのへと][一-鿿ァ-ー]..|[ぁ-鿿]{2}[ 　][ぁ-鿿\d]"
)
# The empty strings and newlines that `tagger.parse(text).split(" ")` produces.
_SPLIT_ARTIFACTS = frozenset({"", "\n", "\r", "\r\n"})


class NestedLists:
    """Converts the lists of one source to documents, all in the format of the first sample."""

    def __init__(self, source: str) -> None:
        self.format: Literal["morphemes", "wakati", "raw"] | None = None
        self._source = source
        self._artifact_count = 0

    def infer_format(self, items: Sequence[Any]) -> None:
        """Set `format` from `items`, unless it is set already or `items` is empty."""
        if self.format or not items:
            return
        stride = max(1, len(items) // 200)
        sample = [string for item in items[::stride] for string in islice(iter_strings(item), 50)]
        sample = [string[:200].strip() for string in sample if string.strip()]
        if looks_like_raw_text("\n".join(sample)):
            prose_chars = sum(len(string) for string in sample if _PROSE.search(string))
            self.format = "raw" if 2 * prose_chars > sum(map(len, sample)) else "morphemes"
        else:
            threshold = 0 if _is_flat(items) else len(sample) / 2
            self.format = "wakati" if sum(" " in s for s in sample) > threshold else "morphemes"

    def convert_items(self, items: Sequence[Any]) -> list[Document]:
        """Convert `items`, which are sentences or articles of sentences, to documents."""
        if self.format == "raw":
            return ["\n".join(iter_strings(item)) for item in items]
        if self.format == "wakati":
            articles = [items] if _is_flat(items) else items
            return [Wakati("\n".join(iter_strings(article))) for article in articles]
        if _is_flat(items) and "".join(items).strip():
            raise NewslmError(
                f"{self._source} is one flat list of morphemes, without sentence boundaries; "
                "save a list with one list of morphemes for each sentence"
            )
        is_nested = any(item and not isinstance(item[0], str) for item in items)
        articles = items if is_nested else [[item for item in items if item != ""]]
        return [list(map(self._filter_morphemes, article)) for article in articles]

    def log_skipped(self) -> None:
        """Log the number of empty strings and newlines that were skipped."""
        if count := self._artifact_count:
            logger.warning("%s: skipped %d empty strings and newlines", self._source, count)

    def _filter_morphemes(self, sentence: Sequence[str]) -> Sequence[str]:
        if isinstance(sentence, str) or not set(map(type, sentence)) <= {str}:
            raise NewslmError(
                f"{self._source} mixes strings and lists at one depth; "
                "make every sentence a list of morphemes"
            )
        if _SPLIT_ARTIFACTS.isdisjoint(sentence):
            return sentence
        morphemes = [morpheme for morpheme in sentence if morpheme not in _SPLIT_ARTIFACTS]
        self._artifact_count += len(sentence) - len(morphemes)
        return morphemes


def convert_list(value: list[Any]) -> Document:
    """Convert the list in one cell to a document."""
    (lists := NestedLists("a record")).infer_format([value])
    return lists.convert_items([value])[0]


def iter_strings(item: Any) -> Iterator[str]:
    """Yield every string in `item`, at any depth."""
    if isinstance(item, str):
        yield item
    else:
        for child in item:
            yield from iter_strings(child)


def _is_flat(items: Sequence[Any]) -> bool:
    return all(isinstance(item, str) for item in items)

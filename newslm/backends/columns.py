"""Match column names, and infer the text column from a sample of the cells."""

import re
import unicodedata
from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import lru_cache

from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

_MIN_WORD_RATIO = 3  # separates bodies from headlines, but not from summaries
_SENTENCE_END = re.compile(r"[。｡]|[ぁ-ん][.．]|[a-z][.!?]\s*$")
_LATIN_WORD_BREAK = re.compile(r"[A-Za-z,] [A-Za-z]")
_TEXT_NAME = re.compile(
    r"(?:full_?|raw_?|article_?|tweet_?)?(?:text|body|content|tweet|sentence|article|comment)s?"
    r"|(?:記事|ツイート|投稿)?(?:本文|テキスト|内容)|文章?|記事|ツイート|コメント"
)
_METADATA_NAME = re.compile(
    r"id|no\.?|url|date|time|title|headline|name|label|category|summary|description|author|tags?"
    r"|type|section|tokens|words|wakati|[a-z]+_(?:id|at|url|text|body|title)|題名?|表題|件名|要約"
    r"|概要|日付|分類|ラベル|(?:記事|投稿|公開|配信)?(?:id|url|見出し?|タイトル|日時|番号|カテゴリー?)"
)


@dataclass
class _ColumnStats:
    word_count: float = 0
    value_count: int = 0
    repeat_count: int = 0
    sentence_count: int = 0
    has_letters: bool = False

    def add_values(self, values: Sequence[str]) -> None:
        stride = max(1, len(values) // 1000)
        distinct = set(values[::stride]) - {""}  # a repeated label counts once
        text = "\n".join(distinct)
        # ASCII without spaces, such as a URL or an id, counts as no words.
        non_ascii_count = len(text) - len(text.encode("ascii", "ignore"))
        self.word_count += stride * (non_ascii_count / 2 + len(_LATIN_WORD_BREAK.findall(text)))
        self.value_count += len(distinct)
        self.repeat_count += sum(map(bool, values[::stride])) - len(distinct)
        self.sentence_count += sum(map(is_sentence, distinct))
        self.has_letters |= any(map(str.isalpha, text))

    @property
    def has_varied_words(self) -> bool:
        return self.word_count > 0 and self.value_count > self.repeat_count

    @property
    def has_sentences(self) -> bool:
        return 2 * self.sentence_count > self.value_count


class ColumnSampler:
    """Pools samples across files, so that a file with an empty body does not yield its title."""

    def __init__(self) -> None:
        self.stats: dict[str, _ColumnStats] = defaultdict(_ColumnStats)
        self._schemas: set[frozenset[str]] = set()
        self._logged_names: set[str] = set()

    def add_sample(self, sample: Mapping[str, Sequence[str]]) -> None:
        """Add one file's sampled values, by column name."""
        self._schemas.add(frozenset(sample))
        for name, values in sample.items():
            self.stats[normalize_name(name)].add_values(values)

    def complete_schema(self, names: Collection[str]) -> list[str]:
        """Return `names`, followed by the other columns of each file that has all of them."""
        supersets = filter(frozenset(names).issubset, self._schemas)
        return [*names, *sorted(set(names).union(*supersets).difference(names))]

    def infer_text_column(self, names: Sequence[str], source: str) -> str | None:
        """Return the text column among `names`, or None if no column contains letters."""
        spellings = {normalize_name(name): name for name in reversed(names)}
        columns = {n: self.stats[key] for key, n in reversed(spellings.items())}
        if not (columns := {name: stats for name, stats in columns.items() if stats.has_letters}):
            # Not an error, because one empty article must not stop a directory of articles.
            message = "skipped %s: no words in %s; to read numbers as text, specify column"
            logger.warning(message, source, format_names(names))
            return None
        name = _select_text_column(columns, source)
        if name not in self._logged_names and len(names) > 1:
            self._logged_names.add(name)
            logger.info("%s: using column %s, of %s", source, name, format_names(names))
        return name


def _select_text_column(columns: Mapping[str, _ColumnStats], source: str) -> str:
    largest_name, largest = max(columns.items(), key=lambda item: item[1].word_count)
    candidates = [
        name
        for name, stats in columns.items()
        if _MIN_WORD_RATIO * stats.word_count >= largest.word_count
        or (_is_text_name(name) and stats.has_varied_words and not largest.has_sentences)
        or (stats.has_sentences and _are_siblings(name, largest_name, largest.value_count))
    ]
    # Headlines and user names can be as long as short posts, but they are not sentences.
    prose = [name for name in candidates if _is_text_name(name) or columns[name].has_sentences]
    if len(prose) == 1 and (_is_text_name(prose[0]) or prose[0] == largest_name):
        return prose[0]
    if len(candidates) == 1:
        return largest_name
    example = next(filter(_is_text_name, candidates), candidates[-1])
    raise NewslmError(
        f"{source} has several columns that may contain the text: {format_names(candidates)}; "
        f"select one with column={example!r} (--column on the command line)"
    )


def _are_siblings(name: str, other: str, value_count: int) -> bool:
    """Return whether two columns may be separate articles under the keys of one object."""
    (path, _, key), (other_path, _, other_key) = name.rpartition("."), other.rpartition(".")
    is_single_value = value_count == 1 and path == other_path and not is_common_name(other_key)
    return is_single_value or bool(path and other_path and key == other_key)


@lru_cache(2**12)
def normalize_name(name: str) -> str:
    """Fold the case and width of a column name, and remove its whitespace."""
    return "".join(unicodedata.normalize("NFKC", name).casefold().split())


def matches_suffix(name: str, column: str) -> bool:
    """Return whether `column` equals `name` or the last components of its dotted path."""
    return f".{normalize_name(name)}".endswith(f".{normalize_name(column)}")


def is_common_name(name: str) -> bool:
    """Return whether `name` is a conventional column name, such as `id` or `本文`."""
    is_short = len(name) < 30
    return is_short and bool(_is_text_name(name) or _METADATA_NAME.fullmatch(normalize_name(name)))


def is_sentence(value: object) -> bool:
    """Return whether `value` is a string with a full stop, which headlines and labels lack."""
    return isinstance(value, str) and _SENTENCE_END.search(value) is not None


def is_mostly_prose(values: Collection[object]) -> bool:
    """Return whether at least two thirds of `values` are sentences."""
    return 3 * sum(map(is_sentence, values)) >= 2 * len(values)


def format_names(names: Sequence[str]) -> str:
    """Format at most 30 column names for a message."""
    listed = ", ".join(name[:40] for name in names[:30])
    return listed + f" and {len(names) - 30} more" * (len(names) > 30)


def _is_text_name(name: str) -> bool:
    return _TEXT_NAME.fullmatch(normalize_name(name).rpartition(".")[2]) is not None

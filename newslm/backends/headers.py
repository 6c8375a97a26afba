"""Identify the header of a table, and convert its rows to dicts."""

import re
from collections.abc import Iterable, Iterator, Sequence
from itertools import chain, islice, zip_longest
from statistics import median, multimode
from typing import NamedTuple

from newslm.backends.columns import is_common_name, is_mostly_prose, normalize_name
from newslm.utils.errors import NewslmError
from newslm.utils.logging import get_logger

logger = get_logger(__name__)

SAMPLE_ROWS = 100
"""The number of rows from which the delimiter and the header are inferred."""

SCALAR = re.compile(r"\s*(?:[-+]?\d[-+\d\s/:.,TZ年月日]*$|https?://)")
"""A number, a date or a URL."""

_PROSE = re.compile(r"。\s*$|。.*。|.{60}")
_FILLER = re.compile(r"[-=`\s\x1a]*+|```\w++")  # blank, a horizontal rule or a code fence
_IDENTIFIER = re.compile(r"\s*[A-Za-z_][A-Za-z_ .]*\s*")


class Row(NamedTuple):
    """The cells of one row, and the number of its first line."""

    line: int
    cells: list[str]

    @property
    def values(self) -> list[str]:
        """The non-blank cells, truncated to bound the cost of matching."""
        return [cell[:200] for cell in self.cells if cell.strip()]

    @property
    def is_filler(self) -> bool:
        """Whether the row contains only blanks and horizontal rules."""
        return all(map(_FILLER.fullmatch, self.cells))


class FillerRow(dict[str, str]):
    """A record without text: a blank row, a horizontal rule or a repeated header."""


def name_columns(
    rows: Iterable[Row], column: str | None, header: bool | None, source: str
) -> Iterator[dict[str, str]]:
    """Yield the rows below the header. Unnamed columns are numbered from 1."""
    head = list(islice(rows := iter(rows), 1))
    if not any(is_explicit_header(row, column) for row in head):  # else a pipe need not block
        head += islice(rows, SAMPLE_ROWS - 1)
    if not (content := [row for row in head if not row.is_filler] or head):
        return
    header_row = find_header(content, column, header, source)
    if header_row and header_row is not content[0]:
        logger.info("%s: skipped the title above the header on line %d", source, header_row.line)
    names = header_row.cells if header_row else [""] * find_mode(len(r.cells) for r in content)
    unique_names = _deduplicate_names(names)
    for row in chain(head[head.index(header_row) + 1 :] if header_row else head, rows):
        fields = zip(unique_names, row.cells, strict=False)
        # Concatenated files repeat their header, possibly after a byte order mark.
        if row.is_filler or [row.cells[0].removeprefix("\ufeff"), *row.cells[1:]] == names:
            yield FillerRow(fields)
        elif "".join(row.cells[len(names) :]).strip():
            raise NewslmError(
                f"{source}, line {row.line}: {len(row.cells)} cells where {len(names)} were "
                "expected; quote any cell that contains the delimiter, or specify the delimiter"
            )
        else:
            yield dict(fields)


def is_explicit_header(row: Row, column: str | None) -> bool:
    """Return whether `row` names `column` among several, and has no numbers, dates or URLs."""
    return len(row.values) > 1 and column in row.values and not any(map(SCALAR.match, row.values))


def find_header(
    rows: Sequence[Row], column: str | None, header: bool | None, source: str
) -> Row | None:
    """Return the header among a table's first rows, or None. docs/data.md states the rules."""
    if header is False:
        return None
    # A title fills fewer cells than the data. The header of an index column may be blank.
    width = find_mode(len(row.values) for row in rows)
    sizes = [len(row.values) + (len(row.values) > 2 or not row.cells[0].strip()) for row in rows]
    first = next(index for index, size in enumerate(sizes) if size >= width)
    is_first_header = header or _is_header(rows[first], rows[first + 1 :])
    name = normalize_name(column) if column and not column.isdigit() else None
    is_above_data = True
    for index, row in enumerate(rows[: first + 20]):
        is_above_data &= index < first or not any(map(_PROSE.search, row.values))
        if sizes[index] < min(2, width):
            continue
        if is_above_data and index < first + 5 and all(map(is_common_name, row.values)):
            return row
        if name and name in map(normalize_name, row.values):  # a header, or a label in a data row
            below = rows[index + 1 :]
            is_data = any(map(SCALAR.match, row.values)) and _has_repeated_value(row, below)
            is_distinct = not is_first_header and (width == 1 or _is_header(row, below))
            if not is_data and (index <= first or is_distinct):
                return row
    if is_first_header is None and not (column and column.isdigit()):
        raise NewslmError(
            f"{source}, line {rows[first].line}: {rows[first].values!r:.80} may be a header or "
            "data; specify header=True or header=False (--header or --no-header)"
        )
    return rows[first] if is_first_header else None


def _is_header(row: Row, below: Sequence[Row]) -> bool | None:
    """Return whether `row` differs from the rows below as a header does, or None if ambiguous."""
    values = row.values
    if values == [str(number) for number in range(len(values))]:  # pandas' default names
        return True
    if any(SCALAR.match(value) or _PROSE.search(value) for value in values):
        return False
    if len(row.cells) == 1:
        return values[0].isascii() and values[0].isidentifier() and values[0].islower()
    is_plausible = any(map(is_common_name, values)) and not _has_repeated_value(row, below)
    columns = zip_longest(*(other.cells for other in below if other.cells != row.cells))
    for index, (name, cells) in enumerate(zip(row.cells, columns, strict=False)):
        column = [cell[:200] for cell in cells if cell and cell.strip()]
        if column and (name.strip() or not index) and _is_column_name(name, column, is_plausible):
            return True
    return None if is_plausible else False


def _is_column_name(name: str, values: Sequence[str], is_plausible: bool) -> bool:
    length, has_sentences = median(map(len, values)), is_mostly_prose(values)
    return name not in values and (
        all(map(SCALAR.match, values))
        or bool(_IDENTIFIER.fullmatch(name) and not any(map(_IDENTIFIER.fullmatch, values)))
        or (0 < 2 * len(name) < length and (is_plausible or has_sentences))
        or (is_common_name(name) and len(name) < length and 2 * len(set(values)) > len(values) + 1)
    )


def _has_repeated_value(row: Row, below: Sequence[Row]) -> bool:
    """Return whether a value of `row` recurs in its column, as a label does."""
    pairs = (zip(row.cells, r.cells, strict=False) for r in below if r.cells[1:] != row.cells[1:])
    return any(value == other and value.strip() for value, other in chain.from_iterable(pairs))


def find_mode(numbers: Iterable[int]) -> int:
    """Return the most frequent number, preferring the largest on a tie."""
    return max(multimode(numbers), default=1)


def _deduplicate_names(header: Sequence[str]) -> list[str]:
    names: dict[str, str] = {}
    for number, cell in enumerate(header, 1):
        name = cell if cell.strip() else str(number)
        name = f"{name} ({number})" if normalize_name(name) in names else name
        names[normalize_name(name)] = name
    return list(names.values())

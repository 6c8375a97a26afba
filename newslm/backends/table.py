"""The backend for CSV and TSV files."""

import csv
import re
from collections import deque
from collections.abc import Generator, Iterable, Iterator, Sequence
from contextlib import closing, suppress
from dataclasses import dataclass
from itertools import chain, islice

from newslm.backends import headers
from newslm.backends.columns import is_common_name
from newslm.backends.decoding import read_lines
from newslm.backends.headers import SAMPLE_ROWS, SCALAR, Row, find_mode
from newslm.backends.records import RecordBackend
from newslm.plugins import hookimpl
from newslm.utils.errors import NewslmError

MAX_CELL_CHARS = 2**26

_DELIMITERS = "\t,;|"
_NO_DELIMITER = "\uffff"  # a noncharacter, so each line is one cell
_EXCEL_HINT = re.compile(r'"?sep=.?"?\s*')
_SPACE_BEFORE_QUOTE = re.compile(r'(?:^|[\t,;|]) +"(?![",\r\n]|$)')
_THOUSANDS_COMMA = re.compile(r"(?<=\d),(?=\d{3}(?![\d,])|\d{3},\d{3})")
_CLAUSE_COMMA = re.compile(r"(?<=[ぁ-ん]),(?= ?[^ -~])|(?<=[a-z]), (?=[A-Za-z])")


@dataclass
class TableBackend(RecordBackend):
    """Reads each cell of one column as a document."""

    suffixes = (".csv", ".tsv", ".tab")

    encoding: str | None = None
    delimiter: str | None = None
    header: bool | None = None
    quoting: bool | None = None

    def read_rows(self, source: str) -> Generator[dict[str, str]]:
        with closing(read_lines(source, self.encoding, newline="")) as lines:
            head = ["\n" if _EXCEL_HINT.fullmatch(line) else line for line in islice(lines, 1)]
            explicit = (
                delimiter
                for delimiter in _DELIMITERS
                for row in self._sample_lines(head, delimiter)
                if headers.is_explicit_header(row, self.column)
            )
            if not (delimiter := self.delimiter or next(explicit, None)):
                head += islice(lines, 20 * SAMPLE_ROWS)  # a cell may span many lines
                delimiter = self._infer_delimiter(head, source)
            rows = _parse_rows(chain(head, lines), delimiter, self.quoting, source)
            yield from headers.name_columns(rows, self.column, self.header, source)

    def _sample_lines(self, lines: Iterable[str], delimiter: str) -> list[Row]:
        """Return the first rows with content, up to the first syntax error."""
        rows: list[Row] = []
        with suppress(NewslmError):
            parsed = _parse_rows(iter(lines), delimiter, self.quoting, "", strict=False)
            rows.extend(islice((row for row in parsed if not row.is_filler), SAMPLE_ROWS))
        return rows

    def _infer_delimiter(self, lines: Sequence[str], source: str) -> str:
        """Return the delimiter that splits the most rows into the same number of cells."""
        scores = {_NO_DELIMITER: (0.0, 1)}
        for delimiter in _DELIMITERS:
            widths = [len(row.cells) for row in self._sample_lines(lines, delimiter)]
            if (width := find_mode(widths)) > 1:
                scores[delimiter] = widths.count(width) / len(widths), width
        best = max(scores, key=scores.__getitem__)
        return _NO_DELIMITER if best == "," and self._is_prose(lines, source) else best

    def _is_prose(self, lines: Sequence[str], source: str) -> bool:
        """Return whether the commas in `lines` are punctuation in a single column."""
        rows = self._sample_lines(lines, ",")
        if len(first := rows[0].cells) == 1 and (first[0] == self.column or is_common_name(*first)):
            return len(rows) < 2 or not all(map(is_common_name, rows[1].values))
        is_numbered = self.column and self.column.isdigit() and self.column != "1"
        if is_numbered or headers.find_header(rows, self.column, self.header, source):
            return False
        lines = [_THOUSANDS_COMMA.sub("", line) for line in lines]
        widths = [len(row.cells) for row in self._sample_lines(lines, ",")]
        if len(set(widths)) == 1 < widths[0] and (len(widths) >= 10 or "、" in "".join(lines)):
            return False
        rows = self._sample_lines((_CLAUSE_COMMA.sub("", line) for line in lines), ",")
        tabular_count = sum(
            len(row.cells) > 1 and (width == find_mode(widths) or bool(SCALAR.match(row.cells[0])))
            for row, width in zip(rows, widths, strict=False)
        )
        return 3 * tabular_count < 2 * len(rows)


def _parse_rows(
    lines: Iterator[str], delimiter: str, quoting: bool | None, source: str, *, strict: bool = True
) -> Iterator[Row]:
    """Yield each non-empty row, with its cells unmodified apart from quoting."""
    consumed: list[str] = []  # the lines of the current row
    pushed_back: deque[str] = deque()

    def read_line() -> str:
        consumed.append(pushed_back.popleft() if pushed_back else next(lines, ""))
        return consumed[-1]

    # Scripts often write TSV and single columns without quoting, so a quote may be literal.
    allows_literal = quoting is None and delimiter in ("\t", _NO_DELIMITER)
    # A row continues only inside a quoted cell, so a row that continues into the lines of a failed
    # parse fails on the same line. Parsing those lines again would take quadratic time.
    last_failed_line = {False: 0, True: 0}  # by is_padded, which changes the syntax
    line_number = 1
    while line := read_line():
        cells = []
        if '"' in line and quoting is not False:
            is_padded = _SPACE_BEFORE_QUOTE.search(line) is not None
            may_continue = line_number >= last_failed_line[is_padded]
            row_lines = chain([line], iter(read_line, "") if may_continue else ())
            cells = _parse_quoted_row(row_lines, delimiter, is_padded, strict or allows_literal)
            if not cells and may_continue:
                last_failed_line[is_padded] = line_number + len(consumed) - 1
            if not cells and not allows_literal:
                raise NewslmError(
                    f"{source}, line {line_number}: a quoted cell is not terminated; close it and "
                    'write a quote inside it as "", or specify quoting=False (--no-quoting)'
                )
            if cells and allows_literal and strict:
                _check_quote_span(consumed, cells, f"{source}, line {line_number}")
        if not cells:
            cells = line.rstrip("\r\n").split(delimiter)
            pushed_back.extendleft(filter(None, reversed(consumed[1:])))
            del consumed[1:]
        if line.strip("\r\n"):
            yield Row(line_number, cells)
        line_number += len(consumed)
        consumed.clear()


def _parse_quoted_row(
    lines: Iterator[str], delimiter: str, is_padded: bool, strict: bool
) -> list[str]:
    """Return the cells of the first row in `lines`, or [] if its quoting is invalid."""
    reader = csv.reader(lines, delimiter=delimiter, skipinitialspace=is_padded, strict=strict)
    previous_limit = csv.field_size_limit(MAX_CELL_CHARS)  # the default rejects a long article
    try:
        return next(reader)
    except csv.Error:
        return []
    finally:
        csv.field_size_limit(previous_limit)


def _check_quote_span(lines: Sequence[str], cells: Sequence[str], location: str) -> None:
    """Raise NewslmError if a quoted TSV cell may be several rows between two literal quotes."""
    first, last = lines[0].split("\t"), lines[-1].split("\t")
    if len(lines) > 1 and max(2, len(cells)) <= len(first) == len(last) and last[0].strip():
        raise NewslmError(
            f"{location}: a quote may be a literal character or open a cell of {len(lines)} "
            "lines; specify quoting=False or quoting=True (--no-quoting or --quoting)"
        )


@hookimpl
def newslm_backends() -> dict[str, type[TableBackend]]:
    return {"table": TableBackend}

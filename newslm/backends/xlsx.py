"""The backend for Excel workbooks, which requires the `xlsx` extra."""

import re
from collections import defaultdict
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager
from dataclasses import dataclass
from typing import IO, Any

from newslm.backends.archives import ExpansionLimit
from newslm.backends.headers import Row, name_columns
from newslm.backends.records import RecordBackend
from newslm.backends.streams import open_bytes
from newslm.plugins import hookimpl
from newslm.utils.errors import NewslmError
from newslm.utils.extras import import_extra

# Excel escapes control characters, surrogates, and an underscore that would start an escape.
_ESCAPE = re.compile(r"_x((?i:00[01][0-9A-F]|D[89A-F][0-9A-F]{2}|005F))_")
# Bytes charged per row and per cell of a table, so that the limit also bounds the empty ones.
_ROW_OVERHEAD, _CELL_OVERHEAD = 128, 8


@dataclass
class WorkbookBackend(RecordBackend):
    """Reads each cell of one column as a document, from `sheet` or from every visible sheet."""

    suffixes = (".xlsx", ".xlsm")

    sheet: str | None = None
    header: bool | None = None

    def read_rows(self, source: str) -> Generator[dict[str, str]]:
        import_extra("openpyxl", "xlsx", source)
        limit = ExpansionLimit(source, "delete any cells far from its tables, or save it as CSV")
        with open_bytes(source) as file, closing(_load_workbook(file, source)) as workbook:
            for sheet in self._select_sheets(workbook, source):
                name = f"{source}, {sheet.title}"
                with _translate_errors(source):
                    rows = _read_sheet(sheet, limit)
                yield from name_columns(rows, self.column, self.header, name)

    def _select_sheets(self, workbook: Any, source: str) -> list[Any]:
        if self.sheet is None:
            return [sheet for sheet in workbook.worksheets if sheet.sheet_state == "visible"]
        if self.sheet not in workbook.sheetnames:
            names = ", ".join(workbook.sheetnames)
            raise NewslmError(f"sheet={self.sheet!r} is not in {source}; expected one of {names}")
        return [workbook[self.sheet]]


@contextmanager
def _translate_errors(source: str) -> Iterator[None]:
    try:
        yield
    except NewslmError:
        raise
    except Exception as error:  # openpyxl raises many exception types for a corrupt file
        raise NewslmError(
            f"{source} is corrupt, password-protected or not a workbook; save it again"
        ) from error


def _load_workbook(file: IO[bytes], source: str) -> Any:
    from openpyxl.reader.excel import ExcelReader

    with _translate_errors(source):
        reader = ExcelReader(file, read_only=True, data_only=True)
        ExpansionLimit(source, "if you trust it, save it as CSV").add_zip_members(reader.archive)
        # The default reader strips `x005F_`, after which a literal `_x000D_` looks like an escape.
        reader.read_strings = lambda: _read_shared_strings(reader)
        reader.read()
    return reader.wb


def _read_shared_strings(reader: Any) -> None:
    """Load the shared string table into `reader`, with its escapes intact."""
    from openpyxl.cell.text import Text
    from openpyxl.xml.constants import SHARED_STRINGS, SHEET_MAIN_NS
    from openpyxl.xml.functions import iterparse

    if part := reader.package.find(SHARED_STRINGS):
        with reader.archive.open(part.PartName[1:]) as file:
            for _, node in iterparse(file):
                if node.tag == f"{{{SHEET_MAIN_NS}}}si":
                    reader.shared_strings.append(Text.from_tree(node).content)
                    node.clear()


def _read_sheet(sheet: Any, limit: ExpansionLimit) -> Iterator[Row]:
    """Return the rows up to the last one with content, without the empty columns."""
    texts: dict[int, dict[int, str]] = defaultdict(dict)  # by column number, then by row number
    row_count = 0
    for line, cells in _parse_stored_rows(sheet):
        for cell in cells:
            if text := _format_cell(cell["value"]):
                limit.add_size(len(text))  # many cells can refer to one shared string
                texts[cell["column"]][line] = text
                if line > row_count and text.strip():
                    row_count = line
    columns = [texts[number] for number in sorted(texts)]
    limit.add_size(row_count * (_ROW_OVERHEAD + _CELL_OVERHEAD * len(columns)))
    lines = range(1, row_count + 1)
    return (Row(line, [column.get(line, "") for column in columns]) for line in lines)


def _parse_stored_rows(sheet: Any) -> Iterator[tuple[int, list[dict[str, Any]]]]:
    """Yield each row's number and stored cells. `iter_rows` would also create the absent ones."""
    from openpyxl.worksheet._reader import WorkSheetParser

    workbook = sheet.parent
    with sheet._get_source() as file:
        yield from WorkSheetParser(
            file,
            sheet._shared_strings,
            data_only=True,
            epoch=workbook.epoch,
            date_formats=workbook._date_formats,
            timedelta_formats=workbook._timedelta_formats,
        ).parse()


def _format_cell(value: Any) -> str:
    text = "" if value is None else str(value)
    if "_x" not in text:
        return text
    text = _ESCAPE.sub(lambda match: chr(int(match[1], 16)), text)
    # An emoji is escaped as a surrogate pair, which this round trip combines.
    return text.encode("utf-16-le", "surrogatepass").decode("utf-16-le", "surrogatepass")


@hookimpl
def newslm_backends() -> dict[str, type[WorkbookBackend]]:
    return {"xlsx": WorkbookBackend}

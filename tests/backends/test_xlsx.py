import io
import zipfile

import openpyxl
import pytest

from newslm import NewslmError
from newslm.backends import archives

TEXT = "首相は会見を開いた。"


def create_workbook(extra_rows="", dimension="A1:A2"):
    """Return a workbook with a header and TEXT, followed by the XML `extra_rows`."""
    workbook = openpyxl.Workbook()
    workbook.active["A1"], workbook.active["A2"] = "本文", TEXT
    workbook.save(original := io.BytesIO())
    with (
        zipfile.ZipFile(original) as source,
        zipfile.ZipFile(modified := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as target,
    ):
        for name in source.namelist():
            xml = source.read(name).decode().replace("A1:A2", dimension)
            target.writestr(name, xml.replace("</sheetData>", f"{extra_rows}</sheetData>"))
    return modified.getvalue()


def test_a_workbook_beyond_the_expansion_limit_is_rejected(read_sentences, monkeypatch):
    monkeypatch.setattr(archives, "MAX_EXPANDED_BYTES", 2**20)
    with pytest.raises(NewslmError, match=r"x\.xlsx expands to over 1 MiB.*CSV"):
        read_sentences("x.xlsx", create_workbook(" " * 2**20))


def test_the_dimension_and_a_distant_empty_cell_are_ignored(read_sentences):
    row = '<row r="1048576"><c r="XFD1048576" s="0"/></row>'
    assert read_sentences("x.xlsx", create_workbook(row, "A1:XFD1048576")) == [TEXT]


@pytest.mark.parametrize(("row_number", "column_count"), [(2_000_000_000, 1), (100_000, 1000)])
def test_a_sparse_table_beyond_the_limit_is_rejected(read_sentences, row_number, column_count):
    row = f'<row r="{row_number}">{"<c><v>1</v></c>" * column_count}</row>'
    with pytest.raises(NewslmError, match=r"expands to over 256 MiB.*cells far from"):
        read_sentences("x.xlsx", create_workbook(row))


@pytest.mark.parametrize("row", ["<row><c></row>", '<row><c t="s"><v>99</v></c></row>'])
def test_a_corrupt_sheet_is_rejected(read_sentences, row):
    with pytest.raises(NewslmError, match=r"x\.xlsx is corrupt"):
        read_sentences("x.xlsx", create_workbook(row))

import datetime
import sys
import zipfile

import openpyxl
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

from newslm import Corpus, NewslmError
from newslm.data import read_records

A, B = "首相は会見を開き、対策を説明した。", "東京都では感染者が再び増えている。"
FRAME = pd.DataFrame({"day": [datetime.date(2020, 4, 1)] * 3, "本文": [A, None, B]})
WRITERS = {"parquet": FRAME.to_parquet, "xlsx": FRAME.to_excel}


@pytest.mark.parametrize("column", [None, "本文"])
@pytest.mark.parametrize("extension", WRITERS)
def test_a_saved_frame_gives_its_text_column(tmp_path, extension, column):
    WRITERS[extension](tmp_path / f"x.{extension}")
    assert list(Corpus.read(tmp_path, column=column)) == list(Corpus.from_texts([A, B]))


def test_every_visible_sheet_is_read_wherever_its_table_starts(tmp_path):
    workbook = openpyxl.Workbook()
    for title, text in ("四月", f"{A}_x000D_\n"), ("五月", B), ("下書き", "捨てた文だ。"):
        sheet = workbook.create_sheet(title)
        for row in ["記事の一覧"], [], [None, None, "番号", "本文"], [None, None, 1, text]:
            sheet.append(row)
    workbook["下書き"].sheet_state = "hidden"
    workbook.save(tmp_path / "x.xlsx")
    (tmp_path / "~$x.xlsx").write_bytes(b"lock")
    assert list(Corpus.read(tmp_path)) == list(Corpus.from_texts([A, B]))
    one = Corpus.read(tmp_path, backend_options={"sheet": "五月"})
    assert list(one) == list(Corpus.from_texts(B))


@pytest.mark.parametrize(("extension", "library"), [("parquet", "pyarrow"), ("xlsx", "openpyxl")])
def test_errors_name_a_corrupt_file_and_a_missing_extra(tmp_path, monkeypatch, extension, library):
    (path := tmp_path / f"x.{extension}").write_bytes(b"PK\3\4")
    with pytest.raises(NewslmError, match=f"x.{extension}.* it again"):
        Corpus.read(path)
    monkeypatch.setitem(sys.modules, library, None)
    with pytest.raises(NewslmError, match=f'pip install "{library}[^"]*"( --python .*)?$'):
        Corpus.read(path)


def test_error_cells_are_not_text(tmp_path):
    pd.DataFrame({"本文": [A, "#N/A", "#DIV/0!", B]}).to_excel(tmp_path / "x.xlsx")
    assert list(Corpus.read(tmp_path)) == list(Corpus.from_texts([A, B]))


def test_shared_strings_are_unescaped_once(tmp_path):
    pd.DataFrame({"本文": ["PLACEHOLDER"]}).to_excel(tmp_path / "inline.xlsx", index=False)
    namespace = "http://schemas.openxmlformats.org/spreadsheetml/2006/main"
    content_type = "application/vnd.openxmlformats-officedocument.spreadsheetml.sharedStrings+xml"
    strings = ["本文", "雨_xD83D__xDE00__x000D__x005F_x000D_と_x005F_x0041_"]
    rows = "".join(f'<row r="{i + 1}"><c r="A{i + 1}" t="s"><v>{i}</v></c></row>' for i in (0, 1))
    with zipfile.ZipFile(tmp_path / "inline.xlsx") as original:
        parts = {name: original.read(name) for name in original.namelist()}
    items = "".join(f"<si><t>{string}</t></si>" for string in strings)
    parts["xl/sharedStrings.xml"] = f'<sst xmlns="{namespace}">{items}</sst>'
    sheet = f'<worksheet xmlns="{namespace}"><sheetData>{rows}</sheetData></worksheet>'
    parts["xl/worksheets/sheet1.xml"] = sheet
    override = f'<Override PartName="/xl/sharedStrings.xml" ContentType="{content_type}"/></Types>'
    parts["[Content_Types].xml"] = (
        parts["[Content_Types].xml"].decode().replace("</Types>", override)
    )
    with zipfile.ZipFile(tmp_path / "x.xlsx", "w") as workbook:
        for name, content in parts.items():
            workbook.writestr(name, content)
    assert [record.text for record in read_records(tmp_path / "x.xlsx")] == [
        "雨😀\r_x000D_と_x0041_"
    ]


@pytest.mark.parametrize("column", [None, "本文"])
def test_dates_that_python_cannot_represent_do_not_fail_a_parquet_file(tmp_path, column):
    days = pa.array([3_000_000, 0], pa.date32())
    nested = pa.ListArray.from_arrays([0, 1, 2], pa.StructArray.from_arrays([days], ["day"]))
    pq.write_table(pa.table({"day": days, "log": nested, "本文": [A, B]}), tmp_path / "x.parquet")
    assert list(Corpus.read(tmp_path, column=column)) == list(Corpus.from_texts([A, B]))
    fields = list(read_records(tmp_path, column=column))[1].fields
    assert (str(fields["day"]), str(fields["log"][0]["day"])) == ("1970-01-01", "1970-01-01")

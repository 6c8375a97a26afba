import csv
import io
import json
import os
import sys

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import NewslmError
from newslm.data import read_records

A, B = "首相は会見を開いた。", "<b>感染者</b>が増えた。"
ROWS = [{"id": 1, "body": A, "tags": ["都"]}, {"id": 2}, {"id": 3, "body": B}]


@pytest.fixture
def read_file(tmp_path):
    def read_file(name, text, **options):
        (tmp_path / name).write_text(text, "utf-8", newline="")
        return [(record.fields, record.text) for record in read_records(tmp_path / name, **options)]

    return read_file


@pytest.mark.parametrize("column", [None, "body"])
def test_json_records_keep_their_fields_and_their_markup(read_file, column):
    actual = read_file("x.jsonl", "\n".join(map(json.dumps, ROWS)), column=column)
    assert actual == list(zip(ROWS, [A, None, B], strict=True))


def test_the_records_of_a_wrapper_are_the_objects_inside_it(read_file):
    actual = read_file("x.json", json.dumps({"status": "ok", "articles": ROWS}))
    assert actual == [({"status": "ok"} | row, row.get("body")) for row in ROWS]


def test_rows_of_a_table_and_lines_of_text_are_records(read_file):
    assert read_file("x.csv", f"id,本文\r\n1,{A}\r\n") == [({"id": "1", "本文": A}, A)]
    assert read_file("x.txt", f"{A}\r\n\r\n{B}") == [({}, A), ({}, ""), ({}, B)]


@pytest.mark.parametrize(
    ("payload", "column"),
    [(f"{A}\n", None), (f"id,body\n1,{A}\n", "body"), (json.dumps(ROWS[0]) + "\n", "body")],
    ids=["lines", "table", "JSON Lines"],
)
def test_a_record_on_a_pipe_is_yielded_before_the_pipe_closes(monkeypatch, payload, column):
    read_fd, write_fd = os.pipe()
    with os.fdopen(read_fd) as pipe, os.fdopen(write_fd, "wb", buffering=0) as sender:
        monkeypatch.setattr(sys, "stdin", pipe)
        sender.write(payload.encode())
        records = read_records("-", column=column)
        assert next(records).text == A
        sender.close()
        assert list(records) == []
        assert not pipe.closed


def test_undecodable_standard_input_is_rejected_with_its_line_number(monkeypatch):
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(f"a\n{A}".encode("cp932"))))
    with pytest.raises(NewslmError, match=r"standard input is not in UTF-8: line 2.*--encoding"):
        list(read_records(None))


@pytest.mark.parametrize("column", [None, "本文"])
def test_every_row_of_a_table_is_a_record_with_unmodified_fields(read_file, column):
    rows = [
        [" 1", f" {A} ", "a\r\nb"],
        ["", "", ""],
        ["-", "-", "-"],
        ["2", "", " x"],
        ["3", "#N/A", ""],
        header := ["id", "本文", "note "],
    ]
    csv.writer(file := io.StringIO()).writerows([header, *rows])
    fields, texts = zip(*read_file("x.csv", file.getvalue(), column=column), strict=True)
    assert list(fields) == [dict(zip(header, row, strict=True)) for row in rows]
    assert texts == (f" {A} ", "", "", "", "", "")


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(st.lists(st.text('雨,;"\r\n\t -1', max_size=5), min_size=3, max_size=3), min_size=1)
)
def test_arbitrary_csv_fields_are_preserved(tmp_path_factory, rows):
    path = tmp_path_factory.getbasetemp() / "fields.csv"
    with path.open("w", encoding="utf-8", newline="") as file:
        csv.writer(file).writerows([["id", "text", "note"], *rows])
    assert [list(record.fields.values()) for record in read_records(path, column="text")] == rows


@pytest.mark.parametrize("row_count", [1, 2])
def test_a_record_with_several_matches_keeps_its_fields(read_file, row_count):
    row = {"id": 7, "replies": [{"id": 1, "text": A}, {"id": 2, "text": B}]}
    actual = read_file("x.jsonl", f"{json.dumps(row)}\n" * row_count, column="text")
    assert actual == [(row | {"text": A}, A), (row | {"text": B}, B)] * row_count

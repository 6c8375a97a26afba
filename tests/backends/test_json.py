import json

import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import Corpus, NewslmError

A, B = "首相は会見を開き、対策を説明した。", "東京都では感染者が再び増えている。"
RECORDS = [{"id": 1, "題": "会見", "body": A}, {"body": None}, {"Body ": B, "tags": ["都"]}]


@pytest.fixture(scope="module")
def read_json(tmp_path_factory):
    path = tmp_path_factory.mktemp("json") / "x.json"

    def read_json(text, **options):
        path.write_text(text, encoding="utf-8")
        return Corpus.read(path, **options)

    return read_json


LAYOUTS = {
    "an array": json.dumps(RECORDS, indent=2, ensure_ascii=False),
    "lines": "// exported\r\n" + "\r\n\r\n".join(map(json.dumps, RECORDS)),
    "a wrapper": json.dumps({"status": "ok", "articles": RECORDS}),
    "nested fields": json.dumps([{"article": record} for record in RECORDS]),
    "paragraphs": json.dumps([{"body": [A]}, {"body": []}, {"body": [B]}]),
    "objects one after another": "\n".join(json.dumps(record, indent=1) for record in RECORDS),
    "keyed by id": json.dumps({"a1": {"body": A}, "a2": {"body": B}}),
    "keyed by id, with a count": json.dumps({"n": 2, "a1": {"body": A}, "a2": {"body": B}}),
    "keyed by name": json.dumps({"会見": {"body": A, "id": 1}, "増加": {"body": B, "id": 2}}),
    "keyed by date": json.dumps({"2020-04-01": RECORDS[:2], "2020-04-02": RECORDS[2:]}),
    "keyed by year and id": json.dumps({"2020": {"1": {"body": A}}, "2021": {"2": {"body": B}}}),
    "keyed inside a wrapper": json.dumps({"n": 2, "items": {"7": {"body": A}, "8": {"body": B}}}),
    "keyed by date inside an array": json.dumps([{"4/1": RECORDS[:2], "4/2": RECORDS[2:]}]),
    "one date per line": json.dumps({"4/1": RECORDS[:2]}) + "\n" + json.dumps({"4/2": RECORDS[2:]}),
    "keyed by section": json.dumps([{"政治": [{"body": A}], "社会": [{"body": B}], "科学": []}]),
    "lists of cells": json.dumps({"題": ["会見", "増加"], "body": [A, B]}),
}


@pytest.mark.parametrize("column", [None, "BODY"])
@pytest.mark.parametrize("layout", LAYOUTS)
def test_every_layout_gives_the_same_documents(read_json, layout, column):
    corpus = read_json(LAYOUTS[layout], column=column)
    assert (list(corpus), corpus.num_documents) == (list(Corpus.from_texts([A, B])), 2)


@pytest.mark.parametrize("orient", ["columns", "index", "records", "split", "table", "values"])
@pytest.mark.parametrize("index", [[0, 1], ["kaiken", "zouka"]])
@pytest.mark.parametrize("names", [["題", "body"], ["甲", "乙"], [0, 1]])
def test_every_layout_of_a_data_frame_gives_its_rows(read_json, orient, index, names):
    frame = pd.DataFrame([["首相が会見", A], ["感染者が増加", B]], index, names)
    corpus = read_json(frame.to_json(orient=orient))
    assert (list(corpus), corpus.num_documents) == (list(Corpus.from_texts([A, B])), 2)


@pytest.mark.parametrize("orient", ["index", "records", "split", "table"])
@pytest.mark.parametrize("index", [[0, 1], ["kaiken", "zouka"]])
def test_every_layout_of_a_series_gives_all_its_texts(read_json, orient, index):
    corpus = read_json(pd.Series([A, B * 5], index).to_json(orient=orient))
    assert list(corpus) == list(Corpus.from_texts([A, B * 5]))


@pytest.mark.parametrize("wrap", [str, lambda text: {"body": text}])
def test_keyed_articles_beside_a_title_are_ambiguous(read_json, wrap):
    with pytest.raises(NewslmError, match=r"several columns.*会見.*増加"):
        read_json(json.dumps({"title": "記事集", "会見": wrap(A), "増加": wrap(B * 9)}))


def test_one_object_is_one_article(read_json):
    assert list(read_json(json.dumps({"題": "会見", "段落": [A, B]}))) == list(
        Corpus.from_texts(A + B)
    )


KEYS = st.sampled_from(["body", "1", "2", "columns", "data", "index", "name", "schema", "", "甲"])
VALUES = st.recursive(
    st.sampled_from([A, "雨", "雨 だ 。", "", "['雨']", None, 1, 2.5, True]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=10,
)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(VALUES, min_size=1, max_size=2), st.sampled_from([None, "body", "1"]))
def test_arbitrary_json_raises_no_unexpected_exception(read_json, values, column):
    try:
        assert len(read_json("\n".join(map(json.dumps, values)), column=column))
    except NewslmError as error:
        assert "Error" not in str(error)


def test_bare_strings_are_raw_text_and_lists_of_morphemes_are_pretokenized(read_json):
    assert list(read_json(json.dumps([A, B]))) == list(Corpus.from_texts([A, B]))
    sentences = [["緊急事態", "だ"], ["Ｇ７", "。"]]
    assert list(read_json(json.dumps(sentences))) == sentences


@pytest.mark.parametrize(
    ("text", "column", "message"),
    [
        (json.dumps([{"要約": A, "本文": B}]), None, "several columns.*要約, 本文"),
        (LAYOUTS["an array"], "本文", "expected one of id, 題, body, Body , tags"),
        ('{"body": "あ"}\n{"body": "い', None, "line 2"),
        ('{"body": "あ"}\n' * 9 + '{"body" "い"}\n{"body": "う"}', None, "line 10, character 9"),
        ('["あ",]', None, "trailing comma"),
        ('["首相\\ud83d"]', None, "lone surrogate"),
        ("[" * 100_000, None, "nested too deeply"),
    ],
    ids=[
        "two fields",
        "absent",
        "truncated",
        "invalid line",
        "comma",
        "surrogate",
        "deep",
    ],
)
def test_ambiguous_or_invalid_json_is_rejected(read_json, text, column, message):
    with pytest.raises(NewslmError, match=f"x.json.*{message}"):
        read_json(text, column=column)


def test_column_selects_the_field_under_every_key(read_json):
    value = {"count": 2, "政治": [{"title": A, "id": 1}], "社会": {"top": {"title": B}}}
    assert list(read_json(json.dumps(value), column="title")) == list(Corpus.from_texts([A, B]))


def test_a_top_level_field_excludes_nested_fields_of_the_same_name(read_json, caplog):
    text = json.dumps([{"text": A, "quoted": {"text": B}}, {"quoted": {"text": B}}])
    assert list(read_json(text, column="text")) == list(Corpus.from_texts(A))
    assert "excludes quoted.text" in caplog.text
    assert list(read_json(text, column="quoted.text")) == list(Corpus.from_texts([B, B]))

import json
import shutil

import pandas as pd
import polars as pl
import pytest

from newslm import Corpus, NewslmError
from newslm.data import MissingLabelColumnError, read_records, stats

TEXTS = ["雨が降った。傘が売れた。", "試合に勝った。", "新駅が開業した。", "風が吹いた。"]
FRAME = pd.DataFrame({"section": [10, 2, None, 10], "本文": TEXTS})
WRITERS = {
    "x.csv": FRAME.to_csv,
    "x.xlsx": FRAME.to_excel,
    "x.parquet": FRAME.to_parquet,
    "columns.json": FRAME.to_json,
    "split.json": lambda path: FRAME.to_json(path, orient="split"),
    "x.jsonl": lambda path: FRAME.to_json(path, orient="records", lines=True),
}


def get_labels(corpus):
    return [(None, *corpus.labels)[label_id] for label_id in corpus.label_ids]


@pytest.mark.parametrize("column", [None, "本文"])
@pytest.mark.parametrize("name", WRITERS)
def test_integer_labels_are_the_same_in_every_format(tmp_path, name, column):
    WRITERS[name](tmp_path / name)
    corpus = Corpus.read(tmp_path, column=column, label_column="Section")
    assert (corpus.labels, corpus.label_ids.tolist()) == (("10", "2"), [1, 1, 2, 0, 1])
    records = read_records(tmp_path, column=column, label_column="section")
    assert [record.label for record in records] == ["10", "2", None, "10"]


@pytest.mark.parametrize(
    "frame",
    [FRAME, FRAME.convert_dtypes(), FRAME.astype({"section": "category"}), pl.from_pandas(FRAME)],
    ids=["float", "nullable", "categorical", "polars"],
)
def test_a_data_frame_provides_labels(frame):
    assert get_labels(Corpus.read(frame, label_column="section")) == ["10", "10", "2", None, "10"]


@pytest.mark.parametrize(
    ("value", "label_column"),
    [
        ([{"tag": " 天気", "text": "雨。"}, {"tag": "野球", "text": "勝ち。"}], "tag"),
        ([{"tag": ["天気"], "text": "雨。"}, {"tag": ["野球"], "text": "勝ち。"}], "tag"),
        ([{"a": {"tag": "天気"}, "text": "雨。"}, {"a": {"tag": "野球"}, "text": "勝ち。"}], "tag"),
        ({"天気": [{"text": "雨。"}], "野球": [{"text": "勝ち。"}]}, "key"),
        ({"items": [{"tag": "天気", "text": "雨。"}, {"text": "勝ち。"}], "tag": "野球"}, "tag"),
        ([{"tag": "野球", "items": [{"text": "雨。", "tag": "天気"}, {"text": "勝ち。"}]}], "tag"),
    ],
    ids=["flat", "list", "nested", "key", "wrapper", "enclosing record"],
)
def test_json_labels_are_found_at_any_depth(tmp_path, value, label_column):
    (tmp_path / "x.json").write_text(json.dumps(value))
    corpus = Corpus.read(tmp_path, column="text", label_column=label_column)
    assert get_labels(corpus) == ["天気", "野球"]


def test_the_label_column_is_never_inferred_as_the_text():
    data = {"分野": ["国際政治と経済", "科学技術と医療"], "題": ["会見", "新薬"]}
    assert list(Corpus.read(data, label_column="分野")) == [["会見"], ["新薬"]]


@pytest.mark.parametrize("archive_format", [None, "zip", "gztar"])
def test_label_from_directory_uses_the_parent_directory(tmp_path, archive_format):
    for name, text in ("野球/1.txt", "勝った。"), ("天気/1.csv", "本文\n雨だ。\n風だ。"):
        (path := tmp_path / "news" / name).parent.mkdir(parents=True)
        path.write_text(text, "utf-8")
        path.with_name("LICENSE.txt").write_text("利用条件だ。", "utf-8")
    source = tmp_path / "news"
    if archive_format:
        source = shutil.make_archive(str(source), archive_format, tmp_path, "news")
    assert get_labels(Corpus.read(source, label_from_directory=True)) == ["天気", "天気", "野球"]


def test_subsets_keep_the_label_of_each_sentence():
    texts = [f"第{number % 30}報だ。" for number in range(40)]
    corpus = Corpus.read({"text": texts, "tag": [text[-4] for text in texts]}, label_column="tag")
    for subset in corpus.deduplicated(), *corpus.split(0.2):
        assert subset.labels == corpus.labels
        assert get_labels(subset) == ["".join(sentence)[-4] for sentence in subset]
    restricted = corpus.restrict_labels(["2", "unknown"])
    assert (restricted.labels, get_labels(restricted)[:4]) == (("2",), [None, None, "2", None])
    assert stats(restricted).labels == {"2": 4}


def test_an_id_column_is_rejected_before_the_rest_is_read(tmp_path):
    rows = "".join(f"{number},雨だ。\n" for number in range(60_000))
    (tmp_path / "x.csv").write_text(f'id,本文\n{rows}1,"unterminated', "utf-8")
    with pytest.raises(NewslmError, match="more than 1,000 distinct labels"):
        Corpus.read(tmp_path, label_column="id")
    limit = {"id": list(range(1000)), "本文": ["雨だ。"] * 1000}
    assert len(Corpus.read(limit, label_column="id").labels) == 1000


def test_a_missing_label_column_is_rejected(tmp_path):
    with pytest.raises(MissingLabelColumnError, match="expected one of section, 本文"):
        Corpus.read(FRAME, label_column="genre")
    (tmp_path / "x.txt").write_text("雨だ。", "utf-8")
    with pytest.raises(MissingLabelColumnError, match="label_from_directory"):
        Corpus.read(tmp_path, label_column="genre")


def test_several_labels_for_one_record_are_rejected():
    with pytest.raises(NewslmError, match="several labels"):
        Corpus.read({"text": ["雨だ。"], "tags": [["天気", "社会"]]}, label_column="tags")

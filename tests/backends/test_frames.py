import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pyarrow.dataset
import pytest

from newslm import Corpus, NewslmError, Vocabulary
from newslm.data import is_in_memory, iter_texts

A, B = "首相は会見を開き、対策を説明した。", "東京都では感染者が再び増えている。"
COLUMNS = {"id": [1, 2, 3], "見出し": ["会見", "休刊", "増加"], "本文": [A, None, B]}


class Dataset:
    """The part of the Hugging Face dataset interface that newslm uses."""

    column_names = tuple(COLUMNS)

    def __iter__(self):
        return iter(pa.table(COLUMNS).to_pylist())


DATA = {
    "pandas frame": pd.DataFrame(COLUMNS),
    "pandas frame with NA": pd.DataFrame(COLUMNS).convert_dtypes(),
    "pandas series": pd.DataFrame(COLUMNS)["本文"],
    "polars frame": pl.DataFrame(COLUMNS),
    "polars lazy frame": pl.LazyFrame(COLUMNS),
    "polars series": pl.DataFrame(COLUMNS)["本文"],
    "Arrow table": pa.table(COLUMNS),
    "Arrow column": pa.table(COLUMNS)["本文"],
    "Arrow record batch": pa.record_batch(COLUMNS),
    "Arrow dataset": pyarrow.dataset.dataset(pa.table(COLUMNS)),
    "dataset": Dataset(),
    "dict of lists": COLUMNS,
}


@pytest.mark.parametrize("column", [None, "本文"])
@pytest.mark.parametrize("name", DATA)
def test_data_in_memory_gives_its_text_column(name, column):
    data, expected = DATA[name], Corpus.from_texts([A, B])
    assert list(iter_texts(data, column)) == [A, None, B]
    for read in Corpus.read, Corpus.from_texts, Vocabulary.build(expected).read:
        corpus = read(data, column=column)
        assert (list(corpus), corpus.num_documents) == (list(expected), 2)


def test_a_column_of_arrays_is_pretokenized():
    sentences = [["緊急事態", "だ"], ["雨", "。"]]
    corpus = Corpus.read(pd.DataFrame({"words": list(map(np.array, sentences))}))
    assert (list(corpus), corpus.ready) == (sentences, True)


def test_a_series_of_paths_is_read_as_files(tmp_path):
    (tmp_path / "x.txt").write_text(A, "utf-8")
    paths = [str(tmp_path / "x.txt")]
    assert not any(map(is_in_memory, [paths, paths[0], tmp_path, pd.Series(paths), iter(paths)]))
    assert list(Corpus.read(pd.Series(paths))) == list(Corpus.from_texts(A))


@pytest.mark.parametrize(
    ("source", "message"),
    [
        ([A, B], "Corpus.from_texts"),
        ([A * 500], "Corpus.from_texts"),
        (pd.DataFrame({"要約": [A], "本文": [B]}), "DataFrame has several columns.*要約, 本文"),
        (pd.DataFrame({"id": [1, 2]}), "no text"),
        ({"train": Dataset(), "test": Dataset()}, "train, test; pass one split"),
    ],
)
def test_ambiguous_or_invalid_data_is_rejected(source, message):
    with pytest.raises(NewslmError, match=message):
        Corpus.read(source)


def test_an_arrow_batch_reader_gives_its_text_column():
    assert list(Corpus.read(pa.table(COLUMNS).to_reader(2))) == list(Corpus.from_texts([A, B]))

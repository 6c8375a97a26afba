import os
import sys
import tracemalloc
from pathlib import Path

import numpy as np
import pytest

from newslm import Corpus, LanguageModel, NewslmError, Vocabulary
from newslm.backends import text as text_backend
from newslm.text import TokenizerConfig

ARTICLE = "https://a.example/1\n2020-04-01 09:00\n題\n<p>一つ目だ。二つ目だ。</p>\n"


@pytest.fixture
def write_file(tmp_path):
    def write_file(text, name="x.txt"):
        (tmp_path / name).write_text(text, "utf-8")
        return tmp_path / name

    return write_file


def join_sentences(corpus):
    return [corpus.tokenizer_config.join(sentence) for sentence in corpus]


def test_cleaning_is_enabled_by_default(write_file):
    assert join_sentences(Corpus.read(write_file(ARTICLE))) == ["題", "一つ目だ。", "二つ目だ。"]
    assert "".join(
        join_sentences(Corpus.read(write_file(ARTICLE), clean=False))
    ) == ARTICLE.replace("\n", "")


def test_notices_in_a_directory_are_skipped_by_default(write_file, tmp_path, caplog):
    for name in "README.txt", "LICENSE", "changes.txt":
        write_file("お知らせだ。", name)
    write_file("記事だ。")
    assert (
        join_sentences(Corpus.read(tmp_path))
        == join_sentences(Corpus.read(tmp_path / "*"))
        == ["記事だ。"]
    )
    assert "README, LICENSE and CHANGES files (3)" in caplog.text
    assert len(Corpus.read(tmp_path, clean=False)) == 4
    assert join_sentences(Corpus.read(tmp_path / "README.txt")) == ["お知らせだ。"]


@pytest.mark.parametrize("clean", [True, False])
def test_a_stored_vocabulary_reads_with_its_original_options(write_file, clean):
    corpus = Corpus.read(write_file(ARTICLE), clean=clean)
    vocab = Vocabulary.from_dict(Vocabulary.build(corpus).to_dict())
    assert list(vocab.read(write_file(ARTICLE))) == list(corpus)
    other = Corpus.read(write_file(ARTICLE), clean=not clean)
    assert list(vocab.read(write_file(ARTICLE), clean=not clean)) == list(other)


def test_a_format_1_vocabulary_reads_with_tokenizer_revision_1(write_file):
    model = LanguageModel.load(Path(__file__).parents[1] / "formats/1/model.safetensors")
    corpus = model.vocab.read(write_file("<br>結果は 良好．次だ。"))
    assert list(corpus) == [["<", "br", ">", "結果", "は", "良好", ".", "次", "だ", "。"]]


def test_sentences_follow_each_other_only_inside_a_document(write_file):
    doc = '<doc id="{}" url="u" title="t">\n{}\n</doc>\n'
    corpus = Corpus.read(
        write_file(doc.format(1, "甲だ。乙だ。") + doc.format(2, "丙だ。甲だ。丁だ。"))
    )
    assert (corpus.num_documents, corpus.follows.tolist()) == (2, [0, 1, 0, 1, 1])
    distinct = corpus.deduplicated()
    assert (distinct.num_documents, distinct.follows.tolist()) == (2, [0, 1, 0, 0])
    rest = corpus.select(np.arange(5) != 2)
    assert (rest.num_documents, rest.follows.tolist()) == (2, [0, 1, 0, 1])


@pytest.mark.parametrize("separator", ["\n", ""])
def test_a_file_read_in_parts_is_the_same_one_document(write_file, monkeypatch, separator):
    path = write_file(separator.join(f"感染者は{number}人だった。" for number in range(300)))
    whole = Corpus.read(path)
    monkeypatch.setattr(text_backend, "BLOCK_CHARS", 100)
    parts = Corpus.read(path)
    assert (list(parts), parts.num_documents, parts.follows[1:].all()) == (list(whole), 1, True)


@pytest.mark.parametrize(
    ("name", "template"), [("x.txt", "{}\n"), ("x.jsonl", '{{"text": "{}"}}\n')]
)
def test_memory_does_not_grow_with_the_text_of_a_file(write_file, monkeypatch, name, template):
    monkeypatch.setattr(text_backend, "BLOCK_CHARS", 10_000)
    path = write_file(template.format("あ" * 500) * 12_000, name)
    Corpus.read(write_file("準備 だ", "first.txt"), tokenizer="whitespace")
    tracemalloc.start()
    try:
        assert len(Corpus.read(path, tokenizer="whitespace")) == 12_000
        assert tracemalloc.get_traced_memory()[1] < path.stat().st_size / 3
    finally:
        tracemalloc.stop()


@pytest.mark.skipif(sys.platform != "linux", reason="counts open files in /proc")
@pytest.mark.parametrize(
    ("name", "line"),
    [("x.txt", "x = f(1);"), ("x.csv", "1,雨だ。,風だ。"), ("x.jsonl", '{"a" 1}')],
)
def test_a_rejected_file_is_closed_while_its_exception_is_referenced(write_file, name, line):
    path = write_file(f"{line}\n" * 200_000, name)
    before = set(os.listdir("/proc/self/fd"))  # noqa: PTH208
    with pytest.raises(NewslmError) as exc_info:
        Corpus.read(path, tokenizer="char")
    assert name in str(exc_info.value)
    assert set(os.listdir("/proc/self/fd")) <= before  # noqa: PTH208


@pytest.mark.parametrize(
    "marked",
    [
        "雨 だ 。 | 風 だ 。 | 雪",
        "雨 だ。 | 風 だ。",
        "「 雨 だ 。 風 だ 。 」 と 言っ た 。",
        "モーニング娘。 の 歌 だ 。",
        "雨 だ 。 雪",
    ],
)
def test_wakati_lines_with_several_sentences_are_split(write_file, marked):
    path = write_file(marked.replace("| ", ""))
    assert list(Corpus.read(path, tokenizer="whitespace")) == [s.split() for s in marked.split("|")]
    assert len(Corpus.read(path, tokenizer="whitespace", clean=False)) == 1


def test_a_full_stop_inside_a_wakati_morpheme_splits_it():
    corpus = Corpus.from_texts("雨 だ。風 だ 。", tokenizer="whitespace")
    assert list(corpus) == [["雨", "だ。"], ["風", "だ", "。"]]


def test_spaces_survive_a_round_trip_through_wakati_text(tmp_path, caplog):
    corpus = Corpus.from_texts("朝刊 Windows 11 を特集")
    corpus.save(tmp_path / "x.txt")
    again = Corpus.read(tmp_path / "x.txt", tokenizer="whitespace")
    assert (join_sentences(again), again.tokenizer_config) == (
        ["朝刊 Windows 11 を特集"],
        TokenizerConfig(),
    )
    assert not caplog.text

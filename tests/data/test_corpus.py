import subprocess
import sys

import numpy as np
import pytest

from newslm import Corpus, NewslmError
from newslm.data import hash_sentence
from newslm.text import TokenizerConfig

UNUSUAL_SENTENCES = [["Ｇ７", "　", "。", "次"], ["New York", "<s>"], ["Ｇ７", "　", "。", "次"]]


def test_raw_text_is_normalized_split_and_tokenized():
    corpus = Corpus.from_texts(["首相は会見を開いた。ｺﾛﾅだ。\n見出し", ""])
    first = ["首相", "は", "会見", "を", "開い", "た", "。"]
    assert list(corpus) == [first, ["コロナ", "だ", "。"], ["見出し"]]
    assert (corpus.ready, corpus.tokenizer_config) == (False, TokenizerConfig("mecab"))


def test_pretokenized_sentences_are_unmodified():
    corpus = Corpus.from_morphemes([*UNUSUAL_SENTENCES, []])
    assert list(corpus) == [*UNUSUAL_SENTENCES, []]
    assert (corpus.ready, corpus.tokenizer_config) == (True, TokenizerConfig())
    assert Corpus.of(corpus) is corpus


def test_iteration_indexing_and_the_flat_arrays_agree():
    sentences = [[str(i % 7)] * (i % 4) for i in range(2500)]
    corpus = Corpus.of(iter(sentences))
    assert list(corpus) == corpus[:] == sentences
    assert corpus[-1] == sentences[-1]
    assert (corpus.codes.dtype, corpus.offsets.dtype) == (np.int32, np.int64)
    assert [corpus.words[code] for code in corpus.codes] == [m for s in sentences for m in s]
    assert corpus.fingerprints().tolist() == [hash_sentence(sentence) for sentence in sentences]


@pytest.mark.parametrize(
    ("invalid", "message"),
    [
        (["首相は会見した。"], "Corpus.from_texts"),
        ("news.txt", "Corpus.read"),
        ([["首相"], None], "sentence 2"),
        ([["首相", 7]], "type int"),
        ([["\ud83d"]], "surrogate"),
    ],
)
def test_values_other_than_morpheme_lists_are_rejected(invalid, message):
    with pytest.raises(NewslmError, match=message):
        Corpus.of(invalid)


def test_the_error_for_a_missing_text_gives_its_index():
    with pytest.raises(NewslmError, match="text 2 is of type float"):
        Corpus.from_texts(["首相", float("nan")])


def test_deduplication_keeps_the_order_and_drops_unused_words():
    corpus = Corpus.of([["b"], ["a", "c"], ["b"], ["ac"], ["d"]])
    assert list(corpus.deduplicated()) == [["b"], ["a", "c"], ["d"]]
    rest = corpus.without([["b"], ["ac"]])
    assert (list(rest), rest.words) == ([["d"]], ["d"])


@pytest.mark.parametrize("name", ["x.pickle", "x.pkl.gz"])
def test_a_saved_pickle_round_trips(tmp_path, name):
    Corpus.of(UNUSUAL_SENTENCES).save(tmp_path / name)
    assert list(Corpus.read(tmp_path / name)) == UNUSUAL_SENTENCES


def test_saved_text_escapes_whitespace_with_a_warning(tmp_path, caplog):
    Corpus.of(UNUSUAL_SENTENCES).save(tmp_path / "x.txt")
    corpus = Corpus.read(tmp_path / "x.txt", tokenizer="whitespace")
    assert list(corpus) == [UNUSUAL_SENTENCES[0], ["New▁York", "<s>"], UNUSUAL_SENTENCES[2]]
    assert (corpus.ready, corpus.tokenizer_config) == (True, TokenizerConfig())
    assert "New York" in caplog.text


@pytest.mark.parametrize(
    ("text", "options", "warning"),
    [
        ("首相 は 会見 し た 。\n", {}, "use tokenizer='whitespace'"),
        ("首相は会見した。\n", {"tokenizer": "whitespace"}, "use tokenizer='mecab'"),
        ("3 人\n", {"tokenizer": "whitespace", "fold_digits": True}, "is not applied"),
        ("首相は会見した。\n", {"column": "本文"}, "without columns"),
    ],
)
def test_options_that_do_not_match_the_file_log_a_warning(tmp_path, caplog, text, options, warning):
    (tmp_path / "x.txt").write_text(text * 30, encoding="utf-8")
    Corpus.read(tmp_path / "x.txt", **options)
    assert warning in caplog.text


@pytest.mark.parametrize(
    "text",
    ["前半\0後半。", "a1" * 100_000, "前" + " " * 70_000 + "後", "「(" * 20_000 + "文。" * 20_000],
    ids=["NUL", "a1a1", "spaces", "brackets"],
)
def test_text_that_would_truncate_or_crash_mecab_is_read_completely(tmp_path, text):
    (tmp_path / "x.txt").write_text(text, encoding="utf-8")
    actual = "".join(map("".join, Corpus.read(tmp_path / "x.txt")))
    assert actual == " ".join(text.replace("\0", " ").split())


def test_reading_text_never_imports_torch():
    code = "import sys, newslm; newslm.Corpus.from_texts('首相'); sys.exit('torch' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_document_and_line_ids_stay_consecutive_after_selection():
    corpus = Corpus.from_texts(["一。二。\n三。", "四。", "五。\n六。"])
    assert corpus.document_ids.tolist() == [0, 0, 0, 1, 2, 2]
    assert corpus.line_ids.tolist() == [0, 0, 1, 2, 3, 4]
    selected = corpus.select(np.array([0, 1, 1, 0, 0, 1], bool))
    assert (selected.document_ids.tolist(), selected.line_ids.tolist()) == ([0, 0, 1], [0, 1, 2])

import gzip
import pickle

import pytest

from newslm import Corpus, NewslmError


@pytest.fixture
def directory(tmp_path):
    files = {
        "b.txt": "二".encode(),
        "a[1].TXT": "一".encode(),
        "sub/c.csv.gz": gzip.compress("id,本文\n1,三\n".encode()),
        "sub/empty.txt": b"",
        ".hidden.txt": "隠".encode(),
        ".git/d.txt": "隠".encode(),
        "photo.png": b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR\0\0\0\x81\0",
    }
    for name, data in files.items():
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).write_bytes(data)
    return tmp_path


def test_a_directory_is_read_in_order_and_skipped_files_are_reported(directory, caplog):
    (directory / "sub/loop").symlink_to(directory)
    assert list(Corpus.read(directory, column="本文")) == [["一"], ["二"], ["三"]]
    assert "photo.png" in caplog.text


def test_patterns_and_several_sources_keep_their_order(directory):
    corpus = Corpus.read([directory / "sub/**", str(directory / "b.*")], directory / "a[1].TXT")
    assert list(corpus) == [["三"], ["二"], ["一"]]
    assert corpus.num_documents == 3


def test_backend_overrides_the_extension(tmp_path):
    (tmp_path / "export.txt").write_text("id\t本文\n1\t首相\n", encoding="utf-16")
    assert list(Corpus.read(tmp_path / "export.txt", backend="table")) == [["首相"]]


def test_mixing_pretokenized_and_raw_sources_logs_a_warning(directory, caplog):
    Corpus.of([["緊急事態"]]).save(directory / "x.pickle")
    corpus = Corpus.read(directory / "x.pickle", directory / "b.txt")
    assert (list(corpus), corpus.ready) == ([["緊急事態"], ["二"]], False)
    assert "x.pickle is pre-tokenized" in caplog.text


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("nothing.txt", {}, "no file or directory .*nothing.txt"),
        ("*.json", {}, "no file or directory"),
        ("nothing.txt", {"backend": "text"}, "cannot read .*nothing.txt"),
        ("sub/empty.txt", {}, "no text in .*empty.txt"),
        ("photo.png", {}, "photo.png is corrupt, or is not text"),
        ("b.txt", {"backend": "sql"}, "no backend 'sql'.*json, markdown, parquet"),
        ("b.txt", {"label_column": "x", "label_from_directory": True}, "conflicts with"),
        ("b.txt", {"colum": "x"}, "did you mean 'column'"),
        ("b.txt", {"backend_options": {"delimiter": ";"}}, "no option 'delimiter'"),
    ],
)
def test_errors_name_the_invalid_source_or_option(directory, name, options, message):
    with pytest.raises(NewslmError, match=message):
        Corpus.read(directory / name, **options)


def test_an_unsupported_format_is_rejected_with_alternatives(tmp_path):
    (tmp_path / "news.docx").write_bytes(b"PK\3\4")
    with pytest.raises(NewslmError, match=r"news\.docx.*save it as text, CSV or JSON"):
        Corpus.read(tmp_path / "news.docx")


def test_pickles_and_json_lines_are_detected_by_content(tmp_path):
    (tmp_path / "wiki_00").write_text('{"id": "1", "text": "一"}\n{"text": "二"}', "utf-8")
    (tmp_path / "x.dump").write_bytes(pickle.dumps([["三"]]))
    (tmp_path / "y.txt").write_text("{四}", "utf-8")
    assert list(Corpus.read(tmp_path / "*")) == [["一"], ["二"], ["三"], ["{", "四", "}"]]

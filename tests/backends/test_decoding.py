import bz2
import gzip
import lzma

import pytest

from newslm import Corpus, NewslmError
from newslm.backends.decoding import read_lines
from newslm.backends.streams import zstd

TEXT = "首相は10〜20人の会合を開いた。\n気温は−5度で、ｺﾛﾅの感染者が増えた。\n東京都が発表\n"


@pytest.mark.parametrize("newline", ["\n", "\r\n", "\r"])
@pytest.mark.parametrize(
    "encoding", ["utf-8", "utf-8-sig", "utf-16", "cp932", "euc-jp", "iso2022_jp_ext"]
)
def test_every_encoding_and_newline_gives_the_same_morphemes(tmp_path, encoding, newline):
    (tmp_path / "x.txt").write_text(TEXT, encoding=encoding, newline=newline)
    assert list(Corpus.read(tmp_path / "x.txt")) == list(Corpus.from_texts(TEXT))


@pytest.mark.parametrize(
    ("text", "encoding"),
    [
        ("町の人々は少しずつ店に戻ってきた。", "cp932"),
        ("町の人々は少しずつ店に戻ってきた。", "euc-jp"),
        ("雨が降った。\n" * 30_000 + "ｺﾛﾅだ。", "iso2022_jp_ext"),
        ("雨が降った。", "iso2022_jp"),
    ],
    ids=["short CP932", "short EUC-JP", "late half-width kana", "short ISO-2022-JP"],
)
def test_files_that_mislead_detectors_are_read(tmp_path, text, encoding):
    (tmp_path / "x.txt").write_text(text, encoding=encoding)
    assert "".join(read_lines(str(tmp_path / "x.txt"))) == text


@pytest.mark.parametrize(
    ("extension", "module"), [("gz", gzip), ("bz2", bz2), ("xz", lzma), ("zst", zstd)]
)
def test_the_inner_extension_of_a_compressed_file_selects_the_backend(tmp_path, extension, module):
    (tmp_path / f"x.csv.{extension}").write_bytes(module.compress(f'id,本文\n1,"{TEXT}"'.encode()))
    assert list(Corpus.read(tmp_path)) == list(Corpus.from_texts(TEXT))


@pytest.mark.parametrize("encoding", ["utf-16-be", "utf-8"])
def test_a_given_encoding_is_used(tmp_path, encoding):
    (tmp_path / "x.txt").write_text("\ufeff首相 は\r\n会見", encoding=encoding, newline="")
    corpus = Corpus.read(tmp_path / "x.txt", encoding=encoding, tokenizer="whitespace")
    assert list(corpus) == [["首相", "は"], ["会見"]]


@pytest.mark.parametrize(
    ("data", "encoding", "message"),
    [
        (TEXT.encode()[:-2], None, "x.txt is corrupt: line 3"),
        (TEXT.encode() * 9000 + TEXT.encode("cp932"), None, "x.txt is corrupt: line 27001"),
        (TEXT.encode("cp932"), "utf-8", "x.txt is not in utf-8"),
        (TEXT.encode(), "klingon", "unknown encoding='klingon'"),
        (gzip.compress(TEXT.encode())[:-9], None, "x.txt is a corrupt gzip"),
    ],
    ids=[
        "truncated",
        "two encodings",
        "wrong encoding",
        "unknown encoding",
        "truncated gzip",
    ],
)
def test_undecodable_data_is_rejected(tmp_path, data, encoding, message):
    (tmp_path / "x.txt").write_bytes(data)
    with pytest.raises(NewslmError, match=message):
        Corpus.read(tmp_path / "x.txt", encoding=encoding)


EUC_TEXT = "町の朝市が再開し、多くの人が訪れた。"


@pytest.mark.parametrize(
    ("data", "encoding"),
    [
        (b"\xad\xa1\xfc\xe2\xf9\xf5" + EUC_TEXT.encode("euc_jp"), None),
        (b"\xad\xa1\xfc\xe2\xf9\xf5" + EUC_TEXT.encode("euc_jp"), "CP51932"),
        (b"\x1b$B-!|byu" + EUC_TEXT.encode("iso2022_jp"), None),
        (f"①髙﨑{EUC_TEXT}".encode("cp932"), "shift_jis"),
    ],
    ids=["EUC-JP", "CP51932", "ISO-2022-JP", "Shift_JIS"],
)
def test_windows_extension_characters_are_decoded(tmp_path, data, encoding):
    (tmp_path / "x.txt").write_bytes(data)
    assert "".join(read_lines(str(tmp_path / "x.txt"), encoding)) == f"①髙﨑{EUC_TEXT}"


def test_jis_x_0213_characters_outside_the_windows_rows_are_decoded(tmp_path):
    (tmp_path / "x.txt").write_text(text := f"{EUC_TEXT}𠮟ると𠂉か゚", "euc_jis_2004")
    assert "".join(read_lines(str(tmp_path / "x.txt"))) == text


def test_a_compressed_file_beyond_the_expansion_limit_is_rejected(tmp_path, monkeypatch):
    monkeypatch.setattr("newslm.backends.streams.MAX_EXPANSION_RATIO", 2)
    (tmp_path / "x.txt.zst").write_bytes(zstd.compress(b"a\n" * 2**21))
    with pytest.raises(NewslmError, match=r"x\.txt\.zst expands to over 2 MiB"):
        Corpus.read(tmp_path)

import gzip
import io
import tarfile
import zipfile

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import Corpus, NewslmError
from newslm.backends import archives
from newslm.backends.streams import zstd

MEMBERS = {
    "news/sub/c.csv.gz": gzip.compress("id,本文\n1,三\n".encode()),
    "news/z.txt": "二番目の記事です。".encode("cp932"),
    "./news/a.txt": "一".encode(),
    "news/README.txt": "説明".encode(),
    "news/photo.png": b"\x89PNG",
    "__MACOSX/news/._a.txt": b"\0\5\26\7",
}
EXPECTED = ["一", "二番目の記事です。", "三"]


def create_zip(members):
    with zipfile.ZipFile(buffer := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        for name, data in members.items():
            archive.writestr(name, data)
    return buffer.getvalue()


def create_tar(members):
    with tarfile.open(fileobj=(buffer := io.BytesIO()), mode="w") as archive:
        for name, data in members.items():
            info = tarfile.TarInfo(name)
            info.size = len(data)
            archive.addfile(info, io.BytesIO(data))
    return buffer.getvalue()


WRITERS = {
    "x.zip": create_zip,
    "x.tar": create_tar,
    "x.tgz": lambda members: gzip.compress(create_tar(members), mtime=0),
    "x.tar.zst": lambda members: zstd.compress(create_tar(members)),
    "nested.zip": lambda members: create_zip({"inner.zip": create_zip(members)}),
}


@pytest.mark.parametrize("name", WRITERS)
def test_an_archive_is_read_like_a_directory(read_sentences, tmp_path, caplog, name):
    assert read_sentences(name, WRITERS[name](MEMBERS)) == EXPECTED
    assert "photo.png" in caplog.text
    assert [path.name for path in tmp_path.iterdir()] == [name]


def test_members_share_one_text_column(read_sentences):
    members = {"1.json": '{"題": "速報", "記事": ""}', "2.json": '{"題": "雨", "記事": "雨だ。"}'}
    assert read_sentences("x.zip", create_zip(members)) == ["雨だ。"]


def test_cp932_member_names_are_decoded(tmp_path):
    data = create_zip({"XXXX/1.txt": "雨だ。"}).replace(b"XXXX/", "芸能\\".encode("cp932"))
    (tmp_path / "x.zip").write_bytes(data)
    assert Corpus.read(tmp_path, label_from_directory=True).labels == ("芸能",)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize(
    "members",
    [
        {"a.txt": b"a" * 2**21},
        {"a.txt.gz": gzip.compress(b"a" * 2**21)},
        {f"{number}.txt": b"" for number in range(1100)},
    ],
    ids=["large member", "compressed member", "many members"],
)
def test_an_archive_beyond_the_limit_is_rejected(read_sentences, monkeypatch, name, members):
    monkeypatch.setattr(archives, "MAX_EXPANDED_BYTES", 2**20)
    with pytest.raises(NewslmError, match=f"{name} expands to over 1 MiB"):
        read_sentences(name, WRITERS[name](members))


def test_a_declared_size_beyond_the_limit_is_rejected_without_reading_it(read_sentences):
    info = tarfile.TarInfo("a.txt")
    info.size = 2**32
    with pytest.raises(NewslmError, match="expands to over 256 MiB"):
        read_sentences("x.tar", info.tobuf())


def test_deeply_nested_archives_are_rejected(read_sentences):
    data = create_zip({"a.txt": "雨"})
    for _ in range(archives.MAX_DEPTH):
        data = create_zip({"inner.zip": data})
    with pytest.raises(NewslmError, match="nested over 3"):
        read_sentences("x.zip", data)


@pytest.mark.parametrize("name", WRITERS)
@pytest.mark.parametrize("fraction", [0.1, 0.3])
def test_a_truncated_archive_is_rejected(read_sentences, name, fraction):
    data = WRITERS[name](MEMBERS)
    with pytest.raises(NewslmError, match=f"{name}.* corrupt"):
        read_sentences(name, data[: int(fraction * len(data))])


@settings(derandomize=True, database=None, deadline=None, max_examples=150)
@given(st.sampled_from(list(WRITERS)), st.floats(0, 1), st.binary(min_size=1, max_size=4))
def test_corruption_raises_no_unexpected_exception(tmp_path_factory, name, fraction, noise):
    data = WRITERS[name](MEMBERS)
    offset = int(fraction * len(data))
    path = tmp_path_factory.getbasetemp() / name
    path.write_bytes(data[:offset] + noise + data[offset + len(noise) :])
    try:
        assert len(Corpus.read(path, tokenizer="char"))
    except NewslmError as error:
        assert name in str(error)

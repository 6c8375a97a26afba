import os
import stat
from pathlib import Path

import pytest

import newslm
from newslm import NewslmError
from newslm.utils.files import (
    check_log_output,
    check_writable,
    has_content,
    is_training_output,
    write_atomically,
)


def test_a_failed_write_leaves_only_the_original_file(tmp_path):
    path = tmp_path / "m"
    path.write_bytes(b"old")
    with pytest.raises(NewslmError, match="No space left"), write_atomically(path) as file:
        file.write(b"half")
        raise OSError(28, os.strerror(28))
    assert [entry.read_bytes() for entry in tmp_path.iterdir()] == [b"old"]


def test_replacing_a_file_keeps_its_permissions_and_symbolic_links(tmp_path):
    path, link = tmp_path / "m", tmp_path / "link"
    path.touch(0o640)
    link.symlink_to(path)
    with write_atomically(link) as file:
        file.write(b"new")
    assert (path.read_bytes(), stat.S_IMODE(path.stat().st_mode)) == (b"new", 0o640)


@pytest.mark.parametrize(
    ("name", "cause"), [(".", "is a directory"), ("no/m", "no directory"), ("x" * 300, "too long")]
)
def test_an_invalid_path_is_rejected_with_its_cause(tmp_path, name, cause):
    with pytest.raises(NewslmError, match=cause):
        check_writable(tmp_path / name)


def test_the_log_and_the_model_of_a_real_run_are_recognized(toy_sentences, tmp_path):
    """Fails if the first two fields of a log record are renamed or reordered."""
    log_file, out = tmp_path / "log.jsonl", tmp_path / "model.safetensors"
    corpus = newslm.Corpus.from_morphemes(toy_sentences)
    newslm.train(corpus, epochs=1, hidden_dim=8, progress=False, log_file=log_file, out=out)
    assert is_training_output(log_file)
    assert is_training_output(out)
    check_log_output(log_file)


@pytest.mark.parametrize("epoch", ["1", "0.25", "5e-05"])
def test_a_log_of_an_earlier_release_is_recognized(tmp_path, epoch):
    path = tmp_path / "log.jsonl"
    path.write_text(f'{{"epoch": {epoch}, "step": 7, "seconds": 1.5}}\n')
    assert is_training_output(path)


def test_a_json_lines_corpus_is_not_accepted_as_a_log(tmp_path):
    path = tmp_path / "news.jsonl"
    path.write_text('{"epoch": 1586000000, "text": "Rain fell."}\n')
    assert not is_training_output(path)
    with pytest.raises(NewslmError, match="not a log"):
        check_log_output(path)


def deny_access(*args, **kwargs):
    raise PermissionError(13, "Access is denied")


@pytest.mark.parametrize(("method", "check"), [("touch", check_writable), ("stat", has_content)])
def test_a_permission_error_is_reported_immediately(tmp_path, monkeypatch, method, check):
    with monkeypatch.context() as patch, pytest.raises(NewslmError, match="Access is denied"):
        patch.setattr(Path, method, deny_access)
        check(tmp_path / "m")


def test_writing_succeeds_where_open_files_cannot_be_renamed_or_deleted(tmp_path, monkeypatch):
    """Simulates Windows with a virus scanner that keeps each new file open."""
    replace_file = Path.replace

    def replace_closed_file(source, target):
        return replace_file(source, target) if file.closed else deny_access()

    monkeypatch.setattr(Path, "replace", replace_closed_file)
    monkeypatch.setattr(Path, "unlink", deny_access)
    check_writable(tmp_path / "m")
    with write_atomically(tmp_path / "m") as file:
        file.write(b"new")
    assert (tmp_path / "m").read_bytes() == b"new"

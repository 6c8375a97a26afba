"""A job never loses its model, and never overwrites a file that the user needs."""

import shutil
import tempfile
from pathlib import Path

import pytest
import safetensors.torch
import torch

import newslm
from newslm import Callback, Corpus, LanguageModel, NewslmError
from newslm.cli.app import app
from newslm.workflows import train_with_history

TRAIN_OPTIONS = {"epochs": 1, "progress": False, "device": "cpu"}
NEW_MODEL_OPTIONS = TRAIN_OPTIONS | {"hidden_dim": 16}
NEW_TEXTS = [f"{day}日、パンダが東京に来た。" for day in range(1, 31)]


class RunAtEnd(Callback):
    def __init__(self, function):
        self.function = function

    def on_end(self, run):
        self.function()


def train_until_save_fails(source, out, break_output):
    with pytest.raises(NewslmError, match="cannot write") as caught:
        newslm.train(source, out=out, callbacks=[RunAtEnd(break_output)], **NEW_MODEL_OPTIONS)
    return caught.value


def assert_recovered(error, path):
    assert str(path) in str(error) and error.history.saved_to == path
    assert torch.equal(LanguageModel.load(path).embedding, error.model.embedding)


def test_a_failed_write_falls_back_to_the_same_directory(news_pickle, tmp_path):
    (tmp_path / "m.recovered.safetensors").write_text("an earlier run")
    out = tmp_path / "m.safetensors"
    error = train_until_save_fails(news_pickle, out, out.mkdir)
    assert_recovered(error, tmp_path / "m.recovered.new.safetensors")
    assert (tmp_path / "m.recovered.safetensors").read_text() == "an earlier run"


def test_a_removed_directory_falls_back_to_the_working_directory(
    news_pickle, tmp_path, monkeypatch
):
    monkeypatch.chdir(tmp_path)
    (volume := tmp_path / "volume").mkdir()
    error = train_until_save_fails(news_pickle, volume / "m.safetensors", volume.rmdir)
    assert_recovered(error, tmp_path / "m.recovered.safetensors")


@pytest.mark.parametrize("has_temporary_directory", [True, False])
def test_the_last_fallbacks_are_a_temporary_directory_and_the_error(
    news_pickle, tmp_path, monkeypatch, has_temporary_directory
):
    (volume := tmp_path / "volume").mkdir()
    monkeypatch.chdir(volume)
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path if has_temporary_directory else volume))
    error = train_until_save_fails(news_pickle, volume / "m", volume.rmdir)
    if has_temporary_directory:
        assert_recovered(error, *tmp_path.glob("newslm-*/m.recovered"))
    else:
        assert "error.model" in str(error) and error.model.trained


@pytest.fixture
def base_path(news_model, tmp_path):
    (tmp_path / "base").mkdir()
    return Path(shutil.copy(news_model, tmp_path / "base" / "model.safetensors"))


@pytest.fixture(scope="module")
def seen_corpus(news_file, news_model):
    corpus = Corpus.read(news_file)
    fingerprints = LanguageModel.load(news_model).fingerprints
    return corpus.select(fingerprints.contains(corpus.fingerprints()))


@pytest.mark.parametrize("alias", ["same", "directory", "symlink out", "symlink base", "hard link"])
def test_an_unvalidated_run_never_replaces_its_base(
    seen_corpus, base_path, news_model, tmp_path, alias, caplog
):
    link = tmp_path / "link.safetensors"
    (link.hardlink_to if alias == "hard link" else link.symlink_to)(base_path)
    init_from, out = {
        "same": (base_path, base_path),
        "directory": (base_path.parent, base_path),
        "symlink base": (link, base_path),
    }.get(alias, (base_path, link))
    model, history = train_with_history(seen_corpus, init_from=init_from, out=out, **TRAIN_OPTIONS)
    assert base_path.read_bytes() == link.read_bytes() == news_model.read_bytes()
    assert history.saved_to == out.with_suffix(".unvalidated.safetensors")
    assert torch.equal(LanguageModel.load(history.saved_to).embedding, model.embedding)
    assert str(history.saved_to) in caplog.text


@pytest.mark.parametrize(
    ("options", "is_replaced"),
    [({}, True), ({"valid_fraction": 0}, False), ({"valid": Corpus.from_texts(NEW_TEXTS)}, False)],
    ids=["held out", "no validation", "validation on the training text"],
)
def test_only_a_validated_run_replaces_its_base(base_path, news_model, options, is_replaced):
    corpus = Corpus.from_texts(NEW_TEXTS)
    newslm.train(corpus, init_from=base_path, out=base_path, **TRAIN_OPTIONS | options)
    assert (base_path.read_bytes() != news_model.read_bytes()) == is_replaced


def test_an_unvalidated_run_replaces_a_model_other_than_its_base(base_path, news_model):
    corpus = Corpus.from_texts(NEW_TEXTS)
    newslm.train(corpus, init_from=news_model, out=base_path, valid_fraction=0, **TRAIN_OPTIONS)
    assert "パンダ" in LanguageModel.load(base_path).vocab


def test_a_run_resumed_without_init_from_keeps_its_base(base_path, news_model, tmp_path):
    corpus = Corpus.from_texts(NEW_TEXTS)
    options = TRAIN_OPTIONS | {"checkpoint_dir": tmp_path / "run", "valid_fraction": 0}
    newslm.train(corpus, init_from=base_path, **options)
    newslm.train(corpus, out=base_path, resume=True, **options)
    assert base_path.read_bytes() == news_model.read_bytes()


def test_the_command_fails_if_out_was_not_written(base_path, news_file, capsys):
    paths = [str(news_file), "--init-from", str(base_path), "--out", str(base_path)]
    with pytest.raises(SystemExit, match="1"):
        app(["train", *paths, "--valid-fraction", "0", "--no-progress"])
    assert "model.unvalidated.safetensors" in capsys.readouterr().out


def test_a_model_replaces_a_model_but_no_other_safetensors_file(news_model, news_pickle, tmp_path):
    out = tmp_path / "m.safetensors"
    safetensors.torch.save_file({"weight": torch.ones(1)}, out, {"format": "pt"})
    with pytest.raises(NewslmError, match="not a model"):
        newslm.train(news_pickle, out=out, **NEW_MODEL_OPTIONS)
    assert list(safetensors.torch.load_file(out)) == ["weight"]
    out.write_bytes(news_model.read_bytes())
    newslm.train(news_pickle, out=out, **NEW_MODEL_OPTIONS)
    assert LanguageModel.load(out).config.hidden_dim == 16


@pytest.mark.parametrize("option", ["out", "log_file"])
def test_training_never_overwrites_its_source(news_file, tmp_path, monkeypatch, option):
    monkeypatch.setenv("HOME", str(tmp_path))
    source = Path(shutil.copy(news_file, tmp_path))
    with pytest.raises(NewslmError, match=f"{option} would overwrite"):
        newslm.train("~/*.txt", **{option: source}, **NEW_MODEL_OPTIONS)
    assert source.read_bytes() == news_file.read_bytes()


def test_outputs_inside_the_source_directory_do_not_block_a_resume(news_file, tmp_path):
    shutil.copy(news_file, tmp_path)
    names = {"out": "m", "log_file": "log.jsonl", "checkpoint_dir": "run"}
    options = {option: tmp_path / name for option, name in names.items()} | NEW_MODEL_OPTIONS
    first, second = (newslm.train(tmp_path, resume=True, **options) for _ in range(2))
    assert torch.equal(first.embedding, second.embedding)

"""Labels in `newslm.train`, `newslm.evaluate` and their commands."""

import json

import pandas as pd
import pytest
import torch

import newslm
from newslm import LanguageModel, NewslmError
from newslm.cli.app import app
from newslm.workflows import train_with_history

TRAIN_OPTIONS = {"epochs": 2, "progress": False, "device": "cpu"}
NEW_MODEL_OPTIONS = TRAIN_OPTIONS | {"hidden_dim": 16}
COLUMNS = {"column": "本文", "label_column": "section"}
TEMPLATES = {"sports": "投手は{}回に三振を奪った。", "it": "企業は{}台の端末を発売した。"}


def create_frame(numbers):
    rows = [(text.format(n), label) for n in numbers for label, text in TEMPLATES.items()]
    return pd.DataFrame(rows, columns=["本文", "section"])


TRAIN, VALID = create_frame(range(1, 60)), create_frame(range(60, 66))


@pytest.fixture(scope="module")
def labeled_run():
    options = NEW_MODEL_OPTIONS | {"epochs": 25, "batch_tokens": 128}
    return train_with_history(TRAIN, valid=VALID, **COLUMNS, **options)


def test_validation_and_evaluate_use_each_records_label(labeled_run):
    model, history = labeled_run
    assert model.labels == ("it", "sports")
    labeled = newslm.evaluate(model, VALID, **COLUMNS).bits_per_char
    assert labeled == pytest.approx(history.best_bits_per_char, abs=1e-3)
    assert labeled < newslm.evaluate(model, VALID, column="本文").bits_per_char


def test_label_overrides_each_records_label(labeled_run):
    model, sports = labeled_run[0], VALID[VALID["section"] == "sports"]
    own, correct, wrong = (
        newslm.evaluate(model, sports, label=label, **COLUMNS) for label in (None, "sports", "it")
    )
    assert own.perplexity == pytest.approx(correct.perplexity)
    assert correct.perplexity < wrong.perplexity
    with pytest.raises(NewslmError, match=r"weather.*it.*sports"):
        newslm.evaluate(model, "absent.txt", label="weather")


@pytest.mark.parametrize("kind", ["no label column", "unknown labels", "text file"])
def test_valid_without_usable_labels_is_validated_unlabeled(kind, tmp_path, caplog):
    (tmp_path / "valid.txt").write_text("\n".join(VALID["本文"]), "utf-8")
    valid = {
        "no label column": VALID[["本文"]],
        "unknown labels": VALID.assign(section="weather"),
        "text file": tmp_path / "valid.txt",
    }[kind]
    model, history = train_with_history(TRAIN, valid=valid, **COLUMNS, **NEW_MODEL_OPTIONS)
    assert model.labels == ("it", "sports") and "validating without labels" in caplog.text
    unlabeled = newslm.evaluate(model, valid, column="本文").bits_per_char
    assert history.best_bits_per_char == pytest.approx(unlabeled, abs=1e-3)


def test_a_missing_label_column_in_the_training_source_is_an_error():
    with pytest.raises(NewslmError, match="section"):
        newslm.train(TRAIN[["本文"]], **COLUMNS, **NEW_MODEL_OPTIONS)


def test_init_from_adds_labels_and_keeps_those_of_the_base(news_model, tmp_path):
    first, second = tmp_path / "first", tmp_path / "second"
    newslm.train(TRAIN, init_from=news_model, out=first, **COLUMNS, **TRAIN_OPTIONS)
    assert LanguageModel.load(first).labels == ("it", "sports")
    more = create_frame(range(70, 80)).assign(section="economy")
    newslm.train(more, valid=VALID, init_from=first, out=second, **COLUMNS, **TRAIN_OPTIONS)
    assert LanguageModel.load(second).labels == ("it", "sports", "economy")
    unlabeled = newslm.train(VALID, column="本文", init_from=second, **TRAIN_OPTIONS)
    assert unlabeled.labels == ("it", "sports", "economy")


def test_a_labeled_run_resumes_only_with_the_same_labels(tmp_path):
    options = COLUMNS | NEW_MODEL_OPTIONS | {"checkpoint_dir": tmp_path, "resume": True}
    complete = newslm.train(TRAIN, **options)
    assert LanguageModel.load(tmp_path / "best.safetensors").labels == complete.labels
    max(tmp_path.glob("step-*")).unlink()
    resumed = newslm.train(TRAIN, **options)
    assert resumed.label_counts == complete.label_counts
    torch.testing.assert_close(resumed.state_dict(), complete.state_dict())
    with pytest.raises(NewslmError, match=r"cannot resume.*label_column"):
        newslm.train(TRAIN, **options | {"label_column": None})
    with pytest.raises(NewslmError, match=r"cannot resume.*label"):
        newslm.train(TRAIN.assign(section=TRAIN["section"].to_numpy()[::-1]), **options)


@pytest.mark.parametrize("from_directory", [False, True])
def test_the_commands_take_labels(from_directory, tmp_path, capsys):
    TRAIN.to_csv(tmp_path / "news.csv", index=False)
    source = [str(tmp_path / "news.csv"), "--column", "本文", "--label-column", "section"]
    if from_directory:
        for label, texts in TRAIN.groupby("section")["本文"]:
            (directory := tmp_path / "sections" / label).mkdir(parents=True)
            (directory / "articles.txt").write_text("\n".join(texts), "utf-8")
        source = [str(tmp_path / "sections"), "--label-from-directory"]
    out = str(tmp_path / "m")
    app(["train", *source, "--out", out, "--epochs", "1", "--hidden-dim", "16", "--no-progress"])
    capsys.readouterr()
    app(["info", out, "--json"])
    assert json.loads(capsys.readouterr().out)["labels"] == ["it", "sports"]

"""What a model records about its training, and `newslm info`."""

import json
from importlib.metadata import version
from pathlib import Path

import pytest

import newslm
from newslm import Corpus, LanguageModel, NewslmError, TrainConfig, Trainer
from newslm.cli.app import app
from newslm.serialization.model_file import write_model_file

TRAIN_OPTIONS = {"epochs": 1, "progress": False, "device": "cpu"}


def test_fit_records_the_run_in_the_model_and_its_checkpoints(toy_model, toy_data, tmp_path):
    model = toy_model()
    history = Trainer(model, TrainConfig(checkpoint_dir=tmp_path, **TRAIN_OPTIONS)).fit(*toy_data)
    corpus = toy_data[0].corpus
    assert model.provenance == {
        "newslm_version": version("newslm"),
        "corpus": {"documents": 1, "sentences": 300, "morphemes": sum(map(len, corpus))},
        "training": {"seconds": pytest.approx(history.seconds, abs=0.01), "epochs": 1},
        "validation": {
            "perplexity": history.best_perplexity,
            "bits_per_char": history.best_bits_per_char,
        },
        "base_model": None,
    }
    best = LanguageModel.load(tmp_path / "best.safetensors")
    assert best.provenance["validation"] == model.provenance["validation"]


def test_fine_tuning_records_only_the_immediate_base(news_model, tmp_path):
    corpus = Corpus.from_texts([f"{day}日、パンダが東京に来た。" for day in range(1, 31)])
    options = TRAIN_OPTIONS | {"valid_fraction": 0}
    first = newslm.train(corpus, init_from=news_model, out=tmp_path / "first", **options)
    assert first.provenance["validation"] is None
    base = LanguageModel.load(news_model)
    assert first.provenance["base_model"]["corpus"] == base.provenance["corpus"]
    second = newslm.train(corpus, init_from=tmp_path / "first", **options)
    assert second.provenance["base_model"]["corpus"]["sentences"] == 30
    assert "base_model" not in second.provenance["base_model"]


def test_info_prints_the_architecture_parameter_count_and_provenance(news_model, capsys):
    model = LanguageModel.load(news_model)
    parameter_count = sum(parameter.numel() for parameter in model.parameters())
    app(["info", str(news_model), "--json"])
    info = json.loads(capsys.readouterr().out)
    assert (info["parameters"], info["provenance"]) == (parameter_count, model.provenance)
    assert info["architecture"]["hidden_dim"] == 32
    app(["info", str(news_model)])
    lines = capsys.readouterr().out.splitlines()
    assert f"parameters: {parameter_count:,}" in lines
    assert "  hidden dim: 32" in lines and f"  newslm version: {version('newslm')}" in lines


def test_info_says_that_an_older_file_has_no_provenance(capsys):
    app(["info", str(Path(__file__).parents[1] / "formats/1/model.safetensors")])
    assert "provenance: not recorded" in capsys.readouterr().out


def test_info_needs_no_tokenizer_and_escapes_control_characters(news_model, tmp_path, capsys):
    state = LanguageModel.load(news_model).to_dict()
    state["vocabulary"]["segmenter"]["tokenizer"] = "uninstalled"
    write_model_file(tmp_path / "m", {"model": state | {"provenance": {"note": "\x1b[2J"}}})
    with pytest.raises(NewslmError, match="uninstalled"):
        LanguageModel.load(tmp_path / "m")
    app(["info", str(tmp_path / "m")])
    output = capsys.readouterr().out
    assert "tokenizer: uninstalled" in output and "[2J" in output and "\x1b" not in output

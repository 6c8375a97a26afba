"""`save_pretrained` directories and repository ids. Downloads use a local mock server."""

import sys
from pathlib import Path

import pytest
import safetensors.torch
import torch
from huggingface_hub import ModelCard

import newslm
from newslm import LanguageModel, NewslmError
from newslm.cli.app import app

TRAIN_OPTIONS = {"epochs": 1, "progress": False, "device": "cpu"}
MODEL_URL = "/alice/news-base/resolve/main/model.safetensors"


@pytest.fixture(scope="module")
def pretrained_directory(news_model, tmp_path_factory):
    directory = tmp_path_factory.mktemp("pretrained") / "nested" / "base"
    LanguageModel.load(news_model).save_pretrained(directory)
    return directory


def test_the_directory_has_the_model_file_and_a_card(pretrained_directory, news_model):
    assert {path.name for path in pretrained_directory.iterdir()} == {
        "model.safetensors",
        "README.md",
    }
    assert (pretrained_directory / "model.safetensors").read_bytes() == news_model.read_bytes()
    card = ModelCard.load(pretrained_directory / "README.md")
    assert (card.data.language, card.data.library_name) == ("ja", "newslm")
    model = LanguageModel.load(news_model)
    assert f"{sum(parameter.numel() for parameter in model.parameters()):,}" in card.text
    assert f"sentences | {model.provenance['corpus']['sentences']:,} |" in card.text


def test_the_card_example_runs(pretrained_directory, capsys):
    text = (pretrained_directory / "README.md").read_text("utf-8")
    code = text.split("```python\n")[1].split("```")[0]
    exec(code.replace("OWNER/NAME", pretrained_directory.as_posix()), {})
    assert capsys.readouterr().out.strip()


def test_a_directory_is_accepted_wherever_a_model_file_is(
    pretrained_directory, news_model, news_file, mock_hub, capsys
):
    expected = LanguageModel.load(news_model)
    for load in LanguageModel.load, LanguageModel.from_pretrained:
        assert torch.equal(load(str(pretrained_directory)).embedding, expected.embedding)
    assert newslm.evaluate(pretrained_directory, news_file) == newslm.evaluate(expected, news_file)
    model = newslm.train(news_file, init_from=pretrained_directory, **TRAIN_OPTIONS)
    assert model.config.hidden_dim == expected.config.hidden_dim
    for command in ["info"], ["evaluate", str(news_file)], ["generate", "--seed", "1"]:
        outputs = []
        for path in pretrained_directory, news_model:
            app([command[0], str(path), *command[1:]])
            outputs.append(capsys.readouterr().out)
        assert outputs[0] == outputs[1] != ""
    assert mock_hub.requests == []


def test_saving_makes_no_request(toy_model, mock_hub):
    toy_model().save_pretrained("alice/news-base")
    LanguageModel.from_pretrained("alice/news-base")
    assert mock_hub.requests == []


def test_saving_again_updates_only_the_generated_section(toy_model, tmp_path):
    toy_model().save_pretrained(tmp_path)
    card = tmp_path / "README.md"
    edited = card.read_text("utf-8").replace("---\n", "---\nlicense: mit\n", 1) + "学習データ\n"
    card.write_text(edited, "utf-8")
    toy_model(hidden_dim=24).save_pretrained(tmp_path)
    text = card.read_text("utf-8")
    assert text.startswith("---\nlicense: mit\n") and text.endswith("学習データ\n")
    assert "hidden dim | 24" in text and "hidden dim | 16" not in text


def test_unrelated_files_are_not_overwritten(toy_model, tmp_path, caplog):
    (tmp_path / "README.md").write_text("My project\n")
    toy_model().save_pretrained(tmp_path)
    assert (tmp_path / "README.md").read_text() == "My project\n"
    assert "left unchanged" in caplog.text
    safetensors.torch.save_file({"weight": torch.ones(1)}, tmp_path / "model.safetensors")
    with pytest.raises(NewslmError, match="not a model file"):
        toy_model().save_pretrained(tmp_path)


def test_labels_are_plain_text_in_the_card(toy_model, tmp_path):
    label = "<b>a|b\n![x](y)"
    LanguageModel(toy_model().vocab, toy_model().config, [label]).save_pretrained(tmp_path)
    text = (tmp_path / "README.md").read_text("utf-8")
    assert "| labels | &#60;b&#62;a&#124;b&#10;&#33;&#91;x&#93;(y) |" in text


@pytest.mark.parametrize("source", ["alice/news-base", "hf://alice/news-base"])
def test_a_repository_is_downloaded_once(source, news_model, mock_hub):
    mock_hub.files[MODEL_URL] = news_model.read_bytes()
    for _ in range(2):
        model = LanguageModel.from_pretrained(source)
    assert torch.equal(model.embedding, LanguageModel.load(news_model).embedding)
    assert mock_hub.requests.count(("GET", MODEL_URL)) == 1
    assert {method for method, _ in mock_hub.requests} == {"HEAD", "GET"}


def test_download_options_reach_huggingface_hub(news_model, mock_hub, tmp_path):
    mock_hub.files[MODEL_URL.replace("main", "v1")] = news_model.read_bytes()
    options = {"revision": "v1", "cache_dir": tmp_path / "downloads"}
    LanguageModel.from_pretrained("alice/news-base", **options)
    assert list(tmp_path.glob("downloads/**/model.safetensors"))
    mock_hub.requests.clear()
    LanguageModel.from_pretrained("alice/news-base", local_files_only=True, **options)
    with pytest.raises(NewslmError, match="did you mean 'revision'"):
        LanguageModel.from_pretrained("alice/news-base", revison="v1")
    assert mock_hub.requests == []


def test_init_from_accepts_a_repository_id_and_records_it(news_model, news_file, mock_hub):
    mock_hub.files[MODEL_URL] = news_model.read_bytes()
    app(["train", str(news_file), "--init-from", "alice/news-base", "--out", "m", "--epochs", "1"])
    model = LanguageModel.load("m")
    assert model.provenance["base_model"]["repo_id"] == "alice/news-base"
    assert "repo_id" not in model.provenance
    model.save_pretrained("tuned")
    assert ModelCard.load("tuned/README.md").data.base_model == "alice/news-base"


@pytest.mark.parametrize("source", ["alice/missing", "hf://not a/valid id", "hf://"])
def test_a_failed_download_names_the_repository(source, mock_hub):
    with pytest.raises(NewslmError, match=f"cannot download .*'{source.removeprefix('hf://')}'"):
        LanguageModel.from_pretrained(source)


@pytest.mark.parametrize(
    "source",
    [
        "news",
        "models/news",  # a common directory name, which does not exist here
        "modles/news",
        "desk/nwes",  # the directory exists
        "dsek/news",  # a typo of a directory that contains a model
        "dsek/nwes",
        "alice/news.safetensors",
        "./alice/news",
        "alice/news/",
        "~/news",
        "a/b/c",
        "記事/news",
        Path("alice/news"),
    ],
    ids=str,
)
def test_a_mistyped_path_makes_no_request(source, toy_model, news_file, mock_hub):
    toy_model().save_pretrained("desk/news")
    with pytest.raises(NewslmError, match="no model file"):
        LanguageModel.from_pretrained(source)
    with pytest.raises(NewslmError, match="no model file"):
        newslm.train(news_file, init_from=source)
    assert mock_hub.requests == []


def test_load_and_relative_command_line_paths_never_download(news_file, mock_hub):
    with pytest.raises(NewslmError, match="no model file"):
        LanguageModel.load("alice/news-base")
    with pytest.raises(NewslmError, match="no model file"):
        app(["train", str(news_file), "--init-from", "./alice/news-base", "--out", "m"])
    assert mock_hub.requests == []


def test_only_saving_and_downloading_require_the_extra(
    pretrained_directory, toy_model, mock_hub, monkeypatch
):
    monkeypatch.setitem(sys.modules, "huggingface_hub", None)
    assert LanguageModel.from_pretrained(pretrained_directory).trained
    with pytest.raises(NewslmError, match=r'pip install .*"huggingface-hub'):
        toy_model().save_pretrained("new")
    with pytest.raises(NewslmError, match=r'pip install .*"huggingface-hub'):
        LanguageModel.from_pretrained("alice/news-base")
    assert not Path("new").exists()

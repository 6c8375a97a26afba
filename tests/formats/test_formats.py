"""Files written by a release open in every later one. The numbered directories never change."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest
import torch

import newslm
from newslm import Corpus, LanguageModel, NewslmError, Sampler, Scorer
from newslm.serialization.model_file import FORMAT_VERSION, read_model_file


@pytest.fixture(params=range(1, FORMAT_VERSION + 1))
def version(request):
    return request.param


@pytest.fixture
def directory(version):
    return Path(__file__).parent / str(version)


@pytest.fixture
def expected(directory):
    return json.loads((directory / "expected.json").read_text("utf-8"))


@pytest.fixture
def resume_run(directory, expected, tmp_path):
    """A function that resumes a copy of the stored run, with any options overridden."""
    shutil.copytree(directory / "run", tmp_path / "run")
    options = expected["options"] | {
        "source": next(directory.glob("news.*")),
        "valid": next(directory.glob("held-out.*")),
        "checkpoint_dir": tmp_path / "run",
        "resume": True,
        "device": "cpu",
        "progress": False,
    }
    return lambda **overrides: newslm.train(**options | overrides)


def assert_expected_output(model, expected):
    log_probs, _ = model(torch.tensor([expected["inputs"]]))
    assert log_probs[0, -1].tolist() == pytest.approx(expected["log_probs"], abs=1e-4)
    log_prob_by_label = {None: expected["log_prob"]} | expected.get("label_log_probs", {})
    assert list(log_prob_by_label) == [None, *model.labels]
    for label, log_prob in log_prob_by_label.items():
        [score] = Scorer(model).score([expected["text"]], label=label)
        assert score.log_prob == pytest.approx(log_prob, abs=1e-3)
    assert Sampler(model).predict("首相", k=1)[0][0] == expected["next_word"]


def read_signature(path):
    return read_model_file(path, lambda state: state["run"]["signature"])


def test_a_stored_model_opens_completely(version, directory, expected):
    model = LanguageModel.load(directory / "model.safetensors")
    assert_expected_output(model, expected)
    train, valid = (Corpus.read(*directory.glob(name)) for name in ("news.*", "held-out.*"))
    assert model.fingerprints.contains(train.fingerprints()).all()
    assert not model.fingerprints.contains(valid.fingerprints()).any()
    assert (model.feature_index is not None) == (version >= 2)
    assert Sampler(model).generate("首相", seed=0)[0].text.startswith("首相")


def test_saving_again_keeps_the_output_and_removes_the_leak(version, directory, expected, tmp_path):
    path = shutil.copy(directory / "model.safetensors", tmp_path)
    hashes = Corpus.read(*directory.glob("news.*")).fingerprints()
    model_bytes = Path(path).read_bytes()
    assert all(value.tobytes() in model_bytes for value in hashes) == (version < 3)

    LanguageModel.load(path).save(path)
    model_bytes, model = Path(path).read_bytes(), LanguageModel.load(path)
    assert not any(value.tobytes() in model_bytes for value in hashes)
    assert (model.feature_index is None) == (version < 3)
    assert model.fingerprints.contains(hashes).all()
    guesses = np.random.default_rng(0).integers(2**63, size=10_000)
    assert 50 < model.fingerprints.contains(guesses).sum() < 200
    assert_expected_output(model, expected)


def test_a_stored_checkpoint_resumes_to_the_stored_model(directory, resume_run, tmp_path, caplog):
    with caplog.at_level("INFO", "newslm"):
        model = resume_run()
    assert "resuming from step" in caplog.text
    stored = LanguageModel.load(directory / "model.safetensors")
    torch.testing.assert_close(model.state_dict(), stored.state_dict(), atol=2e-3, rtol=0)
    # A stored key that the current code no longer writes would be skipped by the resume check.
    stored_keys = read_signature(*directory.glob("run/step-*")).keys()
    assert stored_keys <= read_signature(max(tmp_path.glob("run/step-*"))).keys()
    # The resumed run's own checkpoints are in the current format, and resume too.
    torch.testing.assert_close(resume_run().state_dict(), model.state_dict())


@pytest.mark.parametrize(
    "change",
    [
        {"seed": 1},
        {"epochs": 5},
        {"hidden_dim": 6},
        {"cutoffs": (8, 12)},
        {"batch_tokens": 32},
        {"learning_rate": 0.01},
        {"schedule": "constant"},
        {"optimizer": "adam"},
        {"tokenizer": "char"},
    ],
    ids=str,
)
def test_a_changed_option_is_rejected(resume_run, change):
    with pytest.raises(NewslmError, match=rf"(cannot resume|checkpoint has).*{next(iter(change))}"):
        resume_run(**change)


@pytest.mark.parametrize("version", range(2, FORMAT_VERSION + 1))  # format 1 did not record these
@pytest.mark.parametrize("name", ["valid_fraction", "deduplicate", "min_count", "max_size"])
def test_a_changed_job_option_is_rejected(resume_run, name):
    values = {"valid_fraction": 0.2, "deduplicate": False, "min_count": 7, "max_size": 60}
    with pytest.raises(NewslmError, match=f"cannot resume.*{name}"):
        resume_run(**{name: values[name]})


@pytest.mark.parametrize(("option", "role"), [("source", "train"), ("valid", "valid")])
def test_a_changed_corpus_is_rejected(directory, resume_run, tmp_path, option, role):
    [path] = directory.glob("news.*" if option == "source" else "held-out.*")
    shortened = tmp_path / path.name
    shortened.write_bytes(b"".join(path.read_bytes().splitlines(keepends=True)[:-1]))
    with pytest.raises(NewslmError, match=f"cannot resume.*{role}.*sentences"):
        resume_run(**{option: shortened})

"""Resume checks, which depend on key names that are stored in checkpoints."""

import json
import shutil
from pathlib import Path

import pytest

import newslm
from newslm import NewslmError
from newslm.serialization.model_file import read_model_file, write_model_file

FORMATS = Path(__file__).parents[1] / "formats"


@pytest.fixture(params=["1", "2"])
def resume_stored_run(request, tmp_path):
    """Return a function that resumes a copy of a released checkpoint with changed options."""
    directory = shutil.copytree(FORMATS / request.param, tmp_path / "copy")
    options = json.loads((directory / "expected.json").read_text("utf-8"))["options"]
    options |= {"valid": directory / "held-out.txt", "checkpoint_dir": directory / "run"}
    options |= {"resume": True, "device": "cpu", "progress": False}
    return lambda **changes: newslm.train(directory / "news.txt", **options | changes)


@pytest.mark.parametrize(("file_name", "count"), [("news.txt", 27), ("held-out.txt", 5)])
def test_a_stored_checkpoint_rejects_a_changed_corpus(
    resume_stored_run, tmp_path, file_name, count
):
    path = tmp_path / "copy" / file_name
    path.write_text("\n".join(path.read_text("utf-8").splitlines()[1:]), "utf-8")
    with pytest.raises(NewslmError, match=f"corpus was {count} sentences .* is now {count - 1}"):
        resume_stored_run()


@pytest.mark.parametrize(
    "change", [{"epochs": 9}, {"seed": 5}, {"clip_norm": 0.5}, {"batch_tokens": 96}], ids=str
)
def test_a_stored_checkpoint_rejects_a_changed_option(resume_stored_run, change):
    [(name, value)] = change.items()
    with pytest.raises(NewslmError, match=f"{name} was .* and is now {value}"):
        resume_stored_run(**change)


def test_a_stored_checkpoint_restores_its_records(resume_stored_run, tmp_path):
    class RecordReader(newslm.Callback):
        def on_start(self, run):
            restored.extend([run.history.records[0], run.step, run.learning_rate])

    restored = []
    resume_stored_run(callbacks=[RecordReader()])
    record, step, learning_rate = restored
    assert (record.epoch, record.step, record.learning_rate) == (1, 4, 0.0075)
    assert learning_rate == pytest.approx({15: 0.0062167, 7: 0.012}[step], rel=1e-3)


def test_a_checkpoint_rejects_another_vocabulary(toy_sentences, tmp_path):
    options = {"epochs": 1, "checkpoint_dir": tmp_path, "resume": True, "progress": False}
    for max_size in 30, 20:
        vocab = newslm.Vocabulary.build(toy_sentences, min_count=1, max_size=max_size)
        model = newslm.LanguageModel(vocab, newslm.ModelConfig(hidden_dim=8))
        trainer = newslm.Trainer(model, newslm.TrainConfig(**options))
        if max_size == 30:
            trainer.fit(newslm.SequenceDataset(toy_sentences, vocab))
    with pytest.raises(NewslmError, match=r"vocabulary was 30 ids .* is now 20 ids"):
        trainer.fit(newslm.SequenceDataset(toy_sentences, vocab))


def test_a_signature_without_a_required_key_is_rejected(fit_model, tmp_path):
    fit_model(epochs=1, checkpoint_dir=tmp_path)
    path = max(tmp_path.glob("step-*"))
    contents = read_model_file(path, dict)
    del contents["run"]["signature"]["train_corpus"]
    write_model_file(path, contents)
    with pytest.raises(NewslmError, match="lacks train_corpus"):
        fit_model(epochs=1, checkpoint_dir=tmp_path, resume=True)


def test_stored_field_names_do_not_change_without_a_migration(fit_model, tmp_path):
    fit_model(epochs=1, checkpoint_dir=tmp_path)
    run = read_model_file(max(tmp_path.glob("step-*")), dict)["run"]
    assert " ".join(run["progress"]) == "step tokens seconds fraction wind_down_start"
    assert " ".join(run["hyperparameters"]) == (
        "epochs batch_tokens optimizer learning_rate weight_decay bptt_length adam_lr_scale "
        "basis_interval"
    )
    assert " ".join(run["records"][0]) == (
        "epoch step seconds learning_rate train_loss valid_loss valid_perplexity "
        "valid_bits_per_char"
    )

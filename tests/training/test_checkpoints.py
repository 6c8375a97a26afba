import errno
import os
import signal
import sys
import time
from unittest.mock import Mock

import pytest
import torch

from newslm import Callback, Interrupted, LanguageModel, NewslmError, SequenceDataset, train
from newslm.serialization.model_file import read_model_file, write_model_file


def list_checkpoints(directory):
    return sorted(directory.glob("step-*"))


@pytest.mark.parametrize(
    "architecture", [{}, {"context": "stream"}, {"context": "document"}], ids=str
)
def test_a_resumed_run_equals_an_uninterrupted_run(
    fit_model, interrupt_fit, assert_same_run, tmp_path, architecture
):
    uninterrupted = fit_model(architecture, epochs=4)
    options = {"epochs": 4, "checkpoint_dir": tmp_path / "new" / "run", "resume": True}
    for step in 3, uninterrupted[1].records[0].step - 1, 45:
        assert interrupt_fit(step, architecture, **options)[1].stop_reason == "interrupted"
    assert_same_run(fit_model(architecture, **options), uninterrupted)
    assert_same_run(
        fit_model(architecture, **options), uninterrupted
    )  # the run is already finished


def test_a_run_on_two_threads_resumes_bit_for_bit(
    fit_model, interrupt_fit, assert_same_run, tmp_path
):
    options = {"architecture": {"context": "document", "hidden_dim": 64}, "epochs": 1}
    torch.set_num_threads(2)
    try:
        interrupt_fit(5, checkpoint_dir=tmp_path, **options)
        assert_same_run(
            fit_model(checkpoint_dir=tmp_path, resume=True, **options), fit_model(**options)
        )
    finally:
        torch.set_num_threads(1)


def test_a_run_resumes_during_the_final_decay(fit_model, interrupt_fit, assert_same_run, tmp_path):
    class WindDown(Callback):
        def on_epoch(self, run):
            run.epoch == 2 and run.wind_down()

    uninterrupted = fit_model(callbacks=[WindDown()], epochs=50)
    options = {"epochs": 50, "checkpoint_dir": tmp_path, "resume": True}
    for step in uninterrupted[1].records[1].step - 1, uninterrupted[1].records[-1].step - 3:
        interrupt_fit(step, callbacks=[WindDown()], **options)
    assert_same_run(fit_model(**options), uninterrupted)


def test_a_resumed_budget_counts_the_time_already_spent(fit_model, interrupt_fit, tmp_path):
    options = {"epochs": None, "max_seconds": 1000, "checkpoint_dir": tmp_path, "resume": True}
    interrupt_fit(4, **options)
    saved = read_model_file(list_checkpoints(tmp_path)[-1], dict)
    saved["run"]["progress"]["seconds"] = 1000
    write_model_file(list_checkpoints(tmp_path)[-1], saved)
    _, history = fit_model(**options)
    assert (history.stop_reason, history.records[-1].step) == ("max_seconds", 6)


def test_the_latest_checkpoints_and_the_best_model_are_retained(fit_model, tmp_path):
    model, history = fit_model(epochs=2, checkpoint_dir=tmp_path, checkpoint_seconds=1e-9)
    last = history.records[-1].step
    assert [int(path.stem[5:]) for path in list_checkpoints(tmp_path)] == [last - 2, last - 1, last]
    assert torch.equal(LanguageModel.load(tmp_path / "best.safetensors").embedding, model.embedding)


def test_resume_skips_a_corrupt_checkpoint(fit_model, assert_same_run, tmp_path, caplog):
    expected = fit_model(checkpoint_dir=tmp_path)
    os.truncate(newest := list_checkpoints(tmp_path)[-1], 5000)
    assert_same_run(fit_model(checkpoint_dir=tmp_path, resume=True), expected)
    assert f"{newest} is corrupt" in caplog.text
    for path in list_checkpoints(tmp_path):
        os.truncate(path, 5000)
    with pytest.raises(NewslmError, match="no readable checkpoint"):
        fit_model(checkpoint_dir=tmp_path, resume=True)


def test_a_signature_mismatch_is_reported_and_modifies_no_file(fit_model, toy_data, tmp_path):
    fit_model(epochs=1, checkpoint_dir=tmp_path)
    before = {path: path.read_bytes() for path in tmp_path.iterdir()}
    smaller_data = SequenceDataset(toy_data[0].corpus[:200], toy_data[0].vocab), toy_data[1]
    for options, message in [
        ({"resume": False}, "another run's checkpoints"),
        ({"epochs": 2}, "epochs was 1 and is now 2"),
        ({"architecture": {"hidden_dim": 8}}, "hidden_dim was 16 and is now 8"),
        ({"data": smaller_data}, "train_corpus was 300 sentences .* and is now 200 sentences"),
    ]:
        with pytest.raises(NewslmError, match=message):
            fit_model(**{"epochs": 1, "checkpoint_dir": tmp_path, "resume": True} | options)
    assert before == {path: path.read_bytes() for path in tmp_path.iterdir()}


@pytest.mark.skipif(sys.platform == "win32", reason="patches fcntl")
def test_a_file_system_without_locks_only_logs_a_warning(fit_model, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(
        "fcntl.flock", Mock(side_effect=OSError(errno.ENOLCK, "No locks available"))
    )
    assert fit_model(epochs=1, checkpoint_dir=tmp_path)[1].stop_reason == "epochs"
    assert "does not support locks" in caplog.text
    assert list_checkpoints(tmp_path)


@pytest.mark.parametrize("stores_fingerprints", [True, False])
def test_checkpoints_follow_stores_fingerprints(
    fit_model, toy_model, tmp_path, stores_fingerprints
):
    model = toy_model()
    model.stores_fingerprints = stores_fingerprints
    fit_model(model=model, epochs=1, checkpoint_dir=tmp_path)
    for path in *list_checkpoints(tmp_path), tmp_path / "best.safetensors":
        assert bool(len(LanguageModel.load(path).fingerprints)) == stores_fingerprints


def test_a_labeled_run_resumes_bit_for_bit(
    fit_model, interrupt_fit, assert_same_run, labeled_data, create_labeled_model, tmp_path
):
    options = {"data": labeled_data, "checkpoint_dir": tmp_path, "resume": True}
    interrupt_fit(6, model=create_labeled_model(), **options)
    resumed = fit_model(model=create_labeled_model(), **options)
    assert_same_run(resumed, fit_model(model=create_labeled_model(), data=labeled_data))
    assert LanguageModel.load(tmp_path / "best.safetensors").labels == ("sports", "weather")


def test_a_locked_directory_rejects_a_second_run(fit_model, create_step_callback, tmp_path):
    options = {"epochs": 1, "checkpoint_dir": tmp_path, "resume": True}
    messages = []

    def start_second_run(run):
        with pytest.raises(NewslmError) as error:
            fit_model(**options)
        messages.append(str(error.value))

    assert (
        fit_model(callbacks=[create_step_callback(2, start_second_run)], **options)[1].stop_reason
        == "epochs"
    )
    assert messages[0].startswith("another run is using")


def test_a_failed_checkpoint_deletion_does_not_stop_training(
    fit_model, create_step_callback, tmp_path, caplog
):
    create_undeletable_entry = create_step_callback(
        2, lambda _: (tmp_path / "step-000000001.safetensors" / "x").mkdir(parents=True)
    )
    assert (
        fit_model(callbacks=[create_undeletable_entry], checkpoint_dir=tmp_path)[1].stop_reason
        == "epochs"
    )
    assert "cannot delete the old checkpoint" in caplog.text
    assert len(list_checkpoints(tmp_path)) == 4


def test_a_job_resumes_from_one_read_and_takes_unset_options_from_it(
    news_file, create_signal_callback, tmp_path, monkeypatch
):
    common_options = {"device": "cpu", "progress": False}
    options = {"epochs": 2, "hidden_dim": 8, "seed": 3, "min_count": 2, "tokenizer": "char"}
    options |= {"context": "stream", "valid_fraction": 0.2, "batch_tokens": 512} | common_options
    directory = {"checkpoint_dir": tmp_path, "resume": True}
    with pytest.raises(Interrupted):
        train(news_file, callbacks=[create_signal_callback(3)], **options, **directory)
    for change in {"min_count": 3}, {"tokenizer": "mecab"}, {"context": "sentence"}:
        with pytest.raises(NewslmError, match=next(iter(change))):
            train(news_file, **change, **common_options, **directory)
    reader = Mock(wraps=read_model_file)
    monkeypatch.setattr("newslm.training.checkpoints.read_model_file", reader)
    resumed = train(news_file, **common_options, **directory)
    assert reader.call_count == 1
    assert torch.equal(resumed.embedding, train(news_file, **options).embedding)


@pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")
class TestRealProcesses:
    def test_sigkill_during_a_write_leaves_loadable_checkpoints(
        self, start_training_process, news_pickle, tmp_path
    ):
        flags = "--epochs", "4", "--checkpoint-dir", "run", "--checkpoint-seconds", "1e-9"
        process = start_training_process(*flags, "--resume")
        while process.poll() is None and not list(tmp_path.glob("run/.*.partial")):
            time.sleep(0)
        process.kill()
        assert process.wait() == -signal.SIGKILL
        for path in tmp_path.glob("run/*.safetensors"):
            LanguageModel.load(path)
        options = {"epochs": 4, "hidden_dim": 16, "device": "cpu", "progress": False}
        resumed = train(news_pickle, checkpoint_dir=tmp_path / "run", resume=True, **options)
        assert torch.equal(resumed.embedding, train(news_pickle, **options).embedding)
        assert not list(tmp_path.glob("run/.*"))

    @pytest.mark.skipif(sys.platform != "linux", reason="limits a running process's file size")
    def test_a_full_disk_preserves_the_previous_checkpoint(self, start_training_process, tmp_path):
        import resource

        process = start_training_process(
            "--epochs", "9999", "--patience", "0", "--checkpoint-dir", "run"
        )
        resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (1000, 1000))
        assert any("Training continues" in line for line in process.stdout)
        process.terminate()
        assert "newslm: cannot write m.safetensors" in process.communicate(timeout=60)[0]
        assert list_checkpoints(tmp_path / "run")
        for path in (tmp_path / "run").iterdir():
            LanguageModel.load(path)

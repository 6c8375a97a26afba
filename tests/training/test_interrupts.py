import json
import math
import signal
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import torch

import newslm
from newslm import Interrupted, LanguageModel

SMALL_RUN = {"epochs": 3, "hidden_dim": 16, "progress": False, "device": "cpu", "batch_tokens": 256}
UNLIMITED_FLAGS = "--epochs", "9999", "--patience", "0"
requires_posix = pytest.mark.skipif(sys.platform == "win32", reason="requires POSIX signals")


@pytest.fixture
def set_sigterm_handler():
    previous = signal.getsignal(signal.SIGTERM)
    yield lambda handler: signal.signal(signal.SIGTERM, handler)
    signal.signal(signal.SIGTERM, previous)


def test_ctrl_c_raises_interrupted_with_the_best_model_and_the_history(interrupt_fit, toy_data):
    handler = signal.getsignal(signal.SIGINT)
    model, history = interrupt_fit(20)
    assert issubclass(Interrupted, KeyboardInterrupt)
    assert (history.stop_reason, history.records[-1].step) == ("interrupted", 21)
    evaluation = newslm.evaluate(model, toy_data[1].corpus)
    assert evaluation.perplexity == pytest.approx(history.best_perplexity)
    assert signal.getsignal(signal.SIGINT) is handler


def test_a_second_ctrl_c_stops_within_the_step(fit_model, create_step_callback, monkeypatch):
    def send_two_signals(run):
        signal.raise_signal(signal.SIGINT)
        monkeypatch.setattr("time.monotonic", lambda now=time.monotonic: now() + 2)
        signal.raise_signal(signal.SIGINT)

    with pytest.raises(Interrupted) as stop:
        fit_model(callbacks=[create_step_callback(2, send_two_signals)])
    assert not stop.value.history.records


def test_sigterm_reaches_its_handler_after_the_model_is_saved(
    news_pickle, tmp_path, create_signal_callback, set_sigterm_handler
):
    set_sigterm_handler(lambda *_: sys.exit(f"saved: {(tmp_path / 'm').exists()}"))
    with pytest.raises(SystemExit, match="saved: True"):
        callbacks = [create_signal_callback(2, signal.SIGTERM)]
        newslm.train(news_pickle, out=tmp_path / "m", callbacks=callbacks, **SMALL_RUN)


def test_an_ignored_sigterm_does_not_stop_training(
    fit_model, create_signal_callback, set_sigterm_handler
):
    set_sigterm_handler(signal.SIG_IGN)
    assert (
        fit_model(callbacks=[create_signal_callback(2, signal.SIGTERM)], epochs=1)[1].stop_reason
        == "epochs"
    )


def test_a_run_works_outside_the_main_thread(fit_model):
    with ThreadPoolExecutor() as pool:
        assert pool.submit(fit_model, epochs=1).result()[1].stop_reason == "epochs"


def test_an_interrupted_run_does_not_overwrite_out(
    news_model, news_pickle, tmp_path, create_signal_callback, caplog
):
    out = tmp_path / "m.safetensors"
    out.write_bytes(news_model.read_bytes())
    for name in "m.interrupted.safetensors", "m.interrupted-2.safetensors":
        with pytest.raises(Interrupted) as stop:
            newslm.train(news_pickle, out=out, callbacks=[create_signal_callback(1)], **SMALL_RUN)
        assert stop.value.history.saved_to == tmp_path / name and name in caplog.text
        saved = LanguageModel.load(tmp_path / name)
        assert torch.equal(saved.embedding, stop.value.model.embedding)
    assert out.read_bytes() == news_model.read_bytes()


def test_a_diverged_run_does_not_overwrite_out(news_model, news_pickle, tmp_path):
    class CorruptWeights(newslm.Callback):
        def on_epoch(self, run):
            run.train_model.embedding.data.fill_(math.inf)

    out, plot = tmp_path / "m", tmp_path / "p.svg"
    out.write_bytes(news_model.read_bytes())
    plot.write_text("an earlier plot")
    newslm.train(news_pickle, out=out, plot=plot, callbacks=[CorruptWeights()], **SMALL_RUN)
    assert (out.read_bytes(), plot.read_text()) == (news_model.read_bytes(), "an earlier plot")
    assert LanguageModel.load(tmp_path / "m.diverged").embedding.isfinite().all()
    assert (tmp_path / "p.diverged.svg").exists()


@requires_posix
@pytest.mark.parametrize(("number", "status"), [(signal.SIGINT, 130), (signal.SIGTERM, -15)])
def test_a_signal_saves_the_best_model_after_stdout_is_closed(
    start_training_process, news_pickle, tmp_path, number, status
):
    flags = "--log-file", "log", "--valid", news_pickle
    process = start_training_process(*UNLIMITED_FLAGS, *flags, epochs=2)
    process.stdout.close()  # Ctrl-C stops `tee` too
    process.send_signal(number)
    assert process.wait(60) == status
    records = map(json.loads, (tmp_path / "log").read_text().splitlines())
    first, *later = (record["valid_perplexity"] for record in records)
    perplexity = newslm.evaluate(tmp_path / "m.safetensors", news_pickle).perplexity
    assert perplexity == pytest.approx(min(later), rel=1e-4) and perplexity < first


def test_a_closed_stdout_does_not_stop_training(start_training_process, tmp_path):
    process = start_training_process("--epochs", "5", "--log-file", "log")
    process.stdout.close()  # as under `2>&1 | head -1`
    assert process.wait(60) == 0
    assert json.loads((tmp_path / "log").read_text().splitlines()[-1])["epoch"] == 5
    LanguageModel.load(tmp_path / "m.safetensors")

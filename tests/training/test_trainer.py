import errno
import json
import logging
import math
import random
from dataclasses import asdict
from itertools import count, pairwise
from pathlib import Path

import pytest
import torch

import newslm
from newslm import Callback, LanguageModel, NewslmError, SequenceDataset, TrainConfig, Trainer
from newslm.data import BOS, PAD
from newslm.training import TrainStep
from tests.small_models import compile_with_counter

CONTEXTS = [{"context": context} for context in ("sentence", "document", "stream")]


class EventRecorder(Callback):
    def __init__(self, on_step=lambda run: None):
        self.events, self.rates, self.hook = [], [], on_step

    def on_start(self, run):
        self.events.append("start")

    def on_step(self, run):
        self.rates.append(run.learning_rate)
        self.hook(run)

    def on_validation(self, run, record):
        self.events.append("validation")

    def on_epoch(self, run):
        self.events.append("epoch")

    def on_end(self, run):
        self.events.append("end")


@pytest.fixture
def clock(monkeypatch):
    """Patch `perf_counter` to advance by one second per step and one millisecond per call."""
    now, reads = [0.0], count()
    monkeypatch.setattr("time.perf_counter", lambda: now[0] + next(reads) / 1000)
    return EventRecorder(lambda run: now.__setitem__(0, now[0] + 1))


@pytest.mark.parametrize("architecture", CONTEXTS, ids=str)
def test_training_converges_and_restores_the_best_weights(fit_model, toy_data, architecture):
    model, history = fit_model(architecture, epochs=8)
    assert history.best_perplexity < 15  # a unigram model gives 34
    evaluation = newslm.evaluate(model, toy_data[1].corpus)
    assert evaluation.perplexity == pytest.approx(history.best_perplexity, rel=1e-5)
    assert evaluation.bits_per_char == pytest.approx(history.best_bits_per_char, rel=1e-5)
    assert [record.epoch for record in history.records] == list(range(1, 9))
    assert (history.stop_reason, model.training) == ("epochs", False)


@pytest.mark.parametrize("architecture", CONTEXTS, ids=str)
def test_random_tokens_cannot_be_predicted(architecture):
    rng = random.Random(0)
    sentences = [[str(rng.randrange(20)) for _ in range(100)] for _ in range(160)]
    corpus = newslm.Corpus.from_morphemes(sentences[:100])
    options = {"hidden_dim": 24, "num_layers": 3, "dropout": 0, "epochs": 3, "progress": False}
    model = newslm.train(corpus, **options, **architecture)
    perplexity = newslm.evaluate(model, newslm.Corpus.from_morphemes(sentences[100:])).perplexity
    assert 20 ** (100 / 101) <= perplexity < 23  # only the 101st token, `</s>`, is predictable


def test_a_seed_determines_the_result_and_preserves_the_global_rng(fit_model, toy_model, toy_data):
    first, second, other = (fit_model(epochs=1, seed=seed)[0].embedding for seed in (1, 1, 2))
    assert torch.equal(first, second) and not torch.equal(first, other)
    model = toy_model()
    before = torch.get_rng_state()
    Trainer(model, TrainConfig(epochs=1, progress=False)).fit(*toy_data)
    assert torch.equal(before, torch.get_rng_state())


def test_early_stop_decays_the_rate_and_restores_the_best(fit_model, toy_data, toy_sentences):
    small_dataset, recorder = (
        SequenceDataset(toy_sentences[:15], toy_data[0].vocab),
        EventRecorder(),
    )
    model, history = fit_model(
        {"dropout": 0}, [recorder], (small_dataset, toy_data[1]), epochs=500, batch_tokens=32
    )
    assert history.stop_reason == "early_stop"
    assert history.best.epoch + 3 < history.records[-1].epoch < 100
    assert recorder.rates[-1] < 0.2 * max(recorder.rates)
    evaluation = newslm.evaluate(model, toy_data[1].corpus)
    assert evaluation.perplexity == pytest.approx(history.best_perplexity, rel=1e-5)


def test_max_seconds_is_used_and_not_exceeded(fit_model, clock):
    _, history = fit_model(callbacks=[clock], epochs=None, max_seconds=50)
    assert history.stop_reason == "max_seconds"
    assert history.seconds == pytest.approx(50, abs=1.1)
    assert clock.rates[-1] < 0.2 * max(clock.rates)


def test_the_estimated_duration_is_logged(fit_model, clock, caplog):
    with caplog.at_level(logging.INFO, "newslm"):
        _, history = fit_model(callbacks=[clock], epochs=None, patience=0)
    [message] = [message for message in caplog.messages if "expect about" in message]
    minutes, seconds = map(int, message.split()[-1].split(":"))
    assert 60 * minutes + seconds == pytest.approx(history.seconds, rel=0.15)


def test_a_single_epoch_is_logged_in_the_singular(fit_model, clock, caplog):
    with caplog.at_level(logging.INFO, "newslm"):
        fit_model(callbacks=[clock], epochs=1, batch_tokens=32)
    assert "1 epoch; expect about" in caplog.text


@pytest.mark.parametrize("schedule", ["decay", "constant"])
def test_dropout_warms_up_unless_the_schedule_is_constant(toy_model, toy_data, schedule):
    model, scales = toy_model(), []
    recorder = EventRecorder(lambda run: scales.append(run.dropout_scale))
    Trainer(model, TrainConfig(epochs=5, schedule=schedule), [recorder]).fit(*toy_data)
    assert scales == sorted(scales)
    assert (scales[0] == 1, scales[-1]) == (schedule == "constant", 1)
    assert (len(set(recorder.rates)) == 1) == (schedule == "constant")


def test_validation_is_truncated_to_fit_max_seconds(fit_model, monkeypatch, caplog):
    ticks = count()
    monkeypatch.setattr("time.perf_counter", lambda: float(next(ticks)))  # one second per call
    assert fit_model(epochs=None, max_seconds=2)[1].best_perplexity
    assert "validate on only the first" in caplog.text


def test_callbacks_receive_events_in_order(fit_model):
    recorder = EventRecorder()
    _, history = fit_model(callbacks=[recorder], epochs=2)
    assert recorder.events == ["start", *["validation", "epoch"] * 2, "end"]
    assert len(recorder.rates) == history.records[-1].step


def test_the_log_file_and_the_plot_show_the_history(fit_model, tmp_path):
    _, history = fit_model(log_file=tmp_path / "log")
    lines = (tmp_path / "log").read_text().splitlines()
    assert list(map(json.loads, lines)) == list(map(asdict, history.records))
    history.plot(tmp_path / "curves.png")
    assert (tmp_path / "curves.png").read_bytes().startswith(b"\x89PNG")


def test_training_needs_no_validation_data(fit_model, toy_data, tmp_path):
    model, history = fit_model(data=toy_data[:1], checkpoint_dir=tmp_path)
    assert history.best is None
    assert newslm.evaluate(model, toy_data[1].corpus).perplexity < 30
    history.plot(tmp_path / "curves.svg")


@pytest.mark.parametrize("terminal", [False, True])
def test_progress_is_a_bar_in_a_terminal_and_lines_in_a_log(
    fit_model, capsys, monkeypatch, terminal
):
    monkeypatch.setattr("sys.stderr.isatty", lambda: terminal)
    fit_model(epochs=1, progress=True)
    out, err = capsys.readouterr()
    assert "training 100%" in err and not out
    assert ("\r" in err) == terminal
    assert not logging.getLogger("newslm").handlers


def test_a_batch_whose_loss_is_not_finite_is_skipped(toy_model, toy_data):
    model, calls = toy_model(), count()
    model.norm.register_forward_hook(
        lambda norm, _, out: out * math.nan if norm.training and next(calls) % 5 == 2 else out
    )
    history = Trainer(model, TrainConfig(epochs=3, progress=False)).fit(*toy_data)
    assert history.best_perplexity < 30
    assert all(math.isfinite(record.train_loss) for record in history.records)


@pytest.mark.parametrize("from_epoch", [0, 1])
def test_divergence_keeps_the_best_weights_or_is_an_error(
    toy_model, toy_data, tmp_path, from_epoch
):
    model = toy_model()
    corrupt_weights = EventRecorder(
        lambda run: run.epoch > from_epoch and model.embedding.data.fill_(math.inf)
    )
    trainer = Trainer(model, TrainConfig(epochs=3, checkpoint_dir=tmp_path), [corrupt_weights])
    if from_epoch:
        assert trainer.fit(*toy_data).stop_reason == "diverged"
        assert model.embedding.isfinite().all()
    else:
        with pytest.raises(NewslmError, match="lower learning_rate"):
            trainer.fit(*toy_data)
    assert all(LanguageModel.load(path).embedding.isfinite().all() for path in tmp_path.iterdir())


def test_callbacks_and_the_history_receive_each_step_loss(fit_model):
    losses = []
    _, history = fit_model(callbacks=[EventRecorder(lambda run: losses.append(run.loss))], epochs=1)
    assert not any(loss.requires_grad for loss in losses) and len(set(map(float, losses))) > 10
    assert torch.stack(losses).mean() == pytest.approx(history.records[0].train_loss, rel=0.05)
    assert [step for step, _ in history.step_losses] == list(range(1, len(losses) + 1))
    assert [loss for _, loss in history.step_losses] == pytest.approx(list(map(float, losses)))


def test_an_oserror_in_a_callback_does_not_stop_training(
    fit_model, create_step_callback, tmp_path, caplog
):
    def raise_enospc(run):
        raise OSError(errno.ENOSPC, "No space left on device")

    callbacks = [
        create_step_callback(1, lambda _: (tmp_path / "log").mkdir()),
        EventRecorder(raise_enospc),
    ]
    assert fit_model(callbacks=callbacks, log_file=tmp_path / "log")[1].stop_reason == "epochs"
    assert "cannot write log_file" in caplog.text
    assert caplog.text.count("EventRecorder failed") == 1


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs a device that is always full")
def test_a_log_write_error_does_not_stop_training(fit_model, caplog):
    assert fit_model(log_file="/dev/full", epochs=2)[1].stop_reason == "epochs"
    assert "cannot write log_file /dev/full: No space left" in caplog.text


def test_a_compiled_model_runs_compiled_code_in_every_step(fit_model, toy_model, toy_data):
    compiled, calls = compile_with_counter(toy_model(dropout=0, num_layers=1))
    call_counts = [0]
    recorder = EventRecorder(lambda run: call_counts.append(len(calls)))
    options = {"epochs": 1, "batch_tokens": 512, "optimizer": "adam", "data": toy_data[:1]}
    fit_model(model=compiled, callbacks=[recorder], **options)
    assert all(earlier < later for earlier, later in pairwise(call_counts))
    expected, _ = fit_model({"dropout": 0, "num_layers": 1}, **options)
    torch.testing.assert_close(compiled.embedding, expected.embedding)


def test_a_train_step_subclass_defines_the_objective(toy_model, toy_data):
    class PenalizedStep(TrainStep):
        def compute_loss(self, *arguments):
            loss, model_state = super().compute_loss(*arguments)
            return loss + 100 * self.model.embedding.square().sum(), model_state

    config, norms = TrainConfig(epochs=2, progress=False), []
    for train_step in TrainStep, PenalizedStep:
        Trainer(model := toy_model(), config, train_step=train_step).fit(*toy_data)
        norms.append(model.embedding.norm())
    assert norms[1] < norms[0] / 3
    with pytest.raises(NewslmError, match="subclass of TrainStep"):
        Trainer(toy_model(), train_step=print)


def test_labels_condition_the_model_and_id_0_models_the_mixture(
    fit_model, labeled_data, create_labeled_model
):
    model, history = fit_model(model=create_labeled_model(), data=labeled_data, epochs=10)
    first_ids = model.vocab.encode(["球", "雨"])
    inputs, label_ids = torch.tensor([[PAD, BOS]] * 3), torch.arange(3)[:, None]
    unlabeled, sports, weather = model(inputs, label_ids=label_ids)[0][:, -1, first_ids].exp()
    assert sports[0] > 0.8 and weather[1] > 0.8 and unlabeled.min() > 0.25
    evaluation = newslm.evaluate(model, labeled_data[1].corpus)
    assert history.best_perplexity == pytest.approx(evaluation.perplexity, rel=1e-5)
    mislabeled = newslm.evaluate(model, labeled_data[1].corpus, label="sports")
    assert history.best_perplexity < 0.9 * mislabeled.perplexity


def test_the_last_progress_line_includes_the_final_validation(fit_model, capsys):
    _, history = fit_model(epochs=2, progress=True)
    assert history.best is history.records[-1]
    last_line = capsys.readouterr().err.splitlines()[-1]
    assert f"best perplexity {history.best_perplexity:.2f}" in last_line


def test_a_bfloat16_model_is_converted_and_trained(toy_model, toy_data):
    model = toy_model().bfloat16()
    history = Trainer(model, TrainConfig(epochs=3, progress=False)).fit(*toy_data)
    perplexity = newslm.evaluate(model, toy_data[1].corpus).perplexity
    assert perplexity == pytest.approx(history.best_perplexity) and perplexity < 30


def test_a_path_in_place_of_a_model_is_rejected():
    with pytest.raises(NewslmError, match=r"use LanguageModel\.load"):
        Trainer("news.safetensors")


def test_pretrained_weights_are_kept_if_no_epoch_improves_them(fit_model, toy_data, toy_sentences):
    model, first = fit_model(epochs=5)
    before = model.embedding.detach().clone()
    reversed_dataset = SequenceDataset([words[::-1] for words in toy_sentences], model.vocab)
    config = TrainConfig(epochs=2, learning_rate=0.02, progress=False)
    history = Trainer(model, config).fit(reversed_dataset, toy_data[1])
    assert history.best.step == 0 and len(history.records) == 3
    assert history.best_perplexity == pytest.approx(first.best_perplexity)
    assert torch.equal(model.embedding, before)


def test_character_fallback_words_count_once_in_validation(toy_sentences):
    vocab = newslm.Vocabulary.build(toy_sentences[:300], min_count=1000)
    train, valid = (
        SequenceDataset(part, vocab) for part in (toy_sentences[:300], toy_sentences[300:])
    )
    assert valid.num_tokens > 2 * len(valid.corpus.codes)
    model = LanguageModel(vocab, newslm.ModelConfig(hidden_dim=16, context="document", dropout=0))
    record = Trainer(model, TrainConfig(epochs=3, progress=False)).fit(train, valid).records[-1]
    assert record.valid_perplexity == pytest.approx(newslm.evaluate(model, valid.corpus).perplexity)
    assert record.train_loss == pytest.approx(record.valid_loss, rel=0.25)


def test_an_incompatible_dataset_is_rejected(fit_model, toy_data, toy_sentences):
    other = SequenceDataset(toy_sentences, newslm.Vocabulary.build(toy_sentences, max_size=20))
    empty = SequenceDataset([], toy_data[0].vocab)
    for data, cause in [(other, "vocabulary"), (empty, "no sentences"), ([], "SequenceDataset")]:
        with pytest.raises(NewslmError, match=cause):
            fit_model(data=[data])

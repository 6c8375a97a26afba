import signal
import subprocess
import sys
from dataclasses import replace

import pandas
import pytest
import torch

from newslm import (
    Callback,
    Corpus,
    Interrupted,
    LanguageModel,
    ModelConfig,
    SequenceDataset,
    TrainConfig,
    Trainer,
    Vocabulary,
)


class StepCallback(Callback):
    def __init__(self, step, action):
        self.step, self.action = step, action

    def on_step(self, run):
        if run.step == self.step:
            self.action(run)


@pytest.fixture(scope="session")
def create_step_callback():
    """Return a factory for a callback that calls `action(run)` after one step."""
    return StepCallback


@pytest.fixture(scope="session")
def create_signal_callback():
    """Return a factory for a callback that sends this process a signal after one step."""
    return lambda step, number=signal.SIGINT: StepCallback(
        step, lambda _: signal.raise_signal(number)
    )


@pytest.fixture
def fit_model(toy_model, toy_data):
    """Return a function that trains a toy model and returns it with its history."""

    def fit_model(
        architecture=None, callbacks=(), data=toy_data, factory=None, model=None, **options
    ):
        model = model or toy_model(**architecture or {})
        config = {"epochs": 3, "batch_tokens": 128, "device": "cpu", "progress": False} | options
        return model, Trainer(model, TrainConfig(**config), callbacks, factory).fit(*data)

    return fit_model


@pytest.fixture(scope="session")
def labeled_data():
    """Datasets in which the label alone determines a sentence's first character."""
    rows = [
        {"text": f"{character}{index % 7}{index % 5}{index % 9}。", "section": label}
        for index in range(150)
        for label, character in (("sports", "球"), ("weather", "雨"))
    ]
    corpus = Corpus.read(
        pandas.DataFrame(rows), column="text", label_column="section", tokenizer="char"
    )
    train, valid = corpus.split(0.1)
    vocab = Vocabulary.build(train, min_count=1)
    return SequenceDataset(train, vocab), SequenceDataset(valid, vocab)


@pytest.fixture(scope="session")
def create_labeled_model(labeled_data):
    def create_model():
        torch.manual_seed(0)
        config = ModelConfig(context="document", hidden_dim=16, dropout=0.1, copy_window=8)
        return LanguageModel(labeled_data[0].vocab, config, labeled_data[0].corpus.labels)

    return create_model


@pytest.fixture
def interrupt_fit(fit_model, create_signal_callback):
    """As `fit_model`, with SIGINT after `step`."""

    def interrupt_fit(step, architecture=None, callbacks=(), **options):
        with pytest.raises(Interrupted) as stop:
            fit_model(architecture, [*callbacks, create_signal_callback(step)], **options)
        return stop.value.model, stop.value.history

    return interrupt_fit


@pytest.fixture(scope="session")
def assert_same_run():
    def compare_runs(first, second):
        torch.testing.assert_close(first[0].state_dict(), second[0].state_dict(), atol=0, rtol=0)
        records = [[replace(r, seconds=0) for r in run[1].records] for run in (first, second)]
        assert records[0] == records[1]
        assert first[1].step_losses == second[1].step_losses
        assert first[1].stop_reason == second[1].stop_reason

    return compare_runs


@pytest.fixture
def start_training_process(news_pickle, tmp_path):
    """Return a function that starts `newslm train` and waits until it logs `epochs` epochs."""

    def start_training_process(*flags, epochs=1):
        command = [sys.executable, "-m", "newslm", "train", news_pickle, "--hidden-dim", "16"]
        command += ["--out", "m.safetensors", "--device", "cpu", *flags]
        output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
        processes.append(process := subprocess.Popen(command, cwd=tmp_path, **output))
        assert any(line.startswith(f"epoch {epochs}.0") for line in process.stdout)
        return process

    processes = []
    yield start_training_process
    for process in processes:
        process.kill()
        process.wait()
        process.stdout.close()

"""Tests that need a CUDA device."""

import math
from dataclasses import replace
from functools import partial

import pytest
import torch

import newslm
from newslm import Callback, LanguageModel, Scorer, TrainConfig, Trainer
from newslm.inference import Predictor
from newslm.training.static_step import WARMUP_CALLS, CudaGraphFunction

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a CUDA device")


@pytest.fixture(params=[False, True], ids=["eager", "graphs"])
def cuda_graphs(request):
    return request.param


@pytest.fixture
def fit_model(fit_model, cuda_graphs):
    """Run each test that trains both with and without CUDA graphs."""
    return partial(fit_model, cuda_graphs=cuda_graphs)


@pytest.mark.parametrize("context", ["sentence", "document", "stream"])
def test_mixed_precision_reaches_the_cpu_perplexity(fit_model, toy_data, context):
    model, history = fit_model({"context": context}, device="cuda", epochs=8)
    cpu_history = fit_model({"context": context}, epochs=8)[1]
    assert history.best_perplexity == pytest.approx(cpu_history.best_perplexity, rel=0.05)
    evaluation = newslm.evaluate(model.cpu(), toy_data[1].corpus)
    assert evaluation.perplexity == pytest.approx(history.best_perplexity, rel=1e-3)


def test_the_graph_replay_matches_the_eager_step(toy_model, toy_data):
    config = TrainConfig(
        epochs=2, batch_tokens=128, amp=False, optimizer="adam", schedule="constant"
    )
    losses = []
    for cuda_graphs in True, False:
        trainer = Trainer(toy_model(context="document"), replace(config, cuda_graphs=cuda_graphs))
        losses.append(torch.tensor(trainer.fit(*toy_data).step_losses))
    torch.testing.assert_close(*losses, atol=2e-3, rtol=0)


def test_a_step_does_not_synchronize(toy_model, toy_data, cuda_graphs):
    class SyncDetector(Callback):
        def on_step(self, run):
            torch.cuda.set_sync_debug_mode("error" if 5 <= run.step < 45 else "default")

    config = TrainConfig(epochs=1, batch_tokens=32, progress=False, cuda_graphs=cuda_graphs)
    trainer = Trainer(toy_model(context="document"), config, [SyncDetector()])
    try:
        history = trainer.fit(*toy_data)
    finally:
        torch.cuda.set_sync_debug_mode("default")
    assert history.records[0].step > 45


def test_a_resumed_run_matches_an_uninterrupted_run(fit_model, interrupt_fit, tmp_path):
    options = {"architecture": {"context": "document"}, "device": "cuda", "optimizer": "adam"}
    interrupt_fit(20, checkpoint_dir=tmp_path, **options)
    resumed = fit_model(checkpoint_dir=tmp_path, resume=True, **options)[1]
    expected = torch.tensor(fit_model(**options)[1].step_losses)
    torch.testing.assert_close(torch.tensor(resumed.step_losses), expected, atol=2e-3, rtol=0)


@pytest.mark.parametrize("devices", [("cpu", "cuda"), ("cuda", "cpu"), ("cuda", "cuda")])
def test_a_checkpoint_resumes_on_any_device(fit_model, interrupt_fit, tmp_path, devices):
    interrupt_fit(20, device=devices[0], checkpoint_dir=tmp_path)
    _, history = fit_model(device=devices[1], checkpoint_dir=tmp_path, resume=True)
    assert [record.epoch for record in history.records] == [1, 2, 3]
    assert history.best_perplexity == pytest.approx(fit_model()[1].best_perplexity, rel=0.05)


def test_a_float16_overflow_skips_the_step(fit_model, monkeypatch):
    monkeypatch.setattr("newslm.training.trainer.INITIAL_LOSS_SCALE", 2.0**26)
    model, history = fit_model(device="cuda", epochs=8)
    assert all(parameter.isfinite().all() for parameter in model.parameters())
    assert math.isfinite(history.best_perplexity) and history.best_perplexity < 15


def test_labels_reach_the_cpu_perplexity(fit_model, labeled_data, create_labeled_model):
    cuda, cpu = (
        fit_model(model=create_labeled_model(), data=labeled_data, device=device, epochs=10)[1]
        for device in ("cuda", "cpu")
    )
    assert cuda.best_perplexity == pytest.approx(cpu.best_perplexity, rel=0.05)


def test_a_custom_optimizer_trains(fit_model):
    assert fit_model(device="cuda", factory=torch.optim.AdamW, epochs=8)[1].best_perplexity < 34


def test_scores_match_the_cpu(news_model, news_file):
    texts, model = news_file.read_text("utf-8").split(), LanguageModel.load(news_model)
    expected = [score.log_prob for score in Scorer(model).score(texts)]
    actual = [score.log_prob for score in Scorer(model.cuda()).score(texts)]
    assert actual == pytest.approx(expected, abs=0.01)


def test_a_decoding_step_can_be_captured_as_a_graph(toy_model):
    predictor = Predictor(toy_model(context="document").cuda().eval())
    state, ids = predictor.start(4), torch.full((4,), 5, device="cuda")
    outputs = []
    decode = CudaGraphFunction(
        lambda: outputs.append(predictor.log_probs(predictor.decode_step(state, ids))),
        torch.cuda.Stream(),
    )
    for token_id in range(5, 10):
        ids.fill_(token_id)
        decode()
    assert len(outputs) == WARMUP_CALLS + 1
    torch.testing.assert_close(outputs[-1], predictor.log_probs(predictor.decode_step(state, ids)))

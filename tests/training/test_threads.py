"""Splitting a batch between two workers is deterministic and matches a single thread."""

import signal
import threading

import pytest
import torch

from newslm import Callback, Interrupted
from newslm.training.threads import WorkerPool

CONTEXTS = [{"context": context} for context in ("sentence", "document", "stream")]


@pytest.fixture
def two_threads():
    torch.set_num_threads(2)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize("architecture", CONTEXTS, ids=str)
def test_two_workers_match_one_thread(fit_model, request, architecture):
    options = {"epochs": 1, "batch_tokens": 96, "optimizer": "adam"}  # 3 rows, uneven shards
    single = fit_model(architecture | {"dropout": 0}, **options)[0]
    request.getfixturevalue("two_threads")
    threaded = fit_model(architecture | {"dropout": 0}, **options)[0]
    torch.testing.assert_close(threaded.state_dict(), single.state_dict(), atol=1e-4, rtol=0)


def test_a_run_in_two_threads_and_mixed_precision_resumes_bit_for_bit(
    fit_model, two_threads, tmp_path
):
    class Interrupt(Callback):
        def on_step(self, run):
            run.step == 7 and signal.raise_signal(signal.SIGINT)

    architecture, options = {"context": "document", "hidden_dim": 64}, {"checkpoint_dir": tmp_path}
    with pytest.raises(Interrupted):
        fit_model(architecture, [Interrupt()], epochs=2, **options)
    resumed, uninterrupted = (
        fit_model(architecture, epochs=2, resume=True, **options)[0],
        fit_model(architecture, epochs=2)[0],
    )
    torch.testing.assert_close(resumed.state_dict(), uninterrupted.state_dict(), atol=0, rtol=0)


def test_workers_divide_the_thread_count_without_changing_it(two_threads):
    assert WorkerPool(enabled=True).map(lambda _: torch.get_num_threads(), range(8)) == [1] * 8
    thread_counts = []
    thread = threading.Thread(target=lambda: thread_counts.append(torch.get_num_threads()))
    thread.start()
    thread.join()
    assert (torch.get_num_threads(), thread_counts) == (2, [2])
    torch.set_num_threads(1)
    assert WorkerPool(enabled=True).map(lambda _: threading.get_ident(), [0]) == [
        threading.get_ident()
    ]


def test_an_adaptive_pool_uses_workers_only_under_cpu_contention(two_threads, monkeypatch):
    clocks, pool = {"wall": 0.0, "cpu": 0.0}, WorkerPool(enabled=True, adaptive=True)
    monkeypatch.setattr("time.monotonic", lambda: clocks["wall"])
    monkeypatch.setattr("time.process_time", lambda: clocks["cpu"])

    def simulate_step(seconds, cores):
        with pool.measure_utilization():
            clocks["wall"] += seconds
            clocks["cpu"] += seconds * cores
        return pool.worker_count

    assert [simulate_step(*step) for step in [(1, 2), (1, 1.3), (1, 1.3), (9, 1.3)]] == [1, 2, 2, 1]

"""Batches run on single-threaded workers, without any effect on the host's threads."""

import os
from concurrent.futures import CancelledError, ThreadPoolExecutor
from threading import Barrier, Event

import numpy as np
import pytest
import torch

from newslm import NewslmError, SampleConfig, Sampler
from newslm.generation.decoding import Decoder
from newslm.generation.prompts import PromptEncoder
from newslm.generation.search import MultinomialSampling
from newslm.generation.token_table import TokenTable
from newslm.inference import Predictor
from newslm.inference.workers import map_on_workers

CPU = torch.device("cpu")


def test_workers_run_concurrently_with_one_intra_op_thread_each(set_thread_count):
    set_thread_count(2)
    barrier = Barrier(2, timeout=60)

    def get_thread_count(item, cancelled):
        barrier.wait()
        return item, torch.get_num_threads()

    assert list(map_on_workers(get_thread_count, "abcd", CPU)) == [(item, 1) for item in "abcd"]


def test_generation_preserves_the_thread_count_of_the_caller_and_of_new_threads(
    untrained_model, set_thread_count
):
    set_thread_count(3)
    Sampler(untrained_model).generate(n=1100, candidates=1, max_length=2)
    assert torch.get_num_threads() == 3
    with ThreadPoolExecutor(1) as executor:
        assert executor.submit(torch.get_num_threads).result() == 3


def test_samples_do_not_depend_on_the_thread_count(untrained_model, set_thread_count):
    def generate_samples(thread_count):
        set_thread_count(thread_count)
        return Sampler(untrained_model).generate(n=1100, seed=0, candidates=1, max_length=4)

    assert generate_samples(1) == generate_samples(2)


def test_an_error_in_a_worker_reaches_the_caller(untrained_model, set_thread_count):
    set_thread_count(2)
    with pytest.raises(NewslmError, match="balance_brackets"):
        Sampler(untrained_model).generate("『")


def test_a_cancelled_decoder_stops(untrained_model):
    predictor, table = Predictor(untrained_model), TokenTable(untrained_model.vocab)
    config, cancelled = SampleConfig(candidates=1).resolve_defaults(), Event()
    search = MultinomialSampling(config, np.random.default_rng(0))
    decoder = Decoder(predictor, table, [], search, cancelled)
    cancelled.set()
    with pytest.raises(CancelledError):
        decoder.generate_sentences(*PromptEncoder(predictor, table, config).encode_prompts([""]))


@pytest.mark.skipif(not hasattr(os, "fork"), reason="requires fork and SIGINT")
def test_workers_survive_an_interrupt_a_fork_and_the_exit_of_the_main_thread(python):
    script = """
import os, queue, signal, threading, torch
from newslm.inference.workers import map_on_workers

def run_task(task):
    return list(map_on_workers(task, [0], torch.device("cpu")))

def interrupt_caller(item, cancelled):
    signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
    results.put(cancelled.wait(60))

def run_after_main_thread():
    threading.main_thread().join()
    print(*run_task(lambda *_: "after main"))

results = queue.SimpleQueue()
torch.set_num_threads(2)
signal.signal(signal.SIGINT, signal.default_int_handler)
try:
    run_task(interrupt_caller)
except KeyboardInterrupt:
    print("cancelled", results.get(), flush=True)
if not os.fork():
    print(*run_task(lambda *_: "child"), flush=True)
    os._exit(0)
os.wait()
threading.Thread(target=run_after_main_thread).start()
"""
    expected = ["cancelled True", "child", "after main"]
    assert python("-c", script).splitlines() == expected

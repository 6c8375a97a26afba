import json
import pickle

import pytest
import torch

import newslm
from newslm import LanguageModel

TORCHRUN = "-m", "torch.distributed.run", "--nproc-per-node", "2"
LOOPBACK = "--rdzv-backend", "c10d", "--rdzv-endpoint", "127.0.0.1:0", "--local-addr", "127.0.0.1"

OPTIONS = {
    **{"hidden_dim": 12, "dropout": 0, "cutoffs": (10, 25), "device": "cpu"},
    **{"epochs": 1, "progress": False, "amp": False, "learning_rate": 0.002},
    "optimizer": "adam",  # SOAP's eigenvectors magnify rounding, which would mask a small error
}
# Three rows divide unevenly between two ranks, and one row leaves a rank with only padding.
BATCHES = {"sentence": 25, "stream": 96, "document": 96}
LABEL_OPTIONS = OPTIONS | {"column": "text", "label_column": "section", "batch_tokens": 96}
LABEL_OPTIONS |= {"tokenizer": "char", "cutoffs": ()}

SCRIPT = f"""
import os, signal, newslm

rank = os.environ["RANK"]

class Interrupt(newslm.Callback):
    def on_step(self, run):
        run.step == 7 and signal.raise_signal(signal.SIGINT)

for context, tokens in {BATCHES}.items():
    options = {OPTIONS} | dict(context=context, batch_tokens=tokens, checkpoint_dir=context)
    try:
        newslm.train("toy.pickle", callbacks=[Interrupt()], **options)
    except newslm.Interrupted:  # on both ranks, although only rank 0 calls callbacks
        newslm.train("toy.pickle", resume=True, **options).save(context + rank)

newslm.train("labeled.csv", **{LABEL_OPTIONS}).save("labeled" + rank)
"""


@pytest.fixture
def corpus(toy_sentences, tmp_path):
    (tmp_path / "toy.pickle").write_bytes(pickle.dumps(toy_sentences))
    return tmp_path / "toy.pickle"


def test_two_ranks_match_one_process_across_a_resume(python, corpus, tmp_path):
    (tmp_path / "script.py").write_text(SCRIPT, "utf-8")
    rows = "".join(f"{'球雨'[index % 2]}は{index}だ。,{'ab'[index % 2]}\n" for index in range(100))
    (tmp_path / "labeled.csv").write_text(f"text,section\n{rows}", "utf-8")
    python(*TORCHRUN, *LOOPBACK, "script.py", cwd=tmp_path)
    labeled = LanguageModel.load(tmp_path / "labeled1")
    expected = newslm.train(tmp_path / "labeled.csv", **LABEL_OPTIONS)
    assert labeled.labels == ("a", "b")
    torch.testing.assert_close(labeled.state_dict(), expected.state_dict(), atol=2e-4, rtol=0)
    for context, tokens in BATCHES.items():
        single = newslm.train(corpus, context=context, batch_tokens=tokens, **OPTIONS).state_dict()
        first, second = (LanguageModel.load(tmp_path / f"{context}{rank}") for rank in (0, 1))
        torch.testing.assert_close(first.state_dict(), second.state_dict(), atol=0, rtol=0)
        torch.testing.assert_close(first.state_dict(), single, atol=2e-4, rtol=0)


def test_the_command_respects_max_seconds_and_only_rank_0_writes(python, corpus, tmp_path):
    flags = "--out m --max-seconds 1 --patience 0 --hidden-dim 12 --device cpu --log-file log"
    command = "-m", "newslm", "train", corpus, *flags.split()
    lines = python(*TORCHRUN, *LOOPBACK, *command, cwd=tmp_path).splitlines()
    [summary] = [line for line in lines if "perplexity" in line]  # gloo may print too
    assert summary.endswith("(max_seconds)")  # with patience 0, nothing else could end the run
    records = list(map(json.loads, (tmp_path / "log").read_text().splitlines()))
    assert len({record["step"] for record in records}) == len(records)
    # CPU contention can delay the last step, so only earlier records are bounded.
    assert all(record["seconds"] < 1.5 for record in records[:-1])
    assert records[-1]["seconds"] > 0.4
    best = min(record["valid_perplexity"] for record in records)
    assert f"m: validation perplexity {best:.2f}" in summary
    LanguageModel.load(tmp_path / "m")

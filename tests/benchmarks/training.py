"""Time to a target perplexity, relative to the textbook recipe timed in the same run."""

import subprocess
import sys
from functools import cache

import torch

import newslm
from newslm.training.devices import select_device
from newslm.workflows import train_with_history
from tests.benchmarks import release
from tests.benchmarks.baselines import TextbookRecipe

CONTEXTS = {"corona": "sentence", "wikinews": "stream", "ptb": "stream"}
# name: (the recipe's result, the recipe's epochs for it, the speedups to try)
TARGETS = {
    "corona": ("validation 13.13", 19, (40, 60)),
    "wikinews": ("validation 37.6", 6, (133, 200)),
    "ptb": ("test 87.17", 40, (133, 200)),
}

_RELEASE_SCRIPT = """
import sys, newslm.workflows as w
directory, context, seconds = sys.argv[1:]
options = dict(valid=directory + "/valid.txt", tokenizer="whitespace", min_count=1, context=context)
model, _ = w.train_with_history(
    directory + "/train.txt", max_seconds=float(seconds), progress=False, **options
)
print(w.evaluate(model, directory + "/valid.txt").perplexity)
"""


def measure_speedup(data, name):
    target, baseline_epochs, speedups = TARGETS[name]
    for speedup in speedups:
        _report_run(data / name, baseline_epochs / speedup, f"{speedup} times sooner for {target}")


def measure_long_ptb_run(data):
    for epochs in 9, 20:
        _report_run(data / "ptb", epochs, f"{epochs} baseline epochs for test 60")


def compare_at_equal_time(data, seconds=12):
    """Print the validation perplexity beside that of release 0.2.1, for the same `max_seconds`."""
    for name, context in CONTEXTS.items():
        baseline = release.run(_RELEASE_SCRIPT, data / name, context, seconds)
        model, _ = train_on_split(data / name, max_seconds=seconds)
        perplexity = newslm.evaluate(model, data / name / "valid.txt").perplexity
        print(f"{name}: {perplexity:.2f}, and 0.2.1 {baseline:.2f}", flush=True)


def measure_cpu_contention(data):
    """Time an epoch while another process occupies a core, relative to one uncontended thread."""
    core_count = torch.get_num_threads()

    def time_epoch(thread_count, **options):
        torch.set_num_threads(thread_count)
        history = train_on_split(data / "corona", hidden_dim=160, epochs=1, **options)[1]
        torch.set_num_threads(core_count)
        return history.seconds

    single, idle = time_epoch(1), time_epoch(core_count)
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as process:
        busy, timed = time_epoch(core_count), time_epoch(core_count, max_seconds=3600)
        process.kill()
    print(f"one thread {single:.1f} s, and by default {idle:.1f} s; with a busy core", end=" ")
    print(f"{busy / single:.2f} times one thread, and {timed / single:.2f} under max_seconds")


def print_baseline_curve(data):
    """Run all 19 epochs of the recipe on corona, which is the source of its 13.13."""
    recipe = TextbookRecipe(data / "corona", select_device(None))
    for epoch, (seconds, perplexity) in enumerate(recipe.iterate_epochs(19), 1):
        print(f"epoch {epoch}: validation {perplexity:.2f} after {seconds:.0f} s", flush=True)


def train_on_split(directory, **options):
    """Train on a directory with train.txt and valid.txt. Return the model and the history."""
    defaults = {"valid": directory / "valid.txt", "tokenizer": "whitespace", "min_count": 1}
    defaults |= {"context": CONTEXTS[directory.name], "progress": False}
    return train_with_history(directory / "train.txt", **defaults | options)


@cache
def measure_baseline_epoch(directory):
    return TextbookRecipe(directory, select_device(None)).estimate_epoch_seconds()


def describe_run(model, history):
    record = history.records[-1]
    return f"{model.config.num_layers} x {model.config.hidden_dim}, {record.epoch:.1f} epochs"


def _report_run(directory, baseline_epochs, target):
    """Train for the time that the recipe needs for `baseline_epochs`."""
    epoch_seconds = measure_baseline_epoch(directory)
    model, history = train_on_split(directory, max_seconds=baseline_epochs * epoch_seconds)
    valid, test = (
        newslm.evaluate(model, directory / f"{name}.txt").perplexity for name in ("valid", "test")
    )
    print(
        f"{target}: validation {valid:.2f}, test {test:.2f} after {history.seconds:.1f} s, "
        f"{history.seconds / epoch_seconds:.2f} baseline epochs of {epoch_seconds:.1f} s "
        f"({describe_run(model, history)})",
        flush=True,
    )

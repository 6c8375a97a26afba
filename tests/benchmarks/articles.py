"""The article benchmark: bits per character on held-out Wikinews articles, beside release 0.2.1.

If $NEWSLM_BENCHMARK_MODELS names a directory, the trained models are cached there for the
generation and scoring benchmarks.
"""

import csv
import json
import os
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import newslm
from newslm import LanguageModel
from newslm.workflows import train_with_history
from tests.benchmarks import release

_TEMPORARY_DIRECTORY = TemporaryDirectory()
MODEL_DIRECTORY = Path(os.getenv("NEWSLM_BENCHMARK_MODELS", _TEMPORARY_DIRECTORY.name)).resolve()

_RELEASE_SCRIPT = """
import json, sys, newslm.workflows as w
source, valid, out, options = sys.argv[1:]
model, history = w.train_with_history(source, out=out, progress=False, **json.loads(options))
print(json.dumps([w.evaluate(model, valid).bits_per_char, history.seconds]))
"""


@cache
def load_texts(data):
    """Return the documents of each split: full, small, valid, test, corona and corona-valid."""
    with (data / "raw/wikinews.csv").open(encoding="utf-8-sig", newline="") as file:
        rows = [row["本文"] for row in csv.DictReader(file)]
    full = [row for index, row in enumerate(rows) if index % 20 > 1]
    lines = (data / "raw/corona-comments.txt").read_text("utf-8").splitlines()
    # The comments are one document. Every twentieth block of 100 lines is held out.
    train = "\n".join(line for index, line in enumerate(lines) if index // 100 % 20)
    valid = "\n".join(line for index, line in enumerate(lines) if not index // 100 % 20)
    splits = {"full": full, "small": full[::10], "valid": rows[::20], "test": rows[1::20]}
    return splits | {"corona": [train], "corona-valid": [valid]}


@cache
def write_source(data, part):
    """Write the split `part` as a JSON Lines file, and return its path."""
    path = Path(_TEMPORARY_DIRECTORY.name, f"{part}.jsonl")
    path.write_text("".join(json.dumps({"body": text}) + "\n" for text in load_texts(data)[part]))
    return path


def get_model(data, part="full"):
    """Return the model trained with default options on the split `part`."""
    if not (path := MODEL_DIRECTORY / f"{part}.safetensors").exists():
        newslm.train(write_source(data, part), out=path, progress=False)
    return LanguageModel.load(path)


def get_release_model_path(data):
    """Return the file of the model on which both versions generate and score."""
    if not (path := MODEL_DIRECTORY / "full-288.v2.safetensors").exists():
        options = json.dumps({"hidden_dim": 288, "num_layers": 1, "epochs": 2})
        sources = write_source(data, "full"), write_source(data, "valid")
        release.run(_RELEASE_SCRIPT, *sources, path, options)
    return path


def compare_with_release(data, part, valid="valid"):
    """Train with the default options of the release and of this version."""
    paths = write_source(data, part), write_source(data, valid)
    out = MODEL_DIRECTORY / f"{part}.v2.safetensors"
    bits, seconds = release.run(_RELEASE_SCRIPT, *paths, out, {})
    print(f"{part}, 0.2.1: {bits:.3f} bits per character in {seconds:.1f} s", flush=True)
    _report_training(f"{part}, defaults", *paths, out=MODEL_DIRECTORY / f"{part}.safetensors")


def measure_fine_tuning(data):
    """Train on a small corpus from scratch, and from a base model of other text."""
    for part in "full", "corona":
        get_model(data, part)
    lines = load_texts(data)["corona"][0].splitlines()
    comments = Path(_TEMPORARY_DIRECTORY.name, "comments.txt")
    comments.write_text("\n".join(lines[:: len(lines) // 1000]), "utf-8")
    paths = comments, write_source(data, "corona-valid")
    _report_training("1,000 comments from scratch", *paths)
    _report_training("from Wikinews", *paths, init_from=MODEL_DIRECTORY / "full.safetensors")
    paths = write_source(data, "small"), write_source(data, "valid")
    base = MODEL_DIRECTORY / "corona.safetensors"
    _report_training("small, from the comments", *paths, init_from=base)


def _report_training(name, train, valid, **options):
    trained, history = train_with_history(train, progress=False, **options)
    bits, config = newslm.evaluate(trained, valid).bits_per_char, trained.config
    shape = f"{config.num_layers} x {config.hidden_dim}, {history.records[-1].epoch:.1f} epochs"
    print(f"{name}: {bits:.3f} bits per character in {history.seconds:.1f} s ({shape})", flush=True)

"""Training throughput and memory for a large corpus and for a large vocabulary."""

import gzip
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np

from newslm.workflows import train_with_history
from tests.benchmarks.reading import get_peak_megabytes

SECONDS = 15


def measure_scaling(data):
    """Print the tokens per second and the peak memory of each job, run in a new process."""
    survey = gzip.decompress((data / "raw/survey-2000-2011.txt.gz").read_bytes())
    fixed_model = {"hidden_dim": 192, "num_layers": 1, "max_size": 5000}
    with TemporaryDirectory() as directory:
        ninth, whole, wide = (Path(directory, f"{name}.txt") for name in ("ninth", "whole", "wide"))
        ninth.write_bytes(b"\n".join(survey.splitlines()[::9]))
        whole.write_bytes(survey)
        rng = np.random.default_rng(0)
        words = np.concatenate([np.arange(400_000) // 2, rng.zipf(1.2, 1_600_000) % 200_000])
        np.savetxt(wide, rng.permutation(words).reshape(-1, 25), "%d")
        jobs = (
            (ninth, fixed_model),
            (whole, fixed_model),
            (wide, {"tokenizer": "whitespace", "min_count": 1}),
        )
        for source, options in jobs:
            with ProcessPoolExecutor(1, get_context("spawn")) as executor:
                print(executor.submit(_measure_job, source, options).result(), flush=True)


def _measure_job(source, options):
    model, history = train_with_history(source, max_seconds=SECONDS, progress=False, **options)
    tokens = model.vocab.counts.sum()
    throughput = tokens * history.records[-1].epoch / history.seconds
    peak = get_peak_megabytes()
    return (
        f"{tokens:,} tokens, {len(model.vocab):,} ids: {throughput:,.0f} tokens/s, {peak:,.0f} MB"
    )

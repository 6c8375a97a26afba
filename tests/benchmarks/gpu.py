"""The complete CUDA check. It prints one table.

    python -m tests.benchmarks.gpu DATA [--long-seconds 120]

DATA must contain ptb/, as docs/performance.md describes.
"""

import argparse
import os
import re
import subprocess
import sys
import time
from pathlib import Path
from tempfile import TemporaryDirectory

import torch

import newslm
from newslm import Corpus, LanguageModel, Sampler, Scorer
from newslm.workflows import train_with_history
from tests.benchmarks.training import describe_run, measure_baseline_epoch, train_on_split

ROOT = Path(__file__).parents[2]
EXAMPLE_CORPUS = ROOT / "examples" / "corona-news"
CPU_THREADS = 2
BASELINE_EPOCHS, SPEEDUPS = 40, (40, 100)


def start_python(*arguments, directory):
    environment = os.environ | {"OMP_NUM_THREADS": str(CPU_THREADS)}
    output = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "encoding": "utf-8"}
    return subprocess.Popen([sys.executable, *arguments], cwd=directory, env=environment, **output)


def summarize_process(process, pattern):
    """Wait for `process`, and return the last output line that matches `pattern`."""
    output = process.communicate()[0]
    if process.returncode:
        print(output[-6000:], file=sys.stderr)
    matches = re.findall(f".*{pattern}.*", output) or ["no output"]
    return f"{'FAILED: ' * bool(process.returncode)}{matches[-1]}"


def check_correctness(directory):
    """Run the tests, the example and two equal training runs. Nothing here is timed."""
    tests = start_python("-m", "pytest", "-q", "tests/training/test_cuda.py", directory=ROOT)
    example = start_python(ROOT / "examples" / "corona.py", directory=directory)
    options = {"epochs": 4, "hidden_dim": 128, "num_layers": 1, "batch_tokens": 2048}
    options |= {"dropout": 0.1, "cutoffs": (256, 1024), "progress": False}
    bits = [
        train_with_history(EXAMPLE_CORPUS, device=device, **options)[1].best_bits_per_char
        for device in ("cuda", "cpu")
    ]
    yield "CUDA tests", summarize_process(tests, "(?:passed|failed|skipped)"), "all pass"
    yield "Example", summarize_process(example, "held-out perplexity"), "runs"
    yield "Bits per character, same options", "{:.3f}; CPU {:.3f}".format(*bits), "equal"


def measure_training(directory, long_seconds):
    """Train on PTB without validation, which the recipe's time also excludes."""

    def train_for(seconds, cuda_graphs=True):
        options = {"max_seconds": seconds, "cuda_graphs": cuda_graphs}
        model, history = train_on_split(directory, valid=(), valid_fraction=0, **options)
        perplexity = newslm.evaluate(model, directory / "test.txt").perplexity
        return f"test {perplexity:.2f} in {history.seconds:.2f} s ({describe_run(model, history)})"

    epoch_seconds = measure_baseline_epoch(directory)
    baseline_seconds = BASELINE_EPOCHS * epoch_seconds
    result = f"{epoch_seconds:.2f} s per epoch, {baseline_seconds:.0f} s for {BASELINE_EPOCHS}"
    yield "PTB, textbook recipe", result, "test 87.17 (published)"
    train_for(1)  # loads the CUDA kernels, which the recipe's median step also excludes
    eager_result = train_for(baseline_seconds / SPEEDUPS[0], cuda_graphs=False)
    yield f"PTB, {SPEEDUPS[0]} times sooner, cuda_graphs=False", eager_result, "87.17"
    for speedup in SPEEDUPS:
        yield f"PTB, {speedup} times sooner", train_for(baseline_seconds / speedup), "87.17"
    if long_seconds:
        yield f"PTB, max_seconds={long_seconds:g}", train_for(long_seconds), "57.3 in 120 s"


def measure_inference(path):
    """Compare generation and scoring on the GPU and on the CPU."""
    texts = ["".join(sentence) for sentence in Corpus.read(EXAMPLE_CORPUS)][:2000]
    models = [LanguageModel.load(path).to(device) for device in ("cuda", "cpu")]
    samplers, scorers = list(map(Sampler, models)), list(map(Scorer, models))
    jobs = {
        "1 ancestral sample": (samplers, lambda s: s.generate("", candidates=1, seed=0)),
        "1,000 ancestral samples": (samplers, lambda s: s.generate(n=1000, candidates=1, seed=0)),
        "20 default samples": (samplers, lambda s: s.generate(n=20, seed=0)),
        f"Scoring {len(texts):,} sentences": (scorers, lambda s: s.score(texts)),
    }
    for name, (objects, run_job) in jobs.items():
        rates = [measure_character_rate(run_job, target) for target in objects]
        yield name, "{:,.0f} characters/s; CPU {:,.0f}".format(*rates), ""
    cuda, cpu = (torch.tensor([s.log_prob for s in scorer.score(texts)]) for scorer in scorers)
    yield "Largest score difference", f"{(cuda - cpu).abs().max():.4f} per sentence", "0.01"


def measure_character_rate(run_job, target):
    run_job(target)  # warmup
    start = time.perf_counter()
    character_count = sum(len(result.text) for result in run_job(target))
    return character_count / (time.perf_counter() - start)


def run_gpu_check(data, long_seconds):
    torch.set_num_threads(CPU_THREADS)
    rows = [("Check", "Result", "Target"), ("---",) * 3]
    rows.append(("Device", f"{torch.cuda.get_device_name()}, torch {torch.__version__}", ""))
    try:
        with TemporaryDirectory() as directory:
            rows += check_correctness(directory)
            rows += measure_training(data / "ptb", long_seconds)
            rows += measure_inference(Path(directory, "corona.safetensors"))
    finally:
        print("\n".join(f"| {' | '.join(row)} |" for row in rows))
    return all("FAILED" not in result for _, result, _ in rows)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks.gpu")
    parser.add_argument("data", type=Path, help="the directory that contains ptb/")
    parser.add_argument("--long-seconds", type=float, default=0, help="add a PTB run this long")
    arguments = parser.parse_args()
    if not torch.cuda.is_available():
        sys.exit("no CUDA device is available")
    sys.exit(0 if run_gpu_check(arguments.data.resolve(), arguments.long_seconds) else 1)

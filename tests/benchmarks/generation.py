"""Generation speed beside release 0.2.1, both on the release's model of the full article benchmark.

Each side runs in a new process, and a call's time includes all of its fixed costs.
"""

import inspect
import json
import subprocess
import sys
import time

from tests.benchmarks import articles, release

# The name, the number of calls, the options, and the required and target speedups.
JOBS = [
    ("1,000 ancestral samples", 1, {"n": 1000, "candidates": 1}, "2x, aim 4x"),
    ("one ancestral sample", 60, {"candidates": 1}, "2.5x, aim 5x"),
    ("100 default samples", 1, {"n": 100}, "1x, aim 3x"),
    ("one default sample", 15, {}, "0.5x"),
]
BUSY_CORE_CALLS = 10


def run(data):
    path = articles.get_release_model_path(data)
    jobs = json.dumps([job[1:3] for job in JOBS])
    baselines, results = release.run(_SCRIPT, path, jobs), _run_current(path, jobs)
    for (name, _, _, target), baseline, result in zip(JOBS, baselines, results, strict=True):
        (old_seconds, old_rate), (seconds, rate) = baseline, result
        print(
            f"{name}: {seconds:.3f} s and {rate:,.0f} characters/s; 0.2.1 {old_seconds:.3f} s and "
            f"{old_rate:,.0f}; {rate / old_rate:.2f}x by characters, "
            f"{old_seconds / seconds:.2f}x by call (required {target})",
            flush=True,
        )
    _measure_busy_core(path)


def time_calls(sampler, call_count, options):
    """Return the seconds per call and the characters per second."""
    sampler.generate(seed=0, **options | {"n": 1})
    start = time.perf_counter()
    calls = [sampler.generate(seed=seed, **options) for seed in range(call_count)]
    seconds = time.perf_counter() - start
    return seconds / call_count, sum(len(s.text) for call in calls for s in call) / seconds


_SCRIPT = f"""
import json, sys, time, newslm
{inspect.getsource(time_calls)}
sampler = newslm.Sampler(newslm.LanguageModel.load(sys.argv[1]))
print(json.dumps([time_calls(sampler, *job) for job in json.loads(sys.argv[2])]))
"""


def _run_current(path, jobs, setup=""):
    command = [sys.executable, "-c", setup + _SCRIPT, str(path), jobs]
    return json.loads(subprocess.check_output(command, encoding="utf-8").splitlines()[-1])


def _measure_busy_core(path):
    jobs = json.dumps([(BUSY_CORE_CALLS, {})])
    with subprocess.Popen([sys.executable, "-c", "while True: pass"]) as busy_process:
        try:
            [(seconds, _)] = _run_current(path, jobs)
            [(baseline, _)] = _run_current(path, jobs, "import torch; torch.set_num_threads(1)")
        finally:
            busy_process.kill()
    print(
        f"one default sample with one core busy: {seconds:.3f} s, "
        f"{seconds / baseline:.2f} times the time on one thread (at most 1.5)",
        flush=True,
    )

"""Runs newslm and its baselines, and prints the ratios.

    python -m tests.benchmarks DATA [NAME...]

docs/performance.md describes DATA and the method. The machine must be otherwise idle.
"""

import argparse
from importlib import import_module
from pathlib import Path

# name: (module, function, keyword arguments). Each function takes the data directory first.
BENCHMARKS = {
    "small": ("articles", "compare_with_release", {"part": "small"}),
    "full": ("articles", "compare_with_release", {"part": "full"}),
    "comments": ("articles", "compare_with_release", {"part": "corona", "valid": "corona-valid"}),
    "base-model": ("articles", "measure_fine_tuning", {}),
    "corona": ("training", "measure_speedup", {"name": "corona"}),
    "wikinews": ("training", "measure_speedup", {"name": "wikinews"}),
    "ptb": ("training", "measure_speedup", {"name": "ptb"}),
    "equal-time": ("training", "compare_at_equal_time", {}),
    "busy-core": ("training", "measure_cpu_contention", {}),
    "labels-survey": ("labels", "run_survey", {}),
    "labels-mix": ("labels", "run_mix", {}),
    "reading": ("reading", "run", {}),
    "generation": ("generation", "run", {}),
    "variety": ("variety", "run", {}),
    "scoring": ("scoring", "run", {}),
    "applications": ("scoring", "run_applications", {}),
    "ranking": ("ranking", "run", {}),
    "features": ("features", "run", {}),
    "scale": ("workloads", "measure_scaling", {}),
}
# These take many minutes, so they run only when named.
SLOW_BENCHMARKS = {
    "ptb-long": ("training", "measure_long_ptb_run", {}),
    "curve": ("training", "print_baseline_curve", {}),
}

if __name__ == "__main__":
    benchmarks = BENCHMARKS | SLOW_BENCHMARKS
    parser = argparse.ArgumentParser(prog="python -m tests.benchmarks")
    parser.add_argument("data", type=Path, help="the directory of the corpora")
    parser.add_argument("names", nargs="*", help=", ".join(benchmarks))
    arguments = parser.parse_args()
    for name in arguments.names or BENCHMARKS:
        print(f"== {name}", flush=True)
        module, function, options = benchmarks[name]
        run_benchmark = getattr(import_module(f"tests.benchmarks.{module}"), function)
        run_benchmark(arguments.data.resolve(), **options)

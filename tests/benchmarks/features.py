"""Seconds for each feature, from Python and as a command, beside release 0.2.1."""

import gzip
from pathlib import Path
from tempfile import TemporaryDirectory

from tests.benchmarks import articles, feature_timings, release

LINE_COUNT = 2_000


def run(data):
    lines = gzip.decompress((data / "raw/survey-2000-2011.txt.gz").read_bytes()).splitlines()
    model_path = articles.get_release_model_path(data)
    with TemporaryDirectory() as directory:
        text_path = Path(directory, "lines.txt")
        text_path.write_bytes(b"\n".join(lines[:: len(lines) // LINE_COUNT][:LINE_COUNT]))
        script = Path(feature_timings.__file__).read_text("utf-8")
        baseline = release.run(script, model_path, text_path)
        current = feature_timings.measure_features(model_path, text_path)
    print(f"{'seconds (speedup over 0.2.1)':30}{'10 lines, 1 sample':>20}", end="")
    print(f"{f'{LINE_COUNT:,} lines, 20 samples':>26}")
    for name, durations in current.items():
        speedups = [
            f"({old / new:.2f})"
            for old, new in zip(baseline.get(name, ()), durations, strict=False)
        ]
        cells = [
            f"{new:.3f} {speedup:>7}"
            for new, speedup in zip(durations, speedups or ["", ""], strict=True)
        ]
        print(f"{name:30}{cells[0]:>20}{cells[1]:>26}")

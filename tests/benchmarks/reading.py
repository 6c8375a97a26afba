"""Benchmark reading against a bare fugashi loop and the previous release, in CPU time.

    python -m tests.benchmarks.reading DATA [MEGABYTES]

With MEGABYTES, it measures only the peak memory of reading that much text.
"""

import csv
import gzip
import json
import os
import resource
import shlex
import shutil
import sys
import time
from collections.abc import Callable, Iterable
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path
from tempfile import TemporaryDirectory
from xml.sax.saxutils import escape

import fugashi
import unidic_lite

from newslm.data import Corpus
from tests.benchmarks import release

REPEAT_COUNT = 2
RELEASE_CODE = f"""
import sys, time, newslm
def measure_seconds():
    start = time.process_time()
    newslm.Corpus.read(sys.argv[1])
    return time.process_time() - start
print(min(measure_seconds() for _ in range({REPEAT_COUNT})))
"""
# name: (prefix, template for one text, suffix)
TEMPLATES = {
    "x.txt": ("", "{}\n", ""),
    "x.csv": ("id,text\n", '1,"{}"\n', ""),
    "x.json": ('{"items": [', '{{"text": "{}"}},\n', '{"text": ""}]}'),
    "x.md": ("", "{}\n\n", ""),
    "x.srt": ("", "1\n00:00:01,000 --> 00:00:02,000\n{}\n\n", ""),
    "x.rss": ("<rss><channel>", "<item><description>{}</description></item>", "</channel></rss>"),
    "chat.txt": ("", "09:01\tA\t{}\n", ""),
}


def run(data: Path) -> None:
    """Print the reading time and its scaling for the raw corpora in the directory `data`."""
    comments = _read_lines(data / "raw/corona-comments.txt")
    with TemporaryDirectory() as name:
        directory = Path(name)
        lines = [json.dumps({"id": i, "text": text}) for i, text in enumerate(comments)]
        (jsonl := directory / "comments.jsonl").write_text("\n".join(lines), "utf-8")
        articles = _write_articles(directory / "articles", _read_bodies(data / "raw/wikinews.csv"))
        archive = Path(shutil.make_archive(str(articles), "gztar", articles))

        def read_articles(_: Path) -> Iterable[str]:
            return (line for file in articles.iterdir() for line in _read_lines(file))

        print(f"{'':22}{'fugashi':>9}{'newslm':>9}{'ratio':>7}{'vs 0.2.1':>10}")
        _compare_times(data / "raw/corona-comments.txt", _read_lines)
        _compare_times(jsonl, lambda path: (json.loads(line)["text"] for line in _read_lines(path)))
        _compare_times(data / "raw/wikinews.csv", _read_bodies)
        _compare_times(articles, read_articles)
        _compare_times(archive, read_articles, with_release=False)
        _measure_scaling(directory, [escape(text) for text in comments if '"' not in text])


def measure_memory(data: Path, megabytes: int) -> None:
    """Print the peak memory of reading `megabytes` of text, which repeats the survey corpus."""
    survey = gzip.decompress((data / "raw/survey-2000-2011.txt.gz").read_bytes())
    with TemporaryDirectory() as directory:
        path = Path(directory, "large.txt")
        with path.open("wb") as file:
            while file.tell() < megabytes * 10**6:
                file.write(survey)
        with ProcessPoolExecutor(1, get_context("spawn")) as executor:
            morpheme_count, seconds, peak = executor.submit(_profile_reading, path).result()
        overhead = peak - 4 * morpheme_count / 1e6
        print(
            f"{path.stat().st_size / 1e6:,.0f} MB, {morpheme_count:,} morphemes, {seconds:.0f} s: "
            f"{peak:,.0f} MB peak, or 4 bytes per morpheme plus {overhead:.0f} MB"
        )


def _read_lines(path: Path) -> list[str]:
    return list(filter(None, path.read_text("utf-8").splitlines()))


def _read_bodies(path: Path) -> list[str]:
    with path.open(encoding="utf-8", newline="") as file:
        return [row["本文"] for row in csv.DictReader(file)]


def _write_articles(directory: Path, articles: list[str]) -> Path:
    """Write files as a scraper does: a URL, a timestamp, and one paragraph per sentence."""
    directory.mkdir()
    for index in range(0, len(articles), 2):
        body = "".join(articles[index : index + 2]).replace("。", "。\n\n")
        text = f"https://news.example/{index}/\n2012-01-11T09:30:00+0900\n{body}"
        (directory / f"{index}.txt").write_text(text, "utf-8")
    return directory


def _compare_times(
    source: Path, read_texts: Callable[[Path], Iterable[str]], *, with_release: bool = True
) -> None:
    arguments = ["-r", os.devnull, "-d", unidic_lite.DICDIR, "-Owakati"]
    parse = fugashi.GenericTagger(shlex.join(arguments)).parse
    pairs = [
        (
            _measure_seconds(lambda: sum(len(parse(t).split(" ")) for t in read_texts(source))),
            _measure_seconds(lambda: Corpus.read(source)),
        )
        for _ in range(REPEAT_COUNT)
    ]
    baseline, seconds = map(min, zip(*pairs, strict=True))
    row = f"{source.name:22}{baseline:>7.2f} s{seconds:>7.2f} s{seconds / baseline:>7.2f}"
    if with_release and release.VARIABLE in os.environ:
        row += f"{seconds / release.run(RELEASE_CODE, source):>10.2f}"
    print(row, flush=True)


def _measure_scaling(directory: Path, texts: list[str]) -> None:
    """Print the time for 5,000 texts divided by the time for 500, for each format."""
    for name, (prefix, template, suffix) in TEMPLATES.items():
        path, times = directory / name, []
        for copy_count in 1, 1, 10:  # the first run imports the backend's library
            body = "".join(map(template.format, texts[:500])) * copy_count
            path.write_text(prefix + body + suffix, "utf-8")
            times.append(_measure_seconds(lambda path=path: Corpus.read(path)))
        print(f"{name:22}10 times the size takes {times[2] / times[1]:.1f} times as long")


def _measure_seconds(function: Callable[[], object]) -> float:
    start = time.process_time()
    function()
    return time.process_time() - start


def _profile_reading(path: Path) -> tuple[int, float, float]:
    start = time.process_time()
    return len(Corpus.read(path).codes), time.process_time() - start, get_peak_megabytes()


def get_peak_megabytes() -> float:
    """Return the peak resident memory of this process."""
    if sys.platform == "linux":  # there, getrusage reports the parent's peak if that is higher
        kibibytes = Path("/proc/self/status").read_text().split("VmHWM:")[1].split()[0]
        return int(kibibytes) * 1024 / 1e6
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1e6


if __name__ == "__main__":
    if sys.argv[2:]:
        measure_memory(Path(sys.argv[1]), int(sys.argv[2]))
    else:
        run(Path(sys.argv[1]))

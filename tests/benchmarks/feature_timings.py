"""Times each feature on a small and a large input, and prints the seconds as JSON.

`features.py` also runs this file under release 0.2.1, so it imports only the public API.
"""

import csv
import json
import subprocess
import sys
import time
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import newslm
from newslm import Corpus, LanguageModel, Sampler, Scorer, Vocabulary

SAMPLING_OPTIONS = {
    "default": {},
    "top_p": {"top_p": 0.9},
    "greedy": {"greedy": True},
    "no_repeat_ngram": {"no_repeat_ngram": 3},
    "banned": {"banned": ["日本"]},
    "include": {"include": ["政府"]},
    "sentences": {"sentences": 2},
}


def create_jobs(stem, model_path, lines, sample_count):
    """Yield (name, function) for each feature, on input files whose names start with `stem`."""
    text_path, model = stem.with_suffix(".txt"), LanguageModel.load(model_path)
    text_path.write_text("\n".join(lines), "utf-8")
    with stem.with_suffix(".csv").open("w", encoding="cp932", errors="replace", newline="") as file:
        csv.writer(file).writerows([("id", "本文"), *enumerate(lines)])
    stem.with_suffix(".json").write_text(json.dumps([{"body": line} for line in lines]))
    corpus, sampler, scorer = Corpus.read(text_path), Sampler(model), Scorer(model)
    corpus.save(stem.with_suffix(".pickle"))

    for extension in ".txt", ".csv", ".json", ".pickle":
        yield f"read {extension}", partial(Corpus.read, stem.with_suffix(extension))
    yield "Vocabulary.build", partial(Vocabulary.build, corpus)
    yield "save", partial(model.save, stem.with_suffix(".safetensors"))
    yield "load", partial(LanguageModel.load, model_path)
    for name, options in SAMPLING_OPTIONS.items():
        yield f"generate, {name}", partial(sampler.generate, n=sample_count, seed=0, **options)
    prompts = [line[:8] for line in lines[:sample_count]]
    yield "predict", lambda: list(map(sampler.predict, prompts))
    yield "score", partial(scorer.score, lines)
    yield "score, with tokens", lambda: [score.tokens for score in scorer.score(lines)]
    yield "rank after a context", partial(scorer.rank, prompts, context=lines[0], end=False)
    yield "advance", partial(advance_by_character, scorer, prompts)
    yield "fill", partial(scorer.fill, "".join(lines[:sample_count]) + "客が＿した。")
    yield "evaluate", partial(newslm.evaluate, model, text_path)
    if hasattr(newslm.Score, "_repr_html_"):
        from newslm.scoring import tabulate_tokens

        scores = scorer.score(lines)
        yield "tabulate_tokens", partial(tabulate_tokens, scores)
        yield "Score._repr_html_", lambda: [score._repr_html_() for score in scores]

    for name, *arguments in [
        ("--help",),
        ("tokenize", text_path),
        ("generate", model_path, "客", "-n", sample_count),
        ("score", model_path, text_path, "--json"),
        ("evaluate", model_path, text_path),
    ]:
        command = [sys.executable, "-m", "newslm", name, *map(str, arguments)]
        options = {"check": True, "capture_output": True, "cwd": stem.parent}
        yield f"newslm {name}", partial(subprocess.run, command, **options)


def advance_by_character(scorer, texts):
    states = [scorer.start()] * len(texts)
    for index in range(max(map(len, texts))):
        states = scorer.advance(states, [text[index : index + 1] for text in texts])


def measure_seconds(job, clock):
    """Return the minimum of up to three runs. A run of 0.2 seconds or more is not repeated."""
    durations = []
    while len(durations) < 3 and sum(durations) < 0.2:
        start = clock()
        job()
        durations.append(clock() - start)
    return min(durations)


def measure_features(model_path, text_path, clock=time.perf_counter):
    lines, seconds = Path(text_path).read_text("utf-8").splitlines(), {}
    with TemporaryDirectory() as directory:
        for size, texts, sample_count in ("small", lines[:10], 1), ("large", lines, 20):
            for name, job in create_jobs(Path(directory, size), model_path, texts, sample_count):
                seconds.setdefault(name, []).append(measure_seconds(job, clock))
    return seconds


if __name__ == "__main__":
    print(json.dumps(measure_features(*sys.argv[1:])))

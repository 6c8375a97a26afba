"""The speed of scoring, and the accuracy of the recipes in docs/applications.md."""

import json
import os
import random
import re
import shlex
import subprocess
import sys
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory

import fugashi
import numpy as np
import unidic_lite

from newslm import Scorer
from newslm.text.sentences import split_sentences
from tests.benchmarks import articles, release

PAGE = Path(__file__).parents[2] / "docs" / "applications.md"
PARTICLES = "はがをにのでとも"

# Both versions run this. It prints each task's best time, and the log-probabilities.
_TIMING_SCRIPT = """
import json, sys, timeit, newslm
model_path, inputs_path, long_path = sys.argv[1:]
model = newslm.LanguageModel.load(model_path)
scorer = newslm.Scorer(model)
with open(inputs_path, encoding="utf-8") as file:
    sentences, documents = json.load(file)
context = "".join(sentences)[:2000]
candidates, states = [text[:6] for text in sentences[:10]], [scorer.start(context)] * 64
tasks = {
    "score, sentences": lambda: scorer.score(sentences),
    "score, articles": lambda: scorer.score(documents),
    "evaluate, one long file": lambda: newslm.evaluate(model, long_path),
    "score, 1 sentence": lambda: scorer.score(sentences[:1]),
    "rank 10 after 2,000 characters": lambda: scorer.rank(candidates, context=context, end=False),
    "advance 1 state": lambda: scorer.advance(states[:1], ["東京"]),
    "advance 64 states": lambda: scorer.advance(states, ["東京"] * 64),
    "fill in a sentence": lambda: scorer.fill("新型コロナ＿の影響で客が減った。"),
}
seconds = {
    name: min(timeit.repeat(task, number=1, repeat=2 if index < 3 else 7))
    for index, (name, task) in enumerate(tasks.items())
}
print(json.dumps([seconds, [score.log_prob for score in scorer.score(sentences[:300])]]))
"""


def run(data):
    """Time both versions on the release's model, each in a process of its own."""
    documents = articles.load_texts(data)["valid"]
    sentences = [sentence for document in documents for sentence in split_sentences(document)]
    with TemporaryDirectory() as directory:
        inputs_path, long_path = Path(directory, "inputs.json"), Path(directory, "long.txt")
        inputs_path.write_text(json.dumps([sentences, documents]))
        long_path.write_text("\n".join(sentences), "utf-8")
        paths = articles.get_release_model_path(data), inputs_path, long_path
        baseline, baseline_log_probs = release.run(_TIMING_SCRIPT, *paths)
        output = subprocess.check_output([sys.executable, "-c", _TIMING_SCRIPT, *paths])
    seconds, log_probs = json.loads(output)
    print(f"{len(documents)} articles, {len(sentences):,} sentences, ", end="")
    print(f"{sum(map(len, sentences)):,} characters")
    print(f"{'milliseconds':32}{'0.2.1':>9}{'current':>9}{'speedup':>9}")
    for name, current in seconds.items():
        print(f"{name:32}{1000 * baseline[name]:9.1f}{1000 * current:9.1f}", end="")
        print(f"{baseline[name] / current:9.2f}")
    difference = np.abs(np.subtract(log_probs, baseline_log_probs)).max()
    print(f"largest difference in a sentence's log-probability: {difference:.5f}", flush=True)


def run_applications(data):
    scorer, documents = Scorer(articles.get_model(data)), articles.load_texts(data)["valid"]
    report_thresholds(scorer, documents, data)
    report_fill_accuracy(scorer, documents)
    report_particle_accuracy(scorer, documents)


def report_thresholds(scorer, documents, data, thresholds=(5, 6, 7)):
    """Print the bits per character of real and of corrupted text, by sentence and by article."""
    rng, tokenize = random.Random(0), scorer.model.vocab.tokenize
    comments = (data / "raw/corona-comments.txt").read_text("utf-8").splitlines()
    english = (data / "ptb/valid.txt").read_text("utf-8").replace("<unk>", "").splitlines()

    def shuffle_parts(parts):
        return "".join(rng.sample(parts, len(parts)))

    for unit, texts in ("sentence", _sample_sentences(documents, 400)), ("article", documents[:60]):
        categories = {
            "held-out news": texts,
            "survey comments": rng.sample(comments, len(texts)),
            "shuffled morphemes": [shuffle_parts(tokenize(text)) for text in texts],
            "shuffled characters": [shuffle_parts(text) for text in texts],
            "mojibake": [text.encode().decode("cp932", "replace") for text in texts],
            "English": rng.sample(english, len(texts)),
            "one phrase repeated": [text[:10] * (len(text) // 10) for text in texts],
        }
        if unit == "article":  # these sources have only single sentences
            del categories["survey comments"], categories["English"]
        print(f"{'bits per character, by ' + unit:32}{'5%':>7}{'median':>7}{'95%':>7}", end="")
        print(*(f"{f'under {threshold}':>9}" for threshold in thresholds), sep="")
        for name, samples in categories.items():
            bits = np.array([s.bits_per_char for s in scorer.stream(samples) if s.bits_per_char])
            percentiles = (f"{value:7.1f}" for value in np.percentile(bits, [5, 50, 95]))
            fractions = (f"{np.mean(bits < threshold):9.0%}" for threshold in thresholds)
            print(f"{name:32}", *percentiles, *fractions, sep="")


def report_fill_accuracy(scorer, documents, sentence_count=300):
    """Print how often `fill` restores a removed morpheme, other than a symbol or a space."""
    rng, ranks = random.Random(0), {}
    for text in _sample_sentences(documents, sentence_count):
        morphemes = [each for each in _tag_morphemes(text) if each[0] not in ("補助記号", "空白")]
        pos_tag, start, end = rng.choice(morphemes)
        results = [score.text for score in scorer.fill(f"{text[:start]}＿{text[end:]}")]
        category = "particles and auxiliaries" if pos_tag[0] == "助" else "other words"
        for name in "all", category:
            ranks.setdefault(name, []).append(results.index(text) if text in results else 5)
    for name, values in ranks.items():
        top_1, top_5 = (np.mean(np.array(values) < k) for k in (1, 5))
        print(f"fill, {len(values)} {name}: first {top_1:.0%}, in the top five {top_5:.0%}")


def report_particle_accuracy(scorer, documents, sentence_count=200):
    """Run the manual's recipe on sentences with and without one deleted particle."""
    namespace, pattern = {}, re.compile(r"^def find_missing_particle.*?(?=^\S)", re.S | re.M)
    exec(pattern.search(PAGE.read_text("utf-8"))[0], namespace)
    find_missing_particle, rng = namespace["find_missing_particle"], random.Random(0)
    located, restored, gains = [], [], {"with a deletion": [], "intact": []}
    for text in _sample_sentences(documents, sentence_count):
        morphemes = _tag_morphemes(text)
        offsets = [i for tag, i, j in morphemes if tag == "助詞" and text[i:j] in [*PARTICLES]]
        if offsets:
            expected = rng.choice(offsets)
            corrupted = text[:expected] + text[expected + 1 :]
            offset, particle, gain = find_missing_particle(scorer, corrupted)
            located.append(offset == expected)
            restored.append(offset == expected and particle == text[expected])
            gains["with a deletion"].append(gain)
            gains["intact"].append(find_missing_particle(scorer, text)[2])
    print(f"{len(located)} deleted particles: {np.mean(located):.0%} located, ", end="")
    print(f"{np.mean(restored):.0%} restored")
    for name, values in gains.items():
        fractions = (f"{np.mean(np.array(values) > gain):.0%} above {gain}" for gain in (0, 2, 4))
        print(f"gains of sentences {name}:", ", ".join(fractions))


def _sample_sentences(documents, count):
    """Return a fixed sample of the complete sentences of 15 to 80 characters."""
    sentences = dict.fromkeys(s for document in documents for s in split_sentences(document))
    candidates = [s for s in sentences if 15 <= len(s) <= 80 and s.endswith("。")]
    return random.Random(0).sample(candidates, min(count, len(candidates)))


def _tag_morphemes(text):
    """Yield the part-of-speech tag, start and end of each morpheme."""
    end = 0
    for node in _get_tagger()(text):
        start = text.index(node.surface, end)
        end = start + len(node.surface)
        yield node.feature[0], start, end


@cache
def _get_tagger():
    return fugashi.GenericTagger(shlex.join(["-r", os.devnull, "-d", unidic_lite.DICDIR]))

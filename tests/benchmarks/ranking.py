"""The accuracy of `Scorer.rank` on synthetic n-best lists from held-out sentences.

Each list has a reference and nine hypotheses with one edit each: three deletions, three insertions
and three substitutions of a morpheme. The weights are tuned on the first half of the articles and
reported on the second half. The recognizer's scores are simulated.
"""

import random
from itertools import product

import numpy as np

from newslm import Scorer
from newslm.scoring.ranking import RankingWeights
from tests.benchmarks import articles

EDIT_TYPES = "deletion", "insertion", "substitution"
HYPOTHESES_PER_TYPE = 3
LIST_COUNT = 300  # in each half
LENGTH_BONUSES = range(9)
UNIGRAM_WEIGHTS = 0, 0.3, 0.5, 0.7, 1
# The simulated recognizer favors the reference by this many nats, with Gaussian noise.
RECOGNIZER_MARGIN, RECOGNIZER_NOISE = 6, 4


def run(data):
    for part in "full", "small":
        print(f"model of {part}")
        report_accuracy(articles.get_model(data, part), articles.write_source(data, "valid"))


def report_accuracy(model, source):
    sentences = [words for words in model.vocab.read(source) if 6 <= len(words) <= 40]
    middle = len(sentences) // 2
    tuning, held_out = (
        score_lists(model, part) for part in (sentences[:middle], sentences[middle:])
    )

    def tune_weights(unigram_weights):
        grid = [create_weights(*pair) for pair in product(unigram_weights, LENGTH_BONUSES)]
        return max(grid, key=lambda weights: compute_accuracy(tuning, weights.compute_total)[0])

    keys = {name: (lambda score, name=name: getattr(score, name)) for name in ("log_prob", "slor")}
    keys["bits_per_char"] = lambda score: -score.bits_per_char
    for origin, weights in [
        ("tuned", tune_weights([0])),
        ("tuned", tune_weights(UNIGRAM_WEIGHTS)),
        ("manual", create_weights(0.7, 1)),
    ]:
        name = f"unigram_weight={weights.unigram_weight}, length_bonus={weights.length_bonus}"
        keys[f"{name} ({origin})"] = weights.compute_total
    print(f"{len(held_out)} lists; reference first: overall,", ", ".join(EDIT_TYPES))
    for name, key in keys.items():
        print(f"  {name:48}", *(f"{value:5.0%}" for value in compute_accuracy(held_out, key)))

    noise = np.random.default_rng(0).normal(0, RECOGNIZER_NOISE, np.shape(held_out))
    noise[:, 0] += RECOGNIZER_MARGIN
    for name, key in [
        ("recognizer alone", lambda _: 0),
        ("recognizer + log_prob", keys["log_prob"]),
        ("recognizer + the manual's weights", create_weights(0.7, 1).compute_total),
    ]:
        values = compute_accuracy(held_out, key, noise)
        print(f"  {name:48}", *(f"{value:5.0%}" for value in values), flush=True)


def create_weights(unigram_weight, length_bonus):
    return RankingWeights(unigram_weight=unigram_weight, length_bonus=length_bonus, lm_weight=1)


def score_lists(model, sentences):
    """Return the scores of each n-best list, with the reference at index 0."""
    rng, texts = random.Random(0), []
    pool = [word for words in sentences for word in words if word.isalnum()]
    for words in rng.sample(sentences, min(LIST_COUNT, len(sentences))):
        indices = [index for index, word in enumerate(words) if word.isalnum()]
        texts.append(model.vocab.join(words))
        for edit_type, _ in product(EDIT_TYPES, range(HYPOTHESES_PER_TYPE)):
            index = rng.choice(indices)
            new = next(
                word for word in iter(lambda: rng.choice(pool), None) if word != words[index]
            )
            edits = {"deletion": [], "insertion": [new, words[index]], "substitution": [new]}
            texts.append(model.vocab.join([*words[:index], *edits[edit_type], *words[index + 1 :]]))
    scores, size = Scorer(model).score(texts), 1 + len(EDIT_TYPES) * HYPOTHESES_PER_TYPE
    return [scores[start : start + size] for start in range(0, len(scores), size)]


def compute_accuracy(lists, key, recognizer_scores=0):
    """Return how often the reference beats all hypotheses, then all those of each edit type."""
    totals = np.array([list(map(key, scores)) for scores in lists]) + recognizer_scores
    wins = (totals[:, :1] > totals[:, 1:]).reshape(len(lists), len(EDIT_TYPES), -1).all(2)
    return [wins.all(1).mean(), *wins.mean(0)]

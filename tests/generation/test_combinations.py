"""Random combinations of constraints hold simultaneously."""

import random
from functools import cache

import pytest

from newslm import Corpus, Sampler, Scorer
from newslm.text.brackets import find_unmatched_brackets
from tests.generation.reference import build_trained_model
from tests.small_models import NEWS

SEARCH_OPTIONS = [
    {"candidates": 1, "n": 4},
    {"candidates": 4},
    {"greedy": True},
    {"beam_width": 4, "n": 2},
]
OPTIONS = {
    "sentences": [2, 3],
    "max_chars": [40, 50],
    "min_length": [0, 4],
    "include": [["マスク"], ["2024年", "鯤"], ["Big Apple"], ["「東京」"], ["ﾏｽｸ", "ＮＨＫ"]],
    "banned": [["染者"], ["は", "、"]],
    "no_repeat_ngram": [2, 3],
    "repetition_penalty": [1.5],
    "stop_at_period": [False],
}
PROMPTS = ["", "首相", "緊急事", "「", "New ", "増えた。", "猫が(", "発表しま"]


@cache
def get_model(fold_digits, min_count):
    corpus = Corpus.from_texts([*NEWS, "5月に12人が増えた。"], fold_digits=fold_digits)
    return build_trained_model(corpus, steps=15, min_count=min_count, context="document")


@pytest.mark.parametrize("seed", range(60))
def test_every_sample_satisfies_all_constraints(seed):
    rng = random.Random(seed)
    model, prompt = get_model(rng.random() < 0.5, rng.choice([1, 2])), rng.choice(PROMPTS)
    options = {name: rng.choice(values) for name, values in OPTIONS.items() if rng.random() < 0.5}
    for sample in Sampler(model).generate(
        prompt, seed=0, max_length=20, **rng.choice(SEARCH_OPTIONS), **options
    ):
        text, tokens = sample.text, sample.tokens
        assert text.startswith(prompt) and find_unmatched_brackets(text) == ("", "")
        assert len(text) <= options.get("max_chars", len(text))
        assert all(phrase in text for phrase in options.get("include", []))
        assert not any(phrase in text[len(prompt) :] for phrase in options.get("banned", []))
        if size := options.get("no_repeat_ngram"):
            ngrams = [tokens[start : start + size] for start in range(len(tokens) - size + 1)]
            assert len(set(ngrams)) == len(ngrams)
        if len(sample.sentences) == 1:
            expected = Scorer(model).score([tokens])[0].log_prob
            assert sample.log_prob == pytest.approx(expected, abs=1e-3)

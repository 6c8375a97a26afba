"""The default search, on a model of the example's news."""

import copy
import itertools
import statistics
from collections import Counter

import numpy as np
import pytest

import newslm
from newslm import Corpus, Sampler, Scorer
from newslm.generation.search.resampling import select_by_priority
from tests.conftest import SAMPLE


@pytest.fixture(scope="module")
def corpus():
    return Corpus.read(SAMPLE).deduplicated()


@pytest.fixture(scope="module")
def model(corpus):
    options = {"epochs": 4, "hidden_dim": 64, "valid_fraction": 0, "progress": False}
    return newslm.train(corpus, device="cpu", **options)


@pytest.fixture(scope="module")
def samples(model):
    sampler = Sampler(model)
    return [sampler.generate(seed=seed)[0] for seed in range(50)]


def list_ngrams(text, size):
    return [text[start : start + size] for start in range(len(text) - size + 1)]


def test_samples_have_no_invented_word_and_few_unseen_bigrams(model, corpus, samples):
    known_bigrams = {pair for words in corpus for pair in itertools.pairwise(words)}

    def measure_errors(samples):
        bigrams = [pair for sample in samples for pair in itertools.pairwise(sample.tokens)]
        invented = {word for sample in samples for word in sample.tokens} - set(corpus.words)
        return len(invented), sum(pair not in known_bigrams for pair in bigrams) / len(bigrams)

    ancestral = measure_errors(Sampler(model).generate(n=50, seed=0, candidates=1, temperature=0.9))
    searched = measure_errors(samples)
    assert searched[0] == 0 < ancestral[0]
    assert searched[1] < ancestral[1] / 2


def test_separate_calls_do_not_collapse_onto_stock_phrases(samples):
    ngrams = [ngram for sample in samples for ngram in list_ngrams(sample.text, 6)]
    assert len(set(ngrams)) >= 0.85 * len(ngrams)
    phrases = Counter(phrase for s in samples for phrase in set(list_ngrams(s.text, 8)))
    assert max(phrases.values()) <= 6


def test_samples_are_complete_new_and_long_enough(corpus, samples):
    texts, sentences = [sample.text for sample in samples], set(map("".join, corpus))
    assert not sentences.intersection(texts)
    assert all(text.endswith("。") and text[-2] not in "はがをにの、" for text in texts)
    assert statistics.median(map(len, texts)) >= 0.6 * statistics.median(map(len, sentences))


def test_log_prob_is_exact(model):
    samples = Sampler(model).generate(["", "東京都は"], sentences=2, seed=0)
    samples += Sampler(model).generate(["", "東京都は"], seed=0)
    scores = Scorer(model).score([sample.text for sample in samples])
    pairs = [
        (sample.log_prob, score.log_prob)
        for sample, score in zip(samples, scores, strict=True)
        if sample.tokens == tuple(token.text for token in score.tokens)
    ]
    assert len(pairs) >= 2
    assert all(generated == pytest.approx(scored, abs=1e-3) for generated, scored in pairs)


@pytest.mark.parametrize("limit", [{"max_length": 12}, {"max_chars": 18}], ids=str)
def test_a_limit_gives_a_complete_sentence_within_it(model, limit):
    for sample in Sampler(model).generate("都は", n=3, seed=0, **limit):
        assert (sample.text[-1], sample.stop_reason) == ("。", "end")
        assert len(sample.text) <= 18 if "max_chars" in limit else len(sample.tokens) <= 2 + 12


def test_a_model_without_a_feature_index_generates_complete_sentences(model):
    bare = copy.copy(model)
    bare.feature_index = None
    for sample in Sampler(bare).generate(n=12, seed=0):
        assert sample.text.endswith("。") and sample.text[-2] not in "はがをにの、"


def test_later_sentences_return_to_the_prompt(model):
    sampler = Sampler(model)
    articles = sampler.generate("保健所", n=12, sentences=3, seed=0)
    ancestral = sampler.generate("保健所", n=12, sentences=3, seed=0, candidates=1)
    counts = [sum(s.text.count("保健") > 1 for s in samples) for samples in (articles, ancestral)]
    assert counts[0] >= counts[1] + 3


def test_resampling_preserves_each_weight_in_expectation():
    weights, group_count = np.array([8, 4, 2, 1, 0.5, 0.25]), 20_000
    log_weights = np.tile(np.log(weights), group_count)
    priorities = log_weights + np.random.default_rng(0).exponential(size=len(log_weights))
    groups = np.arange(len(log_weights)) // len(weights)
    indices, ranks, thresholds = select_by_priority(priorities, groups, np.full(len(groups), 3))
    assert ranks.max() == 2
    corrected = np.exp(np.maximum(log_weights[indices], thresholds))
    totals = np.bincount(indices % len(weights), corrected) / group_count
    assert totals == pytest.approx(weights, rel=0.1)

"""Sampled tokens follow the model's distribution after each filter."""

from itertools import product

import numpy as np
import pytest
import torch

from newslm import Sampler
from newslm.data import EOS
from tests.generation.reference import (
    UNCONSTRAINED,
    assert_frequencies,
    build_random_model,
    build_unigram_model,
    compute_next_distribution,
)
from tests.small_models import compute_sentence_log_prob

WORDS = "あいうえおかきくけこさしすせそたちつてと"


@pytest.mark.parametrize("cutoffs", [(), (8, 14)], ids=["one softmax", "clusters"])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"temperature": 0.5},
        {"temperature": 2.5},
        {"temperature": 0.4, "banned": ["せ", "て"], "repetition_penalty": 2},
        {"temperature": 0.7, "banned": ["あ", "い", "せ", "て"]},
        {"top_k": 1},
        {"top_k": 7},
        {"top_p": 0.4},
        {"top_p": 0.9},
        {"min_p": 0.15},
        {"temperature": 0.7, "top_p": 0.85},
        {"temperature": 1.6, "top_k": 12, "top_p": 0.8, "min_p": 0.1},
        {"repetition_penalty": 1.7, "top_p": 0.9},
        {"banned": ["あ", "せ", "て"], "top_k": 9},
    ],
    ids=str,
)
def test_each_filter_matches_its_reference_implementation(cutoffs, options):
    # The weights are random, so a cluster's words may be more probable than the head's.
    model, prompt = build_random_model(WORDS, seed=3, cutoffs=cutoffs), "いそたう"
    samples = Sampler(model).generate(
        prompt, n=3000, seed=0, max_length=1, **UNCONSTRAINED | options
    )
    options = {name.removeprefix("repetition_"): value for name, value in options.items()}
    expected = compute_next_distribution(model, list(prompt), **options)
    sampled = [(*model.vocab.encode(sample.tokens), EOS)[len(prompt)] for sample in samples]
    assert_frequencies(sampled, dict(enumerate(expected)))


@pytest.mark.parametrize("temperature", [0.5, 1.0, 2.0])
@pytest.mark.parametrize("dense_filter", [{}, {"top_k": 100}], ids=["rejection", "dense"])
def test_a_closing_bracket_takes_the_score_of_a_masked_eos(temperature, dense_filter):
    probs = {"あ": 0.15, "い": 0.15, "。": 0.25, "」": 0.05, "</s>": 0.4}
    options = UNCONSTRAINED | dense_filter | {"balance_brackets": True, "temperature": temperature}
    sampler = Sampler(build_unigram_model(probs))
    samples = sampler.generate("「あ", n=2000, seed=0, max_length=3, banned="い", **options)
    weights = np.array([0.15, 0.25, 0.4]) ** (1 / temperature)
    expected = dict(zip("あ。」", weights / weights.sum(), strict=True))
    assert_frequencies([s.text[3] for s in samples if s.text[2] == "。"], expected)


def test_top_p_applies_after_the_constraints():
    model = build_random_model("あいうえ", cutoffs=(6,))
    with torch.no_grad():
        model.output.weight.zero_()
        model.output.cluster_weight.zero_()
    model.output.initialize_bias(torch.tensor([0, 0, 0, 0, 450, 300, 249, 1]))
    # あ has 45% of the total mass, so the nucleus would include い, but 60% of the unmasked mass.
    options = UNCONSTRAINED | {"top_p": 0.5, "banned": "う", "max_length": 1, "n": 100, "seed": 0}
    assert {sample.text for sample in Sampler(model).generate(**options)} == {"あ"}


@pytest.mark.parametrize("context", ["sentence", "stream"])
def test_sentence_frequencies_match_the_model_probabilities(context):
    model = build_random_model("あいう", context=context, cutoffs=(5,))
    with torch.no_grad():
        model.output.bias[[0, 1, 3]] = -50  # so that banning them changes nothing
    samples = Sampler(model).generate(n=5000, seed=0, max_length=4, **UNCONSTRAINED)
    short = [words for length in range(4) for words in product("あいう", repeat=length)]
    expected = {words: np.exp(compute_sentence_log_prob(model, words)) for words in short}
    expected["longer"] = 1 - sum(expected.values())
    assert_frequencies([s.tokens if len(s.tokens) < 4 else "longer" for s in samples], expected)


@pytest.mark.parametrize("options", [{"top_k": 1}, {"top_p": 1e-9}, {"temperature": 1e-300}])
def test_the_strictest_filters_equal_greedy_decoding(untrained_model, options):
    sampler, prompts = Sampler(untrained_model), ["", "あ", "かき"]
    greedy = sampler.generate(prompts, max_length=8, **UNCONSTRAINED | {"greedy": True})
    sampled = sampler.generate(prompts, max_length=8, **UNCONSTRAINED | options)
    assert [sample.tokens for sample in sampled] == [sample.tokens for sample in greedy]


def test_top_k_holds_across_batches_with_a_large_vocabulary():
    model = build_random_model([chr(0x4E00 + i) for i in range(3000)], cutoffs=(1200,))
    prompts = [chr(0x4E00 + i) for i in range(1000)]
    samples = Sampler(model).generate(
        prompts, max_length=1, **UNCONSTRAINED | {"top_k": 2, "seed": 0}
    )
    for sample in samples[::37]:
        word = (*model.vocab.encode(sample.tokens), EOS)[1]
        assert compute_next_distribution(model, [sample.prompt], top_k=2)[word] > 0

"""Greedy decoding and beam search."""

from itertools import product

import pytest

from newslm import NewslmError, Sampler
from newslm.data import EOS
from tests.generation.reference import UNCONSTRAINED, build_random_model, compute_next_distribution
from tests.small_models import compute_sentence_log_prob


def test_greedy_decoding_selects_the_most_probable_token(untrained_model):
    words = ["か"]
    while (
        len(words) < 11
        and (best := compute_next_distribution(untrained_model, words).argmax()) != EOS
    ):
        words.append(untrained_model.vocab.words[best])
    samples = Sampler(untrained_model).generate(
        "か", n=2, max_length=10, **UNCONSTRAINED | {"greedy": True}
    )
    assert [list(sample.tokens) for sample in samples] == [words, words]


@pytest.mark.parametrize("context", ["sentence", "stream"])
@pytest.mark.parametrize("seed", range(3))
def test_a_wide_beam_matches_exhaustive_search(context, seed):
    model = build_random_model("あいう", seed, context=context, cutoffs=(5,))
    options = UNCONSTRAINED | {"min_length": 2, "max_length": 4, "beam_width": 120, "n": 4}
    found = Sampler(model).generate(["", "う"], **options)
    for prompt, samples in [("", found[:4]), ("う", found[4:])]:
        sentences = [
            (*prompt, *words) for size in (2, 3, 4) for words in product("あいう", repeat=size)
        ]
        sentences.sort(key=lambda words: -compute_sentence_log_prob(model, words))
        assert [sample.tokens for sample in samples] == sentences[:4]


def test_a_wide_beam_matches_exhaustive_search_under_constraints():
    model = build_random_model("あいう")
    options = UNCONSTRAINED | {
        "max_length": 4,
        "beam_width": 120,
        "include": "う",
        "banned": "あい",
    }
    sentences = ["".join(words) for size in range(5) for words in product("あいう", repeat=size)]
    allowed = [text for text in sentences if "う" in text and "あい" not in text]
    best = max(allowed, key=lambda text: compute_sentence_log_prob(model, list(text)))
    assert Sampler(model).generate(**options)[0].text == best


def test_a_beam_with_fewer_than_n_results_raises_an_error():
    with pytest.raises(NewslmError, match=r"5 sentences.*max_length=1"):
        Sampler(build_random_model("あい")).generate(n=5, beam_width=5, max_length=1)


def test_the_error_names_the_prompt_with_too_few_results():
    sampler, options = (
        Sampler(build_random_model("あいう")),
        {"n": 3, "beam_width": 9, "max_length": 1},
    )
    assert len({sample.text for sample in sampler.generate(no_repeat_ngram=1, **options)}) == 3
    with pytest.raises(NewslmError, match="3 sentences for prompt='あ'"):
        sampler.generate(["", "あ"], no_repeat_ngram=1, novel=False, **options)


def test_greedy_decoding_does_not_repeat_a_truncated_sentence(overfit_model):
    prompts = ["", "首相", "知事", "政府", "東京"] * 4
    for sample in Sampler(overfit_model).generate(prompts, greedy=True, sentences=4, max_length=3):
        assert len(set(sample.sentences)) == 4

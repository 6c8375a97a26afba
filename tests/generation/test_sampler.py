"""The Sampler's interface: prompts, sentences, labels, seeds and the fields of a sample."""

import copy
import json
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict
from itertools import islice
from operator import length_hint

import numpy as np
import pytest
import torch

from newslm import (
    LanguageModel,
    ModelConfig,
    NewslmError,
    SampleConfig,
    Sampler,
    Scorer,
    Vocabulary,
)
from newslm.config.sampling import DEFAULT_CANDIDATES, SEARCH_TEMPERATURE
from newslm.data import EOS
from newslm.model.fingerprints import Fingerprints
from newslm.text import split_sentences
from tests.generation.reference import (
    UNCONSTRAINED,
    build_random_model,
    build_trained_model,
    compute_all_log_probs,
)
from tests.small_models import compile_with_counter, compute_token_log_probs

GREEDY_RECALL = {"greedy": True, "novel": False}


@pytest.mark.parametrize(
    "options",
    [{}, {"top_k": 3}, {"beam_width": 4}, {"include": "こ", "repetition_penalty": 1.5}],
    ids=str,
)
def test_log_prob_matches_the_scorer(untrained_model, options):
    prompts = ["", "あ", "か猫き", "「かきくけ"]
    samples = Sampler(untrained_model).generate(prompts, n=4, seed=0, max_length=7, **options)
    scores = Scorer(untrained_model).score([sample.tokens for sample in samples])
    assert [s.log_prob for s in samples] == pytest.approx([s.log_prob for s in scores], abs=1e-4)


def test_samples_keep_the_order_and_text_of_the_prompts(overfit_model):
    prompts = ["首相", "", "Ｎｅｗ", "ﾏｽｸ ", "首相", "感染者が増えた。\n東京"]
    samples = Sampler(overfit_model).generate(prompts, n=2, seed=0)
    assert [sample.prompt for sample in samples] == [p for p in prompts for _ in range(2)]
    assert all(s.text.startswith(s.prompt) and s.text != s.prompt for s in samples)
    assert Sampler(overfit_model).generate([]) == []


def test_batching_does_not_change_the_result_of_a_prompt(untrained_model):
    sampler, prompts = Sampler(untrained_model), ["あ", "", "かきく", "「こ", "お"]
    options = {"beam_width": 3, "max_length": 6}
    alone = [sampler.generate(prompt, **options)[0].text for prompt in prompts]
    assert [sample.text for sample in sampler.generate(prompts, **options)] == alone


def test_a_long_prompt_is_not_truncated(untrained_model):
    (sample,) = Sampler(untrained_model).generate("かきく" * 1500, seed=0, max_length=3)
    assert sample.log_prob == pytest.approx(
        Scorer(untrained_model).score([sample.tokens])[0].log_prob
    )


def test_unknown_prompt_words_are_kept_and_logged_once(overfit_model, caplog):
    samples = Sampler(overfit_model).generate(
        ["猫は", "犬と猫"], n=600, seed=0, candidates=1, max_length=2
    )
    assert (samples[0].tokens[0], samples[0].unknown_words) == ("猫", ("猫",))
    assert samples[-1].unknown_words == ("犬", "猫")
    assert (caplog.text.count("猫"), caplog.text.count("犬")) == (1, 1)


def test_a_finished_sentence_as_prompt_is_followed_by_another(overfit_model):
    (sample,) = Sampler(overfit_model).generate("政府はマスクを配った。", **GREEDY_RECALL)
    assert len(split_sentences(sample.text)) == 2
    assert sample.log_prob == pytest.approx(
        Scorer(overfit_model).score(sample.text)[0].log_prob, abs=1e-4
    )


@pytest.mark.parametrize("options", [{}, {"beam_width": 3}], ids=str)
def test_a_sample_has_the_requested_number_of_distinct_sentences(options):
    model = build_trained_model(
        [list(text) for text in ("あい。", "うえ。", "おか。", "きく。")], steps=60
    )
    model.fingerprints = Fingerprints()
    for sample in Sampler(model).generate("あ", n=3, sentences=3, seed=0, **options):
        assert len(set(split_sentences(sample.text))) == 3


def test_a_stream_model_keeps_its_state_between_sentences():
    model = build_random_model("あいうえお", context="stream")
    options = {"sentences": 3, "min_length": 2, "max_length": 2, "n": 5, "novel": False}
    for sample in Sampler(model).generate(seed=0, **options):
        a, b, c, d, e, f = model.vocab.encode(sample.tokens)
        expected = compute_token_log_probs(model, [a, b, EOS, c, d, EOS, e, f, EOS]).sum()
        assert sample.log_prob == pytest.approx(expected, abs=1e-4)


def test_predict_returns_the_most_probable_words(untrained_model):
    probabilities = np.exp(
        compute_all_log_probs(untrained_model, untrained_model.vocab.encode(["か", "き"]))[-1]
    )
    expected = sorted(
        zip(untrained_model.vocab.words[4:], probabilities[4:], strict=True), key=lambda x: -x[1]
    )
    assert Sampler(untrained_model).predict("かき", 3) == [
        (w, pytest.approx(p, rel=1e-4)) for w, p in expected[:3]
    ]
    assert len(Sampler(untrained_model).predict("", 1000)) == len(expected)


@pytest.mark.parametrize("k", [0, True, 1.5])
def test_predict_rejects_an_invalid_k(k):
    with pytest.raises(NewslmError, match="k must be a whole number"):
        Sampler(build_random_model("あい")).predict(k=k)


def test_a_seed_is_reproducible_and_preserves_the_global_random_state(untrained_model):
    def get_random_states():
        return random.getstate(), np.random.get_state()[1].tolist(), torch.get_rng_state().tolist()

    def generate_samples(**seed):
        samples = Sampler(untrained_model).generate(n=2, max_length=10, candidates=4, **seed)
        return samples + Sampler(untrained_model).generate(
            n=20, max_length=10, candidates=1, **seed
        )

    before = get_random_states()
    assert generate_samples(seed=1) == generate_samples(seed=1) != generate_samples(seed=2)
    assert generate_samples() != generate_samples()
    assert get_random_states() == before


@pytest.mark.parametrize("thread_count", [1, 2])
def test_stream_consumes_its_prompts_lazily(untrained_model, set_thread_count, thread_count):
    set_thread_count(thread_count)
    prompts = iter(["あ"] * 20_000)
    next(Sampler(untrained_model).stream(prompts, max_length=2, candidates=1))
    assert length_hint(prompts) > 15_000
    assert torch.is_grad_enabled() and not torch.is_inference_mode_enabled()


def test_stream_yields_the_samples_of_generate(untrained_model):
    sampler, options = Sampler(untrained_model), UNCONSTRAINED | {"seed": 0, "max_length": 4}
    expected = sampler.generate("か", n=1200, **options)
    assert len({sample.text for sample in expected}) > 100
    assert list(islice(sampler.stream("か", n=10**15, **options), 1024)) == expected[:1024]
    assert expected[:50] != expected[512:562]  # each batch has its own random numbers


def test_threads_can_share_a_sampler(overfit_model, news_corpus):
    sampler = Sampler(overfit_model, avoid=news_corpus)

    def generate_samples(seed):
        return sampler.generate("首相", n=2, seed=seed, max_copied=3 + seed % 2, max_length=20)

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(generate_samples, range(4))) == [
            generate_samples(seed) for seed in range(4)
        ]


def test_a_sample_is_valid_json(untrained_model):
    (sample,) = Sampler(untrained_model).generate("猫", seed=0, max_length=3)
    assert json.loads(json.dumps(asdict(sample), allow_nan=False))["unknown_words"] == ["猫"]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"temprature": 1}, "did you mean 'temperature'"),
        ({"temperature": 0}, "temperature must be greater than 0"),
        ({"n": 0}, "n must be"),
        ({"min_length": 9, "max_length": 3}, "min_length=9 exceeds max_length=3"),
        ({"greedy": True, "beam_width": 2}, "mutually exclusive"),
        ({"n": 3, "beam_width": 2}, "n=3 exceeds beam_width=2"),
        ({"banned": [" "]}, "banned=.* contains a blank string"),
        ({"prompt": None}, "prompt must be a string"),
        ({"prompt": [["あ"]]}, "prompt must be a string"),
        ({"prompt": "\ud800"}, "surrogate"),
    ],
)
def test_an_invalid_argument_raises_an_error_that_names_it(arguments, message):
    with pytest.raises(NewslmError, match=message):
        Sampler(build_random_model("あい")).generate(**arguments)


def test_sentences_partition_the_text(overfit_model):
    (sample,) = Sampler(overfit_model).generate(
        "感染者が増えた。\n首相は", sentences=2, **GREEDY_RECALL
    )
    assert "".join(sample.sentences) == sample.text
    assert [text.strip() for text in sample.sentences] == split_sentences(sample.text)
    assert len(sample.sentences) == 3


def test_a_compiled_model_runs_its_compiled_code(overfit_model):
    compiled, calls = compile_with_counter(copy.deepcopy(overfit_model))
    (sample,) = Sampler(compiled).generate("知事は会見", **GREEDY_RECALL)
    assert sample.text == "知事は会見で休業を求めた。"
    assert len(calls) >= 6  # one for each generated token


def test_a_bfloat16_model_generates(overfit_model):
    sampler = Sampler(copy.deepcopy(overfit_model).bfloat16())
    assert sampler.generate("知事は会見", **GREEDY_RECALL)[0].text == "知事は会見で休業を求めた。"
    assert sampler.generate("知事", seed=0)[0].text.endswith("。")


@pytest.mark.parametrize(
    ("sentence", "text"),
    [
        (["It", "rains", "."], "It rains. It rains."),
        (["Does", "it", "rain", "?"], "Does it rain? Does it rain?"),
        (["Rain", "falls"], "Rain falls\nRain falls"),
        (["首相", "が", "会見"], "首相が会見\n首相が会見"),
        (["「", "雨", "だ", "。", "」"], "「雨だ。」\n「雨だ。」"),
        (["雨", "だ", "。"], "雨だ。雨だ。"),
        (["雨", "だ", "!"], "雨だ!雨だ!"),
    ],
)
def test_sentences_are_separated_unless_a_japanese_terminator_ends_them(sentence, text):
    sampler = Sampler(build_trained_model([sentence], steps=40))
    (sample,) = sampler.generate(sentences=2, **GREEDY_RECALL)
    assert sample.text == "".join(sample.sentences) == text
    assert sample.tokens == tuple(sentence * 2)


def test_a_label_conditions_generate_stream_and_predict():
    vocab = Vocabulary.build([list("あいう")], min_count=1)
    model = LanguageModel(vocab, ModelConfig(hidden_dim=16, dropout=0.0), labels=["it", "sports"])
    words = {"it": "あ", "sports": "い"}
    rows = torch.tensor([[model.start_id, *vocab.encode([w, "う"]), EOS] for w in words.values()])
    label_ids = torch.tensor([[model.get_label_id(label)] * 3 for label in words])
    optimizer = torch.optim.Adam(model.parameters(), 0.03)
    for _ in range(60):
        optimizer.zero_grad()
        model.loss(rows[:, :-1], rows[:, 1:], label_ids=label_ids)[0].backward()
        optimizer.step()
    sampler = Sampler(model)
    for label, word in words.items():
        assert sampler.predict(k=1, label=label)[0][0] == word
        assert sampler.generate(label=label, greedy=True)[0].text == word + "う"
        samples = sampler.stream(label=label, n=10, seed=0, candidates=1)
        assert {sample.text for sample in samples} == {word + "う"}
    with pytest.raises(NewslmError, match="sports"):
        sampler.stream(label="politics")


def test_the_html_table_of_a_sample_escapes_its_text(untrained_model):
    (sample,) = Sampler(untrained_model).generate("<b>あ", seed=0, max_length=3, candidates=1)
    html = sample._repr_html_()
    assert "&lt;b&gt;あ" in html and "<b>" not in html
    assert f"{sample.log_prob:.2f}" in html


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"n": 10_000}, (DEFAULT_CANDIDATES, SEARCH_TEMPERATURE)),
        ({"candidates": 64, "temperature": 0.5}, (64, 0.5)),
        ({"candidates": 1}, (1, 0.7)),
        ({"greedy": True, "candidates": 8}, (1, 0.7)),
    ],
)
def test_defaults_depend_on_the_search_and_not_on_n(options, expected):
    config = SampleConfig(**options).resolve_defaults()
    assert (config.candidates, config.temperature) == expected

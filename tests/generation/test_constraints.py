"""Every sample satisfies every constraint, under every search algorithm."""

import re
from dataclasses import asdict

import pytest
import torch

from newslm import Corpus, NewslmError, Sampler, Scorer, Vocabulary
from newslm.data import BOS, PAD, UNK
from tests.generation.reference import (
    UNCONSTRAINED,
    build_random_model,
    build_trained_model,
    build_unigram_model,
    compute_sample_log_prob,
)


@pytest.fixture(
    params=[
        {"n": 40, "temperature": 1.5, "candidates": 1},
        {"n": 2, "candidates": 4},
        {"greedy": True},
        {"n": 3, "beam_width": 6},
    ],
    ids=["ancestral", "default", "greedy", "beam"],
)
def search_options(request):
    return {"seed": 0, "max_length": 12} | request.param


def is_balanced(text):
    marks = re.sub("[^「」()『』]", "", text)
    while (inner := re.sub(r"「」|\(\)|『』", "", marks)) != marks:
        marks = inner
    return not marks


def list_ngrams(tokens, size):
    return [tuple(tokens[i : i + size]) for i in range(len(tokens) - size + 1)]


@pytest.mark.parametrize("token_id", [PAD, BOS, UNK])
def test_reserved_tokens_are_never_generated(untrained_model, search_options, token_id):
    with torch.no_grad():
        untrained_model.output.bias[token_id] = 8  # by far the most probable token
    options = UNCONSTRAINED | search_options | {"min_length": 3}
    for sample in Sampler(untrained_model).generate(**options):
        assert len(sample.tokens) >= 3
        assert all(token in untrained_model.vocab for token in sample.tokens)


def test_brackets_balance_at_the_length_limit(untrained_model, search_options):
    samples = Sampler(untrained_model).generate(
        ["", "あ「い(う"], **search_options | {"max_length": 5}
    )
    assert all(is_balanced(sample.text) for sample in samples)


def test_brackets_can_be_unbalanced_without_balance_brackets(untrained_model):
    samples = Sampler(untrained_model).generate(n=100, seed=0, max_length=12, **UNCONSTRAINED)
    assert not all(is_balanced(sample.text) for sample in samples)


def test_a_period_ends_the_sentence_only_outside_brackets(untrained_model, search_options):
    for sample in Sampler(untrained_model).generate(["", "「あ。"], **search_options):
        before = [sample.text[: match.end()] for match in re.finditer("。", sample.text[:-1])]
        assert is_balanced(sample.text)
        assert not any(map(is_balanced, before))


def test_a_period_inside_a_quotation_does_not_end_the_sentence(overfit_model):
    (sample,) = Sampler(overfit_model).generate("首相は「", greedy=True, novel=False)
    assert sample.text == "首相は「外出を控えてほしい。協力を求める。」と述べた。"
    assert sample.stop_reason == "end"


def test_the_closing_bracket_is_at_least_as_probable_as_eos():
    model = build_trained_model([list("「あいう。"), list("え」")], steps=60)
    samples = Sampler(model).generate("「あ", n=20, seed=0, candidates=1)
    assert {sample.text for sample in samples} == {"「あいう。」"}


def test_length_limits_exclude_the_prompt_and_set_stop_reason(untrained_model, search_options):
    for sample in Sampler(untrained_model).generate(
        "かき", **search_options | {"min_length": 4, "max_length": 6}
    ):
        assert 4 <= len(sample.tokens) - 2 <= 6
        if len(sample.tokens) - 2 < 6:
            assert sample.stop_reason == "end"
        elif not sample.text.endswith("。"):
            assert sample.stop_reason == "length"


@pytest.mark.parametrize("max_length", [5, 30])
def test_every_sample_includes_the_phrases(untrained_model, search_options, max_length):
    include = ["こけ", "こき", "お"]  # five morphemes, and two phrases start alike
    for sample in Sampler(untrained_model).generate(
        include=include, **search_options | {"max_length": max_length}
    ):
        assert all(phrase in sample.text for phrase in include)
        assert is_balanced(sample.text)


def test_an_included_word_appears_at_a_probable_position(overfit_model):
    samples = Sampler(overfit_model).generate(
        "政府は", n=100, seed=0, candidates=1, include="マスク", novel=False
    )
    # Unconstrained, half of the samples continue with 緊急, after which マスク is improbable.
    assert sum(sample.text == "政府はマスクを配った。" for sample in samples) > 75


def test_an_unknown_phrase_in_the_prompt_satisfies_include(untrained_model):
    (sample,) = Sampler(untrained_model).generate("猫", include="猫", seed=0, max_length=3)
    assert sample.text.count("猫") == 1


def test_a_banned_phrase_is_masked_in_every_tokenization(untrained_model, search_options):
    # いう is inside one word, and can be made from い and う, or from あい and う.
    options = search_options | {"banned": ["いう", "き"], "min_length": 10}
    for sample in Sampler(untrained_model).generate(["", "かい"], **options):
        assert not re.search("いう|き", sample.text)


@pytest.mark.parametrize("size", [1, 2, 3])
def test_no_ngram_is_repeated(untrained_model, search_options, size):
    options = UNCONSTRAINED | search_options | {"min_length": 12, "no_repeat_ngram": size}
    for sample in Sampler(untrained_model).generate("かきく", **options):
        assert len(set(list_ngrams(sample.tokens, size))) == len(list_ngrams(sample.tokens, size))


def test_novel_rejects_training_sentences(overfit_model, news_corpus, search_options):
    known, prompts = {"".join(words) for words in news_corpus}, ["首相", "政府はマスクを配った"]

    def find_copies(**options):
        samples = Sampler(overfit_model).generate(
            prompts, **search_options | {"max_length": 40} | options
        )
        return known & {sample.text.removesuffix("。") + "。" for sample in samples}

    assert find_copies(novel=False)
    assert not find_copies()


def test_a_model_overfit_to_one_sentence_generates_a_different_one():
    model = build_trained_model([list("あいうえ。")], steps=60)
    assert "あいうえ。" not in {sample.text for sample in Sampler(model).generate(n=5, seed=0)}


@pytest.mark.parametrize(
    "convert", [list, lambda corpus: corpus, "char"], ids=["lists", "corpus", "retokenized"]
)
def test_no_long_ngram_is_copied_from_the_avoid_corpus(
    overfit_model, news_corpus, search_options, convert
):
    texts = map(overfit_model.vocab.join, news_corpus)
    avoid = (
        Corpus.from_texts(texts, tokenizer="char") if convert == "char" else convert(news_corpus)
    )
    known = {ngram for words in news_corpus for ngram in list_ngrams(words, 4)}

    def find_copied_ngrams(sampler, **options):
        samples = sampler.generate("東京", **options | search_options)
        return known & {ngram for sample in samples for ngram in list_ngrams(sample.tokens, 4)}

    assert find_copied_ngrams(Sampler(overfit_model))
    assert not find_copied_ngrams(Sampler(overfit_model, avoid=avoid), max_copied=3)


@pytest.mark.parametrize(
    ("prompt", "options", "message"),
    [
        (
            "",
            {"include": "かき", "banned": "き"},
            "include contains 'かき', but banned contains 'き'",
        ),
        ("", {"include": "かきく", "max_length": 2}, r"max_length=2, include=\('かきく',\)"),
        ("", {"min_length": 21, "max_length": 21, "no_repeat_ngram": 1}, "no_repeat_ngram=1"),
        ("「「「", {"max_length": 2}, "balance_brackets"),
        ("『", {}, "balance_brackets"),
        ("「", {"banned": "」"}, "banned"),
    ],
)
def test_unsatisfiable_constraints_raise_an_error_that_names_them(
    untrained_model, search_options, prompt, options, message
):
    with pytest.raises(NewslmError, match=message):
        Sampler(untrained_model).generate(prompt, **search_options | {"n": 1} | options)


def test_banning_every_word_is_an_error_and_not_an_empty_sample():
    with pytest.raises(NewslmError, match="banned"):
        Sampler(build_random_model("あい")).generate(banned=["あ", "い"])


@pytest.mark.parametrize("limit", [4, 9])
def test_max_chars_counts_the_prompt_and_reserves_closing_brackets(
    untrained_model, fallback_model, search_options, limit
):
    for model in untrained_model, fallback_model:
        for sample in Sampler(model).generate(["", "「え"], max_chars=limit, **search_options):
            assert len(sample.text) <= limit
            assert is_balanced(sample.text)


def test_max_chars_counts_all_sentences_and_separators():
    model = build_random_model(["ab", "cde", "f"])
    samples = Sampler(model).generate(
        "ab", n=30, seed=0, candidates=1, novel=False, sentences=3, max_chars=20
    )
    assert 15 < max(len(sample.text) for sample in samples) <= 20


def test_max_chars_reserves_characters_for_included_phrases(untrained_model, search_options):
    options = search_options | {"include": "かきくけこ", "sentences": 3, "max_chars": 12}
    for sample in Sampler(untrained_model).generate(**options):
        assert "かきくけこ" in sample.text and len(sample.text) <= 12


def test_a_period_alone_is_not_a_sentence(search_options):
    model = build_trained_model(
        [["。"]] * 9 + [list("あ。"), list("い。"), list("うえ。")], steps=40
    )
    assert "。" not in {
        sample.text for sample in Sampler(model).generate(novel=False, **search_options)
    }


def test_a_prompt_that_fills_max_chars_raises_an_error(untrained_model):
    with pytest.raises(NewslmError, match="max_chars=3 includes prompt"):
        Sampler(untrained_model).generate("かきく", max_chars=3)


def test_lengths_and_ngrams_count_morphemes_under_character_fallback(
    fallback_model, search_options
):
    options = search_options | {"min_length": 5, "max_length": 7, "no_repeat_ngram": 1}
    samples = Sampler(fallback_model).generate(balance_brackets=False, **options)
    # The default search avoids character fallback for words that the prompt does not have.
    if options.get("candidates", 1) == 1:
        assert any(len(fallback_model.vocab.encode(s.tokens)) > len(s.tokens) for s in samples)
    for sample in samples:
        assert 5 <= len(sample.tokens) == len(set(sample.tokens)) <= 7


def test_generated_words_have_their_canonical_tokenization(fallback_model, search_options):
    for sample in Sampler(fallback_model).generate(**search_options):
        expected = compute_sample_log_prob(fallback_model, sample)
        assert sample.log_prob == pytest.approx(expected, abs=1e-3)


def test_no_ngram_is_repeated_in_a_later_sentence(untrained_model):
    options = {
        "sentences": 8,
        "max_length": 6,
        "no_repeat_ngram": 2,
        "n": 10,
        "seed": 0,
        "candidates": 1,
    }
    for sample in Sampler(untrained_model).generate("かきく", **options):
        assert len(set(list_ngrams(sample.tokens, 2))) == len(list_ngrams(sample.tokens, 2))


@pytest.mark.parametrize("untrained_model", ["document"], indirect=True)
def test_unknown_characters_can_be_included(untrained_model, fallback_model, search_options):
    for model in untrained_model, fallback_model:
        for sample in Sampler(model).generate("鯨", include=["猫", "犬あ"], **search_options):
            assert all(phrase in sample.text for phrase in ("鯨", "猫", "犬あ"))
            assert sample.text == "".join(sample.tokens)
            expected = compute_sample_log_prob(model, sample)
            assert sample.log_prob == pytest.approx(expected, abs=1e-3)


def test_two_unknown_phrases_do_not_count_as_a_repeat(search_options):
    sampler = Sampler(build_random_model("あいうえ"))
    for sample in sampler.generate("鯨", include=["猫", "犬"], no_repeat_ngram=1, **search_options):
        assert "猫" in sample.text and "犬" in sample.text


def test_included_numbers_keep_their_digits_when_the_model_folds_them(search_options):
    corpus = Corpus.from_texts(["5月から12月まで休む。"], fold_digits=True)
    model = build_random_model([], vocab=Vocabulary.build(corpus, min_count=1))
    for sample in Sampler(model).generate("9月", include=["3月", "10月"], **search_options):
        assert all(month in sample.text for month in ("9月", "3月", "10月"))


@pytest.mark.parametrize("phrase", ["123456789月", "アルゼンチン", "Big Apple"])
def test_max_chars_counts_the_original_text_of_an_included_phrase(search_options, phrase):
    corpus = Corpus.from_texts(["5月から12月まで休む。"], fold_digits=True)
    sampler = Sampler(build_random_model([], vocab=Vocabulary.build(corpus, min_count=1)))
    options = search_options | {
        "include": phrase,
        "max_chars": 16,
        "min_length": 6,
        "max_length": 30,
    }
    for sample in sampler.generate(**options):
        assert phrase in sample.text and len(sample.text) <= 16


def test_novel_still_holds_after_load_state_dict(overfit_model, news_corpus):
    model = build_random_model([], vocab=overfit_model.vocab, **asdict(overfit_model.config))
    model.index_text(news_corpus)
    model.load_state_dict(overfit_model.state_dict())
    known = set(map(model.vocab.join, news_corpus))

    def find_copies(**options):
        samples = Sampler(model).generate(n=20, seed=0, candidates=1, **options)
        return known & {sample.text for sample in samples}

    assert find_copies(novel=False)
    assert not find_copies()


def test_max_copied_without_an_avoid_corpus_raises_an_error(overfit_model):
    with pytest.raises(NewslmError, match=r"max_copied=10 requires .*avoid="):
        Sampler(overfit_model).stream(max_copied=10)


@pytest.mark.parametrize(
    ("prompt", "include"),
    [
        ("", ["ＮＨＫ"]),
        ("", ["ﾏｽｸ", "５月"]),
        ("", ["ＮＨＫ", "NHK"]),
        ("", ["ＮＨＫ\u3000ニュース"]),
        ("NHK", ["ＮＨＫ"]),
        ("ＮＨＫ", ["NHK"]),
    ],
    ids=str,
)
def test_an_included_phrase_keeps_its_original_characters(search_options, prompt, include):
    corpus = Corpus.from_texts(["NHKは5月のニュースでマスクを伝えた。"])
    model = build_random_model([], vocab=Vocabulary.build(corpus, min_count=1))
    for sample in Sampler(model).generate(prompt, include=include, **search_options):
        assert all(phrase in sample.text for phrase in include)
        assert not set(sample.tokens) & {"ＮＨＫ", "ﾏｽｸ", "５"}
        expected = Scorer(model).score([sample.tokens])[0].log_prob
        assert sample.log_prob == pytest.approx(expected, abs=1e-3)


@pytest.mark.parametrize("stop_at_period", [True, False])
@pytest.mark.parametrize(
    "limit", [{"max_chars": 3}, {"max_chars": 4}, {"max_chars": 6}, {"max_length": 2}], ids=str
)
def test_a_sentence_that_cannot_end_within_the_limit_is_reported_as_truncated(
    overfit_model, search_options, limit, stop_at_period
):
    options = search_options | limit | {"n": 1, "stop_at_period": stop_at_period}
    options.pop("temperature", None)
    (sample,) = Sampler(overfit_model).generate("首相", **options)
    assert sample.stop_reason == "length"


def test_beam_search_does_not_prefer_an_incomplete_short_sentence():
    model = build_unigram_model({"あ": 0.5, "い": 0.2, "。": 0.296, "</s>": 0.004})
    options = {"beam_width": 100, "max_length": 4}
    assert Sampler(model).generate(stop_at_period=False, **options)[0].text == "あ"
    (sample,) = Sampler(model).generate(**options)
    assert (sample.text, sample.stop_reason) == ("あ。", "end")


def test_an_incomplete_sentence_is_reported_if_no_other_satisfies_the_constraints(search_options):
    model = build_unigram_model({"あ": 0.6, "い": 0.399, "</s>": 0.001})
    (sample,) = Sampler(model).generate(no_repeat_ngram=1, **search_options | {"n": 1})
    assert sample.stop_reason == "length"


def test_a_sentence_without_a_period_is_complete_in_a_corpus_of_headlines(search_options):
    model = build_trained_model([["首相", "が", "会見"], ["知事", "が", "要請"]], steps=60)
    options = search_options | {"n": 1, "temperature": 0.5, "max_chars": 7}
    (sample,) = Sampler(model).generate("首相", novel=False, **options)
    assert (sample.text, sample.stop_reason) == ("首相が会見", "end")


def test_a_limit_that_forces_an_improbable_word_before_the_period_truncates(overfit_model):
    options = {"beam_width": 200, "include": "た。", "novel": False}
    (sample,) = Sampler(overfit_model).generate("首相は", max_length=2, **options)
    assert (sample.text, sample.stop_reason) == ("首相はた。", "length")
    (sample,) = Sampler(overfit_model).generate("政府はマスクを配っ", max_length=2, **options)
    assert (sample.text, sample.stop_reason) == ("政府はマスクを配った。", "end")

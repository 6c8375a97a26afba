"""A prompt that stops inside a word is completed, and a complete word is not."""

import numpy as np
import pytest

from newslm import Corpus, Sampler, Scorer
from tests.generation.reference import build_trained_model, compute_all_log_probs


@pytest.mark.parametrize(
    ("prompt", "text"),
    [
        ("東京で新型コロナウイ", "東京で新型コロナウイルスの感染者が増えた。"),
        ("政府は緊急事", "政府は緊急事態を解除した。"),  # 事 is a word too
        ("新しい対策を発表しま", "新しい対策を発表しました。"),
        ("政府はﾏｽ", "政府はﾏｽクを配った。"),
        ("この事", "この事は会見で発表しました。"),
        ("New", "New Yorkで感染者が増えた。"),
        ("New ", "New Yorkで感染者が増えた。"),
        ("New Yo", "New Yorkで感染者が増えた。"),
    ],
)
def test_generate_continues_a_prompt_from_any_offset(overfit_model, prompt, text):
    (sample,) = Sampler(overfit_model).generate(prompt, greedy=True, novel=False)
    assert (sample.text, sample.unknown_words) == (text, ())
    expected = Scorer(overfit_model).score(text)[0].log_prob
    assert sample.log_prob == pytest.approx(expected, abs=1e-4)


def test_an_improbable_word_is_completed_if_its_prefix_is_less_probable(overfit_model):
    sampler = Sampler(overfit_model)
    assert sampler.generate("政府は病", seed=0)[0].tokens[:3] == ("政府", "は", "病院")
    assert sampler.generate("政府は病", seed=0, complete_word=False)[0].tokens[2] == "病"


@pytest.mark.parametrize("options", [{"banned": "事態"}, {"max_chars": 5, "prompt": "政府はマ"}])
def test_a_word_is_not_completed_against_a_constraint(overfit_model, options):
    options = {"prompt": "政府は緊急事"} | options
    (sample,) = Sampler(overfit_model).generate(greedy=True, **options)
    assert not {"事態", "マスク"} & set(sample.tokens)


@pytest.mark.parametrize(
    ("prompt", "missing"), [("政府は緊急事", "態"), ("政府はﾏ", "スク"), ("政府は病", "院")]
)
def test_predict_returns_the_missing_characters(overfit_model, prompt, missing):
    predictions = Sampler(overfit_model).predict(prompt, k=1000)
    assert predictions[0][0] == missing
    assert 0.9 < sum(probability for _, probability in predictions) < 1 + 1e-6


def test_predict_returns_the_model_probabilities_after_a_complete_word(overfit_model):
    vocab = overfit_model.vocab
    probs = np.exp(compute_all_log_probs(overfit_model, vocab.encode(["この", "事"]))[-1])
    for word, probability in Sampler(overfit_model).predict("この事", k=1000):
        assert probability == pytest.approx(probs[vocab.encode([word])[0]], rel=1e-3)


def test_a_full_name_is_completed_only_to_a_name_that_the_model_predicts():
    texts = ["太平洋で台風が発生した。", "山田太郎が勝った。", "藤井が勝った。", "聡が負けた。"]
    sampler = Sampler(build_trained_model(Corpus.from_texts(texts), steps=60))
    for sample in sampler.generate("藤井聡太", n=8, seed=0, candidates=1):
        assert sample.tokens[:3] == ("藤井", "聡", "太")
    assert sampler.predict("山田太", k=1)[0][0] == "郎"

"""`Scorer.fill` conditions on the text on both sides of the blank."""

import pytest

from newslm import Corpus, NewslmError, Scorer, Vocabulary
from tests.small_models import train_small_model


@pytest.mark.parametrize(
    ("text", "filler"),
    [
        ("政府は＿を配った。", "マスク"),
        ("政府は＿を解除した。", "緊急事態"),
        ("＿で新型コロナウイルスの感染者が減った。", "大阪"),
        ("＿で新型コロナウイルスの感染者が増えた。", "東京"),
        ("政府はマスクを＿", "配った。"),
        ("政府はマスクを配った。知事は会見で__を求めた。", "休業"),
        ("首相は「外出を控えてほしい。＿を求める。」と述べた。", "協力"),
    ],
)
def test_the_best_filler_fits_both_contexts(overfit_model, text, filler):
    best = Scorer(overfit_model).fill(text)[0]
    assert best.text == text.replace("＿", filler).replace("__", filler)


def test_results_are_distinct_and_sorted_by_log_prob(fallback_model):
    scorer, after = Scorer(fallback_model), "が増えた。" * 25
    scores = scorer.fill("a_bの＿" + after, k=7)
    assert len({score.text for score in scores}) == 7
    log_probs = [score.log_prob for score in scores]
    assert log_probs == sorted(log_probs, reverse=True)
    again = scorer.score(score.text for score in scores)
    assert log_probs == pytest.approx([score.log_prob for score in again], rel=1e-5)
    for score in scores:
        filler = score.text.removeprefix("a_bの").removesuffix(after)
        assert 1 <= len(fallback_model.vocab.tokenize(filler)) <= 3


def test_a_filler_can_use_character_fallback():
    sentences = Corpus.from_texts(["監督は大谷を見た", "監督は監督を見た"])
    vocab = Vocabulary.build(sentences, min_count=2)
    assert "大谷" not in vocab
    scores = Scorer(train_small_model(vocab, sentences, steps=40)).fill("監督は＿を見た", k=2)
    assert "監督は大谷を見た" in [score.text for score in scores]


@pytest.mark.parametrize(
    ("text", "k", "message"),
    [
        ("政府は", 5, "has 0"),
        ("＿は＿を", 5, "has 2"),
        (["＿"], 5, "one string"),
        ("＿", 0, "k must be"),
        ("＿", 2.5, "k must be"),
    ],
)
def test_invalid_input_raises_an_error(overfit_model, text, k, message):
    with pytest.raises(NewslmError, match=message):
        Scorer(overfit_model).fill(text, k=k)

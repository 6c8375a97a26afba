"""`Score.slor`, and the weights of `Scorer.rank`."""

import math

import numpy as np
import pytest
import torch

from newslm import NewslmError, Scorer
from newslm.data import EOS

CANDIDATES = ["政府はマスクを配った。", "政府は配った。", "知事はマスクを配った。", "政府。", "猫"]


def compute_unigram_log_prob(vocab, score, end=True):
    morphemes = [token.text for token in score.tokens]
    counts = vocab.counts + 1
    ids = vocab.encode(morphemes) + [EOS] * end
    log_prob = sum(math.log(counts[index] / counts.sum()) for index in ids)
    return log_prob + sum(map(vocab.compute_unknown_log_prob, morphemes))


def get_texts(scores):
    return [score.text for score in scores]


@pytest.mark.parametrize("end", [True, False])
def test_slor_is_the_log_ratio_to_the_unigram_model_per_morpheme(fallback_model, end):
    for score in Scorer(fallback_model).score(CANDIDATES, end=end):
        assert score.length == len(score.tokens) + end
        ratio = score.log_prob - compute_unigram_log_prob(fallback_model.vocab, score, end)
        assert score.slor == pytest.approx(ratio / score.length)
    assert Scorer(fallback_model).score("", end=False)[0].slor == 0


@pytest.mark.parametrize("context", ["政府は", "東京で新型コロナウイ"])
def test_slor_after_a_context_covers_only_the_difference(fallback_model, context):
    scorer = Scorer(fallback_model)
    (score,) = scorer.score("ルスの感染者", context=context, end=False)
    joined, alone = scorer.score([context + score.text, context], end=False)
    expected = joined.slor * joined.length - alone.slor * alone.length
    assert score.slor * score.length == pytest.approx(expected, abs=1e-3)


def test_rank_sorts_by_the_documented_sum(fallback_model):
    scorer, rng, orders = Scorer(fallback_model), np.random.default_rng(0), set()
    scores = scorer.score(CANDIDATES)
    for _ in range(20):
        length_bonus, unigram_weight, lm_weight = rng.uniform([-3, 0, 0], [8, 1, 2]).tolist()
        recognizer_scores = rng.normal(0, 40, len(scores))
        lm_scores = [
            score.log_prob
            - unigram_weight * compute_unigram_log_prob(fallback_model.vocab, score)
            + length_bonus * score.length
            for score in scores
        ]
        order = np.argsort(-(recognizer_scores + lm_weight * np.array(lm_scores)))
        ranked = scorer.rank(
            iter(CANDIDATES),
            length_bonus=length_bonus,
            unigram_weight=unigram_weight,
            recognizer_scores=recognizer_scores,
            lm_weight=lm_weight,
        )
        assert ranked == [scores[index] for index in order]
        orders.add(tuple(order))
    assert len(orders) > 5


def test_a_length_bonus_prefers_the_reference_to_its_truncation(overfit_model):
    scorer, candidates = Scorer(overfit_model), ["政府はマスク", "政府はマスクを配った"]
    assert get_texts(scorer.rank(candidates, end=False)) == candidates
    assert get_texts(scorer.rank(candidates, end=False, length_bonus=1)) == candidates[::-1]


@pytest.mark.parametrize("convert", [list, iter, np.array, torch.tensor])
def test_recognizer_scores_alone_decide_when_lm_weight_is_zero(overfit_model, convert):
    values = convert([-math.inf, -1.0, -1.0, 0.0, -2.0])
    ranked = Scorer(overfit_model).rank(CANDIDATES, recognizer_scores=values, lm_weight=0)
    assert get_texts(ranked) == [CANDIDATES[index] for index in (3, 1, 2, 4, 0)]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"recognizer_scores": [0.0]}, "has 1 items; expected 2"),
        ({"recognizer_scores": 0.5}, "must be a list"),
        ({"recognizer_scores": [0.0, math.nan]}, "must be a number, not nan"),
        ({"recognizer_scores": [0.0, "1"]}, "must be a number"),
        ({"length_bonus": "1"}, "length_bonus must be"),
        ({"unigram_weight": math.nan}, "unigram_weight must be"),
        ({"lm_weight": -1}, "lm_weight must be"),
    ],
)
def test_invalid_weights_are_rejected(overfit_model, options, message):
    with pytest.raises(NewslmError, match=message):
        Scorer(overfit_model).rank(CANDIDATES[:2], **options)

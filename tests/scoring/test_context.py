"""With a context, a text's score is that of the concatenation minus that of the context."""

import math

import pytest

from newslm import Scorer

CASES = [
    ("首相は", "述べた。"),
    ("首相は「", "外出を控えて。協力を。」と述べた。"),
    ("首相は「外出を控えて。協力", "を求める。」と述べた。"),
    ("東京で新型コロナウイ", "ルスの感染者"),
    ("政府は配った。", "知事は求めた。"),
    ("政府は配った。", "」"),
    ("見出し\n", "本文"),
    ("感染者が増えた。" * 12 + "New", " York"),
    ("感染", ""),
    (" ", "感染"),
]


@pytest.mark.parametrize("end", [True, False])
def test_a_candidate_scores_the_concatenation_minus_the_context(fallback_model, end):
    scorer = Scorer(fallback_model)
    for context, text in CASES:
        _, score = scorer.score(["別の候補", text], context=context, end=end)
        (joined,), (alone,) = (
            scorer.score(context + text, end=end),
            scorer.score(context, end=False),
        )
        assert score.log_prob == pytest.approx(joined.log_prob - alone.log_prob, abs=1e-3)
        total_surprisal = sum(token.surprisal for token in score.tokens) + score.end_surprisal
        assert total_surprisal == pytest.approx(-score.log_prob)
        assert "".join(text[t.start : t.end] for t in score.tokens) == text.strip()


def test_a_morpheme_that_starts_in_the_context_counts_only_its_remaining_characters(overfit_model):
    (score,) = Scorer(overfit_model).score("ルスの", context="東京で新型コロナウイ", end=False)
    assert [(t.text, t.unknown, t.start, t.end) for t in score.tokens] == [
        ("ウイルス", False, 0, 2),
        ("の", False, 2, 3),
    ]
    assert score.bits_per_char == pytest.approx(-score.log_prob / math.log(2) / 3)


@pytest.mark.parametrize("context", ["政府は", "政府は配った。", "政府は「配った。"])
def test_morphemes_after_a_context_score_as_their_text_does(fallback_model, context):
    closing = ["」"] * ("「" in context)
    words = ["マスク", "を", *closing]
    raw, pretokenized = Scorer(fallback_model).score(["".join(words), words], context=context)
    assert (pretokenized.log_prob, pretokenized.perplexity) == pytest.approx(
        (raw.log_prob, raw.perplexity)
    )


def test_perplexity_after_a_context_is_that_of_the_candidates_own_morphemes(overfit_model):
    (score,) = Scorer(overfit_model).score("休業を求めた。", context="政府は")
    assert score.perplexity == pytest.approx(math.exp(-score.log_prob / 6), rel=1e-4)


def test_rank_sorts_by_log_prob_and_scores_the_context_once(overfit_model, scored_id_counts):
    Scorer(overfit_model).rank(["配っ"] * 10, context="猫" + "と猫" * 50 + "は「外出を", end=False)
    assert 100 < sum(scored_id_counts) < 200
    ranked = Scorer(overfit_model).rank(
        ["増えた。", "配った。", "述べた。"], context="政府はマスクを"
    )
    assert ranked[0].text == "配った。"
    assert ranked[0].log_prob > ranked[1].log_prob > ranked[2].log_prob

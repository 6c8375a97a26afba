"""Scores equal the model's forward pass in any batch, and include unknown characters."""

import copy
import json
import math
import pickle
import random
from concurrent.futures import ThreadPoolExecutor
from dataclasses import asdict, replace
from itertools import count, repeat

import numpy as np
import pandas as pd
import pytest

from newslm import Corpus, NewslmError, Scorer, Vocabulary
from newslm.data import EOS
from tests.small_models import (
    compile_with_counter,
    compute_sentence_log_prob,
    compute_token_log_probs,
    create_random_model,
    train_small_model,
)


def create_sentences(sentence_count):
    rng = random.Random(0)
    return [rng.choices("あいうえおかきくけこ", k=rng.randrange(40)) for _ in range(sentence_count)]


def test_each_score_in_a_batch_equals_a_forward_pass(pretokenized_model):
    sentences = create_sentences(300)
    for words, score in list(
        zip(sentences, Scorer(pretokenized_model).score(sentences), strict=True)
    )[::7]:
        *expected, end = -compute_token_log_probs(
            pretokenized_model, [*pretokenized_model.vocab.encode(words), EOS]
        )
        assert [token.surprisal for token in score.tokens] == pytest.approx(expected, abs=1e-4)
        assert score.end_surprisal == pytest.approx(end, abs=1e-4)
        assert score.log_prob == pytest.approx(-sum(expected) - end, abs=1e-3)
        assert score.perplexity == pytest.approx(math.exp(-score.log_prob / (len(words) + 1)))


def test_a_sentence_longer_than_a_batch_is_scored_whole(pretokenized_model):
    words = list("かきく" * 700)
    (score,) = Scorer(pretokenized_model).score([words])
    assert len(score.tokens) == len(words)
    assert score.log_prob == pytest.approx(
        compute_sentence_log_prob(pretokenized_model, words), rel=1e-5
    )


def test_raw_text_is_split_into_sentences_each_with_its_end(pretokenized_model):
    first, second = (
        [*pretokenized_model.vocab.encode(["か", "。"]), EOS],
        [*pretokenized_model.vocab.encode(["き"]), EOS],
    )
    sequences = (
        [first, second] if pretokenized_model.config.context == "sentence" else [first + second]
    )
    expected = sum(compute_token_log_probs(pretokenized_model, ids).sum() for ids in sequences)
    assert Scorer(pretokenized_model).score("か。き")[0].log_prob == pytest.approx(
        expected, abs=1e-4
    )


def test_a_wakati_line_is_one_sentence_for_a_pretokenized_model(pretokenized_model):
    line, morphemes = Scorer(pretokenized_model).score(["か き 。 く け", list("かき。くけ")])
    assert line.log_prob == pytest.approx(morphemes.log_prob)


def test_a_line_of_wakati_keeps_its_rare_words_whole():
    words = ["監督", "は", "大谷", "を", " ", "見", "た"]
    scorer = Scorer(create_random_model(Vocabulary.build([words, words[:2]], min_count=2)))
    (score,) = scorer.score("監督 は 大谷 を ▁ 見 た")
    assert [token.text for token in score.tokens] == words


def test_a_model_splits_sentences_by_the_rules_that_it_was_trained_with(overfit_model):
    ends = []
    for revision in 1, 2:
        config = replace(overfit_model.vocab.tokenizer_config, revision=revision)
        model = create_random_model(replace(overfit_model.vocab, tokenizer_config=config))
        ends.append(Scorer(model).score("対策を発表.知事は述べた", end=False)[0].end_surprisal)
    assert ends[0] == 0 < ends[1]


def test_offsets_point_into_the_text_as_given(overfit_model):
    text = " ﾏｽｸを\u200b配った。　Ｎｅｗ Ｙｏｒｋでﾊﾟﾝ！"
    (score,) = Scorer(overfit_model).score([text])
    found = [(t.text, text[t.start : t.end].strip("\u200b"), t.unknown) for t in score.tokens]
    assert score.text == text
    assert found[0] == ("マスク", "ﾏｽｸ", False)
    assert found[2] == ("配っ", "配っ", False)
    assert found[-4:] == [
        ("York", "Ｙｏｒｋ", False),
        ("で", "で", False),
        ("パン", "ﾊﾟﾝ", True),
        ("!", "！", True),
    ]
    characters = len("マスクを配った。NewYorkでパン!")
    assert score.bits_per_char == pytest.approx(-score.log_prob / math.log(2) / characters)


def test_an_empty_line_gets_a_score_and_every_score_serializes_as_json(overfit_model):
    scorer = Scorer(overfit_model)
    scores = scorer.score(["首相", "", " ", [], "知事"]) + scorer.score([""], end=False)
    assert [len(score.tokens) for score in scores] == [1, 0, 0, 0, 1, 0]
    assert scores[1].bits_per_char is None
    assert scores[1].log_prob == pytest.approx(
        compute_sentence_log_prob(overfit_model, []), abs=1e-4
    )
    assert (scores[-1].log_prob, scorer.score([])) == (0, [])
    json.dumps([asdict(score) for score in scores], allow_nan=False)


def test_a_score_pickles_without_its_model(overfit_model):
    (score,) = Scorer(overfit_model).score("政府はマスクを配った。")
    pickled = pickle.dumps(score)
    assert b"Vocabulary" not in pickled
    assert pickle.loads(pickled) == score
    assert isinstance(score.tokens, tuple)


def test_end_false_excludes_the_sentence_end(pretokenized_model):
    (whole,), (fragment,) = (
        Scorer(pretokenized_model).score("かき", end=end) for end in (True, False)
    )
    assert fragment.log_prob == pytest.approx(whole.log_prob + whole.end_surprisal)
    assert fragment.end_surprisal == 0


def test_a_character_fallback_word_is_one_token_with_the_surprisal_of_all_its_ids(fallback_model):
    vocab, words = fallback_model.vocab, ["知事", "は", "会見", "𠮷田"]
    (score,) = Scorer(fallback_model).score([words])
    ids = [*vocab.encode(words), EOS]
    log_probs = compute_token_log_probs(fallback_model, ids)
    assert len(ids) == 8
    assert [(token.text, token.unknown) for token in score.tokens[2:]] == [
        ("会見", False),
        ("𠮷田", True),
    ]
    assert score.tokens[2].surprisal == pytest.approx(-log_probs[3:5].sum(), abs=1e-4)
    assert score.log_prob == pytest.approx(log_probs.sum() + vocab.compute_unknown_log_prob("𠮷田"))
    assert score.perplexity == pytest.approx(math.exp(-log_probs.sum() / 5), rel=1e-4)


def test_folded_digits_count_in_log_prob_and_in_the_character_count(news):
    corpus = Corpus.from_texts(news, fold_digits=True)
    scorer = Scorer(create_random_model(Vocabulary.build(corpus)))
    short, long, folded = scorer.score(["3人", "１2,000人", ["0", "人"]])
    assert short.log_prob == pytest.approx(folded.log_prob - math.log(24))
    assert long.log_prob == pytest.approx(folded.log_prob - 6 * math.log(24))
    assert long.bits_per_char == pytest.approx(-long.log_prob / math.log(2) / 7)
    assert long.perplexity == pytest.approx(short.perplexity)
    assert folded.bits_per_char is scorer.evaluate(corpus).bits_per_char is None


def test_a_compiled_model_runs_its_compiled_code(overfit_model):
    compiled, calls = compile_with_counter(copy.deepcopy(overfit_model))
    scorer, text = Scorer(compiled), "政府はマスクを配った。"
    expected = pytest.approx(Scorer(overfit_model).score(text)[0].log_prob, abs=1e-3)
    assert scorer.score(text)[0].log_prob == expected
    assert calls
    assert scorer.finish(scorer.advance([scorer.start()], [text])) == [expected]


def test_a_bfloat16_model_scores_approximately_as_float32(overfit_model):
    text, scorer = "政府はマスクを配った。", Scorer(copy.deepcopy(overfit_model).bfloat16())
    expected = pytest.approx(Scorer(overfit_model).score(text)[0].log_prob, abs=0.1)
    assert scorer.score(text)[0].log_prob == expected
    assert scorer.finish(scorer.advance([scorer.start()], [text])) == [expected]
    assert scorer.fill("政府は＿を配った。", k=1)[0].log_prob == expected


def test_a_series_or_an_array_is_a_list_of_texts(overfit_model, news):
    scorer = Scorer(overfit_model)
    for texts in pd.Series(news, index=range(50, 50 + len(news))), np.array(news):
        assert scorer.score(texts) == scorer.score(news)


def test_unknown_characters_lower_log_prob_but_not_perplexity(overfit_model):
    words = ["<unk>", "マスコ", "ヌヱヂ", "マスコマスコ", "<s>"]
    literal, likely, unlikely, long, control = Scorer(overfit_model).score(
        [[word] for word in words]
    )
    assert literal.log_prob == pytest.approx(
        compute_sentence_log_prob(overfit_model, ["<unk>"]), abs=1e-4
    )
    assert literal.bits_per_char is None
    assert literal.log_prob > likely.log_prob > max(unlikely.log_prob, long.log_prob)
    assert control.tokens[0].unknown
    for score in (likely, unlikely, long, control):
        assert score.perplexity == pytest.approx(literal.perplexity)


def test_random_characters_score_below_real_text_even_if_unk_is_frequent():
    sentences = [list("あいうえおかきくけこ"), ["<unk>"], ["<unk>"]]
    model = train_small_model(Vocabulary.build(sentences, min_count=1), sentences, steps=40)
    real, *random_scores = Scorer(model).score(
        ["あいうえおかきくけこ", "qzxjvkwpqz", "ヌ" * 10, "0" * 10]
    )
    assert all(score.perplexity < 3 and score.log_prob < real.log_prob for score in random_scores)


def test_evaluate_counts_every_token_and_carries_the_state_according_to_context(pretokenized_model):
    sentences = [*create_sentences(20), ["猫", "あい", "猫"]]
    sequences = [[*pretokenized_model.vocab.encode(words), EOS] for words in sentences]
    tokens = sum(map(len, sequences))
    if pretokenized_model.config.context != "sentence":
        sequences = [[word for ids in sequences for word in ids]]
    log_prob = sum(compute_token_log_probs(pretokenized_model, ids).sum() for ids in sequences)
    total_log_prob = log_prob + 2 * pretokenized_model.vocab.compute_unknown_log_prob("猫")
    assert asdict(Scorer(pretokenized_model).evaluate(Corpus.of(sentences))) == pytest.approx(
        {
            "perplexity": math.exp(-log_prob / tokens),
            "bits_per_char": -total_log_prob
            / math.log(2)
            / sum(len("".join(s)) for s in sentences),
            "tokens": tokens,
            "unknown_rate": 2 / (tokens - len(sentences)),
        },
        rel=1e-5,
    )
    assert Scorer(pretokenized_model).evaluate([["あ", "<unk>"]]).bits_per_char is None


def test_stream_buffers_a_bounded_number_of_texts(pretokenized_model):
    indices = count()
    scores = Scorer(pretokenized_model).stream(
        (f"あ{next(indices)}" for _ in repeat(None)), read_ahead=0
    )
    assert [next(scores).text, next(scores).text, next(indices)] == ["あ0", "あ1", 2]
    assert next(Scorer(pretokenized_model).stream(repeat(["あ"] * 50))).text == "あ" * 50


def test_threads_can_share_a_scorer(overfit_model):
    scorer, texts = Scorer(overfit_model), [f"首相は{'猫と' * i}述べた。" for i in range(16)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(scorer.score, texts)) == [scorer.score(text) for text in texts]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda scorer: scorer.score(None), "a string or a list of texts"),
        (lambda scorer: scorer.score({"本文": "あ"}), "a string or a list of texts"),
        (lambda scorer: scorer.score("あ".encode()), "a string or a list of texts"),
        (lambda scorer: scorer.stream(pd.DataFrame({"本文": ["あ"]})), "pass one column"),
        (lambda scorer: scorer.score([pd.DataFrame({"本文": ["あ"]})]), "list of morphemes"),
        (lambda scorer: scorer.score(pd.Series(["あ", None])), "missing values"),
        (lambda scorer: scorer.score([{"本文": "あ"}]), "text field of a record"),
        (lambda scorer: scorer.score([b""]), "a string or a list of morphemes"),
        (lambda scorer: scorer.score(["あ", "い"], context=["う", "え"]), "one string"),
        (lambda scorer: scorer.stream("あ", read_ahead=None), "read_ahead must be"),
        (lambda scorer: scorer.score(Corpus.from_texts("あ", tokenizer="char")), "char"),
        (lambda scorer: scorer.score([3]), "a string or a list of morphemes"),
        (lambda scorer: scorer.score([["あ", None]]), "a string or a list of morphemes"),
        (lambda scorer: scorer.score([["\ud800"]]), "surrogate"),
        (lambda scorer: scorer.evaluate("news.txt"), "newslm.evaluate"),
        (lambda scorer: scorer.evaluate([]), "no text"),
        (lambda _: Scorer("model.safetensors"), "LanguageModel.load"),
    ],
)
def test_invalid_input_raises_a_specific_error(overfit_model, call, message):
    with pytest.raises(NewslmError, match=message):
        call(Scorer(overfit_model))

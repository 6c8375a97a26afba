"""A list of phrases is tokenized, and a list of morphemes is scored unchanged."""

import pytest

from newslm import Corpus, Scorer, Vocabulary
from tests.conftest import SAMPLE
from tests.small_models import create_random_model

BUNSETSU = ["東京都は", "外出の", "自粛を", "要請しました。"]


@pytest.fixture(scope="module")
def corpora():
    return [Corpus.read(SAMPLE / f"{name}.txt") for name in ("tokyo", "research")]


@pytest.fixture(scope="module", params=["mecab", "pre-tokenized"])
def scorer(request, corpora):
    corpus = corpora[0] if request.param == "mecab" else Corpus.from_morphemes(corpora[0])
    return Scorer(create_random_model(Vocabulary.build(corpus, min_count=2)))


@pytest.mark.parametrize("context", ["", "きのう、"])
@pytest.mark.parametrize("phrases", [BUNSETSU, ["".join(BUNSETSU)], ["東京", "都は要請した。"]])
def test_a_list_of_phrases_scores_as_its_sentence_with_one_warning(
    scorer, phrases, context, caplog
):
    scores = scorer.score([phrases, iter(phrases), "".join(phrases)], context=context)
    assert [score.log_prob for score in scores] == pytest.approx([scores[-1].log_prob] * 3)
    assert caplog.text.count("is a phrase, not a morpheme") == 1


def test_morphemes_of_unseen_text_are_scored_unchanged(scorer, corpora, caplog):
    sentences = [
        *corpora[1],
        ["かなり"],
        ["ありがとう"],
        ["緊急事態宣言", "について", "話す", "。"],
    ]
    assert sum(word not in scorer.model.vocab for words in sentences for word in words) > 500
    assert [[t.text for t in score.tokens] for score in scorer.score(sentences)] == sentences
    assert not caplog.text


def test_a_corpus_is_never_tokenized_again(scorer):
    (score,) = scorer.score(Corpus.from_morphemes([BUNSETSU]))
    assert [token.text for token in score.tokens] == BUNSETSU

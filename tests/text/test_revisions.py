import math

import pytest

from newslm import Corpus, LanguageModel, ModelConfig, Scorer, Vocabulary

TEXT = "\u2f47本の葛\U000e0100飾。"  # a Kangxi radical and a variation selector


@pytest.mark.parametrize(("revision", "normalized"), [(2, TEXT), (3, "日本の葛飾。")])
def test_scoring_and_evaluation_use_the_revision_of_the_model(revision, normalized, tmp_path):
    data = Vocabulary.build(Corpus.from_texts("日本の葛飾。")).to_dict()
    data["segmenter"]["revision"] = revision
    vocab = Vocabulary.from_dict(data)
    scorer = Scorer(LanguageModel(vocab, ModelConfig(hidden_dim=8)))
    (tmp_path / "text.txt").write_text(TEXT, "utf-8")
    corpus = vocab.read(tmp_path / "text.txt")
    assert "".join(corpus[0]) == normalized

    [score] = scorer.score([TEXT])
    expected = pytest.approx(-score.log_prob / math.log(2) / len(normalized), rel=1e-4)
    assert score.bits_per_char == expected
    assert scorer.evaluate(corpus).bits_per_char == expected

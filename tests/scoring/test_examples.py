"""The scoring examples run, and rank the expected text first."""

import runpy
from pathlib import Path

import pytest

from newslm import Corpus, Vocabulary
from tests.small_models import train_small_model

EXAMPLES = Path(__file__).parents[2] / "examples"
SENTENCES = ["政府は感染の拡大で外出の自粛を要請した。", "新型コロナウイルスの感染が拡大した。"]


@pytest.mark.parametrize(
    ("name", "line", "expected"), [("homophones", 0, SENTENCES[0]), ("rerank", 1, "感染が拡大")]
)
def test_an_example_ranks_the_training_sentence_first(
    name, line, expected, tmp_path, monkeypatch, capsys
):
    corpus = Corpus.from_texts(SENTENCES)
    train_small_model(Vocabulary.build(corpus), corpus, steps=40).save(tmp_path / "m")
    monkeypatch.setattr("sys.argv", [name, str(tmp_path / "m")])
    runpy.run_path(str(EXAMPLES / f"{name}.py"))
    assert capsys.readouterr().out.splitlines()[line].split()[1] == expected

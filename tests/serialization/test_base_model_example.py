"""examples/base_model.py, with `datasets` streaming a local copy of the Wikipedia layout."""

import os
from pathlib import Path

import pandas as pd
import pytest

from newslm import LanguageModel

EXAMPLE = Path(__file__).parents[2] / "examples" / "base_model.py"
DATASET_CARD = """\
---
configs:
- config_name: 20231101.ja
  data_files:
  - split: train
    path: 20231101.ja/train-*
---
"""


@pytest.fixture
def run_example(python, tmp_path):
    offline = {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "cache")}
    return lambda *arguments: python(
        EXAMPLE, "--minutes", "0.1", *arguments, cwd=tmp_path, env=os.environ | offline
    )


def test_the_default_data_set_is_streamed_up_to_the_limit(run_example, news_file, tmp_path):
    # `load_dataset` prefers a local directory to the repository of the same name.
    dataset = tmp_path / "wikimedia" / "wikipedia"
    (dataset / "20231101.ja").mkdir(parents=True)
    (dataset / "README.md").write_text(DATASET_CARD)
    articles = news_file.read_text("utf-8").split()
    frame = pd.DataFrame({"title": "題", "text": [f"{text}\n\n鬱蒼\n" for text in articles]})
    frame.to_parquet(dataset / "20231101.ja" / "train-00000-of-00001.parquet")
    output = run_example("--max-chars", sum(map(len, articles[:20])))
    assert "--init-from base" in output
    model = LanguageModel.from_pretrained(tmp_path / "base")
    assert 0 < model.provenance["corpus"]["documents"] <= 20
    assert not model.vocab.knows("鬱蒼")  # a heading
    assert (tmp_path / "base" / "README.md").is_file()


def test_a_local_source_is_read(run_example, news_file, tmp_path):
    run_example("--out", "models/news", news_file)
    model = LanguageModel.from_pretrained(tmp_path / "models" / "news")
    assert "感染" in model.vocab and model.provenance["validation"]["perplexity"] > 1

"""The examples run, and so does each ```python block of the README and the docs."""

import csv
import os
import re
import shutil
from pathlib import Path

import pytest

from newslm import Corpus

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted(ROOT.glob("docs/*.md"))]
PROMPTS = [
    "首相",
    "都知事",
    "コロナ",
    "新型コロナウイルス",
    "新型",
    "日本",
    "東京",
    "感染者",
    "緊急事態",
]


def blocks(page):
    return re.findall(r"^```python\n(.*?)^```", page.read_text("utf-8"), re.DOTALL | re.MULTILINE)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page)], ids=lambda p: p.name)
def test_a_pages_python_runs(page, python, news_file, news_pickle, news_model, tmp_path):
    for path in news_file, news_pickle, news_model:
        shutil.copy(path, tmp_path)
    articles = news_file.read_text("utf-8").split()
    with (tmp_path / "news.csv").open("w", encoding="utf-8", newline="") as file:
        rows = [(number, text[:12], text) for number, text in enumerate(articles)]
        csv.writer(file).writerows([("id", "見出し", "本文"), *rows])
    (tmp_path / "page.py").write_text("\n".join(blocks(page)), "utf-8")
    python("page.py", cwd=tmp_path)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_a_pages_links_lead_somewhere(page):
    for target in re.findall(r"\]\((?!https?:)([^)#]+)", page.read_text("utf-8")):
        assert (page.parent / target).exists()


def test_the_corona_example_writes_for_every_prompt(python, news_pickle, tmp_path):
    western = os.environ | {"PYTHONIOENCODING": "cp1252"}
    out = python(ROOT / "examples" / "corona.py", news_pickle, cwd=tmp_path, env=western)
    assert "held-out perplexity" in out
    for prompt in PROMPTS:  # three samples, each of which adds some words and a full stop
        assert re.search(f"\n{prompt}\n(  {prompt}.{{3,}}。\n){{3}}", out)
    assert sorted(path.name for path in tmp_path.iterdir()) == ["corona.safetensors", "curves.png"]


def test_the_sample_is_large_and_uses_every_prompt():
    sentences = ["".join(s) for s in Corpus.read(ROOT / "examples" / "corona-news").deduplicated()]
    assert len(sentences) >= 1000
    assert all(sum(prompt in sentence for sentence in sentences) >= 30 for prompt in PROMPTS)

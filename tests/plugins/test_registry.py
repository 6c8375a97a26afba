import json
import os
import subprocess
import sys

import pytest

from newslm import Corpus, NewslmError, Vocabulary, hookimpl
from newslm.plugins import list_plugins, register, registry

BIGRAMS = """
from newslm import hookimpl

class Bigrams:
    def tokenize(self, text):
        return [text[i : i + 2] for i in range(0, len(text), 2)]

@hookimpl
def newslm_tokenizers():
    return {"bigrams": Bigrams}
"""
PACKAGES = {
    "good": BIGRAMS,
    "broken": "import a_missing_library",
    "misspelled": BIGRAMS.replace("newslm_tokenizers", "newslm_tokenisers"),
    "unmarked": BIGRAMS.replace("@hookimpl", ""),
    "listing": BIGRAMS.replace('{"bigrams": Bigrams}', "[Bigrams]"),
    "replacing": BIGRAMS.replace("tokenizers", "backends").replace('"bigrams"', '"html"'),
    "clashing": BIGRAMS.replace('"bigrams"', '"mecab"'),
}
REPORT = """
import json, newslm, newslm.plugins
found = newslm.plugins.list_plugins()
tokens = {n: newslm.Corpus.from_texts("首相は会見", tokenizer=n)[0] for n in ("bigrams", "mecab")}
print(json.dumps([{o.name: o.origin for o in found.entries}, found.problems, tokens]))
"""


@pytest.fixture(scope="module")
def discovery_report(tmp_path_factory):
    """The plugins that a new process discovers with all of PACKAGES installed."""
    site = tmp_path_factory.mktemp("site")
    for name, code in PACKAGES.items():
        (site / f"{name}.py").write_text(code)
        (info := site / f"{name}-1.0.dist-info").mkdir()
        (info / "METADATA").write_text(f"Name: {name}\nVersion: 1.0\n")
        (info / "entry_points.txt").write_text(f"[newslm]\n{name} = {name}\n")
    environment = os.environ | {"PYTHONPATH": str(site)}
    return json.loads(subprocess.check_output([sys.executable, "-c", REPORT], env=environment))


@pytest.fixture(autouse=True)
def reset_registrations(monkeypatch):
    monkeypatch.setattr(registry, "_registered", {})


def register_tokenizers(**tokenizers):
    @hookimpl
    def newslm_tokenizers():
        return tokenizers

    register(newslm_tokenizers)


class IdentityTokenizer:
    def __init__(self, prefix=""):
        self.prefix = prefix

    def tokenize(self, text):
        return [self.prefix + text]

    def join(self, morphemes):
        return "/".join(morphemes)


def test_plugins_load_beside_failing_ones_and_cannot_replace_mecab(discovery_report):
    origins, _, tokens = discovery_report
    assert origins["bigrams"] == "good 1.0"
    assert origins["html"] == "replacing 1.0"
    assert origins["mecab"].startswith("newslm ")
    assert tokens == {"bigrams": ["首相", "は会", "見"], "mecab": ["首相", "は", "会見"]}


@pytest.mark.parametrize(
    ("package", "cause"),
    [
        ("broken", "a_missing_library"),
        ("misspelled", "no hook 'newslm_tokenisers'"),
        ("unmarked", "@newslm.hookimpl"),
        ("listing", "must return a dict"),
        ("clashing", "both have a tokenizer 'mecab'"),
    ],
)
def test_each_problem_is_reported_by_name(discovery_report, package, cause):
    [problem] = [problem for problem in discovery_report[1] if f"{package} 1.0" in problem]
    assert cause in problem


def test_a_registered_tokenizer_receives_its_options_and_overrides_join():
    register_tokenizers(whole=IdentityTokenizer)
    corpus = Corpus.from_texts("首相。", tokenizer="whole", tokenizer_options={"prefix": "#"})
    vocab = Vocabulary.build(corpus, min_count=1)
    assert (vocab.tokenize("会見"), vocab.join(["a", "b"])) == (["#会見"], "a/b")
    assert "whole" in [found.name for found in list_plugins().entries]


def test_registering_again_replaces_but_an_installed_name_is_rejected():
    for prefix in "12":
        register_tokenizers(whole=lambda prefix=prefix: IdentityTokenizer(prefix))
        assert Corpus.from_texts("文", tokenizer="whole")[0] == [f"{prefix}文"]
    with pytest.raises(NewslmError, match="already has a tokenizer 'mecab'"):
        register_tokenizers(mecab=IdentityTokenizer)


def test_the_error_for_a_plugin_exception_names_the_plugin():
    register_tokenizers(
        whole=lambda: IdentityTokenizer(prefix=None), needy=lambda: __import__("a_missing_library")
    )
    with pytest.raises(NewslmError, match=r"'whole'.*failed on '文'.*TypeError"):
        Corpus.from_texts("文", tokenizer="whole")
    with pytest.raises(NewslmError, match=r"'needy'.*a_missing_library.*install"):
        Corpus.from_texts("文", tokenizer="needy")


def test_a_plugin_backend_is_selected_by_extension_or_by_name(tmp_path):
    class Feed:
        suffixes = (".rss", ".zip")

        def __init__(self, column="本文"):
            self.column = column

        def read(self, source):
            yield [[self.column, source[-6:]]]

    class Plugin:
        @hookimpl
        def newslm_backends(self):
            return {"feed": Feed}

    register(Plugin())
    (tmp_path / "xx.rss").touch()
    (tmp_path / "yy.zip").touch()
    assert list(Corpus.read(tmp_path, column="題")) == [["題", "xx.rss"], ["題", "yy.zip"]]
    assert list(Corpus.read("db://a", backend="feed")) == [["本文", "db://a"]]

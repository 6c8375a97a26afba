import copy
import pickle
import re
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import Corpus, LanguageModel, ModelConfig, NewslmError, Scorer, Vocabulary, hookimpl
from newslm.plugins import register
from newslm.text import TokenizerConfig, normalize

MECAB = TokenizerConfig("mecab")
JAPANESE = st.text("首相は会見を開いたコロナ、。「」!7😀", min_size=1)
ENGLISH = st.lists(st.sampled_from(["New", "York", "iPhone", "WHO"]), max_size=3).map(" ".join)


def test_a_loaded_config_can_be_copied_pickled_and_compared():
    tokenizer_config = TokenizerConfig("mecab", {"dictionary": "ipadic"})
    tokenizer_config.tokenize("首相")
    assert {tokenizer_config} == {
        copy.deepcopy(tokenizer_config),
        pickle.loads(pickle.dumps(tokenizer_config)),
    }
    assert tokenizer_config != MECAB


def test_options_are_converted_to_json_types():
    assert TokenizerConfig("x", {"files": (Path("a.dic"),)}).options == {"files": ["a.dic"]}
    with pytest.raises(NewslmError, match="JSON-serializable"):
        TokenizerConfig("x", {"model": object()})


def test_a_missing_plugin_raises_with_the_package_to_install():
    with pytest.raises(NewslmError, match=r"no tokenizer 'juman'.*install.*newslm-juman"):
        TokenizerConfig("juman").check_installed()


def test_spans_index_the_unnormalized_text():
    text = "ｶﾞｽは　New York\u200bで１,200円"
    spans = TokenizerConfig("mecab", fold_digits=True).get_spans(text)
    assert [morpheme for morpheme, _, _ in spans] == [
        "ガス",
        "は",
        " ",
        "New",
        "York",
        "で",
        "0",
        "円",
    ]
    expected = ["ｶﾞｽ", "は", "　", "New", "York\u200b", "で", "１,200", "円"]
    assert [text[start:end] for _, start, end in spans] == expected


@settings(derandomize=True, database=None, deadline=None)
@given(st.sampled_from(["mecab", "char"]), st.text("首相はｶﾞスa1 　\n\0。😀") | st.text())
def test_any_text_is_tokenized_without_loss_and_spans_agree(name, text):
    morphemes = TokenizerConfig(name).tokenize(text)
    assert "".join(morphemes).replace(" ", "") == "".join(normalize(text).split())
    assert [morpheme for morpheme, _, _ in TokenizerConfig(name).get_spans(text)] == morphemes


@settings(derandomize=True, database=None, deadline=None)
@given(st.sampled_from(["mecab", "char"]), st.lists(st.tuples(JAPANESE, ENGLISH), max_size=4))
def test_join_inverts_tokenize(name, parts):
    text = "".join(japanese + english for japanese, english in parts)
    assert TokenizerConfig(name).join(TokenizerConfig(name).tokenize(text)) == text


@pytest.mark.parametrize("name", ["mecab", "char"])
@pytest.mark.parametrize(
    "text",
    [
        "新製品は Windows 11 で動く。",
        "県内で大雪 十年ぶり",
        'Mr. Sato said, "It\'s 3.5 km (or so) to the café." Really? Yes!',
        "あ" * 499 + " 1",
    ],
)
def test_spaces_survive_tokenizing_and_joining(name, text):
    assert TokenizerConfig(name).join(TokenizerConfig(name).tokenize(text)) == text


def test_the_spaces_of_wakati_text_and_between_latin_words_are_not_morphemes():
    assert MECAB.tokenize("首相 は 会見 し た 。") == MECAB.tokenize("首相は会見した。")
    assert MECAB.tokenize(" New  York ") == ["New", "York"]


def test_long_text_is_chunked_at_morpheme_boundaries():
    clause = "新型コロナウイルスの感染が拡大し、"
    assert MECAB.tokenize(clause * 200) == MECAB.tokenize(clause) * 200


def test_tokenize_is_thread_safe():
    texts = [f"感染者は{number}人だった。" for number in range(300)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(MECAB.tokenize, texts)) == [MECAB.tokenize(text) for text in texts]


def test_an_unsupported_revision_is_rejected():
    with pytest.raises(NewslmError, match=r"revision=99; expected 1 to 3; upgrade"):
        TokenizerConfig("mecab", revision=99)


class RegexTokenizer:
    """Returns the matches of `pattern`, optionally lowercased or with a subword marker."""

    def __init__(self, pattern, lowercase=False, marker=""):
        self.pattern, self.lowercase, self.marker = pattern, lowercase, marker

    def tokenize(self, text):
        text = text.lower() if self.lowercase else text
        return [self.marker + word for word in re.findall(self.pattern, text)]


class NumberMaskingTokenizer:
    def tokenize(self, text):
        return [re.sub("[0-9]", "0", word) for word in re.findall("[0-9]+|.", text)]


@pytest.fixture
def register_tokenizers(monkeypatch):
    @hookimpl
    def newslm_tokenizers():
        return {"regex": RegexTokenizer, "masking": NumberMaskingTokenizer}

    monkeypatch.setattr("newslm.plugins.registry._registered", {})
    register(newslm_tokenizers)


@pytest.mark.usefixtures("register_tokenizers")
@pytest.mark.parametrize(
    ("name", "options", "expected"),
    [
        ("regex", {"pattern": "[一-鿿]+"}, "NHKは 首相 に25 回 、 質問 した。"),
        ("regex", {"pattern": "x"}, "NHKは首相に25回、質問した。"),
        ("regex", {"pattern": "[a-z]+|、", "lowercase": True}, "nhk は首相に25回 、 質問した。"),
        ("regex", {"pattern": "[^、]+、?", "marker": "##"}, "##NHKは首相に25回、 ##質問した。"),
        ("masking", {}, "N H K は 首 相 に 25 回 、 質 問 し た 。"),
    ],
)
def test_characters_that_a_tokenizer_drops_are_restored(name, options, expected):
    config = TokenizerConfig(name, options)
    assert config.tokenize("NHKは首相に25回、質問した。") == expected.split()


@pytest.mark.usefixtures("register_tokenizers")
@settings(derandomize=True, database=None, deadline=None)
@given(text=st.text("首相はがaBİ1 。"), pattern=st.sampled_from(["[一-鿿]+", ".(?=は)", "a.", ""]))
def test_no_tokenizer_loses_a_character(text, pattern):
    spans = TokenizerConfig("regex", {"pattern": pattern}).get_spans(text)
    assert "".join(word for word, _, _ in spans).replace(" ", "") == text.replace(" ", "")
    assert all(text[start:end] == word for word, start, end in spans)


@pytest.mark.usefixtures("register_tokenizers")
def test_dropped_characters_are_scored_and_evaluated_with_one_warning(caplog):
    options = {"tokenizer": "regex", "tokenizer_options": {"pattern": "首相|会見"}}
    vocab = Vocabulary.build(Corpus.from_texts("首相会見", **options))
    scorer = Scorer(LanguageModel(vocab, ModelConfig(hidden_dim=8)))
    text = "首相がゆうべひらいた会見"
    short_score, score = scorer.score(["首相会見", text])
    assert score.log_prob < short_score.log_prob - 50
    evaluation = scorer.evaluate(Corpus.from_texts(text, **options))
    assert evaluation.bits_per_char == pytest.approx(score.bits_per_char, rel=1e-4)
    assert sum("drops or replaces characters" in message for message in caplog.messages) == 1

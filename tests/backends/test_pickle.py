import os
import pickle
from functools import reduce

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import Corpus, NewslmError

SENTENCES = [["首相", "は", "Ｇ７", "へ", "。"], ["緊急事態", "だ", "。", "次"]]
JOINED = [" ".join(sentence) + " \n" for sentence in SENTENCES]


@pytest.fixture(scope="module")
def read_pickle(tmp_path_factory):
    path = tmp_path_factory.mktemp("pickles") / "x.pickle"

    def read_pickle(data):
        path.write_bytes(data)
        return Corpus.read(path)

    return read_pickle


def dump_pickles(*values, protocol=None):
    return b"".join(pickle.dumps(value, protocol) for value in values)


SHAPES = {
    "lists": [SENTENCES],
    "tuples": [tuple(map(tuple, SENTENCES))],
    "space-joined strings": [JOINED],
    "articles": [[SENTENCES[:1], [], SENTENCES[1:]]],
    "articles of strings": [[JOINED[:1], JOINED[1:]]],
    "a dump for each batch": [SENTENCES[:1], SENTENCES[1:]],
    "a dump for each sentence": SENTENCES,
    "a dump for each string": JOINED,
    "artifacts of split": [[line.split(" ") for line in JOINED]],
}


@pytest.mark.parametrize("protocol", [0, 2, 5])
@pytest.mark.parametrize("shape", SHAPES)
def test_every_shape_gives_the_same_sentences(read_pickle, shape, protocol):
    corpus = read_pickle(dump_pickles(*SHAPES[shape], protocol=protocol))
    assert (list(corpus), corpus.ready) == (SENTENCES, True)


def test_articles_are_documents(read_pickle):
    assert read_pickle(dump_pickles([SENTENCES, SENTENCES, SENTENCES])).num_documents == 3


@pytest.mark.parametrize(
    "data",
    [b"(lp0\n(lp1\nS'\\xe9\\x83\\xbd'\np2\naa.", b"\x80\x02]q\x01]q\x02U\x03\xe9\x83\xbdaa."],
)
def test_python_2_strings_are_utf_8(read_pickle, data):
    assert list(read_pickle(data)) == [["都"]]


def test_untokenized_sentences_are_read_as_raw_text(read_pickle):
    texts = ["首相は会見を開いた。", "感染者が増加"]
    for value in (texts, [texts]):
        assert list(read_pickle(dump_pickles(value))) == list(Corpus.from_texts(texts))


def test_headlines_with_spaces_are_raw_text(read_pickle):
    headlines = ["県内 桜の開花 平年より5日早く", "新幹線 大雪で運転見合わせ", "知事選 現職が再選"]
    assert list(read_pickle(dump_pickles(headlines))) == list(Corpus.from_texts(headlines))


def test_a_wakati_string_of_several_sentences_is_split(read_pickle):
    assert list(read_pickle(dump_pickles(["雨 だ 。 風 だ 。"]))) == [
        ["雨", "だ", "。"],
        ["風", "だ", "。"],
    ]


def test_no_code_runs(read_pickle, tmp_path):
    class Payload:
        def __reduce__(self):
            return os.mkdir, (str(tmp_path / "ran"),)

    with pytest.raises(NewslmError, match="could run code"):
        read_pickle(dump_pickles(SENTENCES, [Payload()]))
    assert not (tmp_path / "ran").exists()


def test_the_snippet_in_the_error_converts_a_numpy_pickle(read_pickle, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with pytest.raises(NewslmError, match="numpy") as exc_info:
        read_pickle(dump_pickles([np.array(sentence) for sentence in SENTENCES]))
    exec(str(exc_info.value).partition("this Python: ")[2], {})
    assert list(Corpus.read("plain.pickle")) == SENTENCES


def create_cyclic_list():
    sentence = ["首相"]
    sentence.append(sentence)
    return [sentence]


REJECTED = {
    "a huge memo index": (b"\x80\x04]r\xff\xff\xff\x7f.", "corrupt"),
    "a huge string": (b"\x80\x04X\xff\xff\xff\x7fa.", "corrupt"),
    "shared lists": (dump_pickles([["語"] * 10_000] * 10_000), "millions of times"),
    "a shared long string": (dump_pickles([["語" * 100_000] * 10_000]), "millions of times"),
    "shared tuples": (dump_pickles(reduce(lambda t, _: (t, t), range(60), ("a",))), "too deeply"),
    "nested tuples as a key": (b"\x80\x02})" + b"\x85" * 200_000 + b")s.", "a dict"),
    "deep tuples": (b"\x80\x02)" + b"\x85" * 200_000 + b".", "too deeply"),
    "a cycle": (dump_pickles(create_cyclic_list()), "too deeply"),
    "a missing value": (dump_pickles([["首相", None]]), "more than lists"),
    "truncated": (dump_pickles(SENTENCES, SENTENCES)[:-1], "corrupt"),
    "one flat list": (dump_pickles(SENTENCES[0]), "without sentence boundaries"),
    "uneven depth": (dump_pickles([["首相"], "は"]), "mixes strings and lists"),
    "empty": (dump_pickles([]), ""),
}


@pytest.mark.parametrize("name", REJECTED)
def test_an_unsafe_or_ambiguous_pickle_is_rejected(read_pickle, name):
    data, message = REJECTED[name]
    with pytest.raises(NewslmError, match=f"x.pickle.*{message}"):
        read_pickle(data)


@settings(derandomize=True, database=None, deadline=None)
@given(
    st.lists(
        st.lists(st.text("首相は　Ｇa<>\\'\0", min_size=1, max_size=4), min_size=1), min_size=1
    ),
    st.integers(0, pickle.HIGHEST_PROTOCOL),
)
def test_morpheme_lists_round_trip(read_pickle, sentences, protocol):
    assert list(read_pickle(dump_pickles(sentences, protocol=protocol))) == sentences


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.sampled_from([0, 2, 5]), st.integers(0, 90), st.binary(min_size=1, max_size=3))
def test_corruption_raises_no_unexpected_exception(read_pickle, protocol, offset, noise):
    data = dump_pickles(SENTENCES, protocol=protocol)
    try:
        assert len(read_pickle(data[:offset] + noise + data[offset + len(noise) :]))
    except NewslmError as error:
        assert "failed on" not in str(error)  # the message for a wrapped exception

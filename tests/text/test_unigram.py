import math

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from newslm import Vocabulary
from newslm.text import normalize


def build_vocabulary(wakati):
    return Vocabulary.build([wakati.split(" ")], min_count=1)


@pytest.mark.parametrize(
    ("words", "text", "expected"),
    [
        ("新型 コロナ ウイルス", "新型コロナウイルス", "新型 コロナ ウイルス"),
        ("新型 コロナ 新型コロナウイルス", "新型コロナウイルス", "新型コロナウイルス"),
        ("ＧＤＰ は ｺﾛﾅ", "GDPはコロナ", "ＧＤＰ は ｺﾛﾅ"),
        ("２ ２ 2 人", "2人２人", "2 人 ２ 人"),
        ("2 ~ 3", "２～３", "2 ~ 3"),
        ("0 人 年", "２０２０年1,200人", "0 年 0 人"),
        ("0 20 31 人", "2031人", "2031 人"),
        ("２ ０ 年", "2020年", "２ ０ ２ ０ 年"),
        ("ワクチン の 県", "麒麟県のファイザーワクチン", "麒麟 県 の ファイザー ワクチン"),
        ("the the cat s", "the cats <unk>", "the cats <unk>"),
        ("で で で で は は は は では", "はでは では", "は で は では"),
    ],
)
def test_raw_text_is_split_into_vocabulary_words(words, text, expected):
    assert build_vocabulary(words).tokenize(text) == expected.split()


def test_a_word_that_contains_a_space_is_found():
    vocab = Vocabulary.build([["New York", "New", "York", "へ"]], min_count=1)
    assert vocab.tokenize("New Yorkへ") == ["New York", "へ"]


def test_spans_index_the_unnormalized_text():
    assert build_vocabulary("ガス 0 円").get_spans(" ｶﾞｽ１２円") == [
        ("ガス", 1, 4),
        ("0", 4, 6),
        ("円", 6, 7),
    ]


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("あいう", min_size=4, max_size=9))
def test_the_path_is_the_most_probable_of_all(text):
    words = "あ あ あ い い う あい あい いう うあい ああ".split()  # noqa: SIM905

    def compute_cost(path):
        return sum(math.log((len(words) + 1) / words.count(word)) for word in path)

    def list_paths(rest):
        if not rest:
            return [[]]
        starts = [word for word in set(words) if rest.startswith(word)]
        return [[w, *path] for w in starts for path in list_paths(rest[len(w) :])]

    actual = build_vocabulary(" ".join(words)).tokenize(text)
    assert compute_cost(actual) == pytest.approx(min(map(compute_cost, list_paths(text))))


@settings(derandomize=True, database=None, deadline=None)
@given(st.text("首相はコロナｶﾞab12 \n😀"))
def test_no_text_is_lost(text):
    morphemes = build_vocabulary("首相 は コロナ ab 1 12").tokenize(text)
    assert "".join(morphemes) == "".join(normalize(text).split())

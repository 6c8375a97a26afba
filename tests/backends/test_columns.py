import json

import pytest

from newslm import Corpus, NewslmError

A, B = "首相は会見を開き、対策を説明した。", "東京都では感染者が再び増えている。"


@pytest.fixture
def read_texts(tmp_path):
    def read_texts(*values, **options):
        for number, value in enumerate(values):
            (tmp_path / f"{number}.json").write_text(json.dumps(value), "utf-8")
        return ["".join(sentence) for sentence in Corpus.read(tmp_path, **options)]

    return read_texts


@pytest.mark.parametrize("column", [None, "記事"])
@pytest.mark.parametrize("empty", [{"記事": ""}, {"記事": None}, {}, {"記事": "", "写真": "a.png"}])
def test_all_files_of_a_directory_use_one_column(read_texts, empty, column):
    files = {"題": "速報、都内で百人が感染"} | empty, {"題": "会見", "記事": A}
    assert read_texts(*files, column=column) == [A]


def test_files_with_different_schemas_use_different_columns(read_texts):
    assert read_texts([{"id": 1, "本文": A}], [{"id": 2, "body": B}]) == [A, B]
    with pytest.raises(NewslmError, match=r"column='本文' is not in .*1\.json"):
        read_texts(column="本文")


def test_sentences_are_preferred_to_headlines_of_similar_length(read_texts):
    assert read_texts([{"甲": "首相が会見、対策を説明", "乙": A}]) == [A]


def test_a_short_post_is_preferred_to_a_longer_user_name(read_texts):
    assert read_texts([{"text": "ねむい", "user": {"name": "駅前の小さな花屋と喫茶店の店主"}}]) == [
        "ねむい"
    ]


def test_a_column_that_first_appears_late_can_be_named(read_texts):
    assert read_texts([{"id": 1}] * 1500 + [{"本文": A}], column="本文") == [A]

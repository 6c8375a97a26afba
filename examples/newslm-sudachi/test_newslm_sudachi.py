import pytest

from newslm import Corpus
from newslm.testing import check_tokenizer


@pytest.mark.parametrize("mode", ["A", "B", "C"])
def test_sudachi_satisfies_the_tokenizer_contract(mode):
    check_tokenizer("sudachi", mode=mode)


def test_mode_selects_the_unit_length():
    def tokenize_text(mode):
        return Corpus.from_texts(
            "国家公務員", tokenizer="sudachi", tokenizer_options={"mode": mode}
        )[0]

    assert tokenize_text("A") == ["国家", "公務", "員"]
    assert tokenize_text("C") == ["国家公務員"]

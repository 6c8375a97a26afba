import json
from pathlib import Path

import pytest

import newslm
from newslm import Corpus, NewslmError

TEXT = "首相は会見を開き、新しい対策を説明した。\n東京都では感染者が再び増えている。\n"
POSTS = json.dumps([{"post": {"text": line}} for line in TEXT.split()] * 3, ensure_ascii=False)
NOT_PROSE = {
    "UTF-8 as Latin-1": (TEXT.encode().decode("latin-1"), "mojibake"),
    "UTF-8 as Windows-1252": (TEXT.encode().decode("cp1252", "replace"), "mojibake"),
    "UTF-8 as CP932": (TEXT.encode().decode("cp932", "ignore"), "mojibake"),
    "CP932 as UTF-8": (TEXT.encode("cp932").decode("utf-8", "replace"), "mojibake"),
    "CP932 as Latin-1": (TEXT.encode("cp932").decode("latin-1"), "mojibake"),
    "CP932 as Windows-1252": (TEXT.encode("cp932").decode("cp1252", "ignore"), "mojibake"),
    "EUC-JP as Latin-1": (TEXT.encode("euc-jp").decode("latin-1"), "mojibake"),
    "EUC-JP as CP932": (TEXT.encode("euc-jp").decode("cp932", "ignore"), "mojibake"),
    "saved as ASCII": (TEXT.encode("ascii", "replace").decode(), "mojibake"),
    "MeCab": ("雪\t名詞,一般,*,*\nだ\t助動詞,*,*,*\n。\t記号,句点,*,*,。\nEOS\n" * 3, "features"),
    "UniDic": ("雪\tユキ\tユキ\t雪\t名詞-普通名詞-一般\t\t\t2\n" * 5, "features"),
    "JUMAN": ("雪 ゆき 雪 名詞 6 普通名詞 1 * 0 * 0\n" * 5, "features"),
    "CoNLL-U": ("1\t雪\t雪\tNOUN\t_\t_\t0\troot\t_\t_\n" * 5, "features"),
    "named entities": ("東京\tB-LOC\nは\tO\n雪\tO\n", "features"),
    "word vectors": ("雪 0.1 -0.25 3e-2 0.7\n" * 5, "features"),
    "a script with data": ("var posts = " + POSTS, "code"),
    "indented data": ("data = " + json.dumps(json.loads(POSTS), indent=1), "code"),
    "a style sheet": ("p {\n  color: red;\n  margin: 0;\n}\n" * 3, "code"),
    "Python": ((Path(newslm.__file__).parent / "text/unigram.py").read_text("utf-8"), "code"),
}
PROSE = {
    "English": "The mayor spoke (briefly) on Monday;\nfor once, it was short:\nimport taxes fell.",
    "French": "Ça a été déjà très célébré à Noël.",
    "headlines": "首相が会見\n都内で100人 感染\n[速報] 学校が再開\nE=mc2の謎\n",
    "half-width": "ｷｮｳﾊ､ｱﾒ､ｶｾﾞ､ﾕｷﾃﾞｼﾀ｡\nｱｽﾊ､ﾊﾚﾏｽ｡",
    "surprise": "え????本当????まさか????",
    "an article with some code": f"{TEXT * 2}x = f(1);\ny = f(2);\nz = f(3);\n",
    "ids and text": "1\t首相が会見した。\n2\t感染者が増えた。\n3\t名詞の話をした。\n",
}


@pytest.mark.parametrize("name", NOT_PROSE)
def test_non_prose_is_rejected_with_the_option_that_allows_it(tmp_path, name):
    text, expected = NOT_PROSE[name]
    (tmp_path / "x.txt").write_text(text, "utf-8")
    with pytest.raises(NewslmError, match=f"x.txt is not prose.*{expected}.*clean=False"):
        Corpus.read(tmp_path / "x.txt")
    assert len(Corpus.read(tmp_path / "x.txt", clean=False))


@pytest.mark.parametrize("name", PROSE)
def test_unusual_prose_is_read(name):
    assert len(Corpus.from_texts(PROSE[name]))

import shlex
import sys

import fugashi
import ipadic
import pytest
import unidic_lite

from newslm import NewslmError
from newslm.text import TokenizerConfig


def create_config(**options):
    return TokenizerConfig("mecab", options)


def test_the_dictionary_determines_the_morphemes():
    assert create_config().tokenize("都知事") == ["都", "知事"]
    assert create_config(dictionary="ipadic").tokenize("都知事") == ["都知事"]


def test_a_long_latin_word_stays_whole():
    name = "VirginiaPolytechnicInstituteandStateUniversity"
    assert create_config().tokenize(f"{name}の") == [name, "の"]


def test_a_dictionary_directory_is_found_by_path_or_in_the_search_path(tmp_path, monkeypatch):
    (tmp_path / "my neologd").symlink_to(ipadic.DICDIR)
    assert create_config(dictionary=tmp_path / "my neologd").tokenize("都知事") == ["都知事"]
    monkeypatch.setenv("NEWSLM_DICTIONARIES", str(tmp_path))
    assert create_config(dictionary="/elsewhere/my neologd").tokenize("都知事") == ["都知事"]


def test_user_dictionaries_add_words(tmp_path):
    words, files = (
        ["新型コロナウイルス", "緊急事態宣言"],
        [tmp_path / "a, b.dic", tmp_path / "c.dic"],
    )
    for word, file in zip(words, files, strict=True):
        compile_user_dictionary(word, file)
    assert create_config(user_dictionaries=files).tokenize("".join(words)) == words


def compile_user_dictionary(word, file):
    source = file.with_name("words.csv")
    source.write_text(f"{word},5139,5139,-5000,名詞,普通名詞,一般,*,*,*\n", encoding="utf-8")
    options = ["-d", unidic_lite.DICDIR, "-u", str(file), "-f", "utf8", "-t", "utf8", str(source)]
    fugashi.build_dictionary(shlex.join(["build", *options]))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"dictionary": "/nowhere/neologd"}, "dictionary='/nowhere/neologd' was not found"),
        ({"user_dictionaries": "names.dic"}, "'names.dic' in .* was not found"),
        ({"user_dictionaries": [__file__]}, "must be compiled"),
        ({"dic": "ipadic"}, "'dic'.*dictionary, user_dictionaries"),
    ],
)
def test_invalid_options_raise_a_specific_error(options, message):
    with pytest.raises(NewslmError, match=message):
        create_config(**options).check_installed()


def test_a_missing_package_raises_with_its_install_command(monkeypatch):
    monkeypatch.setitem(sys.modules, "unidic", None)
    with pytest.raises(NewslmError, match=r'pip install "unidic".* && .* -m unidic download'):
        create_config(dictionary="unidic").check_installed()


def test_a_dictionary_name_never_imports_another_module(tmp_path, monkeypatch):
    (tmp_path / "untrusted.py").write_text("DICDIR = '.'")
    monkeypatch.syspath_prepend(tmp_path)
    with pytest.raises(NewslmError, match="was not found"):
        create_config(dictionary="untrusted").check_installed()
    assert "untrusted" not in sys.modules

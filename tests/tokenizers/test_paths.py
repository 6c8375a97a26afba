import json
import os
import shutil
import subprocess
import sys

import ipadic
import pytest

from newslm import Corpus, LanguageModel, ModelConfig, NewslmError, Vocabulary
from newslm.text import TokenizerConfig
from newslm.tokenizers.paths import redact_paths

LOAD_SCRIPT = """
import json, sys
from newslm import Vocabulary
print(len(Vocabulary.from_dict(json.load(sys.stdin)).tokenize("\\u90fd\\u77e5\\u4e8b")))
"""


def link_dictionary(path):
    path.parent.mkdir(exist_ok=True)
    path.symlink_to(ipadic.DICDIR)
    return path


def build_vocabulary(dictionary):
    options = {"dictionary": dictionary}
    return Vocabulary.build(Corpus.from_texts("都知事が会見", tokenizer_options=options))


def test_a_model_file_has_no_directory_and_loads_in_the_process_that_saved_it(tmp_path):
    vocab = build_vocabulary(link_dictionary(tmp_path / "private" / "saved-dictionary"))
    path = tmp_path / "model.safetensors"
    LanguageModel(vocab, ModelConfig(hidden_dim=8)).save(path)
    assert b"private" not in path.read_bytes()
    loaded = LanguageModel.load(path).vocab
    assert loaded.tokenizer_config.options == {"dictionary": "./saved-dictionary"}
    assert loaded == vocab
    assert loaded.tokenize("都知事") == ["都知事"]


def test_another_process_finds_the_dictionary_through_the_environment(tmp_path):
    # The base name is also a package name, which must not replace the directory.
    dictionary = link_dictionary(tmp_path / "dictionaries" / "unidic-lite")
    data = json.dumps(build_vocabulary(dictionary).to_dict())

    def run_script(search_path):
        command = [sys.executable, "-c", LOAD_SCRIPT]
        environment = os.environ | {"NEWSLM_DICTIONARIES": search_path}
        return subprocess.run(command, input=data, env=environment, capture_output=True, text=True)

    assert "set NEWSLM_DICTIONARIES to the directory" in run_script("").stderr
    assert run_script(f"{tmp_path}{os.pathsep}{dictionary.parent}").stdout == "1\n"


def test_a_name_shared_by_two_dictionaries_is_not_resolved(tmp_path):
    first, second = (link_dictionary(tmp_path / name / "ambiguous") for name in "ab")
    configs = [TokenizerConfig("mecab", {"dictionary": path}) for path in (first, second)]
    assert configs[0] != configs[1]
    with pytest.raises(NewslmError, match="NEWSLM_DICTIONARIES"):
        TokenizerConfig(**configs[0].to_dict()).check_installed()


@pytest.mark.parametrize("stored", ["/home/author/user.dic", r"C:\Users\author\user.dic"])
def test_a_path_from_another_machine_is_redacted(stored, tmp_path, monkeypatch):
    shutil.copy(__file__, tmp_path / "user.dic")
    monkeypatch.setenv("NEWSLM_DICTIONARIES", str(tmp_path))
    assert redact_paths({"files": [stored]}) == {"files": ["./user.dic"]}


def test_options_that_are_not_absolute_paths_are_stored_unchanged():
    options = {"separator": "/", "pattern": "/a|b/", "model": "~/x.model", "size": 3, "a": "b/c"}
    assert TokenizerConfig("plugin", options).to_dict()["options"] == options

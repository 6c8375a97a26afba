"""The default tokenizer: MeCab, through fugashi."""

import os
import shlex
from collections.abc import Sequence
from functools import cache
from importlib import import_module
from pathlib import Path
from typing import Any

from newslm.plugins import hookimpl
from newslm.tokenizers.paths import SEARCH_PATH_VARIABLE, find_path
from newslm.utils.errors import NewslmError
from newslm.utils.extras import format_install_command, format_python_command

# Options may come from an untrusted model file, so only these packages are ever imported.
_DICTIONARY_PACKAGES = ("unidic-lite", "unidic", "ipadic")
_SEARCH_PATH_HINT = f"set {SEARCH_PATH_VARIABLE} to the directory that contains it"


class MeCab:
    """Tokenizes with a packaged dictionary, or with a compiled dictionary such as NEologd."""

    def __init__(
        self, dictionary: str = "unidic-lite", user_dictionaries: str | Sequence[str] = ()
    ) -> None:
        if isinstance(user_dictionaries, str):
            user_dictionaries = [user_dictionaries]
        paths = tuple(map(_find_user_dictionary, user_dictionaries))
        self._parse = _load_tagger(_find_system_dictionary(dictionary), paths).parse

    def tokenize(self, text: str) -> list[str]:
        # Wakati output is the fastest way to get the surface forms; nodes take 1.4 times as long.
        wakati: str = self._parse(text)
        return wakati.split(" ") if wakati else []


def _find_system_dictionary(name: str) -> Path:
    if (package := name.replace("_", "-")) in _DICTIONARY_PACKAGES:
        try:
            directory = Path(import_module(name.replace("-", "_")).DICDIR)
        except (ImportError, AttributeError):
            directory = None
        remedy = f"install the package: {format_install_command(package)}"
        if package == "unidic":
            remedy += f" && {format_python_command('-m unidic download')}"
    else:
        directory = find_path(name)
        remedy = (
            f"expected one of {', '.join(_DICTIONARY_PACKAGES)}, or a directory with sys.dic; "
            f"if that directory has another location, {_SEARCH_PATH_HINT}"
        )
    if directory is None or not (directory / "sys.dic").is_file():
        raise NewslmError(f"MeCab dictionary={name!r} was not found; {remedy}")
    return directory.resolve()


def _find_user_dictionary(name: str) -> Path:
    path = find_path(name)
    if path is None or not path.is_file():
        raise NewslmError(
            f"the file {name!r} in MeCab's user_dictionaries was not found; {_SEARCH_PATH_HINT}"
        )
    return path.resolve()


@cache  # fugashi never frees a tagger, and each maps 250 MB of address space
def _load_tagger(directory: Path, user_dictionaries: tuple[Path, ...]) -> Any:
    import fugashi

    # An explicit -r overrides the system's mecabrc, which may configure other dictionaries.
    arguments = ["-r", os.devnull, "-d", str(directory), "-Owakati"]
    # With the default of 24, a longer unknown word is split into single characters.
    arguments.append("--max-grouping-size=1024")
    if user_dictionaries:
        arguments += ["-u", ",".join(f'"{path}"' for path in user_dictionaries)]
    names = " with ".join(map(str, [directory, *user_dictionaries]))
    try:
        tagger = fugashi.GenericTagger(shlex.join(arguments))
    except RuntimeError as error:
        raise NewslmError(
            f"MeCab cannot load {names}; dictionaries must be compiled, and a user dictionary "
            "must be compiled against its system dictionary (see fugashi-build-dict)"
        ) from error
    if tagger.dictionary_info[0]["charset"].lower().replace("-", "") != "utf8":
        raise NewslmError(f"the MeCab dictionary {names} is not in UTF-8; compile it with -t utf-8")
    return tagger


@hookimpl
def newslm_tokenizers() -> dict[str, type[MeCab]]:
    return {"mecab": MeCab}

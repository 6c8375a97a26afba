"""The character tokenizer, which needs no dictionary."""

import re
from collections.abc import Sequence

from newslm.plugins import hookimpl
from newslm.plugins.wakati import LATIN

_CHARACTER = re.compile(rf"\S|(?<=[{LATIN}]) (?= *[{LATIN}])")


class Characters:
    """Returns each non-space character as a morpheme, and one space between Latin words."""

    def tokenize(self, text: str) -> list[str]:
        return _CHARACTER.findall(text)

    def join(self, morphemes: Sequence[str]) -> str:
        return "".join(morphemes)


@hookimpl
def newslm_tokenizers() -> dict[str, type[Characters]]:
    return {"char": Characters}

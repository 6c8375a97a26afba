"""Contract checks for tokenizer and backend plugins. The built-in plugins pass them too.

Each check raises an AssertionError that names the violated requirement.
"""

from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from newslm.plugins import Document, find_plugin
from newslm.text.tokenization import MAX_CHUNK_LENGTH
from newslm.utils.errors import NewslmError
from newslm.utils.files import PathLike

# These are normalized, like all tokenizer input.
_TEXTS = (
    "",
    " ",
    "首相は「外出を控えてほしい。」と述べた。",
    "New York の感染者は3.5%増えた!?",
    "G7とYahoo!ニュース",
    " 前後と  途中の 空白 ",
    "𠮷野家で👨‍👩‍👧が①を注文",
    "<s>と</s>と<unk>",
    "a1" * (MAX_CHUNK_LENGTH // 2),
    "ア" * MAX_CHUNK_LENGTH,
)


def check_tokenizer(name: str, **options: Any) -> None:
    """Check that an installed or registered tokenizer is deterministic and lossless."""
    entry = find_plugin("tokenizer", name)
    first, second = entry.create(options), entry.create(options)
    outputs = [first.tokenize(text) for text in _TEXTS]
    for text, morphemes in reversed(list(zip(_TEXTS, outputs, strict=True))):
        call = f"tokenize({text[:40]!r})"
        _assert_condition(
            _is_sentence(morphemes), f"{call} must return a list of strings, none empty"
        )
        _assert_condition(
            _remove_spaces("".join(morphemes)) == _remove_spaces(text),
            f"{call} must keep every character except spaces, but returned {morphemes[:20]}",
        )
        _assert_condition(
            second.tokenize(text) == morphemes, f"{call} must always return the same morphemes"
        )
        if hasattr(first, "join"):
            joined = first.join(morphemes)
            _assert_condition(
                isinstance(joined, str) and _remove_spaces(joined) == _remove_spaces(text),
                f"join must undo {call} except for spaces, but returned {joined!r:.60}",
            )


def check_backend(name: str, sample: PathLike, **options: Any) -> list[Document]:
    """Check an installed or registered backend on a sample, and return the documents it read."""
    backend = find_plugin("backend", name).create(options)
    result = backend.read(str(sample))
    _assert_condition(
        not isinstance(result, str), "read must yield documents, not return one string"
    )
    documents = list(result)
    for document in documents:
        _assert_condition(
            isinstance(document, str)
            or (isinstance(document, list | tuple) and all(map(_is_sentence, document))),
            f"a document must be a string or a list of morpheme lists, not {document!r:.60}",
        )
    _assert_condition(any(documents), f"read found no text in {sample}")
    _assert_condition(
        list(backend.read(str(sample))) == documents, "read must always return the same documents"
    )
    with TemporaryDirectory() as directory:
        missing = Path(directory, "missing" + Path(sample).suffix)
        try:
            list(backend.read(str(missing)))
        except NewslmError as error:
            _assert_condition(
                missing.name in str(error), "the error for a missing source must name it"
            )
        except Exception:
            pass  # newslm wraps this error with the source and plugin names
        else:
            _assert_condition(False, "read must raise an error for a source that does not exist")
    return documents


def _is_sentence(morphemes: object) -> bool:
    return isinstance(morphemes, list | tuple) and all(isinstance(m, str) and m for m in morphemes)


def _remove_spaces(text: str) -> str:
    return text.replace(" ", "")


def _assert_condition(condition: bool, message: str) -> None:
    if not condition:  # not `assert`, which -O would skip
        raise AssertionError(message)

"""Converting a caller's raw text or morphemes to the tokenized sentences that a model reads."""

import re
from collections.abc import Iterable, Mapping, Sequence, Set

from newslm.data.vocabulary import Vocabulary
from newslm.plugins.wakati import looks_like_wakati, split_wakati
from newslm.text.brackets import find_unmatched_brackets
from newslm.text.normalization import check_unicode, normalize_with_offsets
from newslm.text.sentences import split_sentences
from newslm.text.tokenization import Span
from newslm.utils.errors import NewslmError

Text = str | Sequence[str]
"""Raw text of any length, or the morphemes of one sentence."""
SentenceSpans = list[list[Span]]
"""The morphemes of each sentence, with offsets. Empty text has one empty sentence."""

_WAKATI_TOKEN = re.compile("[^ \t]+")


def tokenize_text(vocab: Vocabulary, text: Text) -> tuple[str, SentenceSpans]:
    """Return `text` as a string, and its sentences with offsets into that string."""
    if isinstance(text, str):
        return text, tokenize_string(vocab, text, wakati=is_wakati(vocab, text))
    joined, spans = concatenate_morphemes(text)
    return joined, [spans]


def tokenize_prefix(vocab: Vocabulary, text: str) -> SentenceSpans:
    """Return the sentences of an incomplete text. The next token belongs to the last sentence."""
    # Closing the open brackets prevents a 。 inside them from ending the sentence.
    suffix = find_unmatched_brackets(text)[1] + "…"
    sentences = tokenize_string(vocab, text, wakati=is_wakati(vocab, text), after=suffix)
    config = vocab.tokenizer_config
    if sentences[-1] and split_sentences(text + suffix, config.revision)[-1] == "…":
        return [*sentences, []]
    return sentences


def tokenize_string(
    vocab: Vocabulary, text: str, *, wakati: bool, before: str = "", after: str = ""
) -> SentenceSpans:
    """Split `text` into sentences and tokenize them.

    `before` and `after` are normalized context for sentence splitting, and are not tokenized.
    """
    revision = vocab.tokenizer_config.revision
    normalized, offsets = normalize_with_offsets(text, revision=revision)
    full_text = before + normalized + after
    # Revision 1 passes wakati text through the vocabulary's tokenizer, which splits unknown words.
    get_spans = _get_wakati_spans if wakati and revision > 1 else vocab.get_spans
    sentences, end = [], 0
    for sentence in full_text.splitlines() if wakati else split_sentences(full_text, revision):
        start = full_text.index(sentence, end)
        end = start + len(sentence)
        first, last = max(start - len(before), 0), min(end - len(before), len(normalized))
        if first >= last:
            continue
        shift = offsets[first]
        if spans := get_spans(text[shift : offsets[last]]):
            sentences.append([(w, shift + i, shift + j) for w, i, j in spans] if shift else spans)
    return sentences or [[]]


def is_wakati(vocab: Vocabulary, text: str) -> bool:
    """Return whether `text` is read as pre-tokenized text, with one sentence per line."""
    return vocab.tokenizer_config.ready and looks_like_wakati(text)


def concatenate_morphemes(text: Sequence[str]) -> tuple[str, list[Span]]:
    """Return the concatenation of a list of morphemes, and their offsets in it."""
    morphemes = list(text) if is_collection(text) and not isinstance(text, Set) else [None]
    spans, end = [], 0
    for morpheme in morphemes:
        if not isinstance(morpheme, str):
            raise NewslmError(
                f"expected a string or a list of morphemes, not {text!r:.40}; "
                "pass only the text field of a record, and omit missing values"
            )
        spans.append((morpheme, end, end := end + len(morpheme)))
    check_unicode(joined := "".join(word for word, _, _ in spans))
    return joined, spans


def get_morphemes(sentences: Iterable[Iterable[Span]]) -> list[list[str]]:
    """Return the morphemes of each sentence, without their offsets."""
    return [[morpheme for morpheme, _, _ in sentence] for sentence in sentences]


def is_collection(value: object) -> bool:
    """Return whether iterating over `value` yields items, not characters, keys or column names."""
    return (
        isinstance(value, Iterable)
        and not isinstance(value, str | bytes | bytearray | memoryview | Mapping)
        and not hasattr(value, "columns")
        and getattr(value, "ndim", 1) > 0
    )


def _get_wakati_spans(line: str) -> list[Span]:
    matches = _WAKATI_TOKEN.finditer(line)
    return [(word, *match.span()) for word, match in zip(split_wakati(line), matches, strict=True)]
